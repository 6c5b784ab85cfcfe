"""The front door. Each method checks its keywords, opens the data, and calls one workflow."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, NoReturn

from cvxreg.data.opening import open_design, open_for_one_fit
from cvxreg.errors import no_attribute
from cvxreg.language.declaration import Declaration
from cvxreg.problem import quadratic_program
from cvxreg.problem.binding import bind
from cvxreg.results.certificate import Certificate
from cvxreg.results.cross_check import CrossCheck
from cvxreg.results.cv_result import CVResult
from cvxreg.results.display import as_html
from cvxreg.results.fit import Fit
from cvxreg.results.fits import Fits
from cvxreg.runtime.arrays import Array
from cvxreg.workflows import cross_checking, cross_validation, fitting, paths, resampling, verifying
from cvxreg.workflows.options import Options

if TYPE_CHECKING:
    import cvxpy


class Model(Declaration):
    """`Model(objective=squared(), constraints=(), *, intercept=True)`, which means

        minimise over w, b:  Σ s_i·loss(y_i − x_i·w − b) / Σ s_i  +  penalties,  subject to the constraints,

    for sample weights `s`. `constraints` is one, a list, or a dict that names them. A model is immutable,
    holds no data, and prints as its formula.

    `X` is an array, a SciPy sparse matrix, a pandas, Polars or Arrow table, a Dask array or frame, a `Moments`
    (with no `y`), or None for the identity.
    """

    def fit(
        self,
        X: Any,
        y: Any = None,
        *,
        sample_weight: Any = None,
        engine: str = "auto",
        tol: float = 1e-8,
        start: Any = None,
        time_limit: float | None = None,
        strict: bool = True,
        **keywords: Any,
    ) -> Fit:
        """The minimiser, certified to a relative gap of `tol`.

        `engine` is "auto", which falls back until an answer is certified; "osqp", "ecos" or "clarabel", through
        CVXPY; or a native engine's name. `start` is a `Fit` or coefficients to begin from, and `time_limit` is
        in seconds. If nothing is certified it raises `NotCertifiedError`, or with `strict=False` warns and
        returns the best candidate. It raises `InfeasibleError` if the constraints conflict.
        """
        keywords |= {"engine": engine, "tol": tol, "start": start, "time_limit": time_limit, "strict": strict}
        options = Options.of("fit", keywords)
        return fitting.fit(self, open_for_one_fit(self, X, y, sample_weight), options)

    def to_cvxpy(self, X: Any, y: Any = None, *, sample_weight: Any = None) -> cvxpy.Problem:
        """An unsolved CVXPY problem in raw units, with variables "w" and "intercept" and a parameter per `Param`."""
        from cvxreg.problem.statement import to_cvxpy

        return to_cvxpy(self, open_design(self, X, y, sample_weight, raw=True))

    def to_qp(self, X: Any, y: Any = None, *, sample_weight: Any = None) -> tuple[Any, Array, Any, Array, Array]:
        """`P, q, A, l, u` for OSQP: minimise `z'Pz/2 + q'z` with `l <= Az <= u`, the objective up to a constant.

        `z` is `w`, then the intercept if there is one, then auxiliary variables.
        """
        return quadratic_program.to_qp(bind(self, open_design(self, X, y, sample_weight, raw=True)))

    def explain(self, X: Any, y: Any = None, *, sample_weight: Any = None) -> str:
        """The formula, its class (LP, QP or cone program), and the engine that "auto" picks, with the reason."""
        return fitting.explain(self, open_design(self, X, y, sample_weight))

    def verify(
        self,
        X: Any,
        y: Any = None,
        coef: Any = None,
        intercept: float | None = None,
        *,
        sample_weight: Any = None,
        tol: float = 1e-8,
    ) -> Certificate:
        """Judge anyone's coefficients: "optimal", "suboptimal", "violated" or "inconclusive".

        `coef` is an array, or a dict or Series by name. A missing intercept is taken at its best value.
        """
        return verifying.verify(self, open_design(self, X, y, sample_weight), coef, intercept, tol)

    def cross_check(self, X: Any, y: Any = None, *, sample_weight: Any = None) -> CrossCheck:
        """Solve by the native engine, OSQP, ECOS, Clarabel, the pseudo-inverse, gradient descent and SGD."""
        return cross_checking.cross_check(self, open_design(self, X, y, sample_weight))

    def path(self, X: Any, y: Any = None, grid: Any = None, *, sample_weight: Any = None, **keywords: Any) -> Fits:
        """A certified fit at each point of `grid`, in its order.

        `grid` is the values of the one free `Param`, or a dict of each one's values, whose product is taken.
        None (also as one value of the dict) gives 100 values, down from where the solution stops changing.
        The keywords are those of `fit`, with `n_jobs` and `progress`.
        """
        options = Options.of("path", keywords)
        return paths.path(self, open_design(self, X, y, sample_weight), grid, options)

    def cv(
        self,
        X: Any,
        y: Any = None,
        grid: Any = None,
        *,
        cv: Any = 5,
        groups: Any = None,
        scoring: Any = None,
        rule: str = "min",
        sample_weight: Any = None,
        **keywords: Any,
    ) -> CVResult:
        """Choose a point of `grid` (as for `path`) by the weighted held-out loss, or by a scikit-learn scorer.

        `cv` is a scikit-learn splitter, or a number of folds, shuffled with a fixed seed and keeping `groups`
        whole. `rule` is "min", or "1se" for the simplest fit within one standard error of that. `X` may be a
        list of `Moments`, one for each fold. The keywords are those of `path`.
        """
        return cross_validation.cross_validate(
            self, X, y, sample_weight, grid, cv, groups, scoring, rule, Options.of("cv", keywords)
        )

    def fit_many(self, X: Any, Y: Any, *, sample_weight: Any = None, **keywords: Any) -> Fits:
        """A certified fit to each column of `Y`, sharing the work on `X`. The keywords are those of `path`."""
        return resampling.fit_many(self, X, Y, sample_weight, Options.of("fit_many", keywords))

    def bootstrap(
        self,
        X: Any,
        y: Any,
        *,
        n: int = 1000,
        block: int | None = None,
        random_state: Any = None,
        sample_weight: Any = None,
        **keywords: Any,
    ) -> Fits:
        """A certified fit to each of `n` draws of the rows with replacement, in runs of `block` for time series.

        See `Fits.interval` and `Fits.share_zero`. The keywords are those of `path`.
        """
        return resampling.bootstrap(
            self, X, y, sample_weight, n, block, random_state, Options.of("bootstrap", keywords)
        )

    if not TYPE_CHECKING:

        def __getattr__(self, name: str) -> NoReturn:
            hint = "A model holds no answer. Keep what fit returns: fit = model.fit(X, y)."
            raise no_attribute(self, name, dict.fromkeys(("predict", "coef", "coef_", "summary", "save"), hint))

    def _repr_html_(self) -> str:
        return f"<pre>{as_html(repr(self))}</pre>"
