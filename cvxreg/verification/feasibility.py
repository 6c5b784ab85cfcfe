"""How far points are from meeting the constraints, each relative to its own terms."""

from __future__ import annotations

import numpy as np

from cvxreg.problem.problem import Problem
from cvxreg.runtime.arrays import TINY, Array, or_else


def natural_size(problem: Problem, columns: Array) -> Array:
    """`sd(y)/sd(x_j)`, against which a bound at zero is judged."""
    data = problem.data
    sd = np.append(or_else(data.sd, data.extent[: data.p]), 1.0)[columns] if not data.diagonal else 1.0
    return or_else(data.target_sd, data.spread)[:, None] / sd


def overshoots(problem: Problem, points: Array) -> list[tuple[Array, Array, Array]]:
    """For each kind of constraint that is broken anywhere: (entries, overshoot, relative overshoot)."""
    found = []
    for limits in (problem.bounds, problem.rows):
        if not len(limits):
            continue
        single = limits is problem.bounds
        z = points[:, limits.map.span] if single else limits.map.linear(points)
        if np.count_nonzero(within := (z >= limits.lower) & (z <= limits.upper)) == within.size:
            continue
        nearest = np.minimum(np.maximum(z, limits.lower), limits.upper)
        over = np.maximum(np.abs(z - nearest), limits.lower - nearest)
        if single:
            scale = np.where(nearest == 0, natural_size(problem, limits.map.columns), np.abs(nearest) + np.abs(z))
        else:
            scale = np.abs(nearest) + limits.map.magnitude(points)
        found.append((limits.entry, over * (np.abs(limits.map.values) if single else 1), over / (scale + TINY)))
    if problem.budgets and (over := np.maximum(problem.spent(points) - problem.limits, 0)).any():
        scale = np.abs(problem.limits) + budget_magnitude(problem, points)
        found.append((problem.entries.budgets, over, np.minimum(over / np.minimum(scale + TINY, 1 / TINY), 1)))
    return found


def budget_magnitude(problem: Problem, points: Array) -> Array:
    """What each budget would use if nothing in it cancelled. A budget of 0 is a bound at zero."""
    total = np.zeros((len(points), problem.budgets))
    for term in problem.terms:
        if term.budget is None:
            continue
        if term.atom.degree == 0:
            total[:, term.budget] += np.nan_to_num(np.abs(term.value(points)), posinf=0.0)
            continue
        sizes = term.map.magnitude(points) + np.abs(term.map.offset)
        if term.map.unit and (at_zero := problem.limits[:, term.budget] == 0).any():
            sizes = sizes + at_zero[:, None] * np.abs(term.map.values) * natural_size(problem, term.map.columns)
        total[:, term.budget] += term.strength * term.atom.value(sizes)
    return total


def violation(problem: Problem, points: Array) -> tuple[Array, Array, Array]:
    """The worst relative overshoot of each point, the entry where it is, and its size in the user's units."""
    worst, entry, amount = np.zeros(len(points)), np.full(len(points), -1), np.zeros(len(points))
    for entries, over, relative in overshoots(problem, points):
        at = np.arange(len(points)), relative.argmax(axis=1)
        worse = ~((largest := relative[at]) <= worst)
        for known, found in ((worst, largest), (entry, entries[at[1]]), (amount, over[at])):
            np.copyto(known, found, where=worse)
    return worst, entry, amount
