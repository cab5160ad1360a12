"""Whether one column of values all but equals the labels."""

import numpy as np

_FEWEST_NODES, _ENOUGH_NODES = 10, 20


def gives_labels_away(values: np.ndarray, labels: np.ndarray, by_nearest: bool = False) -> bool:
    """Each node is classified by the others: by the commonest label among those with its value or, if that is its
    alone and `by_nearest`, by the nearest value's. Classes count equally, so that a rare one is not lost in the total.

    `labels` is [n], as from `one_number_each`.
    """
    if len(values) < _FEWEST_NODES:
        return False
    if labels.dtype.kind == "f":
        return _orders_alike(values, labels) if by_nearest else _fixes(values, labels)
    classes = np.unique(labels, return_inverse=True)[1]
    _, groups, sizes = np.unique(values, return_inverse=True, return_counts=True)
    _, pairs, alike = np.unique(groups * (classes.max() + 1) + classes, return_inverse=True, return_counts=True)
    right = 2 * (alike[pairs] - 1) > sizes[groups] - 1
    if by_nearest:
        order = np.argsort(values, kind="stable")
        gaps = np.concatenate([[np.inf], np.diff(values[order]), [np.inf]])
        nearest = order[np.arange(len(order)) + np.where(gaps[:-1] <= gaps[1:], -1, 1)]
        right[order] |= (sizes[groups[order]] == 1) & (classes[nearest] == classes[order])
    counts = np.bincount(classes)
    recall = (np.bincount(classes, right) / counts)[counts > 1]
    beyond_chance = len(values) >= _ENOUGH_NODES or len(sizes) == len(counts)
    return len(recall) > 1 and recall.mean() >= 0.98 and beyond_chance


def one_number_each(labels: np.ndarray) -> np.ndarray:
    """[n] from [n] or, where nodes have several labels, from 0/1 [n, K]: a number for each combination."""
    if labels.ndim == 1:
        return labels
    packed = np.packbits(labels, axis=1)
    return np.unique(packed.view(f"V{packed.shape[1]}").ravel(), return_inverse=True)[1]


def _orders_alike(values: np.ndarray, labels: np.ndarray) -> bool:
    """Whether the values are the labels in another unit, or a rising or falling function of them."""
    ranks = [np.unique(each, return_inverse=True)[1] for each in (values, labels)]
    if len(values) < _ENOUGH_NODES or not ranks[1].any():
        return False
    return any(np.array_equal(ranks[0], other) for other in (ranks[1], ranks[1].max() - ranks[1]))


def _fixes(values: np.ndarray, labels: np.ndarray) -> bool:
    return gives_labels_away(values, np.unique(labels, return_inverse=True)[1])
