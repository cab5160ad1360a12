"""Coordinate descent on shrink |c|_1 + c G c / 2 - b c, in random order.

Every neighbour adjoins the target, so G holds an all-ones term; cyclic order crawls on it and random order does not.
"""

from typing import NamedTuple

import numpy as np

from jat.runtime.compiled import helper, kernel
from jat.runtime.draws import draw, draw_below
from jat.runtime.simd import prefetch
from jat.structure.products import WHOLE, Products
from jat.structure.shared_columns import add_over, sum_over

# Most rows are solved soonest by plain steps. The others go on with longer steps if G is whole, and else with momentum;
# both together take four times the sweeps.
_PLAIN_SWEEPS = 12
_RELAXATION = 1.4
_ROUGH_SWEEPS = 60  # In single precision.
_LAST_SWEEPS_GAIN = 1.5  # A sweep meets each violation before mending it, and leaves less than it met.
_TINY = 16  # Variables. These take longer steps from the start, which stored models' C depends on in its last digits.
# Short rows are the likeliest to depend on each other, and cost next to nothing, so each sweep visits them again.
_SHORT, _REVISITS = 12, 4


class Aim(NamedTuple):
    shrink: float
    goal: float  # The largest `violation` that may remain.
    key: int  # Of the random draws.


@helper
def violation(value: float, pull: float, shrink: float) -> float:
    """The distance from pull = <A_p, residual> to shrink times the subdifferential of |value|."""
    sign = 1.0 * (value > 0.0) - 1.0 * (value < 0.0)
    return max(abs(pull - shrink * sign) - shrink * (value == 0.0), 0.0)


@helper
def proximal_step(value: float, pull: float, step: float, shrink: float) -> float:
    """Along coordinate p, any step below 2 / G[p, p] lowers the objective."""
    moved = value + step * pull
    size = max(abs(moved) - step * shrink, 0.0)
    return size if moved > 0.0 else -size


@helper
def _shuffle(order: np.ndarray, key: int) -> None:
    for last in range(len(order) - 1, 0, -1):
        other = draw_below(key, last, last + 1)
        order[last], order[other] = order[other], order[last]


@kernel
def descend_on_whole(g: Products, c: np.ndarray, aim: Aim, sweeps: int) -> bool:
    size, gram, diagonal, excess, shrink = len(c), g.whole, g.diagonal, g.excess, aim.shrink
    pull, order, distances = np.empty(size), np.empty(size, np.uint64), np.empty(size + 1)
    as_integers = distances.view(np.int64)
    for p in range(size):
        pull[p], order[p] = gram[size, p] + excess[p] * c[p], p
    for p in range(size):
        if c[p] != 0.0:
            for q in range(size):
                pull[q] -= c[p] * gram[p, q]
    for sweep in range(sweeps):
        for p in range(size):
            distances[p] = violation(c[p], pull[p], shrink)
        largest = 0
        for p in range(size):
            largest = max(largest, as_integers[p])  # They rise as the floats do, and their maximum vectorises.
        as_integers[0] = largest
        worst = distances[0]
        if worst <= aim.goal:
            return True
        _shuffle(order, draw(aim.key, sweep))
        # A coordinate that is nearly right is not worth a pass over G's row.
        is_plain = size > _TINY and sweep < _PLAIN_SWEEPS
        length, least = (1.0, max(0.1 * worst, aim.goal / 2)) if is_plain else (_RELAXATION, 0.3 * worst)
        for place in range(size):
            p = order[place]
            if violation(c[p], pull[p], shrink) > least:
                change = proximal_step(c[p], pull[p], length / diagonal[p], shrink) - c[p]
                c[p] += change
                for q in range(size):
                    pull[q] -= change * gram[p, q]
                pull[p] += change * excess[p]
    return False


@helper
def _extrapolate(
    g: Products, c: np.ndarray, residual: np.ndarray, last_c: np.ndarray, last_residual: np.ndarray, momentum: float
) -> None:
    """Carry on along the last sweep's step, stopping each coordinate at zero."""
    starts, columns = g.lists.starts, g.lists.columns
    for column in range(len(residual)):
        step = residual[column] - last_residual[column]
        last_residual[column] = residual[column]
        residual[column] += momentum * step
    for p in range(len(c)):
        moved = c[p] + momentum * (c[p] - last_c[p])
        last_c[p] = c[p]
        if moved * c[p] <= 0.0 and moved != 0.0:
            add_over(starts, columns, p, residual, moved)
            moved = 0.0
        c[p] = moved


@helper
def _sweep_rows(g: Products, order: np.ndarray, c: np.ndarray, residual: np.ndarray, aim: Aim, key: int) -> float:
    """Returns the worst violation that it met."""
    (starts, columns, unshared, _), diagonal, excess, worst = g.lists, g.diagonal, g.excess, 0.0
    _shuffle(order, key)
    for place, p in enumerate(order):
        ahead = starts[order[min(place + 2, len(order) - 1)]]
        prefetch(columns, ahead)
        prefetch(columns, ahead + 16)
        pull = sum_over(starts, columns, p, residual) - (unshared[p] - excess[p]) * c[p]
        distance = violation(c[p], pull, aim.shrink)
        worst = max(worst, distance)
        if distance > aim.goal / 2:
            change = proximal_step(c[p], pull, 1 / diagonal[p], aim.shrink) - c[p]
            c[p] += change
            add_over(starts, columns, p, residual, -change)
    return worst


@kernel
def _descend_on_rows(g: Products, c: np.ndarray, aim: Aim, sweeps: int, residual: np.ndarray) -> bool:
    """Keeps the `residual`, which is given as zeros, in memory linear in the rows' entries."""
    size, (starts, columns, unshared, width) = len(c), g.lists
    order, short, num_short = np.empty(size, np.uint64), np.empty(size, np.uint64), 0
    add_over(starts, columns, size, residual, 1.0)
    for p in range(size):
        order[p] = short[num_short] = p
        num_short += g.diagonal[p] <= _SHORT
        if c[p] != 0.0:
            add_over(starts, columns, p, residual, -c[p])

    last_c, last_residual = np.zeros(size), residual.copy()
    last_objective, streak = -np.inf, 0
    for sweep in range(sweeps):
        if sweep >= _PLAIN_SWEEPS:
            objective = 0.0
            for p in range(size):
                objective += (unshared[p] - g.excess[p]) * c[p] * c[p] / 2 + aim.shrink * abs(c[p])
            for column in range(width):
                objective += residual[column] * residual[column] / 2
            streak = streak + 1 if objective < last_objective else 0
            last_objective = objective
            _extrapolate(g, c, residual, last_c, last_residual, streak / (streak + 3))
        key = np.int64(draw(aim.key, sweep))
        if _sweep_rows(g, order, c, residual, aim, key) <= aim.goal * (
            _LAST_SWEEPS_GAIN if sweep < _PLAIN_SWEEPS else 1
        ):
            return True
        for revisit in range(1, 1 + _REVISITS):
            _sweep_rows(g, short[:num_short], c, residual, aim, key + revisit)
    return False


@helper
def descend(g: Products, c: np.ndarray, aim: Aim, sweeps: int) -> bool:
    """Improves `c`, with G whole or as rows, and says whether it reached the goal."""
    if g.form == WHOLE:
        return descend_on_whole(g, c, aim, sweeps)
    # Single precision halves the cache misses, and mostly suffices. The caller judges the result in double.
    if not np.count_nonzero(c) and _descend_on_rows(g, c, aim, _ROUGH_SWEEPS, np.zeros(g.lists.width, np.float32)):
        return True
    return _descend_on_rows(g, c, aim, sweeps, np.zeros(g.lists.width))
