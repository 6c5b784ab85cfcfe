"""Quantile loss: smooth it to get close, then solve exactly on the rows whose sign is still in doubt.

The other rows enter as one linear term. If none of them changes sign, the answer is exact for all rows
(the preprocessing idea of Portnoy and Koenker).
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from cvxreg.engines import newton
from cvxreg.engines.active_set import engine as active_set
from cvxreg.engines.active_set.polyhedral import LossRows
from cvxreg.engines.base import Engine, Run, one_by_one, resting
from cvxreg.engines.quadratic import Quadratic, ridge_rows
from cvxreg.problem.problem import Problem
from cvxreg.problem.solution import Solution
from cvxreg.runtime.arrays import Array


def _declines(problem: Problem) -> str | None:
    data = problem.data
    if problem.loss.width or (data.diagonal and data.n > 500):
        return "it takes quantile loss only, and needs an X"
    if min(data.n, 4 * _rows_in_doubt(problem)) * data.m > active_set.MOST_TABLEAU:  # their number may double twice
        return "there are too many rows and columns for a dense tableau"
    return active_set.not_polyhedral(problem)


def _rows_in_doubt(problem: Problem) -> int:
    return 150 + 3 * problem.data.m


def _approach(problem: Problem, start: Solution | None, run: Run) -> Solution:
    """Round the kink over a band that holds a shrinking share of the residuals."""
    data, solution, last = problem.data, start, _rows_in_doubt(problem) / problem.data.n
    if start is None:  # least squares on targets clipped to their bulk is a good first guess
        clipped = np.clip(data.response, *np.quantile(data.response[0, :: max(data.n // 5000, 1)], [0.02, 0.98]))
        solution = Solution.at(problem, data.factor().solve(data.adjoint(clipped)))
        if data.setup.centred:
            solution.points[0, -1] += problem.loss.centre(
                (data.response - data.fitted(solution.points))[0], data.weights
            )
    for share in [0.15, 2 * last] if start is None and last < 0.03 else [min(2 * last, 0.12)]:
        distances = np.abs(data.response - data.fitted(resting(problem, solution).points))[0]
        width = 2 * float(np.quantile(distances[:: max(data.n // 5000, 1)], share))
        if width > 1e-9 * data.spread[0]:
            solution = newton.minimise(
                problem, replace(problem.loss, width=width), solution, run, enough=share * data.m / data.n
            )
    return resting(problem, solution)


def _solve(problem: Problem, start: Solution | None, run: Run) -> Solution:
    data, loss, wanted = problem.data, problem.loss, _rows_in_doubt(problem)
    far = data.n > 2 * wanted or (start is None and data.n > 2 * data.m > 80)
    solution = _approach(problem, start, run) if far else resting(problem, start)
    weights, point = data.row_weights, solution.points
    residual = (data.response - data.fitted(point))[0]
    while not run.clock.expired:
        distances = np.where(weights > 0, np.abs(residual), np.inf)
        doubtful = np.argpartition(distances, wanted)[:wanted] if data.n > 2 * wanted else np.arange(data.n)
        doubtful = np.sort(doubtful[weights[doubtful] > 0])
        slopes = np.where(residual > 0, loss.high, loss.low)
        slopes[doubtful] = 0
        smooth = Quadratic(None, point[0], -data.adjoint(slopes[None]), np.ones(1), ridge_rows(problem))
        share = weights[doubtful]
        rows = LossRows(
            _dense_rows(problem, doubtful),
            -data.response[0, doubtful],
            share * (loss.high - loss.low) / 2,
            -share * (loss.high + loss.low) / 2,
        )
        solution, flatness = active_set.minimise(problem, smooth, point[0], run, loss_rows=rows)
        assert solution.slopes is not None
        reached = (data.response - data.fitted(solution.points))[0]
        flipped = (reached * slopes * weights < -1e-15 * data.spread[0] * weights).any()
        slopes[doubtful] = -solution.slopes[0] / share
        solution.slopes = slopes[None]
        if data.n <= 2 * wanted or flatness[0] < 0 or not (flipped or flatness[0] == 0):
            return solution
        if problem.objective(solution.points) < problem.objective(point):
            point, residual = solution.points, reached
        wanted *= 2
    return Solution.at(problem, point)


def _dense_rows(problem: Problem, rows: Array) -> Array:
    data = problem.data
    return data.matrix(rows).toarray() - data.lean if data.sparse else data.matrix(rows)


QUANTILE = Engine(
    "quantile",
    "Newton steps on a smoothed loss, then an exact solve on the rows in doubt",
    one_by_one(_solve),
    _declines,
)
