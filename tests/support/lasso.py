"""Eq. 2's optimality conditions, in dense arithmetic."""

import numpy as np

from jat.structure.self_expression import SelfExpression
from tests.support.graphs import dense, dense_c


def allowed_entries(graph, support):
    return dense(graph) > 0 if support == "neighbors" else ~np.eye(graph.num_nodes, dtype=bool)


def solve_and_check(graph, beta=5.0, tolerance=0.01, self_loops=False, support="neighbors"):
    """Checks the optimality conditions, and the solver's own report of them, in dense arithmetic."""
    rows = SelfExpression(graph, beta, tolerance, self_loops, support).solve(0, graph.num_nodes)
    a, c, allowed = dense(graph, self_loops), dense_c(rows, graph.num_nodes), allowed_entries(graph, support)
    pull = 2 * beta * (a - c @ a) @ a.T
    distance = np.where(c == 0, np.maximum(np.abs(pull) - 1, 0), np.abs(pull - np.sign(c))) * allowed
    assert not c[~allowed].any()
    assert distance.max() <= tolerance
    np.testing.assert_allclose(rows.violations, distance.max(1), atol=1e-6)
    objectives = np.abs(c).sum(1) + beta * np.square(a - c @ a).sum(1)
    np.testing.assert_allclose(rows.objectives, objectives, atol=1e-6)
    assert np.all(np.diff(rows.row.astype(np.int64) * graph.num_nodes + rows.col) > 0) and rows.value.all()
    return c, objectives
