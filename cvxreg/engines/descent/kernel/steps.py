"""One block's step. A group's gradient is in row 0 of `spare`, and its coefficients, which change, in row 1."""

import numpy as np

from cvxreg.engines.descent.kernel.columns import add, dot
from cvxreg.engines.descent.kernel.layout import KINK, LOWER, RIDGE, SLOPE, STIFFNESS, UNIT, UPPER, WEIGHT, Matrix
from cvxreg.runtime.arrays import Array
from cvxreg.runtime.jit import inlined, subroutine


@inlined
def step_single(matrix: Matrix, table: Array, j: int, x: Array, image: Array, noise: float) -> float:
    """Move one coefficient that is in no group to its own minimiser. A force below `noise` does not wake it."""
    stiffness = table[STIFFNESS, j] + table[RIDGE, j]
    alone = x[j] - (dot(matrix, table, j, image) + table[SLOPE, j] + table[RIDGE, j] * x[j]) / stiffness
    shrink = table[WEIGHT, j] / stiffness
    value = min(max(min(max(table[KINK, j], alone - shrink), alone + shrink), table[LOWER, j]), table[UPPER, j])
    change = abs(value - x[j]) * stiffness / table[UNIT, j]
    if value == x[j] or (change <= noise and x[j] in (table[KINK, j], table[LOWER, j], table[UPPER, j])):
        return 0.0
    add(matrix, table, j, value - x[j], image)
    x[j] = value
    return change


@inlined
def _shrink_group(spare: Array, t: float, size: int, radius: float) -> None:
    """Minimise `Σ d·(x − free)²/2 + radius·‖x‖` in a box: `x = clip(d·free·t/(d·t + radius))`, where `t = ‖x‖`.

    `t` is given roughly. `t/‖x(t)‖` rises with t and is nearly linear, so Newton's method finds where it is 1.
    The last clip is left to the caller.
    """
    free, stiffness, lower, upper, force = spare[2], spare[3], spare[5], spare[6], 0.0
    for i in range(size):
        pushes = upper[i] > 0 if free[i] > 0 else lower[i] < 0
        force += np.inf if lower[i] > 0 or upper[i] < 0 else (stiffness[i] * free[i]) ** 2 if pushes else 0.0
    t, low, high = max(t, 1e-100) if force > radius**2 else 0.0, 0.0, np.inf
    for _ in range(60 if force > radius**2 else 0):
        square, slope = 0.0, 0.0
        for i in range(size):
            share = stiffness[i] / (stiffness[i] * t + radius)
            ratio = share * free[i]
            if not lower[i] <= ratio * t <= upper[i]:
                share, ratio = 1 / t, min(max(ratio * t, lower[i]), upper[i]) / t
            square, slope = square + ratio**2, slope + ratio**2 * share
        low, high, step = t if square > 1 else low, high if square > 1 else t, (np.sqrt(square) - 1) * square / slope
        t = t + step if low <= t + step <= high else (low + high) / 2
        if abs(step) <= 1e-4 * t:  # what remains is of the order of its square
            break
    for i in range(size):
        free[i] *= stiffness[i] * t / (stiffness[i] * t + radius)


@inlined
def step_group(table: Array, first: int, size: int, radius: float, axes: Array, spare: Array) -> float:
    """The exact step of a group with no other kinks, taken along the `axes` on which its Gram matrix is diagonal."""
    gradient, trial, free, stiffness, now = spare[0], spare[1], spare[2], spare[3], spare[4]
    square, change = 0.0, 0.0
    for i in range(size):
        at, slope = 0.0, 0.0
        for other in range(size):
            at, slope = at + axes[i * size + other] * trial[other], slope + axes[i * size + other] * gradient[other]
        stiffness[i] = table[STIFFNESS, first + i] + table[RIDGE, first]
        now[i], free[i], square = at, at - slope / stiffness[i], square + at * at
        spare[5, i], spare[6, i] = -np.inf, np.inf
    _shrink_group(spare, np.sqrt(square), size, radius)
    for other in range(size):
        total = 0.0
        for i in range(size):
            total += axes[i * size + other] * free[i]
        trial[other] = total
        change = max(change, abs(free[other] - now[other]) * stiffness[other])
    return change / table[UNIT, first]


@subroutine
def step_block(table: Array, first: int, size: int, radius: float, gram: Array, spare: Array) -> float:
    """Proximal steps on any group's own small problem."""
    gradient, trial, free, stiffness, first_change = spare[0], spare[1], spare[2], spare[3], -1.0
    for _ in range(20):
        square, change = 0.0, 0.0
        for i in range(size):
            j = first + i
            stiffness[i] = table[STIFFNESS, j] + table[RIDGE, j]
            alone, shrink = trial[i] - gradient[i] / stiffness[i], table[WEIGHT, j] / stiffness[i]
            free[i], square = min(max(table[KINK, j], alone - shrink), alone + shrink), square + trial[i] ** 2
            spare[5, i], spare[6, i] = table[LOWER, j], table[UPPER, j]
        if radius > 0:
            _shrink_group(spare, np.sqrt(square), size, radius)
        for i in range(size):
            free[i] = min(max(free[i], spare[5, i]), spare[6, i])
            step, trial[i] = free[i] - trial[i], free[i]
            change = max(change, abs(step) * stiffness[i] / table[UNIT, first + i])
            gradient[i] += step * table[RIDGE, first + i]
            for other in range(size):
                gradient[other] += step * gram[i * size + other]
        first_change = change if first_change < 0 else first_change
        if change <= 0.05 * first_change:
            break
    return first_change
