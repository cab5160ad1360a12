"""Arrays that are mapped from files."""

import mmap
from typing import Any


def _map_of(array: Any) -> mmap.mmap | None:
    while hasattr(array, "base"):
        array = array.base
    return array if isinstance(array, mmap.mmap) else None


def is_mapped(array: object) -> bool:
    return _map_of(array) is not None


def let_go(array: object) -> None:
    """Drop the resident pages of an array that is mapped from a file. They stay in the system's cache."""
    if (mapped := _map_of(array)) is not None:
        mapped.madvise(mmap.MADV_DONTNEED)
