"""A working set of columns around any solver: solve on some, add those under too much force, until there are none."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from itertools import count

import numpy as np

from cvxreg.data.stored import Stored
from cvxreg.engines.base import INFEASIBLE, Run, Solver, resting
from cvxreg.problem.atoms import Groups
from cvxreg.problem.problem import Problem
from cvxreg.problem.separable import Separable
from cvxreg.problem.solution import Solution
from cvxreg.runtime.arrays import TINY, Array, largest

_FEW = 240  # columns that are as quickly solved all at once
_FIRST_BATCH = 40
_NEAR, _ROUNDING = -0.2, 1e-13  # the excess from which a column is likely to be wanted, and surely is
_CRAWL = 6  # rounds after which the set doubles; rows that chain the columns reveal only a few in each

Scout = Callable[[Problem, Solution, Run], tuple[Solution, bool]]
"""A cheaper solver, which also says whether its answer happens to be exact."""


class FewColumns:
    """`optional` marks the columns that can be left out at 0, where an L1 penalty or their own group holds them."""

    def __init__(self, problem: Problem) -> None:
        self._problem, data = problem, problem.data
        self._groups: dict[int, Groups] = {}  # by the term's position
        self.optional = np.zeros(data.m, dtype=bool)
        if data.m > _FEW and data.n * data.m >= 1e5 and not problem.budgets and isinstance(data, Stored):
            self._find_optional()

    def _find_optional(self) -> None:
        problem, costs, rows = self._problem, Separable.of(self._problem), self._problem.rows
        held = costs.weight.min(axis=0) > 0
        able = (costs.kink == 0) & (costs.lower <= 0).all(axis=0) & (costs.upper >= 0).all(axis=0)
        able[problem.data.p :] = False
        if not ((rows.lower <= 0).all() and (rows.upper >= 0).all() and able[rows.map.columns].all()):
            able[rows.map.columns] = False  # the others alone might not meet the rows
        taken = np.zeros(len(able), dtype=bool)
        for position, term in enumerate(problem.terms):
            if term.folded:
                continue
            of = term.map
            able[of.columns[taken[of.columns]]], taken[of.columns] = False, True  # no two such terms may share it
            if isinstance(term.atom, Groups) and of.distinct and not of.shifted and term.strength.all():
                self._groups[position] = term.atom
                held[of.columns], able[of.columns[of.values == 0]] = True, False
            else:
                able[of.columns] = False
        self.optional = ~self._whole_groups(~(held & able))

    def _whole_groups(self, marked: Array) -> Array:
        """The marked columns, and all that share a group with one."""
        marked = marked.copy()
        for position, atom in self._groups.items():
            columns = self._problem.terms[position].map.columns
            marked[columns] = (np.bincount(atom.group, marked[columns]) > 0)[atom.group]
        return marked

    def _at_zero(self, solution: Solution) -> tuple[Array, dict[int, Array]]:
        """Each column's relative excess of force over what can hold it at 0, and the groups' multipliers there."""
        problem, costs = self._problem, Separable.of(self._problem)
        if solution.slopes is None or not solution.slopes.any():
            force = -problem.data.sweep(solution.points).gradient - costs.tilt
        else:
            force = problem.data.adjoint(solution.slopes) - costs.tilt
        if len(problem.rows):
            problem.rows.map.add_adjoint(-solution.rows, force)
        push = np.maximum(force * (costs.upper > 0), -force * (costs.lower < 0))  # on a side that is open
        excess, multipliers = push[0] / (costs.weight[0] + TINY) - 1, {}
        for position, atom in self._groups.items():
            term, columns = problem.terms[position], problem.terms[position].map.columns
            left = multipliers[position] = (np.sign(force) * np.maximum(push - costs.weight, 0))[:, columns]
            np.divide(left, term.map.values, out=left, where=self.optional[columns])
            excess[columns] = (atom.norms(left)[0] / (term.strength * atom.weight) - 1)[atom.group]
        return excess, multipliers

    def _completed(self, solution: Solution, chosen: Array) -> Array:
        """Give the groups that are not chosen their multipliers. Returns each column's excess."""
        excess, multipliers = self._at_zero(solution)
        for position, left in multipliers.items():
            np.copyto(solution.terms[position], left, where=~chosen[self._problem.terms[position].map.columns])
        return excess

    def expected(self) -> int:
        """How many columns are wanted at 0. As a rule the answer uses fewer."""
        if not self.optional.any():
            return len(self.optional)
        return int(np.sum(~self.optional | (self._at_zero(resting(self._problem, None))[0] > 0)))

    def _solved_on(self, chosen: Array, solve: Scout, start: Solution, run: Run) -> tuple[Solution, bool]:
        problem = self._problem
        entries = {i: chosen[problem.terms[i].map.columns] if i in self._groups else slice(None) for i in start.terms}
        terms = {i: multipliers[:, entries[i]] for i, multipliers in start.terms.items()}
        found, exact = solve(
            problem.on_columns(chosen), replace(start, points=start.points[:, chosen], terms=terms), run
        )
        whole = Solution.at(problem, np.zeros_like(start.points))
        whole.points[:, chosen] = found.points
        for i, multipliers in found.terms.items():
            whole.terms[i][:, entries[i]] = multipliers
        return replace(found, points=whole.points, terms=whole.terms), exact

    def solve(
        self,
        solve: Solver,
        start: Solution | None,
        run: Run,
        scout: Scout | None = None,
        fits: Callable[[int], bool] = lambda columns: True,
    ) -> Solution:
        """One member. It stops short if more columns are wanted than `fits` allows."""
        problem, data = self._problem, self._problem.data
        if not self.optional.any():
            return solve(problem, start, run)

        def exactly(part: Problem, begin: Solution, run: Run) -> tuple[Solution, bool]:
            return solve(part, begin, run), True

        solution = resting(problem, start)
        if start is not None:
            solution.put(slice(None), replace(start, points=solution.points, solver_points=None))
        chosen = self._whole_groups(~self.optional | (solution.points[0] != 0))
        excess = self._completed(solution, chosen)
        for round_ in count():
            if run.clock.expired:
                break
            batch, least = max(_FIRST_BATCH, int(np.count_nonzero(solution.points))), _NEAR
            if round_ >= _CRAWL:
                batch, least = max(batch, int(chosen.sum())), -np.inf
            if 2 * batch > data.n and not self._groups and fits(data.m):  # the fit will be all but perfect
                return solve(problem, solution, run)
            chosen[largest(np.where(chosen, -np.inf, excess), batch, least)] = True
            for columns in (np.arange(data.p), *(problem.terms[i].map.columns for i in self._groups)):
                chosen[columns[0]] |= not chosen[columns].any()  # neither a design nor a term may be empty
            chosen = self._whole_groups(chosen)
            if not fits(int(chosen.sum())):
                break
            solution, exact = self._solved_on(chosen, scout or exactly, solution, run)
            excess = self._completed(solution, chosen)
            missing = np.count_nonzero(excess[~chosen] > _ROUNDING)
            broken = exact and problem.rows.errors(solution.points).max(initial=0.0) > 1e-6  # more columns cannot help
            if INFEASIBLE in run.notes or broken or (exact and not missing):
                break
            if not exact and missing < _FIRST_BATCH / 4:  # the exact solve's own first batch will take these in
                scout, chosen = None, self._whole_groups(~self.optional | (solution.points[0] != 0))
        return solution
