"""Memory for the CPU kernels' results."""

import math

import numpy as np
import torch
from torch import Tensor

_LARGE = 2**20  # Bytes.
_CACHE_LINE = 64


def floats(*shape: int, dtype: torch.dtype = torch.float32) -> Tensor:
    """`torch.empty` on the CPU. A large one is aligned here: see `HeapGuard` for what glibc's aligning costs."""
    size = math.prod(shape) * dtype.itemsize
    if size < _LARGE:
        return torch.empty(shape, dtype=dtype, device="cpu")
    room = np.empty(size + _CACHE_LINE, np.uint8)
    start = -room.ctypes.data % _CACHE_LINE
    stored = np.uint16 if dtype == torch.bfloat16 else np.float32  # NumPy has no bfloat16.
    return torch.from_numpy(room[start : start + size].view(stored).reshape(shape)).view(dtype)
