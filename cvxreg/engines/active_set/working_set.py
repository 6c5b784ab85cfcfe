"""Running the kernel on few enough variables, and checking the others by one product for many members."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from cvxreg.data.dense import Dense
from cvxreg.engines.active_set import dual, kernel
from cvxreg.engines.active_set.polyhedral import Polyhedral
from cvxreg.engines.base import Run
from cvxreg.engines.quadratic import Quadratic
from cvxreg.runtime.arrays import Array, of_members, or_else
from cvxreg.runtime.limits import require_memory

_ALL_AT_ONCE = 200  # up to this many variables, a working set saves nothing
_QUICK = 3e7  # operations that end too soon to be worth watching from another thread
_FIRST_BATCH = 32
_MANY_TARGETS = 50
_MEMBERS_PER_CHECK = 12


@dataclass
class Outcome:
    values: Array
    multipliers: Array
    reports: Array


class _Curvature:
    """The Hessian on the working set, as a Gram matrix that is kept between rounds, or as a root."""

    def __init__(self, form: Polyhedral, smooth: Quadratic, careful: bool) -> None:
        self._form, self._smooth = form, smooth
        self.is_root = careful or (smooth.data is None and smooth.ridge is None)
        self._columns, self._rounds = np.zeros(0, dtype=np.intp), 0
        self._gram = self._block = np.zeros((0, 0))

    def on(self, chosen: Array) -> Array:
        form, data, ridge = self._form, self._smooth.data, self._smooth.ridge
        columns, places = chosen, None
        if form.count > form.m:
            columns, places = np.unique(form.column[chosen], return_inverse=True)
            columns = columns[columns < form.m]
        rows = None if ridge is None else ridge[0][:, columns]
        if self.is_root:
            parts = [np.zeros((0, len(columns))) if data is None else data.factor(columns).root]
            matrix = np.vstack(parts if rows is None else [*parts, rows.toarray()]).T
            return np.ascontiguousarray(matrix if places is None else np.pad(matrix, ((0, 1), (0, 0)))[places])
        matrix = np.zeros((len(columns),) * 2) if data is None else self._gram_of(columns)
        if rows is not None:
            matrix = matrix + (rows.T @ rows).toarray()
        return matrix if places is None else np.pad(matrix, (0, 1)).take(places, axis=0).take(places, axis=1)

    def _gram_of(self, columns: Array) -> Array:
        data = self._smooth.data
        assert data is not None
        if len(columns) == data.m:
            return data.gram()
        if data.has_gram or not isinstance(data, Dense):
            return data.gram(columns)
        if data.n > 50 * data.m and self._rounds < 2:  # too tall to keep the columns
            self._rounds += 1
            return data.gram(columns)
        large = 4 * len(columns) > data.m and data.n * data.m > 2**21
        if data.n > data.m and (large or 2 * len(columns) > data.m):
            data.gram()
            return data.gram(columns)
        # Reuse the entries of the columns that stay.
        slots = np.full(data.m, -1)
        slots[self._columns] = np.arange(len(self._columns))
        slots = slots[columns]
        new = np.flatnonzero(slots < 0)
        if len(new) == len(columns):
            block = data.transposed(columns)
            gram = block @ block.T
        else:
            block, gram = self._block.take(slots, axis=0), self._gram.take(slots, axis=0).take(slots, axis=1)
            block[new] = fresh = data.transposed(columns[new])
            gram[new] = entries = fresh @ block.T
            gram[:, new] = entries.T
        self._columns, self._block, self._gram = columns, block, gram
        return gram


def _run_kernel(
    form: Polyhedral,
    smooth: Quadratic,
    curvature: _Curvature,
    chosen: Array,
    members: slice,
    start: Array,
    origin: Array,
    gradients: Array,
    run: Run,
) -> Outcome:
    """Solve for the chosen variables, the others held where `start` has them."""
    count, k, m = members.stop - members.start, form.row_count, len(chosen)
    require_memory(
        3 * m * m + 2 * m * k, f"An active set of {m:,} coefficients", "Use a stronger penalty or fewer columns."
    )
    whole = m == form.count
    picked = slice(None) if whole else chosen
    shared = max(len(of_members(field, members)) for field in (*form.costs, *form.row_costs))
    costs = np.empty((shared, 6, m + k))
    for row, (own, of_rows) in enumerate(zip(form.costs, form.row_costs)):
        costs[:, row, :m], costs[:, row, m:] = of_members(own, members)[:, picked], of_members(of_rows, members)
    rows, offset = form.matrix, form.offset
    if not whole:
        outside = start.copy()
        outside[chosen] = 0
        rows, offset = rows.take(chosen, axis=1), offset + rows @ outside
    lengths, sizes = np.zeros(m + k), np.ones(m + k)
    lengths[:m], sizes[:m] = form.lengths[picked], form.sizes[picked]
    if k:
        sizes[m:] = 1 / or_else((np.abs(form.matrix) / form.sizes).max(axis=1), 1.0)
    matrix = curvature.on(chosen)
    fixed = (*form.costs[:2], form.costs.ridge, *form.row_costs[:2])
    outcome = Outcome(np.empty((count, m)), np.zeros((count, k)), np.empty((count, 3)))
    side = 1 + (m if matrix.size or form.costs.ridge.any() else 1)
    solve = partial(
        kernel.solve,
        matrix,
        curvature.is_root,
        origin[picked],
        np.ascontiguousarray(gradients[:, picked]),
        of_members(smooth.scale, members),
        rows,
        offset,
        costs,
        max(map(len, fixed)) > 1,
        lengths,
        sizes,
        start[picked],
        run.clock.stop,
        np.empty((m, k)),
        np.empty((side, side)),
        np.zeros((15, max(m + k, matrix.shape[1]) + 1)),
        np.empty((4, m + k + 1), dtype=np.intp),
        outcome.values,
        outcome.multipliers,
        outcome.reports,
    )
    if (m + k) ** 2 * (m + count) < _QUICK:
        solve()
    else:
        run.clock.watch(solve)
    return outcome


def _at_rest(form: Polyhedral, values: Array, members: slice) -> Array:
    """The variables that stand on a breakpoint, within their bounds, for all these members."""
    lower, upper = of_members(form.costs.lower, members), of_members(form.costs.upper, members)
    inside = ((values >= lower) & (values <= upper)).all(axis=0)
    return inside & ((values == form.costs.kink[0]) | (values == lower[0]) | (values == upper[0]))


def _descents(
    form: Polyhedral,
    smooth: Quadratic,
    members: slice,
    gradients: Array,
    values: Array,
    inside: Array,
    seeking: bool = False,
) -> tuple[Array, Array]:
    costs = form.costs
    lower, upper, weight, slope, ridge = (
        of_members(f, members) for f in (costs.lower, costs.upper, costs.weight, costs.slope, costs.ridge)
    )
    if seeking:
        weight = np.zeros((1, form.count))
    elif slope.any() or ridge.any():
        gradients = gradients + slope + ridge * values
    steepest, wrong = np.full(form.count, -np.inf), np.zeros(len(gradients), dtype=np.intp)
    scales = np.zeros(1) if seeking else of_members(smooth.scale, members)
    kernel.descents(gradients, values, lower, upper, costs.kink[0], weight, form.sizes, inside, scales, steepest, wrong)
    return steepest, wrong


def _largest(scores: Array, count: int, least: float) -> Array:
    candidates = np.flatnonzero(scores > least)
    return candidates if len(candidates) <= count else candidates[np.argpartition(scores[candidates], -count)[-count:]]


def _from_free_minimiser(
    form: Polyhedral, smooth: Quadratic, curvature: _Curvature, gradients: Array, run: Run
) -> tuple[Outcome, Array] | None:
    """Also returns the members that are still to be solved."""
    if curvature.is_root or smooth.data is None or smooth.data.n < form.m or not dual.applies(form):
        return None
    if not (found := dual.minimise(form, curvature.on(np.arange(form.m)), smooth.origin, gradients, run.clock)):
        return None
    points, multipliers, solved = found
    reports = np.zeros((len(points), 3))
    reports[:, kernel.LEAST_FLATNESS] = 1
    return Outcome(np.ascontiguousarray(points), multipliers, reports), np.flatnonzero(~solved)


def _all_at_once(form: Polyhedral, smooth: Quadratic, curvature: _Curvature, values: Array, run: Run) -> Outcome:
    gradients = form.on_variables(smooth.at_origin)
    everything, origin = np.arange(form.count), form.lift(smooth.origin)
    many = len(gradients) >= _MANY_TARGETS and not form.costs.weight.any()
    if not (many and (found := _from_free_minimiser(form, smooth, curvature, gradients, run))):
        return _run_kernel(
            form, smooth, curvature, everything, slice(0, form.problem.count), values, origin, gradients, run
        )
    outcome, rest = found
    if rest.size:
        smooth = replace(smooth, scale=smooth.scale[rest])
        other = _run_kernel(
            form, smooth, curvature, everything, slice(0, len(rest)), values, origin, gradients[rest], run
        )
        outcome.values[rest], outcome.multipliers[rest], outcome.reports[rest] = (
            other.values,
            other.multipliers,
            other.reports,
        )
    return outcome


def minimise(
    form: Polyhedral, smooth: Quadratic, start: Array, run: Run, *, careful: bool = False, likely: Array | None = None
) -> Outcome:
    """Solve every member, beginning at the point `start`.

    `careful` works on a root, not a Gram matrix. `likely` marks the columns to try first.
    """
    count, curvature, values = form.problem.count, _Curvature(form, smooth, careful), form.lift(start)
    many_targets = len(smooth.slope) > 1
    tall = smooth.data is not None and smooth.data.n >= form.m
    cheap_gram = count > 1 and smooth.data is not None and smooth.data.has_gram
    few = likely is None and form.count <= _ALL_AT_ONCE * (1 + cheap_gram)
    if few or (many_targets and tall and form.count <= 10 * count):
        return _all_at_once(form, smooth, curvature, values, run)

    result = Outcome(np.empty((count, form.count)), np.zeros((count, form.row_count)), np.zeros((count, 3)))
    values = np.minimum(np.maximum(values, form.costs.lower[0]), form.costs.upper[0])
    done, inside, pull = 0, np.zeros(form.count, dtype=bool), np.zeros((1, form.count))
    gradient, steepest, may_leap = None, None, count == 1
    # Along a path a check of all columns is dear and a small working set cheap, so start with a larger one.
    least_batch = _FIRST_BATCH if count == 1 or many_targets else int(np.clip(form.count // 50, _FIRST_BATCH, 400))
    while done < count and not run.clock.expired:
        members = slice(done, min(done + (1 if many_targets else _MEMBERS_PER_CHECK), count))
        if gradient is None:
            gradient = form.on_variables(smooth.gradient(form.points(values[None]), slice(done, done + 1)))
        moving = ~_at_rest(form, values, members)
        batch = max(least_batch, int(moving.sum()))
        if likely is not None:
            inside, likely = moving | np.append(likely, False)[form.column], None
        elif steepest is None:
            # Look ahead: take the variables that are nearest to descending at the last of these members.
            inside = moving
            steepest, _ = _descents(
                form, smooth, slice(members.stop - 1, members.stop), gradient + pull, values, inside
            )
            inside[_largest(steepest, batch, -np.inf if count > 1 else 0.0)] = True
        else:
            inside |= moving
            inside[_largest(steepest, batch, 0.0)] = True
        inside[0] |= not inside.any()
        if may_leap and 2 * moving.sum() > max(100, form.count / 5, inside.sum() - 1) and 5 * inside.sum() > form.count:
            may_leap = False  # the answer looks dense
            if leap := _from_free_minimiser(form, smooth, curvature, smooth.at_origin, run):
                if not leap[1].size:
                    return leap[0]
                values = np.clip(leap[0].values[0], form.costs.lower[0], form.costs.upper[0])
                gradient, steepest = None, None
                continue
        chosen = np.flatnonzero(inside)
        found = _run_kernel(form, smooth, curvature, chosen, members, values, values, gradient, run)
        reached = result.values[members]
        reached[:] = values
        reached[:, chosen] = found.values
        result.multipliers[members], result.reports[members] = found.multipliers, found.reports

        pulls = found.multipliers @ form.matrix if form.row_count else None
        infeasible = np.flatnonzero(found.reports[:, kernel.STATUS] == kernel.INFEASIBLE)
        if infeasible.size and infeasible[0] == 0:
            assert pulls is not None
            steepest, wrong = _descents(form, smooth, slice(done, done + 1), pulls[:1], values, inside, seeking=True)
            accepted, last, gradient = int(wrong[0] == 0), 0, None
        else:
            members = slice(done, done + infeasible[0]) if infeasible.size else members
            reached = result.values[members]
            gradients = form.on_variables(smooth.gradient(form.points(reached), members))
            total = gradients if pulls is None else gradients + pulls[: len(reached)]
            steepest, wrong = _descents(form, smooth, members, total, values, inside)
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
