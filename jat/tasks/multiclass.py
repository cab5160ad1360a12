"""One class a node: softmax and cross-entropy."""

from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from jat.tasks.calibration import Link, Softmax
from jat.tasks.labels import Labels, Quantities
from jat.tasks.task import Decisions, Metrics, Predictor, Target, Task
from jat.tasks.threshold import unweighted

if TYPE_CHECKING:
    from torch import Tensor


def log_odds(probabilities: np.ndarray, chosen: int) -> np.ndarray:
    """[n]: of the `chosen` class against all the others."""
    sides = probabilities[:, chosen], np.delete(probabilities, chosen, 1).sum(1)
    own, others = np.log(np.maximum(sides, np.finfo(probabilities.dtype).tiny))
    return own - others


class Multiclass(Task):
    metric_names: ClassVar[tuple[str, ...]] = ("accuracy", "macro_f1")

    @classmethod
    def applies(cls, target: Target) -> bool:
        return not target.multilabel

    def balanced_weights(self, labels: np.ndarray) -> tuple[float, ...]:
        """n / (K n_k), where K counts the classes that occur."""
        counts = np.bincount(labels, minlength=self.target.num_classes)
        return tuple((len(labels) / (np.count_nonzero(counts) * np.maximum(counts, 1))).tolist())

    def summed_loss(self, logits: "Tensor", labels: "Tensor", class_weights: "Tensor | None") -> "Tensor":
        from torch.nn.functional import cross_entropy

        return cross_entropy(logits, labels.long(), weight=class_weights, reduction="sum")

    def total_weight(self, labels: np.ndarray) -> float:
        return float(len(labels) if self.class_weights is None else np.asarray(self.class_weights)[labels].sum())

    def probabilities(self, logits: "Tensor") -> np.ndarray:
        return unweighted(logits, self.class_weights).softmax(1).cpu().numpy()

    @property
    def link(self) -> Link:
        return Softmax()

    def decide(self, probabilities: np.ndarray, threshold: float | None) -> Decisions:
        """Class weights favour the rare classes here, and leave the probabilities true."""
        weighted = (
            probabilities if self.class_weights is None else probabilities * np.array(self.class_weights, np.float32)
        )
        return Decisions(weighted.argmax(1))

    def errors(self, probabilities: np.ndarray, labels: np.ndarray) -> np.ndarray:
        is_known = (labels >= 0) & (labels < probabilities.shape[1])
        right = is_known * probabilities[np.arange(len(labels)), labels * is_known].astype(np.float64)
        squares = np.einsum("ij,ij->i", probabilities, probabilities, dtype=np.float64)
        return np.column_stack([squares - 2 * right + 1, -np.log(np.maximum(right, 1e-12))]).astype(np.float32)

    def losses(self, probabilities: np.ndarray, labels: np.ndarray, floor: float = 1e-12) -> np.ndarray:
        return -np.log(np.maximum(probabilities[np.arange(len(labels)), labels], floor))

    def measure(self, labels: np.ndarray, decisions: Decisions) -> Metrics:
        # Counted here, since scikit-learn's input checks would cost a small graph as much as its epoch.
        correct, count = labels == decisions.predictions, max(self.target.num_classes, int(labels.max()) + 1)
        sizes = np.bincount(labels, minlength=count) + np.bincount(decisions.predictions, minlength=count)
        f1 = 2 * np.bincount(labels[correct], minlength=count) / np.maximum(sizes, 1)
        return {"accuracy": float(correct.mean()), "macro_f1": float(f1[sizes > 0].mean())}

    def output_columns(self, probabilities: np.ndarray, decisions: Decisions) -> dict[str, np.ndarray]:
        return {"confidence": probabilities[np.arange(len(probabilities)), decisions.predictions]}

    def evidence(self, probabilities: np.ndarray) -> np.ndarray:
        return log_odds(probabilities, int(self.decide(probabilities[:1], None).predictions[0]))

    def hits(self, labels: np.ndarray, decisions: Decisions, top: np.ndarray) -> tuple[int, int, int]:
        return int(np.sum(labels[top] == decisions.predictions[top])), len(top), len(labels)

    def comparable(self, labels: Labels) -> Labels | None:
        return None if labels.multilabel or isinstance(labels, Quantities) else labels

    def fit_linear(self, x: Any, labels: np.ndarray, penalty: float) -> Predictor:
        from sklearn.linear_model import LogisticRegression

        classes = np.unique(labels)
        model = LogisticRegression(C=1 / (penalty * len(labels)), max_iter=50)
        if len(classes) > 1:
            model.fit(x, labels)

        def predict(rows: Any) -> np.ndarray:
            probabilities = np.zeros((rows.shape[0], self.target.num_classes), np.float32)
            probabilities[:, classes] = model.predict_proba(rows) if len(classes) > 1 else 1
            return probabilities

        return predict
