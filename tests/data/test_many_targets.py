"""Targets that are read tile by tile, against the same sums written out."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import cvxreg as cr
from cvxreg.data.opening import open_design
from tests.data.test_large_dense import FORMS


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize(("n", "count"), [(67, 2003), (9001, 17)])
@pytest.mark.parametrize(("intercept", "offset"), [(False, 0), (True, 0), (True, 2**20)])
def test_sums(form, n, count, intercept, offset):
    r = np.random.default_rng(0)
    X, Y = r.normal(size=(n, 5)) + 3, r.integers(-9, 10, (n, count)).astype(float)
    Y[:, 1] = 4
    weights = r.integers(0, 3, n) if offset else None
    share = np.full(n, 1 / n) if weights is None else weights / weights.sum()
    data = open_design(cr.Model(intercept=intercept), X, Y[:, 0], weights).with_targets(FORMS[form](Y + offset).T)
    level = share @ Y * intercept
    Z = np.column_stack([X - share @ X, np.ones(n)]) if intercept else X
    assert_allclose(data.level - offset, level, atol=1e-9)
    assert_allclose(data.response_size**2, share @ (Y - level) ** 2, atol=1e-9)
    assert_allclose(data.pull, (share * (Y - level).T) @ Z, atol=1e-9)
    assert data.response_size[1] == 0 or not intercept
    points = r.normal(size=(count, data.m))
    residuals, sweep = (Y - level).T - points @ Z.T, data.sweep(points)
    assert_allclose(sweep.value, residuals**2 @ share / 2, rtol=1e-9)
    assert_allclose(sweep.gradient, -(share * residuals) @ Z, atol=1e-9)


@pytest.mark.parametrize("order", "CF")
def test_least_squares_with_an_outlier_in_the_first_row(order):
    r = np.random.default_rng(1)
    X = r.normal(size=(400, 7)) * 10.0 ** np.arange(-3, 4)
    Y = np.asarray(r.normal(size=(400, 700)) + 1e6, order=order)
    Y[0] += 1e5
    expected = np.linalg.lstsq((X - X.mean(axis=0)) / X.std(axis=0), Y - Y.mean(axis=0), rcond=None)[0]
    assert_allclose(cr.Model().fit_many(X, Y).coef * X.std(axis=0), expected.T, atol=1e-8)


def test_a_target_that_is_too_large_is_refused():
    Y = np.ones((400, 700))
    Y[3, 600] = 1e200
    with pytest.raises(cr.DataError, match="Change its units"):
        cr.Model().fit_many(np.arange(400.0)[:, None], Y)
