"""Squared loss with many dummies that no term or constraint speaks of: fixed effects.

Whatever the other coefficients are, the best values of these are linear in them (Frisch, Waugh and Lovell). So the
model is solved on the few other columns, less what the dummies explain of them.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from cvxreg.data.columns import Columns
from cvxreg.data.dense import Dense
from cvxreg.data.design import Setup
from cvxreg.data.factor import Factor
from cvxreg.data.inputs import Rows, Table
from cvxreg.data.null_space import least_norm
from cvxreg.engines.base import Engine, Run
from cvxreg.problem.problem import Problem, of_structure
from cvxreg.problem.solution import Solution
from cvxreg.runtime.arrays import Array, or_else

_MOST_NAMED = 500
_LARGEST_COPY = 2**26  # numbers


@of_structure
def _named(problem: Problem) -> Array:
    """Which coefficients a term or a constraint speaks of."""
    named: Array = np.count_nonzero(np.isfinite(np.vstack(problem.box)), axis=0) > 0
    named[problem.rows.map.columns] = True
    for term in problem.terms:
        skips_zeros = term.folded and term.budget is None  # as with a penalty factor of 0
        named[term.map.columns[term.map.values != 0] if skips_zeros else term.map.columns] = True
    return named


def _declines(problem: Problem) -> str | None:
    data = problem.data
    if not (data.sparse and problem.loss.quadratic):
        return "it takes squared loss on sparse X only"
    if not 0 < (count := np.count_nonzero(_named(problem))) <= min(_MOST_NAMED, data.m / 3, _LARGEST_COPY / data.n):
        return f"it needs terms or constraints on a few of the coefficients, and they are on {count:,}"
    if not all(term.strength.all() for term in problem.penalties):  # the least norm would be over all coefficients
        return "a penalty has no strength"
    return None if data.quick_factor(np.flatnonzero(~_named(problem))) else "the other columns are not mostly dummies"


def _partialled(problem: Problem, named: Array, factor: Factor) -> tuple[Dense, Array, Array]:
    """The design of the named columns' residuals; the point that goes with a unit of each; and that with none."""
    data, count = problem.data, int(np.count_nonzero(named))
    units, base = np.zeros((count, data.m)), np.zeros((len(data.level), data.m))
    units[np.arange(count), np.flatnonzero(named)] = 1
    for _ in range(2):
        units[:, ~named] -= factor.solve(data.curved(units)[:, ~named])
        base[:, ~named] -= factor.solve(data.sweep(base).gradient[:, ~named])
    # What is left of a column keeps the noise of all that was taken from it, and may be nothing more.
    left, noise = data.fitted(units), np.abs(units * data.noise).max(axis=1)
    size = np.sqrt(data.average(left**2))
    left[size <= noise] = 0
    table = Table(left.T, Columns(count), np.where(size > noise, noise / or_else(2 * size, 1.0), 0.0))
    design = Dense(Rows(table, data.residuals(base), data.weights), Setup(problem.loss, False, False))
    points = np.vstack([units, base])
    points[:, ~named] = least_norm(factor, points[:, ~named])
    return design, points[:count], points[count:]


def _solve(others: Sequence[Engine], problem: Problem, start: Solution | None, run: Run) -> Solution:
    named = _named(problem)
    factor = problem.data.quick_factor(free := np.flatnonzero(~named)) or problem.data.factor(free)
    design, units, base = _partialled(problem, named, factor)
    few = problem.on_columns(named, design)
    able = [other for other in others if not other.declines(few)]
    engine = next((other for other in able if other.suits(few)), able[0])
    found = engine.solve(few, start and replace(start, points=start.points[:, named]), run)
    points = base + found.points @ units
    points[:, named] = found.points
    return replace(found, points=points, solver_points=None)


def within(others: Sequence[Engine]) -> Engine:
    """It passes the smaller problem to the first of the `others` that suits it."""
    method = "the dummies are partialled out, and the other columns solved for by themselves"
    return Engine("within", method, partial(_solve, others), _declines, batched=True)
