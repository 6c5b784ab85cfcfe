"""The solves behind `correction`: a step that spreads the leftover on some columns over the loss and weighted rows.

Each also bounds how much further the rounding in that leftover could move them.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from scipy import linalg, sparse

from cvxreg.data.factor import Factor
from cvxreg.data.normal_equations import NormalEquations
from cvxreg.data.norms import largest_row_sum
from cvxreg.data.stack.rows import Stack, Weights
from cvxreg.data.stack.systems import cheapest
from cvxreg.data.stored import Stored
from cvxreg.runtime.arrays import EPS, Array, or_else
from cvxreg.verification.evidence import ROUNDING
from cvxreg.verification.gap import Prices

_SPRING = 1e-11  # relative to each column's own curvature; it keeps the short rows' factor regular


class Step(NamedTuple):
    """A step on the chosen columns, which moves the loss's slopes by `moved ± doubt` in norm.

    The columns keep `stranded`. Each weighted row may have to move by `row_doubt` more than the step says.
    """

    step: Array
    moved: float
    doubt: float
    stranded: Array
    row_doubt: Array | float = 0.0


def quick_step(prices: Prices, columns: Array) -> Step | None:
    """Over the loss alone, if these columns have a `quick_factor`."""
    if not (factor := prices.data.quick_factor(columns)):
        return None
    (step,), (moved,), (doubt,), (unexplained,) = prices.through(factor, columns)
    return Step(step, moved, doubt, np.bincount(factor.dependent, unexplained, len(columns)))


def dense_step(prices: Prices, columns: Array, rows: Any, own: Array, most_doubt: float) -> Step:
    """By a factor of the data's root, the weighted rows and the columns' own weights, stacked."""
    evidence, data = prices.evidence, prices.data
    stranded = np.zeros(len(columns))
    if not len(columns):
        return Step(stranded, 0.0, 0.0, stranded)
    factor = data.factor(columns)
    root, rows = factor.root, sparse.csr_array(rows)
    used = np.flatnonzero(abs(rows).sum(axis=1))
    stack = np.vstack([root, rows[used].toarray(), np.diag(own)[own > 0]])
    lengths = np.linalg.norm(stack, axis=0)
    if len(stack) > len(root):
        noise = 32 * EPS * len(columns) ** 0.5 * lengths
        factor = Factor.of_gram(stack.T @ stack, noise) or Factor.of_rows(stack, noise)
    leftover = evidence.leftover[:, columns]
    step = factor.solve(leftover)[0]
    doubt = np.linalg.norm(evidence.uncertainty(columns)[0, factor.basic] / lengths[factor.basic]) / factor.rcond
    if doubt > most_doubt and prices.loss.quadratic and len(used) and not factor.dependent.size:
        # Most of the doubt lies along directions that the data does not see, where only the rows would move.
        moves = _largest_moves(stack / lengths, leftover[0] / lengths, evidence.uncertainty(columns)[0] / lengths)
        if moves is not None:
            of_loss, of_rows, of_own = np.split(moves, [len(root), len(root) + len(used)])
            row_doubt = np.zeros(rows.shape[0])
            row_doubt[used], stranded[own > 0] = of_rows, own[own > 0] * of_own
            return Step(0 * step, 0.0, float(np.linalg.norm(of_loss)), stranded, row_doubt)
    if factor.dependent.size:  # a direction that the data sees is not lost, even if heavy rows drown it in the factor
        lost = factor.null_space
        seen = np.linalg.norm(root @ lost, axis=0) > 1e-6 * (data.extent[columns] @ np.abs(lost))
        stranded[factor.dependent] = np.where(seen, np.inf, prices.unexplained(factor, columns, leftover)[0])
    return Step(step, float(np.linalg.norm(root @ step)), float(doubt), stranded)


def _largest_moves(stack: Array, force: Array, uncertainty: Array) -> Array | None:
    """Row by row, a bound on moves that cancel any force within `uncertainty` of this one: `stack'·moves = force`.

    Any right inverse of `stack'` gives such moves. One that is off by `error` leaves a geometric series of forces.
    """
    orthogonal, triangle = np.linalg.qr(stack)
    inverse = linalg.solve_triangular(triangle, orthogonal.T, check_finite=False).T
    error = np.abs(stack.T @ inverse - np.eye(len(force))) + ROUNDING * np.abs(stack.T) @ np.abs(inverse)
    if not (shrinking := error.sum(axis=1).max()) < 0.5:
        return None
    left = shrinking / (1 - shrinking) * (np.abs(force) + uncertainty).max()
    return np.abs(inverse @ force) + np.abs(inverse) @ (uncertainty + left + ROUNDING * np.abs(force))


def sparse_step(prices: Prices, columns: Array, rows: Any, own: Array) -> Step:
    """The same by a sparse factor, refined until the equations hold to rounding."""
    evidence, data = prices.evidence, prices.data
    leftover = evidence.leftover[0, columns]
    step, remains = NormalEquations(None if data.diagonal else data, columns, rows, own**2).solve(leftover)
    point = np.zeros((1, data.m))
    point[0, columns] = step
    allowed = 4 * evidence.uncertainty(columns)[0] + evidence.sweep.slope_size[0] * data.noise[columns]
    moved = float(np.sqrt(data.average(data.fitted(point) ** 2))[0])
    terms = abs(rows).T @ (abs(rows) @ np.abs(step)) + own**2 * np.abs(step)
    forced = not (evidence.problem.plain or data.diagonal)
    if forced and np.abs(remains) @ np.abs(evidence.points[0, columns]) > evidence.negligible[0]:
        allowed = 0 * allowed  # as in `Prices.unexplained`
    return Step(step, moved, 0.0, np.maximum(np.abs(remains) - allowed - ROUNDING * terms, 0))


def stacked_step(prices: Prices, columns: Array, rows: Any, own: Array) -> Step | None:
    """The same on wide or sparse data, with no factor as large as the columns. None if they are all but dependent.

    The solve is a right inverse of the stack but for what its spring keeps, which leaves a geometric series of forces.
    """
    evidence, data = prices.evidence, prices.data
    assert isinstance(data, Stored)
    lean, nothing = data.lean[columns], np.zeros((0, len(columns)))
    if data.sparse:  # the uncentred columns, for which a force on the intercept acts on the others too
        rows = sparse.vstack([data.matrix()[:, columns] * np.sqrt(data.row_weights)[:, None], rows])
    dense, rows = nothing if data.sparse else data.weighted(columns), sparse.csr_array(rows)
    rows.eliminate_zeros()
    rows.sort_indices()
    stack = Stack(dense, rows, data.n, np.zeros(0, np.intp))
    system = cheapest(stack, True)
    if (lean.any() and columns[-1] != data.p) or system.cost > len(columns) ** 3 / 20:
        return None
    lengths = np.sqrt(np.einsum("ij,ij->j", dense, dense) + rows.power(2).sum(axis=0) + own**2)
    spring, zeros = or_else(_SPRING * lengths**2, 1.0), np.zeros(stack.count)
    solve = system.factored(Weights(own**2 + spring, np.ones(stack.count), zeros[:0]))
    leftover, uncertainty = evidence.leftover[0, columns], evidence.uncertainty(columns)[0]
    step, remains = np.zeros(len(columns)), (wanted := leftover + lean * leftover[-1])
    for _ in range(2):
        step += solve(remains, zeros)[0]
        remains = wanted - stack.adjoint(stack.times(step)) - own**2 * step
    unsure = (
        uncertainty + np.abs(lean) * uncertainty[-1] + np.abs(remains) + ROUNDING * lengths * (lengths @ np.abs(step))
    )
    unsure = np.maximum(unsure, lengths * (unsure / or_else(lengths, np.inf)).max() / 100)
    kept = spring / or_else(unsure, np.inf)

    def answering(force: Array) -> Array:
        return solve(force, zeros)[0]

    shrinking = largest_row_sum(
        lambda e: kept * answering(unsure * e), lambda u: unsure * answering(kept * u), len(columns)
    )
    if not shrinking < 0.1:
        return None

    def moves(e: Array) -> Array:
        x = answering(unsure * e)
        return np.append(stack.times(x), own * x)

    def adjoint(u: Array) -> Array:
        return unsure * answering(stack.adjoint(u[: stack.count]) + own * u[stack.count :])

    doubt = 2 * largest_row_sum(moves, adjoint, len(columns))  # twice, for the series and the estimate
    moved = float(np.linalg.norm(stack.times(step)[: data.n]))
    step[-1] += lean @ step
    return Step(step, moved, doubt * data.n**0.5, own * doubt, doubt)
