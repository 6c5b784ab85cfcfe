"""The native engines at sizes that reach their working sets, against formulas and peers."""

import os
import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import cvxpy as cp
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, sparse
from sklearn import linear_model as sk

import cvxreg as cr
from cvxreg import w
from tests.support.peers import by_clarabel, data


@pytest.mark.parametrize("form", [np.asarray, sparse.csc_array])
@pytest.mark.parametrize("shape", [(60, 10), (20, 50)])
@pytest.mark.parametrize("intercept", [True, False])
def test_least_squares_and_ridge_are_the_textbook_formulas(form, shape, intercept):
    X, y = data(*shape)
    X[:, 1], X[:, 2] = 1e3 * X[:, 0], 0.0
    Xc, yc = (X - X.mean(axis=0), y - y.mean()) if intercept else (X, y)
    assert_allclose(cr.Model(intercept=intercept).fit(form(X), y).coef, np.linalg.pinv(Xc, 1e-12) @ yc, atol=1e-9)
    model = cr.Model(cr.squared(reduction="sum") + cr.Param("a") * cr.ridge(w), intercept=intercept)
    grid = np.geomspace(1e3, 1, 10)
    expected = [np.linalg.solve(Xc.T @ Xc + a * np.eye(shape[1]), Xc.T @ yc) for a in grid]
    assert_allclose(model.path(form(X), y, grid).coef, expected, atol=1e-7)


@pytest.mark.parametrize("strength", [0, 0.3])
def test_wide_data_under_equalities(strength):
    X, y = data(20, 50)
    rows, v = np.array([np.ones(50), np.arange(50) % 2]), cp.Variable(50)
    residual = y - y.mean() - (X - X.mean(axis=0)) @ v
    objective, rules = (cp.sum_squares(residual) / 20, []) if strength else (0, [residual == 0])
    cp.Problem(cp.Minimize(objective + (strength or 1) * cp.sum_squares(v)), [rows @ v == [1, 2], *rules]).solve(
        solver=cp.CLARABEL
    )
    fit = cr.Model(cr.squared() + strength * cr.ridge(w), rows @ w == [1, 2]).fit(X, y, engine="lapack")
    assert_allclose(fit.coef, v.value, atol=1e-7)


def test_least_norm_across_scales():
    X, y = data(50, 8)
    X = X * [1e9, 1, 1e-6, 1, 1, 1, 1, 1]
    alone = cr.Model().fit(X, y).coef
    shared = cr.Model().fit(np.column_stack([X, 2 * X[:, 0]]), y).coef
    assert_allclose(shared, [alone[0] / 5, *alone[1:], 2 * alone[0] / 5], rtol=1e-9)


def test_large_sparse_least_squares_with_dependent_dummies():
    r = np.random.default_rng(0)
    level = r.permutation(np.arange(30_000) % 7000)
    y = r.normal(size=7000)[level] + r.normal(size=30_000)
    means = np.bincount(level, y) / np.bincount(level)
    fit = cr.Model().fit(sparse.csr_array((np.ones(30_000), (np.arange(30_000), level))), y)
    assert_allclose(fit.coef, means - means.mean(), atol=1e-9)


@pytest.mark.parametrize("engine", ["active_set", "descent"])
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("shape", [(80, 600), (900, 300)])
def test_elastic_net_paths(engine, form, shape):
    X, y = data(*shape)
    X, y, grid = X - X.mean(axis=0), y - y.mean(), np.geomspace(2, 0.03, 30)
    lam = cr.Param("lam")
    for ratio in (1.0, 0.7):
        model = cr.Model(cr.squared() + lam * (ratio * cr.l1(w) + (1 - ratio) * cr.ridge(w)))
        expected = sk.enet_path(X, y, l1_ratio=ratio, alphas=grid, tol=1e-13, max_iter=10**5)[1].T
        coef = model.path(form(X), y, grid, engine=engine).coef
        assert_allclose(coef, expected, atol=1e-8)
        assert ((coef == 0) == (expected == 0)).all()


def test_non_negative_least_squares():
    X, y = data(700, 400)
    assert_allclose(cr.Model(constraints=w >= 0, intercept=False).fit(X, y).coef, optimize.nnls(X, y)[0], atol=1e-10)


PREVIOUS = np.random.default_rng(5).dirichlet(np.ones(260))
WIDE_MODELS = {
    "capped simplex": (0, [cr.simplex(w), w <= 0.01]),
    "sectors": (0.05 * cr.l1(w), [w.sum(by=np.arange(260) % 7) == 0.1]),
    "turnover": (0, [cr.simplex(w), cr.l1(w - PREVIOUS) <= 0.3]),
    "two kinks": (0.05 * cr.l1(w) + 0.03 * cr.l1(w - PREVIOUS), []),
    "two budgets": (0, [cr.l1(w) <= 2, cr.l1(w.diff()) <= 2]),
    "fused": (0.05 * cr.l1(w) + 0.1 * cr.l1(w.diff()), []),
    "smooth and sparse": (0.05 * cr.l1(w) + cr.ridge(w.diff()), [w.intercept <= 1]),
    "monotone": (0, [w.diff() <= 0, w >= 0]),
    "sparse groups": (0.05 * cr.l1(w) + 0.05 * cr.group_l2(w.standardized(), by=np.arange(260) % 50), [w[:30] >= 0]),
    "zero-sum groups": (0.1 * cr.group_l2(w, by=np.arange(260) // 4), [w.sum() == 0]),
}


@pytest.mark.filterwarnings("ignore:Solution may be inaccurate")
@pytest.mark.parametrize("name", WIDE_MODELS)
@pytest.mark.parametrize("loss", [cr.squared(), cr.huber(1), cr.quantile(0.6)], ids=str)
def test_wide_constrained_models(name, loss):
    (X, y), model = data(60, 260), cr.Model(loss + WIDE_MODELS[name][0], WIDE_MODELS[name][1])
    fit = model.fit(X, y)
    assert fit.objective == pytest.approx(best := by_clarabel(model, X, y), rel=1e-7)
    account = model.explain(X, y)
    assert f"engine      {fit.engine}" in account or f"fallbacks   {fit.engine}" in account
    pivoting = {"squared": "active_set", "huber": "newton", "quantile": "quantile"}[model.loss.kind]
    for engine in "interior", "conic" if "groups" in name else pivoting:
        assert model.fit(X, y, engine=engine).objective == pytest.approx(best, rel=1e-7)


def test_the_conic_engine_on_many_columns():
    (X, y), model = (data(40, 900), cr.Model(cr.squared() + 0.2 * cr.group_l2(w, by=np.arange(900) // 3), w.sum() == 0))
    assert model.fit(X, y, engine="conic").objective == pytest.approx(by_clarabel(model, X, y), rel=1e-7)


@pytest.mark.parametrize("ties", [False, True])
@pytest.mark.parametrize("level", [0.05, 0.5])
def test_tall_quantile_regression(ties, level):
    X, y = data(4000, 8)
    X, y = (np.round(X), np.round(y)) if ties else (X, y)
    design = np.column_stack([X, np.ones(4000)])
    dual = optimize.linprog(-y, A_eq=design.T, b_eq=np.zeros(9), bounds=(level - 1, level))
    assert cr.Model(cr.quantile(level, reduction="sum")).fit(X, y, engine="quantile").objective == pytest.approx(
        -dual.fun, rel=1e-9
    )


@pytest.mark.parametrize("loss", [cr.huber(1), cr.quantile(0.5)], ids=str)
def test_a_huge_outlier_changes_nothing_and_hides_nothing(xy, loss):
    (X, y), model = xy, cr.Model(loss + 0.01 * cr.l1(w))
    mild, huge = np.append(y[1:], 1e2), np.append(y[1:], 1e13)
    X = np.roll(X, -1, axis=0)
    fit = model.fit(X, huge)
    assert_allclose(fit.coef, model.fit(X, mild).coef, atol=1e-8)
    assert model.verify(X, huge, fit.coef, fit.intercept).optimal
    assert not model.verify(X, huge, 0.8 * fit.coef, fit.intercept).optimal


@pytest.mark.parametrize(
    "model", [cr.Model(constraints=w >= -1e9), cr.Model(cr.squared() + 1e-13 * cr.l1(w))], ids=["bounds", "lasso"]
)
def test_an_ill_conditioned_polynomial(model):
    x = np.linspace(1, 2, 60)
    X, y = x[:, None] ** np.arange(1, 9), np.sin(6 * x) + 0.01 * np.cos(90 * x)
    best = np.polynomial.Chebyshev.fit(x, y, 8)(x)
    assert_allclose(model.fit(X, y).predict(X), best, atol=1e-3 if model.objective.penalties else 1e-7)


def test_isotonic_on_200_000_points():
    r = np.random.default_rng(0)
    y, weights = np.log1p(np.arange(200_000)) + r.normal(size=200_000), r.random(200_000) + 0.1
    fit = cr.Model(constraints=w.diff() >= 0).fit(None, y, sample_weight=weights)
    assert_allclose(fit.coef, optimize.isotonic_regression(y, weights=weights).x, atol=1e-10)
    short = cr.Model(constraints=w.diff() >= 0).fit(None, y[:5000], sample_weight=weights[:5000], engine="banded")
    assert_allclose(short.coef, optimize.isotonic_regression(y[:5000], weights=weights[:5000]).x, atol=1e-10)


SERIES_MODELS = {
    "steps": (0.01 * cr.l1(w.diff()), []),
    "trend": (0.1 * cr.l1(w.diff(2)), []),
    "curves": (cr.l1(w.diff(3)), [w >= -1]),
    "spline": (10 * cr.ridge(w.diff(2)), []),
    "monotone": (0, [w.diff() <= 0]),
    "concave": (0, [w.diff(2) <= 0, w[0] == 0]),
    "budget": (0, [cr.l1(w.diff()) <= 4]),
    "trend budget": (0, [cr.l1(w.diff(2)) + 0.001 * cr.l1(w) <= 1, w <= 1.5]),
    "slack budget": (0.01 * cr.l1(w.diff()), [cr.l1(w.diff()) <= 1e4]),
    "slope limit": (0, [2 * cr.linf(w.diff()) <= 0.02]),
    "steepest slope": (3 * cr.linf(w.diff()), [w <= 1.5]),
    "steps in groups": (0.01 * cr.group_l2(w.diff(), by=np.arange(699) // 4), []),
    "two budgets": (0, [cr.l1(w.diff()) <= 6, cr.norm2(w.diff(2)) <= 0.02]),
    "fixed mean": (0.1 * cr.l1(w.diff(2)), [w.sum() == 0]),
}


@pytest.mark.filterwarnings("ignore:Solution may be inaccurate")
@pytest.mark.parametrize("name", SERIES_MODELS)
@pytest.mark.parametrize("loss", [cr.squared(), cr.huber(0.3), cr.quantile(0.8)], ids=str)
@pytest.mark.parametrize("gaps", [False, True])
def test_series(name, loss, gaps):
    r = np.random.default_rng(1)
    y, weights = (2 * np.sin(np.arange(700) / 120) + r.normal(size=700), r.integers(0, 3, 700) if gaps else None)
    model = cr.Model(loss + SERIES_MODELS[name][0], SERIES_MODELS[name][1])
    fit = model.fit(None, y, sample_weight=weights)
    assert fit.objective == pytest.approx(by_clarabel(model, None, y, sample_weight=weights), rel=1e-6)
    assert fit.engine in ("banded", "isotonic", "lapack")
    if name == "steps" and loss == cr.squared():
        steps = np.abs(np.diff(fit.coef))
        assert (steps == 0).sum() > 600
        assert gaps or not ((steps > 0) & (steps < 1e-9)).any()


SLOW = cr.Model(cr.squared() + 1e-3 * cr.l1(w.diff()), w.sum() == 0)


@pytest.mark.parametrize("engine", ["auto", "osqp", "clarabel", "conic"])
def test_time_limit(engine):
    with pytest.raises(cr.NotCertifiedError, match="time limit") as caught:
        SLOW.fit(*data(500, 900), engine=engine, time_limit=0.01)
    assert not caught.value.fit.certificate.optimal


@pytest.mark.skipif(os.name == "nt", reason="needs POSIX signals")
def test_ctrl_c_stops_the_kernel():
    SLOW.fit(*data(20, 10))
    X, y = data(1500, 2500)
    before, timer = set(threading.enumerate()), threading.Timer(1.0, os.kill, (os.getpid(), signal.SIGINT))
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            timer.start()
            SLOW.fit(X, y)
    finally:
        timer.cancel()
        signal.signal(signal.SIGINT, previous)
    for thread in (thread for thread in set(threading.enumerate()) - before if "pool" not in thread.name):
        thread.join(10)
        assert not thread.is_alive()


def test_one_model_in_many_threads():
    model, sets = (cr.Model(cr.squared() + 0.1 * cr.l1(w), w.sum() == 1), [data(50, 10, seed) for seed in range(12)])
    with ThreadPoolExecutor(4) as pool:
        fits = list(pool.map(lambda k: model.fit(*sets[k], engine=["auto", "osqp"][k % 2]), range(12)))
    assert_allclose([fit.coef for fit in fits], [model.fit(*pair).coef for pair in sets], atol=1e-11)


def test_wide_huber_interpolates():
    X, y = data(30, 2000)
    assert_allclose(cr.Model(cr.huber(0.1)).fit(X, y, engine="newton").predict(X), y, atol=1e-10)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("loss", [cr.squared(), cr.huber(0.01), cr.quantile(0.3)], ids=str)
def test_full_sets_of_dummies(form, loss):
    r = np.random.default_rng(0)
    X = np.hstack([np.eye(k)[r.integers(k, size=20_000)] for k in (5, 7)] + [r.normal(size=(20_000, 2))])
    y, model = X @ r.normal(size=14) + r.standard_t(3, 20_000), cr.Model(loss, w[-1] >= 0)
    fit, reduced = model.fit(form(X), y), model.fit(np.delete(X, [0, 5], axis=1), y)
    assert fit.objective == pytest.approx(reduced.objective, rel=1e-11)
    assert fit.engine == reduced.engine
    assert np.abs(fit.coef).max() < 100


def test_a_long_series_under_a_sum_and_a_smooth_total_stays_sparse():
    """A full row must not be squared into a dense matrix of the points."""
    y = np.cumsum(np.random.default_rng(0).normal(size=60_000))
    fit = cr.Model(cr.squared(reduction="sum") + 1e-3 * cr.ridge(w.sum() - 5)).fit(None, y)
    assert_allclose(fit.coef, y - 1e-3 * (y.sum() - 5) / (1 + 60), atol=1e-8)
