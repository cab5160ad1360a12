"""The lasso for one row of A.

Row i minimises |c|_1 + beta |A_i - c A|^2 over a given set of nodes. With G[p, q] = <A_p, A_q> and
b[p] = <A_p, A_i>, that is shrink |c|_1 + c G c / 2 - b c, where shrink = 1 / (2 beta).

Twins are one variable, shared out equally at the end, and so are kin. The mean of m kin's rows has the same product
with any other row as each of them has, and with itself 1 - 1 / m less.
"""

import numpy as np

from jat.runtime.compiled import helper, kernel
from jat.structure.deflation import accelerate, steep_directions
from jat.structure.descent import Aim, descend, descend_on_whole, proximal_step, violation
from jat.structure.lookups import Lookups, Scratch
from jat.structure.products import SMALL, TEMPLATES, Products, multiply, multiply_whole, products_of

MAX_SWEEPS = 100_000
# The solvers aim this far inside the tolerance, which mostly leaves room for rounding to float32.
MARGIN = 0.9
_ATTEMPTS = 5  # Each with half the goal: thousands of equal values all round the same way, and need more room.
_PATIENCE = 200  # Sweeps, after which descent is suspected of crawling.
_MOSTLY_STEEP = 0.25  # Deflation pays if it leaves less than this of G's diagonal.


@helper
def _has_closed_form(g: Products, c: np.ndarray, shrink: float) -> bool:
    """If so, as for a clique, it sets `c`."""
    if len(c) == 1 and g.excess[0] > 0.0:
        c[0] = proximal_step(0.0, np.float64(g.whole[1, 0]), 1 / g.diagonal[0], shrink)
        return True
    return False


@helper
def _minimise(g: Products, c: np.ndarray, aim: Aim) -> None:
    size = len(c)
    if _has_closed_form(g, c, aim.shrink):
        return
    if g.form != TEMPLATES and (descend(g, c, aim, MAX_SWEEPS if size <= SMALL else _PATIENCE) or size <= SMALL):
        return
    directions, rest = steep_directions(g, aim.key)
    if g.form == TEMPLATES or rest[:size].sum() < _MOSTLY_STEEP * g.diagonal[:size].sum():
        accelerate(g, directions, rest, c, aim, MAX_SWEEPS)
    else:
        descend(g, c, aim, MAX_SWEEPS)


@kernel
def _round(c: np.ndarray, copies: np.ndarray) -> np.ndarray:
    """Rounds `c` as it will be stored, and returns (-c, 1), whose product with G is each variable's pull."""
    x = np.empty(len(c) + 1)
    for p in range(len(c)):
        c[p] = np.float64(np.float32(c[p] / copies[p])) * copies[p]
        x[p] = -c[p]
    x[len(c)] = 1.0
    return x


@kernel
def _judge(c: np.ndarray, pull: np.ndarray, beta: float) -> tuple[float, float]:
    """(violation, objective)"""
    worst, error, norm = 0.0, pull[len(c)], 0.0
    for p in range(len(c)):
        worst = max(worst, violation(c[p], pull[p], 0.5 / beta))
        error -= c[p] * pull[p]
        norm += abs(c[p])
    return 2 * beta * worst, norm + beta * error


@helper
def solve_row(
    graph: Lookups,
    nodes: np.ndarray,
    copies: np.ndarray,
    excess: np.ndarray,
    beta: float,
    tolerance: float,
    scratch: Scratch,
) -> tuple[np.ndarray, float, float]:
    """Express the last of `nodes` by the others, where node p stands for `copies[p]` twins or kin.

    `excess` is as in `Products`. Returns (each variable's total over its copies, violation, objective). Called from
    Python, it compiles only the kernels that this row needs.
    """
    shrink, pull = 0.5 / beta, np.empty(len(nodes))
    c, g = np.zeros(len(nodes) - 1), products_of(graph, nodes, excess, scratch)
    for attempt in range(_ATTEMPTS):
        _minimise(g, c, Aim(shrink, MARGIN * tolerance * shrink / 2**attempt, nodes[-1]))
        multiply(g, _round(c, copies), pull)
        worst, objective = _judge(c, pull, beta)
        if worst <= tolerance:
            break
    return c, worst, objective


@helper
def solve_plainly(
    g: Products, key: int, copies: np.ndarray, beta: float, tolerance: float
) -> tuple[np.ndarray, float, float]:
    """`solve_row` for a whole G and by descent alone, which is enough for nearly every row. Check the violation."""
    size, shrink = len(g.diagonal) - 1, 0.5 / beta
    c, pull, aim = np.zeros(size), np.empty(size + 1), Aim(shrink, MARGIN * tolerance * shrink, key)
    sweeps = MAX_SWEEPS if size <= SMALL else _PATIENCE
    if not (_has_closed_form(g, c, shrink) or descend_on_whole(g, c, aim, sweeps)):
        return c, np.inf, np.inf
    multiply_whole(g, _round(c, copies), pull)
    worst, objective = _judge(c, pull, beta)
    return c, worst, objective
