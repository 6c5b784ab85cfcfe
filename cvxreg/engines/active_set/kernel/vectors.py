"""Loops over part of a vector. Their indices are unsigned, so that none is checked for wrapping."""

import numpy as np

from cvxreg.runtime.arrays import Array
from cvxreg.runtime.jit import subroutine


@subroutine
def axpy(target: Array, factor: float, source: Array, start: int, stop: int) -> None:
    for j in range(np.uint64(start), np.uint64(stop)):
        target[j] += factor * source[j]


@subroutine
def axpy4(
    target: Array, factors: tuple[float, ...], matrix: Array, rows: tuple[int, ...], start: int, stop: int
) -> None:
    """Four rows at a time, which shares the reads and writes of the target."""
    (fa, fb, fc, fd), (a, b, c, d) = factors, rows
    for j in range(np.uint64(start), np.uint64(stop)):
        target[j] += (fa * matrix[a, j] + fb * matrix[b, j]) + (fc * matrix[c, j] + fd * matrix[d, j])


@subroutine
def dot(a: Array, b: Array, start: int, stop: int) -> float:
    total = 0.0
    for j in range(np.uint64(start), np.uint64(stop)):
        total += a[j] * b[j]
    return total
