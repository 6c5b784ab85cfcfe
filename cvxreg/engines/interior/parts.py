"""The loss, terms and limits as rows of the saddle form, in the problem's own units; see `saddle`."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from cvxreg.problem.affine import Affine
from cvxreg.problem.atoms import L1, Groups, Linf, Ridge
from cvxreg.problem.problem import Problem, Term
from cvxreg.problem.separable import Separable
from cvxreg.runtime.arrays import Array, or_else

ATOMS = (L1, Linf, Groups, Ridge)  # those that have rows here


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


def is_cap(problem: Problem, term: Term) -> bool:
    """Whether it is an linf term with a budget to itself, which merely bounds its rows."""
    if term.budget is None or not isinstance(term.atom, Linf):
        return False
    return sum(other.budget == term.budget for other in problem.terms) == 1


class Parts:
    """The loss's come first, and the groups' last. `unit` is that of each column, and gains one for each level."""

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
                self._add_term(problem, position, term)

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

    def _add_term(self, problem: Problem, position: int, term: Term) -> None:
        of, atom, strength = term.map, term.atom, float(term.strength[0])
        everything, owner = np.ones(len(of), dtype=bool), 0 if term.budget is None else term.budget + 1
        if is_cap(problem, term):
            cap = problem.limits[0, term.budget] / strength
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
