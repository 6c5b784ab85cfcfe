"""The folded terms and the bounds, gathered into one cost for each coefficient."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from cvxreg.problem.atoms import L1
from cvxreg.problem.problem import Problem, of_structure
from cvxreg.runtime.arrays import Array


@dataclass(frozen=True)
class Separable:
    """`weight·|x − kink| + ridge·x²/2 + tilt·x` on `[lower, upper]`. All but `kink` are per member."""

    weight: Array
    kink: Array
    ridge: Array
    tilt: Array
    lower: Array
    upper: Array

    @staticmethod
    def of(problem: Problem, prices: Array | None = None) -> Separable:
        """Folded budgets count as penalties at the given prices, and not at all without them."""
        return _gathered(problem, prices) if problem.budgets and prices is not None else _without_budgets(problem)


@of_structure
def _without_budgets(problem: Problem) -> Separable:
    return _gathered(problem, None)


def _gathered(problem: Problem, prices: Array | None) -> Separable:
    width = problem.data.m
    kink = np.zeros(width)
    weight, ridge, tilt = Spread(width), Spread(width), Spread(width)
    for term in problem.terms:
        if not term.folded:
            continue
        of = term.map
        if isinstance(term.atom, L1) and of.shifted:
            used = of.values != 0
            kink[of.columns[used]] = -of.offset[used] / of.values[used] + 0.0
        if term.budget is not None and prices is None:
            continue
        strength = term.strength if prices is None else term.price(prices)
        if isinstance(term.atom, L1):
            weight.add(strength, of.span, np.abs(of.values))
        else:
            ridge.add(strength, of.span, of.values**2)
            if of.shifted:
                tilt.add(strength, of.span, of.values * of.offset)
    return Separable(weight.total(), kink, ridge.total(), tilt.total(), *problem.box)


class Spread:
    """A sum of per-member strengths times per-column factors, written out only once."""

    def __init__(self, width: int) -> None:
        self._fixed = np.zeros((1, width))
        self._strengths: list[Array] = []
        self._factors: list[Array] = []

    def add(self, strength: Array, columns: Array | slice, factors: Array) -> None:
        if len(strength) == 1:
            self._fixed[0, columns] += strength * factors
        else:
            self._strengths.append(strength)
            self._factors.append(np.zeros(self._fixed.shape[1]))
            self._factors[-1][columns] = factors

    def total(self) -> Array:
        if not self._strengths:
            return self._fixed
        strengths = np.column_stack([*self._strengths, np.ones(len(self._strengths[0]))])
        return strengths @ np.vstack([*self._factors, self._fixed])
