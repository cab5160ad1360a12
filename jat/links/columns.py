"""Node features as marks, so that two nodes are alike as far as they share marks, just as they share neighbours."""

from collections.abc import Iterable

import numpy as np
from scipy import sparse

from jat.links.sparse_rows import lengths

_BINS = (4, 16, 64)  # A number gets a mark at each of these resolutions, so near values share more than far ones.
_MOST_BINNED = 32  # More numbers than this are taken for a vector, whose direction counts.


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
