"""A log-contrast lasso: the taxa's coefficients sum to 0, so sequencing depth cancels. The data is simulated."""

import numpy as np

import cvxreg as cr
from cvxreg import w

r = np.random.default_rng(0)
log_counts = r.normal(size=(120, 60)) + r.normal(5, 2, (120, 1))  # each sample has its own depth
age = r.uniform(20, 70, 120)
y = log_counts[:, :4] @ [1.5, -1, 0.5, -1] + 0.05 * age + 0.5 * r.normal(size=120)

taxa = w[:60]  # age, the last column, is neither penalised nor constrained
model = cr.Model(cr.squared() + cr.Param("lam") * cr.l1(taxa), taxa.sum() == 0)
print(model.cv(np.column_stack([log_counts, age]), y, rule="1se"))
