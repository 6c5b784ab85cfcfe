"""Are scikit-learn's answers at its default settings optimal? On the diabetes data in raw units."""

from sklearn.datasets import load_diabetes
from sklearn.linear_model import ElasticNet, Lasso, Ridge

import cvxreg as cr
from cvxreg import w

X, y = load_diabetes(return_X_y=True, scaled=False)
audits = [
    (Ridge(1.0), cr.squared(reduction="sum") + cr.ridge(w)),
    (Lasso(1.0), cr.squared() + cr.l1(w)),
    (ElasticNet(1.0), cr.squared() + 0.5 * cr.l1(w) + 0.5 * cr.ridge(w)),
    (Lasso(1.0, tol=1e-2), cr.squared() + cr.l1(w)),
]
for estimator, objective in audits:
    estimator.fit(X, y)
    certificate = cr.Model(objective).verify(X, y, estimator.coef_, estimator.intercept_)
    print(f"{estimator!s:18} {certificate.status}, gap {certificate.gap:.0e}. {certificate.finding}")
