"""The linear systems of the saddle point, solved in time linear in the length of the series."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from cvxreg.engines.banded.saddle import Saddle, long_rows
from cvxreg.runtime.arrays import Array


class System:
    """`[[H, A'], [A, −D]]`, with each row placed amid its points so that the matrix is banded.

    Unlike the normal equations, this form does not square the conditioning of a high-order difference.
    A few long rows, such as a sum, stay out of the band and enter by their Schur complement.
    """

    def __init__(self, saddle: Saddle) -> None:
        long = long_rows(saddle.matrix)
        self._long, self._short = np.flatnonzero(long), np.flatnonzero(~long) if long.any() else slice(None)
        self._border = saddle.matrix[self._long].toarray()
        entries, self._points = saddle.matrix[self._short].tocoo(), len(saddle.slope)
        count = entries.shape[0]
        middle = np.bincount(entries.row, entries.col, count) / np.maximum(np.bincount(entries.row, minlength=count), 1)
        self._order = np.argsort(np.concatenate([np.arange(self._points), middle + 0.01]), kind="stable")
        self._place = np.argsort(self._order)
        i, j = self._place[self._points + entries.row], self._place[entries.col]
        self._half = half = int(np.abs(i - j).max(initial=0))
        self._band = np.zeros((len(self._order), 3 * half + 1))
        self._band[i, j - i + half] = self._band[j, i - j + half] = entries.data
        self._work, self._pivots = np.empty_like(self._band), np.empty(len(self._order), dtype=np.intp)

    def factored(self, top: Array, bottom: Array) -> Callable[[Array, Array], tuple[Array, Array]]:
        from cvxreg.engines.banded import kernel

        self._work[:] = self._band
        self._work[:, self._half] = np.concatenate([top, -bottom[self._short]]).take(self._order)
        kernel.factor(self._work, self._pivots)

        def solve(first: Array, second: Array) -> tuple[Array, Array]:
            vector = np.concatenate([first, second]).take(self._order)
            kernel.solve(self._work, self._pivots, vector)
            vector = vector.take(self._place)
            return vector[: self._points], vector[self._points :]

        if not len(self._long):
            return solve
        nothing = np.zeros(len(self._order) - self._points)
        per_x, per_v = map(np.array, zip(*(solve(row, nothing) for row in self._border)))
        complement = self._border @ per_x.T + np.diag(bottom[self._long])
        scale = 1 / np.sqrt(np.abs(complement.diagonal()))
        inverse = np.linalg.pinv(complement * scale * scale[:, None]) * scale * scale[:, None]

        def solve_with_border(first: Array, second: Array) -> tuple[Array, Array]:
            x, short = solve(first, second[self._short])
            v = np.empty(len(second))
            v[self._long] = long = inverse @ (self._border @ x - second[self._long])
            v[self._short] = short - long @ per_v
            return x - long @ per_x, v

        return solve_with_border
