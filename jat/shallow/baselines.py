"""What the model is measured against: the features without the graph, and always the same answer."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from jat.shallow.linear import fit_each
from jat.shallow.trial import is_hopeless, trial_size
from jat.tasks.labels import Labels
from jat.tasks.splits import sample
from jat.tasks.task import MANY_CLASSES, Decisions, Predictor, Task, merit
from jat.training.inputs import Inputs

_MOST_NODES, _FEWEST_NODES = 50_000, 2_000
_PRODUCTS_A_STEP, _MOST_WEIGHTS = 2e8, 5e6
_PENALTIES = (1e-5, 1e-4, 1e-3, 1e-2)


def majority(task: Task, train_labels: Labels, labels: np.ndarray) -> Decisions:
    """For nodes with these `labels`: training's shares of the classes, and always its commonest as the prediction."""
    answer = task.usual_answer(train_labels)
    outputs = np.broadcast_to(answer, (len(labels), len(answer)))
    return replace(task, class_weights=None).decide_against(outputs, float(answer.max()), labels)


def features_only(
    task: Task,
    inputs: Inputs,
    labels: np.ndarray,
    train: np.ndarray,
    valid: np.ndarray,
    nodes: np.ndarray,
    metric: str,
    rival_loss: float | None = None,
) -> tuple[Decisions, int] | None:
    """A linear model's decisions for `nodes`, and how many it was fitted on. None if it would be too large.

    A trial on fewer nodes stands if it is far behind a model whose validation loss is `rival_loss`.
    """
    classes = task.target.num_classes
    if inputs.width * classes > _MOST_WEIGHTS or (task.target.multilabel and classes > MANY_CLASSES):
        return None
    products_a_node = max(inputs.floats_a_node, 16) * classes
    most = int(np.clip(_PRODUCTS_A_STEP / products_a_node, _FEWEST_NODES, _MOST_NODES))
    fitted = None
    if rival_loss is not None and (few := trial_size(task, min(most, len(train)))):
        some = sample(valid, few)
        trial = _best_linear(task, inputs, labels, sample(train, few), some, metric)
        if is_hopeless(task, trial.probabilities(some), labels[some], rival_loss):
            fitted, most = trial, few
    fitted = fitted or _best_linear(task, inputs, labels, sample(train, most), sample(valid, most), metric)
    return task.decide_against(fitted.probabilities(nodes), fitted.threshold, labels[nodes]), min(most, len(train))


class _Linear(NamedTuple):
    merit: float
    probabilities: Callable[[np.ndarray], np.ndarray]  # Of nodes.
    threshold: float | None


def _best_linear(
    task: Task, inputs: Inputs, labels: np.ndarray, train: np.ndarray, valid: np.ndarray, metric: str
) -> _Linear:
    """Returns the model whose penalty does best on the `valid` nodes."""
    x = inputs.matrix(train)
    scale = (len(train) / max(float((x * x).sum()), 1e-12)) ** 0.5  # Rows of about unit length.
    x = scale * x

    def probabilities(predict: Predictor, chosen: np.ndarray) -> np.ndarray:
        parts = [predict(scale * inputs.matrix(chosen[start : start + 8192])) for start in range(0, len(chosen), 8192)]
        return np.concatenate(parts) if parts else np.empty((0, task.target.num_classes))

    fits = []
    for predict in fit_each(partial(task.fit_linear, x, labels[train]), _PENALTIES):
        found = probabilities(predict, valid)
        threshold = task.choose_threshold(found, labels[valid])
        score = merit(task.score(found, labels[valid], threshold), metric)
        fits.append(_Linear(score, partial(probabilities, predict), threshold))
    return max(fits, key=lambda fit: fit.merit)
