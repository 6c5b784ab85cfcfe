"""The problem stated for a CVXPY solver: compressed, with every variable, row and term of order 1."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import cvxpy as cp
import numpy as np

from cvxreg.engines.conic.engine import compresses
from cvxreg.problem.affine import Affine
from cvxreg.problem.problem import Limits, Problem
from cvxreg.problem.scaling import Scales
from cvxreg.problem.solution import Solution
from cvxreg.problem.statement import loss_expression, range_constraints
from cvxreg.runtime.arrays import Array, or_else


class ScaledStatement:
    """Of one member. With `split`, each term gets a variable of its own, whose multiplier can then be read.

    With `batch`, whatever differs between that batch's members is a parameter, which `load` sets.
    """

    def __init__(self, problem: Problem, split: bool, batch: Problem | None = None) -> None:
        self.scales, self.split = Scales.of(problem), split
        self.u, self._constraints = cp.Variable(problem.data.m), list[Any]()
        self._settings: list[tuple[Any, Callable[[Problem], Any]]] = []
        self._readers: list[Callable[[Solution, dict[object, Array]], None]] = []
        self._lean = np.zeros(problem.data.m) if compresses(problem) else problem.data.lean
        batch, total = batch or problem, self.scales.objective
        objective = self._loss(problem)
        spending: list[list[tuple[int, Any, float]]] = [[] for _ in range(problem.budgets)]
        for position, term in enumerate(problem.terms):
            unit = float(self._row_sizes(term.map, term.map.offset).max())
            z = self._rows(term.map, unit)
            if term.map.shifted:
                z = z + term.map.offset / unit
            if split:
                z = self._named(z, lambda s, f, v, i=position, unit=unit: f.__setitem__(i, v * total / unit))
            value = term.atom.cvxpy(z if term.atom.power else unit * z)
            if term.budget is None:
                objective += self._strength(problem, batch, position, unit**term.atom.power / total) * value
            else:
                spending[term.budget].append((position, value, unit**term.atom.power))
        for k, parts in enumerate(spending):
            if parts and problem.limits[0, k] < np.inf:
                self._budget(problem, batch, k, parts)
        self._limits(problem, batch, "bounds")
        self._limits(problem, batch, "rows")
        self.problem = cp.Problem(cp.Minimize(objective), self._constraints)

    def _setting(self, problem: Problem, members: int, read: Callable[..., Any], nonneg: bool = False) -> Any:
        if members == 1:
            return read(problem)
        parameter = cp.Parameter(np.shape(read(problem)), nonneg=nonneg)
        self._settings.append((parameter, read))
        return parameter

    def _strength(self, problem: Problem, batch: Problem, position: int, factor: float) -> Any:
        members = len(batch.terms[position].strength)
        return self._setting(problem, members, lambda member: member.terms[position].strength[0] * factor, True)

    def load(self, problem: Problem) -> None:
        for parameter, read in self._settings:
            parameter.value = read(problem)

    def _row_sizes(self, of: Affine, offset: Array | float = 0.0) -> Array:
        return or_else(
            np.maximum(of.row_maximum(np.abs(of.values) * self.scales.reach[of.columns]), np.abs(offset)), 1e-100
        )

    def _rows(self, of: Affine, sizes: Array | float) -> Any:
        values = of.values * self.scales.reach[of.columns] / np.broadcast_to(sizes, len(of))[of.rows]
        return replace(of, values=values).matrix @ self.u

    def _named(self, expression: Any, read: Callable[..., None]) -> Any:
        variable = cp.Variable(expression.shape)
        self._constraints.append(tie := expression == variable)
        self._readers.append(lambda solution, forces: read(solution, forces, np.atleast_1d(tie.dual_value)))
        return variable

    def _loss(self, problem: Problem) -> Any:
        data, scales, loss = problem.data, self.scales, problem.loss
        if compresses(problem):
            factor = data.factor()
            if not len(factor.root):
                return cp.Constant(0.0)
            matrix, target = factor.root * scales.reach, factor.whiten(data.pull)[0]
            root = (2 * scales.objective) ** 0.5
            if np.abs(target).max() > 100 * np.abs(matrix).max():  # most of the target is out of reach: drop its square
                return cp.sum_squares(matrix / root @ self.u) - target @ matrix / scales.objective @ self.u
            return cp.sum_squares(matrix / root @ self.u + -target / root)
        weights, counted = data.row_weights, np.flatnonzero(data.row_weights)
        residual = (
            data.response[0, counted] / scales.residual
            - data.matrix(counted) * (scales.reach / scales.residual) @ self.u
        )
        if self.split and loss.width == 0:

            def read(solution: Solution, forces: dict[object, Array], v: Array) -> None:
                assert solution.slopes is not None
                solution.slopes[0, counted] = v * scales.objective / scales.residual / weights[counted]

            residual = self._named(residual, read)
        share = scales.residual ** (2 if loss.width else 1) / scales.objective
        return loss_expression(loss, residual, weights[counted] * share, scales.residual)

    def _budget(self, problem: Problem, batch: Problem, k: int, parts: list[tuple[int, Any, float]]) -> None:
        unit = (
            abs(float(problem.limits[0, k])) or max(problem.terms[i].strength[0] * size for i, _, size in parts) or 1.0
        )
        spent = sum(self._strength(problem, batch, i, size / unit) * value for i, value, size in parts)
        rule = spent <= self._setting(problem, len(batch.limits), lambda member: member.limits[0, k] / unit)
        self._constraints.append(rule)
        self._readers.append(
            lambda solution, _: solution.prices.__setitem__(
                (0, k), np.sum(rule.dual_value) * self.scales.objective / unit
            )
        )

    def _limits(self, problem: Problem, batch: Problem, kind: str) -> None:
        limits: Limits = getattr(problem, kind)
        if not len(limits):
            return
        of = limits.map
        sizes = self.scales.reach[of.columns] if kind == "bounds" else self._row_sizes(of)
        z = self.u[of.columns] if kind == "bounds" else self._rows(of, sizes)
        varying: Limits = getattr(batch, kind)
        if len(varying.lower) == len(varying.upper) == 1:
            rules = range_constraints(z, limits.lower[0] / sizes, limits.upper[0] / sizes)
        else:
            rules = []
            for side, sign in (("lower", -1.0), ("upper", 1.0)):
                if (finite := np.isfinite(getattr(limits, side)[0])).any():
                    bound = self._setting(
                        problem, 2, lambda p, s=side, f=finite: (getattr(getattr(p, kind), s)[0] / sizes)[f]
                    )
                    rules.append((finite, sign, sign * z[np.flatnonzero(finite)] <= sign * bound))
        self._constraints += [rule for *_, rule in rules]

        def read(solution: Solution, forces: dict[object, Array]) -> None:
            v = np.zeros(len(of))
            for entries, sign, rule in rules:
                v[entries] += sign * rule.dual_value * self.scales.objective / sizes[entries]
            if kind == "bounds":
                forces["box"] = np.bincount(of.columns, v, of.width)
            else:
                solution.rows[0] = v

        self._readers.append(read)

    def answer(self, problem: Problem) -> tuple[Solution, dict[object, Array]]:
        """The solver's point and multipliers, in the problem's units."""
        point = np.zeros(problem.data.m) if self.u.value is None else self.u.value * self.scales.reach
        point[-1] += self._lean @ point
        solution, forces = Solution.at(problem, point[None]), dict[object, Array]()
        for read in self._readers if self.split else ():
            read(solution, forces)
        return solution, forces
