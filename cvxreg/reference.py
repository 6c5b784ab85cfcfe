"""Textbook solvers that share no code with the engines: for cross-checking, and for teaching.

A model that a method cannot take raises `ModelError`; it is never approximated by another.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from cvxreg.data.columns import Columns
from cvxreg.data.dense import EAGER_GRAM
from cvxreg.data.inputs import read_table, read_vector, require_aligned, require_finite
from cvxreg.data.opening import open_design
from cvxreg.errors import ModelError
from cvxreg.language.declaration import Declaration
from cvxreg.problem.binding import bind
from cvxreg.problem.problem import Problem
from cvxreg.results.prediction import predict
from cvxreg.runtime.arrays import Array
from cvxreg.verification.reference.closed_form import closed_form, needs_active_set
from cvxreg.verification.reference.gradient_descent import descend
from cvxreg.verification.reference.proximal import checked_rate, diverged
from cvxreg.verification.reference.stochastic import descend_stochastically
from cvxreg.workflows.conflicts import infeasible_error
from cvxreg.workflows.options import Options, read_coef, require_count
from cvxreg.workflows.solving import feasible, solve
from cvxreg.workflows.verifying import read_point

__all__ = ["LMS", "Answer", "Iterated", "gradient_descent", "pinv", "sgd"]


@dataclass(frozen=True, eq=False)
class Answer:
    """Coefficients and intercept in the data's units, and the model's objective there. It is not certified."""

    coef: Array
    intercept: float
    objective: float


@dataclass(frozen=True, eq=False)
class Iterated(Answer):
    """`history` is the objective after each epoch. `converged` is the method's own test, on its gradient."""

    history: Array
    converged: bool


def _problem(model: Declaration, X: Any, y: Any, sample_weight: Any, **opening: Any) -> Problem:
    problem = bind(model, open_design(model, X, y, sample_weight, **opening))
    if problem.constrained and not feasible(problem):
        raise infeasible_error(problem, model.constraint_names)
    return problem


def _iterated(problem: Problem, method: Callable[..., tuple[Array, Array, bool]], **settings: Any) -> Iterated:
    with problem.data.blas_threads():
        point, history, converged = method(problem, **settings)
    (coef,), (intercept,) = problem.data.to_user(point[None])
    history = history * problem.loss_weight
    return Iterated(coef, float(intercept), float(history[-1]), history, converged)


def pinv(model: Declaration, X: Any, y: Any = None, *, at: Any = None, sample_weight: Any = None) -> Answer:
    """`pinv(X)·y` for least squares, and `inv(X'X + λI)·X'y` for ridge.

    With L1 or linear constraints it is the closed form of the KKT system on the active set of `at` (by
    default the model's fit). Signs and multipliers are checked: a wrong set raises `NotCertifiedError`.
    """
    problem = _problem(model, X, y, sample_weight)
    if at is not None:
        active = read_point(problem, at, getattr(at, "intercept", None))
    else:
        active = (
            solve(problem, Options()).solution.points if needs_active_set(problem) else np.zeros((1, problem.data.m))
        )
    point = closed_form(problem, active[0])[None]
    (coef,), (intercept,) = problem.data.to_user(point)
    return Answer(coef, float(intercept), float(problem.objective(point)[0]) * problem.loss_weight)


def gradient_descent(
    model: Declaration,
    X: Any,
    y: Any = None,
    *,
    sample_weight: Any = None,
    learning_rate: float | None = None,
    epochs: int = 20_000,
    accelerate: bool = False,
    standardize: bool = True,
    tol: float = 1e-9,
) -> Iterated:
    """`w ← prox(w − η·∇f(w))` from 0, where `f` is the loss plus the ridge terms.

    The proximal step handles L1, bounds and one linear row, such as a simplex's. By default `η` is 1 over the
    greatest curvature. It stops once the objective is within `tol` of the optimum, relatively, or after
    `epochs` steps. `standardize=False` is the literal rule on the raw columns.
    """
    problem, epochs = _problem(model, X, y, sample_weight, raw=not standardize), require_count(epochs, "epochs")
    return _iterated(
        problem,
        descend,
        learning_rate=learning_rate,
        epochs=epochs,
        accelerate=accelerate,
        standardize=standardize,
        tol=tol,
    )


def sgd(
    model: Declaration,
    X: Any,
    y: Any = None,
    *,
    sample_weight: Any = None,
    batch_size: int = 1,
    learning_rate: float | None = None,
    epochs: int | None = None,
    schedule: str | None = None,
    average: bool = False,
    shuffle: bool = True,
    standardize: bool = True,
    random_state: Any = None,
) -> Iterated:
    """`w ← prox(w + η·(y_i − w·x_i)·x_i)` from 0, averaged over each batch of rows.

    `schedule` is "constant" (the default for a given `learning_rate`) or "decay", which takes `η` to 0 as
    `(1 − t/T)³` (the default for the automatic rate). `average` returns the mean iterate of the last half
    of the epochs. By default there are enough epochs to visit about a million rows. `standardize=False,
    shuffle=False` is the literal rule on the raw rows in their order.
    """
    return _iterated(
        _problem(model, X, y, sample_weight, raw=not standardize, eager=EAGER_GRAM if learning_rate is None else 0),
        descend_stochastically,
        batch_size=require_count(batch_size, "batch_size"),
        learning_rate=learning_rate,
        epochs=None if epochs is None else require_count(epochs, "epochs"),
        schedule=schedule,
        average=average,
        shuffle=shuffle,
        standardize=standardize,
        random_state=random_state,
    )


class LMS:
    """The least-mean-squares rule on a live stream: `w += η·(y − w·x − b)·x`, and `b += η·(y − w·x − b)`.

    There is an intercept `b` only with `intercept=True`. `coef` is None until the first update.
    """

    def __init__(self, learning_rate: float, *, intercept: bool = False) -> None:
        self.learning_rate, self._ones = checked_rate(learning_rate), int(intercept)
        self.coef: Array | None = None
        self.intercept, self.count = 0.0, 0
        self._columns: Columns | None = None
        self._largest_target = 0.0

    def update(self, x: Any, y: Any) -> LMS:
        """Learn from one row and its target, or from several in order. A failed update changes nothing."""
        from cvxreg.verification.reference.kernels import steps

        if np.ndim(y) == 0:
            names = Columns.of(x.keys()) if hasattr(x, "keys") else Columns(np.size(x))
            columns = self._columns or names
            rows = read_coef(x if np.ndim(x) or hasattr(x, "keys") else [x], columns, "x")[None]
        else:
            table = read_table(x, "x", self._columns)
            require_finite(table, "x")
            columns, rows = table.columns, table.values.toarray() if hasattr(table.values, "toarray") else table.values
        targets = np.array(read_vector(np.atleast_1d(y), "y")[0])
        require_aligned({"x": (len(rows), None), "y": (len(targets), None)})
        rows = np.ascontiguousarray(np.column_stack([rows, np.ones((len(rows), self._ones))]))
        point = np.append(np.zeros(columns.count) if self.coef is None else self.coef, [self.intercept] * self._ones)
        width = rows.shape[1]
        rates, nothing = np.full(len(rows), self.learning_rate), np.zeros(0)
        steps(
            rows,
            targets,
            np.ones(len(rows)),
            np.ones(width),
            1,
            rates,
            False,
            -np.inf,
            np.inf,
            np.zeros((7, width)),
            nothing,
            True,
            point,
            nothing,
            np.zeros(width),
        )
        largest = max(self._largest_target, float(np.abs(targets).max(initial=0.0)))
        with np.errstate(all="ignore"):
            if not np.abs(rows @ point).max(initial=0.0) <= 1e8 * largest:
                raise diverged(self.learning_rate, 1 / float((rows**2).sum(axis=1).max()))
        self.coef, self.intercept = point[: columns.count], float(point[columns.count :].sum())
        self._columns, self._largest_target, self.count = columns, largest, self.count + len(rows)
        return self

    def predict(self, X: Any) -> Array:
        """`X·w + b` at the current coefficients."""
        if self.coef is None or self._columns is None:
            raise ModelError("This LMS has seen no rows yet. Call update(x, y) first.")
        return predict(self._columns, self.coef, self.intercept, False, X)
