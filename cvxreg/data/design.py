"""The interface through which every other layer sees the data.

A design is the matrix `Z = [X − shift, 1]` and the targets `y − level`, with row weights `S` that sum to 1.
A *point* is `(w, b')` with `b' = b + shift·w − level`: the same model, with the offsets taken out.
Points come as rows of a matrix, one for each member of a batch.
"""

from __future__ import annotations

import copy
from abc import ABC, abstractmethod
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np

from cvxreg.data.columns import Columns
from cvxreg.data.exact import exact_sum
from cvxreg.data.factor import Factor
from cvxreg.errors import DataError
from cvxreg.language.loss import Loss
from cvxreg.runtime.arrays import EPS, Array, or_else
from cvxreg.runtime.caching import cached_property
from cvxreg.runtime.threads import serial_blas

LARGEST, SMALLEST = 1e100, 1e-100  # spreads beyond these would overflow or vanish when squared


@dataclass(frozen=True)
class Setup:
    """What the model asks of its data. Columns are centred unless a term speaks of the intercept."""

    loss: Loss
    intercept: bool
    centred: bool


class Sweep(NamedTuple):
    """One pass at some points: the mean loss, `−Z'S·u`, and `‖u‖_S`, for `u` the loss's slopes."""

    value: Array
    gradient: Array
    slope_size: Array


def out_of_range(what: str) -> DataError:
    return DataError(f"{what} has values beyond {LARGEST:g}, or a spread below {SMALLEST:g}. Change its units.")


class Design(ABC):
    setup: Setup
    columns: Columns
    n: int
    weights: Array | None  # None: 1/n each
    total_weight: float
    mean: Array
    sd: Array
    precision: Array
    targets: Array  # targets × rows, as given
    level: Array

    covers = "the data"
    diagonal = False
    sparse = False
    in_memory = True
    merges = 0

    # ---- shape and scale

    @cached_property
    def p(self) -> int:
        return self.columns.count

    @cached_property
    def m(self) -> int:
        return self.columns.count + self.setup.intercept

    def blas_threads(self) -> AbstractContextManager[None]:
        """`serial_blas`, unless no product could be large enough for BLAS to use its threads."""
        return serial_blas() if max(self.n, self.m) * self.m > 5000 else nullcontext()

    def _with_intercept(self, values: Array, last: float) -> Array:
        return np.concatenate((values, (last,))) if self.setup.intercept else values

    @cached_property
    def shift(self) -> Array:
        return self.mean if self.setup.centred else np.zeros(self.p)

    @cached_property
    def magnitude(self) -> Array:
        """The root mean square of each column as given."""
        return self._with_intercept(np.hypot(self.mean, self.sd), 1.0)

    @cached_property
    def size(self) -> Array:
        """The root mean square of each column of Z."""
        return self._with_intercept(self.sd, 1.0) if self.setup.centred else self.magnitude

    @cached_property
    def extent(self) -> Array:
        """`size`, with a positive stand-in for columns that are all zero."""
        return self.size if self.size.all() else or_else(self.size, or_else(self.magnitude, 1.0))

    @property
    def swept_size(self) -> Array:
        """The size of the numbers that a sweep really multiplies, which sets its rounding error."""
        return self.size

    @cached_property
    def noise(self) -> Array:
        """How far each column is uncertain: by its own dtype's rounding, and by factoring."""
        factoring = EPS * (32 * self.m**0.5 + 4 * self.merges**0.5)
        return 2 * self._with_intercept(self.precision, 0.0) * self.magnitude + factoring * self.size

    # ---- the targets

    def average(self, values: Array) -> Array:
        return values.sum(axis=-1) / self.n if self.weights is None else np.einsum("...n,n", values, self.weights)

    def weigh(self, values: Array, rows: slice = slice(None)) -> Array:
        return values / self.n if self.weights is None else values * self.weights[rows]

    @property
    def row_weights(self) -> Array:
        return self.weigh(np.ones(self.n))

    def _centres(self) -> Array:
        if self.setup.loss.quadratic:
            first = self.targets[:, 0 if self.weights is None else self.weights.argmax()]
            return first + self.average(self.targets - first[:, None])
        return np.array([self.setup.loss.centre(target, self.weights) for target in self.targets])

    def _set_targets(self, targets: Array) -> None:
        self.targets = targets.astype(np.float64, copy=False)
        with np.errstate(over="ignore", invalid="ignore"):
            squares = self._survey_targets()
        self.response_size = np.sqrt(squares)
        if np.count_nonzero((squares > SMALLEST**2) & (squares < LARGEST**2)) < len(squares):
            odd = ~(squares < LARGEST**2) | ((squares < SMALLEST**2) & (self.average(np.abs(self.response)) > 0))
            if odd.any():
                raise out_of_range("y")

    def _survey_targets(self) -> Array:
        """Set `level`, and return the mean squares about it."""
        self.level = self._centres() if self.setup.centred else np.zeros(len(self.targets))
        return self._mean_square(self.response)

    @cached_property
    def response(self) -> Array:
        return self.targets - self.level[:, None] if self.setup.centred else self.targets

    def _mean_square(self, values: Array) -> Array:
        if self.weights is None:
            return np.einsum("kn,kn->k", values, values) / self.n
        return np.einsum("kn,kn,n->k", values, values, self.weights)

    def with_targets(self, targets: Array) -> Self:
        """The same columns, and what is known of them, with other targets."""
        other = copy.copy(self)
        for name in ("response", "pull", "null_loss", "spread", "target_sd", "sample"):
            other.__dict__.pop(name, None)
        other._set_targets(targets)
        return other

    def with_loss(self, loss: Loss) -> Self:
        """The same points under another loss."""
        other = copy.copy(self)
        other.setup = replace(self.setup, loss=loss)
        return other

    @cached_property
    def null_loss(self) -> Array:
        """The loss at w = 0, with the best intercept."""
        loss = self.setup.loss
        if self.setup.intercept and not self.setup.centred:
            return self.average(loss.value(self.targets - self._centres()[:, None]))
        return self.response_size**2 / 2 if loss.quadratic else self.average(loss.value(self.response))

    @cached_property
    def target_sd(self) -> Array:
        if self.setup.centred and self.setup.loss.quadratic:
            return self.response_size
        return np.sqrt(self._mean_square(self.response - self.average(self.response)[:, None]))

    @cached_property
    def spread(self) -> Array:
        """A positive scale for the residuals: under a robust loss, one that outliers do not set."""
        spread = self.response_size
        if not self.setup.loss.quadratic and self.in_memory:
            distances = np.abs(self.response if self.weights is None else self.response[:, self.weights > 0])
            spread = np.array([np.median(row[row > 0]) if row.any() else 0.0 for row in distances])
        return spread if spread.all() else or_else(spread, or_else(np.abs(self.level), 1.0))

    @cached_property
    def pull(self) -> Array:
        """`Z'S(y − level)`: minus the gradient of squared loss at 0."""
        return self.adjoint(self.response)

    # ---- points and the user's coefficients

    def _offset(self, coef: Array, sign: float, last: Array, exact: bool) -> Array:
        """`last + sign·(shift·coef − level)`. With `exact`, or where its terms dwarf it, it is exactly rounded."""
        level = self.level
        result = last + sign * (coef @ self.shift - level)
        if len(last) == 1 and self.setup.centred:
            terms = float(np.abs(coef[0]) @ np.abs(self.shift) + abs(level[0]))
            if (exact or terms > 1000 * min(self.spread[0], abs(result[0]))) and terms < np.inf:
                result[0] = exact_sum(self.shift, sign * coef[0], last[0], -sign * level[0])[0]
        return result

    def to_user(self, points: Array) -> tuple[Array, Array]:
        coef = points[:, : self.p]
        return coef, self._offset(coef, -1.0, points[:, -1], False) if self.setup.intercept else np.zeros(len(points))

    def from_user(self, coef: Array, intercept: Array) -> Array:
        if not self.setup.intercept:
            return np.array(coef)
        return np.column_stack([coef, self._offset(coef, 1.0, intercept, True)])

    # ---- linear algebra

    @abstractmethod
    def fitted(self, points: Array) -> Array:
        """`Z·x` for each point."""

    def residuals(self, points: Array) -> Array:
        return self.response - self.fitted(points)

    @abstractmethod
    def adjoint(self, vectors: Array) -> Array:
        """`Z'S·u` for each row `u`."""

    def curved(self, points: Array) -> Array:
        """`Z'SZ·x` for each point, from the rows."""
        return self.adjoint(self.fitted(points))

    @abstractmethod
    def sweep(self, points: Array, *, slopes: Array | None = None, loss: Loss | None = None) -> Sweep:
        """Evaluate the loss on the rows. Given `slopes` replace the loss's own in the gradient."""

    def gathered_sweep(self, points: Array) -> Sweep:
        """`sweep` at some points of a batch. The design may keep it for the `sweep` of all of them."""
        return self.sweep(points)

    def precise_sweep(self, points: Array, *, slopes: Array | None = None) -> Sweep | None:
        """`sweep` in twice the precision, where the design has that."""
        return None

    @abstractmethod
    def gram(self, columns: Array | None = None) -> Array:
        """`Z'SZ` of some columns, or of all. The caller must not change it."""

    @property
    def has_gram(self) -> bool:
        """Whether the whole Gram matrix is at hand."""
        return False

    def clearly_independent(self, columns: Array) -> bool:
        """Whether these columns can be shown to be far from dependent for less than their `factor` would cost."""
        return False

    @abstractmethod
    def factor(self, columns: Array | None = None) -> Factor:
        """A factor of `√S·Z` on some columns, or on all, as accurate as a QR."""

    def quick_factor(self, columns: Array | None = None, ridge: Array | None = None) -> Factor | None:
        """Of `Z'SZ + diag(ridge)`, where the columns' pattern gives one for far less than a dense one costs."""
        return None

    @abstractmethod
    def matrix(self, rows: Array | slice = slice(None)) -> Any:
        """Rows of Z, written out. A sparse design stays sparse, and leaves `lean` still to subtract."""

    def compact_matrix(self, rows: Array | slice = slice(None)) -> Any:
        """`matrix`, but as an array wherever it is small."""
        return self.matrix(rows)

    @property
    def lean(self) -> Array:
        return np.zeros(self.m)

    def largest_fitted(self, points: Array) -> Array:
        fitted = np.abs(self.fitted(points))
        return (fitted if self.weights is None else fitted[:, self.weights > 0]).max(axis=1)

    def curvature(self, loss: Loss, point: Array, damping: float) -> Design:
        """The design whose Gram matrix is the loss's Hessian at `point`, damped as in `row_curvature`."""
        raise NotImplementedError


def row_curvature(loss: Loss, residual: Array, damping: float, thinning: int = 1) -> Array:
    """The loss's second derivative; on its straight parts, `damping` × that of the parabola above it.

    The damping need only be roughly right, so one row may stand for `thinning` of them.
    """
    result = ((residual > loss.low * loss.width) & (residual < loss.high * loss.width)) / loss.width
    straight = residual[::thinning]
    np.divide(
        thinning * damping * loss.slope(straight),
        straight,
        out=result[::thinning],
        where=(result[::thinning] == 0) & (straight != 0),
    )
    return result
