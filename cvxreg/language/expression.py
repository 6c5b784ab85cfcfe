"""The symbol `w`, and the operators that build affine expressions and constraints from it."""

from __future__ import annotations

from numbers import Integral
from typing import TYPE_CHECKING, Any, NoReturn

import numpy as np
from scipy import sparse

from cvxreg.errors import ModelError, no_attribute
from cvxreg.language import nodes
from cvxreg.language.constants import Labels, Matrix, Numbers
from cvxreg.language.constraints import Constraint, Range, Simplex, bound_of
from cvxreg.language.params import Scalar


def _key(key: Any) -> str | int:
    if isinstance(key, str):
        return str(key)
    if isinstance(key, Integral) and not isinstance(key, bool):
        return int(key)
    raise ModelError(f"Select coefficients by column name (a string) or position (an integer); got {key!r}.")


def _constant(value: Any) -> Numbers:
    if isinstance(value, Expression):
        raise ModelError("A product of coefficients is not affine. For their squares use ridge(e).")
    if isinstance(value, Scalar):
        raise ModelError("A Param is a strength or a bound: write lam * l1(e) or e <= t, not a Param inside e.")
    if hasattr(value, "penalties"):
        raise ModelError("An expression cannot be added to an objective. Penalise it, as in l1(e) or ridge(e).")
    return Numbers.of(value)


class Expression:
    """An affine function `A·w + c` of the coefficients, in the data's own units."""

    # NumPy and pandas leave `array <= e` and `Series <= e` to this class.
    __array_ufunc__ = None
    __pandas_priority__ = 5000
    __hash__ = None  # type: ignore[assignment]

    def __init__(self, node: nodes.Node) -> None:
        self.node = node

    def __repr__(self) -> str:
        return str(self.node)

    if not TYPE_CHECKING:

        def __getattr__(self, name: str) -> NoReturn:
            raise no_attribute(self, name, {name: f"A column's coefficient is w[{name!r}]."})

    @property
    def intercept(self) -> Expression:
        """The intercept `b`, which `w` itself leaves out."""
        if not isinstance(self.node, nodes.Coefficients):
            raise ModelError("The intercept is w.intercept; it is no part of a selection.")
        return Expression(nodes.Intercept())

    def __getitem__(self, key: Any) -> Expression:
        if isinstance(key, slice):
            bounds = (key.start, key.stop, key.step)
            if key.step == 0 or not all(bound is None or isinstance(bound, Integral) for bound in bounds):
                raise ModelError("A slice takes positions, as in w[1:4]. For names give a list: w[['a', 'b']].")
            start, stop, step = (None if bound is None else int(bound) for bound in bounds)
            return Expression(nodes.Slice(self.node, (start, stop, step)))
        if isinstance(key, str) or not np.iterable(key):
            return Expression(nodes.Pick(self.node, (_key(key),), scalar=True))
        keys = list(key)
        if keys and all(isinstance(item, bool | np.bool_) for item in keys):
            return Expression(nodes.Mask(self.node, Numbers.of(key)))
        return Expression(nodes.Pick(self.node, tuple(map(_key, keys))))

    def drop(self, keys: Any) -> Expression:
        """All entries but these, by name or position."""
        keys = [keys] if isinstance(keys, str) or not np.iterable(keys) else keys
        return Expression(nodes.Drop(self.node, tuple(map(_key, keys))))

    def standardized(self) -> Expression:
        """`sd_j · w_j`, with the column's weighted standard deviation (ddof 0) on the training rows."""
        if not all(isinstance(node, nodes.SELECTIONS) for node in self.node.walk()):
            raise ModelError(
                f"standardized() applies to a plain selection of w, not to {self}. "
                "Standardise first, as in w.standardized().diff()."
            )
        return Expression(nodes.Standardized(self.node))

    def sum(self, by: Any = None, *, axis: None = None, out: None = None) -> Expression:
        """`Σ_j e_j`; with `by` (a label per entry, or a dict by column), one sum per label, sorted."""
        # `axis` and `out` are what np.sum(e) passes.
        return Expression(nodes.Total(self.node, None if by is None else Labels.of(by)))

    def diff(self, order: int = 1) -> Expression:
        """`e_{j+1} − e_j`, applied `order` times, in the order of the selection."""
        if not isinstance(order, Integral) or order < 1:
            raise ModelError(f"The order of a difference is a whole number from 1 up; got {order!r}.")
        return Expression(nodes.Diff(self.node, int(order)))

    def dot(self, c: Any) -> Expression:
        """`Σ_j c_j·e_j`, with `c` an array (by position) or a dict or Series (by name)."""
        return Expression(nodes.Dot(self.node, _constant(c)))

    def between(self, lo: Any, hi: Any) -> Constraint:
        """`lo <= e <= hi`, entry by entry. An infinite bound is no bound."""
        if isinstance(lo, Expression) or isinstance(hi, Expression):
            raise ModelError("between() takes constants. To compare expressions write [e >= lo, e <= hi].")
        return Range(self.node, *(None if bound is None else bound_of(bound) for bound in (lo, hi)))

    def __add__(self, other: Any) -> Expression:
        if not isinstance(other, Expression):
            return Expression(nodes.Shift(self.node, _constant(other)))
        # Sums are kept flat, so that one of thousands of terms is no deep tree.
        left, right = (n.parts if isinstance(n, nodes.Add) else (n,) for n in (self.node, other.node))
        return Expression(nodes.Add(left + right))

    __radd__ = __add__

    def __sub__(self, other: Any) -> Expression:
        if isinstance(other, Expression):
            return self + -other
        return Expression(nodes.Shift(self.node, _constant(other), -1.0))

    def __rsub__(self, other: Any) -> Expression:
        return -self + other

    def __mul__(self, other: Any) -> Expression:
        return Expression(nodes.Scale(self.node, _constant(other)))

    __rmul__ = __mul__

    def __truediv__(self, other: Any) -> Expression:
        divisor = _constant(other)
        if not divisor.array.all():
            raise ModelError("Cannot divide an expression by zero.")
        return Expression(nodes.Scale(self.node, Numbers((1 / divisor.array).tobytes(), divisor.shape, divisor.keys)))

    def __neg__(self) -> Expression:
        return self * -1

    def __rmatmul__(self, matrix: Any) -> Expression:
        if not sparse.issparse(matrix) and np.ndim(matrix) < 2:
            return self.dot(matrix)
        return Expression(nodes.Product(self.node, Matrix.of(matrix)))

    def __matmul__(self, matrix: Any) -> Expression:
        return self.dot(matrix) if np.ndim(matrix) < 2 else self.__rmatmul__(np.transpose(matrix))

    def _compare(self, other: Any, *, below: bool, above: bool) -> Constraint:
        node, other = ((self - other).node, 0) if isinstance(other, Expression) else (self.node, other)
        bound = bound_of(other)
        return Range(node, bound if below else None, bound if above else None)

    def __le__(self, other: Any) -> Constraint:
        return self._compare(other, below=False, above=True)

    def __ge__(self, other: Any) -> Constraint:
        return self._compare(other, below=True, above=False)

    def __eq__(self, other: Any) -> Constraint:  # type: ignore[override]
        return self._compare(other, below=True, above=True)

    def __lt__(self, other: Any) -> NoReturn:
        raise ModelError("Strict inequalities and != have no optimum on their edge. Use <=, >= or ==.")

    __gt__ = __ne__ = __lt__

    def __iter__(self) -> NoReturn:
        raise ModelError("An expression has no length until it meets data. For its sum write e.sum().")

    def __abs__(self) -> NoReturn:
        raise ModelError("For Σ|e| write l1(e), for max|e| write linf(e), and for |e| <= c write e.between(-c, c).")

    def __pow__(self, power: Any) -> NoReturn:
        raise ModelError("For Σe²/2 write ridge(e); for other convex functions, custom(fn, e).")


w = Expression(nodes.Coefficients())


def node_of(expression: Any, user: str) -> nodes.Node:
    if not isinstance(expression, Expression):
        raise ModelError(
            f"{user}() takes an expression in w, as in {user}(w) or {user}(w[['a', 'b']]); got "
            f"{expression!r:.60}. A strength goes in front: 0.1 * l1(w)."
        )
    return expression.node


def simplex(e: Expression) -> Constraint:
    """`e >= 0` and `Σ e = 1`."""
    return Simplex(node_of(e, "simplex"))
