"""What all the Triton kernels share: their launch, and the keyed draws."""

from typing import Any

import torch
import triton
import triton.language as tl

from jat.runtime import draws

_STRIDE = tl.constexpr(draws.STRIDE)
_FIRST = tl.constexpr(draws.FIRST_MULTIPLIER)
_SECOND = tl.constexpr(draws.SECOND_MULTIPLIER)


def start(kernel: Any, grid: tuple[int, ...], device: torch.device, *arguments: Any, **constants: Any) -> None:
    if all(grid):
        with torch.cuda.device(device.index if device.type == "cuda" else -1):
            kernel[grid](*arguments, **constants)


def padded(size: int) -> int:
    """The power of two, from 2 up, that a tile needs for this many items."""
    return 1 << max(size - 1, 1).bit_length()


def dropout_arguments(rate: float) -> tuple[int, float]:
    """(`kept`'s cut-off, the factor on what is kept). The cut-off is an int32, which Triton never widens."""
    return draws.threshold(rate) - 2**31, 1 / (1 - rate)


@triton.jit
def draw(key: tl.tensor, counter: tl.tensor) -> tl.tensor:
    """`jat.runtime.draws.draw`."""
    bits = key.to(tl.uint32) ^ (counter.to(tl.uint32) * _STRIDE)
    bits = (bits ^ (bits >> 16)) * _FIRST
    bits = (bits ^ (bits >> 15)) * _SECOND
    return bits ^ (bits >> 16)


@triton.jit
def kept(bits: tl.tensor, cutoff: tl.tensor) -> tl.tensor:
    return (bits.to(tl.int64) - 2147483648 >= cutoff).to(tl.float32)
