"""Node features as marks, which two nodes can share just as they share neighbours, and as vectors made of those."""

from collections.abc import Iterable

import numpy as np
from scipy import sparse

from jat.links.known import COLUMNS, Relation
from jat.links.likeness import discounted
from jat.links.sparse_rows import lengths, scaled

_BINS = (4, 16, 64)  # A number gets a mark at each of these resolutions, so near values share more than far ones.
_MOST_BINNED = 32  # More numbers than this are taken for a vector, whose direction counts.
_COMPONENTS = 128
_HOPS = 2


def as_marks(features: np.ndarray | sparse.csr_array, kinds: Iterable[slice]) -> sparse.csr_array:
    """Returns a matrix without negative entries. The `kinds` cover the rows in order, and share no mark."""
    return sparse.block_diag([_of_one_kind(sparse.csc_array(features[rows])) for rows in kinds], "csr", np.float32)


def _of_one_kind(columns: sparse.csc_array) -> sparse.csr_array:
    count = columns.shape[0]
    if not count:
        return sparse.csr_array((0, 1))
    columns = columns[:, columns.max(0).toarray().ravel() > columns.min(0).toarray().ravel()]
    is_mostly_zero = lengths(columns) <= count / 2
    marks = [columns[:, is_mostly_zero].maximum(0), (-columns[:, is_mostly_zero]).maximum(0)]
    numbers = columns[:, ~is_mostly_zero].toarray()
    if numbers.shape[1] > _MOST_BINNED:
        numbers = (numbers - numbers.mean(0)) / numbers.std(0)
        marks += [sparse.csr_array(np.maximum(numbers, 0)), sparse.csr_array(np.maximum(-numbers, 0))]
    else:
        marks += [_quantile_marks(values, bins) for values in numbers.T for bins in _BINS]
    return sparse.hstack(marks, "csr")


def _quantile_marks(values: np.ndarray, bins: int) -> sparse.csr_array:
    below = np.searchsorted(np.sort(values), values)
    weights = np.full(len(values), len(_BINS) ** -0.5)
    return sparse.csr_array((weights, (np.arange(len(values)), below * bins // len(values))), (len(values), bins))


def column_vectors(links: Relation, marks: sparse.csr_array) -> np.ndarray:
    """Returns float32 unit vectors: each node's marks in few components, averaged with those of the nodes around it.

    A user's vector thus also says what its items are like, and can be compared with an item's.
    """
    from sklearn.preprocessing import normalize
    from sklearn.utils.extmath import randomized_svd

    if not marks.nnz:
        return np.zeros((links.num_nodes, 1), np.float32)
    rows = normalize(discounted(marks))
    vectors = normalize(rows @ randomized_svd(rows, min(_COMPONENTS, *rows.shape), n_iter=4, random_state=0)[2].T)
    has_marks = lengths(marks) > 0
    vectors[has_marks] -= vectors[has_marks].mean(0)
    adjacency = links.both_ways(loops=False) + sparse.eye_array(links.num_nodes, format="csr")
    scale = adjacency.sum(1) ** -0.5
    for _ in range(_HOPS):
        vectors = scaled(adjacency, scale, scale) @ vectors
    return normalize(vectors).astype(np.float32)


class ColumnVectors:
    group = COLUMNS

    def __init__(self, vectors: np.ndarray) -> None:
        self._vectors = vectors

    def inputs(self, sources: np.ndarray, candidates: np.ndarray) -> list[np.ndarray]:
        return [np.einsum("sck,sk->sc", self._vectors[candidates], self._vectors[sources])]
