"""Sparse matrices of zeros and ones."""

import numpy as np
from scipy import sparse


def indicators(rows: np.ndarray, columns: np.ndarray, shape: tuple[int, int]) -> sparse.csr_array:
    """float32, with a one at each (row, column), however often the pair is listed."""
    matrix = sparse.csr_array((np.ones(len(rows), np.float32), (rows, columns)), shape)
    matrix.data[:] = 1
    return matrix
