import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn import linear_model as sk
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV, KFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

import cvxreg as cr
from cvxreg import estimators, w

TUNABLE = cr.Model(cr.squared() + cr.Param("lam") * cr.l1(w))
TIGHT = {"tol": 1e-14, "max_iter": 10**6}


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "estimator",
    [*(getattr(estimators, name)() for name in estimators.__all__), estimators.Regressor(TUNABLE, {"lam": 0.01})],
    ids=repr,
)
def test_check_estimator(estimator):
    results = check_estimator(estimator, on_fail=None)
    assert len(results) > 40
    assert not [(result["check_name"], result["exception"]) for result in results if result["status"] == "failed"]


@pytest.mark.parametrize("weights", [None, np.arange(442) % 3])
@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        (estimators.Ridge(30), sk.Ridge(30)),
        (estimators.Lasso(2), sk.Lasso(2, **TIGHT)),
        (estimators.ElasticNet(2, l1_ratio=0.3), sk.ElasticNet(2, l1_ratio=0.3, **TIGHT)),
        (estimators.Lasso(2, constraints=w >= 0), sk.Lasso(2, positive=True, **TIGHT)),
        (estimators.LeastSquares(positive=True), sk.LinearRegression(positive=True)),
    ],
    ids=repr,
)
def test_equal_to_scikit_learn(diabetes, ours, theirs, fit_intercept, weights):
    X, y = diabetes
    for target in (y, np.column_stack([y, -y])):
        a, b = (
            clone(estimator).set_params(fit_intercept=fit_intercept).fit(X, target, weights)
            for estimator in (ours, theirs)
        )
        assert_allclose(a.coef_, b.coef_, atol=1e-7)
        assert_allclose(a.predict(X), b.predict(X), atol=1e-6)


def test_grid_search_in_processes_through_a_pipeline(diabetes):
    grid, folds = [0.1, 1.0, 10.0], KFold(3)
    model = cr.Model(TUNABLE.objective, w["bmi"] >= 0)
    pipeline = make_pipeline(StandardScaler(), estimators.Regressor(model)).set_output(transform="pandas")
    search = GridSearchCV(pipeline, {"regressor__params__lam": grid}, cv=folds, n_jobs=2).fit(*diabetes)
    expected = [
        cross_val_score(make_pipeline(StandardScaler(), sk.Lasso(a, **TIGHT)), *diabetes, cv=folds).mean() for a in grid
    ]
    assert_allclose(search.cv_results_["mean_test_score"], expected, rtol=1e-8)


def test_regressor_cv(xy):
    grid = np.geomspace(1, 1e-3, 12)
    ours = estimators.RegressorCV(TUNABLE, grid, KFold(4)).fit(*xy)
    theirs = sk.LassoCV(alphas=grid, cv=KFold(4), **TIGHT).fit(*xy)
    assert ours.params_ == {"lam": theirs.alpha_}
    assert_allclose(ours.coef_, theirs.coef_, atol=1e-9)


def test_dropped_names_are_explained(diabetes):
    with pytest.raises(cr.ModelError, match="set_output"):
        make_pipeline(StandardScaler(), estimators.Lasso(constraints=w["bmi"] >= 0)).fit(*diabetes)
