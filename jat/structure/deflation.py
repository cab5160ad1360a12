"""The lasso where rows are nearly equal, so that a few directions of G are far steeper than the rest.

In a clique of n, moving one coordinate costs n times more than moving weight between two, and descent needs n sweeps.
So the steep directions are split off, G = V^T V + S, and accelerated proximal gradient (FISTA) runs in the metric
V^T V + L diag(S), which treats them exactly. Its steps then depend on S alone.

Vectors have one more place than there are variables. It is the target's, and stays zero.
"""

import numpy as np

from jat.runtime.compiled import helper, kernel
from jat.runtime.draws import draw
from jat.structure.descent import Aim, proximal_step, violation
from jat.structure.products import Products, multiply

_MOST_DIRECTIONS = 32
_STEEP = 5.0  # Times the diagonal. Unrelated rows reach 4.
_POWER_STEPS = 3
_LEAST_DIAGONAL = 0.1
_NEWTON_STEPS = 50


@helper
def _dot(x: np.ndarray, y: np.ndarray) -> float:
    total = 0.0
    for p in range(len(x)):
        total += x[p] * y[p]
    return total


@helper
def _add(x: np.ndarray, factor: float, y: np.ndarray) -> None:
    for p in range(len(x)):
        x[p] += factor * y[p]


@kernel
def steep_directions(g: Products, key: int) -> tuple[np.ndarray, np.ndarray]:
    """(V, diag(S)). Each row of V is S w / sqrt(w S w), which leaves S positive semidefinite however rough w is."""
    size = len(g.diagonal) - 1
    v, rest = np.empty((_MOST_DIRECTIONS, size + 1)), g.diagonal.copy()
    w = np.zeros(size + 1)
    for found in range(_MOST_DIRECTIONS):
        image, curvature = v[found], 0.0
        for p in range(size):
            image[p] = (draw(np.int64(draw(key, found)), p) / 2**31 - 0.9) * np.sqrt(rest[p])
        for _ in range(_POWER_STEPS):
            length = 1e-300
            for p in range(size):
                w[p] = image[p] / rest[p]
                length += w[p] * image[p]
            multiply(g, w, image)
            for earlier in range(found):
                _add(image, -_dot(v[earlier], w), v[earlier])
            image[size], curvature = 0.0, _dot(w, image)
        if curvature < _STEEP * length:
            return v[:found], rest
        for p in range(size):
            image[p] /= np.sqrt(curvature)
            rest[p] = max(rest[p] - image[p] ** 2, _LEAST_DIAGONAL)
    return v[:], rest


@helper
def _newton_direction(v: np.ndarray, weights: np.ndarray, slope: np.ndarray) -> np.ndarray:
    """The x with (I + V diag(weights) V^T) x = -slope."""
    rank = len(v)
    matrix, x = np.empty((rank, rank)), np.empty(rank)
    for k in range(rank):
        x[k] = -slope[k]
        for j in range(k + 1):
            total = 1.0 * (j == k)
            for p in range(len(weights)):
                total += v[k, p] * weights[p] * v[j, p]
            matrix[k, j] = matrix[j, k] = total
    for k in range(rank):
        for j in range(rank):
            if j != k:
                factor = matrix[j, k] / matrix[k, k]
                _add(matrix[j], -factor, matrix[k])
                x[j] -= factor * x[k]
    for k in range(rank):
        x[k] /= matrix[k, k]
    return x


@helper
def _step_in_metric(
    v: np.ndarray, steps: np.ndarray, y: np.ndarray, pull: np.ndarray, shrink: float, move: np.ndarray
) -> None:
    """Set `move` to the d that minimises shrink |y + d|_1 - pull d + d diag(1 / steps) d / 2 + |V d|^2 / 2.

    Given a = V d, each coordinate is a proximal step on pull - V^T a. Newton's method finds that a. Its equation is
    linear while no sign of y + d changes, so a full step that changes none is exact.
    """
    rank, size = len(v), len(y) - 1
    a, slope, shifted = np.zeros(rank), np.empty(rank), pull.copy()
    weights, signs, along = np.zeros(size), np.zeros(size), np.empty(size + 1)
    length = 0.0
    for _ in range(_NEWTON_STEPS):
        changed = 0
        for p in range(size):
            value = proximal_step(y[p], shifted[p], steps[p], shrink)
            sign = 1.0 * (value > 0.0) - 1.0 * (value < 0.0)
            changed += sign != signs[p]
            move[p], signs[p], weights[p] = value - y[p], sign, steps[p] * abs(sign)
        if rank == 0 or (length == 1.0 and not changed):
            return
        for k in range(rank):
            slope[k] = a[k] - _dot(v[k], move)
        direction = _newton_direction(v, weights, slope)
        along[:] = 0.0
        for k in range(rank):
            _add(along, direction[k], v[k])

        # Along the direction, the dual's slope rises from `start`. Go to where it has all but vanished.
        start, low, high, length = _dot(slope, direction), 0.0, 1.0, 1.0
        for _ in range(_NEWTON_STEPS):
            rise = length * _dot(direction, direction)
            for p in range(size):
                value = proximal_step(y[p], shifted[p] - length * along[p], steps[p], shrink)
                rise -= along[p] * (value - y[p] - move[p])
            if rise <= -1.001 * start and (length == 1.0 or rise >= -0.5 * start):
                break
            low, high = (length, high) if rise < -start else (low, length)
            length = (low + high) / 2
        _add(a, length, direction)
        _add(shifted, -length, along)


@kernel
def accelerate(g: Products, v: np.ndarray, rest: np.ndarray, c: np.ndarray, aim: Aim, iterations: int) -> None:
    """Improves `c` until it reaches the goal."""
    size, shrink = len(c), aim.shrink
    y, pull, move, image = np.empty(size + 1), np.empty(size + 1), np.zeros(size + 1), np.empty(size + 1)
    for p in range(size):
        y[p] = -c[p]
    y[size] = 1.0
    multiply(g, y, pull)
    for p in range(size):
        y[p] = c[p]
    pull_at_c, steps, lipschitz, streak = pull.copy(), np.empty(size), 1.0, 0
    for _ in range(iterations):
        for p in range(size):
            steps[p] = 1 / (lipschitz * rest[p])
        _step_in_metric(v, steps, y, pull, shrink, move)
        multiply(g, move, image)
        curvature, allowed, agreement = _dot(move, image), 0.0, 0.0
        for p in range(size):
            allowed += move[p] ** 2 / steps[p]
            agreement += move[p] * (y[p] + move[p] - c[p]) / steps[p]
        for k in range(len(v)):
            curvature -= _dot(v[k], move) ** 2
        if curvature > allowed and lipschitz < size:  # S never exceeds `size` times its diagonal.
            lipschitz *= max(1.2, min(curvature / allowed, 2.0))
            continue

        streak = streak + 1 if agreement > 0.0 else 0
        momentum, worst = streak / (streak + 3), 0.0
        for p in range(size):
            value, exact = y[p] + move[p], pull[p] - image[p]
            worst = max(worst, violation(value, exact, shrink))
            y[p], pull[p] = value + momentum * (value - c[p]), exact + momentum * (exact - pull_at_c[p])
            c[p], pull_at_c[p] = value, exact
        if worst <= aim.goal:
            return
