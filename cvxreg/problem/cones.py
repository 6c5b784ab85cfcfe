"""Cone programs for Clarabel, joined from functions that CVXPY has compiled one at a time.

Compiling takes most of a small solve. A function compiled by itself serves every program that holds it: the
engine's and the certificate's, at every point of a path.
"""

from __future__ import annotations

import warnings
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import clarabel
import cvxpy as cp
import numpy as np
from cvxpy.reductions.solvers.conic_solvers.clarabel_conif import dims_to_solver_cones
from scipy import sparse

from cvxreg.runtime.arrays import Array


class Triplets(NamedTuple):
    """A matrix's entries. Joining small matrices as SciPy's would take longer than solving with them."""

    rows: Array
    columns: Array
    values: Array

    @staticmethod
    def of(matrix: Any) -> Triplets:
        if not sparse.issparse(matrix):
            rows, columns = matrix.nonzero()
            return Triplets(rows, columns, matrix[rows, columns])
        matrix = matrix.tocsc()
        return Triplets(matrix.indices, np.arange(matrix.shape[1]).repeat(np.diff(matrix.indptr)), matrix.data)

    @staticmethod
    def picking(columns: Array, factors: Array | float) -> Triplets:
        """Row i takes `factors[i]` of `columns[i]`."""
        return Triplets(np.arange(len(columns)), columns, np.full(len(columns), factors))

    @staticmethod
    def added(*parts: Triplets) -> Triplets:
        return Triplets(*map(np.concatenate, zip(_NOTHING, *parts)))

    @property
    def upper(self) -> Triplets:
        return Triplets(*(part[self.rows <= self.columns] for part in self))

    def as_picks(self, height: int) -> Triplets | None:
        """In the order of the rows, if each has one entry and no two share a column."""
        order = np.argsort(self.rows)
        distinct = np.array_equal(self.rows[order], np.arange(height)) and len(np.unique(self.columns)) == height
        return Triplets(*(part[order] for part in self)) if distinct else None

    def times(self, x: Array, height: int) -> Array:
        return np.bincount(self.rows, self.values * x[self.columns], height)

    def adjoint(self, v: Array, width: int) -> Array:
        return np.bincount(self.columns, self.values * v[self.rows], width)

    def symmetric_times(self, x: Array) -> Array:
        """Of the matrix whose upper triangle this is."""
        beside = self._replace(values=self.values * (self.rows != self.columns))
        return self.times(x, len(x)) + beside.adjoint(x, len(x))

    def compressed(self, height: int, width: int) -> Any:
        return sparse.csc_array((self.values, (self.rows, self.columns)), shape=(height, width))


_NOTHING = Triplets(np.zeros(0, np.intp), np.zeros(0, np.intp), np.zeros(0))


@dataclass(frozen=True)
class ConeForm:
    """`g(z)` as the least `x'Px/2 + c'x + constant` with `b − Ax` in the cones `dims` and `x[argument] = z`."""

    P: Triplets  # its upper triangle
    c: Array
    constant: float
    A: Triplets
    b: Array
    dims: Any
    argument: Array
    has_squares: bool  # which stand in P, or else in cones

    @staticmethod
    def of(function: Callable[[Any], Any], count: int, linear: bool) -> ConeForm:
        """With `linear` there is no P, so that the value can be bounded by a row."""
        value = function(z := cp.Variable(count))
        problem = cp.Problem(cp.Minimize(value if value.variables() else value + 0 * cp.sum(z)))
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            data, _, inverse = problem.get_problem_data(cp.CLARABEL, solver_opts={"use_quad_obj": not linear})
        P, first = Triplets.of(data["P"]) if "P" in data else _NOTHING, data["param_prob"].var_id_to_col[z.id]
        constant, argument = float(inverse[-1][cp.settings.OFFSET]), first + np.arange(count)
        cones = Triplets.of(data["A"]), data["b"], data["dims"]
        return ConeForm(P.upper, data["c"], constant, *cones, argument, problem.objective.expr.has_quadratic_term())

    def force(self, x: Array, dual: Array, weight: float) -> Array:
        """The slope of `weight·g` that a solution stands for: that of its Lagrangian along the argument."""
        return (weight * (self.P.symmetric_times(x) + self.c) + self.A.adjoint(dual, len(x)))[self.argument]


class Included(NamedTuple):
    """Where a `ConeForm` stands in a program."""

    variables: Array
    unit: Array  # the form's own variables are these multiples of them
    argument: Array
    rows: slice
    slope: Triplets  # its `c`, as one row


class ConeProgram:
    """Minimise `x'Px/2 + c'x` with `b − Ax` in a product of cones. It is built up, and then solved."""

    def __init__(self) -> None:
        self._width = self._height = 0
        self._P, self._c, self._A = list[Triplets](), list[Triplets](), list[Triplets]()
        self._b, self._cones = [np.zeros(0)], list[Any]()

    def variables(self, count: int) -> Array:
        self._width += count
        return np.arange(self._width - count, self._width)

    def add_slope(self, slope: Triplets) -> None:
        self._c.append(slope)

    def add_curvature(self, upper: Triplets) -> None:
        """Add the upper triangle of a part of P."""
        self._P.append(upper)

    def equal(self, A: Triplets, b: Array) -> slice:
        """Require `Ax = b`. Returns where the multipliers will stand."""
        return self._require(A, b, [clarabel.ZeroConeT(len(b))])

    def at_most(self, A: Triplets, b: Array) -> slice:
        return self._require(A, b, [clarabel.NonnegativeConeT(len(b))])

    def _require(self, A: Triplets, b: Array, cones: list[Any]) -> slice:
        self._A.append(A._replace(rows=A.rows + self._height))
        self._b.append(b)
        self._cones += cones
        self._height += len(b)
        return slice(self._height - len(b), self._height)

    def include(self, form: ConeForm, weight: float, stretch: float = 1.0, z: Triplets | None = None) -> Included:
        """Add `weight·g(stretch·z)`, but leave its linear part for the caller to place.

        `z` picks multiples of distinct variables, in the order of its rows. Without it they are new ones.
        """
        x, unit = np.full(len(form.c), -1), np.ones(len(form.c))
        unit[form.argument] = stretch
        if z is not None:
            x[form.argument], unit[form.argument] = z.columns, stretch * z.values
        x[x < 0] = self.variables(int(np.sum(x < 0)))
        P, A = form.P, form.A
        first, second = np.sort([x[P.rows], x[P.columns]], axis=0)
        self._P.append(Triplets(first, second, weight * P.values * unit[P.rows] * unit[P.columns]))
        scaled = Triplets(A.rows, x[A.columns], A.values * unit[A.columns])
        rows, (used,) = self._require(scaled, form.b, dims_to_solver_cones(form.dims)), form.c.nonzero()
        return Included(x, unit, x[form.argument], rows, Triplets(0 * used, x[used], (weight * form.c * unit)[used]))

    def finished(self) -> Matrices:
        slope = Triplets.added(*self._c)
        c = np.bincount(slope.columns, slope.values, self._width).astype(np.float64)
        return Matrices(Triplets.added(*self._P), c, Triplets.added(*self._A), np.concatenate(self._b), self._cones)


class Matrices(NamedTuple):
    P: Triplets  # its upper triangle
    c: Array
    A: Triplets
    b: Array
    cones: list[Any]

    def solve(self, options: dict[str, Any]) -> tuple[str, Array, Array]:
        """Clarabel's status, point and multipliers."""
        settings = clarabel.DefaultSettings()
        for name, value in (options | {"verbose": False}).items():
            setattr(settings, name, value)
        P, A = self.P.compressed(len(self.c), len(self.c)), self.A.compressed(len(self.b), len(self.c))
        try:
            found = clarabel.DefaultSolver(P, self.c, A, self.b, self.cones, settings).solve()
        except BaseException as error:
            if type(error).__name__ != "PanicException":  # a failed assertion in Clarabel; the class cannot be imported
                raise
            return "NumericalError", np.full(len(self.c), np.nan), np.full(len(self.b), np.nan)
        return str(found.status), np.array(found.x), np.array(found.z)
