"""A member's outputs for one node with some of its own inputs at their means, or without one of its neighbours."""

from collections.abc import Callable
from typing import Protocol

import numpy as np
from scipy import sparse

from jat.inference.occlusion import NOBODY, Occlusion
from jat.tasks.splits import sample
from jat_pipeline.artifacts.coefficients import StoredCoefficients
from jat_pipeline.artifacts.kinds import kind_rows
from jat_pipeline.artifacts.model import TREES
from jat_pipeline.artifacts.scored_graph import ScoredGraph
from jat_pipeline.encoders.titles import Title
from jat_pipeline.model.boosting import saved_trees
from jat_pipeline.model.builders import build_predictor
from jat_pipeline.model.input_titles import input_titles, tree_titles
from jat_pipeline.runtime.matrices import Matrix

_CELLS_FOR_THE_MEAN = 2**24


class OwnInputs:
    """The nodes' rows of inputs, whose columns fall into the groups that their `titles` name."""

    def __init__(self, graph: ScoredGraph, rows_of: Callable[[np.ndarray], Matrix], titles: list[Title]) -> None:
        self._rows_of, self.titles = rows_of, titles
        self._numbers: dict[str, int] = {}
        self._groups = np.array([self._numbers.setdefault(title.group, len(self._numbers)) for title in titles])
        self._has_words = np.array([[bool(title.below), bool(title.above)] for title in titles])
        self._kinds = list(kind_rows(graph.facts.kinds or {"": graph.facts.nodes}).values())
        self._means: dict[int, np.ndarray] = {}

    def unusual(self, node: int, most: int) -> dict[str, str]:
        """By group, how the node departs from its kind's mean, in words. The furthest come first."""
        gaps = self._row(node)[1]
        sizes = np.abs(gaps) * np.where(gaps > 0, self._has_words[:, 1], self._has_words[:, 0])
        columns = np.flatnonzero(sizes > 1e-6)
        columns = columns[np.argsort(-sizes[columns], kind="stable")]
        leading = columns[np.sort(np.unique(self._groups[columns], return_index=True)[1])[:most]]
        return {self.titles[k].group: self.titles[k].above if gaps[k] > 0 else self.titles[k].below for k in leading}

    def variants(self, node: int, unchanged: int, groups: list[str]) -> sparse.csr_array:
        """So many `unchanged` rows, and then one with each group at its mean."""
        row, gaps = self._row(node)
        variant = np.full(len(self._numbers), -1)
        for index, group in enumerate(groups):
            if group in self._numbers:
                variant[self._numbers[group]] = unchanged + index
        columns, count = np.flatnonzero(variant[self._groups] >= 0), unchanged + len(groups)
        changes = sparse.csr_array((gaps[columns], (variant[self._groups[columns]], columns)), (count, len(gaps)))
        return sparse.csr_array(row[np.zeros(count, int)] - changes)

    def _row(self, node: int) -> tuple[sparse.csr_array, np.ndarray]:
        """(the node's row, that less the mean over the nodes of its kind)"""
        row = sparse.csr_array(self._rows_of(np.array([node])))
        kind = next(rows for rows in self._kinds if node < rows.stop)
        if kind.start not in self._means:
            some = sample(np.arange(kind.start, kind.stop), 1 + _CELLS_FOR_THE_MEAN // max(row.nnz, 256))
            self._means[kind.start] = np.asarray(self._rows_of(some).mean(0, dtype=np.float64), np.float32)
        return row, row.toarray()[0] - self._means[kind.start]


class Occluded(Protocol):
    own: OwnInputs

    def neighbors(self, node: int) -> np.ndarray:
        """Those likeliest to matter come first."""

    def outputs(self, node: int, neighbors: np.ndarray, groups: list[str]) -> np.ndarray:
        """One row for the node as it is, one without each neighbour, and one with each group at its mean."""


def occluded(graph: ScoredGraph, coefficients: StoredCoefficients | None, member: str, nodes: np.ndarray) -> Occluded:
    """It serves just these `nodes`."""
    return _Trees(graph, coefficients) if member == TREES else _Network(graph, coefficients, member, nodes)


def _without(neighbors: np.ndarray, groups: list[str]) -> np.ndarray:
    return np.concatenate([[NOBODY], neighbors, np.full(len(groups), NOBODY)]).astype(np.int64)


class _Network:
    def __init__(
        self, graph: ScoredGraph, coefficients: StoredCoefficients | None, member: str, nodes: np.ndarray
    ) -> None:
        predictor = build_predictor(graph.model, graph, coefficients, member)
        self.own = OwnInputs(graph, predictor.loader.inputs.matrix, input_titles(graph, member))
        self._task, self._occlusion = graph.model.task, Occlusion(predictor.network, predictor.loader, nodes)

    def neighbors(self, node: int) -> np.ndarray:
        return self._occlusion.neighbors(node)

    def outputs(self, node: int, neighbors: np.ndarray, groups: list[str]) -> np.ndarray:
        inputs = self.own.variants(node, 1 + len(neighbors), groups)
        return self._task.probabilities(self._occlusion.logits(node, inputs, _without(neighbors, groups)).double())


class _Trees:
    def __init__(self, graph: ScoredGraph, coefficients: StoredCoefficients | None) -> None:
        self._task = graph.model.task
        self._trees, self._table = saved_trees(graph.model, graph, coefficients)
        self.own = OwnInputs(graph, self._table.own_inputs, tree_titles(graph))

    def neighbors(self, node: int) -> np.ndarray:
        return self._table.neighbors(node)

    def outputs(self, node: int, neighbors: np.ndarray, groups: list[str]) -> np.ndarray:
        inputs = self.own.variants(node, 1 + len(neighbors), groups)
        rows = self._table.altered_rows(node, inputs, _without(neighbors, groups))
        return self._trees.forest.probabilities(self._task, rows).astype(np.float64)
