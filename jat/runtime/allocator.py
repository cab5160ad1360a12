"""Keeping the allocator from handing memory back between steps, and from hoarding it."""

import ctypes
import platform
from collections.abc import Iterator
from contextlib import contextmanager

import psutil

_M_TRIM_THRESHOLD, _M_TOP_PAD, _M_MMAP_THRESHOLD, _M_MMAP_MAX = -1, -2, -3, -4
_HAS_GLIBC = platform.libc_ver()[0] == "glibc"


@contextmanager
def reusing_memory() -> Iterator[None]:
    """By default glibc returns each large tensor to the system, and the next step pays to fault it in again."""
    if not _HAS_GLIBC:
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


def return_free_memory() -> None:
    if _HAS_GLIBC:
        ctypes.CDLL(None).malloc_trim(0)


class HeapGuard:
    """Returns free memory to the system whenever the steps hold `slack` bytes more than one of them needs.

    Aligning a tensor leaves a scrap in glibc's thread cache, which keeps the free chunks on either side from
    merging. So the heap grows for hundreds of steps, to several times what is in use.
    """

    def __init__(self, slack: int = 2**28) -> None:
        self._slack, self._process = slack, psutil.Process()
        self._needed: int | None = None

    def after_step(self) -> None:
        if not _HAS_GLIBC:
            return
        memory = self._process.memory_info()
        held = memory.rss - memory.shared  # Without mapped files.
        if self._needed is None:
            self._needed = held
        elif held > self._needed + self._slack:
            return_free_memory()
            self._needed = None
