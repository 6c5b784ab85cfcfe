"""The problem as a saddle point, in units where each coefficient, row and curvature is of order 1:

    min over x, max over admissible v of   x'Hx/2 + q'x + v'(A·x − c) − v'Ev/2,    H and E diagonal.

A row's multiplier lies in `[low, high]`. An L1 row has both ends finite, an inequality one, an equality or a ridge row
none; the loss's rows are like these. A group's multipliers lie in a ball. Under a budget the ends and radii are
multiplied by its price, which is one more variable to maximise over, at the cost `price × limit`.
An linf term gets one more column, its *level*: the term's rows stay within it, and it has an L1 cost.
"""

from __future__ import annotations

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from cvxreg.data.stack.rows import Stack
from cvxreg.problem.affine import Affine
from cvxreg.problem.atoms import Groups, Linf
from cvxreg.problem.problem import Problem, Term
from cvxreg.problem.scaling import Scales
from cvxreg.problem.separable import Separable
from cvxreg.runtime.arrays import Array, or_else


class Part(NamedTuple):
    """Rows that stand for these `entries` of a `target`: "loss", "rows", a term's position, or None.

    For the rows of groups, `high` is the radius. `owner` is 0, or 1 more than the number of their budget.
    """

    target: str | int | None
    entries: Array
    map: Affine | None  # None for dense rows of the data
    centre: Array | float
    low: Array | float
    high: Array | float
    softness: Array | float = 0.0
    owner: int = 0
    typical: float = 0.0  # the size of its multipliers, if that is known


def _evened(problem: Problem, reach: Array) -> Array:
    """A column that the data barely sees is held by the terms that tie it to others.

    Left at its own reach it would dominate each of their rows, and so make those all but dependent.
    """
    reach = reach.copy()
    for of in (problem.rows.map, *(term.map for term in problem.terms if not term.folded)):
        used = of.values != 0
        if used.any() and len(of.values) <= 5 * len(of):
            columns, sizes = of.columns[used], np.abs(of.values[used])
            np.minimum.at(reach, columns, 3 * np.median(sizes * reach[columns]) / sizes)
    return reach


def _units(problem: Problem) -> tuple[Array, Array, float]:
    """The origin and the unit of each coefficient, and the objective's unit, which is about its share for one."""
    data, loss, (lower, upper) = problem.data, problem.loss, problem.box
    if not data.diagonal:
        scales = Scales.of(problem)
        return np.clip(0, lower[0], upper[0]), _evened(problem, scales.reach) / data.m**0.5, scales.objective / data.m
    y, counted = data.response[0], data.mean > 0
    origin = np.clip(float(np.median(y[counted])), lower[0], upper[0])
    distances = np.abs(y - origin)[counted]
    unit = float(np.median(distances[distances > 0])) if distances.any() else float(data.spread[0])
    force = min(unit if loss.width else np.inf, max(loss.high, -loss.low)) / data.n
    return origin, np.full(data.m, unit), force * unit


def is_cap(problem: Problem, term: Term) -> bool:
    """Whether it is an linf term with a budget to itself, which merely bounds its rows."""
    return (
        isinstance(term.atom, Linf)
        and term.budget is not None
        and [t.budget for t in problem.terms].count(term.budget) == 1
    )


class _Rows:
    """The parts, in the problem's own units. The loss's come first, and the groups' last."""

    def __init__(self, problem: Problem, unit: Array) -> None:
        data, costs = problem.data, Separable.of(problem)
        self.parts, self.groups, self.unit = list[Part](), list[Array](), unit
        self.dense, self.lean = np.zeros((0, data.m)), np.zeros(data.m)
        self.curvature, self.slope = costs.ridge[0], costs.tilt[0]
        each = Affine.picking(np.arange(data.m), data.m)
        self._add_loss(problem, each)
        self.of_data = sum(len(part.entries) for part in self.parts)
        self._add(None, each, costs.weight[0] > 0, costs.kink, -costs.weight[0], costs.weight[0])
        for target, of, lower, upper in (
            (None, each, costs.lower[0], costs.upper[0]),
            ("rows", problem.rows.map, problem.rows.lower[0], problem.rows.upper[0]),
        ):
            self._add(target, of, np.isfinite(upper), upper, np.where(lower == upper, -np.inf, 0.0), np.inf)
            self._add(target, of, np.isfinite(lower) & (lower != upper), lower, -np.inf, 0.0)
        for position, term in sorted(enumerate(problem.terms), key=lambda pair: isinstance(pair[1].atom, Groups)):
            counts = not term.folded if term.budget is None else problem.limits[0, term.budget] < np.inf
            if counts and term.strength[0] > 0:
                self._add_term(
                    position, term, problem.limits[0, term.budget] / term.strength[0] if is_cap(problem, term) else None
                )

    def _add(self, target: str | int | None, of: Affine | None, keep: Array, *values: Any, **more: Any) -> None:
        if (entries := np.flatnonzero(keep)).size:
            if len(entries) < len(keep):
                of, values = of and of.take(keep), tuple(v[keep] if isinstance(v, np.ndarray) else v for v in values)
            self.parts.append(Part(target, entries, of, *values, **more))

    def _add_loss(self, problem: Problem, each: Affine) -> None:
        data, loss, y = problem.data, problem.loss, problem.data.response[0]
        if loss.quadratic and data.diagonal:
            self.curvature, self.slope = self.curvature + data.mean, self.slope - data.mean * y
        elif loss.quadratic and not data.sparse and data.n > data.m:
            factor = data.factor()
            self.dense, centre = factor.root, factor.whiten(data.pull)[0]
            self._add(None, None, np.ones(len(centre), dtype=bool), centre, -np.inf, np.inf, 1.0)
        else:
            counted, weights = data.row_weights > 0, or_else(data.row_weights, 1.0)
            of = each if data.diagonal else Affine.of_sparse(data.matrix()) if data.sparse else None
            if of is None:
                self.dense = data.matrix(slice(None) if counted.all() else np.flatnonzero(counted))
            self.lean = data.lean
            self._add("loss", of, counted, y, -weights * loss.high, -weights * loss.low, loss.width / weights)

    def _add_term(self, position: int, term: Term, cap: float | None) -> None:
        of, atom, strength = term.map, term.atom, float(term.strength[0])
        everything, owner = np.ones(len(of), dtype=bool), 0 if term.budget is None else term.budget + 1
        if cap is not None:
            self._add(position, of, everything, cap - of.offset, 0.0, np.inf)
            self._add(position, of, everything, -cap - of.offset, -np.inf, 0.0)
        elif isinstance(atom, Linf):
            level, share = len(self.unit), 0.0 if owner else strength / (2 * len(of))
            self.unit = np.append(self.unit, np.abs(of.values * self.unit[of.columns]).max(initial=0.0) or 1.0)
            self._add(position, of.with_column(level, -1.0), everything, -of.offset, 0.0, np.inf, typical=share)
            self._add(position, of.with_column(level, 1.0), everything, -of.offset, -np.inf, 0.0, typical=share)
            alone = Affine.picking(np.array([level]), level + 1)
            self._add(None, alone, everything[:1], 0.0, -strength, strength, owner=owner)
        elif isinstance(atom, Groups):
            self.groups.append(atom.group + sum(int(group.max()) + 1 for group in self.groups))
            self._add(position, of, everything, -of.offset, 0.0, strength * atom.weight[atom.group], owner=owner)
        else:
            ends = (-np.inf, np.inf, 1 / strength) if atom.degree == 2 else (-strength, strength)
            self._add(position, of, everything, -of.offset, *ends, owner=owner)

    def field(self, name: str) -> Array:
        """One value for each row."""
        values, start = np.empty(sum(len(part.entries) for part in self.parts)), 0
        for part in self.parts:
            values[start : (start := start + len(part.entries))] = getattr(part, name)
        return values


class Saddle:
    """`sparse_rows` and `raw_centre` are in the problem's units. Sparse X keeps its `lean` out of the intercept."""

    def __init__(self, problem: Problem) -> None:
        origin, unit, self.worth = _units(problem)
        rows = _Rows(problem, unit)
        self.problem, self.parts, self.lean, self.unit = problem, rows.parts, rows.lean, rows.unit
        width, group = len(self.unit), np.concatenate([np.zeros(0, np.intp), *rows.groups])
        self.origin, curvature, slope = (
            np.append(v, np.zeros(width - len(v))) for v in (origin, rows.curvature, rows.slope)
        )
        self.curvature = curvature * self.unit**2 / self.worth
        self.slope = (slope + curvature * self.origin) * self.unit / self.worth

        self.sparse_rows = of = Affine.stack([part.map for part in self.parts if part.map], width, False)
        self.raw_centre, values = rows.field("centre"), of.values * self.unit[of.columns]
        dense = np.zeros((len(rows.dense), width))
        np.multiply(rows.dense, unit, out=dense[:, : len(unit)])
        lengths = np.sqrt(np.append(np.einsum("ij,ij->i", dense, dense), np.bincount(of.rows, values**2, len(of))))
        if len(group):
            longest = np.zeros(group.max() + 1)
            np.maximum.at(longest, group, lengths[-len(group) :])
            lengths[-len(group) :] = longest[group]
        self.lengths = lengths = or_else(lengths, 1.0)
        dense /= lengths[: len(dense), None]
        compressed = replace(of, values=values / lengths[len(dense) :][of.rows]).csr
        self.stack = Stack(dense, compressed, rows.of_data, group)
        self.centre = self.raw_centre / lengths - self.stack.times(self.origin / self.unit)
        self.low, self.high = (rows.field(end) * lengths / self.worth for end in ("low", "high"))
        self.softness, self.owner = (
            rows.field("softness") * self.worth / lengths**2,
            rows.field("owner").astype(np.intp),
        )

        self.typical = np.ones(len(lengths))  # of each multiplier
        if problem.data.diagonal:  # that of a difference of order k is a k-fold sum of residuals
            orders = np.bincount(of.rows, of.columns < len(unit), len(of)) - 1
            self.typical = max(len(unit) / 10, 1.0) ** np.where(orders > 30, 0, np.clip(orders, 0, 3))
        one_sided = np.isinf(self.high - self.low)  # a far limit's multiplier is likely to be small
        self.typical = np.where(one_sided, np.minimum(self.typical, 1 / (np.abs(self.centre) + 1e-6)), self.typical)
        self.typical = np.where((given := rows.field("typical")) > 0, given * lengths / self.worth, self.typical)
        self.budgets = np.unique(self.owner[self.owner > 0]) - 1  # those that have rows
        self.owner = np.searchsorted(self.budgets, self.owner - 1, side="right")
        self.price_units = np.ones(len(self.budgets))
        for k in range(len(self.budgets)):
            own = self.owner == k + 1
            self.price_units[k] = self.typical[own].mean() / self.high[own].mean()
            self.low[own] *= self.price_units[k]
            self.high[own] *= self.price_units[k]
        self.limits = self.price_units * problem.limits[0, self.budgets] / self.worth

    def residuals(self, x: Array, v: Array) -> tuple[Array, Array]:
        """The gradients in x and in v."""
        return (
            self.curvature * x + self.slope + self.stack.adjoint(v),
            self.stack.times(x) - self.centre - self.softness * v,
        )
