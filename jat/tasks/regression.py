"""One number a node. The network gives z = asinh((y - median) / IQR), which a heavy tail cannot dominate."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from jat.tasks.calibration import Link
from jat.tasks.labels import Labels, Quantities
from jat.tasks.task import Decisions, LabelScale, Metrics, Predictor, Target, Task

if TYPE_CHECKING:
    from torch import Tensor

HUBER_DELTA = 0.3  # In z. Errors beyond it count linearly, so predictions lie near the median, as MAE wants.


def _huber(errors: np.ndarray) -> np.ndarray:
    return np.where(np.abs(errors) < HUBER_DELTA, errors**2 / (2 * HUBER_DELTA), np.abs(errors) - HUBER_DELTA / 2)


@dataclass(frozen=True)
class _Squeezing:
    """The `Link` of numbers: their logits are z."""

    scale: LabelScale

    def logits(self, outputs: np.ndarray) -> np.ndarray:
        return self.scale.squeezed(outputs)

    def outputs(self, logits: np.ndarray) -> np.ndarray:
        return self.scale.restored(logits)

    def usual_logits(self, labels: np.ndarray, width: int) -> np.ndarray:
        return self.logits(np.median(labels, keepdims=True))

    def loss(self, logits: np.ndarray, labels: np.ndarray) -> tuple[float, np.ndarray]:
        errors = logits - self.logits(labels)[:, None]
        return float(_huber(errors).sum()), np.clip(errors / HUBER_DELTA, -1, 1)


class Regression(Task):
    """Its "probabilities" [n, 1] are predictions in the label's own units."""

    metric_names = ("mae", "rmse", "r2")
    classes_exclude_each_other = False
    ranked_by = "prediction"

    @classmethod
    def applies(cls, target: Target) -> bool:
        return target.scale is not None

    @property
    def scale(self) -> LabelScale:
        assert self.target.scale is not None
        return self.target.scale

    @property
    def input_width(self) -> int:
        return 1 + len(self.scale.cuts)

    def as_inputs(self, labels: Labels) -> Labels:
        """1, then whether the label exceeds each cut. A mean of these is the neighbours' whole distribution."""
        steps = labels.values[:, None] > np.array([-np.inf, *self.scale.cuts])
        return Labels(list(range(self.input_width)), np.where(labels.present[:, None], steps, np.int8(-1)))

    def balanced_weights(self, labels: np.ndarray) -> tuple[float, ...]:
        raise ValueError("numbers have no classes to weigh")

    def summed_loss(self, logits: "Tensor", labels: "Tensor", class_weights: "Tensor | None") -> "Tensor":
        from torch.nn.functional import smooth_l1_loss

        goal = ((labels - self.scale.center) / self.scale.spread).asinh().to(logits.dtype)
        return smooth_l1_loss(logits[:, 0], goal, reduction="sum", beta=HUBER_DELTA)

    def probabilities(self, logits: "Tensor") -> np.ndarray:
        return self.scale.restored(logits.cpu().double().numpy())

    @property
    def link(self) -> Link:
        return _Squeezing(self.scale)

    def mixed(self, weighted: list[np.ndarray]) -> np.ndarray:
        return np.sum(weighted, axis=0)

    def decide(self, probabilities: np.ndarray, threshold: float | None) -> Decisions:
        return Decisions(probabilities[:, 0].astype(np.float64))

    def usual_answer(self, labels: Labels) -> np.ndarray:
        return np.array([np.median(labels.values)])

    def losses(self, probabilities: np.ndarray, labels: np.ndarray, floor: float = 0.0) -> np.ndarray:
        return _huber(self.scale.squeezed(probabilities[:, 0]) - self.scale.squeezed(labels))

    def measure(self, labels: np.ndarray, decisions: Decisions) -> Metrics:
        from sklearn.metrics import mean_absolute_error, r2_score, root_mean_squared_error

        return {
            "mae": float(mean_absolute_error(labels, decisions.predictions)),
            "rmse": float(root_mean_squared_error(labels, decisions.predictions)),
            "r2": float(r2_score(labels, decisions.predictions)) if np.ptp(labels) else None,
        }

    def output_columns(self, probabilities: np.ndarray, decisions: Decisions) -> dict[str, np.ndarray]:
        return {}

    def evidence(self, probabilities: np.ndarray) -> np.ndarray:
        return probabilities[:, 0]

    def hits(self, labels: np.ndarray, decisions: Decisions, top: np.ndarray) -> tuple[int, int, int]:
        """The list claims the highest labels."""
        is_high = labels >= np.sort(labels)[-len(top)]
        return int(is_high[top].sum()), len(top), int(is_high.sum())

    def comparable(self, labels: Labels) -> Labels | None:
        return labels if isinstance(labels, Quantities) else None

    def fit_linear(self, x: Any, labels: np.ndarray, penalty: float) -> Predictor:
        from sklearn.linear_model import Ridge

        model = Ridge(penalty * len(labels), solver="lsqr").fit(x, self.scale.squeezed(labels))
        return lambda rows: self.scale.restored(model.predict(rows)[:, None])
