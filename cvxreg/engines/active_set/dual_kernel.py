"""Bounds and rows on a well-conditioned quadratic, from its free minimiser: hold what is broken, one at a time.

The variables are the m coefficients and the k row values. `compliance` is `B·H⁻¹·B'` for `B = [I; rows]`: how
each variable moves under a push on another. `moves[t]` is how all move under a push on the t-th held one
while the earlier ones stay put. These are the columns of a Cholesky factor, so that t holds cost t²·m/2.
"""

import numpy as np

from cvxreg.runtime.arrays import Array
from cvxreg.runtime.jit import vector_kernel

HELD, SCALE, SPOT, PUSH, FORCE = range(5)  # rows of `work`; HELD is inf for a held variable, else 0


@vector_kernel
def _add(target: Array, factor: float, source: Array) -> None:
    for j in range(len(target)):
        target[j] += factor * source[j]


@vector_kernel
def _hold(compliance: Array, moves: Array, t: int, v: int) -> bool:
    """Fill `moves[t]`. False if the variables held so far all but fix this one."""
    width = len(compliance)
    for j in range(width):
        moves[t, j] = compliance[v, j]
    for s in range(0, t - 1, 2):
        a, b = moves[s, v], moves[s + 1, v]
        for j in range(width):
            moves[t, j] -= a * moves[s, j] + b * moves[s + 1, j]
    if t % 2:
        _add(moves[t], -moves[t - 1, v], moves[t - 1])
    if not moves[t, v] > 1e-5 * compliance[v, v]:
        return False
    scale = 1 / np.sqrt(moves[t, v])
    for j in range(width):
        moves[t, j] *= scale
    return True


@vector_kernel
def _most_broken(x: Array, lower: Array, upper: Array, work: Array) -> tuple[int, float]:
    """The variable that is furthest outside its limits, or nearest to one, and by how much."""
    worst, chosen = -np.inf, 0
    for v in range(len(x)):
        outside = max(lower[v] - x[v], x[v] - upper[v]) * work[SCALE, v] - work[HELD, v]
        chosen, worst = v if outside > worst else chosen, max(outside, worst)
    return chosen, worst


@vector_kernel
def _grazes_zero(x: Array, work: Array, m: int, noise: float) -> bool:
    """Whether a coefficient that is not held is that near 0."""
    near = 0
    for j in range(m):
        near += work[HELD, j] == 0 and abs(x[j]) * work[SCALE, j] <= noise
    return near > 0


@vector_kernel
def _wrongly_held(lower: Array, upper: Array, moves: Array, work: Array, held: Array, count: int) -> int:
    """Solve for each hold's FORCE. Returns the one that pulls most where it may only push, or −1."""
    worst, chosen = 0.0, -1
    for t in range(count - 1, -1, -1):
        v, force = held[t], work[PUSH, t]
        for s in range(t + 1, count):
            force -= moves[t, held[s]] * work[FORCE, s]
        work[FORCE, t] = force = force / moves[t, v]
        pull = 0.0 if lower[v] == upper[v] else (force if work[SPOT, t] == upper[v] else -force) / work[SCALE, v]
        if pull > worst:
            worst, chosen = pull, t
    return chosen


@vector_kernel
def solve(
    compliance: Array,
    rows: Array,
    offset: Array,
    lower: Array,
    upper: Array,
    stop: Array,
    moves: Array,
    work: Array,
    held: Array,
    values: Array,
    multipliers: Array,
    solved: Array,
) -> None:
    """Each row of `values` comes as the free minimiser, and goes as the answer if it is `solved`.

    It is not if the holds are nearly dependent, if they go round in a cycle, or if a variable ends so near a
    limit, or a coefficient so near 0, that rounding decides on which side.
    """
    k, m = rows.shape
    for v in range(m + k):
        work[SCALE, v] = 1 / np.sqrt(compliance[v, v] + 1e-300)
    for member in range(len(values)):
        x, count, queued, size = values[member], m - m, m - m, 0.0
        for v in range(m + k):
            work[HELD, v], size = 0.0, max(size, abs(x[v]) * work[SCALE, v])
        for _ in range(0 if stop[0] else 50 + 10 * m):
            if count == queued:
                v, outside = _most_broken(x, lower, upper, work)
                if outside > 0:
                    held[count], work[SPOT, count] = v, min(max(x[v], lower[v]), upper[v])
                    work[HELD, v], queued = np.inf, queued + 1
                else:
                    first = _wrongly_held(lower, upper, moves, work, held, count)
                    if first < 0:
                        solved[member] = outside < -1e-9 * size and not _grazes_zero(x, work, m, 1e-12 * size)
                        break
                    # Let it go, and take up the later holds afresh.
                    work[HELD, held[first]] = 0.0
                    for t in range(first, count):
                        _add(x, -work[PUSH, t], moves[t])
                        held[t], work[SPOT, t] = held[t + 1], work[SPOT, t + 1]
                    count, queued = first, count - 1
                    continue
            v = held[count]
            if count == m or not _hold(compliance, moves, count, v):
                break
            work[PUSH, count] = (work[SPOT, count] - x[v]) / moves[count, v]
            _add(x, work[PUSH, count], moves[count])
            count += 1
        for again in range(2 if k else 1):
            for t in range(count if again else 0):  # so that the rows hold to rounding at the coefficients as stored
                _add(x, (work[SPOT, t] - x[held[t]]) / moves[t, held[t]], moves[t])
            for t in range(count):
                x[held[t]] = work[SPOT, t]
                if held[t] >= m:
                    multipliers[member, held[t] - m] = -work[FORCE, t]
            for i in range(0 if again else k):
                total = offset[i]
                for j in range(m):
                    total += rows[i, j] * x[j]
                x[m + i] = total
