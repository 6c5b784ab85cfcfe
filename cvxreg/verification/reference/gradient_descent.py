"""Batch proximal gradient descent: `u ← prox(u − rate·gradient(u))`."""

from __future__ import annotations

import numpy as np

from cvxreg.problem.problem import Problem
from cvxreg.runtime.arrays import Array
from cvxreg.verification.reference.proximal import Standardised, checked_rate, diverged


@np.errstate(all="ignore")
def descend(
    problem: Problem,
    *,
    learning_rate: float | None = None,
    epochs: int = 20_000,
    accelerate: bool = False,
    standardize: bool = True,
    tol: float = 1e-9,
) -> tuple[Array, Array, bool]:
    """The point, the objective after each epoch, and whether it came within `tol`."""
    scaled = Standardised(problem, standardize)
    least, greatest = scaled.curvatures
    # The user's rate multiplies the gradient of the user's objective, summed or averaged as that is.
    rate = 1 / greatest if learning_rate is None else checked_rate(learning_rate) * problem.loss_weight
    u = ahead = scaled.proximal(np.zeros(problem.data.m), 0.0)
    first, gradient = scaled.evaluate(u)
    history, momentum, converged = list[float](), 1.0, False
    while len(history) < epochs and not converged:
        previous, u = u, scaled.proximal(ahead - rate * gradient, rate)
        objective, gradient = scaled.evaluate(u)
        history.append(objective)
        if not objective <= 100 * first + 1e-300 and rate * greatest > 1:
            raise diverged(rate / problem.loss_weight, 2 / greatest / problem.loss_weight)
        converged = scaled.within(tol, objective, u - ahead, rate, least)
        if accelerate:  # Nesterov's momentum, dropped whenever it points uphill
            momentum = 1.0 if (ahead - u) @ (u - previous) > 0 else momentum
            following = (1 + (1 + 4 * momentum**2) ** 0.5) / 2
            ahead, momentum = u + (momentum - 1) / following * (u - previous), following
            gradient = scaled.evaluate(ahead)[1]
        else:
            ahead = u
    return scaled.point(u), np.array(history), converged
