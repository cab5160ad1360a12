"""Memory for the CPU kernels' results."""

import math

import numpy as np
import torch
from torch import Tensor

_LARGE, _LINE = 2**18, 16  # Floats.


def floats(*shape: int) -> Tensor:
    """`torch.empty` in float32. A large one is aligned here: see `HeapGuard` for what glibc's aligning costs."""
    count = math.prod(shape)
    if count < _LARGE:
        return torch.empty(shape, dtype=torch.float32, device="cpu")
    room = np.empty(count + _LINE, np.float32)
    start = -room.ctypes.data // room.itemsize % _LINE
    return torch.from_numpy(room[start : start + count].reshape(shape))
