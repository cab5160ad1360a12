import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from sklearn.linear_model import ElasticNet
from sklearn.metrics.pairwise import cosine_similarity

from jat.links.columns import as_marks, column_vectors
from jat.links.known import Relation
from jat.links.likeness import MOST_ENTRIES, Likeness, cosines_with
from jat.links.sparse_rows import heaviest, lengths, padded, values_at, without


def random_matrix(rows, columns, density, seed=0, least=0.5):
    random = np.random.default_rng(seed)
    dense = random.uniform(least, 1.5, (rows, columns)) * (random.random((rows, columns)) < density)
    return sparse.csr_array(dense.astype(np.float32))


def discounted(matrix):
    dense = matrix.toarray().astype(float)
    return dense / np.maximum(np.count_nonzero(dense, axis=0), 1) ** 0.25


@pytest.mark.parametrize(("ridge", "lasso"), [(15, 0), (1, 0), (2, 0.5)])
def test_a_row_is_the_elastic_net_on_its_nearest_rows(ridge, lasso):
    matrix = random_matrix(60, 80, 0.2)
    found = Likeness(matrix, 10, ridge, lasso).solve(0, 60)
    dense = discounted(matrix)
    cosines = cosine_similarity(dense) - 2 * np.eye(60)
    for row in range(60):
        own = found.row == row
        likes = np.sort(np.argsort(-cosines[row])[:10])
        assert found.col[own].tolist() == likes.tolist()
        assert found.cosine[own] == pytest.approx(cosines[row, likes], abs=1e-5)
        ratio = max(lasso / (ridge + lasso), 1e-9)
        peer = ElasticNet((ridge + lasso) / 80, l1_ratio=ratio, fit_intercept=False, tol=1e-10)
        assert found.value[own] == pytest.approx(peer.fit(dense[likes].T, dense[row]).coef_, abs=2e-3)
    assert cosines_with(matrix, 3) == pytest.approx(cosine_similarity(dense)[3], abs=1e-5)


def test_a_row_does_not_depend_on_its_shard_and_an_empty_one_has_no_likes():
    matrix = sparse.vstack([random_matrix(49, 30, 0.1), sparse.csr_array((1, 30))], "csr")
    solver = Likeness(matrix, 7, 3.0)
    whole = solver.solve(0, 50)
    parts = [solver.solve(start, start + 10) for start in range(0, 50, 10)]
    for name in ("row", "col", "value", "cosine"):
        assert np.array_equal(getattr(whole, name), np.concatenate([getattr(part, name) for part in parts]))
    assert 49 not in whole.row and 49 not in whole.col and cosines_with(matrix, 49) is None


def test_hubs_are_sampled_and_keep_their_overlap():
    dense = np.zeros((3, 60_000), np.float32)
    dense[0, :40_000] = dense[1, 20_000:] = dense[2, :50] = 1
    solver = Likeness(sparse.csr_array(dense), 2, 15.0)
    assert lengths(solver.matrix).max() < 1.2 * MOST_ENTRIES
    found = solver.solve(0, 1)
    exact = cosine_similarity(discounted(sparse.csr_array(dense)))[0, 1]
    assert found.cosine[found.col == 1] == pytest.approx(exact, abs=0.05)


@given(st.integers(0, 1000), st.integers(1, 12), st.floats(0, 1))
def test_the_operations_on_rows_agree_with_dense_ones(seed, most, density):
    matrix = random_matrix(9, 14, density, seed, least=-1)
    other = random_matrix(9, 14, 0.3, seed + 1)
    dense = matrix.toarray()
    kept = heaviest(matrix, most)
    for row, values in zip(dense, kept.toarray(), strict=True):
        assert sorted(values[values != 0]) == sorted(row[row != 0])[-most:]
    columns = padded(kept, most)
    assert np.array_equal(values_at(matrix, columns), np.take_along_axis(dense, columns, 1) * (columns >= 0))
    dropped = np.arange(14) % 5 == 0
    assert np.array_equal(without(matrix, other, dropped).toarray(), dense * (other.toarray() == 0) * ~dropped)


def test_near_numbers_share_more_marks_and_kinds_share_none():
    features = np.stack([np.tile(np.arange(1.0, 129), 2), np.ones(256)], 1)
    cosines = cosine_similarity(as_marks(features, [slice(0, 128), slice(128, 256)]))
    assert cosines[0, 1] > cosines[0, 5] > cosines[0, 20] > cosines[0, 100] == cosines[0, 128] == 0


def test_wide_vectors_are_alike_by_their_direction():
    random = np.random.default_rng(0)
    vectors = np.repeat(random.normal(size=(20, 64)), 2, 0) + random.normal(0, 0.3, (40, 64))
    cosines = cosine_similarity(as_marks(vectors, [slice(None)])) - np.eye(40)
    assert cosines.argmax(1).tolist() == (np.arange(40) ^ 1).tolist()


def test_a_users_vector_is_that_of_the_items_that_it_links_to():
    marks = sparse.csr_array(np.vstack([np.zeros((2, 2)), np.eye(2), np.eye(2)]).astype(np.float32))
    vectors = column_vectors(Relation("", 6, slice(0, 2), slice(2, 6), True, np.array([[0, 1], [2, 3]])), marks)
    assert vectors[:2] @ vectors[4:].T == pytest.approx(np.array([[1, -1], [-1, 1]]), abs=1e-5)
