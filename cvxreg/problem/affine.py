"""Affine maps of a point, `z = A·x + offset`. Batches of points and of `z` are rows of a matrix."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from cvxreg.runtime.arrays import SMALL_MATRIX, Array
from cvxreg.runtime.caching import cached_property


@dataclass(frozen=True, eq=False)
class Affine:
    """The entries of `A`, by row and then by column. It is *unit* if row i is just `values[i]·x[columns[i]]`."""

    rows: Array
    columns: Array
    values: Array
    offset: Array
    width: int
    unit: bool

    def __len__(self) -> int:
        return len(self.offset)

    @cached_property
    def csr(self) -> Any:
        starts = np.append(0, np.cumsum(np.bincount(self.rows, minlength=len(self))))
        return sparse.csr_array((self.values, self.columns, starts), shape=(len(self), self.width), copy=True)

    @cached_property
    def dense(self) -> Array:
        matrix = np.zeros((len(self), self.width))
        matrix[self.rows, self.columns] = self.values
        return matrix

    @cached_property
    def matrix(self) -> Any:
        """Whichever of `dense` and `csr` multiplies faster."""
        return self.dense if len(self) * self.width < max(SMALL_MATRIX, 4 * len(self.values)) else self.csr

    @cached_property
    def _transposed(self) -> Any:
        return self.matrix.T

    @cached_property
    def _absolute(self) -> Any:
        return abs(self.matrix)

    @cached_property
    def span(self) -> Array | slice:
        """The columns of a unit map, as a slice where they are consecutive."""
        first = int(self.columns[0]) if len(self) else 0
        consecutive = (self.columns == np.arange(first, first + len(self))).all()
        return slice(first, first + len(self)) if consecutive else self.columns

    @cached_property
    def distinct(self) -> bool:
        """Whether it is unit and takes no column twice."""
        return self.unit and (isinstance(self.span, slice) or np.bincount(self.columns).max() == 1)

    @cached_property
    def shifted(self) -> bool:
        return bool(self.offset.any())

    @cached_property
    def _plain(self) -> bool:
        return self.unit and bool((self.values == 1).all())

    def linear(self, points: Array) -> Array:
        if not self.unit:
            return (self.matrix @ points.T).T
        return points[:, self.span] if self._plain else points[:, self.span] * self.values

    def __call__(self, points: Array) -> Array:
        return self.linear(points) + self.offset if self.shifted else self.linear(points)

    def magnitude(self, points: Array) -> Array:
        """`|A|·|x|`."""
        return np.abs(self.linear(points)) if self.unit else (self._absolute @ np.abs(points).T).T

    def add_adjoint(self, vectors: Array, into: Array, *, absolute: bool = False) -> None:
        """`into += A'·v`, or `|A|'·|v|`."""
        if self.distinct:
            product = vectors if self._plain else vectors * self.values
            into[:, self.span] += np.abs(product) if absolute else product
        else:
            into += (self._absolute.T @ np.abs(vectors).T if absolute else self._transposed @ vectors.T).T

    def row_maximum(self, per_entry: Array) -> Array:
        """The largest, in each row, of one non-negative value per entry."""
        result = np.zeros(len(self))
        np.maximum.at(result, self.rows, per_entry)
        return result

    def take(self, keep: Array) -> Affine:
        """The rows where `keep` is true."""
        kept = keep[self.rows]
        rows = (np.cumsum(keep) - 1)[self.rows[kept]]
        return Affine(rows, self.columns[kept], self.values[kept], self.offset[keep], self.width, self.unit)

    def with_column(self, column: int, value: float) -> Affine:
        """With this entry in each row, in a column after all the others."""
        every = np.arange(len(self))
        ends = np.searchsorted(self.rows, every, side="right")
        rows, columns = np.insert(self.rows, ends, every), np.insert(self.columns, ends, column)
        return Affine(rows, columns, np.insert(self.values, ends, value), self.offset, column + 1, False)

    @staticmethod
    def of_sparse(matrix: Any) -> Affine:
        """From compressed rows whose columns are sorted."""
        (count, width), lengths = matrix.shape, np.diff(matrix.indptr)
        return Affine(np.arange(count).repeat(lengths), matrix.indices, matrix.data, np.zeros(count), width, False)

    @staticmethod
    def picking(columns: Array, width: int) -> Affine:
        count = len(columns)
        return Affine(np.arange(count), columns, np.ones(count), np.zeros(count), width, True)

    @staticmethod
    def stack(maps: list[Affine], width: int, unit: bool) -> Affine:
        if len(maps) == 1 and maps[0].unit == unit:
            return maps[0]
        if not maps:
            return Affine(_NO_INDEX, _NO_INDEX, _NO_VALUES, _NO_VALUES, width, unit)
        starts = np.cumsum([0] + [len(part) for part in maps])
        return Affine(
            np.concatenate([part.rows + start for part, start in zip(maps, starts)]),
            np.concatenate([part.columns for part in maps]),
            np.concatenate([part.values for part in maps]),
            np.concatenate([part.offset for part in maps]),
            width,
            unit,
        )


_NO_INDEX, _NO_VALUES = np.zeros(0, dtype=np.intp), np.zeros(0)
