"""dropout(f(x + bias)) + skip on the CPU, as one pass each way. Rows are stored in float32 or bfloat16."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from jat.kernels.buffers import floats
from jat.runtime.compiled import helper
from jat.runtime.draws import draw, dropout_draws
from jat.runtime.simd import LANES, drawn_from, exp_negative, item, load, only, prefetch, splat, store, where_above
from jat.runtime.threads import parallel_kernel, share_of, take_part

_KINDS = "identity", "elu", "gelu"
_ELU, _GELU = 1, 2
_ROWS_A_SUM = 128  # The bias's gradient is summed in fixed groups, whatever the number of threads.
_AHEAD = 1024  # Values between a prefetch and its use.
_DENSITY = 1 / math.sqrt(2 * math.pi)
_ABSENT = np.empty(0, np.float32)


@dataclass(frozen=True)
class Activation:
    kind: str  # elu, gelu or identity.
    node_ids: Tensor
    rate: float
    key: Any

    def __call__(self, x: Tensor, bias: Tensor | None = None, skip: Tensor | None = None) -> Tensor:
        """ELU overwrites `x`."""
        bias = None if bias is None else bias.float().contiguous()
        skip = None if skip is None else skip.to(x.dtype).contiguous()
        return _Activate.apply(self, x.contiguous(), bias, skip)

    def launch(self, kernel: Any, out: Tensor, bias: Tensor | None, *others: Tensor | None) -> None:
        """An absent matrix is given in `out`'s type, so that each type needs only one compilation."""
        flat = [out.new_empty(0) if other is None else other.detach().view(-1) for other in (*others, out)]
        count, width = out.shape
        bias_or_none = _ABSENT if bias is None else bias
        draws = dropout_draws(self.rate, int(self.key))
        kernel(3 * count * width, _KINDS.index(self.kind), count, width, self.node_ids, bias_or_none, *flat, *draws)


class _Activate(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, activation: Activation, x: Tensor, bias: Tensor | None, skip: Tensor | None) -> Tensor:
        out = x if activation.kind == "elu" else floats(*x.shape, dtype=x.dtype)
        activation.launch(_forward, out, bias, x, skip)
        if out is x:
            ctx.mark_dirty(x)
        ctx.activation, ctx.has_skip = activation, skip is not None
        ctx.save_for_backward(None if activation.kind == "identity" else x, bias)
        return out

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> Any:
        (x, bias), activation, grad = ctx.saved_tensors, ctx.activation, grad.contiguous()
        if torch.is_grad_enabled():  # A second derivative is wanted, which the kernel does not give.
            d_x = sums = replace(activation, kind="identity")(grad)
            if activation.kind == "elu":
                d_x = sums = d_x * torch.where(x < 0, x * (1 - activation.rate) + 1, 1)
            elif activation.kind == "gelu":
                inner = x if bias is None else x + bias
                d_x = sums = torch.autograd.grad(functional.gelu(inner), inner, d_x, create_graph=True)[0]
        else:
            d_x = floats(*grad.shape, dtype=grad.dtype)
            sums = grad.new_zeros(-(-len(grad) // _ROWS_A_SUM), grad.shape[1], dtype=torch.float32)
            activation.launch(_backward, d_x, bias, x, grad, sums)
        return None, d_x, None if bias is None else sums.sum(0), grad if ctx.has_skip else None


@helper
def _normal(x: Any) -> tuple[Any, Any]:
    """(the normal distribution's function, exp(-x^2 / 2)), to 1e-7: Abramowitz and Stegun's 26.2.17."""
    t = splat(1.0) / (where_above(x, 0.0, x, x * -1.0) * 0.2316419 + 1.0)
    bell = exp_negative(x * x * -0.5)
    series = (((t * 1.330274429 - 1.821255978) * t + 1.781477937) * t - 0.356563782) * t + 0.319381530
    tail = series * t * (bell * _DENSITY)
    return where_above(x, 0.0, splat(1.0) - tail, tail), bell


@parallel_kernel
def _forward(
    team: np.ndarray,
    kind: int,
    rows: int,
    width: int,
    node_ids: np.ndarray,
    bias: np.ndarray,
    x: np.ndarray,
    skip: np.ndarray,
    out: np.ndarray,
    key: int,
    cutoff: np.uint32,
    rescale: np.float32,
) -> None:
    begin, end = share_of(take_part(team), rows)
    for row in range(begin, end):
        row_key = draw(key, item(node_ids, row))
        for column in range(0, width, LANES):
            place, count = row * width + column, width - column
            prefetch(x, place + _AHEAD)
            value = load(x, place, count) + load(bias, column, len(bias) - column)
            if kind == _ELU:
                value = where_above(value, 0.0, value, exp_negative(where_above(value, 0.0, 0.0, value)) - 1.0)
            elif kind == _GELU:
                value = value * _normal(value)[0]
            if cutoff:
                value = only(drawn_from(row_key, column, cutoff), value * rescale)
            if len(skip):
                prefetch(skip, place + _AHEAD)
                value = value + load(skip, place, count)
            store(out, place, count, value)


@parallel_kernel
def _backward(
    team: np.ndarray,
    kind: int,
    rows: int,
    width: int,
    node_ids: np.ndarray,
    bias: np.ndarray,
    x: np.ndarray,
    grad: np.ndarray,
    sums: np.ndarray,
    d_x: np.ndarray,
    key: int,
    cutoff: np.uint32,
    rescale: np.float32,
) -> None:
    """For ELU, `x` is the result."""
    begin, end = share_of(take_part(team), (rows + _ROWS_A_SUM - 1) // _ROWS_A_SUM)
    for row in range(begin * _ROWS_A_SUM, end * _ROWS_A_SUM if end * _ROWS_A_SUM < rows else rows):
        row_key, group = draw(key, item(node_ids, row)), row // _ROWS_A_SUM * width
        for column in range(0, width, LANES):
            place, count, slope = row * width + column, width - column, splat(rescale)
            prefetch(grad, place + _AHEAD)
            if len(x):
                prefetch(x, place + _AHEAD)
            if kind == _ELU:  # Below zero, its slope is its value plus one.
                value = load(x, place, count)
                slope = slope + where_above(value, 0.0, 0.0, value)
            elif kind == _GELU:
                value = load(x, place, count) + load(bias, column, len(bias) - column)
                below, bell = _normal(value)
                slope = slope * (below + value * bell * _DENSITY)
            change = load(grad, place, count) * slope
            if cutoff:
                change = only(drawn_from(row_key, column, cutoff), change)
            store(d_x, place, count, change)
            store(sums, group + column, count, load(sums, group + column, count) + change)
