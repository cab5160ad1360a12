"""Keeping the allocator from handing memory back between steps."""

import ctypes
import platform
from collections.abc import Iterator
from contextlib import contextmanager

_M_TRIM_THRESHOLD, _M_TOP_PAD, _M_MMAP_THRESHOLD, _M_MMAP_MAX = -1, -2, -3, -4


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
