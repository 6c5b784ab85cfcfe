"""scikit-learn estimators. Each only builds a `Model`, fits it, and keeps the `Fit` as `fit_`."""

from __future__ import annotations

from numbers import Real
from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.utils.validation import check_is_fitted, validate_data

from cvxreg.data.inputs import require_aligned
from cvxreg.errors import ModelError, UnnamedColumnsError
from cvxreg.language.expression import w
from cvxreg.language.objective import Objective, l1, ridge, squared
from cvxreg.language.params import Param
from cvxreg.model import Model
from cvxreg.results.fit import Fit
from cvxreg.runtime.arrays import Array

__all__ = ["ElasticNet", "Lasso", "LeastSquares", "Regressor", "RegressorCV", "Ridge"]

# Values are checked where they are first summed, which costs no pass and names the column at fault.
_READING: dict[str, Any] = {"accept_sparse": ["csc", "csr"], "ensure_all_finite": False}


class _Adapter(RegressorMixin, BaseEstimator):
    engine: str
    tol: float
    _several_targets = False

    def _fit(self, X: Any, y: Array, sample_weight: Any) -> Any:
        raise NotImplementedError

    def _read(self, X: Any, y: Any, sample_weight: Any) -> tuple[Any, Array]:
        indexed = {"X": X, "y": y, "sample_weight": sample_weight}
        if parts := {name: (len(part), part.index) for name, part in indexed.items() if hasattr(part, "iloc")}:
            require_aligned(parts)
        values, y = validate_data(self, X, y, y_numeric=True, multi_output=self._several_targets, **_READING)
        return (X if hasattr(X, "columns") else values), y

    def _finish(self, fit: Any) -> Self:
        self.fit_, self.coef_ = fit, np.array(fit.coef)
        self.intercept_ = fit.intercept if isinstance(fit, Fit) else np.array(fit.intercept)
        return self

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit the model, or raise if its answer cannot be certified."""
        return self._with_names_explained(*self._read(X, y, sample_weight), sample_weight)

    def _with_names_explained(self, X: Any, y: Array, sample_weight: Any, **extra: Any) -> Self:
        if isinstance(sample_weight, Real):
            sample_weight = np.full(len(y), sample_weight)
        try:
            return self._finish(self._fit(X, y, sample_weight, **extra))
        except UnnamedColumnsError as error:
            raise UnnamedColumnsError(
                f"{error} If an earlier pipeline step dropped the names, keep them with "
                "pipeline.set_output(transform='pandas')."
            ) from None

    def predict(self, X: Any) -> Array:
        """`X·coef_ + intercept_`."""
        check_is_fitted(self)
        return self.fit_.predict(validate_data(self, X, reset=False, **_READING))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse, tags.target_tags.multi_output = True, self._several_targets
        return tags


class _Plain(_Adapter):
    _several_targets = True

    def _model(self) -> Model:
        raise NotImplementedError

    def _fit(self, X: Any, y: Array, sample_weight: Any) -> Any:
        model = self._model()
        many = y.ndim == 2 and (y.shape[1] > 1 or type(self) is LeastSquares)
        fit = model.fit_many if many or sparse.issparse(y) else model.fit
        return fit(X, y, sample_weight=sample_weight, engine=self.engine, tol=self.tol)


def _model_or(model: Any, default: Objective) -> Model:
    if model is not None and not isinstance(model, Model):
        raise ModelError(f"model is a cvxreg.Model, as in Model(squared() + 0.1 * l1(w)); got {model!r:.60}.")
    return Model(default) if model is None else model


class Regressor(_Plain):
    """Any `Model` (by default least squares). `params` sets its `Param`s, and each is tuned as `params__<name>`."""

    def __init__(
        self,
        model: Model | None = None,
        params: dict[str, float] | None = None,
        *,
        engine: str = "auto",
        tol: float = 1e-8,
    ) -> None:
        self.model, self.params, self.engine, self.tol = model, params, engine, tol

    def _model(self) -> Model:
        return _model_or(self.model, squared()).bind(**(self.params or {}))

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        params = super().get_params(deep)
        values = self.params if isinstance(self.params, dict) else {}
        names = [*getattr(self.model, "params", ()), *values] if deep else []
        return params | {f"params__{name}": values.get(name) for name in names}

    def set_params(self, **params: Any) -> Self:
        nested = {key.removeprefix("params__"): params.pop(key) for key in list(params) if key.startswith("params__")}
        super().set_params(**params)
        if nested:
            _model_or(self.model, squared()).check_params(nested)
            self.params = {name: value for name, value in ((self.params or {}) | nested).items() if value is not None}
        return self


class RegressorCV(_Adapter):
    """A `Model` (by default the lasso) with its `Param`s chosen by `Model.cv`.

    After fitting, `params_` holds the chosen values and `cv_result_` the `CVResult`.
    """

    def __init__(
        self,
        model: Model | None = None,
        grid: Any = None,
        cv: Any = 5,
        *,
        scoring: Any = None,
        rule: str = "min",
        engine: str = "auto",
        tol: float = 1e-8,
        n_jobs: int | None = None,
    ) -> None:
        self.model, self.grid, self.cv, self.scoring, self.rule = model, grid, cv, scoring, rule
        self.engine, self.tol, self.n_jobs = engine, tol, n_jobs

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Cross-validate, then fit all rows at the chosen values. Rows of one of `groups` stay in one fold."""
        return self._with_names_explained(*self._read(X, y, sample_weight), sample_weight, groups=groups)

    def _fit(self, X: Any, y: Array, sample_weight: Any, groups: Any = None) -> Fit:
        model = _model_or(self.model, squared() + Param("lam") * l1(w))
        settings = {name: getattr(self, name) for name in ("cv", "scoring", "rule", "engine", "tol", "n_jobs")}
        self.cv_result_ = model.cv(X, y, self.grid, groups=groups, sample_weight=sample_weight, **settings)
        self.params_ = self.cv_result_.params
        return self.cv_result_.best


class LeastSquares(_Plain):
    """Minimises `‖y − Xw − b‖²` subject to `constraints`. `positive=True` adds `w >= 0`."""

    def __init__(
        self,
        *,
        fit_intercept: bool = True,
        positive: bool = False,
        constraints: Any = None,
        engine: str = "auto",
        tol: float = 1e-8,
    ) -> None:
        self.fit_intercept, self.positive, self.constraints = fit_intercept, positive, constraints
        self.engine, self.tol = engine, tol

    def _objective(self) -> Objective:
        return squared()

    def _model(self) -> Model:
        model = Model(self._objective(), self.constraints, intercept=self.fit_intercept)
        return model.with_parts(model.objective, (*model.declared, ("positive", w >= 0))) if self.positive else model


def _within(value: Any, name: str, most: float = np.inf) -> float:
    if not (isinstance(value, Real) and 0 <= float(value) <= most and float(value) < np.inf):
        raise ModelError(f"{name} is a number from 0 {'up' if most == np.inf else f'to {most:g}'}; got {value!r}.")
    return float(value)


class _Penalised(LeastSquares):
    def __init__(
        self,
        alpha: float = 1.0,
        *,
        fit_intercept: bool = True,
        positive: bool = False,
        constraints: Any = None,
        engine: str = "auto",
        tol: float = 1e-8,
    ) -> None:
        super().__init__(
            fit_intercept=fit_intercept, positive=positive, constraints=constraints, engine=engine, tol=tol
        )
        self.alpha = alpha


class Ridge(_Penalised):
    """Minimises `‖y − Xw − b‖² + alpha·‖w‖²` subject to `constraints`, as scikit-learn's `Ridge`."""

    def _objective(self) -> Objective:
        return squared(reduction="sum") + _within(self.alpha, "alpha") * ridge(w)


class Lasso(_Penalised):
    """Minimises `‖y − Xw − b‖²/2n + alpha·‖w‖₁` subject to `constraints`, as scikit-learn's `Lasso`."""

    def _objective(self) -> Objective:
        return squared() + _within(self.alpha, "alpha") * l1(w)


class ElasticNet(_Penalised):
    """Minimises `‖y − Xw − b‖²/2n + alpha·(l1_ratio·‖w‖₁ + (1 − l1_ratio)·‖w‖²/2)` subject to `constraints`."""

    def __init__(
        self,
        alpha: float = 1.0,
        *,
        l1_ratio: float = 0.5,
        fit_intercept: bool = True,
        positive: bool = False,
        constraints: Any = None,
        engine: str = "auto",
        tol: float = 1e-8,
    ) -> None:
        super().__init__(
            alpha, fit_intercept=fit_intercept, positive=positive, constraints=constraints, engine=engine, tol=tol
        )
        self.l1_ratio = l1_ratio

    def _objective(self) -> Objective:
        ratio = _within(self.l1_ratio, "l1_ratio", 1)
        return squared() + _within(self.alpha, "alpha") * (ratio * l1(w) + (1 - ratio) * ridge(w))
