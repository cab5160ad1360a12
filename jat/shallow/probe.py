"""Which inputs help on this graph, judged by linear models on validation data in a few seconds."""

import warnings
from typing import NamedTuple

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from jat.shallow.table import Means, NodeTable, sample
from jat.tasks import task_for
from jat.tasks.labels import Labels
from jat.tasks.task import Target

_MOST_NODES, _MOST_CLASSES, _FEWEST_NODES = 4000, 24, 10
_PENALTIES = (3e-4, 1e-2, 0.3)


class Gain(NamedTuple):
    """The fall in validation loss, as a share of the loss before, and that share's standard error."""

    share: float
    error: float


class Probe:
    """Fits on half of the training nodes, so that the other half's labels can be inputs without a leak.

    `train` and `valid` are the graph as each split may see it. Only the commonest classes take part, and
    numbers take part as their fifths.
    """

    def __init__(self, labels: Labels, train: tuple[NodeTable, np.ndarray], valid: tuple[NodeTable, np.ndarray]):
        labels = labels.as_classes(train[1])
        counts = labels.of(train[1]).counts()
        commonest = np.argsort(-counts, kind="stable")[:_MOST_CLASSES]
        if labels.multilabel:
            self._labels = Labels(commonest.tolist(), labels.values[:, commonest])
        else:
            places = np.full(len(counts) + 1, -1)
            places[commonest] = np.arange(len(commonest))
            self._labels = Labels(commonest.tolist(), places[labels.values])
        self._task = task_for(Target(len(commonest), labels.multilabel))
        training, validation = (nodes[self._labels.present[nodes]] for nodes in (train[1], valid[1]))
        fitted = sample(training, min(len(training) // 2, _MOST_NODES))
        self._shown = np.setdiff1d(training, fitted)
        self._sides = (train[0], fitted), (valid[0], sample(validation, _MOST_NODES))
        self.can_judge = min(len(fitted), len(validation)) >= _FEWEST_NODES

    def gains(self) -> dict[str, Gain]:
        """Of the features and of any edge aggregates, each beside the other and node structure; then of the
        neighbours' labels beside them all.
        """
        known = [[table.structure[nodes] for table, nodes in self._sides]]
        judged = {"features": [table.features(nodes) for table, nodes in self._sides]}
        if self._sides[0][0].aggregates.shape[1]:
            judged["edges"] = [table.aggregates[nodes] for table, nodes in self._sides]
        self._groups = [*known, *judged.values()]
        self._both = self._losses(self._groups)
        without = {name: known + [judged[other] for other in judged if other != name] for name in judged}
        gains = {name: _gain(self._losses(groups), self._both) for name, groups in without.items()}
        return gains | {"labels": _gain(self._both, self._losses([*self._groups, self._nearby_labels()]))}

    def gain_of(self, vectors: np.ndarray) -> Gain:
        """Of further features [N, k], beside the features and node structure. Call `gains` first."""
        return _gain(self._both, self._losses([*self._groups, [vectors[nodes] for _, nodes in self._sides]]))

    def _nearby_labels(self) -> list[np.ndarray]:
        """Each class's share of the shown labels within one hop, and within two."""
        known = np.zeros((len(self._labels.values), len(self._labels.names)), np.float32)
        rows, classes = self._labels.of(self._shown).pairs()
        known[self._shown[rows], classes] = 1
        means = {graph: Means(graph, known) for graph in {table.graph for table, _ in self._sides}}
        return [
            np.hstack([hop / np.maximum(hop.sum(1, keepdims=True), 1e-12) for hop in means[table.graph].of(nodes)])
            for table, nodes in self._sides
        ]

    def _losses(self, groups: list[list[np.ndarray]]) -> np.ndarray:
        """Each validation node's, under the best penalty. Each group of columns weighs alike."""
        x, held_out = (np.hstack(side) for side in zip(*(_balanced(*group) for group in groups), strict=True))
        labels, expected = (self._labels.values[nodes] for _, nodes in self._sides)
        found = []
        for penalty in _PENALTIES:
            with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
                probabilities = self._task.fit_linear(x, labels, penalty)(held_out)
            found.append(self._task.losses(probabilities, expected, 1e-3))
        return min(found, key=np.mean)


def _balanced(train: np.ndarray, valid: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Standardised, and then scaled to rows of about unit length."""
    mean, scale = train.mean(0), 1 / (np.maximum(train.std(0), 1e-6) * np.sqrt(train.shape[1]))
    return (train - mean) * scale, np.clip((valid - mean) * scale, -3, 3)


def _gain(before: np.ndarray, after: np.ndarray) -> Gain:
    change = (before - after) / max(before.mean(), 1e-6)
    return Gain(float(change.mean()), float(change.std() / np.sqrt(len(change))))
