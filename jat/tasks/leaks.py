"""Whether an input is a copy of the labels, rather than a strong predictor of them. docs/method.md states the rule."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from scipy import sparse

from jat.graph.indicators import indicators
from jat.tasks.labels import Labels


class _Bar(NamedTuple):
    """How often a rule must be right: over all nodes, and in each class's precision and recall."""

    overall: float
    each_class: float


# An input with one value for each class is a recoded label, even if some cells are stale.
_RECODED = _Bar(0.97, 0.9)
# An honest measurement can part the classes nearly as well, so it must be all but faultless.
_MEASURED = _Bar(0.995, 0.95)
_MOST_NODES = 200_000
_FEWEST_MEASUREMENTS, _FEWEST_STEPS = 20, 10
_LEAST_EVIDENCE = 6.9  # In nats: a match by chance is about one in a thousand.


@dataclass(frozen=True)
class LeakCheck:
    """Each method takes an input's values at `nodes`. NaN is a blank."""

    nodes: np.ndarray  # Training nodes, ascending.
    labels: np.ndarray  # One for each: a float to predict, or the number of a class or of a set of classes.

    @classmethod
    def on(cls, labels: Labels, nodes: np.ndarray) -> Self:
        nodes = nodes[:: 1 + len(nodes) // _MOST_NODES]
        values = labels.values[nodes]
        if labels.multilabel and len(nodes):
            values = np.unique(np.packbits(values, axis=1), axis=0, return_inverse=True)[1]
        return cls(nodes, values.ravel())

    def of(self, rows: np.ndarray | slice) -> Self:
        """The same check on some of the nodes."""
        return type(self)(self.nodes[rows], self.labels[rows])

    def copied_by_numbers(self, values: np.ndarray) -> bool:
        return any(_is_copy(*each, ordered=True) for each in self._with_and_without_blanks(values))

    def copied_by_names(self, codes: np.ndarray) -> bool:
        """`codes` have no order: two are equal or they are not."""
        return any(_is_copy(*each, ordered=False) for each in self._with_and_without_blanks(codes))

    def copying_marks(self, marks: np.ndarray | sparse.csr_array) -> list[int]:
        """The columns that together copy the labels by being zero or not, as one-hot columns or a text's terms can."""
        if not (len(self.nodes) and marks.shape[1]):
            return []
        classes = np.unique(self.labels, return_inverse=True)[1]
        sizes, present = np.bincount(classes), sparse.csr_array(marks != 0, dtype=np.float64)
        if _evidence(sizes) < _LEAST_EVIDENCE + np.log(marks.shape[1]):
            return []
        members = indicators(classes, np.arange(len(classes)), (len(sizes), len(classes)))
        shared = sparse.coo_array(members @ present)
        f1 = 2 * shared.data / (sizes[shared.row] + present.sum(0)[shared.col])
        good = np.flatnonzero(f1 >= _RECODED.each_class)
        good = good[np.argsort(-f1[good], kind="stable")]
        best = shared.col[good[np.unique(shared.row[good], return_index=True)[1]]]
        codes = present[:, best] @ np.sqrt(2.0 + np.arange(len(best)))
        is_copy = len(best) > 0 and _is_copy(codes, classes, ordered=False)
        return np.unique(shared.col[good]).tolist() if is_copy else []

    def _with_and_without_blanks(self, values: np.ndarray) -> list[tuple[np.ndarray, np.ndarray]]:
        """Blanks may be the leak themselves, as the date of a ban is. And a few must not hide a copy."""
        blank = np.isnan(values)
        found = [(np.where(blank, np.finfo(np.float32).max, values), self.labels)]
        if 0 < 2 * blank.sum() <= len(blank):
            found.append((values[~blank], self.labels[~blank]))
        return found


def _is_copy(values: np.ndarray, labels: np.ndarray, ordered: bool) -> bool:
    if ordered and labels.dtype.kind == "f" and _is_monotone(values, labels):
        return True
    classes = np.unique(labels, return_inverse=True)[1]
    sizes = np.bincount(classes)
    judged = sizes > 1  # No other node can tell the class of one that is alone in it.
    if judged.sum() < 2 or 2 * sizes[judged].sum() < len(labels) or _evidence(sizes) < _LEAST_EVIDENCE:
        return False
    _, groups, group_sizes = np.unique(values, return_inverse=True, return_counts=True)
    guesses = _commonest_of_the_others(groups, classes)
    is_recoded = np.sort(group_sizes)[-len(sizes) :].sum() >= 0.9 * len(values)
    if not is_recoded and len(values) < _FEWEST_MEASUREMENTS:
        return False
    if ordered:
        guesses = np.where(group_sizes[groups] == 1, classes[_nearest(values)], guesses)
    bar = _RECODED if is_recoded else _MEASURED
    right = np.bincount(classes[guesses == classes], minlength=len(sizes))
    claimed = np.bincount(guesses[guesses >= 0], minlength=len(sizes))
    shares = (right / np.maximum(sizes, claimed))[judged]
    # The node beside a threshold may have its nearest value on the other side.
    excused = int(ordered and not is_recoded)
    # Among many classes a few are tiny, and one stale cell spoils their share.
    in_each_class = np.quantile(shares, 0.1, method="lower") >= bar.each_class
    return bool(in_each_class and right.sum() + excused >= bar.overall * sizes[judged].sum())


def _evidence(sizes: np.ndarray) -> float:
    """The nats that it takes to write down the labels of classes of these sizes."""
    return float(-(sizes * np.log(sizes / max(sizes.sum(), 1))).sum())


def _commonest_of_the_others(groups: np.ndarray, classes: np.ndarray) -> np.ndarray:
    """For each node, the class that most of the other nodes of its group have, or -1 if none has a majority."""
    width = classes.max() + 1
    pairs, counts = np.unique(groups * width + classes, return_counts=True)
    by_count = np.argsort(counts, kind="stable")
    leader, votes = np.zeros((2, groups.max() + 1), int)
    leader[pairs[by_count] // width] = pairs[by_count] % width
    votes[pairs[by_count] // width] = counts[by_count]
    of_others = votes[groups] - (leader[groups] == classes)
    return np.where(2 * of_others > np.bincount(groups)[groups] - 1, leader[groups], -1)


def _nearest(values: np.ndarray) -> np.ndarray:
    """For each value, the index of the nearest other one."""
    order, nearest = np.argsort(values, kind="stable"), np.empty(len(values), int)
    gaps = np.concatenate([[np.inf], np.diff(values[order].astype(np.float64)), [np.inf]])
    nearest[order] = order[np.arange(len(order)) + np.where(gaps[:-1] <= gaps[1:], -1, 1)]
    return nearest


def _is_monotone(values: np.ndarray, labels: np.ndarray) -> bool:
    """Whether the values rise or fall with the labels, as they do in another unit or after rounding.

    An estimate has noise, which turns about every other step back however well it correlates.
    """
    steps, ranks = np.unique(values[np.argsort(labels, kind="stable")], return_inverse=True)
    if len(values) < _FEWEST_MEASUREMENTS or len(steps) < _FEWEST_STEPS:
        return False
    correlation = np.corrcoef(ranks, np.unique(np.sort(labels), return_inverse=True)[1])[0, 1] if np.ptp(labels) else 0
    backwards = np.mean(np.diff(ranks) * np.sign(correlation) < 0)
    return bool(abs(correlation) >= 0.8 and backwards <= 1 - _RECODED.overall)
