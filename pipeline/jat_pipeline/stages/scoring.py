"""From probabilities to rows in the user's own names, and to metrics."""

from typing import Any

import numpy as np
import pyarrow as pa

from jat_pipeline.artifacts.graph import StoredGraph, label_column, split_column
from jat_pipeline.artifacts.model import StoredModel
from jat_pipeline.errors import listed
from jat_pipeline.sources.source import SPLITS
from jat_pipeline.storage.encoding import as_lists


def decide(model: StoredModel, probabilities: np.ndarray) -> dict[str, np.ndarray]:
    """All that metrics need: `predictions`, and `scores` for two classes."""
    task = model.task
    decisions = {"predictions": task.decide(probabilities, model.description["threshold"])}
    return decisions | ({} if task.positive is None else {"scores": probabilities[:, task.positive].copy()})


def prediction_table(
    model: StoredModel,
    graph: StoredGraph,
    nodes: slice,
    probabilities: np.ndarray,
    decisions: dict[str, np.ndarray],
    with_probabilities: bool,
    embeddings: np.ndarray | None,
) -> pa.Table:
    names, predictions = model.description["classes"], decisions["predictions"]
    if model.task.multilabel:
        offsets = np.concatenate([[0], np.cumsum(predictions.sum(1))]).astype(np.int32)
        confidence = pa.ListArray.from_arrays(offsets, probabilities[predictions == 1])
    else:
        confidence = np.take_along_axis(probabilities, predictions[:, None], 1)[:, 0]
    predicted = label_column(names, predictions)
    labels = graph.labels
    columns = {
        "id": graph.ids[nodes],
        "prediction": predicted,
        "confidence": confidence,
        "label": label_column(labels.names, labels.values[nodes])
        if labels.names
        else pa.nulls(len(predicted), predicted.type),
        "split": split_column(graph.split[nodes]),
        "score": decisions.get("scores"),
        "probabilities": as_lists(probabilities) if with_probabilities else None,
        "embedding": None if embeddings is None else as_lists(embeddings),
    }
    return pa.table({name: column for name, column in columns.items() if column is not None})


def labels_for(model: StoredModel, graph: StoredGraph) -> tuple[np.ndarray, list[Any]]:
    """The graph's labels in the model's class numbers, and the classes that the model lacks, which come after."""
    theirs, ours = (graph.labels, {str(name): number for number, name in enumerate(model.description["classes"])})
    unknown = [name for name in theirs.names if str(name) not in ours]
    ours |= {str(name): len(ours) + number for number, name in enumerate(unknown)}
    numbers = np.array([*(ours[str(name)] for name in theirs.names), -1])
    if theirs.values.ndim == 1 and not model.task.multilabel:
        return numbers[theirs.values], unknown
    matrix = np.zeros((graph.num_nodes, len(ours) + 1), np.int8)
    if theirs.values.ndim == 1:
        matrix[np.arange(graph.num_nodes), numbers[theirs.values]] = 1
    else:
        matrix[:, numbers[:-1]] = theirs.values
    matrix[~theirs.present] = -1
    return matrix[:, :-1], unknown


def score(model: StoredModel, graph: StoredGraph, decisions: dict[str, np.ndarray]) -> tuple[dict[str, Any], list[str]]:
    """(metrics by split, notes). Nodes without a label count nowhere."""
    task, (labels, unknown) = model.task, labels_for(model, graph)
    predictions, scores, present = decisions["predictions"], decisions.get("scores"), graph.labels.present
    notes = [f"The model never saw the class {listed(unknown)}; those labels count as misses."] if unknown else []
    if labels.ndim != predictions.ndim:
        notes.append("These nodes have several labels and the model predicts one, so nothing was scored.")
        labels, present = np.zeros_like(predictions), np.zeros_like(present)
    elif task.multilabel:
        predictions = np.pad(predictions, ((0, 0), (0, len(unknown))))
    masks = {name: present & (graph.split == number) for number, name in enumerate(SPLITS)} | {"all": present}
    return {
        name: task.metrics(labels[mask], predictions[mask], None if scores is None else scores[mask])
        | {"nodes": int(mask.sum())}
        for name, mask in masks.items()
    }, notes
