"""`X·w + b` for new rows, with columns matched by name."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np

from cvxreg.data.columns import Columns
from cvxreg.data.inputs import is_dask, read_table, require_finite
from cvxreg.data.stored import BLOCK
from cvxreg.errors import DataError
from cvxreg.runtime.arrays import Array
from cvxreg.runtime.threads import spans


def predict(columns: Columns, coef: Array, intercept: Array | float, series: bool, X: Any) -> Any:
    """`coef` is a vector, or columns × fits. `series` marks a model fitted with `X=None`."""
    if X is None:
        if not series:
            raise DataError("predict needs the rows to predict for; X=None suits only a model fitted with X=None.")
        return coef.copy()
    if is_dask(X):
        return _lazily(partial(predict, columns, coef, intercept, series), X, columns, coef.shape[1:])
    table = read_table(X, wanted=columns)
    values = table.values
    with np.errstate(all="ignore"):
        if (
            isinstance(values, np.ndarray) and values.dtype != np.float64 and len(values)
        ):  # never a float64 copy of it all
            result = np.concatenate(
                [values[rows].astype(np.float64) @ coef for rows in spans(len(values), max(BLOCK // columns.count, 1))]
            )
        else:
            result = np.asarray(values @ coef)
        if not np.isfinite(result.sum()):
            require_finite(table)
    result += intercept
    return result


def _lazily(block_predict: Any, X: Any, columns: Columns, fits: tuple[int, ...]) -> Any:
    if not hasattr(X, "chunks"):
        return X.map_partitions(block_predict, meta=block_predict(X._meta))
    columns.order_in(Columns(X.shape[1]))
    shape = {"chunks": (X.chunks[0], fits)} if fits else {"drop_axis": 1}
    return X.rechunk({1: -1}).map_blocks(block_predict, meta=np.empty((0,) * (1 + len(fits))), **shape)
