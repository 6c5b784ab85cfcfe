"""The active-set engine: a quick solve on Gram matrices, then more care for the members that need it."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from cvxreg.data.dense import Dense
from cvxreg.engines.active_set.kernel import layout
from cvxreg.engines.active_set.polyhedral import LossRows, Polyhedral, dimensions
from cvxreg.engines.base import INFEASIBLE, Engine, Run, one_by_one, resting
from cvxreg.engines.quadratic import Quadratic, coupled_ridges
from cvxreg.engines.snapping import snapped
from cvxreg.problem.problem import Problem
from cvxreg.problem.separable import Separable
from cvxreg.problem.solution import Solution
from cvxreg.runtime.arrays import TINY, Array

MOST_TABLEAU = 4e7  # rows × variables
CUT_SHORT, NO_POINT = 0, -1  # in place of a curvature: it was stopped; it found no feasible point
_REFINE = 1e-5  # below this least curvature, relative, the Gram matrix's rounding shows in the 11th digit
_USE_ROOT = 1e-9


def not_polyhedral(problem: Problem) -> str | None:
    if not problem.is_qp:
        return "it takes no cone (norm2, group_l2, a ridge budget) and no custom term"
    variables, rows = dimensions(problem)
    return (
        "there are too many constraints and coefficients for a dense tableau"
        if variables * rows > MOST_TABLEAU
        else None
    )


def _declines(problem: Problem) -> str | None:
    return not_polyhedral(problem) if problem.loss.quadratic else "it takes squared loss only"


def _suits(problem: Problem) -> bool:
    return not problem.data.diagonal or problem.data.n <= 300  # a long series is sparse, and the tableau dense


def minimise(
    problem: Problem,
    smooth: Quadratic,
    start: Array,
    run: Run,
    *,
    careful: bool = False,
    loss_rows: LossRows | None = None,
    likely: Array | None = None,
    most: float = np.inf,
) -> tuple[Solution, Array]:
    """Minimise `smooth` plus the problem's terms. Also returns each member's least relative curvature.

    That is CUT_SHORT or NO_POINT, both below any true one, where the solve did not end.
    """
    from cvxreg.engines.active_set import working_set

    form = Polyhedral(problem, loss_rows)
    outcome = working_set.minimise(form, smooth, start, run, careful, likely, most)
    solution, reports = form.solution(outcome.values, outcome.multipliers), outcome.reports
    if loss_rows is not None:
        solution.slopes = outcome.multipliers[:, form.loss_rows]
    if reports[:, layout.STATUS].any():
        reports[reports[:, layout.STATUS] == layout.STOPPED, layout.LEAST_FLATNESS] = CUT_SHORT
        if (infeasible := reports[:, layout.STATUS] == layout.INFEASIBLE).any():
            reports[infeasible, layout.LEAST_FLATNESS] = NO_POINT
            run.notes.add(INFEASIBLE)
    for k in reports[:, layout.GRAZING].nonzero()[0].tolist():
        solution.points[k] = snapped(problem.member(k), solution.points[k], 1e-14)
    return solution, reports[:, layout.LEAST_FLATNESS]


def needs_root(problem: Problem, flatness: Array) -> Array:
    data = problem.data
    return flatness < max(_USE_ROOT, 100 * float((data.noise / data.extent * (data.size > 0)).max()) ** 2)


def _refined(problem: Problem, solution: Solution, careful: bool, run: Run) -> Solution:
    """Solve again about the answer, with the gradient of the real residual."""
    data = problem.data
    for attempt in range(4 if careful else 1):
        point = solution.points
        sweep = (data.precise_sweep(point) if attempt else None) or data.sweep(point)
        if not problem.penalties and sweep.slope_size[0] <= 1e-13 * data.response_size[0]:
            break  # the fit is perfect
        gradient = sweep.gradient
        if careful and data.m <= data.n and (factor := data.factor()).dependent.size:
            gradient = factor.whiten(gradient) @ factor.root  # a lost direction has no slope either
        scale = sweep.slope_size + 0.1 * data.response_size  # rounding the point leaves noise even in a perfect fit
        smooth = replace(Quadratic.of(problem).about(point[0], gradient), scale=scale)
        solution, _ = minimise(problem, smooth, point[0], run, careful=careful)
        if (
            run.clock.expired
            or (np.abs(solution.points - point) * data.size).max() <= 1e-13 * np.abs(point * data.size).max()
        ):
            break
    return solution


def selects(problem: Problem) -> bool:
    """Whether an L1 penalty holds coefficients at their kinks."""
    return any(term.folded and term.atom.degree == 1 for term in problem.penalties)


def sample_for(problem: Problem) -> Dense | None:
    """Of very tall data under an L1 penalty, whose whole Gram matrix may not be needed."""
    data, alone = problem.data, problem.count == 1 and selects(problem)
    return data.sample if alone and isinstance(data, Dense) and not data.has_gram else None


def _scouted(problem: Problem, sample: Dense, run: Run) -> Array | None:
    """The columns that are likely to be used, if they are few.

    The sample gives a rough answer, and then, with the true gradient there, a good one. A few columns whose
    gradient comes near their penalty's strength count too.
    """
    data, quiet = problem.data, replace(run, notes=set())
    smooth = Quadratic.of(sampled := problem.changed(data=sample))
    point = minimise(sampled, smooth, smooth.origin, quiet)[0].points
    clear = np.abs(point[0]) * data.size > 2 * sample.sweep(point).slope_size[0] / sample.n**0.5
    if 4 * clear.sum() > data.m:
        return None
    point *= clear  # the rest is mostly the sample's noise
    smooth = smooth.about(point[0], data.sweep(point).gradient)
    point = minimise(sampled, smooth, point[0], quiet)[0].points
    nearness = np.where(point != 0, np.inf, np.abs(smooth.gradient(point)) / (Separable.of(problem).weight + TINY))[0]
    return nearness >= max(0.7, np.sort(nearness)[max(int(np.sum(point == 0)) - 24, 0)])


def _on_rough_gram(problem: Problem, run: Run) -> Solution | None:
    """For well-conditioned columns: solve on a single-precision Gram matrix, then again from the true gradient."""
    data = problem.data
    assert isinstance(data, Dense)
    if not data.clearly_independent(np.flatnonzero(data.size)):
        return None
    smooth, moved = replace(Quadratic.of(problem), data=data.with_rough_gram()), 0.0
    for _ in range(4):
        solution, flatness = minimise(problem, smooth, smooth.origin, run)
        point = solution.points
        before, moved = moved, float(np.abs((point - smooth.origin) * data.size).max())
        settled = moved**2 <= 1e-13 * before * np.abs(point * data.size).max()  # the next move, in effect
        if settled or flatness[0] <= CUT_SHORT:
            return solution
        smooth = smooth.about(point[0], data.sweep(point).gradient)
    return None


def _with_care(problem: Problem, solution: Solution, flatness: Array, run: Run) -> Solution:
    if flatness.min() < _REFINE or problem.data.precision.max() > 1e-8:
        careful = needs_root(problem, flatness)
        for k in np.flatnonzero((careful | (flatness < _REFINE)) & (flatness != NO_POINT)):
            if not run.clock.expired:
                one = slice(k, k + 1)
                solution.put(one, _refined(problem.take(one), solution.take(one), careful[k], run))
    return solution


def _beginning(problem: Problem, start: Solution | None) -> Array:
    return np.zeros(problem.data.m) if start is None else resting(problem.member(0), start).points[0]


def while_few(problem: Problem, start: Solution | None, run: Run, most: int) -> tuple[Solution, bool]:
    """One member, for as long as at most `most` columns are wanted; and whether that was to the end."""
    solution, flatness = minimise(problem, Quadratic.of(problem), _beginning(problem, start), run, most=most)
    return (_with_care(problem, solution, flatness, run), True) if flatness[0] > CUT_SHORT else (solution, False)


def solve(problem: Problem, start: Solution | None, run: Run) -> Solution:
    fixed = [*coupled_ridges(problem), *(term for term in problem.terms if term.budget is not None)]
    if problem.count > 1 and any(len(term.strength) > 1 for term in fixed):
        return one_by_one(solve)(problem, start, run)
    data, likely = problem.data, None
    if (sample := sample_for(problem)) is not None:
        likely = _scouted(problem, sample, run)
        if likely is None and (found := _on_rough_gram(problem, run)):
            return found
    solution, flatness = minimise(problem, Quadratic.of(problem), _beginning(problem, start), run, likely=likely)
    if problem.count > 1 and 0 < len(blank := np.flatnonzero(data.response_size == 0)) < len(data.level):
        solution.put(blank, solve(problem.take(blank), None, run))  # another target's rounding would be all they have
    return _with_care(problem, solution, flatness, run)


ACTIVE_SET = Engine(
    "active_set", "an exact active-set method on a working set of columns", solve, _declines, _suits, batched=True
)
