"""The interior point on each of its linear systems, and `auto`'s handover to it."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, sparse

import cvxreg as cr
from cvxreg import w
from cvxreg.data.opening import open_design
from cvxreg.engines import ENGINES
from cvxreg.engines.base import Run
from cvxreg.problem.binding import bind
from cvxreg.runtime.limits import Clock
from tests.support.peers import by_clarabel, data

pytestmark = pytest.mark.filterwarnings("ignore:Solution may be inaccurate")

P = 300
BY, SCATTERED = np.arange(P) // 5, np.arange(P) % 40
MODELS = {
    "steps": (0.05 * cr.l1(w.diff()), []),
    "largest": (2 * cr.linf(w), [w[:20] >= 0]),
    "fused groups": (0.05 * cr.group_l2(w, by=BY) + 0.05 * cr.l1(w.diff()), []),
    "scattered groups": (0.05 * cr.group_l2(w, by=SCATTERED), [w.sum(by=SCATTERED) == 0]),
    "two balls": (0, [cr.norm2(w) <= 0.5, cr.norm2(w.diff()) <= 0.3]),
    "mixed budget": (0.1 * cr.ridge(w), [cr.l1(w) + 10 * cr.linf(w.diff()) + cr.group_l2(w, by=BY) <= 5]),
    "slack budgets": (0.05 * cr.l1(w), [cr.l1(w.diff()) <= 1e9, cr.norm2(w) <= 40, cr.linf(w) <= 1e6]),
    "ordered simplex": (0, [cr.simplex(w), w.diff() <= 0, w.intercept <= 1]),
}


def _thinned(X, share):
    return sparse.csr_array(X * (np.random.default_rng(1).random(X.shape) < share))


def _effects(rows):
    """A dummy for each row's level, and three full columns."""
    X, y = data(rows, P)
    X[:, 3:] = np.arange(rows)[:, None] % (P - 3) == np.arange(P - 3)
    return sparse.csr_array(X), y


DATA = {
    "wide": lambda: data(40, P),
    "tall": lambda: data(320, P),
    "sparse wide": lambda: (_thinned(data(80, P)[0], 0.03), data(80, P)[1]),
    "sparse tall": lambda: (_thinned(data(500, P)[0], 0.03), data(500, P)[1]),
    "fixed effects": lambda: _effects(700),
}
LOSSES = [cr.squared(), cr.huber(1), cr.quantile(0.3)]


@pytest.mark.parametrize("name", MODELS)
@pytest.mark.parametrize("kind", DATA)
def test_every_term_on_every_shape(name, kind):
    (X, y), (penalty, constraints) = DATA[kind](), MODELS[name]
    loss = LOSSES[0 if kind == "tall" else (list(MODELS).index(name) + list(DATA).index(kind)) % 3]
    weights = np.arange(len(y)) % 4
    fit = cr.Model(loss + penalty, constraints).fit(X, y, sample_weight=weights, engine="interior")
    peer = cr.Model(loss + penalty, constraints[1:2] if name == "slack budgets" else constraints)
    assert fit.objective == pytest.approx(by_clarabel(peer, X, y, sample_weight=weights), rel=1e-7)
    assert fit.certificate.violation < 1e-12


def test_a_fused_lasso_is_exact_in_its_values_zeros_and_ties():
    X, y = data(50, P)
    model = cr.Model(cr.squared() + 0.03 * cr.l1(w) + 0.1 * cr.l1(w.diff()))
    found, pivoted = (model.fit(X, y, engine=engine).coef for engine in ("interior", "active_set"))
    assert_allclose(found, pivoted, atol=1e-11)
    assert ((found == 0) == (pivoted == 0)).all()
    assert ((np.diff(found) == 0) == (np.abs(np.diff(pivoted)) < 1e-12)).all()


def test_groups_on_orthogonal_columns_shrink_by_the_formula():
    r = np.random.default_rng(0)
    X, y = np.linalg.qr(r.normal(size=(400, P)))[0] * 20, 4 * r.normal(size=400)
    free = (X.T @ y / 400).reshape(-1, 5)
    expected = (free * np.maximum(1 - 0.2 * 5**0.5 / np.linalg.norm(free, axis=1, keepdims=True), 0)).ravel()
    fit = cr.Model(cr.squared() + 0.2 * cr.group_l2(w, by=BY), intercept=False).fit(X, y, engine="interior")
    assert_allclose(fit.coef, expected, atol=1e-13)
    assert ((fit.coef == 0) == (expected == 0)).all()


@pytest.mark.parametrize("term", [cr.norm2(w), cr.linf(w), cr.linf(w) + cr.l1(w.diff())], ids=str)
def test_a_budgets_dual_is_the_slope_of_the_objective(term):
    X, y = data(40, P)
    fits = [cr.Model(constraints={"cap": term <= t}).fit(X, y, engine="interior") for t in (0.03, 0.03001, 0.02999)]
    slope = (fits[2].objective - fits[1].objective) / 2e-5
    assert fits[0].constraints["cap"].dual == pytest.approx(slope, rel=1e-3)


def test_constraints_that_conflict():
    model = cr.Model(cr.quantile(0.5) + cr.linf(w), {"sum": w.sum() >= 40, "ball": cr.norm2(w) <= 1, "signs": w >= 0})
    with pytest.raises(cr.InfeasibleError) as caught:
        model.fit(*data(40, P), engine="interior")
    assert set(caught.value.conflict) == {"sum", "ball"}


def test_slow_sweeps_give_way():
    """Without an intercept, columns with large means are nearly parallel."""
    X, y = data(90, 400)
    X, model = X + 40, cr.Model(cr.squared() + 0.05 * cr.group_l2(w, by=np.arange(400) // 5), intercept=False)
    assert "engine      descent" in model.explain(X, y)
    assert "fallbacks   interior" in model.explain(X, y)
    fit = model.fit(X, y)
    assert fit.engine == "interior"
    assert fit.objective == pytest.approx(by_clarabel(model, X, y), rel=1e-7)


def test_a_named_engine_never_gives_way():
    (X, y), model = data(40, P), cr.Model(cr.squared() + 0.2 * cr.linf(w))
    assert "engine      interior" in model.explain(X, y)
    assert model.fit(X, y, engine="active_set").engine == "active_set"


def test_a_path_that_gives_way_agrees_with_its_single_fits():
    X, y = data(40, P)
    model, grid = cr.Model(cr.quantile(0.5) + cr.Param("a") * cr.l1(w.diff())), np.geomspace(0.3, 0.01, 6)
    path = model.path(X, y, grid)
    assert "interior" in {fit.engine for fit in path}
    assert_allclose(path.objective, [by_clarabel(model.bind(a=a), X, y) for a in grid], rtol=1e-7)


def test_non_negative_least_squares_on_wide_sparse_columns():
    X, y = data(120, P)
    X = _thinned(X, 0.02)
    fit = cr.Model(constraints=w >= 0, intercept=False).fit(X, y, engine="interior")
    assert fit.objective == pytest.approx(optimize.lsq_linear(X.toarray(), y, (0, np.inf), "bvls").cost / 120, rel=1e-9)


@pytest.mark.parametrize("limit", [w <= 1e4, w >= -1e3, w.diff() <= 1e3], ids=str)
def test_a_limit_that_need_not_bind_does_not_push_dependent_columns_away(limit):
    X, y = data(120, 30)
    X, loss = np.column_stack([X, np.eye(10)[np.arange(120) % 10]]), cr.quantile(0.5)
    fit = cr.Model(loss, limit).fit(X, y, engine="interior")
    assert fit.objective == pytest.approx(by_clarabel(cr.Model(loss), X, y), rel=1e-9)
    assert np.abs(fit.coef).max() < 5
    assert fit.certificate.floor < 1e-12


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("value", [0.0, 3.0])
@pytest.mark.parametrize(
    ("penalty", "limit"),
    [(0, w >= 0), (0, w.between(-5, 10)), (0.1 * cr.norm2(w[:3]), w.sum() <= 100), (0.5 * cr.linf(w), w >= 0)],
    ids=str,
)
def test_a_constant_column_gets_zero(form, value, penalty, limit):
    X, y = data(40, 9)
    X[:, 8] = value
    assert cr.Model(cr.huber(1) + penalty, limit).fit(form(X), y, engine="interior").coef[8] == 0


def test_a_constant_column_takes_what_a_constraint_needs():
    X, y = data(40, 9)
    X[:, 8] = 1.0
    fit = cr.Model(constraints=w.sum() == 0).fit(X, y, engine="interior")
    assert fit.coef[8] == pytest.approx(-np.linalg.lstsq(X, y, rcond=None)[0][:8].sum(), rel=1e-10)


def test_the_largest_coefficients_are_exactly_equal():
    sizes = np.abs(cr.Model(cr.huber(1) + 2 * cr.linf(w)).fit(*data(40, P), engine="interior").coef)
    assert (sizes == sizes.max()).sum() == (sizes > sizes.max() * (1 - 1e-9)).sum() > 200


@pytest.mark.parametrize("term", [cr.l1(w.diff()), cr.ridge(w.diff()), cr.linf(w)], ids=str)
def test_a_strength_of_zero_still_gives_the_least_norm(term):
    X, y = data(20, 900)
    X *= np.linspace(1, 5, 900)
    fit = cr.Model(cr.squared() + cr.Param("a") * term, intercept=False).bind(a=0).fit(X, y)
    assert_allclose(fit.coef, np.linalg.pinv(X) @ y, atol=1e-12)


def test_wide_least_squares_under_an_equality_has_the_least_norm():
    X, y = data(20, 900)
    X *= np.linspace(1, 5, 900)
    fit = cr.Model(constraints=w.sum() == 1, intercept=False).fit(X, y)
    assert_allclose(fit.coef, np.linalg.pinv(np.vstack([X, np.ones(900)])) @ np.append(y, 1), atol=1e-12)


def test_a_banded_factor_is_not_charged_as_a_dense_one():
    """On millions of points that would exhaust even an endless allowance."""
    model, run = cr.Model(cr.squared() + 1e-3 * cr.ridge(w.diff())), Run(clock=Clock().allowing(1e9))
    y = np.random.default_rng(0).normal(size=20_000)
    ENGINES["lapack"].solve(bind(model, open_design(model, None, y, None)), None, run)
    assert not run.clock.expired


def test_a_band_is_handed_over_however_many_columns_it_has():
    """Sweeps crawl on a blur, and a dense factor of these columns would take most of a gigabyte."""
    r, count = np.random.default_rng(0), 9000
    blur = sparse.diags_array(list(np.exp(-(np.arange(-9, 10) ** 2) / 12)), offsets=range(-9, 10), shape=(count,) * 2)
    y = blur @ (r.random(count) < 0.05) + 0.01 * r.normal(size=count)
    fit = cr.Model(constraints=w >= 0, intercept=False).fit(blur, y)
    pull = blur.T @ (y - blur @ fit.coef)
    assert fit.engine == "interior"
    assert max(pull.max(), np.abs(pull[fit.coef > 0]).max()) < 1e-10
