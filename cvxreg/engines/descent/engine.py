"""The descent engine: choose the blocks worth sweeping, sweep them, and check the rest."""

from __future__ import annotations

import numpy as np

from cvxreg.engines.base import Engine, Run, resting
from cvxreg.engines.descent.blocks import Blocks, not_separable
from cvxreg.engines.quadratic import Quadratic
from cvxreg.problem.problem import Problem
from cvxreg.problem.solution import Solution
from cvxreg.runtime.arrays import TINY, Array
from cvxreg.runtime.threads import in_threads, spans

_MOST_SWEEPS = 3000
_LARGE_SUPPORT = 550  # from about here on, sweeps beat updating a Cholesky factor one column at a time
_LOOK_AHEAD = 0.93  # along a path, blocks that would wake at this share of the strength are taken in early
_STRETCHES = 5


def suits(problem: Problem) -> bool:
    """Along a path the active-set engine keeps its factor, so it holds its own to larger supports."""
    data, dense_solution = problem.data, any(term.atom.degree == 2 for term in problem.terms)
    largest_support = data.m if dense_solution else min(data.n, data.m)
    return not problem.is_qp or largest_support > _LARGE_SUPPORT * (1 if problem.count == 1 else 2)


def _predicted(previous: Array, kink: Array) -> Array:
    """Continue the path by the polynomial through its last two or three points, leaving resting coefficients."""
    last = previous[-1]
    guess = 2 * last - previous[-2]
    if len(previous) == 3:
        guess = np.where(previous[0] == kink, guess, 3 * (last - previous[1]) + previous[0])
    return np.where(last == kink, last, guess)


def _waking(scores: Array, moving: Array, enough: float, rows: int) -> Array:
    """The resting blocks under the most force: few at first, so that a sparse answer stays cheap."""
    waking = np.flatnonzero((scores > enough) & ~moving)
    most = max(100, 2 * int(moving.sum()), min(len(waking), rows) // 10)
    return waking if len(waking) <= most else waking[np.argpartition(scores[waking], -most)[-most:]]


def minimise(problem: Problem, smooth: Quadratic, start: Solution | None, run: Run, gain: float = 0.0) -> Solution:
    """Minimise `smooth` plus the problem's terms, each member from the ones before.

    With `gain`, it is enough to cut the largest force to that share, as a Newton step needs.
    """
    from cvxreg.engines.descent.working_set import WorkingSet

    assert smooth.data is not None
    solution, blocks, one_target = resting(problem, start), Blocks(problem), len(smooth.slope) == 1
    scale, same_bounds = blocks.scale, len(problem.box[0]) == len(problem.box[1]) == 1
    # The gap is first order in the force left on a column. At the default tolerance go on to rounding.
    enough = run.tol / 2 if run.tol > 1e-8 else 1e-12 if problem.is_qp else 1e-9
    x, working = solution.points[0] * scale, None
    for member in range(problem.count):
        one, costs, sweeps = slice(member, member + 1), blocks.costs(member), _MOST_SWEEPS // (20 if gain else 1)
        noise = problem.data.extent / scale * (smooth.scale[member % len(smooth.scale)] + TINY)
        unit = costs.force_unit(noise, enough)
        if member == 0 or not (one_target and same_bounds):
            x = costs.clipped(x)
            slope = smooth.gradient((x / scale)[None], one)[0]
        guess = x
        if member > 1 and one_target:
            guess = costs.clipped(_predicted(solution.points[max(member - 3, 0) : member] * scale, costs.table[2]))
        while True:
            gradient = slope / scale + costs.tilt
            forces = costs.forces(x, gradient) / unit
            worst = float(np.abs(forces).max())
            if gain:
                enough, gain = max(enough, gain * worst), 0.0
            if not worst > enough or sweeps <= 0 or run.clock.expired:
                break
            wanted = costs.moving(x)
            waking = _waking(blocks.norms(forces), wanted, enough, smooth.data.n)
            unsettled = member == 0 and len(waking) > 0.02 * wanted.sum()  # then accuracy would be wasted
            wanted[waking] = True
            if working is None or (wanted & ~working.chosen).any() or working.chosen.sum() > 1.3 * wanted.sum() + 10:
                if member:
                    wanted |= blocks.norms(costs.weakened(_LOOK_AHEAD).forces(x, gradient)) > 0
                working = WorkingSet(smooth.data, blocks, wanted)
            working.load(costs, x, gradient, unit)
            goal = max(enough / 1.5, worst * (0.05 if unsettled else 1e-8))
            x[working.columns], sweeps = working.descend(guess, goal, sweeps, run.clock)
            guess, change = x, working.gradient_change()
            slope = smooth.gradient((x / scale)[None], one)[0] if change is None else slope + change
        costs.record(x, gradient, solution, member)
    return solution


def _declines(problem: Problem) -> str | None:
    return not_separable(problem) if problem.loss.quadratic else "it takes squared loss only"


def _solve(problem: Problem, start: Solution | None, run: Run) -> Solution:
    """A long batch goes in a fixed number of stretches, each from a cold start, so that threads can share it."""
    if problem.count < 40 or problem.data.n * problem.data.m < 1e5:
        return minimise(problem, Quadratic.of(problem), start, run)

    @np.errstate(all="ignore")
    def stretch(members: slice) -> Solution:
        part = problem.take(members)
        return minimise(part, Quadratic.of(part), None if members.start else start, run)

    solution, stretches = resting(problem, start), spans(problem.count, -(-problem.count // _STRETCHES))[::-1]
    for members, found in zip(stretches, in_threads(stretch, stretches, run.n_jobs)):
        solution.put(members, found)
    return solution


DESCENT = Engine("descent", "block coordinate descent on a working set, with extrapolation", _solve, _declines, suits)
