"""Sweeps of exact or nearly exact minimisation over one block of coefficients at a time, with extrapolation.

The smooth part is `slope·Δ + ‖(M − ones·lean')·(length·Δ)‖²/2`, for columns `M` of about unit length. They
come compressed: `(starts, rows, values)`, with no row indices if they are dense. An *image* is `M·(length·Δ)`,
followed by the products of `length·Δ` with `lean` and with the columns' means. With a fourth part that is true,
the columns are those of `M'M` instead, and an image is its product.

A *state* is the coefficients followed by their image, so that a mix of states is a state.
"""

import numpy as np

from cvxreg.runtime.arrays import Array
from cvxreg.runtime.jit import vector_kernel

LOWER, UPPER, KINK, WEIGHT, RIDGE, TILT, UNIT = range(7)  # the costs, and with those below the rows of `table`
SLOPE, LENGTH, LEAN, MEAN, MASS, STIFFNESS = range(7, 13)
EDGE, PLACE, NUMBER, ROTATED, AWAKE = range(5)  # rows of `blocks`
NOW, BEFORE, LEAP, LAST, LAST_STEP = range(5)  # rows of `states`
DEPTH = 8  # sweeps that an extrapolation looks back on

Matrix = tuple[Array, Array, Array, bool]


@vector_kernel
def _dot(matrix: Matrix, table: Array, j: int, image: Array) -> float:
    """The curvature's part in the gradient on column j."""
    starts, rows, values, is_gram = matrix
    if is_gram:
        return table[LENGTH, j] * image[j]
    total, first, height = 0.0, np.uint64(starts[j]), len(image) - 2
    if len(rows):
        for entry in range(first, np.uint64(starts[j + 1])):
            total += values[entry] * image[rows[entry]]
        total += table[LEAN, j] * (image[height] * table[MASS, j] - image[height + 1]) - image[height] * table[MEAN, j]
    else:
        for i in range(np.uint64(height)):
            total += values[first + i] * image[i]
    return table[LENGTH, j] * total


@vector_kernel
def _add(matrix: Matrix, table: Array, j: int, step: float, image: Array) -> None:
    starts, rows, values, _ = matrix
    factor, height = step * table[LENGTH, j], len(image) - 2
    if len(rows):
        for entry in range(np.uint64(starts[j]), np.uint64(starts[j + 1])):
            image[rows[entry]] += factor * values[entry]
        image[height] += factor * table[LEAN, j]
        image[height + 1] += factor * table[MEAN, j]
    else:
        first = np.uint64(starts[j])
        for i in range(np.uint64(height)):
            image[i] += factor * values[first + i]


@vector_kernel
def _dot_block(matrix: Matrix, table: Array, first: int, size: int, image: Array, out: Array) -> None:
    """`_dot` on consecutive columns. Dense ones go four at a time, which shares the reads of the image."""
    (starts, rows, values, is_gram), height = matrix, len(image) - 2
    fours = 0 if is_gram or len(rows) else size - size % 4
    for k in range(0, fours, 4):
        j = first + k
        a, b, c, d = values[starts[j] :], values[starts[j + 1] :], values[starts[j + 2] :], values[starts[j + 3] :]
        sa = sb = sc = sd = 0.0
        for i in range(height):
            sa, sb, sc, sd = sa + a[i] * image[i], sb + b[i] * image[i], sc + c[i] * image[i], sd + d[i] * image[i]
        out[k], out[k + 1] = table[LENGTH, j] * sa, table[LENGTH, j + 1] * sb
        out[k + 2], out[k + 3] = table[LENGTH, j + 2] * sc, table[LENGTH, j + 3] * sd
    for k in range(fours, size):
        out[k] = _dot(matrix, table, first + k, image)


@vector_kernel
def _move_block(matrix: Matrix, table: Array, first: int, size: int, to: Array, state: Array) -> None:
    """Set consecutive coefficients, and their image with them."""
    (starts, rows, values, _), image = matrix, state[table.shape[1] :]
    height, fours = len(image) - 2, 0 if len(rows) else size - size % 4
    for k in range(0, fours, 4):
        j = first + k
        a, b, c, d = values[starts[j] :], values[starts[j + 1] :], values[starts[j + 2] :], values[starts[j + 3] :]
        fa, fb = (to[k] - state[j]) * table[LENGTH, j], (to[k + 1] - state[j + 1]) * table[LENGTH, j + 1]
        fc, fd = (to[k + 2] - state[j + 2]) * table[LENGTH, j + 2], (to[k + 3] - state[j + 3]) * table[LENGTH, j + 3]
        for i in range(height if fa != 0 or fb != 0 or fc != 0 or fd != 0 else 0):
            image[i] += (fa * a[i] + fb * b[i]) + (fc * c[i] + fd * d[i])
    for k in range(size):
        if k >= fours and to[k] != state[first + k]:
            _add(matrix, table, first + k, to[k] - state[first + k], image)
        state[first + k] = to[k]


@vector_kernel
def _inner(a: Array, b: Array) -> float:
    total = 0.0
    for i in range(len(a)):
        total += a[i] * b[i]
    return total


@vector_kernel
def _mix(out: Array, a: Array, factor: float, b: Array) -> None:
    """`out = a + factor·b`."""
    for i in range(len(out)):
        out[i] = a[i] + factor * b[i]


@vector_kernel
def block_grams(matrix: Matrix, table: Array, lengths: Array, blocks: Array, image: Array, grams: Array) -> None:
    """Each block's Gram matrix, at its PLACE. `image` comes and goes as zeros, exactly, since LENGTH is still 1.

    STIFFNESS gets a diagonal above it, by Gershgorin's bound on the columns scaled to unit length.
    """
    for b in range(blocks.shape[1] - 1):
        first, size, gram = blocks[EDGE, b], blocks[EDGE, b + 1] - blocks[EDGE, b], grams[blocks[PLACE, b] :]
        for i in range(size):
            _add(matrix, table, first + i, 1.0, image)
            for other in range(i + 1):
                entry = _dot(matrix, table, first + other, image) * lengths[first + i] * lengths[first + other]
                gram[i * size + other] = gram[other * size + i] = entry
            _add(matrix, table, first + i, -1.0, image)
        for i in range(size):
            total = 1e-200
            for other in range(size):
                if gram[i * (size + 1)] > 0 and gram[other * (size + 1)] > 0:
                    total += abs(gram[i * size + other]) * np.sqrt(gram[i * (size + 1)] / gram[other * (size + 1)])
            table[STIFFNESS, first + i] = total


@vector_kernel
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


@vector_kernel
def _step_group(table: Array, first: int, size: int, radius: float, axes: Array, spare: Array) -> float:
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


@vector_kernel
def _step_block(table: Array, first: int, size: int, radius: float, gram: Array, spare: Array) -> float:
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


@vector_kernel
def _step_single(matrix: Matrix, table: Array, j: int, state: Array) -> float:
    """Move one coefficient that is in no group to its own minimiser."""
    image, stiffness = state[table.shape[1] :], table[STIFFNESS, j] + table[RIDGE, j]
    alone = state[j] - (_dot(matrix, table, j, image) + table[SLOPE, j] + table[RIDGE, j] * state[j]) / stiffness
    shrink = table[WEIGHT, j] / stiffness
    value = min(max(min(max(table[KINK, j], alone - shrink), alone + shrink), table[LOWER, j]), table[UPPER, j])
    step, state[j] = value - state[j], value
    if step != 0:
        _add(matrix, table, j, step, image)
    return abs(step) * stiffness / table[UNIT, j]


@vector_kernel
def _sweep(
    matrix: Matrix, table: Array, blocks: Array, radii: Array, grams: Array, state: Array, spare: Array, whole: bool
) -> float:
    """Over the blocks that last moved or, with `whole`, over all. Returns the largest force, relative to UNIT."""
    image, worst = state[table.shape[1] :], 0.0
    for b in range(blocks.shape[1] - 1):
        if not (whole or blocks[AWAKE, b]):
            continue
        first, size, radius = blocks[EDGE, b], blocks[EDGE, b + 1] - blocks[EDGE, b], radii[blocks[NUMBER, b]]
        if size == 1 and radius == 0:
            change = _step_single(matrix, table, first, state)
            worst, blocks[AWAKE, b] = max(worst, change), change > 0
            continue
        _dot_block(matrix, table, first, size, image, spare[0])
        for i in range(size):
            j = first + i
            spare[0, i] += table[SLOPE, j] + table[RIDGE, j] * state[j]
            spare[1, i] = state[j]
        if blocks[ROTATED, b]:
            change = _step_group(table, first, size, radius, grams[blocks[PLACE, b] :], spare)
        else:
            change = _step_block(table, first, size, radius, grams[blocks[PLACE, b] :], spare)
        worst, blocks[AWAKE, b] = max(worst, change), change > 0
        _move_block(matrix, table, first, size, spare[1], state)
    return worst


@vector_kernel
def _descends(is_gram: bool, table: Array, blocks: Array, radii: Array, old: Array, new: Array) -> bool:
    """Whether `new` is within the bounds and has the lower objective: term by term, so that small gains show."""
    count, total = table.shape[1], 0.0
    for b in range(blocks.shape[1] - 1):
        before, after, change = 0.0, 0.0, 0.0
        for j in range(blocks[EDGE, b], blocks[EDGE, b + 1]):
            if not table[LOWER, j] <= new[j] <= table[UPPER, j]:
                return False
            step, middle = new[j] - old[j], (new[j] + old[j]) / 2
            total += step * (table[SLOPE, j] + table[RIDGE, j] * middle)
            total += step * table[LENGTH, j] * (old[count + j] + new[count + j]) / 2 if is_gram else 0.0
            total += table[WEIGHT, j] * (abs(new[j] - table[KINK, j]) - abs(old[j] - table[KINK, j]))
            before, after, change = before + old[j] ** 2, after + new[j] ** 2, change + 2 * step * middle
        if change != 0 and radii[blocks[NUMBER, b]] > 0:
            total += radii[blocks[NUMBER, b]] * change / (np.sqrt(before) + np.sqrt(after))
    lean, mean = len(old) - 2, len(old) - 1
    for i in range(np.uint64(lean if is_gram else count), np.uint64(lean)):
        total += (new[i] - old[i]) * (new[i] + old[i]) / 2
    total += (new[lean] - old[lean]) * ((new[lean] + old[lean]) / 2 * table[MASS, 0] - new[mean])
    return total - old[lean] * (new[mean] - old[mean]) < 0


@vector_kernel
def _extrapolate(table: Array, states: Array, moves: Array, steps: Array, products: Array, known: int) -> None:
    """Anderson's LEAP: the mix of the last sweeps' results whose steps cancel best.

    `moves` and `steps` hold the differences between successive results, and between successive steps.
    `products` holds the latter's inner products, and then room to solve with them.
    """
    now, step, count = states[NOW], states[BEFORE, : table.shape[1]], min(known, DEPTH)
    for j in range(len(step)):
        step[j] = (now[j] - step[j]) * table[LENGTH, j]
    newest, system = (known - 1) % DEPTH, products[DEPTH:]
    if known:
        _mix(moves[newest], now, -1.0, states[LAST])
        _mix(steps[newest], step, -1.0, states[LAST_STEP])
    _mix(states[LAST], now, 0.0, now)
    _mix(states[LAST_STEP, : len(step)], step, 0.0, step)
    for i in range(count):
        products[i, newest] = products[newest, i] = _inner(steps[i], steps[newest])
    for i in range(count):
        _mix(system[i], products[i], 0.0, products[i])
        system[i, i], system[i, DEPTH] = (1 + 1e-8) * products[i, i] + 1e-300, _inner(steps[i], step)
    for i in range(count):  # Gauss and Jordan
        for other in range(count):
            if other != i:
                _mix(system[other], system[other], -system[other, i] / system[i, i], system[i])
    for i in range(count):
        _mix(states[LEAP], states[LEAP] if i else now, -system[i, DEPTH] / system[i, i], moves[i])


@vector_kernel
def _predicted(points: Array, k: int, j: int, kink: float) -> float:
    """Continue a path by the polynomial through its last two or three points, unless it is at rest."""
    last = points[k - 1, j]
    if k < 2 or last == kink:
        return last
    if k < 3 or points[k - 3, j] == kink:
        return 2 * last - points[k - 2, j]
    return 3 * (last - points[k - 2, j]) + points[k - 3, j]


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
    scratch: tuple[Array, ...],
) -> int:
    """Solve the members, which are the last rows of `points`, each until its largest force is below its goal.

    Either each starts from its own row, where `slopes` has its gradient; or earlier rows hold the path so
    far, `slopes` has the gradient at its end, and each starts from those before it. Returns the most sweeps taken.
    """
    states, moves, steps, products, spare = scratch
    count, known, is_gram, taken = len(columns), len(points) - len(members), matrix[3], 0
    now, leap = states[NOW], states[LEAP]
    for k in range(len(members)):
        radii = all_radii[members[k] % len(all_radii)]
        for row in range(len(costs)):
            for j in range(count):
                table[row, j] = costs[row][members[k] % len(costs[row]), columns[j]]
        if k == 0 or not known:
            for i in range(len(now)):
                now[i] = points[known - 1 if known else k, i] if i < count else 0.0
        for j in range(count):
            table[SLOPE, j] = slopes[0 if known else k, j] + table[TILT, j]
            guess = _predicted(points, known + k, j, table[KINK, j]) if known else now[j]
            leap[j] = min(max(guess, table[LOWER, j]), table[UPPER, j])
        _move_block(matrix, table, count - count, count, leap, now)
        sweeps, remembered, whole, when_whole = 0, 0, True, np.inf
        while sweeps < most_sweeps and not stop[0]:
            _mix(states[BEFORE, :count], now, 0.0, now)
            worst = _sweep(matrix, table, blocks, radii, grams, now, spare, whole)
            sweeps += 1
            if (whole and not worst > goals[k]) or sweeps == most_sweeps:
                break
            when_whole = worst if whole else when_whole
            whole = worst < max(2 * goals[k], when_whole / 20) or sweeps % 10 == 0
            _extrapolate(table, states, moves, steps, products, remembered)
            if remembered and _descends(is_gram, table, blocks, radii, now, leap):
                _mix(now, leap, 0.0, leap)
            elif remembered > 1:  # the sweeps it remembers were on another face of the problem
                remembered = -1
            remembered += 1
        taken = max(taken, sweeps)
        _mix(points[known + k], now, 0.0, now)
        if known and sweeps == most_sweeps:  # the path cannot be continued from here
            break
    return taken
