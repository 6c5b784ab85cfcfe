"""The norm of a matrix that is known only by its products."""

from collections.abc import Callable

import numpy as np

from cvxreg.runtime.arrays import Array


def largest_row_sum(times: Callable[[Array], Array], adjoint: Callable[[Array], Array], width: int) -> float:
    """Of a matrix's absolute entries, by Hager's estimate, as in LAPACK's error bounds.

    A probe picks a row, whose signs are the next probe. Equal entries alone would miss two columns that cancel.
    """
    largest = 0.0
    for probe in np.ones(width), np.random.default_rng(0).standard_normal(width):
        for _ in range(2):
            image = np.abs(times(probe))
            row = adjoint(1.0 * (np.arange(len(image)) == image.argmax()))
            largest, probe = np.maximum(largest, np.abs(row).sum()), np.sign(row)
    return float(largest)
