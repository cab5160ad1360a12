"""Calibration, blending and intervals, against scikit-learn and against known truths."""

import numpy as np
import pytest
from scipy.special import expit, logit, softmax
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score

from jat.tasks import task_for
from jat.tasks.blend import Blend
from jat.tasks.calibration import Calibration, Sigmoid, Softmax
from jat.tasks.intervals import Estimate
from jat.tasks.task import Decisions, LabelScale, Target

BINARY = task_for(Target(2, positive=1))


def both(scores):
    return np.column_stack([1 - scores, scores])


def test_two_classes_get_platts_scaling():
    random = np.random.default_rng(0)
    logits = random.normal(size=5000)
    labels, wrong = (random.random(5000) < expit(logits)).astype(int), expit(3 * logits - 2)
    found = Calibration.fit(Softmax(), both(wrong), labels).apply(Softmax(), both(wrong))
    expected = LogisticRegression(C=1e6).fit(logit(wrong)[:, None], labels).predict_proba(logit(wrong)[:, None])
    np.testing.assert_allclose(found, expected, atol=3e-3)


@pytest.mark.parametrize("link", [Softmax(), Sigmoid()])
def test_a_temperature_and_biases_are_undone(link):
    random = np.random.default_rng(0)
    logits = random.normal(size=(20_000, 4))
    if isinstance(link, Softmax):
        truth = softmax(logits, 1)
        labels = (truth.cumsum(1) < random.random((20_000, 1))).sum(1)
    else:
        truth = expit(logits)
        labels = (random.random(truth.shape) < truth).astype(np.int8)
    wrong = link.outputs(2.5 * logits + [1, 0, -1, 0.5])
    assert np.abs(Calibration.fit(link, wrong, labels).apply(link, wrong) - truth).max() < 0.03


def test_outputs_that_mislead_are_flattened_and_not_turned_over():
    scores = np.linspace(0.01, 0.99, 200)
    found = Calibration.fit(Softmax(), both(scores), (scores < 0.3).astype(int)).apply(Softmax(), both(scores))[:, 1]
    assert (np.diff(found) > 0).all() and np.abs(found - 0.3).max() < 0.03


def test_a_few_faultless_nodes_prove_no_certainty():
    scores = np.repeat([1e-9, 1 - 1e-9], 15)
    found = Calibration.fit(Softmax(), both(scores), np.repeat([0, 1], 15)).apply(Softmax(), both(scores))
    assert 0.9 < found[-1, 1] < 0.995


@pytest.mark.parametrize(("count", "least", "most"), [(12, 0.35, 0.8), (5000, 1.0, 1.0)])
def test_weights_leave_equal_only_on_evidence(count, least, most):
    random = np.random.default_rng(0)
    truth = expit(2 * random.normal(size=count))
    outputs = {"good": both(truth), "noise": both(random.random(count))}
    blend = Blend.fit(BINARY, outputs, (random.random(count) < truth).astype(int), calibrates=True)
    assert least <= blend.weights["good"] <= most


def test_a_lognormals_mean_and_deciles_are_found_from_its_median():
    random = np.random.default_rng(0)
    medians = np.exp(random.uniform(2, 6, 40_000))
    labels = medians * random.lognormal(0, 0.8, len(medians))
    task = task_for(Target(1, scale=LabelScale.fit(labels)))
    blend = Blend.fit(task, {"": medians[:, None]}, labels, calibrates=False)
    columns = blend.columns(task, np.array([[20.0], [200.0]]))
    for name, factor in {
        "expected": np.exp(0.8**2 / 2),
        "low": np.exp(-1.2816 * 0.8),
        "high": np.exp(1.2816 * 0.8),
    }.items():
        np.testing.assert_allclose(columns[name], factor * np.array([20, 200]), rtol=0.08)


def test_an_interval_holds_the_true_roc_auc_nineteen_times_in_twenty():
    random, held = np.random.default_rng(0), []
    for _ in range(150):
        labels = (random.random(200) < 0.3).astype(int)
        scores = random.normal(labels)
        estimate = Estimate.of(BINARY, "roc_auc", labels, Decisions(labels, scores))
        low, high = estimate.interval("roc_auc", 200)
        held.append(low < 0.7602 < high)  # The normal distribution at 1 / sqrt(2).
    assert estimate.value == pytest.approx(roc_auc_score(labels, scores)) and 0.9 <= np.mean(held) <= 0.99


def test_the_quick_micro_f1_is_the_full_one():
    task = task_for(Target(5, multilabel=True))
    labels, said = (np.random.default_rng(0).random((2, 200, 5)) < 0.3).astype(np.int8)
    assert task.metric("micro_f1", labels, Decisions(said)) == pytest.approx(
        task.measure(labels, Decisions(said))["micro_f1"]
    )
