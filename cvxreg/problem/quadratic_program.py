"""The model as OSQP's matrices: minimise `z'Pz/2 + q'z` subject to `l <= Az <= u`."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy import sparse

from cvxreg.errors import ModelError
from cvxreg.problem.atoms import L1, Ridge
from cvxreg.problem.problem import Problem
from cvxreg.runtime.arrays import Array


class _Program:
    """Rows and costs over the point and over blocks of extra variables that are added one by one."""

    def __init__(self, width: int) -> None:
        self.linear, self.squares = [np.zeros(width)], [np.zeros(width)]
        self.rows: list[tuple[dict[int, Any], Array, Array]] = []

    def variables(self, linear: Array, squares: Array | float = 0.0) -> int:
        self.linear.append(linear)
        self.squares.append(np.broadcast_to(squares, linear.shape))
        return len(self.linear) - 1

    def limit(self, blocks: dict[int, Any], lower: Array | float, upper: Array | float) -> None:
        count = next(iter(blocks.values())).shape[0]
        self.rows.append((blocks, np.broadcast_to(lower, count), np.broadcast_to(upper, count)))

    def matrix(self) -> Any:
        widths = list(map(len, self.linear))
        rows = [
            sparse.hstack([sparse.csr_array(blocks.get(k, (len(lower), width))) for k, width in enumerate(widths)])
            for blocks, lower, _ in self.rows
        ]
        return sparse.vstack(rows)


def to_qp(problem: Problem) -> tuple[Any, Array, Any, Array, Array]:
    """For uncentred data. The variables are `w`, the intercept, then those that state the kinks."""
    if not problem.is_qp:
        raise ModelError(
            "The model is no QP: it has a cone (norm2, group_l2, a ridge budget) or custom term. Use to_cvxpy."
        )
    data, loss = problem.data, problem.loss
    program = _Program(data.m)
    hessian = sparse.csr_array((data.m, data.m))
    if loss.quadratic and data.m <= data.n and not data.sparse:
        hessian += sparse.csr_array(data.gram())
        program.linear[0] -= data.pull[0]
    else:
        # residual = smooth + above − below, with a quadratic cost on the first and linear ones on the others.
        weights, identity = data.row_weights, sparse.eye_array(data.n)
        blocks = {0: data.matrix()}
        if loss.width:
            blocks[program.variables(0 * weights, weights)] = identity
        for slope in () if loss.quadratic else (loss.high, loss.low):
            part = program.variables(abs(slope) * weights)
            blocks[part] = np.sign(slope) * identity
            program.limit({part: identity}, 0, np.inf)
        program.limit(blocks, data.response[0], data.response[0])
    budgets: list[dict[int, Any]] = [{} for _ in range(problem.budgets)]
    for term in problem.terms:
        a, offset, strength = term.map.csr, term.map.offset, term.strength[0]
        if isinstance(term.atom, Ridge):
            hessian += strength * (a.T @ a)
            program.linear[0] += strength * (a.T @ offset)
            continue
        spread = sparse.eye_array(len(offset)) if isinstance(term.atom, L1) else np.ones((len(offset), 1))
        costs = np.full(spread.shape[1], strength)
        above = program.variables(costs * (term.budget is None))  # −t <= A·x + c <= t
        program.limit({0: a, above: -spread}, -np.inf, -offset)
        program.limit({0: a, above: spread}, -offset, np.inf)
        if term.budget is not None:
            budgets[term.budget][above] = costs[None]
    for blocks, limit in zip(budgets, problem.limits[0]):
        program.limit(blocks or {0: np.zeros((1, data.m))}, -np.inf, limit)
    program.limit(
        {0: sparse.eye_array(data.m, format="csr")[problem.bounds.map.columns]},
        problem.bounds.lower[0],
        problem.bounds.upper[0],
    )
    program.limit({0: problem.rows.map.csr}, problem.rows.lower[0], problem.rows.upper[0])
    squares = sparse.block_diag([hessian, *map(sparse.diags_array, program.squares[1:])])
    lower, upper = (np.concatenate([row[side] for row in program.rows]) for side in (1, 2))
    weight = problem.loss_weight
    return (
        _for_osqp(weight * squares),
        weight * np.concatenate(program.linear),
        _for_osqp(program.matrix()),
        lower,
        upper,
    )


def _for_osqp(matrix: Any) -> Any:
    matrix = sparse.csc_matrix(matrix)
    return sparse.csc_matrix(
        (matrix.data, matrix.indices.astype(np.int32), matrix.indptr.astype(np.int32)), matrix.shape
    )
