"""Whether a problem's constraints can hold, decided without its data."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from cvxreg.data.dense import Dense
from cvxreg.engines.active_set import engine as active_set
from cvxreg.engines.base import Run, resting
from cvxreg.engines.quadratic import Quadratic
from cvxreg.problem.problem import Problem, of_structure
from cvxreg.problem.quadratic_program import to_qp
from cvxreg.runtime.arrays import Array
from cvxreg.runtime.limits import Clock
from cvxreg.verification.feasibility import overshoots


def contradictory(problem: Problem) -> Array:
    """The members in which some lower limit lies above its upper one."""
    return _contradictory(problem) | np.zeros(problem.count, dtype=bool)


@of_structure
def _contradictory(problem: Problem) -> Array:
    found = np.zeros(1, dtype=bool)
    for lower, upper in (problem.box, (problem.rows.lower, problem.rows.upper)):
        if np.count_nonzero(crossed := lower > upper):
            found = found | crossed.any(axis=1)
    if problem.budgets and not problem.has_custom:
        found = found | (problem.limits < 0).any(axis=1)
    return found


def _without_loss(problem: Problem) -> Problem:
    """One row of zeros in place of the data, which lends only its scales."""
    data = problem.data
    blank = Dense.plain(np.zeros((1, data.m)))
    blank.extent, blank.spread = (np.ones(data.m) if data.diagonal else data.extent), data.spread
    return problem.changed(data=blank)


def _with_budgets(problem: Problem, kept: list[int], minimised: int | None = None) -> Problem:
    terms = [term for term in problem.terms if term.budget in kept]
    terms += [
        replace(term, budget=None) for term in problem.terms if minimised is not None and term.budget == minimised
    ]
    return problem.changed(
        terms=tuple(terms), limits=np.where(np.isin(np.arange(problem.budgets), kept), problem.limits, np.inf)
    )


def least_spent(problem: Problem, budget: int, least: Callable[[Problem], float]) -> float:
    """Of one budget, while all the other constraints hold."""
    others = [k for k in range(problem.budgets) if k != budget and problem.limits[0, k] < np.inf]
    return least(_with_budgets(_without_loss(problem), others, budget))


def _polyhedron_is_feasible(problem: Problem, clock: Clock) -> bool:
    if not active_set.not_polyhedral(problem):
        zero = np.zeros(problem.data.m)
        flat = Quadratic(None, zero, zero[None], np.zeros(1), None)
        return active_set.minimise(problem, flat, zero, Run(clock=clock))[1][0] != active_set.NO_POINT
    from scipy.optimize import Bounds, LinearConstraint, milp

    _, costs, matrix, lower, upper = to_qp(problem)
    rows, options = LinearConstraint(matrix, lower, upper), {"time_limit": clock.remaining}
    return milp(0 * costs, constraints=rows, bounds=Bounds(), options=options).status != 2


def is_feasible(problem: Problem, least: Callable[[Problem], float], clock: Clock) -> bool:
    """For one member; true if time runs out.

    Curved budgets are added one by one: each must exceed the least that it can spend.
    """
    if contradictory(problem)[0]:
        return False
    if not overshoots(problem, resting(problem, None).points):
        return True
    blank = _without_loss(problem)
    curved = sorted({term.budget for term in problem.terms if term.budget is not None and not term.atom.polyhedral})
    kept = [k for k in range(problem.budgets) if k not in curved]
    if not _polyhedron_is_feasible(_with_budgets(blank, kept), clock):
        return False
    for k in curved:
        limit = problem.limits[0, k]
        if limit < np.inf and least(_with_budgets(blank, kept, k)) > limit + 1e-12 * abs(limit):
            return False
        kept.append(k)
    return True
