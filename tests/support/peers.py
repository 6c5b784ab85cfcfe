"""Correlated data with heavy tails, and a general solver to compare with."""

import cvxpy as cp
import numpy as np


def data(n, p, seed=0):
    r = np.random.default_rng(seed)
    X = r.normal(size=(n, p)) + 0.5 * r.normal(size=(n, 1))
    return X, X[:, :8] @ r.normal(size=8) + r.standard_t(4, n) + 2


def by_clarabel(model, X, y, **keywords):
    return model.to_cvxpy(X, y, **keywords).solve(solver=cp.CLARABEL, tol_gap_abs=1e-10, tol_gap_rel=1e-10)
