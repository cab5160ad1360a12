"""Two classes, one of them positive: scores that rank, and a threshold."""

from typing import TYPE_CHECKING

import numpy as np

from jat.tasks.multiclass import Multiclass
from jat.tasks.task import Decisions, Metrics, Target
from jat.tasks.threshold import best_threshold, passes, unweighted

if TYPE_CHECKING:
    from torch import Tensor


class Binary(Multiclass):
    metric_names = ("roc_auc", "average_precision", "f1", "accuracy")
    ranked_by = "score"

    @classmethod
    def applies(cls, target: Target) -> bool:
        return target.positive is not None

    @property
    def positive(self) -> int:
        return self.target.positive or 0

    def probabilities(self, logits: "Tensor") -> np.ndarray:
        return super().probabilities(unweighted(logits, self.class_weights))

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

    def output_columns(self, probabilities: np.ndarray, decisions: Decisions) -> dict[str, np.ndarray]:
        return super().output_columns(probabilities, decisions) | {"score": probabilities[:, self.positive]}

    def evidence(self, logits: "Tensor") -> np.ndarray:
        return (logits[:, self.positive] - logits[:, 1 - self.positive]).numpy()

    def hits(self, labels: np.ndarray, decisions: Decisions, top: np.ndarray) -> tuple[int, int, int]:
        return int(np.sum(labels[top] == self.positive)), len(top), int(np.sum(labels == self.positive))
