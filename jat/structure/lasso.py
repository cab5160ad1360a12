"""The lasso for one row of A, by coordinate descent in random order.

Row i minimises |c|_1 + beta |A_i - c A|^2 over a given set of nodes. With G[p, q] = <A_p, A_q> and
b[p] = <A_p, A_i>, that is shrink |c|_1 + c G c / 2 - b c, where shrink = 1 / (2 beta).

Nodes with equal rows of A (twins) are one variable, shared out equally at the end. Every neighbour
adjoins i, so G holds an all-ones term; cyclic order crawls on it and random order does not.
"""

import numpy as np

from jat.runtime.compiled import kernel
from jat.runtime.draws import draw, draw_below
from jat.structure.lookups import Lookups
from jat.structure.shared_columns import GRAM_LIMIT, gram_matrix, shared_columns

MAX_SWEEPS = 100_000
RELAXATION = 1.4  # With G. Large rows use momentum, and both together take four times the sweeps.
# Descent aims this far inside the tolerance, which leaves room for rounding to float32.
MARGIN = 0.9


@kernel
def _violation(value: float, pull: float, shrink: float) -> float:
    """The distance from pull = <A_p, residual> to shrink times the subdifferential of |value|."""
    if value == 0.0:
        return max(abs(pull) - shrink, 0.0)
    return abs(pull - shrink) if value > 0.0 else abs(pull + shrink)


@kernel
def _descend(value: float, pull: float, step: float, shrink: float) -> float:
    """A proximal step along coordinate p; any step below 2 / G[p, p] lowers the objective."""
    moved = value + step * pull
    size = max(abs(moved) - step * shrink, 0.0)
    return size if moved > 0.0 else -size


@kernel
def _shuffle(order: np.ndarray, count: int, key: int) -> None:
    for last in range(count - 1, 0, -1):
        other = draw_below(key, last, last + 1)
        order[last], order[other] = order[other], order[last]


@kernel
def _round_as_stored(c: np.ndarray, copies: np.ndarray) -> None:
    for p in range(len(c)):
        c[p] = np.float64(np.float32(c[p] / copies[p])) * copies[p]


@kernel
def _solve_with_gram(
    gram: np.ndarray, c: np.ndarray, copies: np.ndarray, shrink: float, goal: float, row: int
) -> tuple[float, float]:
    """Returns (violation, |residual|^2). The last row and column of `gram` are the target's."""
    size = len(c)
    pull = np.empty(size)
    order: np.ndarray = np.empty(size, np.int64)
    for p in range(size):
        pull[p] = gram[size, p]
        order[p] = p
    for sweep in range(MAX_SWEEPS):
        worst = 0.0
        for p in range(size):
            worst = max(worst, _violation(c[p], pull[p], shrink))
        if worst <= goal:
            break
        _shuffle(order, size, draw(row, sweep))
        for p in order:
            # A coordinate that is nearly right is not worth a pass over G's row.
            if _violation(c[p], pull[p], shrink) > 0.3 * worst:
                change = _descend(c[p], pull[p], RELAXATION / gram[p, p], shrink) - c[p]
                c[p] += change
                for q in range(size):
                    pull[q] -= change * gram[p, q]

    _round_as_stored(c, copies)
    worst, error = 0.0, gram[size, size]
    for p in range(size):
        exact = gram[size, p]
        for q in range(size):
            exact -= gram[p, q] * c[q]
        worst = max(worst, _violation(c[p], exact, shrink))
        error -= c[p] * (gram[size, p] + exact)
    return worst, error


@kernel
def _pull(starts: np.ndarray, columns: np.ndarray, residual: np.ndarray, p: int) -> float:
    # Two sums by hand, since the compiler's vector gathers are slower on rows this short.
    entry, stop, even, odd = np.uint64(starts[p]), np.uint64(starts[p + 1]), 0.0, 0.0
    while entry + np.uint64(1) < stop:
        even += residual[columns[entry]]
        odd += residual[columns[entry + np.uint64(1)]]
        entry += np.uint64(2)
    return even + odd + (residual[columns[entry]] if entry < stop else 0.0)


@kernel
def _subtract(starts: np.ndarray, columns: np.ndarray, residual: np.ndarray, p: int, amount: float) -> None:
    for entry in range(np.uint64(starts[p]), np.uint64(starts[p + 1])):
        residual[columns[entry]] -= amount


@kernel
def _squared_error(residual: np.ndarray, unshared: np.ndarray, c: np.ndarray) -> float:
    error = unshared[len(c)]
    for p in range(len(c)):
        error += unshared[p] * c[p] * c[p]
    for column in range(len(residual)):
        error += residual[column] * residual[column]
    return error


@kernel
def _extrapolate(
    starts: np.ndarray,
    columns: np.ndarray,
    c: np.ndarray,
    residual: np.ndarray,
    last_c: np.ndarray,
    last_residual: np.ndarray,
    momentum: float,
) -> None:
    """Carry on along the last sweep's step, stopping each coordinate at zero."""
    for column in range(len(residual)):
        step = residual[column] - last_residual[column]
        last_residual[column] = residual[column]
        residual[column] += momentum * step
    for p in range(len(c)):
        moved = c[p] + momentum * (c[p] - last_c[p])
        last_c[p] = c[p]
        if moved * c[p] <= 0.0 and moved != 0.0:
            _subtract(starts, columns, residual, p, -moved)
            moved = 0.0
        c[p] = moved


@kernel
def _solve_with_residual(
    starts: np.ndarray,
    columns: np.ndarray,
    width: int,
    degrees: np.ndarray,
    c: np.ndarray,
    copies: np.ndarray,
    shrink: float,
    goal: float,
    row: int,
) -> tuple[float, float]:
    """Returns (violation, |residual|^2), in memory linear in the rows' entries. The last row is the target."""
    size = len(c)
    residual = np.zeros(width)
    _subtract(starts, columns, residual, size, -1.0)
    unshared = np.empty(size + 1)
    order = np.empty(size + 1, np.int64)
    for p in range(size + 1):
        unshared[p] = degrees[p] - (starts[p + 1] - starts[p])
        order[p] = p

    last_c, last_residual, last_objective, streak = c.copy(), residual.copy(), np.inf, 0
    for sweep in range(MAX_SWEEPS):
        objective = _squared_error(residual, unshared, c) / 2
        for value in c:
            objective += shrink * abs(value)
        streak = streak + 1 if objective < last_objective else 0
        last_objective = objective
        _extrapolate(starts, columns, c, residual, last_c, last_residual, streak / (streak + 3))

        _shuffle(order, size, draw(row, sweep))
        settled = True
        for p in order[:size]:
            pull = _pull(starts, columns, residual, p) - unshared[p] * c[p]
            if _violation(c[p], pull, shrink) > goal:
                settled = False
                change = _descend(c[p], pull, 1 / degrees[p], shrink) - c[p]
                c[p] += change
                _subtract(starts, columns, residual, p, change)
        if settled:
            break

    unrounded = c.copy()
    _round_as_stored(c, copies)
    for p in range(size):
        _subtract(starts, columns, residual, p, c[p] - unrounded[p])
    worst = 0.0
    for p in range(size):
        worst = max(worst, _violation(c[p], _pull(starts, columns, residual, p) - unshared[p] * c[p], shrink))
    return worst, _squared_error(residual, unshared, c)


@kernel
def solve_row(
    graph: Lookups,
    nodes: np.ndarray,
    copies: np.ndarray,
    beta: float,
    tolerance: float,
    uses: np.ndarray,
    marks: np.ndarray,
) -> tuple[np.ndarray, float, float]:
    """Express the last of `nodes` by the others, where node p stands for `copies[p]` twins.

    Returns (each variable's total over its twins, violation, objective). `uses` int32 [N], all zero,
    and `marks` from `new_marks` are scratch space.
    """
    size, row = len(nodes) - 1, nodes[-1]
    shrink = 0.5 / beta
    goal = MARGIN * tolerance * shrink
    c = np.zeros(size)
    starts, columns, width = shared_columns(graph, nodes, uses, marks)
    if size <= GRAM_LIMIT:
        gram = gram_matrix(graph, nodes, starts, columns, width)
        worst, error = _solve_with_gram(gram, c, copies, shrink, goal, row)
    else:
        degrees = np.empty(size + 1)
        for p, node in enumerate(nodes):
            degrees[p] = graph.indptr[node + 1] - graph.indptr[node]
        worst, error = _solve_with_residual(starts, columns, width, degrees, c, copies, shrink, goal, row)
    objective = beta * error
    for value in c:
        objective += abs(value)
    return c, worst / shrink, objective
