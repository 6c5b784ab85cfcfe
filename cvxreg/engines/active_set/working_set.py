"""Running the kernel on few enough variables, and checking the others by one product for many members."""

from __future__ import annotations

import numpy as np

from cvxreg.data.dense import Dense
from cvxreg.data.screen import Screen
from cvxreg.engines.active_set.kernel import layout
from cvxreg.engines.active_set.polyhedral import Polyhedral
from cvxreg.engines.active_set.subproblems import Outcome, Subproblems
from cvxreg.engines.active_set.working_kernels import descents
from cvxreg.engines.base import Run
from cvxreg.engines.quadratic import Quadratic
from cvxreg.runtime.arrays import Array, largest, of_members
from cvxreg.runtime.limits import Clock

_ALL_AT_ONCE = 200  # up to this many variables, a working set saves nothing
_MOST_AT_ONCE = 4000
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
    """See `descents`. Without `allowances` for rounding, it is in search of a feasible point."""
    costs = form.costs
    lower, upper, weight, slope, ridge = (
        of_members(f, members) for f in (costs.lower, costs.upper, costs.weight, costs.slope, costs.ridge)
    )
    if allowances is None:
        weight, allowances = np.zeros((1, form.count)), np.zeros(1)
    elif slope.any() or ridge.any():
        gradients = gradients + slope + ridge * values
    steepest, wrong = np.full(form.count, -np.inf), np.zeros(len(gradients), dtype=np.intp)
    descents(gradients, values, lower, upper, costs.kink[0], weight, form.sizes, inside, allowances, steepest, wrong)
    return steepest, wrong


def _screen(form: Polyhedral, smooth: Quadratic) -> Screen | None:
    """For a long path on wide data, if every variable rests at 0, so that a solve can start from the origin."""
    data, costs = smooth.data, form.costs
    if not (isinstance(data, Dense) and data.m > data.n and 2**21 < data.n * data.m < 2**28):
        return None
    if form.problem.count < 3 * _MEMBERS_PER_CHECK or len(smooth.slope) > 1 or smooth.ridge or form.count > form.m:
        return None
    return None if any((np.isfinite(spots) & (spots != 0)).any() for spots in costs[:3]) else Screen(data)


def _all_at_once(form: Polyhedral, smooth: Quadratic) -> bool:
    """Whether the whole Gram matrix is at hand, or costs less than the rounds of a working set would."""
    data, members = smooth.data, form.problem.count
    if data is None or form.count > _MOST_AT_ONCE:
        return False
    if data.has_gram or 2 * form.row_count > form.count:  # so many rows tie the variables outside to those inside
        return True
    if len(smooth.slope) > 1 and data.n >= data.m and form.count <= 10 * members:
        return True
    # In multiplications of a large product; a round's own overhead is like ten million of those.
    cost_of_rounds = 8e7 + (members - 1) * (12 * data.n * data.m + 2e6)
    if members == 1 and 3 * np.count_nonzero(np.abs(smooth.slope[0]) > form.costs.weight[0, : data.m]) < data.m:
        cost_of_rounds /= 2  # a penalty that holds most columns even at the start
    return not data.sparse and data.m**2 * (data.n + 150) <= cost_of_rounds


class _Rounds:
    """The members are solved in order, a few in each round. `_done` counts those that have passed their check."""

    def __init__(self, subproblems: Subproblems, values: Array, likely: Array | None) -> None:
        self._subproblems, self._likely = subproblems, likely
        form, smooth = self._form, self._smooth = subproblems.form, subproblems.smooth
        count, self._many_targets = form.problem.count, len(smooth.slope) > 1
        self._result = Outcome(np.empty((count, form.count)), np.zeros((count, form.row_count)), np.zeros((count, 3)))
        self._values, self._done = np.minimum(np.maximum(values, form.costs.lower[0]), form.costs.upper[0]), 0
        self._inside, self._pull = np.zeros(form.count, dtype=bool), np.zeros((1, form.count))
        self._gradient: Array | None = None  # at `_values`
        self._steepest: Array | None = None  # from the last check, if no member passed it
        self._screen, self._rounding = _screen(form, smooth), 1e-14 * smooth.scale

    def run(self, clock: Clock, most: float) -> Outcome:
        result, count, foreseen = self._result, self._form.problem.count, 0
        while self._done < count and not clock.expired:
            members = slice(self._done, min(self._done + (1 if self._many_targets else _MEMBERS_PER_CHECK), count))
            if self._gradient is None:
                first = slice(self._done, self._done + 1)
                self._gradient = self._gradients(self._values[None], first)
            chosen = self._choose(members, self._gradient)
            if len(chosen) > 2 * most:  # as from a dense start, or with many columns that have no penalty
                break
            expected = max(len(chosen), foreseen)
            if self._form.count <= _MOST_AT_ONCE and self._subproblems.curvature.is_cheaper_whole(expected):
                result.put(slice(self._done, count), self._subproblems.all_at_once(self._values, self._done))
                return result
            about = (self._smooth.origin, self._smooth.at_origin) if self._screen else (self._values, self._gradient)
            found = self._subproblems.solve(chosen, np.arange(members.start, members.stop), self._values, *about)
            result.values[members] = self._values
            result.values[members, chosen] = found.values
            result.multipliers[members], result.reports[members] = found.multipliers, found.reports
            self._check(members, chosen, found)
            if self._steepest is not None:
                used, waking = int(np.count_nonzero(self._values)), int(np.sum(self._steepest > 0))
                if used + waking > most:
                    break
                foreseen = min(waking, 8 * used) if used > 0.95 * len(chosen) else 0  # a full set will go on growing
        result.values[self._done :], result.reports[self._done :, layout.STATUS] = self._values, layout.STOPPED
        return result

    def _gradients(self, values: Array, members: slice) -> Array:
        return self._form.on_variables(self._smooth.gradient(self._form.points(values), members))

    def _choose(self, members: slice, gradient: Array) -> Array:
        form, values, count = self._form, self._values, self._form.problem.count
        moving = ~_at_rest(form, values, members)
        batch = max(_FIRST_BATCH, int(moving.sum()))
        if count > 1 and not self._many_targets:  # along a path a check is dear and a small working set cheap
            batch = max(min(form.count // 50, 350), _FIRST_BATCH, int(0.67 * moving.sum()))
        if self._likely is not None:
            self._inside, self._likely = moving | np.append(self._likely, False)[form.column], None
        elif self._steepest is None:
            # Look ahead: take the variables that are nearest to descending at the last of these members.
            self._inside, final = moving, slice(members.stop - 1, members.stop)
            steepest, _ = _descents(
                form, final, gradient + self._pull, values, moving, of_members(self._rounding, final)
            )
            self._inside[largest(steepest, batch, -np.inf if count > 1 else 0.0)] = True
        else:
            self._inside |= moving
            self._inside[largest(self._steepest, batch, 0.0)] = True
        self._inside[0] |= not self._inside.any()
        return np.flatnonzero(self._inside)

    def _check(self, members: slice, chosen: Array, found: Outcome) -> None:
        """Accept the members up to the first in which a variable outside could descend, and go on from that one."""
        form, done, where = self._form, self._done, (self._values, self._inside)
        pulls = found.multipliers @ form.matrix if form.row_count else None
        infeasible = np.flatnonzero(found.reports[:, layout.STATUS] == layout.INFEASIBLE)
        if infeasible.size and infeasible[0] == 0:
            assert pulls is not None
            self._steepest, wrong = _descents(form, slice(done, done + 1), pulls[:1], *where, None)
            accepted, last, self._gradient = int(wrong[0] == 0), 0, None
        else:
            members = slice(done, done + infeasible[0]) if infeasible.size else members
            reached = self._result.values[members]
            if self._screen:  # a column that is in doubt joins the working set
                fitted = self._subproblems.curvature.fitted(chosen, found.values[: len(reached)])
                gradients, doubt = self._screen.gradients(fitted)
            else:
                gradients, doubt = self._gradients(reached, members), np.zeros(1)
            total = gradients if pulls is None else gradients + pulls[: len(reached)]
            allowances = of_members(self._rounding, members) - doubt
            self._steepest, wrong = _descents(form, members, total, *where, allowances)
            accepted = int(np.argmax(wrong > 0)) if wrong.any() else len(wrong)
            last = min(accepted, len(wrong) - 1)
            self._gradient = gradients[last : last + 1]
            if pulls is not None:
                self._pull = pulls[last : last + 1]
        self._values = self._result.values[done + last].copy()
        if accepted:
            self._done, self._steepest = done + accepted, None
            self._gradient = None if self._many_targets else self._gradient


def minimise(
    form: Polyhedral, smooth: Quadratic, start: Array, run: Run, careful: bool, likely: Array | None, most: float
) -> Outcome:
    """Solve every member, beginning at the point `start`.

    `careful` works on a root, not a Gram matrix. `likely` marks the columns to try first. It stops short once
    more than `most` variables are in use or could descend.
    """
    subproblems, values = Subproblems(form, smooth, careful, run.clock), form.lift(start)
    if likely is None and form.count <= _ALL_AT_ONCE:
        return subproblems.all_at_once(values)
    if likely is None and not careful and _all_at_once(form, smooth):
        return subproblems.all_at_once(values)
    return _Rounds(subproblems, values, likely).run(run.clock, most)
