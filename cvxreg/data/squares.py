"""Gram matrices of plain arrays, and Cholesky factors of ones that may be singular to rounding."""

import numpy as np
from scipy.linalg import lapack

from cvxreg.runtime.arrays import Array
from cvxreg.runtime.threads import blas_for_factor, even_spans, summed


def shifted_cholesky(lower: Array, bulk: Array | None = None) -> Array:
    """For `dpotrs`, from the lower triangle, with as small a shift of the diagonal as rounding allows.

    That shift is left in the matrix. It is relative to `bulk`, if the diagonal is what a subtraction left of that.
    """
    diagonal = lower.diagonal().copy()
    for shift in (1e-15, 1e-13, 1e-11, 1e-8, 1e-4, 1.0, 1e4):
        np.fill_diagonal(lower, diagonal * (1 + shift) if bulk is None else diagonal + shift * bulk)
        with blas_for_factor(len(lower)):
            factor, failed = lapack.dpotrf(lower.T, clean=False)
        if not failed:
            break
    return factor


def square(rows: Array, roots: Array | None = None) -> Array:
    """`rows'·rows`, each row times its root. Threads share pieces whose results together are no larger than it."""

    def work(part: slice) -> tuple[Array]:
        block = rows[part] if roots is None else rows[part] * roots[part, None]
        return (block.T @ block,)

    count, width = rows.shape
    return summed(work, even_spans(count, max(int(3e7 / width**2), min(2 * width, count - 1), 256)))[0]
