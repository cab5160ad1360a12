import numpy as np

from jat.structure import likes
from jat.structure.likes import guess_labels

NODES = 30


def test_the_guesses_are_the_weighted_means_that_dense_matrices_give():
    random = np.random.default_rng(0)
    is_edge = (random.random((NODES, NODES)) < 0.3) & ~np.eye(NODES, dtype=bool)
    ends = np.array(np.nonzero(is_edge))
    labels = np.where(random.random(ends.shape[1]) < 0.3, np.nan, random.normal(size=ends.shape[1]))
    pairs = random.integers(NODES, size=(2, 200))
    found = guess_labels(ends, labels, pairs, NODES)

    known = ~np.isnan(labels)
    design = np.hstack([np.eye(NODES)[end[known]] for end in ends])
    centred = labels[known] - labels[known].mean()
    biases = np.linalg.solve(design.T @ design + 3 * np.eye(2 * NODES), design.T @ centred)
    residuals, is_known = np.zeros((2, NODES, NODES))
    residuals[*ends[:, known]] = centred - design @ biases
    is_known[*ends[:, known]] = 1
    a, others = 1.0 * is_edge, 1 - np.eye(NODES)
    near, sizes, of_targets = 1.0 * (is_edge | is_edge.T), np.sqrt(a.sum(1) + 3), np.sqrt(a.sum(0) + 3)
    likeness = (a @ a.T / np.outer(sizes, sizes)) ** 2 * others
    agreement = residuals / of_targets @ residuals.T / np.outer(sizes, sizes) * others
    expected = [
        near @ a,
        near @ residuals / (near @ is_known + 1),
        likeness @ residuals / (likeness @ is_known + 0.01),
        agreement @ residuals / of_targets,
    ]
    np.testing.assert_allclose(found.source_bias, biases[pairs[0]], atol=1e-3)
    np.testing.assert_allclose(found[1:], [matrix[*pairs] for matrix in expected], atol=1e-3)


def test_only_so_many_of_a_hubs_edges_are_read(monkeypatch):
    monkeypatch.setattr(likes, "MOST_EDGES_A_NODE", 5)
    ends = np.array(np.nonzero(~np.eye(NODES, dtype=bool)))
    found = guess_labels(ends, np.ones(ends.shape[1]), ends, NODES)
    assert 0 < found.common_neighbours.max() <= 5
