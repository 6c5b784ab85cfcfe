"""The columns of some blocks, laid out for the kernel, and the extrapolated sweeps over them."""

from __future__ import annotations

import numpy as np

from cvxreg.data.dense import Dense
from cvxreg.data.design import Design
from cvxreg.data.sparse import Sparse
from cvxreg.engines.descent import kernel
from cvxreg.engines.descent.blocks import LARGEST_GROUP, Blocks, Costs
from cvxreg.engines.descent.kernel import KINK, LEAN, LOWER, MEAN, RIDGE, SCALE, SLOPE, UPPER, WEIGHT
from cvxreg.runtime.arrays import TINY, Array, or_else
from cvxreg.runtime.limits import Clock

_DEPTH = 5  # sweeps between extrapolations


class WorkingSet:
    def __init__(self, data: Design, blocks: Blocks, chosen: Array) -> None:
        self.data, self.chosen, self._weights = data, chosen, data.row_weights
        self.columns = columns = blocks.order[chosen[blocks.block[blocks.order]]]
        self._table, self._mass = np.zeros((10, len(columns))), float(self._weights.sum())
        self._on_rows, self._height = True, data.n
        scale = blocks.scale[columns] if blocks.groups else None
        self._matrix = self._sparse(data, scale) if isinstance(data, Sparse) else self._dense(data, scale)
        self._edges = np.flatnonzero(np.diff(blocks.block[columns], prepend=-1, append=-1))
        self._blocks = blocks.block[columns[self._edges[:-1]]]
        self._grams = np.empty(int((np.diff(self._edges) ** 2).sum()))
        kernel.block_grams(*self._matrix, self._table, self._mass, self._edges, np.zeros(self._height), self._grams)

    def _sparse(self, data: Sparse, scale: Array | None) -> tuple[Array, Array, Array]:
        part, roots = data.by_column[:, self.columns], np.sqrt(self._weights)
        self._table[LEAN], self._table[MEAN] = data.lean[self.columns], data.column_means()[self.columns]
        values = part.data * (roots[0] if data.weights is None else roots[part.indices])
        if scale is not None:
            self._table /= scale
            values /= np.repeat(scale, np.diff(part.indptr))
        rows = part.indices.astype(np.int32, copy=False).view(np.uint32) if part.nnz else np.zeros(1, np.uint32)
        return part.indptr.astype(np.intp), rows, values

    def _dense(self, data: Design, scale: Array | None) -> tuple[Array, Array, Array]:
        """Tall columns are replaced by their factor, which has the same products and fewer rows."""
        assert isinstance(data, Dense)
        count = len(self.columns)
        self._on_rows = not (data.n > 4 * count > 0 and (data.has_gram or data.n > 2000))
        if self._on_rows:
            part = data.transposed(self.columns)
        else:
            part = np.ascontiguousarray(np.vstack([data.factor(self.columns).root, np.zeros(count)]).T)
        if scale is not None:
            part /= scale[:, None]
        self._height = part.shape[1]
        return np.arange(count + 1) * self._height, np.zeros(0, np.uint32), part.ravel()

    def load(self, costs: Costs, x: Array, gradient: Array, unit: Array) -> None:
        """Set the problem: its costs, and the smooth part's gradient at `x`."""
        columns, table = self.columns, self._table
        table[:SLOPE], table[SLOPE], table[SCALE] = costs.table[:, columns], gradient[columns], unit[columns]
        self._origin, self._radii = x[columns], costs.radii[self._blocks]

    def _sums(self, x: Array) -> Array:
        return self._table[LEAN : MEAN + 1] @ (x - self._origin)

    def _gain(self, x: Array, image: Array) -> float:
        """The objective less its value at the origin, term by term, so that small gains do not drown."""
        table, origin, step = self._table, self._origin, x - self._origin
        lean, mean = self._sums(x)
        total = (image @ image + lean * (lean * self._mass - 2 * mean)) / 2
        total += step @ (table[SLOPE] + table[RIDGE] * (x + origin) / 2)
        total += table[WEIGHT] @ (np.abs(x - table[KINK]) - np.abs(origin - table[KINK]))
        if self._radii.any():
            new, old, change = np.add.reduceat([x * x, origin * origin, step * (x + origin)], self._edges[:-1], axis=1)
            total += self._radii @ (change / (np.sqrt(new) + np.sqrt(old) + TINY))
        return total

    def descend(self, guess: Array, enough: float, sweeps: int, clock: Clock) -> tuple[Array, int]:
        """Sweep from `guess` until the largest force is below `enough`. Also returns the sweeps that are left."""
        table, x = self._table, guess[self.columns]
        iterates, images = np.empty((_DEPTH + 1, len(x))), np.empty((_DEPTH, self._height))
        image, spare = np.zeros(self._height), np.empty((4, LARGEST_GROUP))
        kernel.multiply(*self._matrix, x - self._origin, image)
        fixed = (*self._matrix, table, self._mass, self._edges, self._radii, self._grams)
        while sweeps > 0 and not clock.expired:
            iterates[0], sweeps = x, sweeps - _DEPTH
            if not kernel.sweep(*fixed, x, image, self._sums(x), spare, iterates[1:], images) > enough or sweeps <= 0:
                break
            # Anderson's leap: the mix of iterates whose steps cancel best. What stayed put stays exact.
            steps = iterates[1:] - iterates[:-1]
            products = (steps * table[SCALE] ** 2) @ steps.T
            mix = np.linalg.solve(products + (1e-12 * products.trace() + TINY) * np.eye(_DEPTH), np.ones(_DEPTH))
            mix /= mix.sum()
            leap, leap_image = x + mix @ (iterates[1:] - x), image + mix @ (images - image)
            inside = ((leap >= table[LOWER]) & (leap <= table[UPPER])).all()
            if inside and self._gain(leap, leap_image) < self._gain(x, image):
                x, image = leap, leap_image
        self._reached = x, image
        return x, sweeps

    def gradient_change(self) -> Array | None:
        """How the last descent changed the gradient on all columns, if the sweeps kept its fitted values."""
        if not self._on_rows:
            return None
        x, image = self._reached
        return self.data.adjoint((image / np.sqrt(or_else(self._weights, np.inf)) - self._sums(x)[0])[None])[0]
