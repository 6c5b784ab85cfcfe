"""Leave-one-out scores, against a textbook fit without each row."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.model_selection import LeaveOneOut

import cvxreg as cr
from cvxreg import w
from cvxreg.workflows import cross_validation
from tests.support.peers import data

pytestmark = pytest.mark.filterwarnings("ignore:The best a")
A, GRID = cr.Param("a"), np.array([3.0, 0.1, 0.002])


def _by_hand(X, y, ridge, intercept=True):
    """`ridge` gives each coefficient's strength against the summed loss, from the training rows."""
    scores = []
    for k in range(len(y)):
        rows, target = np.delete(X, k, axis=0), np.delete(y, k)
        centre, level = (rows.mean(axis=0), target.mean()) if intercept else (0.0, 0.0)
        stacked = np.vstack([rows - centre, np.diag(np.sqrt(ridge(rows) * np.ones(X.shape[1])))])
        coef = np.linalg.lstsq(stacked, np.append(target - level, np.zeros(X.shape[1])), rcond=1e-12)[0]
        scores.append((y[k] - level - (X[k] - centre) @ coef) ** 2 / 2)
    return scores


@pytest.fixture
def paths(monkeypatch):
    """One entry for each path that is solved."""
    solved, solve = [], cross_validation.solve_path
    monkeypatch.setattr(cross_validation, "solve_path", lambda *given: solved.append(1) or solve(*given))
    return solved


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("shape", [(40, 10), (12, 11), (15, 40)])
@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("reduction", ["mean", "sum"])
def test_a_ridge_needs_no_fit_for_each_row(paths, form, shape, intercept, reduction):
    (X, y), factors = data(*shape), np.linspace(0.5, 2, shape[1])
    X[:, 1], X[:, 2], X[:, 3] = 2 * X[:, 0], 7.0, 5 + 10 * X[:, 3]
    model = cr.Model(cr.squared(reduction=reduction) + A * cr.ridge(factors * w), intercept=intercept)
    count = len(y) - 1 if reduction == "mean" else 1
    expected = [_by_hand(X, y, lambda _, a=a: a * count * factors**2, intercept) for a in GRID]
    result = model.cv(form(X), y, GRID, cv=LeaveOneOut())
    assert_allclose(result.scores, expected, rtol=1e-7, atol=1e-12)
    assert result.params["a"] == GRID[np.mean(expected, axis=1).argmin()]
    assert len(paths) == 1


def test_a_row_that_alone_sets_a_coefficient_is_really_left_out(paths):
    X, y = data(30, 8)
    X[:, 0] = np.arange(30) == 4
    result = cr.Model(cr.squared() + A * cr.ridge(w)).cv(X, y, [1.0, 1e-13], cv=LeaveOneOut())
    assert_allclose(result.scores, [_by_hand(X, y, lambda _, a=a: 29 * a) for a in (1.0, 1e-13)], rtol=1e-7)
    assert len(paths) == 31


def test_standardised_columns_are_those_of_each_fold():
    X, y = data(25, 8)
    result = cr.Model(cr.squared() + A * cr.ridge(w.standardized())).cv(X, y, GRID, cv=LeaveOneOut())
    assert_allclose(result.scores, [_by_hand(X, y, lambda rows, a=a: 24 * a * rows.var(axis=0)) for a in GRID])


def test_other_models_get_the_same_folds_as_from_a_list():
    (X, y), model = data(20, 8), cr.Model(cr.squared() + A * cr.ridge(w), w >= 0)
    listed = model.cv(X, y, GRID, cv=list(LeaveOneOut().split(X)))
    assert_allclose(model.cv(X, y, GRID, cv=LeaveOneOut()).scores, listed.scores)
