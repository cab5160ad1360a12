"""Where a few rows of A overlap, which is all that one row's lasso needs to know of them."""

from typing import Any

import numpy as np
from numba import types

from jat.runtime.compiled import intrinsic, kernel
from jat.runtime.simd import prefetch
from jat.structure.lookups import Lookups

_ENTRIES_A_PROBE = 8  # Reading this many entries in order costs as much as looking one up in `hub_bits`.
_AHEAD = 16
GRAM_LIMIT = 384  # Variables. Larger rows keep a residual instead of G.


@intrinsic
def _count_ones(context: Any, word: Any) -> Any:
    return types.int64(types.int64), lambda context, builder, signature, args: builder.ctpop(args[0])


@kernel
def new_marks(num_nodes: int) -> np.ndarray:
    """Two bits for each column, seen once and seen twice, so that millions of columns stay in cache."""
    return np.zeros(2 * (num_nodes // 64 + 1), np.uint64)


@kernel
def _mark_of(column: int) -> tuple[np.uint64, np.uint64]:
    """(the word for "seen once", the bit). The word for "seen twice" follows it."""
    place = np.uint64(column)
    return (place >> np.uint64(6)) << np.uint64(1), np.uint64(1) << (place & np.uint64(63))


@kernel
def _entries_to_read(graph: Lookups, nodes: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """(the nodes' rows end to end, where each starts, the hubs whose rows are left empty).

    Hubs are left out when it is cheaper to ask, for each column of the others, whether they adjoin it.
    """
    in_hubs = in_others = 0
    for node in nodes:
        degree = graph.indptr[node + 1] - graph.indptr[node]
        in_hubs += degree * (graph.hub_rank[node] >= 0)
        in_others += degree * (graph.hub_rank[node] < 0)
        prefetch(graph.indices, graph.indptr[node])
    skips = len(nodes) <= GRAM_LIMIT + 1 and in_hubs > _ENTRIES_A_PROBE * in_others
    entries = np.empty(in_others + in_hubs * (not skips), np.uint32)
    starts, hubs, num_hubs = np.zeros(len(nodes) + 1, np.int64), np.empty(len(nodes), np.int64), 0
    for p, node in enumerate(nodes):
        row = graph.indices[graph.indptr[node] : graph.indptr[node + 1]]
        if skips and graph.hub_rank[node] >= 0:
            hubs[num_hubs], row = graph.hub_rank[node], row[:0]
            num_hubs += 1
        starts[p + 1] = starts[p] + len(row)
        place = entries[starts[p] :]
        for offset in range(len(row)):
            place[offset] = row[offset]
    return entries, starts, hubs[:num_hubs]


@kernel
def _mark_shared(hub_bits: np.ndarray, entries: np.ndarray, hubs: np.ndarray, marks: np.ndarray) -> np.ndarray:
    """The columns that come twice in `entries`, or come once and adjoin one of `hubs`."""
    shared, width, one = np.empty(len(entries) + 1, np.uint32), np.uint64(0), np.uint64(1)
    for column in entries:
        word, bit = _mark_of(column)
        again = marks[word] & bit & ~marks[word + one]
        marks[word] |= bit
        marks[word + one] |= again
        shared[width] = column
        width += np.uint64(again != 0)
    if len(hubs):
        wanted = np.zeros(hub_bits.shape[1], np.int64)
        for hub in hubs:
            wanted[hub >> 6] |= 1 << (hub & 63)
        for entry, column in enumerate(entries):
            later = np.int64(entries[min(entry + _AHEAD, len(entries) - 1)]) * len(wanted)
            prefetch(hub_bits, later)
            prefetch(hub_bits, later + len(wanted) - 1)
            adjoins = 0
            for part in range(len(wanted)):
                adjoins |= hub_bits[column, part] & wanted[part]
            word, bit = _mark_of(column)
            again = np.uint64(adjoins != 0) * bit & ~marks[word + one]
            marks[word + one] |= again
            shared[width] = column
            width += np.uint64(again != 0)
    return shared[:width]


@kernel
def shared_columns(
    graph: Lookups, nodes: np.ndarray, numbers: np.ndarray, marks: np.ndarray
) -> tuple[np.ndarray, np.ndarray, int]:
    """The rows of `nodes`, cut down to the columns that two or more of them use, renumbered: (starts, columns, width).

    Up to `GRAM_LIMIT` variables, columns that only hubs share may be missing; `gram_matrix` makes up for them.
    `numbers` int32 [N] and `marks` must be zero, and are left so.
    """
    entries, given, hubs = _entries_to_read(graph, nodes)
    shared = _mark_shared(graph.hub_bits, entries, hubs, marks)
    for number, column in enumerate(shared):
        numbers[column] = number

    starts = np.zeros(len(nodes) + 1, np.int64)
    columns = np.empty(len(entries) + len(hubs) * len(shared) + 1, np.uint32)
    filled, one, hub_bits = np.uint64(0), np.uint64(1), graph.hub_bits
    for p, node in enumerate(nodes):
        hub = graph.hub_rank[node]
        if len(hubs) and hub >= 0:
            for column in shared:
                columns[filled] = column
                filled += np.uint64((hub_bits[column, hub >> 6] >> (hub & 63)) & 1)
        for column in entries[given[p] : given[p + 1]]:
            word, bit = _mark_of(column)
            columns[filled] = column
            filled += np.uint64(marks[word + one] & bit != 0)
        starts[p + 1] = filled
    for entry in range(filled):
        columns[entry] = numbers[columns[entry]]

    for column in shared:
        numbers[column] = 0
    if 4 * len(entries) > len(marks):
        marks[:] = 0
    else:
        for column in entries:
            word, _ = _mark_of(column)
            marks[word] = marks[word + one] = 0
    return starts, columns, len(shared)


@kernel
def gram_matrix(graph: Lookups, nodes: np.ndarray, starts: np.ndarray, columns: np.ndarray, width: int) -> np.ndarray:
    """G[p, q] = <A_p, A_q>, from `shared_columns`."""
    words = (width + 63) // 64
    bits = np.zeros((len(nodes), words), np.int64)
    for p in range(len(nodes)):
        for entry in range(starts[p], starts[p + 1]):
            column = np.int64(columns[entry])
            bits[p, column >> 6] |= 1 << (column & 63)
    gram = np.empty((len(nodes), len(nodes)))
    for p, node in enumerate(nodes):
        gram[p, p] = graph.indptr[node + 1] - graph.indptr[node]
        for q in range(p):
            common = 0
            if graph.hub_rank[node] >= 0 and graph.hub_rank[nodes[q]] >= 0:
                common = graph.hub_gram[graph.hub_rank[node], graph.hub_rank[nodes[q]]]
            else:
                for word in range(words):
                    common += _count_ones(bits[p, word] & bits[q, word])
            gram[p, q] = gram[q, p] = common
    return gram
