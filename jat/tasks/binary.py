"""Two classes, one of them positive: scores that rank, and a threshold."""

import numpy as np

from jat.tasks.one_wanted import OneWanted
from jat.tasks.task import Decisions, Metrics, Target
from jat.tasks.threshold import best_threshold, passes


class Binary(OneWanted):
    metric_names = ("roc_auc", "average_precision", "f1", "accuracy")

    @classmethod
    def applies(cls, target: Target) -> bool:
        return target.positive is not None and target.num_classes == 2

    def choose_threshold(self, probabilities: np.ndarray, labels: np.ndarray) -> float:
        return best_threshold(probabilities[:, self.positive], labels == self.positive)

    def decide(self, probabilities: np.ndarray, threshold: float | None) -> Decisions:
        scores = probabilities[:, self.positive].copy()
        return Decisions(np.where(passes(scores, threshold), self.positive, 1 - self.positive), scores)

    def measure(self, labels: np.ndarray, decisions: Decisions) -> Metrics:
        from sklearn.metrics import average_precision_score, f1_score, roc_auc_score

        truth = labels == self.positive
        can_rank = truth.any() and not truth.all()
        return {
            "roc_auc": float(roc_auc_score(truth, decisions.scores)) if can_rank else None,
            "average_precision": float(average_precision_score(truth, decisions.scores)) if can_rank else None,
            "f1": float(f1_score(truth, decisions.predictions == self.positive, zero_division=0)),
            "accuracy": float(np.mean(labels == decisions.predictions)),
        }

    def metric(self, name: str, labels: np.ndarray, decisions: Decisions) -> float | None:
        if name != "roc_auc":
            return super().metric(name, labels, decisions)
        assert decisions.scores is not None
        truth = labels == self.positive
        positives, negatives = np.sort(decisions.scores[truth]), np.sort(decisions.scores[~truth])
        if not (len(positives) and len(negatives)):
            return None
        # Each positive counts the negatives below it, and half of those that it ties with.
        beaten = sum(int(np.searchsorted(negatives, positives, side).sum()) for side in ("left", "right")) / 2
        return beaten / (len(positives) * len(negatives))

    def errors(self, probabilities: np.ndarray, labels: np.ndarray) -> np.ndarray:
        """The Brier score of two classes is by custom that of one of them, which is half the sum over both."""
        return super().errors(probabilities, labels) * np.array([0.5, 1], np.float32)
