"""A graph's metrics, and notes on what they and the predictions rest on."""

import numpy as np

from jat.tasks.splits import SPLITS, TEST, TRAIN
from jat.tasks.task import Decisions, Metrics
from jat_pipeline.artifacts.scored_graph import NEW, ScoredGraph
from jat_pipeline.errors import listed
from jat_pipeline.model.input_ranges import outside_range

_USUAL_K = 100
_NEAR_PERFECT, _FEWEST_NODES, _NODES_TO_EXPLAIN = 0.98, 20, 24


def metrics_of(
    graph: ScoredGraph, decisions: Decisions, priority: np.ndarray | None, top: int | None
) -> dict[str, Metrics]:
    """Nodes without a label count nowhere. With a ranked list's `priority`, each group is also ranked by itself."""
    task, labels, metrics = graph.model.task, graph.comparable, {}
    for group in (*SPLITS, NEW, "all"):
        nodes = graph.labelled(group) if labels else np.empty(0, int)
        if group == NEW and not len(nodes):
            continue
        truth, said = (labels or graph.labels).values[nodes], decisions.of(nodes)
        metrics[group] = task.metrics(truth, said)
        if priority is not None:
            k = top or min(_USUAL_K, -(-len(nodes) // 10))
            metrics[group] |= task.ranking_metrics(truth, said, priority[nodes], k)
        metrics[group]["nodes"] = len(nodes)
    if as_it_stood := _validation_as_it_stood(graph):
        metrics["valid"] |= {name: value for name, value in as_it_stood.items() if name in metrics["valid"]}
    return metrics


def _validation_as_it_stood(graph: ScoredGraph) -> Metrics | None:
    """Training's validation scores, where the whole graph would show the validation nodes their future."""
    is_comparable = graph.allows_baselines and not graph.model.has_other_positive
    return graph.model.manifest.facts.valid if graph.is_inductive and is_comparable else None


def near_perfect(graph: ScoredGraph, metrics: dict[str, Metrics]) -> tuple[str, np.ndarray] | None:
    """(the score in words, some nodes of each class that it was measured on), if it is too good to go unremarked."""
    split = "test" if metrics["test"]["nodes"] else "valid"
    nodes, scores = graph.labelled(split), metrics[split]
    name = next((name for name in ("roc_auc", "r2", "micro_f1", "macro_f1") if name in scores), "")
    if not graph.is_own or len(nodes) < _FEWEST_NODES or (score := scores.get(name) or 0) < _NEAR_PERFECT:
        return None
    classes = graph.labels.as_classes(nodes).values[nodes]
    firsts = np.arange(len(nodes)) if graph.labels.multilabel else np.argsort(_rank_in_class(classes), kind="stable")
    return f"The {split} {name} of {score:.4f}", nodes[firsts[:_NODES_TO_EXPLAIN]]


def _rank_in_class(classes: np.ndarray) -> np.ndarray:
    order, ranks = np.argsort(classes, kind="stable"), np.empty(len(classes), int)
    ranks[order] = np.arange(len(classes)) - np.searchsorted(classes[order], classes[order])
    return ranks


def notes_on(graph: ScoredGraph) -> list[str]:
    found = _respelled(graph), _unscored(graph), _moved(graph), _new_labels(graph)
    return [note for note in (*found, _out_of_reach(graph), outside_range(graph)) if note]


def _out_of_reach(graph: ScoredGraph) -> str | None:
    if not (count := np.count_nonzero(graph.out_of_reach)):
        return None
    start = f"{count:,} new nodes are out of reach of every known node, so no label or eigenvector tells of them."
    if graph.model.description.out_of_reach is None:
        return f"{start} This model has no calibration for that, so do not trust their scores. Train on this graph."
    return f"{start} Their scores rest on their columns alone, and are calibrated for that."


def _respelled(graph: ScoredGraph) -> str | None:
    if not len(nodes := graph.matched[1]):
        return None
    now, then = graph.keys[nodes[0]].as_py(), graph.model.keys[graph.places[nodes[0]]].as_py()
    return (
        f"{len(nodes):,} ids are spelled otherwise than in training, such as {str(now)!r} for {str(then)!r}, "
        "and were taken for the same nodes."
    )


def _unscored(graph: ScoredGraph) -> str | None:
    classes, labels = graph.model.description.classes, graph.labels
    if graph.comparable is None and labels.multilabel:
        return "These nodes have several labels and the model predicts one, so nothing was scored."
    if graph.comparable is None and labels.present.any():
        return "This graph's data.task is not the model's, so nothing was scored. Give the source instead."
    if classes and graph.comparable and (unknown := graph.comparable.names[len(classes) :]):
        return f"The model never saw the class {listed(unknown)}; those labels count as misses."
    return None


def _moved(graph: ScoredGraph) -> str | None:
    if graph.model.manifest.facts.refitted_on:
        return "The model was refitted on all its labels, so only labels that arrived since then can test it."
    moved = (graph.stored.split == TEST) & (graph.split != TEST) & graph.labels.present
    if graph.draws_its_own_split and not np.array_equal(graph.stored.split, graph.split):
        return "The model's split is used, by id, and not the random one that this graph was given."
    if not moved.any():
        return None
    trained = np.count_nonzero(graph.split[moved] == TRAIN)
    return (
        f"{moved.sum():,} of this graph's test nodes do not count as test: the model was trained on {trained:,}, and "
        f"{moved.sum() - trained:,} chose its epoch."
    )


def _new_labels(graph: ScoredGraph) -> str | None:
    arrived, reads_labels = np.count_nonzero(graph.arrived), graph.model.reads_labels
    retrain = "To learn from them, train on this graph"
    if not graph.use_new_labels:
        fix = "predict.use_new_labels makes them inputs" if reads_labels else retrain
        return f"{arrived:,} new labels, which arrived since training, were not used. {fix}." if arrived else None
    if not reads_labels:
        return (
            f"predict.use_new_labels had no effect: this model reads no labels, so {arrived:,} new ones were not used. "
            f"{retrain}, or with model.label_inputs."
        )
    shown = np.count_nonzero(graph.newly_shown)
    return (
        f"{shown:,} more labels were used as inputs, of which {np.count_nonzero(graph.arrived & graph.offered):,} "
        "arrived since training." + " Those nodes count in no metric." * bool(shown)
    )


def about_confidence(graph: ScoredGraph, decisions: Decisions) -> str | None:
    stored = graph.model.description
    if decisions.scores is None or stored.positive is None or stored.threshold is None:
        return None
    is_positive = decisions.predictions == stored.positive
    if not np.any(np.where(is_positive, decisions.scores < 0.5, decisions.scores > 0.5)):
        return None
    return (
        f"confidence is the predicted class's probability, and is under 0.5 for some nodes, because "
        f"{stored.classes[stored.positive]!r} is predicted from a score of {stored.threshold:.3g}, not 0.5. That "
        "threshold had the best validation F1. To rank nodes, use score."
    )
