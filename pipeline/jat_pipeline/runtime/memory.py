"""Measuring this process's memory, and keeping the allocator from handing it back between steps."""

import ctypes
import platform
import resource
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager

import psutil

_M_TRIM_THRESHOLD, _M_TOP_PAD, _M_MMAP_THRESHOLD, _M_MMAP_MAX = -1, -2, -3, -4


def lifetime_peak() -> int:
    """The most resident bytes that this process has ever had, mapped files included."""
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)


class PeakMemory:
    """The most resident bytes since it was made: exact if that is a lifetime record, else sampled."""

    def __init__(self) -> None:
        self._record, self._sampled = lifetime_peak(), 0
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


@contextmanager
def reusing_memory() -> Iterator[None]:
    """By default glibc returns each large tensor to the system, and the next step pays to fault it in again."""
    if platform.libc_ver()[0] != "glibc":
        yield
        return
    libc = ctypes.CDLL(None)
    for option, value in {_M_MMAP_MAX: 0, _M_TRIM_THRESHOLD: 2**31 - 1, _M_TOP_PAD: 2**26}.items():
        libc.mallopt(option, value)
    try:
        yield
    finally:
        # The thresholds that glibc itself reaches after a few large frees.
        restored = {_M_MMAP_MAX: 65536, _M_MMAP_THRESHOLD: 2**25, _M_TRIM_THRESHOLD: 2**26, _M_TOP_PAD: 2**17}
        for option, value in restored.items():
            libc.mallopt(option, value)
        libc.malloc_trim(0)
