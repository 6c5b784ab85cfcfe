"""Sparse matrices that are large enough for the kernels, against the same products written out."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.linear_model import enet_path, lasso_path

import cvxreg as cr
from cvxreg.data.opening import open_design


@pytest.mark.parametrize("form", [sparse.csc_array, sparse.csr_matrix, lambda X: sparse.coo_array(X, dtype=np.int8)])
@pytest.mark.parametrize("with_offset", [False, True])
@pytest.mark.parametrize("weighted", [False, True])
def test_products(form, with_offset, weighted):
    r = np.random.default_rng(0)
    X = r.integers(1, 9, (3000, 800)) * (r.random((3000, 800)) < np.geomspace(0.6, 0.01, 800)) * 1.0
    X[:, [0, 400, -1]], weights = 0, r.integers(0, 3, 3000) if weighted else np.ones(3000)
    X[:, 5] += 100 * with_offset
    share = weights / weights.sum()
    data = open_design(cr.Model(), form(X), r.normal(size=3000), weights if weighted else None)
    Z, points = np.column_stack([X - share @ X, np.ones(3000)]), r.normal(size=(15, 801)) / 30
    assert_allclose(data.sd**2, share @ Z[:, :-1] ** 2, atol=1e-10)
    assert_allclose(data.pull, (data.response * share) @ Z, atol=1e-12)
    for columns in map(np.array, ([3, 9, 400], [5, 700, 800], [7, 800, 0, 2], [800])):
        assert_allclose(data.gram(columns), (Z[:, columns].T * share) @ Z[:, columns], atol=1e-10)
    few = np.arange(801) % 50 == 1
    for some in (points, points[:1], points[:1] * few, points * few):
        residuals, sweep = data.response - some @ Z.T, data.sweep(some)
        assert_allclose(sweep.value, residuals**2 @ share / 2, rtol=1e-12)
        assert_allclose(sweep.gradient, -(residuals * share) @ Z, atol=1e-11)
        assert_allclose(data.curved(some), (some @ Z.T * share) @ Z, atol=1e-11)


def test_a_bad_value_is_named():
    X = np.random.default_rng(0).normal(size=(3000, 100))
    X[2999, 99] = np.nan
    with pytest.raises(cr.DataError, match=r"Column 99 .* row 2999"):
        cr.Model().fit(sparse.csc_array(X), X[:, 0])


def words(n, p):
    r = np.random.default_rng(0)
    X = r.integers(1, 4, (n, p)) * (r.random((n, p)) < np.geomspace(0.3, 0.002, p)) * 1.0
    return X, X[:, :9] @ r.normal(size=9) + r.normal(size=n) + 5


def test_gathered_sweeps_answer_only_for_their_own_points():
    (X, y), r = words(60, 9), np.random.default_rng(1)
    data, Z = open_design(cr.Model(), sparse.csc_array(X), y, None), np.column_stack([X - X.mean(axis=0), np.ones(60)])
    points = r.normal(size=(6, 10)) * (r.random((6, 10)) < 0.5)
    data.gathered_sweep(points[:2]).gradient[:] = 0
    data.gathered_sweep(points[3:5])
    points[0], points[1] = points[1], np.roll(points[0], 1)
    points[3] *= 1 + 1e-9
    residuals, sweep = y - y.mean() - points @ Z.T, data.sweep(points)
    assert_allclose(sweep.value, np.mean(residuals**2, axis=1) / 2, rtol=1e-13)
    assert_allclose(sweep.gradient, -residuals @ Z / 60, atol=1e-12)


def test_a_path_with_a_constant_column():
    (X, y), grid = words(900, 1200), np.geomspace(1, 0.02, 45)
    X[:, 3] = 2
    path = cr.Model(cr.squared() + cr.Param("lam") * cr.l1(cr.w)).path(sparse.csr_array(X), y, grid, engine="descent")
    assert_allclose(path.coef, lasso_path(X - X.mean(axis=0), y, alphas=grid, tol=1e-13)[1].T, atol=1e-8)


@pytest.mark.parametrize("strength", [0.1, 1e-9])
@pytest.mark.parametrize("shape", [(3000, 1100), (400, 1100)])
def test_ridge_whether_or_not_it_converges_by_iteration(strength, shape):
    X, y = words(*shape)
    left, values, right = np.linalg.svd(X - X.mean(axis=0), full_matrices=False)
    expected = (values / (values**2 + len(y) * strength) * (left.T @ (y - y.mean()))) @ right
    model = cr.Model(cr.squared() + strength * cr.ridge(cr.w))
    fit = model.fit(sparse.csc_array(X), y, engine="lapack")
    assert_allclose(fit.coef, expected, atol=1e-7)
    assert model.fit(sparse.csc_array(X), y, tol=1e-5).objective == pytest.approx(fit.objective, rel=1e-5)


@pytest.mark.parametrize("intercept", [True, False])
def test_a_wide_ridge_path_with_weights_and_a_strength_for_each_column(intercept):
    (X, y), r = words(90, 1100), np.random.default_rng(0)
    weights, scales, grid = r.integers(0, 3, 90), r.uniform(0.5, 2, 1100), np.geomspace(1, 1e-4, 9)
    share = weights / weights.sum()
    rows, target = (np.sqrt(share) * (part - intercept * share @ part).T for part in (X / scales, y))
    expected = [rows @ np.linalg.solve(rows.T @ rows + a * np.eye(90), target) / scales for a in grid]
    model = cr.Model(cr.squared() + cr.Param("a") * cr.ridge(scales * cr.w), intercept=intercept)
    path = model.path(sparse.csr_array(X), y, grid, sample_weight=weights, engine="lapack")
    assert_allclose(path.coef, expected, atol=1e-9)


def test_an_elastic_net_path_on_well_filled_columns():
    r = np.random.default_rng(0)
    X = r.normal(size=(1000, 600)) * (r.random((1000, 600)) < 0.12)
    y, grid = X[:, :40].sum(axis=1) + r.normal(size=1000), np.geomspace(0.1, 1e-3, 40)
    model = cr.Model(cr.squared() + cr.Param("a") * (cr.l1(cr.w) + cr.ridge(cr.w)))
    expected = enet_path(X - X.mean(axis=0), y - y.mean(), alphas=2 * grid, tol=1e-13)[1].T
    assert_allclose(model.path(sparse.csc_array(X), y, grid, engine="descent").coef, expected, atol=1e-8)
