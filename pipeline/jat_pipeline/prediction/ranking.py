"""The ranked list that `predict.top` and `predict.only` ask for."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from jat_pipeline.artifacts.predictions import RankingFacts
from jat_pipeline.artifacts.scored_graph import ScoredGraph
from jat_pipeline.cluster.runner import Runner
from jat_pipeline.prediction.passes import Shard
from jat_pipeline.prediction.reasons import ReasonsJob, reasons_task
from jat_pipeline.runtime.progress import log
from jat_pipeline.storage.folder import Folder

_REASONS_WITHOUT_TOP = 1000


@dataclass(frozen=True)
class Parts:
    """Every node's predictions, in the graph's order."""

    work: Folder
    names: list[str]

    def tables(self, columns: list[str] | None = None) -> Iterator[pa.Table]:
        return (pq.read_table(pa.BufferReader(self.work.read(name)), columns=columns) for name in self.names)

    def numbers(self, column: str) -> np.ndarray:
        """A list counts as its largest item. NaN for a node whose kind is not predicted."""
        return np.concatenate([_largest(table[column].combine_chunks()) for table in self.tables([column])])

    def take(self, nodes: np.ndarray) -> pa.Table:
        ascending, found, start = np.sort(nodes), [], 0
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


def ranked_list(
    graph: ScoredGraph, parts: Parts, priority: np.ndarray, shard: Shard, runner: Runner, notes: list[str]
) -> tuple[pa.Table, RankingFacts]:
    model, wanted = graph.model, shard.settings.predict
    among = np.flatnonzero(graph.inside(wanted.only) & ~np.isnan(priority))
    nodes = among[np.argsort(-priority[among], kind="stable")[: wanted.top]]
    table, explained = parts.take(nodes), nodes[: wanted.top or _REASONS_WITHOUT_TOP]
    reasons: list[str] = []
    if len(nodes):
        log(f"predict: finding the reasons for {len(explained):,} node(s)")
        job = ReasonsJob(graph, shard.coefficients, explained, shard.work, shard.threads)
        ((_, reasons),) = runner.map(reasons_task, [job], uses_torch=True)
    else:
        notes.append(f"The ranked list is empty: no node is {wanted.only} (predict.only).")
    if len(explained) < len(nodes):
        notes.append(f"The first {len(explained):,} rows have reasons. With predict.top, all do.")
    if "score" in table.column_names and model.description.threshold is not None:
        reasons = _with_threshold(reasons, table[: len(reasons)], model.description.threshold)
    table = table.add_column(0, "rank", pa.array(np.arange(1, len(nodes) + 1)))
    column = pa.concat_arrays([pa.array(reasons, pa.string()), pa.nulls(len(nodes) - len(reasons), pa.string())])
    table = table.add_column(table.column_names.index("label"), "reasons", column)
    return table, RankingFacts(rows=len(nodes), among=len(among), only=wanted.only, by=model.task.ranked_by)


def _with_threshold(reasons: list[str], rows: pa.Table, threshold: float | None) -> list[str]:
    """Those who get the list do not see the summary."""
    remark = f"; confidence is under 0.5 because the prediction changes at a score of {threshold or 0:.3g}, not 0.5"
    return [
        words + remark * low for words, low in zip(reasons, pc.less(rows["confidence"], 0.5).to_pylist(), strict=True)
    ]
