"""Sparse matrices that are large enough for the kernels, against the same products written out."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

import cvxreg as cr
from cvxreg.data.opening import open_design


@pytest.mark.parametrize("form", [sparse.csc_array, sparse.csr_matrix, lambda X: sparse.coo_array(X, dtype=np.int8)])
@pytest.mark.parametrize("with_offset", [False, True])
def test_products(form, with_offset):
    r = np.random.default_rng(0)
    X = r.integers(1, 9, (3000, 800)) * (r.random((3000, 800)) < np.geomspace(0.6, 0.01, 800)) * 1.0
    X[:, [0, 400, -1]], weights = 0, r.integers(0, 3, 3000)
    X[:, 5] += 100 * with_offset
    share, data = weights / weights.sum(), open_design(cr.Model(), form(X), r.normal(size=3000), weights)
    Z, points = np.column_stack([X - share @ X, np.ones(3000)]), r.normal(size=(15, 801)) / 30
    assert_allclose(data.sd**2, share @ Z[:, :-1] ** 2, atol=1e-10)
    for some in (points, points[:1], points[:1] * (np.arange(801) % 50 == 1)):
        residuals, sweep = data.response - some @ Z.T, data.sweep(some)
        assert_allclose(sweep.value, residuals**2 @ share / 2, rtol=1e-12)
        assert_allclose(sweep.gradient, -(residuals * share) @ Z, atol=1e-11)
        assert_allclose(data.curved(some), (some @ Z.T * share) @ Z, atol=1e-11)


def test_a_bad_value_is_named():
    X = np.random.default_rng(0).normal(size=(3000, 100))
    X[2999, 99] = np.nan
    with pytest.raises(cr.DataError, match=r"Column 99 .* row 2999"):
        cr.Model().fit(sparse.csc_array(X), X[:, 0])
