"""How the dependent variables follow the independent ones."""

import numpy as np

from cvxreg.engines.active_set.kernel.layout import BULK, DEPENDENT, FREE, INDEPENDENT, MOVE, RATE, STEP, Tableau
from cvxreg.runtime.arrays import Array
from cvxreg.runtime.jit import subroutine


@subroutine
def mark(tableau: Tableau, c: int) -> None:
    """Line c of the pattern gets the number of non-zero rates and then their places, or −1 if they do not fit.

    Differences and orderings make many rows, of which each variable moves only a few.
    """
    rates, pattern = tableau
    found = 0
    for i in range(rates.shape[1]):
        if rates[c, i] != 0:
            found += 1
            if found == pattern.shape[1]:
                found = -1
                break
            pattern[c, found] = i
    pattern[c, 0] = found


@subroutine
def carry(tableau: Tableau, forces: Array, which: Array, count: int, out: Array) -> None:
    """What these forces on the dependents do to each of the independent variables `which[:count]`."""
    rates, pattern = tableau
    for q in range(count):
        out[q] = 0.0
    for q in range(count if rates.shape[1] else 0):
        c, total = np.uint64(which[q]), 0.0
        for i in range(rates.shape[1] if pattern[c, 0] < 0 else 0):
            total += rates[c, i] * forces[i]
        for place in range(1, pattern[c, 0] + 1):
            i = pattern[c, place]
            total += rates[c, i] * forces[i]
        out[q] = total


@subroutine
def expand(tableau: Tableau, work: Array, index: Array, first: int, count: int) -> None:
    """From STEP on the free variables `first:count` to RATE on the dependents and MOVE on the coefficients."""
    (rates, pattern), move, rate, bulk = tableau, work[MOVE], work[RATE], work[BULK]
    m, k = rates.shape
    for j in range(m):
        move[j] = 0.0
    for i in range(k):
        rate[i] = bulk[i] = 0.0
    for q in range(first, count):
        c, step = index[FREE, q], work[STEP, q]
        if index[INDEPENDENT, c] < m:
            move[index[INDEPENDENT, c]] = step
        for i in range(k if pattern[c, 0] < 0 else 0):
            rate[i] += step * rates[c, i]
            bulk[i] += abs(step * rates[c, i])
        for place in range(1, pattern[c, 0] + 1):
            i = pattern[c, place]
            rate[i] += step * rates[c, i]
            bulk[i] += abs(step * rates[c, i])
    for i in range(k):
        if abs(rate[i]) <= 1e-13 * bulk[i]:  # the terms cancel: this variable does not really move
            rate[i] = 0.0
        if index[DEPENDENT, i] < m:
            move[index[DEPENDENT, i]] = rate[i]


@subroutine
def swap(tableau: Tableau, index: Array, i: int, c: int) -> int:
    """Exchange dependent i and independent c. Returns the number of rates that it rewrote."""
    rates, pattern = tableau
    m, k = rates.shape
    column, pivot, rewritten = rates[c], rates[c, i], 0
    for other in range(m):
        row = rates[other]
        if other != c and row[i] != 0:
            ratio, filled, rewritten = row[i] / pivot, 0, rewritten + k
            for j in range(k):
                entry = row[j] - ratio * column[j]
                lost = abs(entry) <= 1e-12 * abs(row[j])
                row[j], filled = 0.0 if lost else entry, filled + (not lost)
            row[i], pattern[other, 0] = -ratio, -1
            if filled < pattern.shape[1]:
                mark(tableau, other)
    for j in range(k):
        column[j] /= pivot
    column[i] = 1 / pivot
    index[INDEPENDENT, c], index[DEPENDENT, i] = index[DEPENDENT, i], index[INDEPENDENT, c]
    return rewritten
