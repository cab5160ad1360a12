"""The table's rows. Each takes one graph's folder and the number of the run, and gives a `Score`."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import torch

import jat_pipeline
from benchmarks.defaults.gat import Gat
from benchmarks.defaults.graphs import Case
from jat.inference.evaluation import Evaluation
from jat.training.trainer import Trainer
from jat_pipeline.artifacts.coefficients import StoredCoefficients
from jat_pipeline.artifacts.graph import StoredGraph
from jat_pipeline.model.hardware import network_conditions
from jat_pipeline.model.networks import build_trainer
from jat_pipeline.model.setup import Setup
from jat_pipeline.model.trees import fit_trees
from jat_pipeline.settings.choices import Choices
from jat_pipeline.settings.schema import Values
from jat_pipeline.storage.folder import Folder
from jat_pipeline.storage.records import Record
from jat_pipeline.training.plan import Plan
from jat_pipeline.training.surveying import make_survey

_GAT_GRID = ((2, 0.5), (4, 0.2), (4, 0.5))  # Layers and dropout.
_LARGE_GAT_GRID = ((2, 0.1), (2, 0.3))


class Score(Record):
    valid: float
    test: float


@dataclass(frozen=True)
class Run:
    case: Case
    folder: Path  # The graph's.
    number: int

    @property
    def place(self) -> Path:
        return self.folder / str(self.number)

    def stages(self) -> tuple[StoredGraph, StoredCoefficients]:
        """C is the same for every split, and the graph for every seed."""
        number = 0 if self.case.varied == "train.seed" else self.number
        graph = jat_pipeline.ingest(
            self.case.path(), self.folder / f"graph{number}", settings=self.case.settings(number)
        )
        solved = jat_pipeline.solve(graph, self.folder / "coefficients")
        return StoredGraph(Folder.at(graph)), StoredCoefficients(Folder.at(solved))

    def choices(self, values: Values) -> Values:
        return values | {
            "cluster.cpus_per_worker": 1,
            "train.seed": self.case.settings(self.number).get("train.seed", 0),
        }

    def recorded(self, name: str, measure: Callable[[], Score]) -> Score:
        if (score := Folder.at(self.place).read_json(f"{name}.json", Score)) is None:
            Folder.at(self.place).write_json(f"{name}.json", score := measure())
        return score


def pipeline(name: str, preset: str, values: Values, run: Run) -> Score:
    graph, coefficients = (stage.folder.location for stage in run.stages())
    settings = run.choices(values | {"predict.baselines": False})
    model = jat_pipeline.train(
        graph, run.place / name / "model", coefficients=coefficients, preset=preset, settings=settings
    )
    metrics = jat_pipeline.predict(
        model, graph, run.place / name / "predictions", coefficients=coefficients, settings=settings
    ).metrics
    return Score.model_validate({split: metrics[split][model.facts["metric"]] for split in ("valid", "test")})


def trees(with_structure: bool, run: Run) -> Score:
    """The baseline of the terminal summary, without direction."""
    graph, coefficients = run.stages()
    settings = Plan.of(graph, coefficients, Choices(values=_UNDIRECTED)).settings()
    setup = Setup(graph, coefficients, settings.but({"model.structure": "all" if with_structure else "none"}))
    task, labels, threshold, scores = setup.task, graph.labels.values, None, {}
    with network_conditions(1):
        fitted, _, table = fit_trees(setup)
        for split in ("valid", "test"):
            probabilities = fitted.probabilities(task, table, nodes := graph.labelled(split))
            threshold = task.choose_threshold(probabilities, labels[nodes]) if split == "valid" else threshold
            scores[split] = task.score(probabilities, labels[nodes], threshold)[str(settings.train.metric)]
    return Score.model_validate(scores)


def tuned_gat(with_structure: bool, run: Run) -> Score:
    """Its depth and dropout are chosen on the first run's validation nodes, without structure."""

    def measured(run: Run, structure: bool, layers: int, dropout: float) -> Score:
        name = f"gat-{layers}-{dropout}" + "-structure" * structure
        return run.recorded(name, partial(_gat, run, structure, layers, dropout))

    grid = _LARGE_GAT_GRID if run.stages()[0].facts.traits.is_large else _GAT_GRID
    best = max(grid, key=lambda point: measured(replace(run, number=0), False, *point).valid)
    return measured(run, with_structure, *best)


def _gat(run: Run, with_structure: bool, layers: int, dropout: float) -> Score:
    """With structure, it reads the node structure as further features."""
    graph, coefficients = run.stages()
    values: Values = {
        "model.blocks": layers,
        "model.label_inputs": False,
        "model.eigenvectors": False,
        "model.bins": False,
        "model.edges": False,
        "train.stop_on": "metric",
    }
    settings = Plan.of(graph, coefficients, Choices(values=run.choices(values))).settings()
    with network_conditions(1):
        survey = make_survey(Setup(graph, coefficients, settings))
        plain = replace(settings.model, structure="none", feature_weight=1.0)
        settings = survey.settled(settings if with_structure else replace(settings, model=plain))
        ours = build_trainer(Setup(graph, coefficients, settings, survey))
        data, model, test = ours.data, settings.model, graph.labelled("test")
        torch.manual_seed(settings.train.seed)
        network = Gat(data.inputs.width, model.hidden or 1, graph.facts.classes, layers, model.heads or 1, dropout)
        trainer = Trainer(network, data, ours.hyper, Evaluation)
        while not trainer.finished:
            trainer.run_epoch()
        trainer.objective.load_state_dict(trainer.best_weights)
        probabilities = data.task.probabilities(Evaluation(network, trainer.batches.loader, test).logits())
    best, metric = trainer.history.best, ours.hyper.metric
    found = data.task.score(probabilities, data.labels[test], best.threshold)
    return Score.model_validate({"valid": best.valid[metric], "test": found[metric]})


# As the GAT is: not blended, not calibrated, and at the epoch that the metric chose.
NETWORK_ALONE: Values = {"model.trees": False, "train.calibrate": False, "train.stop_on": "metric"}
# The peers read no direction, so neither do the rows that take structure away.
_UNDIRECTED: Values = {"model.edges": False}
_ABLATED = NETWORK_ALONE | _UNDIRECTED
MODELS: dict[str, tuple[str, Callable[[Run], Score]]] = {
    "default": ("Default", partial(pipeline, "default", "default", {})),
    "network": ("Its network alone", partial(pipeline, "network", "default", NETWORK_ALONE)),
    "undirected": ("... without direction", partial(pipeline, "undirected", "default", _ABLATED)),
    "no-c": ("... or C", partial(pipeline, "no-c", "default", _ABLATED | {"model.structure": "without-c"})),
    "no-structure": (
        "... or any structure",
        partial(pipeline, "no-structure", "default", _ABLATED | {"model.structure": "none"}),
    ),
    "best": ("`--preset best`", partial(pipeline, "best", "best", {})),
    "best-undirected": ("... without direction", partial(pipeline, "best-undirected", "best", _UNDIRECTED)),
    "best-no-structure": (
        "... or any structure",
        partial(pipeline, "best-no-structure", "best", _UNDIRECTED | {"model.structure": "none"}),
    ),
    "trees": ("Boosted trees", partial(trees, True)),
    "trees-no-structure": ("... without structure", partial(trees, False)),
    "gat": ("Tuned PyG GAT", partial(tuned_gat, False)),
    "gat-structure": ("... with node structure", partial(tuned_gat, True)),
    "shallow": (
        "`--model.attention implicit`",
        partial(pipeline, "shallow", "default", NETWORK_ALONE | {"model.attention": "implicit"}),
    ),
}
