"""The passes over dense rows that would otherwise cost as much as the matrix products.

Dropout is drawn from (key, node, column), so a node gets the same mask from any worker, on the CPU or a GPU.
Where neither numba's nor Triton's kernels serve, torch's own dropout does.
"""

from importlib import import_module
from types import ModuleType
from typing import Any

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable
from torch.nn import functional

from jat.graph.block import SparseRows
from jat.kernels import cpu_activations, cpu_bfloat16, cpu_dense, cpu_products
from jat.kernels.backends import choose
from jat.kernels.buffers import floats
from jat.kernels.picked import PickedRows, thin_gradient, thin_product
from jat.runtime.draws import draw_tensor, threshold
from jat.runtime.keys import Key, key_tensor

NORM_EPSILON = 1e-5
_WIDEST_NORM = 4096  # The kernel holds whole rows.


def is_compiled(x: Tensor) -> bool:
    return x.device.type == "cpu" and x.dtype == torch.float32


def is_fused_bfloat16(x: Tensor) -> bool:
    """Tells whether these rows are in bfloat16 on the CPU, with neither autocast nor the compiler in charge of them."""
    return x.dtype == torch.bfloat16 and x.device.type == "cpu" and _is_eager(x)


def gpu_kernels(x: Tensor) -> ModuleType | None:
    """`cuda_dense`, if it serves this tensor. Imported late, since Triton may be missing."""
    return import_module("jat.kernels.cuda_dense") if x.is_cuda and choose(x) == "triton" else None


def _activation(like: Tensor, kind: str, node_ids: Tensor, rate: float, key: Key) -> Any:
    """The fused dropout(f(x + bias)) + skip for this tensor, or None."""
    kernels = gpu_kernels(like) or (cpu_activations if is_compiled(like) or is_fused_bfloat16(like) else None)
    return kernels and kernels.Activation(kind, node_ids, rate, key)


def dropout(x: Any, node_ids: Tensor, rate: float, key: Key) -> Any:
    """Dropout on a Tensor, `SparseRows` or `PickedRows` whose row r belongs to node `node_ids[r]`."""
    if not rate:
        return x
    if isinstance(x, SparseRows):
        return SparseRows(x.pattern, _drop_entries(x, node_ids, rate, key))
    if isinstance(x, PickedRows):
        return x.with_dropout(node_ids, rate, int(key))
    fused = _activation(x, "identity", node_ids, rate, key)
    return fused(x) if fused else functional.dropout(x, rate)


def _drop_entries(x: SparseRows, node_ids: Tensor, rate: float, key: Key) -> Tensor:
    if gpu_kernels(x.values):
        row_keys = draw_tensor(key_tensor(key, node_ids.device), node_ids)[x.pattern.targets]
        return x.values * (draw_tensor(row_keys, x.pattern.sources) >= threshold(rate)) / (1 - rate)
    if is_compiled(x.values):
        return cpu_dense.drop_entries(x, node_ids, rate, int(key))
    return functional.dropout(x.values, rate)


def elu_dropout_(x: Tensor, bias: Tensor, node_ids: Tensor, rate: float, key: Key) -> Tensor:
    """dropout(ELU(x + bias)), which may overwrite `x` [T, F]."""
    fused = _activation(x, "elu", node_ids, rate, key)
    return fused(x, bias) if fused else functional.dropout(functional.elu(x + bias), rate)


def gelu_dropout(x: Tensor, bias: Tensor, node_ids: Tensor, rate: float, key: Key) -> Tensor:
    """dropout(GELU(x + bias))"""
    fused = _activation(x, "gelu", node_ids, rate, key)
    return fused(x, bias) if fused else dropout(functional.gelu(x + bias), node_ids, rate, key)


def dropout_add(x: Tensor, bias: Tensor, skip: Tensor, node_ids: Tensor, rate: float, key: Key) -> Tensor:
    """dropout(x + bias) + skip"""
    fused = _activation(x, "identity", node_ids, rate, key)
    return fused(x, bias, skip) if fused else dropout(x + bias, node_ids, rate, key) + skip


def survives(ids: Tensor, rate: float, key: Key) -> Tensor:
    """False for the share `rate` of `ids`, by each one's own draw."""
    if gpu := gpu_kernels(ids):
        return gpu.drawn_above(key, ids, rate)
    return draw_tensor(key_tensor(key, ids.device), ids) >= threshold(rate)


def normalize(x: Tensor) -> Tensor:
    """LayerNorm over each row, without weights."""
    if x.shape[1] <= _WIDEST_NORM and (gpu := gpu_kernels(x)):
        return gpu.Normalize.apply(x.contiguous(), NORM_EPSILON)
    if is_compiled(x) or is_fused_bfloat16(x):
        return cpu_dense.Normalize.apply(x.contiguous(), NORM_EPSILON)
    return functional.layer_norm(x, x.shape[1:], eps=NORM_EPSILON)


def take_rows(x: Tensor, rows: Tensor, spare: int = 0) -> Tensor:
    """`x[rows]` and then `spare` unwritten columns, where `rows` is and without gradients."""
    out = torch.empty(len(rows), x.shape[1] + spare, dtype=x.dtype, device=rows.device)
    kernels = gpu_kernels(out) or (cpu_dense if is_compiled(out) else None)
    if out.is_cpu and x.dtype == torch.float16 and x.is_contiguous():  # A copy as bfloat16 keeps the bits.
        cpu_dense.take_rows(x.view(torch.bfloat16), rows.long().contiguous(), out.view(torch.bfloat16))
    elif kernels and x.is_contiguous():
        kernels.take_rows(x, rows.long().contiguous(), out)
    else:
        torch.index_select(x, 0, rows, out=out[:, : x.shape[1]])
    return out


def take_columns(x: Tensor, rows: Tensor, columns: slice) -> Tensor:
    """`x[rows, columns]`, without gradients."""
    if not (is_compiled(x) and x.is_contiguous()):
        return x[:, columns].index_select(0, rows)
    out = floats(len(rows), x[:0, columns].shape[1])
    cpu_dense.take_rows(x, rows.long().contiguous(), out, columns)
    return out


def project_heads(x: Tensor, weight: Tensor) -> Tensor:
    """[T, H * O] from `x` [T, H, I] and `weight` [H, O, I]."""
    if is_compiled(x) and not torch.is_autocast_enabled("cpu"):
        return cpu_dense.ProjectHeads.apply(x, weight)
    if x.dtype == torch.float32 and not torch.is_autocast_enabled("cuda") and (gpu := gpu_kernels(x)):
        return gpu.ProjectHeads.apply(x, weight)
    return torch.einsum("thi,hoi->tho", x, weight).flatten(1)


def project(x: Tensor, weight: Tensor) -> Tensor:
    """x W^T"""
    if is_fused_bfloat16(x) and is_compiled(weight):
        return cpu_bfloat16.Project.apply(x, weight)
    if cpu_products.BEATS_BLAS and is_compiled(x) and is_compiled(weight) and is_plain(x):
        return cpu_dense.ProjectHeads.apply(x[:, None], weight[None])
    return functional.linear(x, weight)


def with_thin_product(x: Tensor, weight: Tensor) -> tuple[Tensor, Tensor]:
    """(x, x W^T) for a `weight` of few rows. Pass the first on to one operation only: its gradient is reused."""
    if is_fused_bfloat16(x) and is_compiled(weight):
        return cpu_bfloat16.WithThinProduct.apply(x, weight)
    if is_compiled(x) and is_plain(x):
        return _WithThinProduct.apply(x.contiguous(), weight.contiguous())
    if _may_reuse_gradient(x):
        return _WithThinProduct.apply(x, weight)
    return x, functional.linear(x, weight)


def with_first_rows(x: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """(x, x[:count]). Pass the first on to one operation only: its gradient is reused."""
    return _WithFirstRows.apply(x, count) if _may_reuse_gradient(x) or is_fused_bfloat16(x) else (x, x[:count])


def is_plain(x: Tensor) -> bool:
    """In float32 and eager. The compiler finds such savings as these itself."""
    return x.dtype == torch.float32 and _is_eager(x)


def _is_eager(x: Tensor) -> bool:
    is_traced = torch.compiler.is_compiling() or torch.jit.is_tracing()
    return not is_traced and x.device.type in ("cpu", "cuda") and not torch.is_autocast_enabled(x.device.type)


def _may_reuse_gradient(x: Tensor) -> bool:
    return x.requires_grad and is_plain(x)


class _WithThinProduct(torch.autograd.Function):
    """Adds the product's gradient into the other one, where autograd would write it out and then add the two."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor) -> tuple[Tensor, Tensor]:
        ctx.save_for_backward(x, weight)
        ctx.set_materialize_grads(x.requires_grad)
        same = x.view_as(x)
        if not x.requires_grad:
            ctx.mark_non_differentiable(same)
        return same, thin_product(PickedRows(x), weight) if is_compiled(x) else x @ weight.T

    @staticmethod
    def backward(ctx: Any, d_x: Tensor | None, grad: Tensor | None) -> Any:
        x, weight = ctx.saved_tensors
        if grad is None:
            return None, None
        if torch.is_grad_enabled():  # For a second derivative.
            return None if d_x is None else d_x.addmm(grad, weight), grad.T @ x
        d_x = None if d_x is None else d_x.contiguous()
        if is_compiled(x):
            return d_x, thin_gradient(PickedRows(x), weight, grad, d_x)
        return None if d_x is None else d_x.addmm_(grad, weight), grad.T @ x


class _WithFirstRows(torch.autograd.Function):
    """Adds the first rows' gradient into the other one, where autograd would first pad it with zeros."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, count: int) -> tuple[Tensor, Tensor]:
        return x.view_as(x), x[:count]

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, d_x: Tensor, grad: Tensor) -> Any:
        d_x[: len(grad)].add_(grad)
        return d_x, None
