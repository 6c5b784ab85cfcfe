"""Models with many sparse dummies, against Clarabel and closed forms."""

import cvxpy as cp
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

import cvxreg as cr
from cvxreg import w
from cvxreg.data import absorbed
from tests.support.dummies import CONTROLS, least_squares, panel
from tests.support.peers import by_clarabel

pytestmark = pytest.mark.filterwarnings("ignore:Solution may be inaccurate")

controls, effects = w[:CONTROLS], w[CONTROLS:]
LAM = cr.Param("lam")
CATEGORY = np.repeat([0, 1], [320, 12])
MODELS = {
    "lasso": ("within", cr.Model(cr.squared() + 0.3 * cr.l1(controls))),
    "factors": ("within", cr.Model(cr.squared() + 0.3 * cr.l1(w * (np.arange(336) < CONTROLS)))),
    "signs": ("within", cr.Model(constraints=controls >= 0, intercept=False)),
    "fused": ("within", cr.Model(cr.squared() + 0.2 * cr.l1(controls.diff()), controls.sum() == 1)),
    "ball": ("within", cr.Model(constraints=cr.norm2(controls) <= 0.5)),
    "custom": ("within", cr.Model(cr.squared() + 0.2 * cr.custom(cp.log_sum_exp, controls))),
    "shrunk effects": ("lapack", cr.Model(cr.squared() + 1e-3 * cr.ridge(effects))),
    "sums": ("lapack", cr.Model(cr.squared() + cr.ridge(w[0]), [effects.sum(by=CATEGORY) == 0, w[9] - w[1] == 2])),
    "median": ("interior", cr.Model(cr.quantile(0.5))),
}


@pytest.mark.parametrize("name", MODELS)
@pytest.mark.parametrize("oddity", ["none", "weights", "a constant within levels", "a sum of one and another"])
def test_against_clarabel(name, oddity):
    (engine, model), (X, y, codes) = MODELS[name], panel()
    weights = np.random.default_rng(1).integers(0, 3, len(y)) if oddity == "weights" else None
    if oddity.startswith("a "):
        X[:, 2] = np.cos(codes[0]) + (oddity == "a sum of one and another") * X[:, 3]
    if name == "custom" and oddity == "a constant within levels":
        model = cr.Model(model.objective, controls >= -5)  # or it would have no minimiser
    fit = model.fit(X := sparse.csr_array(X), y, sample_weight=weights, engine=engine)
    assert fit.objective == pytest.approx(by_clarabel(model, X, y, sample_weight=weights), rel=1e-7)
    assert np.abs(fit.coef).max() < 100


def test_a_path_is_that_of_the_demeaned_columns():
    X, y, (code,) = panel(levels=(350,))
    means = np.eye(350)[code] @ np.linalg.pinv(np.eye(350)[code])
    grid, few = np.append(np.geomspace(2, 1e-3, 12), 0), X[:, :CONTROLS]
    path = cr.Model(cr.squared() + LAM * cr.l1(controls)).path(sparse.csr_array(X), y, grid)
    demeaned = cr.Model(cr.squared() + LAM * cr.l1(w)).path(few - means @ few, y - means @ y, grid)
    assert_allclose(path.coef[:, :CONTROLS], demeaned.coef, atol=1e-10)
    assert_allclose(path.objective, demeaned.objective, rtol=1e-11)
    assert [path[0].engine, path[12].engine] == ["within", "lapack"]


@pytest.mark.parametrize("constraints", [[], [w[0] == 0]], ids=["free", "pinned"])
def test_many_targets(constraints):
    X, y, _ = panel()
    Y = y[:, None] * np.arange(1, 4) + np.random.default_rng(0).normal(size=(len(y), 3))
    fits = cr.Model(constraints=constraints).fit_many(sparse.csr_array(X), Y)
    first = len(constraints)
    assert_allclose(fits.coef[:, first:], [least_squares(X[:, first:], target)[0] for target in Y.T], atol=1e-9)


def test_sums_that_only_pin_the_effects_down_cost_nothing():
    X, y, _ = panel(rows=4000)
    fit = cr.Model(constraints={"sums": effects.sum(by=CATEGORY) == 1}).fit(sparse.csr_array(X), y)
    assert_allclose(fit.coef, least_squares(X, y)[0] + np.append([0] * CONTROLS, 1 / np.array([320, 12])[CATEGORY]))
    assert not fit.constraints["sums"].dual.any()


def test_standard_errors():
    X, y, _ = panel(rows=4000, first=1)
    Z, held = np.column_stack([np.ones(len(y)), X]), sparse.csr_array(X)
    inverse, residual = np.linalg.inv(Z.T @ Z), y - Z @ np.linalg.lstsq(Z, y, rcond=None)[0]
    fit = cr.Model().fit(held, y)
    assert_allclose(fit.inference(held, y).stderr ** 2, inverse.diagonal() * (residual @ residual) / (4000 - 335))
    sandwich = inverse @ (Z.T * residual**2) @ Z @ inverse
    assert_allclose(fit.inference(held, y, cov="HC0").stderr ** 2, sandwich.diagonal())


def test_within_says_why_it_declines():
    X, y, _ = panel()
    with pytest.raises(cr.ModelError, match="a few of the coefficients"):
        cr.Model(cr.squared() + cr.l1(w)).fit(sparse.csr_array(X), y, engine="within")


@pytest.mark.parametrize("unused", [300, 40_000])
@pytest.mark.parametrize("constraints", [[], [effects[:332].sum() == 0], [w[0] >= -50]], ids=["free", "sum", "bound"])
def test_levels_that_no_row_has_get_zero(unused, constraints):
    X, y, _ = panel(rows=4000)
    fit = cr.Model(constraints=constraints).fit(sparse.hstack([X, sparse.csr_array((len(y), unused))]), y)
    assert fit.objective == pytest.approx(least_squares(X, y)[1], rel=1e-10)
    assert not fit.coef[X.shape[1] :].any()


def test_without_room_for_the_factor_another_way_is_taken(monkeypatch):
    monkeypatch.setattr(absorbed, "has_room", lambda numbers: False)
    (X, y, _), model = panel(), MODELS["lasso"][1]
    fit = model.fit(X := sparse.csr_array(X), y)
    assert fit.engine != "within"
    assert fit.objective == pytest.approx(by_clarabel(model, X, y), rel=1e-7)
