"""Why a problem is infeasible: a minimal set of constraints, and how far each would have to give."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from cvxreg.errors import InfeasibleError
from cvxreg.problem.problem import Limits, Problem
from cvxreg.results.display import some
from cvxreg.workflows.feasibility import contradictory, least_spent
from cvxreg.workflows.solving import feasible, least_spending

_MOST_LOOSENINGS = 10


def _only(problem: Problem, kept: list[int]) -> Problem:
    owner = problem.entries.owner
    bounds, rows = (limits.only(np.isin(owner(limits.entry), kept)) for limits in (problem.bounds, problem.rows))
    return problem.changed(
        bounds=bounds, rows=rows, limits=np.where(np.isin(owner(problem.entries.budgets), kept), problem.limits, np.inf)
    )


def _loosened(problem: Problem, constraint: int, amount: float) -> Problem:
    owner = problem.entries.owner

    def widen(limits: Limits) -> Limits:
        by = (
            amount
            * (owner(limits.entry) == constraint)
            / (np.abs(limits.map.values) if limits is problem.bounds else 1.0)
        )
        return replace(limits, lower=limits.lower - by, upper=limits.upper + by)

    limits = problem.limits + amount * (owner(problem.entries.budgets) == constraint)
    return problem.changed(bounds=widen(problem.bounds), rows=widen(problem.rows), limits=limits)


def _needed(problem: Problem, settled: list[int], candidates: list[int]) -> list[int]:
    """A minimal part of `candidates` that conflicts with `settled`, by halving (Junker's QuickXplain)."""
    if settled and not feasible(_only(problem, settled)):
        return []
    if len(candidates) == 1:
        return candidates
    first, second = candidates[: len(candidates) // 2], candidates[len(candidates) // 2 :]
    from_second = _needed(problem, settled + first, second)
    return _needed(problem, settled + from_second, first) + from_second


def threshold(holds: Callable[[float], bool], low: float = 1e-100, high: float = 1e100, digits: int = 9) -> float:
    """The least positive value at which a monotone test holds, to so many digits."""
    while high > low * (1 + 10.0**-digits):
        middle = (low * high) ** 0.5 if high < 1e6 * low or not low < 1 < high else 1.0
        if low >= 1 and high > 1e6 * low:  # work outward from 1, so that no absurd value is tried needlessly
            middle = 1e3 * low
        elif high <= 1 and high > 1e6 * low:
            middle = 1e-3 * high
        low, high = (low, middle) if holds(middle) else (middle, high)
    return high


def _least_loosening(core: Problem, constraint: int) -> float:
    """A curved budget's takes one solve. Any other is searched for, which takes some forty."""
    for k in np.flatnonzero(core.entries.owner(core.entries.budgets) == constraint).tolist():
        curved = any(term.budget == k and not term.atom.polyhedral for term in core.terms)
        if curved and (short := least_spent(core, k, least_spending) - core.limits[0, k]) > 0:
            return float(short)
    return threshold(lambda amount: feasible(_loosened(core, constraint, amount)))


def infeasible_error(problem: Problem, names: tuple[str, ...]) -> InfeasibleError:
    conflict = _needed(problem, [], list(range(len(names))))
    core = _only(problem, conflict)

    loosening = {names[k]: _least_loosening(core, k) for k in conflict[:_MOST_LOOSENINGS]}
    fixes = ", or ".join(f"{name!r} by {amount:.6g}" for name, amount in loosening.items())
    what = "cannot hold" if len(conflict) == 1 else "cannot hold together"
    if len(conflict) == 1 and contradictory(core)[0] and not np.isfinite(core.limits).any():
        what += ", as a lower bound lies above its upper one"
    listed = some([repr(names[k]) for k in conflict], _MOST_LOOSENINGS)
    return InfeasibleError(
        f"These constraints {what}: {listed}. Drop one, or loosen {fixes}.", [names[k] for k in conflict], loosening
    )
