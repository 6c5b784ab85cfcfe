"""The smooth part of a problem, or a local model of it: what the active-set and descent engines minimise."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse

from cvxreg.data.design import Design, Sweep
from cvxreg.problem.problem import Problem, Term
from cvxreg.problem.separable import Separable
from cvxreg.problem.solution import Solution
from cvxreg.runtime.arrays import Array, Members, of_members


def coupled_ridges(problem: Problem) -> list[Term]:
    return [term for term in problem.penalties if term.atom.degree == 2 and not term.folded]


def ridge_rows(problem: Problem) -> tuple[Any, Array] | None:
    """`(B, c)` with `‖B·x + c‖²/2` equal to the ridge terms that are not folded, for the first member."""
    terms = coupled_ridges(problem)
    if not terms:
        return None
    roots = [float(term.strength[0]) ** 0.5 for term in terms]
    matrix = sparse.vstack([root * term.map.csr for root, term in zip(roots, terms)], format="csc")
    return matrix, np.concatenate([root * term.map.offset for root, term in zip(roots, terms)])


def ridge_multipliers(problem: Problem, points: Array) -> dict[int, Array]:
    """Those of the ridge terms that are not folded, by position: they are the terms' gradients."""
    ridges = [(i, term) for i, term in enumerate(problem.terms) if term.atom.degree == 2 and not term.folded]
    return {i: term.strength[:, None] * term.map(points) for i, term in ridges}


def ridge_gradient(problem: Problem, points: Array) -> Array:
    """Of all the ridge terms, folded or not."""
    costs = Separable.of(problem)
    gradient = costs.ridge * points + costs.tilt
    for position, multipliers in ridge_multipliers(problem, points).items():
        problem.terms[position].map.add_adjoint(multipliers, gradient)
    return gradient


def with_ridge_multipliers(problem: Problem, points: Array) -> Solution:
    """The solution of a problem whose only terms of any strength are ridges."""
    solution = Solution.at(problem, points)
    solution.terms |= ridge_multipliers(problem, points)
    return solution


@dataclass(frozen=True)
class Quadratic:
    """`slope·Δ + ‖Z·Δ‖²_S/2 + ‖B·x + c‖²/2`, for `Δ = x − origin`. Without `data` there is no `Z`.

    `slope` is per member. `scale` is the size of the residuals behind it, which sets its rounding noise.
    """

    data: Design | None
    origin: Array
    slope: Array
    scale: Array
    ridge: tuple[Any, Array] | None
    sweep: Callable[[Array], Sweep] | None = None  # which gives the gradient, if it is the data's own squared loss

    @staticmethod
    def of(problem: Problem) -> Quadratic:
        """Squared loss, about 0."""
        data = problem.data
        # On dense X a batch's products are quick enough that keeping them would save nothing.
        keeps = data.sparse and len(data.level) == 1
        sweep = data.sweep if problem.count == 1 else data.gathered_sweep if keeps else None
        return Quadratic(data, np.zeros(data.m), -data.pull, data.response_size, ridge_rows(problem), sweep)

    def about(self, origin: Array, slope: Array) -> Quadratic:
        """The same curvature, with this gradient at this point."""
        return replace(self, origin=origin, slope=slope, sweep=None)

    @property
    def at_origin(self) -> Array:
        """Each member's gradient there."""
        return self.slope if self.ridge is None else self.gradient(self.origin[None])

    def gradient(self, points: Array, members: Members = slice(None)) -> Array:
        data, steps, slope = self.data, points - self.origin, of_members(self.slope, members)
        if data is None or not steps.any():
            gradient = slope + np.zeros_like(points)
        elif self.sweep and not data.has_gram:
            gradient = self.sweep(points).gradient  # which the certificate will ask for if these points are the last
        else:
            gradient = steps @ data.gram() if data.has_gram else data.curved(steps)
            gradient += slope
        if self.ridge is not None:
            matrix, offset = self.ridge
            gradient += (points @ matrix.T + offset) @ matrix
        return gradient
