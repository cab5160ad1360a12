"""One row a node: its features and structure, and the means of both over one and two hops."""

from functools import cached_property

import numpy as np
from scipy import sparse

from jat.graph.csr import Graph
from jat.runtime.compiled import read_only
from jat.runtime.simd import LANES, item, load, prefetch, rounded_product, store, zeros
from jat.runtime.threads import parallel_kernel, share_of, take_part
from jat.tasks.splits import sample
from jat.training.inputs import Inputs

_MOST_KEPT, _COMPONENTS, _FEWEST_COMPONENTS = 128, 48, 16
_MOST_CELLS = 2**26  # Of the narrowed features, which are held for all nodes.
_CELLS_A_BLOCK, _CELLS_TO_FIT = 2**22, 2**24
_AHEAD = 4  # Entries between a prefetch and its use.


def fit_projection(
    inputs: Inputs, visible: np.ndarray, named: np.ndarray | None = None, always: np.ndarray | None = None
) -> np.ndarray | None:
    """float32 [F, k]: the features' leading singular vectors. None if they are few enough as they are.

    Of the `named` columns, which each mean something alone, the fullest are kept as they are beside those vectors.
    The columns in `always` are kept too, however many they are.
    """
    from sklearn.utils.extmath import randomized_svd

    room = max(_MOST_CELLS // len(visible), _FEWEST_COMPONENTS)
    always = np.empty(0, int) if always is None else always
    if inputs.width - len(always) <= min(_MOST_KEPT, room):
        return None
    rows = inputs.matrix(sample(visible, int(np.clip(_CELLS_TO_FIT // inputs.floats_a_node, 1000, 20_000))))
    kept = np.empty(0, int)
    if named is not None and len(named := np.setdiff1d(named, always)):
        filled = np.asarray((rows[:, named] != 0).sum(0))
        kept = np.sort(named[np.argsort(-filled, kind="stable")[: min(_MOST_KEPT, room) // 2]])
    components = min(_COMPONENTS, room - len(kept))
    kept = np.union1d(kept, always)
    others = np.setdiff1d(np.arange(inputs.width), kept)
    rows = rows[:, others] if len(kept) else rows
    vectors = randomized_svd(rows, components, n_iter=3, random_state=0)[2]
    projection = np.zeros((inputs.width, len(kept) + len(vectors)), np.float32)
    projection[kept, np.arange(len(kept))] = 1
    projection[others, len(kept) :] = vectors.T
    return projection


def narrowed(inputs: Inputs, projection: np.ndarray | None) -> np.ndarray:
    """float32 [N, k]"""
    out = np.empty((inputs.num_nodes, inputs.width if projection is None else projection.shape[1]), np.float32)
    step = max(1, _CELLS_A_BLOCK // inputs.floats_a_node)
    for start in range(0, len(out), step):
        rows = inputs.matrix(np.arange(start, min(start + step, len(out))))
        rows = rows if projection is None else rows @ projection
        out[start : start + step] = rows if isinstance(rows, np.ndarray) else rows.toarray()
    return out


class Means:
    """With P the mean over a node's neighbours, itself apart: rows of P V and P P V."""

    def __init__(self, graph: Graph, values: np.ndarray) -> None:
        self.graph = graph
        self._values = read_only(values, np.float32)
        self._one_hop = self._mean(self._values, np.arange(graph.num_nodes))

    def of(self, nodes: np.ndarray) -> list[np.ndarray]:
        return [self._one_hop[nodes], self._mean(self._one_hop, nodes)]

    def without(self, node: int, neighbors: np.ndarray) -> list[np.ndarray]:
        """The node's two means, once without each of these neighbours. A negative one stands for nobody."""
        degree = int(self.graph.indptr[node + 1] - self.graph.indptr[node])
        is_somebody = (neighbors >= 0)[:, None]
        return [
            np.where(is_somebody, (degree * mean - theirs[neighbors]) * (degree > 1) / max(degree - 1, 1), mean)
            for mean, theirs in zip(self.of(np.array([node])), (self._values, self._one_hop), strict=True)
        ]

    def _mean(self, values: np.ndarray, nodes: np.ndarray) -> np.ndarray:
        """Returns these nodes' rows of P `values`."""
        means = np.empty((len(nodes), values.shape[1]), np.float32)
        work = means.size * (1 + len(self.graph.indices) // max(self.graph.num_nodes, 1))
        _mean_rows(work, self.graph.indptr, self.graph.indices, read_only(nodes, np.int64), read_only(values), means)
        return means


@parallel_kernel
def _mean_rows(
    team: np.ndarray, indptr: np.ndarray, indices: np.ndarray, nodes: np.ndarray, values: np.ndarray, means: np.ndarray
) -> None:
    """It rounds each share and each product, as SciPy does. Released trees can split on the last bit of a mean."""
    begin, end = share_of(take_part(team), len(nodes))
    width = values.shape[1]
    for row in range(begin, end):
        low = indptr[nodes[row]]
        high = indptr[nodes[row] + 1]
        share = np.float32(1) / np.float32(max(high - low, 1))
        for column in range(0, width, LANES):
            store(means, row * width + column, width - column, zeros())
        for entry in range(low, high):
            source = np.int64(item(indices, entry)) * width
            coming = np.int64(item(indices, min(entry + _AHEAD, len(indices) - 1))) * width
            for column in range(0, width, LANES):
                prefetch(values, coming + column)
                term = rounded_product(load(values, source + column, width - column), share)
                place = row * width + column
                store(means, place, width - column, load(means, place, width - column) + term)


class NodeTable:
    """`aggregates` [N, A] are those of the edges' own columns. Trees read them as further structure."""

    def __init__(
        self,
        graph: Graph,
        inputs: Inputs,
        projection: np.ndarray | None,
        structure: np.ndarray,
        aggregates: np.ndarray | None = None,
    ) -> None:
        self.graph, self.structure, self._features = graph, structure, narrowed(inputs, projection)
        self._inputs, self._projection = inputs, projection
        self.aggregates = structure[:, :0] if aggregates is None else aggregates
        self._means = Means(graph, self._features)

    @cached_property
    def _structure_means(self) -> Means:
        return Means(self.graph, np.hstack([self.structure, self.aggregates]))

    @property
    def width(self) -> int:
        return 3 * (self._features.shape[1] + self.structure.shape[1] + self.aggregates.shape[1])

    def features(self, nodes: np.ndarray) -> np.ndarray:
        """[n, 3k]: the nodes' own, and the two means."""
        return np.hstack([self._features[nodes], *self._means.of(nodes)])

    def rows(self, nodes: np.ndarray) -> np.ndarray:
        own = self.features(nodes), self.structure[nodes], self.aggregates[nodes]
        return np.hstack([*own, *self._structure_means.of(nodes)])

    def neighbors(self, node: int) -> np.ndarray:
        """Those whose features lie furthest from the mean of them all come first."""
        found = self.graph.indices[self.graph.indptr[node] : self.graph.indptr[node + 1]]
        distances = np.abs(self._features[found] - self._means.of(np.array([node]))[0]).sum(1)
        return found[np.argsort(-distances, kind="stable")].astype(np.int64)

    def own_inputs(self, nodes: np.ndarray) -> sparse.csr_array:
        """The nodes' features before any projection, their structure and their aggregates."""
        parts = self._inputs.matrix(nodes), self.structure[nodes], self.aggregates[nodes]
        return sparse.csr_array(sparse.hstack([sparse.csr_array(part) for part in parts]))

    def altered_rows(self, node: int, inputs: sparse.csr_array, without: np.ndarray) -> np.ndarray:
        """The node's row with each row of `inputs` in place of its `own_inputs`, and `without` that neighbour."""
        features, rest = inputs[:, : self._inputs.width], inputs[:, self._inputs.width :].toarray()
        own = features.toarray() if self._projection is None else features @ self._projection
        return np.hstack(
            [own, *self._means.without(node, without), rest, *self._structure_means.without(node, without)]
        )
