"""Turning scores into yes or no."""

from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    from torch import Tensor


def unweighted(logits: "Tensor", class_weights: tuple[float, ...] | None) -> "Tensor":
    """With the class weights of the loss taken out of the odds again."""
    return logits if class_weights is None else logits - logits.new_tensor(class_weights).log()


def best_threshold(scores: np.ndarray, truth: np.ndarray) -> float:
    """The highest of the cuts with the best F1, midway between two scores."""
    from sklearn.metrics import precision_recall_curve

    if truth.all() or not truth.any():
        return 0.5
    precision, recall, cuts = precision_recall_curve(truth, scores)
    f1 = 2 * precision * recall / np.maximum(precision + recall, 1e-300)
    best = np.flatnonzero(f1[:-1] >= f1.max() - 1e-12)[-1]
    return (float(cuts[best]) + (float(cuts[best - 1]) if best else 0.0)) / 2


def passes(scores: np.ndarray, threshold: float | None) -> np.ndarray:
    return scores >= np.float64(0.5 if threshold is None else threshold)
