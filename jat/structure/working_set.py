"""Self-expression over all nodes: grow a working set until no node outside it breaks optimality."""

import numpy as np

from jat.runtime.compiled import helper, kernel
from jat.structure.lasso import MARGIN, solve_row
from jat.structure.lookups import Lookups, Scratch

FIRST_ADDITIONS = 16


@helper
def _spread(graph: Lookups, node: int, amount: float, totals: np.ndarray, seen: np.ndarray, met: list) -> None:
    """Add `amount` times A's row to `totals`, listing each column that is met for the first time."""
    for entry in range(graph.indptr[node], graph.indptr[node + 1]):
        column = graph.indices[entry]
        if not seen[column]:
            seen[column] = True
            met.append(np.int64(column))
        totals[column] += amount


@helper
def _pulls(
    graph: Lookups, nodes: np.ndarray, c: np.ndarray, totals: np.ndarray, seen: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Every node j where <A_j, residual> can be non-zero, and that product. Leaves the scratch zero."""
    met = [np.int64(0) for _ in range(0)]
    _spread(graph, nodes[-1], 1.0, totals, seen, met)
    for p in range(len(c)):
        if c[p] != 0.0:
            _spread(graph, nodes[p], -c[p], totals, seen, met)
    columns = np.array(met)
    residual = totals[columns]
    totals[columns], seen[columns] = 0.0, False

    met.clear()
    for position, column in enumerate(columns):
        _spread(graph, column, residual[position], totals, seen, met)
    reached = np.array(met)
    pulls = totals[reached]
    totals[reached], seen[reached] = 0.0, False
    return reached, pulls


@kernel
def solve_rows_over_all(
    graph: Lookups,
    start: int,
    beta: float,
    tolerance: float,
    scratch: Scratch,
    violations: np.ndarray,
    objectives: np.ndarray,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Returns sorted (row, col, value), and fills `violations` and `objectives` from row `start` on."""
    twin, num_nodes = graph.twins.first_twin, len(graph.indptr) - 1
    totals, seen = np.zeros(num_nodes), np.zeros(num_nodes, np.bool_)
    variable = np.zeros(num_nodes, np.int64)  # By first twin: its place in the working set, plus one.
    num_twins = np.zeros(num_nodes)
    for first in twin:
        num_twins[first] += 1

    entries: list = [(np.int64(0), np.int64(0), 0.0) for _ in range(0)]
    for row in range(start, start + len(violations)):
        chosen = [np.int64(row)]  # The target stays last.
        while True:
            nodes = np.array(chosen)
            copies = np.empty(len(nodes) - 1)
            for p in range(len(copies)):
                copies[p] = num_twins[twin[nodes[p]]] - (twin[nodes[p]] == twin[row])
            c, worst, objective = solve_row(graph, nodes, copies, np.zeros(len(nodes)), beta, tolerance, scratch)
            reached, pulls = _pulls(graph, nodes, c, totals, seen)
            excess = np.zeros(len(reached))
            for position, j in enumerate(reached):
                if j != row and variable[twin[j]] == 0:
                    excess[position] = 2 * beta * abs(pulls[position]) - 1
                    worst = max(worst, excess[position])
            violators = np.flatnonzero(excess > MARGIN * tolerance)
            if not len(violators):
                break
            for position in violators[np.argsort(-excess[violators])[: max(FIRST_ADDITIONS, len(c))]]:
                j = reached[position]
                if variable[twin[j]] == 0:
                    variable[twin[j]] = len(chosen)
                    chosen.insert(len(chosen) - 1, j)

        violations[row - start], objectives[row - start] = worst, objective
        for j in reached[np.argsort(reached.astype(np.float64))]:
            p = variable[twin[j]] - 1
            if j != row and p >= 0 and c[p] != 0.0:
                entries.append((row, j, c[p] / copies[p]))
        for j in nodes:
            variable[twin[j]] = 0

    rows, columns = np.empty(len(entries), np.int32), np.empty(len(entries), np.int32)
    values = np.empty(len(entries), np.float32)
    for position, entry in enumerate(entries):
        rows[position], columns[position], values[position] = entry
    return rows, columns, values
