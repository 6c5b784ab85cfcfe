"""Leaps ahead: from the last sweeps, and from the last points of a path."""

import numpy as np

from cvxreg.engines.descent.kernel.layout import (
    BEFORE,
    DEPTH,
    EDGE,
    KINK,
    LAST,
    LAST_STEP,
    LEAP,
    LOWER,
    MASS,
    NOW,
    NUMBER,
    PULL,
    PUSH,
    RIDGE,
    SLOPE,
    UPPER,
    WEIGHT,
)
from cvxreg.runtime.arrays import Array
from cvxreg.runtime.jit import subroutine


@subroutine
def _inner(a: Array, b: Array) -> float:
    total = 0.0
    for i in range(len(a)):
        total += a[i] * b[i]
    return total


@subroutine
def mix(out: Array, a: Array, factor: float, b: Array) -> None:
    """`out = a + factor·b`."""
    rounded = out.dtype.type(factor)
    for i in range(len(out)):
        out[i] = a[i] + rounded * b[i]


@subroutine
def descends(is_gram: bool, table: Array, blocks: Array, radii: Array, states: Array, images: Array) -> bool:
    """Whether LEAP is within the bounds and has the lower objective: term by term, so that small gains show."""
    old, new, before, after, total = states[NOW], states[LEAP], images[NOW], images[LEAP], 0.0
    for b in range(blocks.shape[1] - 1):
        old_square, new_square, change = 0.0, 0.0, 0.0
        for j in range(blocks[EDGE, b], blocks[EDGE, b + 1]):
            if not table[LOWER, j] <= new[j] <= table[UPPER, j]:
                return False
            step, middle = new[j] - old[j], (new[j] + old[j]) / 2
            total += step * (table[SLOPE, j] + table[RIDGE, j] * middle)
            total += step * table[PULL, j] * (before[j] + after[j]) / 2 if is_gram else 0.0
            total += table[WEIGHT, j] * (abs(new[j] - table[KINK, j]) - abs(old[j] - table[KINK, j]))
            old_square, new_square, change = (
                old_square + old[j] ** 2,
                new_square + new[j] ** 2,
                change + 2 * step * middle,
            )
        if change != 0 and radii[blocks[NUMBER, b]] > 0:
            total += radii[blocks[NUMBER, b]] * change / (np.sqrt(old_square) + np.sqrt(new_square))
    lean, mean, growth = len(before) - 2, len(before) - 1, 0.0
    for i in range(np.uint64(0 if is_gram else lean)):
        growth += (after[i] - before[i]) * (after[i] + before[i]) / 2
    growth += (after[lean] - before[lean]) * ((after[lean] + before[lean]) / 2 * table[MASS, 0] - after[mean])
    growth -= before[lean] * (after[mean] - before[mean])
    return total + growth * table[PULL, 0] / table[PUSH, 0] < 0


@subroutine
def weigh_sweeps(table: Array, states: Array, steps: Array, products: Array, known: int) -> None:
    """Anderson's weights: those of the mix of the last sweeps whose steps cancel best.

    `steps` holds the differences between successive steps, and `products` their inner products. Its lower half
    is room to solve with them, and gets the weights in its last column.
    """
    step, count, newest, system = states[BEFORE], min(known, DEPTH), (known - 1) % DEPTH, products[DEPTH:]
    for j in range(len(step)):
        step[j] = (states[NOW, j] - step[j]) * table[PUSH, j]
        steps[newest, j], states[LAST_STEP, j] = step[j] - states[LAST_STEP, j], step[j]
    for i in range(count):
        products[i, newest] = products[newest, i] = _inner(steps[i], steps[newest])
    for i in range(count):
        mix(system[i], products[i], 0.0, products[i])
        system[i, i], system[i, DEPTH] = (1 + 1e-8) * products[i, i] + 1e-300, _inner(steps[i], step)
    for i in range(count):  # Gauss and Jordan
        for other in range(count):
            if other != i:
                mix(system[other], system[other], -system[other, i] / system[i, i], system[i])
    for i in range(count):
        system[i, DEPTH] /= -system[i, i]


@subroutine
def leap(states: Array, moves: Array, products: Array, known: int) -> None:
    """Set LEAP, of the coefficients or of their images. `moves` holds the differences between successive results."""
    now = states[NOW]
    mix(moves[(known - 1) % DEPTH], now, -1.0, states[LAST])
    mix(states[LAST], now, 0.0, now)
    for i in range(min(known, DEPTH)):
        mix(states[LEAP], states[LEAP] if i else now, products[DEPTH + i, DEPTH], moves[i])


@subroutine
def predicted(points: Array, k: int, j: int, kink: float) -> float:
    """Continue a path by the polynomial through its last two or three points, unless it is at rest."""
    last = points[k - 1, j]
    if k < 2 or last == kink:
        return last
    if k < 3 or points[k - 3, j] == kink:
        return 2 * last - points[k - 2, j]
    return 3 * (last - points[k - 2, j]) + points[k - 3, j]
