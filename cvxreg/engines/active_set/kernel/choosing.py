"""Which resting variables to free."""

from cvxreg.engines.active_set.kernel.layout import (
    BEND,
    DEPENDENT,
    DESCENT,
    EVERY,
    FORCE,
    GRADIENT,
    INDEPENDENT,
    LOWER,
    RESTING,
    SCORE,
    SIDE,
    SLOPE,
    STATE,
    UPPER,
    VALUE,
    WEIGHT,
    Tableau,
)
from cvxreg.engines.active_set.kernel.tableau import carry
from cvxreg.runtime.arrays import Array
from cvxreg.runtime.jit import subroutine


@subroutine
def score(costs: Array, sizes: Array, tableau: Tableau, work: Array, index: Array, seeking: bool, shuffle: int) -> None:
    """DESCENT gets each one's slope in the direction in which it can descend, or 0, and SCORE its rank.

    While `seeking` a feasible point, the only cost is FORCE on the broken rows. A non-zero `shuffle`
    scrambles the ranks, which breaks cycles at a degenerate vertex.
    """
    carry(tableau, work[FORCE], index[EVERY], len(tableau[0]), work[DESCENT])
    for c in range(len(tableau[0])):
        work[SCORE, c] = 0.0
        if index[STATE, c] != RESTING:
            continue
        v = index[INDEPENDENT, c]
        value, up = work[VALUE, v], work[DESCENT, c]
        down = up
        if not seeking:
            base = up + work[GRADIENT, v] + costs[SLOPE, v]
            up = base + (costs[WEIGHT, v] if value >= work[BEND, v] else -costs[WEIGHT, v])
            down = base + (costs[WEIGHT, v] if value > work[BEND, v] else -costs[WEIGHT, v])
        slope = up if up < 0 and value < costs[UPPER, v] else down if down > 0 and value > costs[LOWER, v] else 0.0
        if slope != 0:
            rank = 1.0 + (c + 1) * shuffle * 2654435761 % 1000003 if shuffle else abs(slope) / sizes[v]
            if seeking and costs[LOWER, v] < value < costs[UPPER, v] and value != work[BEND, v]:
                rank *= 1e6  # restore feasibility without waking variables that are at rest
            work[DESCENT, c], work[SCORE, c] = slope, rank


@subroutine
def pick(
    costs: Array, lengths: Array, rates: Array, work: Array, index: Array, seeking: bool, noise: float, scale: float
) -> int:
    """Strike off the best variable whose descent is more than rounding, and set its SIDE. −1 if there is none."""
    (m, k), scores, chosen, best = rates.shape, work[SCORE], -1, 0.0
    for c in range(m):
        if scores[c] > best:
            v = index[INDEPENDENT, c]
            bulk = lengths[v] * scale + abs(work[GRADIENT, v]) + costs[WEIGHT, v] + abs(costs[SLOPE, v])
            bulk, reach = (0.0, 0.0) if seeking else (bulk, scale)
            for i in range(k):
                bulk += abs(rates[c, i]) * (abs(work[FORCE, i]) + lengths[index[DEPENDENT, i]] * reach)
            if abs(work[DESCENT, c]) > noise * bulk:
                chosen, best = c, scores[c]
            else:
                scores[c] = 0.0
    if chosen >= 0:
        v, scores[chosen] = index[INDEPENDENT, chosen], 0.0
        beyond = -work[DESCENT, chosen] if work[VALUE, v] == work[BEND, v] else work[VALUE, v] - work[BEND, v]
        work[SIDE, v] = 1.0 if beyond > 0 else -1.0
    return chosen
