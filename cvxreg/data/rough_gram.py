"""The Gram matrix of some columns, each scaled to unit length, in single precision, which takes half the time."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy.linalg import lapack

from cvxreg.data.turned_columns import Reader
from cvxreg.runtime.arrays import BLOCK, Array, places_in, submatrix
from cvxreg.runtime.threads import even_spans, summed

ERROR = 1e-5  # allowed in each entry; dummies and nearly parallel columns err by up to about 4e-6
_MOST_KEPT = 2**24  # entries of the columns
_SHARED = 3e7  # multiplications that are worth another thread


@dataclass(frozen=True)
class RoughGram:
    """It keeps the columns, unless they are many, so that more can be added at the cost of their own products."""

    columns: Array
    gram: Array
    blocks: list[slice]  # of rows
    kept: dict[int, list[Array]] | None  # by each block's first row: its columns, in the pieces that they came in

    @staticmethod
    def empty(height: int, expected: int) -> RoughGram:
        """For about `expected` columns. Blocks are short, which bounds the rounding of their sums."""
        length = max(min(2 * BLOCK // expected, 4096), 2 * expected, 1024)
        blocks = even_spans(height, min(length, height - 1) if height > 900 else height)
        kept: dict[int, list[Array]] = {rows.start: [] for rows in blocks}
        return RoughGram(np.zeros(0, np.intp), np.zeros((0, 0), np.float32), blocks, kept)

    def of(self, columns: Array, width: int) -> Array | None:
        """Their Gram matrix, which the caller must not change, if they are all here."""
        if np.array_equal(columns, self.columns):
            return self.gram
        places = places_in(self.columns, columns, width)
        return submatrix(self.gram, places) if places.min() >= 0 else None

    def with_more(self, new: Array, read: Reader, width: int) -> RoughGram:
        old, known, count = self.kept, len(self.columns), len(self.columns) + len(new)
        assert old is not None
        height = self.blocks[-1].stop
        kept = dict[int, list[Array]]() if count < width and count * height <= _MOST_KEPT else None

        def products(rows: slice) -> tuple[Array, ...]:
            pieces = [*old[rows.start], fresh := read(new, rows)]
            if kept is not None:
                kept[rows.start] = pieces
            return tuple(fresh.T @ piece for piece in pieces)

        *across, gram = summed(products, self.blocks, alone=height * count * len(new) < _SHARED)
        if across:
            corner, gram = gram, np.empty((count, count), np.float32)
            np.concatenate([*across, corner], axis=1, out=gram[known:])
            gram[:known, :known], gram[:known, known:] = self.gram, gram[known:, :known].T
        return RoughGram(np.concatenate([self.columns, new]), gram, self.blocks, kept)


def exceeds(matrix: Array, diagonal: Array) -> bool:
    """Whether a symmetric matrix less this diagonal is positive definite."""
    lowered, factor = matrix.copy(), lapack.spotrf if matrix.dtype == np.float32 else lapack.dpotrf
    lowered.flat[:: len(matrix) + 1] -= diagonal
    return factor(lowered.T, lower=True, clean=False, overwrite_a=True)[1] == 0


def nearly_dependent(gram: Array) -> Array:
    """The columns that a pivoted Cholesky factor leaves out, as the others all but explain them."""
    _, order, rank, _ = lapack.spstrf(gram.T, tol=10 * ERROR, lower=True)
    return order[rank:] - 1
