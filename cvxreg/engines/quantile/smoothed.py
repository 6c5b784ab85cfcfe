"""Newton steps with the loss's kink rounded over a band, which holds a shrinking share of the residuals."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from cvxreg.engines import newton
from cvxreg.engines.base import Run, resting
from cvxreg.engines.snapping import snapped
from cvxreg.language.loss import Loss
from cvxreg.problem.problem import Problem
from cvxreg.problem.solution import Solution
from cvxreg.runtime.arrays import Array

_PROBES = 5000  # residuals that are enough to find a quantile of
_NARROWING, _MOST_WIDTHS = 8, 8


def rows_in_doubt(columns: int) -> int:
    return 150 + 3 * columns


def in_use(points: Array) -> int:
    """About how many coefficients an answer near this point has in use."""
    return min(points.size, max(int(1.2 * np.count_nonzero(points)), 50))


def stalls_pivots(fitted_rows: int, points: Array) -> bool:
    """Whether so many more rows are fitted exactly than a vertex needs that the exact solve would be slow."""
    return fitted_rows > max(3 * in_use(points), 300)


def _first_guess(problem: Problem) -> Solution:
    """Least squares on targets clipped to their bulk."""
    data = problem.data
    clipped = np.clip(data.response, *np.quantile(data.response[0, :: max(data.n // _PROBES, 1)], [0.02, 0.98]))
    points = data.factor().solve(data.adjoint(clipped))
    if data.setup.centred:
        points[0, -1] += problem.loss.centre(data.residuals(points)[0], data.weights)
    return Solution.at(problem, points)


def approach(problem: Problem, start: Solution | None, run: Run) -> tuple[Solution, bool]:
    """A point near the answer, with the smoothed loss's slopes; and whether it is the answer itself."""
    data, loss, solution = problem.data, problem.loss, resting(problem, start or _first_guess(problem))
    used, residual = in_use(solution.points), data.residuals(solution.points)[0]
    last = rows_in_doubt(used) / data.n
    final = min(max(min(2 * last, 0.12), 0.8 * used / data.n), 0.5)  # each coefficient in use fits a row exactly
    for share in [0.15, final] if start is None and last < 0.03 else [final]:
        width = 2 * float(np.quantile(np.abs(residual[:: max(data.n // _PROBES, 1)]), share))
        if width <= 1e-9 * data.spread[0]:  # that share of the rows is fitted exactly already
            width = 1e-2 * data.spread[0]
        loss = replace(loss, width=width)
        solution = newton.minimise(problem, loss, solution, run, enough=share * data.m / data.n)
        residual = data.residuals(solution.points)[0]
    slopes = loss.slope(residual)
    in_band = int(np.count_nonzero((slopes > loss.low) & (slopes < loss.high)))
    crowded = in_band > 2 * final * data.n and stalls_pivots(in_band, solution.points)
    exact = _in_the_limit(problem, loss, solution, run) if crowded else None
    return exact or replace(solution, slopes=slopes[None]), exact is not None


def _in_the_limit(problem: Problem, loss: Loss, start: Solution, run: Run) -> Solution | None:
    """The exact answer with no pivots, if it is found.

    Below some width the smoothed answer is linear in the width (Madsen and Nielsen), so two of them give its limit.
    The slopes `u` at either one show that the objective is at least `mean(u·r)` plus the penalties there.
    """
    data, found = problem.data, list[tuple[Solution, float]]()
    for _ in range(_MOST_WIDTHS):
        start = newton.minimise(problem, loss, start, run)
        residual = data.residuals(start.points)[0]
        start.slopes, loss = loss.slope(residual)[None], replace(loss, width=loss.width / _NARROWING)
        found = [*found[-1:], (start, (data.average(start.slopes * residual) + problem.penalty(start.points))[0])]
        limit = found[0][0].towards(start, _NARROWING / (_NARROWING - 1)).points[0]
        points = snapped(problem, limit, 1e-10)[None]
        if len(found) == 2 and _is_feasible(problem, points):
            value = problem.objective(points)[0]
            for witness, least in found:  # the wider band's slopes have the less rounding
                if value <= least * (1 + min(run.tol, 1e-8) / 100) + 1e-14 * data.spread[0]:
                    return replace(witness, points=points)
    return None


def _is_feasible(problem: Problem, points: Array) -> bool:
    within_budgets = (problem.spent(points) <= problem.limits * (1 + 1e-14)).all()
    return bool(within_budgets and problem.rows.errors(points).max(initial=0.0) <= 1e-14)
