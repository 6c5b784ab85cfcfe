"""`fit_many` and `bootstrap`."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import optimize

import cvxreg as cr
from cvxreg import w


@pytest.mark.parametrize(
    "model",
    [
        cr.Model(),
        cr.Model(cr.squared() + 0.1 * cr.l1(w), w.sum() == 1),
        cr.Model(cr.huber(1) + cr.ridge(w)),
        cr.Model(cr.quantile(0.33), cr.norm2(w) <= 1),
    ],
    ids=range(4),
)
@pytest.mark.parametrize("shape", [(50, 6), (20, 230)])
def test_many_targets_equal_one_at_a_time(model, shape):
    r = np.random.default_rng(0)
    X, weights = r.normal(size=shape), r.integers(1, 4, shape[0])
    Y = pd.DataFrame(r.normal(size=(shape[0], 4)) * [1, 10, 0, 0.1] + 7, columns=list("abcd"))
    fits = model.fit_many(X, Y, sample_weight=weights)
    for name, fit in zip(Y, fits):
        assert fit.objective == pytest.approx(
            model.fit(X, Y[name], sample_weight=weights).objective, rel=1e-9, abs=1e-12
        )
        assert fits[name].intercept == fit.intercept
    assert_allclose(fits.predict(X), X @ fits.coef.T + fits.intercept)


def test_thousands_of_targets_do_not_depend_on_n_jobs():
    r = np.random.default_rng(0)
    X, model = r.random((400, 8)), cr.Model(constraints=w >= 0, intercept=False)
    Y = X @ r.normal(size=(8, 3000)) + r.normal(size=(400, 3000))
    one, two = (model.fit_many(X, Y, n_jobs=jobs) for jobs in (1, 2))
    assert_array_equal(one.coef, two.coef)
    assert_allclose(one.coef[::100], [optimize.nnls(X, y)[0] for y in Y.T[::100]], atol=1e-10)


def test_a_bad_target_is_named(xy):
    with pytest.raises(cr.DataError, match=r"'second' of Y .* row 0"):
        cr.Model().fit_many(xy[0], pd.DataFrame({"first": xy[1], "second": np.nan}))


def test_the_bootstrap_spread_is_the_sandwich_standard_error(xy):
    X, y = xy
    draws = cr.Model().bootstrap(X, y, n=600, random_state=0)
    design = np.column_stack([X, np.ones(100)])
    influence = np.linalg.pinv(design) * (y - design @ np.linalg.pinv(design) @ y)
    assert_allclose(draws.coef.std(axis=0), np.linalg.norm(influence, axis=1)[:6], rtol=0.15)
    assert_allclose(draws.interval(0.9), np.percentile(draws.coef, [5, 95], axis=0).T)


def test_shares_seeds_and_n_jobs(xy):
    model = cr.Model(cr.squared() + 0.03 * cr.l1(w), {"cap": w[0] <= 3, "floor": w >= -1})
    one, two, other = (
        model.bootstrap(*xy, n=60, random_state=seed, n_jobs=jobs) for seed, jobs in ((1, 1), (1, 2), (2, 1))
    )
    assert_array_equal(one.coef, two.coef)
    assert (one.coef != other.coef).any()
    assert 0 < one.share_upper[0] == one.share_active["cap"] == np.mean(one.coef[:, 0] == 3) < 1
    assert list(one.share_lower) == list(one.share_active["floor"]) == [0, 1, 0, 0, 0, 0]
    assert 0 < one.share_zero[4] == np.mean(one.coef[:, 4] == 0)


def test_blocks_keep_serial_correlation():
    r = np.random.default_rng(0)
    X, y = r.normal(size=(20, 1)).repeat(20, axis=0), r.normal(size=20).repeat(20)
    rows, blocks = (cr.Model().bootstrap(X, y, n=150, block=block, random_state=0).coef.std() for block in (None, 40))
    assert blocks > 2.5 * rows


def test_progress_shows_only_when_asked_for_or_watched(xy, capfd):
    cr.Model().bootstrap(*xy, n=3)
    assert capfd.readouterr() == ("", "")
    cr.Model().bootstrap(*xy, n=3, progress=True)
    assert "bootstrap" in capfd.readouterr().err


def test_a_rare_dummy_may_be_missing_from_a_draw(xy):
    X, y = xy
    X[:, 3] = np.arange(100) == 0
    assert 0.2 < cr.Model().bootstrap(X, y, n=60, random_state=0).share_zero[3] < 0.6  # about 1/e
