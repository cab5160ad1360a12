"""One gradient booster, fitted by LightGBM and read back as arrays."""

from typing import Any, NamedTuple

import numpy as np
import torch

BINS = 63
_PATIENCE = 15
_COLUMNS_A_TREE = 128


class Rows(NamedTuple):
    x: np.ndarray  # [n, F], finite.
    labels: np.ndarray


class Tree(NamedTuple):
    """These are `Forest`'s arrays for one tree, whose root is node 0."""

    features: np.ndarray
    children: np.ndarray
    values: np.ndarray


def starting_scores(labels: np.ndarray, classes: int) -> np.ndarray:
    """Returns the best constant: the mean of numbers, the log odds of two classes, or each class's log share."""
    if not classes:
        return labels.mean(keepdims=True, dtype=np.float64)
    logs = np.log(np.bincount(labels) / len(labels))
    return np.diff(logs) if classes == 2 else logs


def boost(train: Rows, valid: Rows, classes: int, rounds: int, kept: int | None, small: bool) -> list[list[Tree]]:
    """Returns each round's trees, one for each of the `starting_scores`, to which they add.

    The labels are below `classes`, and each occurs in `train`. With no classes, they are numbers. The `valid` rows
    choose how many of the `rounds` stay. Without such rows, it is the number to be `kept`, or else all.
    """
    import lightgbm

    start = starting_scores(train.labels, classes)
    options = _options(len(train.x), train.x.shape[1], classes, rounds, small)

    def dataset(rows: Rows, like: Any = None) -> Any:
        scores = np.tile(start, (len(rows.labels), 1)) if classes > 2 else np.repeat(start, len(rows.labels))
        return lightgbm.Dataset(rows.x, rows.labels, reference=like, init_score=scores, params=options)

    booster = lightgbm.Booster(options, dataset(train))
    if len(valid.labels):
        booster.add_valid(dataset(valid, booster.train_set), "valid")
        kept = _boost_until_worse(booster, rounds)
    else:
        kept = rounds if kept is None else kept
        for _ in range(kept):
            booster.update()
    trees = _trees_in(booster.model_to_string())
    return [trees[first : first + len(start)] for first in range(0, len(trees), len(start))][:kept]


def _boost_until_worse(booster: Any, rounds: int) -> int:
    """Returns the number of rounds with the least validation loss. A round that finds no split does not count."""
    results = [(booster.eval_valid()[0][2], 0)]
    while len(results) <= rounds and min(results) in results[-_PATIENCE:]:
        booster.update()
        results.append((booster.eval_valid()[0][2], booster.current_iteration()))
    return min(results)[1]


def _options(rows: int, columns: int, classes: int, rounds: int, small: bool) -> dict[str, Any]:
    columns_a_split = 0.1 if small else 0.3
    # A tree's time follows its own share of the columns, but it can combine only those.
    columns_a_tree = float(np.clip(_COLUMNS_A_TREE / columns, 0.3, 1))
    return {
        "objective": "multiclass" if classes > 2 else "binary" if classes else "l2",
        "num_class": classes if classes > 2 else 1,
        "learning_rate": float(np.clip(12 / rounds, 0.04, 0.25)),
        "num_leaves": 6 if small else int(np.clip(rows // 200, 6, 31)),
        "min_data_in_leaf": int(np.clip(rows // 30, 2, 20)),
        "lambda_l2": 3.0,
        "feature_fraction": columns_a_tree,
        "feature_fraction_bynode": columns_a_split / columns_a_tree,
        "max_bin": BINS,
        "min_data_in_bin": 1,
        "use_missing": False,
        "feature_pre_filter": False,
        "num_threads": torch.get_num_threads(),
        # With these two, the number of threads changes no result.
        "deterministic": True,
        "force_col_wise": True,
        "verbosity": -1,
    }


def _trees_in(model: str) -> list[Tree]:
    """Reads LightGBM's text format, in which a child below zero is the complement of a leaf's number."""
    trees = []
    for text in model.partition("\nend of trees")[0].split("\nTree=")[1:]:
        fields = {name: value.split() for name, _, value in (line.partition("=") for line in text.splitlines())}
        splits = np.array(fields["split_feature"], np.int32)
        leaves = np.array(fields["leaf_value"], float)
        children = np.array([fields["left_child"], fields["right_child"]], np.int32).T
        children = np.where(children < 0, len(splits) + ~children, children)
        trees.append(
            Tree(
                features=np.pad(splits, (0, len(leaves)), constant_values=-1),
                children=np.pad(children, ((0, len(leaves)), (0, 0))),
                values=np.concatenate([np.array(fields["threshold"], float), leaves]),
            )
        )
    return trees
