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
    band = diagonal[:, None]
    for term in coupled_ridges(problem):
        rows, columns, values = term.map.rows, term.map.columns, term.strength[0] ** 0.5 * term.map.values
        for apart in range(len(rows)):  # entries are in the order of their rows, and then of their columns
            left, right = slice(len(rows) - apart), slice(apart, None)
            if not (paired := rows[left] == rows[right]).any():
                break
            distance = (columns[right] - columns[left]) * paired
            if (width := max(distance.max() + 1, band.shape[1])) > _WIDEST:
                return None
            sums = np.bincount(
                columns[left] * width + distance, values[left] * values[right] * paired, width * len(band)
            )
            sums = sums.reshape(len(band), width)
            sums[:, : band.shape[1]] += band
            band = sums
    return band.T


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
