"""The passes over dense rows on the CPU, in float32."""

from typing import Any

import numpy as np
import torch
from numba import prange
from torch import Tensor
from torch.autograd.function import once_differentiable

from jat.graph.block import SparseRows
from jat.runtime.draws import draw, threshold
from jat.runtime.simd import LANES, exp_negative, item, load, prefetch, store
from jat.runtime.threads import first_row, parallel_kernel, take_threads

_ZERO, _ONE = np.float32(0), np.float32(1)


def drop_entries(x: SparseRows, node_ids: Tensor, rate: float, key: int) -> Tensor:
    out = torch.empty_like(x.values)
    arrays = (tensor.numpy() for tensor in (x.pattern.indptr, x.pattern.sources, x.values, node_ids, out))
    _drop_entries(take_threads(len(out)), *arrays, *_draws(rate, key))
    return out


def take_rows(x: Tensor, rows: Tensor, out: Tensor) -> None:
    """Into the first columns of `out`. Asking for the coming rows early hides the wait for memory."""
    _take_rows(take_threads(out.numel()), x.numpy(), rows.numpy(), out.numpy())


def _draws(rate: float, key: int) -> tuple[int, np.uint32, np.float32]:
    return key, np.uint32(threshold(rate)), np.float32(1 / (1 - rate))


def _by_rows(function: Any, rate: float, key: int, *tensors: Tensor) -> None:
    function(take_threads(tensors[0].numel()), *(t.detach().numpy() for t in tensors), *_draws(rate, key))


class Dropout(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, node_ids: Tensor, rate: float, key: int) -> Tensor:
        ctx.call = node_ids, rate, key
        out = x.new_empty(x.shape)
        _by_rows(_drop, rate, key, x.contiguous(), node_ids, out)
        return out

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> Any:
        return Dropout.apply(grad, *ctx.call), None, None, None


class EluDropout(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, bias: Tensor, node_ids: Tensor, rate: float, key: int) -> Tensor:
        _by_rows(_elu_drop, rate, key, x, bias, node_ids)
        ctx.call = node_ids, rate, key
        ctx.mark_dirty(x)
        ctx.save_for_backward(x)
        return x

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad: Tensor) -> Any:
        (node_ids, rate, key), (out,) = ctx.call, ctx.saved_tensors
        d_x, d_bias = torch.empty_like(out), out.new_zeros(-(-len(out) // _ROWS_A_SUM), out.shape[1])
        _by_rows(_elu_drop_backward, rate, key, out, grad.contiguous(), node_ids, d_x, d_bias)
        return d_x, d_bias.sum(0), None, None, None


class ProjectHeads(torch.autograd.Function):
    """One product a head, each written in place: `bmm` would need a transposed copy each way."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor) -> Tensor:
        ctx.save_for_backward(x, weight)
        heads, width, _ = weight.shape
        out = x.new_empty(len(x), heads * width)
        for head in range(heads):
            torch.mm(x[:, head], weight[head].T, out=out[:, head * width : (head + 1) * width])
        return out

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad: Tensor) -> Any:
        x, weight = ctx.saved_tensors
        d_x, d_weight = x.new_empty(x.shape), weight.new_empty(weight.shape)
        for head, part in enumerate(grad.chunk(len(weight), dim=1)):
            torch.mm(part, weight[head], out=d_x[:, head])
            torch.mm(part.T, x[:, head], out=d_weight[head])
        return d_x, d_weight


_ROWS_A_SUM = 64  # The bias's gradient is summed in fixed groups, whatever the number of threads.


@parallel_kernel
def _take_rows(parts: int, x: np.ndarray, rows: np.ndarray, out: np.ndarray) -> None:
    width, out_width = x.shape[1], out.shape[1]
    for part in prange(parts):
        for place in range(len(rows) * np.int64(part) // parts, len(rows) * np.int64(part + 1) // parts):
            start, coming = item(rows, place) * width, item(rows, min(place + 6, len(rows) - 1)) * width
            for column in range(0, width, LANES):
                prefetch(x, coming + column)
                store(out, place * out_width + column, width - column, load(x, start + column, width - column))


@parallel_kernel
def _drop(
    parts: int, x: np.ndarray, node_ids: np.ndarray, out: np.ndarray, key: int, cutoff: int, rescale: float
) -> None:
    for part in prange(parts):
        for row in range(len(x) * np.int64(part) // parts, len(x) * np.int64(part + 1) // parts):
            row_key, before, after = draw(key, node_ids[row]), x[row], out[row]
            for column in range(len(before)):
                after[column] = before[column] * (rescale if draw(row_key, column) >= cutoff else _ZERO)


@parallel_kernel
def _drop_entries(
    parts: int,
    indptr: np.ndarray,
    columns: np.ndarray,
    values: np.ndarray,
    node_ids: np.ndarray,
    out: np.ndarray,
    key: int,
    cutoff: int,
    rescale: float,
) -> None:
    for part in prange(parts):
        for row in range(first_row(indptr, part, parts), first_row(indptr, part + 1, parts)):
            row_key = draw(key, node_ids[row])
            for entry in range(np.uint64(indptr[row]), np.uint64(indptr[row + 1])):
                out[entry] = values[entry] * rescale * np.float32(draw(row_key, columns[entry]) >= cutoff)


@parallel_kernel
def _elu_drop(
    parts: int, x: np.ndarray, bias: np.ndarray, node_ids: np.ndarray, key: int, cutoff: int, rescale: float
) -> None:
    for part in prange(parts):
        for row in range(len(x) * np.int64(part) // parts, len(x) * np.int64(part + 1) // parts):
            row_key, values = draw(key, node_ids[row]), x[row]
            for column in range(len(values)):
                value = values[column] + bias[column]
                below = exp_negative(_ZERO if value > _ZERO else value) - _ONE
                kept = rescale if draw(row_key, column) >= cutoff else _ZERO
                values[column] = (value if value > _ZERO else below) * kept


@parallel_kernel
def _elu_drop_backward(
    parts: int,
    out: np.ndarray,
    grad: np.ndarray,
    node_ids: np.ndarray,
    d_x: np.ndarray,
    d_bias: np.ndarray,
    key: int,
    cutoff: int,
    rescale: float,
) -> None:
    for part in prange(parts):
        begin = len(d_bias) * np.int64(part) // parts * _ROWS_A_SUM
        end = len(d_bias) * np.int64(part + 1) // parts * _ROWS_A_SUM
        for row in range(begin, end if end < len(out) else len(out)):
            row_key, values, given = draw(key, node_ids[row]), out[row], grad[row]
            changes, sums = d_x[row], d_bias[row // _ROWS_A_SUM]
            for column in range(len(values)):
                # Below zero, ELU's slope is its value plus one.
                slope = rescale + (values[column] if values[column] < _ZERO else _ZERO)
                change = given[column] * (slope if draw(row_key, column) >= cutoff else _ZERO)
                changes[column] = change
                sums[column] += change
