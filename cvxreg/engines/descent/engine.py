"""The descent engine: choose the blocks worth sweeping, sweep them, and check the rest."""

from __future__ import annotations

from itertools import pairwise
from typing import TYPE_CHECKING

import numpy as np

from cvxreg.engines.base import Engine, Run, resting
from cvxreg.engines.descent.blocks import Blocks, not_separable
from cvxreg.engines.quadratic import Quadratic
from cvxreg.problem.problem import Problem
from cvxreg.problem.solution import Solution
from cvxreg.runtime.arrays import Array, of_members
from cvxreg.runtime.threads import in_threads

if TYPE_CHECKING:
    from cvxreg.engines.descent.working_set import WorkingSet

_MOST_SWEEPS = 3000
_LARGE_SUPPORT = 550  # from about here on, sweeps beat updating a Cholesky factor one column at a time
_SINGLE = 1e-7  # the share of a force that one descent on columns in single precision leaves
_MEMBERS_PER_CHECK = 12
_MOST_SHARED = 2**23  # entries that are laid out once for a whole batch, rather than for each working set
_CUTS = (0.0, 0.55, 0.8, 1.0)  # of a long batch; along a path the later members cost more


def suits(problem: Problem) -> bool:
    """Along a path the active-set engine keeps its factor, so it holds its own to larger supports."""
    data, dense_solution = problem.data, any(term.atom.degree == 2 for term in problem.terms)
    largest_support = data.m if dense_solution else min(data.n, data.m)
    return not problem.is_qp or largest_support > _LARGE_SUPPORT * (1 if problem.count == 1 else 2)


def _strongest(nearness: Array, least: float, most: int) -> Array:
    """The resting blocks under the most force."""
    found = np.flatnonzero((nearness > least) & (nearness < np.inf))
    return found if len(found) <= most else found[np.argpartition(nearness[found], -most)[-most:]]


class _Descent:
    """The steps of one call. Points and gradients are in the blocks' variables, one row for each member."""

    def __init__(
        self, problem: Problem, smooth: Quadratic, solution: Solution, run: Run, whole: WorkingSet | None
    ) -> None:
        assert smooth.data is not None
        self.data, self.smooth, self.solution, self.clock = smooth.data, smooth, solution, run.clock
        # The gap is first order in the force left on a column. At the default tolerance go on to rounding.
        self.enough = run.tol / 3 if run.tol > 1e-8 else 1e-12 if problem.is_qp else 1e-9
        self.blocks, self.count = Blocks(problem, smooth.scale, self.enough), problem.count
        self.working: WorkingSet | None = None
        self.whole = whole

    def gradients(self, members: Array, points: Array) -> Array:
        return self.smooth.gradient(points / self.blocks.scale, members) / self.blocks.scale

    def working_set(self, wanted: Array, nearness: Array) -> WorkingSet:
        """The last one if it will do. A new one also takes the blocks that are about to wake."""
        from cvxreg.engines.descent.working_set import WorkingSet

        known = self.working
        if known is None or (wanted & ~known.chosen).any() or known.chosen.sum() > 2 * wanted.sum() + 50:
            wanted[_strongest(np.where(wanted, np.inf, nearness), -0.2, int(0.2 * wanted.sum()))] = True
            wanted |= wanted.mean() > 0.7
            known = self.working = WorkingSet(self.data, self.blocks, wanted, self.count, self.whole)
        return known

    def follow(self, members: Array, path: Array, gradient: Array) -> Array:
        """The members in turn, on the blocks that are nearest to waking; `gradient` is at the end of `path`."""
        nearness = self.blocks.forces(members[-1:], path[-1:], gradient).nearness
        wanted = nearness == np.inf
        wanted[_strongest(nearness, -0.5, max(200, int(0.7 * wanted.sum())))] = True
        points = np.vstack([path, path[-1:].repeat(len(members), axis=0)])
        if wanted.any():
            goals = np.full(len(members), max(self.enough, _SINGLE))
            self.working_set(wanted, nearness).descend(members, points, gradient, goals, _MOST_SWEEPS, self.clock)
        return points[len(path) :]

    def settle(self, members: Array, points: Array, gain: float = 0.0) -> Array:
        """Descend from each member's own point until the true forces are small, and record it.

        Returns the last member's gradient.
        """
        enough, sweeps, last = self.enough, _MOST_SWEEPS // (20 if gain else 1), members[-1]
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
            if not short.any() or sweeps <= 0 or self.clock.expired:
                return last_gradient
            members, points, gradients, worst = members[short], points[short], gradients[short], forces.worst[short]
            wanted = forces.nearness == np.inf
            moving, waking = int(wanted.sum()), int(((forces.nearness > 0) & ~wanted).sum())
            most = max(100, 2 * moving, min(waking, self.data.n) // 10)  # few at first: a sparse answer stays cheap
            if moving >= 90 and waking > 0.7 * (len(wanted) - moving) and self.data.n > 2 * self.data.m:
                most = waking  # but this one looks dense
            wanted[_strongest(forces.nearness, 0.0, most)] = True
            unsettled = waking > 0.02 * moving and worst.max() > 0.01  # then accuracy would be wasted
            goals = np.maximum(enough / 1.5, worst * (0.05 if unsettled else _SINGLE))
            working = self.working_set(wanted, forces.nearness)
            sweeps -= working.descend(members, points, gradients, goals, sweeps, self.clock)


def minimise(
    problem: Problem,
    smooth: Quadratic,
    start: Solution | None,
    run: Run,
    gain: float = 0.0,
    whole: WorkingSet | None = None,
) -> Solution:
    """Minimise `smooth` plus the problem's terms, each member from the ones before.

    With `gain`, it is enough to cut the largest force to that share, as a Newton step needs.
    For `whole`, see `WorkingSet`.
    """
    solution = resting(problem, start)
    descent, members = _Descent(problem, smooth, solution, run, whole), np.arange(problem.count)
    scale = descent.blocks.scale
    gradient = descent.settle(members[:1], solution.points[:1] * scale, gain)
    is_path = len(smooth.slope) == len(problem.box[0]) == len(problem.box[1]) == 1
    checks = -(-(problem.count - 1) // (_MEMBERS_PER_CHECK if is_path else 1))
    for part in np.array_split(members[1:], checks) if checks else ():
        if run.clock.expired:
            break
        path = solution.points[max(part[0] - 3, 0) : part[0]] * scale
        gradient = descent.settle(part, descent.follow(part, path, gradient) if is_path else path[-1:])
    return solution


def _declines(problem: Problem) -> str | None:
    return not_separable(problem) if problem.loss.quadratic else "it takes squared loss only"


def _solve(problem: Problem, start: Solution | None, run: Run) -> Solution:
    """A long batch goes in a fixed number of stretches, each from a cold start, so that threads can share it."""
    from cvxreg.engines.descent.working_set import WorkingSet

    data, whole = problem.data, None
    if problem.count >= 20 and not data.sparse and data.n < data.m and data.n * data.m < _MOST_SHARED:
        blocks = Blocks(problem, data.response_size, 1.0)
        whole = WorkingSet(data, blocks, np.ones(blocks.count, dtype=bool), problem.count)
    if problem.count < 40 or data.n * data.m < 1e5:
        return minimise(problem, Quadratic.of(problem), start, run, whole=whole)

    @np.errstate(all="ignore")
    def stretch(members: slice) -> Solution:
        part = problem.take(members)
        return minimise(part, Quadratic.of(part), None if members.start else start, run, whole=whole)

    ends = [round(share * problem.count) for share in _CUTS]
    solution, stretches = resting(problem, start), [slice(*pair) for pair in pairwise(ends)][::-1]
    for members, found in zip(stretches, in_threads(stretch, stretches, run.n_jobs)):
        solution.put(members, found)
    return solution


DESCENT = Engine(
    "descent", "block coordinate descent on a working set, with extrapolation", _solve, _declines, suits, batched=True
)
