"""For a few rows of A, which of them have each column: a hash table from the column to a chain of its owners."""

from typing import NamedTuple

import numpy as np

from jat.runtime.compiled import helper
from jat.structure.bits import bit_of, word_of
from jat.structure.sieve import Passed

NEXT, OWNER = 0, 1  # The columns of `Chains.links`.
_SLOTS_AN_ENTRY = 3
_POPULAR = 16  # A column is popular if one row in this many has it.


class Chains(NamedTuple):
    """Each entry is a link to the one before it in its column, and 0 ends a chain.

    A popular column's chain is cut up, and its owners are in `popular`. Its slot holds the number of links plus its
    number there.
    """

    slots: np.ndarray  # A column in the high half and its chain's start in the low half, or 0.
    links: np.ndarray
    popular: np.ndarray  # [words, rows] bits.


@helper
def _filled_slot(column: int, link: int) -> np.uint64:
    return (np.uint64(column) << np.uint64(32)) | np.uint64(link)


@helper
def _slot_of(slots: np.ndarray, column: np.uint32) -> np.uint64:
    """The column's slot, or the empty one that it would get."""
    size, half = np.uint64(len(slots)), np.uint64(32)
    slot = (np.uint64(np.uint32(np.uint64(column) * np.uint64(0x9E3779B1))) * size) >> half
    # One comparison, since which of the two it is cannot be predicted.
    while min(slots[slot], (slots[slot] >> half) ^ np.uint64(column)) != 0:
        slot = slot + np.uint64(1) if slot + np.uint64(1) < size else np.uint64(0)
    return slot


@helper
def build_chains(entries: Passed) -> Chains:
    """There are fewer than 2^16 rows."""
    starts, columns = entries
    rows, slots = len(starts) - 1, np.zeros(_SLOTS_AN_ENTRY * len(columns), np.uint64)
    enough = max(4, rows // _POPULAR)
    crowded, num_popular = np.empty(len(columns) // enough + 1, np.uint64), 0
    links, depths = np.empty((len(columns), 2), np.uint32), np.zeros(len(columns), np.uint16)
    for p in range(rows):
        for link in range(starts[p], starts[p + 1]):
            slot = _slot_of(slots, columns[link])
            before, slots[slot] = np.uint32(slots[slot]), _filled_slot(columns[link], link)
            links[link, NEXT], links[link, OWNER], depths[link] = before, p, depths[before] + 1
            if depths[link] == enough:
                crowded[num_popular] = slot
                num_popular += 1

    popular = np.zeros(((num_popular + 63) // 64, rows), np.uint64)
    for number in range(num_popular):
        cursor = np.uint32(slots[crowded[number]])
        slots[crowded[number]] = _filled_slot(columns[cursor], len(links) + number)
        while cursor:
            popular[word_of(number), links[cursor, OWNER]] |= bit_of(number)
            links[cursor, NEXT], cursor = 0, links[cursor, NEXT]
    return Chains(slots, links, popular)


@helper
def find_chains(chains: Chains, entries: Passed) -> None:
    """For the entries of further rows: replace each column by the start of its chain, or by 0 and a popular bit."""
    (slots, links, popular), (starts, columns) = chains, entries
    for p in range(len(starts) - 1):
        for place in range(starts[p], starts[p + 1]):
            columns[place] = link = np.uint32(slots[_slot_of(slots, columns[place])])
            if link >= len(links):
                popular[word_of(link - len(links)), p] |= bit_of(link - len(links))
                columns[place] = 0


@helper
def count_owners(links: np.ndarray, starts: np.ndarray, cursors: np.ndarray, counts: np.ndarray) -> None:
    """Add to `counts[p]` the owners along the chains from `cursors[starts[p]:starts[p + 1]]`, which are used up.

    A row's cursors all advance in turn, so that nothing branches on a chain's length.
    """
    for p in range(len(starts) - 1):
        start = walking = starts[p]
        for place in range(start, starts[p + 1]):
            cursors[walking] = link = cursors[place]
            walking += np.uint64(link != 0)
        while walking > start:
            stop, walking = walking, start
            for place in range(start, stop):
                link = cursors[place]
                cursors[walking] = following = links[link, NEXT]
                counts[p, links[link, OWNER]] += 1
                walking += np.uint64(following != 0)
