"""Reading scattered rows of a mapped file that does not fit in memory."""

import mmap
import resource
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from numba import types

from jat.runtime.compiled import kernel

_READ_AHEAD = 2**17  # Bytes that Linux reads around a missing page, by default.
_FEWEST_WAITS = 256  # Loading a library can cause some.
_PAGE, _WILL_NEED = mmap.PAGESIZE, mmap.MADV_WILLNEED
_madvise: Any = types.ExternalFunction("madvise", types.intc(types.uintp, types.uintp, types.intc))


class Pager:
    """Left alone, the system reads a missing page when it is touched, with those around it, while the reader waits.

    That is the quickest way to load a matrix that fits in memory. One that has been waited for more often than
    loading it whole would take `is_short` of memory, whatever the limit is due to.
    """

    def __init__(self, matrix: np.ndarray) -> None:
        self._matrix, self._waits = matrix, 0

    @property
    def is_short(self) -> bool:
        return self._waits > max(self._matrix.nbytes // _READ_AHEAD, _FEWEST_WAITS)

    @contextmanager
    def reading(self) -> Iterator[None]:
        before = _waits_for_the_disk()
        yield
        self._waits += _waits_for_the_disk() - before

    def announce(self, rows: np.ndarray) -> None:
        """If memory is short, start reading these rows' pages, all at once and no others."""
        matrix = self._matrix
        if self.is_short and len(rows) and matrix.flags.c_contiguous:
            _request(matrix.ctypes.data + np.sort(rows).astype(np.int64) * matrix.strides[0], matrix.strides[0])


def _waits_for_the_disk() -> int:
    return resource.getrusage(resource.RUSAGE_SELF).ru_majflt


@kernel
def _request(addresses: np.ndarray, length: int) -> None:
    """Ascending addresses. Adjacent pages make one request, of no more than the system is sure to honour."""
    start = stop = addresses[0] // _PAGE * _PAGE
    for address in addresses:
        first, last = address // _PAGE * _PAGE, (address + length + _PAGE - 1) // _PAGE * _PAGE
        if first > stop or last - start > _READ_AHEAD:
            _madvise(start, stop - start, _WILL_NEED)
            start = max(first, stop)
        stop = last
    _madvise(start, stop - start, _WILL_NEED)
