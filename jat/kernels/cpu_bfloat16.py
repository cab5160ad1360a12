"""Matrix products on the CPU whose rows are stored in bfloat16. Each product is summed in float32 and rounded once.

AMD's cores use `cpu_pair_products`. Elsewhere oneDNN multiplies, with AMX or AVX-512 BF16. It generates code for each
new shape, and every batch has another number of rows, so it gets the rows in tiles of a few fixed heights.
"""

from collections.abc import Iterator
from typing import Any

import torch
from llvmlite import binding
from torch import Tensor
from torch.autograd.function import once_differentiable

from jat.kernels import cpu_pair_products, cpu_products
from jat.kernels.buffers import floats

_FLAGS = binding.get_host_cpu_features()
HAS_INSTRUCTIONS = bool(_FLAGS.get("amx-bf16") or _FLAGS.get("avx512bf16")) and torch.backends.mkldnn.is_available()
MULTIPLIES_PAIRS = HAS_INSTRUCTIONS and cpu_products.BEATS_BLAS
_TALLEST_TILE = 2048


def _tiles(*matrices: Tensor) -> Iterator[tuple[Tensor, ...]]:
    """Cuts matrices of equal height into tiles whose heights are powers of two."""
    whole, rest = divmod(len(matrices[0]), _TALLEST_TILE)
    heights = [_TALLEST_TILE] * whole + [2**bit for bit in reversed(range(rest.bit_length())) if rest >> bit & 1]
    return zip(*(matrix.split(heights or [0]) for matrix in matrices), strict=True)


def _multiply(left: Tensor, right: Tensor, out: Tensor, kept: int) -> None:
    """Sets `out` to `left` `right` + `kept` `out`."""
    if HAS_INSTRUCTIONS:
        out.addmm_(left, right, beta=kept)
    else:  # torch would be many times slower. A run that began on another processor can come here.
        out.copy_(out.float().addmm_(left.float(), right.float(), beta=kept))


def times(x: Tensor, weight: Tensor, add_to: Tensor | None = None) -> Tensor:
    """Returns `x` [T, I] times `weight` [I, O] in bfloat16, or adds that to `add_to`."""
    weight = weight.to(torch.bfloat16, memory_format=torch.contiguous_format)
    out = floats(len(x), weight.shape[1], dtype=torch.bfloat16) if add_to is None else add_to
    if MULTIPLIES_PAIRS and len(weight) > 1:
        cpu_pair_products.times(x.contiguous(), weight, out, adds=add_to is not None)
        return out
    for tile, result in _tiles(x, out):
        _multiply(tile, weight, result, kept=int(add_to is not None))
    return out


def summed_over_nodes(left: Tensor, right: Tensor) -> Tensor:
    """Returns float32 [O, I] from `left` [T, O] and `right` [T, I]."""
    if MULTIPLIES_PAIRS and len(left):
        return cpu_pair_products.summed_over_nodes(left.contiguous(), right.contiguous())
    tiles = list(_tiles(right, left))
    sums = floats(len(tiles), right.shape[1], left.shape[1], dtype=torch.bfloat16)
    for (one, other), result in zip(tiles, sums, strict=True):
        _multiply(one.T, other, result, kept=0)
    return sums.sum(0, dtype=torch.float32).T.contiguous()


class Project(torch.autograd.Function):
    """Computes x W^T for rows in bfloat16 and a weight in float32, whose gradient is in float32 too."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor) -> Tensor:
        ctx.save_for_backward(x, weight)
        return times(x, weight.T)

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad: Tensor) -> Any:
        x, weight = ctx.saved_tensors
        grad = grad.contiguous()
        return times(grad, weight) if ctx.needs_input_grad[0] else None, summed_over_nodes(grad, x)


class WithThinProduct(torch.autograd.Function):
    """Returns x, and x W^T in float32. The product's gradient is added into x's other one."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor) -> tuple[Tensor, Tensor]:
        ctx.save_for_backward(x, weight)
        return x.view_as(x), times(x, weight.T).float()

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, d_x: Tensor, grad: Tensor) -> Any:
        x, weight = ctx.saved_tensors
        grad = grad.bfloat16()
        return times(grad, weight, add_to=d_x.contiguous()), summed_over_nodes(grad, x)
