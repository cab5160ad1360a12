"""A graph's metrics."""

import math

import numpy as np

from jat.tasks.splits import SPLITS
from jat.tasks.task import Decisions, Metrics
from jat_pipeline.artifacts.scored_graph import NEW, ScoredGraph

_USUAL_K = 100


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
        said = decisions.of(nodes)
        metrics[group] = task.metrics(truth, said)
        if priority is not None:
            k = top or min(_USUAL_K, math.ceil(len(nodes) / 10))
            metrics[group] |= task.ranking_metrics(truth, said, priority[nodes], k)
        metrics[group]["nodes"] = len(nodes)
    as_it_stood = graph.model.manifest.facts.valid
    if as_it_stood and graph.is_inductive and graph.allows_baselines and not graph.model.has_other_positive:
        # The whole graph shows the validation nodes their future, so only what training measured holds for them.
        metrics["valid"] |= {name: as_it_stood.get(name) for name in metrics["valid"].keys() - {"k", "nodes"}}
    return metrics
