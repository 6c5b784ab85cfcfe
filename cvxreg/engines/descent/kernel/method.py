"""The loop of sweeps, over the members of a batch."""

import numpy as np

from cvxreg.engines.descent.kernel.columns import dot_block, fetch_block, move_block
from cvxreg.engines.descent.kernel.extrapolation import descends, leap, mix, predicted, weigh_sweeps
from cvxreg.engines.descent.kernel.layout import (
    AWAKE,
    BEFORE,
    EDGE,
    FOLDED,
    KINK,
    LAST,
    LEAP,
    LOWER,
    NOW,
    NUMBER,
    PLACE,
    RIDGE,
    ROTATED,
    SLOPE,
    TILT,
    UPPER,
    Matrix,
    Scratch,
)
from cvxreg.engines.descent.kernel.steps import step_block, step_group, step_single
from cvxreg.runtime.arrays import Array
from cvxreg.runtime.jit import subroutine, vector_kernel


@subroutine
def _sweep(
    matrix: Matrix,
    table: Array,
    blocks: Array,
    radii: Array,
    grams: Array,
    x: Array,
    image: Array,
    spare: Array,
    whole: bool,
    before: float,
) -> float:
    """Over the blocks that last moved or, with `whole`, over all. Returns the largest force, relative to UNIT.

    The largest force `before`, since the image was 0, sets the image's rounding.
    """
    worst, count = 0.0, blocks.shape[1] - 1
    for b in range(count):
        if not (whole or blocks[AWAKE, b]):
            continue
        first, size, radius = blocks[EDGE, b], blocks[EDGE, b + 1] - blocks[EDGE, b], radii[blocks[NUMBER, b]]
        if size == 1 and radius == 0:
            change = step_single(matrix, table, first, x, image, 1e-6 * max(before, worst))
        else:
            dot_block(matrix, table, first, size, image, spare[0])
            after = b + 1
            while after < count and not (whole or blocks[AWAKE, after]):
                after += 1
            if after < count:
                fetch_block(matrix, blocks[EDGE, after], blocks[EDGE, after + 1] - blocks[EDGE, after], len(image) - 2)
            for i in range(size):
                j = first + i
                spare[0, i] += table[SLOPE, j] + table[RIDGE, j] * x[j]
                spare[1, i] = x[j]
            if blocks[ROTATED, b]:
                change = step_group(table, first, size, radius, grams[blocks[PLACE, b] :], spare)
            else:
                change = step_block(table, first, size, radius, grams[blocks[PLACE, b] :], spare)
            move_block(matrix, table, first, size, spare[1], x, image)
        worst, blocks[AWAKE, b] = max(worst, change), change > 0
    return worst


@subroutine
def _fold(matrix: Matrix, table: Array, target: Array, states: Array, images: Array, exact: Array) -> None:
    """Move to `target`, and take the whole move since FOLDED into SLOPE, in double precision. The image is then 0."""
    count = len(target)
    for i in range(len(exact)):
        exact[i], images[LAST, i], images[NOW, i] = 0.0, images[LAST, i] - images[NOW, i], 0.0
    move_block(matrix, table, 0, count, target, states[FOLDED], exact)
    mix(states[NOW], target, 0.0, target)
    dot_block(matrix, table, 0, count, exact, states[LEAP])
    mix(table[SLOPE], table[SLOPE], 1.0, states[LEAP])


@subroutine
def _settle(
    matrix: Matrix,
    table: Array,
    blocks: Array,
    radii: Array,
    grams: Array,
    goal: float,
    most_sweeps: int,
    stop: Array,
    scratch: Scratch,
) -> int:
    states, images, moves, image_moves, steps, products, spare, exact = scratch
    now, sweeps, remembered, whole, when_whole, when_folded = states[NOW], 0, 0, True, np.inf, 0.0
    while sweeps < most_sweeps and not stop[0]:
        mix(states[BEFORE], now, 0.0, now)
        worst = _sweep(matrix, table, blocks, radii, grams, now, images[NOW], spare, whole, when_folded)
        sweeps += 1
        if (whole and not worst > goal) or sweeps == most_sweeps:
            break
        when_whole, when_folded = worst if whole else when_whole, max(when_folded, worst)
        whole = worst < max(2 * goal, when_whole / 20) or sweeps % 10 == 0
        if 10 * goal < worst < 1e-3 * when_folded:
            _fold(matrix, table, now, states, images, exact)
            when_folded = worst
        weigh_sweeps(table, states, steps, products, remembered)
        leap(states, moves, products, remembered)
        leap(images, image_moves, products, remembered)
        if remembered and descends(matrix[3], table, blocks, radii, states, images):
            mix(now, states[LEAP], 0.0, now)
            mix(images[NOW], images[LEAP], 0.0, images[LEAP])
        elif remembered > 1:  # the sweeps it remembers were on another face of the problem
            remembered = -1
        remembered += 1
    return sweeps


@vector_kernel
def descend(
    matrix: Matrix,
    columns: Array,
    table: Array,
    blocks: Array,
    grams: Array,
    costs: tuple[Array, ...],
    all_radii: Array,
    members: Array,
    slopes: Array,
    points: Array,
    goals: Array,
    most_sweeps: int,
    stop: Array,
    scratch: Scratch,
) -> int:
    """Solve the members, which are the last rows of `points`, each until its largest force is below its goal.

    Either each starts from its own row, where `slopes` has its gradient; or earlier rows hold the path so
    far, `slopes` has the gradient at its end, and each starts from those before it. Returns the most sweeps taken.
    """
    states, images, exact = scratch.states, scratch.images, scratch.exact
    count, known, taken, now = len(columns), len(points) - len(members), 0, states[NOW]
    for k in range(len(members)):
        if k == 0 or not known:
            mix(now, points[known - 1 if known else k], 0.0, points[0])
            mix(states[FOLDED], now, 0.0, now)
            mix(table[SLOPE], slopes[k], 0.0, slopes[k])
            for i in range(len(exact)):
                images[NOW, i] = 0.0
        else:
            mix(table[SLOPE], table[SLOPE], -1.0, table[TILT])
        for row in range(len(costs)):
            for j in range(count):
                table[row, j] = costs[row][members[k] % len(costs[row]), columns[j]]
        mix(table[SLOPE], table[SLOPE], 1.0, table[TILT])
        if known:
            for j in range(count):
                guess = predicted(points, known + k, j, table[KINK, j])
                states[BEFORE, j] = min(max(guess, table[LOWER, j]), table[UPPER, j])
            _fold(matrix, table, states[BEFORE], states, images, exact)
        radii = all_radii[members[k] % len(all_radii)]
        taken = max(taken, _settle(matrix, table, blocks, radii, grams, goals[k], most_sweeps, stop, scratch))
        mix(points[known + k], now, 0.0, now)
        if known and taken == most_sweeps:  # the path cannot be continued from here
            break
    return taken
