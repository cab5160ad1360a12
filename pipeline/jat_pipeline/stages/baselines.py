"""What a model is measured against, fitted on its own graph."""

from dataclasses import dataclass

import numpy as np
from safetensors.numpy import load, save

from jat.shallow import baselines
from jat.shallow.table import sample
from jat.shallow.trees import MOST_CLASSES
from jat.tasks.task import Decisions, merit
from jat_pipeline.artifacts.coefficients import StoredCoefficients
from jat_pipeline.artifacts.graph import StoredGraph
from jat_pipeline.artifacts.model import StoredModel
from jat_pipeline.artifacts.predictions import BASELINES, BaselineFacts, shown
from jat_pipeline.stages.boosting import fit_trees
from jat_pipeline.stages.derived import Derived, plain_inputs
from jat_pipeline.stages.hardware import shallow_conditions
from jat_pipeline.storage.folder import Folder
from jat_pipeline.storage.pieces import Receipt, make_piece

MODEL, TREES, FEATURES_ONLY, MAJORITY = "Model", "Boosted trees", "Features only", "Majority"
MEDIAN = "Median"
_MOST_CELLS, _MOST_NODES = 20_000_000, 100_000


def scored_nodes(graph: StoredGraph) -> tuple[str, np.ndarray]:
    """The test nodes, or failing those the validation or training ones; a sample if they are many."""
    split = next(name for name in ("test", "valid", "train") if len(graph.labelled(name)))
    return split, sample(graph.labelled(split), min(_MOST_NODES, _MOST_CELLS // graph.target.num_classes))


@dataclass(frozen=True)
class Baselines:
    """Each one's decisions for `scored_nodes`."""

    decisions: dict[str, Decisions]
    fitted_on: dict[str, int]

    @classmethod
    def fit(
        cls, model: StoredModel, graph: StoredGraph, coefficients: StoredCoefficients | None, with_trees: bool
    ) -> "Baselines":
        task, labels, (_, nodes) = model.task, graph.labels, scored_nodes(graph)
        train, valid, inputs = graph.labelled("train"), graph.labelled("valid"), plain_inputs(graph, model.settings)
        decisions, fitted_on = {}, {}
        if with_trees and graph.facts.classes <= MOST_CLASSES:
            trees, fitted_on[TREES], table = fit_trees(graph, coefficients, model.settings, task)
            some = sample(valid, len(nodes) + 10_000)
            threshold = task.choose_threshold(trees.probabilities(task, table, some), labels.values[some])
            if graph.is_inductive:
                table = trees.table(Derived(graph, coefficients), inputs)
            decisions[TREES] = task.decide(trees.probabilities(task, table, nodes), threshold)
        metric = model.manifest.facts.metric
        if fitted := baselines.features_only(task, inputs, labels.values, train, valid, nodes, metric):
            decisions[FEATURES_ONLY], fitted_on[FEATURES_ONLY] = fitted
        decisions[MEDIAN if task.target.scale else MAJORITY] = baselines.majority(task, labels.of(train), len(nodes))
        return cls(decisions, fitted_on)

    def to_bytes(self) -> bytes:
        arrays = {f"{name}/fitted_on": np.array(count) for name, count in self.fitted_on.items()}
        for name, made in self.decisions.items():
            arrays |= {f"{name}/{part}": np.array(value) for part, value in vars(made).items() if value is not None}
        return save(arrays)

    @classmethod
    def from_bytes(cls, data: bytes) -> "Baselines":
        arrays = load(data)
        names = [name for name in (TREES, FEATURES_ONLY, MAJORITY, MEDIAN) if f"{name}/predictions" in arrays]
        return cls(
            {name: Decisions(arrays[f"{name}/predictions"], arrays.get(f"{name}/scores")) for name in names},
            {name: int(arrays[f"{name}/fitted_on"]) for name in names if name in (TREES, FEATURES_ONLY)},
        )

    def beside(self, model: StoredModel, graph: StoredGraph, ours: Decisions) -> BaselineFacts:
        """`ours` are the model's decisions for the same nodes."""
        task, (split, nodes), metric = model.task, scored_nodes(graph), model.manifest.facts.metric
        labels = graph.labels.values[nodes]
        scores = {name: task.metrics(labels, made) for name, made in ({MODEL: ours} | self.decisions).items()}
        # The loss needs probabilities, and a ranking metric needs both classes.
        metric = next(name for name in (metric, *task.metric_names) if scores[MODEL].get(name) is not None)
        merits = {name: float(shown(merit(row, metric))) for name, row in scores.items()}
        winners = sorted((name for name in merits if merits[name] > merits[MODEL]), key=lambda name: -merits[name])
        return BaselineFacts(
            split=split, nodes=len(nodes), metric=metric, scores=scores, fitted_on=self.fitted_on, winners=winners
        )


@dataclass(frozen=True)
class BaselineJob:
    model: StoredModel
    graph: StoredGraph
    coefficients: StoredCoefficients | None
    work: Folder
    threads: int


def baseline_task(job: BaselineJob) -> Receipt:
    def make() -> tuple[dict[str, bytes], Receipt]:
        return {BASELINES: Baselines.fit(job.model, job.graph, job.coefficients, True).to_bytes()}, Receipt()

    with shallow_conditions(job.threads):
        return make_piece(job.work, "baselines", make)
