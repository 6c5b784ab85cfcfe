import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

import cvxreg as cr
from cvxreg import reference, w
from tests.support import shared
from tests.support.conformance import MODELS, twins

LASSO = cr.Model(cr.squared() + 0.30487 * cr.l1(w))


def test_pinv_is_the_textbook_formula(xy):
    X, y = xy
    X[:, 5] = X[:, 0]
    assert_allclose(reference.pinv(cr.Model(intercept=False), X, y).coef, np.linalg.pinv(X) @ y)
    ridge = cr.Model(cr.squared(reduction="sum") + 7 * cr.ridge(w), intercept=False)
    assert_allclose(
        reference.pinv(ridge, sparse.csr_array(X), y).coef, np.linalg.inv(X.T @ X + 7 * np.eye(6)) @ X.T @ y
    )


@pytest.mark.parametrize("kind", ["raw units", "y small", "X large", "timestamp", "copied", "wide", "weighted"])
def test_pinv_on_every_linearly_constrained_model(kind):
    for spec in MODELS:
        if spec[0] == "squared" and (
            spec[1] in (None, "l1", "fused") or spec[1:3] in (("ridge", "penalty"), ("smooth", "penalty"))
        ):
            pair = twins(spec, kind)
            assert (
                pair.fault(reference.pinv(pair.model, pair.case.X, pair.case.y, sample_weight=pair.case.weights))
                is None
            ), spec


@pytest.mark.parametrize(
    ("model", "at", "says"),
    [
        (LASSO, [1, -1, 1, 1, 0, 1], "sign"),
        (LASSO, [1, -1, 0, 0, 0, 1], "multiplier"),
        (cr.Model(constraints=w >= 0), np.ones(6), "breaks"),
        (cr.Model(constraints=cr.l1(w) <= 3), [3, 0, 0, 0, 0, 0], "multiplier"),
    ],
)
def test_pinv_rejects_a_wrong_active_set(xy, model, at, says):
    with pytest.raises(cr.NotCertifiedError, match=says):
        reference.pinv(model, *xy, at=at)


def test_pinv_needs_only_the_signs(xy):
    assert_allclose(
        reference.pinv(LASSO, *xy, at=[1, -1, 1, 0, 0, 1]).coef, [2.707, -1.668, 0.743, 0, 0, 0.332], atol=1e-3
    )


def soft(values, by):
    return np.sign(values) * np.maximum(np.abs(values) - by, 0)


def test_gradient_descent_step_by_step(xy):
    X, y = xy[0] + 1, xy[1]
    model = cr.Model(cr.squared(reduction="sum") + 5 * cr.ridge(w) + 20 * cr.l1(w))
    coef, b, history = np.zeros(6), 0.0, []
    for _ in range(4):
        residual = y - X @ coef - b
        coef, b = soft(coef + 1e-3 * (X.T @ residual - 5 * coef), 1e-3 * 20), b + 1e-3 * residual.sum()
        history.append(((y - X @ coef - b) ** 2).sum() / 2 + 2.5 * coef @ coef + 20 * np.abs(coef).sum())
    run = reference.gradient_descent(model, X, y, learning_rate=1e-3, epochs=4, standardize=False)
    assert_allclose([*run.coef, run.intercept, *run.history], [*coef, b, *history], rtol=1e-12)
    assert not run.converged


@pytest.mark.parametrize("batch", [1, 7])
def test_sgd_step_by_step(xy, batch):
    (X, y), coef = xy, np.zeros(6)
    for start in [*range(0, 100, batch)] * 2:
        rows = slice(start, start + batch)
        coef = np.maximum(soft(coef + 0.01 * (y[rows] - X[rows] @ coef) @ X[rows] / len(y[rows]), 0.001), -1)
    model = cr.Model(cr.squared() + 0.1 * cr.l1(w), w >= -1, intercept=False)
    run = reference.sgd(model, X, y, batch_size=batch, learning_rate=0.01, epochs=2, standardize=False, shuffle=False)
    assert_allclose(run.coef, coef, rtol=1e-11)


def test_lms_on_a_stream(xy):
    (X, y), coef, learner = xy, np.zeros(6), reference.LMS(0.05)
    for row, target in zip(X, y):
        coef += 0.05 * (target - coef @ row) * row
        assert_allclose(learner.update(row, target).coef, coef, rtol=1e-11)
    assert_allclose(reference.LMS(0.05).update(X, y).predict(X), X @ coef, rtol=1e-10)
    with pytest.raises(cr.DataError):
        learner.update([np.nan] * 6, 1.0)
    assert_allclose(learner.coef, coef, rtol=1e-11)


@pytest.fixture(params=["diabetes", "housing"])
def real(request, diabetes):
    if request.param == "diabetes":
        return diabetes
    data = shared.table("tall/california_housing.csv.gz").select_dtypes("number").dropna()
    return data.drop(columns="median_house_value"), data["median_house_value"]


@pytest.mark.parametrize("kind", ["plain", "ridge", "lasso", "signs", "simplex"])
def test_defaults_on_raw_units(real, kind):
    X, y = real
    penalty = {"ridge": 0.1 * cr.ridge(w), "lasso": 0.02 * y.std() * cr.l1(w.standardized())}.get(kind, 0)
    model = cr.Model(cr.squared() + penalty, {"signs": w >= 0, "simplex": cr.simplex(w)}.get(kind))
    best = model.fit(X, y).objective
    descent, stochastic = reference.gradient_descent(model, X, y), reference.sgd(model, X, y, random_state=0)
    assert descent.converged
    assert -1e-12 <= descent.objective / best - 1 <= 1e-6
    assert -1e-12 <= stochastic.objective / best - 1 <= (1e-2 if kind == "lasso" else 1e-3)


def test_options(diabetes):
    model, best = cr.Model(), cr.Model().fit(*diabetes).objective
    plain, fast = (reference.gradient_descent(model, *diabetes, accelerate=flag) for flag in (False, True))
    assert len(fast.history) < len(plain.history) / 5
    last, averaged, again = (
        reference.sgd(model, *diabetes, learning_rate=0.02, epochs=60, average=a, random_state=1)
        for a in (False, True, True)
    )
    assert best < averaged.objective == again.objective < min(last.objective, 1.01 * best)
    assert reference.sgd(model, *diabetes, batch_size=32, random_state=0).objective < 1.001 * best


def test_divergence_says_what_to_change(diabetes):
    for method in (reference.gradient_descent, reference.sgd):
        with pytest.raises(cr.ModelError, match=r"diverged.*below about"):
            method(cr.Model(), *diabetes, learning_rate=0.01, standardize=False)
    with pytest.raises(cr.ModelError, match="diverged"):
        reference.LMS(0.01).update(*diabetes)


@pytest.mark.parametrize("method", [reference.pinv, reference.gradient_descent, reference.sgd])
@pytest.mark.parametrize("objective", [cr.quantile(0.5), cr.squared() + cr.norm2(w)], ids=str)
def test_a_model_that_a_method_cannot_take_is_refused(xy, method, objective):
    with pytest.raises(cr.ModelError):
        method(cr.Model(objective), *xy)


def test_the_cross_check_on_raw_diabetes(diabetes):
    check = cr.Model(cr.squared() + cr.l1(w.standardized()), w[["sex", "bmi"]] >= 0).cross_check(*diabetes)
    assert [name for name, row in check.rows.items() if row.agrees] == [
        "active_set",
        "osqp",
        *["ecos"] * shared.HAS_ECOS,
        "clarabel",
        "pinv",
        "gd",
        "sgd",
    ]
    assert check.rows["clarabel"].coef[1] != 0 == check.rows["active_set"].coef[1]  # the solver's point is unpolished
    assert check.to_frame().loc["sgd", "verdict"] == "agrees"


@pytest.mark.parametrize("spec", MODELS[::4], ids=str)
def test_the_cross_check_covers_every_family(spec):
    pair = twins(spec, "raw units")
    check = pair.model.cross_check(pair.case.X, pair.case.y)
    assert check.agree, check
    assert check.rows["clarabel"].agrees
    assert all(row.note for row in check.rows.values() if row.agrees is None)
