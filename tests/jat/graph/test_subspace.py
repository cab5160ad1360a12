import numpy as np
import pytest
from scipy import sparse
from threadpoolctl import threadpool_limits

from jat.graph.eigen import leading_eigenpairs
from jat.graph.subspace import leading_subspace
from tests.support.graphs import clique, from_pairs, random_graph, star
from tests.support.training import GRAPH

MATRICES = {
    "citations": GRAPH.matrix(),
    "random": random_graph(500, 900).matrix(),
    "star": star(300).matrix(),
    "ring": from_pairs([(k, (k + 1) % 400) for k in range(400)], 400).matrix(),
    "clique": clique(60).matrix(),
    "equal-components": sparse.block_diag([clique(5).matrix()] * 80, format="csr"),
    "one-edge": from_pairs([(7, 9)], 200).matrix(),
}


@pytest.mark.parametrize("name", MATRICES)
def test_it_finds_numpys_eigenvalues_and_orthonormal_vectors(name):
    matrix = MATRICES[name]
    values, vectors = leading_subspace(matrix, 12, 1e-3)
    expected = np.linalg.eigvalsh(matrix.toarray())[::-1][:12]
    np.testing.assert_allclose(values, expected, atol=1e-4 * expected[0])
    np.testing.assert_allclose(vectors.T @ vectors, np.eye(12), atol=1e-3)
    assert np.linalg.norm(matrix @ vectors - vectors * values, axis=0).max() < 1.1e-3 * expected[0]


@pytest.mark.parametrize("name", ["citations", "random", "ring"])
def test_rough_vectors_lie_in_the_span_of_the_leading_ones(name):
    """A ring's eigenvalues are so close that a fixed tolerance of a few percent would not do."""
    vectors = leading_subspace(MATRICES[name], 16, 1e-3, rough=True)[1]
    exact = np.linalg.eigh(MATRICES[name].toarray())[1][:, -24:]
    assert np.linalg.norm(exact.T @ vectors, axis=0).min() > 0.98


def test_the_number_of_threads_changes_no_bit():
    matrix, results = random_graph(20_000, 60_000).matrix(), []
    for threads in (1, 3):
        with threadpool_limits(threads, "blas"):
            results.append(leading_subspace(matrix, 4, 1e-2)[1])
    assert np.array_equal(*results)


def test_lanczos_settles_for_a_mixture_of_a_long_rings_eigenvectors():
    matrix = from_pairs([(k, (k + 1) % 8000) for k in range(8000)], 8000).matrix(np.float64)
    values, vectors = leading_eigenpairs(matrix, 3)
    np.testing.assert_allclose(values, 2, atol=2e-3)  # They are 2 cos(2 pi k / N).
    assert np.linalg.norm(matrix @ vectors - vectors * values, axis=0).max() < 2.1e-3
