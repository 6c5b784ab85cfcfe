"""Tuned values, and the products of them that stand as strengths and bounds."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass
from numbers import Real
from typing import Any

from cvxreg.errors import ModelError


@dataclass(frozen=True)
class Factor:
    """`offset + slope * <the Param called name>`."""

    name: str
    offset: float = 0.0
    slope: float = 1.0

    def __str__(self) -> str:
        size = "" if abs(self.slope) == 1 else f"{abs(self.slope):g} * "
        if self.offset == 0 and self.slope > 0:
            return size + self.name
        return f"({self.offset:g} {'+' if self.slope > 0 else '-'} {size}{self.name})"


@dataclass(frozen=True, repr=False)
class Scalar:
    """A number times factors that are each affine in one `Param`, like `0.5 * lam * (1 - ratio)`."""

    number: float
    factors: tuple[Factor, ...] = ()

    __array_ufunc__ = None
    __pandas_priority__ = 5000

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(factor.name for factor in self.factors)

    def value(self, values: Mapping[str, Any]) -> Any:
        """The value at these Params, which may be numbers, arrays or CVXPY parameters."""
        result = self.number
        for factor in self.factors:
            result = result * (factor.offset + factor.slope * values[factor.name])
        return result

    def bind(self, values: Mapping[str, float]) -> Scalar:
        known = tuple(factor for factor in self.factors if factor.name in values)
        free = tuple(factor for factor in self.factors if factor.name not in values)
        return Scalar(float(Scalar(self.number, known).value(values)), free)

    def __mul__(self, other: Any) -> Any:
        if isinstance(other, Scalar):
            return Scalar(self.number * other.number, self.factors + other.factors)
        if isinstance(other, Real):
            return Scalar(self.number * finite(other, "A factor"), self.factors)
        if hasattr(other, "__len__"):
            raise ModelError("A Param is a scalar. Scale the expression instead, as in w / caps <= t.")
        return NotImplemented

    __rmul__ = __mul__

    def __truediv__(self, other: float) -> Scalar:
        return self * reciprocal(other)

    def __neg__(self) -> Scalar:
        return self * -1

    def __add__(self, other: Any) -> Scalar:
        if not isinstance(other, Real) or len(self.factors) != 1:
            raise ModelError(
                "A Param can be multiplied by numbers and Params, or added to a number, as in "
                "lam * (1 - ratio). To penalise with it, write lam * l1(w)."
            )
        (factor,) = self.factors
        offset = self.number * factor.offset + finite(other, "A number added to a Param")
        return Scalar(1.0, (Factor(factor.name, offset, self.number * factor.slope),))

    __radd__ = __add__

    def __sub__(self, other: float) -> Scalar:
        return self + -other

    def __rsub__(self, other: float) -> Scalar:
        return -self + other

    def __repr__(self) -> str:
        product = " * ".join(map(str, self.factors))
        if not product:
            return f"{self.number:g}"
        return {1: "", -1: "-"}.get(self.number, f"{self.number:g} * ") + product  # type: ignore[call-overload]


def Param(name: str) -> Scalar:
    """A non-negative value to tune, as a strength (`lam * l1(w)`) or a bound (`l1(w) <= t`).

    Set it with `Model.bind`, or sweep it with `Model.path` and `Model.cv`.
    """
    if not isinstance(name, str) or not name:
        raise ModelError(f"A Param needs a name, as in Param('lam'); got {name!r}.")
    return Scalar(1.0, (Factor(name),))


def finite(value: Any, what: str) -> float:
    if not isinstance(value, Real) or not math.isfinite(value):
        raise ModelError(f"{what} must be a finite number; got {value!r}.")
    return float(value)


def reciprocal(value: Any) -> float:
    if finite(value, "A divisor") == 0:
        raise ModelError("Cannot divide by zero.")
    return 1 / float(value)


def param_value(name: str, value: Any) -> float:
    if finite(value, f"Param {name!r}") < 0:
        raise ModelError(f"Param {name!r} must not be negative; got {value!r}.")
    return float(value)
