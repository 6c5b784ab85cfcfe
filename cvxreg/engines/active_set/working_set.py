"""Running the kernel on few enough variables, and checking the others by one product for many members."""

from __future__ import annotations

import numpy as np

from cvxreg.data.dense import Dense
from cvxreg.data.screen import Screen
from cvxreg.engines.active_set import kernel
from cvxreg.engines.active_set.polyhedral import Polyhedral
from cvxreg.engines.active_set.subproblems import Outcome, Subproblems
from cvxreg.engines.base import Run
from cvxreg.engines.quadratic import Quadratic
from cvxreg.runtime.arrays import Array, of_members

_ALL_AT_ONCE = 200  # up to this many variables, a working set saves nothing
_FIRST_BATCH = 32
_MEMBERS_PER_CHECK = 12


def _at_rest(form: Polyhedral, values: Array, members: slice) -> Array:
    """The variables that stand on a breakpoint, within their bounds, for all these members."""
    lower, upper = of_members(form.costs.lower, members), of_members(form.costs.upper, members)
    inside = ((values >= lower) & (values <= upper)).all(axis=0)
    return inside & ((values == form.costs.kink[0]) | (values == lower[0]) | (values == upper[0]))


def _descents(
    form: Polyhedral, members: slice, gradients: Array, values: Array, inside: Array, allowances: Array | None
) -> tuple[Array, Array]:
    """See `kernel.descents`. Without `allowances` for rounding, it is in search of a feasible point."""
    costs = form.costs
    lower, upper, weight, slope, ridge = (
        of_members(f, members) for f in (costs.lower, costs.upper, costs.weight, costs.slope, costs.ridge)
    )
    if allowances is None:
        weight, allowances = np.zeros((1, form.count)), np.zeros(1)
    elif slope.any() or ridge.any():
        gradients = gradients + slope + ridge * values
    steepest, wrong = np.full(form.count, -np.inf), np.zeros(len(gradients), dtype=np.intp)
    kernel.descents(
        gradients, values, lower, upper, costs.kink[0], weight, form.sizes, inside, allowances, steepest, wrong
    )
    return steepest, wrong


def _largest(scores: Array, count: int, least: float) -> Array:
    candidates = np.flatnonzero(scores > least)
    return candidates if len(candidates) <= count else candidates[np.argpartition(scores[candidates], -count)[-count:]]


def _screen(form: Polyhedral, smooth: Quadratic) -> Screen | None:
    """For a long path on wide data, if every variable rests at 0, so that a solve can start from the origin."""
    data, costs = smooth.data, form.costs
    if not (isinstance(data, Dense) and data.m > data.n and 2**21 < data.n * data.m < 2**28):
        return None
    if form.problem.count < 3 * _MEMBERS_PER_CHECK or len(smooth.slope) > 1 or smooth.ridge or form.count > form.m:
        return None
    return None if any((np.isfinite(spots) & (spots != 0)).any() for spots in costs[:3]) else Screen(data)


def minimise(
    form: Polyhedral, smooth: Quadratic, start: Array, run: Run, *, careful: bool = False, likely: Array | None = None
) -> Outcome:
    """Solve every member, beginning at the point `start`.

    `careful` works on a root, not a Gram matrix. `likely` marks the columns to try first.
    """
    count, subproblems, values = form.problem.count, Subproblems(form, smooth, careful, run.clock), form.lift(start)
    many_targets = len(smooth.slope) > 1
    tall = smooth.data is not None and smooth.data.n >= form.m
    cheap_gram = count > 1 and smooth.data is not None and smooth.data.has_gram
    few = likely is None and form.count <= _ALL_AT_ONCE * (1 + cheap_gram)
    if few or (many_targets and tall and form.count <= 10 * count):
        return subproblems.all_at_once(values)

    result = Outcome(np.empty((count, form.count)), np.zeros((count, form.row_count)), np.zeros((count, 3)))
    values = np.minimum(np.maximum(values, form.costs.lower[0]), form.costs.upper[0])
    done, inside, pull = 0, np.zeros(form.count, dtype=bool), np.zeros((1, form.count))
    gradient, steepest, may_leap = None, None, count == 1
    screen, rounding = _screen(form, smooth), 1e-14 * smooth.scale
    chosen = np.zeros(0, dtype=np.intp)
    # Along a path a check of all columns is dear and a small working set cheap, so start with a larger one.
    is_path = count > 1 and not many_targets
    least_batch, growth = (int(np.clip(form.count // 50, _FIRST_BATCH, 350)), 0.67) if is_path else (_FIRST_BATCH, 1.0)
    while done < count and not run.clock.expired:
        members = slice(done, min(done + (1 if many_targets else _MEMBERS_PER_CHECK), count))
        if gradient is None:
            gradient = form.on_variables(smooth.gradient(form.points(values[None]), slice(done, done + 1)))
        moving = ~_at_rest(form, values, members)
        batch = max(least_batch, int(growth * moving.sum()))
        if likely is not None:
            inside, likely = moving | np.append(likely, False)[form.column], None
        elif steepest is None:
            # Look ahead: take the variables that are nearest to descending at the last of these members.
            inside = moving
            final = slice(members.stop - 1, members.stop)
            steepest, _ = _descents(form, final, gradient + pull, values, inside, of_members(rounding, final))
            inside[_largest(steepest, batch, -np.inf if count > 1 else 0.0)] = True
        else:
            inside |= moving
            inside[_largest(steepest, batch, 0.0)] = True
        inside[0] |= not inside.any()
        if may_leap and moving.sum() > max(100, form.count / 5, 0.95 * len(chosen)):  # the answer looks dense
            may_leap = False
            if leap := subproblems.from_free_minimiser(smooth.at_origin):
                if not leap[1].size:
                    return leap[0]
                values = np.clip(leap[0].values[0], form.costs.lower[0], form.costs.upper[0])
                gradient, steepest = None, None
                continue
        chosen = np.flatnonzero(inside)
        about = (smooth.origin, smooth.at_origin) if screen else (values, gradient)
        found = subproblems.solve(chosen, np.arange(members.start, members.stop), values, *about)
        reached = result.values[members]
        reached[:] = values
        reached[:, chosen] = found.values
        result.multipliers[members], result.reports[members] = found.multipliers, found.reports

        pulls = found.multipliers @ form.matrix if form.row_count else None
        infeasible = np.flatnonzero(found.reports[:, kernel.STATUS] == kernel.INFEASIBLE)
        if infeasible.size and infeasible[0] == 0:
            assert pulls is not None
            steepest, wrong = _descents(form, slice(done, done + 1), pulls[:1], values, inside, None)
            accepted, last, gradient = int(wrong[0] == 0), 0, None
        else:
            members = slice(done, done + infeasible[0]) if infeasible.size else members
            reached = result.values[members]
            if screen:  # a column that is in doubt joins the working set
                gradients, doubt = screen.gradients(subproblems.curvature.fitted(chosen, found.values[: len(reached)]))
            else:
                gradients, doubt = form.on_variables(smooth.gradient(form.points(reached), members)), np.zeros(1)
            total = gradients if pulls is None else gradients + pulls[: len(reached)]
            steepest, wrong = _descents(form, members, total, values, inside, of_members(rounding, members) - doubt)
            accepted = int(np.argmax(wrong > 0)) if wrong.any() else len(wrong)
            last = min(accepted, len(wrong) - 1)
            gradient = gradients[last : last + 1]
            if pulls is not None:
                pull = pulls[last : last + 1]
        values = reached[last].copy()
        if accepted:
            done += accepted
            gradient = None if many_targets else gradient
            steepest = None
    result.values[done:], result.reports[done:, kernel.STATUS] = values, kernel.STOPPED
    return result
