"""Whole jobs on real data, each in a few lines of the public interface."""

import cvxpy as cp
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, sparse
from sklearn.linear_model import Lasso, lasso_path

import cvxreg as cr
from cvxreg import w
from tests.support import shared

lam = cr.Param("lam")
TIGHT = {"solver": cp.CLARABEL, "tol_gap_abs": 1e-11, "tol_gap_rel": 1e-11}


def test_synthetic_control_with_placebos():
    sales = shared.table("synth/prop99_cigsale_wide.csv").set_index("year")
    model, before, ratios = cr.Model(constraints=cr.simplex(w), intercept=False), sales.loc[:1988], {}
    for state in sales:
        fit = model.fit(before.drop(columns=list({state, "California"})), before[state])
        gaps = (sales[state] - fit.predict(sales)) ** 2
        ratios[state] = gaps.loc[1989:].mean() / gaps.loc[:1988].mean()
    weights = shared.document("references/quadprog_prop99.json")
    gaps = (sales["California"] - sales[weights["features"]] @ weights["exact"]["coef"]) ** 2
    assert ratios["California"] == pytest.approx(gaps.loc[1989:].mean() / gaps.loc[:1988].mean())
    assert "California" in sorted(ratios, key=ratios.get)[-4:]


def test_zero_sum_lasso_with_unpenalised_covariates():
    data = shared.table("compositional/combo.csv")
    X, y = np.log(data.filter(like="OTU") + 0.5).join(data[["calorie", "fat"]]), data["bmi"]
    taxa = w.drop(["calorie", "fat"])
    best = cr.Model(cr.squared() + lam * cr.l1(taxa), taxa.sum() == 0).cv(X, y)
    v, b = cp.Variable(89), cp.Variable()
    by_hand = cp.Problem(
        cp.Minimize(cp.sum_squares(y.values - X.values @ v - b) / 192 + best.params["lam"] * cp.norm1(v[:87])),
        [cp.sum(v[:87]) == 0],
    )
    assert best.best.objective == pytest.approx(by_hand.solve(**TIGHT), rel=1e-8)
    assert not best.path.coef[0, :87].any()
    assert best.path.coef[1, :87].any()


def test_index_tracking():
    data = shared.table("finance/sp500_2010_returns.csv.gz")
    X, y = data.drop(columns=["date", "SP500"]), data["SP500"]
    sector, held = {name: k % 10 for k, name in enumerate(X)}, np.full(386, 1 / 386)  # the file has no sectors
    limits = {
        "long only": cr.simplex(w),
        "position": w <= 0.02,
        "sector": w.sum(by=sector) <= 0.105,
        "turnover": cr.l1(w - held) <= 0.4,
    }
    fit = cr.Model(constraints=limits, intercept=False).fit(X, y)
    v = cp.Variable(386) / 386
    rules = [
        v >= 0,
        cp.sum(v) == 1,
        v <= 0.02,
        cp.norm1(v - held) <= 0.4,
        *(cp.sum(v[k::10]) <= 0.105 for k in range(10)),
    ]
    assert fit.objective * 504e6 == pytest.approx(
        cp.Problem(cp.Minimize(cp.sum_squares(1e3 * (y.values - X.values @ v))), rules).solve(**TIGHT), rel=1e-7
    )
    assert fit.constraints["turnover"].active


def test_a_wide_lasso_path():
    data = shared.table("wide/riboflavin.csv.gz")
    X, y = data.drop(columns="y"), data["y"]
    path = cr.Model(cr.squared() + lam * cr.l1(w)).path(X, y)
    expected = lasso_path(
        (X - X.mean()).values, (y - y.mean()).values, alphas=path.params["lam"][::9], tol=1e-11, max_iter=10**5
    )[1].T
    assert_allclose(path.coef[::9], expected, atol=1e-6)


def test_a_sparse_text_lasso():
    file = shared.path("sparse/fine_foods_bow.npz")
    X, y = sparse.load_npz(file), np.load(file)["y"]
    fit = cr.Model(cr.squared() + 1e-3 * cr.l1(w)).fit(X, y)
    assert_allclose(
        fit.predict(X), Lasso(1e-3, tol=1e-12, max_iter=10**5).fit(X.astype(float), y).predict(X), atol=1e-7
    )


def test_sparse_least_squares():
    file = shared.path("sparse/knex.npz")
    X, y = sparse.load_npz(file), np.load(file)["y"]
    assert_allclose(
        cr.Model(intercept=False).fit(X, y).coef, np.linalg.lstsq(X.toarray(), y, rcond=None)[0], rtol=1e-8, atol=1e-8
    )


def test_a_trend_filter_and_a_monotone_fit():
    y = shared.table("series/global_temperature.csv")["temp_anomaly"]
    trend = cr.Model(cr.squared() + lam * cr.l1(w.diff(2))).cv(None, y, rule="1se")
    v = cp.Variable(len(y))
    cp.Problem(
        cp.Minimize(cp.sum_squares(y.values - v) / (2 * len(y)) + trend.params["lam"] * cp.norm1(cp.diff(v, 2)))
    ).solve(**TIGHT)
    assert_allclose(trend.best.coef, v.value, atol=1e-5)
    assert_allclose(
        cr.Model(constraints=w.diff() >= 0).fit(None, y, engine="active_set").coef,
        optimize.isotonic_regression(y).x,
        atol=1e-12,
    )


def test_ten_thousand_deconvolutions():
    r = np.random.default_rng(0)
    signatures, shares = r.gamma(2, size=(200, 12)), r.dirichlet(np.full(12, 0.3), 10_000)
    samples = signatures @ shares.T + 0.1 * r.normal(size=(200, 10_000))
    fits = cr.Model(constraints=cr.simplex(w), intercept=False).fit_many(signatures, samples)
    # On the simplex, a point is optimal exactly when no gradient entry is below their mean under its weights.
    gradients = (fits.coef @ signatures.T - samples.T) @ signatures
    assert_allclose((gradients * fits.coef).sum(axis=1), gradients.min(axis=1), atol=1e-9)
    assert_allclose(fits.coef.sum(axis=1), 1, atol=1e-14)
    assert fits.coef.min() == 0


def test_a_home_made_penalty_against_the_lasso():
    data = shared.table("classic/prostate.csv")
    X, y, grid = data.drop(columns=["lpsa", "train"]), data["lpsa"], np.geomspace(0.5, 1e-3, 8)
    penalties = [
        cr.l1(w.standardized()),
        cr.custom(cp.norm1, w.standardized()),
        cr.custom(lambda v: cp.sum(cp.huber(v, 0.05)) / 0.1, w.standardized()),
    ]
    lasso, imitation, rounded = (cr.Model(cr.squared() + lam * penalty).cv(X, y, grid) for penalty in penalties)
    assert_allclose(imitation.scores, lasso.scores, rtol=1e-5)
    assert rounded.mean.min() == pytest.approx(lasso.mean.min(), rel=0.05)
