"""The state of each constraint at an answer, with its shadow price."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from cvxreg.problem.problem import Entries, Limits
from cvxreg.runtime.arrays import Array, of_members, read_only


@dataclass(frozen=True)
class ConstraintState:
    """Numbers for a scalar constraint, arrays for a vector one; for `simplex(e)`, the entries and then their sum.

    `value` is the constrained expression, `slack` its distance to the nearer bound, and `active` whether it is
    on one. `dual` is how much the objective falls per unit that the constraint is loosened; for an equality,
    per unit rise of its right side.
    """

    value: Any
    slack: Any
    dual: Any
    active: Any
    column: Any  # the position of the one coefficient that the entry bounds, or −1


@dataclass(frozen=True)
class ConstraintRecord:
    """What the states are worked out from when they are first asked for. Arrays are per member."""

    bounds: Limits
    rows: Limits
    entries: Entries
    points: Array
    pressure: Array
    multipliers: Array
    spent: Array
    limits: Array
    prices: Array
    loss_weight: float

    def member(self, k: int) -> ConstraintRecord:
        one = slice(k, k + 1)
        arrays: dict[str, Any] = {
            name: of_members(getattr(self, name), one).copy()
            for name in ("points", "pressure", "multipliers", "spent", "limits", "prices")
        }
        return replace(self, bounds=self.bounds.take(one), rows=self.rows.take(one), **arrays)

    def table(self) -> tuple[Array, Array, Array, Array]:
        """Value, slack, dual and active, for every member and entry."""
        value, slack, dual, size = np.zeros((4, len(self.points), self.entries.starts[-1]))
        for limits in (self.bounds, self.rows):
            of, at = limits.map, limits.entry
            if not len(limits):
                continue
            value[:, at] = of(self.points)
            if limits is self.rows:
                z, v, stretch = of.linear(self.points), self.multipliers, np.ones(len(of))
                size[:, at] = of.magnitude(self.points)
            else:
                z, stretch = self.points[:, of.columns], of.values
                v = self._share(z) / stretch
            slack[:, at] = np.minimum(z - limits.lower, limits.upper - z) * np.abs(stretch)
            dual[:, at] = np.where(limits.lower == limits.upper, v, np.abs(v))
        at = self.entries.budgets
        value[:, at] = self.spent
        slack[:, at] = self.limits - self.spent
        dual[:, at] = self.prices
        size[:, at] = np.abs(self.spent)
        active = slack <= 1e-10 * size
        return (
            value,
            np.where(np.abs(slack) <= 1e-13 * size, 0.0, slack),
            dual * active * self.loss_weight + 0.0,
            active,
        )

    def _share(self, z: Array) -> Array:
        """Each coefficient's pressure goes to the first of its bounds that holds it back."""
        columns = self.bounds.map.columns
        pressure = self.pressure[:, columns]
        holds = z == np.where(pressure > 0, self.bounds.upper, self.bounds.lower)
        position = np.where(holds, np.arange(len(columns)), len(columns))
        first = np.full(self.pressure.shape, len(columns))
        np.minimum.at(first.T, columns, position.T)
        return pressure * (holds & (position == first[:, columns]))

    def states(self, names: tuple[str, ...]) -> dict[str, ConstraintState]:
        starts, column = self.entries.starts, np.full((1, self.entries.starts[-1]), -1)
        column[0, self.bounds.entry] = self.bounds.map.columns
        table = [read_only(part[0]) for part in (*self.table(), column)]
        return {
            name: ConstraintState(*(part[start].item() if scalar else part[start:stop] for part in table))
            for name, scalar, start, stop in zip(names, self.entries.scalar, starts, starts[1:])
        }
