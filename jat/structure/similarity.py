"""C as a similarity between an edge's two ends, and between each node and itself."""

import numpy as np

from jat.graph.csr import Graph
from jat.runtime.compiled import kernel, read_only
from jat.structure.rows import Rows, nonzero_rows

_ENTRIES_A_SEARCH = 32  # Reading this many entries costs as much as one binary search.


class Overlap:
    """With n = <A_i, A_j>: cosine is n / sqrt(d_i d_j), and Jaccard is n / (d_i + d_j - n)."""

    def __init__(self, graph: Graph, method: str, self_loops: bool = False) -> None:
        self.pairs = graph.with_diagonal()
        self.matrix = self.pairs if self_loops else graph
        self.degrees = self.matrix.degrees().astype(np.float64)
        self.method = method

    def solve(self, start: int, stop: int) -> Rows:
        row = self.pairs.rows(start, stop)
        col = self.pairs.indices[self.pairs.indptr[start] : self.pairs.indptr[stop]]
        common = common_neighbors(self.matrix.indptr, self.matrix.indices, row, col)
        first, second = self.degrees[row], self.degrees[col]
        scale = np.sqrt(first * second) if self.method == "cosine" else first + second - common
        values = (common / np.maximum(scale, 1)).astype(np.float32)
        return Rows(*nonzero_rows(self.pairs, start, stop, values))


class InnerProducts:
    """C = V V^T for `vectors` V [N, K], on the edges and the diagonal only."""

    def __init__(self, graph: Graph, vectors: np.ndarray) -> None:
        self.pairs = graph.with_diagonal()
        self.vectors = vectors

    def solve(self, start: int, stop: int) -> Rows:
        col = self.pairs.indices[self.pairs.indptr[start] : self.pairs.indptr[stop]]
        values = pair_products(self.vectors, self.pairs.rows(start, stop), col)
        return Rows(*nonzero_rows(self.pairs, start, stop, values))


class Listed:
    """C from one value for each entry of `whole` with its diagonal, cut down to the edges of `graph`."""

    def __init__(self, graph: Graph, whole: Graph, values: np.ndarray) -> None:
        self.pairs, self.listed, self.values = graph.with_diagonal(), whole.with_diagonal(), values

    def solve(self, start: int, stop: int) -> Rows:
        col = self.pairs.indices[self.pairs.indptr[start] : self.pairs.indptr[stop]]
        values = self.values[self.listed.positions(self.pairs.rows(start, stop), col)]
        return Rows(*nonzero_rows(self.pairs, start, stop, values))


def pair_products(vectors: np.ndarray, row: np.ndarray, col: np.ndarray) -> np.ndarray:
    """<vectors[row], vectors[col]>, without a pairs x K array."""
    return _pair_products(read_only(vectors, np.float32), read_only(row, np.int32), read_only(col, np.int32))


@kernel
def _pair_products(vectors: np.ndarray, row: np.ndarray, col: np.ndarray) -> np.ndarray:
    products = np.empty(len(row), np.float32)
    for pair in range(len(row)):
        total = 0.0
        for k in range(vectors.shape[1]):
            total += np.float64(vectors[row[pair], k]) * vectors[col[pair], k]
        products[pair] = total
    return products


@kernel
def common_neighbors(indptr: np.ndarray, indices: np.ndarray, row: np.ndarray, col: np.ndarray) -> np.ndarray:
    """`row` ascends. Its node's columns are marked once, and each partner's row is read, unless that is a hub's."""
    counts, marked, current = np.zeros(len(row)), np.zeros(len(indptr) - 1, np.uint8), indices[:0]
    for pair in range(len(row)):
        if pair == 0 or row[pair] != row[pair - 1]:
            for node in current:
                marked[node] = 0
            current = indices[indptr[row[pair]] : indptr[row[pair] + 1]]
            for node in current:
                marked[node] = 1
        other, count = indices[indptr[col[pair]] : indptr[col[pair] + 1]], 0
        if len(other) <= _ENTRIES_A_SEARCH * len(current):
            for node in other:
                count += marked[np.uint32(node)]
        else:
            for node in current:
                place = np.searchsorted(other, node)
                count += 1 if place < len(other) and other[place] == node else 0
        counts[pair] = count
    return counts
