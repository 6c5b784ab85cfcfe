"""From a point of the saddle back to the problem's units, with exact zeros, bounds and ties."""

from __future__ import annotations

import numpy as np

from cvxreg.engines.interior.parts import is_cap
from cvxreg.engines.interior.saddle import Saddle
from cvxreg.engines.interior.steps import Iterate
from cvxreg.problem.problem import Problem
from cvxreg.problem.solution import Solution
from cvxreg.runtime.arrays import Array


def _exactly_on(saddle: Saddle, point: Array, tight: Array) -> Array:
    """Where a tight row ties two neighbours, fixes one coefficient or holds it to a level, make that exact."""
    of, (tight, centre) = saddle.sparse_rows, (part[len(saddle.stack.dense) :] for part in (tight, saddle.raw_centre))
    counts, first = saddle.stack.lengths, saddle.stack.compressed.indptr[:-1]
    pairs = first[tight & (counts == 2) & (centre == 0)]
    ties = (of.values[pairs] == -of.values[pairs + 1]) & (of.columns[pairs + 1] == of.columns[pairs] + 1)
    joined = np.zeros(len(point), dtype=bool)
    joined[of.columns[pairs + 1][ties & (of.values[pairs] != 0)]] = True
    run, levels, fixed = np.cumsum(~joined) - 1, point[~joined], np.flatnonzero(tight & (counts == 1))
    fixed = fixed[of.values[first[fixed]] != 0]
    levels[run[of.columns[first[fixed]]]] = centre[fixed] / of.values[first[fixed]] + 0.0
    held = np.flatnonzero(tight & (counts == 2))
    held = held[(of.columns[first[held] + 1] >= saddle.problem.data.m) & (of.values[first[held]] != 0)]
    own, level = first[held], first[held] + 1
    pulled = of.values[level] * levels[run[of.columns[level]]]
    levels[run[of.columns[own]]] = (centre[held] - pulled) / of.values[own] + 0.0
    return levels[run]


def _with_unseen_at_zero(problem: Problem, point: Array) -> Array:
    """A constant column's coefficient is as near 0 as its bounds allow, unless a term or a row needs it."""
    unseen = np.flatnonzero(problem.data.size == 0)
    if problem.data.diagonal or not unseen.size:
        return point
    tied = np.zeros(len(point), dtype=bool)
    for of in (problem.rows.map, *(term.map for term in problem.terms if term.map.shifted or not term.map.unit)):
        tied[of.columns] = True
    for columns in unseen[~tied[unseen]], unseen[tied[unseen]]:
        both = np.array([point, point])
        both[1, columns] = np.clip(0.0, *problem.box)[0, columns]
        penalty, spent, errors = problem.penalty(both), problem.spent(both), problem.rows.errors(both)
        within_budgets = (spent[1] <= np.maximum(spent[0], problem.limits[0])).all()
        within_rows = (errors[1] <= np.maximum(errors[0], 1e-14)).all()
        if within_budgets and within_rows and penalty[1] <= penalty[0] * (1 + 1e-15):
            point = both[1]
    return point


def answer(saddle: Saddle, found: Iterate, tight: Array) -> Solution:
    """`tight` marks the rows that hold with equality."""
    problem, point = saddle.problem, saddle.origin + saddle.unit * found.x
    if not problem.data.diagonal:  # a row of X has too few digits to fix a coefficient by
        tight = tight & (np.arange(len(tight)) >= saddle.stack.of_data)
    point[np.abs(point) <= 1e-14 * saddle.unit] = 0  # noise about 0 would break a row that compares it to 0
    point = np.clip(_exactly_on(saddle, point, tight)[: problem.data.m], problem.box[0][0], problem.box[1][0])
    point[-1] += saddle.lean @ point
    point = _with_unseen_at_zero(problem, point)
    solution, v, start = Solution.at(problem, point[None]), found.v * saddle.worth / saddle.lengths, 0
    for target, entries, *_ in saddle.parts:
        own = v[start : (start := start + len(entries))]
        if target == "rows":
            solution.rows[0, entries] += own
        elif target == "loss" and solution.slopes is not None:
            solution.slopes[0, entries] = -own / problem.data.row_weights[entries]
        elif target in solution.terms:
            solution.terms[target][0] += own
    solution.prices[0, saddle.budgets] = found.prices * saddle.price_units
    for position, term in enumerate(problem.terms):
        if is_cap(problem, term) and term.strength[0] > 0:
            solution.prices[0, term.budget] = np.abs(solution.terms[position]).sum() / term.strength[0]
    return solution
