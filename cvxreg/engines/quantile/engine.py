"""Which problems the quantile engine takes, and its working set of columns."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from cvxreg.data.sparse import Sparse
from cvxreg.data.stored import Stored
from cvxreg.engines.active_set import engine as active_set
from cvxreg.engines.base import INFEASIBLE, Engine, Run, one_by_one, resting
from cvxreg.engines.quantile import rows
from cvxreg.engines.quantile.smoothed import approach
from cvxreg.problem.problem import Problem
from cvxreg.problem.separable import Separable
from cvxreg.problem.solution import Solution
from cvxreg.runtime.arrays import TINY, Array, largest

_FEW = 240  # columns that are as quickly solved all at once
_MANY = 400  # columns in use that make pivots dear
_FIRST_BATCH = 40
_NEAR, _ROUNDING = -0.2, 1e-13  # the `_excess` from which a column is likely to be wanted, and surely is


def _optional(problem: Problem) -> Array:
    """The columns that can be left out at 0: an L1 penalty holds them there, and only their own terms have them."""
    costs, data = Separable.of(problem), problem.data
    if data.m <= _FEW or data.n * data.m < 1e5 or problem.budgets or not isinstance(data, Stored):
        return np.zeros(data.m, dtype=bool)
    held = ((costs.weight > 0) & (costs.kink == 0) & (costs.lower <= 0) & (costs.upper >= 0)).all(axis=0)
    for of in (problem.rows.map, *(term.map for term in problem.terms if not term.folded)):
        held[of.columns] = False
    held[data.p :] = False
    return held


def _declines(problem: Problem) -> str | None:
    data = problem.data
    if problem.loss.width or (data.diagonal and data.n > 500):
        return "it takes quantile loss only, and needs an X"
    if not rows.fit_a_tableau(data.n, int(np.sum(~_optional(problem)))):
        return "there are too many rows and columns for a dense tableau"
    return active_set.not_polyhedral(problem)


def _excess(problem: Problem, slopes: Array | None) -> Array:
    """How far the force on each coefficient at 0 is above its penalty's, relatively, on a side that is open to it."""
    assert slopes is not None
    costs = Separable.of(problem)
    force = problem.data.adjoint(slopes) - costs.tilt
    return (np.maximum(force * (costs.upper > 0), -force * (costs.lower < 0)) / (costs.weight + TINY) - 1)[0]


def _suits(problem: Problem) -> bool:
    """On sparse rows, an interior point is quicker than a dense tableau of a large share of the columns."""
    data = problem.data
    if not isinstance(data, Sparse) or problem.count > 1 or min(data.n, data.m) < _MANY or data.fill > 0.02:
        return True
    wanted = ~_optional(problem) | (_excess(problem, problem.loss.slope(data.response)) > 0)
    return int(wanted.sum()) < max(min(data.n, data.m) / 3, _MANY)


def _solve(problem: Problem, start: Solution | None, run: Run) -> Solution:
    data, optional = problem.data, _optional(problem)
    if not data.response_size[0] and not (problem.constrained or problem.penalty(np.zeros((1, data.m)))[0]):
        return resting(problem, None)  # a constant y, which no pivot could improve on
    return _on_few_columns(problem, optional, start, run) if optional.any() else rows.solve(problem, start, run)


def _on_few_columns(problem: Problem, optional: Array, start: Solution | None, run: Run) -> Solution:
    """Solve on the chosen columns, and add those under too much force, until there are none.

    From a cold start the columns are first sought under the smoothed loss, which is far cheaper.
    """
    data, solution, smoothing = problem.data, resting(problem, start), start is None
    slopes = None if start is None else start.slopes
    if slopes is None or not slopes.any():
        slopes = problem.loss.slope(data.residuals(solution.points))
    chosen, excess = ~optional | (solution.points[0] != 0), _excess(problem, slopes)
    while not run.clock.expired:
        batch = max(_FIRST_BATCH, int(np.count_nonzero(solution.points)))
        if 2 * batch > data.n and rows.fit_a_tableau(data.n, data.m):  # the fit will be all but perfect
            return rows.solve(problem, solution, run)
        chosen[largest(np.where(chosen, -np.inf, excess), batch, _NEAR)] = True
        chosen[0] |= not chosen[: data.p].any()  # a design needs a column
        if not rows.fit_a_tableau(data.n, int(chosen.sum())):
            break
        part = problem.on_columns(chosen)
        begin = Solution.at(part, solution.points[:, chosen])
        found, is_exact = approach(part, begin, run) if smoothing else (rows.solve(part, begin, run), True)
        solution = replace(found, points=np.zeros((1, data.m)))
        solution.points[:, chosen], excess = found.points, _excess(problem, found.slopes)
        missing = np.count_nonzero(excess[~chosen] > _ROUNDING)
        if INFEASIBLE in run.notes or (is_exact and not missing):
            break
        if not is_exact and missing < _FIRST_BATCH / 4:  # the exact solve's own first batch will take these in
            smoothing, chosen = False, ~optional | (solution.points[0] != 0)
    return solution


QUANTILE = Engine(
    "quantile",
    "Newton steps on a smoothed loss, then an exact solve on the rows in doubt",
    one_by_one(_solve),
    _declines,
    _suits,
)
