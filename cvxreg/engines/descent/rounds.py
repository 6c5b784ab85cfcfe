"""Choose the blocks worth sweeping, sweep them, and check the rest."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from cvxreg.engines.base import Run, resting
from cvxreg.engines.descent.blocks import Blocks
from cvxreg.engines.descent.working_set import WorkingSet
from cvxreg.engines.quadratic import Quadratic
from cvxreg.problem.problem import Problem
from cvxreg.problem.solution import Solution
from cvxreg.runtime.arrays import Array, largest, of_members

_MOST_SWEEPS = 3000
_MOST_FACTORED = 4000  # the largest support that the active-set engine takes over
_SINGLE = 1e-7  # the share of a force that one descent on columns in single precision leaves
_MEMBERS_PER_CHECK = 12

Takeover = Callable[[slice, Solution], Solution]
"""Solves some members of a problem without groups exactly, from a start for the first of them."""


class _TooSlow(Exception):
    """The sweeps on one member have cost about as much as factoring its columns would."""

    def __init__(self, member: int) -> None:
        self.member = int(member)


def _strongest(nearness: Array, least: float, most: int) -> Array:
    """The resting blocks under the most force."""
    return largest(np.where(nearness < np.inf, nearness, -np.inf), most, least)


class Descent:
    """The steps of one call. Points and gradients are in the blocks' variables, one row for each member.

    It minimises `smooth` plus the problem's terms. For `whole`, see `WorkingSet`.
    """

    stalls = 0  # how often the sweeps ran out
    tightening, loosest = 1.0, 1.0  # of the accuracy that `tol` asks for

    def __init__(
        self, problem: Problem, smooth: Quadratic, start: Solution | None, run: Run, whole: WorkingSet | None = None
    ) -> None:
        assert smooth.data is not None
        self.data, self.smooth, self.solution, self.clock = smooth.data, smooth, resting(problem, start), run.clock
        # The gap is first order in the force left on a column. At the default tolerance go on to rounding.
        enough = min(run.tol, self.loosest) / 3 if run.tol > 1e-8 else 1e-12 if problem.is_qp else 1e-9
        forced = np.abs(np.clip(0, *problem.box) * self.data.size).max()  # bounds may make the residuals larger
        self.enough, self.count = enough / self.tightening, problem.count
        self.blocks = Blocks(problem, smooth.scale + forced, self.enough)
        self.working: WorkingSet | None = None
        self.whole, self.polyhedral = whole, problem.is_qp

    def solve(self, takeover: Takeover | None, gain: float = 0.0) -> Solution:
        """Each member from the ones before. If the sweeps prove slow, the remaining ones go to `takeover`.

        With `gain`, it is enough to cut the largest force to that share, as a Newton step needs.
        """
        solution, scale, members = self.solution, self.blocks.scale, np.arange(self.count)
        is_path = len(self.smooth.slope) == len(self.blocks.costs[0]) == len(self.blocks.costs[1]) == 1
        checks = -(-(self.count - 1) // (_MEMBERS_PER_CHECK if is_path else 1))
        try:
            gradient = self.settle(members[:1], solution.points[:1] * scale, gain)
            for part in np.array_split(members[1:], checks) if checks else ():
                if self.clock.expired:
                    break
                path = solution.points[max(part[0] - 3, 0) : part[0]] * scale
                gradient = self.settle(part, self.follow(part, path, gradient) if is_path else path[-1:])
        except _TooSlow as slow:
            assert takeover is not None
            rest, before = slice(slow.member, None), max(slow.member - 1, 0)
            solution.put(rest, takeover(rest, solution.take(slice(before, before + 1))))
        return solution

    def gradients(self, members: Array, points: Array) -> Array:
        return self.smooth.gradient(points / self.blocks.scale, members) / self.blocks.scale

    def working_set(self, wanted: Array, nearness: Array) -> WorkingSet:
        """The last one if it will do. A new one also takes the blocks that are about to wake."""
        known = self.working
        if known is None or (wanted & ~known.chosen).any() or known.chosen.sum() > 2 * wanted.sum() + 50:
            wanted[_strongest(np.where(wanted, np.inf, nearness), -0.2, int(0.2 * wanted.sum()))] = True
            wanted |= wanted.mean() > 0.7
            known = self.working = WorkingSet(self.data, self.blocks, wanted, self.count, self.whole)
        return known

    def patience(self, working: WorkingSet) -> int:
        """Columns with a strong common factor can take thousands of sweeps, where a factor would be quick."""
        count = len(working.columns)
        if not self.polyhedral or count > _MOST_FACTORED:
            return _MOST_SWEEPS
        return min(200 + count**3 // (4 * working.entries + 1), _MOST_SWEEPS)

    def follow(self, members: Array, path: Array, gradient: Array) -> Array:
        """The members in turn, on the blocks that are nearest to waking; `gradient` is at the end of `path`."""
        nearness = self.blocks.forces(members[-1:], path[-1:], gradient).nearness
        wanted = nearness == np.inf
        wanted[_strongest(nearness, -0.5, max(200, int(0.7 * wanted.sum())))] = True
        points = np.vstack([path, path[-1:].repeat(len(members), axis=0)])
        if wanted.any():
            goals = np.full(len(members), max(self.enough, _SINGLE))
            working = self.working_set(wanted, nearness)
            sweeps = self.patience(working)
            if working.descend(members, points, gradient, goals, sweeps, self.clock) == sweeps < _MOST_SWEEPS:
                raise _TooSlow(members[0])
        return points[len(path) :]

    def settle(self, members: Array, points: Array, gain: float = 0.0) -> Array:
        """Descend from each member's own point until the true forces are small, and record it.

        Returns the last member's gradient.
        """
        enough, most_sweeps, first, last = self.enough, _MOST_SWEEPS // (10 if gain else 1), members[0], members[-1]
        sweeps, patience = 0, _MOST_SWEEPS
        points = np.clip(points, *(of_members(bound, members) for bound in self.blocks.costs[:2]))
        while True:
            gradients = self.gradients(members, points)
            if members[-1] == last:
                last_gradient = gradients[-1:]
            forces = self.blocks.forces(members, points, gradients)
            self.blocks.record(members, points, forces, self.solution)
            if gain:
                enough, gain = max(enough, gain * forces.worst[0]), 0.0
            short = forces.worst > enough
            if short.any() and patience <= sweeps < _MOST_SWEEPS:
                raise _TooSlow(first)
            if not short.any() or sweeps >= most_sweeps or self.clock.expired:
                self.stalls += bool(short.any())
                return last_gradient
            members, points, gradients, worst = members[short], points[short], gradients[short], forces.worst[short]
            wanted = forces.nearness == np.inf
            moving, waking = int(wanted.sum()), int(((forces.nearness > 0) & ~wanted).sum())
            most = max(100, 2 * moving, min(waking, self.data.n) // 10)  # few at first: a sparse answer stays cheap
            if moving >= 25 and waking > 0.7 * (len(wanted) - moving) and self.data.n > 2 * self.data.m:
                most = waking  # but this one looks dense
            wanted[_strongest(forces.nearness, 0.0, most)] = True
            unsettled = waking > 0.02 * moving and worst.max() > 0.01  # then accuracy would be wasted
            goals = np.maximum(enough / 1.5, worst * (0.05 if unsettled else _SINGLE))
            working = self.working_set(wanted, forces.nearness)
            patience = self.patience(working)
            allowed = max(min(most_sweeps, patience) - sweeps, 1)
            sweeps += working.descend(members, points, gradients, goals, allowed, self.clock)
