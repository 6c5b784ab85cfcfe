"""The lasso written out by hand as a quadratic program for OSQP, beside the closed form and SGD.

With |w| <= t, the lasso is: minimise w'(X'X/n)w/2 − (X'y/n)'w + λ·Σt subject to w − t <= 0 <= w + t.
"""

import numpy as np
import osqp
from scipy import sparse
from sklearn.datasets import load_diabetes

import cvxreg as cr
from cvxreg import w

X, y = load_diabetes(return_X_y=True, scaled=False)
X, y = (X - X.mean(axis=0)) / X.std(axis=0), y - y.mean()
(n, p), strength = X.shape, 2.0

identity = np.eye(p)
P = sparse.csc_matrix(sparse.block_diag([X.T @ X / n, np.zeros((p, p))]))
q = np.concatenate([-X.T @ y / n, np.full(p, strength)])
A = sparse.csc_matrix(np.block([[identity, -identity], [identity, identity]]))
solver = osqp.OSQP()
solver.setup(P, q, A, np.repeat([-np.inf, 0], p), np.repeat([0, np.inf], p), eps_abs=1e-9, eps_rel=1e-9, verbose=False)

model = cr.Model(cr.squared() + strength * cr.l1(w), intercept=False)  # model.to_qp(X, y) gives such matrices
answers = {
    "OSQP, by hand": solver.solve(raise_error=True).x[:p],
    "closed form": cr.reference.pinv(model, X, y).coef,
    "SGD": cr.reference.sgd(model, X, y, random_state=0).coef,
}
for name, coef in answers.items():
    certificate = model.verify(X, y, coef)
    print(f"{name:14} {np.round(coef[:5], 3)} ...  {certificate.status}, gap {certificate.gap:.0e}")
print(f"\n{model.cross_check(X, y)}")
