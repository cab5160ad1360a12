from dataclasses import replace

import numpy as np
import pytest
from scipy import sparse
from scipy.special import expit, softmax
from sklearn.ensemble import HistGradientBoostingClassifier

from jat.runtime.threads import torch_threads
from jat.shallow import boosting, trees
from jat.shallow.table import NodeTable, fit_projection
from jat.tasks import task_for
from jat.tasks.blend import blend_weights
from jat.tasks.task import Target
from jat.training.inputs import Inputs
from tests.support.graphs import dense
from tests.support.training import FEATURES, GRAPH, NODES

RANDOM = np.random.default_rng(0)
X = RANDOM.standard_normal((400, 5)).astype(np.float32)
THREE = (X[:, 0] > 0).astype(int) + (X[:, 1] * X[:, 2] + RANDOM.normal(0, 0.5, 400) > 0)
CASES = {
    "three classes": (Target(3), THREE),
    "two classes": (Target(2, positive=0), THREE % 2),
    "absent classes": (Target(5), 1 + 2 * (THREE % 2)),
    "several labels": (Target(3, True), np.eye(3, dtype=np.int8)[THREE]),
}


def fit(target, labels):
    train, valid = trees.Rows(X[:300], labels[:300]), trees.Rows(X[300:], labels[300:])
    return trees.fit_forest(task_for(target), train, valid, 200)


@pytest.mark.parametrize("case", CASES)
def test_the_arrays_predict_as_lightgbm_does_at_its_best_round(case, monkeypatch):
    fits, real, (target, labels) = [], boosting._boost_until_worse, CASES[case]

    def noted(booster, rounds):
        fits.append((booster, real(booster, rounds), booster.train_set.get_init_score()[0]))
        return fits[-1][1]

    monkeypatch.setattr(boosting, "_boost_until_worse", noted)
    found = fit(target, labels).probabilities(task_for(target), X)
    logits = [booster.predict(X, num_iteration=kept, raw_score=True) + start for booster, kept, start in fits]
    if target.multilabel:
        np.testing.assert_allclose(found, expit(np.stack(logits, 1)), atol=1e-6)
    else:
        expected = softmax(logits[0] if logits[0].ndim == 2 else np.c_[0 * logits[0], logits[0]], 1)
        np.testing.assert_allclose(found[:, np.unique(labels)], expected, atol=1e-6)


def test_the_trees_are_as_good_as_scikit_learns():
    x = np.random.default_rng(1).standard_normal((6000, 10))
    labels = (x[:, 0] > 0).astype(int) + (x[:, 1] * x[:, 2] + 0.5 * x[:, 9] ** 2 > 0.5)
    train, valid = trees.Rows(x[:3000], labels[:3000]), trees.Rows(x[3000:4000], labels[3000:4000])
    ours = trees.fit_forest(task_for(Target(3)), train, valid, 800).logits(x[4000:]).argmax(1)
    theirs = HistGradientBoostingClassifier(max_bins=63, max_features=0.3, random_state=0).fit(*train)
    assert np.mean(ours == labels[4000:]) > theirs.score(x[4000:], labels[4000:]) - 0.02


@pytest.mark.parametrize("case", CASES)
def test_columns_that_never_vary_give_the_classes_shares(case):
    (target, labels), ones = CASES[case], np.ones((400, 3))
    rows = trees.Rows(ones, labels)
    found = trees.fit_on_grid(task_for(target), rows, rows, 200).probabilities(task_for(target), ones)
    shares = labels.mean(0) if target.multilabel else np.bincount(labels, minlength=target.num_classes) / 400
    np.testing.assert_allclose(found[0], shares, atol=1e-5)


def test_the_number_of_threads_changes_no_tree():
    with torch_threads(1):
        alone = fit(*CASES["three classes"])
    assert np.array_equal(alone.values, fit(*CASES["three classes"]).values)


def test_a_label_that_never_varies_is_predicted_as_it_is():
    target, labels = Target(3, True), np.stack([THREE % 2, 0 * THREE, 0 * THREE + 1], 1)
    np.testing.assert_allclose(fit(target, labels).probabilities(task_for(target), X)[:, 1:], labels[:, 1:], atol=1e-6)


@pytest.mark.parametrize("name", ["roots", "outputs", "features", "children"])
def test_indices_that_lead_outside_are_refused(name):
    forest = fit(*CASES["three classes"])
    with pytest.raises(ValueError, match="not trees"):
        replace(forest, **{name: getattr(forest, name) + 10**6}).logits(X)


@pytest.mark.parametrize("is_sparse", [False, True])
def test_the_table_holds_means_over_one_and_two_hops(is_sparse):
    a, structure, nodes = dense(GRAPH), X[:NODES, :2], np.array([9, 2, 140])
    p = a / np.maximum(a.sum(1, keepdims=True), 1)
    table = NodeTable(GRAPH, Inputs(sparse.csr_array(FEATURES) if is_sparse else FEATURES), None, structure)
    expected = np.hstack([part for v in (FEATURES, structure) for part in (v, p @ v, p @ p @ v)])
    np.testing.assert_allclose(table.rows(nodes), expected[nodes], atol=1e-5)


def test_wide_features_are_narrowed_to_their_leading_directions():
    wide = (FEATURES @ RANDOM.standard_normal((8, 300))).astype(np.float32)
    projection = fit_projection(Inputs(wide), np.arange(NODES))
    assert projection.shape[1] < 100
    np.testing.assert_allclose(wide @ projection @ projection.T, wide, atol=1e-3)


def test_the_blend_finds_the_mixture_that_drew_the_labels():
    random = np.random.default_rng(0)
    members = [random.dirichlet([0.5] * 3, 5000) for _ in range(3)]
    labels = random.multinomial(1, 0.7 * members[0] + 0.3 * members[2]).argmax(1)
    assert blend_weights(task_for(Target(3)), members, labels) == pytest.approx([0.7, 0, 0.3], abs=0.051)


def test_balanced_bins_find_a_rare_class_at_the_far_end_of_a_column():
    x = np.random.default_rng(1).lognormal(size=(30_000, 1)).astype(np.float32)
    labels = (x[:, 0] > np.quantile(x, 0.996)).astype(int)
    task, rows = task_for(Target(2, positive=1)), trees.Rows(x, labels)
    mistakes = [
        np.sum(trees.fit_on_grid(task, rows, rows, 200, balanced_bins=balanced).logits(x).argmax(1) != labels)
        for balanced in (False, True)
    ]
    assert mistakes[0] == labels.sum() and mistakes[1] < 5
