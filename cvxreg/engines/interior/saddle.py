"""The problem as a saddle point, in units where each coefficient, row and curvature is of order 1:

    min over x, max over admissible v of   x'Hx/2 + q'x + v'(A·x − c) − v'Ev/2,    H and E diagonal.

A row's multiplier lies in `[low, high]`. An L1 row has both ends finite, an inequality one, an equality or a ridge row
none; the loss's rows are like these. A group's multipliers lie in a ball. Under a budget the ends and radii are
multiplied by its price, which is one more variable to maximise over, at the cost `price × limit`.
An linf term gets one more column, its *level*: the term's rows stay within it, and it has an L1 cost.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from cvxreg.data.stack.rows import Stack
from cvxreg.engines.interior.parts import Parts
from cvxreg.engines.interior.units import units
from cvxreg.problem.affine import Affine
from cvxreg.problem.problem import Problem
from cvxreg.runtime.arrays import Array, or_else


class Saddle:
    """`x` stands for `origin + unit·x`, a row's value is over its length, and the objective is over `worth`.

    `sparse_rows` and `raw_centre` are in the problem's units. Sparse X keeps its `lean` out of the intercept.
    `budgets` are those that have rows, and a row's `owner` is 1 more than its budget's place among them, or 0.
    """

    def __init__(self, problem: Problem) -> None:
        origin, unit, self.worth = units(problem)
        rows = Parts(problem, unit)
        self.problem, self.parts, self.lean, self.unit = problem, rows.parts, rows.lean, rows.unit
        levels = np.zeros(len(self.unit) - len(unit))
        self.origin, curvature, slope = (np.append(part, levels) for part in (origin, rows.curvature, rows.slope))
        self.curvature = curvature * self.unit**2 / self.worth
        self.slope = (slope + curvature * self.origin) * self.unit / self.worth
        self.sparse_rows = Affine.stack([part.map for part in self.parts if part.map], len(self.unit), False)
        self.stack, self.lengths = self._scaled(rows)
        self.raw_centre = rows.field("centre")
        self.centre = self.raw_centre / self.lengths - self.stack.times(self.origin / self.unit)
        self.low, self.high, given = (
            rows.field(name) * self.lengths / self.worth for name in ("low", "high", "typical")
        )
        self.softness = rows.field("softness") * self.worth / self.lengths**2
        self.typical = or_else(given, self._typical())
        self._price(rows.field("owner").astype(np.intp))

    def _scaled(self, rows: Parts) -> tuple[Stack, Array]:
        """The rows at length 1, and the lengths that they had. A group's rows take that of its longest."""
        of, count, (width, m) = self.sparse_rows, len(rows.dense), (len(self.unit), self.problem.data.m)
        group = np.concatenate([np.zeros(0, np.intp), *rows.groups])
        dense, values = np.zeros((count, width)), of.values * self.unit[of.columns]
        np.multiply(rows.dense, self.unit[:m], out=dense[:, :m])
        lengths = np.sqrt(np.append(np.einsum("ij,ij->i", dense, dense), np.bincount(of.rows, values**2, len(of))))
        if len(group):
            longest = np.zeros(group.max() + 1)
            np.maximum.at(longest, group, lengths[-len(group) :])
            lengths[-len(group) :] = longest[group]
        lengths = or_else(lengths, 1.0)
        dense /= lengths[:count, None]
        return Stack(dense, replace(of, values=values / lengths[count:][of.rows]).csr, rows.of_data, group), lengths

    def _typical(self) -> Array:
        """A guess of each multiplier's size. That of a far limit is likely to be small."""
        data, orders, sizes = self.problem.data, self.stack.lengths - 1, np.ones(self.stack.count)
        if data.diagonal:  # that of a difference of order k is a k-fold sum of residuals
            sizes = max(data.n / 10, 1.0) ** np.where(orders > 30, 0, np.clip(orders, 0, 3))
        return np.where(np.isinf(self.high - self.low), np.minimum(sizes, 1 / (np.abs(self.centre) + 1e-6)), sizes)

    def _price(self, owner: Array) -> None:
        """Give each budget's price the unit at which its multipliers have their typical size."""
        self.budgets = np.unique(owner[owner > 0]) - 1
        self.owner = np.searchsorted(self.budgets, owner - 1, side="right")
        owned = [self.owner == k + 1 for k in range(len(self.budgets))]
        self.price_units = np.array([self.typical[own].mean() / self.high[own].mean() for own in owned])
        self.low, self.high = (end * self.by_row(self.price_units) for end in (self.low, self.high))
        self.limits = self.price_units * self.problem.limits[0, self.budgets] / self.worth

    def by_row(self, of_budgets: Array) -> Array:
        """Each row's budget's value, or 1 if it has none."""
        return np.concatenate([np.ones(1, of_budgets.dtype), of_budgets])[self.owner]

    def residuals(self, x: Array, v: Array) -> tuple[Array, Array]:
        """The gradients in x and in v."""
        return (
            self.curvature * x + self.slope + self.stack.adjoint(v),
            self.stack.times(x) - self.centre - self.softness * v,
        )
