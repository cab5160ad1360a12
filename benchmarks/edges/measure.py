"""Prints the tables of docs/edges.md. Finished runs stay under --out, so a stopped one resumes."""

from collections import defaultdict
from pathlib import Path

import numpy as np

import jat_pipeline
from benchmarks.attributes.tasks import path
from benchmarks.commands import cases_and_cost
from benchmarks.edges.peer import trees_on_counts
from benchmarks.edges.tasks import CARDS, PAYMENTS, TASKS, copies_of_the_payments
from benchmarks.markdown import table
from benchmarks.parts import print_parts

_COLUMNS = {
    "Model": "The blend",
    "Network": "The network alone",
    "Boosted trees": "The trees alone",
    "Features only": "A linear model of the same inputs",
    "peer": "Trees on the ends' counts",
}


def accuracy(out: Path, seeds: int) -> str:
    """A seed changes the network's training and, where that is random, the split."""
    rows = []
    for name, task in TASKS.items():
        edges = task.edges()
        found = defaultdict(list)
        for seed in range(seeds):
            settings = task.settings | {"train.seed": seed, "data.split_seed": seed}
            predictions = jat_pipeline.run(edges, out / f"{name}-{seed}", settings=settings).predictions
            for member, scores in predictions.facts["baselines"]["scores"].items():
                found[member].append((scores["roc_auc"], scores["average_precision"]))
            if "time" not in predictions.table().column_names:
                found["peer"].append(trees_on_counts(predictions.table().to_pandas()))
        rows.append([name, *(_in_words(found[member]) for member in _COLUMNS)])
    return table(["ROC AUC / average precision", *_COLUMNS.values()], rows)


def _in_words(scores: list[tuple[float, float]]) -> str:
    return " / ".join(f"{100 * np.mean(each):.2f} ± {100 * np.std(each):.2f}" for each in zip(*scores, strict=True))


def scale(out: Path, seeds: int) -> str:
    out.mkdir(parents=True, exist_ok=True)
    if not (copies := out / "ten-copies.csv.gz").exists():
        copies_of_the_payments(10).to_csv(out / "unfinished.csv.gz", index=False)
        (out / "unfinished.csv.gz").rename(copies)
    sources = {"card_fraud": path(PAYMENTS), "Ten copies of it": copies}
    rows = [[name, *cases_and_cost(file, out / f"run-{n}", CARDS)] for n, (name, file) in enumerate(sources.items())]
    return table(["Payments", "Cases", "The command", "ingest", "solve", "train", "predict", "Peak memory"], rows)


def main() -> None:
    print_parts([accuracy, scale], __doc__, Path("runs/edges"))
