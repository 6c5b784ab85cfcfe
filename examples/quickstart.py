"""A constrained lasso on the diabetes data (Efron et al. 2004) in raw units, solved natively and through OSQP."""

import numpy as np
from sklearn.datasets import load_diabetes

import cvxreg as cr
from cvxreg import w

X, y = load_diabetes(return_X_y=True, scaled=False)
bmi, bp, s5 = 2, 3, 8  # positions; on a data frame, write the names: w["bmi"]

model = cr.Model(
    cr.squared() + 0.5 * cr.l1(w.standardized()), {"risk factors": w[[bmi, bp]] >= 0, "s5 cap": w[s5].between(0, 40)}
)
fit = model.fit(X, y)
print(fit.summary())

through_osqp = model.fit(X, y, engine="osqp")
print(f"\nThrough OSQP: objective {through_osqp.objective:.10g}, {through_osqp.certificate.status}")
print(f"OSQP's own point is within {np.abs(through_osqp.solver_coef - fit.coef).max():.0e} of the native answer,")
print(f"and within {np.abs(through_osqp.coef - fit.coef).max():.0e} once polished.")
