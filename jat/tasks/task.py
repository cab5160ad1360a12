"""What every task is."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from jat.tasks.calibration import Link
from jat.tasks.labels import Labels, quantile_cuts

if TYPE_CHECKING:
    from torch import Tensor

Metrics = dict[str, float | None]  # By name. None is undefined.
Predictor = Callable[[Any], np.ndarray]  # From features [n, F], dense or sparse, to probabilities [n, K].
MANY_CLASSES = 1024  # Past this, a number for each node and class is too much memory.
LOWER_IS_BETTER = ("loss", "mae", "rmse")
PROBABILITY_METRICS = ("brier", "log_loss")


def merit(metrics: Metrics, name: str) -> float:
    """The metric, signed so that higher is better."""
    value = metrics[name] or 0.0
    return -value if name in LOWER_IS_BETTER else value


@dataclass(frozen=True)
class LabelScale:
    """Of labels that are numbers."""

    center: float = 0.0
    spread: float = 1.0
    low: float = 0.0
    high: float = 1.0
    cuts: tuple[float, ...] = ()

    @classmethod
    def fit(cls, labels: np.ndarray) -> "LabelScale":
        """Predictions may leave the labels' range by as much again, but stay above zero if the labels do."""
        least, lower, center, upper, most = np.quantile(labels, [0, 0.25, 0.5, 0.75, 1]).tolist()
        spread = upper - lower or float(np.abs(labels - center).mean()) or 1.0
        low = 2 * least - most if least < 0 else max(2 * least - most, 0.0)
        return cls(center, spread, low, 2 * most - least, tuple(quantile_cuts(labels, 32).tolist()))

    def squeezed(self, labels: np.ndarray) -> np.ndarray:
        return np.arcsinh((labels - self.center) / self.spread)

    def restored(self, squeezed: np.ndarray) -> np.ndarray:
        return np.clip(self.center + self.spread * np.sinh(np.clip(squeezed, -300, 300)), self.low, self.high)


@dataclass(frozen=True)
class Target:
    """What the labels are like. It chooses the task."""

    num_classes: int
    multilabel: bool = False
    positive: int | None = None  # The class that is looked for. Two classes always have one.
    scale: LabelScale | None = None  # Set when the labels are numbers. `num_classes` is then 1.


@dataclass(frozen=True)
class Decisions:
    """All that metrics need of the probabilities."""

    predictions: np.ndarray  # In the form of labels.
    scores: np.ndarray | None = None  # For metrics that rank.
    errors: np.ndarray | None = None  # [n, 2]: each node's `PROBABILITY_METRICS`, where its label was at hand.

    def of(self, nodes: np.ndarray) -> "Decisions":
        return Decisions(**{name: part[nodes] for name, part in vars(self).items() if part is not None})


@dataclass(frozen=True)
class Task(ABC):
    """`labels` are `Labels.values` of labelled nodes; logits and probabilities are [n, K]."""

    target: Target
    class_weights: tuple[float, ...] | None = None

    metric_names: ClassVar[tuple[str, ...]]  # The first is the default. "loss" comes besides.
    classes_exclude_each_other: ClassVar[bool] = True
    ranked_by: ClassVar[str] = "confidence"  # The output column that orders a ranked list.

    @classmethod
    @abstractmethod
    def applies(cls, target: Target) -> bool: ...

    @property
    def input_width(self) -> int:
        """The number of classes in `as_inputs`."""
        return self.target.num_classes

    def as_inputs(self, labels: Labels) -> Labels:
        """As a network is shown them."""
        return labels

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

    @property
    @abstractmethod
    def link(self) -> Link:
        """What calibration works through."""

    def mixed(self, weighted: list[np.ndarray]) -> np.ndarray:
        """The sum of several models' weighted probabilities."""
        return np.minimum(np.sum(weighted, axis=0), 1)

    def usual_answer(self, labels: Labels) -> np.ndarray:
        """[K]: the best outputs for a node of which nothing is known, by these labels."""
        return (labels.counts() / len(labels.values)).astype(np.float32)

    def choose_threshold(self, probabilities: np.ndarray, labels: np.ndarray) -> float | None:
        return None

    @abstractmethod
    def decide(self, probabilities: np.ndarray, threshold: float | None) -> Decisions: ...

    def errors(self, probabilities: np.ndarray, labels: np.ndarray) -> np.ndarray | None:
        """See `Decisions.errors`. A label may be a class that the model lacks. None if there are no probabilities."""
        return None

    def decide_against(self, probabilities: np.ndarray, threshold: float | None, labels: np.ndarray) -> Decisions:
        """`decide`, with the `errors`."""
        return replace(self.decide(probabilities, threshold), errors=self.errors(probabilities, labels))

    @abstractmethod
    def losses(self, probabilities: np.ndarray, labels: np.ndarray, floor: float = 1e-12) -> np.ndarray:
        """[n], unweighted. No probability counts as less than `floor`."""

    @abstractmethod
    def measure(self, labels: np.ndarray, decisions: Decisions) -> Metrics:
        """`metric_names`, for at least one node."""

    @abstractmethod
    def output_columns(self, probabilities: np.ndarray, decisions: Decisions) -> dict[str, np.ndarray]:
        """What is written beside the prediction. A masked array [n, K] gives lists of its unmasked values."""

    @abstractmethod
    def evidence(self, probabilities: np.ndarray) -> np.ndarray:
        """[n]: how strongly each row speaks for what the first row is ranked by. For a class, its log-odds."""

    @abstractmethod
    def hits(self, labels: np.ndarray, decisions: Decisions, top: np.ndarray) -> tuple[int, int, int]:
        """Of a list that holds the `top` of these nodes: (what it rightly claims, all it claims, all there is)."""

    @abstractmethod
    def comparable(self, labels: Labels) -> Labels | None:
        """Another graph's labels in this task's form, or None if they cannot be scored."""

    @abstractmethod
    def fit_linear(self, x: Any, labels: np.ndarray, penalty: float) -> Predictor:
        """The baseline without a graph: mean loss + penalty / 2 |W|^2."""

    def metrics(self, labels: np.ndarray, decisions: Decisions) -> Metrics:
        """`metric_names`, and the `PROBABILITY_METRICS` if the decisions have errors."""
        more = () if decisions.errors is None else PROBABILITY_METRICS
        if not len(labels):
            return dict.fromkeys((*self.metric_names, *more))
        means = [] if decisions.errors is None else decisions.errors.mean(0, dtype=np.float64).tolist()
        return self.measure(labels, decisions) | dict(zip(more, means, strict=True))

    def metric(self, name: str, labels: np.ndarray, decisions: Decisions) -> float | None:
        """One of `measure`'s. A task whose others are slow overrides this, since an interval calls it many times."""
        return self.measure(labels, decisions)[name]

    def ranking_metrics(self, labels: np.ndarray, decisions: Decisions, priority: np.ndarray, k: int) -> Metrics:
        """Of the `k` nodes of highest `priority`. Ties keep their order."""
        top = np.argsort(-priority, kind="stable")[:k]
        right, claimed, wanted = self.hits(labels, decisions, top) if len(top) else (0, 0, 0)
        precision, recall = (right / whole if whole else None for whole in (claimed, wanted))
        return {"precision_at_k": precision, "recall_at_k": recall, "k": len(top)}

    def digest(self, logits: "Tensor", labels: np.ndarray) -> np.ndarray:
        """[n, any]: all that `judge` needs to know of these nodes."""
        return self.probabilities(logits)

    def judge(
        self, digests: np.ndarray, labels: np.ndarray, threshold: float | None = None
    ) -> tuple[Metrics, float | None]:
        """(`score`, the threshold). Without one, the best for these nodes is chosen."""
        threshold = self.choose_threshold(digests, labels) if threshold is None else threshold
        return self.score(digests, labels, threshold), threshold

    def score(self, probabilities: np.ndarray, labels: np.ndarray, threshold: float | None) -> Metrics:
        """The metrics, and the mean of `losses` as "loss"."""
        losses = self.losses(probabilities, labels)
        metrics = self.metrics(labels, self.decide(probabilities, threshold))
        return metrics | {"loss": float(losses.mean()) if len(labels) else None}
