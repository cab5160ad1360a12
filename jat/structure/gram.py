"""G[p, q] = <A_p, A_q> for a few rows of A, at a cost that follows their overlaps rather than their number squared.

An ordinary row finds its overlaps by walking its columns' chains. A column that many of the rows have is a bit in each
row instead, and 64 of those are multiplied at once. A hub's row is only looked up in the chains, and the overlap of two
hubs is in their table.
"""

import numpy as np

from jat.runtime.compiled import helper, kernel
from jat.runtime.simd import prefetch
from jat.structure.bits import count_ones, is_set, word_of
from jat.structure.chains import NEXT, build_chains, count_owners, find_chains
from jat.structure.lookups import Lookups
from jat.structure.sieve import sift_rows

ENTRIES_A_PROBE = 6  # Reading this many of a hub's entries costs as much as looking one column up in its bitmap.
_TILE = 16


@helper
def _probe(indices: np.ndarray, spans: np.ndarray, bitmap: np.ndarray, counts: np.ndarray) -> None:
    for p in range(len(spans)):
        common = np.uint64(0)
        for entry in range(np.uint64(spans[p, 0]), np.uint64(spans[p, 1])):
            common += is_set(bitmap[word_of(indices[entry])], indices[entry])
        counts[p] += np.int32(common)


@helper
def _add_popular(gram: np.ndarray, popular: np.ndarray) -> None:
    for p in range(len(gram)):
        for word in range(len(popular)):
            own = popular[word, p]
            if own:
                for q in range(np.uint64(p)):
                    gram[p, q] += count_ones(own & popular[word, q])


@helper
def _look_up_hubs(gram: np.ndarray, common: np.ndarray, ranks: np.ndarray) -> None:
    places, count = np.empty(len(ranks), np.uint64), 0
    for p, rank in enumerate(ranks):
        places[count] = p
        count += rank >= 0
    for one in range(count):
        for other in range(one):
            p, q = places[one], places[other]
            high, low = max(ranks[p], ranks[q]), min(ranks[p], ranks[q])
            gram[p, q] = common[np.uint64((high * (high - 1) >> 1) + low)]


@helper
def _add_transpose(gram: np.ndarray) -> None:
    for first in range(0, len(gram), _TILE):
        last = min(first + _TILE, len(gram))
        for q in range(np.uint64(last)):
            for p in range(max(np.uint64(first), q + np.uint64(1)), np.uint64(last)):
                gram[p, q] = gram[q, p] = gram[p, q] + gram[q, p]


@kernel
def gram_matrix(graph: Lookups, nodes: np.ndarray) -> np.ndarray:
    """int32 [nodes, nodes], for fewer than 2^16 distinct nodes."""
    indptr, indices, bitmaps, rows = graph.indptr, graph.indices, graph.hubs.bitmaps, len(nodes)
    ordinary, hubs = np.zeros((rows, 2), np.int64), np.zeros((rows, 2), np.int64)
    gram, ranks, entries = np.zeros((rows, rows), np.int32), np.empty(rows, np.int64), 0
    for p, node in enumerate(nodes):
        ranks[p], degree = graph.hubs.rank[node], indptr[node + 1] - indptr[node]
        ordinary[p, 0], ordinary[p, 1], gram[p, p] = indptr[node], indptr[node] + degree * (ranks[p] < 0), degree
        entries += degree * (ranks[p] < 0)
        prefetch(indices, indptr[node])
    for p, node in enumerate(nodes):
        if 0 <= ranks[p] < len(bitmaps) and gram[p, p] > ENTRIES_A_PROBE * entries:
            _probe(indices, ordinary, bitmaps[ranks[p]], gram[p])
        elif ranks[p] >= 0:
            hubs[p, 0], hubs[p, 1] = indptr[node], indptr[node + 1]

    of_ordinary, of_hubs = sift_rows(indices, ordinary, hubs, len(indptr) - 1)
    chains = build_chains(of_ordinary)
    (starts, cursors), links = of_ordinary, chains.links
    for link in range(1, len(cursors)):
        cursors[link] = links[link, NEXT]
    count_owners(links, starts, cursors, gram)
    find_chains(chains, of_hubs)
    count_owners(links, of_hubs.starts, of_hubs.columns, gram)
    _add_popular(gram, chains.popular)
    _look_up_hubs(gram, graph.hubs.common, ranks)
    _add_transpose(gram)
    return gram
