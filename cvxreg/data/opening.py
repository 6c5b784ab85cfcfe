"""From whatever the user passed as data to a `Design`."""

from __future__ import annotations

from typing import Any

from scipy import sparse

from cvxreg.data.chunks import Chunks
from cvxreg.data.columns import Columns
from cvxreg.data.dense import EAGER_GRAM, Dense
from cvxreg.data.design import Design, Setup
from cvxreg.data.distributed import Distributed
from cvxreg.data.identity import Identity
from cvxreg.data.inputs import Rows, is_dask
from cvxreg.data.moments import Moments
from cvxreg.data.sparse import Sparse
from cvxreg.data.summary import Summary
from cvxreg.errors import DataError, ModelError
from cvxreg.language.declaration import Declaration


def setup_of(model: Declaration, raw: bool) -> Setup:
    return Setup(model.loss, model.intercept, model.intercept and not (raw or model.restricts_intercept))


def _require_rows(rows: int, weight: float) -> None:
    if not rows:
        raise DataError("The data has no rows. Check the filter or the file that produced it.")
    if not 0 < weight < float("inf"):
        problem = "is zero in every row" if weight == 0 else "overflows when summed"
        raise DataError(f"sample_weight {problem}. Give at least one row a positive weight of ordinary size.")


def design_of(source: Rows | Moments, model: Declaration, raw: bool = False, eager: int = EAGER_GRAM) -> Design:
    if isinstance(source, Moments):
        if not model.loss.quadratic:
            raise ModelError(f"Moments hold only what squared loss needs; {model.loss} needs the rows themselves.")
        _require_rows(source.rows, source.weight)
        return Summary(source, setup_of(model, raw))
    _require_rows(source.count, 1.0 if source.weights is None else source.weights.sum())
    if source.table is None:
        if model.restricts_intercept:
            raise ModelError("With X=None there is no intercept, since w is the fitted series. Drop w.intercept.")
        return Identity(source, model.loss)
    if not source.table.columns.count:
        raise DataError("X has no columns. Give it at least one.")
    if sparse.issparse(source.table.values):
        return Sparse(source, setup_of(model, raw))
    return Dense(source, setup_of(model, raw), eager=eager)


def open_for_one_fit(model: Declaration, X: Any, y: Any, sample_weight: Any) -> Design:
    """Under an L1 penalty, one fit may need only a few of the columns' products."""
    selective = any(penalty.atom == "l1" for penalty in model.objective.penalties)
    return open_design(model, X, y, sample_weight, eager=64 if selective else EAGER_GRAM)


def open_design(
    model: Declaration,
    X: Any,
    y: Any,
    sample_weight: Any,
    *,
    raw: bool = False,
    wanted: Columns | None = None,
    eager: int = EAGER_GRAM,
) -> Design:
    """With `raw`, the columns are left uncentred. With `wanted`, they are those, in that order. `eager` is Dense's."""
    if isinstance(X, Moments):
        if y is not None or sample_weight is not None:
            raise DataError(
                "A Moments already holds y and the weights; pass it alone, and other arguments by name (coef=, grid=)."
            )
        return design_of(X.ordered(wanted or X.columns), model, raw)
    if not is_dask(X):
        return design_of(Rows.read(X, y, sample_weight, wanted=wanted), model, raw, eager)
    if model.loss.width == 0:
        raise ModelError(
            f"{model.loss} cannot be distributed, as it needs all residuals in one place. Use huber(delta), "
            "or bring the rows into memory with .compute()."
        )
    chunks = Chunks(X, y, sample_weight)
    moments = chunks.moments()
    moments = moments.ordered(wanted or moments.columns)
    _require_rows(moments.rows, moments.weight)
    return (
        Summary(moments, setup_of(model, raw))
        if model.loss.quadratic
        else Distributed(chunks, moments, setup_of(model, raw))
    )
