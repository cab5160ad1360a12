"""The passes over dense rows on a GPU: autograd around the kernels of `triton_dense`."""

from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable
from torch.nn import functional

from jat.kernels import triton_dense
from jat.runtime import triton_shared
from jat.runtime.draws import draw_tensor, threshold
from jat.runtime.keys import Key, key_tensor
from jat.runtime.triton_shared import dropout_arguments, padded

_TILE = 2048  # Floats.
_MOST_COLUMNS = 128
_IDS = 512


def _tiling(like: Tensor, whole_rows: bool = False) -> tuple[tuple[int, int], dict[str, int]]:
    count, width = like.shape
    columns = padded(width) if whole_rows else min(padded(width), _MOST_COLUMNS)
    rows = max(_TILE // columns, 1)
    return (-(-count // rows), -(-width // columns)), {"WIDTH": width, "ROWS": rows, "COLUMNS": columns}


@dataclass(frozen=True)
class Activation:
    kind: str  # elu, gelu or identity.
    node_ids: Tensor
    rate: float
    key: Key

    def __call__(self, x: Tensor, bias: Tensor | None = None, skip: Tensor | None = None) -> Tensor:
        """dropout(f(x + bias)) + skip"""
        return _Activate.apply(self, x.contiguous(), bias, None if skip is None else skip.contiguous())

    def launch(self, x: Tensor, bias: Tensor | None, other: Tensor | None, backward: bool) -> tuple[Tensor, Tensor]:
        """The kernel's (`out`, `sums`)."""
        grid, tile = _tiling(x)
        out = torch.empty_like(x if other is None else other)
        sums = x.new_empty(grid[0] if backward else 1, x.shape[1], dtype=torch.float32)
        triton_shared.start(
            triton_dense.activate,
            grid,
            x.device,
            *(x, x if bias is None else bias, x if other is None else other, self.node_ids, out, sums, len(x)),
            *(key_tensor(self.key, x.device) if self.rate else self.node_ids, *dropout_arguments(self.rate)),
            KIND=self.kind,
            HAS_BIAS=bias is not None,
            HAS_OTHER=other is not None,
            DROPS=self.rate > 0,
            BACKWARD=backward,
            **tile,
        )
        return out, sums


class _Activate(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, activation: Activation, x: Tensor, bias: Tensor | None, skip: Tensor | None) -> Tensor:
        ctx.activation, ctx.has_skip = activation, skip is not None
        ctx.save_for_backward(None if activation.kind == "identity" else x, bias)
        return activation.launch(x, bias, skip, backward=False)[0]

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> Any:
        (x, bias), activation, grad = ctx.saved_tensors, ctx.activation, grad.contiguous()
        if torch.is_grad_enabled():  # A second derivative is wanted, which the kernel does not give.
            d_x = sums = replace(activation, kind="identity")(grad)
            if x is not None and ctx.needs_input_grad[1:3] != (False, False):
                inner = x if bias is None else x + bias
                outer = getattr(functional, activation.kind)(inner)
                d_x = sums = torch.autograd.grad(outer, inner, d_x, create_graph=True)[0]
        else:
            d_x, sums = activation.launch(grad if x is None else x, bias, grad, backward=True)
        return None, d_x, None if bias is None else sums.sum(0), grad if ctx.has_skip else None


class Normalize(torch.autograd.Function):
    """Keeps its result and not its input, since the product that follows keeps the result anyway."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, epsilon: float) -> Tensor:
        out, scales = torch.empty_like(x), x.new_empty(len(x), dtype=torch.float32)
        grid, tile = _tiling(x, whole_rows=True)
        triton_shared.start(triton_dense.normalize_forward, grid, x.device, x, out, scales, len(x), epsilon, **tile)
        ctx.save_for_backward(out, scales)
        return out

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad: Tensor) -> Any:
        out, scales = ctx.saved_tensors
        d_x, (grid, tile) = torch.empty_like(out), _tiling(out, whole_rows=True)
        arguments = out, scales, grad.contiguous(), d_x, len(out)
        triton_shared.start(triton_dense.normalize_backward, grid, out.device, *arguments, **tile)
        return d_x, None


class ProjectHeads(torch.autograd.Function):
    """`bmm` into results whose heads are already side by side, which saves a transposed copy each way."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor) -> Tensor:
        ctx.save_for_backward(x, weight)
        out = x.new_empty(len(x), len(weight) * weight.shape[1])
        _product_by_head(x, weight.mT, out)
        return out

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> Any:
        x, weight = ctx.saved_tensors
        grad, d_x = grad.unflatten(1, weight.shape[:2]), x.new_empty(x.shape)
        if torch.is_grad_enabled():  # For a second derivative.
            d_x = torch.einsum("tho,hoi->thi", grad, weight)
        else:
            _product_by_head(grad, weight, d_x)
        return d_x, grad.permute(1, 2, 0) @ x.transpose(0, 1)


def _product_by_head(x: Tensor, weight: Tensor, out: Tensor) -> None:
    """[T, H, I] times [H, I, O]."""
    torch.bmm(x.transpose(0, 1), weight, out=out.view(len(x), len(weight), weight.shape[2]).transpose(0, 1))


def drawn_above(key: Key, ids: Tensor, rate: float) -> Tensor:
    out = torch.empty_like(ids, dtype=torch.bool)
    arguments = ids.contiguous(), out, len(ids), key_tensor(key, ids.device), dropout_arguments(rate)[0]
    triton_shared.start(triton_dense.drawn_above, (-(-len(ids) // _IDS),), ids.device, *arguments, BLOCK=_IDS)
    return out


def take_rows(x: Tensor, rows: Tensor, out: Tensor) -> None:
    """Into the first columns of `out`. `x` may be in pinned host memory, which the device reads by itself."""
    grid, tile = _tiling(out[:, : x.shape[1]])
    arguments = x, rows, out, len(rows)
    triton_shared.start(triton_dense.take_rows, grid, out.device, *arguments, OUT_WIDTH=out.shape[1], **tile)


def check(device: torch.device) -> None:
    """Raises unless a gather and an activation with dropout agree with plain torch on this device."""
    ids, x = torch.arange(20, device=device).flip(0), torch.linspace(-2, 2, 140, device=device).view(20, 7)
    take_rows(x, ids, rows := torch.empty_like(x))
    kept = draw_tensor(draw_tensor(3, ids)[:, None], torch.arange(7, device=device)) >= threshold(0.5)
    inputs = rows.requires_grad_(), x[0].clone().requires_grad_()
    outs = Activation("elu", ids, 0.5, 3)(*inputs), 2 * kept * functional.elu(inputs[0] + inputs[1])
    found, expected = ([out, *torch.autograd.grad(out.square().sum(), inputs)] for out in outs)
    torch.testing.assert_close([rows, *found], [x[ids], *expected], rtol=1e-3, atol=1e-4)
