import numpy as np
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose

import cvxreg as cr
from cvxreg import w

WEIGHTS = np.arange(442) % 4


@pytest.mark.parametrize("cov", ["classical", "HC0", "HC1", "HC2", "HC3"])
@pytest.mark.parametrize("weights", [None, "precision", "frequency"])
@pytest.mark.parametrize("intercept", [True, False])
def test_against_statsmodels(diabetes, cov, weights, intercept):
    X, y = diabetes
    s, design = WEIGHTS if weights else None, sm.add_constant(X).to_numpy() if intercept else X.to_numpy()
    if weights == "precision":
        peer = sm.WLS(y[s > 0], design[s > 0], weights=s[s > 0])
    else:
        peer = sm.OLS(y.to_numpy().repeat(s if weights else 1), design.repeat(s if weights else 1, axis=0))
    peer = peer.fit(cov_type="nonrobust" if cov == "classical" else cov, use_t=True)
    found = (
        cr.Model(intercept=intercept)
        .fit(X, y, sample_weight=s)
        .inference(X.iloc[:, ::-1], y, sample_weight=s, weights=weights, cov=cov)
    )
    for ours, theirs in (
        (found.stderr, peer.bse),
        (found.t, peer.tvalues),
        (found.p, peer.pvalues),
        (found.interval(0.9), peer.conf_int(0.1)),
    ):
        assert_allclose(ours, theirs, rtol=1e-7)
    assert_allclose(
        [found.r2, found.adjusted_r2, found.sigma**2, found.df],
        [peer.rsquared, peer.rsquared_adj, peer.scale, peer.df_resid],
    )


@pytest.mark.parametrize("cov", ["classical", "HC3"])
def test_equalities_equal_substitution(xy, cov):
    X, y = xy
    found = cr.Model(constraints=[w[0] + w[1] == 1, w[5] == 0.5, w[2] <= 9]).fit(X, y).inference(X, y, cov=cov)
    design = np.column_stack([np.ones(100), X[:, 0] - X[:, 1], X[:, 2:5]])
    errors = sm.OLS(y - X[:, 1] - 0.5 * X[:, 5], design).fit(cov_type="nonrobust" if cov == "classical" else cov).bse
    assert_allclose(found.stderr, [*errors[:2], *errors[1:], 0])
    assert np.isnan(found.p[-1])


def test_from_a_summary(xy):
    fit = cr.Model().fit(moments := cr.Moments.of(*xy))
    assert_allclose(fit.inference(moments).stderr, sm.OLS(xy[1], sm.add_constant(xy[0])).fit().bse)


@pytest.mark.parametrize(
    "model",
    [
        cr.Model(cr.squared() + cr.ridge(w)),
        cr.Model(cr.huber(1)),
        cr.Model(constraints=w >= 0),
        cr.Model(constraints=cr.l1(w) <= 1),
    ],
    ids=range(4),
)
def test_no_p_value_that_is_not_valid(xy, model):
    with pytest.raises(cr.ModelError, match="bootstrap"):
        model.fit(*xy).inference(*xy)


def test_other_refusals(xy):
    X, y = xy
    with pytest.raises(cr.DataError, match="that were fitted"):
        cr.Model().fit(X, y).inference(X[:90], y[:90])
    with pytest.raises(cr.ModelError, match="precision"):
        cr.Model().fit(X, y, sample_weight=y**2).inference(X, y, sample_weight=y**2)
    with pytest.raises(cr.ModelError, match="not unique"):
        cr.Model().fit(X[:, [0, 0]], y).inference(X[:, [0, 0]], y)
