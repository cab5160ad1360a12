"""Measuring this process's memory, and keeping mapped files out of it."""

import resource
import sys
import threading
from collections.abc import Iterator
from typing import TYPE_CHECKING

import psutil

from jat.runtime.mapped import let_go

if TYPE_CHECKING:
    import numpy as np

_BYTES_A_BLOCK = 2**25


def in_blocks(array: "np.ndarray") -> Iterator["np.ndarray"]:
    """Its rows, of which a mapped array keeps one block resident."""
    step = max(1, _BYTES_A_BLOCK // max(array[:1].nbytes, 1))
    for start in range(0, len(array), step):
        yield array[start : start + step]
        let_go(array)


def rows_of(array: "np.ndarray", rows: "np.ndarray") -> "np.ndarray":
    """`array[rows]` for ascending `rows`, a block at a time."""
    import numpy as np

    found = [array[:0]]
    start = 0
    for block in in_blocks(array):
        first, stop = np.searchsorted(rows, [start, start + len(block)])
        found.append(block[rows[first:stop] - start])
        start += len(block)
    return np.concatenate(found)


def blocks_of(*arrays: "np.ndarray") -> Iterator[tuple["np.ndarray", ...]]:
    """The same rows of each array, a block at a time. Empty arrays give one empty block."""
    step = _BYTES_A_BLOCK // 8
    for start in range(0, max(len(arrays[0]), 1), step):
        yield tuple(array[start : start + step] for array in arrays)
        for array in arrays:
            let_go(array)


def lifetime_peak() -> int:
    """The most resident bytes that this process has ever had, mapped files included."""
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)


class PeakMemory:
    """The most resident bytes since it was made: exact if that is a lifetime record, else sampled."""

    def __init__(self) -> None:
        self._record = lifetime_peak()
        self._sampled = 0
        self._stopped = threading.Event()
        threading.Thread(target=self._sample, daemon=True).start()

    def _sample(self) -> None:
        process = psutil.Process()
        while True:
            self._sampled = max(self._sampled, process.memory_info().rss)
            if self._stopped.wait(0.05):
                return

    def stop(self) -> int:
        self._stopped.set()
        return lifetime_peak() if lifetime_peak() > self._record else self._sampled
