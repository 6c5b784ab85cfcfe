"""Smooth the loss to get close, then solve exactly on the rows whose sign is still in doubt.

The other rows enter as one linear term. If none of them changes sign, the answer is exact for all rows
(the preprocessing idea of Portnoy and Koenker).
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from cvxreg.engines import newton
from cvxreg.engines.active_set import engine as active_set
from cvxreg.engines.active_set.polyhedral import LossRows
from cvxreg.engines.base import Run, resting
from cvxreg.engines.quadratic import Quadratic, ridge_rows
from cvxreg.problem.problem import Problem
from cvxreg.problem.solution import Solution
from cvxreg.runtime.arrays import Array


def _rows_in_doubt(columns: int) -> int:
    return 150 + 3 * columns


def _used(points: Array) -> int:
    """About how many coefficients an answer near this point has in use."""
    return min(points.size, max(int(1.2 * np.count_nonzero(points)), 50))


def fit_a_tableau(rows: int, columns: int) -> bool:
    return min(rows, 4 * _rows_in_doubt(columns)) * columns <= active_set.MOST_TABLEAU  # their number may double twice


def _residuals(problem: Problem, points: Array) -> Array:
    return (problem.data.response - problem.data.fitted(points))[0]


def approach(problem: Problem, start: Solution | None, run: Run) -> Solution:
    """Round the kink over a band that holds a shrinking share of the residuals. The slopes are that loss's."""
    data, loss, solution = problem.data, problem.loss, resting(problem, start)
    if start is None:  # least squares on targets clipped to their bulk is a good first guess
        clipped = np.clip(data.response, *np.quantile(data.response[0, :: max(data.n // 5000, 1)], [0.02, 0.98]))
        solution.points = data.factor().solve(data.adjoint(clipped))
        if data.setup.centred:
            solution.points[0, -1] += loss.centre(_residuals(problem, solution.points), data.weights)
    used, residual = _used(solution.points), _residuals(problem, resting(problem, solution).points)
    last = _rows_in_doubt(used) / data.n
    final = min(max(min(2 * last, 0.12), 0.8 * used / data.n), 0.5)  # each coefficient in use fits a row exactly
    for share in [0.15, final] if start is None and last < 0.03 else [final]:
        width = 2 * float(np.quantile(np.abs(residual[:: max(data.n // 5000, 1)]), share))
        if width > 1e-9 * data.spread[0]:
            loss = replace(loss, width=width)
            solution = newton.minimise(problem, loss, solution, run, enough=share * data.m / data.n)
            residual = _residuals(problem, solution.points)
    return replace(resting(problem, solution), slopes=loss.slope(residual)[None])


def solve(problem: Problem, start: Solution | None, run: Run) -> Solution:
    data = problem.data
    far = data.n > 2 * _rows_in_doubt(data.m) or (start is None and data.n > 2 * data.m > 80)
    return _exactly(problem, approach(problem, start, run) if far else resting(problem, start), run)


def _exactly(problem: Problem, start: Solution, run: Run) -> Solution:
    data, loss, point = problem.data, problem.loss, start.points
    wanted, weights, residual = _rows_in_doubt(_used(point)), data.row_weights, _residuals(problem, point)
    while not run.clock.expired:
        distances = np.where(weights > 0, np.abs(residual), np.inf)
        doubtful = np.argpartition(distances, wanted)[:wanted] if data.n > 1.2 * wanted else np.arange(data.n)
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
        reached = _residuals(problem, solution.points)
        flipped = (reached * slopes * weights < -1e-15 * data.spread[0] * weights).any()
        slopes[doubtful] = -solution.slopes[0] / share
        solution.slopes = slopes[None]
        if data.n <= 1.2 * wanted or flatness[0] < 0 or not (flipped or flatness[0] == 0):
            return solution
        if problem.objective(solution.points) < problem.objective(point):
            point, residual = solution.points, reached
        wanted *= 2
    return Solution.at(problem, point)


def _dense_rows(problem: Problem, rows: Array) -> Array:
    data = problem.data
    return data.matrix(rows).toarray() - data.lean if data.sparse else data.matrix(rows)
