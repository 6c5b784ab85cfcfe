"""What gradient descent and SGD share: the problem on standardised columns, and its proximal step."""

from __future__ import annotations

from numbers import Real
from typing import Any

import numpy as np

from cvxreg.errors import ModelError
from cvxreg.problem.problem import Problem
from cvxreg.problem.separable import Separable
from cvxreg.runtime.arrays import Array, or_else
from cvxreg.runtime.caching import cached_property


class Standardised:
    """The variables are `u = x / unit`. Without `standardize`, `unit` is 1."""

    def __init__(self, problem: Problem, standardize: bool) -> None:
        if problem.loss.width == 0:
            raise ModelError("gradient methods need a smooth loss, squared or Huber")
        if problem.budgets or len(problem.rows) > 1 or not all(term.folded for term in problem.terms):
            raise ModelError(
                "gradient methods take l1 and ridge of single coefficients, bounds, and one linear row such as a "
                "simplex's"
            )
        self.problem, costs = problem, Separable.of(problem)
        self.unit = unit = (
            1 / or_else(np.sqrt(problem.data.size**2 + costs.ridge[0]), problem.data.extent)
            if standardize
            else np.ones(problem.data.m)
        )
        row = problem.rows.map.dense.sum(axis=0)
        self.table = np.array(
            [
                costs.lower[0] / unit,
                costs.upper[0] / unit,
                costs.kink / unit,
                costs.weight[0] * unit,
                row * unit,
                costs.ridge[0] * unit**2,
                costs.tilt[0] * unit,
            ]
        )
        self.ridge, self.tilt = self.table[-2:]
        self.limits = np.append(problem.rows.lower, problem.rows.upper)
        self.plain = not (problem.constrained or costs.weight.any())

    def proximal(self, u: Array, rate: float) -> Array:
        from cvxreg.verification.reference.kernels import proximal

        proximal(u := u.copy(), rate, self.table, self.limits)
        return u

    def point(self, u: Array) -> Array:
        return np.clip(u * self.unit, self.problem.box[0][0], self.problem.box[1][0])

    def evaluate(self, u: Array) -> tuple[float, Array]:
        """The objective, and the gradient of its smooth part."""
        point = (u * self.unit)[None]
        sweep = self.problem.data.sweep(point)
        # 1 under squared loss, and small where most of the loss is on straight parts, which have no curvature.
        self._curved_share = float(sweep.slope_size[0] ** 2 / (2 * sweep.value[0])) if sweep.value[0] > 0 else 1.0
        objective = float((sweep.value + self.problem.penalty(point))[0])
        return objective, sweep.gradient[0] * self.unit + self.ridge * u + self.tilt

    @cached_property
    def curvatures(self) -> tuple[float, float]:
        """The least positive and the greatest eigenvalue of the smooth part's Hessian; for many columns, estimates."""
        data = self.problem.data
        if data.m <= 1000:
            values = np.linalg.eigvalsh(data.gram() * self.unit * self.unit[:, None] + np.diag(self.ridge))
            return (float(values[values > 1e-12 * values[-1]][0]), float(values[-1])) if values[-1] > 0 else (1.0, 1.0)
        vector = np.random.default_rng(0).standard_normal(data.m)
        for _ in range(30):
            vector /= np.linalg.norm(vector)
            vector = data.adjoint(data.fitted((vector * self.unit)[None]))[0] * self.unit + self.ridge * vector
        largest = 1.1 * float(np.linalg.norm(vector))
        return 1e-5 * largest, largest

    def within(self, accuracy: float, objective: float, move: Array, rate: float, least: float) -> bool:
        """Whether a proximal gradient step of this size shows the objective to be that near the optimum."""
        scale = max(objective, 1e-6 * float(self.problem.data.null_loss[0]))
        return bool(move @ move / rate**2 <= 2 * least * self._curved_share * accuracy * scale)


def checked_rate(learning_rate: Any) -> float:
    if not isinstance(learning_rate, Real) or not 0 < float(learning_rate) < np.inf:
        raise ModelError(f"learning_rate is a positive number; got {learning_rate!r}.")
    return float(learning_rate)


def diverged(rate: float, safe: float) -> ModelError:
    return ModelError(
        f"The iterates diverged at learning_rate={rate:g}. Use one below about {safe:.3g}, standardise the "
        "columns, or leave learning_rate=None where that is offered."
    )
