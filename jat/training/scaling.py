"""Fitting the shifts and scales that standardise features."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy import sparse


def column_scaling(blocks: Iterator[np.ndarray], seen: np.ndarray, width: int) -> np.ndarray:
    """float32 [2, F]: the shift and scale that standardise each column. 0/1 columns stay as they are."""
    sums, squares, binary = np.zeros(width), np.zeros(width), np.ones(width, bool)
    origin, start = None, 0
    for block in blocks:
        rows, start = block[seen[start : start + len(block)]], start + len(block)
        if len(rows):
            origin = rows[0].copy() if origin is None else origin  # Keeps the variance exact for large means.
            binary[binary] = ((rows[:, binary] == 0) | (rows[:, binary] == 1)).all(0)
            rows -= origin
            sums += rows.sum(0, dtype=np.float64)
            squares += np.einsum("ij,ij->j", rows, rows, dtype=np.float64)
    mean = sums / max(seen.sum(), 1)
    deviation = np.sqrt(np.maximum(squares / max(seen.sum(), 1) - mean**2, 0))
    shift = np.where(binary, 0, mean + (0 if origin is None else origin))
    return np.stack([shift, 1 / np.where(binary | (deviation < 1e-30), 1, deviation)]).astype(np.float32)


def sparse_scaling(matrix: sparse.csr_array, seen: np.ndarray) -> np.ndarray:
    """The same without a shift, which would fill the matrix: each column's non-zeros get a mean square of one."""
    rows = matrix[seen]
    squares = np.bincount(rows.indices, rows.data.astype(np.float64) ** 2, matrix.shape[1])
    counts = np.bincount(rows.indices, minlength=matrix.shape[1])
    scale = np.sqrt(np.maximum(counts, 1) / np.where(squares, squares, 1))
    return np.stack([np.zeros_like(scale), scale]).astype(np.float32)


_SKIPPING_NAN: tuple[Any, ...] = np.nanpercentile, np.nanmean, np.nanstd
_QUICKER = np.percentile, np.mean, np.std


def robust_scaling(numbers: np.ndarray) -> np.ndarray:
    """[4, F]: the center, spread, mean and deviation that standardise asinh((x - center) / spread). NaN is skipped."""
    # Sorted, so that sums ignore the rows' order.
    numbers = np.sort(np.where(np.isnan(numbers).all(0), 0, numbers), axis=0)
    percentile, mean, std = _SKIPPING_NAN if np.isnan(numbers[-1:]).any() else _QUICKER
    low, center, high = percentile(numbers, [25, 50, 75], axis=0)
    # Where over half the cells are equal, the quartiles coincide.
    spread = np.where(high > low, high - low, mean(np.abs(numbers - center), 0))
    spread = np.where(spread > 0, spread, 1)
    squeezed = np.arcsinh((numbers - center) / spread)
    deviation = std(squeezed, 0)
    return np.stack([center, spread, mean(squeezed, 0), np.where(deviation > 0, deviation, 1)])


def squeezing(numbers: np.ndarray) -> np.ndarray:
    """float32 [4, F] for `squeezed`: `robust_scaling`, with one over the deviation, or zero where nothing varies."""
    scaling = robust_scaling(numbers.astype(np.float64) if len(numbers) else np.zeros((1, numbers.shape[1])))
    varies = np.fmax.reduce(numbers, initial=-np.inf) > np.fmin.reduce(numbers, initial=np.inf)
    scaling[3] = varies / scaling[3]
    return scaling.astype(np.float32)


def squeezed(numbers: np.ndarray, scaling: np.ndarray) -> np.ndarray:
    """NaN becomes zero, which is the mean."""
    center, spread, mean, scale = scaling
    with np.errstate(over="ignore", invalid="ignore"):
        return np.nan_to_num(np.clip((np.arcsinh((numbers - center) / spread) - mean) * scale, -10, 10), copy=False)
