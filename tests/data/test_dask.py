import os
import signal

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster
from numpy.testing import assert_allclose

import cvxreg as cr
from cvxreg import w

r = np.random.default_rng(0)
X = r.normal(size=(600, 5)) + [0, 1e6, 0, 3, 0]
Y, WEIGHTS = X[:, :3] @ [1, 2, -1] + r.standard_t(2, 600), r.integers(0, 3, 600)
FRAME = pd.DataFrame(X, columns=list("abcde")).assign(y=Y, s=WEIGHTS)
LASSO = cr.Model(cr.squared() + 0.1 * cr.l1(w), w.sum() <= 1.5)
HUBER = cr.Model(cr.huber(1) + 0.05 * cr.l1(w), w[2] >= -0.5)


def inputs(form):
    frame, array = dd.from_pandas(FRAME, npartitions=5), da.from_array(X, chunks=(170, 2))
    return {
        "arrays": lambda: (array, da.from_array(Y, chunks=77), da.from_array(WEIGHTS, chunks=170)),
        "empty chunks": lambda: (da.from_array(X, chunks=((0, 1, 599, 0), 5)), Y, WEIGHTS),
        "frames": lambda: (frame[list("abcde")], frame["y"], frame["s"]),
        "unknown lengths": lambda: (frame[list("abcde")].values, frame["y"].values, frame["s"].values),
        "frame and others": lambda: (
            frame[list("abcde")],
            da.from_array(Y, chunks=200),
            dd.from_pandas(FRAME["s"], npartitions=2),
        ),
    }[form]()


@pytest.mark.parametrize("model", [LASSO, HUBER], ids=["lasso", "huber"])
@pytest.mark.parametrize("form", ["arrays", "empty chunks", "frames", "unknown lengths", "frame and others"])
def test_any_chunking_gives_the_in_memory_answer(form, model):
    x, y, weights = inputs(form)
    assert_allclose(model.fit(x, y, sample_weight=weights).coef, model.fit(X, Y, sample_weight=WEIGHTS).coef, atol=1e-8)


@pytest.mark.parametrize("form", [lambda part: part, lambda part: part.values])
def test_parquet_files_that_dask_would_merge_differently_for_x_and_y(tmp_path, form):
    dd.from_pandas(FRAME, npartitions=12).to_parquet(tmp_path, write_index=False)
    frame = dd.read_parquet(tmp_path)
    frame = frame[frame["s"] > 0]
    expected = LASSO.fit(X[WEIGHTS > 0], Y[WEIGHTS > 0])
    for y in (form(frame["y"]), Y[WEIGHTS > 0]):
        fit = LASSO.fit(form(frame[list("abcde")]), y)
        assert_allclose(fit.coef, expected.coef, atol=1e-8)
    assert_allclose(fit.predict(frame[list("abcde")]).compute(), expected.predict(X[WEIGHTS > 0]))


def test_the_other_calls():
    x, y, _ = inputs("frames")
    model = cr.Model(cr.squared() + cr.Param("lam") * cr.l1(w))
    assert_allclose(model.cv(x, y).path.coef, model.path(X, Y).coef, atol=1e-8)
    assert HUBER.verify(x, y, HUBER.fit(X, Y).coef).optimal
    assert HUBER.verify(x, y, np.zeros(5)).status == "suboptimal"


@pytest.mark.parametrize("form", ["arrays", "frames"])
def test_predict_is_lazy(form):
    fit, x = LASSO.fit(FRAME[list("abcde")], Y), inputs(form)[0]
    with dask.config.set(scheduler=lambda *_, **__: pytest.fail("computed too early")):
        lazy = fit.predict(x)
    assert_allclose(lazy.compute(), X @ fit.coef + fit.intercept)


def test_refusals():
    x, y, _ = inputs("frames")
    with pytest.raises(cr.ModelError, match="cannot be distributed"):
        cr.Model(cr.quantile(0.5)).fit(x, y)
    with pytest.raises(cr.DataError, match="Chunk 2: Column 'c'"):
        LASSO.fit(dd.from_pandas(FRAME.assign(c=FRAME.c.mask(FRAME.index == 300)), npartitions=5)[list("abcde")], y)
    with pytest.raises(cr.ModelError, match="compute"):
        cr.Model(cr.huber(1) + cr.norm2(w)).fit(x, y)
    with pytest.raises(cr.DataError, match="600 rows and y has 599"):
        LASSO.fit(x, Y[1:])


def test_a_worker_is_killed_mid_fit(tmp_path):
    marker, parent = tmp_path / "killed", os.getpid()

    def die_once(block, block_info=None):
        if block_info[0]["chunk-location"][0] == 7 and os.getpid() != parent and not marker.exists():
            marker.touch()
            os.kill(os.getpid(), getattr(signal, "SIGKILL", signal.SIGTERM))
        return block

    x = da.from_array(X, chunks=(50, 5)).map_blocks(die_once, meta=np.empty((0, 0)))
    settings = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(processes=True, **settings) as cluster, Client(cluster):
        fits = [model.fit(x, da.from_array(Y, chunks=50)) for model in (LASSO, HUBER)]
    assert marker.exists()
    for fit in fits:
        assert_allclose(fit.coef, fit.model.fit(X, Y).coef, atol=1e-8)
