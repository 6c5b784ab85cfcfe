"""Synthetic control with placebo tests, on a simulated panel in which unit 0 loses 8 from period 25 on."""

import numpy as np

import cvxreg as cr
from cvxreg import w

r = np.random.default_rng(0)
trends, loadings = np.cumsum(r.normal(size=(35, 3)), axis=0), r.uniform(0, 2, (3, 30))
loadings[:, 0] = loadings[:, 1:4].mean(axis=1)
panel = 100 + trends @ loadings + 0.5 * r.normal(size=(35, 30))
panel[25:, 0] -= 8

model = cr.Model(constraints=cr.simplex(w), intercept=False)  # a weighted average of donors, with no shift
gaps = []
for unit in range(30):
    donors = np.delete(panel, [0, unit], axis=1)
    gaps.append(panel[:, unit] - model.fit(donors[:25], panel[:25, unit]).predict(donors))
ratios = np.array([np.mean(gap[25:] ** 2) / np.mean(gap[:25] ** 2) for gap in gaps])
print(f"Estimated effect {gaps[0][25:].mean():.2f}; placebo p-value {np.mean(ratios >= ratios[0]):.3f}")
