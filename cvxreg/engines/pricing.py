"""One cone budget, or one `norm2` penalty, by a search for the strength of the penalty that stands in for it.

A budget binds where its terms, as penalties, spend exactly the limit. And `norm2` has the same minimiser as
the ridge whose force is as long as its own. Those problems are for the quick engines.
"""

from __future__ import annotations

import math
from dataclasses import replace

import numpy as np

from cvxreg.engines.active_set.engine import ACTIVE_SET
from cvxreg.engines.base import Engine, Run, one_by_one, resting
from cvxreg.engines.conic.engine import CONIC
from cvxreg.engines.descent.engine import DESCENT
from cvxreg.engines.interior.engine import BANDED
from cvxreg.engines.newton import NEWTON
from cvxreg.engines.quantile.engine import QUANTILE
from cvxreg.engines.smooth import LAPACK
from cvxreg.problem.atoms import Ridge
from cvxreg.problem.problem import Problem, Term
from cvxreg.problem.scaling import Scales
from cvxreg.problem.solution import Solution
from cvxreg.runtime.arrays import TINY

_QUICK_ENGINES = (LAPACK, BANDED, DESCENT, ACTIVE_SET, NEWTON, QUANTILE)
_STRIDES = (1.0, 2.0, 3.0, 4.0, 6.0, 10.0, 16.0)  # of the strength's logarithm, in looking for a bracket


class _Search:
    def __init__(self, problem: Problem) -> None:
        self.problem, terms = problem, problem.terms
        self.own = [i for i, t in enumerate(terms) if (t.budget is not None if problem.budgets else t.is_norm2)]
        self.as_ridge = len(self.own) == 1 and terms[self.own[0]].is_norm2
        self.tried: dict[float, tuple[float, Solution]] = {}  # by the strength's logarithm: (excess, solution)

    def priced(self, strength: float) -> Problem:
        terms = list(self.problem.terms)
        for i in self.own:
            terms[i] = replace(terms[i], strength=strength * terms[i].strength, budget=None)
            if self.as_ridge:
                terms[i] = Term(Ridge(), terms[i].map, np.array([strength]), terms[i].map.distinct)
        return self.problem.changed(terms=tuple(terms), limits=self.problem.limits[:, :0])

    def guess(self, start: Solution | None) -> float:
        problem, term = self.problem, self.problem.terms[self.own[0]]
        scales = Scales.of(problem)
        point = scales.reach[None] if start is None or not start.points.any() else start.points
        length = float(np.linalg.norm(term.map.magnitude(point))) + TINY
        if not problem.budgets:
            return float(term.strength[0]) / length
        limit = float(problem.limits[0, 0])
        price = float(start.prices[0, 0]) if start is not None and start.prices.any() else scales.objective / limit / 3
        return price * float(term.strength[0]) ** 2 / limit if self.as_ridge else price

    def excess(self, logarithm: float, start: Solution | None, run: Run) -> float:
        """Between −1 and 1: positive where the strength is too small."""
        if logarithm not in self.tried:
            problem, strength = self.problem, math.exp(logarithm)
            priced = self.priced(strength)
            if self.tried:
                start = self.tried[min(self.tried, key=lambda other: abs(other - logarithm))][1]
            found = _engine_for(priced).solve(priced, start and Solution.at(priced, start.points), run)
            solution = replace(found, prices=np.full((1, problem.budgets), strength))
            if self.as_ridge:
                term = problem.terms[self.own[0]]
                solution.terms[self.own[0]] = force = strength * term.map(found.points)
                pull = float(np.linalg.norm(force)) / float(term.strength[0] * term.atom.weight[0])  # type: ignore[attr-defined]
                solution.prices[:] = pull
            have, wanted = (problem.spent(found.points)[0, 0], problem.limits[0, 0]) if problem.budgets else (1.0, pull)
            self.tried[logarithm] = float((have - wanted) / (have + wanted)), solution
        excess = self.tried[logarithm][0]
        return 0.0 if run.clock.expired or not abs(excess) > 1e-15 else excess

    def answer(self) -> Solution:
        """Between the nearest solutions on either side, which leaves an error of the second order."""
        ranked = sorted(self.tried.values(), key=lambda pair: abs(pair[0]))
        near, solution = ranked[0]
        far, other = next((pair for pair in ranked if pair[0] * near < 0), (0.0, None))
        return solution if other is None else solution.towards(other, near / (near - far))


def _engine_for(problem: Problem) -> Engine:
    return next((engine for engine in _QUICK_ENGINES if not engine.declines(problem) and engine.suits(problem)), CONIC)


def _declines(problem: Problem) -> str | None:
    search = _Search(problem)
    one = problem.budgets == 1 and search.own and not problem.is_qp if problem.budgets else search.as_ridge
    if not one or problem.has_custom or not problem.data.in_memory:
        return "it takes one budget with a cone in it, or else one norm2 penalty"
    sizes = [problem.limits, *(problem.terms[i].strength for i in search.own)]
    if not all(((size > 0) & (size < np.inf)).all() for size in sizes):
        return "its limit and strength must be positive and finite"
    if _engine_for(search.priced(1.0)) is not CONIC:
        return None
    return "with that term as a penalty, no quick engine takes the rest"


def _solve(problem: Problem, start: Solution | None, run: Run) -> Solution:
    from scipy.optimize import brentq

    search = _Search(problem)
    here = math.log(min(max(search.guess(start), 1e-250), 1e250))
    if not (direction := np.sign(search.excess(here, start, run))):
        return search.answer()
    for stride in _STRIDES:
        if direction < 0 and stride == _STRIDES[3] and problem.budgets and search.excess(-math.inf, start, run) <= 0:
            return search.tried[-math.inf][1]  # the budget does not bind
        last, here = here, here + direction * stride
        if direction * search.excess(here, start, run) <= 0:
            brentq(search.excess, last, here, (start, run), xtol=1e-6, disp=False)
            return search.answer()
    return resting(problem, None)  # no strength is enough: the budget cannot hold, or the norm ends at exactly 0


PRICING = Engine("pricing", "a search for the penalty that has the same minimiser", one_by_one(_solve), _declines)
