"""How large each coefficient can be, and how large it is likely to be."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from cvxreg.problem.problem import Limits, Problem, of_structure
from cvxreg.runtime.arrays import TINY, Array, or_else

_FEW_ROWS = 64


@of_structure
@np.errstate(divide="ignore", invalid="ignore")
def radius(problem: Problem) -> Array:
    """A bound on the distance between any two feasible values of each coefficient; inf where none is found."""
    lower, upper = problem.box
    result = upper - lower
    rows = problem.rows
    if len(problem.bounds) and 0 < len(rows) <= _FEW_ROWS:
        # If a·x <= c and each a_j·x_j has a least value, none can rise by more than c less their sum.
        a = rows.map.dense
        ends = a * [lower.min(axis=0, keepdims=True), upper.max(axis=0, keepdims=True)]
        ends[:, a == 0] = 0
        ends.sort(axis=0)
        least, most = ends.sum(axis=2)
        play = np.minimum(rows.upper - least, most - rows.lower).max(axis=0)
        result = np.fmin(result, np.fmin.reduce(np.abs(play[:, None] / a)))  # a zero entry gives inf or NaN
    for term in problem.terms:
        if term.budget is not None and term.map.distinct and term.atom.degree and not problem.has_custom:
            level = (np.maximum(problem.limits[:, term.budget], 0) / term.strength)[:, None]
            largest = np.sqrt(2 * level) if term.atom.degree == 2 else level / term.atom.coercivity
            found = np.full((len(level), problem.data.m), np.inf)
            found[:, term.map.span] = 2 * largest / np.abs(term.map.values)
            result = np.fmin(result, found)
    return np.maximum(result, 0)


@dataclass(frozen=True)
class Scales:
    """Units in which a one-member problem is of order 1: of each coefficient, the residual and the objective."""

    reach: Array
    residual: float
    objective: float

    @staticmethod
    def of(problem: Problem) -> Scales:
        data, loss = problem.data, problem.loss
        extent = np.ones(data.m) if data.diagonal else data.extent
        lower, upper = problem.box
        forced = np.maximum(np.abs(np.clip(0, lower[0], upper[0])), _forced(problem.rows, 1 / extent))
        for term in problem.terms:
            if term.map.shifted and term.budget is not None:
                offset = -term.map.offset[None]
                forced = np.maximum(forced, _forced(Limits(term.map, offset, offset, offset[0]), 1 / extent))
        residual = max(float(data.spread[0]), float((forced * extent).max()))
        slope = min(residual / loss.width if loss.width else np.inf, max(loss.high, -loss.low))
        reach = np.minimum(residual / extent, or_else(radius(problem)[0], np.inf))
        for term in problem.penalties:
            # A penalty keeps a coefficient below the size at which it alone would cost the whole loss.
            if term.map.distinct and term.atom.power and not term.map.shifted:
                level = slope * residual / (data.n if data.diagonal else 1) / max(term.strength[0], 1e-100)
                largest = level ** (1 / term.atom.power) / np.maximum(np.abs(term.map.values), 1e-100)
                reach[term.map.span] = np.minimum(reach[term.map.span], largest)
        reach = np.maximum(reach, forced)
        objective = slope * min(residual, float((reach * extent).max()))
        for term in problem.penalties:
            if forced.any() and term.atom.degree:
                objective = max(objective, float(term.value(forced[None])[0]))
        return Scales(reach, residual, max(objective, TINY))


def _forced(limits: Limits, natural: Array) -> Array:
    """How far from 0 the limits push each coefficient, if it moves in proportion to its natural size."""
    of, forced = limits.map, np.zeros(len(natural))
    need = np.abs(np.clip(0, limits.lower[0], limits.upper[0]))
    if need.any():
        share = need / or_else(of.row_maximum(np.abs(of.values) * natural[of.columns]), np.inf)
        np.maximum.at(forced, of.columns, share[of.rows] * natural[of.columns])
    return forced
