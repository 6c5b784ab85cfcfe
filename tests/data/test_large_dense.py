"""Matrices that are read in place, block by block, against the same products written out."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import special
from threadpoolctl import threadpool_info, threadpool_limits

import cvxreg as cr
from cvxreg.data import rough_gram
from cvxreg.data.opening import open_design

FORMS = {
    "C": np.ascontiguousarray,
    "F": np.asfortranarray,
    "float32": np.float32,
    "float32 F": lambda X: np.asfortranarray(X, np.float32),
    "int32": np.int32,
    "big-endian": lambda X: X.astype(">f8"),
    "some columns": lambda X: np.pad(X, ((0, 0), (2, 1)))[:, 2:-1],
    "some rows of F": lambda X: np.asfortranarray(np.pad(X, ((3, 0), (0, 0))))[3:],
    "strided": lambda X: np.repeat(X, 2, axis=1)[:, ::2],
    "reversed": lambda X: X[::-1].copy()[::-1],
}


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("shape", [(40_003, 17), (67, 9001)])
@pytest.mark.parametrize("offset", [0, 2**20])
def test_products(form, shape, offset):
    r = np.random.default_rng(0)
    (n, p), X = shape, r.integers(-9, 10, shape).astype(float)
    X[:, 1] = 3
    y, weights = r.normal(size=n), r.integers(0, 3, n) if offset else None
    share = np.full(n, 1 / n) if weights is None else weights / weights.sum()
    data = open_design(cr.Model(), FORMS[form](X + offset), y, weights)
    assert_allclose(data.shift - offset, share @ X, atol=1e-9)
    Z = np.column_stack([X - (data.shift - offset), np.ones(n)])
    assert_allclose(data.sd**2, share @ Z[:, :-1] ** 2, atol=1e-10)
    points = r.normal(size=(3, p + 1)) / p**0.5
    for some in (points, points[:1], points * (np.arange(p + 1) % 200 == 0), points[:1] * (np.arange(p + 1) < 3)):
        residuals, sweep = data.response - some @ Z.T, data.sweep(some)
        assert_allclose(data.fitted(some), some @ Z.T, atol=1e-12)
        assert_allclose(sweep.value, residuals**2 @ share / 2, rtol=1e-12)
        assert_allclose(sweep.gradient, -(residuals * share) @ Z, atol=1e-11)
        assert_allclose(data.curved(some), (some @ Z.T * share) @ Z, atol=1e-11)
    columns, rows = np.array([5, p, 1, 2]), r.permutation(n)[:50]
    assert_allclose(data.matrix(rows), Z[rows], atol=1e-13)
    assert_allclose(data.transposed(columns)[:, : len(Z)], Z[:, columns].T * np.sqrt(share), atol=1e-13)
    for wanted in (columns, columns[::2], columns + np.array([1, 0, 0, 0])):
        assert_allclose(data.gram(wanted), (Z[:, wanted].T * share) @ Z[:, wanted], atol=1e-10)


@pytest.mark.parametrize("form", ["C", "F", "float32"])
@pytest.mark.parametrize("bad", [np.nan, np.inf])
def test_a_bad_value_in_the_last_block_is_named(form, bad):
    X = np.random.default_rng(0).normal(size=(40_003, 17))
    X[-1, 16] = bad
    with pytest.raises(cr.DataError, match=r"Column 16 .* row 40002"):
        cr.Model().fit(FORMS[form](X), X[:, 0])


def test_sgd_visits_the_same_rows_in_any_layout():
    r = np.random.default_rng(0)
    X, y = r.normal(size=(110_000, 20)), r.normal(size=110_000)
    order, expected = np.random.default_rng(1).permutation(len(y)), np.zeros(20)
    for row, target in zip(X[order], y[order]):
        expected += 1e-3 * (target - row @ expected) * row
    settings = {"learning_rate": 1e-3, "epochs": 1, "standardize": False, "random_state": 1}
    for form in ("C", "F", "strided"):
        assert_allclose(cr.reference.sgd(cr.Model(intercept=False), FORMS[form](X), y, **settings).coef, expected)


def test_blas_gets_its_threads_back_even_after_an_error():
    X = np.random.default_rng(0).normal(size=(40_003, 17))
    with threadpool_limits(2, "blas"):
        before = threadpool_info()
        cr.Model().fit(X, X[:, 0])
        with pytest.raises(cr.InfeasibleError):
            cr.Model(constraints=[cr.w >= 1, cr.w.sum() == 0]).fit(X, X[:, 0])
        assert threadpool_info()[: len(before)] == before


def test_wide_summaries_add():
    r = np.random.default_rng(0)
    X, y = r.normal(size=(600, 40)) + np.arange(600)[:, None] / 50, r.normal(size=600)
    whole = sum(cr.Moments.of(X[rows], y[rows]) for rows in np.split(np.arange(600), [200, 400, 590]))
    assert_allclose(cr.Model().fit(whole).coef, np.linalg.lstsq(X - X.mean(axis=0), y, rcond=None)[0], atol=1e-12)


@pytest.mark.parametrize("form", ["C", "F", "float32"])
@pytest.mark.parametrize("rows", [20_001, 20_002, 20_003, 20_004])
def test_a_sweep_under_huber_loss(form, rows):
    r = np.random.default_rng(0)
    X, y, point = r.integers(-9, 10, (rows, 9)), r.normal(size=rows), r.normal(size=(1, 10)) / 10
    data = open_design(cr.Model(cr.huber(0.7)), FORMS[form](X * 1.0), y, None)
    Z = np.column_stack([X - X.mean(axis=0), np.ones(rows)])
    residuals, sweep = data.response[0] - Z @ point[0], data.sweep(point)
    slopes = np.clip(residuals, -0.7, 0.7)
    assert_allclose(sweep.value, special.huber(0.7, residuals).mean(), rtol=1e-12)
    assert_allclose(sweep.gradient[0], -slopes @ Z / rows, atol=1e-12)
    assert_allclose(sweep.slope_size, np.sqrt(np.mean(slopes**2)), rtol=1e-12)


def test_a_kept_sweep_answers_only_its_own_question():
    r = np.random.default_rng(0)
    X, y, point = r.normal(size=(50, 80)), r.normal(size=50), r.normal(size=(1, 80)) / 9
    data, huber = open_design(cr.Model(intercept=False), X, y, None), cr.Model(cr.huber(0.1)).loss
    assert not data.has_gram  # or nothing is kept

    def gradient(slopes):
        return -slopes[None] @ X / 50

    residuals = y - X @ point[0]
    data.sweep(point).gradient[:] = 0
    assert_allclose(data.sweep(point).gradient, gradient(residuals))
    assert_allclose(data.with_targets(2 * y[None]).sweep(point).gradient, gradient(residuals + y))
    assert_allclose(data.with_loss(huber).sweep(point).gradient, gradient(np.clip(residuals, -0.1, 0.1)))
    assert_allclose(
        data.curvature(huber, point[0], 0).sweep(point).gradient, gradient(residuals * (abs(residuals) < 0.1))
    )
    point[:] = 0
    assert_allclose(data.sweep(point).gradient, gradient(y))


@pytest.mark.parametrize("form", ["C", "F"])
def test_a_rough_gram_matrix_as_its_columns_come_and_go(form):
    r = np.random.default_rng(0)
    X = (r.normal(size=(2500, 300)) + r.normal(size=(2500, 1)) + 50) * np.geomspace(1e-20, 1e20, 300)
    data, expected = open_design(cr.Model(), FORMS[form](X), X[:, 0], None), np.eye(301)
    expected[:300, :300], order = np.corrcoef(X.T), r.permutation(301)
    for columns in (order[:40], order[20:130], order[5:9], order[125:135], order[:290], np.arange(301), order):
        assert_allclose(data.rough_gram(columns), expected[np.ix_(columns, columns)], atol=rough_gram.ERROR / 2)


@pytest.mark.parametrize("form", ["C", "F", "float32"])
def test_turned_columns_as_they_come_and_go(form):
    r = np.random.default_rng(0)
    X, weights = FORMS[form](3 + r.normal(size=(701, 300)) * r.uniform(1, 50, 300)), r.uniform(0, 2, 701)
    design = open_design(cr.Model(), X, r.normal(size=701), weights)
    centred = np.column_stack([X - np.average(np.float64(X), axis=0, weights=weights), np.ones(701)])
    expected = centred.T * np.sqrt(weights / weights.sum())
    for rough in (False, False, True, True, True, False):
        columns = r.permutation(301)[: r.integers(1, 301)]
        lines, wanted = design.transposed(columns, rough=rough), expected[columns]
        wanted = wanted / np.linalg.norm(wanted, axis=1, keepdims=True) if rough else wanted
        assert_allclose(lines[:, :701], wanted, atol=1e-7 if rough else 1e-12)
        assert not lines[:, 701:].any()
        assert lines.ctypes.data % 64 == lines.strides[0] % 64 == 0
        if rough:
            assert_allclose(design.rough_gram(columns), wanted @ wanted.T, atol=rough_gram.ERROR)


def test_independence_is_remembered_only_for_the_columns_and_weights_it_was_shown_on():
    X = np.random.default_rng(0).normal(size=(900, 400))
    X[:, 399], X[:450, 1] = X[:, 0], X[:450, 2]
    design = open_design(cr.Model(cr.huber(1.0)), X, np.append(np.zeros(450), 1e3 * (-1) ** np.arange(450)), None)
    design.transposed(np.arange(400))
    assert design.clearly_independent(np.arange(100))
    assert not design.clearly_independent(np.array([0, 399]))
    on_first_half = design.curvature(design.setup.loss, np.zeros(401), 0.0)
    assert not on_first_half.clearly_independent(np.arange(100))
