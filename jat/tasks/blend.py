"""From the outputs of a model's members to the model's own: a weighted mean, calibrated on validation data."""

from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from jat.tasks.calibration import Calibration
from jat.tasks.residuals import Residuals
from jat.tasks.splits import sample
from jat.tasks.task import Task

ROUNDS = 20
_PRIOR = 8.0  # In nats of the summed loss: giving one of two members all the weight costs half of this.
_MOST_CELLS = 2**19  # To calibrate on.
Outputs = dict[str, np.ndarray]  # By member: probabilities [n, K], or predicted numbers [n, 1].


@dataclass(frozen=True)
class Blend:
    """Each member is calibrated before the mean, so that an overconfident one is weighed by what it knows."""

    weights: dict[str, float]
    calibrations: dict[str, Calibration] = field(default_factory=dict)  # By member.
    final: Calibration | None = None  # Of the mean, where several members have weight.
    residuals: Residuals | None = None  # For numbers.

    @classmethod
    def fit(cls, task: Task, outputs: Outputs, labels: np.ndarray, calibrates: bool) -> Self:
        """On validation nodes. With none at all, the weights are equal and nothing is calibrated."""
        blend = cls(dict.fromkeys(outputs, 1 / len(outputs)))
        if not len(labels):
            return blend
        some = sample(np.arange(len(labels)), max(_MOST_CELLS // task.target.num_classes, 200))

        def calibration_of(found: np.ndarray) -> Calibration:
            return Calibration.fit(task.link, found[some], labels[some])

        if calibrates:
            blend = replace(blend, calibrations={name: calibration_of(found) for name, found in outputs.items()})
        if len(outputs) > 1:
            weights = blend_weights(task, [blend.alone(task, *each) for each in outputs.items()], labels)
            blend = replace(blend, weights=dict(zip(outputs, weights, strict=True)))
        if calibrates and len(blend.members) > 1:
            blend = replace(blend, final=calibration_of(blend.apply(task, outputs)))
        if scale := task.target.scale:
            blend = replace(blend, residuals=Residuals.fit(scale, blend.apply(task, outputs)[:, 0], labels))
        return blend

    @property
    def members(self) -> list[str]:
        """Those that have weight."""
        return [name for name, weight in self.weights.items() if weight]

    def alone(self, task: Task, member: str, outputs: np.ndarray) -> np.ndarray:
        """What the model would give if this member were all of it."""
        calibration = self.calibrations.get(member)
        return calibration.apply(task.link, outputs) if calibration else outputs

    def apply(self, task: Task, outputs: Outputs) -> np.ndarray:
        mean = task.mixed([self.weights[name] * self.alone(task, name, outputs[name]) for name in self.members])
        return self.final.apply(task.link, mean) if self.final else mean

    def columns(self, task: Task, blended: np.ndarray) -> dict[str, np.ndarray]:
        """What it adds to the task's own output columns."""
        scale = task.target.scale
        return self.residuals.columns(scale, blended[:, 0]) if self.residuals and scale else {}


def blend_weights(task: Task, probabilities: list[np.ndarray], labels: np.ndarray) -> list[float]:
    """Greedy selection with replacement (Caruana et al. 2004), by the loss on these validation nodes.

    The loss is steadier than accuracy, yet a few hundred nodes cannot tell two good members apart. A prior therefore
    draws the weights towards equal, and clear evidence overrules it.
    """
    counts, total = np.zeros(len(probabilities)), np.zeros(probabilities[0].shape)
    for size in range(1, ROUNDS + 1):
        losses = [task.losses((total + member) / size, labels).sum() for member in probabilities]
        weights = (counts + np.eye(len(counts))) / size
        best = int(np.argmin(losses + _PRIOR * np.square(weights - 1 / len(counts)).sum(1)))
        counts[best] += 1
        total += probabilities[best]
    return (counts / ROUNDS).tolist()
