"""When `auto` leaves a problem to the interior point.

That takes about as long whatever the answer is. Pivots and sweeps are far quicker as a rule, but their number has
no such bound. So they get about the interior point's time, counted in operations, and none if they will need more.
"""

from __future__ import annotations

import math
from collections.abc import Iterator

from cvxreg.data.sparse import Sparse
from cvxreg.engines.base import Engine
from cvxreg.engines.descent.blocks import not_separable
from cvxreg.engines.interior.engine import INTERIOR, expected_time, time_by_pattern
from cvxreg.engines.quadratic import coupled_ridges
from cvxreg.problem.atoms import Linf
from cvxreg.problem.problem import Problem

# Of the interior point's time. Only the kernels count their effort, and one factor cannot be cut short.
_SHARES = {"lapack": math.inf, "descent": 1.0, "active_set": 1.0, "newton": 0.7, "quantile": 0.5, "pricing": 0.7}
_SEARCH = 1.5e7  # nanoseconds that a search for a price takes at least, under Huber or quantile loss
_ORDERING = 400  # nanoseconds for each entry of X: about two orderings
_SMALL = 100  # columns, on which pivots are never so slow as to be passed over
_ALWAYS_FACTORED = 400
_LARGEST_COPY = 2**27  # numbers
_LARGEST_FACTOR = 8000


def _pivoting_time(problem: Problem) -> float:
    """In nanoseconds from a cold start, or 0 where that depends on an answer that may be sparse.

    A dense answer needs a factor of all columns, and a term with a row for each takes about as many pivots.
    Other losses and cones repeat that. The multiples of m³ were measured on random models.
    """
    m, loss, terms, multiples = problem.data.m, problem.loss, problem.terms, [0.0]
    if any(isinstance(term.atom, Linf) and 2 * len(term.map) > m for term in problem.penalties):
        multiples.append(0.4)
    if 2 * (len(problem.rows) + sum(len(t.map) for t in terms if t.atom.polyhedral and not t.folded)) > m:
        multiples.append(0.03 if problem.budgets else 0.1)
    signs = len(problem.bounds) and ((problem.box[0] >= 0) | (problem.box[1] <= 0)).any()
    if not signs and not any(t.atom.degree == 1 and t.map.unit and not t.is_norm2 for t in terms):
        if loss.width == 0:
            multiples.append(0.15)
        elif len(problem.rows) or not_separable(problem):  # else sweeps or conjugate gradients may be quick
            multiples.append(0.03)
    repeats = (1 if loss.quadratic else 3 if loss.width else 5) * (1 if problem.is_qp else 5)
    return max(multiples) * repeats * m**3


def _may_hand_over(problem: Problem, engine: Engine) -> bool:
    if engine.name == "lapack" and not any(term.strength.all() for term in coupled_ridges(problem)):
        return False  # it works on X's shorter side too, and only it finds the least norm
    return engine.name in _SHARES and not problem.data.diagonal and not INTERIOR.declines(problem)


def allowances(problem: Problem, engine: Engine, warm: bool) -> Iterator[float]:
    """The efforts that `engine` may spend in turn, each from where the last one ended.

    A band, or dummies, can make the interior point's factor far cheaper than X's shape says. Finding that out takes
    an ordering, so it waits until the engine has spent, or is sure to spend, a few times as long.
    """
    data, effort = problem.data, allowance(problem, engine, warm)
    if isinstance(data, Sparse) and problem.count == 1 and engine.name != "lapack" and _may_hand_over(problem, engine):
        first = _ORDERING * data.fill * data.n * data.p + 5e7
        if effort > 3 * first:
            spent, pivoting = 0.0, 0.0 if warm else _pivoting_time(problem)
            if pivoting < first:
                yield (spent := first)
            time = time_by_pattern(problem)
            effort = 0.0 if pivoting > time else min(effort, _SHARES[engine.name] * time) - spent
    if effort > 0:
        yield effort


def allowance(problem: Problem, engine: Engine, warm: bool) -> float:
    """The effort that `engine` may spend before the interior point takes over, in nanoseconds, by X's shape."""
    data = problem.data
    if min(data.n, data.m) > _LARGEST_FACTOR or (not data.sparse and data.n * data.m > _LARGEST_COPY):
        return math.inf
    if not _may_hand_over(problem, engine):
        return math.inf
    time = expected_time(problem)
    if problem.count == 1 and not warm:
        searches = engine.name == "pricing" and not problem.loss.quadratic and time < _SEARCH
        if searches or (data.m > _SMALL and _pivoting_time(problem) > time):
            return 0.0
    return _SHARES[engine.name] * time * problem.count


def columns_worth_factoring(problem: Problem, engine: Engine) -> float:
    """To certify this engine's answer. With more, it is quicker to see first what the interior point gives."""
    if problem.data.m <= _ALWAYS_FACTORED or allowance(problem, engine, True) == math.inf:
        return math.inf
    return max(expected_time(problem) ** (1 / 3), _ALWAYS_FACTORED)
