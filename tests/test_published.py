"""Against NIST's certified values, and against glmnet, quantreg and MASS in R."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import cvxreg as cr
from cvxreg import w
from tests.support import shared

NIST = ["Norris", "Pontius", "NoInt1", "NoInt2", "Filip", "Longley", *(f"Wampler{k}" for k in range(1, 6))]


def nist(name):
    certified, data = shared.document("nist/certified.json")[name], shared.table(f"nist/{name}.csv")
    X = data.drop(columns="y").to_numpy(float)
    if certified["degree"]:
        X = X ** np.arange(1, certified["degree"] + 1)
    return cr.Model(intercept=certified["intercept"]), X, data["y"].to_numpy(float), certified


def with_intercept(fit):
    return np.append([fit.intercept] * fit.model.intercept, fit.coef)


@pytest.mark.parametrize("name", NIST)
def test_nist_coefficients_and_standard_errors(name):
    model, X, y, certified = nist(name)
    fit = model.fit(X, y)
    assert_allclose(with_intercept(fit), np.float64(certified["coef"]), rtol=1e-7 if name == "Filip" else 1e-9)
    inference, exact_fit = fit.inference(X, y), float(certified["residual_sd"]) == 0
    assert_allclose(
        inference.stderr,
        np.float64(certified["stderr"]),
        rtol=1e-6 if name == "Filip" else 1e-9,
        atol=1e-10 * exact_fit,
    )
    assert_allclose(inference.sigma, float(certified["residual_sd"]), rtol=1e-7, atol=1e-10 * exact_fit)


@pytest.mark.parametrize("length", [1, 5, 100])
@pytest.mark.parametrize(("name", "digits"), [("Longley", 11), ("Filip", 6)])
def test_nist_from_batches(name, digits, length):
    model, X, y, certified = nist(name)
    moments = cr.Moments.from_batches((X[k : k + length], y[k : k + length]) for k in range(0, len(y), length))
    assert_allclose(with_intercept(model.fit(moments)), np.float64(certified["coef"]), rtol=10.0**-digits)


def test_the_normal_equations_on_filip_are_rejected():
    model, X, y, _ = nist("Filip")
    design = np.column_stack([X, np.ones(len(y))])
    answer = np.linalg.solve(design.T @ design, design.T @ y)
    assert model.verify(X, y, answer[:-1], answer[-1]).status == "suboptimal"


@pytest.mark.parametrize("engine", shared.ENGINES)
def test_glmnet_on_prostate(engine):
    reference, data = shared.document("references/glmnet_prostate.json"), shared.table("classic/prostate.csv")
    X, y, count = data[reference["features"]], data["lpsa"], 0
    for case in reference["cases"]:
        weights = np.array(reference["weights"]) if case["weighted"] else None
        factors = np.array(case["penalty_factor"] or [1] * 8, dtype=float)
        factors *= 8 / factors.sum()
        e, spread = w.standardized() if case["standardize"] else w, np.sqrt(np.cov(y, aweights=weights, ddof=0))
        penalty = case["alpha"] * cr.l1(factors * e) + (1 - case["alpha"]) / spread * cr.ridge(np.sqrt(factors) * e)
        lower, upper = (
            np.nan_to_num(np.array(case[side], dtype=float), nan=absent)
            for side, absent in (("lower_limits", -np.inf), ("upper_limits", np.inf))
        )
        for expected in case["fits"]:
            fit = cr.Model(cr.squared() + expected["lambda"] * penalty, w.between(lower, upper)).fit(
                X, y, sample_weight=weights, engine=engine
            )
            assert_allclose(fit.coef, expected["coef"], rtol=0, atol=1e-6 * np.abs(expected["coef"]).max())
            assert ((fit.coef == 0) == (np.array(expected["coef"]) == 0)).all()
            count += 1
    assert count == 72


@pytest.mark.parametrize("engine", shared.ENGINES)
@pytest.mark.parametrize("file", ["quantreg_rq", "mass_rlm_huber"])
def test_robust_fits_from_r(file, engine):
    for case in shared.document(f"references/{file}.json")["cases"]:
        data = shared.table(case["data"])
        loss = cr.quantile(case["tau"]) if "tau" in case else cr.huber(case["delta"])
        fit = cr.Model(loss).fit(data[case["features"]], data[case["response"]], engine=engine)
        assert_allclose(with_intercept(fit), [case["intercept"], *case["coef"]], rtol=1e-9, atol=1e-12)
