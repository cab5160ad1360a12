"""numba's threads follow torch's setting, so that the two never ask for more cores than there are."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

import numba
import numpy as np
import torch

from jat.runtime.compiled import kernel

_WORK_WORTH_A_THREAD = 20_000


@contextmanager
def torch_threads(count: int) -> Iterator[None]:
    before = torch.get_num_threads()
    torch.set_num_threads(count)
    try:
        yield
    finally:
        torch.set_num_threads(before)


@cache
def _most_threads() -> int:
    # Starting numba's pool resets the thread count of the OpenMP runtime that it shares with torch.
    wanted = torch.get_num_threads()
    numba.get_num_threads()
    torch.set_num_threads(wanted)
    return int(numba.config.NUMBA_NUM_THREADS)  # type: ignore[attr-defined]


def take_threads(work: int) -> int:
    """Set the number of threads for the next parallel kernel, and return it."""
    most = min(_most_threads(), torch.get_num_threads())
    numba.set_num_threads(most)
    return max(1, min(most, work // _WORK_WORTH_A_THREAD))


@kernel
def first_row(indptr: np.ndarray, part: int, parts: int) -> int:
    """Where a part starts when rows are cut into parts of equal entries plus rows."""
    low, high = 0, len(indptr) - 1
    goal = (indptr[high] + high) * np.int64(part) // parts
    while low < high:
        middle = (low + high) // 2
        if indptr[middle] + middle < goal:
            low = middle + 1
        else:
            high = middle
    return low
