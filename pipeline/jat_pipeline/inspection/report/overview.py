"""The graph, its C and the training run, in figures of bounded size."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from jat_pipeline.artifacts.model import StoredModel
from jat_pipeline.artifacts.run import StoredRun

MOST_CLASSES = 25
_MOST_EDGES, _MOST_POINTS = 300_000, 300


def degree_bins(degrees: np.ndarray) -> Iterator[tuple[str, np.ndarray]]:
    """(name, mask) for 0, 1, 2-3, 4-7 and so on, without the empty ones."""
    bins = np.frexp(degrees)[1]
    for number in np.flatnonzero(np.bincount(bins)):
        yield str(number) if number < 2 else f"{2 ** (number - 1):,}\u2013{2**number - 1:,}", bins == number


def distributions(run: StoredRun) -> dict[str, Any]:
    labels = run.graph.labels
    values = labels.values[labels.present]
    sizes = values.sum(0) if values.ndim == 2 else np.bincount(values, minlength=len(labels.names))
    order = np.argsort(-sizes, kind="stable")
    classes = [(labels.names[k], int(sizes[k])) for k in order[:MOST_CLASSES]]
    if len(rest := order[MOST_CLASSES:]):
        classes.append((f"({len(rest):,} others)", int(sizes[rest].sum())))
    degrees = [(name, int(inside.sum())) for name, inside in degree_bins(run.graph.topology().degrees())]
    return {"degrees": degrees, "classes": classes}


def separation(run: StoredRun) -> dict[str, Any] | None:
    """Whether the solved C is higher on edges whose ends share a label. None if that cannot be told."""
    graph, labels = run.graph.topology(), run.graph.labels
    if run.coefficients is None or not graph.num_edges:
        return None
    most = _MOST_EDGES // (len(labels.names) // 50 + 1 if labels.values.ndim == 2 else 1)
    entries = np.arange(0, len(graph.indices), -(-len(graph.indices) // most))
    ends = np.searchsorted(graph.indptr, entries, "right") - 1, graph.indices[entries]
    known = labels.present[ends[0]] & labels.present[ends[1]]
    first, second = (labels.values[end[known]] for end in ends)
    same = (first & second).any(1) if first.ndim == 2 else first == second
    if same.all() or not same.any():
        return None
    c = run.coefficients.aligned(graph)[entries[known]]
    _, groups, sizes = np.unique(c, return_inverse=True, return_counts=True)
    ranks = (np.cumsum(sizes) - (sizes - 1) / 2)[groups]  # Ties share their mean rank.
    return {
        "edges": len(c),
        "homophily": same.mean(),
        "auc": (ranks[same].mean() - (same.sum() + 1) / 2) / (~same).sum(),
        "kinds": {
            name: {"mean": c[kind].mean(), "nonzero": (c[kind] != 0).mean()}
            for name, kind in (("Same label", same), ("Different labels", ~same))
        },
    }


def balance(model: StoredModel) -> list[tuple[str, float]]:
    """r_f of Eq. 6 for each layer that has a gate."""
    gates = {name: value for name, value in model.weights().items() if name.endswith(".gate")}
    layers = model.settings.model.layers or 0
    names = {f"convs.{n}.gate": f"Layer {n + 1}" for n in range(layers)} | {"attend.gate": "Every hop"}
    return [
        (title, float(0.5 + np.tanh((gates[name][0] - gates[name][1]) / 2) / 2))
        for name, title in names.items()
        if name in gates
    ]


def curve(model: StoredModel, columns: dict[str, str]) -> dict[str, Any] | None:
    """History columns as lines in a box of 100 by 100, with y downwards."""
    history, best = model.history(), model.facts["best_epoch"]
    count = len(history)
    rows = np.union1d(np.linspace(0, count - 1, min(count, _MOST_POINTS)).round().astype(int), [best - 1])
    series = {title: np.array(history[name].to_pylist(), float)[rows] for title, name in columns.items()}
    series = {title: values for title, values in series.items() if np.isfinite(values).all()}
    if not series:
        return None
    low, high = min(map(np.min, series.values())), max(map(np.max, series.values()))
    across = 100 * rows / max(count - 1, 1)
    lines = {
        title: " ".join(
            f"{x:.1f},{y:.1f}" for x, y in zip(across, 100 * (high - values) / (high - low or 1), strict=True)
        )
        for title, values in series.items()
    }
    return {"lines": lines, "low": low, "high": high, "epochs": count, "kept": 100 * (best - 1) / max(count - 1, 1)}
