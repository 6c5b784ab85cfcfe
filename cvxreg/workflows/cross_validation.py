"""Choosing Params by held-out score."""

from __future__ import annotations

import copy
import warnings
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from cvxreg.data.dense import Dense
from cvxreg.data.inputs import Rows
from cvxreg.data.moments import Moments
from cvxreg.data.opening import design_of
from cvxreg.errors import ModelError
from cvxreg.language.loss import Loss
from cvxreg.problem.binding import bind
from cvxreg.results.cv_result import CVResult, standard_error
from cvxreg.runtime.arrays import Array
from cvxreg.runtime.threads import spans
from cvxreg.workflows.batches import run_all
from cvxreg.workflows.fitting import fit
from cvxreg.workflows.folds import Source, make_folds
from cvxreg.workflows.grids import is_strength, resolve_grid
from cvxreg.workflows.leave_one_out import held_out_residuals
from cvxreg.workflows.options import Options
from cvxreg.workflows.paths import solve_path, warn_if_constant
from cvxreg.workflows.reporting import failures, refuse, to_fits

if TYPE_CHECKING:
    from cvxreg.model import Model


def _held_out_loss(loss: Loss, held: Source, coef: Array, intercept: Array) -> Array:
    if isinstance(held, Moments):
        constant = intercept + coef @ held.centre[:-1] - held.centre[-1]
        residuals = np.column_stack([constant, coef, -np.ones(len(coef))]) @ held.triangle.T
        return (residuals**2).sum(axis=1) / (2 * held.weight)
    means = []
    for members in spans(len(coef), 2**22 // held.count):
        fitted = coef[members] if held.table is None else coef[members] @ held.table.values.T + intercept[members, None]
        means.append(np.average(loss.value(held.targets - fitted), axis=1, weights=held.weights))
    return np.concatenate(means)


def _scorer(scoring: Any) -> Callable[[Any, Array, Array], Array]:
    from sklearn.base import BaseEstimator, RegressorMixin
    from sklearn.metrics import get_scorer

    class Linear(RegressorMixin, BaseEstimator):
        """What a scorer expects to be handed. Under X=None, its X is the held-out points' positions."""

        def __init__(self, coef_: Array, intercept_: float, series: bool) -> None:
            self.coef_, self.intercept_, self.series = coef_, intercept_, series

        def predict(self, X: Any) -> Array:
            return self.coef_[X[:, 0]] if self.series else X @ self.coef_ + self.intercept_

    try:
        scorer = get_scorer(scoring)
    except ValueError as error:
        raise ModelError(
            f"scoring is a scikit-learn scorer or its name, such as 'neg_mean_absolute_error': {error}"
        ) from None

    def score(held: Rows, coef: Array, intercept: Array) -> Array:
        y, weights = held.targets[0], held.weights
        if held.table is None:
            assert weights is not None
            kept = np.flatnonzero(weights)
            X, y, weights = kept[:, None], y[kept], weights[kept] if np.ptp(weights[kept]) else None
        else:
            X = held.table.values
        keywords = {} if weights is None else {"sample_weight": weights}
        return -np.array([scorer(Linear(w, b, held.table is None), X, y, **keywords) for w, b in zip(coef, intercept)])

    return score


def _chosen(
    model: Model, values: dict[str, Array], scores: Array, training_loss: Callable[[], Array], rule: str
) -> int:
    mean = np.nan_to_num(scores.mean(axis=1), nan=np.inf, posinf=np.inf)
    best = int(mean.argmin())
    for name, axis in values.items():
        if len(distinct := np.unique(axis)) > 2 and axis[best] in distinct[[0, -1]] and axis[best] > 0:
            side = "smallest" if axis[best] == distinct[0] else "largest"
            warnings.warn(
                f"The best {name} ({axis[best]:.6g}) is at the edge of the grid, its {side} value. Extend the grid "
                "that way, if the model allows it.",
                stacklevel=4,
            )
    if rule == "min":
        return best
    close = np.flatnonzero(mean <= mean[best] + standard_error(scores[best : best + 1])[0])
    (name, axis), *others = values.items()
    simplicity = axis if not others and is_strength(model, name) else training_loss()  # the simplest fits worst
    return int(close[simplicity[close].argmax()])


def cross_validate(
    model: Model,
    X: Any,
    y: Any,
    sample_weight: Any,
    grid: Any,
    cv: Any,
    groups: Any,
    scoring: Any,
    rule: str,
    options: Options,
) -> CVResult:
    if rule not in ("min", "1se"):
        raise ModelError(f"rule is 'min' or '1se'; got {rule!r}.")
    scorer = None if scoring is None else _scorer(scoring)
    folds = make_folds(X, y, sample_weight, cv, groups, model.loss.quadratic and scoring is None)
    data = design_of(folds.whole, model)
    values = resolve_grid(model, data, grid, options)
    opened = folds.opener(model, data, max(map(len, values.values())))
    quiet = copy.copy(options)
    quiet.progress = False

    def work(fold: int | None) -> tuple[Any, Any, Any]:
        if fold is None:
            return *solve_path(model, data, values, quiet), None
        training, held = opened(fold)
        _, pieces = solve_path(model, training, values, quiet)
        coef, intercept = np.concatenate([p.coef for p in pieces]), np.concatenate([p.intercept for p in pieces])
        scores = _held_out_loss(model.loss, held, coef, intercept) if scorer is None else scorer(held, coef, intercept)
        return None, failures(pieces, options), np.where(np.concatenate([p.infeasible for p in pieces]), np.inf, scores)

    heavy = data.n * data.m > (1e4 if model.loss.quadratic else 1e5) and not any(
        p.function for p in model.objective.penalties
    )
    residuals = None
    if folds.singly and scorer is None and options.engine == "auto":
        with data.blas_threads():
            residuals = held_out_residuals(model, bind(model, data, values))
    to_fit = range(folds.count if residuals is None else 0)
    (problem, pieces, _), *results = run_all(work, [None, *to_fit], "cv", options, heavy=heavy)
    path = to_fits(model, "path", pieces, problem.member(0), values)
    scores = np.column_stack([found[2] for found in results]) if residuals is None else residuals**2 / 2
    warn_if_constant(path, problem)
    index = _chosen(
        model, values, scores, lambda: _held_out_loss(model.loss, folds.whole, path.coef, path.intercept), rule
    )
    params, best = {name: float(axis[index]) for name, axis in values.items()}, path[index]
    if best.certificate.optimal and not options.clock.expired:  # on the rows themselves, where there are any
        quiet.start = best
        summarised = folds.rows is not None and folds.rows is not folds.whole
        best = fit(
            best.model, Dense(folds.rows, data.setup, gram=data.gram()) if summarised and folds.rows else data, quiet
        )
    result = CVResult(best, params, scores, path, index, rule)
    messages = [("On all rows", failures(pieces, options))] + [
        (f"In fold {k}", found[1]) for k, found in enumerate(results)
    ]
    if failed := [f"{where}: {message}" for where, message in messages if message]:
        refuse(failed[0] + f" Fits failed in {len(failed) - 1} more folds." * (len(failed) > 1), result, options)
    return result
