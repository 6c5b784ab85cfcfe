"""A primal active-set method for a convex quadratic plus piecewise linear costs.

There are m coefficients and k row values `offset + A·x`. Each of these m + k variables has a cost
`weight·|v − kink| + slope·v` on `[lower, upper]`. At any time m of them are *independent*; the tableau
holds the rates at which the other k, the *dependents*, follow. An independent variable either rests, as a
rule on a breakpoint, or is *free*, and `factor` is the Cholesky factor of the curvature along the free ones.

Each step is a Newton step on the free variables, or frees the resting variable with the steepest descent.
A step that meets a breakpoint passes it if that still descends. Otherwise the variable comes to rest there,
after swapping places with a free one if it was dependent. Swaps are Gaussian elimination on the variable
of least curvature, so rows that tie columns of very different scale stay accurate.

The work arrays come in a few bundles, whose rows are named by the constants below.
"""

import numpy as np

from cvxreg.runtime.arrays import Array
from cvxreg.runtime.jit import vector_kernel

LOWER, UPPER, KINK, WEIGHT, SLOPE, RIDGE = range(6)  # costs
VALUE, SIDE, BEND, GRADIENT, MOVE, CURVED, STEP, SPARE, RATE, BULK, FORCE, BROKEN, FLATNESS, IMAGE, ROW_SIZE = range(15)
INDEPENDENT, DEPENDENT, FREE, STATE = range(4)  # index
RESTING, MOVING, SKIPPED = range(3)  # states of an independent variable
SOLVED, INFEASIBLE, STOPPED = range(3)
STATUS, LEAST_FLATNESS, GRAZING = range(3)  # report


@vector_kernel
def _axpy(target: Array, factor: float, source: Array, start: int, stop: int) -> None:
    for j in range(np.uint64(start), np.uint64(stop)):  # unsigned, so that no index is checked for wrapping
        target[j] += factor * source[j]


@vector_kernel
def _axpy4(
    target: Array, factors: tuple[float, ...], matrix: Array, rows: tuple[int, ...], start: int, stop: int
) -> None:
    """Four rows at a time, which shares the reads and writes of the target."""
    (fa, fb, fc, fd), (a, b, c, d) = factors, rows
    for j in range(np.uint64(start), np.uint64(stop)):
        target[j] += (fa * matrix[a, j] + fb * matrix[b, j]) + (fc * matrix[c, j] + fd * matrix[d, j])


@vector_kernel
def _dot(a: Array, b: Array, start: int, stop: int) -> float:
    total = 0.0
    for j in range(np.uint64(start), np.uint64(stop)):
        total += a[j] * b[j]
    return total


@vector_kernel
def _rotate(factor: Array, i: int, pivot: int, start: int, stop: int) -> None:
    """A Givens rotation of rows i and i + 1 that clears `factor[i + 1, pivot]`."""
    upper, lower = factor[i], factor[i + 1]
    length = np.sqrt(upper[pivot] * upper[pivot] + lower[pivot] * lower[pivot])
    if length > 0:
        cosine, sine = upper[pivot] / length, lower[pivot] / length
        for j in range(np.uint64(start), np.uint64(stop)):
            upper[j], lower[j] = cosine * upper[j] + sine * lower[j], cosine * lower[j] - sine * upper[j]
        lower[pivot] = 0.0


@vector_kernel
def _remove(factor: Array, work: Array, index: Array, count: int, q: int, swapped: bool) -> None:
    """Take free variable q out of the factor; if `swapped`, after subtracting SPARE × its column from each."""
    if swapped:
        for i in range(q - 1, -1, -1):
            factor[i + 1, i] = 0.0
            _rotate(factor, i, q, i, count)
        _axpy(factor[0], -factor[0, q], work[SPARE], count - count, count)
    index[STATE, index[FREE, q]] = RESTING
    for j in range(q, count - 1):
        index[FREE, j] = index[FREE, j + 1]
    for i in range(count):
        row = factor[i]
        for j in range(np.uint64(max(q, i - 1)), np.uint64(count - 1)):
            row[j] = row[j + np.uint64(1)]
    for i in range(0 if swapped else q, count - 1):
        _rotate(factor, i, i, i, count - 1)


@vector_kernel
def _forward(factor: Array, vector: Array, count: int) -> None:
    for i in range(count):
        vector[i] /= factor[i, i]
        end = min(i // 4 * 4 + 4, count)
        _axpy(vector, -vector[i], factor[i], i + 1, end)
        if i + 1 == end < count:
            factors = -vector[i - 3], -vector[i - 2], -vector[i - 1], -vector[i]
            _axpy4(vector, factors, factor, (i - 3, i - 2, i - 1, i), end, count)


@vector_kernel
def _backward(factor: Array, vector: Array, count: int) -> None:
    for i in range(count - 1, -1, -1):
        vector[i] = (vector[i] - _dot(factor[i], vector, i + 1, count)) / factor[i, i]


@vector_kernel
def _curve(matrix: Array, is_root: bool, ridge: Array, work: Array) -> float:
    """CURVED = Hessian·MOVE, and return MOVE·CURVED. The Hessian is `matrix`, or `matrix·matrix'` for a root."""
    m, width = matrix.shape
    move, curved, image, zero = work[MOVE], work[CURVED], work[IMAGE], m - m
    for j in range(m):
        curved[j] = ridge[j] * move[j]
    energy = _dot(move, curved, zero, m)
    for i in range(width if is_root else 0):
        image[i] = 0.0
    target, waiting, a, b, c = image if is_root else curved, zero, zero, zero, zero
    for j in range(m):
        if move[j] != 0 and waiting < 3:
            waiting, a, b, c = waiting + 1, j, a, b
        elif move[j] != 0:
            waiting = zero
            _axpy4(target, (move[a], move[b], move[c], move[j]), matrix, (a, b, c, j), zero, width)
    for _ in range(waiting):
        _axpy(target, move[a], matrix[a], zero, width)
        a, b = b, c
    if not is_root:
        return _dot(move, curved, zero, m)
    for j in range(m):
        curved[j] += _dot(matrix[j], image, zero, width)
    return energy + _dot(image, image, zero, width)


@vector_kernel
def _expand(tableau: Array, work: Array, index: Array, count: int) -> None:
    """From STEP on the free variables to RATE on the dependents and MOVE on the coefficients."""
    m, k = tableau.shape
    move, rate, bulk = work[MOVE], work[RATE], work[BULK]
    for j in range(m):
        move[j] = 0.0
    for i in range(k):
        rate[i] = bulk[i] = 0.0
    for q in range(count):
        c, step = index[FREE, q], work[STEP, q]
        if index[INDEPENDENT, c] < m:
            move[index[INDEPENDENT, c]] = step
        for i in range(k):
            rate[i] += step * tableau[c, i]
            bulk[i] += abs(step * tableau[c, i])
    for i in range(k):
        if abs(rate[i]) <= 1e-13 * bulk[i]:  # the terms cancel: this variable does not really move
            rate[i] = 0.0
        if index[DEPENDENT, i] < m:
            move[index[DEPENDENT, i]] = rate[i]


@vector_kernel
def _append(
    matrix: Array,
    is_root: bool,
    ridge: Array,
    lengths: Array,
    tableau: Array,
    factor: Array,
    work: Array,
    index: Array,
    count: int,
    c: int,
    direction: bool,
) -> float:
    """Make c free variable number `count`, and return its curvature, or 0 where that is lost in rounding.

    With `direction`, STEP is left as the move of c that keeps the other free variables' gradients as they
    are. With a root, the orthogonalisation is repeated, which makes the factor as accurate as a QR.
    """
    m, k = tableau.shape
    step, spare, zero = work[STEP], work[SPARE], m - m
    for q in range(count):
        step[q] = factor[q, count] = 0.0
    step[count], index[FREE, count] = 1.0, c
    passes = 0 if count == 0 else 2 if is_root else 1
    energy = 0.0
    for done in range(passes + 1):
        _expand(tableau, work, index, count + 1)
        energy = _curve(matrix, is_root, ridge, work)
        if done == passes:
            break
        for i in range(k):
            work[BULK, i] = work[CURVED, index[DEPENDENT, i]] if index[DEPENDENT, i] < m else 0.0
        for q in range(count):
            v = index[INDEPENDENT, index[FREE, q]]
            spare[q] = (work[CURVED, v] if v < m else 0.0) + _dot(tableau[index[FREE, q]], work[BULK], zero, k)
        _forward(factor, spare, count)
        for q in range(count):
            factor[q, count] += spare[q]
        if not (direction or is_root):
            energy -= _dot(spare, spare, zero, count)
            break
        _backward(factor, spare, count)
        _axpy(step, -1.0, spare, zero, count)
    bulk = 1e-300
    for j in range(m):
        bulk += work[MOVE, j] * work[MOVE, j] * (lengths[j] * lengths[j] + ridge[j])
    if not energy > (1e-27 if is_root else 1e-14 if direction else 1e-9) * bulk:
        energy = 0.0
    factor[count, count], work[FLATNESS, c] = np.sqrt(energy), energy / bulk
    return energy


@vector_kernel
def _swap(tableau: Array, index: Array, i: int, c: int) -> None:
    """Exchange dependent i and independent c."""
    m, k = tableau.shape
    column, pivot = tableau[c], tableau[c, i]
    for other in range(m):
        row = tableau[other]
        if other != c and row[i] != 0:
            ratio = row[i] / pivot
            for j in range(k):
                entry = row[j] - ratio * column[j]
                row[j] = 0.0 if abs(entry) <= 1e-12 * abs(row[j]) else entry
            row[i] = -ratio
    for j in range(k):
        column[j] /= pivot
    column[i] = 1 / pivot
    index[INDEPENDENT, c], index[DEPENDENT, i] = index[DEPENDENT, i], index[INDEPENDENT, c]


@vector_kernel
def _evaluate_row(rows: Array, offset: Array, work: Array, i: int) -> float:
    """Row i at the current coefficients. ROW_SIZE keeps the largest sum of its terms' sizes so far."""
    total, bulk = offset[i], abs(offset[i])
    for j in range(rows.shape[1]):
        total += rows[i, j] * work[VALUE, j]
        bulk += abs(rows[i, j] * work[VALUE, j])
    work[ROW_SIZE, i] = max(work[ROW_SIZE, i], bulk)
    return total


@vector_kernel
def _widen_row_sizes(rows: Array, offset: Array, tableau: Array, work: Array, index: Array) -> None:
    """A dependent row inherits the rounding of all that it depends on. Count that before calling it broken."""
    m, k = tableau.shape
    for i in range(k):
        _evaluate_row(rows, offset, work, i)
    for c in range(m):
        v = index[INDEPENDENT, c]
        size = abs(work[VALUE, v]) if v < m else work[ROW_SIZE, v - m]
        for i in range(k):
            if index[DEPENDENT, i] >= m:
                work[ROW_SIZE, index[DEPENDENT, i] - m] += abs(tableau[c, i]) * size


@vector_kernel
def _count_broken(costs: Array, work: Array, m: int, k: int, slack: float) -> int:
    """Mark the rows that lie below (−1) or above (+1) their limits by more than `slack` of their terms."""
    broken = 0
    for v in range(m, m + k):
        value = work[VALUE, v]
        nearest = min(max(value, costs[LOWER, v]), costs[UPPER, v])
        if abs(value - nearest) <= slack * work[ROW_SIZE, v - m]:
            work[VALUE, v], work[BROKEN, v] = nearest, 0.0
        else:
            work[BROKEN, v] = 1.0 if value > nearest else -1.0
            broken += 1
    return broken


@vector_kernel
def _entering(
    costs: Array,
    lengths: Array,
    sizes: Array,
    tableau: Array,
    work: Array,
    index: Array,
    seeking: bool,
    noise: float,
    scale: float,
    shuffle: int,
) -> tuple[int, float]:
    """The resting variable with the steepest descent, and that slope signed by its direction; −1 if none.

    While `seeking` a feasible point, the only cost is FORCE on the broken rows. A non-zero `shuffle`
    scrambles the choice, which breaks cycles at a degenerate vertex.
    """
    m, k = tableau.shape
    chosen, best, chosen_slope = -1, 0.0, 0.0
    for c in range(m):
        if index[STATE, c] != RESTING:
            continue
        v = index[INDEPENDENT, c]
        value, up = work[VALUE, v], 0.0
        for i in range(k):
            up += tableau[c, i] * work[FORCE, i]
        down = up
        if not seeking:
            base = up + work[GRADIENT, v] + costs[SLOPE, v]
            up = base + (costs[WEIGHT, v] if value >= work[BEND, v] else -costs[WEIGHT, v])
            down = base + (costs[WEIGHT, v] if value > work[BEND, v] else -costs[WEIGHT, v])
        slope = up if up < 0 and value < costs[UPPER, v] else down if down > 0 and value > costs[LOWER, v] else 0.0
        score = abs(slope) / sizes[v]
        if score > 0 and shuffle:
            score = 1.0 + (c + 1) * shuffle * 2654435761 % 1000003
        if seeking and costs[LOWER, v] < value < costs[UPPER, v] and value != work[BEND, v]:
            score *= 1e6  # restore feasibility without waking variables that are at rest
        if score > best:
            bulk = (
                0.0
                if seeking
                else lengths[v] * scale + abs(work[GRADIENT, v]) + costs[WEIGHT, v] + abs(costs[SLOPE, v])
            )
            for i in range(k):
                bulk += abs(tableau[c, i]) * (
                    abs(work[FORCE, i]) + (0.0 if seeking else lengths[index[DEPENDENT, i]] * scale)
                )
            if abs(slope) > noise * bulk:
                chosen, best, chosen_slope = c, score, slope
    return chosen, chosen_slope


@vector_kernel
def _line_search(
    costs: Array,
    sizes: Array,
    work: Array,
    index: Array,
    count: int,
    k: int,
    seeking: bool,
    slope: float,
    energy: float,
) -> tuple[float, int, float, bool]:
    """(length, blocker, where it stops, whether a kink was passed), exactly, along STEP and RATE.

    The blocker is a free variable's number, `count` + a dependent's, or −1. The length is inf on an open ray.
    """
    passed, first_slope = False, slope
    while True:
        length, blocker, spot, blocker_rate, blocker_variable = np.inf, -1, 0.0, 0.0, 0
        for b in range(count + k):
            rate = work[STEP, b] if b < count else work[RATE, b - count]
            if rate == 0:
                continue
            v = index[INDEPENDENT, index[FREE, b]] if b < count else index[DEPENDENT, b - count]
            end = costs[UPPER, v] if rate > 0 else costs[LOWER, v]
            if not seeking and rate * work[SIDE, v] < 0:
                end = work[BEND, v]
            elif seeking and work[BROKEN, v] != 0:
                if rate * work[BROKEN, v] > 0:
                    continue
                end = costs[LOWER, v] if rate > 0 else costs[UPPER, v]
            distance = max((end - work[VALUE, v]) / rate, 0.0)
            if distance < length or (
                distance == length < np.inf and abs(rate) * sizes[v] > abs(blocker_rate) * sizes[blocker_variable]
            ):
                length, blocker, spot, blocker_rate, blocker_variable = distance, b, end, rate, v
        if energy > 0 and -slope / energy < length:
            return -slope / energy, -1, 0.0, passed
        v = blocker_variable
        if blocker < 0 or seeking or not costs[LOWER, v] < spot < costs[UPPER, v]:
            return length, blocker, spot, passed
        slope += 2 * costs[WEIGHT, v] * abs(blocker_rate)
        if slope + length * energy >= 1e-9 * first_slope:
            return length, blocker, spot, passed
        work[SIDE, v], passed = -work[SIDE, v], True


@vector_kernel
def _start(start: Array, rows: Array, offset: Array, costs: Array, tableau: Array, work: Array, index: Array) -> None:
    """Make the coefficients the independent variables, all at rest."""
    m, k = tableau.shape
    for v in range(m + k):
        work[BEND, v] = min(max(costs[KINK, v], costs[LOWER, v]), costs[UPPER, v])
        work[GRADIENT, v] = work[BROKEN, v] = 0.0
    for j in range(m):
        work[VALUE, j] = min(max(start[j], costs[LOWER, j]), costs[UPPER, j])
        index[INDEPENDENT, j], index[STATE, j] = j, RESTING
    for i in range(k):
        index[DEPENDENT, i], work[ROW_SIZE, i] = m + i, 0.0
        work[VALUE, m + i] = _evaluate_row(rows, offset, work, i)
        for j in range(m):
            tableau[j, i] = rows[i, j]


@vector_kernel
def _restore_rows(rows: Array, offset: Array, costs: Array, tableau: Array, work: Array, index: Array) -> None:
    """Undo drift: move the dependent coefficients so that the independent rows have their exact values."""
    m, k = tableau.shape
    for _ in range(2):
        for c in range(m):
            v = index[INDEPENDENT, c]
            error = 0.0 if v < m else work[VALUE, v] - _evaluate_row(rows, offset, work, v - m)
            for i in range(k if error != 0 else 0):
                j = index[DEPENDENT, i]
                if j < m:
                    work[VALUE, j] = min(max(work[VALUE, j] + error * tableau[c, i], costs[LOWER, j]), costs[UPPER, j])


@vector_kernel
def _report(
    rows: Array,
    costs: Array,
    lengths: Array,
    tableau: Array,
    work: Array,
    index: Array,
    count: int,
    seeking: bool,
    scale: float,
    point: Array,
    multipliers: Array,
    report: Array,
) -> None:
    m, k = tableau.shape
    for j in range(m):
        point[j] = work[VALUE, j]
        scale = max(scale, abs(point[j]) * lengths[j])
    for j in range(m):
        for spot in (costs[LOWER, j], costs[UPPER, j], work[BEND, j]):
            if point[j] != spot and abs(point[j] - spot) * lengths[j] <= 1e-14 * scale:
                report[GRAZING] = 1.0
        for i in range(k if 0 < abs(point[j]) * lengths[j] <= 1e-14 * scale else 0):
            if rows[i, j] != 0:  # noise about 0 in a row that compares to 0 would count as a violation
                report[GRAZING] = 1.0
    for q in range(count):
        report[LEAST_FLATNESS] = min(report[LEAST_FLATNESS], work[FLATNESS, index[FREE, q]])
    for i in range(k):
        if index[DEPENDENT, i] >= m:
            multipliers[index[DEPENDENT, i] - m] = work[FORCE, i]
    for c in range(m):
        v = index[INDEPENDENT, c]
        if v >= m:
            own = 0.0 if seeking else costs[SLOPE, v] + work[SIDE, v] * costs[WEIGHT, v]
            multipliers[v - m] = own if index[STATE, c] == MOVING else -_dot(tableau[c], work[FORCE], m - m, k)


@vector_kernel
def solve(
    matrix: Array,
    is_root: bool,
    origin: Array,
    gradients: Array,
    scales: Array,
    rows: Array,
    offset: Array,
    all_costs: Array,
    restart: bool,
    lengths: Array,
    sizes: Array,
    start: Array,
    stop: Array,
    tableau: Array,
    factor: Array,
    work: Array,
    index: Array,
    points: Array,
    multipliers: Array,
    reports: Array,
) -> None:
    """Solve each member from the one before. With `restart` their bounds or ridges differ, so nothing is kept.

    `gradients` is at `origin`. `lengths` is the norm of each variable's column, and `sizes` a positive scale.
    """
    m, k = tableau.shape
    zero = m - m
    count, updates, seeking, status = zero, zero, True, STOPPED
    for member in range(len(points)):
        costs = all_costs[member % len(all_costs)]
        gradient = gradients[member % len(gradients)]
        scale = scales[member % len(scales)]
        ridge, report = costs[RIDGE], reports[member]
        if restart or status != SOLVED or updates > 100 + 2 * count:
            _start(start if member == 0 else points[member - 1], rows, offset, costs, tableau, work, index)
            count, updates, seeking = zero, zero, True
        report[LEAST_FLATNESS], report[GRAZING] = 1.0, 0.0
        stale, checked, settled, stalled, status = True, False, False, zero, STOPPED
        slack, skipped = 1e-15, True
        for _ in range(1000 + 40 * (m + k)):
            if seeking and _count_broken(costs, work, m, k, slack) == 0:
                seeking = False
                for v in range(m + k):
                    work[SIDE, v] = 1.0 if work[VALUE, v] >= work[BEND, v] and work[BEND, v] < costs[UPPER, v] else -1.0
                # Backward, so that the intercept precedes dummies whose centred sum is a rounding error times it.
                for c in range(m - 1, -1, -1):
                    v = index[INDEPENDENT, c]
                    index[STATE, c] = RESTING
                    inside = costs[LOWER, v] < work[VALUE, v] < costs[UPPER, v] and work[VALUE, v] != work[BEND, v]
                    if (
                        inside
                        and stop[0] == 0
                        and _append(matrix, is_root, ridge, lengths, tableau, factor, work, index, count, c, c < 0) > 0
                    ):
                        index[STATE, c] = MOVING
                        count += 1
            if stale and not seeking:
                for j in range(m):
                    work[MOVE, j] = work[VALUE, j] - origin[j]
                _curve(matrix, is_root, ridge, work)
                for j in range(m):
                    work[GRADIENT, j] = gradient[j] + work[CURVED, j] + ridge[j] * origin[j]
                stale = settled = False
            for i in range(k):
                v = index[DEPENDENT, i]
                work[FORCE, i] = (
                    work[BROKEN, v] * sizes[v]
                    if seeking
                    else work[GRADIENT, v] + costs[SLOPE, v] + work[SIDE, v] * costs[WEIGHT, v]
                )
            if stop[0]:
                break

            entered = zero - 1
            if count > 0 and not settled:
                for q in range(count):
                    v = index[INDEPENDENT, index[FREE, q]]
                    own = work[GRADIENT, v] + costs[SLOPE, v] + work[SIDE, v] * costs[WEIGHT, v]
                    work[STEP, q] = -own - _dot(tableau[index[FREE, q]], work[FORCE], zero, k)
                _forward(factor, work[STEP], count)
                energy = _dot(work[STEP], work[STEP], zero, count)
                slope, settled = -energy, True
                if not energy > 0:
                    continue
                _backward(factor, work[STEP], count)
                _expand(tableau, work, index, count)
                _curve(matrix, is_root, ridge, work)
            else:
                noise = 1e-12 if seeking else 1e-15 if is_root else 1e-14
                shuffle = stalled if stalled > 20 + m else zero
                entered, slope = _entering(costs, lengths, sizes, tableau, work, index, seeking, noise, scale, shuffle)
                if entered < 0:
                    if seeking and slack < 1e-13:
                        slack = 1e-13
                        _widen_row_sizes(rows, offset, tableau, work, index)
                    elif seeking or checked:
                        status = INFEASIBLE if seeking else SOLVED
                        break
                    else:
                        _restore_rows(rows, offset, costs, tableau, work, index)
                        stale = checked = True
                    continue
                v, sign = index[INDEPENDENT, entered], 1.0 if slope < 0 else -1.0
                work[SIDE, v] = (
                    sign if work[VALUE, v] == work[BEND, v] else 1.0 if work[VALUE, v] > work[BEND, v] else -1.0
                )
                energy = _append(
                    matrix, is_root, ridge, lengths, tableau, factor, work, index, count, entered, entered >= 0
                )
                index[STATE, entered], slope, energy = MOVING, -abs(slope), 0.0 if seeking else energy
                count += 1
                largest = 0.0
                for q in range(count):
                    largest = max(largest, abs(work[STEP, q]) * sizes[index[INDEPENDENT, index[FREE, q]]])
                for q in range(count):  # on a ray without curvature, noise must not pass for a move
                    faint = (
                        energy == 0
                        and q < count - 1
                        and abs(work[STEP, q]) * sizes[index[INDEPENDENT, index[FREE, q]]] < 1e-10 * largest
                    )
                    work[STEP, q] *= 0.0 if faint else sign
                _expand(tableau, work, index, count)
                for j in range(m):
                    work[CURVED, j] *= sign

            length, blocker, spot, passed = _line_search(costs, sizes, work, index, count, k, seeking, slope, energy)
            if length == np.inf:
                # The objective is bounded below, so this descent without end is rounding, or a lost direction.
                count -= 1
                index[STATE, index[FREE, count]], skipped = SKIPPED, True
                report[LEAST_FLATNESS] = 0.0
                for v in range(m + k if passed else 0):
                    if work[VALUE, v] != work[BEND, v]:
                        work[SIDE, v] = 1.0 if work[VALUE, v] > work[BEND, v] else -1.0
                continue
            for q in range(count):
                work[VALUE, index[INDEPENDENT, index[FREE, q]]] += length * work[STEP, q]
            for i in range(k):
                work[VALUE, index[DEPENDENT, i]] += length * work[RATE, i]
            _axpy(work[GRADIENT], length, work[CURVED], zero, m)
            stalled = stalled + 1 if length == 0 else zero
            checked = checked and entered < 0 and blocker < 0
            settled = blocker < 0 and not passed
            if blocker >= 0:
                q = blocker
                if blocker < count:
                    work[VALUE, index[INDEPENDENT, index[FREE, q]]] = spot
                else:
                    i, best = blocker - count, -1.0
                    work[VALUE, index[DEPENDENT, i]] = spot
                    for other in range(count):
                        strength = abs(tableau[index[FREE, other], i]) / sizes[index[INDEPENDENT, index[FREE, other]]]
                        if strength > best:
                            q, best = other, strength
                    for other in range(count):
                        work[SPARE, other] = tableau[index[FREE, other], i] / tableau[index[FREE, q], i]
                    _swap(tableau, index, i, index[FREE, q])
                _remove(factor, work, index, count, q, blocker >= count)
                count -= 1
                updates += 1
                if energy == 0 and count > 0 and index[FREE, count - 1] == entered:
                    count -= 1  # its curvature is to be judged afresh
                    index[STATE, entered] = RESTING
            if skipped and (blocker >= 0 or entered >= 0):
                for c in range(m):
                    index[STATE, c] = RESTING if index[STATE, c] == SKIPPED else index[STATE, c]
                skipped = False
        for j in range(m):
            work[VALUE, j] = min(max(work[VALUE, j], costs[LOWER, j]), costs[UPPER, j])
            index[STATE, j] = RESTING if index[STATE, j] == SKIPPED else index[STATE, j]
        report[STATUS] = status
        _report(
            rows,
            costs,
            lengths,
            tableau,
            work,
            index,
            count,
            seeking,
            scale,
            points[member],
            multipliers[member],
            report,
        )


@vector_kernel
def descents(
    gradients: Array,
    values: Array,
    lower: Array,
    upper: Array,
    kink: Array,
    weight: Array,
    sizes: Array,
    inside: Array,
    allowances: Array,
    steepest: Array,
    wrong: Array,
) -> None:
    """How steeply each variable outside the working set could descend, at best over the members.

    A negative value says how close it is to that. `wrong` counts, by member, those that really could.
    """
    for member in range(len(gradients)):
        lows, highs, weights = lower[member % len(lower)], upper[member % len(upper)], weight[member % len(weight)]
        gradient, count, allowance = gradients[member], 0, allowances[member % len(allowances)]
        for j in range(len(values)):
            up = (
                -gradient[j] - (weights[j] if values[j] >= kink[j] else -weights[j])
                if values[j] < highs[j]
                else -np.inf
            )
            down = (
                gradient[j] + (weights[j] if values[j] > kink[j] else -weights[j]) if values[j] > lows[j] else -np.inf
            )
            descent = -np.inf if inside[j] else (max(up, down) - 2e-14 * abs(gradient[j])) / sizes[j] - allowance
            steepest[j] = max(steepest[j], descent)
            count += descent > 0
        wrong[member] = count
