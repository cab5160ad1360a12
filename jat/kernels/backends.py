"""Choosing the back end for a tensor."""

from functools import cache
from importlib import import_module
from importlib.util import find_spec
from types import ModuleType
from typing import Protocol, cast
from warnings import warn

import torch
from torch import Tensor

from jat.graph.block import Block, Pattern, block_from_edges
from jat.kernels import cpu, reference
from jat.kernels.fused import Fused
from jat.kernels.scores import Scores
from jat.runtime.keys import Key

BACKENDS = ("auto", "reference", "numba", "triton")
_HAS_TRITON = find_spec("triton") is not None


class Backend(Protocol):
    def weigh(self, block: Block, scores: Scores, dropout: float, key: Key) -> Tensor:
        """The weights [E, H] that `Scores` defines. Dropout is drawn from `key` and the two ends' ids."""

    def aggregate(self, pattern: Pattern, weights: Tensor, values: Tensor) -> Tensor:
        """Sums [T, H, F] of `values` [S, H or 1, F] by `weights` [E, H], in at least float32."""


def select(name: str, like: Tensor) -> Backend:
    """The back end called `name`, for tensors of `like`'s type and device."""
    return _load(resolve(name, like))


def resolve(name: str, like: Tensor) -> str:
    if name == "auto":
        return choose(like)
    if name != "reference" and like.dtype == torch.float64:
        raise ValueError(f"backend={name!r} computes in float32; use 'auto' or 'reference' for float64")
    if name == "numba" and like.device.type != "cpu":
        raise ValueError(f"backend='numba' needs CPU tensors, not {like.device}; use 'auto'")
    return name


def choose(like: Tensor) -> str:
    """What `auto` means for this tensor. While torch traces there are no values to try Triton on."""
    if like.dtype == torch.float64:
        return "reference"
    if like.device.type == "cuda":
        works = _HAS_TRITON if torch.compiler.is_compiling() else triton_fault(like.device) is None
        return "triton" if works else "reference"
    return "numba" if like.device.type == "cpu" else "reference"


def kernels_of(name: str) -> ModuleType:
    return cpu if name == "numba" else import_module("jat.kernels.cuda")


@cache
def _load(name: str) -> Backend:
    return cast(Backend, reference) if name == "reference" else Fused(kernels_of(name))


@cache
def triton_fault(device: torch.device) -> str | None:
    """None if the Triton kernels compile for this device and agree with the reference there; otherwise, why not."""
    try:
        with torch.inference_mode(False), torch.enable_grad(), torch.autocast(device.type, enabled=False):
            for mixed in (False, True):
                found, expected = (_trial(_load(name), device, mixed) for name in ("triton", "reference"))
                torch.testing.assert_close(found, expected, rtol=1e-3, atol=1e-4)
            import_module("jat.kernels.cuda_dense").check(device)
    except Exception as error:
        reason = in_one_line(error)
        warn(f"the Triton kernels failed on {device} ({reason}); using the slower reference", stacklevel=2)
        return reason
    return None


def in_one_line(error: Exception) -> str:
    return f"{type(error).__name__}: {' '.join(str(error).split())[:300]}"


def _trial(backend: Backend, device: torch.device, mixed: bool) -> list[Tensor]:
    """Outputs and gradients on a small block with one row long enough to be split."""
    nodes, heads, generator = 150, 3, torch.Generator().manual_seed(0)
    edges = torch.randint(nodes - 1, (2, 600), generator=generator)
    edges[0, :nodes], edges[1, :nodes] = torch.arange(nodes), 0
    block = block_from_edges(edges, nodes).to(device)
    shapes = [(nodes, 2 * heads), (len(block.sources),), (nodes,), (nodes,), (nodes, heads, 5)]
    inputs = [(torch.rand(shape, generator=generator) - 0.4).to(device).requires_grad_() for shape in shapes]
    node_scores, c, mix, bonus, values = inputs
    weights = backend.weigh(block, Scores(node_scores, c, mix if mixed else None, bonus), 0.25, 7)
    out = backend.aggregate(block, weights, values)
    return [out, *torch.autograd.grad(out.square().sum(), inputs, materialize_grads=True)]
