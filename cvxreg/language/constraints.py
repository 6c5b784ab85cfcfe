"""Constraints: limits on an expression, the simplex, and budgets on penalties."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, NoReturn

import numpy as np

from cvxreg.errors import ModelError
from cvxreg.language.constants import Numbers
from cvxreg.language.nodes import Node, Total
from cvxreg.language.params import Scalar

if TYPE_CHECKING:
    from cvxreg.language.objective import Penalty

Bound = Numbers | Scalar


def bound_of(value: Any) -> Bound:
    return value if isinstance(value, Scalar) else Numbers.of(value, infinite=True)


def _bound_at(bound: Bound, values: Mapping[str, float]) -> Bound:
    if isinstance(bound, Numbers):
        return bound
    scalar = bound.bind(values)
    return scalar if scalar.factors else Numbers.of(scalar.number)


class Constraint:
    """Something that must hold of the coefficients."""

    def nodes(self) -> Iterator[Node]:
        raise NotImplementedError

    def scalars(self) -> Iterator[Scalar]:
        yield from ()

    def bind(self, values: Mapping[str, float]) -> Constraint:
        return self

    def __bool__(self) -> NoReturn:
        raise ModelError(
            "A constraint has no truth value: Python would silently drop half of `lo <= e <= hi`, or one "
            "side of `and`. Write e.between(lo, hi), or give several constraints as a list."
        )

    def __and__(self, other: Any) -> NoReturn:
        raise ModelError("Give several constraints as a list: Model(objective, [first, second]).")

    __add__ = __radd__ = __and__


@dataclass(frozen=True, repr=False)
class Range(Constraint):
    """`lower <= of <= upper`, entry by entry; `None` is no bound."""

    of: Node
    lower: Bound | None
    upper: Bound | None

    def __post_init__(self) -> None:
        for bound, impossible in ((self.lower, np.inf), (self.upper, -np.inf)):
            if isinstance(bound, Numbers) and impossible in memoryview(bound.content).cast("d"):
                raise ModelError(f"{self} can never hold. An absent bound is -inf below and inf above.")

    def nodes(self) -> Iterator[Node]:
        yield self.of

    def scalars(self) -> Iterator[Scalar]:
        yield from (bound for bound in (self.lower, self.upper) if isinstance(bound, Scalar))

    def bind(self, values: Mapping[str, float]) -> Range:
        lower, upper = (bound and _bound_at(bound, values) for bound in (self.lower, self.upper))
        return Range(self.of, lower, upper)

    def __repr__(self) -> str:
        if self.lower is None:
            return f"{self.of} <= {self.upper}"
        if self.upper is None:
            return f"{self.of} >= {self.lower}"
        if self.lower == self.upper:
            return f"{self.of} == {self.lower}"
        return f"{self.of.tight}.between({self.lower}, {self.upper})"


_ZERO, _ONE = Numbers.of(0), Numbers.of(1)


@dataclass(frozen=True, repr=False)
class Simplex(Constraint):
    """Every entry is at least 0, and they sum to 1."""

    of: Node

    @property
    def ranges(self) -> tuple[Range, Range]:
        return Range(self.of, _ZERO, None), Range(Total(self.of), _ONE, _ONE)

    def nodes(self) -> Iterator[Node]:
        yield self.of

    def __repr__(self) -> str:
        return f"simplex({self.of})"


@dataclass(frozen=True, repr=False)
class Budget(Constraint):
    """A sum of penalties is at most `limit`."""

    penalties: tuple[Penalty, ...]
    limit: Bound

    def nodes(self) -> Iterator[Node]:
        yield from (penalty.of for penalty in self.penalties)

    def scalars(self) -> Iterator[Scalar]:
        yield from (penalty.strength for penalty in self.penalties)
        if isinstance(self.limit, Scalar):
            yield self.limit

    def bind(self, values: Mapping[str, float]) -> Budget:
        penalties = tuple(penalty.bind(values) for penalty in self.penalties)
        return replace(self, penalties=penalties, limit=_bound_at(self.limit, values))

    def __repr__(self) -> str:
        return f"{' + '.join(map(str, self.penalties))} <= {self.limit}"
