"""When `auto` leaves a problem to the interior point.

That takes about as long whatever the answer is. Pivots and sweeps are far quicker as a rule, but their number has
no such bound. So they get about the interior point's time, counted in operations, and none if they will need more.
"""

from __future__ import annotations

import math

from cvxreg.engines.base import Engine
from cvxreg.engines.descent.blocks import not_separable
from cvxreg.engines.interior.engine import INTERIOR, expected_time
from cvxreg.engines.smooth import LAPACK
from cvxreg.problem.atoms import Linf
from cvxreg.problem.problem import Problem

_QUICK_AS_A_RULE = ("lapack", "descent", "active_set", "newton", "quantile", "pricing")
_SMALL = 100  # columns, on which pivots are never so slow as to be passed over
_LARGEST_COPY = 2**27  # numbers
_LARGEST_FACTOR = 8000


def _pivoting_time(problem: Problem) -> float:
    """In nanoseconds from a cold start, or 0 where that depends on an answer that may be sparse.

    A dense answer needs a factor of all columns, and a term with a row for each takes about as many pivots.
    """
    data, costs = problem.data, [0.0]
    ties = len(problem.rows) + sum(len(t.map) for t in problem.terms if t.atom.polyhedral and not t.folded)
    selective = len(problem.bounds) or any(
        term.atom.degree == 1 and term.map.unit and not term.is_norm2 for term in problem.terms
    )
    if any(
        isinstance(term.atom, Linf) and term.budget is None and 2 * len(term.map) > data.m for term in problem.terms
    ):
        costs.append(0.4)
    if 2 * ties > data.m:
        costs.append(0.03 if problem.budgets else 0.1)
    swept = problem.loss.width and not (len(problem.rows) or not_separable(problem))
    if not (selective or swept) and (problem.terms or problem.constrained):
        costs.append(0.03)
    repeats = (1 if problem.loss.quadratic else 3 if problem.loss.width else 5) * (1 if problem.is_qp else 5)
    return max(costs) * repeats * data.m**3


def allowance(problem: Problem, engine: Engine, warm: bool) -> float:
    """The effort that `engine` may spend before the interior point takes over, in nanoseconds."""
    data = problem.data
    if engine.name not in _QUICK_AS_A_RULE or data.diagonal or INTERIOR.declines(problem):
        return math.inf
    if min(data.n, data.m) > _LARGEST_FACTOR or (not data.sparse and data.n * data.m > _LARGEST_COPY):
        return math.inf
    time = expected_time(problem)
    if problem.count == 1 and not warm:
        searches = engine.name == "pricing" and not problem.loss.quadratic and time < 1.5e7
        if searches or (data.m > _SMALL and _pivoting_time(problem) > time):
            return 0.0
    return math.inf if engine is LAPACK else time * problem.count  # a factor cannot be cut short
