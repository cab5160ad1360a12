"""What a model is measured against on its own graph: its members alone, and simpler models."""

from dataclasses import dataclass, field

import numpy as np
from safetensors.numpy import load, save

from jat.shallow import baselines
from jat.shallow.trees import MOST_CLASSES
from jat.tasks.intervals import Estimate
from jat.tasks.splits import sample
from jat.tasks.task import LOWER_IS_BETTER, Decisions
from jat_pipeline.artifacts import model as stored
from jat_pipeline.artifacts.predictions import BASELINES, MODEL, NETWORK, BaselineFacts
from jat_pipeline.artifacts.scored_graph import ScoredGraph
from jat_pipeline.model.hardware import shallow_conditions
from jat_pipeline.model.setup import SavedSetup
from jat_pipeline.model.trees import fit_trees, saved_trees
from jat_pipeline.prediction.job import PredictJob
from jat_pipeline.prediction.passes import RowFiles, first_row, read_rows_of
from jat_pipeline.storage.bundle import under
from jat_pipeline.storage.pieces import Receipt, make_piece

TREES = "Boosted trees"
FEATURES_ONLY = "Features only"
MAJORITY = "Majority"
MEDIAN = "Median"
_MOST_CELLS = 20_000_000
_MOST_NODES = 100_000


def scored_nodes(graph: ScoredGraph) -> tuple[str, np.ndarray]:
    """Returns the test split, or else the validation or training one, and its nodes or a sample of them."""
    split = next(name for name in ("test", "valid", "train") if len(graph.labelled(name)))
    return split, sample(graph.labelled(split), min(_MOST_NODES, _MOST_CELLS // graph.target.num_classes))


@dataclass(frozen=True)
class Baselines:
    """Each baseline's decisions for `scored_nodes`."""

    decisions: dict[str, Decisions] = field(default_factory=dict)
    fitted_on: dict[str, int] = field(default_factory=dict)

    def add_simplest(self, graph: ScoredGraph) -> None:
        """Adds the two that read no graph."""
        model = graph.model
        labels = graph.labels
        train = graph.cases.train
        valid = graph.cases.valid
        _, nodes = scored_nodes(graph)
        inputs = SavedSetup.of(graph, model.lead).plain_inputs()
        metric = model.manifest.facts.metric
        rival_loss = model.manifest.facts.valid.get("loss")
        fitted = baselines.features_only(model.task, inputs, labels.values, train, valid, nodes, metric, rival_loss)
        if fitted:
            self.decisions[FEATURES_ONLY], self.fitted_on[FEATURES_ONLY] = fitted
        name = MEDIAN if model.task.target.scale else MAJORITY
        self.decisions[name] = baselines.majority(model.task, labels.of(train), labels.values[nodes])

    def add_members(self, job: PredictJob, outputs: dict[str, RowFiles], fitted_on: int) -> None:
        """Adds the model's heaviest network and its trees. `outputs` are of the members that ran over all nodes."""
        model = job.graph.model
        _, nodes = scored_nodes(job.graph)
        for title, name in ((NETWORK, model.lead), (TREES, stored.TREES)):
            if name in outputs:
                found = read_rows_of(job.work, outputs[name], nodes - first_row(job.graph))
            else:  # The trees have no weight.
                trees, table = saved_trees(job.graph)
                found = trees.probabilities(model.task, table, nodes)
            probabilities = model.description.blend.alone(model.task, name, found)
            threshold = model.members[name].threshold
            self.decisions[title] = model.task.decide_against(probabilities, threshold, job.graph.labels.values[nodes])
        self.fitted_on[TREES] = fitted_on

    def add_fresh_trees(self, graph: ScoredGraph) -> None:
        """They read the structure even if the model does not."""
        task = graph.model.task
        labels = graph.labels.values
        _, nodes = scored_nodes(graph)
        setup = SavedSetup(graph, graph.coefficients, graph.model.settings.but({"model.structure": "all"}))
        trees, self.fitted_on[TREES], table = fit_trees(setup)
        some = sample(graph.cases.valid, len(nodes) + 10_000)
        threshold = task.choose_threshold(trees.probabilities(task, table, some), labels[some])
        self.decisions[TREES] = task.decide_against(trees.probabilities(task, table, nodes), threshold, labels[nodes])

    def to_bytes(self) -> bytes:
        arrays = {f"{name}/fitted_on": np.array(count) for name, count in self.fitted_on.items()}
        for name, made in self.decisions.items():
            arrays |= {f"{name}/{part}": np.array(value) for part, value in vars(made).items() if value is not None}
        return save(arrays)

    @classmethod
    def from_bytes(cls, data: bytes) -> "Baselines":
        arrays = load(data)
        found = cls()
        for name in (NETWORK, TREES, FEATURES_ONLY, MAJORITY, MEDIAN):
            own = under(f"{name}/", arrays)
            if "fitted_on" in own:
                found.fitted_on[name] = int(own.pop("fitted_on"))
            if own:
                found.decisions[name] = Decisions(**own)
        return found

    def beside(self, graph: ScoredGraph, ours: Decisions) -> BaselineFacts:
        """`ours` are the model's decisions for the same nodes."""
        task = graph.model.task
        split, nodes = scored_nodes(graph)
        labels = graph.labels.values[nodes]
        decisions = {MODEL: ours} | self.decisions
        scores = {name: task.metrics(labels, made) for name, made in decisions.items()}
        # The loss needs probabilities, and a ranking metric needs both classes.
        candidates = graph.model.manifest.facts.metric, *task.metric_names
        metric = next(name for name in candidates if scores[MODEL].get(name) is not None)
        estimates = {name: Estimate.of(task, metric, labels, made) for name, made in decisions.items()}
        gaps = {name: estimates[name] - estimates[MODEL] for name in self.decisions}
        level = [name for name, gap in gaps.items() if abs(gap.value) <= gap.margin]
        leads = {name: -gap.value if metric in LOWER_IS_BETTER else gap.value for name, gap in gaps.items()}
        winners = [
            name for name in sorted(leads, key=lambda name: -leads[name]) if leads[name] > 0 and name not in level
        ]
        return BaselineFacts(
            split=split,
            nodes=len(nodes),
            metric=metric,
            scores=scores,
            fitted_on=self.fitted_on,
            winners=winners,
            intervals={name: estimate.interval(metric, len(nodes)) for name, estimate in estimates.items()},
            level=level,
        )


def baseline_task(job: PredictJob, outputs: dict[str, RowFiles]) -> Receipt:
    def make() -> tuple[dict[str, bytes], Receipt]:
        found = Baselines()
        trees = job.graph.model.members.get(stored.TREES)
        if trees and trees.fitted_on:
            found.add_members(job, outputs, trees.fitted_on)
        elif job.graph.facts.classes <= MOST_CLASSES:
            found.add_fresh_trees(job.graph)
        found.add_simplest(job.graph)
        return {BASELINES: found.to_bytes()}, Receipt()

    with shallow_conditions(job.threads):
        return make_piece(job.work, "baselines", make)
