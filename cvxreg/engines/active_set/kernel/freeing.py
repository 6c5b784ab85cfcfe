"""Adding variables to the factor: many at once where they clearly have curvature, or else one with care."""

import numpy as np

from cvxreg.engines.active_set.kernel.layout import (
    AIM,
    BULK,
    CURVED,
    DEPENDENT,
    DESCENT,
    FLATNESS,
    FREE,
    IMAGE,
    INDEPENDENT,
    KEPT,
    MOVE,
    MOVING,
    SPARE,
    STATE,
    STEP,
    Hessian,
    Tableau,
)
from cvxreg.engines.active_set.kernel.tableau import carry, expand
from cvxreg.engines.active_set.kernel.triangle import backward, forward, forward_many, remove
from cvxreg.engines.active_set.kernel.vectors import axpy, axpy4, dot
from cvxreg.runtime.arrays import Array
from cvxreg.runtime.jit import subroutine


@subroutine
def curve(hessian: Hessian, move: Array, work: Array) -> float:
    """CURVED = Hessian·move, and return move·CURVED."""
    matrix, is_root, ridge, _ = hessian
    m, width = matrix.shape
    curved, image = work[CURVED], work[IMAGE]
    for j in range(m):
        curved[j] = ridge[j] * move[j]
    energy = dot(move, curved, 0, m) if is_root else 0.0
    for i in range(width if is_root else 0):
        image[i] = 0.0
    target, waiting, a, b, c = image if is_root else curved, 0, 0, 0, 0
    for j in range(m):
        if move[j] != 0 and waiting < 3:
            waiting, a, b, c = waiting + 1, j, a, b
        elif move[j] != 0:
            waiting = 0
            axpy4(target, (move[a], move[b], move[c], move[j]), matrix, (a, b, c, j), 0, width)
    for _ in range(waiting):
        axpy(target, move[a], matrix[a], 0, width)
        a, b = b, c
    for j in range(m if is_root else 0):
        curved[j] += dot(matrix[j], image, 0, width)
    return energy + dot(target, image if is_root else move, 0, width)


@subroutine
def _bend(
    hessian: Hessian, tableau: Tableau, work: Array, index: Array, first: int, count: int, out: Array
) -> tuple[float, float]:
    """Of STEP on the free variables `first:count`: its curvature, and what that would be if nothing cancelled.

    `out` gets the forces that it puts on the free variables.
    """
    (m, k), (_, _, ridge, lengths), move = tableau[0].shape, hessian, work[MOVE]
    expand(tableau, work, index, first, count)
    energy, bulk = curve(hessian, move, work), 1e-300
    for i in range(k):
        work[BULK, i] = work[CURVED, index[DEPENDENT, i]] if index[DEPENDENT, i] < m else 0.0
    carry(tableau, work[BULK], index[FREE], count, out)
    for q in range(count):
        v = np.uint64(index[INDEPENDENT, np.uint64(index[FREE, q])])
        if v < np.uint64(m):
            out[q] += work[CURVED, v]
    for j in range(m):
        bulk += move[j] * move[j] * (lengths[j] * lengths[j] + ridge[j])
    return energy, bulk


@subroutine
def free_one(hessian: Hessian, tableau: Tableau, factor: Array, work: Array, index: Array, count: int) -> float:
    """Add free variable number `count` to the factor. Returns its curvature, or 0 where that is lost in rounding.

    STEP is left as its move that keeps the other free variables' gradients as they are. With a root, the
    orthogonalisation is repeated, which makes the factor as accurate as a QR.
    """
    step, spare, is_root = work[STEP], work[SPARE], hessian[1]
    for q in range(count):
        step[q] = factor[q, count] = 0.0
    step[count], passes = 1.0, 0 if count == 0 else 2 if is_root else 1
    while True:
        energy, bulk = _bend(hessian, tableau, work, index, 0, count + 1, spare)
        if (passes := passes - 1) < 0:
            break
        forward(factor, spare, 0, count)
        for q in range(count):
            factor[q, count] += spare[q]
        backward(factor, spare, spare, 0, count)
        axpy(step, -1.0, spare, 0, count)
    if not energy > (1e-27 if is_root else 1e-14) * bulk:
        energy = 0.0
    factor[count, count], work[FLATNESS, index[FREE, count]] = np.sqrt(energy), energy / bulk
    return energy


@subroutine
def free_many(
    hessian: Hessian,
    tableau: Tableau,
    factor: Array,
    panel: Array,
    work: Array,
    index: Array,
    first: int,
    queued: int,
    least: float,
) -> int:
    """A block step of Cholesky's method, for the variables that are queued in FREE from `first` on.

    It passes over those with less than `least` of their curvature left, and returns the new count.
    """
    for t in range(queued):
        work[STEP, first + t] = 1.0
        work[SPARE, t] = _bend(hessian, tableau, work, index, first + t, first + t + 1, panel[t])[1]
    forward_many(factor, panel, queued, first)
    count = first
    for t in range(queued):
        c, column = index[FREE, first + t], panel[t]
        for q in range(first, count):
            other = index[KEPT, q]
            column[q] = (column[first + other] - dot(panel[other], column, 0, q)) / factor[q, q]
        energy = column[first + t] - dot(column, column, 0, count)
        if energy > least * work[SPARE, t]:
            column[count], work[FLATNESS, c] = np.sqrt(energy), energy / work[SPARE, t]
            index[FREE, count], index[KEPT, count], index[STATE, c] = c, t, MOVING
            count += 1
            for q in range(count):
                factor[q, count - 1] = column[q]
    return count


@subroutine
def keep_willing(factor: Array, work: Array, index: Array, first: int, count: int) -> int:
    """Set AIM, given that those before `first` have settled, and drop the later ones that it would move backward.

    Their steps need only the corner of the factor. The step descends, so one always stays.
    """
    for q in range(count):
        work[AIM, q] = 0.0 if q < first else -work[DESCENT, index[FREE, q]]
    forward(factor, work[AIM], first, count)
    before = count + 1
    while first + 1 < count < before:
        before = count
        backward(factor, work[AIM], work[STEP], first, count)
        for q in range(count - 1, first - 1, -1):
            if work[STEP, q] * work[DESCENT, index[FREE, q]] > 0 and count > first + 1:
                remove(factor, work, index, count, q, False)
                count -= 1
    return count
