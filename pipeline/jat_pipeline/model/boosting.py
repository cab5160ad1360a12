"""Boosted trees on a stored graph's `NodeTable`: a member of the model, or else its strongest baseline."""

from dataclasses import dataclass, fields

import numpy as np

from jat.shallow.table import NodeTable, fit_projection
from jat.shallow.trees import Forest, Rows, fit_on_grid
from jat.tasks.splits import sample
from jat.tasks.task import Task
from jat.training.inputs import Inputs
from jat_pipeline.artifacts.coefficients import StoredCoefficients
from jat_pipeline.artifacts.graph import StoredGraph
from jat_pipeline.artifacts.model import TREES, StoredModel
from jat_pipeline.errors import InputError
from jat_pipeline.model.derived import Derived, plain_inputs
from jat_pipeline.settings.schema import Settings
from jat_pipeline.storage.bundle import Arrays

_TREES, _CELLS, _FEWEST_NODES = 800, 8_000_000, 5_000  # At an effort of 1.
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
) -> tuple[Trees, NodeTable]:
    """The model's trees, and the table of this graph that they read."""
    trees = Trees.from_arrays(model.weights(TREES, np.empty(0, int)))
    inputs = plain_inputs(graph, model.settings, model.scaling())
    derived = Derived(graph, coefficients, edges=model.description.edges)
    return trees, trees.table(derived, inputs, model.settings.model.structure != "none")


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
    # Eigenvectors that do not help must not tie the model to these nodes.
    if settings.model.feature_weight == 0 and (with_structure or settings.model.edges):
        projection: np.ndarray | None = np.empty((inputs.width, 0), np.float32)
    else:
        projection = fit_projection(inputs, graph.visible(), graph.named_columns())
    scaling = derived.aggregate_scaling() if settings.model.edges else None
    # Where a row's solution is not unique, C depends on the nodes' order, and a tree would magnify that.
    table = derived.table(inputs, projection, with_structure, scaling, with_c=False)
    del derived
    cells = _CELLS * effort * (5 if task.target.num_classes <= 2 else 1)  # Two classes or a number need few trees.
    most = max(cells // table.width, _FEWEST_NODES)
    nodes = sample(graph.labelled("train"), most)
    train = Rows(table.rows(nodes), graph.labels.values[nodes])
    if second != first:
        inputs = plain_inputs(graph, settings, view=second)
        table = Derived(graph, coefficients, second).table(inputs, projection, with_structure, scaling)
    nodes = sample(graph.labelled("valid"), most // 3)
    forest = fit_on_grid(task, train, Rows(table.rows(nodes), graph.labels.values[nodes]), _TREES * effort, like)
    return Trees(forest, projection, scaling), len(train.labels), table
