"""How far a score, or a difference of two, would move on another sample of test nodes."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from jat.tasks.task import Decisions, Task

_GROUPS = 40
_UNBOUNDED = {"mae": (0.0, np.inf), "rmse": (0.0, np.inf), "r2": (-np.inf, 1.0)}  # All others are shares.


@dataclass(frozen=True)
class Estimate:
    """A metric on all the nodes, and without each group of them in turn (the delete-a-group jackknife)."""

    value: float
    replicates: np.ndarray

    @classmethod
    def of(cls, task: Task, metric: str, labels: np.ndarray, decisions: Decisions) -> Self:
        """The groups depend on the labels alone, so estimates on the same nodes can be subtracted."""
        count, order = min(_GROUPS, len(labels)), np.random.default_rng(0).permutation(len(labels))
        rests = [np.delete(order, slice(group, None, count)) for group in range(count)] if count > 1 else []
        value, *found = (task.metric(metric, labels[rest], decisions.of(rest)) for rest in (order, *rests))
        return cls(value or 0.0, np.array(found, float))

    def __sub__(self, other: "Estimate") -> "Estimate":
        return Estimate(self.value - other.value, self.replicates - other.replicates)

    @property
    def margin(self) -> float:
        """Half the width of a 95% interval. It is infinite where the nodes are too few to tell."""
        from scipy.stats import t

        count = len(self.replicates)
        if count < 2 or np.isnan(self.replicates).any():
            return np.inf
        return float(t.ppf(0.975, count - 1) * np.sqrt((count - 1) * self.replicates.var()))

    def interval(self, metric: str, nodes: int) -> tuple[float, float] | None:
        if (margin := self.margin) == np.inf:
            return None
        least, most = _UNBOUNDED.get(metric, (0.0, 1.0))
        low = self.value - margin
        if metric not in _UNBOUNDED:
            # A faultless score varies on no sample, yet n nodes cannot rule out 3 faults in n.
            low = min(low, 1 - 3 / nodes)
        return max(low, least), min(self.value + margin, most)
