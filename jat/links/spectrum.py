"""The links' leading eigenvectors. They see the communities that lie beyond any node's few likes."""

import numpy as np
from scipy.sparse import csr_array

from jat.graph.eigen import leading_eigenpairs
from jat.links.known import Relation
from jat.links.signals import EDGES
from jat.links.sparse_rows import scaled

_VECTORS = 128
_LEADING = (32, _VECTORS)  # A pair is judged by so many of the first vectors, which is more or less coarsely.
_REGULARIZER = 1.0  # It is added to each degree, so that a stray pair of nodes claims no eigenvector.


def _degrees(adjacency: csr_array) -> np.ndarray:
    return (adjacency.sum(1) + _REGULARIZER).astype(np.float32)


def link_eigenvectors(links: Relation) -> np.ndarray:
    """Returns float32 [nodes, vectors]. Only their span matters, so they need not be exact."""
    adjacency = links.both_ways(loops=True)
    scale = _degrees(adjacency) ** -0.5
    values, vectors = leading_eigenpairs(scaled(adjacency, scale, scale), _VECTORS, tolerance=3e-2)
    vectors[:, values < 1e-3] = 0
    vectors[np.diff(adjacency.indptr) == 0] = 0
    return vectors


class Spectrum:
    group = EDGES

    def __init__(self, links: Relation, vectors: np.ndarray) -> None:
        self._vectors = vectors
        self._roots = np.sqrt(_degrees(links.both_ways(loops=True)))
        self._rows = scaled(links.weights, columns=1 / self._roots)

    def inputs(self, sources: np.ndarray, candidates: np.ndarray) -> list[np.ndarray]:
        """For each resolution: the source's row of A projected on the vectors, and the cosine of the pair's own."""
        found = []
        projected = self._rows[sources] @ self._vectors
        of_candidates = self._vectors[candidates]
        for count in _LEADING:
            own = self._vectors[sources, :count]
            theirs = of_candidates[:, :, :count]
            filtered = np.einsum("sck,sk->sc", theirs, projected[:, :count]) * self._roots[candidates]
            typical = np.sqrt(np.mean(filtered**2 * (candidates >= 0), 1, keepdims=True))
            norms = np.sqrt(np.einsum("sck,sck->sc", theirs, theirs)) * np.linalg.norm(own, axis=1, keepdims=True)
            found.append(np.arcsinh(filtered / (typical + 1e-6)))
            found.append(np.einsum("sck,sk->sc", theirs, own) / (norms + 1e-9))
        return found
