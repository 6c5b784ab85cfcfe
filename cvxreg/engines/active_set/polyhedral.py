"""A problem in the kernel's form: variables and rows, each with a piecewise linear cost.

Two atoms need more variables. Under a budget, `|z|` becomes `z⁺ − z⁻` with `z = z⁺ + z⁻` and
`z⁺ >= 0 >= z⁻`, which makes the budget one linear row. `max|z|` becomes `t` with `−t <= z <= t`.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from cvxreg.engines.quadratic import ridge_multipliers
from cvxreg.problem.atoms import L1
from cvxreg.problem.problem import Problem, Term
from cvxreg.problem.separable import Separable
from cvxreg.problem.solution import Solution
from cvxreg.runtime.arrays import EPS, Array, or_else, side_by_side

NO_KINK = -np.inf


class Costs(NamedTuple):
    """In the order of the kernel's rows; each is members (or 1) × variables."""

    lower: Array
    upper: Array
    kink: Array
    weight: Array
    slope: Array
    ridge: Array

    @staticmethod
    def of(
        count: int,
        lower: Array | float = -np.inf,
        upper: Array | float = np.inf,
        weight: Array | float = 0.0,
        slope: Array | float = 0.0,
    ) -> Costs:
        """Costs with any kink at 0."""
        zeros = np.zeros((1, count))
        kink = zeros if isinstance(weight, np.ndarray) else zeros + NO_KINK
        return Costs(zeros + lower, zeros + upper, kink, zeros + weight, zeros + slope, zeros)

    @staticmethod
    def joined(parts: list[Costs]) -> Costs:
        if len(parts) < 2:
            return parts[0] if parts else _NO_COSTS
        return Costs(*(side_by_side(list(field)) for field in zip(*parts)))


_NO_COSTS = Costs.of(0)


class LossRows(NamedTuple):
    """Rows of a loss with a kink: each costs `weight·|z| + slope·z` at `z = matrix·x + offset`."""

    matrix: Array
    offset: Array
    weight: Array
    slope: Array


def dimensions(problem: Problem) -> tuple[int, int]:
    """The number of variables and of rows, without building anything."""
    variables, rows = problem.data.m, len(problem.rows) + problem.budgets
    for term in problem.terms:
        if term.atom.polyhedral:
            count = len(term.map)
            if not isinstance(term.atom, L1):
                variables, rows = variables + 1, rows + 2 * count
            else:
                rows += 0 if term.folded else count
                variables += 0 if term.budget is None else count if term.folded else 2 * count
    return variables, rows


class Polyhedral:
    """The first m variables are the coefficients; `column` gives each variable's, or m if it has none."""

    def __init__(self, problem: Problem, loss_rows: LossRows | None = None) -> None:
        self.problem, self.m = problem, problem.data.m
        separable = Separable.of(problem)
        kink = np.where(separable.weight.any(axis=0), separable.kink, NO_KINK)[None]
        self._variables = [
            Costs(separable.lower, separable.upper, kink, separable.weight, separable.tilt, separable.ridge)
        ]
        self._rows: list[Costs] = []
        self._blocks: list[tuple[Array | None, Array, list[tuple[Array | slice, Array]]]] = []
        self._lifts: list[Callable[[Array], Array]] = []
        self._term_rows: dict[int, list[slice]] = {}
        self.count, self.row_count = self.m, 0
        self.split = np.zeros(0, dtype=np.intp)

        spending: list[list[tuple[Array | slice, Array]]] = [[] for _ in range(problem.budgets)]
        spent = np.zeros(problem.budgets)
        if budgeted := [term for term in problem.terms if term.folded and term.budget is not None]:
            self._split(budgeted, separable.kink, spending, spent)
        rows = problem.rows
        self._constraint_rows = (
            self._add_rows(rows.map.dense, np.zeros(len(rows)), Costs.of(len(rows), rows.lower, rows.upper))
            if len(rows)
            else slice(0)
        )
        for position, term in enumerate(problem.terms):
            if term.atom.polyhedral and not term.folded:
                self._term_rows[position] = self._add_term(term, spending)
        first = self.row_count
        for k, entries in enumerate(spending):
            self._add_rows(None, spent[k : k + 1], Costs.of(1, upper=problem.limits[:, k, None]), entries)
        self._budget_rows = slice(first, self.row_count)
        if loss_rows is not None:
            self.loss_rows = self._add_rows(
                loss_rows.matrix,
                loss_rows.offset,
                Costs.of(len(loss_rows.offset), weight=loss_rows.weight, slope=loss_rows.slope),
            )
        self._assemble()

    def _add_variables(self, costs: Costs, lift: Callable[[Array], Array]) -> slice:
        self._variables.append(costs)
        self._lifts.append(lift)
        self.count += costs.lower.shape[1]
        return slice(self.count - costs.lower.shape[1], self.count)

    def _add_rows(
        self, matrix: Array | None, offset: Array, costs: Costs, extra: list[tuple[Array | slice, Array]] | None = None
    ) -> slice:
        """Rows `matrix·x + offset`, plus `extra` entries on single variables."""
        self._blocks.append((matrix, offset, extra or []))
        self._rows.append(costs)
        self.row_count += len(offset)
        return slice(self.row_count - len(offset), self.row_count)

    def _split(
        self, terms: list[Term], kinks: Array, spending: list[list[tuple[Array | slice, Array]]], spent: Array
    ) -> None:
        """Each coefficient under a folded budget keeps its part above the kink; a new variable takes the rest."""
        self.split = split = np.unique(np.concatenate([term.map.columns[term.map.values != 0] for term in terms]))
        self._kinks = kink = kinks[split]
        whole = self._variables[0]
        lower, upper = whole.lower.copy(), whole.upper.copy()
        below = Costs(
            np.minimum(lower[:, split] - kink, 0),
            np.minimum(upper[:, split] - kink, 0),
            np.zeros((1, len(split))),
            whole.weight[:, split],
            whole.slope[:, split] + whole.ridge[:, split] * kink,
            whole.ridge[:, split],
        )
        lower[:, split], upper[:, split] = np.maximum(lower[:, split], kink), np.maximum(upper[:, split], kink)
        self._variables[0] = whole._replace(lower=lower, upper=upper)
        parts = self._add_variables(below, lambda x: np.minimum(x[split] - kink, 0))
        for term in terms:
            assert term.budget is not None
            rates = np.zeros(self.m)
            rates[term.map.columns] = term.strength[0] * np.abs(term.map.values)
            spending[term.budget] += [(split, rates[split]), (parts, -rates[split])]
            spent[term.budget] += (
                term.strength[0] * np.abs(term.map.offset[term.map.values == 0]).sum() - rates[split] @ kink
            )

    def _add_term(self, term: Term, spending: list[list[tuple[Array | slice, Array]]]) -> list[slice]:
        of, count, strength = term.map, len(term.map), term.strength[:, None]
        if not isinstance(term.atom, L1):
            top = self._add_variables(
                Costs.of(1, 0.0, slope=strength * (term.budget is None)), lambda x: term.atom.value(of(x[None]))
            )
            if term.budget is not None:
                spending[term.budget].append((top, strength[0]))
            return [
                self._add_rows(of.dense, of.offset, Costs.of(count, upper=0.0), [(top, -np.ones(1))]),
                self._add_rows(of.dense, of.offset, Costs.of(count, lower=0.0), [(top, np.ones(1))]),
            ]
        if term.budget is None:
            return [self._add_rows(of.dense, of.offset, Costs.of(count, weight=strength))]
        above = self._add_variables(Costs.of(count, lower=0.0), lambda x: np.maximum(of(x[None])[0], 0))
        below = self._add_variables(Costs.of(count, upper=0.0), lambda x: np.minimum(of(x[None])[0], 0))
        spending[term.budget] += [(above, strength[0]), (below, -strength[0])]
        return [
            self._add_rows(
                of.dense, of.offset, Costs.of(count, 0.0, 0.0), [(above, -np.eye(count)), (below, -np.eye(count))]
            )
        ]

    def _assemble(self) -> None:
        m, data = self.m, self.problem.data
        self.costs, self.row_costs = Costs.joined(self._variables), Costs.joined(self._rows)
        self.matrix, self.offset, start = np.zeros((self.row_count, self.count)), np.zeros(self.row_count), 0
        for matrix, offset, extra in self._blocks:
            rows = slice(start, start := start + len(offset))
            self.offset[rows] = offset
            if matrix is not None:
                self.matrix[rows, :m] = matrix
                if self.split.size:
                    self.matrix[rows, m : m + len(self.split)] = matrix[:, self.split]
            for variables, entries in extra:
                self.matrix[rows, variables] += entries
        self.column, self.lengths, self.sizes = np.arange(m), data.size, data.extent
        if self.count > m:
            self.column = np.concatenate([self.column, self.split, np.full(self.count - m - len(self.split), m)])
            self.lengths = np.append(data.size, 0.0)[self.column]
            self.sizes = np.append(data.extent, np.inf)[self.column]
            # A variable with no column is as stiff as the softest of the rows that tie it to the coefficients.
            own = self.column == m
            softness = (np.abs(self.matrix) / self.sizes).max(axis=1, initial=0.0)
            softness[self._budget_rows] = 0
            self.sizes[own] = 1 / or_else(
                (np.abs(self.matrix[:, own]) * softness[:, None]).max(axis=0, initial=0.0), 1.0
            )

    def lift(self, point: Array) -> Array:
        """The variables at a point."""
        if self.count == self.m:
            return point.copy()
        values = np.concatenate([point, *(lift(point) for lift in self._lifts)])
        if self.split.size:
            values[self.split] = np.maximum(point[self.split], self._kinks)
        return values

    def points(self, values: Array) -> Array:
        points = values if self.count == self.m else values[:, : self.m].copy()
        if self.split.size:
            points[:, self.split] += values[:, self.m : self.m + len(self.split)]
        return points

    def on_variables(self, gradient: Array) -> Array:
        if self.count == self.m:
            return gradient
        return np.column_stack([gradient, np.zeros(len(gradient))]).take(self.column, axis=1)

    def solution(self, values: Array, multipliers: Array) -> Solution:
        problem, points = self.problem, self.points(values)
        if self.split.size and self._kinks.any():  # kink + (bound − kink) may round to beside the bound
            for bound in problem.box:
                part = points[:, self.split]
                near = np.abs(part - bound[:, self.split]) <= 2 * EPS * (np.abs(self._kinks) + np.abs(part))
                points[:, self.split] = np.where(near, bound[:, self.split], part)
        terms = {
            position: np.sum([multipliers[:, rows] for rows in parts], axis=0)
            for position, parts in self._term_rows.items()
        }
        terms |= ridge_multipliers(problem, points)
        return Solution(points, multipliers[:, self._constraint_rows], multipliers[:, self._budget_rows], terms)
