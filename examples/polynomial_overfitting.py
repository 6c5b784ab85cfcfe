"""A polynomial of degree 14 overfits 20 noisy points; ridge and the lasso cure it. The data is simulated."""

import numpy as np

import cvxreg as cr
from cvxreg import w


def powers(x):
    return x[:, None] ** np.arange(1, 15)


r = np.random.default_rng(1)
x, fresh = r.uniform(-1, 1, 20), np.linspace(-0.9, 0.9, 200)
X, y = powers(x), np.sin(3 * x) + 0.2 * r.normal(size=20)

fits = {"least squares": cr.Model().fit(X, y)}
for penalty in (cr.ridge, cr.l1):
    fits[penalty.__name__] = cr.Model(cr.squared() + cr.Param("lam") * penalty(w)).cv(X, y).best
for name, fit in fits.items():
    seen, unseen = np.std(y - fit.predict(X)), np.std(np.sin(3 * fresh) - fit.predict(powers(fresh)))
    print(
        f"{name:14} error on the 20 points {seen:.3f}, from the true curve {unseen:.3f}, terms "
        f"{np.count_nonzero(fit.coef)}"
    )
