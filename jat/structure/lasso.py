"""The lasso for one row of A, by coordinate descent in random order.

Row i minimises |c|_1 + beta |A_i - c A|^2 over a given set of nodes. With G[p, q] = <A_p, A_q> and
b[p] = <A_p, A_i>, that is shrink |c|_1 + c G c / 2 - b c, where shrink = 1 / (2 beta).

Nodes with equal rows of A (twins) are one variable, shared out equally at the end. Every neighbour
adjoins i, so G holds an all-ones term; cyclic order crawls on it and random order does not.
"""

from typing import Any

import numpy as np
from numba import types

from jat.compiled import intrinsic, kernel
from jat.draws import draw, draw_below
from jat.structure.lookups import Lookups

GRAM_LIMIT = 384  # Variables. Larger rows keep a residual instead of G.
MAX_SWEEPS = 100_000
RELAXATION = 1.4  # With G. Large rows use momentum, and both together take four times the sweeps.
# Descent aims this far inside the tolerance, which leaves room for rounding to float32.
MARGIN = 0.9


@intrinsic
def _count_ones(context: Any, word: Any) -> Any:
    return types.int64(types.int64), lambda context, builder, signature, args: builder.ctpop(args[0])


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
def _shared_columns(
    graph: Lookups, nodes: np.ndarray, skip_hubs: bool, uses: np.ndarray, touched: np.ndarray
) -> tuple[np.ndarray, np.ndarray, int]:
    """The rows of `nodes`, cut down to the columns that two or more of them use, renumbered.

    With `skip_hubs`, a hub's long row is never read: it gets just the columns that the others use.
    `uses` [N] must be zero, and is left so.
    """
    indptr, indices = graph.indptr, graph.indices
    hubs = np.empty(len(nodes), np.int64)
    num_hubs = num_touched = entries = 0
    for node in nodes:
        if skip_hubs and graph.hub_rank[node] >= 0:
            hubs[num_hubs] = graph.hub_rank[node]
            num_hubs += 1
            continue
        entries += indptr[node + 1] - indptr[node]
        for entry in range(indptr[node], indptr[node + 1]):
            column = np.uint32(indices[entry])
            touched[num_touched] = column
            num_touched += uses[column] == 0
            uses[column] += 1

    width = 0
    shared = np.empty(num_touched + 1, np.uint32)
    for column in touched[:num_touched]:
        count = uses[column]
        for hub in hubs[:num_hubs]:
            adjoins = (graph.hub_bits[column, hub >> 6] >> (hub & 63)) & 1
            count += adjoins
            entries += adjoins
        shared[width] = column
        width += count > 1
        uses[column] = width * (count > 1)

    starts = np.zeros(len(nodes) + 1, np.int64)
    columns = np.empty(entries + 1, np.uint32)
    filled = 0
    for p, node in enumerate(nodes):
        hub = graph.hub_rank[node]
        if skip_hubs and hub >= 0:
            for local in range(width):
                columns[filled] = local
                filled += (graph.hub_bits[shared[local], hub >> 6] >> (hub & 63)) & 1
        else:
            for entry in range(indptr[node], indptr[node + 1]):
                number = uses[np.uint32(indices[entry])]
                columns[filled] = number - 1
                filled += number > 0
        starts[p + 1] = filled
    for column in touched[:num_touched]:
        uses[column] = 0
    return starts, columns, width


@kernel
def _gram(graph: Lookups, nodes: np.ndarray, starts: np.ndarray, columns: np.ndarray, width: int) -> np.ndarray:
    words = (width + 63) // 64
    bits = np.zeros((len(nodes), words), np.int64)
    for p in range(len(nodes)):
        for entry in range(starts[p], starts[p + 1]):
            column = np.int64(columns[entry])
            bits[p, column >> 6] |= 1 << (column & 63)
    gram = np.empty((len(nodes), len(nodes)))
    for p, node in enumerate(nodes):
        gram[p, p] = graph.indptr[node + 1] - graph.indptr[node]
        for q in range(p):
            common = 0
            if graph.hub_rank[node] >= 0 and graph.hub_rank[nodes[q]] >= 0:
                common = graph.hub_gram[graph.hub_rank[node], graph.hub_rank[nodes[q]]]
            else:
                for word in range(words):
                    common += _count_ones(bits[p, word] & bits[q, word])
            gram[p, q] = gram[q, p] = common
    return gram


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
    touched: np.ndarray,
) -> tuple[np.ndarray, float, float]:
    """Express the last of `nodes` by the others, where node p stands for `copies[p]` twins.

    Returns (each variable's total over its twins, violation, objective). `uses` int32 [N], all zero,
    and `touched` uint32 [N + 1] are scratch space.
    """
    size, row = len(nodes) - 1, nodes[-1]
    shrink = 0.5 / beta
    goal = MARGIN * tolerance * shrink
    c = np.zeros(size)
    small = size <= GRAM_LIMIT
    starts, columns, width = _shared_columns(graph, nodes, small, uses, touched)
    if small:
        gram = _gram(graph, nodes, starts, columns, width)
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
