"""The parts of one solve that are not about the factor: its start and its report."""

from cvxreg.engines.active_set.kernel.layout import (
    BEND,
    BROKEN,
    DEPENDENT,
    DESCENT,
    EVERY,
    FLATNESS,
    FORCE,
    FREE,
    GRADIENT,
    GRAZING,
    INDEPENDENT,
    KINK,
    LEAST_FLATNESS,
    LOWER,
    MOVING,
    RESTING,
    ROW_SIZE,
    SIDE,
    SLOPE,
    STATE,
    UPPER,
    VALUE,
    WEIGHT,
    Tableau,
)
from cvxreg.engines.active_set.kernel.rows import evaluate_row
from cvxreg.engines.active_set.kernel.tableau import carry, mark
from cvxreg.runtime.arrays import Array
from cvxreg.runtime.jit import subroutine


@subroutine
def begin(start: Array, rows: Array, offset: Array, costs: Array, tableau: Tableau, work: Array, index: Array) -> None:
    """Make the coefficients the independent variables, all at rest."""
    k, m = rows.shape
    for v in range(m + k):
        work[BEND, v] = min(max(costs[KINK, v], costs[LOWER, v]), costs[UPPER, v])
        work[GRADIENT, v] = work[BROKEN, v] = 0.0
    for j in range(m):
        work[VALUE, j] = min(max(start[j], costs[LOWER, j]), costs[UPPER, j])
        index[INDEPENDENT, j], index[EVERY, j], index[STATE, j] = j, j, RESTING
        for i in range(k):
            tableau[0][j, i] = rows[i, j]
        mark(tableau, j)
    for i in range(k):
        index[DEPENDENT, i], work[ROW_SIZE, i] = m + i, 0.0
        work[VALUE, m + i] = evaluate_row(rows, offset, work, i)


@subroutine
def force_on(costs: Array, work: Array, v: int) -> float:
    """The objective's slope in a variable that is off its breakpoints, or on SIDE of its kink."""
    return work[GRADIENT, v] + costs[SLOPE, v] + work[SIDE, v] * costs[WEIGHT, v]


@subroutine
def least_flatness(work: Array, index: Array, count: int) -> float:
    """The least share of its curvature that a free variable kept when it joined the others."""
    least = 1.0
    for q in range(count):
        least = min(least, work[FLATNESS, index[FREE, q]])
    return least


@subroutine
def finish(
    rows: Array,
    costs: Array,
    lengths: Array,
    tableau: Tableau,
    work: Array,
    index: Array,
    count: int,
    seeking: bool,
    scale: float,
    point: Array,
    multipliers: Array,
    report: Array,
) -> None:
    k, m = rows.shape
    for j in range(m):
        point[j] = work[VALUE, j] = min(max(work[VALUE, j], costs[LOWER, j]), costs[UPPER, j])
        scale = max(scale, abs(point[j]) * lengths[j])
    for j in range(m):
        for spot in (costs[LOWER, j], costs[UPPER, j], work[BEND, j]):
            if point[j] != spot and abs(point[j] - spot) * lengths[j] <= 1e-14 * scale:
                report[GRAZING] = 1.0
        for i in range(k if 0 < abs(point[j]) * lengths[j] <= 1e-14 * scale else 0):
            if rows[i, j] != 0:  # noise about 0 in a row that compares to 0 would count as a violation
                report[GRAZING] = 1.0
    report[LEAST_FLATNESS] = min(report[LEAST_FLATNESS], least_flatness(work, index, count))
    for i in range(k):
        if index[DEPENDENT, i] >= m:
            multipliers[index[DEPENDENT, i] - m] = work[FORCE, i]
    carry(tableau, work[FORCE], index[EVERY], m, work[DESCENT])
    for c in range(m):
        v = index[INDEPENDENT, c]
        if v >= m:
            own = 0.0 if seeking else force_on(costs, work, v)
            multipliers[v - m] = own if index[STATE, c] == MOVING else -work[DESCENT, c]
