"""Huber loss by Newton steps, each solved by the active-set or the descent engine."""

from __future__ import annotations

import numpy as np

from cvxreg.data.design import Sweep
from cvxreg.engines.active_set import engine as active_set
from cvxreg.engines.base import Engine, Run, one_by_one, resting
from cvxreg.engines.conjugate_gradients import conjugate_gradients
from cvxreg.engines.descent import engine as descent
from cvxreg.engines.descent.blocks import not_separable
from cvxreg.engines.quadratic import Quadratic, ridge_rows, with_ridge_multipliers
from cvxreg.engines.smooth import LAPACK
from cvxreg.language.loss import Loss
from cvxreg.problem.problem import Problem
from cvxreg.problem.separable import Separable
from cvxreg.problem.solution import Solution
from cvxreg.runtime.arrays import EPS, Array

_LEAST_DAMPING = 1e-10
_BACKTRACKS = 8


def _can_sweep(problem: Problem) -> bool:
    return problem.data.in_memory and not len(problem.rows) and not_separable(problem) is None


def _declines(problem: Problem) -> str | None:
    if problem.loss.kind != "huber" or problem.data.diagonal:
        return "it takes Huber loss only, and needs an X"
    return None if _can_sweep(problem) else active_set.not_polyhedral(problem)


def _backtracked(
    problem: Problem, loss: Loss, point: Array, step: Array, value: float, ends: tuple[float, float, float]
) -> tuple[float, tuple[Array, Sweep, float] | None]:
    """A share of the step that descends, with the point, sweep and value there, if one is found.

    `ends` has the objective's slope at the start of the step, its change over it, and its slope at the end. A step
    fails by running into kinks, so the lowest point is near where the tangents at its two ends meet.
    """
    (fall, change, rise), length, penalty = ends, 1.0, float(problem.penalty(point)[0])
    for _ in range(_BACKTRACKS):
        meeting = (rise * length - change) / (rise - fall) if rise > fall else length
        length = min(length / 2, max(length / 30, meeting))
        trial = point + length * step
        sweep, penalty_there = problem.data.sweep(trial, loss=loss), float(problem.penalty(trial)[0])
        if (change := float(sweep.value[0]) + penalty_there - value) < 0:
            return length, (trial, sweep, value + change)
        rise = float(np.vdot(sweep.gradient, step)) + (penalty_there - penalty) / length
    return length, None


def minimise(problem: Problem, loss: Loss, start: Solution | None, run: Run, enough: float = 1e-22) -> Solution:
    """Step until a step is worth less than `enough` of the objective.

    Rows on the loss's straight parts have no curvature. Giving them `damping` × that of the parabola above
    the loss bridges Newton's method (0) and reweighted least squares (1), which always descends.
    """
    data, solution = problem.data, resting(problem, start)
    sweeping, feasible = _can_sweep(problem) and descent.suits(problem), True
    only_ridge = (
        not problem.constrained and bool(problem.terms) and all(term.atom.degree == 2 for term in problem.terms)
    )
    point, sweep = solution.points, data.sweep(solution.points, loss=loss)
    value, damping, careful, curvature = np.inf, 1.0 if start is None else 0.01, False, None

    def exactly(members: slice, start: Solution) -> Solution:
        nonlocal careful, feasible, sweeping
        found, flatness = active_set.minimise(problem, smooth, start.points[0], run, careful=careful)
        careful = careful or bool(active_set.needs_root(problem, flatness)[0])
        feasible, sweeping = flatness[0] != active_set.NO_POINT, False  # sweeps that were slow once would be so again
        return found

    for _ in range(200):
        curvature = curvature or data.curvature(loss, point[0], damping)
        smooth = Quadratic(curvature, point[0], sweep.gradient, sweep.slope_size, ridge_rows(problem))
        if sweeping and only_ridge:
            trial, _ = conjugate_gradients(smooth, Separable.of(problem), run, 1000, gain=0.1)
            solution = with_ridge_multipliers(problem, trial)
        elif sweeping:
            from cvxreg.engines.descent.rounds import Descent

            solution = Descent(problem, smooth, Solution.at(problem, point), run).solve(exactly, gain=1e-2)
        else:
            solution = exactly(slice(None), Solution.at(problem, point))
        if not feasible or run.clock.expired:
            break
        trial = solution.points
        step, there = trial - point, data.sweep(trial, loss=loss)
        penalty_change = float((problem.penalty(trial) - problem.penalty(point))[0])
        trial_value = float((there.value + problem.penalty(trial))[0])
        if trial_value <= 1e-24 * data.spread[0] * min(data.spread[0] / loss.width, loss.high):
            break  # the fit is perfect
        # Where a huge outlier drowns the change in value, the slopes at both ends still show it.
        change = trial_value - value
        if abs(change) <= 1e-11 * abs(trial_value):
            change = float(np.vdot(sweep.gradient + there.gradient, step)) / 2 + penalty_change
        promised = -float(np.vdot(sweep.gradient, step)) - penalty_change
        worth = abs(float(np.vdot(there.gradient - sweep.gradient, step)))
        scale = float(there.slope_size[0]) ** 2 * loss.width + 1e-6 * min(
            trial_value, float(data.spread[0] * there.slope_size[0])
        )
        if worth <= enough * scale and (
            abs(promised) <= max(enough, 1e-13) * max(scale, abs(trial_value)) or not step.any()
        ):
            break
        if np.abs(step * data.size).max() <= 8 * EPS * np.abs(point * data.size).max() and damping < 1e-4:
            break  # under a narrow band, the rounding of the residuals outweighs what is left to gain
        if change <= 0 or worth <= 1e-14 * scale:
            good = change <= -0.25 * promised or worth <= 1e-14 * scale
            point, sweep, value = trial, there, trial_value
            damping = max(damping / 30, _LEAST_DAMPING) if good else min(damping * 3, 1.0)
            if worth > 1e-7 * scale or damping > 1e-4:
                curvature = None
        else:
            rise = float(np.vdot(there.gradient, step)) + penalty_change
            length, shorter = _backtracked(problem, loss, point, step, value, (-promised, change, rise))
            if shorter:
                point, sweep, value = shorter
            elif damping == 1:
                break  # not even the safe step descends
            damping, curvature = min(damping * (3 if length > 0.1 else 100), 1.0), None
    return solution


def _solve(problem: Problem, start: Solution | None, run: Run) -> Solution:
    data = problem.data
    if data.p >= data.n and data.in_memory and problem.plain:
        # Wide least squares interpolates, as a rule, and then it minimises every loss.
        start = LAPACK.solve(problem.changed(data=data.with_loss(Loss())), None, run)
        if data.sweep(start.points).slope_size[0] <= 1e-11 * min(data.spread[0], 1e3 * problem.loss.high):
            return start
    return minimise(problem, problem.loss, start, run, 1e-22 if run.tol <= 1e-8 else run.tol**2 / 100)


NEWTON = Engine(
    "newton", "damped Newton steps, each an exact penalised least-squares solve", one_by_one(_solve), _declines
)
