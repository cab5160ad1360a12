import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from sklearn.linear_model import Lasso

from jat import self_expression
from jat.structure.products import GRAM_LIMIT
from jat.structure.self_expression import SelfExpression
from tests.support.graphs import clique, dense, edge_index, from_pairs, random_graph, star, wheel
from tests.support.lasso import allowed_entries, solve_and_check


@given(
    st.lists(st.tuples(st.integers(0, 11), st.integers(0, 11)), max_size=60),
    st.sampled_from([0.05, 1.0, 5.0, 100.0]),
    st.booleans(),
    st.sampled_from(["neighbors", "all"]),
)
def test_any_small_graph_is_solved(pairs, beta, self_loops, support):
    solve_and_check(from_pairs(pairs, 12), beta, 0.01, self_loops, support)


@pytest.mark.parametrize("support", ["neighbors", "all"])
def test_the_objective_equals_scikit_learns(support):
    graph, beta = random_graph(40, 220), 5.0
    a, (_, objectives) = dense(graph), solve_and_check(graph, beta, 1e-4, support=support)
    for i, allowed in enumerate(allowed_entries(graph, support)):
        lasso = Lasso(1 / (2 * beta * len(a)), fit_intercept=False, tol=1e-10, max_iter=200_000)
        c = lasso.fit(a[allowed].T, a[i]).coef_
        assert objectives[i] == pytest.approx(np.abs(c).sum() + beta * np.square(a[i] - c @ a[allowed]).sum(), 1e-5)


@pytest.mark.parametrize("spokes", [3, 4, 5, 200, GRAM_LIMIT + 117])
def test_wheels(spokes):
    assert solve_and_check(wheel(spokes))[0][0].any()


def test_hubs_that_adjoin_each_other():
    random = np.random.default_rng(0)
    spokes = [(hub, j) for hub in range(5) for j in range(700) if random.random() < (0.9, 0.7, 0.4, 0.3, 0.3)[hub]]
    solve_and_check(from_pairs([*spokes, *random.integers(700, size=(2500, 2))], 700))


def test_a_clique_has_its_closed_form():
    n, beta = 30, 5.0
    c, _ = solve_and_check(clique(n), beta, 1e-3)
    expected = (n - 2 - 1 / (2 * beta)) / ((n - 2) ** 2 + n - 1)
    np.testing.assert_allclose(c, expected * (1 - np.eye(n)), atol=2e-4)


@pytest.mark.parametrize("support", ["neighbors", "all"])
def test_twins_get_equal_values(support):
    c, _ = solve_and_check(
        from_pairs([(0, 1), (1, 5), *((hub, t) for hub in (0, 1) for t in (2, 3, 4))], 6), support=support
    )
    assert c[0, 2] == c[0, 3] == c[0, 4] != 0


@pytest.mark.parametrize("graph", [star(600), from_pairs([], 4)], ids=["star", "edgeless"])
def test_without_triangles_c_is_empty(graph):
    assert not solve_and_check(graph)[0].any()


def test_self_loops_fill_a_stars_rows():
    assert solve_and_check(star(5), self_loops=True)[0].any(1).all()


def test_a_row_does_not_depend_on_its_shard():
    solver = SelfExpression(random_graph(90, 900))
    pieces = [solver.solve(start, stop).value for start, stop in ((0, 1), (1, 40), (40, 90))]
    np.testing.assert_array_equal(np.concatenate(pieces), solver.solve(0, 90).value)


def test_the_public_function_follows_the_callers_columns():
    graph = random_graph(30, 150)
    c, edges = solve_and_check(graph)[0], edge_index(graph)
    edges = torch.cat([edges, edges[:, :5], torch.tensor([[3], [3]])], 1)
    edges = edges[:, torch.randperm(edges.shape[1], generator=torch.Generator().manual_seed(0))]
    assert np.abs(c - c.T).max() > 0.1
    np.testing.assert_array_equal(self_expression(edges, 30), c[edges[1], edges[0]])


def test_an_unsolved_row_is_not_silent():
    with pytest.warns(UserWarning, match="did not reach tolerance"):
        self_expression(edge_index(clique(4)), 4, tolerance=1e-11)
