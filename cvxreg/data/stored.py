"""What dense and sparse designs share: every product is a sum over blocks of rows."""

from __future__ import annotations

import copy
from abc import abstractmethod
from collections.abc import Callable
from operator import is_
from typing import Any, Self

import numpy as np
from scipy import sparse

from cvxreg.data.columns import Columns
from cvxreg.data.dependence import confirmed
from cvxreg.data.design import LARGEST, SMALLEST, Design, Setup, Sweep, out_of_range, row_curvature
from cvxreg.data.exact import exact_sum
from cvxreg.data.factor import Factor, triangle_of
from cvxreg.data.inputs import Rows, Table, require_finite
from cvxreg.data.kept_sweeps import KeptSweeps
from cvxreg.data.squares import square
from cvxreg.language.loss import Loss
from cvxreg.runtime.arrays import BLOCK, Array, places_in, submatrix, times
from cvxreg.runtime.limits import require_memory
from cvxreg.runtime.threads import shared_out, spans, summed, tasks_of

_GRAM_IS_QUICK = 500  # columns, among which a search for dummies could cost as much as it saved
_QR_IS_QUICK = 1e7  # rows × columns²


class Stored(Design):
    """Subclasses give `_block`, whose columns are those of Z but for `_rest` and the column of ones."""

    _rest: Array | None = None
    _ones: bool
    _flat: Array  # columns that are constant to rounding, and so count as zero once centred
    _gram: Array | None = None
    _part: tuple[Array, Array] | None = None  # some columns, and their Gram matrix
    _of_rows: tuple[Array, Array] | None = None  # some scales, and their `row_gram`
    _factor: Factor | None = None
    _kept = KeptSweeps()

    def __init__(self, rows: Rows, setup: Setup) -> None:
        assert rows.table is not None
        self.table, self.setup, self.n = rows.table, setup, rows.count
        self.columns, self.precision = rows.table.columns, rows.table.precision
        self.total_weight = float(self.n if rows.weights is None else rows.weights.sum())
        self.weights = None if rows.weights is None else rows.weights / self.total_weight
        self._ones = setup.intercept
        self._set_targets(rows.targets)

    @abstractmethod
    def _block(self, rows: slice) -> Any:
        """Float64 rows: an array, a sparse matrix or a `Block`."""

    @abstractmethod
    def _spans(self, points: int = 1) -> list[slice]:
        """The blocks of rows for a product with so many points."""

    @abstractmethod
    def _gram_of(self, columns: Array | None) -> Array: ...

    @abstractmethod
    def weighted(self, columns: Array | None, rows: slice = slice(None)) -> Array:
        """Some columns and rows of `√S·Z`, dense."""

    def _set_statistics(self, mean: Array, variance: Array, varies: Callable[[Array], Array]) -> None:
        """Take the columns' moments. The same sums reveal NaN and infinity, at no further cost."""
        if not (variance + np.abs(mean)).max() < LARGEST:
            require_finite(self.table)
            if (large := np.flatnonzero(~((variance < LARGEST**2) & (np.abs(mean) < LARGEST)))).size:
                raise out_of_range(f"Column {self.columns.name(large[0])!r}")
        self.mean, self.sd = mean, np.sqrt(np.maximum(variance, 0))
        flat = np.flatnonzero(self.sd <= 2 * self.precision * np.abs(mean) + SMALLEST)
        if flat.size:
            tiny = flat[np.abs(mean[flat]) < SMALLEST]
            if tiny.size and (tiny := tiny[varies(tiny)]).size:
                raise out_of_range(f"Column {self.columns.name(tiny[0])!r}")
            self.sd[flat] = 0
        self._flat = flat if self.setup.centred else flat[:0]

    @classmethod
    def plain(cls, values: Any, targets: Array | None = None) -> Self:
        """A matrix as it stands, with no intercept, for squared loss."""
        table = Table(values, Columns(values.shape[1]), np.zeros(values.shape[1]))
        targets = np.zeros((1, values.shape[0])) if targets is None else targets
        return cls(Rows(table, targets, None), Setup(Loss(), intercept=False, centred=False))

    def on_columns(self, columns: Array) -> Self:
        """The same rows and targets, with these columns of X alone."""
        values = self.table.values.tocsc()[:, columns] if self.sparse else self.table.values[:, columns]
        table = Table(values, Columns(len(columns)), self.precision[columns])
        return type(self)(Rows(table, self.targets, self.weights), self.setup)

    def _split(self, points: Array) -> tuple[Array, Array | float]:
        """What multiplies a block, and the constant that goes with it."""
        coef, constant = (points[:, :-1], points[:, -1:]) if self._ones else (points, 0.0)
        return coef, constant if self._rest is None else constant - coef @ self._rest[:, None]

    def _join(self, products: Array, sums: Array, sign: float = 1.0) -> Array:
        """The adjoint of `_split`, times `sign`."""
        result, factor = np.empty((len(products), self.m)), sign / self.n if self.weights is None else sign
        for members in spans(len(products), BLOCK // self.m + 1):  # a cache-sized piece at a time
            part = products[members] if self._rest is None else products[members] - sums[members, None] * self._rest
            np.multiply(part, factor, out=result[members, : products.shape[1]])
        if self._ones:
            result[:, -1] = factor * sums
        if self._flat.size:
            result[:, self._flat] = 0
        return result

    def _multiplier(self, points: Array) -> Callable[[Any], Array]:
        """A function from a block to its fitted values, laid out as the targets are."""
        coef, constant = self._split(points)
        by_column = self.sparse or (len(self.response) > 1 and self.response.strides[0] < self.response.strides[1])

        def multiply(block: Any) -> Array:
            fitted = block.times(coef, by_column) if hasattr(block, "times") else times(block, coef, by_column)
            if self._ones:
                fitted += constant
            return fitted

        return multiply

    def fitted(self, points: Array) -> Array:
        multiply, result = self._multiplier(points), np.empty((len(points), self.n))

        def work(rows: slice) -> tuple[()]:
            result[:, rows] = multiply(self._block(rows))
            return ()

        summed(work, self._spans(len(points)))
        return result

    def _back(self, vectors: Array, block: Any, rows: slice) -> tuple[Array, Array]:
        """A block's share of `Z'S·u`, in the two parts that `_join` takes. Equal weights are left to `_join`."""
        weighted = vectors if self.weights is None else vectors * self.weights[rows]
        sums = weighted.sum(axis=1) if self._ones else np.zeros(len(vectors))
        by_column = isinstance(block, np.ndarray) and weighted.strides[0] < weighted.strides[1]
        return (block.T @ weighted.T).T if by_column else weighted @ block, sums

    def adjoint(self, vectors: Array) -> Array:
        def work(rows: slice) -> tuple[Array, Array]:
            return self._back(vectors[:, rows], self._block(rows), rows)

        return self._join(*summed(work, self._spans(len(vectors))))

    def _fuses(self, points: Array) -> bool:
        """Whether each block can multiply these points, and then the slopes, while a row is in cache."""
        return False

    def curved(self, points: Array) -> Array:
        if self._fuses(points):
            return self._swept(points, np.zeros((1, self.n)), None, Loss()).gradient
        multiply = self._multiplier(points)

        def work(rows: slice) -> tuple[Array, Array]:
            block = self._block(rows)
            return self._back(multiply(block), block, rows)

        return self._join(*summed(work, self._spans(len(points))))

    def sweep(self, points: Array, *, slopes: Array | None = None, loss: Loss | None = None) -> Sweep:
        return self._kept_or_swept(points, slopes, loss or self.setup.loss, False)

    def gathered_sweep(self, points: Array) -> Sweep:
        return self._kept_or_swept(points, None, self.setup.loss, True)

    def _kept_or_swept(self, points: Array, slopes: Array | None, loss: Loss, gather: bool) -> Sweep:
        checked_by_gram = self.has_gram and loss.quadratic  # so only the certificate makes a pass
        if slopes is not None or len(self.response) > 1 or checked_by_gram:
            return self._swept(points, self.response, slopes, loss)
        kept, given = self._kept, (self.response, self.weights, loss)
        if not (kept.given and all(map(is_, kept.given, given))):
            kept = self._kept = KeptSweeps(given)
        return kept.at(points, lambda missing: self._swept(missing, self.response, None, loss), gather)

    def _swept(self, points: Array, response: Array, slopes: Array | None, loss: Loss) -> Sweep:
        multiply, fuses = self._multiplier(points), self._fuses(points) and slopes is None and loss.width > 0

        def work(rows: slice) -> tuple[Array, ...]:
            block, weights = self._block(rows), None if self.weights is None else self.weights[rows]
            if fuses:
                return block.swept(*self._split(points), response[0, rows], weights, loss)
            residual = multiply(block)
            np.subtract(response[:, rows], residual, out=residual)
            slope = loss.slope(residual) if slopes is None else slopes[:, rows]
            weighted = slope if weights is None else slope * weights
            square = np.einsum("kn,kn->k", weighted, slope)
            if slope is residual:
                value = square / 2
            elif slopes is None:  # loss(r) = u·r − width·u²/2 at its own slope u
                value = np.einsum("kn,kn->k", weighted, residual) - loss.width / 2 * square
            else:
                value = loss.value(residual) @ (np.ones(residual.shape[1]) if weights is None else weights)
            return value, square, *self._back(slope, block, rows)

        value, square, products, sums = summed(work, self._spans(len(points)))
        count = self.n if self.weights is None else 1
        return Sweep(value / count, self._join(products, sums, -1.0), np.sqrt(square / count))

    def precise_sweep(self, points: Array, *, slopes: Array | None = None) -> Sweep | None:
        found = [self._precise(point, k if len(self.level) > 1 else 0, slopes, k) for k, point in enumerate(points)]
        return Sweep(*map(np.array, zip(*found)))

    def _precise(self, point: Array, target: int, slopes: Array | None, member: int) -> tuple[float, Array, float]:
        """From X and y as given, so that not even the rounding of the centring enters."""
        from cvxreg.data.compensated import add_product

        loss, coef = self.setup.loss, point[: self.p]
        constant = exact_sum(self.shift, coef, -self.level[target], *-point[self.p :])
        minus_point = np.append(-coef, constant[0])
        weights = np.ones(self.n) if self.weights is None else self.weights
        high, low = np.zeros((2, self.p + 1))
        value = square = 0.0
        for rows in [slice(None)] if self.sparse else spans(self.n, max(BLOCK // self.m, 1)):
            matrix = _compressed_with_ones(self.table.values if self.sparse else self.table.values[rows])
            residual, tail = self.targets[target, rows].copy(), np.full(len(matrix[0]) - 1, constant[1])
            add_product(*matrix, minus_point, residual, tail, False)
            rounded = residual + tail
            slope = loss.slope(rounded) if slopes is None else slopes[member, rows]
            add_product(*matrix, -weights[rows] * slope, high, low, True)
            if loss.quadratic:
                add_product(*matrix, -weights[rows] * ((residual - rounded) + tail), high, low, True)
            value += float(weights[rows] @ loss.value(rounded))
            square += float(weights[rows] @ slope**2)
        # Centre the gradient, X'u − shift·Σu, before it is rounded.
        one_row = np.array([0, self.p]), np.arange(self.p), -self.shift
        for part in (high[-1], low[-1]):
            add_product(*one_row, np.array([part]), high, low, True)
        total = self.n if self.weights is None else 1.0
        gradient = (high + low)[: self.m] / total
        gradient[self._flat] = 0
        return value / total, gradient, (square / total) ** 0.5

    @property
    def has_gram(self) -> bool:
        return self._gram is not None

    def gram(self, columns: Array | None = None) -> Array:
        if self._gram is None:
            if columns is not None and 3 * len(columns) < 2 * self.m:
                return self._part_of_gram(columns)
            require_memory(4 * self.m**2, f"The Gram matrix of {self.p:,} columns", "Use fewer, or an l1 penalty.")
            self._gram = self._gram_of(None)
        return self._gram if columns is None else submatrix(self._gram, columns)

    def _has_part(self, columns: Array) -> bool:
        return self._part is not None and places_in(self._part[0], columns, self.m).min(initial=0) >= 0

    def _part_of_gram(self, columns: Array) -> Array:
        """The last part is kept: the checks on an answer ask for columns that its engine has just used."""
        known, gram = self._part or (columns[:0], np.zeros((0, 0)))
        if (places := places_in(known, columns, self.m)).min(initial=0) >= 0:
            return submatrix(gram, places)
        self._part = columns.copy(), (gram := self._gram_of(columns))
        return gram

    def row_gram(self, scales: Array) -> Array:
        """The products of the rows of `√S·Z`, without the intercept and with its columns over `scales`.

        The last one is kept, and the caller must not change it.
        """
        if self._of_rows is None or not np.allclose(self._of_rows[0], scales, rtol=1e-14, atol=0):
            self._of_rows = scales, self._row_gram_of(scales)
        return self._of_rows[1]

    def _row_gram_of(self, scales: Array) -> Array:
        block = self.weighted(None)[:, : self.p]
        return square((block if (scales == 1).all() else np.divide(block, scales, out=block)).T)

    def factor(self, columns: Array | None = None) -> Factor:
        if columns is not None and len(columns) < self.m:
            return self._factor_of(columns)
        if self._factor is None:
            self._factor = self._factor_of(None)
        return self._factor

    def _factor_of(self, columns: Array | None) -> Factor:
        noise = self.noise if columns is None else self.noise[columns]
        if len(noise) > _GRAM_IS_QUICK and (factor := self.quick_factor(columns)):
            return factor
        if len(noise) <= self.n and (factor := self._from_gram(columns)):
            return factor
        require_memory(4 * min(self.n, len(noise)) * len(noise), "A factor of X", "Use fewer columns, or a penalty.")
        return Factor.of_rows(self.triangle(lambda rows: self.weighted(columns, rows), len(noise)), noise)

    def _from_gram(self, columns: Array | None) -> Factor | None:
        gram, columns = self.gram(columns), np.arange(self.m) if columns is None else columns
        if (factor := Factor.of_gram(gram, self.noise[columns])) or self.n * len(columns) ** 2 < _QR_IS_QUICK:
            return factor
        factor = Factor.by_pivots(gram, self.size[columns])
        few = self.sparse or 3 * np.count_nonzero(self.size[columns[factor.dependent]]) * self.m < len(columns) ** 2
        return confirmed(factor, self, columns, np.zeros(len(columns))) if few else None

    def triangle(self, block: Callable[[slice], Array], width: int) -> Array:
        """The R of a QR of all blocks of rows; the rows themselves if they are no more than the columns."""
        if self.n <= width:
            return block(slice(None))
        blocks = spans(self.n, max(BLOCK // width, 4 * width))
        return triangle_of(shared_out(lambda task: triangle_of(map(block, task)), tasks_of(blocks)))

    def curvature(self, loss: Loss, point: Array, damping: float) -> Self:
        other, residual = copy.copy(self), self.response[0] - self.fitted(point[None])[0]
        # Under full damping every row counts: then the model lies above the loss, and any step descends.
        thinning = 17 if damping < 1 and self.n > 400 * self.m and not self.sparse else 1
        other.weights = self.weigh(row_curvature(loss, residual, damping, thinning))
        other._gram = other._part = other._of_rows = other._factor = None
        for name in ("sample", "_rough", "_turned", "_independent"):
            other.__dict__.pop(name, None)
        return other


def _compressed_with_ones(values: Any) -> tuple[Array, Array, Array]:
    ones = np.ones((values.shape[0], 1))
    if sparse.issparse(values):
        matrix = sparse.hstack([values, ones], format="csr", dtype=np.float64)
        return matrix.indptr.astype(np.int64), matrix.indices.astype(np.int64), matrix.data
    rows, width = len(values), values.shape[1] + 1
    entries = np.hstack([values.astype(np.float64, copy=False), ones]).ravel()
    return np.arange(rows + 1) * width, np.tile(np.arange(width), rows), entries
