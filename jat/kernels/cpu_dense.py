"""The passes over dense rows on the CPU. They compute in float32, also where rows are stored in bfloat16."""

from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from jat.graph.block import SparseRows
from jat.kernels import cpu_products
from jat.kernels.buffers import floats
from jat.runtime.draws import draw, dropout_draws
from jat.runtime.simd import LANES, add_product, item, load, only, prefetch, store, total, zeros
from jat.runtime.threads import parallel_kernel, rows_of, share_of, take_part

_ROWS_AT_ONCE = 8
_AHEAD = 12  # Rows between a prefetch and its use.


def drop_entries(x: SparseRows, node_ids: Tensor, rate: float, key: int) -> Tensor:
    out = torch.empty_like(x.values)
    _drop_entries(len(out), x.pattern.indptr, x.pattern.sources, x.values, node_ids, out, *dropout_draws(rate, key))
    return out


def take_rows(x: Tensor, rows: Tensor, out: Tensor, columns: slice = slice(None)) -> None:
    """Into the first columns of `out`. Asking for the coming rows early hides the wait for memory."""
    first, stop, _ = columns.indices(x.shape[1])
    _take_rows(out.numel(), x, rows, first, stop - first, out)


class Normalize(torch.autograd.Function):
    """Keeps its result and not its input, since the product that follows keeps the result anyway."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, epsilon: float) -> Tensor:
        out, scales = floats(*x.shape, dtype=x.dtype), floats(len(x))
        _normalize(3 * x.numel(), x, out, scales, epsilon)
        ctx.save_for_backward(out, scales)
        return out

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad: Tensor) -> Any:
        d_x = floats(*grad.shape, dtype=grad.dtype)
        _normalize_backward(3 * d_x.numel(), *ctx.saved_tensors, grad.contiguous(), d_x)
        return d_x, None


class ProjectHeads(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor) -> Tensor:
        ctx.save_for_backward(x, weight)
        return cpu_products.times(x, weight.mT)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> Any:
        x, weight = ctx.saved_tensors
        grad = grad.unflatten(1, weight.shape[:2])
        if torch.is_grad_enabled():  # For a second derivative.
            return torch.einsum("tho,hoi->thi", grad, weight), torch.einsum("tho,thi->hoi", grad, x)
        d_x = cpu_products.times(grad, weight).view(x.shape) if ctx.needs_input_grad[0] else None
        return d_x, cpu_products.summed_over_nodes(grad, x)


@parallel_kernel
def _take_rows(team: np.ndarray, x: np.ndarray, rows: np.ndarray, first: int, width: int, out: np.ndarray) -> None:
    begin, end = share_of(take_part(team), len(rows))
    out_width = out.shape[1]
    for place in range(begin, end):
        start = item(rows, place) * x.shape[1] + first
        coming = item(rows, place + _AHEAD if place + _AHEAD < end else place) * x.shape[1] + first
        for column in range(0, width, LANES):
            prefetch(x, coming + column)
            store(out, place * out_width + column, width - column, load(x, start + column, width - column))


@parallel_kernel
def _drop_entries(
    team: np.ndarray,
    indptr: np.ndarray,
    columns: np.ndarray,
    values: np.ndarray,
    node_ids: np.ndarray,
    out: np.ndarray,
    key: int,
    cutoff: int,
    rescale: float,
) -> None:
    begin, end = rows_of(take_part(team), indptr)
    for row in range(begin, end):
        row_key = draw(key, node_ids[row])
        for entry in range(np.uint64(indptr[row]), np.uint64(indptr[row + 1])):
            out[entry] = values[entry] * rescale * np.float32(draw(row_key, columns[entry]) >= cutoff)


@parallel_kernel
def _normalize(team: np.ndarray, x: np.ndarray, out: np.ndarray, scales: np.ndarray, epsilon: float) -> None:
    """Each stage goes over several rows, so that one row's wait for its total overlaps with the next row's work."""
    begin, end = share_of(take_part(team), len(x))
    width = x.shape[1]
    means = np.empty(_ROWS_AT_ONCE, np.float32)
    for first in range(begin, end, _ROWS_AT_ONCE):
        rows = range(first, min(first + _ROWS_AT_ONCE, end))
        for row in rows:
            sums = zeros()
            for column in range(0, width, LANES):
                sums = sums + load(x, row * width + column, width - column)
            means[np.uint64(row - first)] = total(sums) / width
        for row in rows:
            squares = zeros()
            for column in range(0, width, LANES):
                prefetch(x, (row + _ROWS_AT_ONCE) * width + column)
                centred = load(x, row * width + column, width - column) - item(means, row - first)
                centred = only((1 << min(width - column, LANES)) - 1, centred)
                squares = add_product(squares, centred, centred)
            scales[np.uint64(row)] = 1 / np.sqrt(total(squares) / width + epsilon)
        for row in rows:
            for column in range(0, width, LANES):
                centred = load(x, row * width + column, width - column) - item(means, row - first)
                store(out, row * width + column, width - column, centred * item(scales, row))


@parallel_kernel
def _normalize_backward(team: np.ndarray, y: np.ndarray, scales: np.ndarray, grad: np.ndarray, d_x: np.ndarray) -> None:
    """d_x = scale (grad - mean(grad) - y mean(grad y))"""
    begin, end = share_of(take_part(team), len(y))
    width = y.shape[1]
    means = np.empty(2 * _ROWS_AT_ONCE, np.float32)
    for first in range(begin, end, _ROWS_AT_ONCE):
        rows = range(first, min(first + _ROWS_AT_ONCE, end))
        for row in rows:
            sums = products = zeros()
            for column in range(0, width, LANES):
                given = load(grad, row * width + column, width - column)
                sums = sums + given
                products = add_product(products, given, load(y, row * width + column, width - column))
            means[np.uint64(2 * (row - first))] = total(sums) / width
            means[np.uint64(2 * (row - first) + 1)] = total(products) / width
        for row in rows:
            mean = item(means, 2 * (row - first))
            along = item(means, 2 * (row - first) + 1)
            for column in range(0, width, LANES):
                place = row * width + column
                prefetch(y, place + _ROWS_AT_ONCE * width)
                prefetch(grad, place + _ROWS_AT_ONCE * width)
                change = load(grad, place, width - column) - mean - load(y, place, width - column) * along
                store(d_x, place, width - column, change * item(scales, row))
