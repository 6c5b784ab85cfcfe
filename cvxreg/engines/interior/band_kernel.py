"""LU with partial pivoting of a matrix with few diagonals. At such widths LAPACK's time is all call overhead.

`band[i, j − i + half]` holds entry (i, j). Rows are `3·half + 1` long, since pivoting widens the upper part.
"""

import numpy as np

from cvxreg.runtime.arrays import Array
from cvxreg.runtime.jit import kernel

_ONE_OVER_ROUNDING = 1e16  # for a pivot that has cancelled to exactly 0; the entries are of order 1


@kernel
def factor(band: Array, pivots: Array) -> None:
    count, half = len(band), band.shape[1] // 3
    for i in range(count):
        below, right = min(half, count - 1 - i), min(2 * half, count - 1 - i)
        best = 0
        for d in range(1, below + 1):
            if abs(band[i + d, half - d]) > abs(band[i + best, half - best]):
                best = d
        pivots[i] = best
        for j in range(right + 1 if best else 0):
            band[i, half + j], band[i + best, half - best + j] = band[i + best, half - best + j], band[i, half + j]
        inverse = band[i, half] = 1 / band[i, half] if band[i, half] != 0 else _ONE_OVER_ROUNDING
        for d in range(1, below + 1):
            if band[i + d, half - d] != 0:
                ratio = band[i + d, half - d] = band[i + d, half - d] * inverse
                for j in range(1, right + 1):
                    band[i + d, np.uint64(half - d + j)] -= ratio * band[i, np.uint64(half + j)]


@kernel
def solve(band: Array, pivots: Array, vector: Array) -> None:
    count, half = len(band), band.shape[1] // 3
    for i in range(count):
        entry = vector[i + pivots[i]]
        vector[i + pivots[i]], vector[i] = vector[i], entry
        for d in range(1, min(half, count - 1 - i) + 1):
            vector[np.uint64(i + d)] -= band[np.uint64(i + d), np.uint64(half - d)] * entry
    for i in range(count - 1, -1, -1):
        total = vector[i]
        for j in range(min(2 * half, count - 1 - i), 0, -1):
            total -= band[i, np.uint64(half + j)] * vector[np.uint64(i + j)]
        vector[i] = total * band[i, half]
