"""The nodes of largest degree, whose overlaps so many rows need that they are counted once."""

from typing import NamedTuple

import numpy as np

from jat.graph.csr import Graph
from jat.runtime.compiled import kernel
from jat.runtime.simd import prefetch
from jat.structure.bits import bit_of, word_of

HUB_DEGREE = 128
MAX_HUBS = 8192  # Their table takes 128 MiB.
_AHEAD = 8
_MOST_BITMAPS, _MOST_BITMAP_BYTES = 512, 256 * 2**20


class Hubs(NamedTuple):
    rank: np.ndarray  # [N]: the node's number among the hubs, by falling degree, or -1.
    common: np.ndarray  # The common neighbours of hubs h > g stand at h (h - 1) / 2 + g.
    bitmaps: np.ndarray  # [first hubs, N / 64]: their rows, a bit a column.


def choose_hubs(degrees: np.ndarray, has_template: np.ndarray) -> tuple[np.ndarray, int]:
    """(the hubs, how many of them get a bitmap). A clique's part of the table would cost n^3, and not be read."""
    candidates = np.flatnonzero(degrees > HUB_DEGREE)
    largest = candidates[np.argsort(-degrees[candidates], kind="stable")]
    mapped = min(len(largest), _MOST_BITMAPS, max(8, 8 * _MOST_BITMAP_BYTES // max(1, len(degrees))))
    return largest[(np.arange(len(largest)) < mapped) | ~has_template[largest]][:MAX_HUBS], mapped


def tabulate_hubs(matrix: Graph, has_template: np.ndarray) -> Hubs:
    hubs, mapped = choose_hubs(matrix.degrees(), has_template)
    rank = np.full(matrix.num_nodes, -1, np.int32)
    rank[hubs] = np.arange(len(hubs))
    common = np.zeros(len(hubs) * (len(hubs) - 1) // 2, np.int32)
    bitmaps = np.zeros((mapped, matrix.num_nodes // 64 + 1), np.uint64)
    _tabulate(matrix.indptr, matrix.indices, hubs, common, bitmaps)
    return Hubs(rank, common, bitmaps)


@kernel
def _tabulate(
    indptr: np.ndarray, indices: np.ndarray, hubs: np.ndarray, common: np.ndarray, bitmaps: np.ndarray
) -> None:
    """Each node keeps a list of the hubs so far that adjoin it, and the next hub counts its neighbours' lists."""
    spans = np.zeros((len(indptr) - 1, 2), np.int64)
    for node in hubs:
        for column in indices[indptr[node] : indptr[node + 1]]:
            spans[column, 1] += 1
    total = 0
    for column in range(len(spans)):
        spans[column, 0], spans[column, 1], total = total, total, total + spans[column, 1]
    adjoining = np.empty(total, np.uint16)
    for hub, node in enumerate(hubs):
        counts = common[hub * (hub - 1) // 2 :]
        row = indices[indptr[node] : indptr[node + 1]]
        for entry, column in enumerate(row):
            prefetch(spans, 2 * np.int64(row[min(entry + 2 * _AHEAD, len(row) - 1)]))
            prefetch(adjoining, spans[row[min(entry + _AHEAD, len(row) - 1)], 0])
            for place in range(np.uint64(spans[column, 0]), np.uint64(spans[column, 1])):
                counts[adjoining[place]] += 1
            adjoining[spans[column, 1]] = hub
            spans[column, 1] += 1
            if hub < len(bitmaps):
                bitmaps[hub, word_of(column)] |= bit_of(column)
