"""The linear systems of a series, solved in time linear in its length."""

from __future__ import annotations

import numpy as np

from cvxreg.data.stack.rows import Solve, Stack, Weights
from cvxreg.problem.affine import Affine
from cvxreg.runtime.arrays import Array

WIDEST = 30  # points spanned by a row that stays in the band


def _spread_of(rows: Array, columns: Array, count: int) -> tuple[Array, Array]:
    """For each of `count` rows, the mean of its columns and how far apart they lie."""
    first, last = np.full(count, np.inf), np.zeros(count)
    np.minimum.at(first, rows, columns := columns.astype(float))
    np.maximum.at(last, rows, columns)
    return np.bincount(rows, columns, count) / np.maximum(np.bincount(rows, minlength=count), 1), last - first


def count_long(of: Affine, group: Array | None = None) -> int:
    """How many of a map's rows, and of their groups, span too many points for the band."""
    kinds = [of.rows] if group is None else [of.rows, group[of.rows]]
    return sum(int(np.sum(_spread_of(rows, of.columns, len(of))[1] > WIDEST)) for rows in kinds)


class Banded:
    """`[[H, A'], [A, −D]]`, with each row placed amid its points so that the matrix is banded.

    Unlike the normal equations, this form does not square the conditioning of a high-order difference.
    A group has one more column, which holds its bend. The levels, and a few long rows and groups, stay out of
    the band and enter by their Schur complement.
    """

    def __init__(self, stack: Stack, points: int) -> None:
        self._stack, self._rows = stack, slice(stack.width, stack.width + stack.count)
        size, columns = self._rows.stop + stack.groups, stack.compressed.indices
        rows = np.arange(stack.width, self._rows.stop).repeat(stack.lengths)
        middle, span = _spread_of(rows[columns < points], columns[columns < points], size)
        members = np.arange(self._rows.stop - len(stack.group), self._rows.stop)
        middle[self._rows.stop :], span[self._rows.stop :] = _spread_of(stack.group, middle[members], stack.groups)
        middle[:points], span[points : stack.width] = np.arange(points) - 0.01, np.inf
        middle[span > WIDEST] = np.inf
        self._order, self._inner = np.argsort(middle, kind="stable"), int(np.isfinite(middle).sum())
        self._place = np.empty(size, dtype=np.intp)
        self._place[self._order] = np.arange(size)
        entries = self._place[rows], self._place[columns]
        self._bends = self._place[members], self._place[self._rows.stop + stack.group]
        self._half = max(
            int(np.abs(i - j)[np.maximum(i, j) < self._inner].max(initial=0)) for i, j in (entries, self._bends)
        )
        self._band, self._border = np.zeros((self._inner, 3 * self._half + 1)), np.zeros((size - self._inner, size))
        self._write(*entries, stack.compressed.data)
        self._work, self._pivots = np.empty_like(self._band), np.empty(self._inner, dtype=np.intp)

    def _write(self, i: Array, j: Array, values: Array) -> None:
        """These entries, and their mirror images."""
        if len(self._border):
            for own, other in ((i, j), (j, i)):
                outer = own >= self._inner
                self._border[own[outer] - self._inner, other[outer]] = values[outer]
            inside = np.maximum(i, j) < self._inner
            i, j, values = i[inside], j[inside], values[inside]
        self._band[i, j - i + self._half] = self._band[j, i - j + self._half] = values

    def factored(self, weights: Weights) -> Solve:
        from cvxreg.engines.interior import band_kernel

        stack, inner, of_groups = self._stack, self._inner, np.zeros(self._stack.groups)
        if stack.groups:  # eliminating this column leaves softness·(I + b·b'/(1 − b'b)), the inverse of Θ
            self._write(*self._bends, weights.bend)
            of_groups[stack.group] = 1 / weights.softness[stack.grouped]
            of_groups *= np.maximum(1 - stack.by_group(weights.bend**2), 1e-16)
        diagonal = np.concatenate([weights.top, -weights.softness, of_groups]).take(self._order)
        self._work[:] = self._band
        self._work[:, self._half] = diagonal[:inner]
        band_kernel.factor(self._work, self._pivots)
        border, spread = self._border[:, :inner], self._border[:, :inner].copy()
        if len(border):
            for row in spread:
                band_kernel.solve(self._work, self._pivots, row)
            complement = self._border[:, inner:] + np.diag(diagonal[inner:]) - border @ spread.T
            scale = 1 / np.sqrt(np.abs(complement.diagonal()))
            inverse = np.linalg.pinv(complement * scale * scale[:, None]) * scale * scale[:, None]

        def solve(first: Array, second: Array) -> tuple[Array, Array]:
            vector = np.concatenate([first, second, 0 * of_groups]).take(self._order)
            band_kernel.solve(self._work, self._pivots, vector[:inner])
            if len(border):
                vector[inner:] = inverse @ (vector[inner:] - border @ vector[:inner])
                vector[:inner] -= vector[inner:] @ spread
            vector = vector.take(self._place)
            return vector[: stack.width], vector[self._rows]

        return solve
