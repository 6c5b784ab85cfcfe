"""What must hold of any data: seeded property tests."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import sparse

import cvxreg as cr
from cvxreg import w

seeds = st.integers(0, 2**31)
losses = st.sampled_from(["squared", "huber", "quantile"])


def draw(seed):
    r = np.random.default_rng(seed)
    n, p = r.integers(25, 60), r.integers(2, 9)
    X = r.standard_normal((n, p)) + r.standard_normal((n, 1))
    return r, X, X @ r.standard_normal(p) + r.standard_normal(n)


def model_in(loss, e, unit=1.0, order=slice(None), p=8):
    """An elastic net with a floor and a cap on the sum, on the expression `e`, for a y in `unit`."""
    factor = unit ** (1 if loss == "quantile" else 2)
    chosen = {"squared": cr.squared(), "huber": cr.huber(0.7 * unit), "quantile": cr.quantile(0.37)}[loss]
    return cr.Model(
        chosen + factor * (0.05 * cr.l1(e) + 0.1 * cr.ridge(e)), [e >= -np.linspace(0, 1, p)[order], e.sum() <= 1]
    )


@given(seeds, losses, st.integers(-8, 8))
def test_units_do_not_matter(seed, loss, power):
    r, X, y = draw(seed)
    p, unit = X.shape[1], 10.0**power
    scales = 10.0 ** r.integers(-6, 7, p)
    plain = model_in(loss, w, p=p).fit(X, y)
    scaled = model_in(loss, w * (scales / unit), unit, p=p).fit((X + r.integers(0, 1000, p)) * scales, y * unit)
    assert_allclose(scaled.coef * scales / unit, plain.coef, atol=1e-8)
    assert ((scaled.coef == 0) == (plain.coef == 0)).all()


@given(seeds, losses)
def test_the_order_of_rows_and_columns_does_not_matter(seed, loss):
    r, X, y = draw(seed)
    p = X.shape[1]
    rows, columns = r.permutation(len(y)), r.permutation(p)
    shuffled = model_in(loss, w, order=columns, p=p).fit(X[rows][:, columns], y[rows])
    assert_allclose(shuffled.coef, model_in(loss, w, p=p).fit(X, y).coef[columns], atol=1e-9)


@given(seeds, losses)
def test_integer_weights_are_repeated_rows(seed, loss):
    r, X, y = draw(seed)
    counts, model = r.integers(0, 4, len(y)), model_in(loss, w.standardized(), p=X.shape[1])
    weighted, repeated = model.fit(X, y, sample_weight=counts), model.fit(X.repeat(counts, axis=0), y.repeat(counts))
    assert_allclose(weighted.coef, repeated.coef, atol=1e-9)
    assert_allclose(weighted.objective, repeated.objective, rtol=1e-10)


@given(seeds, losses, st.sampled_from(["auto", "conic", "clarabel"]))
def test_sparse_storage_does_not_matter(seed, loss, engine):
    r, X, y = draw(seed)
    X, model = X * (r.random(X.shape) < 0.5), model_in(loss, w, p=X.shape[1])
    assert_allclose(model.fit(sparse.coo_array(X), y, engine=engine).coef, model.fit(X, y).coef, atol=1e-8)


@given(seeds, st.sampled_from([cr.l1, cr.ridge, cr.norm2, cr.linf]), losses)
def test_a_penalty_is_a_budget_at_its_shadow_price(seed, penalty, loss):
    _, X, y = draw(seed)
    base = model_in(loss, w, p=X.shape[1]).objective
    limit = 0.5 * {cr.l1: np.sum, cr.ridge: lambda a: a @ a / 2, cr.norm2: np.linalg.norm, cr.linf: np.max}[penalty](
        np.abs(cr.Model(base).fit(X, y).coef)
    )
    budgeted = cr.Model(base, {"budget": penalty(w) <= limit + 1e-3}).fit(X, y)
    penalised = cr.Model(base + budgeted.constraints["budget"].dual * penalty(w)).fit(X, y)
    assert_allclose(penalised.coef, budgeted.coef, atol=1e-7)
