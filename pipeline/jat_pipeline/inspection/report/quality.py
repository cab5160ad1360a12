"""How good the predictions are: beside the baselines, by class and by degree."""

from typing import Any

import numpy as np
import pyarrow.compute as pc

from jat_pipeline.artifacts.graph import label_column
from jat_pipeline.artifacts.run import StoredRun
from jat_pipeline.inspection.report import baselines
from jat_pipeline.inspection.report.overview import MOST_CLASSES, degree_bins
from jat_pipeline.tables.cells import places_in

_MOST_CELLS, _MOST_NODES = 20_000_000, 100_000
_CONFUSION_CLASSES = 12


def _model_guess(run: StoredRun, nodes: np.ndarray) -> baselines.Guess:
    task, names = run.model.task, run.model.description["classes"]
    rows = run.predictions.table(["prediction", *["score"] * (task.positive is not None)]).take(nodes)
    cells, options = rows["prediction"].combine_chunks(), label_column(names, np.arange(len(names)))
    if not task.multilabel:
        return places_in(cells, options), None if task.positive is None else rows["score"].to_numpy()
    matrix = np.zeros((len(nodes), len(names)), np.int8)
    matrix[pc.list_parent_indices(cells).to_numpy(), places_in(cells.flatten(), options)] = 1
    return matrix, None


def quality(run: StoredRun) -> dict[str, Any]:
    """On the test nodes, or failing those the validation or training ones; on a sample if they are many."""
    graph, task = run.graph, run.model.task
    split = next(name for name in ("test", "valid", "train") if len(graph.labelled(name)))
    nodes = baselines.sample(graph.labelled(split), min(_MOST_NODES, _MOST_CELLS // task.num_classes))
    labels, guesses = graph.labels.values[nodes], {"Model": _model_guess(run, nodes)}
    fitted = baselines.features_only(run, nodes)
    if fitted:
        guesses["Features only"] = fitted[0]
    guesses["Majority"] = baselines.majority(run, len(nodes))
    right = {name: (guess[0] == labels).reshape(len(nodes), -1).all(1) for name, guess in guesses.items()}
    predictions, names = guesses["Model"][0], run.model.description["classes"]
    return {
        "split": split,
        "nodes": len(nodes),
        "is_sample": len(nodes) < len(graph.labelled(split)),
        "fitted_on": fitted and fitted[1],
        "scores": {name: task.metrics(labels, *guess) for name, guess in guesses.items()},
        "by_degree": [
            {"name": name, "nodes": int(inside.sum()), "accuracy": {k: v[inside].mean() for k, v in right.items()}}
            for name, inside in degree_bins(graph.topology().degrees()[nodes])
        ],
        "by_class": _by_class(names, labels, {name: guess[0] for name, guess in guesses.items()}),
        "confusion": None if task.multilabel else _confusion(names, labels, predictions),
    }


def _by_class(names: list[Any], labels: np.ndarray, guesses: dict[str, np.ndarray]) -> list[dict[str, Any]]:
    def counts(values: np.ndarray) -> np.ndarray:
        return values.sum(0) if values.ndim == 2 else np.bincount(values, minlength=len(names))

    hits = {
        name: counts(guess & labels if labels.ndim == 2 else labels[guess == labels]) for name, guess in guesses.items()
    }
    sizes, said = counts(labels), {name: counts(guess) for name, guess in guesses.items()}
    return [
        {
            "name": names[k],
            "nodes": int(sizes[k]),
            "precision": hits["Model"][k] / said["Model"][k] if said["Model"][k] else None,
            "recall": hits["Model"][k] / sizes[k],
            "f1": {name: 2 * hits[name][k] / (sizes[k] + said[name][k]) for name in guesses},
        }
        for k in np.argsort(-sizes, kind="stable")[:MOST_CLASSES]
        if sizes[k]
    ]


def _confusion(names: list[Any], labels: np.ndarray, predictions: np.ndarray) -> dict[str, Any]:
    """The largest classes, with all the others as one."""
    shown = np.argsort(-np.bincount(labels, minlength=len(names)), kind="stable")[:_CONFUSION_CLASSES]
    places, size = np.full(len(names), len(shown)), len(shown) + (len(shown) < len(names))
    places[shown] = np.arange(len(shown))
    matrix = np.bincount(places[labels] * size + places[predictions], minlength=size**2).reshape(size, size)
    return {"names": [*(names[k] for k in shown), "(all others)"][:size], "rows": matrix.tolist()}
