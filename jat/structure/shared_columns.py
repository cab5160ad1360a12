"""Where a few rows of A overlap, which is all that one row's lasso needs to know of them."""

from typing import NamedTuple

import numpy as np

from jat.runtime.compiled import kernel
from jat.structure.bits import bit_of, count_ones, is_set, word_of

# The columns of `marks`. Once all are marked, the first word counts the shared columns before its own.
_ONCE, _TWICE, _BEFORE = 0, 1, 0


class Shared(NamedTuple):
    """Lists of columns, cut down to the columns that two or more of them have, and renumbered."""

    starts: np.ndarray
    columns: np.ndarray
    unshared: np.ndarray  # How many each list lost.
    width: int


@kernel
def shared_columns(given: np.ndarray, entries: np.ndarray, marks: np.ndarray) -> Shared:
    """From the lists `entries[given[k]:given[k + 1]]`, which it overwrites. `marks` is zero, and is left so."""
    for column in entries:
        word, bit = word_of(column), bit_of(column)
        marks[word, _TWICE] |= marks[word, _ONCE] & bit
        marks[word, _ONCE] |= bit
    width = 0
    for word in range(len(marks)):
        marks[word, _BEFORE] = width
        width += count_ones(marks[word, _TWICE])

    starts, unshared, filled = np.zeros(len(given), np.int64), np.empty(len(given) - 1), np.uint64(0)
    for k in range(len(unshared)):
        for entry in range(np.uint64(given[k]), np.uint64(given[k + 1])):
            column = entries[entry]
            before, twice = marks[word_of(column), _BEFORE], marks[word_of(column), _TWICE]
            entries[filled] = before + np.uint64(count_ones(twice & (bit_of(column) - np.uint64(1))))
            filled += is_set(twice, column)
        starts[k + 1] = filled
        unshared[k] = (given[k + 1] - given[k]) - (starts[k + 1] - starts[k])
    for word in range(len(marks)):
        marks[word, _ONCE] = marks[word, _TWICE] = 0
    return Shared(starts, entries, unshared, width)


@kernel
def sum_over(starts: np.ndarray, columns: np.ndarray, k: int, values: np.ndarray) -> float:
    # Two sums by hand, since the compiler's vector gathers are slower on lists this short.
    entry, stop, even, odd = np.uint64(starts[k]), np.uint64(starts[k + 1]), 0.0, 0.0
    while entry + np.uint64(1) < stop:
        even += values[columns[entry]]
        odd += values[columns[entry + np.uint64(1)]]
        entry += np.uint64(2)
    return even + odd + (values[columns[entry]] if entry < stop else 0.0)


@kernel
def add_over(starts: np.ndarray, columns: np.ndarray, k: int, values: np.ndarray, amount: float) -> None:
    for entry in range(np.uint64(starts[k]), np.uint64(starts[k + 1])):
        values[columns[entry]] += amount
