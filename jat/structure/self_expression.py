"""Self-expression (Eq. 2): row i of C minimises |c|_1 + beta |A_i - c A|^2 with c_i = 0.

A row's violation is the largest distance, over the allowed j, from 2 beta <A_j, residual> to the
subdifferential of |c_j|. The row is solved when that is at most `tolerance`.
"""

import numpy as np

from jat.graph.csr import Graph
from jat.runtime.compiled import kernel
from jat.structure.lasso import solve_row
from jat.structure.lookups import HUB_DEGREE, Lookups, build_lookups
from jat.structure.rows import Rows, nonzero_rows
from jat.structure.shared_columns import new_marks
from jat.structure.working_set import solve_rows_over_all


class SelfExpression:
    def __init__(
        self,
        graph: Graph,
        beta: float = 5.0,
        tolerance: float = 0.01,
        self_loops: bool = False,
        support: str = "neighbors",
    ) -> None:
        if not (0 < beta < np.inf and 0 < tolerance < np.inf):
            raise ValueError(f"beta and tolerance must be positive, not {beta} and {tolerance}")
        if support not in ("neighbors", "all"):
            raise ValueError(f"support must be 'neighbors' or 'all', not {support!r}")
        self.graph, self.beta, self.tolerance, self.support = graph, float(beta), float(tolerance), support
        self.lookups = build_lookups(graph, self_loops)

    def solve(self, start: int, stop: int) -> Rows:
        violations, objectives = np.zeros(stop - start), np.zeros(stop - start)
        problem = (self.lookups, start, self.beta, self.tolerance)
        if self.support == "all":
            row, col, value = solve_rows_over_all(*problem, violations, objectives)
        else:
            values = np.zeros(self.graph.indptr[stop] - self.graph.indptr[start], np.float32)
            _solve_rows_over_neighbors(*problem, values, violations, objectives)
            row, col, value = nonzero_rows(self.graph, start, stop, values)
        return Rows(row, col, value, violations, objectives)


def row_costs(graph: Graph) -> np.ndarray:
    """Each row's estimated work, in entries of A read: a fixed part, its neighbours' rows, and descent."""
    degrees = graph.degrees().astype(np.float64)
    short_rows = graph.neighbor_sums(np.minimum(degrees, HUB_DEGREE))
    return 200 + 2 * short_rows + 10 * np.minimum(degrees, 1000) * degrees


@kernel
def _solve_rows_over_neighbors(
    graph: Lookups,
    start: int,
    beta: float,
    tolerance: float,
    values: np.ndarray,
    violations: np.ndarray,
    objectives: np.ndarray,
) -> None:
    """Fill `values` (one an edge) and `violations` and `objectives` (one a row) from row `start` on."""
    uses = np.zeros(len(graph.twin), np.int32)
    marks = new_marks(len(graph.twin))
    written = 0
    for row in range(start, start + len(violations)):
        neighbors = graph.indices[graph.indptr[row] : graph.indptr[row + 1]]
        variable = np.empty(len(neighbors), np.int64)
        nodes = np.empty(len(neighbors) + 1, np.int64)
        copies = np.zeros(len(neighbors))
        size = num_neighbors = 0
        for j in neighbors:
            if j != row:
                if uses[graph.twin[j]] == 0:
                    nodes[size] = j
                    size += 1
                    uses[graph.twin[j]] = size
                variable[num_neighbors] = uses[graph.twin[j]] - 1
                copies[variable[num_neighbors]] += 1
                num_neighbors += 1
        for j in nodes[:size]:
            uses[graph.twin[j]] = 0
        nodes[size] = row

        c, violation, objective = solve_row(graph, nodes[: size + 1], copies, beta, tolerance, uses, marks)
        violations[row - start], objectives[row - start] = violation, objective
        for p in variable[:num_neighbors]:
            values[written] = c[p] / copies[p]
            written += 1
