"""A graph's metrics, by split and by cut-off."""

import math

import numpy as np

from jat.tasks.intervals import Estimate
from jat.tasks.splits import SPLITS, sample
from jat.tasks.task import Decisions, Metrics
from jat_pipeline.artifacts.predictions import Backtest, CutoffScore
from jat_pipeline.artifacts.scored_graph import NEW, ScoredGraph

_USUAL_K = 100
_MOST_CASES = 100_000  # Of one cut-off.
_PERIODS_OF_EDGES = 4  # In each split.


def metrics_of(
    graph: ScoredGraph, decisions: Decisions, priority: np.ndarray | None, top: int | None
) -> dict[str, Metrics]:
    """Nodes without a label count nowhere. With a ranked list's `priority`, each group is also ranked by itself."""
    task = graph.model.task
    labels = graph.comparable
    metrics = {}
    for group in (*SPLITS, NEW, "all"):
        nodes = graph.labelled(group) if labels else np.empty(0, int)
        if group == NEW and not len(nodes):
            continue
        truth = (labels or graph.labels).values[nodes]
        positions = graph.cases.positions(nodes)
        said = decisions.of(positions)
        metrics[group] = task.metrics(truth, said)
        if priority is not None:
            k = top or min(_USUAL_K, math.ceil(len(nodes) / 10))
            metrics[group] |= task.ranking_metrics(truth, said, priority[positions], k)
        metrics[group]["nodes"] = len(nodes)
    as_it_stood = {} if graph.model.has_other_positive else graph.model.manifest.facts.valid
    is_scored_later = bool(as_it_stood) and not graph.cases.is_scored[graph.cases.valid].all()
    if graph.allows_baselines and (is_scored_later or graph.model.settings.train.refit_on_validation):
        # The validation cases were refitted on, or see their future now. Only what training measured holds for them.
        metrics["valid"] |= {name: as_it_stood.get(name) for name in metrics["valid"].keys() - {"k", "nodes"}}
    return metrics


def backtest_of(graph: ScoredGraph, decisions: Decisions) -> Backtest | None:
    """Scores each period's cases that were not trained on. The decisions are those of all the cases."""
    labels = graph.comparable
    if graph.timeline is None or not graph.timeline.dates_cases or labels is None:
        return None
    task = graph.model.task
    metric = graph.model.manifest.facts.metric
    if metric not in task.metric_names:
        metric = task.metric_names[0]
    groups = {name: graph.labelled(name) for name in ("valid", "test")}
    if graph.model.settings.train.refit_on_validation and graph.is_own:
        del groups["valid"]
    groups[NEW] = np.setdiff1d(graph.labelled(NEW), np.concatenate(list(groups.values())))
    cutoffs = []
    for split, rows in groups.items():
        starts = _period_starts(graph, rows)
        for start in np.unique(starts):
            cases = sample(rows[starts == start], _MOST_CASES)
            truth = labels.values[cases]
            said = decisions.of(graph.cases.positions(cases))
            score = task.metric(metric, truth, said)
            interval = None if score is None else Estimate.of(task, metric, truth, said).interval(metric, len(cases))
            time = graph.timeline.in_words(start)
            cutoffs.append(CutoffScore(time=time, split=split, cases=len(cases), score=score, interval=interval))
    return Backtest(metric=metric, cutoffs=cutoffs) if cutoffs else None


def _period_starts(graph: ScoredGraph, rows: np.ndarray) -> np.ndarray:
    """Each case's cut-off. Edges come in a stream, which is cut into a few periods with equally many."""
    if not (graph.facts.traits.scores_edges and len(rows)):
        return np.array([each.moment or 0.0 for each in graph.facts.snapshots])[graph.snapshot_of(rows)]
    moments = np.asarray(graph.cases.moments)[rows]
    starts = np.quantile(moments, np.arange(_PERIODS_OF_EDGES) / _PERIODS_OF_EDGES, method="lower")
    return starts[np.searchsorted(starts, moments, side="right") - 1]
