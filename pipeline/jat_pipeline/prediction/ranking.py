"""The ranked list that `predict.top` and `predict.only` ask for."""

from functools import partial

import numpy as np
import pyarrow as pa

from jat_pipeline.artifacts.predictions import RankingFacts
from jat_pipeline.artifacts.scored_graph import ScoredGraph
from jat_pipeline.cluster.runner import Runner
from jat_pipeline.prediction.job import PredictJob
from jat_pipeline.prediction.parts import Parts
from jat_pipeline.prediction.reasons import reasons_task
from jat_pipeline.runtime.progress import log

_REASONS_WITHOUT_TOP = 1000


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
