"""Arrays, lists, sparse matrices and tables, read into NumPy or SciPy without changing the original."""

from __future__ import annotations

import warnings
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
from scipy import sparse

from cvxreg.data.columns import Columns
from cvxreg.errors import DataError
from cvxreg.runtime.arrays import EPS, Array
from cvxreg.runtime.limits import require_memory
from cvxreg.runtime.threads import even_spans, serial_blas, shared_out

_ENCODE = "Encode it as numbers (one-hot for categories, days for dates), or drop it."
_STREAM = "Fit it in batches with Moments.from_batches."


@dataclass(frozen=True)
class Table:
    """A matrix, with the rounding unit of each column's own dtype and the pandas row index, if any."""

    values: Any
    columns: Columns
    precision: Array
    index: Any = None


def is_dask(value: Any) -> bool:
    return hasattr(value, "__dask_graph__")


def _is_pandas(value: Any) -> bool:
    return hasattr(type(value), "iloc")


@cache
def _precision(dtype: Any) -> float:
    return max(float(np.finfo(f"f{min(dtype.itemsize, 8)}").eps), EPS) if dtype.kind == "f" else EPS


def read_table(X: Any, what: str = "X", wanted: Columns | None = None) -> Table:
    """Read a matrix; with `wanted`, just those columns, in that order."""
    if sparse.issparse(X) and X.ndim == 2:
        table = _read_sparse(X, what)
    elif isinstance(X, np.ndarray | list | tuple):
        table = _read_array(X, what)
    elif _is_pandas(X) and X.ndim == 2:
        return _read_pandas(X, what, wanted)
    else:
        import narwhals as nw

        frame = nw.from_native(_as_arrow_table(X), pass_through=True)
        if isinstance(frame, nw.LazyFrame):
            raise DataError(f"{what} is a lazy frame. Call .collect() on it. {_STREAM}")
        if isinstance(frame, nw.DataFrame):
            return _read_frame(frame, what, wanted)
        table = _read_array(X, what)
    if wanted is not None:
        wanted.order_in(table.columns, what)
    return table


def _as_arrow_table(X: Any) -> Any:
    if type(X).__name__ != "RecordBatch":
        return X
    import pyarrow

    return pyarrow.table(X)


def _read_sparse(X: Any, what: str) -> Table:
    if X.dtype.kind == "c":
        raise DataError(f"{what} holds complex numbers; only real ones can be fitted.")
    return Table(X, Columns(X.shape[1]), np.full(X.shape[1], _precision(X.dtype)))


def _as_array(value: Any, what: str) -> Array:
    if isinstance(value, np.ma.MaskedArray):
        value = np.where(value.mask, np.nan, value.data) if value.mask.any() else value.data
    try:
        return np.asarray(value)
    except ValueError:
        raise DataError(f"The rows of {what} differ in length; give every row the same columns.") from None


def _numeric(values: Array, what: str) -> Array:
    """A vector of any dtype as float64, missing values as NaN."""
    if values.dtype.kind == "O":
        missing = [item is None or type(item).__name__ == "NAType" for item in values]
        values = np.where(missing, np.nan, values)
        text = next((row for row, item in enumerate(values) if isinstance(item, str | bytes)), None)
        if text is not None:
            raise DataError(f"{what} holds text ({values[text]!r} in row {text}). {_ENCODE}")
    try:
        if values.dtype.kind in "biufO":
            return values.astype(np.float64, copy=False)
    except (TypeError, ValueError, OverflowError):
        pass
    kind = "text" if values.dtype.kind in "UST" else f"{values.dtype} values"
    raise DataError(f"{what} holds {kind}, not real numbers. {_ENCODE}")


def _read_array(X: Any, what: str) -> Table:
    # A list that mixes numbers and text would become all text, hiding which column is at fault.
    values = _as_array(X, what)
    if values.dtype.kind in "US" and isinstance(X, list | tuple):
        values = np.array(X, dtype=object)
    if values.ndim != 2:
        fix = "X comes before y. For one feature pass X[['name']] or X.reshape(-1, 1), and for one row X[:1]."
        fix = "For a single target use Model.fit." if what == "Y" else fix
        got = f"shape {values.shape}" if values.ndim else f"a {type(X).__name__}"
        raise DataError(f"{what} must be a table of rows and columns; got {got}. {fix}")
    precision = np.full(values.shape[1], _precision(values.dtype))
    if values.dtype.kind not in "biuf":
        values = _stacked(values.shape, lambda j, raw=values: _numeric(raw[:, j], f"Column {j} of {what}"))
    return Table(values, Columns(values.shape[1]), precision)


def _stacked(shape: tuple[int, ...], column: Any) -> Array:
    require_memory(shape[0] * shape[1], "A numeric copy of the table", _STREAM)
    values = np.empty(shape, order="F")
    for j in range(shape[1]):
        values[:, j] = column(j)
    return values


def _read_pandas(frame: Any, what: str, wanted: Columns | None) -> Table:
    columns = Columns.of(frame.columns.tolist())
    if wanted is not None and (order := wanted.order_in(columns, what)) is not None:
        frame, columns = frame.iloc[:, order], wanted
    dtypes = frame.dtypes.tolist()
    distinct = {dtype: _pandas_dtype(dtype) for dtype in set(dtypes)}
    if all(isinstance(dtype, np.dtype) and dtype.kind in "biuf" for dtype in distinct):
        values = frame.to_numpy(dtype=None if len(distinct) == 1 else np.float64)
    else:
        values = _stacked(frame.shape, lambda j: _from_series(frame.iloc[:, j], f"Column {columns.name(j)!r}"))
    precisions = {dtype: _precision(plain) for dtype, plain in distinct.items()}
    return Table(values, columns, np.array([precisions[dtype] for dtype in dtypes]), frame.index)


def _pandas_dtype(dtype: Any) -> Any:
    """The NumPy dtype behind a nullable, Arrow-backed or sparse one."""
    plain = getattr(dtype, "numpy_dtype", getattr(dtype, "subtype", dtype))
    return plain if isinstance(plain, np.dtype) else np.dtype(object)


def _from_series(series: Any, what: str) -> Array:
    if series.dtype.name == "category":
        raise DataError(f"{what} is categorical. {_ENCODE}")
    if series.dtype.kind in "biuf":
        return series.astype(np.float64).to_numpy()
    return _numeric(series.to_numpy(), what)


def _read_frame(frame: Any, what: str, wanted: Columns | None) -> Table:
    import narwhals as nw

    columns = Columns.of(frame.columns)
    if wanted is not None and wanted.order_in(columns, what) is not None:
        columns = wanted
    schema, precision = frame.schema, []
    for name in columns.names:
        dtype = schema[name]
        if not (dtype.is_numeric() or dtype == nw.Boolean):
            raise DataError(f"Column {name!r} holds {dtype} values, not real numbers. {_ENCODE}")
        precision.append(_precision(np.dtype({"Float32": "f4", "Float16": "f2"}.get(str(dtype), "f8"))))

    def column(j: int) -> Array:
        series = frame.get_column(columns.names[j])
        return _numeric(series.to_numpy(), f"Column {series.name!r}")

    return Table(_stacked((len(frame), columns.count), column), columns, np.array(precision))


def read_vector(value: Any, what: str) -> tuple[Array, Any]:
    """A finite float64 vector, and its pandas index if it has one."""
    if isinstance(value, str):
        raise DataError(f"{what} must be the values, not a name: pass data[{value!r}], and drop it from X.")
    if _is_pandas(value) and value.ndim == 1:
        values, index = _from_series(value, what), value.index
    elif hasattr(value, "columns") or hasattr(value, "column_names"):
        table = read_table(value, what)
        values, index = table.values, table.index
    else:
        values, index = _as_array(value.toarray() if sparse.issparse(value) else value, what), None
    if values.ndim == 2 and values.shape[1] == 1:
        values = values[:, 0]
    if values.ndim != 1:
        hint = " For several targets use Model.fit_many." if what == "y" and values.ndim == 2 else ""
        raise DataError(f"{what} must be one value per row; got shape {values.shape}.{hint}")
    values = _numeric(values, what)
    if not np.isfinite(values).all():
        row = int(np.argmin(np.isfinite(values)))
        raise _not_finite(what, values[row], row, index)
    return values, index


def _not_finite(what: str, value: float, row: int, index: Any) -> DataError:
    label = "" if index is None or str(index[row]) == str(row) else f" (index {index[row]})"
    kind = "a missing value (NaN)" if np.isnan(value) else "an infinite value (inf)"
    return DataError(f"{what} has {kind} in row {row}{label}. Drop the row or fill in the value.")


def require_finite(table: Table, what: str = "X") -> None:
    """Find and name a bad entry. This is slow, so it runs only after a sum has come out non-finite."""
    if sparse.issparse(table.values):
        entries = table.values.tocoo()
        spots = [
            (entries.row[k], entries.col[k], entries.data[k]) for k in np.flatnonzero(~np.isfinite(entries.data))[:1]
        ]
    else:
        spots = []
        for j in range(table.columns.count):
            if (rows := np.flatnonzero(~np.isfinite(table.values[:, j]))).size:
                spots = [(rows[0], j, table.values[rows[0], j])]
                break
    for row, j, value in spots:
        name = repr(table.columns.name(j)) if table.columns.labels else j
        raise _not_finite(f"Column {name} of {what}", value, int(row), table.index)


def require_aligned(parts: dict[str, tuple[int, Any]]) -> None:
    """Each part is (rows, pandas index or None)."""
    (first, (rows, _)), *others = parts.items()
    for name, (count, _) in others:
        if count != rows:
            raise DataError(f"{first} has {rows} rows and {name} has {count}. Give both the same rows.")
    indexed = [(name, index) for name, (_, index) in parts.items() if index is not None]
    for name, index in indexed[1:]:
        first, reference = indexed[0]
        if not index.equals(reference):
            row = next((k for k, (a, b) in enumerate(zip(reference, index)) if str(a) != str(b)), None)
            if row is not None:
                raise DataError(
                    f"{first} and {name} have different pandas indexes: row {row} is {reference[row]} in one and "
                    f"{index[row]} in the other. Align them with {name}.loc[{first}.index], or pass "
                    f"{name}.to_numpy() to match rows by position."
                )


def read_weights(sample_weight: Any) -> tuple[Array, Any]:
    weights, index = read_vector(sample_weight, "sample_weight")
    if (weights < 0).any():
        row = int(np.argmax(weights < 0))
        raise DataError(f"sample_weight is negative in row {row} ({weights[row]:g}). Use 0 to leave a row out.")
    return weights, index


def _warn_if_among_columns(name: Any, y: Array, table: Table | None) -> None:
    if name is not None and table is not None and table.columns.labels:
        j = table.columns.position.get(str(name))
        if j is not None and np.array_equal(table.values[:, j], y):
            warnings.warn(
                f"The target {name!r} is also a column of X, so it predicts itself. Drop it from X.", stacklevel=5
            )


@dataclass(frozen=True)
class Rows:
    """Checked rows in memory. `table` is None for the identity; `targets` is targets × rows."""

    table: Table | None
    targets: Array
    weights: Array | None
    target_names: Columns | None = None

    @staticmethod
    def read(X: Any, y: Any, sample_weight: Any, *, many: bool = False, wanted: Columns | None = None) -> Rows:
        if y is None:
            raise DataError("y is missing: pass the response as the second argument.")
        table = None if X is None else read_table(X, wanted=wanted)
        parts = {} if table is None else {"X": (table.values.shape[0], table.index)}
        names = weights = None
        if many:
            responses = read_table(y.toarray() if sparse.issparse(y) else y, "Y")
            targets, index, names = responses.values.T, responses.index, responses.columns
            if not len(targets):
                raise DataError("Y has no columns; give it one for each target.")
            ones, halves = np.ones(targets.shape[1]), even_spans(len(targets), max(len(targets) // 2, 1000))
            with np.errstate(all="ignore"), serial_blas():
                if not all(shared_out(lambda part: np.isfinite(targets[part] @ ones).all(), halves)):
                    require_finite(responses, "Y")
        else:
            vector, index = read_vector(y, "y")
            targets = vector[None]
            _warn_if_among_columns(getattr(y, "name", None), vector, table)
        parts["Y" if many else "y"] = (targets.shape[1], index)
        if sample_weight is not None:
            weights, index = read_weights(sample_weight)
            parts["sample_weight"] = (len(weights), index)
        require_aligned(parts)
        return Rows(table, targets, weights, names)

    @property
    def count(self) -> int:
        return self.targets.shape[1]

    def take(self, rows: Array) -> Rows:
        """Some of the rows. Under the identity the others stay, with no weight."""
        if self.table is None:
            counts = np.bincount(rows, minlength=self.count).astype(np.float64)
            return Rows(None, self.targets, counts if self.weights is None else counts * self.weights)
        values = self.table.values
        if sparse.issparse(values):
            values = values.tocsr()[rows]
        else:
            values = values.T.take(rows, axis=1).T if values.flags.f_contiguous else values[rows]
        table = Table(values, self.table.columns, self.table.precision)
        return Rows(table, self.targets[:, rows], None if self.weights is None else self.weights[rows])
