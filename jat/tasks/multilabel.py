"""Several labels a node: one sigmoid for each, and one threshold for all."""

from typing import TYPE_CHECKING, Any

import numpy as np

from jat.tasks.calibration import Link, Sigmoid
from jat.tasks.labels import Labels, Quantities
from jat.tasks.task import Decisions, Metrics, Predictor, Target, Task
from jat.tasks.threshold import best_threshold, passes, unweighted

if TYPE_CHECKING:
    from torch import Tensor

_MOST_CELLS = 2**24


class Multilabel(Task):
    metric_names = ("micro_f1", "macro_f1", "accuracy")
    classes_exclude_each_other = False

    @classmethod
    def applies(cls, target: Target) -> bool:
        return target.multilabel

    def balanced_weights(self, labels: np.ndarray) -> tuple[float, ...]:
        """Each label's negatives over its positives."""
        counts = np.maximum(labels.sum(0), 1)
        return tuple((np.maximum(len(labels) - counts, 1) / counts).tolist())

    def summed_loss(self, logits: "Tensor", labels: "Tensor", class_weights: "Tensor | None") -> "Tensor":
        from torch.nn.functional import binary_cross_entropy_with_logits as cross_entropy

        return cross_entropy(logits, labels.to(logits.dtype), pos_weight=class_weights, reduction="sum")

    def probabilities(self, logits: "Tensor") -> np.ndarray:
        return unweighted(logits, self.class_weights).sigmoid().cpu().numpy()

    @property
    def link(self) -> Link:
        return Sigmoid()

    def choose_threshold(self, probabilities: np.ndarray, labels: np.ndarray) -> float:
        step = 1 + labels.size // _MOST_CELLS  # Sorting takes some 60 bytes a cell.
        return best_threshold(probabilities[::step].ravel(), labels[::step].ravel() == 1)

    def decide(self, probabilities: np.ndarray, threshold: float | None) -> Decisions:
        return Decisions(passes(probabilities, threshold).astype(np.int8))

    def losses(self, probabilities: np.ndarray, labels: np.ndarray, floor: float = 1e-12) -> np.ndarray:
        return -np.log(np.maximum(np.where(labels == 1, probabilities, 1 - probabilities), floor)).sum(1)

    def errors(self, probabilities: np.ndarray, labels: np.ndarray) -> np.ndarray:
        """As means over the model's labels."""
        width = probabilities.shape[1]
        squares = np.square(probabilities - labels[:, :width]).sum(1)
        return np.column_stack([squares, self.losses(probabilities, labels[:, :width])]).astype(np.float32) / width

    def metric(self, name: str, labels: np.ndarray, decisions: Decisions) -> float | None:
        if name != "micro_f1":
            return super().metric(name, labels, decisions)
        said = decisions.predictions
        right = np.count_nonzero(labels[:, : said.shape[1]] & said)
        return 2 * int(right) / max(int(np.count_nonzero(labels) + np.count_nonzero(said)), 1)

    def measure(self, labels: np.ndarray, decisions: Decisions) -> Metrics:
        """`labels` may have further classes, which the model never predicts."""
        from scipy.sparse import csr_array
        from sklearn.metrics import f1_score

        truth, said = csr_array(labels), csr_array(decisions.predictions)
        for matrix in (truth, said):
            matrix.resize(len(labels), labels.shape[1] + 1)  # scikit-learn takes a lone column for two classes.
        options = {"labels": np.arange(labels.shape[1]), "zero_division": 0}
        return {
            "micro_f1": float(f1_score(truth, said, average="micro", **options)),
            "macro_f1": float(f1_score(truth, said, average="macro", **options)),
            "accuracy": float(np.mean((truth != said).sum(1) == 0)),
        }

    def output_columns(self, probabilities: np.ndarray, decisions: Decisions) -> dict[str, np.ndarray]:
        return {"confidence": np.ma.masked_array(probabilities, decisions.predictions == 0)}

    def evidence(self, probabilities: np.ndarray) -> np.ndarray:
        return self.link.logits(probabilities[:, probabilities[0].argmax()])

    def hits(self, labels: np.ndarray, decisions: Decisions, top: np.ndarray) -> tuple[int, int, int]:
        said = decisions.predictions[top] == 1
        return int(np.sum(labels[top, : said.shape[1]][said] == 1)), int(said.sum()), int(np.sum(labels == 1))

    def comparable(self, labels: Labels) -> Labels | None:
        if isinstance(labels, Quantities):
            return None
        return labels if labels.multilabel else labels.as_indicators()

    def fit_linear(self, x: Any, labels: np.ndarray, penalty: float) -> Predictor:
        """Without a hidden layer, this is one logistic regression a label, all fitted at once."""
        from sklearn.neural_network import MLPClassifier

        model = MLPClassifier((), solver="lbfgs", alpha=penalty * len(labels), max_iter=50, random_state=0)
        model.fit(x, np.pad(labels, ((0, 0), (0, 1))))  # Again no lone column.
        return lambda rows: model.predict_proba(rows)[:, :-1]
