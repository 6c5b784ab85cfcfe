"""Groups under a few linear constraints, by the method of multipliers.

Each constraint becomes one more row of the data, `b·x − s`, with `b` its own row, scaled, and `s` a new
variable that keeps to its limits. A multiplier on that row is raised until the row is 0.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np
from scipy import sparse

from cvxreg.data.dense import Dense
from cvxreg.data.design import Design
from cvxreg.data.sparse import Sparse
from cvxreg.engines.base import Run, resting
from cvxreg.engines.descent.rounds import Descent
from cvxreg.engines.quadratic import Quadratic
from cvxreg.problem.problem import Problem
from cvxreg.problem.solution import Solution
from cvxreg.runtime.arrays import TINY, Array, of_members, side_by_side

_ROUNDS, _ROUGH, _MOST_STALLS = 60, 1e-3, 1
_COUPLING = 0.3  # a typical entry of `b`, against its column's length; more would slow the sweeps


class _Multipliers(Descent):
    tightening, loosest = 30.0, 1e-6  # a force that a solve leaves shows in the rows, some ten times over

    def __init__(self, problem: Problem, smooth: Quadratic, start: Solution | None, run: Run, border: Array) -> None:
        super().__init__(problem, smooth, start, run)
        self.border, self.multipliers = border / self.blocks.scale, np.zeros((problem.count, len(border)))
        self._wanted, self.enough, self._failed = self.enough * self.tightening, _ROUGH, False

    def gradients(self, members: Array, points: Array) -> Array:
        return super().gradients(members, points) + self.multipliers[members] @ self.border

    def settle(self, members: Array, points: Array, gain: float = 0.0) -> Array:
        """The multipliers take Barzilai and Borwein's steps, and each solve is only as accurate as the next needs."""
        own, units = self.multipliers, of_members(self.blocks.costs[-1], members)
        own[members] = own[max(members[0] - 1, 0)]
        step = before = np.zeros((len(members), len(self.border)))
        length = np.zeros(len(members))
        for _ in range(1 if self._failed else _ROUNDS):
            gradient = super().settle(members, points)
            points = self.solution.points[members] * self.blocks.scale
            residual = points @ self.border.T
            change = (np.abs(residual) @ np.abs(self.border) / units).max(axis=1)
            if (self.enough <= self._wanted / 10 and change.max() <= self._wanted) or self.clock.expired:
                break
            if self.stalls > _MOST_STALLS:
                self._failed = True
                break
            fall = before - residual  # it is 0 while every group that could move is still at rest
            secant = (step * fall).sum(axis=1) / ((fall * fall).sum(axis=1) + TINY)
            length = np.maximum(np.where(secant > 0, np.minimum(secant, 5 * length), 5 * length), 1)
            length[change <= self._wanted] = 0
            step, before = residual * length[:, None], residual
            own[members] += step
            self.enough = max(min(change.max() / 1000, self.enough), self._wanted / self.tightening)
        else:
            self._failed = True  # the rest are left to the next engine
        self._drop_faint(members, points, units)
        self.enough = _ROUGH  # all that `follow` needs, as it keeps the last multipliers
        return gradient

    def _drop_faint(self, members: Array, points: Array, units: Array) -> None:
        """Where a constraint holds only with whole groups at 0, they shrink toward it without arriving."""
        blocks = self.blocks
        clear = np.abs(points) * (self.data.extent / blocks.scale) ** 2 > 10 * self._wanted * units
        for member, own in zip(members, clear):
            faint = (np.bincount(blocks.block, own, blocks.count) == 0) & (blocks.radii[member % len(blocks.radii)] > 0)
            self.solution.points[member, faint[blocks.block]] = 0


def _onto_rows(problem: Problem, points: Array, targets: Array, held: Array) -> None:
    """Take out what is left of each member's error in its `held` rows, by the least move of its free coefficients."""
    matrix, (lower, upper) = problem.rows.map.dense, problem.box
    for point, target, rows, free in zip(points, targets, held, (points != 0) & (points > lower) & (points < upper)):
        part = matrix[rows][:, free] / problem.data.extent[free]
        if part.size:
            sizes = np.abs(part).max(axis=1) + TINY
            move = np.linalg.lstsq(part / sizes[:, None], (target - matrix @ point)[rows] / sizes, rcond=1e-8)[0]
            point[free] += move / problem.data.extent[free]


def _stacked(data: Design, border: Array) -> Design:
    """The data's rows above the constraints'. Sparse columns stay uncentred, so their intercept lacks `lean·x`."""
    k = len(border)
    if isinstance(data, Sparse):
        top = data.by_column * np.sqrt(data.row_weights)[:, None]
        rows = sparse.vstack([sparse.hstack([top, sparse.csc_array((data.n, k))]), border], format="csc")
        return Sparse.plain(rows * (data.n + k) ** 0.5)
    assert isinstance(data, Dense)
    top = data.factor().root if data.n > 2 * data.m else data.weighted(None)
    return Dense.plain(np.vstack([np.pad(top, ((0, 0), (0, k))), border]) * (len(top) + k) ** 0.5)


def under_rows(problem: Problem, start: Solution | None, run: Run) -> Solution:
    data, rows, (m, k) = problem.data, problem.rows, (problem.data.m, len(problem.rows))
    entries = [row[row > 0] for row in np.abs(rows.map.dense) / data.extent]
    weights = np.array([max(_COUPLING, 3 / len(row) ** 0.5) / np.median(row) if row.size else 1.0 for row in entries])
    border = np.hstack([rows.map.dense * weights[:, None], -np.eye(k)])
    stacked = _stacked(data, border)
    terms = tuple(replace(term, map=replace(term.map, width=m + k)) for term in problem.terms)
    box = [side_by_side([own, ends * weights]) for own, ends in zip(problem.box, (rows.lower, rows.upper))]
    wider = problem.changed(data=stacked, terms=terms, rows=rows.only(np.zeros(k, dtype=bool))).with_box(*box)
    slope = -np.pad(data.pull + data.pull[:, -1:] * data.lean, ((0, 0), (0, k)))
    smooth, begin = Quadratic(stacked, np.zeros(m + k), slope, data.response_size, None), None
    if start is not None:
        begin = Solution.at(wider, np.hstack([start.points, start.points @ border[:, :m].T]))
        begin.points[:, m - 1] -= start.points @ data.lean
    method = _Multipliers(wider, smooth, begin, run, border)
    if start is not None:
        method.multipliers[0] = start.rows[0] / weights
    found = method.solve(None)
    points, slacks = found.points[:, :m].copy(), found.points[:, m:]
    points[:, -1] += points @ data.lean
    at_lower, at_upper = slacks == box[0][:, m:], slacks == box[1][:, m:]
    multipliers = (method.multipliers + found.points @ border.T) * weights * (at_lower | at_upper)
    _onto_rows(problem, points, np.where(at_lower, rows.lower, rows.upper), at_lower | at_upper)
    solution = Solution(np.clip(points, *problem.box), multipliers, found.prices, found.terms)
    # The certificate would let a row be off by `tol`, but rows are promised to rounding.
    if (broken := np.flatnonzero(rows.errors(solution.points).max(axis=1) > 1e-13)).size:
        solution.put(broken, resting(problem.take(broken), None))
    return solution
