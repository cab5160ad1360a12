"""Which entries of a few rows of A may share their column with another, found at a nanosecond an entry.

A sieve has a bit for each column modulo a power of two, so it stays in cache and errs only by passing too much.
No loop here branches on the data. Indices are unsigned, since numba tests a signed one for being negative.
"""

from typing import NamedTuple

import numpy as np

from jat.runtime.compiled import helper
from jat.runtime.simd import prefetch
from jat.structure.bits import bit_of, is_set, word_of

_BITS_AN_ENTRY = 24
_LINE = np.uint64(16)  # Entries in a cache line.
_ROWS_AHEAD, _ENTRIES_AHEAD = 3, 256


class Passed(NamedTuple):
    """Row p's are `columns[starts[p]:starts[p + 1]]`. Place 0 is not used."""

    starts: np.ndarray
    columns: np.ndarray


@helper
def _total(spans: np.ndarray) -> int:
    entries = 0
    for p in range(len(spans)):
        entries += spans[p, 1] - spans[p, 0]
    return entries


@helper
def _mark_rows(indices: np.ndarray, spans: np.ndarray, sieve: np.ndarray) -> np.ndarray:
    """Returns the columns that were marked already."""
    again, count, mask = np.empty(_total(spans) + 1, np.uint32), np.uint64(0), np.uint64(len(sieve) - 1)
    for p in range(len(spans)):
        ahead = min(p + _ROWS_AHEAD, len(spans) - 1)
        for entry in range(spans[ahead, 0] + 16, spans[ahead, 1] + 15, 16):
            prefetch(indices, entry)
        for entry in range(np.uint64(spans[p, 0]), np.uint64(spans[p, 1])):
            again[count] = column = np.uint32(indices[entry])
            before = sieve[word_of(column) & mask]
            sieve[word_of(column) & mask] = before | bit_of(column)
            count += is_set(before, column)
    return again[:count]


@helper
def _mark(columns: np.ndarray, sieve: np.ndarray) -> None:
    mask = np.uint64(len(sieve) - 1)
    for column in columns:
        sieve[word_of(column) & mask] |= bit_of(column)


@helper
def _sift(indices: np.ndarray, spans: np.ndarray, sieve: np.ndarray) -> Passed:
    starts, columns = np.empty(len(spans) + 1, np.uint64), np.empty(_total(spans) + 2, np.uint32)
    count, mask = np.uint64(1), np.uint64(len(sieve) - 1)
    for p in range(len(spans)):
        starts[p], entry, stop = count, np.uint64(spans[p, 0]), np.uint64(spans[p, 1])
        while entry + _LINE <= stop:
            prefetch(indices, np.int64(entry) + _ENTRIES_AHEAD)
            for offset in range(_LINE):
                columns[count] = column = np.uint32(indices[entry + offset])
                count += is_set(sieve[word_of(column) & mask], column)
            entry += _LINE
        for rest in range(entry, stop):
            columns[count] = column = np.uint32(indices[rest])
            count += is_set(sieve[word_of(column) & mask], column)
    starts[len(spans)] = count
    return Passed(starts, columns[:count])


@helper
def sift_rows(indices: np.ndarray, ordinary: np.ndarray, hubs: np.ndarray, num_nodes: int) -> tuple[Passed, Passed]:
    """Of two sets of rows, as [rows, 2] spans of `indices`. A column that only `hubs` have is of no interest."""
    words, bits = 1, min(_BITS_AN_ENTRY * _total(ordinary), num_nodes)
    while 64 * words < bits:
        words *= 2
    sieve = np.zeros(words, np.uint64)
    again = _mark_rows(indices, ordinary, sieve)
    of_hubs = _sift(indices, hubs, sieve)
    sieve[:] = 0
    _mark(again, sieve)
    _mark(of_hubs.columns[1:], sieve)
    return _sift(indices, ordinary, sieve), of_hubs
