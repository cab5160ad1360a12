"""What the topology and C say about each edge and each node, as numbers that a network or a tree can read."""

from collections.abc import Iterator

import numpy as np

from jat.graph.csr import Graph, cut_by_cost
from jat.runtime.compiled import kernel, read_only

# The target's degree is not among them: it is the same along a row, so a softmax would cancel it.
CHANNELS = ("C", "C reversed", "Jaccard", "common neighbours", "source's degree", "self-loop")
NODE_MEASURES = ("degree", "neighbours' degree", "triangles", "clustering", "C's row", "C's column", "C's support")
FROM_C = ("C", "C reversed", "C's row", "C's column", "C's support")

_ENTRIES_A_BLOCK = 2**20


def common_neighbors(graph: Graph) -> np.ndarray:
    """Counts the neighbours that each entry's two ends share, in float32."""
    return _common_neighbors(graph.indptr, graph.indices, graph.is_mutual)


class Measures:
    """`c` is laid out by `rows.align`. Without one, whatever is made from it is zero.

    `common` is the graph's `common_neighbors`, if the caller has them.
    """

    def __init__(self, graph: Graph, c: np.ndarray | None, common: np.ndarray | None = None) -> None:
        self.graph, self.degrees = graph, graph.degrees().astype(np.float32)
        self.c = read_only(np.zeros(len(graph.indices) + graph.num_nodes, np.float32) if c is None else c)
        self.common = read_only(common_neighbors(graph) if common is None else common)

    def edges(self, looped: np.ndarray | slice = slice(None), rows: int | None = None) -> Iterator[np.ndarray]:
        """Blocks of float32 [2 * edges + N, len(CHANNELS)], laid out like `c`, with the `looped` nodes' self-loops.

        With a number of `rows`, only the edges of that many first nodes are given.
        C enters by its signed square root, and counts by log(1 + count). A self-loop overlaps with nothing.
        """
        graph, degrees, entries = self.graph, self.degrees, len(self.graph.indices)
        reversed_c = _transposed(graph.indptr, graph.indices, graph.is_mutual, self.c)
        for start, stop in cut_by_cost(degrees[:rows], _ENTRIES_A_BLOCK):
            part = slice(graph.indptr[start], graph.indptr[stop])
            common, of_source = self.common[part], degrees[graph.indices[part]]
            jaccard = common / (degrees[graph.rows(start, stop)] + of_source - common)
            roots = _signed_root(self.c[part]), _signed_root(reversed_c[part])
            yield np.stack([*roots, jaccard, np.log1p(common), np.log1p(of_source), 0 * common]).T
        root, none = _signed_root(self.c[entries:]), 0 * degrees
        yield np.stack([root, root, none, none, np.log1p(degrees), none + 1]).T[looped]

    def nodes(self) -> np.ndarray:
        """float32 [N, len(NODE_MEASURES)].

        With d the degree and t the number of triangles: log(1 + d), the neighbours' mean of that, log(1 + t),
        2t / (d (d - 1)), log(1 + the sum of |C|) along the row and the column, and the row's share of non-zeros.
        """
        graph, degrees, divisor = self.graph, self.degrees, np.maximum(self.degrees, 1)
        twice_triangles, row, column, nonzeros = _sums(
            graph.indptr, graph.indices, graph.is_mutual, self.common, self.c
        )
        columns = (
            np.log1p(degrees),
            graph.neighbor_sums(np.log1p(degrees)) / divisor,
            np.log1p(twice_triangles / 2),
            twice_triangles / np.maximum(degrees * (degrees - 1), 1),
            np.log1p(row),
            np.log1p(column),
            nonzeros / divisor,
        )
        return np.stack(columns, 1, dtype=np.float32)


def standardizing(blocks: Iterator[np.ndarray]) -> np.ndarray:
    """float32 [2, width]: each column's mean, and one over its deviation. That is zero where it never varies."""
    count, sums, squares = 0, np.zeros(1), np.zeros(1)
    for block in blocks:
        count, sums = count + len(block), sums + block.sum(0, dtype=np.float64)
        squares = squares + np.einsum("ij,ij->j", block, block, dtype=np.float64)
    mean = sums / count
    variance = squares / count - mean**2
    varies = variance > 1e-9 * np.maximum(mean**2, 1)
    return np.stack([mean, varies / np.sqrt(np.where(varies, variance, 1))]).astype(np.float32)


def standardized(block: np.ndarray, scaling: np.ndarray, dtype: type = np.float32) -> np.ndarray:
    """Clipped, since a rare value or a later graph's may lie far out."""
    return np.clip((block - scaling[0]) * scaling[1], -20, 20).astype(dtype, order="C")


def edge_channels(graph: Graph, c: np.ndarray) -> np.ndarray:
    """All of `Measures.edges` in float16, standardised on this graph."""
    measures = Measures(graph, c)
    scaling = standardizing(measures.edges())
    return np.concatenate([standardized(block, scaling, np.float16) for block in measures.edges()])


def _signed_root(values: np.ndarray) -> np.ndarray:
    return np.copysign(np.sqrt(np.abs(values)), values)


@kernel
def _common_neighbors(indptr: np.ndarray, indices: np.ndarray, is_mutual: np.ndarray) -> np.ndarray:
    """Each edge is counted once, from its larger end, so that only the shorter row is read."""
    counts, marked = np.zeros(len(indices), np.float32), np.zeros(len(indptr) - 1, np.uint8)
    reverse = indptr[:-1].copy()  # Rows ascend, so row j meets its neighbours in the order of this loop.
    for i in range(len(marked)):
        for entry in range(indptr[i], indptr[i + 1]):
            marked[indices[entry]] = 1
        for entry in range(indptr[i], indptr[i + 1]):
            j = indices[entry]
            excess = (indptr[i + 1] - indptr[i]) - (indptr[j + 1] - indptr[j])
            if excess > 0 or (excess == 0 and i < j) or not is_mutual[i]:
                count = 0
                for other in range(np.uint64(indptr[j]), np.uint64(indptr[j + 1])):
                    count += marked[np.uint64(indices[other])]
                counts[entry] = count
                if is_mutual[i]:
                    counts[reverse[j]] = count
            reverse[j] += is_mutual[i]
        for entry in range(indptr[i], indptr[i + 1]):
            marked[indices[entry]] = 0
    return counts


@kernel
def _transposed(indptr: np.ndarray, indices: np.ndarray, is_mutual: np.ndarray, values: np.ndarray) -> np.ndarray:
    out, reverse = np.zeros(len(indices), np.float32), indptr[:-1].copy()
    for i in range(len(is_mutual)):
        if is_mutual[i]:
            for entry in range(indptr[i], indptr[i + 1]):
                out[reverse[indices[entry]]] = values[entry]
                reverse[indices[entry]] += 1
    return out


@kernel
def _sums(
    indptr: np.ndarray, indices: np.ndarray, is_mutual: np.ndarray, common: np.ndarray, c: np.ndarray
) -> np.ndarray:
    sums = np.zeros((4, len(indptr) - 1))
    for i in range(len(indptr) - 1):
        for entry in range(indptr[i], indptr[i + 1]):
            sums[0, i] += common[entry]
            sums[1, i] += abs(c[entry])
            sums[2, indices[entry]] += abs(c[entry]) * is_mutual[i]
            sums[3, i] += c[entry] != 0
    return sums
