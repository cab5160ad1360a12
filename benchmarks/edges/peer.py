"""The peer for edges without times: scikit-learn's boosted trees on both ends' counts of training labels."""

from itertools import product

import numpy as np
import pandas as pd
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.metrics import average_precision_score, roc_auc_score


def _counts(ends: np.ndarray, labels: np.ndarray, is_train: np.ndarray, folds: int) -> np.ndarray:
    """For each end, as a source and as a target: its training labels of each class, and the share of ones.

    A training edge reads only the other folds' labels.
    """
    fold_of = np.where(is_train, np.random.default_rng(0).integers(folds, size=len(labels)), folds)
    found = np.empty((len(labels), 12))
    for fold in range(folds + 1):
        shown = is_train & (fold_of != fold)
        columns = []
        for owners in ends[:, shown]:
            zeros, ones = (np.bincount(owners[labels[shown] == each], minlength=ends.max() + 1) for each in (0, 1))
            columns += [zeros, ones, (ones + labels[shown].mean()) / (zeros + ones + 1)]
        found[fold_of == fold] = np.column_stack([each[end] for end in ends[:, fold_of == fold] for each in columns])
    return found


def trees_on_counts(edges: pd.DataFrame) -> tuple[float, float]:
    """Returns the test ROC AUC and average precision of the best of eight settings on the validation edges."""
    ends = edges[["source", "target"]].to_numpy().T
    labels = edges.label.to_numpy(int)
    train, valid, test = ((edges.split == name).to_numpy() for name in ("train", "valid", "test"))
    fits = []
    for folds, leaves, rate in product((5, 20), (12, 31), (0.03, 0.1)):
        x = _counts(ends, labels, train, folds)
        trees = HistGradientBoostingClassifier(
            learning_rate=rate, max_iter=1000, max_leaf_nodes=leaves, early_stopping=True, random_state=0
        )
        trees.fit(x[train], labels[train], X_val=x[valid], y_val=labels[valid])
        scores = trees.predict_proba(x)[:, 1]
        fits.append((roc_auc_score(labels[valid], scores[valid]), scores[test]))
    _, scores = max(fits, key=lambda fit: fit[0])
    return roc_auc_score(labels[test], scores), average_precision_score(labels[test], scores)
