"""Rows of a dense matrix less a centre, used where they lie, whatever their layout and precision."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.lib.stride_tricks import as_strided

from cvxreg.data import kernels
from cvxreg.language.loss import Loss
from cvxreg.runtime.arrays import BLOCK, Array, for_kernel, is_column_major, times
from cvxreg.runtime.caching import cached_property
from cvxreg.runtime.threads import even_spans, shared_out

_ALL, _NO_WEIGHTS = np.zeros(0, dtype=np.uintp), np.zeros(0)


class Block:
    """It multiplies like the float64 matrix `values − centre`.

    One vector goes through a kernel. Several go through BLAS, on pieces of the columns that threads share.
    """

    __array_ufunc__ = None  # so that `vectors @ block` comes here

    def __init__(self, values: Array, centre: Array | None) -> None:
        self.shape, self.by_column = values.shape, is_column_major(values)
        lines = values.T if self.by_column else values
        if not Block.reads(values):
            lines = np.array(lines, dtype=np.float64, order="C")
        self._values, self._centre = lines.T if self.by_column else lines, centre
        self.as_it_is = self._values if centre is None and lines.dtype == np.float64 else None

    @staticmethod
    def reads(values: Array) -> bool:
        """Whether the kernels can read this matrix as it is. Any other is copied."""
        in_runs = min(values.strides) == values.itemsize
        return values.dtype in (np.float64, np.float32) and values.flags.aligned and in_runs

    @cached_property
    def _memory(self) -> tuple[Array, int]:
        lines = self._values.T if self.by_column else self._values
        lead = lines.strides[0] // lines.itemsize
        return as_strided(lines, ((len(lines) - 1) * lead + lines.shape[1],), (lines.itemsize,), writeable=False), lead

    def _oriented(self, of_rows: Any, of_columns: Any) -> tuple[Any, Any]:
        """What belongs to the lines, then what belongs to their entries."""
        return (of_columns, of_rows) if self.by_column else (of_rows, of_columns)

    def _centres(self, rows: int, columns: Array | None = None) -> tuple[Array, Array]:
        centre = np.zeros(self.shape[1]) if self._centre is None else self._centre
        return self._oriented(np.zeros(rows), centre if columns is None else centre[columns])

    @cached_property
    def lines(self) -> tuple[Any, ...]:
        """The first arguments of the kernels."""
        return *self._memory, *self._centres(self.shape[0])

    def _by_kernel(self, vector: Array, along_lines: bool, length: int) -> Array:
        result = np.zeros(length)
        multiply = kernels.dot_lines if along_lines else kernels.add_lines
        multiply(*self.lines, for_kernel(vector), result)
        return result[None]

    def _pieces(self) -> list[slice]:
        return even_spans(self.shape[1], max(BLOCK // self.shape[0] * (1 if self.as_it_is is None else 8), 512))

    def _piece(self, columns: slice) -> Array:
        if self._centre is None:
            return self._values[:, columns].astype(np.float64, copy=False)
        return np.subtract(self._values[:, columns], self._centre[columns], dtype=np.float64)

    def times(self, coef: Array, by_column: bool) -> Array:
        """As `runtime.arrays.times`. Unused columns are skipped where gathering the rest pays."""
        if self.shape[1] >= 1000:
            used = np.flatnonzero(coef.any(axis=0))
            if used.size * (3 if self.by_column else 16) < self.shape[1] * min(len(coef), 2 if self.by_column else 8):
                few = self.written_out(used, np.ones(self.shape[0]), np.ones(len(used)), np.float64)
                return times(few, coef.take(used, axis=1), by_column)
        if len(coef) == 1:
            return self._by_kernel(coef[0], not self.by_column, self.shape[0])
        first, *rest = shared_out(lambda part: times(self._piece(part), coef[:, part], by_column), self._pieces())
        return sum(rest, first)

    def __rmatmul__(self, vectors: Array) -> Array:
        if len(vectors) == 1:
            return self._by_kernel(vectors[0], self.by_column, self.shape[1])
        result = np.empty((len(vectors), self.shape[1]))
        shared_out(lambda part: np.matmul(vectors, self._piece(part), out=result[:, part]), self._pieces())
        return result

    def swept(self, coef: Array, constant: Any, targets: Array, weights: Array | None, loss: Loss) -> tuple[Array, ...]:
        """For row-major rows and one point: the weighted sums of the loss, its slope², slope × row, and slope."""
        memory, lead, _, centre = self.lines
        vectors = for_kernel(coef[0]), for_kernel(targets), _NO_WEIGHTS if weights is None else for_kernel(weights)
        shape, products = np.append(constant, (loss.low, loss.high, loss.width)), np.zeros((1, self.shape[1]))
        value, square, total = kernels.sweep_lines(memory, lead, centre, *vectors, shape, products[0])
        return np.array([value]), np.array([square]), products, np.array([total])

    def sums(self, weights: Array, response: Array) -> Array:
        """Each column's `Σ s·x`, `Σ s·x·y` and `Σ s·x²`."""
        sums = np.zeros((3, self.shape[1]))
        kernels.column_sums(*self.lines, self.by_column, weights, for_kernel(response), sums)
        return sums

    def written_out(
        self, columns: Array | None, row_scales: Array, column_scales: Array, dtype: Any, rows: Array | None = None
    ) -> Array:
        """Some columns and rows, or all, scaled both ways, in the layout that the matrix has.

        Scales beyond the last column add columns that are left for the caller to fill.
        """
        (lines, entries), (count, length) = self._oriented(rows, columns), self._oriented(*self.shape)
        picks = np.arange(count) if lines is None else lines, _ALL if entries is None else entries.astype(np.uintp)
        scales = self._oriented(row_scales, column_scales)
        result = np.empty((len(scales[0]), len(scales[1])), dtype)
        if result.size:
            kernels.write_lines(
                *self._memory, length, *picks, *self._centres(len(row_scales), columns), *scales, result
            )
        return result.T if self.by_column else result
