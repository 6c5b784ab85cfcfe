"""The model as a plain CVXPY problem in raw units. This statement is the definition of every model."""

from __future__ import annotations

from typing import Any

import cvxpy as cp
import numpy as np

from cvxreg.data.design import Design
from cvxreg.errors import ModelError
from cvxreg.language.constraints import Bound, Budget, Range, Simplex
from cvxreg.language.declaration import Declaration
from cvxreg.language.loss import Loss
from cvxreg.language.objective import Penalty
from cvxreg.language.params import Scalar
from cvxreg.problem.binding import loss_weight, lowered_atom
from cvxreg.problem.lowering import Lowering
from cvxreg.runtime.arrays import Array


def loss_expression(loss: Loss, residual: Any, weights: Array, unit: float = 1.0) -> Any:
    """`Σ weights·loss(unit·residual)`, over `unit²` for a smooth loss and `unit` for one with a kink."""
    if loss.quadratic:
        return cp.sum_squares(cp.multiply(np.sqrt(weights), residual)) / 2
    if loss.width:
        return weights @ cp.huber(residual, loss.high / unit) / 2  # CVXPY's Huber is twice ours
    return weights @ cp.maximum(loss.high * residual, loss.low * residual)


def range_sides(lower: Array, upper: Array) -> list[tuple[Array, float, Array, bool]]:
    """(entries, sign of the multiplier, bound, whether it is an equality). Infinite bounds break some solvers."""
    equal = lower == upper
    sides = (
        (equal, 1.0, upper, True),
        (np.isfinite(upper) & ~equal, 1.0, upper, False),
        (np.isfinite(lower) & ~equal, -1.0, lower, False),
    )
    return [side for side in sides if side[0].any()]


def range_constraints(z: Any, lower: Array, upper: Array) -> list[tuple[Array, float, Any]]:
    """The entries and signs of `range_sides`, with their constraints."""
    found = []
    for entries, sign, bound, exact in range_sides(lower, upper):
        part, limit = z if entries.all() else z[np.flatnonzero(entries)], bound[entries]
        found.append((entries, sign, part == limit if exact else part <= limit if sign > 0 else part >= limit))
    return found


def require_rows_at_hand(data: Design) -> None:
    if not data.in_memory:
        raise ModelError("CVXPY needs the rows in memory for this loss. Call .compute() on the Dask input first.")


class _Statement:
    def __init__(self, model: Declaration, data: Design) -> None:
        self.lower = Lowering(data)
        self.params = {name: cp.Parameter(name=name, nonneg=True) for name in model.params}
        self.constraints: list[Any] = []
        self.w = cp.Variable(data.p, name="w")
        self.intercept = cp.Variable(name="intercept") if data.setup.intercept else None
        self.x = self.w if self.intercept is None else cp.hstack([self.w, self.intercept])

    def scaled(self, scalar: Scalar, expression: Any) -> Any:
        """A product of Params is not DPP, so each factor but the last multiplies a new upper bound."""
        for position, factor in enumerate(scalar.factors):
            plain = factor.offset >= 0 and factor.slope > 0
            if position or not plain:
                above = cp.Variable()
                self.constraints.append(expression <= above)
                expression = above
            value = Scalar(1.0, (factor,)).value(self.params)
            expression = value * expression
        return scalar.number * expression

    def penalty(self, penalty: Penalty) -> Any:
        if (found := lowered_atom(self.lower, penalty)) is None:
            return cp.Constant(0.0)
        atom, of = found
        return self.scaled(penalty.strength, atom.cvxpy(of.csr @ self.x + of.offset))

    def add_range(self, constraint: Range) -> None:
        of = self.lower(constraint.of)
        if not len(of):
            return
        z = of.map.csr @ self.x + of.map.offset

        def side(bound: Bound | None, absent: float) -> Array:
            known = absent if bound is None or isinstance(bound, Scalar) else self.lower.aligned(of, bound, constraint)
            return np.broadcast_to(known, len(of))

        self.constraints += [
            c for *_, c in range_constraints(z, side(constraint.lower, -np.inf), side(constraint.upper, np.inf))
        ]
        if isinstance(constraint.lower, Scalar):
            self.constraints.append(z >= constraint.lower.value(self.params))
        if isinstance(constraint.upper, Scalar):
            self.constraints.append(z <= constraint.upper.value(self.params))

    def add_budget(self, budget: Budget) -> None:
        limit = budget.limit.value(self.params) if isinstance(budget.limit, Scalar) else float(budget.limit.array)
        if isinstance(budget.limit, Scalar) or limit < np.inf:
            self.constraints.append(sum(map(self.penalty, budget.penalties)) <= limit)


def to_cvxpy(model: Declaration, data: Design) -> Any:
    """`data` must not be centred."""
    require_rows_at_hand(data)
    statement = _Statement(model, data)
    matrix, response = data.matrix(), data.response[0]
    fitted = matrix[:, : data.p] @ statement.w
    if statement.intercept is not None:
        fitted += matrix[:, data.p :] @ cp.reshape(statement.intercept, (1,), order="C")
    objective = loss_expression(model.loss, response - fitted, loss_weight(model, data) * data.row_weights)
    objective += sum(map(statement.penalty, model.objective.penalties))
    for _, constraint in model.declared:
        if isinstance(constraint, Budget):
            statement.add_budget(constraint)
        else:
            for part in constraint.ranges if isinstance(constraint, Simplex) else [constraint]:
                statement.add_range(part)  # type: ignore[arg-type]
    return cp.Problem(cp.Minimize(objective), statement.constraints)
