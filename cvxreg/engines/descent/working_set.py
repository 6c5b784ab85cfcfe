"""The columns of some blocks, laid out for the kernel.

They are held in single precision, which halves the memory that a sweep reads. That only steers the steps:
each descent starts from a gradient that is exact, and its result is checked by another.
"""

from __future__ import annotations

from functools import partial

import numpy as np

from cvxreg.data.dense import Dense
from cvxreg.data.design import Design
from cvxreg.data.sparse import Sparse
from cvxreg.engines.descent import kernel
from cvxreg.engines.descent.blocks import LARGEST_GROUP, Blocks
from cvxreg.engines.descent.compressed import copy_columns
from cvxreg.engines.descent.kernel import DEPTH, EDGE, LEAN, LENGTH, MASS, MEAN, NUMBER, PLACE, ROTATED, STIFFNESS
from cvxreg.runtime.arrays import Array
from cvxreg.runtime.limits import Clock

_NO_STARTS, _NO_ROWS = np.zeros(0, np.intp), np.zeros(0, np.uint32)
_MOST_IN_GRAM = 2500  # columns whose Gram matrix costs about as much as the sweeps of one member
_QUICK = 1e6  # entries times members that are swept too soon to be worth watching from another thread


class WorkingSet:
    def __init__(self, data: Design, blocks: Blocks, chosen: Array, members: int) -> None:
        self.chosen, self.columns, self._all = chosen, blocks.columns(chosen), blocks
        columns, numbers = self.columns, np.flatnonzero(chosen & (blocks.sizes > 0))
        sizes = blocks.sizes[numbers]
        self._blocks = np.zeros((5, len(numbers) + 1), dtype=np.intp)
        self._blocks[EDGE, 1:], self._blocks[PLACE, 1:] = np.cumsum(sizes), np.cumsum(sizes**2)
        self._blocks[NUMBER, :-1] = numbers
        self._table, self._height = np.zeros((STIFFNESS + 1, len(columns))), data.n
        self._table[LENGTH], lengths = 1, data.extent[columns] / blocks.scale[columns]
        self._matrix = self._sparse(data) if isinstance(data, Sparse) else self._dense(data, members)
        self._grams = np.empty(self._blocks[PLACE, -1])
        kernel.block_grams(self._matrix, self._table, lengths, self._blocks, np.zeros(self._height + 2), self._grams)
        self._table[LENGTH] = lengths
        for size in np.unique(sizes[sizes > 1]):
            self._rotate(np.flatnonzero(sizes == size), size)
        length = len(columns) + self._height + 2
        shapes = (5, length), (DEPTH, length), (DEPTH, len(columns)), (2 * DEPTH, DEPTH + 1), (5, LARGEST_GROUP)
        self._scratch = tuple(map(np.zeros, shapes))

    def _sparse(self, data: Sparse) -> kernel.Matrix:
        source, scales, roots = data.by_column, 1 / data.extent[self.columns], np.sqrt(data.row_weights)
        starts = np.append(0, np.cumsum(np.diff(source.indptr)[self.columns], dtype=np.intp))
        matrix = starts, np.zeros(max(starts[-1], 1), np.uint32), np.empty(starts[-1], np.float32)
        copy_columns(
            (source.indptr, source.indices, source.data), self.columns, roots, scales, matrix, self._table[MEAN]
        )
        self._table[LEAN], self._table[MASS] = data.lean[self.columns] * scales, roots @ roots
        return matrix

    def _dense(self, data: Design, members: int) -> kernel.Matrix:
        """Tall columns give way to their Gram matrix, unless forming it would cost more than the sweeps."""
        assert isinstance(data, Dense)
        count, scales = len(self.columns), 1 / data.extent[self.columns]
        if data.n < 1.5 * count or (count > _MOST_IN_GRAM * members and not data.has_gram):
            return np.arange(count + 1) * data.n, _NO_ROWS, data.transposed(self.columns, np.float32, scales).ravel()
        self._height = count
        if data.has_gram or (members > 1 and 3 * count > data.m and data.n > data.m):
            gram = data.gram().take(self.columns, axis=0).take(self.columns, axis=1) * scales
            return _NO_STARTS, _NO_ROWS, np.multiply(gram, scales[:, None], out=gram).astype(np.float32).ravel()
        return _NO_STARTS, _NO_ROWS, data.rough_gram(self.columns, scales).ravel()

    def _rotate(self, groups: Array, size: int) -> None:
        """Replace these groups' Gram matrices by their axes, where nothing else in a group has a direction."""
        places = self._blocks[EDGE, groups, None] + np.arange(size)
        lower, upper, _, weight, ridge, *_ = (part[:, self.columns[places]] for part in self._all.costs)
        lengths = self._table[LENGTH, places]
        plain = lengths.max(axis=1) < 300 * lengths.min(axis=1)  # else the shorter columns drown in the rounding
        for holds in (np.isinf(lower), np.isinf(upper), weight == 0, ridge == ridge[:, :, :1]):
            plain &= holds.all(axis=(0, 2))
        entries = self._blocks[PLACE, groups[plain], None] + np.arange(size * size)
        values, axes = np.linalg.eigh(self._grams[entries].reshape(-1, size, size))
        self._grams[entries] = axes.transpose(0, 2, 1).reshape(entries.shape)
        self._table[STIFFNESS, places[plain]] = np.maximum(values, 1e-9 * values[:, -1:] + 1e-200)
        self._blocks[ROTATED, groups[plain]] = 1

    def descend(self, members: Array, points: Array, gradients: Array, goals: Array, sweeps: int, clock: Clock) -> int:
        """Change `points` as `kernel.descend` does, and return the most sweeps that a member took."""
        reached, slopes = points.take(self.columns, axis=1), gradients.take(self.columns, axis=1)
        own = (self._matrix, self.columns, self._table, self._blocks, self._grams, self._all.costs, self._all.radii)
        solve = partial(kernel.descend, *own, members, slopes, reached, goals, sweeps, clock.stop, self._scratch)
        taken = solve() if len(self._matrix[2]) * len(members) < _QUICK else clock.watch(solve)
        points[-len(members) :, self.columns] = reached[-len(members) :]
        return taken
