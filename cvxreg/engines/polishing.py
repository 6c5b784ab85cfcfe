"""Making a nearly optimal point exact, with a native engine that can start from it."""

from __future__ import annotations

import numpy as np

from cvxreg.engines.active_set.engine import ACTIVE_SET
from cvxreg.engines.base import Engine, Run
from cvxreg.engines.conic import engine as conic
from cvxreg.engines.newton import NEWTON
from cvxreg.engines.quantile.engine import QUANTILE
from cvxreg.engines.smooth import LAPACK
from cvxreg.engines.snapping import snapped
from cvxreg.problem.problem import Problem
from cvxreg.problem.scaling import Scales
from cvxreg.problem.solution import Solution


def exact_engine(problem: Problem) -> Engine | None:
    """The one that can finish from a point alone, if there is one."""
    if not problem.is_qp or (problem.data.diagonal and problem.data.n > 500 and LAPACK.declines(problem)):
        return None
    return next((engine for engine in (LAPACK, ACTIVE_SET, NEWTON, QUANTILE) if not engine.declines(problem)), None)


def polished(problem: Problem, engine: Engine | None, rough: Solution, run: Run) -> Solution:
    """By an `exact_engine`, or else by the method of multipliers."""
    if engine is None:
        return conic.solve_from(problem, rough, run)
    # Where a column or the target has no variation, a rough value is only noise.
    point = np.where((problem.data.size > 0) & problem.data.response_size.any(), rough.points[0], 0.0)
    start = Solution.at(problem, snapped(problem, point, 1e-7, Scales.of(problem).reach)[None])
    return engine.solve(problem, start, run)
