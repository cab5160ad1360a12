"""Boosted trees on a stored graph's `NodeTable`: a member of the model, or else its strongest baseline."""

from dataclasses import dataclass, fields

import numpy as np

from jat.shallow.boosting import Rows
from jat.shallow.table import NodeTable, fit_projection
from jat.shallow.trees import Forest, fit_on_grid
from jat.shallow.trial import is_hopeless, trial_size
from jat.structure.channels import FROM_C, NODE_MEASURES
from jat.tasks.splits import sample
from jat.tasks.task import Task
from jat.training.scaling import squeezed
from jat_pipeline.artifacts.model import TREES
from jat_pipeline.artifacts.scored_graph import ScoredGraph
from jat_pipeline.encoders.titles import Title
from jat_pipeline.errors import InputError
from jat_pipeline.model.setup import SavedSetup, Setup
from jat_pipeline.model.titles import STRUCTURE_TITLES, aggregate_titles, feature_titles
from jat_pipeline.storage.bundle import Arrays

# These two are the limits at an effort of 1.
_TREES = 800
_CELLS = 8_000_000
_FEWEST_NODES = 5_000
_NODES_A_BLOCK = 2**15


def feature_projection(setup: Setup) -> np.ndarray | None:
    graph = setup.graph
    return fit_projection(setup.plain_inputs(), graph.visible(), graph.named_columns(), graph.history_columns())


def node_table(
    setup: Setup, projection: np.ndarray | None, scaling: np.ndarray | None, with_c: bool = True
) -> NodeTable:
    """It has the edges' aggregates if they have a `scaling`. Without C, the columns that come from it are zero."""
    view = setup.view()
    if setup.settings.model.structure == "none":
        structure = np.empty((setup.graph.facts.rows, 0), np.float32)
    elif with_c:
        structure = view.node_measures()
    else:
        structure = view.node_measures() * np.isin(NODE_MEASURES, FROM_C, invert=True)
    aggregates = None if scaling is None else squeezed(view.aggregates(), scaling)
    return NodeTable(view.topology, setup.plain_inputs(), projection, structure, aggregates)


def table_titles(setup: Setup) -> list[Title]:
    """Names the columns of `NodeTable.own_inputs`."""
    titles = feature_titles(setup.graph)
    if setup.settings.model.structure != "none":
        titles += STRUCTURE_TITLES
    if setup.settings.model.edges:
        titles += aggregate_titles(setup)
    return titles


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

    def table(self, setup: Setup) -> NodeTable:
        return node_table(setup, self.projection, self.aggregate_scaling)

    def probabilities(self, task: Task, table: NodeTable, nodes: np.ndarray) -> np.ndarray:
        parts = np.array_split(nodes, 1 + len(nodes) // _NODES_A_BLOCK)
        try:
            return np.concatenate([self.forest.probabilities(task, table.rows(part)) for part in parts])
        except ValueError as error:
            raise InputError(f"The model is damaged: {error}. Train it again.") from None


def saved_trees(graph: ScoredGraph) -> tuple[Trees, NodeTable]:
    """Returns the model's trees, and the table of this graph that they read."""
    trees = Trees.from_arrays(graph.model.weights(TREES))
    return trees, trees.table(SavedSetup.of(graph, TREES))


def fit_trees(
    setup: Setup, effort: int = 1, like: Forest | None = None, rival_loss: float | None = None
) -> tuple[Trees, int, NodeTable]:
    """Returns the trees, how many nodes they were fitted on, and the table that they read.

    If a trial on fewer nodes is far behind a network whose validation loss is `rival_loss`, its trees are returned.
    """
    graph = setup.graph
    model = setup.settings.model
    # Eigenvectors that do not help must not tie the model to these nodes.
    if model.feature_weight == 0 and (model.structure != "none" or model.edges):
        projection: np.ndarray | None = np.empty((graph.facts.features, 0), np.float32)
    else:
        projection = feature_projection(setup)
    scaling = setup.view().fit_aggregate_scaling() if model.edges else None
    # Where a row's solution is not unique, C depends on the nodes' order, and a tree would magnify that.
    table = node_table(setup, projection, scaling, with_c=False)
    # Two classes or a number need few trees, which leaves time for more nodes.
    cells = _CELLS * effort * (5 if setup.task.target.num_classes <= 2 else 1)
    most = max(cells // table.width, _FEWEST_NODES)
    traits = graph.facts.traits

    def rows(nodes: np.ndarray, count: int) -> Rows:
        nodes = sample(nodes, count)
        return Rows(table.rows(nodes), graph.labels.values[nodes])

    def fit(count: int) -> tuple[Forest, Rows]:
        train = rows(graph.cases.train, count)
        valid = rows(graph.cases.valid, count // 3)
        options = _TREES * effort, like, traits.has_few_rare_cases, traits.has_rare_edges
        return fit_on_grid(setup.task, train, valid, *options), valid

    fitted_on = min(most, len(graph.cases.train))
    if rival_loss is not None and (few := trial_size(setup.task, fitted_on)):
        forest, valid = fit(few)
        if is_hopeless(setup.task, forest.probabilities(setup.task, valid.x), valid.labels, rival_loss):
            return Trees(forest, projection, scaling), few, table
    return Trees(fit(most)[0], projection, scaling), fitted_on, table
