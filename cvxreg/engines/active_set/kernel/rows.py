"""The rows' values, against their limits and against the coefficients."""

from cvxreg.engines.active_set.kernel.layout import BROKEN, DEPENDENT, INDEPENDENT, LOWER, ROW_SIZE, UPPER, VALUE
from cvxreg.runtime.arrays import Array
from cvxreg.runtime.jit import subroutine


@subroutine
def evaluate_row(rows: Array, offset: Array, work: Array, i: int) -> float:
    """Row i at the current coefficients. ROW_SIZE keeps the largest sum of its terms' sizes so far."""
    total, bulk = offset[i], abs(offset[i])
    for j in range(rows.shape[1]):
        total += rows[i, j] * work[VALUE, j]
        bulk += abs(rows[i, j] * work[VALUE, j])
    work[ROW_SIZE, i] = max(work[ROW_SIZE, i], bulk)
    return total


@subroutine
def widen_row_sizes(rows: Array, offset: Array, rates: Array, work: Array, index: Array) -> None:
    """A dependent row inherits the rounding of all that it depends on. Count that before calling it broken."""
    m, k = rates.shape
    for i in range(k):
        evaluate_row(rows, offset, work, i)
    for c in range(m):
        v = index[INDEPENDENT, c]
        size = abs(work[VALUE, v]) if v < m else work[ROW_SIZE, v - m]
        for i in range(k):
            if index[DEPENDENT, i] >= m:
                work[ROW_SIZE, index[DEPENDENT, i] - m] += abs(rates[c, i]) * size


@subroutine
def count_broken(costs: Array, work: Array, m: int, k: int, slack: float) -> int:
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


@subroutine
def restore_rows(rows: Array, offset: Array, costs: Array, rates: Array, work: Array, index: Array) -> None:
    """Undo drift: move the dependent coefficients so that the independent rows have their exact values."""
    m, k = rates.shape
    for _ in range(2):
        for c in range(m):
            v = index[INDEPENDENT, c]
            error = 0.0 if v < m else work[VALUE, v] - evaluate_row(rows, offset, work, v - m)
            for i in range(k if error != 0 else 0):
                j = index[DEPENDENT, i]
                if j < m:
                    work[VALUE, j] = min(max(work[VALUE, j] + error * rates[c, i], costs[LOWER, j]), costs[UPPER, j])
