"""Self-expression (Eq. 2): row i of C minimises |c|_1 + beta |A_i - c A|^2 with c_i = 0.

A row's violation is the largest distance, over the allowed j, from 2 beta <A_j, residual> to the
subdifferential of |c_j|. The row is solved when that is at most `tolerance`.
"""

import numpy as np

from jat.graph.csr import Graph
from jat.runtime.compiled import kernel
from jat.structure.costs import core_seconds
from jat.structure.lasso import solve_plainly, solve_row
from jat.structure.lookups import Lookups, Scratch, build_lookups, new_scratch
from jat.structure.products import WHOLE, form_of, whole_products
from jat.structure.rows import Rows, nonzero_rows
from jat.structure.variables import choose_variables, excess_of, share_out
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
        scratch = new_scratch(self.lookups)
        problem = (self.lookups, start, self.beta, self.tolerance, scratch)
        if self.support == "all":
            row, col, value = solve_rows_over_all(*problem, violations, objectives)
        else:
            starts = self.graph.indptr[start : stop + 1] - self.graph.indptr[start]
            values = np.zeros(starts[-1], np.float32)
            _solve_plain_rows(*problem, self.max_neighbors, values, violations, objectives)
            for place in np.flatnonzero(violations > self.tolerance).tolist():
                violations[place], objectives[place] = self.solve_hard_row(
                    start + place, scratch, values[starts[place] :]
                )
            row, col, value = nonzero_rows(self.graph, start, stop, values)
        return Rows(row, col, value, violations, objectives)

    def solve_hard_row(self, row: int, scratch: Scratch, values: np.ndarray) -> tuple[float, float]:
        """Python leads through these few, since one kernel for every case takes half a minute to compile."""
        nodes, copies, variable = choose_variables(self.lookups, row, self.max_neighbors, scratch.numbers)
        excess = excess_of(self.lookups.twins.has_kin, nodes, copies)
        c, violation, objective = solve_row(self.lookups, nodes, copies, excess, self.beta, self.tolerance, scratch)
        share_out(c, copies, variable, values)
        return violation, objective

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
def _solve_plain_rows(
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
    """Fill `values` (one an edge) and `violations` and `objectives` (one a row) from row `start` on.

    A row that needs more than `solve_plainly` is left with a violation above the tolerance.
    """
    written = 0
    for place in range(len(violations)):
        nodes, copies, variable = choose_variables(graph, start + place, max_neighbors, scratch.numbers)
        violations[place] = np.inf
        if form_of(graph, nodes, scratch.numbers)[0] == WHOLE:
            g = whole_products(graph, nodes, excess_of(graph.twins.has_kin, nodes, copies))
            c, violations[place], objectives[place] = solve_plainly(g, start + place, copies, beta, tolerance)
            share_out(c, copies, variable, values[written:])
        written += len(variable)
