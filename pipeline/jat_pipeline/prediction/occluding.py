"""A member's outputs for one node with some of its own inputs at their means, or without one of its neighbours."""

from abc import ABC, abstractmethod
from collections.abc import Callable

import numpy as np
from scipy import sparse

from jat.inference.occlusion import NOBODY, Occlusion
from jat.tasks.splits import sample
from jat_pipeline.artifacts.model import TREES
from jat_pipeline.artifacts.scored_graph import ScoredGraph
from jat_pipeline.encoders.titles import Title
from jat_pipeline.model.inputs import input_titles
from jat_pipeline.model.networks import build_predictor
from jat_pipeline.model.setup import SavedSetup
from jat_pipeline.model.trees import saved_trees, table_titles
from jat_pipeline.runtime.matrices import Matrix

_CELLS_FOR_THE_MEAN = 2**24


class Occluded(ABC):
    """A member, with the nodes' own rows of inputs. Their columns fall into the groups that the `titles` name."""

    def __init__(self, graph: ScoredGraph, rows_of: Callable[[np.ndarray], Matrix], titles: list[Title]) -> None:
        self.task = graph.model.task
        self.titles = titles
        self._rows_of = rows_of
        self._numbers: dict[str, int] = {}
        self._groups = np.array([self._numbers.setdefault(title.group, len(self._numbers)) for title in titles])
        self._has_words = np.array([[bool(title.below), bool(title.above)] for title in titles])
        self._graph = graph
        self._means: dict[str, np.ndarray] = {}

    @abstractmethod
    def neighbors(self, node: int) -> np.ndarray:
        """Those likeliest to matter come first."""

    @abstractmethod
    def _outputs(self, node: int, inputs: sparse.csr_array, without: np.ndarray) -> np.ndarray:
        """Returns the node's outputs with each row of `inputs` as its own, and `without` that neighbour."""

    def outputs(self, node: int, neighbors: np.ndarray, groups: list[str]) -> np.ndarray:
        """Returns one row for the node as it is, one without each neighbour, and one with each group at its mean."""
        without = np.concatenate([[NOBODY], neighbors, np.full(len(groups), NOBODY)]).astype(np.int64)
        return self._outputs(node, self._variants(node, 1 + len(neighbors), groups), without)

    def unusual(self, node: int, most: int) -> dict[str, str]:
        """Says in words how each group departs from the mean of the node's kind. The furthest come first."""
        gaps = self._row(node)[1]
        sizes = np.abs(gaps) * np.where(gaps > 0, self._has_words[:, 1], self._has_words[:, 0])
        columns = np.flatnonzero(sizes > 1e-6)
        columns = columns[np.argsort(-sizes[columns], kind="stable")]
        leading = columns[np.sort(np.unique(self._groups[columns], return_index=True)[1])[:most]]
        return {self.titles[k].group: self.titles[k].above if gaps[k] > 0 else self.titles[k].below for k in leading}

    def _variants(self, node: int, unchanged: int, groups: list[str]) -> sparse.csr_array:
        """Returns so many `unchanged` rows, and then one with each group at its mean."""
        row, gaps = self._row(node)
        variant = np.full(len(self._numbers), -1)
        for index, group in enumerate(groups):
            if group in self._numbers:
                variant[self._numbers[group]] = unchanged + index
        columns = np.flatnonzero(variant[self._groups] >= 0)
        count = unchanged + len(groups)
        changes = sparse.csr_array((gaps[columns], (variant[self._groups[columns]], columns)), (count, len(gaps)))
        return sparse.csr_array(row[np.zeros(count, int)] - changes)

    def _row(self, node: int) -> tuple[sparse.csr_array, np.ndarray]:
        """Returns the node's row, and its difference from the mean of the node's kind."""
        row = sparse.csr_array(self._rows_of(np.array([node])))
        owner = self._graph.cases.node_of(np.array(node))
        kind = next(name for name, nodes in self._graph.kind_rows.items() if owner < nodes.stop)
        if kind not in self._means:
            some = sample(self._graph.scored_by_kind()[kind], 1 + _CELLS_FOR_THE_MEAN // max(row.nnz, 256))
            self._means[kind] = np.asarray(self._rows_of(some).mean(0, dtype=np.float64), np.float32)
        return row, row.toarray()[0] - self._means[kind]


class OccludedNetwork(Occluded):
    """It serves just these `nodes`."""

    def __init__(self, graph: ScoredGraph, member: str, nodes: np.ndarray) -> None:
        self.predictor = build_predictor(graph, member)
        super().__init__(graph, self.predictor.loader.inputs.matrix, input_titles(SavedSetup.of(graph, member)))
        self._occlusion = Occlusion(self.predictor.network, self.predictor.loader, nodes)

    def neighbors(self, node: int) -> np.ndarray:
        return self._occlusion.neighbors(node)

    def _outputs(self, node: int, inputs: sparse.csr_array, without: np.ndarray) -> np.ndarray:
        return self.task.probabilities(self._occlusion.logits(node, inputs, without).double())


class OccludedTrees(Occluded):
    def __init__(self, graph: ScoredGraph) -> None:
        self._trees, self._table = saved_trees(graph)
        super().__init__(graph, self._table.own_inputs, table_titles(SavedSetup.of(graph, TREES)))

    def neighbors(self, node: int) -> np.ndarray:
        return self._table.neighbors(node)

    def _outputs(self, node: int, inputs: sparse.csr_array, without: np.ndarray) -> np.ndarray:
        rows = self._table.altered_rows(node, inputs, without)
        return self._trees.forest.probabilities(self.task, rows).astype(np.float64)


def occluded_members(graph: ScoredGraph, nodes: np.ndarray) -> dict[str, Occluded]:
    return {
        name: OccludedTrees(graph) if name == TREES else OccludedNetwork(graph, name, nodes) for name in graph.members
    }
