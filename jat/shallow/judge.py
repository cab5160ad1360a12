"""Whether some columns help, judged by linear models on validation data. Importing this loads no torch."""

from itertools import product
from typing import NamedTuple

import numpy as np

from jat.shallow.linear import fit_each
from jat.tasks import task_for
from jat.tasks.labels import Labels
from jat.tasks.splits import sample
from jat.tasks.task import Target

_MOST_NODES, _MOST_CLASSES, _FEWEST_NODES = 4000, 24, 10
_PENALTIES = (3e-4, 1e-2, 0.3)
Group = list[np.ndarray]  # Some columns at a judge's `train` nodes, and the same columns at its `valid` ones.


class Gain(NamedTuple):
    """The fall in validation loss, as a share of the loss before, and that share's standard error."""

    share: float
    error: float


class LinearJudge:
    """Fits on `train`, a sample of the training nodes, and scores on `valid`. The others are `unused`.

    Only the commonest classes take part, and numbers take part as their fifths.
    """

    def __init__(self, labels: Labels, train: np.ndarray, valid: np.ndarray, fitted_share: float = 1.0) -> None:
        labels = labels.as_classes(train)
        counts = labels.of(train).counts()
        commonest = np.argsort(-counts, kind="stable")[:_MOST_CLASSES]
        if labels.multilabel:
            self.labels = Labels(commonest.tolist(), labels.values[:, commonest])
        else:
            places = np.full(len(counts) + 1, -1)
            places[commonest] = np.arange(len(commonest))
            self.labels = Labels(commonest.tolist(), places[labels.values])
        self._task = task_for(Target(len(commonest), labels.multilabel))
        train, valid = (nodes[self.labels.present[nodes]] for nodes in (train, valid))
        self.train = sample(train, min(int(fitted_share * len(train)), _MOST_NODES))
        self.valid = sample(valid, _MOST_NODES)
        self.unused = np.setdiff1d(train, self.train)
        self.can_judge = min(len(self.train), len(self.valid)) >= _FEWEST_NODES

    def losses(self, *models: list[Group]) -> list[np.ndarray]:
        """Returns, for each model, each validation node's loss under the best penalty.

        A model is a list of groups. Each group weighs alike, whatever its width.
        """
        inputs = [
            [np.hstack(side) for side in zip(*(_balanced(*group) for group in groups), strict=True)]
            for groups in models
        ]

        def fit(case: tuple[float, list[np.ndarray]]) -> np.ndarray:
            penalty, (x, held_out) = case
            predict = self._task.fit_linear(x, self.labels.values[self.train], penalty)
            return self._task.losses(predict(held_out), self.labels.values[self.valid], 1e-3)

        found = fit_each(fit, product(_PENALTIES, inputs))
        return [min(found[number :: len(models)], key=np.mean) for number in range(len(models))]


def _balanced(train: np.ndarray, valid: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Standardised, and then scaled to rows of about unit length."""
    mean = train.mean(0)
    scale = 1 / (np.maximum(train.std(0), 1e-6) * train.shape[1] ** 0.5)
    return (train - mean) * scale, np.clip((valid - mean) * scale, -3, 3)


def gain(before: np.ndarray, after: np.ndarray) -> Gain:
    """From two results of `LinearJudge.losses`."""
    change = (before - after) / max(before.mean(), 1e-6)
    return Gain(float(change.mean()), float(change.std() / np.sqrt(len(change))))
