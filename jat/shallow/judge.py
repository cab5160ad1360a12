"""Whether some columns help, judged by linear models on validation data. Importing this loads no torch."""

import warnings
from typing import NamedTuple

import numpy as np

from jat.tasks import task_for
from jat.tasks.labels import Labels
from jat.tasks.splits import sample
from jat.tasks.task import Target

_MOST_NODES, _MOST_CLASSES, _FEWEST_NODES = 4000, 24, 10
_PENALTIES = (3e-4, 1e-2, 0.3)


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

    def losses(self, groups: list[list[np.ndarray]]) -> np.ndarray:
        """Each validation node's, under the best penalty.

        A group is some columns at `train` and the same at `valid`. Each group weighs alike, whatever its width.
        """
        from sklearn.exceptions import ConvergenceWarning

        x, held_out = (np.hstack(side) for side in zip(*(_balanced(*group) for group in groups), strict=True))
        found = []
        for penalty in _PENALTIES:
            with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
                probabilities = self._task.fit_linear(x, self.labels.values[self.train], penalty)(held_out)
            found.append(self._task.losses(probabilities, self.labels.values[self.valid], 1e-3))
        return min(found, key=np.mean)


def _balanced(train: np.ndarray, valid: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Standardised, and then scaled to rows of about unit length."""
    mean, scale = train.mean(0), 1 / (np.maximum(train.std(0), 1e-6) * np.sqrt(train.shape[1]))
    return (train - mean) * scale, np.clip((valid - mean) * scale, -3, 3)


def gain(before: np.ndarray, after: np.ndarray) -> Gain:
    """From two results of `LinearJudge.losses`."""
    change = (before - after) / max(before.mean(), 1e-6)
    return Gain(float(change.mean()), float(change.std() / np.sqrt(len(change))))
