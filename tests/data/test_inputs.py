import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import cvxreg as cr
from cvxreg import w

r = np.random.default_rng(3)
X = r.integers(0, 9, (40, 4)).astype(float)
Y = np.round(X @ [1, -2, 0.5, 0] + r.normal(size=40)) + 20
FRAME = pd.DataFrame(X, columns=["age", "bmi", "dose", "site"])
EXACT = np.linalg.lstsq(np.column_stack([X, np.ones(40)]), Y, rcond=None)[0]


def read_only(values):
    values = values.copy()
    values.flags.writeable = False
    return values


FORMS = {
    "fortran": np.asfortranarray(X),
    "strided": np.repeat(X, 2, axis=1)[:, ::2],
    "reversed": X[::-1, ::-1].copy()[::-1, ::-1],
    "read-only": read_only(X),
    "list": X.tolist(),
    "masked": np.ma.masked_array(X),
    **{str(dtype): X.astype(dtype) for dtype in ("f2", "f4", ">f8", "u1", "i8", "O", "g")},
    **{form: sparse.coo_matrix(X).asformat(form) for form in ("csr", "csc", "coo", "lil", "dok")},
    "sparse ints": sparse.csr_array(X.astype(np.int8)),
    "pandas": FRAME,
    "pandas mixed": FRAME.astype({"age": "int16", "bmi": "float32", "dose": object}),
    "pandas nullable": FRAME.astype(
        {"age": "Int64", "bmi": "Float32", "dose": "double[pyarrow]", "site": pd.SparseDtype(float, 0)}
    ),
    "polars": pl.from_pandas(FRAME).cast({"age": pl.UInt8, "bmi": pl.Float32, "dose": pl.Decimal(10, 2)}),
    "arrow": pa.table(FRAME),
    "record batch": pa.RecordBatch.from_pandas(FRAME),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_of_x_gives_the_same_answer(form):
    fit = cr.Model().fit(FORMS[form], Y)
    assert fit.coef.dtype == np.float64
    assert_allclose([*fit.coef, fit.intercept], EXACT, rtol=1e-11)
    assert_allclose(fit.predict(FORMS[form]), X @ EXACT[:4] + EXACT[4], rtol=1e-11)


@pytest.mark.parametrize(
    "y",
    [
        Y.tolist(),
        Y[:, None],
        Y.astype("u1"),
        pd.Series(Y, dtype="Int32"),
        pd.DataFrame(Y),
        pl.Series(Y),
        pa.chunked_array([Y]),
    ],
    ids=type,
)
def test_every_form_of_y(y):
    assert_allclose(cr.Model().fit(X, y).coef, EXACT[:4], rtol=1e-11)


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("dtype", ["f8", "f4", "i4"])
@pytest.mark.parametrize("shape", [(30_000, 12), (700, 300)])
@pytest.mark.parametrize("offset", [0, 10**6])
def test_data_of_many_blocks(order, dtype, shape, offset):
    r = np.random.default_rng(0)
    small, weights = r.integers(-50, 50, shape), r.integers(0, 3, shape[0])
    small[:, 1] = 3
    y, root = small.sum(axis=1) + r.normal(size=shape[0]), np.sqrt(weights)[:, None]
    centred = np.column_stack([small, y]) - np.average(np.column_stack([small, y]), axis=0, weights=weights)
    exact = np.linalg.lstsq(root * centred[:, :-1], root[:, 0] * centred[:, -1], rcond=1e-10)[0]
    data = np.array(small + offset, dtype=dtype, order=order)
    for model in (cr.Model(), cr.Model(constraints=w >= -5)):
        assert_allclose(model.fit(data, y, sample_weight=weights).coef, exact, atol=1e-9)


def test_the_callers_data_is_untouched():
    duplicated = sparse.csc_matrix(([1.0, 2, 3, 4], [2, 0, 0, 1], [0, 3, 4]), shape=(3, 2))
    x, y, weights = X.copy(), Y.copy(), np.ones(40)
    model = cr.Model(cr.squared() + cr.l1(w.standardized()))
    model.fit(x, y, sample_weight=weights), model.fit(duplicated, [1, 2, 4])
    (
        assert_array_equal(x, X),
        assert_array_equal(y, Y),
        assert_array_equal(weights, 1),
        assert_array_equal(duplicated.data, [1, 2, 3, 4]),
    )
    assert x.flags.writeable


def spoiled(value, data=FRAME):
    data = data.copy()
    data.iloc[7, 1] = value
    return data


@pytest.mark.parametrize(
    ("x", "y", "weights", "says"),
    [
        (spoiled(np.nan), Y, None, r"'bmi' of X has a missing value \(NaN\) in row 7"),
        (spoiled(-np.inf).to_numpy(), Y, None, "Column 1 of X has an infinite value .* row 7"),
        (sparse.csr_array(spoiled(np.nan).to_numpy()), Y, None, "Column 1 .* row 7"),
        (spoiled(pd.NA, FRAME.astype("Int64")), Y, None, "'bmi' .* row 7"),
        (pl.from_pandas(spoiled(np.nan)), Y, None, "'bmi' .* row 7"),
        (spoiled(np.nan), Y, np.arange(40) != 7, "row 7"),
        (np.ma.masked_equal(spoiled(-1).to_numpy(), -1), Y, None, "row 7"),
        (spoiled(1e200), Y, None, "'bmi'.*units"),
        (FRAME * [1, 1e-200, 1, 1], Y, None, "'bmi'.*units"),
        (FRAME.assign(site="north"), Y, None, "'site' holds text"),
        (FRAME.astype({"site": "category"}), Y, None, "'site' is categorical"),
        (FRAME.assign(site=pd.Timestamp("2020-01-01")), Y, None, "'site' holds datetime"),
        (pl.from_pandas(FRAME).with_columns(site=pl.lit("a")), Y, None, "'site' holds String"),
        (pl.from_pandas(FRAME).lazy(), Y, None, "collect"),
        (X * 1j, Y, None, "complex"),
        (FRAME.set_axis(["a", "b", "a", "c"], axis=1), Y, None, "more than one column called 'a'"),
        (X[:, 0], Y, None, "reshape"),
        ([[1, 2], [3]], [1, 2], None, "differ in length"),
        (X, Y[:-1], None, "40 rows and y has 39"),
        (FRAME, pd.Series(Y)[::-1], None, "different pandas indexes"),
        (FRAME, "age", None, "not a name"),
        (X, np.where(np.arange(40) == 3, np.nan, Y), None, "y has a missing value .* row 3"),
        (X, X, None, "fit_many"),
        (X, None, None, "y is missing"),
        (X[:0], Y[:0], None, "no rows"),
        (X[:, :0], Y, None, "no columns"),
        (X, Y, np.arange(40) - 1, "negative in row 0"),
        (X, Y, np.zeros(40), "zero in every row"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_data_is_named(x, y, weights, says):
    with pytest.raises(cr.DataError, match=says):
        cr.Model().fit(x, y, sample_weight=weights)


@pytest.mark.parametrize("form", [pd.DataFrame, pl.from_pandas, pa.table])
def test_predict_matches_columns_by_name(form):
    fit = cr.Model().fit(FRAME, Y)
    assert_allclose(fit.predict(form(FRAME.iloc[:, ::-1].assign(note="x"))), X @ EXACT[:4] + EXACT[4])
    with pytest.raises(cr.DataError, match=r"no column 'bmi'\. Did you mean 'BMI'"):
        fit.predict(form(FRAME.rename(columns={"bmi": "BMI"})))
    with pytest.raises(cr.DataError, match="row 7"):
        fit.predict(form(spoiled(np.nan)))


def peak_bytes(work):
    work()  # compiles and imports
    tracemalloc.start()
    try:
        work()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(
    "model", [cr.Model(), cr.Model(cr.squared() + 0.01 * cr.l1(w), w.sum() == 1), cr.Model(cr.huber(1))], ids=range(3)
)
def test_tall_data_is_not_copied(model):
    tall = np.random.default_rng(0).normal(100, 1, size=(100_000, 50))
    y = tall[:, 0] + np.sin(np.arange(100_000))
    assert peak_bytes(lambda: model.fit(tall, y)) < tall.nbytes / 2


@pytest.mark.parametrize("penalty", [3e-4 * cr.l1(w), 1e-3 * cr.ridge(w)], ids=str)
def test_sparse_data_is_not_made_dense(penalty):
    r = np.random.default_rng(0)
    wide = sparse.csr_array(
        (r.normal(size=100_000), (r.integers(10_000, size=100_000), r.integers(20_000, size=100_000))),
        shape=(10_000, 20_000),
    )
    y = wide[:, :50].sum(axis=1) + 0.1 * r.normal(size=10_000)
    assert peak_bytes(lambda: cr.Model(cr.squared() + penalty).fit(wide, y)) < 10_000 * 20_000 * 8 / 20


def test_work_beyond_memory_is_refused_before_it_starts():
    huge = sparse.eye_array(400_000, format="csc")
    with pytest.raises(cr.DataError, match="GB"):
        cr.Model(constraints=w >= -1e9).fit(huge, np.arange(400_000.0), engine="active_set")
