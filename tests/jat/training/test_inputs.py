import numpy as np
import pytest
import torch
from scipy import sparse

from jat.nn.steps import Dropout, Nodes
from jat.training.bins import fit_bins
from jat.training.inputs import Inputs

RANDOM = np.random.default_rng(0)
X = np.stack([RANDOM.lognormal(size=200), RANDOM.integers(5, size=200), RANDOM.normal(size=200)], 1, dtype=np.float32)
EXTRA, LABELS = RANDOM.standard_normal((200, 2), np.float32), np.eye(2, dtype=np.float32)[np.arange(200) % 2]


def as_dense(rows):
    if isinstance(rows, torch.Tensor):
        return rows
    shape = rows.pattern.num_targets, rows.pattern.num_sources
    return torch.zeros(shape).index_put((rows.pattern.targets, rows.pattern.sources), rows.values)


@pytest.mark.parametrize("norm", [2, None])
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_a_row_is_features_then_extras_then_bins_then_labels(form, norm):
    scaling = {"shift": np.zeros(3, np.float32), "scale": np.full(3, 0.3, np.float32)}
    inputs = Inputs(
        form(X), norm, **scaling, known_labels=sparse.csr_array(LABELS), extra=EXTRA, bins=fit_bins(form(X), 99)
    )
    bins = [
        np.interp(X[:, column], np.quantile(X[:, column], [k / 16, (k + 1) / 16]), [-0.5, 0.5])
        for column in (0, 2)
        for k in range(16)
    ]
    lengths, shown = np.linalg.norm(X, axis=1, keepdims=True) if norm else 1, np.arange(200, dtype=np.float32) % 3
    expected = np.hstack([0.3 * X / lengths, EXTRA, np.stack(bins, 1), LABELS * shown[:, None]])
    np.testing.assert_allclose(as_dense(inputs.take(torch.arange(200), torch.tensor(shown))), expected, atol=1e-4)


def test_an_embedding_or_a_bag_of_words_gets_no_bins():
    assert not len(fit_bins(RANDOM.normal(size=(200, 128)), 512).columns)
    assert not len(fit_bins(sparse.random_array((900, 20), density=0.1, random_state=0), 512).columns)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_input_dropout_can_spare_all_but_the_features(form):
    ids = torch.arange(200)
    rows = Inputs(form(X), extra=EXTRA).take(ids)
    dropped = as_dense(Dropout(0.5, "input", 3)((rows,), Nodes(ids, ids, 7, training=True))[0]).numpy()
    assert np.array_equal(dropped[:, 3:], EXTRA) and set(dropped[:, 0] / X[:, 0]) == {0, 2}


def test_sparse_labels_give_the_rows_that_dense_ones_do():
    options = {"shift": X.mean(0), "scale": X.std(0), "extra": EXTRA}
    known, nodes = sparse.csr_array(LABELS), np.arange(200)
    found, expected = Inputs(X, **options).with_sparse_labels(known), Inputs(X, known_labels=known, **options)
    assert found.is_sparse and found.takes_labels
    np.testing.assert_array_equal(found.matrix(nodes).toarray(), expected.matrix(nodes))
