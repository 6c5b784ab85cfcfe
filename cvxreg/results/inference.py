"""Standard errors for least squares, with or without equality constraints."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy import special

from cvxreg.data.design import Design
from cvxreg.data.factor import Factor
from cvxreg.data.opening import open_design
from cvxreg.data.stored import BLOCK
from cvxreg.data.summary import Summary
from cvxreg.errors import DataError, ModelError
from cvxreg.problem.binding import bind
from cvxreg.problem.problem import Problem
from cvxreg.results.display import MOST_ROWS, Displayed, Grid, frame
from cvxreg.runtime.arrays import EPS, Array, or_else
from cvxreg.runtime.threads import spans

if TYPE_CHECKING:
    from cvxreg.results.fit import Fit

_KINDS = ("classical", "HC0", "HC1", "HC2", "HC3")
_BOOTSTRAP = "Use model.bootstrap(X, y) for percentile ranges."


@dataclass(frozen=True, eq=False, repr=False)
class Inference(Displayed):
    """Arrays have the intercept first. Tests are two-sided, by Student's t on `df` degrees of freedom.

    A coefficient that the constraints fix has a standard error of 0, and NaN for `t` and `p`.
    `r2` is `1 − RSS/TSS`, with TSS about the mean if there is an intercept and about 0 if not.
    """

    names: tuple[str, ...]
    coef: Array
    covariance: Array
    df: float
    sigma: float
    r2: float
    adjusted_r2: float
    cov: str

    @property
    def stderr(self) -> Array:
        return np.sqrt(self.covariance.diagonal())

    @property
    def t(self) -> Array:
        return self.coef / or_else(self.stderr, np.nan)

    @property
    def p(self) -> Array:
        return 2 * special.stdtr(self.df, -np.abs(self.t))

    def interval(self, level: float = 0.95) -> Array:
        """`coef ± t·stderr`: one (low, high) row for each coefficient."""
        if not 0 < level < 1:
            raise ModelError(f"level lies between 0 and 1, as in 0.95; got {level!r}.")
        return self.coef[:, None] + special.stdtrit(self.df, (1 + level) / 2) * np.outer(self.stderr, [-1, 1])

    def _table(self) -> dict[str, Any]:
        low, high = self.interval().T
        return {
            "name": list(self.names),
            "coef": self.coef,
            "stderr": self.stderr,
            "t": self.t,
            "p": self.p,
            "2.5%": low,
            "97.5%": high,
        }

    def to_frame(self, backend: str = "pandas") -> Any:
        """One row for each coefficient."""
        return frame(self._table(), backend, index="name")

    def _sections(self) -> list[str | Grid]:
        table, hidden = self._table(), len(self.names) - MOST_ROWS
        title = (
            f"Inference ({self.cov}): R² {self.r2:.6g}, residual sd {self.sigma:.6g} on {self.df:g} degrees of freedom"
        )
        return [
            title,
            Grid(list(table), list(zip(*table.values()))[:MOST_ROWS]),
            *[f"Not shown: {hidden:,} more. See .to_frame()."] * (hidden > 0),
        ]


def _equalities(fit: Fit, problem: Problem) -> Array:
    """The equality rows. Any penalty, and any inequality that binds, would make the t distribution wrong."""
    if not problem.loss.quadratic or problem.penalties:
        raise ModelError(f"Standard errors and p-values hold only for least squares without a penalty. {_BOOTSTRAP}")
    equal = np.zeros(problem.entries.starts[-1], dtype=bool)
    rows = []
    for limits in (problem.bounds, problem.rows):
        fixed = equal[limits.entry] = limits.lower[0] == limits.upper[0]
        rows.append(limits.map.take(fixed).dense)
    starts = problem.entries.starts
    for (name, state), start, stop in zip(fit.constraints.items(), starts, starts[1:]):
        if np.any(state.active & ~equal[start:stop]):
            raise ModelError(
                f"The inequality {name!r} binds, so standard errors and p-values would not be valid. {_BOOTSTRAP}"
            )
    return np.vstack(rows)


def _free_directions(rows: Array, data: Design) -> Array:
    """A basis of the moves that keep the equalities, by elimination."""
    rows = rows / or_else(np.abs(rows / data.extent).max(axis=1, keepdims=True, initial=0.0), 1.0)
    return Factor.of_rows(rows, 1000 * EPS * data.extent).null_space


def infer(fit: Fit, X: Any, y: Any, sample_weight: Any, weights: str | None, cov: str) -> Inference:
    kind = next((known for known in _KINDS if known.lower() == str(cov).lower()), None)
    if kind is None or weights not in (None, "precision", "frequency"):
        raise ModelError(
            f"cov is one of {', '.join(_KINDS)}, and weights is 'precision' or 'frequency'; got {cov!r} and "
            f"{weights!r}."
        )
    data = open_design(fit.model, X, y, sample_weight, wanted=fit.columns)
    problem, summarised = bind(fit.model, data), isinstance(data, Summary)
    equalities = _equalities(fit, problem)
    if weights is None and (data.moments.weighted if isinstance(data, Summary) else data.weights is not None):
        raise ModelError(
            "Say what the sample weights are: weights='precision' (inverse variances) or weights='frequency' (counts)."
        )
    point = data.from_user(fit.coef[None], np.array([fit.intercept]))
    mean_square = 2 * float(
        ((data.precise_sweep(point) if data.n * data.m < 1e6 else None) or data.sweep(point)).value[0]
    )
    objective = problem.loss_weight * mean_square / 2
    scale = max(fit.objective, 1e-6 * problem.loss_weight * float(data.null_loss[0]))
    if abs(objective - fit.objective) > (1e-7 + fit.certificate.floor) * scale:
        raise DataError(
            f"These data give an objective of {objective:.8g}, not the fit's {fit.objective:.8g}. Pass the X, y and "
            "sample_weight that were fitted."
        )
    if not fit.certificate.optimal:
        raise ModelError(
            "The fit is not certified optimal, so its standard errors would mean nothing. Fit it again with "
            "strict=True."
        )
    if kind != "classical" and summarised:
        raise DataError(
            "Sandwich errors need each row's residual, which a summary lacks. Pass the rows in memory, or use "
            "cov='classical'."
        )

    factor, basis = data.factor(), _free_directions(equalities, data) if len(equalities) else None
    if basis is not None:
        factor = Factor.of_rows(factor.root @ basis, data.noise @ np.abs(basis))
    if factor.dependent.size or data.diagonal:
        raise ModelError(
            "The coefficients are not unique, so they have no standard errors. Drop the dependent columns that "
            "fit.summary() names, or tie them with an equality."
        )
    # With `whitener`, Z·whitener has orthonormal weighted columns, and (Z'SZ)⁻¹ = whitener·whitener'.
    whitener = factor.unwhiten(np.eye(free := factor.width)).T
    whitener = whitener if basis is None else basis @ whitener
    counted = data.moments.counted if isinstance(data, Summary) else int(np.count_nonzero(data.row_weights))
    rows = data.total_weight if weights == "frequency" else counted
    if (df := rows - free) <= 0:
        raise DataError(f"{rows:g} rows leave no degrees of freedom for {free} coefficients. Add rows or drop columns.")
    middle = None if kind == "classical" else _sandwich(data, point, whitener, kind, weights == "frequency")
    if data.setup.intercept:
        whitener = np.vstack([whitener[-1] - data.shift @ whitener[:-1], whitener[:-1]])
    if middle is None:
        covariance = whitener @ whitener.T * (mean_square / df)
    else:
        covariance = whitener @ middle @ whitener.T * (rows / df if kind == "HC1" else 1.0)
    unexplained = mean_square / (2 * float(data.null_loss[0]) or np.nan)
    names = ("(intercept)",) * data.setup.intercept + fit.names
    coef = np.concatenate([[fit.intercept] * data.setup.intercept, fit.coef])
    sigma = (mean_square * data.total_weight / df) ** 0.5
    return Inference(
        names, coef, covariance, df, sigma, 1 - unexplained, 1 - unexplained * (rows - data.setup.intercept) / df, kind
    )


def _sandwich(data: Design, point: Array, whitener: Array, kind: str, frequency: bool) -> Array:
    """`Σ (s·r)²·q·q'` over the whitened rows q. A row of frequency f is f rows, each of weight s/f."""
    weights, residual = data.row_weights, data.residuals(point)[0]
    own = np.where(weights > 0, 1 / data.total_weight, 0.0) if frequency else weights
    middle = np.zeros((whitener.shape[1],) * 2)
    for rows in spans(data.n, max(BLOCK // data.m, 1)):
        whitened = data.matrix(rows) @ whitener - data.lean @ whitener
        share = weights[rows] * own[rows] * residual[rows] ** 2
        if kind in ("HC2", "HC3"):
            unlevered = 1 - own[rows] * np.einsum("ij,ij->i", whitened, whitened)
            if unlevered.min() < 1e-10:
                raise DataError(
                    f"Row {rows.start + unlevered.argmin()} has leverage 1, for which {kind} is undefined. Use "
                    "cov='HC1'."
                )
            share /= unlevered ** (1 if kind == "HC2" else 2)
        middle += (whitened.T * share) @ whitened
    return middle
