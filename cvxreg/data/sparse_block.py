"""A large matrix of compressed columns, whose products with one vector skip zeros and use the threads."""

from __future__ import annotations

from itertools import pairwise
from typing import Any

import numpy as np

from cvxreg.data.sparse_kernel import add_columns, column_sums, dot_columns
from cvxreg.runtime.arrays import Array, for_kernel, times
from cvxreg.runtime.threads import shared_out

_PIECES = 4
_SHORT = 15  # entries that take as long as starting on a column does


class SparseBlock:
    __array_ufunc__ = None  # so that `vectors @ block` comes here

    def __init__(self, values: Any) -> None:
        self._values, effort = values, values.indptr + _SHORT * np.arange(len(values.indptr))
        self._pieces = list(pairwise([0, *np.searchsorted(effort, np.linspace(0, effort[-1], _PIECES + 1)[1:])]))

    def times(self, coef: Array, by_column: bool) -> Array:
        """As `runtime.arrays.times`."""
        values = self._values
        if len(coef) > 1:
            used = np.flatnonzero(coef.any(axis=0))
            if np.diff(values.indptr)[used].sum() * (1 + 2 / len(coef)) < values.nnz:  # a copy is like two products
                values, coef = values[:, used], coef[:, used]
            return times(values, coef, by_column)
        result = np.zeros((1, values.shape[0]))
        add_columns(values.indptr, values.indices, values.data, for_kernel(coef[0]), result[0])
        return result

    def __rmatmul__(self, vectors: Array) -> Array:
        if len(vectors) > 1:
            return vectors @ self._values
        return self._by_column(dot_columns, np.empty(self._values.shape[1]), vectors[0])[None]

    def sums(self, weights: Array | None, response: Array) -> Array:
        """Each column's `Σ s·x`, `Σ s·x·y` and `Σ s·x²`. Without `weights`, s is 1."""
        result = np.empty((self._values.shape[1], 3))
        return self._by_column(column_sums, result, np.zeros(0) if weights is None else weights, response).T

    def _by_column(self, kernel: Any, result: Array, *vectors: Array) -> Array:
        values, vectors = self._values, tuple(map(for_kernel, vectors))

        def work(ends: tuple[int, int]) -> None:
            kernel(values.indptr[ends[0] :], values.indices, values.data, *vectors, result[slice(*ends)])

        shared_out(work, self._pieces)
        return result
