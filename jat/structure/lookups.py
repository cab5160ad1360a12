"""Facts about the whole graph that every row's lasso consults: twins and hubs."""

from typing import NamedTuple

import numpy as np

from jat.graph.csr import Graph
from jat.runtime.compiled import kernel
from jat.runtime.draws import draw

HUB_DEGREE = 128
MAX_HUBS = 512  # One cache line of bits a node.
MAX_HUB_BYTES = 256 * 2**20


class Lookups(NamedTuple):
    indptr: np.ndarray  # The rows of A, or of A + I.
    indices: np.ndarray
    twin: np.ndarray  # [N]: the first node with the same row.
    hub_rank: np.ndarray  # [N]: the node's number among the hubs, or -1.
    hub_bits: np.ndarray  # [N, words]: bit h is set where the node adjoins hub h.
    hub_gram: np.ndarray  # [hubs, hubs]: common neighbours.


def build_lookups(graph: Graph, self_loops: bool) -> Lookups:
    matrix = graph.with_diagonal() if self_loops else graph
    degrees = matrix.degrees()
    most_hubs = min(MAX_HUBS, 64 * max(1, MAX_HUB_BYTES // (8 * max(1, graph.num_nodes))))
    candidates = np.flatnonzero(degrees > HUB_DEGREE)
    hubs = candidates[np.argsort(-degrees[candidates], kind="stable")[:most_hubs]]
    hub_rank = np.full(graph.num_nodes, -1, np.int32)
    hub_rank[hubs] = np.arange(len(hubs))

    hashes = _row_hashes(matrix.indptr, matrix.indices)
    _, first, group = np.unique(hashes, return_index=True, return_inverse=True)
    twin = _confirm_twins(matrix.indptr, matrix.indices, first[group].astype(np.int32))
    hub_bits, hub_gram = _hub_tables(matrix.indptr, matrix.indices, hub_rank, len(hubs))
    return Lookups(matrix.indptr, matrix.indices, twin, hub_rank, hub_bits, hub_gram)


@kernel
def _row_hashes(indptr: np.ndarray, indices: np.ndarray) -> np.ndarray:
    hashes = np.zeros(len(indptr) - 1, np.int64)
    for i in range(len(hashes)):
        for j in indices[indptr[i] : indptr[i + 1]]:
            hashes[i] += (np.int64(draw(1, j)) << 32) | np.int64(draw(2, j))
    return hashes


@kernel
def _confirm_twins(indptr: np.ndarray, indices: np.ndarray, twin: np.ndarray) -> np.ndarray:
    for i in range(len(twin)):
        other, degree = twin[i], indptr[i + 1] - indptr[i]
        same = degree == indptr[other + 1] - indptr[other]
        for offset in range(degree):
            same = same and indices[indptr[i] + offset] == indices[indptr[other] + offset]
        if not same:
            twin[i] = i
    return twin


@kernel
def _hub_tables(
    indptr: np.ndarray, indices: np.ndarray, hub_rank: np.ndarray, num_hubs: int
) -> tuple[np.ndarray, np.ndarray]:
    bits = np.zeros((len(hub_rank), (num_hubs + 63) // 64), np.int64)
    gram = np.zeros((num_hubs, num_hubs), np.int32)
    adjoining = np.empty(num_hubs, np.int64)
    for node in range(len(hub_rank)):
        count = 0
        for j in indices[indptr[node] : indptr[node + 1]]:
            if hub_rank[j] >= 0:
                adjoining[count] = hub_rank[j]
                count += 1
        for hub in adjoining[:count]:
            bits[node, hub >> 6] |= 1 << (hub & 63)
            for other in adjoining[:count]:
                gram[hub, other] += 1
    return bits, gram
