"""What every task is."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from jat.tasks.labels import Labels

if TYPE_CHECKING:
    from torch import Tensor

Metrics = dict[str, float | None]  # By name. None is undefined.
Predictor = Callable[[Any], np.ndarray]  # From features [n, F], dense or sparse, to probabilities [n, K].


def merit(metrics: Metrics, name: str) -> float:
    """The metric, signed so that higher is better."""
    value = metrics[name] or 0.0
    return -value if name == "loss" else value


@dataclass(frozen=True)
class Target:
    """What the labels are like. It chooses the task."""

    num_classes: int
    multilabel: bool = False
    positive: int | None = None  # Set when there are two classes and one label a node.


@dataclass(frozen=True)
class Decisions:
    """All that metrics need of the probabilities."""

    predictions: np.ndarray  # In the form of labels.
    scores: np.ndarray | None = None  # For metrics that rank.

    def of(self, nodes: np.ndarray) -> "Decisions":
        return Decisions(self.predictions[nodes], None if self.scores is None else self.scores[nodes])


@dataclass(frozen=True)
class Task(ABC):
    """`labels` are `Labels.values` of labelled nodes; logits and probabilities are [n, K]."""

    target: Target
    class_weights: tuple[float, ...] | None = None

    metric_names: ClassVar[tuple[str, ...]]  # The first is the default. "loss" comes besides.
    classes_exclude_each_other: ClassVar[bool] = True

    @classmethod
    @abstractmethod
    def applies(cls, target: Target) -> bool: ...

    @abstractmethod
    def balanced_weights(self, labels: np.ndarray) -> tuple[float, ...]:
        """The `class_weights` under which classes count equally."""

    @abstractmethod
    def summed_loss(self, logits: "Tensor", labels: "Tensor", class_weights: "Tensor | None") -> "Tensor": ...

    def total_weight(self, labels: np.ndarray) -> float:
        """What a batch's summed loss is divided by."""
        return float(len(labels))

    @abstractmethod
    def probabilities(self, logits: "Tensor") -> np.ndarray: ...

    def choose_threshold(self, probabilities: np.ndarray, labels: np.ndarray) -> float | None:
        return None

    @abstractmethod
    def decide(self, probabilities: np.ndarray, threshold: float | None) -> Decisions: ...

    @abstractmethod
    def likelihoods(self, probabilities: np.ndarray, labels: np.ndarray) -> np.ndarray:
        """[n, m]: the factors of each node's likelihood."""

    @abstractmethod
    def measure(self, labels: np.ndarray, decisions: Decisions) -> Metrics:
        """`metric_names`, for at least one node."""

    @abstractmethod
    def output_columns(self, probabilities: np.ndarray, decisions: Decisions) -> dict[str, np.ndarray]:
        """What is written beside the prediction. A masked array [n, K] gives lists of its unmasked values."""

    @abstractmethod
    def comparable(self, labels: Labels) -> Labels | None:
        """Another graph's labels in this task's form, or None if they cannot be scored."""

    @abstractmethod
    def fit_linear(self, x: Any, labels: np.ndarray, penalty: float) -> Predictor:
        """The baseline without a graph: mean loss + penalty / 2 |W|^2."""

    def metrics(self, labels: np.ndarray, decisions: Decisions) -> Metrics:
        return self.measure(labels, decisions) if len(labels) else dict.fromkeys(self.metric_names)

    def score(self, probabilities: np.ndarray, labels: np.ndarray, threshold: float | None) -> Metrics:
        """The metrics, and the unweighted cross-entropy as "loss"."""
        losses = -np.log(np.maximum(self.likelihoods(probabilities, labels), 1e-12)).sum(1)
        metrics = self.metrics(labels, self.decide(probabilities, threshold))
        return metrics | {"loss": float(losses.mean()) if len(labels) else None}
