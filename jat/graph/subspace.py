"""Leading eigenpairs of a large matrix, by Chebyshev-filtered subspace iteration (Zhou et al. 2006).

ARPACK takes one vector at a time, and spends nearly all of it reading its basis again. Here each pass over the
matrix serves a whole block, and every step uses all the cores.
"""

import math
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from joblib import cpu_count
from scipy.linalg import eigh
from scipy.sparse import csr_array

from jat.graph.csr import cut_by_cost
from jat.runtime.compiled import kernel
from jat.runtime.simd import LANES, prefetch

_MOST_GAIN = 1e4  # Of one filter, at the top of the spectrum. Any more, and float32 loses the block's other end.
_MOST_DEGREE = 40
_MOST_ROUNDS = 50
_ROWS_AT_ONCE = 2**13
_AHEAD = 4  # Entries between a prefetch and its use.


def leading_subspace(matrix: csr_array, count: int, tolerance: float) -> tuple[np.ndarray, np.ndarray]:
    """(values, float32 vectors [N, count]), largest first, of a symmetric matrix with no negative entry.

    Each pair has |M v - value v| <= `tolerance` * max(value, a twentieth of the largest), if 50 rounds can reach that.
    """
    block = np.random.default_rng(0).standard_normal((matrix.shape[0], count + max(count // 4, 8)), np.float32)
    block[:, 0] = np.sqrt(np.diff(matrix.indptr))  # Near the first eigenvector.
    other, ranges = np.zeros_like(block), cut_by_cost(np.diff(matrix.indptr) + 4, 2**15)
    with ThreadPoolExecutor(cpu_count()) as pool:

        def recur(factor: float, shift: float, kept: float) -> None:
            """other = factor (M - shift) block + kept other"""
            arguments = (
                matrix.indptr,
                matrix.indices,
                matrix.data,
                block,
                other,
                *map(np.float32, (factor, shift, kept)),
            )
            list(pool.map(lambda rows: _recur(*rows, *arguments), ranges))

        for done in range(_MOST_ROUNDS + 1):
            recur(1, 0, 0)
            values, residuals = _rotate_to_ritz_vectors(block, other)
            if done == _MOST_ROUNDS or (residuals <= tolerance * np.maximum(values, values[0] / 20))[:count].all():
                break
            # The filter stays within [-1, 1] from the spectrum's lowest possible value to the block's last.
            top = values[0] + residuals[0]
            last = max(values[-1], -top / 2)
            centre, radius = (last - top) / 2, (last + top) / 2
            growth = math.acosh(max((top - centre) / radius, 1 + 1e-6))
            for degree in range(int(np.clip(math.acosh(_MOST_GAIN) / growth, 2, _MOST_DEGREE))):
                recur((2 if degree else 1) / radius, centre, -1 if degree else 0)
                block, other = other, block
    return values[:count], block[:, :count]


def _rotate_to_ritz_vectors(block: np.ndarray, product: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """In place, given `product` = M `block`. Returns the Ritz values, largest first, and their residuals' norms."""
    parts = [slice(start, start + _ROWS_AT_ONCE) for start in range(0, len(block), _ROWS_AT_ONCE)]
    gram, projected = np.zeros((2, block.shape[1], block.shape[1]))
    for part in parts:
        rows = block[part].astype(np.float64)
        gram += rows.T @ rows
        projected += rows.T @ product[part].astype(np.float64)
    values, rotation = eigh(-(projected + projected.T) / 2, gram)
    values, rotation, squares = -values, rotation.astype(np.float32), np.zeros(len(values))
    for part in parts:
        block[part] = block[part] @ rotation
        squares += np.square(product[part] @ rotation - block[part] * values.astype(np.float32)).sum(0)
    return values, np.sqrt(squares)


@kernel
def _recur(
    start: int,
    stop: int,
    indptr: np.ndarray,
    indices: np.ndarray,
    data: np.ndarray,
    block: np.ndarray,
    other: np.ndarray,
    factor: np.float32,
    shift: np.float32,
    kept: np.float32,
) -> None:
    for row in range(start, stop):
        out, own = other[row], block[row]
        for column in range(len(out)):
            out[column] = kept * out[column] - factor * shift * own[column]
        for entry in range(indptr[row], indptr[row + 1]):
            coming = np.int64(indices[min(entry + _AHEAD, len(indices) - 1)]) * len(out)
            for column in range(0, len(out), LANES):
                prefetch(block, coming + column)
            weight, neighbor = factor * data[entry], block[indices[entry]]
            for column in range(len(out)):
                out[column] += weight * neighbor[column]
