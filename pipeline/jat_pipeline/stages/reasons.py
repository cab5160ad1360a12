"""Why a node has its score: the inputs of its own, and the neighbours, that moved it most."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from jat.inference.layerwise import Layerwise
from jat.inference.occlusion import NOBODY, Occlusion
from jat.shallow.table import sample
from jat.tasks.labels import Labels
from jat_pipeline.artifacts.coefficients import StoredCoefficients
from jat_pipeline.artifacts.graph import label_column
from jat_pipeline.artifacts.kinds import kind_rows
from jat_pipeline.artifacts.scored_graph import ScoredGraph
from jat_pipeline.stages.builders import build_predictor
from jat_pipeline.stages.hardware import PREDICTION_FIX, network_conditions
from jat_pipeline.stages.input_titles import input_titles
from jat_pipeline.storage.folder import Folder
from jat_pipeline.storage.records import Record

_MOST_GROUPS, _MOST_NEIGHBORS = 256, 64  # Tried for one node.
_SHOWN, _LEAST_SHARE = 3, 0.05  # Of each sort; and of the node's largest effect.
_CELLS_FOR_THE_MEAN = 2**24


class Reason(Record):
    """The evidence less what it is without this: log-odds of the ranked class, or the label's own units."""

    what: str
    effect: float


class Reasons(Record):
    """The largest effects first."""

    features: list[Reason]
    neighbors: list[Reason]

    def in_words(self) -> str:
        sorts = {"features": self.features, "neighbours": self.neighbors}
        found = {name: ", ".join(f"{r.what} {_signed(r.effect)}" for r in some) for name, some in sorts.items()}
        return "; ".join(f"{name}: {words}" for name, words in found.items() if words) or "nothing stands out"


def _signed(effect: float) -> str:
    return f"({effect:+,.0f})" if abs(effect) >= 100 else f"({effect:+.2g})"


@dataclass(frozen=True)
class ReasonsJob:
    graph: ScoredGraph
    coefficients: StoredCoefficients | None
    nodes: np.ndarray
    work: Folder
    threads: int


def reasons_task(job: ReasonsJob) -> list[str]:
    with network_conditions(job.threads, PREDICTION_FIX):
        predictor = build_predictor(job.graph.model, job.graph, job.coefficients)
        return [found.in_words() for found in reasons_for(job.graph, predictor, job.nodes)]


def reasons_for(graph: ScoredGraph, predictor: Layerwise, nodes: np.ndarray) -> Iterator[Reasons]:
    """Each group of a node's inputs in turn takes its mean over the graph, and each neighbour in turn is left out."""
    occlusion, own = Occlusion(predictor.network, predictor.loader, nodes), _OwnInputs(graph, predictor)
    for node in map(int, nodes):
        neighbors = occlusion.neighbors(node)[:_MOST_NEIGHBORS]
        names, inputs = own.variants(node, unchanged=1 + len(neighbors))
        without = np.concatenate([[NOBODY], neighbors, np.full(len(names), NOBODY)]).astype(np.int64)
        evidence = graph.model.task.evidence(occlusion.logits(node, inputs, without))
        effects = evidence[0] - evidence[1:]
        least = max(_LEAST_SHARE * np.abs(effects).max(initial=0), 1e-4 * abs(evidence[0]))
        of_neighbors, of_inputs = effects[: len(neighbors)], effects[len(neighbors) :]
        yield Reasons(
            features=[Reason(what=names[n], effect=of_inputs[n]) for n in _largest(of_inputs, least)],
            neighbors=[
                Reason(what=_name_of(graph, neighbors[n]), effect=of_neighbors[n])
                for n in _largest(of_neighbors, least)
            ],
        )


def _largest(effects: np.ndarray, least: float) -> list[int]:
    return [place for place in np.argsort(-np.abs(effects), kind="stable")[:_SHOWN] if abs(effects[place]) > least]


def _name_of(graph: ScoredGraph, node: int) -> str:
    """With the label that the graph gives it, whether or not that was an input."""
    label: Labels = graph.labels.of(slice(node, node + 1))
    known = label_column(label)[0].as_py() if label.present[0] else None
    text = ", ".join(map(str, known)) if isinstance(known, list) else f"{known:g}" if type(known) is float else known
    return f"{graph.keys[node].as_py()}{'' if known is None else f' [{text}]'}"


class _OwnInputs:
    def __init__(self, graph: ScoredGraph, predictor: Layerwise) -> None:
        self.inputs, self.titles = predictor.loader.inputs, input_titles(graph)
        numbers: dict[str, int] = {}
        self.groups = np.array([numbers.setdefault(title.group, len(numbers)) for title in self.titles])
        self.has_words = np.array([[bool(title.below), bool(title.above)] for title in self.titles])
        self.kinds = list(kind_rows(graph.facts.kinds or {"": graph.facts.nodes}).values())
        self._means: dict[int, np.ndarray] = {}

    def _typical(self, node: int) -> np.ndarray:
        """The mean over the nodes of its kind."""
        rows = next(rows for rows in self.kinds if node < rows.stop)
        if rows.start not in self._means:
            some = sample(np.arange(rows.start, rows.stop), 1 + _CELLS_FOR_THE_MEAN // self.inputs.floats_a_node)
            self._means[rows.start] = np.asarray(self.inputs.matrix(some).mean(0, dtype=np.float64), np.float32)
        return self._means[rows.start]

    def variants(self, node: int, unchanged: int) -> tuple[list[str], sparse.csr_array]:
        """(the groups in words, so many `unchanged` rows and then one with each group at its mean)"""
        row = sparse.csr_array(self.inputs.matrix(np.array([node])))
        gaps = row.toarray()[0] - self._typical(node)
        sizes = np.abs(gaps) * np.where(gaps > 0, self.has_words[:, 1], self.has_words[:, 0])
        unusual = np.flatnonzero(sizes > 1e-6)
        unusual = unusual[np.argsort(-sizes[unusual], kind="stable")]
        leading = unusual[np.sort(np.unique(self.groups[unusual], return_index=True)[1])[:_MOST_GROUPS]]
        variant = np.full(self.groups.max() + 1, -1)
        variant[self.groups[leading]] = unchanged + np.arange(len(leading))
        columns, count = np.flatnonzero(variant[self.groups] >= 0), unchanged + len(leading)
        changes = sparse.csr_array((gaps[columns], (variant[self.groups[columns]], columns)), (count, len(gaps)))
        names = [self.titles[column].above if gaps[column] > 0 else self.titles[column].below for column in leading]
        return names, sparse.csr_array(row[np.zeros(count, int)] - changes)
