"""Whether a later graph's ids still name the nodes that they named in training."""

import numpy as np

from jat_pipeline.artifacts.landmarks import traits_of
from jat_pipeline.artifacts.profile import Landmarks
from jat_pipeline.artifacts.scored_graph import ScoredGraph

_FEWEST = 20  # Edges or nodes to judge by.


def doubt_about_ids(graph: ScoredGraph, landmarks: Landmarks) -> str | None:
    """Edges or labels may all be new in a week, so that counts only where nothing else knows the nodes again."""
    if not landmarks.nodes:
        return None
    kept, edges, by_chance = _edges_kept(graph, graph.nodes_now[np.array(landmarks.edges, int)])
    nodes = graph.nodes_now[landmarks.nodes]
    same, labels, agreement = _labels_kept(graph, nodes, np.array(landmarks.classes))
    labels_differ = labels >= _FEWEST and agreement < 0.5
    edges_differ = edges >= _FEWEST and 2 * kept < edges
    if not (labels_differ or edges_differ):
        return None
    edges_agree = edges >= _FEWEST and (not edges_differ or kept > by_chance + 4 * np.sqrt(by_chance) + 0.02 * edges)
    if edges_agree or (labels >= _FEWEST and agreement >= 0.8) or _traits_agree(graph, nodes, landmarks):
        return None
    signs = []
    if edges_differ:
        signs.append(f"only {kept:,} of {edges:,} sampled edges of training are still there")
    if labels_differ:
        signs.append(f"only {same:,} of {labels:,} sampled training nodes have the label that they had")
    return (
        f"the ids seem to name other nodes than in training: {', and '.join(signs)}. The model keeps labels, "
        "eigenvectors and the split by id, so these scores may be wrong. Keep each node's id from week to week, "
        "give other nodes ids of their own, or train on this graph."
    )


def _edges_kept(graph: ScoredGraph, ends: np.ndarray) -> tuple[int, int, float]:
    """Counts the edges that are still there, those whose two ends are, and those that chance would keep."""
    topology = graph.topology(graph.latest)
    first, second = ends[:, (ends >= 0).all(0)]
    kept = np.count_nonzero(topology.positions(first, second) >= 0) if len(first) and topology.num_edges else 0
    return int(kept), len(first), len(first) * len(topology.indices) / topology.num_nodes**2


def _labels_kept(graph: ScoredGraph, nodes: np.ndarray, classes: np.ndarray) -> tuple[int, int, float]:
    """Returns how many labels are the same, how many nodes have one both then and now, and Cohen's kappa."""
    labels = graph.comparable
    if labels is None or labels.multilabel or not labels.names:
        return 0, 0, 1.0
    labels = labels.of(graph.latest.rows)
    both = (nodes >= 0) & (classes >= 0) & labels.present[nodes]
    then = classes[both]
    now = labels.values[nodes[both]]
    if not len(then):
        return 0, 0, 1.0
    same = np.count_nonzero(then == now)
    width = len(labels.names)
    differ_by_chance = len(then) - np.bincount(then, minlength=width) @ np.bincount(now, minlength=width) / len(then)
    if differ_by_chance < 5:  # Nearly all have one class, which any nodes would have.
        return 0, 0, 1.0
    return int(same), len(then), float(1 - (len(then) - same) / differ_by_chance)


def _traits_agree(graph: ScoredGraph, nodes: np.ndarray, landmarks: Landmarks) -> bool:
    from scipy.stats import spearmanr

    if np.count_nonzero(nodes >= 0) < _FEWEST:
        return False
    pairs = zip(np.array(landmarks.traits)[:, nodes >= 0], traits_of(graph, nodes[nodes >= 0]), strict=True)
    return any(np.ptp(then) and np.ptp(now) and spearmanr(then, now).statistic > 0.6 for then, now in pairs)
