"""Which coefficients differ between the minimisers of a squared-loss model with linear constraints.

All minimisers have the same fitted values, and share their multipliers. So they differ by the moves that
change no fitted value, keep every loaded row where it is, and leave each idle breakpoint on its open side.
"""

from __future__ import annotations

import numpy as np

from cvxreg.data.factor import Factor
from cvxreg.data.null_space import NullSpace
from cvxreg.problem.atoms import L1, Linf
from cvxreg.problem.problem import Problem
from cvxreg.problem.separable import Separable
from cvxreg.runtime.arrays import EPS, Array, or_else
from cvxreg.workflows.solving import Solved

_MOST = 500  # movable coefficients; beyond this the check would cost more than the fit


def ambiguous_columns(problem: Problem, solved: Solved) -> Array | None:
    """Their positions, or None if the model is of another kind or too large to examine."""
    data = problem.data
    if not problem.loss.quadratic or not problem.is_qp or any(isinstance(term.atom, Linf) for term in problem.terms):
        return None
    movable = ~solved.verdicts.held[0]
    for term in problem.penalties:
        if term.folded and term.atom.degree == 2:
            movable[term.map.columns[term.map.values != 0]] = False
    columns = np.flatnonzero(movable & (data.size == 0) if data.diagonal else movable)
    plain = problem.plain
    if plain and len(columns) > max(data.n, _MOST):
        return columns[columns < data.p]
    if len(columns) > _MOST and not (plain and (data.has_gram or data.quick_factor(columns))):
        return None
    if not (columns < data.p).any():
        return columns[:0]
    if data.clearly_independent(columns) or not (factor := data.factor(columns)).dependent.size:
        return columns[:0]
    extent = data.extent[columns]  # moves are in units of each column's size
    if plain:
        null = NullSpace(factor)
        moved = columns[np.union1d(null.empty, null.columns[_moved(null.vectors * extent[null.columns, None])])]
    else:
        kept, one_way = _restrictions(problem, solved, columns)
        moves, one_way = _within(factor.null_space * extent[:, None], kept / extent), one_way / extent
        moved = columns[_moved(_within(moves, one_way[_blocked(one_way, moves)]))]
    return moved[moved < data.p]


def _moved(moves: Array) -> Array:
    return np.flatnonzero((np.abs(moves) > 1e-7 * np.abs(moves).max(axis=0, initial=0.0)).any(axis=1))


def _within(moves: Array, rows: Array) -> Array:
    """The combinations of moves that leave these rows unchanged."""
    if not moves.size or not len(rows):
        return moves
    moves = moves / np.abs(moves).max(axis=0)
    rates = rows @ moves / or_else(np.abs(rows) @ np.abs(moves).max(axis=1), 1.0)[:, None]
    return moves @ Factor.of_rows(rates, np.full(moves.shape[1], 1e-7)).null_space


def _blocked(one_way: Array, moves: Array) -> Array:
    """The rows that no allowed move can raise. One linear program raises all the others at once."""
    if not moves.size or not len(one_way):
        return np.zeros(len(one_way), dtype=bool)
    rates = one_way @ (moves / np.abs(moves).max(axis=0)) / or_else(np.abs(one_way).max(axis=1), 1.0)[:, None]
    rates[np.abs(rates) < 1e-7] = 0
    count, free = rates.shape
    if count <= free and (factor := Factor.of_gram(rates @ rates.T, np.full(count, 1e-7))):
        move = factor.solve(np.ones((1, count)))[0] @ rates  # independent rows can all be raised by 1
        if (rates @ move > 0.5).all():
            return np.zeros(count, dtype=bool)
    from scipy.optimize import linprog

    costs, bounds = np.append(np.zeros(free), -np.ones(count)), [(None, None)] * free + [(0, 1)] * count
    found = linprog(costs, A_ub=np.hstack([-rates, np.eye(count)]), b_ub=np.zeros(count), bounds=bounds)
    return found.x[free:] < 0.5 if found.success else np.ones(count, dtype=bool)


def _restrictions(problem: Problem, solved: Solved, columns: Array) -> tuple[Array, Array]:
    """Rows that must stay as they are, and rows that may only rise, on these columns."""
    data, solution = problem.data, solved.solution
    x, costs = solution.points, Separable.of(problem, solution.prices)
    kept, one_way, unit = [np.zeros((0, len(columns)))], [], np.eye(len(columns))
    force = -data.sweep(x).gradient
    noise = 1e-10 * data.extent * (data.spread[0] + np.abs(x[0]) @ data.size)
    spending = np.zeros((problem.budgets, len(columns)))
    for position, term in enumerate(problem.terms):
        matrix, z = term.map.csr[:, columns].toarray(), term.map(x)[0]
        at_kink = np.abs(z) <= 100 * EPS * (term.map.magnitude(x)[0] + np.abs(term.map.offset))
        strength = term.price(solution.prices)[0]
        if term.budget is not None:
            if problem.limits[0, term.budget] == 0:
                kept.append(matrix)
            opening = 0.0 if term.folded else np.sign(solution.terms[position][0])  # the side a kink may be left on
            spending[term.budget] += term.strength[0] * np.where(at_kink, opening, np.sign(z)) @ matrix
        if not term.folded:
            term.map.add_adjoint(-(v := solution.terms[position]), force)
            loaded = (
                at_kink & (np.abs(v[0]) < strength * (1 - 1e-9))
                if isinstance(term.atom, L1)
                else np.ones(len(z), dtype=bool)
            )
            kept.append(matrix[loaded])
            one_way.append((np.sign(v[0])[:, None] * matrix)[at_kink & ~loaded])
    if len(rows := problem.rows):
        rows.map.add_adjoint(-solution.rows, force)
        matrix, z, slack = rows.map.csr[:, columns].toarray(), rows.map.linear(x)[0], 1e-12 * rows.map.magnitude(x)[0]
        loaded = np.abs(solution.rows[0]) * rows.map.row_maximum(np.abs(rows.map.values) / noise[rows.map.columns]) > 1
        kept.append(matrix[loaded])
        one_way += [matrix[z <= rows.lower[0] + slack], -matrix[z >= rows.upper[0] - slack]]
    at = x[0, columns]
    on_kink = (at == costs.kink[columns]) & (costs.weight[0, columns] > 0)
    side = np.sign(force[0, columns]) * on_kink
    one_way += [unit[at == costs.lower[0, columns]], -unit[at == costs.upper[0, columns]], (side * unit)[on_kink]]
    for k in np.flatnonzero(solution.prices[0] > 0):
        for term in (term for term in problem.terms if term.budget == k and term.folded):
            spending[k] += term.strength[0] * side * abs(term.map.csr[:, columns]).sum(axis=0)
        kept.append(spending[k : k + 1])
    return np.vstack(kept), np.vstack(one_way)
