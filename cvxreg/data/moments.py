"""`Moments`: all that squared loss needs of any number of rows, in a (p+2) × (p+2) triangle."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse

from cvxreg.data.columns import Columns
from cvxreg.data.dense import Dense
from cvxreg.data.design import Setup
from cvxreg.data.factor import Factor, merged_triangle, triangle_of
from cvxreg.data.inputs import Rows, is_dask, require_finite
from cvxreg.data.sparse import Sparse
from cvxreg.errors import DataError
from cvxreg.language.loss import Loss
from cvxreg.runtime.arrays import Array, read_only

MOST_COLUMNS = 10_000
_QR_IS_CHEAP = 2e6  # rows × columns²
_WELL_CONDITIONED = 1e-5  # a Gram matrix with this least eigenvalue keeps 11 digits
_CENTRED = Setup(Loss(), intercept=True, centred=True)


@dataclass(frozen=True, eq=False, repr=False)
class Moments:
    """A summary of rows that gives exact squared-loss fits: pass it as `X`, with no `y`.

    It holds the triangle `R` with `R'R = A'SA`, for `A = [1, X − centre, y − centre]` and row weights `S`.
    Summaries add: `m1 + m2` summarises the rows of both. They are immutable and picklable.
    """

    columns: Columns
    precision: Array
    centre: Array
    triangle: Array
    rows: int
    counted: int  # the rows with a positive weight
    weighted: bool = False
    merges: int = 0

    @property
    def names(self) -> tuple[str, ...]:
        return self.columns.names

    @property
    def weight(self) -> float:
        """The sum of the row weights."""
        return float(self.triangle[0, 0] ** 2 if self.weighted else self.rows)

    @staticmethod
    def of(X: Any, y: Any, sample_weight: Any = None) -> Moments:
        """Summarise one batch of rows, or a whole Dask array or frame."""
        if is_dask(X):
            from cvxreg.data.chunks import Chunks

            return Chunks(X, y, sample_weight).moments()
        if X is None:
            raise DataError("Moments summarise a table, so X cannot be None.")
        return Moments.of_rows(Rows.read(X, y, sample_weight))

    @staticmethod
    def from_batches(batches: Iterable[tuple[Any, ...]]) -> Moments:
        """Summarise an iterable of `(X, y)` or `(X, y, weights)`, holding one batch at a time."""
        # Like a binary counter: partial sums of equal depth merge, so rounding grows with log(batches).
        partial: list[Moments] = []
        for number, batch in enumerate(batches):
            try:
                if not isinstance(batch, tuple | list) or len(batch) not in (2, 3):
                    raise DataError(f"Each batch is (X, y) or (X, y, weights); got a {type(batch).__name__}.")
                summary = Moments.of(*batch)
                partial.append(summary.ordered(partial[0].columns) if partial else summary)
            except DataError as error:
                raise DataError(f"Batch {number}: {error}") from None
            while len(partial) > 1 and partial[-1].merges >= partial[-2].merges:
                partial[-2:] = [partial[-2] + partial[-1]]
        if not partial:
            raise DataError("There are no batches. If they come from a generator, it may have been used up.")
        return Moments.merged(partial)

    @staticmethod
    def of_rows(rows: Rows) -> Moments:
        table = rows.table
        assert table is not None
        width = table.columns.count + 2
        if not 0 < table.columns.count <= MOST_COLUMNS:
            raise DataError(
                f"A summary takes from 1 to {MOST_COLUMNS:,} columns, as it grows with their square; X has "
                f"{table.columns.count:,}. Select fewer, or fit X in memory."
            )
        if rows.count == 0 or (rows.weights is not None and not rows.weights.any()):
            require_finite(table)
            return Moments(
                table.columns,
                table.precision,
                np.zeros(width - 1),
                np.zeros((1, width)),
                rows.count,
                0,
                bool(rows.count),
            )
        quick = rows.count * width**2 > _QR_IS_CHEAP and rows.count > 2 * width
        design = Sparse(rows, _CENTRED) if sparse.issparse(table.values) else Dense(rows, _CENTRED, gram=quick)
        ones_first = np.roll(np.arange(design.m), 1)
        factor = None
        if quick:
            gram = np.empty((width, width))
            gram[:-1, :-1] = design.gram()[np.ix_(ones_first, ones_first)]
            gram[-1] = gram[:, -1] = np.append(design.pull[0, ones_first], design.response_size**2)
            factor = Factor.of_gram(gram, np.zeros(width), _WELL_CONDITIONED)
        if factor:
            triangle = factor.root
        else:
            response = design.response[0] * np.sqrt(design.row_weights)
            triangle = design.triangle(
                lambda span: np.column_stack([design.weighted(ones_first, span), response[span]]), width
            )
            triangle = triangle_of([triangle])
        centre = np.append(design.mean, design.level)
        triangle = read_only(triangle * design.total_weight**0.5)
        return Moments(
            table.columns,
            table.precision,
            centre,
            triangle,
            rows.count,
            int(np.count_nonzero(design.row_weights)),
            rows.weights is not None,
        )

    def about(self, centre: Array) -> Array:
        """The triangle about another centre. Only its first row, that of the ones, changes."""
        triangle = self.triangle.copy()
        triangle[0, 1:] += triangle[0, 0] * (self.centre - centre)
        return triangle

    def ordered(self, columns: Columns) -> Moments:
        """With its columns in the order of these, which must be the same ones."""
        order = columns.order_in(self.columns)
        if order is None:
            return self
        if extra := [name for name in self.names if name not in columns.position]:
            raise DataError(f"X has a column {extra[0]!r} that the rows before it lack. Drop it.")
        with_y = np.append(order, len(order))
        triangle = triangle_of([self.triangle[:, np.append(0, with_y + 1)]])
        return replace(
            self, columns=columns, precision=self.precision[order], centre=self.centre[with_y], triangle=triangle
        )

    @staticmethod
    def merged(summaries: Iterable[Moments]) -> Moments:
        """The sum of several summaries, by one QR."""
        first, *others = summaries
        parts = [first, *(other.ordered(first.columns) for other in others)]
        columns = next((part.columns for part in parts if part.columns.labels), first.columns)
        rows, filled = sum(part.rows for part in parts), [part for part in parts if part.weight] or [first]
        shares = np.array([part.weight for part in filled])
        base = filled[shares.argmax()].centre  # moving from here keeps a constant column exact
        centre = base + shares @ [part.centre - base for part in filled] / (shares.sum() or 1)
        return Moments(
            columns,
            np.max([part.precision for part in filled], axis=0),
            centre,
            read_only(merged_triangle([part.about(centre) for part in filled])),
            rows,
            sum(part.counted for part in parts),
            any(part.weighted for part in parts),
            max(part.merges for part in parts) + 1,
        )

    def __add__(self, other: Any) -> Moments:
        if isinstance(other, Moments):
            return Moments.merged([self, other])
        return self if isinstance(other, int) and other == 0 else NotImplemented

    __radd__ = __add__

    def __repr__(self) -> str:
        return f"Moments({self.rows:,} rows, {self.columns.count:,} columns, total weight {self.weight:g})"
