import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import Lasso

import cvxreg as cr
from cvxreg import w
from tests.support.conformance import FAMILY_MODELS, MIXED_MODELS, twins
from tests.support.precise import Precise


def drawn(seed):
    """A problem in random units; every fourth has a condition number of up to 1e9."""
    r = np.random.default_rng(seed)
    n, p, ill = 30, int(r.integers(2, 7)), seed % 4 == 0
    X = r.normal(size=(n, p))
    if ill:
        X = X * np.geomspace(1, 10.0 ** -r.integers(4, 10), p) @ np.linalg.qr(r.normal(size=(p, p)))[0]
    y = X @ r.normal(size=p) + r.choice([1, 0.05]) * r.normal(size=n)
    x_unit, y_unit = 10.0 ** r.integers(-6, 7, 2)
    X, y = (X + r.choice([0, 100]) * (not ill)) * x_unit, (y + 3) * y_unit
    kind = 0 if ill and seed % 8 == 0 else r.integers(6)
    settings = {
        "l1": 0.1 * x_unit * y_unit * (kind in (1, 3, 5)),
        "ridge": 0.3 * x_unit**2 * (kind in (2, 3)),
        "positive": bool(kind == 4),
        "total": y_unit / x_unit if kind == 5 else None,
    }
    constraints = [w >= 0] * settings["positive"] + ([w.sum() == settings["total"]] if kind == 5 else [])
    return (
        r,
        X,
        y,
        cr.Model(cr.squared() + settings["l1"] * cr.l1(w) + settings["ridge"] * cr.ridge(w), constraints),
        settings,
    )


@pytest.mark.parametrize("block", range(4))
def test_thousands_of_perturbed_answers_against_60_digit_optima(block):
    decided = 0
    for seed in range(40 * block, 40 * block + 40):
        r, X, y, model, settings = drawn(seed)
        exact = Precise(X, y, **settings)
        optimum = exact.optimum(model.fit(X, y).coef)
        least, centre = exact.objective(optimum), np.array(optimum, dtype=float)

        def excess(point, exact=exact, least=least):
            value = exact.objective(point)
            return float((value - least) / max(value, 1e-6 * exact.null_loss))

        for trial in range(16):
            # Half the moves are along the flattest direction, where the gradient says least.
            move = (
                np.linalg.svd(X - X.mean(axis=0))[2][-1]
                if trial % 2
                else r.normal(size=X.shape[1]) * (r.random(X.shape[1]) < 0.7)
            )
            move = np.abs(move) if settings["positive"] else move - move.mean() if settings["total"] else move
            move = np.append(move * y.std() / X.std(axis=0).mean(), 0.0)
            move[-1] = -X.mean(axis=0) @ move[:-1] + y.std() * (trial % 2 == 0)
            wanted, length = [1e-10, 1e-7, 10 ** r.uniform(-13, -3), 10 ** r.uniform(-9, -7)][trial // 4], 1e-4
            for _ in range(6):
                length *= np.clip(wanted / max(excess(centre + length * move), 1e-30), 1e-6, 1e6) ** 0.6
            point = centre + length * move
            certificate, true = model.verify(X, y, point[:-1], point[-1]), excess(point)
            assert certificate.gap >= true, (seed, trial)
            if certificate.status == "optimal":
                assert true <= 1e-8 + certificate.floor, (seed, trial)
            if certificate.status == "suboptimal":
                assert true > 1e-8, (seed, trial)
            if certificate.floor < 1e-9 and certificate.violation <= 1e-8 and not 3e-10 < true < 5e-8:
                assert certificate.status == ("optimal" if true < 1e-8 else "suboptimal"), (seed, trial)
                assert certificate.gap <= 1.01 * true + 1e-10
                decided += 1
    assert decided > 350


@pytest.mark.parametrize("kind", ["raw units", "y small", "wide"])
@pytest.mark.parametrize("spec", FAMILY_MODELS[::3] + MIXED_MODELS, ids=str)
def test_a_verdict_for_every_family(spec, kind):
    pair = twins(spec, kind)
    X, y, fit = pair.case.X, pair.case.y, pair.model.fit(pair.case.X, pair.case.y)
    assert pair.model.verify(X, y, fit.coef).status == "optimal"
    off = pair.model.verify(X, y, fit.coef, fit.intercept + 0.3 * y.std())
    assert off.status == "suboptimal"
    assert off.gap == pytest.approx(1 - fit.objective / off.objective, abs=1e-9)


def test_it_says_which_column_should_be_non_zero(diabetes):
    X, y = diabetes
    model = cr.Model(cr.squared() + cr.l1(w.standardized()))
    fit = model.fit(X, y)
    refitted = cr.Model(model.objective, w["bp"] == 0).fit(X, y)
    for coef in (refitted.coef, pd.Series(fit.named | {"bp": 0.0})[::-1]):
        certificate = model.verify(X, y, coef)
        assert (certificate.status, certificate.worst) == ("suboptimal", "bp")
        assert "'bp' is 0 but should be non-zero" in str(certificate)


def test_it_says_which_constraint_is_broken_and_by_how_much(xy):
    model = cr.Model(constraints={"signs": w >= -5, "total": w.sum() <= 1})
    certificate = model.verify(*xy, [1, 0.25, 0, 0, 0, 0])
    assert (certificate.status, certificate.worst, certificate.violation) == (
        "violated",
        "total",
        pytest.approx(0.25 / 2.25),
    )
    assert "'total' is broken by 0.25" in str(certificate)


def test_a_bound_at_zero_is_judged_in_the_columns_units(xy):
    X, y = xy[0] * 1e3, xy[1]
    assert cr.Model(constraints=w >= 0).verify(X, y, [0, -1e-6, 0, 0, 0, 0]).violation == pytest.approx(
        1e-6 * X[:, 1].std() / y.std()
    )


def test_scikit_learn_at_loose_and_tight_tolerance(diabetes):
    X, y = diabetes
    model = cr.Model(cr.squared() + 0.1 * cr.l1(w))
    for tol, status in ((1e-2, "suboptimal"), (1e-12, "optimal")):
        peer = Lasso(0.1, tol=tol, max_iter=10**5).fit(X, y)
        assert model.verify(X, y, peer.coef_, peer.intercept_).status == status


def test_huge_cancelling_coefficients_cannot_buy_a_large_floor(xy):
    X, y = xy
    X[:, 1] = X[:, 0]
    assert not cr.Model().verify(X, y, [1e17, -1e17, 0, 0, 0, 0]).optimal


def test_a_missing_intercept_respects_its_constraints(xy):
    model = cr.Model(cr.huber(1), w.intercept >= 2)
    assert model.verify(*xy, model.fit(*xy).coef).optimal


@pytest.mark.parametrize(
    ("coef", "says"), [(np.zeros(7), "intercept separately"), ([np.nan] * 6, "NaN"), (None, "coef")]
)
def test_bad_coefficients(xy, coef, says):
    with pytest.raises(cr.DataError, match=says):
        cr.Model().verify(*xy, coef)


def test_the_floor_covers_a_rounded_intercept_where_the_optimum_is_zero(xy):
    y = np.full(100, 0.1)
    assert cr.Model().verify(xy[0], y, np.zeros(6), np.nextafter(0.1, 1)).optimal
    assert cr.Model().verify(xy[0], y, np.zeros(6), 0.1001).status == "suboptimal"
