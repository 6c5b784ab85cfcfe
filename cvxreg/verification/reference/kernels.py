"""The compiled inner loops of the iterative reference solvers."""

import numpy as np

from cvxreg.runtime.arrays import Array
from cvxreg.runtime.jit import vector_kernel

LOWER, UPPER, KINK, WEIGHT, ROW, RIDGE, TILT = range(7)  # rows of `table`


@vector_kernel
def _shrunk(value: float, rate: float, table: Array, j: int) -> float:
    """Soft thresholding toward the kink, then clipping to the bounds."""
    pull = rate * table[WEIGHT, j]
    return min(max(min(max(table[KINK, j], value - pull), value + pull), table[LOWER, j]), table[UPPER, j])


@vector_kernel
def proximal(x: Array, rate: float, table: Array, limits: Array) -> None:
    """The proximal step of L1 and bounds, under one linear row `limits[0] <= ROW·x <= limits[1]` if there is one.

    The row's value falls, piecewise linearly, as its multiplier rises. Newton's method finds where it holds.
    """
    multiplier, low, high, target = 0.0, -np.inf, np.inf, np.nan
    for _ in range(200 if len(limits) else 0):
        total, slope, bulk, stride = 0.0, 0.0, 0.0, 0.0
        for j in range(len(x)):
            a = table[ROW, j]
            value = _shrunk(x[j] - multiplier * a, rate, table, j)
            total, bulk, stride = total + a * value, bulk + abs(a * value), stride + a * a
            if table[LOWER, j] < value < table[UPPER, j] and (value != table[KINK, j] or table[WEIGHT, j] == 0):
                slope += a * a
        target = min(max(total, limits[0]), limits[1]) if multiplier == 0 else target
        if abs(total - target) <= 1e-14 * bulk:
            break
        low, high = (multiplier, high) if total > target else (low, multiplier)
        trial = multiplier + (total - target) / slope if slope > 0 else 3 * multiplier + (total - target) / stride
        multiplier = trial if low < trial < high or not np.isfinite(high - low) else (low + high) / 2
    for j in range(len(x)):
        x[j] = _shrunk(x[j] - multiplier * table[ROW, j], rate, table, j)


@vector_kernel
def steps(
    rows: Array,
    targets: Array,
    weights: Array,
    scale: Array,
    batch: int,
    rates: Array,
    capped: bool,
    low: float,
    high: float,
    table: Array,
    limits: Array,
    plain: bool,
    x: Array,
    total: Array,
    direction: Array,
) -> None:
    """One step for each batch of rows: `x += rate·mean(weight·clip(y − x·row)·row)`, then the penalties.

    Rows are used times `scale`. With `capped`, no step overshoots its own rows. `total`, if it is not
    empty, adds up the iterates. `direction` comes and goes as zeros.
    """
    m, ridge, tilt = len(x), table[RIDGE], table[TILT]
    for step in range(len(rates)):
        first, last, rate, stiffness = step * batch, min((step + 1) * batch, len(rows)), rates[step], 0.0
        for i in range(first, last):
            row, fitted, square = rows[i], 0.0, 0.0
            for j in range(m):
                entry = row[j] * scale[j]
                fitted += entry * x[j]
                square += entry * entry
            pull = weights[i] / (last - first) * min(max(targets[i] - fitted, low), high)
            stiffness = max(stiffness, weights[i] * square / (last - first))
            if i < last - 1:
                for j in range(m):
                    direction[j] += pull * row[j] * scale[j]
                continue
            rate = min(rate, 1 / stiffness) if capped else rate
            for j in range(m):
                x[j] += rate * (pull * (row[j] * scale[j]) + (direction[j] - ridge[j] * x[j] - tilt[j]))
            for j in range(m if i > first else 0):
                direction[j] = 0.0
        if not plain:
            proximal(x, rate, table, limits)
        for j in range(len(total)):
            total[j] += x[j]
