"""The loop of the method, over the members of a batch."""

import numpy as np

from cvxreg.engines.active_set.kernel.choosing import pick, score
from cvxreg.engines.active_set.kernel.freeing import curve, free_many, free_one, keep_willing
from cvxreg.engines.active_set.kernel.layout import (
    AIM,
    BEND,
    BROKEN,
    CURVED,
    DEPENDENT,
    DESCENT,
    FORCE,
    FREE,
    GRADIENT,
    GRAZING,
    INDEPENDENT,
    INFEASIBLE,
    LEAST_FLATNESS,
    LOWER,
    MOVE,
    MOVING,
    PANEL,
    PENDING,
    RATE,
    RESTING,
    RIDGE,
    SIDE,
    SKIPPED,
    SOLVED,
    SPARE,
    STATE,
    STATUS,
    STEP,
    STOPPED,
    UPPER,
    VALUE,
    Hessian,
    Tableau,
)
from cvxreg.engines.active_set.kernel.line_search import line_search
from cvxreg.engines.active_set.kernel.rows import count_broken, restore_rows, widen_row_sizes
from cvxreg.engines.active_set.kernel.stages import begin, finish, force_on, least_flatness
from cvxreg.engines.active_set.kernel.tableau import carry, expand, swap
from cvxreg.engines.active_set.kernel.triangle import backward, forward, remove
from cvxreg.engines.active_set.kernel.vectors import axpy, dot
from cvxreg.runtime.arrays import Array
from cvxreg.runtime.jit import subroutine, vector_kernel

_CLEAR = 1e-4  # the share of its curvature that a variable must keep to be freed with others
_ROUTINE = 1e-2  # with this share, most points of a path are accurate without a last step from a fresh gradient
_PER_VARIABLE, _PER_NANOSECOND = 50, 16  # multiplications, for the effort of a step


@subroutine
def _free_inner(
    hessian: Hessian,
    costs: Array,
    stop: Array,
    tableau: Tableau,
    factor: Array,
    panel: Array,
    work: Array,
    index: Array,
) -> int:
    """At a first feasible point, free the variables that are on no breakpoint. Returns their number."""
    (m, k), count, queued = tableau[0].shape, 0, 0
    for v in range(m + k):
        work[SIDE, v] = 1.0 if work[VALUE, v] >= work[BEND, v] and work[BEND, v] < costs[UPPER, v] else -1.0
    # Backward, so that the intercept precedes dummies whose centred sum is a rounding error times it.
    for c in range(m - 1, -1, -1):
        v, index[STATE, c] = index[INDEPENDENT, c], RESTING
        inner = costs[LOWER, v] < work[VALUE, v] < costs[UPPER, v] and work[VALUE, v] != work[BEND, v]
        if inner and stop[0] == 0 and stop[1] >= 0:
            index[FREE, count + queued] = c
            stop[1] -= (m + count) * (count + 4 * k) // (2 * _PER_NANOSECOND)
            if not hessian[1]:
                queued += 1
            elif free_one(hessian, tableau, factor, work, index, count) > 0:
                index[STATE, c], count = MOVING, count + 1
        if queued == PANEL or c == 0:
            count, queued = free_many(hessian, tableau, factor, panel, work, index, count, queued, 1e-9), 0
    return count


@subroutine
def _orient(sizes: Array, tableau: Tableau, work: Array, index: Array, count: int, flat: bool) -> float:
    """Turn the move that `free_one` left downhill, and return its largest part.

    On a ray without curvature, noise must not pass for a move.
    """
    sign, largest = 1.0 if work[DESCENT, index[FREE, count - 1]] < 0 else -1.0, 0.0
    for q in range(count):
        work[SPARE, q] = abs(work[STEP, q]) * sizes[index[INDEPENDENT, index[FREE, q]]]
        largest = max(largest, work[SPARE, q])
    for q in range(count):
        work[STEP, q] *= 0.0 if flat and q < count - 1 and work[SPARE, q] < 1e-10 * largest else sign
    expand(tableau, work, index, 0, count)
    return largest


@subroutine
def _come_to_rest(
    sizes: Array, tableau: Tableau, factor: Array, work: Array, index: Array, count: int, blocker: int, spot: float
) -> int:
    """Returns the number of rates that it rewrote."""
    rates, q, rewritten = tableau[0], blocker, 0
    if blocker < count:
        work[VALUE, index[INDEPENDENT, index[FREE, q]]] = spot
    else:
        i, best = blocker - count, -1.0
        work[VALUE, index[DEPENDENT, i]] = spot
        for other in range(count):
            strength = abs(rates[index[FREE, other], i]) / sizes[index[INDEPENDENT, index[FREE, other]]]
            if strength > best:
                q, best = other, strength
        for other in range(count):
            work[SPARE, other] = rates[index[FREE, other], i] / rates[index[FREE, q], i]
        rewritten = swap(tableau, index, i, index[FREE, q])
    remove(factor, work, index, count, q, blocker >= count)
    return rewritten


@subroutine
def _advance(work: Array, index: Array, count: int, k: int, length: float) -> None:
    for q in range(count):
        work[VALUE, index[INDEPENDENT, index[FREE, q]]] += length * work[STEP, q]
        work[AIM, q] *= 1 - length
    for i in range(k):
        work[VALUE, index[DEPENDENT, i]] += length * work[RATE, i]


@subroutine
def _wake_skipped(index: Array, m: int) -> None:
    for c in range(m):
        index[STATE, c] = RESTING if index[STATE, c] == SKIPPED else index[STATE, c]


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
    tableau: Tableau,
    factor: Array,
    panel: Array,
    work: Array,
    index: Array,
    points: Array,
    multipliers: Array,
    reports: Array,
) -> None:
    """Solve each member from the one before. With `restart` their bounds or ridges differ, so nothing is kept.

    `gradients` is at `origin`. `lengths` is the norm of each variable's column, and `sizes` a positive scale.

    The loop's state: `seeking` a feasible point; `settled` at the free variables' minimiser; `aimed`, if AIM is
    that of this point; `behind`, if GRADIENT lacks PENDING; `afresh`, if it is to be formed anew; and `checked`,
    if no variable has come or gone since then. `room` is how many may be freed together.
    """
    (k, m), rates = rows.shape, tableau[0]
    pending = work[PENDING]
    count, updates, seeking, status, room = 0, 0, True, STOPPED, 4
    for member in range(len(points)):
        costs, scale, report = all_costs[member % len(all_costs)], scales[member % len(scales)], reports[member]
        hessian, afresh = (matrix, is_root, costs[RIDGE], lengths), len(gradients) > 1
        if restart or status != SOLVED or updates > 100 + 2 * count + 3 * min(m, k):
            begin(start if member == 0 else points[member - 1], rows, offset, costs, tableau, work, index)
            count, updates, seeking, afresh = 0, 0, True, True
        report[LEAST_FLATNESS], report[GRAZING] = 1.0, 0.0
        behind = checked = settled = aimed = skipped = False
        routine = k == 0 and not afresh and member % 8 > 0 and member + 1 < len(points)
        stalled, status, slack = 0, STOPPED, 1e-15
        for _ in range(1000 + 40 * (m + k)):
            if seeking and count_broken(costs, work, m, k, slack) == 0:
                count, seeking = _free_inner(hessian, costs, stop, tableau, factor, panel, work, index), False
            if afresh and not seeking:
                for j in range(m):
                    pending[j] = work[VALUE, j] - origin[j]
                    work[GRADIENT, j] = gradients[member % len(gradients), j] + costs[RIDGE, j] * origin[j]
                behind, afresh, settled, aimed = True, False, False, False
            settled = settled or count == 0
            if behind and (settled or not aimed):  # a run of blocked steps needs only AIM
                curve(hessian, pending, work)
                for j in range(m):
                    work[GRADIENT, j], pending[j] = work[GRADIENT, j] + work[CURVED, j], 0.0
                behind = False
            for i in range(k):
                v = index[DEPENDENT, i]
                work[FORCE, i] = work[BROKEN, v] * sizes[v] if seeking else force_on(costs, work, v)
            stop[1] -= (m + k) * (_PER_VARIABLE + count + k // 4) // _PER_NANOSECOND
            if stop[0] or stop[1] < 0:
                break

            entered, futile, doubt = -1, False, scale
            if settled:
                score(costs, sizes, tableau, work, index, seeking, stalled if stalled > 20 + m else 0)
                noise, queued = 1e-12 if seeking else 1e-15 if is_root else 1e-14, 0
                for j in range(0 if is_root else m):  # the rounding of the gradient's own terms
                    doubt += 0.02 * abs(work[VALUE, j] - origin[j]) * lengths[j]
                for _ in range(1 if seeking or is_root or stalled > 0 else room):
                    c = index[FREE, count + queued] = pick(costs, lengths, rates, work, index, seeking, noise, doubt)
                    if c < 0:
                        break
                    queued += 1
                if queued == 0:
                    if seeking and slack < 1e-13:
                        slack = 1e-13
                        widen_row_sizes(rows, offset, rates, work, index)
                    elif seeking or checked or (routine and least_flatness(work, index, count) > _ROUTINE):
                        status = INFEASIBLE if seeking else SOLVED
                        break
                    else:
                        restore_rows(rows, offset, costs, rates, work, index)
                        afresh = checked = True
                    continue
                first, checked = count, False
                if not (seeking or is_root):
                    count = free_many(hessian, tableau, factor, panel, work, index, first, queued, _CLEAR)
                    count, aimed = keep_willing(factor, work, index, first, count), True
                    room = min(max(2 * (count - first), room // 2, 2), PANEL) if queued == room else room
                if count == first:
                    entered = index[FREE, first]
            elif not aimed:
                carry(tableau, work[FORCE], index[FREE], count, work[AIM])
                for q in range(count):
                    work[AIM, q] = -work[AIM, q] - force_on(costs, work, index[INDEPENDENT, index[FREE, q]])
                forward(factor, work[AIM], 0, count)
                aimed = True
            if entered >= 0:
                energy = free_one(hessian, tableau, factor, work, index, count)
                index[STATE, entered], slope, energy = MOVING, -abs(work[DESCENT, entered]), 0.0 if seeking else energy
                count, aimed = count + 1, False
                largest = _orient(sizes, tableau, work, index, count, energy == 0)
                futile = energy == 0 and not (seeking or is_root) and -slope <= 1e-13 * doubt * largest
            else:
                energy = dot(work[AIM], work[AIM], 0, count)
                slope, settled = -energy, True
                if not energy > 0:
                    continue
                backward(factor, work[AIM], work[STEP], 0, count)
                expand(tableau, work, index, 0, count)

            length, blocker, spot, passed = line_search(costs, sizes, work, index, count, k, seeking, slope, energy)
            if futile or length == np.inf:
                # The objective is bounded below, so a descent without end is rounding too, or a lost direction.
                count -= 1
                index[STATE, index[FREE, count]], skipped, report[LEAST_FLATNESS] = SKIPPED, True, 0.0
                for v in range(m + k if passed else 0):
                    if work[VALUE, v] != work[BEND, v]:
                        work[SIDE, v] = 1.0 if work[VALUE, v] > work[BEND, v] else -1.0
                continue
            _advance(work, index, count, k, length)
            if entered < 0:
                axpy(pending, length, work[MOVE], 0, m)
                behind = behind or length > 0
            else:
                axpy(work[GRADIENT], length * work[STEP, count - 1], work[CURVED], 0, m)
            stalled = stalled + 1 if length == 0 else 0
            checked, settled, aimed = checked and blocker < 0, blocker < 0 and not passed, aimed and not passed
            if blocker >= 0:
                stop[1] -= _come_to_rest(sizes, tableau, factor, work, index, count, blocker, spot) // 3
                count, updates = count - 1, updates + 1
                if energy == 0 and count > 0 and index[FREE, count - 1] == entered:
                    count, index[STATE, entered] = count - 1, RESTING  # its curvature is to be judged afresh
            if skipped and (blocker >= 0 or not checked):
                _wake_skipped(index, m)
                skipped = False
        _wake_skipped(index, m)
        report[STATUS] = status
        finish(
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
