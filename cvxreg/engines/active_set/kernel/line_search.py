"""How far a step goes, and what stops it."""

import numpy as np

from cvxreg.engines.active_set.kernel.layout import (
    BEND,
    BROKEN,
    DEPENDENT,
    FREE,
    INDEPENDENT,
    LOWER,
    RATE,
    SIDE,
    STEP,
    UPPER,
    VALUE,
    WEIGHT,
)
from cvxreg.runtime.arrays import Array
from cvxreg.runtime.jit import subroutine


@subroutine
def line_search(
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
