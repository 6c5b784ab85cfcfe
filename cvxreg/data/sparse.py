"""A sparse matrix. It is never made dense: centring is a rank-one correction to each product."""

from __future__ import annotations

from typing import Any, Self

import numpy as np
from scipy import sparse

from cvxreg.data.absorbed import absorbed_factor
from cvxreg.data.dependence import confirmed
from cvxreg.data.design import Setup, Sweep
from cvxreg.data.factor import Factor
from cvxreg.data.inputs import Rows
from cvxreg.data.sparse_gram import sparse_gram
from cvxreg.data.stored import Stored
from cvxreg.language.loss import Loss
from cvxreg.runtime.arrays import BLOCK, SMALL_MATRIX, Array, of_members
from cvxreg.runtime.caching import cached_property
from cvxreg.runtime.threads import even_spans, shared_out

_FEW = 300  # columns, whose dense factor costs about as much as setting up any other


def _for_products(values: Any) -> Any:
    """A small matrix is left to SciPy, which needs no compiling."""
    if values.nnz <= 2 * BLOCK:
        return values
    from cvxreg.data.sparse_block import SparseBlock

    return SparseBlock(values)


class Sparse(Stored):
    sparse = True

    def __init__(self, rows: Rows, setup: Setup) -> None:
        super().__init__(rows, setup)
        self._quick: dict[object, Any] = {}  # the last answers of `quick_factor`, shared with copies for other targets
        values = sparse.csc_array(self.table.values, dtype=np.float64)
        if not values.has_canonical_format:
            values = values.copy()
            values.sum_duplicates()
        weights = self.row_weights
        with np.errstate(over="ignore", invalid="ignore"):
            block = _for_products(values)
            if block is values:
                mean, cross, squares = weights @ values, None, weights @ values.power(2)
            else:
                plain, cross, squares = block.sums(self.weights, self.response[0])
                mean, squares = (part / (self.n if self.weights is None else 1) for part in (plain, squares))
            variance = squares - mean**2
            # A column whose mean dwarfs its spread is nearly full, so centring it outright adds little.
            offset = np.flatnonzero(mean**2 > 16 * variance)
            rest = mean.copy()
            if offset.size:
                full = values[:, offset].toarray()
                first = full[weights.argmax()]
                mean[offset] = first + weights @ (full - first)
                full -= mean[offset]
                variance[offset], rest[offset] = weights @ full**2, 0
                if setup.centred:
                    others = np.setdiff1d(np.arange(self.p), offset)
                    both = sparse.hstack([values[:, others], sparse.csc_array(full)], format="csc")
                    values = both[:, np.argsort(np.concatenate([others, offset]))]
            self._set_statistics(mean, variance, lambda columns: abs(values[:, columns]).T @ (weights > 0) > 0)
        self._multiplied = _for_products(values) if offset.size else block
        self._values, self._rest = values, rest if setup.centred else None
        if cross is not None and len(self.response) == 1 and not offset.size:
            self.pull = self._join(cross[None], self.average(self.response) * (self.n if self.weights is None else 1))

    @property
    def fill(self) -> float:
        """The share of the entries that are stored."""
        return self._values.nnz / (self.n * self.p)

    def _block(self, rows: slice) -> Any:
        return self._multiplied

    def _spans(self, points: int = 1) -> list[slice]:
        return [slice(None)]

    def _groups(self, points: Array) -> list[slice]:
        """Of the points. SciPy's product is quickest for about ten at once, and threads can share the groups."""
        return even_spans(len(points), 6 if len(points) <= 12 else 12) if self._values.nnz > BLOCK else [slice(None)]

    def curved(self, points: Array) -> Array:
        return np.concatenate(shared_out(lambda group: Stored.curved(self, points[group]), self._groups(points)))

    def _swept(self, points: Array, response: Array, slopes: Array | None, loss: Loss) -> Sweep:
        def work(group: slice) -> Sweep:
            own = None if slopes is None else slopes[group]
            return Stored._swept(self, points[group], of_members(response, group), own, loss)

        return Sweep(*map(np.concatenate, zip(*shared_out(work, self._groups(points)))))

    @cached_property
    def lean(self) -> Array:
        return np.zeros(self.m) if self._rest is None else np.append(self._rest, 0.0)

    @cached_property
    def swept_size(self) -> Array:
        return np.hypot(self.size, self.lean)

    @property
    def stored(self) -> tuple[Array, Array, Array]:
        """The compressed columns of `Z + lean`, but for the ones. A column whose `size` is 0 may still have entries."""
        return self._values.indptr, self._values.indices, self._values.data

    def _compressed(self, columns: Array | None) -> Any:
        """Some columns of `Z + lean`, or all."""
        inside = slice(None) if columns is None else columns[columns < self.p]
        values = self._values if columns is None else self._values[:, inside]
        if self._flat.size and np.diff(values.indptr)[self.sd[inside] == 0].any():
            values = sparse.csc_array(values * (self.sd[inside] > 0))
        if self._ones and (columns is None or values.shape[1] < len(columns)):
            values = sparse.hstack([values, sparse.csc_array(np.ones((self.n, 1)))], format="csc")
            if columns is not None and columns[-1] != self.p:
                values = values[:, np.argsort(np.argsort(columns == self.p, kind="stable"))]
        return values

    @cached_property
    def by_column(self) -> Any:
        """`Z + lean`, with its column of ones, in compressed columns."""
        return self._compressed(None)

    @cached_property
    def _by_row(self) -> Any:
        return self.by_column.tocsr()

    def matrix(self, rows: Array | slice = slice(None)) -> Any:
        return self._by_row[rows]

    def compact_matrix(self, rows: Array | slice = slice(None)) -> Any:
        if self.n * self.m >= SMALL_MATRIX:
            return self.matrix(rows)
        values = self._values.toarray()[rows]  # not by way of `by_column`, whose SciPy calls would be most of the time
        values[:, self._flat] = 0
        return np.column_stack([values, np.ones((len(values), self.m - self.p))])

    def weighted(self, columns: Array | None, rows: slice = slice(None)) -> Array:
        chosen = slice(None) if columns is None else columns
        block = self.by_column[:, chosen] if rows == slice(None) else self._by_row[rows][:, chosen]
        return (block.toarray() - self.lean[chosen]) * np.sqrt(self.row_weights[rows, None])

    def _gram_of(self, columns: Array | None) -> Array:
        lean = self.lean if columns is None else self.lean[columns]
        return sparse_gram(self._compressed(columns), self.row_weights, lean)

    def _row_gram_of(self, scales: Array) -> Array:
        values, lean, roots = self._compressed(np.arange(self.p)), self.lean[: self.p], np.sqrt(self.row_weights)
        gram, across = sparse_gram(values.T, scales**-2.0), (values @ (pull := lean / scales**2)) - lean @ pull / 2
        gram -= across
        gram -= across[:, None]
        gram *= roots
        gram *= roots[:, None]
        return gram

    @property
    def row_products(self) -> float:
        """The multiplications in `row_gram`."""
        return float(np.sum(np.diff(self._values.indptr) ** 2.0)) / 2

    def quick_factor(self, columns: Array | None = None, ridge: Array | None = None) -> Factor | None:
        columns = np.arange(self.m) if columns is None else columns
        ridge = np.zeros(len(columns)) if ridge is None else ridge
        key = columns.tobytes(), ridge.tobytes()
        if (factor := self._quick.get(key, False)) is False:
            if len(self._quick) > 2:
                self._quick.clear()
            factor = self._quick[key] = self._absorbing(columns, ridge)
        return factor

    def curvature(self, loss: Loss, point: Array, damping: float) -> Self:
        other = super().curvature(loss, point, damping)
        other._quick = {}  # which holds for these weights only
        return other

    def _absorbing(self, columns: Array, ridge: Array) -> Factor | None:
        size, lean = np.sqrt(self.size[columns] ** 2 + ridge), self.lean[columns]
        if not _FEW < np.count_nonzero(size) <= self.n + np.count_nonzero(ridge):
            return None
        if lean.any() and (columns[-1] != self.p or ridge[-1]):
            return None
        factor = absorbed_factor(self._compressed(columns), self.row_weights, lean, size, ridge)
        return factor and confirmed(factor, self, columns, ridge)
