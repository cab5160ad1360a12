"""Several classes, of which the user is looking for one."""

import numpy as np

from jat.tasks.multiclass import Multiclass, log_odds
from jat.tasks.task import Decisions, Target


class OneWanted(Multiclass):
    """The wanted class's probability is the `score`, which ranks the nodes."""

    ranked_by = "score"

    @classmethod
    def applies(cls, target: Target) -> bool:
        return target.positive is not None

    @property
    def positive(self) -> int:
        return self.target.positive or 0

    def output_columns(self, probabilities: np.ndarray, decisions: Decisions) -> dict[str, np.ndarray]:
        return super().output_columns(probabilities, decisions) | {"score": probabilities[:, self.positive]}

    def evidence(self, probabilities: np.ndarray) -> np.ndarray:
        return log_odds(probabilities, self.positive)

    def hits(self, labels: np.ndarray, decisions: Decisions, top: np.ndarray) -> tuple[int, int, int]:
        return int(np.sum(labels[top] == self.positive)), len(top), int(np.sum(labels == self.positive))
