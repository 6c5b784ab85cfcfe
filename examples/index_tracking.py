"""Track an index under position, sector and turnover limits. The returns are simulated."""

import numpy as np

import cvxreg as cr
from cvxreg import w

r = np.random.default_rng(0)
sector = np.arange(120) % 6
returns = 0.01 * (r.normal(size=(250, 1)) + 0.5 * r.normal(size=(250, 6))[:, sector] + r.normal(size=(250, 120)))
index, held = returns @ r.dirichlet(np.full(120, 0.3)), np.full(120, 1 / 120)

model = cr.Model(
    constraints={
        "fully invested, long only": cr.simplex(w),
        "position": w <= 0.04,
        "sector": w.sum(by=sector) <= 0.2,
        "turnover": cr.l1(w - held) <= cr.Param("turnover"),
    },
    intercept=False,
)
path = model.path(returns, index, [0.1, 0.3, 0.6, 1.0])
for turnover, fit in zip(path.params["turnover"], path):
    error = np.sqrt(2 * fit.objective * 250)
    print(f"turnover {turnover:.0%}: tracking error {error:.2%} a year, {np.count_nonzero(fit.coef != held)} trades")
