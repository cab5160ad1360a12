"""Laplacian eigenvectors as features, and their extension to nodes that came later."""

import numpy as np
from scipy import sparse

from jat.graph.csr import Graph
from jat.graph.eigen import leading_eigenpairs

_ROWS_AT_ONCE = 2048
_EXTENSION_ROUNDS = 3


def _normalized(graph: Graph, regularizer: float) -> sparse.csr_array:
    """(D + tau)^(-1/2) A (D + tau)^(-1/2), whose largest eigenvalues are the Laplacian's smallest.

    Without tau, every small component and dangling path would claim an eigenvector of its own.
    """
    scale = ((graph.degrees() + regularizer) ** -0.5).astype(np.float32)
    matrix = graph.matrix()
    matrix.data *= np.repeat(scale, graph.degrees())
    matrix.data *= scale[graph.indices]
    return matrix


def eigenvectors(graph: Graph, count: int) -> tuple[np.ndarray, np.ndarray, float]:
    """(values [k], vectors [N, k], tau) for the at most `count` eigenvalues that are clearly positive."""
    regularizer = max(len(graph.indices) / max(int(np.count_nonzero(graph.degrees())), 1), 1.0)
    values, vectors = leading_eigenpairs(_normalized(graph, regularizer), count, tolerance=1e-3, rough=True)
    # The extension divides by the eigenvalue.
    kept = values > 0.05 * max(values[0], 1e-6)
    vectors[graph.degrees() == 0] = 0
    return values[kept], vectors.compress(kept, axis=1), regularizer


def extend(graph: Graph, values: np.ndarray, vectors: np.ndarray, known: np.ndarray, regularizer: float) -> np.ndarray:
    """Fill the rows that are not `known` from the eigenvector equation u = M u / lambda (Nystrom).

    Each round reaches the nodes one hop further from the known ones. Those never reached stay zero.
    """
    if known.all():
        return vectors
    matrix = _normalized(graph, regularizer)
    vectors, known = np.where(known[:, None], vectors, 0).astype(np.float32), known.copy()
    for _ in range(_EXTENSION_ROUNDS):
        reached = np.flatnonzero(~known & (graph.neighbor_sums(known) > 0))
        vectors[reached] = matrix[reached] @ vectors / values
        known[reached] = True
    return vectors


def within_reach(graph: Graph, known: np.ndarray, hops: int = _EXTENSION_ROUNDS) -> np.ndarray:
    """Marks the `known` nodes and those within so many hops of one. By default, those that `extend` fills."""
    for _ in range(0 if known.all() else hops):
        known = known | (graph.neighbor_sums(known) > 0)
    return known


def as_features(vectors: np.ndarray, num_nodes: int | None = None) -> np.ndarray:
    """Rows scaled to a mean square of one, since a row's length mostly reflects its degree.

    Rows in a component that the eigenvectors miss hold only rounding error, and stay near zero. `num_nodes` is
    the graph's, where these are only some of its rows.
    """
    # A large graph's squares would be a second copy of the vectors, so they are summed in parts.
    # `einsum` needs no copy either, but it rounds differently and would change a stored model's inputs.
    parts = np.array_split(vectors, len(vectors) // _ROWS_AT_ONCE + 1)
    lengths = np.sqrt(np.concatenate([np.square(part).sum(1) for part in parts]) / max(vectors.shape[1], 1))
    least = 1e-4 / (num_nodes or len(vectors)) ** 0.5
    return np.divide(vectors, np.maximum(lengths, least)[:, None], dtype=np.float32)
