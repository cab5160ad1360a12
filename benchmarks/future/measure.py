"""Prints the tables of docs/future.md, and formula1's. Finished runs stay under --out, so a stopped one resumes."""

from pathlib import Path

import numpy as np

import jat_pipeline
from benchmarks.attributes.tasks import path
from benchmarks.commands import cases_and_cost
from benchmarks.future.formula1 import formula1
from benchmarks.future.generated import write_log
from benchmarks.future.honesty import SET_UPS
from benchmarks.future.tasks import SHOP, TASKS, Task
from benchmarks.markdown import table
from benchmarks.parts import print_parts
from jat.shallow.boosting import Rows
from jat.shallow.trees import fit_on_grid
from jat.tasks.blend import Blend
from jat_pipeline.artifacts.graph import StoredGraph
from jat_pipeline.model.setup import Setup
from jat_pipeline.runtime.matrices import as_dense
from jat_pipeline.settings.schema import Settings
from jat_pipeline.storage.folder import Folder

_CHURN = {"data.outcome": "count(*) = 0", "data.horizon": "30d"}


def _test_scores(task: Task, out: Path, seed: int, structure: str) -> dict[str, float]:
    """Returns the test score of the blend, and of each member alone."""
    graph = jat_pipeline.ingest(path(task.log), out / "graph", settings=task.settings)
    solved = jat_pipeline.solve(graph, out / "coefficients")
    settings = {"train.seed": seed, "model.structure": structure}
    model = jat_pipeline.train(graph, out / f"model-{structure}-{seed}", coefficients=solved, settings=settings)
    predicted = jat_pipeline.predict(model, graph, out / f"predictions-{structure}-{seed}", coefficients=solved)
    return {name: scores[task.metric] for name, scores in predicted.facts["baselines"]["scores"].items()}


def _without_neighbours(task: Task, out: Path) -> float:
    """The test score of jat's own calibrated trees on each case's histories alone."""
    graph = StoredGraph(Folder.at(out / "graph"))
    learner = Setup(graph, None, Settings()).task
    splits = graph.cases.train, graph.cases.valid, graph.labelled("test")
    train, valid, test = (Rows(as_dense(graph.features()[rows]), graph.labels.values[rows]) for rows in splits)
    forest = fit_on_grid(learner, train, valid, 800, small=graph.facts.traits.has_few_rare_cases)
    of_valid, of_test = ({"trees": forest.probabilities(learner, rows.x)} for rows in (valid, test))
    calibrated = Blend.fit(learner, of_valid, valid.labels, True).apply(learner, of_test)
    return learner.score(calibrated, test.labels, None)[task.metric] or 0.0


def accuracy(out: Path, seeds: int) -> str:
    rows = []
    for name, task in TASKS.items():
        runs = [_test_scores(task, out / name, seed, "all") for seed in range(seeds)]
        no_c = [_test_scores(task, out / name, seed, "without-c") for seed in range(seeds)]
        found = [[run[member] for run in runs] for member in ("Model", "Network", "Boosted trees")]
        found += [[run["Model"] for run in no_c], [_without_neighbours(task, out / name)]]
        found.append([task.trees_on_habits(seed) for seed in range(seeds)])
        scale = 1 if task.metric == "mae" else 100
        cells = [f"{scale * np.mean(each):.2f} ± {scale * np.std(each):.2f}" for each in found]
        rows.append([f"{name}, {task.metric}", *(cell.removesuffix(" ± 0.00") for cell in cells)])
    members = "jat", "Its network", "Its trees", "jat without C", "Its trees without neighbours"
    return table(["", *members, "Trees on recency, frequency and spend"], rows)


def honesty(out: Path, seeds: int) -> str:
    rows = [[name, *measure(out / measure.__name__)] for name, measure in SET_UPS.items()]
    return table(["Set-up", "Printed ROC AUC", "On the next period"], rows)


def scale(out: Path, seeds: int) -> str:
    out.mkdir(parents=True, exist_ok=True)
    rows = [["online_retail", *cases_and_cost(path(TASKS["churn"].log), out / "retail", SHOP | _CHURN)]]
    for events in (10**6, 10**7):
        if not (log := out / f"{events}.parquet").exists():
            write_log(log, events)
        rows.append([f"{events:,} generated events", *cases_and_cost(log, out / f"run-{events}", SHOP | _CHURN)])
    return table(["Log", "Cases", "The command", "ingest", "solve", "train", "predict", "Peak memory"], rows)


def main() -> None:
    print_parts([accuracy, honesty, scale, formula1], __doc__, Path("runs/future"))
