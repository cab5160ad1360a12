"""What is predicted, and how predictions are scored."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

Metrics = dict[str, float | None]


@dataclass(frozen=True)
class Task:
    """Labels are class numbers [N], or 0/1 [N, K] if `multilabel`; -1 marks a node without any."""

    num_classes: int
    multilabel: bool = False
    positive: int | None = None  # Set when there are two classes and one label a node.
    class_weights: tuple[float, ...] | None = None

    @property
    def metric_names(self) -> tuple[str, ...]:
        if self.multilabel:
            return "micro_f1", "macro_f1", "accuracy", "loss"
        if self.positive is not None:
            return "roc_auc", "average_precision", "f1", "accuracy", "loss"
        return "accuracy", "macro_f1", "loss"

    def balanced_weights(self, labels: np.ndarray) -> tuple[float, ...]:
        """n / (K n_k) as scikit-learn has it; with several labels, each one's negatives over its positives."""
        if self.multilabel:
            counts = np.maximum(labels.sum(0), 1)
            return tuple((np.maximum(len(labels) - counts, 1) / counts).tolist())
        counts = np.bincount(labels, minlength=self.num_classes)
        return tuple((len(labels) / (np.count_nonzero(counts) * np.maximum(counts, 1))).tolist())

    def total_weight(self, labels: np.ndarray) -> float:
        """What a batch's summed loss is divided by."""
        if self.class_weights is None or self.multilabel:
            return float(len(labels))
        return float(np.asarray(self.class_weights)[labels].sum())

    def summed_loss(self, logits: Tensor, labels: Tensor, class_weights: Tensor | None) -> Tensor:
        if self.multilabel:
            return functional.binary_cross_entropy_with_logits(
                logits, labels.to(logits.dtype), pos_weight=class_weights, reduction="sum"
            )
        return functional.cross_entropy(logits, labels.long(), weight=class_weights, reduction="sum")

    def probabilities(self, logits: Tensor) -> np.ndarray:
        """[n, K]. Where a threshold decides, the class weights are taken out of the odds again."""
        if self.class_weights is not None and (self.multilabel or self.positive is not None):
            logits = logits - logits.new_tensor(self.class_weights).log()
        return (torch.sigmoid(logits) if self.multilabel else torch.softmax(logits, 1)).cpu().numpy()

    def choose_threshold(self, probabilities: np.ndarray, labels: np.ndarray) -> float | None:
        """The cut with the best F1 (micro F1 for several labels), midway between two scores."""
        if self.multilabel:
            scores, truth = probabilities.ravel(), labels.ravel() == 1
        elif self.positive is not None:
            scores, truth = probabilities[:, self.positive], labels == self.positive
        else:
            return None
        if truth.all() or not truth.any():
            return 0.5
        order = np.argsort(-scores)
        descending = np.append(scores[order].astype(np.float64), 0.0)
        f1 = 2 * np.cumsum(truth[order]) / (np.arange(1, len(order) + 1) + truth.sum())
        best = np.where(descending[:-1] > descending[1:], f1, -1).argmax()
        return float(descending[best : best + 2].mean())

    def decide(self, probabilities: np.ndarray, threshold: float | None) -> np.ndarray:
        """Predictions, in the form of labels."""
        cut = np.float64(0.5 if threshold is None else threshold)
        if self.multilabel:
            return (probabilities >= cut).astype(np.int8)
        if self.positive is not None:
            return np.where(probabilities[:, self.positive] >= cut, self.positive, 1 - self.positive)
        return probabilities.argmax(1)

    def losses(self, probabilities: np.ndarray, labels: np.ndarray) -> np.ndarray:
        """Each node's unweighted cross-entropy."""
        if self.multilabel:
            given = np.where(labels == 1, probabilities, 1 - probabilities)
        else:
            given = np.take_along_axis(probabilities, np.clip(labels, 0, None)[:, None], 1)
        return -np.log(np.maximum(given, 1e-12)).sum(1)

    def metrics(self, labels: np.ndarray, predictions: np.ndarray, scores: np.ndarray | None) -> Metrics:
        """scikit-learn's definitions; `scores` are the positive class's probabilities. None is undefined."""
        if not len(labels):
            return {name: None for name in self.metric_names if name != "loss"}
        correct = labels == predictions
        if self.multilabel:
            hits, sizes = (labels & predictions).sum(0), labels.sum(0) + predictions.sum(0)
            return {
                "micro_f1": float(2 * hits.sum() / max(sizes.sum(), 1)),
                "macro_f1": float(np.mean(2 * hits / np.maximum(sizes, 1))),
                "accuracy": float(correct.all(1).mean()),
            }
        # Counted here, since scikit-learn's input checks would cost a small graph more than its epoch.
        count = max(self.num_classes, int(labels.max()) + 1)
        sizes = np.bincount(labels, minlength=count) + np.bincount(predictions, minlength=count)
        f1 = 2 * np.bincount(labels[correct], minlength=count) / np.maximum(sizes, 1)
        if self.positive is None:
            return {"accuracy": float(correct.mean()), "macro_f1": float(f1[sizes > 0].mean())}

        from sklearn.metrics import average_precision_score, roc_auc_score

        truth = labels == self.positive
        defined = truth.any() and not truth.all()
        return {
            "roc_auc": float(roc_auc_score(truth, scores)) if defined else None,
            "average_precision": float(average_precision_score(truth, scores)) if defined else None,
            "f1": float(f1[self.positive]),
            "accuracy": float(correct.mean()),
        }

    def score(self, probabilities: np.ndarray, labels: np.ndarray, threshold: float | None) -> Metrics:
        scores = None if self.positive is None else probabilities[:, self.positive]
        loss = float(self.losses(probabilities, labels).mean()) if len(labels) else None
        return {**self.metrics(labels, self.decide(probabilities, threshold), scores), "loss": loss}
