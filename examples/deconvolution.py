"""The shares of 8 cell types in each of 5,000 bulk samples, in one call. The data is simulated."""

import numpy as np

import cvxreg as cr
from cvxreg import w

r = np.random.default_rng(0)
signatures, shares = r.gamma(2, size=(300, 8)), r.dirichlet(np.full(8, 0.5), 5000)
samples = signatures @ shares.T + 0.3 * r.normal(size=(300, 5000))

fits = cr.Model(constraints=cr.simplex(w), intercept=False).fit_many(signatures, samples)
print(f"{fits.optimal.sum():,} certified fits; mean error in a share {np.abs(fits.coef - shares).mean():.4f}")
