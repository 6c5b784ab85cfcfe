"""Calling the kernels, on some of the variables and for some of the members."""

from __future__ import annotations

from functools import partial
from typing import NamedTuple

import numpy as np

from cvxreg.engines.active_set import dual
from cvxreg.engines.active_set.curvature import Curvature
from cvxreg.engines.active_set.kernel import layout, method
from cvxreg.engines.active_set.polyhedral import Polyhedral
from cvxreg.engines.quadratic import Quadratic
from cvxreg.runtime.arrays import Array, Members, of_members, or_else
from cvxreg.runtime.limits import KERNEL_CALL, Clock, require_memory

_QUICK = 3e7  # operations that end too soon to be worth watching from another thread
_MANY_TARGETS = 50


class Outcome(NamedTuple):
    values: Array
    multipliers: Array
    reports: Array

    def put(self, members: Members, other: Outcome) -> None:
        for whole, part in zip(self, other):
            whole[members] = part


class Subproblems:
    def __init__(self, form: Polyhedral, smooth: Quadratic, careful: bool, clock: Clock) -> None:
        self.form, self.smooth, self._clock = form, smooth, clock
        self.curvature = Curvature(form, smooth, careful)
        self._row_sizes = np.zeros(0)
        if form.row_count:
            self._row_sizes = 1 / or_else((np.abs(form.matrix) / form.sizes).max(axis=1), 1.0)

    def solve(self, chosen: Array, members: Array, start: Array, origin: Array, gradients: Array) -> Outcome:
        """For the chosen variables, the others held where `start` has them. `gradients` is at `origin`."""
        form = self.form
        count, k, m = len(members), form.row_count, len(chosen)
        require_memory(
            3 * m * m + 2 * m * k, f"An active set of {m:,} coefficients", "Use a stronger penalty or fewer columns."
        )
        whole = m == form.count
        picked = slice(None) if whole else chosen
        costs = np.empty((count if max(map(len, (*form.costs, *form.row_costs))) > 1 else 1, 6, m + k))
        for row, (own, of_rows) in enumerate(zip(form.costs, form.row_costs)):
            costs[:, row, :m] = own[:, picked] if len(own) == 1 else own[np.ix_(members, chosen)]
            if k:
                costs[:, row, m:] = of_members(of_rows, members)
        rows, offset = form.matrix, form.offset
        if not whole:
            outside = start.copy()
            outside[chosen] = 0
            rows, offset = rows.take(chosen, axis=1), offset + rows @ outside
        lengths = np.concatenate([form.lengths[picked], np.zeros(k)])
        sizes = np.concatenate([form.sizes[picked], self._row_sizes])
        matrix = self.curvature.on(chosen)
        fixed = (*form.costs[:2], form.costs.ridge, *form.row_costs[:2])
        outcome = Outcome(np.empty((count, m)), np.zeros((count, k)), np.empty((count, 3)))
        side = 1 + (m if matrix.size or form.costs.ridge.any() else 1)
        work = np.zeros((layout.WORK_ROWS, max(m + k, matrix.shape[1]) + 1))
        index = np.empty((layout.INDEX_ROWS, m + k + 1), dtype=np.intp)
        tableau = np.empty((m, k)), np.empty((m, 1 + k // 8), dtype=np.intp)
        scratch = tableau, np.empty((side, side)), np.empty((layout.PANEL, side)), work, index
        smooth = origin[picked], np.ascontiguousarray(gradients[:, picked]), of_members(self.smooth.scale, members)
        problem = matrix, self.curvature.is_root, *smooth, rows, offset, costs, max(map(len, fixed)) > 1, lengths, sizes
        solve = partial(method.solve, *problem, start[picked], self._clock.stop, *scratch, *outcome)
        refactored = self.curvature.is_root and self.smooth.data and not form.problem.loss.quadratic  # at every step
        self._clock.spend(KERNEL_CALL + matrix.size * (5 + form.problem.data.n / 20 if refactored else 5))
        self._clock.run(solve, quick=(m + k) ** 2 * (m + count) < _QUICK)
        return outcome

    def all_at_once(self, start: Array, first: int = 0) -> Outcome:
        """For all variables, and the members from `first` on."""
        form, smooth, members = self.form, self.smooth, np.arange(first, self.form.problem.count)
        gradients = form.on_variables(of_members(smooth.at_origin, slice(first, None)))
        origin, everything = form.lift(smooth.origin), np.arange(form.count)
        many = len(gradients) >= _MANY_TARGETS and not self.curvature.is_root and dual.applies(form)
        found = many and dual.minimise(form, self.curvature.on(everything), origin, gradients, self._clock)
        if not found:
            return self.solve(everything, members, start, origin, gradients)
        points, multipliers, solved = found
        outcome = Outcome(np.ascontiguousarray(points), multipliers, np.zeros((len(points), 3)))
        outcome.reports[:, layout.LEAST_FLATNESS] = 1
        if (rest := np.flatnonzero(~solved)).size:
            outcome.put(rest, self.solve(everything, members[rest], start, origin, gradients[rest]))
        return outcome
