"""Which problems the interior point takes: as `banded`, those on a series whose rows are short; else as `interior`."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from cvxreg.data.stack.systems import cheapest
from cvxreg.engines.base import Engine, Run, one_by_one
from cvxreg.engines.few_columns import FewColumns
from cvxreg.engines.interior.banded import WIDEST, Banded, count_long
from cvxreg.engines.interior.parts import ATOMS, is_cap
from cvxreg.engines.interior.saddle import Saddle
from cvxreg.engines.polishing import exact_engine, polished
from cvxreg.problem.atoms import Groups
from cvxreg.problem.problem import Problem
from cvxreg.problem.scaling import Scales
from cvxreg.problem.solution import Solution
from cvxreg.runtime.arrays import Array
from cvxreg.runtime.limits import require_memory

_MOST_LONG = 12
_STEPS = 13  # factors in a usual solve
_FEW_COLUMNS_PAY = 5e7  # nanoseconds for a solve on all columns
_DEAREST_SPARSE = 3e8  # nanoseconds for a factor; beyond this, a general sparse one may find less fill


def _with_factors_of(problem: Problem, cost: float) -> float:
    data = problem.data
    pairs = data.m + sum(map(len, problem.coupling_maps)) + (data.n if data.sparse or not problem.loss.quadratic else 0)
    return _STEPS * (3e5 + 100 * pairs + cost)


def expected_time(problem: Problem) -> float:
    """Of one member, in nanoseconds, if nothing is gained from the pattern of a sparse X."""
    data, m = problem.data, problem.data.m
    long = sum(len(of) for of in problem.coupling_maps if len(of.values) > 30 * len(of))
    n, varying = data.n + long, long + (0 if problem.loss.quadratic or data.sparse else data.n)
    by_columns = m * m * (3 + varying / 40 + m / 80) + 8 * varying * m
    by_rows = n * n * (3 + n / 80 + (0 if data.sparse else m / 40)) + (2 if data.sparse else 6) * n * m
    return _with_factors_of(problem, min(by_columns, by_rows))


def time_by_pattern(problem: Problem) -> float:
    """The same for one member on sparse X, from an ordering of its factor; inf where that factor is too dear."""
    stack = Saddle(problem).stack
    cost = cheapest(stack, True).cost
    return _with_factors_of(problem, cost + 20 * stack.compressed.nnz) if cost < _DEAREST_SPARSE else np.inf


def _declines(problem: Problem) -> str | None:
    if not all(isinstance(term.atom, ATOMS) for term in problem.terms):
        return "a custom term needs CVXPY"
    if not problem.data.in_memory:
        return "it needs the rows in memory"
    if problem.budgets and (
        any(term.budget is not None and term.atom.degree == 2 for term in problem.terms) or problem.limits.min() <= 0
    ):
        return "its budgets must have positive limits, and no ridge"
    return None


def _not_banded(problem: Problem) -> str | None:
    if not problem.data.diagonal:
        return "it takes only X=None"
    long = count_long(problem.rows.map) + sum(
        count_long(term.map, term.atom.group if isinstance(term.atom, Groups) else None)
        for term in problem.terms
        if not term.folded
    )
    if long > _MOST_LONG:
        return f"all but {_MOST_LONG} of its rows and groups must span at most {WIDEST} neighbouring points"
    return _declines(problem)


def _suits(problem: Problem) -> bool:
    if not problem.data.sparse or expected_time(problem) < _STEPS * _DEAREST_SPARSE:
        return True
    member = problem.member(problem.count - 1)
    return FewColumns(member).expected() < 1500 or time_by_pattern(member) < np.inf


def _doubtful(problem: Problem) -> Array:
    """The budgets that may be slack by many orders of magnitude, which would swamp the other terms' digits."""
    reach, doubtful = Scales.of(problem).reach[None], np.zeros(problem.budgets, dtype=bool)
    for term in problem.terms:
        if term.budget is not None and not is_cap(problem, term):
            usual = 0.0 if problem.data.diagonal else term.strength * term.atom.value(term.map.magnitude(reach))
            doubtful[term.budget] |= problem.limits[0, term.budget] > usual
    return doubtful


def _solved(problem: Problem, run: Run, banded: bool) -> tuple[Solution, bool]:
    """A doubtful budget is brought in only if it binds."""
    from cvxreg.engines.interior.method import interior_point

    data, limits = problem.data, problem.limits
    if not (data.sparse or (problem.loss.quadratic and data.n > data.m)):
        require_memory(4 * data.n * data.m, "An interior point on a copy of X", "Use fewer rows or columns.")
    left_out = _doubtful(problem) if problem.budgets else np.zeros(0, dtype=bool)
    while True:
        saddle = Saddle(problem.changed(limits=np.where(left_out, np.inf, limits)) if left_out.any() else problem)
        system = Banded(saddle.stack, data.m) if banded else cheapest(saddle.stack, not problem.loss.quadratic)
        if not isinstance(system, Banded):
            require_memory(system.numbers, "The interior point's factor", "Use fewer columns, or engine='clarabel'.")
        found, exact = interior_point(saddle, system, run)
        if not (broken := left_out & (problem.spent(found.points) > limits)[0]).any() or run.clock.expired:
            return found, exact
        left_out &= ~broken


def _solve_banded(problem: Problem, start: Solution | None, run: Run) -> Solution:
    return _solved(problem, run, True)[0]


def _on_all_columns(problem: Problem, start: Solution | None, run: Run) -> Solution:
    """It gains nothing from a start. An answer that it cannot make exact is polished, unless that is slow."""
    found, exact = _solved(problem, run, False)
    if exact or run.clock.expired or problem.data.diagonal:
        return found
    polishing = replace(run, clock=run.clock.allowing(5 * expected_time(problem)))
    result = polished(problem, exact_engine(problem), found, polishing)
    return result if polishing.clock.effort >= 0 else found


def _solve(problem: Problem, start: Solution | None, run: Run) -> Solution:
    if expected_time(problem) < _FEW_COLUMNS_PAY:
        return _on_all_columns(problem, start, run)
    return FewColumns(problem).solve(_on_all_columns, start, run)


BANDED = Engine(
    "banded", "an interior point on banded systems, finished by exact solves", one_by_one(_solve_banded), _not_banded
)
INTERIOR = Engine("interior", "an interior point, finished by exact solves", one_by_one(_solve), _declines, _suits)
