"""Ridge terms on a series (Whittaker's and Hodrick and Prescott's smoother): the `lapack` engine's banded system."""

from __future__ import annotations

import numpy as np
from scipy.linalg import lapack

from cvxreg.engines.quadratic import coupled_ridges, ridge_gradient
from cvxreg.problem.problem import Problem
from cvxreg.problem.separable import Separable
from cvxreg.runtime.arrays import Array

_WIDEST = 12  # points that a row may span; forming the band takes time in its square
_LEAST_PIVOT = 1e-5  # relative; below it a gap in the weights leaves the answer all but free


def _band(problem: Problem, diagonal: Array) -> Array | None:
    """The Hessian's diagonals, from the main one down, or None if there are too many."""
    band = [diagonal]
    for term in coupled_ridges(problem):
        rows, columns, values = term.map.rows, term.map.columns, term.map.values
        band[0] = band[0] + np.bincount(columns, term.strength[0] * values**2, len(diagonal))
        for apart in range(1, len(rows)):  # entries are in the order of their rows, and then of their columns
            (first,) = (rows[apart:] == rows[:-apart]).nonzero()
            if not first.size:
                break
            left = columns[first]
            distance, products = columns[first + apart] - left, term.strength[0] * values[first] * values[first + apart]
            if distance.max() >= _WIDEST:
                return None
            band += [np.zeros(len(diagonal))] * (distance.max() + 1 - len(band))
            for d in range(distance.min(), distance.max() + 1):
                band[d] = band[d] + np.bincount(left, products * (distance == d), len(diagonal))
    return np.array(band, order="F")


def by_band(problem: Problem, costs: Separable) -> Array | None:
    """Solve, and refine on the true gradient. None if the system is not narrow, or too near to singular."""
    data = problem.data
    if (band := _band(problem, data.mean + costs.ridge[0])) is None:
        return None
    factor, failed = lapack.dpbtrf(band, lower=True)
    if failed or (factor[0] ** 2 < _LEAST_PIVOT * band[0]).any():
        return None
    point, before, gradient = np.zeros((1, data.m)), 0.0, -data.pull
    if any(term.map.shifted for term in problem.terms):
        gradient += ridge_gradient(problem, point)
    for _ in range(8):
        step = lapack.dpbtrs(factor, gradient[0], lower=True)[0]
        point -= step
        if (moved := np.abs(step).max()) ** 2 <= 1e-16 * before * np.abs(point).max():  # the next step, in effect
            return point
        before, gradient = moved, data.mean * point - data.pull + ridge_gradient(problem, point)
    return None
