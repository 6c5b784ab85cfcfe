import pickle

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.model_selection import KFold

import cvxreg as cr
from cvxreg import w

MODELS = [
    cr.Model(),
    cr.Model(intercept=False),
    cr.Model(
        cr.squared(reduction="sum") + 3 * cr.ridge(w.standardized()) + cr.l1(w), [w.sum() <= 1, w.intercept >= -40]
    ),
    cr.Model(cr.squared() + 0.1 * cr.ridge(w), cr.norm2(w) <= 1),
]


@given(st.integers(0, 2**31), st.sampled_from(MODELS), st.lists(st.integers(0, 80), max_size=12))
def test_any_batching_gives_the_in_memory_answer(seed, model, cuts):
    r = np.random.default_rng(seed)
    X = r.integers(-20, 20, (80, 6)) + r.integers(0, 100, 6).astype(float)
    X[:, 4], X[:, 5] = X[:, 0] + X[:, 1], 0.1
    y, weights = X[:, :3].sum(axis=1) + r.normal(size=80), r.integers(0, 3, 80)
    batches = zip(*(np.split(part, sorted(cuts)) for part in (X, y, weights)))
    streamed = model.fit(pickle.loads(pickle.dumps(cr.Moments.from_batches(batches))))
    held = model.fit(X, y, sample_weight=weights)
    assert_allclose(streamed.coef, held.coef, rtol=1e-7, atol=1e-8)
    assert streamed.objective == pytest.approx(held.objective, rel=1e-9)
    assert "summary" in streamed.certificate.summary()


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("mix", [0.5, 1e-6])
def test_large_batches_whether_well_conditioned_or_not(form, mix):
    r = np.random.default_rng(0)
    X = r.normal(size=(20_000, 1)) + mix * r.normal(size=(20_000, 20))
    y = X.sum(axis=1) + mix * r.normal(size=20_000)
    exact = np.linalg.lstsq(X - X.mean(axis=0), y - y.mean(), rcond=None)[0]
    assert_allclose(
        cr.Model().fit(cr.Moments.of(form(X[:9000]), y[:9000]) + cr.Moments.of(form(X[9000:]), y[9000:])).coef,
        exact,
        rtol=1e-7,
    )


def test_batches_are_matched_by_name(diabetes):
    X, y = diabetes
    moments = cr.Moments.from_batches(
        [(X[:100], y[:100]), (X[:0], y[:0]), (pa.RecordBatch.from_pandas(X.iloc[100:, ::-1]), pa.array(y[100:]))]
    )
    model = cr.Model(constraints=w["sex"] >= 0)
    assert model.fit(moments).named == pytest.approx(model.fit(X, y).named, rel=1e-9)
    assert model.verify(moments, coef=model.fit(X, y).named).optimal
    assert moments.rows == 442


def test_online_refits(xy):
    (X, y), model = xy, cr.Model(cr.squared() + 0.1 * cr.l1(w), w.sum() == 1)
    moments, fit = cr.Moments.of(X[:10], y[:10]), None
    for end in range(20, 101, 10):
        moments += cr.Moments.of(X[end - 10 : end], y[end - 10 : end])
        fit = model.fit(moments, start=fit)
        assert_allclose(fit.coef, model.fit(X[:end], y[:end]).coef, atol=1e-11)


def test_paths_and_cv_on_summaries(xy):
    (X, y), model, folds = xy, cr.Model(cr.squared() + cr.Param("lam") * cr.l1(w.standardized())), KFold(4)
    summaries = [cr.Moments.of(X[test], y[test]) for _, test in folds.split(X)]
    streamed, held = model.cv(summaries), model.cv(X, y, cv=folds)
    assert_allclose(streamed.scores, held.scores, rtol=1e-9)
    assert_allclose(model.path(sum(summaries)).coef, held.path.coef, atol=1e-10)


@pytest.mark.parametrize(
    ("bad", "says"),
    [
        (lambda X: X.assign(bmi=np.nan), "Batch 1: Column 'bmi'"),
        (lambda X: X.rename(columns={"bp": "BP"}), "Batch 1: X has no column 'bp'"),
        (lambda X: X.assign(new=1.0), "Batch 1: X has a column 'new'"),
    ],
)
def test_a_bad_batch_is_named_and_changes_nothing(diabetes, bad, says):
    X, y = diabetes
    moments = cr.Moments.of(X, y)
    before = moments.triangle.copy()
    with pytest.raises(cr.DataError, match=says):
        cr.Moments.from_batches([(X, y), (bad(X), y)])
    with pytest.raises(cr.DataError):
        moments += cr.Moments.of(bad(X), y)
    assert (moments.triangle == before).all()


def test_refusals(xy):
    with pytest.raises(cr.DataError, match="10,000 columns"):
        cr.Moments.of(sparse.eye_array(3, 50_000), [1, 2, 3])
    with pytest.raises(cr.ModelError, match="rows themselves"):
        cr.Model(cr.huber(1)).fit(cr.Moments.of(*xy))
    with pytest.raises(cr.DataError, match="no rows"):
        cr.Model().fit(cr.Moments.of(pd.DataFrame({"a": []}), []))
