"""Rows of a float32 matrix on the CPU that are used where they lie, with any dropout applied as they are read."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from jat.graph.block import Pattern
from jat.kernels import cpu_dense, cpu_picked
from jat.kernels.buffers import floats
from jat.kernels.cpu_activations import Activation
from jat.runtime.draws import dropout_draws

_IN_ORDER = torch.empty(0, dtype=torch.int64, device="cpu")


@dataclass(eq=False)
class PickedRows:
    """`matrix[rows]` or, without `rows`, all of it. The matrix gets no gradient."""

    matrix: Tensor
    rows: Tensor | None = None
    reading: Callable[[], AbstractContextManager[None]] = nullcontext  # Around the pass that first reads them.
    dropout: Activation = field(default_factory=lambda: Activation("identity", _IN_ORDER, 0.0, 0))
    lanes: np.ndarray = field(init=False, repr=False)  # As in `cpu_picked`. `product` draws them.

    def __post_init__(self) -> None:
        self.lanes = cpu_picked.all_lanes(self.matrix.shape[1])

    def __len__(self) -> int:
        return len(self.matrix if self.rows is None else self.rows)

    def with_dropout(self, node_ids: Tensor, rate: float, key: int) -> "PickedRows":
        return replace(self, dropout=Activation("identity", node_ids, rate, key))

    def copy(self, count: int | None = None) -> Tensor:
        """Of the first `count` rows, or of all."""
        out = self.matrix[:count]
        if self.rows is not None:
            out = floats(len(self.rows[:count]), self.matrix.shape[1])
            with self.reading():
                cpu_dense.take_rows(self.matrix, self.rows[:count], out)
        return self.dropout(out) if self.dropout.rate else out

    def product(self, weight: Tensor) -> Tensor:
        """[S, K] for a `weight` [K, F] of few rows."""
        return _Product.apply(self, weight.contiguous())

    def aggregate(self, pattern: Pattern, weights: Tensor) -> Tensor:
        """Sums [T, H, F] by `weights` [E, H]. Call `product` first."""
        return _Aggregate.apply(self, pattern, weights.contiguous())

    @property
    def located(self) -> tuple[Tensor, Tensor]:
        return self.matrix, _IN_ORDER if self.rows is None else self.rows

    @property
    def rescale(self) -> np.float32:
        return dropout_draws(self.dropout.rate, 0)[2]


def thin_product(x: PickedRows, weight: Tensor) -> Tensor:
    """`product`, outside autograd."""
    whole, dropout = cpu_picked.all_lanes(x.matrix.shape[1]), x.dropout
    draws, out = dropout_draws(dropout.rate, dropout.key), floats(len(x), len(weight))
    x.lanes = np.empty((len(x), whole.shape[1]), np.uint16) if draws[1] else whole
    with x.reading():
        cpu_picked.thin_product(
            len(x) * weight.numel(), *x.located, whole, x.lanes, weight, out, dropout.node_ids, *draws
        )
    return out


def thin_gradient(x: PickedRows, weight: Tensor, grad: Tensor, d_x: Tensor | None = None) -> Tensor:
    """The gradient of `weight`. That of a whole matrix without dropout is added to `d_x`."""
    sums = weight.new_zeros(-(-len(x) // cpu_picked.ROWS_A_SUM), *weight.shape)
    d_x = weight[:0] if d_x is None else d_x
    cpu_picked.thin_gradients(len(x) * weight.numel(), *x.located, x.lanes, weight, grad.contiguous(), sums, d_x)
    return sums.sum(0) * float(x.rescale)


class _Product(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: PickedRows, weight: Tensor) -> Tensor:
        ctx.x = x
        ctx.save_for_backward(weight)
        return thin_product(x, weight)

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad: Tensor) -> Any:
        return None, thin_gradient(ctx.x, ctx.saved_tensors[0], grad)


class _Aggregate(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: PickedRows, pattern: Pattern, weights: Tensor) -> Tensor:
        ctx.arguments = pattern.indptr, pattern.sources, *x.located, x.lanes, x.rescale
        out = floats(pattern.num_targets, weights.shape[1], x.matrix.shape[1])
        cpu_picked.sum_rows(weights.numel() * out.shape[2], *ctx.arguments, weights, out)
        return out

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad: Tensor) -> Any:
        out = floats(len(ctx.arguments[1]), grad.shape[1])
        cpu_picked.entry_products(out.numel() * grad.shape[2], *ctx.arguments, grad.contiguous(), out)
        return None, None, out
