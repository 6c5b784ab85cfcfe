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
from cvxreg.engines.descent.blocks import LARGEST_GROUP, Blocks
from cvxreg.engines.descent.compressed import copy_columns
from cvxreg.engines.descent.kernel.columns import block_grams
from cvxreg.engines.descent.kernel.layout import (
    DEPTH,
    EDGE,
    LEAN,
    MASS,
    MEAN,
    NUMBER,
    PLACE,
    PULL,
    PUSH,
    ROTATED,
    STIFFNESS,
    TABLE_ROWS,
    Matrix,
    Scratch,
)
from cvxreg.engines.descent.kernel.method import descend
from cvxreg.runtime.arrays import Array, aligned_empty, submatrix
from cvxreg.runtime.limits import KERNEL_CALL, Clock

_NO_ROWS = np.zeros(0, np.uint32)
_MOST_IN_GRAM = 2500  # columns whose Gram matrix costs about as much as the sweeps of one member
_QUICK = 1e6  # entries times members that are swept too soon to be worth watching from another thread


def gram_sweeps_quicker(data: Sparse, columns: int) -> bool:
    """A stored entry is read twice, and takes as long as several dense ones."""
    return 8 * data.fill * data.n > columns


class WorkingSet:
    _table: Array
    _grams: Array
    _matrix: Matrix

    def __init__(
        self, data: Design, blocks: Blocks, chosen: Array, members: int, whole: WorkingSet | None = None
    ) -> None:
        """`whole` is a set of all the blocks, on dense rows. Its work is then copied, not done again."""
        self.chosen, self.columns, self._all = chosen, blocks.columns(chosen), blocks
        columns, numbers = self.columns, np.flatnonzero(chosen & (blocks.sizes > 0))
        sizes, self._height = blocks.sizes[numbers], data.n
        self._lengths = data.extent[columns] / blocks.scale[columns]
        self._blocks = np.zeros((5, len(numbers) + 1), dtype=np.intp)
        if whole is None:
            self._blocks[EDGE, 1:], self._blocks[PLACE, 1:] = np.cumsum(sizes), np.cumsum(sizes**2)
            self._blocks[NUMBER, :-1] = numbers
            self._lay_out(data, sizes, members)
        else:
            self._blocks[:, :-1] = whole._blocks[:, :-1][:, chosen[blocks.sizes > 0]]
            self._blocks[EDGE], places = np.append(0, np.cumsum(sizes)), np.flatnonzero(np.repeat(chosen, blocks.sizes))
            self._table, self._grams = whole._table.take(places, axis=1), whole._grams
            self._height, self._matrix = whole._height, (whole._matrix[0][places], *whole._matrix[1:])
        count, length = len(columns), self._height + 2
        self._scratch = Scratch(
            states=np.zeros((6, count)),
            images=aligned_empty(3, length, np.float32),
            moves=np.zeros((DEPTH, count)),
            image_moves=np.zeros((DEPTH, length), np.float32),
            steps=np.zeros((DEPTH, count)),
            products=np.zeros((2 * DEPTH, DEPTH + 1)),
            spare=np.zeros((7, LARGEST_GROUP)),
            exact=aligned_empty(1, length, np.float64)[0],
        )
        self._scratch.images[:] = 0

    @property
    def entries(self) -> int:
        """How many numbers a sweep reads."""
        return len(self._matrix[2]) if len(self._matrix[1]) else len(self.columns) * self._height

    def _lay_out(self, data: Design, sizes: Array, members: int) -> None:
        self._table, self._grams = np.zeros((TABLE_ROWS, len(self.columns))), np.empty(self._blocks[PLACE, -1])
        self._table[[PUSH, PULL]], lengths = 1, self._lengths
        if not isinstance(data, Sparse):
            self._matrix = self._dense(data, members)
        elif data.has_gram and gram_sweeps_quicker(data, len(self.columns)):
            self._matrix = self._written_out(self._from_gram(data), True)
        else:
            self._matrix = self._sparse(data)
        block_grams(self._matrix, self._table, lengths, self._blocks, np.zeros(self._height + 2), self._grams)
        for size in np.unique(sizes[sizes > 1]):
            self._rotate(np.flatnonzero(sizes == size), size, lengths * (data.size[self.columns] > 0))

    def _sparse(self, data: Sparse) -> Matrix:
        columns, roots = self.columns, np.sqrt(data.row_weights)
        scales = (data.size[columns] > 0) / data.extent[columns]
        starts = np.append(0, np.cumsum(np.append(np.diff(data.stored[0]), data.n)[columns], dtype=np.intp))
        copy = starts, np.zeros(max(starts[-1], 1), np.uint32), np.empty(starts[-1], np.float32)
        copy_columns(data.stored, columns, roots, scales, copy, self._table[MEAN])
        self._table[LEAN], self._table[MASS] = data.lean[self.columns] * scales, roots @ roots
        return *copy, False

    def _dense(self, data: Design, members: int) -> Matrix:
        """Tall columns give way to their Gram matrix, unless forming it would cost more than the sweeps."""
        assert isinstance(data, Dense)
        columns = self.columns
        if on_rows := data.n < 1.5 * len(columns) or (len(columns) > _MOST_IN_GRAM * members and not data.has_gram):
            values = data.transposed(columns, rough=True)
        elif data.has_gram or (members > 1 and data.m < min(3 * len(columns), data.n)):
            values = self._from_gram(data)
        else:
            values = data.rough_gram(columns)
        return self._written_out(values, not on_rows)

    def _from_gram(self, data: Design) -> Array:
        scales = 1 / data.extent[self.columns]
        return (submatrix(data.gram(), self.columns) * scales * scales[:, None]).astype(np.float32)

    def _written_out(self, values: Array, is_gram: bool) -> Matrix:
        self._height = values.shape[1]
        return np.arange(len(self.columns)) * self._height, _NO_ROWS, values.ravel(), is_gram

    def _rotate(self, groups: Array, size: int, lengths: Array) -> None:
        """Replace these groups' Gram matrices by their axes, where nothing else in a group has a direction."""
        places = self._blocks[EDGE, groups, None] + np.arange(size)
        lower, upper, _, weight, ridge, *_ = (part[:, self.columns[places]] for part in self._all.costs)
        # A far shorter column would drown in the others' rounding, and a constant one would lose its exact 0.
        plain = lengths[places].max(axis=1) < 300 * lengths[places].min(axis=1)
        for holds in (np.isinf(lower), np.isinf(upper), weight == 0, ridge == ridge[:, :, :1]):
            plain &= holds.all(axis=(0, 2))
        entries = self._blocks[PLACE, groups[plain], None] + np.arange(size * size)
        values, axes = np.linalg.eigh(self._grams[entries].reshape(-1, size, size))
        self._grams[entries] = axes.transpose(0, 2, 1).reshape(entries.shape)
        self._table[STIFFNESS, places[plain]] = np.maximum(values, 1e-9 * values[:, -1:] + 1e-200)
        self._blocks[ROTATED, groups[plain]] = 1

    def descend(self, members: Array, points: Array, gradients: Array, goals: Array, sweeps: int, clock: Clock) -> int:
        """Change `points` as `method.descend` does, and return the most sweeps that a member took."""
        reached, slopes = points.take(self.columns, axis=1), gradients.take(self.columns, axis=1)
        unit = max(np.abs(slopes / self._lengths).max(initial=0), np.abs(reached * self._lengths).max(initial=0)) or 1.0
        self._table[PUSH], self._table[PULL] = self._lengths / unit, self._lengths * unit
        own = (self._matrix, self.columns, self._table, self._blocks, self._grams, self._all.costs, self._all.radii)
        of_sweep = self.entries * (1 if len(self._matrix[1]) else 0.1) + 20 * len(self.columns) + 100
        effort = of_sweep * (1 + len(members)) / 2  # for each sweep of the slowest member; the others take about half
        sweeps = min(sweeps, max(int(clock.effort / effort), 0) + 1)
        solve = partial(descend, *own, members, slopes, reached, goals, sweeps, clock.stop, self._scratch)
        taken = clock.run(solve, quick=self.entries * len(members) < _QUICK)
        clock.spend(KERNEL_CALL + taken * effort)
        points[-len(members) :, self.columns] = reached[-len(members) :]
        return taken
