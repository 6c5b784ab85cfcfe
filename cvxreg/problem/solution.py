"""What an engine proposes: points, and the multipliers that let the certificate check them."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from cvxreg.problem.problem import Problem
from cvxreg.runtime.arrays import Array, Members


class ConePoint(NamedTuple):
    """The variables and multipliers of a custom term's `ConeForm`, whose argument is the term's over `size`.

    In a budget, the form is the linear one.
    """

    size: float
    x: Array
    dual: Array


@dataclass
class Solution:
    """One row per member. Multipliers are signed so that the gradient of the loss plus `Σ A'·v` is zero.

    `terms` has them for each term that is not folded, by its position; `slopes` for a loss with a kink.
    """

    points: Array
    rows: Array
    prices: Array
    terms: dict[int, Array]
    slopes: Array | None = None
    solver_points: Array | None = None  # a CVXPY solver's own, before polishing
    cone_points: dict[int, ConePoint] = field(default_factory=dict)  # by position, of a lone member; optional

    @staticmethod
    def at(problem: Problem, points: Array) -> Solution:
        """These points, with every multiplier zero."""
        count = len(points)
        terms = {i: np.zeros((count, len(term.map))) for i, term in enumerate(problem.terms) if not term.folded}
        slopes = np.zeros((count, problem.data.n)) if problem.loss.width == 0 else None
        return Solution(points, np.zeros((count, len(problem.rows))), np.zeros((count, problem.budgets)), terms, slopes)

    def take(self, members: Members) -> Solution:
        slopes, own = (None if part is None else part[members] for part in (self.slopes, self.solver_points))
        terms = {i: multipliers[members] for i, multipliers in self.terms.items()}
        return Solution(self.points[members], self.rows[members], self.prices[members], terms, slopes, own)

    def towards(self, other: Solution, share: float) -> Solution:
        """This share of the way to another. Entries in which the two agree stay exact."""

        def mixed(own: Array, theirs: Any) -> Array:
            return own + share * (theirs - own)

        terms = {i: mixed(multipliers, other.terms[i]) for i, multipliers in self.terms.items()}
        rows, prices = mixed(self.rows, other.rows), mixed(self.prices, other.prices)
        slopes = None if self.slopes is None else mixed(self.slopes, other.slopes)
        return Solution(mixed(self.points, other.points), rows, prices, terms, slopes)

    def put(self, members: Members, other: Solution) -> None:
        self.points[members], self.rows[members], self.prices[members] = other.points, other.rows, other.prices
        for i, multipliers in other.terms.items():
            self.terms[i][members] = multipliers
        if self.slopes is not None:
            self.slopes[members] = other.slopes
        if other.solver_points is not None:
            if self.solver_points is None:
                self.solver_points = np.full_like(self.points, np.nan)
            self.solver_points[members] = other.solver_points
