"""Rescaling a model's outputs so that they mean what they say on validation data."""

from dataclasses import dataclass
from typing import Protocol, Self

import numpy as np

_FLOOR = 1e-30  # A probability of zero has no logit.
_LEAST_SLOPE = 0.01  # Outputs that tell nothing are flattened, but never turned upside down.
_FEW_CLASSES, _NODES_A_BIAS = 20, 5


class Link(Protocol):
    """How a task's outputs [n, K] relate to unbounded logits, and what makes logits good."""

    def logits(self, outputs: np.ndarray) -> np.ndarray: ...

    def outputs(self, logits: np.ndarray) -> np.ndarray: ...

    def usual_logits(self, labels: np.ndarray, width: int) -> np.ndarray:
        """[K]: the best logits for a node of which nothing is known."""

    def loss(self, logits: np.ndarray, labels: np.ndarray) -> tuple[float, np.ndarray]:
        """(the labels' negative log-likelihood, its gradient [n, K])"""


def _doubt(count: int) -> float:
    """The share of each label that is spread over all classes (Platt 1999).

    Without it, a few validation nodes that happen to be told apart faultlessly would push every score to 0 or 1.
    """
    return 2 / (count + 2)


class Softmax:
    def logits(self, outputs: np.ndarray) -> np.ndarray:
        return np.log(np.maximum(outputs, _FLOOR), dtype=np.float64)

    def outputs(self, logits: np.ndarray) -> np.ndarray:
        from scipy.special import softmax

        return softmax(logits, 1)

    def usual_logits(self, labels: np.ndarray, width: int) -> np.ndarray:
        return np.log((np.bincount(labels, minlength=width) + 1) / (len(labels) + width))

    def loss(self, logits: np.ndarray, labels: np.ndarray) -> tuple[float, np.ndarray]:
        from scipy.special import log_softmax

        doubt, logs = _doubt(len(labels)), log_softmax(logits, 1)
        goal = np.full(logits.shape, doubt / logits.shape[1])
        goal[np.arange(len(labels)), labels] += 1 - doubt
        return -float((goal * logs).sum()), np.exp(logs) - goal


class Sigmoid:
    def logits(self, outputs: np.ndarray) -> np.ndarray:
        # float32 cannot hold a probability nearer to 1 than this.
        inside = np.clip(outputs.astype(np.float64), _FLOOR, 1 - 2.0**-24)
        return np.log(inside / (1 - inside))

    def outputs(self, logits: np.ndarray) -> np.ndarray:
        from scipy.special import expit

        return expit(logits)

    def usual_logits(self, labels: np.ndarray, width: int) -> np.ndarray:
        overall = (labels.sum() + 1) / (labels.size + 2)
        return self.logits((labels.sum(0) + overall) / (len(labels) + 1))

    def loss(self, logits: np.ndarray, labels: np.ndarray) -> tuple[float, np.ndarray]:
        goal = labels + _doubt(labels.size) * (0.5 - labels)
        return float((np.logaddexp(0, logits) - goal * logits).sum()), self.outputs(logits) - goal


@dataclass(frozen=True)
class Calibration:
    """logits -> slope x logits + bias. The slope is one over the temperature."""

    slope: float
    bias: tuple[float, ...]

    @classmethod
    def fit(cls, link: Link, outputs: np.ndarray, labels: np.ndarray) -> Self:
        """The most probable values under weak priors, which leave the outputs nearly as they are if labels are few."""
        from scipy.optimize import minimize

        width = outputs.shape[1]
        usual = link.usual_logits(labels, width)
        # With only a few nodes for each of many classes, the classes' shares among them are noise.
        has_biases = width <= _FEW_CLASSES or len(labels) >= _NODES_A_BIAS * width
        usual = usual if has_biases else np.full(width, usual.mean())
        departures = link.logits(outputs) - usual
        # Many classes have few validation nodes each, so their biases get less freedom.
        stiffness = np.array([1.0, *[0.1 if width <= 2 else 4.0] * width])
        start = np.array([1.0, *[0.0] * width])

        def objective(point: np.ndarray) -> tuple[float, np.ndarray]:
            loss, gradient = link.loss(usual + point[0] * departures + point[1:], labels)
            slopes = np.append((gradient * departures).sum(), gradient.sum(0)) + stiffness * (point - start)
            return (loss + stiffness @ (point - start) ** 2 / 2) / len(labels), slopes / len(labels)

        bounds = [(_LEAST_SLOPE, None), *[(None, None) if has_biases else (0.0, 0.0)] * width]
        best = minimize(
            objective, start, jac=True, method="L-BFGS-B", bounds=bounds, options={"maxiter": 40, "ftol": 1e-6}
        ).x
        return cls(float(best[0]), tuple(((1 - best[0]) * usual + best[1:]).tolist()))

    def apply(self, link: Link, outputs: np.ndarray) -> np.ndarray:
        return link.outputs(self.slope * link.logits(outputs) + np.array(self.bias)).astype(outputs.dtype)
