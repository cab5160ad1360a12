"""Gradient-boosted trees: fitted for a task, and kept as plain arrays."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import torch

from jat.runtime.compiled import read_only
from jat.runtime.threads import parallel_kernel, share_of, take_part
from jat.shallow.boosting import BINS, Rows, Tree, boost, starting_scores
from jat.tasks.splits import sample
from jat.tasks.task import Task

MOST_CLASSES = 200  # Each class has its own trees.
_NEVER = -30.0  # The logit of a class that no training node has.
_ROWS_FOR_CUTS = 20_000
_ROWS_AT_ONCE = 32


@dataclass(frozen=True)
class Forest:
    """Tree t starts at node `roots[t]` and adds its leaf's `values` to logit `outputs[t]`.

    A row goes to `children[node, 0]` if x[features[node]] <= values[node], else to the other. A leaf's feature is -1.
    """

    base: np.ndarray  # [K]
    roots: np.ndarray
    outputs: np.ndarray
    features: np.ndarray
    children: np.ndarray
    values: np.ndarray

    def logits(self, x: np.ndarray) -> np.ndarray:
        self._check(x.shape[1])
        logits = np.tile(self.base, (len(x), 1))
        work = 10 * len(x) * len(self.roots)
        _add_leaves(work, read_only(x, np.float32), *map(read_only, list(vars(self).values())[1:]), logits)
        return logits

    def probabilities(self, task: Task, x: np.ndarray) -> np.ndarray:
        return replace(task, class_weights=None).probabilities(torch.from_numpy(self.logits(x)).float())

    def _check(self, width: int) -> None:
        """The kernel trusts its indices, and these may come from a file."""
        size, inner = len(self.values), np.flatnonzero(self.features >= 0)
        fits = self.children.shape == (size, 2) == (len(self.features), 2) and self.roots.shape == self.outputs.shape
        ranges = (self.roots, size), (self.outputs, len(self.base)), (self.features + 1, width + 1)
        fits = fits and all(((values >= 0) & (values < stop)).all() for values, stop in ranges)
        if not (fits and ((self.children[inner] > inner[:, None]) & (self.children[inner] < size)).all()):
            raise ValueError(f"these arrays are not trees over {width} columns")


def fit_on_grid(
    task: Task,
    train: Rows,
    valid: Rows,
    most_trees: int,
    like: Forest | None = None,
    small: bool = False,
    balanced_bins: bool = False,
) -> Forest:
    """`fit_forest` on rows that are rounded to a fine grid, with its splits between the grid's points.

    Otherwise trees split on the rounding errors of neighbours' means, and scores depend on the order of a file's rows.
    """
    step = np.maximum(train.x.std(0) / 2**10, np.abs(train.x.mean(0)) / 2**14).clip(1e-12)
    train, valid = (Rows(np.rint(rows.x / step), rows.labels) for rows in (train, valid))
    cuts = _balanced_cuts(train) if balanced_bins else None
    if cuts is not None:
        for rows in (train, valid):
            for column, own in zip(rows.x.T, cuts, strict=True):
                column[:] = np.searchsorted(own, column)
    forest = fit_forest(task, train, valid, most_trees, like, small)
    inner = forest.features >= 0
    points = np.floor(forest.values[inner])
    if cuts is not None:
        points = cuts[forest.features[inner], points.astype(int)]
    values = forest.values.copy()
    values[inner] = (points + 0.5) * step[forest.features[inner]]
    return replace(forest, values=values)


def _balanced_cuts(train: Rows) -> np.ndarray:
    """Returns each column's quantiles [F, bins - 1] among rows in which all the classes are equally common.

    The usual quantiles lump together the few percent at a column's far end, which is where a rare class may lie.
    """
    classes, counts = np.unique(train.labels, return_counts=True)
    size = max(min(counts.max(), _ROWS_FOR_CUTS // len(classes)), 1)
    rows = np.concatenate([np.resize(sample(np.flatnonzero(train.labels == each), size), size) for each in classes])
    return np.quantile(train.x[rows], np.arange(1, BINS) / BINS, axis=0, method="lower").T


def fit_forest(
    task: Task, train: Rows, valid: Rows, most_trees: int, like: Forest | None = None, small: bool = False
) -> Forest:
    """Keeps the iteration with the least validation loss; or, with no `valid` rows, as many as `like` has.

    `small` trees have few leaves, and choose each split among few columns, for labels that carry little evidence.
    """
    base = np.full(task.target.num_classes, _NEVER)
    is_binary = len(base) == 2 and task.classes_exclude_each_other
    iterations = int(np.clip(most_trees // (1 if is_binary else len(base)), 20, 500))

    def known(outputs: np.ndarray | int) -> int | None:
        return None if like is None else int(np.bincount(like.outputs[np.isin(like.outputs, outputs)]).max(initial=0))

    if scale := task.target.scale:
        train, valid = (Rows(rows.x, scale.squeezed(rows.labels)) for rows in (train, valid))
        rounds = boost(train, valid, 0, iterations, known(0), small)
        return _packed(starting_scores(train.labels, 0), [(0, tree) for (tree,) in rounds])
    trees: list[tuple[int, Tree]] = []
    for outputs, labels, valid_labels in _problems(task, train.labels, valid.labels):
        classes, labels = np.unique(labels, return_inverse=True)
        if len(classes) == 1:
            base[outputs[classes][outputs[classes] >= 0]] = -_NEVER
            continue
        seen = np.isin(valid_labels, classes)
        held_out = Rows(valid.x[seen], np.searchsorted(classes, valid_labels[seen]))
        rounds = boost(Rows(train.x, labels), held_out, len(classes), iterations, known(outputs), small)
        if len(classes) == 2 and outputs[classes[0]] >= 0:
            base[outputs[classes[0]]] = 0  # Two classes share one tree an iteration.
        scored = outputs[classes[1:] if len(classes) == 2 else classes]
        base[scored] = starting_scores(labels, len(classes))
        trees += [tree for each in rounds for tree in zip(scored, each, strict=True)]
    return _packed(base, trees)


def _problems(task: Task, train: np.ndarray, valid: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
    """For each booster: (the logit that each of its classes stands for, or -1; its labels; its validation labels)"""
    if task.classes_exclude_each_other:
        yield np.arange(task.target.num_classes), train, valid
    else:
        yield from ((np.array([-1, k]), train[:, k], valid[:, k]) for k in range(task.target.num_classes))


def _packed(base: np.ndarray, trees: list[tuple[int, Tree]]) -> Forest:
    """Puts the trees end to end. Each comes with the logit that it adds to."""
    roots = np.cumsum([0, *(len(tree.values) for _, tree in trees)])
    features = np.empty(roots[-1], np.int32)
    children = np.empty((roots[-1], 2), np.int32)
    values = np.empty(roots[-1])
    for (_, tree), start, stop in zip(trees, roots, roots[1:], strict=False):
        features[start:stop] = tree.features
        children[start:stop] = start + tree.children
        values[start:stop] = tree.values
    return Forest(base, roots[:-1], np.array([output for output, _ in trees], np.int64), features, children, values)


@parallel_kernel
def _add_leaves(
    team: np.ndarray,
    x: np.ndarray,
    roots: np.ndarray,
    outputs: np.ndarray,
    features: np.ndarray,
    children: np.ndarray,
    values: np.ndarray,
    logits: np.ndarray,
) -> None:
    begin, end = share_of(take_part(team), len(x))
    nodes = np.empty(_ROWS_AT_ONCE, np.int64)
    # Several rows descend a tree in step, so that each one's wait for memory overlaps with the others'.
    for first in range(begin, end, _ROWS_AT_ONCE):
        count = min(_ROWS_AT_ONCE, end - first)
        for tree in range(len(roots)):
            nodes[:] = roots[tree]
            is_moving = True
            while is_moving:
                is_moving = False
                for k in range(count):
                    node = nodes[k]
                    feature = features[node]
                    child = children[node, int(x[first + k, max(feature, 0)] > values[node])]
                    nodes[k] = child if feature >= 0 else node
                    is_moving |= feature >= 0
            for k in range(count):
                logits[first + k, outputs[tree]] += values[nodes[k]]
