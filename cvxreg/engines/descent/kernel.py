"""Sweeps of exact or nearly exact minimisation over one block of coefficients at a time.

The smooth part is `slope·Δ + ‖(M − ones·lean')·Δ‖²/2`. `M` comes in compressed columns; with no row
indices its columns are dense. `image = M·Δ` is kept, and `sums = (lean·Δ, means·Δ)` for the centring.
"""

import numpy as np

from cvxreg.runtime.arrays import Array
from cvxreg.runtime.jit import vector_kernel

LOWER, UPPER, KINK, WEIGHT, RIDGE, SLOPE, LEAN, MEAN, SCALE = range(9)  # rows of `table`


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
def block_grams(starts: Array, rows: Array, values: Array, table: Array, mass: float, blocks: Array, image: Array, grams: Array) -> None:
    """Each block's Gram matrix, one after another. `image` comes and goes as zeros."""
    at = 0
    for b in range(len(blocks) - 1):
        for j in range(blocks[b], blocks[b + 1]):
            _add(starts, rows, values, j, 1.0, image)
            for i in range(blocks[b], blocks[b + 1]):
                centring = table[LEAN, j] * (table[LEAN, i] * mass - table[MEAN, i]) - table[MEAN, j] * table[LEAN, i]
                grams[at] = _dot(starts, rows, values, i, image) + centring
                at += 1
            _add(starts, rows, values, j, -1.0, image)


@vector_kernel
def sweep(
    starts: Array, rows: Array, values: Array, table: Array, mass: float, blocks: Array, radii: Array, grams: Array,
    x: Array, image: Array, sums: Array, spare: Array, iterates: Array, images: Array,
) -> float:  # fmt: skip
    """One sweep for each row of `iterates`. Returns the last one's largest force, relative to SCALE."""
    gradient, trial, proposal, worst = spare[0], spare[1], spare[2], 0.0
    for done in range(len(iterates)):
        worst, at = 0.0, 0
        for b in range(len(blocks) - 1):
            first, size, stiffness = blocks[b], blocks[b + 1] - blocks[b], 0.0
            for i in range(size):
                j, row_sum = first + i, table[RIDGE, first + i]
                centring = table[LEAN, j] * (sums[0] * mass - sums[1]) - sums[0] * table[MEAN, j]
                gradient[i] = table[SLOPE, j] + _dot(starts, rows, values, j, image) + centring
                trial[i] = x[j]
                for other in range(size):
                    row_sum += abs(grams[at + i * size + other])
                stiffness = max(stiffness, row_sum)  # Gershgorin's bound on the block's curvature
            stiffness, first_change = max(stiffness, 1e-200), -1.0
            for _ in range(1 if size == 1 else 30):  # proximal steps on the block's own small problem
                norm = 0.0
                for i in range(size):
                    j = first + i
                    free = trial[i] - (gradient[i] + table[RIDGE, j] * trial[i]) / stiffness
                    shrink = table[WEIGHT, j] / stiffness
                    free = min(max(table[KINK, j], free - shrink), free + shrink)
                    proposal[i] = min(max(free, table[LOWER, j]), table[UPPER, j])
                    norm += proposal[i] * proposal[i]
                kept = 1.0 if radii[b] == 0 else max(1 - radii[b] / (stiffness * np.sqrt(norm) + 1e-300), 0.0)
                change = 0.0
                for i in range(size):
                    step = kept * proposal[i] - trial[i]
                    if step != 0:
                        trial[i] = kept * proposal[i]
                        change = max(change, abs(step) * stiffness / table[SCALE, first + i])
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
