"""The undirected graph, as compressed sparse rows."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from jat.runtime.compiled import kernel, read_only

if TYPE_CHECKING:
    from scipy.sparse import csr_array

MAX_NODES = 2**31 - 1


@dataclass(frozen=True)
class DroppedEdges:
    self_loops: int
    duplicates: int  # Pairs listed again, in either direction.


@dataclass(frozen=True, eq=False)
class Graph:
    """A symmetric 0/1 adjacency matrix A: node i's neighbours are `indices[indptr[i]:indptr[i + 1]]`.

    indptr: int64 [N + 1]. indices: int32 [2 * edges], ascending within each row.
    one_way: marks any rows that are exceptions to the symmetry. They list neighbours, and no row lists them.
    """

    indptr: np.ndarray
    indices: np.ndarray
    one_way: np.ndarray | None = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "indptr", read_only(self.indptr, np.int64))
        object.__setattr__(self, "indices", read_only(self.indices, np.int32))

    @classmethod
    def from_edges(cls, first: np.ndarray, second: np.ndarray, num_nodes: int) -> tuple["Graph", DroppedEdges]:
        """Join `first[e]` and `second[e]` both ways, without duplicates or self-loops."""
        if not 0 <= num_nodes <= MAX_NODES:
            raise ValueError(f"a graph can have at most {MAX_NODES:,} nodes, not {num_nodes:,}")
        if first.ndim != 1 or first.shape != second.shape:
            raise ValueError(f"the edges' ends have shapes {first.shape} and {second.shape}, not both [E]")
        for ends in (first, second):
            if len(ends) and not 0 <= ends.min() <= ends.max() < num_nodes:
                outside = ends.min() if ends.min() < 0 else ends.max()
                raise ValueError(f"an edge ends at node {outside}, but nodes run from 0 to {num_nodes - 1}")
        indptr, indices = _symmetric_rows(read_only(first, np.int32), read_only(second, np.int32), num_nodes)
        self_loops = int(np.count_nonzero(first == second))
        return cls(indptr, indices), DroppedEdges(self_loops, len(first) - self_loops - len(indices) // 2)

    @property
    def num_nodes(self) -> int:
        return len(self.indptr) - 1

    @property
    def num_edges(self) -> int:
        """Undirected pairs; `indices` holds each twice."""
        return len(self.indices) // 2

    @property
    def is_mutual(self) -> np.ndarray:
        """Marks the nodes that their neighbours list in turn."""
        return read_only(np.ones(self.num_nodes, bool) if self.one_way is None else ~self.one_way)

    def part(self, start: int, stop: int) -> "Graph":
        """The graph of nodes [start, stop), numbered from 0. No edge may leave them."""
        indices = self.indices[self.indptr[start] : self.indptr[stop]]
        one_way = None if self.one_way is None else self.one_way[start:stop]
        indptr = self.indptr[start : stop + 1]
        return Graph(indptr - indptr[0], indices - start, one_way) if start else Graph(indptr, indices, one_way)

    def degrees(self) -> np.ndarray:
        return np.diff(self.indptr)

    def rows(self, start: int = 0, stop: int | None = None) -> np.ndarray:
        """The row of each entry of `indices` that lies in rows [start, stop)."""
        stop = self.num_nodes if stop is None else stop
        return np.repeat(np.arange(start, stop, dtype=np.int32), np.diff(self.indptr[start : stop + 1]))

    def positions(self, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        """Where each (row, column) stands in `indices`; -1 for a pair that is no edge."""
        return _positions(self.indptr, self.indices, read_only(rows, np.int64), read_only(columns, np.int64))

    def with_diagonal(self) -> "Graph":
        """A + I."""
        indptr, indices = _add_diagonal(self.indptr, self.indices)
        return Graph(indptr, indices, self.one_way)

    def matrix(self, dtype: type = np.float32) -> "csr_array":
        from scipy.sparse import csr_array

        # scipy would copy `indices` to match a wider `indptr`.
        indptr = self.indptr.astype(np.int32) if len(self.indices) <= MAX_NODES else self.indptr
        return csr_array((np.ones(len(self.indices), dtype), self.indices, indptr), (self.num_nodes,) * 2)

    def keep(self, entries: np.ndarray) -> "Graph":
        """The same nodes with only the entries of `indices` that a symmetric mask marks."""
        return Graph(np.concatenate([[0], np.cumsum(entries)])[self.indptr], self.indices[entries])

    def neighbor_sums(self, values: np.ndarray) -> np.ndarray:
        """A times `values` [N], in float64."""
        return _neighbor_sums(self.indptr, self.indices, read_only(values, np.float64))

    def neighborhood(self, nodes: np.ndarray) -> np.ndarray:
        """The nodes and all their neighbours, ascending."""
        reached = np.zeros(self.num_nodes, np.bool_)
        _mark_neighborhood(self.indptr, self.indices, read_only(nodes, np.int64), reached)
        return np.flatnonzero(reached)


def cut_by_cost(costs: np.ndarray, budget: float) -> list[tuple[int, int]]:
    """Consecutive ranges that cover `costs`, each below `budget` before its last item."""
    if not len(costs):
        return []
    bins = (np.cumsum(costs, dtype=np.float64) - costs) // budget
    starts = [0, *(np.flatnonzero(np.diff(bins)) + 1).tolist()]
    return list(zip(starts, [*starts[1:], len(costs)], strict=True))


@kernel
def _symmetric_rows(first: np.ndarray, second: np.ndarray, num_nodes: int) -> tuple[np.ndarray, np.ndarray]:
    """Scatter both directions into rows, then transpose, which sorts each row and exposes duplicates."""
    starts = np.zeros(num_nodes + 1, np.int64)
    for edge in range(len(first)):
        if first[edge] != second[edge]:
            starts[first[edge] + 1] += 1
            starts[second[edge] + 1] += 1
    for node in range(num_nodes):
        starts[node + 1] += starts[node]

    unsorted = np.empty(starts[num_nodes], np.int32)
    ends = starts.copy()
    for edge in range(len(first)):
        i, j = first[edge], second[edge]
        if i != j:
            unsorted[ends[i]] = j
            unsorted[ends[j]] = i
            ends[i] += 1
            ends[j] += 1

    indices = np.empty(len(unsorted), np.int32)
    ends = starts.copy()
    for i in range(num_nodes):
        for entry in range(starts[i], starts[i + 1]):
            j = unsorted[entry]
            if ends[j] == starts[j] or indices[ends[j] - 1] != i:
                indices[ends[j]] = i
                ends[j] += 1

    indptr = np.zeros(num_nodes + 1, np.int64)
    kept = 0
    for i in range(num_nodes):
        for entry in range(starts[i], ends[i]):
            indices[kept] = indices[entry]
            kept += 1
        indptr[i + 1] = kept
    return indptr, indices[:kept]


@kernel
def _positions(indptr: np.ndarray, indices: np.ndarray, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    found = np.empty(len(rows), np.int64)
    for pair in range(len(rows)):
        found[pair] = -1
        if not 0 <= rows[pair] < len(indptr) - 1:
            continue
        low, high = indptr[rows[pair]], indptr[rows[pair] + 1]
        end = high
        while low < high:
            middle = (low + high) // 2
            if indices[middle] < columns[pair]:
                low = middle + 1
            else:
                high = middle
        if low < end and indices[low] == columns[pair]:
            found[pair] = low
    return found


@kernel
def _mark_neighborhood(indptr: np.ndarray, indices: np.ndarray, nodes: np.ndarray, reached: np.ndarray) -> None:
    for node in nodes:
        reached[node] = True
        for entry in range(indptr[node], indptr[node + 1]):
            reached[indices[entry]] = True


@kernel
def _neighbor_sums(indptr: np.ndarray, indices: np.ndarray, values: np.ndarray) -> np.ndarray:
    sums = np.zeros(len(values))
    for node in range(len(values)):
        for entry in range(indptr[node], indptr[node + 1]):
            sums[node] += values[indices[entry]]
    return sums


@kernel
def _add_diagonal(indptr: np.ndarray, indices: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    looped_indptr = np.zeros(len(indptr), np.int64)
    looped = np.empty(len(indices) + len(indptr) - 1, np.int32)
    for i in range(len(indptr) - 1):
        diagonal = indptr[i] + i
        for entry in range(indptr[i], indptr[i + 1]):
            looped[entry + i + (indices[entry] > i)] = indices[entry]
            diagonal += indices[entry] < i
        looped[diagonal] = i
        looped_indptr[i + 1] = indptr[i + 1] + i + 1
    return looped_indptr, looped
