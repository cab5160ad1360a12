"""Measuring a stored graph's `Landmarks`."""

import numpy as np

from jat.tasks.splits import TRAIN
from jat_pipeline.artifacts.graph import StoredGraph
from jat_pipeline.artifacts.kinds import kind_rows
from jat_pipeline.artifacts.profile import ColumnProfile, Degrees, Landmarks

_SAMPLE, _MOST_CELLS = 1000, 2**24


def landmarks_of(graph: StoredGraph) -> Landmarks:
    topology, labels, random = graph.topology(), graph.labels, np.random.default_rng(0)

    def sample(count: int, most: int = _SAMPLE) -> np.ndarray:
        return np.sort(random.choice(count, min(count, most), replace=False, shuffle=False))

    entries = sample(len(topology.indices))
    first, second = np.searchsorted(topology.indptr, entries, "right") - 1, topology.indices[entries]
    first, second = np.unique(np.sort([first, second], axis=0), axis=1)
    nodes = sample(graph.facts.nodes, _SAMPLE if graph.is_sparse else min(_SAMPLE, _MOST_CELLS // graph.facts.features))
    classes = np.full(len(nodes), -1)
    if labels.names and not labels.multilabel:
        classes = np.where(graph.split[nodes] == TRAIN, labels.values[nodes], -1)
    return Landmarks(
        degrees=degrees_of(graph),
        edges=(first.tolist(), second.tolist()),
        nodes=nodes.tolist(),
        classes=classes.tolist(),
        traits=traits_of(graph, nodes).tolist(),
    )


def degrees_of(graph: StoredGraph) -> dict[str, Degrees]:
    degrees, found = graph.topology().degrees(), {}
    for kind, rows in kind_rows(graph.facts.kinds or {"": graph.facts.nodes}).items():
        if len(own := degrees[rows]):
            profile = ColumnProfile.of_numbers(np.where(own, own, np.nan))
            found[kind] = Degrees(mean=float(own.mean()), profile=profile)
    return found


def traits_of(graph: StoredGraph, nodes: np.ndarray) -> np.ndarray:
    """[2, nodes]: the degree, and a fixed mixture of the features. Eigenvectors follow the id, and prove nothing."""
    numbers = np.arange(1.0, graph.facts.features + 1)
    weights = np.sin(numbers**2) * (numbers <= graph.facts.features - graph.facts.spectral_features)
    return np.stack([graph.topology().degrees()[nodes], graph.features()[nodes] @ weights])
