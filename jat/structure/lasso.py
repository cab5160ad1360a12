"""The lasso for one row of A.

Row i minimises |c|_1 + beta |A_i - c A|^2 over a given set of nodes. With G[p, q] = <A_p, A_q> and
b[p] = <A_p, A_i>, that is shrink |c|_1 + c G c / 2 - b c, where shrink = 1 / (2 beta).

Twins are one variable, shared out equally at the end, and so are kin. The mean of m kin's rows has the same product
with any other row as each of them has, and with itself 1 - 1 / m less.
"""

import numpy as np

from jat.runtime.compiled import kernel
from jat.structure.deflation import accelerate, steep_directions
from jat.structure.descent import Aim, descend, proximal_step, violation
from jat.structure.lookups import Lookups, Scratch
from jat.structure.products import SMALL, TEMPLATES, Products, multiply, products_of

MAX_SWEEPS = 100_000
# The solvers aim this far inside the tolerance, which mostly leaves room for rounding to float32.
MARGIN = 0.9
_ATTEMPTS = 5  # Each with half the goal: thousands of equal values all round the same way, and need more room.
_PATIENCE = 200  # Sweeps, after which descent is suspected of crawling.
_MOSTLY_STEEP = 0.25  # Deflation pays if it leaves less than this of G's diagonal.


@kernel
def _minimise(g: Products, c: np.ndarray, aim: Aim) -> None:
    size = len(c)
    if size == 1 and g.excess[0] > 0.0:  # A clique's closed form.
        c[0] = proximal_step(0.0, g.whole[1, 0], 1 / g.diagonal[0], aim.shrink)
        return
    if g.form != TEMPLATES and (descend(g, c, aim, MAX_SWEEPS if size <= SMALL else _PATIENCE) or size <= SMALL):
        return
    directions, rest = steep_directions(g, aim.key)
    if g.form == TEMPLATES or rest[:size].sum() < _MOSTLY_STEEP * g.diagonal[:size].sum():
        accelerate(g, directions, rest, c, aim, MAX_SWEEPS)
    else:
        descend(g, c, aim, MAX_SWEEPS)


@kernel
def _round_and_judge(g: Products, c: np.ndarray, copies: np.ndarray, shrink: float) -> tuple[float, float]:
    """Rounds `c` as it will be stored, and returns (violation, |residual|^2), worked out afresh."""
    size = len(c)
    x, pull = np.ones(size + 1), np.empty(size + 1)
    for p in range(size):
        c[p] = np.float64(np.float32(c[p] / copies[p])) * copies[p]
        x[p] = -c[p]
    multiply(g, x, pull)
    worst, error = 0.0, pull[size]
    for p in range(size):
        worst = max(worst, violation(c[p], pull[p], shrink))
        error -= c[p] * pull[p]
    return worst, error


@kernel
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

    `excess` is as in `Products`. Returns (each variable's total over its copies, violation, objective).
    """
    size, shrink = len(nodes) - 1, 0.5 / beta
    c, g = np.zeros(size), products_of(graph, nodes, excess, scratch)
    for attempt in range(_ATTEMPTS):
        _minimise(g, c, Aim(shrink, MARGIN * tolerance * shrink / 2**attempt, nodes[-1]))
        worst, error = _round_and_judge(g, c, copies, shrink)
        if worst <= tolerance * shrink:
            break
    objective = beta * error
    for value in c:
        objective += abs(value)
    return c, worst / shrink, objective
