"""Boosted trees on a stored graph's `NodeTable`: the strongest baseline, and a member of `--preset best`."""

from collections.abc import Callable
from dataclasses import dataclass, fields
from functools import partial

import numpy as np

from jat.shallow.table import NodeTable, fit_projection, sample
from jat.shallow.trees import Forest, Rows, fit_forest
from jat.tasks.task import Task
from jat.training.inputs import Inputs
from jat_pipeline.artifacts.coefficients import StoredCoefficients
from jat_pipeline.artifacts.graph import StoredGraph
from jat_pipeline.artifacts.model import TREES, StoredModel
from jat_pipeline.errors import InputError
from jat_pipeline.settings.schema import Settings
from jat_pipeline.stages.derived import Derived, plain_inputs
from jat_pipeline.storage.bundle import Arrays

_TREES, _CELLS, _FEWEST_NODES = 800, 8_000_000, 5_000  # A baseline's.
_NODES_A_BLOCK = 2**15


@dataclass(frozen=True)
class Trees:
    forest: Forest
    projection: np.ndarray | None
    aggregate_scaling: np.ndarray | None

    @classmethod
    def from_arrays(cls, arrays: Arrays) -> "Trees":
        forest = Forest(*(arrays[field.name] for field in fields(Forest)))
        return cls(forest, arrays.get("projection"), arrays.get("aggregate_scaling"))

    def arrays(self) -> Arrays:
        return vars(self.forest) | {name: value for name, value in vars(self).items() if isinstance(value, np.ndarray)}

    def table(self, derived: Derived, inputs: Inputs, with_structure: bool = True) -> NodeTable:
        return derived.table(inputs, self.projection, with_structure, self.aggregate_scaling)

    def probabilities(self, task: Task, table: NodeTable, nodes: np.ndarray) -> np.ndarray:
        parts = np.array_split(nodes, 1 + len(nodes) // _NODES_A_BLOCK)
        try:
            return np.concatenate([self.forest.probabilities(task, table.rows(part)) for part in parts])
        except ValueError as error:
            raise InputError(f"The model is damaged: {error}. Train it again.") from None


def saved_trees(
    model: StoredModel, graph: StoredGraph, coefficients: StoredCoefficients | None
) -> Callable[[np.ndarray], np.ndarray]:
    """From some of this graph's nodes to their probabilities."""
    trees = Trees.from_arrays(model.weights(TREES, np.empty(0, int)))
    inputs = plain_inputs(graph, model.settings, model.scaling())
    derived = Derived(graph, coefficients, edges=model.description.edges)
    table = trees.table(derived, inputs, model.settings.model.structure != "none")
    return partial(trees.probabilities, model.task, table)


def fit_trees(
    graph: StoredGraph,
    coefficients: StoredCoefficients | None,
    settings: Settings,
    task: Task,
    effort: int = 1,
    with_structure: bool = True,
    like: Forest | None = None,
) -> tuple[Trees, int, NodeTable]:
    """(the trees, how many nodes they were fitted on, the table of the graph that validation sees)"""
    first, second = graph.training_views
    derived, inputs = Derived(graph, coefficients, first), plain_inputs(graph, settings, view=first)
    projection = fit_projection(inputs, graph.visible())
    scaling = derived.aggregate_scaling() if settings.model.edges else None
    table = derived.table(inputs, projection, with_structure, scaling)
    del derived
    cells = _CELLS * effort * (5 if task.target.num_classes <= 2 else 1)  # Two classes or a number need few trees.
    most = max(cells // table.width, _FEWEST_NODES)
    nodes = sample(graph.labelled("train"), most)
    train = Rows(table.rows(nodes), graph.labels.values[nodes])
    if second != first:
        inputs = plain_inputs(graph, settings, view=second)
        table = Derived(graph, coefficients, second).table(inputs, projection, with_structure, scaling)
    nodes = sample(graph.labelled("valid"), most // 3)
    forest = fit_forest(task, train, Rows(table.rows(nodes), graph.labels.values[nodes]), _TREES * effort, like)
    return Trees(forest, projection, scaling), len(train.labels), table
