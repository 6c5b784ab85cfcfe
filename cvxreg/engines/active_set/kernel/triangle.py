"""Solving with the Cholesky factor, and taking a variable out of it. It is upper triangular, of order `count`."""

import numpy as np

from cvxreg.engines.active_set.kernel.layout import AIM, FREE, RESTING, SPARE, STATE
from cvxreg.engines.active_set.kernel.vectors import axpy, axpy4, dot
from cvxreg.runtime.arrays import Array
from cvxreg.runtime.jit import blas, subroutine

_trsm = blas("dtrsm")
_LEFT, _LOWER, _NO = map(np.uint8, b"LLN")


@subroutine
def forward(factor: Array, vector: Array, first: int, count: int) -> None:
    """Solve with the transpose, in place. The entries before `first` are 0."""
    for i in range(first, count):
        vector[i] /= factor[i, i]
        end = min(i // 4 * 4 + 4, count)
        for j in range(i + 1, end):
            vector[j] -= vector[i] * factor[i, j]
        if i + 1 == end < count:
            factors = -vector[i - 3], -vector[i - 2], -vector[i - 1], -vector[i]
            axpy4(vector, factors, factor, (i - 3, i - 2, i - 1, i), end, count)


@subroutine
def forward_many(factor: Array, panel: Array, vectors: int, count: int) -> None:
    """The same for the first rows of `panel`. BLAS reads the factor once, but is slow to start."""
    if vectors >= 4 and count >= 48:
        _trsm((_LEFT, _LOWER, _NO, _NO, count, vectors, 1.0, factor, len(factor), panel, panel.shape[1]))
    else:
        for t in range(vectors):
            forward(factor, panel[t], 0, count)


@subroutine
def backward(factor: Array, right: Array, result: Array, first: int, count: int) -> None:
    """Solve for the entries from `first` on."""
    for i in range(count - 1, first - 1, -1):
        result[i] = (right[i] - dot(factor[i], result, i + 1, count)) / factor[i, i]


@subroutine
def _rotate(factor: Array, aim: Array, i: int, pivot: int, stop: int) -> None:
    """A Givens rotation of rows i and i + 1 that clears `factor[i + 1, pivot]`."""
    upper, lower = factor[i], factor[i + 1]
    length = np.sqrt(upper[pivot] * upper[pivot] + lower[pivot] * lower[pivot])
    if length > 0:
        cosine, sine = upper[pivot] / length, lower[pivot] / length
        for j in range(np.uint64(i), np.uint64(stop)):
            upper[j], lower[j] = cosine * upper[j] + sine * lower[j], cosine * lower[j] - sine * upper[j]
        aim[i], aim[i + 1] = cosine * aim[i] + sine * aim[i + 1], cosine * aim[i + 1] - sine * aim[i]
        lower[pivot] = 0.0


@subroutine
def remove(factor: Array, work: Array, index: Array, count: int, q: int, swapped: bool) -> None:
    """Take free variable q out; if `swapped`, after subtracting SPARE × its column from each.

    AIM turns with the rows, so it still gives the Newton step of those that stay.
    """
    if swapped:
        for i in range(q - 1, -1, -1):
            factor[i + 1, i] = 0.0
            _rotate(factor, work[AIM], i, q, count)
        axpy(factor[0], -factor[0, q], work[SPARE], 0, count)
    index[STATE, index[FREE, q]] = RESTING
    for j in range(q, count - 1):
        index[FREE, j] = index[FREE, j + 1]
    for i in range(count if q < count - 1 else 0):
        row = factor[i]
        for j in range(np.uint64(max(q, i - 1)), np.uint64(count - 1)):
            row[j] = row[j + np.uint64(1)]
    for i in range(0 if swapped else q, count - 1):
        _rotate(factor, work[AIM], i, i, count - 1)
