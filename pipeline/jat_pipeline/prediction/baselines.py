"""What a model is measured against on its own graph: its members alone, and simpler models."""

from dataclasses import dataclass

import numpy as np
from safetensors.numpy import load, save

from jat.shallow import baselines
from jat.shallow.trees import MOST_CLASSES
from jat.tasks.blend import Outputs
from jat.tasks.intervals import Estimate
from jat.tasks.splits import sample
from jat.tasks.task import LOWER_IS_BETTER, Decisions
from jat_pipeline.artifacts import model as stored
from jat_pipeline.artifacts.coefficients import StoredCoefficients
from jat_pipeline.artifacts.graph import StoredGraph
from jat_pipeline.artifacts.model import StoredModel
from jat_pipeline.artifacts.predictions import BASELINES, MODEL, NETWORK, BaselineFacts
from jat_pipeline.model.boosting import fit_trees, saved_trees
from jat_pipeline.model.derived import Derived, plain_inputs
from jat_pipeline.model.hardware import shallow_conditions
from jat_pipeline.prediction.passes import RowFiles, read_rows_of
from jat_pipeline.storage.folder import Folder
from jat_pipeline.storage.pieces import Receipt, make_piece

TREES, FEATURES_ONLY, MAJORITY, MEDIAN = "Boosted trees", "Features only", "Majority", "Median"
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
    def simplest(cls, model: StoredModel, graph: StoredGraph) -> "Baselines":
        """The two that read no graph."""
        task, labels, (_, nodes) = model.task, graph.labels, scored_nodes(graph)
        train, valid, inputs = graph.labelled("train"), graph.labelled("valid"), plain_inputs(graph, model.settings)
        decisions, fitted_on, metric = {}, {}, model.manifest.facts.metric
        if fitted := baselines.features_only(task, inputs, labels.values, train, valid, nodes, metric):
            decisions[FEATURES_ONLY], fitted_on[FEATURES_ONLY] = fitted
        usual = baselines.majority(task, labels.of(train), labels.values[nodes])
        return cls(decisions | {MEDIAN if task.target.scale else MAJORITY: usual}, fitted_on)

    @classmethod
    def members(cls, model: StoredModel, graph: StoredGraph, outputs: Outputs) -> "Baselines":
        """The model's heaviest network and its trees, from their `outputs` for those nodes."""
        task, labels = model.task, graph.labels.values[scored_nodes(graph)[1]]
        members, decisions = {member.name: member for member in model.members}, {}
        for title, name in ((NETWORK, model.lead), (TREES, stored.TREES)):
            probabilities = model.blend.alone(task, name, outputs[name])
            decisions[title] = task.decide_against(probabilities, members[name].threshold, labels)
        return cls(decisions, {TREES: members[stored.TREES].fitted_on or 0})

    @classmethod
    def fresh_trees(
        cls, model: StoredModel, graph: StoredGraph, coefficients: StoredCoefficients | None
    ) -> "Baselines":
        """For a model that has none of its own."""
        if graph.facts.classes > MOST_CLASSES:
            return cls({}, {})
        task, labels, (_, nodes) = model.task, graph.labels.values, scored_nodes(graph)
        trees, fitted_on, table = fit_trees(graph, coefficients, model.settings, task)
        some = sample(graph.labelled("valid"), len(nodes) + 10_000)
        threshold = task.choose_threshold(trees.probabilities(task, table, some), labels[some])
        if graph.is_inductive:
            table = trees.table(Derived(graph, coefficients), plain_inputs(graph, model.settings))
        decisions = task.decide_against(trees.probabilities(task, table, nodes), threshold, labels[nodes])
        return cls({TREES: decisions}, {TREES: fitted_on})

    def __or__(self, other: "Baselines") -> "Baselines":
        return Baselines(self.decisions | other.decisions, self.fitted_on | other.fitted_on)

    def to_bytes(self) -> bytes:
        arrays = {f"{name}/fitted_on": np.array(count) for name, count in self.fitted_on.items()}
        for name, made in self.decisions.items():
            arrays |= {f"{name}/{part}": np.array(value) for part, value in vars(made).items() if value is not None}
        return save(arrays)

    @classmethod
    def from_bytes(cls, data: bytes) -> "Baselines":
        arrays = load(data)
        names = [name for name in (NETWORK, TREES, FEATURES_ONLY, MAJORITY, MEDIAN) if f"{name}/predictions" in arrays]
        return cls(
            {
                name: Decisions(
                    arrays[f"{name}/predictions"], arrays.get(f"{name}/scores"), arrays.get(f"{name}/errors")
                )
                for name in names
            },
            {name: int(arrays[f"{name}/fitted_on"]) for name in names if name in (TREES, FEATURES_ONLY)},
        )

    def beside(self, model: StoredModel, graph: StoredGraph, ours: Decisions) -> BaselineFacts:
        """`ours` are the model's decisions for the same nodes."""
        task, (split, nodes), metric = model.task, scored_nodes(graph), model.manifest.facts.metric
        labels, decisions = graph.labels.values[nodes], {MODEL: ours} | self.decisions
        scores = {name: task.metrics(labels, made) for name, made in decisions.items()}
        # The loss needs probabilities, and a ranking metric needs both classes.
        metric = next(name for name in (metric, *task.metric_names) if scores[MODEL].get(name) is not None)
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


@dataclass(frozen=True)
class BaselineJob:
    model: StoredModel
    graph: StoredGraph
    coefficients: StoredCoefficients | None
    work: Folder
    threads: int
    outputs: dict[str, RowFiles]  # By member, for those that have been run over all nodes.


def baseline_task(job: BaselineJob) -> Receipt:
    def make() -> tuple[dict[str, bytes], Receipt]:
        return {BASELINES: (_with_trees(job) | Baselines.simplest(job.model, job.graph)).to_bytes()}, Receipt()

    with shallow_conditions(job.threads):
        return make_piece(job.work, "baselines", make)


def _with_trees(job: BaselineJob) -> Baselines:
    model, graph, (_, nodes) = job.model, job.graph, scored_nodes(job.graph)
    if not any(member.fitted_on for member in model.members):
        return Baselines.fresh_trees(model, graph, job.coefficients)
    wanted = [name for name in (model.lead, stored.TREES) if name in job.outputs]
    outputs = {name: read_rows_of(job.work, job.outputs[name], nodes) for name in wanted}
    if stored.TREES not in outputs:  # They have no weight.
        trees, table = saved_trees(model, graph, job.coefficients)
        outputs[stored.TREES] = trees.probabilities(model.task, table, nodes)
    return Baselines.members(model, graph, outputs)
