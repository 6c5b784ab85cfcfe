"""The routes that only some sizes take. Each makes a guess, so each is also given data that misleads it."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, sparse
from sklearn import linear_model as sk

import cvxreg as cr
from cvxreg import w
from cvxreg.data.dense import Dense
from cvxreg.engines.active_set import engine as active_set
from cvxreg.engines.active_set.polyhedral import Polyhedral
from cvxreg.engines.descent.rounds import Descent
from tests.support.peers import by_clarabel, data

LAM = cr.Param("lam")


@pytest.mark.parametrize(
    "case", ["sparse answer", "dense answer", "dense and collinear", "hidden column", "no weight in the sample"]
)
def test_a_very_tall_lasso(case):
    (X, y), weights, strength = data(64_000, 130), np.ones(64_000), 1e-4 if "dense" in case else 0.03
    if "dense" in case:
        y = y + X @ np.linspace(-1, 1, 130)
    if "collinear" in case:
        X[:, 1] = X[:, 0] + 0.03 * X[:, 1]
    if case == "hidden column":  # it is 0 in the rows that are sampled
        X[:, 100] = 30.0 * (np.arange(64_000) // 10 == 10)
        y += 5 * X[:, 100]
    if case == "no weight in the sample":
        weights = 1.0 * (np.arange(64_000) % 393 > 100)
    fit = cr.Model(cr.squared() + strength * cr.l1(w)).fit(X, y, sample_weight=weights, engine="active_set")
    expected = sk.Lasso(strength, tol=1e-15, precompute=True, max_iter=10**5).fit(X[weights > 0], y[weights > 0]).coef_
    assert_allclose(fit.coef, expected, atol=1e-10)
    assert ((fit.coef == 0) == (expected == 0)).all()
    assert fit.not_unique == ()


@pytest.mark.parametrize("rules", [[], [w >= 0], [w.sum() == 0]], ids=str)
def test_a_screened_path_meets_the_optimality_conditions(rules):
    X, y = data(110, 20_000)
    X[:, 9] = X[:, 0] * (1 + 1e-9)  # the two differ by less than single precision can tell
    X, y, grid = X - X.mean(axis=0), y - y.mean(), np.geomspace(1, 0.05, 40)
    coef = cr.Model(cr.squared() + LAM * cr.l1(w), rules).path(X, y, grid, engine="active_set").coef
    for strength, point in zip(grid, coef):
        pull, used = X.T @ (y - X @ point) / 110, point != 0
        if "sum" in str(rules):
            pull -= (
                np.mean(pull[used] - strength * np.sign(point[used])) if used.any() else np.ptp(pull) / 2 + pull.min()
            )
        assert_allclose(pull[used], strength * np.sign(point[used]), atol=1e-12)
        assert (pull if ">=" in str(rules) else np.abs(pull)).max() <= strength + 1e-12


def targets(X, count):
    """Noisy mixtures, then the degenerate ones: exact mixtures, single columns and zero."""
    r = np.random.default_rng(1)
    exact = X @ (r.dirichlet(np.ones(X.shape[1]), count) * (r.random((count, X.shape[1])) < 0.5)).T
    return np.column_stack([exact + r.normal(size=exact.shape), exact[:, :5], X[:, :3], np.zeros(len(X))])


@pytest.mark.parametrize("closeness", [0, 0.95, 0.999])
def test_many_non_negative_fits(closeness):
    X = data(60, 15)[0]
    X = (1 - closeness) * X + closeness * X[:, :1]
    Y = targets(X, 300)
    fits = cr.Model(constraints=w >= 0, intercept=False).fit_many(X, Y, engine="active_set")
    expected = np.array([optimize.nnls(X, y)[0] for y in Y.T])
    assert_allclose(fits.coef, expected, atol=1e-11 / (1 - closeness))
    assert ((fits.coef == 0) == (expected == 0))[:300].all()


@pytest.mark.parametrize(
    "model",
    [
        cr.Model(constraints=cr.simplex(w), intercept=False),
        cr.Model(cr.squared() + 0.1 * cr.ridge(w - 0.3), [cr.simplex(w), w <= 0.2]),
        cr.Model(cr.squared() + cr.ridge(w.diff()), [w.diff() >= 0, w[:3].sum().between(0.1, 0.2)]),
    ],
    ids=["simplex", "capped", "ordered"],
)
def test_many_constrained_fits_and_their_duals(model):
    X = data(60, 12)[0]
    Y = targets(X, 60)
    fits = model.fit_many(X, Y, engine="active_set")
    for k in (*range(0, 60, 10), 61, 66, 68):
        assert fits[k].objective == pytest.approx(by_clarabel(model, X, Y[:, k]), rel=1e-7, abs=1e-9)
        assert_allclose(fits[k].coef, model.fit(X, Y[:, k], engine="ecos").coef, atol=1e-11)
    if "simplex" in str(model):
        assert np.abs(fits.coef.sum(axis=1) - 1).max() < 2e-15


@pytest.mark.parametrize("engine", ["active_set", "descent"])
def test_dense_answers(engine):
    X = data(900, 330)[0]
    y = X @ np.linspace(-0.1, 1, 330) + np.random.default_rng(1).normal(size=900)
    fit = cr.Model(constraints=w >= 0, intercept=False).fit(X, y, engine=engine)
    assert_allclose(fit.coef, optimize.nnls(X, y)[0], atol=1e-10)
    fit = cr.Model(cr.squared() + 0.02 * cr.l1(w)).fit(X, y, engine=engine)
    assert_allclose(fit.coef, sk.Lasso(0.02, tol=1e-15, max_iter=10**5).fit(X, y).coef_, atol=1e-9)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("shape", [(50, 2100), (400, 70)])
@pytest.mark.parametrize("units", [1.0, 1e60])
def test_group_paths_on_collinear_groups(form, shape, units):
    (X, y), groups = data(*shape), np.arange(shape[1]) // 7
    X = X + 10 * X[:, ::7].repeat(7, axis=1)
    X[:, 1] = X[:, 2]
    weights, grid = np.arange(shape[0]) % 3, np.geomspace(20, 0.3, 45)
    model = cr.Model(cr.squared() + LAM * cr.group_l2(w, by=groups))
    path = model.path(form(X * units), y, grid * units, sample_weight=weights, engine="descent")
    for k in (5, 44):
        expected = by_clarabel(model.bind(lam=grid[k]), X, y, sample_weight=weights)
        assert path.objective[k] == pytest.approx(expected, rel=1e-7)


def test_descent_on_a_grid_that_jumps_about():
    (X, y), grid = data(80, 300), np.random.default_rng(0).permutation(np.geomspace(2, 0.05, 25))
    path = cr.Model(cr.squared() + LAM * cr.l1(w)).path(X, y, grid, engine="descent")
    expected = [sk.Lasso(strength, tol=1e-14, max_iter=10**5).fit(X, y).coef_ for strength in grid]
    assert_allclose(path.coef, expected, atol=1e-9)


def test_a_very_tall_lasso_still_reports_copied_columns():
    X, y = data(64_000, 130)
    X[:, 20] = X[:, 0]
    assert cr.Model(cr.squared() + 0.03 * cr.l1(w)).fit(X, y).not_unique == ("x0", "x20")


def test_a_loose_group_path_passes_on_the_cheap_bound(monkeypatch):
    """A near miss would be settled by a dense factor for each member, which takes far longer than the path."""
    monkeypatch.setattr("cvxreg.verification.correction.corrected", None)
    X, y = data(100, 1000)
    model = cr.Model(cr.squared() + LAM * cr.group_l2(w[10:].standardized(), by=np.arange(990) // 5))
    path = model.path(X + 3, y, np.geomspace(0.5, 0.002, 60), sample_weight=np.arange(100) % 4 + 1, tol=1e-6)
    assert path.objective[-1] == pytest.approx(
        by_clarabel(path[-1].model, X + 3, y, sample_weight=np.arange(100) % 4 + 1), rel=1e-6
    )


@pytest.mark.parametrize(
    "rules", [[w.diff() >= 0], [w.diff() >= 0, w[0] >= 0], [w.between(-0.1, 0.1), w[2] == 0, w.sum() >= 0]], ids=str
)
def test_many_targets_keep_exact_ties_and_zeros(rules):
    r = np.random.default_rng(0)
    coef = cr.Model(constraints=rules).fit_many(r.normal(size=(200, 8)), 3 * r.normal(size=(200, 300))).coef
    for values in (coef, np.diff(coef)):
        assert ((values == 0) | (np.abs(values) > 1e-9)).all()


@pytest.mark.parametrize("penalty", [cr.norm2(w), cr.group_l2(w, by=[0, 0, 1, 1, 1, 1])], ids=str)
def test_a_constant_column_in_a_group_gets_exactly_zero(xy, penalty):
    X, y = xy
    X[:, 3] = 3
    coef = cr.Model(cr.squared() + 0.1 * penalty).fit(X, y).coef
    assert coef[3] == 0 != coef[2]


@pytest.mark.parametrize("loss", [cr.squared(), cr.huber(1e4)], ids=str)
def test_slow_sweeps_are_handed_over(loss, monkeypatch):
    """Cyclic sweeps crawl on columns with a strong common factor. This Huber loss is the squared one."""
    X, y = data(400, 200)
    X, grid, calls = X + 30 * np.random.default_rng(1).normal(size=(400, 1)), np.geomspace(0.3, 0.003, 8), []
    monkeypatch.setattr("cvxreg.engines.descent.engine._LARGE_SUPPORT", 10)
    monkeypatch.setattr(active_set, "Polyhedral", lambda *given: calls.append(1) or Polyhedral(*given))
    path = cr.Model(loss + LAM * cr.l1(w)).path(X, y, grid, engine="descent" if loss == cr.squared() else "newton")
    assert calls
    for strength, coef in zip(grid, path.coef):
        assert_allclose(coef, sk.LassoLars(strength, max_iter=5000).fit(X, y).coef_, atol=1e-9)


@pytest.mark.parametrize("seed", range(12))
def test_a_perfect_wide_fit_does_not_drift(seed):
    """Rounding gives the directions that X does not see a slope, and under w >= 0 some of them have no end."""
    r = np.random.default_rng(seed)
    X = r.normal(size=(15, 80)) * (r.random((15, 80)) < 0.08) if seed % 2 else data(40, 150, seed)[0]
    y = X @ r.normal(size=X.shape[1])
    fit = cr.Model(constraints=w >= 0).fit(X, y, engine="active_set")
    least = optimize.nnls(X - X.mean(axis=0), y - y.mean(), maxiter=10**5)[1]
    assert np.linalg.norm(y - fit.predict(X)) == pytest.approx(least, abs=1e-9)


@pytest.mark.parametrize("order", [1, 2, 3])
@pytest.mark.parametrize("case", ["plain", "gaps", "long gap", "every other"])
def test_smoothing_is_the_normal_equations(order, case):
    r, count = np.random.default_rng(0), 300
    y, weights = np.cumsum(r.normal(size=count)) + 100, r.integers(case == "plain", 3, count)
    if case == "long gap":
        weights[100:200] = 0
    picked = slice(None, None, -2 if case == "every other" else 1)
    model = cr.Model(cr.squared() + 0.5 * cr.ridge(w[picked].diff(order)) + 1e-5 * cr.ridge(w - 90))
    rows = np.vstack(
        [np.diag((weights / weights.sum()) ** 0.5), 0.5**0.5 * np.diff(np.eye(count)[picked], order, axis=0)]
    )
    right = np.append(np.diag(rows) * y, np.zeros(len(rows) - count))
    expected = np.linalg.lstsq(
        np.vstack([rows, 1e-5**0.5 * np.eye(count)]), np.append(right, [1e-5**0.5 * 90] * count), rcond=None
    )
    assert_allclose(model.fit(None, y, sample_weight=weights, engine="lapack").coef, expected[0], rtol=1e-9)


def test_copied_columns_are_reported_after_sweeps_on_a_rough_gram_matrix():
    X, y = data(3000, 600)
    model = cr.Model(cr.squared() + 0.015 * cr.l1(w))
    assert model.fit(X, y, engine="descent").not_unique == ()
    X[:, 20] = X[:, 0]
    assert model.fit(X, y, engine="descent").not_unique == ("x0", "x20")


@pytest.mark.parametrize(("n", "p", "seed"), [(900, 300, 0), (700, 300, 1), (100, 60, 5), (100, 60, 8)])
def test_rounding_in_the_sweeps_does_not_wake_a_copied_column(n, p, seed):
    X, y = data(n, p, seed)
    X[:, 1] = X[:, 0]
    coef = cr.Model(cr.squared() + 0.02 * cr.l1(w)).fit(X, y, engine="descent").coef
    assert not 0 < abs(coef[1]) < 1e-4


@pytest.mark.parametrize("shape", [(150, 1500), (1200, 400)])
@pytest.mark.parametrize(("strength", "swept"), [(0.4, False), (0.005, True)])
def test_one_lasso_turns_to_sweeps_only_if_it_wants_many_columns(shape, strength, swept, monkeypatch):
    calls, by_sweeps = [], Descent.solve
    monkeypatch.setattr(Descent, "solve", lambda *given: calls.append(1) or by_sweeps(*given))
    X, y = data(*shape)
    fit = cr.Model(cr.squared() + strength * cr.l1(w)).fit(X, y)
    expected = sk.LassoLars(strength, max_iter=10**4).fit(X, y).coef_
    assert_allclose(fit.coef, expected, atol=1e-8)
    assert (fit.engine, bool(calls), fit.not_unique) == ("descent", swept, ())


def test_wide_bounds_form_no_gram_matrix_of_all_columns(monkeypatch):
    widths, gram_of = [0], Dense._gram_of
    monkeypatch.setattr(Dense, "_gram_of", lambda *given: widths.append(len(gram := gram_of(*given))) or gram)
    X, y = data(120, 3000)
    fit = cr.Model(constraints=w.between(-0.3, 0.3)).fit(X, y)
    assert_allclose(fit.predict(X), y, atol=1e-8)
    assert max(widths) < 1000


def test_a_sparse_path_whose_points_are_swept_in_groups():
    r = np.random.default_rng(0)
    X = sparse.csr_matrix(r.random((6000, 1200)) * (r.random((6000, 1200)) < 0.02))
    y, grid = X[:, :20] @ r.normal(size=20) + 0.1 * r.normal(size=6000), np.geomspace(5e-3, 5e-4, 29)
    path = cr.Model(cr.squared() + LAM * cr.l1(w)).path(X, y, grid)
    for k in (0, 9, 28):
        assert_allclose(path.coef[k], sk.Lasso(grid[k], tol=1e-13).fit(X, y).coef_, atol=1e-9)
        assert path.objective[k] == pytest.approx(
            np.mean((y - path[k].predict(X)) ** 2) / 2 + grid[k] * abs(path.coef[k]).sum(), rel=1e-12
        )


def test_a_lasso_on_full_sets_of_dummies_uses_independent_columns():
    r = np.random.default_rng(0)
    X = np.eye(4)[r.integers(0, 4, (1500, 80))].reshape(1500, 320)
    y = X @ r.normal(size=320) + r.normal(size=1500)
    fit = cr.Model(cr.squared() + 0.003 * cr.l1(w)).fit(X, y)
    assert (fit.coef.reshape(80, 4) == 0).any(axis=1).all()
    assert_allclose(fit.predict(X), sk.Lasso(0.003, tol=1e-12, max_iter=10**5).fit(X, y).predict(X), atol=1e-7)


def test_a_smoothed_series_is_factored_without_iterating(monkeypatch):
    monkeypatch.delattr("cvxreg.engines.smooth.conjugate_gradients")
    y, steps = np.random.default_rng(0).normal(size=300), np.diff(np.eye(300), 2, axis=0)
    fit = cr.Model(cr.squared() + 5 * cr.ridge(w.diff(2))).fit(None, y, engine="lapack")
    assert fit.coef == pytest.approx(np.linalg.solve(np.eye(300) + 1500 * steps.T @ steps, y), abs=1e-10)
