import numpy as np
import pytest
import torch
from scipy import sparse
from sklearn.metrics import ndcg_score

from jat.links.baselines import by_common_neighbours, by_popularity
from jat.links.known import Known, Relation
from jat.links.metrics import ndcgs, recalls
from jat.links.mix import Examples, Mix


def examples(sources, rule):
    """Each source links to the one of its 28 candidates that the rule likes best. Two slots are padding."""
    inputs = np.random.default_rng(sources).normal(size=(sources, 30, 3)).astype(np.float32)
    is_candidate = np.tile(np.arange(30) < 28, (sources, 1))
    return Examples(inputs, is_candidate, np.eye(30, dtype=bool)[rule(inputs[:, :28]).argmax(1)])


def test_the_gradient_is_torchs():
    given = examples(100, lambda x: x[..., 1])
    random = np.random.default_rng(0)
    mix = Mix(*(random.normal(size=shape).astype(np.float32) for shape in ((3, 6), 5, 5)))
    first, bias, second = weights = [torch.tensor(each, requires_grad=True) for each in vars(mix).values()]
    x = torch.tensor(given.inputs[:, :28])
    logits = x @ first[:, 0] + (x @ first[:, 1:] + bias).relu() @ second
    expected = torch.nn.functional.cross_entropy(logits, torch.tensor(given.is_link.argmax(1)), reduction="sum")
    expected.backward()
    loss, gradient = mix.loss_and_gradient(given)
    assert loss == pytest.approx(expected.item(), rel=1e-4)
    assert gradient == pytest.approx(torch.cat([each.grad.flatten() for each in weights]).numpy(), abs=1e-2)


def test_the_mix_learns_what_no_weighted_sum_can():
    def rule(x):
        return np.abs(x[..., 1])

    mix = Mix.fit(examples(2000, rule))
    unseen = examples(300, rule)
    scores = mix.scores(unseen.inputs, unseen.is_candidate)
    assert (scores.argmax(1) == unseen.is_link.argmax(1)).mean() > 0.85
    assert scores.sum(1) == pytest.approx(1, abs=1e-5) and not scores[:, 28:].any()


def test_without_examples_the_first_input_gives_the_order():
    given = examples(20, lambda x: x[..., 0])
    scores = Mix.fit(given.of(slice(0))).scores(given.inputs, given.is_candidate)
    assert np.array_equal(scores.argmax(1), given.is_link.argmax(1))


def test_the_metrics_count_every_link_over_all_candidates():
    random = np.random.default_rng(0)
    scores = random.random((40, 50))
    truth = random.random((40, 50)) < np.linspace(0.1, 0.5, 40)[:, None]
    candidates = np.argsort(-scores, axis=1)[:, :10]
    links = sparse.csr_array(truth.astype(np.float32))
    assert ndcgs(candidates, links).mean() == pytest.approx(ndcg_score(truth, scores, k=10))
    expected = [
        len(set(row) & set(np.flatnonzero(own))) / own.sum() for row, own in zip(candidates, truth, strict=True)
    ]
    assert recalls(candidates, links) == pytest.approx(expected)
    assert not recalls(np.full((40, 10), -1), links).any()


@pytest.mark.parametrize("kinds", [1, 2])
def test_the_baselines_rank_as_dense_counts_do(kinds):
    sources, targets = (slice(0, 70),) * 2 if kinds == 1 else (slice(40, 70), slice(0, 40))
    random = np.random.default_rng(0)
    ends = np.stack([random.integers(each.start, each.stop, 300) for each in (sources, targets)])
    ends = ends[:, ends[0] != ends[1]]
    known = Known(Relation("", 70, sources, targets, kinds == 2, ends))
    adjacency = np.zeros((70, 70))
    adjacency[*ends] = adjacency[*ends[::-1]] = 1
    rows = np.arange(70)[sources]
    popularity = np.tile(adjacency.sum(0), (70, 1))
    for baseline, scores in (
        (by_popularity, popularity),
        (by_common_neighbours, np.linalg.matrix_power(adjacency, kinds + 1)),
    ):
        scores = np.where(adjacency + np.eye(70), -1, scores)[rows]
        found = np.take_along_axis(scores, baseline(known, rows, 5), 1)
        assert np.array_equal(found, -np.sort(-scores[:, targets])[:, :5])
