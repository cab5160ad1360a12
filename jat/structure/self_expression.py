"""Self-expression (Eq. 2): row i of C minimises |c|_1 + beta |A_i - c A|^2 with c_i = 0.

A row's violation is the largest distance, over the allowed j, from 2 beta <A_j, residual> to the
subdifferential of |c_j|. The row is solved when that is at most `tolerance`.
"""

import numpy as np

from jat.graph.csr import Graph
from jat.runtime.compiled import kernel
from jat.structure.costs import core_seconds
from jat.structure.lasso import solve_row
from jat.structure.lookups import Lookups, Scratch, build_lookups, new_scratch
from jat.structure.rows import Rows, nonzero_rows
from jat.structure.variables import choose_variables
from jat.structure.working_set import solve_rows_over_all


class SelfExpression:
    """A row with more than `max_neighbors` neighbours may use only that many, drawn at random by the row's number."""

    def __init__(
        self,
        graph: Graph,
        beta: float = 5.0,
        tolerance: float = 0.01,
        self_loops: bool = False,
        support: str = "neighbors",
        max_neighbors: int | None = None,
    ) -> None:
        if not (0 < beta < np.inf and 0 < tolerance < np.inf):
            raise ValueError(f"beta and tolerance must be positive, not {beta} and {tolerance}")
        if support not in ("neighbors", "all"):
            raise ValueError(f"support must be 'neighbors' or 'all', not {support!r}")
        if max_neighbors is not None and (max_neighbors < 1 or support == "all"):
            raise ValueError(f"max_neighbors must be positive, and needs support 'neighbors'; it is {max_neighbors}")
        self.max_neighbors = min(max_neighbors or graph.num_nodes, graph.num_nodes)
        self.graph, self.beta, self.tolerance, self.support = graph, float(beta), float(tolerance), support
        self.lookups = build_lookups(graph, self_loops)

    def solve(self, start: int, stop: int) -> Rows:
        violations, objectives = np.zeros(stop - start), np.zeros(stop - start)
        problem = (self.lookups, start, self.beta, self.tolerance, new_scratch(self.lookups))
        if self.support == "all":
            row, col, value = solve_rows_over_all(*problem, violations, objectives)
        else:
            values = np.zeros(self.graph.indptr[stop] - self.graph.indptr[start], np.float32)
            _solve_rows_over_neighbors(*problem, self.max_neighbors, values, violations, objectives)
            row, col, value = nonzero_rows(self.graph, start, stop, values)
        return Rows(row, col, value, violations, objectives)

    def core_seconds(self, max_neighbors: int | None = None) -> float:
        """A rough estimate for all rows, as they are or over that many neighbours."""
        most, over_all = min(max_neighbors or self.max_neighbors, self.max_neighbors), self.support == "all"
        return core_seconds(self.lookups, new_scratch(self.lookups).numbers, most, over_all and not max_neighbors)


def row_costs(graph: Graph) -> np.ndarray:
    """A rough weight for each row, by which rows are cut into shards. Stored shards depend on it: never change it."""
    degrees = graph.degrees().astype(np.float64)
    short_rows = graph.neighbor_sums(np.minimum(degrees, 128))
    return 200 + 2 * short_rows + 10 * np.minimum(degrees, 1000) * degrees


@kernel
def _solve_rows_over_neighbors(
    graph: Lookups,
    start: int,
    beta: float,
    tolerance: float,
    scratch: Scratch,
    max_neighbors: int,
    values: np.ndarray,
    violations: np.ndarray,
    objectives: np.ndarray,
) -> None:
    """Fill `values` (one an edge) and `violations` and `objectives` (one a row) from row `start` on."""
    written = 0
    for row in range(start, start + len(violations)):
        nodes, copies, variable = choose_variables(graph, row, max_neighbors, scratch.numbers)
        excess = np.zeros(len(nodes))
        for p in range(len(nodes) - 1):
            if copies[p] > 1 and graph.twins.has_kin[nodes[p]]:
                excess[p] = 1 - 1 / copies[p]
        c, violation, objective = solve_row(graph, nodes, copies, excess, beta, tolerance, scratch)
        violations[row - start], objectives[row - start] = violation, objective
        for p in variable:
            values[written] = c[p] / copies[p] if p >= 0 else 0.0
            written += 1
