"""Groups under bounds and linear constraints, which the descent engine takes by its own means."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, sparse

import cvxreg as cr
from cvxreg import w
from cvxreg.engines.descent.working_set import WorkingSet
from tests.support.peers import by_clarabel, data

LAM = cr.Param("lam")
GROUPS = np.arange(120) // 4
PENALTY = cr.group_l2(w, by=GROUPS)
RULES = {
    "box": [w.between(-0.2, 0.3)],
    "away from zero": [w[:6] >= 0.1, w[6] == -0.5, w[20:23] <= -0.05],
    "zero sum": [w.sum() == 0],
    "simplex": [cr.simplex(w)],
    "by sector": [w.sum(by=np.arange(120) // 40) == 0],
    "inequalities": [np.random.default_rng(1).normal(size=(5, 120)) @ w <= 0.1, w[:9].sum().between(-1, 1), w >= -0.4],
    "intercept": [w.intercept + w[:4].sum() == 1],
}

pytestmark = pytest.mark.filterwarnings("ignore:Solution may be inaccurate")


@pytest.mark.parametrize("name", RULES)
@pytest.mark.parametrize("rows", [50, 400])
def test_paths(name, rows):
    (X, y), grid, weights = data(rows, 120), np.geomspace(3, 0.02, 16), np.arange(rows) % 3
    model = cr.Model(cr.squared() + LAM * PENALTY + 0.01 * cr.l1(w), RULES[name])
    path = model.path(X, y, grid, sample_weight=weights, engine="descent")
    for k in (0, 7, 15):
        assert path.objective[k] == pytest.approx(by_clarabel(path[k].model, X, y, sample_weight=weights), rel=1e-7)
        other = path[k].model.fit(X, y, sample_weight=weights, engine="conic")
        assert_allclose(path.coef[k], other.coef, atol=1e-6)
        assert ((path.coef[k] == 0) == (other.coef == 0)).all()
        assert path[k].certificate.violation < 1e-13


def test_one_group_in_a_box_on_orthonormal_columns():
    """Then the answer is clip(z·t/(t + λ)), with t its own length."""
    z, strength = np.array([3.0, -2.0, 0.4, 0.1]), 0.5
    length = optimize.brentq(lambda t: np.linalg.norm(np.clip(z * t / (t + strength), -1, 1.5)) - t, 0.1, 9, xtol=1e-15)
    model = cr.Model(cr.squared() + strength / 2 * cr.group_l2(w, by=[0] * 4), w.between(-1, 1.5), intercept=False)
    coef = model.fit(2 * np.eye(4), 2 * z, engine="descent").coef
    assert_allclose(coef, np.clip(z * length / (length + strength), -1, 1.5), atol=1e-9)


def test_bounds_are_met_exactly_under_a_standardised_penalty():
    X, y = data(200, 120)
    X = X * np.geomspace(0.3, 7, 120)
    model = cr.Model(cr.squared() + 0.02 * cr.group_l2(w.standardized(), by=GROUPS), w.between(-0.07, 0.11))
    fit = model.fit(X, y, engine="descent")
    assert fit.objective == pytest.approx(by_clarabel(model, X, y), rel=1e-7)
    near = np.isclose(fit.coef, -0.07, rtol=1e-9) | np.isclose(fit.coef, 0.11, rtol=1e-9)
    assert near.sum() > 10
    assert set(fit.coef[near]) == {-0.07, 0.11}


def test_a_constraint_that_alone_keeps_every_group_at_zero():
    """Each group's pull is past its strength, but none is once the sum's multiplier is taken off."""
    X, y = data(300, 120)
    X = X + 3 * y[:, None]
    pull = (X - X.mean(axis=0)).T @ y / 300
    strength = 1.01 * np.linalg.norm((pull - pull.mean()).reshape(30, 4), axis=1).max() / 2
    assert strength < np.abs(pull).min()
    assert not cr.Model(cr.squared() + strength * PENALTY, w.sum() == 0).fit(X, y, engine="descent").coef.any()


def test_a_constraints_dual_is_the_objectives_slope():
    X, y = data(200, 120)
    total = cr.Param("total")
    model = cr.Model(cr.squared() + 0.05 * PENALTY, {"sum": w.sum() == total})
    path = model.path(X, y, [3.999, 4.0, 4.001], engine="descent")
    slope = (path.objective[2] - path.objective[0]) / 0.002
    assert abs(path[1].constraints["sum"].dual) == pytest.approx(abs(slope), rel=1e-4)


def test_constraints_that_cannot_hold():
    with pytest.raises(cr.InfeasibleError):
        cr.Model(cr.squared() + PENALTY, [w.sum() == 1, w <= 0.001]).fit(*data(50, 120))


@pytest.mark.parametrize("tol", [0.1, 1e-2, 1e-4])
@pytest.mark.parametrize("seed", range(4))
def test_constraints_hold_to_rounding_at_any_tol(tol, seed):
    fit = cr.Model(cr.squared() + 0.1 * PENALTY, [w.sum() == 1, w.between(0, 0.1)]).fit(*data(100, 120, seed), tol=tol)
    assert fit.coef.sum() == pytest.approx(1, abs=1e-13)


@pytest.mark.parametrize("name", ["zero sum", "inequalities", "intercept"])
def test_sparse_columns_with_large_means(name):
    (X, y), grid, weights = data(150, 120), np.geomspace(1, 0.03, 4), np.arange(150) % 3
    X = np.maximum(X - 0.5, 0)
    X[:, 7] += 100
    model = cr.Model(cr.squared() + LAM * PENALTY, RULES[name])
    path = model.path(sparse.csr_array(X), y, grid, sample_weight=weights, engine="descent")
    assert_allclose(path.objective, [by_clarabel(fit.model, X, y, sample_weight=weights) for fit in path], rtol=1e-7)
    again = path[3].model.fit(sparse.csr_array(X), y, sample_weight=weights, start=path[2], engine="descent")
    assert_allclose(again.coef, path.coef[3], atol=1e-6)


def test_sweeps_that_stall_under_a_constraint_give_up(monkeypatch):
    """Uncentred years beside a column of ones are nearly parallel."""
    sweeps, descend = [], WorkingSet.descend
    monkeypatch.setattr(WorkingSet, "descend", lambda *given: sweeps.append(taken := descend(*given)) or taken)
    r = np.random.default_rng(0)
    X = r.normal(size=(2000, 650)) * (r.random((2000, 650)) < 0.05)
    y = X[:, :10].sum(axis=1) + r.normal(size=2000) + 3
    X[:, 3], X[:, 4] = r.integers(2000, 2025, 2000), 1
    model = cr.Model(cr.squared() + 0.005 * cr.group_l2(w, by=np.arange(650) // 5), [w.sum() == 1, w.intercept <= 0])
    assert model.fit(sparse.csc_array(X), y).certificate.optimal
    assert 0 < sum(sweeps) < 10_000
