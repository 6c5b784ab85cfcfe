"""A home-made penalty (the reversed Huber function) against the lasso, by cross-validation on the diabetes data."""

import cvxpy as cp
import numpy as np
from sklearn.datasets import load_diabetes

import cvxreg as cr
from cvxreg import w


def berhu(v):
    """Like the lasso up to 10, and like ridge beyond."""
    return cp.norm1(v) + cp.sum_squares(cp.pos(cp.abs(v) - 10)) / 20


X, y = load_diabetes(return_X_y=True, scaled=False)
for penalty in (cr.l1(w.standardized()), cr.custom(berhu, w.standardized())):
    result = cr.Model(cr.squared() + cr.Param("lam") * penalty).cv(X, y, np.geomspace(20, 0.01, 12))
    print(f"{penalty!s:35} held-out loss {result.mean.min():.1f} at lam = {result.params['lam']:.3g}")
