"""numba's threads follow torch's setting, so that the two never ask for more cores than there are."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache, wraps
from typing import Any

import numba
import numpy as np
import torch

from jat.runtime.compiled import kernel, parallel_and_serial
from jat.runtime.forks import keep_torch_serial_in_children, numba_has_threads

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
    keep_torch_serial_in_children()
    # Starting numba's pool resets the thread count of the OpenMP runtime that it shares with torch.
    wanted = torch.get_num_threads()
    numba.get_num_threads()
    torch.set_num_threads(wanted)
    return int(numba.config.NUMBA_NUM_THREADS)  # type: ignore[attr-defined]


def _usable_threads() -> int:
    return min(_most_threads(), torch.get_num_threads()) if numba_has_threads() else 1


def take_threads(work: int) -> int:
    """The number of parts that a parallel kernel should cut this much work into."""
    return max(1, min(_usable_threads(), work // _WORK_WORTH_A_THREAD))


def parallel_kernel(function: Any) -> Callable[..., None]:
    """Compile a function whose `prange` loops run on as many threads as torch uses, or on one in a forked child."""
    parallel, serial = parallel_and_serial(function)

    @wraps(function)
    def run(*arguments: Any) -> None:
        if not numba_has_threads():
            return serial(*arguments)
        wanted, before = _usable_threads(), numba.get_num_threads()
        if wanted == before:
            return parallel(*arguments)
        numba.set_num_threads(wanted)
        try:
            return parallel(*arguments)
        finally:
            numba.set_num_threads(before)  # The user's own numba code reads the same setting.

    return run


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
