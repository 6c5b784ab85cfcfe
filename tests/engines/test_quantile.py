"""The quantile engine's working set of columns, and answers that fit many rows exactly, against HiGHS."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, sparse

import cvxreg as cr
from cvxreg import w
from cvxreg.engines.quantile import rows
from tests.support.peers import by_clarabel, data


def by_highs(X, y, level, strength, weights=None):
    """The dual: the best `y·u` with `u` in the loss's range, `Σu = 0` and `|X'u| <= strength`."""
    share = np.full(len(y), 1 / len(y)) if weights is None else weights / weights.sum()
    columns = sparse.csr_array(X).T
    limits = {"A_ub": sparse.vstack([columns, -columns]), "b_ub": np.full(2 * X.shape[1], strength)}
    bounds = np.outer(share, [level - 1, level])
    return -optimize.linprog(-y, A_eq=np.ones((1, len(y))), b_eq=[0], bounds=bounds, **limits).fun


@pytest.fixture
def tableau_widths(monkeypatch):
    widths, exactly = [], rows._exactly
    monkeypatch.setattr(
        rows, "_exactly", lambda problem, *rest: widths.append(problem.data.m) or exactly(problem, *rest)
    )
    return widths


@pytest.mark.parametrize("form", [np.asarray, np.asfortranarray, sparse.csr_array])
@pytest.mark.parametrize("weighted", [False, True])
def test_few_of_many_columns(form, weighted, tableau_widths):
    X, y = data(300, 700)
    X, weights = X * (abs(X) > 1), np.arange(300) % 3 if weighted else None
    fit = cr.Model(cr.quantile(0.3) + 0.04 * cr.l1(w)).fit(form(X), y, sample_weight=weights, engine="quantile")
    assert fit.objective == pytest.approx(by_highs(X, y, 0.3, 0.04, weights), rel=1e-8)
    assert 0 < max(tableau_widths) < 350


def test_a_path_from_no_columns_to_nearly_a_perfect_fit():
    (X, y), grid = data(90, 1200), [5.0, 0.15, 0.1, 0.03, 0.003]
    path = cr.Model(cr.quantile(0.5) + cr.Param("lam") * cr.l1(w)).path(X, y, grid, engine="quantile")
    assert_allclose(path.objective, [by_highs(X, y, 0.5, strength) for strength in grid], rtol=1e-8)
    assert not path.coef[0].any()


@pytest.mark.filterwarnings("ignore:Solution may be inaccurate")
@pytest.mark.parametrize(
    ("extra", "rules"),
    [
        (0 * cr.l1(w), [w >= 0]),
        (0 * cr.l1(w), [w[100:110].sum() == 1, w[200] >= 0.3, w[5:50] <= 0.1]),
        (0.2 * cr.ridge(w - 0.1), [w.intercept == 1]),
        (0.05 * cr.l1(w[300:330].diff() - 0.01), []),
    ],
    ids=str,
)
def test_columns_that_other_terms_need_are_kept(extra, rules):
    X, y = data(260, 400)
    model = cr.Model(cr.quantile(0.6) + 0.07 * cr.l1(w[1:]) + extra, rules)
    assert model.fit(X, y, engine="quantile").objective == pytest.approx(by_clarabel(model, X, y), rel=1e-7)


def test_constraints_that_cannot_hold_among_many_columns():
    X, y = data(260, 400)
    with pytest.raises(cr.InfeasibleError):
        cr.Model(cr.quantile(0.5) + 0.07 * cr.l1(w), [w >= 0, w[:3].sum() == -1]).fit(X, y)


@pytest.mark.parametrize("outliers", [0, 0.1])
def test_exact_recovery_needs_no_pivots(outliers, tableau_widths):
    r = np.random.default_rng(0)
    X, truth = r.normal(size=(600, 250)), np.append([3.0, -2, 1, 0.5], np.zeros(246))
    y = X @ truth + 1 + 10 * r.normal(size=600) * (r.random(600) < outliers)
    fit = cr.Model(cr.quantile(0.5) + 0.03 * cr.l1(w)).fit(X, y, engine="quantile")
    assert_allclose(fit.coef, truth, rtol=1e-10, atol=0)
    assert not tableau_widths


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("kind", ["mostly zero", "whole numbers"])
def test_targets_with_many_ties(kind, seed):
    r = np.random.default_rng(seed)
    X = r.normal(size=(3000, 8)) if kind == "mostly zero" else 1.0 * (r.random((3000, 8)) < 0.3)
    y = X @ r.integers(-2, 3, 8) + r.normal(size=3000)
    y, level = (np.maximum(y - 1, 0), 0.1) if kind == "mostly zero" else (y.round(), 0.5)
    fit = cr.Model(cr.quantile(level)).fit(X, y, engine="quantile")
    assert fit.objective == pytest.approx(by_highs(X, y, level, 0.0), rel=1e-9)


def test_a_constant_target_on_wide_data():
    fit = cr.Model(cr.quantile(0.95) + 0.01 * cr.l1(w)).fit(data(150, 800)[0], np.full(150, 3.0))
    assert (fit.intercept, fit.objective, fit.coef.any()) == (3, 0, False)
