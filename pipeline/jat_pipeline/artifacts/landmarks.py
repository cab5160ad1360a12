"""Measuring a stored graph's `Landmarks`."""

import numpy as np

from jat.tasks.splits import TRAIN
from jat_pipeline.artifacts.graph import StoredGraph
from jat_pipeline.artifacts.profile import ColumnProfile, Degrees, Landmarks

_SAMPLE = 1000
_MOST_CELLS = 2**24


def landmarks_of(graph: StoredGraph) -> Landmarks:
    if graph.has_moments:  # Its edges and labels are new in each snapshot, so they would tell nothing of the ids.
        return Landmarks(degrees=degrees_of(graph), edges=([], []), nodes=[], classes=[], traits=[])
    topology = graph.topology(graph.latest)
    labels = graph.labels.of(graph.latest.rows)
    random = np.random.default_rng(0)

    def sample(count: int, most: int = _SAMPLE) -> np.ndarray:
        return np.sort(random.choice(count, min(count, most), replace=False, shuffle=False))

    entries = sample(len(topology.indices))
    first = np.searchsorted(topology.indptr, entries, "right") - 1
    second = topology.indices[entries]
    first, second = np.unique(np.sort([first, second], axis=0), axis=1)
    nodes = sample(graph.facts.nodes, _SAMPLE if graph.is_sparse else min(_SAMPLE, _MOST_CELLS // graph.facts.features))
    classes = np.full(len(nodes), -1)
    if labels.names and not labels.multilabel:
        classes = np.where(graph.split[graph.latest.rows][nodes] == TRAIN, labels.values[nodes], -1)
    return Landmarks(
        degrees=degrees_of(graph),
        edges=(first.tolist(), second.tolist()),
        nodes=nodes.tolist(),
        classes=classes.tolist(),
        traits=traits_of(graph, nodes).tolist(),
    )


def degrees_of(graph: StoredGraph) -> dict[str, Degrees]:
    """Describes the latest snapshot, by kind."""
    degrees = graph.topology(graph.latest).degrees()
    nodes = graph.cases.node_of(np.r_[graph.latest.rows])
    if graph.cases.targets is not None:  # The other rows are only there for the sake of the snapshot's cases.
        is_active = (graph.cases.targets[graph.latest.rows] < 0) & (degrees > 0)
        degrees = degrees[is_active]
        nodes = nodes[is_active]
    found = {}
    for kind, rows in graph.kind_rows.items():
        if len(own := degrees[(nodes >= rows.start) & (nodes < rows.stop)]):
            profile = ColumnProfile.of_numbers(np.where(own, own, np.nan))
            found[kind] = Degrees(mean=float(own.mean()), profile=profile)
    return found


def traits_of(graph: StoredGraph, nodes: np.ndarray) -> np.ndarray:
    """Returns each node's degree and a fixed mixture of its features, as [2, nodes]."""
    # Eigenvectors follow the id, so they would prove nothing.
    weights = np.sin(np.arange(1.0, graph.facts.features + 1) ** 2) * graph.given_columns()
    rows = graph.latest.start + nodes
    return np.stack([graph.topology().degrees()[rows], graph.features()[rows] @ weights])
