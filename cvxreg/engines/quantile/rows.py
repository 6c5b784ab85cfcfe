"""Smooth the loss to get close, then solve exactly on the rows whose sign is still in doubt.

The other rows enter as one linear term. If none of them changes sign, the answer is exact for all rows
(the preprocessing idea of Portnoy and Koenker).
"""

from __future__ import annotations

import numpy as np

from cvxreg.engines.active_set import engine as active_set
from cvxreg.engines.active_set.polyhedral import LossRows
from cvxreg.engines.base import Run, resting
from cvxreg.engines.quadratic import Quadratic, ridge_rows
from cvxreg.engines.quantile.smoothed import approach, in_use, rows_in_doubt, stalls_pivots
from cvxreg.problem.problem import Problem
from cvxreg.problem.solution import Solution
from cvxreg.runtime.arrays import Array


def fit_a_tableau(rows: int, columns: int) -> bool:
    return min(rows, 4 * rows_in_doubt(columns)) * columns <= active_set.MOST_TABLEAU  # their number may double twice


def solve(problem: Problem, start: Solution | None, run: Run) -> Solution:
    data, solution = problem.data, resting(problem, start)
    far = data.n > 2 * rows_in_doubt(data.m) or (start is None and data.n > 2 * data.m > 80)
    if not far:
        fitted_exactly = np.abs(data.residuals(solution.points)[0]) <= 1e-12 * data.spread[0]
        far = stalls_pivots(int(fitted_exactly.sum()), solution.points)
    solution, exact = approach(problem, start, run) if far else (solution, False)
    return solution if exact else _exactly(problem, solution, run)


def _exactly(problem: Problem, start: Solution, run: Run) -> Solution:
    data, loss, point = problem.data, problem.loss, start.points
    wanted, weights, residual = rows_in_doubt(in_use(point)), data.row_weights, data.residuals(point)[0]
    while not run.clock.expired:
        distances, takes_all = np.where(weights > 0, np.abs(residual), np.inf), data.n <= wanted + min(wanted, 300)
        doubtful = np.arange(data.n) if takes_all else np.argpartition(distances, wanted)[:wanted]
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
        reached = data.residuals(solution.points)[0]
        flipped = (reached * slopes * weights < -1e-15 * data.spread[0] * weights).any()
        slopes[doubtful] = -solution.slopes[0] / share
        solution.slopes = slopes[None]
        if takes_all or flatness[0] == active_set.NO_POINT or not (flipped or flatness[0] == active_set.CUT_SHORT):
            return solution
        if problem.objective(solution.points) < problem.objective(point):
            point, residual = solution.points, reached
        wanted *= 2
    return Solution.at(problem, point)


def _dense_rows(problem: Problem, rows: Array) -> Array:
    data = problem.data
    return data.matrix(rows).toarray() - data.lean if data.sparse else data.matrix(rows)
