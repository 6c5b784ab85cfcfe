"""The problem stated for a solver: compressed, with every variable, row and term of order 1."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from cvxreg.data.sparse import Sparse
from cvxreg.engines.conic.engine import compresses
from cvxreg.engines.solvers.writers import Multipliers, Writer
from cvxreg.language.loss import Loss
from cvxreg.problem.affine import Affine
from cvxreg.problem.atoms import Atom, Custom
from cvxreg.problem.problem import Limits, Problem
from cvxreg.problem.scaling import Scales
from cvxreg.problem.solution import ConePoint, Solution
from cvxreg.problem.statement import loss_expression
from cvxreg.runtime.arrays import Array, or_else


@dataclass
class _RobustLoss(Atom):
    """A function of the residuals, in a unit."""

    loss: Loss
    weights: Array
    unit: float

    @property
    def structure(self) -> Hashable:
        return self.loss, self.weights.tobytes(), self.unit if self.loss.width else None

    def cvxpy(self, z: Any) -> Any:
        return loss_expression(self.loss, z, self.weights, self.unit)


class ScaledStatement:
    """Of one member. With `split`, each term gets a variable of its own, whose multiplier can then be read."""

    def __init__(self, problem: Problem, split: bool, writer: Writer) -> None:
        self.scales, self._problem, self._split, self._writer = Scales.of(problem), problem, split, writer
        self._slopes: tuple[Array, Multipliers, float] | None = None
        self._terms: dict[int, tuple[Multipliers, float]] = {}  # with the unit of the rows, as for the budgets
        self._budgets: dict[int, tuple[Multipliers, float]] = {}
        data = problem.data
        # A solver is quicker on sparse rows than on their dense factor, unless they have more entries.
        self._compressed = compresses(problem) and not (isinstance(data, Sparse) and data.fill * data.n < data.m / 4)
        self._lean = np.zeros(data.m)  # of the rows as they are stated
        self._add_loss()
        for budget in (None, *np.flatnonzero(problem.limits[0] < np.inf).tolist()):
            self._add_terms(budget)
        reach = self.scales.reach
        self._bounds = self._add_limits(problem.bounds, reach[problem.bounds.map.columns], picks=True)
        self._rows = self._add_limits(problem.rows, self._row_sizes(problem.rows.map), picks=False)

    def _row_sizes(self, of: Affine, offset: Array | float = 0.0) -> Array:
        return or_else(
            np.maximum(of.row_maximum(np.abs(of.values) * self.scales.reach[of.columns]), np.abs(offset)), 1e-100
        )

    def _matrix(self, of: Affine, sizes: Array | float) -> Any:
        values = of.values * self.scales.reach[of.columns] / np.broadcast_to(sizes, len(of))[of.rows]
        return replace(of, values=values).matrix

    def _add_loss(self) -> None:
        data, scales, loss, writer = self._problem.data, self.scales, self._problem.loss, self._writer
        root = (2 * scales.objective) ** 0.5
        if self._compressed:
            if len((factor := data.factor()).root):
                matrix, target = factor.root * scales.reach, factor.whiten(data.pull)[0]
                if np.abs(target).max() > 100 * np.abs(matrix).max():  # mostly out of reach: drop the target's square
                    writer.add_slope(-target @ matrix / scales.objective)
                    target = np.zeros_like(target)
                writer.add_squares(matrix / root, -target / root)
            return
        counted = np.flatnonzero(data.row_weights)
        weights, rows, response = data.row_weights[counted], data.compact_matrix(counted), data.response[0, counted]
        self._lean = data.lean
        if data.setup.centred and not data.sparse:  # a solver is far quicker if dummies keep their zeros
            shift = np.append(data.shift, 0.0)
            self._lean = shift * (2 * np.count_nonzero(rows == -shift, axis=0) > len(rows))
            rows = rows + self._lean
        if loss.quadratic:
            shares = np.sqrt(weights) / root
            writer.add_squares(rows * scales.reach * shares[:, None], -response * shares)
            return
        unit = 2.0 ** round(np.log2(scales.residual))  # so that like data gives the same atom
        atom = _RobustLoss(loss, weights / weights.max(), unit)
        weight = weights.max() * unit ** (2 if loss.width else 1) / scales.objective
        tied = self._split and loss.width == 0
        read = writer.add_term(atom, rows * (-scales.reach / unit), response / unit, weight, 1.0, None, tied)
        self._slopes = (counted, read, unit) if tied else None

    def _add_terms(self, budget: int | None) -> None:
        """Those of a budget, or else the penalties."""
        terms = {position: term for position, term in enumerate(self._problem.terms) if term.budget == budget}
        units = {position: float(self._row_sizes(term.map, term.map.offset).max()) for position, term in terms.items()}
        sizes = {i: float(term.strength[0]) * units[i] ** term.atom.power for i, term in terms.items()}
        limit = self.scales.objective if budget is None else float(self._problem.limits[0, budget])
        total = abs(limit) or max(sizes.values(), default=0.0) or 1.0
        for i, term in terms.items():
            matrix, offset = self._matrix(term.map, units[i]), term.map.offset / units[i]
            stretch = 1.0 if term.atom.power else units[i]
            read = self._writer.add_term(term.atom, matrix, offset, sizes[i] / total, stretch, budget, self._split)
            self._terms[i] = read, units[i]
        if budget is not None and terms:
            self._budgets[budget] = self._writer.cap(budget, limit / total), total

    def _add_limits(self, limits: Limits, sizes: Array, picks: bool) -> Multipliers:
        """With `picks` the limits are on the coefficients themselves, whatever the entries of their map."""
        of, sides = limits.map, []
        if len(limits):
            matrix = Affine.picking(of.columns, of.width).matrix if picks else self._matrix(of, sizes)
            sides = self._writer.limit(matrix, limits.lower[0] / sizes, limits.upper[0] / sizes)

        def multipliers() -> Array:
            v = np.zeros(len(of))
            for entries, sign, read in sides:
                v[entries] += sign * read()
            return v * self.scales.objective / sizes

        return multipliers

    def answer(self, u: Array) -> tuple[Solution, dict[object, Array]]:
        """The solver's point and multipliers, in the problem's units."""
        problem, point, total = self._problem, u * self.scales.reach, self.scales.objective
        point[-1] += self._lean @ point
        solution, forces = Solution.at(problem, point[None]), dict[object, Array]()
        if not self._split:
            return solution, forces
        if self._slopes and solution.slopes is not None:
            counted, read, unit = self._slopes
            solution.slopes[0, counted] = read() * total / unit / problem.data.row_weights[counted]
        for position, (read, unit) in self._terms.items():
            forces[position], term = read() * total / unit, problem.terms[position]
            if isinstance(term.atom, Custom) and (found := self._writer.cone_point(term.atom)):
                solution.cone_points[position] = ConePoint(unit if term.atom.power else 1.0, *found)
        for budget, (read, unit) in self._budgets.items():
            solution.prices[0, budget] = (price := read().sum()) * total / unit
            # An interior point leaves a trace of a price on a budget that is far from spent.
            if price < 1e-8 and problem.limits[0, budget] - problem.spent(point[None])[0, budget] > 1e-3 * unit:
                solution.prices[0, budget] = 0
                forces |= {i: 0 * forces[i] for i, term in enumerate(problem.terms) if term.budget == budget}
        if len(problem.bounds):
            forces["box"] = np.bincount(problem.bounds.map.columns, self._bounds(), problem.data.m)
        solution.rows[0] = self._rows()
        return solution, forces
