"""Products of a compressed matrix, where SciPy's would do needless work."""

import numpy as np

from cvxreg.runtime.arrays import Array
from cvxreg.runtime.jit import kernel


@kernel
def add_lower_gram(starts: Array, columns: Array, values: Array, weights: Array, bases: Array, gram: Array) -> None:
    """Of rows whose columns are sorted, with entry (i, j) at `gram[bases[i] + j]`.

    SciPy would find the pattern first, and do both triangles.
    """
    for row in range(len(weights)):
        start = np.uint64(starts[row])
        for a in range(start, np.uint64(starts[row + 1] if weights[row] else 0)):
            base, factor = bases[columns[a]], weights[row] * values[a]
            for b in range(start, a + np.uint64(1)):
                gram[np.uint64(base + columns[b])] += factor * values[b]


@kernel
def add_columns(starts: Array, rows: Array, values: Array, factors: Array, out: Array) -> None:
    for j in range(len(factors)):
        for entry in range(np.uint64(starts[j]), np.uint64(starts[j + 1] if factors[j] != 0 else 0)):
            out[np.uint64(rows[entry])] += factors[j] * values[entry]


@kernel
def dot_columns(starts: Array, rows: Array, values: Array, vector: Array, out: Array) -> None:
    for j in range(len(out)):
        total = 0.0
        for entry in range(np.uint64(starts[j]), np.uint64(starts[j + 1])):
            total += values[entry] * vector[np.uint64(rows[entry])]
        out[j] = total


@kernel
def column_sums(starts: Array, rows: Array, values: Array, weights: Array, response: Array, out: Array) -> None:
    """Row j of `out` gets column j's `Σ s·x`, `Σ s·x·y` and `Σ s·x²`. Empty `weights` count as 1."""
    for j in range(len(out)):
        plain = cross = square = 0.0
        for entry in range(np.uint64(starts[j]), np.uint64(starts[j + 1])):
            row, value = np.uint64(rows[entry]), values[entry]
            weighted = value * weights[row] if len(weights) else value
            plain, cross, square = plain + weighted, cross + weighted * response[row], square + weighted * value
        out[j, 0], out[j, 1], out[j, 2] = plain, cross, square
