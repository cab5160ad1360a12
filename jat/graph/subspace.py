"""Leading eigenpairs of a large matrix, by Chebyshev-filtered subspace iteration (Zhou et al. 2006).

ARPACK takes one vector at a time, and spends nearly all of it reading its basis again. Here each pass over the
matrix serves a whole block, and every step uses all the cores.
"""

import math
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from scipy.linalg import eigh
from scipy.sparse import csr_array

from jat.graph.csr import cut_by_cost
from jat.runtime.compiled import kernel
from jat.runtime.side_by_side import side_by_side
from jat.runtime.simd import LANES, prefetch

_MOST_GAIN = 1e4  # Of one filter, at the top of the spectrum. Any more, and float32 loses the block's other end.
_MOST_DEGREE = 40
_MOST_ROUNDS = 50
_SHARE_OF_SPREAD = 1 / 8
_ROWS_AT_ONCE = 2**11
_AHEAD = 4  # Entries between a prefetch and its use.


def leading_subspace(
    matrix: csr_array, count: int, tolerance: float, rough: bool = False
) -> tuple[np.ndarray, np.ndarray]:
    """(values, float32 vectors [N, count]), largest first, of a symmetric matrix with no negative entry.

    Each pair has |M v - value v| <= `tolerance` * max(value, a twentieth of the largest), if 50 rounds can reach that.
    For `rough` ones, an eighth of the spread of the last three quarters of the values is also enough. Each vector then
    mixes only eigenvectors that are near it in rank, which serves a reader that needs only their span.
    """
    block = np.random.default_rng(0).random((matrix.shape[0], count + max(count // 4, 8)), np.float32)
    block -= 0.5
    block[:, 0] = np.sqrt(np.diff(matrix.indptr))  # Near the first eigenvector.
    other, ranges = np.zeros(block.shape, np.float32), cut_by_cost(np.diff(matrix.indptr) + 4, 2**15)
    with side_by_side() as pool:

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
            values, residuals = _rotate_to_ritz_vectors(block, other, pool)
            spread = values[count // 4] - values[count - 1] if rough else 0
            allowed = np.maximum(tolerance * np.maximum(values, values[0] / 20), _SHARE_OF_SPREAD * spread)
            if done == _MOST_ROUNDS or (residuals <= allowed)[:count].all():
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


def _rotate_to_ritz_vectors(
    block: np.ndarray, product: np.ndarray, pool: ThreadPoolExecutor
) -> tuple[np.ndarray, np.ndarray]:
    """In place, given `product` = M `block`. Returns the Ritz values, largest first, and their residuals' norms."""
    parts = [slice(start, start + _ROWS_AT_ONCE) for start in range(0, len(block), _ROWS_AT_ONCE)]

    def inner_products(part: slice) -> np.ndarray:
        rows = block[part].astype(np.float64)
        return np.stack([rows.T @ rows, rows.T @ product[part].astype(np.float64)])

    gram, projected = sum(pool.map(inner_products, parts), np.zeros((2, 1, 1)))
    values, rotation = eigh(-(projected + projected.T) / 2, gram)
    values = -values
    rotation = rotation.astype(np.float32)

    def rotate(part: slice) -> np.ndarray:
        block[part] = block[part] @ rotation
        return np.square(product[part] @ rotation - block[part] * values.astype(np.float32)).sum(0)

    return values, np.sqrt(sum(pool.map(rotate, parts), np.zeros(len(values))))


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
