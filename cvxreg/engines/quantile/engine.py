"""Which problems the quantile engine takes."""

from __future__ import annotations

from functools import partial

import numpy as np

from cvxreg.data.sparse import Sparse
from cvxreg.engines.active_set import engine as active_set
from cvxreg.engines.base import Engine, Run, one_by_one, resting
from cvxreg.engines.few_columns import FewColumns
from cvxreg.engines.quantile import rows
from cvxreg.engines.quantile.smoothed import approach
from cvxreg.problem.problem import Problem
from cvxreg.problem.solution import Solution

_MANY = 400  # columns in use that make pivots dear


def _declines(problem: Problem) -> str | None:
    data = problem.data
    if problem.loss.width or (data.diagonal and data.n > 500):
        return "it takes quantile loss only, and needs an X"
    if not rows.fit_a_tableau(data.n, int(np.sum(~FewColumns(problem).optional))):
        return "there are too many rows and columns for a dense tableau"
    return active_set.not_polyhedral(problem)


def _suits(problem: Problem) -> bool:
    """On sparse rows, an interior point is quicker than a dense tableau of a large share of the columns."""
    data = problem.data
    if not isinstance(data, Sparse) or problem.count > 1 or min(data.n, data.m) < _MANY or data.fill > 0.02:
        return True
    return FewColumns(problem).expected() < max(min(data.n, data.m) / 3, _MANY)


def _solve(problem: Problem, start: Solution | None, run: Run) -> Solution:
    data = problem.data
    if not data.response_size[0] and not (problem.constrained or problem.penalty(np.zeros((1, data.m)))[0]):
        return resting(problem, None)  # a constant y, which no pivot could improve on
    # From a cold start the columns are first sought under the smoothed loss, which is far cheaper.
    scout, fits = approach if start is None else None, partial(rows.fit_a_tableau, data.n)
    return FewColumns(problem).solve(rows.solve, start, run, scout, fits)


QUANTILE = Engine(
    "quantile",
    "Newton steps on a smoothed loss, then an exact solve on the rows in doubt",
    one_by_one(_solve),
    _declines,
    _suits,
)
