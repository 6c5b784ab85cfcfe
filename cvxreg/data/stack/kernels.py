"""Cholesky factors that fill only their envelope: each row from its first entry to the diagonal.

Entry (i, j) is `entries[bases[i] + j]`, for `first[i] <= j <= i`. That suits bands, blocks and a few full rows alike.
"""

import numpy as np

from cvxreg.runtime.arrays import Array
from cvxreg.runtime.jit import vector_kernel


@vector_kernel
def factor(first: Array, bases: Array, entries: Array) -> None:
    """The diagonal is left inverted. It is first raised by about its rounding, which keeps each pivot positive."""
    for i in range(len(first)):
        own = bases[i]
        for j in range(first[i], i + 1):
            start, total = max(first[i], first[j]), 0.0
            row, other = entries[own + start : own + j], entries[bases[j] + start : bases[j] + j]
            for k in range(len(row)):
                total += row[k] * other[k]
            if j < i:
                entries[own + j] = (entries[own + j] - total) * entries[bases[j] + j]
            else:
                shift = 4e-16 * (3 + np.sqrt(len(row))) * entries[own + i]
                entries[own + i] = 1 / np.sqrt(max(entries[own + i] - total, 0.0) + shift)


@vector_kernel
def solve(first: Array, bases: Array, entries: Array, vector: Array) -> None:
    for i in range(len(first)):
        row, known, total = entries[bases[i] + first[i] : bases[i] + i], vector[first[i] : i], 0.0
        for k in range(len(row)):
            total += row[k] * known[k]
        vector[i] = (vector[i] - total) * entries[bases[i] + i]
    for i in range(len(first) - 1, -1, -1):
        value = vector[i] = vector[i] * entries[bases[i] + i]
        row, unknown = entries[bases[i] + first[i] : bases[i] + i], vector[first[i] : i]
        for k in range(len(row)):
            unknown[k] -= row[k] * value


@vector_kernel
def solve_many(first: Array, bases: Array, entries: Array, columns: Array, both_ways: bool) -> None:
    """For each column: by the factor, and with `both_ways` then by its transpose."""
    for i in range(len(first)):
        own = columns[i]
        for j in range(first[i], i):
            entry, other = entries[bases[i] + j], columns[j]
            for k in range(len(own) if entry != 0 else 0):
                own[k] -= entry * other[k]
        for k in range(len(own)):
            own[k] *= entries[bases[i] + i]
    for i in range(len(first) - 1 if both_ways else -1, -1, -1):
        own = columns[i]
        for k in range(len(own)):
            own[k] *= entries[bases[i] + i]
        for j in range(first[i], i):
            entry, other = entries[bases[i] + j], columns[j]
            for k in range(len(own) if entry != 0 else 0):
                other[k] -= entry * own[k]
