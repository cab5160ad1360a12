"""Leading eigenpairs of a sparse symmetric matrix, the same on every run."""

from functools import partial

import numpy as np
from scipy.sparse import csr_array

_DENSE_UP_TO = 400
_BLOCKS_FROM = 20_000
_BLOCKS_REACH = 1e-4  # In float32.
_MOST_RESTARTS, _WITHIN_A_CLUSTER = 300, 1e-3


def leading_eigenpairs(
    matrix: csr_array, count: int, by_size: bool = False, tolerance: float = 1e-8, rough: bool = False
) -> tuple[np.ndarray, np.ndarray]:
    """(values [count], vectors [N, count]), largest first; zeros where the matrix has no more.

    No entry of the matrix may be negative. `rough` is as in `leading_subspace`, and counts only for a large matrix.
    """
    size = matrix.shape[0]
    values, vectors = np.zeros(count, matrix.dtype), np.zeros((size, count), matrix.dtype)
    if not matrix.nnz:
        return values, vectors
    if size <= max(_DENSE_UP_TO, 2 * count + 1):
        found, basis = np.linalg.eigh(matrix.toarray())
    elif size >= max(_BLOCKS_FROM, 4 * count) and not by_size and tolerance >= _BLOCKS_REACH:
        from jat.graph.subspace import leading_subspace

        found, basis = leading_subspace(matrix, count, tolerance, rough)
    else:
        found, basis = _by_lanczos(matrix, count, by_size, tolerance)
    order = np.argsort(-(np.abs(found) if by_size else found), kind="stable")[:count]
    basis = basis.take(order, axis=1)
    values[: len(order)] = found[order]
    # Each vector's largest entry is made positive.
    np.multiply(basis, np.where(basis.max(0) >= -basis.min(0), 1, -1).astype(np.int8), out=vectors[:, : len(order)])
    return values, vectors


def _by_lanczos(matrix: csr_array, count: int, by_size: bool, tolerance: float) -> tuple[np.ndarray, np.ndarray]:
    """A long ring's leading eigenvalues are all but equal. Parting them takes minutes, and any mixture will do."""
    from scipy.sparse.linalg import ArpackNoConvergence, eigsh  # Most commands never need it, and it loads slowly.

    start = np.random.default_rng(0).standard_normal(matrix.shape[0]).astype(matrix.dtype)
    solve = partial(eigsh, matrix, count, which="LM" if by_size else "LA", v0=start)
    try:
        return solve(tol=tolerance, maxiter=_MOST_RESTARTS)
    except ArpackNoConvergence:
        return solve(tol=max(10 * tolerance, _WITHIN_A_CLUSTER))
