"""Run what is not yet finished, then print the tables. Stop it at any time. After a change of code, use a new --out."""

import argparse
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.metrics import brier_score_loss, roc_auc_score

import jat_pipeline
from benchmarks.attributes import tasks
from benchmarks.attributes.tasks import Task
from benchmarks.markdown import table
from benchmarks.scores.retail import shop_at
from jat_pipeline.runtime import progress

TASKS: dict[str, Callable[[str, int], Task]] = {
    "churn": lambda cut, run: shop_at(cut).task("churn", False, run),
    "churn-habits": lambda cut, run: shop_at(cut).task("churn", True, run),
    "bitcoin_otc": lambda cut, run: tasks.bitcoin(run),
    "tolokers": lambda cut, run: Task(tasks.path("tolokers/tolokers.npz"), {"data.split_index": run}),
    "spend": lambda cut, run: shop_at(cut).task("spend", False, run),
    "spend-habits": lambda cut, run: shop_at(cut).task("spend", True, run),
}


def of_classes(nodes: pd.DataFrame, positive: object) -> dict[str, float]:
    """The constant is the test nodes' own rate, which is the best constant there is."""
    test = nodes[nodes.split == "test"]
    truth = test.label == positive
    return {
        "rate": truth.mean(),
        "mean score": test.score.mean(),
        "gap": abs(test.score.mean() - truth.mean()),
        "Brier": brier_score_loss(truth, test.score),
        "a constant's": truth.var(ddof=0),
        "ROC AUC": float(roc_auc_score(truth, test.score)),
    }


def of_numbers(nodes: pd.DataFrame) -> dict[str, float]:
    test = nodes[nodes.split == "test"]
    return {
        "real total": test.label.sum(),
        "expected total": test.expected.sum(),
        "expected over real": test.expected.sum() / test.label.sum(),
        "prediction over real": test.prediction.sum() / test.label.sum(),
        "covered": test.label.between(test.low, test.high).mean(),
        "MAE": (test.label - test.prediction).abs().mean(),
    }


def measure(name: str, cut: str, run: int, out: Path) -> dict[str, float]:
    task = TASKS[name](cut, run)
    result = jat_pipeline.run(task.edges, out / name / str(run), settings=task.settings)
    nodes = result.predictions.table().to_pandas().dropna(subset="label")
    if name.startswith("spend"):
        return of_numbers(nodes)
    scores = result.predictions.facts["baselines"]["scores"]
    found = of_classes(nodes, result.graph.facts["positive_label"])
    found |= {title.lower(): scores[title]["roc_auc"] for title in ("Network", "Boosted trees") if title in scores}
    return found | ({"trees on habits": shop_at(cut).trees_on_habits(nodes)} if name.startswith("churn") else {})


def main(words: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.scores", description=__doc__)
    parser.add_argument("--out", type=Path, default=Path("runs/scores"))
    parser.add_argument("--tasks", nargs="+", choices=TASKS, default=list(TASKS))
    parser.add_argument("--runs", type=int, default=5)
    parser.add_argument("--cut", default="2011-07-01", help="to try out a change, use another date than is reported")
    given = parser.parse_args(words)
    progress.verbosity = 0
    for name in given.tasks:
        rows = [measure(name, given.cut, run, given.out / given.cut) for run in range(given.runs)]
        means = {title: float(np.mean([row[title] for row in rows])) for title in rows[0]}
        titled = {str(run): row for run, row in enumerate(rows)} | {"mean": means}
        lines = [[title, *(f"{value:,.4f}" for value in row.values())] for title, row in titled.items()]
        print(table([name, *means], lines), end="\n\n", flush=True)
