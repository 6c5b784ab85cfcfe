"""Factors of dummies and other dependent columns, which take no QR of the rows."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

import cvxreg as cr
from cvxreg.data.absorbed import AbsorbedFactor
from cvxreg.data.apart import columns_apart
from cvxreg.data.opening import open_design
from cvxreg.data.stored import Stored
from tests.support.dummies import CONTROLS, least_squares, panel

FORMS = {"sparse": sparse.csr_array, "dense": np.asarray}
LAYOUTS = {
    "two ways": {},
    "nested": {"nested": True},
    "first dropped": {"first": 1},
    "three ways": {"levels": (400, 30, 2)},
}


@pytest.fixture
def without_qr(monkeypatch):
    monkeypatch.delattr(Stored, "triangle")


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("ridge", [0.0, 0.01])
def test_an_absorbed_factor_against_the_gram_matrix(layout, intercept, ridge):
    (X, y, _), r = panel(**LAYOUTS[layout]), np.random.default_rng(1)
    share = (weights := r.integers(0, 3, len(y))) / weights.sum()
    Z = np.column_stack([X - share @ X, np.ones(len(y))]) if intercept else X
    ridges = ridge * (np.arange(Z.shape[1]) % 50 == 5)
    gram = (share * Z.T) @ Z + np.diag(ridges)
    factor = open_design(cr.Model(intercept=intercept), sparse.csr_array(X), y, weights).quick_factor(None, ridges)
    assert isinstance(factor, AbsorbedFactor)
    assert len(factor.basic) == np.linalg.matrix_rank(gram, tol=1e-12)
    assert_allclose(factor.root.T @ factor.root, gram, atol=1e-13)
    assert_allclose(gram @ factor.null_space, 0, atol=1e-13)
    forces = r.normal(size=(2, len(gram))) @ gram
    assert_allclose(factor.solve(forces) @ gram, forces, atol=1e-11)
    assert_allclose(factor.whiten(forces) @ factor.root, forces, atol=1e-11)
    basic = gram[np.ix_(factor.basic, factor.basic)]
    least = np.linalg.eigvalsh(basic / np.sqrt(np.outer(basic.diagonal(), basic.diagonal())))[0]
    assert least / 100 < factor.rcond**2 < 1.5 * least


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("shuffled", [False, True])
def test_least_squares_has_the_least_norm(without_qr, layout, form, shuffled):
    X, y, _ = panel(**LAYOUTS[layout])
    order = np.random.default_rng(2).permutation(X.shape[1]) if shuffled else np.arange(X.shape[1])
    fit, (coef, loss) = cr.Model().fit(FORMS[form](X[:, order]), y), least_squares(X[:, order], y)
    assert_allclose(fit.coef, coef, atol=1e-9)
    assert fit.objective == pytest.approx(loss, rel=1e-12)
    in_doubt = (order >= CONTROLS) & (layout != "first dropped" or ~X[:, order].any(axis=0))
    assert fit.not_unique == tuple(np.array(fit.names)[in_doubt])


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("distance", [1e-5, 1e-7, 1e-9])
def test_a_column_that_is_only_near_the_dummies_is_used(form, distance):
    """Its square is lost in a Gram matrix, and it explains half of y."""
    X, y, codes = panel()
    hidden, plain = X[:, 0].copy(), least_squares(X, y)[1]
    X[:, 0] = np.sin(codes[0]) + distance * hidden
    assert cr.Model().fit(FORMS[form](X), y).objective == pytest.approx(plain, rel=1e-5)
    blind = np.append(0, least_squares(X[:, 1:], y)[0])
    assert not cr.Model().verify(FORMS[form](X), y, blind).optimal


def test_a_copy_of_a_huge_column_leaves_a_tiny_one_alone(without_qr):
    r = np.random.default_rng(3)
    X, y = r.normal(size=(30_000, 20)), r.normal(size=30_000)
    units = np.append([1e9, 1e-6], np.ones(18))
    coef = least_squares(X, y)[0] / units
    fit = cr.Model().fit(np.column_stack([X * units, 2e9 * X[:, 0]]), y)
    assert_allclose(fit.coef, [coef[0] / 5, *coef[1:], 2 * coef[0] / 5], rtol=1e-9)


@pytest.mark.parametrize("seed", range(20))
def test_columns_apart_share_no_row(seed):
    r = np.random.default_rng(seed)
    X = panel(seed, (r.integers(20, 60), r.integers(1, 30)), 200)[0]
    X *= r.random(X.shape) < r.choice([0.5, 1])
    X = X[:, r.permutation(X.shape[1])] if seed % 2 else X
    apart = columns_apart(sparse.csr_array(X), np.count_nonzero(X, axis=0))
    assert np.count_nonzero(X[:, apart], axis=1).max() <= 1
    assert len(apart) >= X.shape[1] / 3 or seed % 2
