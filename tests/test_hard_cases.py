"""Small inputs that established tools get wrong. The right answers come from solves in 80 digits or more."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

import cvxreg as cr
from cvxreg import w
from tests.support import shared

pytestmark = pytest.mark.parametrize("engine", [*shared.ENGINES, "active_set"])

SPREAD = [1e-6, 1e-3, 1, 1e3, 1e6, 1e9]
POSITIVE = np.array([3.092, 0, 1.213, 0.162, 0.080, 0.660])


def lasso(strength):
    return cr.Model(cr.squared() + strength * cr.l1(w))


def timestamp(X):
    return np.column_stack([1.7e9 + 3600 * X[:, 0], X[:, 1:]])


NON_NEGATIVE = cr.Model(constraints=w >= 0)
# name: (change to X, factor on y, model, answer, unit of the answer's last digit)
CASES = {
    "tiny y": (1, 1e-6, NON_NEGATIVE, POSITIVE * 1e-6, 1e-9),
    "huge y": (1, 1e6, NON_NEGATIVE, POSITIVE * 1e6, 1e3),
    "large X": (1e3, 1, NON_NEGATIVE, POSITIVE * 1e-3, 1e-6),
    "tiny X": (1e-6, 1, lasso(3.0487e-7), np.array([2.707, -1.668, 0.743, 0, 0, 0.332]) * 1e6, 1e3),
    "budget": (
        1e6,
        1,
        cr.Model(constraints=cr.l1(w) <= 3.3615e-6),
        np.array([2.132, -1.040, 0.190, 0, 0, 0]) * 1e-6,
        1e-9,
    ),
    "zeros": (1, 1, lasso(0.30487), [2.707, -1.668, 0.743, 0, 0, 0.332], 1e-3),
    "timestamp": (timestamp, 1, lasso(1097.54), [0.00078, 0, 0, 0, 0, 0], 1e-5),
    "simplex out of reach": (1, 1e9, cr.Model(constraints=cr.simplex(w)), [1, 0, 0, 0, 0, 0], 1e-15),
    "spread scales": (SPREAD, 1, lasso(1.0503e8), [0, 0, 0, 0, 0, 1.0163e-9], 1e-13),
    "order across scales": (
        SPREAD,
        1,
        cr.Model(constraints=w.diff() <= 0),
        [3.0921e6, 1.2113, 1.2113, 1.6241e-4, 8.0167e-8, 6.6063e-10],
        [1e2, 1e-4, 1e-4, 1e-8, 1e-12, 1e-14],
    ),
    "infinite bounds": (
        1,
        1,
        cr.Model(constraints=w <= [1, *[np.inf] * 5], intercept=False),
        [1, -2.0414, 0.8869, -0.1399, 0.1670, 0.8050],
        1e-4,
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_known_answers(xy, engine, name):
    change, factor, model, answer, digit = CASES[name]
    X, y = xy
    fit = model.fit(change(X) if callable(change) else X * change, y * factor, engine=engine)
    assert (np.abs(fit.coef - answer) <= digit).all()
    assert ((fit.coef == 0) == (np.array(answer) == 0)).all()


def test_equal_weights_are_not_certified_where_the_objective_cannot_tell(xy, engine):
    X, y = xy[0], xy[1] * 1e9
    model = cr.Model(constraints=cr.simplex(w))
    certificate = model.verify(X, y, np.full(6, 1 / 6))
    assert abs(certificate.objective / model.fit(X, y, engine=engine).objective - 1) < 1e-8
    assert not certificate.optimal


def test_boxed_longley(engine):
    data = shared.table("nist/Longley.csv")
    X, y = data.drop(columns="y"), data["y"]
    most = 0.3 * y.std() / X.std()
    fit = cr.Model(constraints=w.between(-most, most)).fit(X, y, engine=engine)
    assert_allclose(fit.coef, [97.63, 0.0106, -1.088, -0.5143, 0.1515, 221.3], rtol=2e-3)
    assert (np.abs(fit.coef) <= most).all()


def test_constant_column(xy, engine):
    X, y = xy
    X[:, 3] = 0.1
    assert NON_NEGATIVE.fit(X, y, engine=engine).coef[3] == 0.0


def test_infeasible_by_a_millionth(xy, engine):
    model = cr.Model(constraints={"floor": w[0] >= 1, "cap": w[0] <= 1 - 1e-6, "sign": w[1] >= 0})
    with pytest.raises(cr.InfeasibleError) as caught:
        model.fit(*xy, engine=engine)
    assert caught.value.conflict == ["floor", "cap"]


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_year_population_income(xy, engine, form):
    X = xy[0][:, :3] * [17, 1e8, 1e4] + [1980, 3e8, 3e4]
    assert_allclose(cr.Model().fit(form(X), xy[1], engine=engine).coef, [0.17935, -1.9921e-8, 1.0594e-4], rtol=5e-5)


def test_synthetic_california(engine):
    data = shared.table("synth/prop99_cigsale_wide.csv").query("year <= 1988")
    reference = shared.document("references/quadprog_prop99.json")
    fit = cr.Model(constraints=cr.simplex(w), intercept=False).fit(
        data[reference["features"]], data["California"], engine=engine
    )
    assert_allclose(fit.coef, reference["exact"]["coef"], rtol=1e-9)
    assert fit.not_unique == ()


def test_a_huge_mean_in_batches(xy, engine):
    X, y = xy
    X[:, 0] += 1e8
    moments = cr.Moments.from_batches((X[k : k + 7], y[k : k + 7]) for k in range(0, 100, 7))
    exact = np.linalg.lstsq(np.column_stack([X - X[0], np.ones(100)]), y, rcond=None)[0]
    assert_allclose(cr.Model().fit(moments, engine=engine).coef, exact[:6], rtol=1e-10)


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_a_total_beside_its_parts(xy, engine, dtype):
    X, y = xy
    X[:, 5] = X[:, 0] + X[:, 1]
    least_norm = np.linalg.pinv(X - X.mean(axis=0), 1e-10) @ (y - y.mean())
    fit = cr.Model().fit(X.astype(dtype), y, engine=engine)
    if engine == "active_set":  # it finds a minimiser, not the least one
        assert_allclose(X @ fit.coef, X @ least_norm, atol=1e-5)
        assert np.abs(fit.coef).max() < 10
    else:
        assert_allclose(fit.coef, least_norm, atol=1e-6)


@pytest.mark.parametrize(
    "model",
    [cr.Model(), lasso(0.1), NON_NEGATIVE, cr.Model(cr.squared() + cr.ridge(w), [w.sum() == 0, cr.l1(w) <= 1])],
    ids=range(4),
)
def test_constant_target(xy, engine, model):
    fit = model.fit(xy[0], np.full(100, 0.1), engine=engine)
    assert not fit.coef.any()
    assert fit.intercept == 0.1
