import numpy as np
import pytest
from sklearn import metrics
from sklearn.utils.class_weight import compute_class_weight

from jat.tasks import task_for
from jat.tasks.task import Decisions, Target


def test_several_classes_with_one_absent():
    random = np.random.default_rng(0)
    labels, probabilities = random.integers(4, size=300), random.dirichlet([1, 1, 1, 1, 0.5, 1e-3], 300)
    predictions = probabilities.argmax(1)
    assert task_for(Target(6)).score(probabilities, labels, None) == pytest.approx(
        {
            "accuracy": metrics.accuracy_score(labels, predictions),
            "macro_f1": metrics.f1_score(labels, predictions, average="macro"),
            "loss": metrics.log_loss(labels, probabilities, labels=range(6)),
        }
    )
    assert task_for(Target(4)).balanced_weights(labels) == pytest.approx(
        compute_class_weight("balanced", classes=np.arange(4), y=labels)
    )


def test_two_classes_with_the_threshold_of_best_f1():
    random, task = np.random.default_rng(0), task_for(Target(2, positive=0))
    truth = random.random(2000) < 0.01
    scores = (0.7 * random.random(2000) ** 3 + 0.3 * truth).round(2)
    probabilities, labels = np.stack([scores, 1 - scores], 1), np.where(truth, 0, 1)
    found = task.score(probabilities, labels, task.choose_threshold(probabilities, labels))
    assert found["f1"] == pytest.approx(max(metrics.f1_score(truth, scores >= cut) for cut in np.unique(scores)))
    assert found["roc_auc"] == pytest.approx(metrics.roc_auc_score(truth, scores))
    assert found["average_precision"] == pytest.approx(metrics.average_precision_score(truth, scores))
    assert task.score(probabilities[~truth], labels[~truth], 0.5)["roc_auc"] is None


def test_several_labels_a_node():
    labels, predictions = (np.random.default_rng(0).random((2, 200, 5)) < [0.5, 0.3, 0.1, 0.02, 0]).astype(np.int8)
    assert task_for(Target(5, multilabel=True)).metrics(labels, Decisions(predictions)) == pytest.approx(
        {
            f"{mean}_f1": metrics.f1_score(labels, predictions, average=mean, zero_division=0)
            for mean in ("micro", "macro")
        }
        | {"accuracy": metrics.accuracy_score(labels, predictions)}
    )
