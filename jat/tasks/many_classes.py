"""So many classes that the probabilities of all nodes would not fit in memory."""

from typing import TYPE_CHECKING

import numpy as np

from jat.tasks.multiclass import Multiclass
from jat.tasks.task import MANY_CLASSES, Decisions, Metrics, Target

if TYPE_CHECKING:
    from torch import Tensor


class ManyClasses(Multiclass):
    @classmethod
    def applies(cls, target: Target) -> bool:
        return not target.multilabel and target.num_classes > MANY_CLASSES

    def digest(self, logits: "Tensor", labels: np.ndarray) -> np.ndarray:
        """[n, 2]: the predicted class, and the loss."""
        probabilities = self.probabilities(logits)
        return np.column_stack([probabilities.argmax(1), self.losses(probabilities, labels)]).astype(np.float32)

    def judge(self, digests: np.ndarray, labels: np.ndarray, threshold: float | None = None) -> tuple[Metrics, None]:
        metrics = self.metrics(labels, Decisions(digests[:, 0].astype(np.int64)))
        return metrics | {"loss": float(digests[:, 1].mean()) if len(labels) else None}, None
