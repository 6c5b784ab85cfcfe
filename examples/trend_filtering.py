"""A piecewise linear trend and a monotone fit. With X=None, w is the fitted series. The data is simulated."""

import numpy as np

import cvxreg as cr
from cvxreg import w

truth = np.interp(np.arange(400), [0, 120, 250, 399], [0, 3, 3.3, 8])
y = truth + 0.5 * np.random.default_rng(0).normal(size=400)

trend = cr.Model(cr.squared() + cr.Param("lam") * cr.l1(w.diff(2))).cv(None, y, rule="1se").best
monotone = cr.Model(constraints=w.diff() >= 0).fit(None, y)
print("Bends at", 1 + np.flatnonzero(np.abs(np.diff(trend.coef, 2)) > 1e-9))
for name, series in (("data", y), ("trend", trend.coef), ("monotone", monotone.coef)):
    print(f"{name:9} error {np.std(series - truth):.3f}")
