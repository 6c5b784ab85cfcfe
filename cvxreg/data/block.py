"""Rows of a dense matrix less a centre, used where they lie, whatever their layout and precision."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.lib.stride_tricks import as_strided

from cvxreg.data import kernels
from cvxreg.runtime.arrays import Array

_ALL = np.zeros(0, dtype=np.uintp)


class Block:
    """It multiplies like the float64 matrix `values − centre`, by one vector at a time."""

    __array_ufunc__ = None  # so that `vector @ block` comes here

    def __init__(self, values: Array, centre: Array) -> None:
        self.shape, self._by_column = values.shape, abs(values.strides[0]) < abs(values.strides[1])
        lines = values.T if self._by_column else values
        readable = lines.dtype in (np.float64, np.float32) and lines.flags.aligned
        if not (readable and lines.strides[0] >= lines.strides[1] == lines.itemsize):
            lines = np.array(lines, dtype=np.float64, order="C")
        lead, zeros = lines.strides[0] // lines.itemsize, np.zeros(len(values))
        memory = as_strided(lines, ((len(lines) - 1) * lead + lines.shape[1],), (lines.itemsize,), writeable=False)
        self._lines = (memory, lead, centre, zeros) if self._by_column else (memory, lead, zeros, centre)

    def _product(self, vector: Array, along_lines: bool, length: int) -> Array:
        result = np.zeros(length)
        multiply = kernels.dot_lines if along_lines else kernels.add_lines
        multiply(*self._lines, np.require(vector.ravel(), requirements="CW"), result)
        return result

    def __matmul__(self, column: Array) -> Array:
        return self._product(column, not self._by_column, self.shape[0])[:, None]

    def __rmatmul__(self, row: Array) -> Array:
        return self._product(row, self._by_column, self.shape[1])[None]

    def sums(self, weights: Array, response: Array) -> Array:
        """Each column's `Σ s·x`, `Σ s·x·y` and `Σ s·x²`."""
        sums = np.zeros((3, self.shape[1]))
        kernels.column_sums(*self._lines, self._by_column, weights, np.require(response, requirements="CW"), sums)
        return sums

    def written_out(self, columns: Array | None, row_scales: Array, column_scales: Array, dtype: Any) -> Array:
        """Some columns, or all, scaled both ways, in the layout that the matrix has.

        Scales beyond the last column add columns that are left for the caller to fill.
        """
        if self._by_column:
            lines = np.arange(self.shape[1]) if columns is None else columns
            picks = lines, _ALL, column_scales, row_scales
        else:
            entries = _ALL if columns is None else columns.astype(np.uintp)
            picks = np.arange(self.shape[0]), entries, row_scales, column_scales
        result = np.empty((len(picks[2]), len(picks[3])), dtype)
        if result.size:
            kernels.write_lines(*self._lines, *picks, result)
        return result.T if self._by_column else result
