"""Random splits into train, valid and test, by class. `nodes` are labelled, and their order decides the draw."""

import numpy as np

from jat.tasks.labels import Labels

SPLITS = ("train", "valid", "test")
TRAIN, VALID, TEST, NO_SPLIT = 0, 1, 2, -1


def sample(values: np.ndarray, most: int) -> np.ndarray:
    """The same random choice every time, in rising order if any are left out."""
    return values if len(values) <= most else np.sort(np.random.default_rng(0).choice(values, most, False))


def _shuffled_strata(labels: Labels, nodes: np.ndarray, seed: int) -> list[np.ndarray]:
    nodes = np.random.default_rng(seed).permutation(nodes)
    strata = labels.as_classes(nodes).values[nodes]
    if labels.multilabel:  # By each node's rarest label.
        strata = strata[:, np.argsort(labels.of(nodes).counts(), kind="stable")].argmax(1)
    order = np.argsort(strata, kind="stable")
    return np.split(nodes[order], np.flatnonzero(np.diff(strata[order])) + 1)


def make_split(labels: Labels, nodes: np.ndarray, seed: int, train_per_class: int | None) -> np.ndarray:
    """60/20/20 within each class, or so many a class with 500 and 1,000 of the rest."""
    split = np.full(len(labels.values), NO_SPLIT, np.int8)
    strata = _shuffled_strata(labels, nodes, seed)
    if train_per_class is None:
        for stratum in strata:
            held = max(round(0.2 * len(stratum)), len(stratum) >= 3)
            split[stratum] = TRAIN
            split[stratum[:held]], split[stratum[held : 2 * held]] = VALID, TEST
        return split
    rest = np.concatenate([stratum[train_per_class:] for stratum in strata])
    rest = np.random.default_rng([seed, 1]).permutation(rest)
    valid = min(500, len(rest) // 3)
    split[np.concatenate([stratum[:train_per_class] for stratum in strata])] = TRAIN
    split[rest[:valid]], split[rest[valid : valid + 1000]] = VALID, TEST
    return split


def a_fifth_of(labels: Labels, nodes: np.ndarray, seed: int) -> np.ndarray:
    return np.concatenate([stratum[: round(0.2 * len(stratum))] for stratum in _shuffled_strata(labels, nodes, seed)])
