"""Everything the certificate measures at a point, given multipliers that it first makes admissible.

With admissible multipliers, convexity gives, for every feasible `x + Δ`,

    objective(x + Δ) >= objective(x) − slack + leftover·Δ + (growth of the curved terms along Δ).

`slack` adds up how far each term lies above its tangent, and `leftover` is the gradient that nothing cancels.
"""

from __future__ import annotations

import numpy as np

from cvxreg.data.design import Sweep
from cvxreg.problem.atoms import Custom
from cvxreg.problem.problem import Problem, Term
from cvxreg.problem.scaling import radius
from cvxreg.problem.separable import Separable
from cvxreg.problem.solution import Solution
from cvxreg.runtime.arrays import BLOCK, EPS, TINY, Array
from cvxreg.runtime.caching import cached_property
from cvxreg.runtime.threads import spans
from cvxreg.verification.feasibility import budget_magnitude

ROUNDING = 8 * EPS  # allowed for each computed gradient entry, relative to its terms
_MOST_CANCELLATION = 1e11  # an answer may not raise its own floor by terms that cancel further than this


class Evidence:
    def __init__(self, problem: Problem, solution: Solution, *, precise: bool = False, aim: float = 0.0) -> None:
        """`aim` is the gap that is sought; a bound that is far below it need not be tightened."""
        from cvxreg.verification.kernels import balance

        self.problem, self.points = problem, np.ascontiguousarray(solution.points)
        data, loss, points = problem.data, problem.loss, self.points
        self.slopes = None if solution.slopes is None else np.clip(solution.slopes, loss.low, loss.high)
        sweep = data.precise_sweep(points, slopes=self.slopes) if precise else None
        self.precise = sweep is not None
        self.sweep: Sweep = sweep or data.sweep(points, slopes=self.slopes)
        self.objective = self.sweep.value + problem.penalty(points)
        self.reference = np.maximum(np.abs(self.objective), 1e-6 * data.null_loss)
        self.radius, self._aim = radius(problem), aim
        self.prices = np.maximum(solution.prices, 0)
        self.separable = costs = Separable.of(problem, self.prices)
        self.slack, self.complementarity = np.zeros((2, len(points)))
        self.loosest = np.full(len(points), -1)  # the constraint entry with the most slack under a multiplier
        self.rounding, self._credited = self._fitted_rounding()
        self.floor = self.rounding**2 / (2 * loss.width) if loss.width else max(loss.high, -loss.low) * self.rounding
        self._slope_scale = np.minimum(
            np.sqrt(2 * self.reference) if loss.width else np.ones(len(points)), max(loss.high, -loss.low)
        )

        self.leftover = self.sweep.gradient
        self.terms = np.abs(self.leftover) if self.precise else np.zeros((1, data.m))  # sizes of what is summed
        self.multipliers: dict[int, Array] = {}
        if costs.ridge.any():
            self.leftover += (ridge := costs.ridge * points) + costs.tilt
            self.terms = self.terms + np.abs(ridge) + np.abs(costs.tilt)
        self.floor += sum(map(self._term_rounding, problem.penalties))
        most_floor = self.floor + 4 * EPS * _MOST_CANCELLATION * np.maximum(self.reference, data.null_loss)
        slacks = [self._add_term(i, term, solution) for i, term in enumerate(problem.terms)]
        if len(problem.rows):
            self._add_rows(solution.rows)
        if problem.budgets:
            self._add_budgets()
        self.floor = np.minimum(self.floor, most_floor)  # nor may its multipliers
        if self.slopes is not None:
            residual = data.residuals(points)
            slack = data.average(residual * (np.where(residual > 0, loss.high, loss.low) - self.slopes))
            self._add_slack(slack, self._slope_scale * data.spread, self.floor)
        for term, own in zip(problem.terms, slacks):
            if own is not None:
                self._add_slack(own, self._work_on(term.map.columns), self.floor)

        members = np.empty((len(points), 5))
        members[:, 0] = np.maximum(self._slope_scale, self.sweep.slope_size)
        members[:, 1], members[:, 2] = self.rounding / loss.width if loss.width else 0.0, data.spread
        self.excess = np.empty_like(points)
        self.pressure = np.empty((len(points) if len(problem.bounds) else 0, data.m))
        balance(
            points,
            self.leftover,
            costs.weight,
            costs.kink,
            costs.lower,
            costs.upper,
            self.terms,
            data.extent,
            costs.ridge,
            self.radius,
            members,
            self.excess,
            self.pressure,
        )
        self.stationarity = np.maximum(members[:, 3], self.complementarity)
        self.column = np.where(members[:, 3] >= self.complementarity, members[:, 4], -1).astype(np.intp)

    def _fitted_rounding(self) -> tuple[Array, Array]:
        """How far rounding the answer to float64 can move the fitted values, and the share of its size that counts."""
        data = self.problem.data
        if data.diagonal:
            return 2 * EPS * np.sqrt(self.points**2 @ data.mean), np.ones(1)
        # The terms of a fitted value, and of the intercept. Huge offsets in X alone may take those past the limit.
        sizes, limit = data.size.copy(), _MOST_CANCELLATION * (data.spread + np.sqrt(2 * self.sweep.value))
        if data.setup.centred:
            sizes[:-1] += np.abs(data.shift)
            limit = np.maximum(limit, 100 * (sizes / data.extent).max() * data.spread)
        terms = np.empty(len(self.points))
        for members in spans(len(terms), BLOCK // data.m + 1):  # a cache-sized piece at a time
            terms[members] = np.abs(self.points[members]) @ sizes
        return 2 * EPS * (np.minimum(terms, limit) + np.abs(data.level)), limit / np.maximum(terms, limit)

    def _term_rounding(self, term: Term) -> Array | float:
        of = term.map
        if not term.atom.degree or (of.unit and not of.shifted):
            return 0.0
        sizes = self._credited[:, None] * of.magnitude(self.points) + np.abs(of.offset)
        return term.price(self.prices) * term.atom.value(2 * EPS * sizes)

    @cached_property
    def reach(self) -> Array:
        """The scale on which each coefficient can move."""
        data = self.problem.data
        natural = data.spread[:, None] / (1.0 if data.diagonal else data.extent)
        return np.minimum(natural, self.radius) + np.abs(self.points)

    def _work_on(self, columns: Array) -> Array:
        """The most that one of these columns' forces does over its reach: the scale for a term's slack."""
        data = self.problem.data
        work = (data.size * self._slope_scale[:, None] + self.terms) * self.reach
        return work[:, columns].max(axis=1, initial=0.0)

    def _add_slack(self, slack: Array, scale: Array, rounding: Array, entry: Array | int = -1) -> None:
        self.slack += slack
        if (slack > rounding).any():
            relative = (slack - rounding) / (scale + slack + TINY)
            self.loosest = np.where(relative > self.complementarity, entry, self.loosest)
            self.complementarity = np.maximum(self.complementarity, relative)

    def _add_force(self, of: Term | None, multipliers: Array) -> None:
        affine = self.problem.rows.map if of is None else of.map
        if len(self.terms) < len(self.points):
            self.terms = self.terms.repeat(len(self.points), axis=0)
        affine.add_adjoint(multipliers, self.leftover)
        affine.add_adjoint(multipliers, self.terms, absolute=True)

    def _add_term(self, position: int, term: Term, solution: Solution) -> Array | None:
        """Add the term's force, and return its slack."""
        of, atom, strength = term.map, term.atom, term.price(self.prices)
        if term.folded:
            return None
        strength = np.broadcast_to(strength, len(self.points))
        v = self.multipliers[position] = atom.admissible(solution.terms[position], strength)
        self._add_force(term, v)
        if isinstance(atom, Custom):
            from cvxreg.verification.reformulated import custom_slack

            negligible = self._aim * self.reference / (5 * len(self.problem.terms))
            # The rest of the gap can be made far smaller, so the custom terms may share most of the aim.
            allowed = 0.7 * self._aim * self.reference / sum(isinstance(t.atom, Custom) for t in self.problem.terms)
            tangents = of(self.points), v, strength, of.magnitude(self.neighbourhood)
            return custom_slack(term, *tangents, negligible, allowed, solution.cone_points.get(position))
        return np.maximum(atom.slack(of(self.points), v, strength), 0)

    @cached_property
    def neighbourhood(self) -> Array:
        """With a custom term, the gap covers this distance from each coefficient; see `reformulated`."""
        data = self.problem.data
        extent = np.ones(data.m) if data.diagonal else data.extent
        largest = np.abs(self.points * extent).max(axis=1, keepdims=True)
        return np.minimum(np.maximum(largest, 0.1 * data.spread[:, None]) / extent, self.radius)

    def _add_rows(self, proposed: Array) -> None:
        rows = self.problem.rows
        z = rows.map.linear(self.points)
        bound = np.where(proposed > 0, rows.upper, rows.lower)
        usable = np.isfinite(bound)
        self.row_multipliers = v = np.where(usable, proposed, 0.0)
        self.row_distance = np.abs(np.where(usable, bound, z) - z)
        self._add_force(None, v)
        slacks = np.abs(v) * self.row_distance
        rounding = 4 * EPS * (np.abs(v) * rows.map.magnitude(self.points)).sum(axis=1)
        self.floor += rounding
        slack = slacks.sum(axis=1)
        if (slack > rounding).any():
            self._add_slack(slack, self._work_on(rows.map.columns), rounding, rows.entry[slacks.argmax(axis=1)])
        else:
            self.slack += slack

    def _add_budgets(self) -> None:
        problem = self.problem
        unspent = np.abs(
            np.where(self.prices > 0, problem.limits, 0) - np.where(self.prices > 0, problem.spent(self.points), 0)
        )
        rounding = 4 * EPS * self.prices * budget_magnitude(problem, self.points)
        self.floor += rounding.sum(axis=1) + sum(self._term_rounding(t) for t in problem.terms if t.budget is not None)
        for k, entry in enumerate(problem.entries.budgets):
            scale = self.prices[:, k] * np.abs(np.nan_to_num(problem.limits[:, k], posinf=0.0))
            columns = np.concatenate([t.map.columns for t in problem.terms if t.budget == k] or [np.zeros(0, np.intp)])
            self._add_slack(self.prices[:, k] * unspent[:, k], scale + self._work_on(columns), rounding[:, k], entry)

    @cached_property
    def loss_gradient(self) -> Array:
        """From a pass of its own, since `leftover` is formed in the first one's place."""
        data = self.problem.data
        precise = data.precise_sweep(self.points, slopes=self.slopes) if self.precise else None
        return (precise or data.sweep(self.points, slopes=self.slopes)).gradient

    @property
    def negligible(self) -> Array:
        """A gain in the objective that is small beside the aim."""
        return self._aim * self.reference / 10 + self.floor

    def held(self) -> Array:
        data = self.problem.data
        noise = 1e-10 * (self._slope_scale + 1e-3 * data.spread) + 100 * self.rounding
        return self.excess < -(1e-10 * self.terms + data.size * noise[:, None])

    def uncertainty(self, columns: Array | slice) -> Array:
        """The rounding allowed for on these entries of `leftover`."""
        return self.noise_level[:, None] * self.problem.data.swept_size[columns] + ROUNDING * self.terms[:, columns]

    @cached_property
    def noise_level(self) -> Array:
        return ROUNDING * self.sweep.slope_size * (EPS if self.precise else 1.0)
