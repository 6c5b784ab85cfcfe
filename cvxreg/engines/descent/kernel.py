"""Sweeps of exact or nearly exact minimisation over one block of coefficients at a time.

The smooth part is `slope·Δ + ‖(M − ones·lean')·Δ‖²/2`. `M` comes in compressed columns; with no row
indices its columns are dense. `image = M·Δ` is kept, and `sums = (lean·Δ, means·Δ)` for the centring.
"""

import numpy as np

from cvxreg.runtime.arrays import Array
from cvxreg.runtime.jit import vector_kernel

LOWER, UPPER, KINK, WEIGHT, RIDGE, SLOPE, LEAN, MEAN, SCALE, STIFFNESS = range(10)  # rows of `table`


@vector_kernel
def _dot(starts: Array, rows: Array, values: Array, j: int, image: Array) -> float:
    total, first = 0.0, np.uint64(starts[j])
    if len(rows):
        for entry in range(first, np.uint64(starts[j + 1])):
            total += values[entry] * image[rows[entry]]
    else:
        for i in range(np.uint64(len(image))):
            total += values[first + i] * image[i]
    return total


@vector_kernel
def _add(starts: Array, rows: Array, values: Array, j: int, factor: float, image: Array) -> None:
    first = np.uint64(starts[j])
    if len(rows):
        for entry in range(first, np.uint64(starts[j + 1])):
            image[rows[entry]] += factor * values[entry]
    else:
        for i in range(np.uint64(len(image))):
            image[i] += factor * values[first + i]


@vector_kernel
def multiply(starts: Array, rows: Array, values: Array, x: Array, image: Array) -> None:
    for j in range(len(x)):
        if x[j] != 0:
            _add(starts, rows, values, j, x[j], image)


@vector_kernel
def block_grams(
    starts: Array, rows: Array, values: Array, table: Array, mass: float, blocks: Array, image: Array, grams: Array
) -> None:
    """Each block's Gram matrix, one after another. `image` comes and goes as zeros.

    STIFFNESS gets a diagonal above it, by Gershgorin's bound on the columns scaled to unit length.
    """
    at = 0
    for b in range(len(blocks) - 1):
        for j in range(blocks[b], blocks[b + 1]):
            alone, square = blocks[b + 1] - blocks[b] == 1, 0.0
            for entry in range(np.uint64(starts[j]), np.uint64(starts[j + 1])):
                square += values[entry] * values[entry]
            if not alone:
                _add(starts, rows, values, j, 1.0, image)
            for i in range(blocks[b], blocks[b + 1]):
                centring = table[LEAN, j] * (table[LEAN, i] * mass - table[MEAN, i]) - table[MEAN, j] * table[LEAN, i]
                grams[at] = (square if i == j else _dot(starts, rows, values, i, image)) + centring
                at += 1
            if not alone:
                _add(starts, rows, values, j, -1.0, image)
        size = blocks[b + 1] - blocks[b]
        gram = grams[at - size * size : at]
        for i in range(size):
            total = 1e-200
            for other in range(size):
                if gram[i * (size + 1)] > 0 and gram[other * (size + 1)] > 0:
                    total += abs(gram[i * size + other]) * np.sqrt(gram[i * (size + 1)] / gram[other * (size + 1)])
            table[STIFFNESS, blocks[b] + i] = total


@vector_kernel
def _shrink_group(free: Array, near: Array, stiffness: Array, size: int, radius: float) -> None:
    """Minimise `Σ d·(x − free)²/2 + radius·‖x‖`: `x = d·free·t/(d·t + radius)`, where `t = ‖x‖`.

    `1/‖d·free/(d·t + radius)‖` is concave in t and nearly linear, so Newton's method finds where it is 1.
    """
    force, t = 0.0, 0.0
    for i in range(size):
        force, t = force + (stiffness[i] * free[i]) ** 2, t + near[i] ** 2
    t = np.sqrt(t) if force > radius**2 else 0.0
    for _ in range(50 if force > radius**2 else 0):
        square, slope = 0.0, 0.0
        for i in range(size):
            share = stiffness[i] / (stiffness[i] * t + radius)
            square, slope = square + (share * free[i]) ** 2, slope + (share * free[i]) ** 2 * share
        step = (np.sqrt(square) - 1) * square / slope
        t = max(t + step, 0.0)
        if abs(step) <= 1e-8 * t:
            break
    for i in range(size):
        free[i] *= stiffness[i] * t / (stiffness[i] * t + radius)


@vector_kernel
def sweep(
    starts: Array,
    rows: Array,
    values: Array,
    table: Array,
    mass: float,
    blocks: Array,
    radii: Array,
    grams: Array,
    x: Array,
    image: Array,
    sums: Array,
    spare: Array,
    iterates: Array,
    images: Array,
) -> float:
    """One sweep for each row of `iterates`. Returns the last one's largest force, relative to SCALE."""
    gradient, trial, proposal, stiffness, worst = spare[0], spare[1], spare[2], spare[3], 0.0
    for done in range(len(iterates)):
        worst, at = 0.0, 0
        for b in range(len(blocks) - 1):
            first, size, first_change = blocks[b], blocks[b + 1] - blocks[b], -1.0
            for i in range(size):
                j = first + i
                centring = table[LEAN, j] * (sums[0] * mass - sums[1]) - sums[0] * table[MEAN, j]
                gradient[i] = table[SLOPE, j] + _dot(starts, rows, values, j, image) + centring
                trial[i], stiffness[i] = x[j], table[STIFFNESS, j] + table[RIDGE, j]
            for _ in range(1 if size == 1 else 20):  # proximal steps on the block's own small problem
                for i in range(size):
                    j = first + i
                    free = trial[i] - (gradient[i] + table[RIDGE, j] * trial[i]) / stiffness[i]
                    shrink = table[WEIGHT, j] / stiffness[i]
                    free = min(max(table[KINK, j], free - shrink), free + shrink)
                    proposal[i] = min(max(free, table[LOWER, j]), table[UPPER, j])
                if radii[b] > 0:
                    _shrink_group(proposal, trial, stiffness, size, radii[b])
                change = 0.0
                for i in range(size):
                    step = proposal[i] - trial[i]
                    if step != 0:
                        trial[i] = proposal[i]
                        change = max(change, abs(step) * stiffness[i] / table[SCALE, first + i])
                        for other in range(size):
                            gradient[other] += step * grams[at + i * size + other]
                first_change = change if first_change < 0 else first_change
                if change <= 0.05 * first_change:
                    break
            worst = max(worst, first_change)
            for i in range(size):
                j = first + i
                if trial[i] != x[j]:
                    _add(starts, rows, values, j, trial[i] - x[j], image)
                    sums[0] += table[LEAN, j] * (trial[i] - x[j])
                    sums[1] += table[MEAN, j] * (trial[i] - x[j])
                    x[j] = trial[i]
            at += size * size
        for j in range(len(x)):
            iterates[done, j] = x[j]
        for i in range(len(image)):
            images[done, i] = image[i]
    return worst
