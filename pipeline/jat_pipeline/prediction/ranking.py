"""The ranked list that `predict.top` and `predict.only` ask for."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from jat_pipeline.artifacts.predictions import RankingFacts
from jat_pipeline.artifacts.scored_graph import ScoredGraph
from jat_pipeline.cluster.runner import Runner
from jat_pipeline.prediction.job import PredictJob
from jat_pipeline.prediction.reasons import reasons_task
from jat_pipeline.runtime.progress import log
from jat_pipeline.storage.folder import Folder

_REASONS_WITHOUT_TOP = 1000


@dataclass(frozen=True)
class Parts:
    """Every case's predictions, in the graph's order."""

    work: Folder
    names: list[str]

    def tables(self, columns: list[str] | None = None) -> Iterator[pa.Table]:
        return (pq.read_table(pa.BufferReader(self.work.read(name)), columns=columns) for name in self.names)

    def numbers(self, column: str) -> np.ndarray:
        """A list counts as its largest item. A node whose kind is not predicted gets NaN."""
        return np.concatenate([_largest(table[column].combine_chunks()) for table in self.tables([column])])

    def take(self, nodes: np.ndarray) -> pa.Table:
        ascending = np.sort(nodes)
        found = []
        start = 0
        for table in self.tables():
            low, high = np.searchsorted(ascending, [start, start + len(table)])
            found.append(table.take(ascending[low:high] - start))
            start += len(table)
        return pa.concat_tables(found).take(np.searchsorted(ascending, nodes))


def _largest(cells: pa.Array) -> np.ndarray:
    if not pa.types.is_list(cells.type):
        return cells.to_numpy(zero_copy_only=False)
    largest = np.where(cells.is_valid().to_numpy(zero_copy_only=False), 0.0, np.nan)
    np.maximum.at(largest, pc.list_parent_indices(cells).to_numpy(), cells.flatten().to_numpy())
    return largest


def _candidates(graph: ScoredGraph, only: str) -> np.ndarray:
    """Where a node is a case at many cut-offs, a list of all nodes is about the latest."""
    cases = graph.cases
    has_cutoffs = graph.has_moments and not np.any(cases.one_way)
    if only == "all" and has_cutoffs and np.bincount(cases.node_of(cases.scored_rows)).max() > 1:
        return graph.inside(only) & (cases.moments == graph.latest.moment)
    return graph.inside(only)


def ranked_list(
    job: PredictJob, parts: Parts, priority: np.ndarray, runner: Runner, notes: list[str]
) -> tuple[pa.Table, RankingFacts]:
    model = job.graph.model
    wanted = job.settings.predict
    cases = job.graph.cases
    among = np.flatnonzero(_candidates(job.graph, wanted.only)[cases.scored_rows] & ~np.isnan(priority))
    positions = among[np.argsort(-priority[among], kind="stable")[: wanted.top]]
    table = parts.take(positions)
    nodes = cases.scored_rows[positions]
    explained = nodes[: wanted.top or _REASONS_WITHOUT_TOP]
    reasons: list[str] = []
    if len(nodes):
        log(f"predict: finding the reasons for {len(explained):,} {job.graph.facts.noun}(s)")
        reasons = runner.call(partial(reasons_task, nodes=explained), job)
    else:
        notes.append(f"The ranked list is empty: no {job.graph.facts.noun} is {wanted.only} (predict.only).")
    if len(explained) < len(nodes):
        notes.append(f"The first {len(explained):,} rows have reasons. With predict.top, all do.")
    if "score" in table.column_names and (threshold := model.description.threshold) is not None:
        # Those who get the list do not see the summary, which says this too.
        remark = f"; confidence is under 0.5 because the prediction changes at a score of {threshold:.3g}, not 0.5"
        for row in np.flatnonzero(table["confidence"][: len(reasons)].to_numpy() < 0.5):
            reasons[row] += remark
    table = table.add_column(0, "rank", pa.array(np.arange(1, len(nodes) + 1)))
    column = pa.concat_arrays([pa.array(reasons, pa.string()), pa.nulls(len(nodes) - len(reasons), pa.string())])
    table = table.add_column(table.column_names.index("label"), "reasons", column)
    return table, RankingFacts(rows=len(nodes), among=len(among), only=wanted.only, by=model.task.ranked_by)
