"""Regressions with fixed effects."""

import numpy as np

CONTROLS = 4


def panel(seed=0, levels=(320, 12), rows=1500, nested=False, first=0):
    """Some controls, then a set of dummies for each category from its level `first`; y; and each row's levels."""
    r = np.random.default_rng(seed)
    codes = [r.integers(count, size=rows) for count in levels]
    if nested:
        codes[1] = codes[0] % levels[1]
    controls = r.normal(size=(rows, CONTROLS)) + r.normal(size=(levels[0], CONTROLS))[codes[0]]
    X = np.hstack([controls, *(np.eye(count)[code][:, first:] for count, code in zip(levels, codes))])
    return X, 3 + X @ r.normal(size=X.shape[1]) + r.standard_t(4, rows), codes


def least_squares(X, y, weights=None, intercept=True, cutoff=1e-10):
    """The least-norm coefficients, by NumPy's SVD, and their mean loss."""
    share = np.ones(len(y)) / len(y) if weights is None else weights / weights.sum()
    X, y = ((part - intercept * share @ part) for part in (X, y))
    coef = np.linalg.lstsq(np.sqrt(share)[:, None] * X, np.sqrt(share) * y, rcond=cutoff)[0]
    return coef, share @ (y - X @ coef) ** 2 / 2
