"""The Gram matrix of sparse rows. SciPy's product would find the pattern first, and do both triangles."""

import numpy as np

from cvxreg.runtime.arrays import Array
from cvxreg.runtime.jit import kernel


@kernel
def add_upper_gram(starts: Array, columns: Array, values: Array, weights: Array, gram: Array) -> None:
    """Of rows in compressed form, whose columns are sorted."""
    for row in range(len(weights)):
        stop = np.uint64(starts[row + 1] if weights[row] else 0)
        for a in range(np.uint64(starts[row]), stop):
            line, factor = gram[columns[a]], weights[row] * values[a]
            for b in range(a, stop):
                line[np.uint64(columns[b])] += factor * values[b]
