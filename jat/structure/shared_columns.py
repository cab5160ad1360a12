"""Where a few rows of A overlap, which is all that one row's lasso needs to know of them."""

from typing import NamedTuple

import numpy as np

from jat.runtime.compiled import helper
from jat.structure.bits import bit_of, count_ones, is_set, word_of

# The columns of `marks`. Once all are marked, the first word counts the shared columns before its own.
_ONCE, _TWICE, _BEFORE = 0, 1, 0


class Shared(NamedTuple):
    """Lists of columns, cut down to the columns that two or more of them have, and renumbered."""

    starts: np.ndarray
    columns: np.ndarray
    unshared: np.ndarray  # How many each list lost.
    width: int


@helper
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


@helper
def sum_over(starts: np.ndarray, columns: np.ndarray, k: int, values: np.ndarray) -> float:
    # Four sums by hand, since the compiler's vector gathers are slower on lists this short.
    entry, stop, zero = np.uint64(starts[k]), np.uint64(starts[k + 1]), values.dtype.type(0)
    first = second = third = fourth = zero
    while entry + np.uint64(3) < stop:
        first += values[columns[entry]]
        second += values[columns[entry + np.uint64(1)]]
        third += values[columns[entry + np.uint64(2)]]
        fourth += values[columns[entry + np.uint64(3)]]
        entry += np.uint64(4)
    while entry < stop:
        first += values[columns[entry]]
        entry += np.uint64(1)
    return np.float64((first + second) + (third + fourth))


@helper
def add_over(starts: np.ndarray, columns: np.ndarray, k: int, values: np.ndarray, amount: float) -> None:
    rounded = values.dtype.type(amount)
    for entry in range(np.uint64(starts[k]), np.uint64(starts[k + 1])):
        values[columns[entry]] += rounded
