"""g(z) = fn(z), for a user's convex CVXPY function. It may be negative, or infinite outside its domain."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator
from typing import Any

import numpy as np
from scipy import sparse

from cvxreg.errors import ModelError
from cvxreg.language.convexity import check_convex
from cvxreg.problem.atoms.base import Atom
from cvxreg.runtime.arrays import Array
from cvxreg.runtime.caching import cached_property


def _holds(rule: Any) -> bool:
    """Just outside its domain a function may evaluate to anything, as 1/z does. Only an equality may be rounded."""
    from cvxpy.constraints import Equality

    allowed = 1e-12 * np.abs(rule.args[0].value).max() if isinstance(rule, Equality) else 0.0
    return bool(np.abs(rule.residual).max() <= allowed)  # its sign differs between versions of CVXPY


class Custom(Atom):
    degree = 0  # nothing is proved of how it scales

    def __init__(self, function: Callable[[Any], Any], count: int) -> None:
        import cvxpy as cp

        from cvxreg.problem.atoms.fingerprint import fingerprint

        self._function, self._argument = function, cp.Variable(count)
        try:
            self._result = function(self._argument)
        except Exception as error:
            raise ModelError(f"The custom function fails on a CVXPY vector of {count} entries: {error}") from error
        self._fingerprint = fingerprint(self._result, self._argument)  # before CVXPY notes anything on it
        check_convex(self._result, self._argument)
        self.never_negative = bool(self._result.is_nonneg())
        try:
            self._domain = list(self._result.domain)
        except TypeError:  # CVXPY's indicator has none
            raise ModelError("A custom function cannot use indicator. Give those rules as constraints.") from None

    @property
    def structure(self) -> Hashable:
        return self._fingerprint

    @cached_property
    def power(self) -> float:
        if "power" not in (facts := self._facts(self._argument.size)):
            facts["power"] = self._measured_power()
        return facts["power"]

    def _measured_power(self) -> float:
        """The d with `fn(c·z) = c^d·fn(z)`, if that holds at random points over 24 decades of c; else 0."""
        generator, factors = np.random.default_rng(0), 10.0 ** np.array([1, -12, -4, 4, 12])
        points = generator.standard_normal((len(factors), self._argument.size))
        points[1::2] = np.abs(points[1::2])
        ratios = (self.value(np.array([factor * point, point])) for factor, point in zip(factors, points))
        with np.errstate(all="ignore"):
            power = np.round(np.log10(np.divide(*next(ratios))), 12)
            holds = power >= 1 and all(abs(a / b / c**power - 1) <= 1e-10 for (a, b), c in zip(ratios, factors[1:]))
        return float(power) if holds else 0.0

    def is_qp(self, in_budget: bool) -> bool:
        return bool(self._result.is_pwl() if in_budget else self._result.is_qpwa()) and all(
            argument.is_pwl() for rule in self._domain for argument in rule.args
        )

    @property
    def suits_ecos(self) -> bool:
        dims = self.cone_form(self._argument.size).dims
        return not (dims.psd or dims.p3d)

    def value(self, z: Array) -> Array:
        values = np.empty(len(z))
        for k, entries in enumerate(z):
            self._argument.save_value(entries)  # unchecked, which is several times as quick
            with np.errstate(all="ignore"):
                values[k] = np.sum(self._result.value) if all(map(_holds, self._domain)) else np.inf
        return np.where(np.isnan(values), np.inf, values)

    def trespasses(self, entries: Array) -> Iterator[tuple[Any, Array]]:
        """The inequalities of the domain that these entries break: their gradients, as rows, and by how much."""
        from cvxpy.constraints import Inequality

        self._argument.save_value(entries)
        for rule in (rule for rule in self._domain if isinstance(rule, Inequality) and rule.expr.is_affine()):
            excess = np.ravel(rule.expr.value, order="F")
            if (broken := np.flatnonzero(excess > 0)).size and rule.expr.variables():
                gradients = rule.expr.grad[self._argument]
                gradients = sparse.csr_array(gradients.T if sparse.issparse(gradients) else np.atleast_2d(gradients))
                yield gradients[broken], excess[broken]

    def cvxpy(self, z: Any) -> Any:
        import cvxpy as cp

        result = self._function(z)
        return cp.sum(result) if result.shape else result

    def admissible(self, v: Array, strength: Array) -> Array:
        return v * (strength > 0)[:, None]
