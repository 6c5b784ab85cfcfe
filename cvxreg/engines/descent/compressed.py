"""Copying sparse columns into a working set."""

import numpy as np

from cvxreg.runtime.arrays import Array
from cvxreg.runtime.jit import vector_kernel


@vector_kernel
def copy_columns(
    source: tuple[Array, Array, Array],
    columns: Array,
    roots: Array,
    scales: Array,
    target: tuple[Array, Array, Array],
    means: Array,
) -> None:
    """Scale them by row and by column. `means` is of the values as rounded, so that centring them is exact.

    The column after the last is one of ones.
    """
    (starts, rows, values), (places, new_rows, new_values) = source, target
    for k in range(len(columns)):
        first, at, total = np.uint64(starts[columns[k]]), np.uint64(places[k]), 0.0
        ones = columns[k] == len(starts) - 1
        for i in range(np.uint64(places[k + 1] - places[k])):
            row = new_rows[at + i] = np.uint32(i) if ones else np.uint32(rows[first + i])
            value = new_values[at + i] = np.float32((1.0 if ones else values[first + i]) * scales[k] * roots[row])
            total += value * roots[row]
        means[k] = total
