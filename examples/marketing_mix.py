"""A marketing mix with signs, a budget on total return, and shadow prices. The data is simulated. Needs pandas."""

import numpy as np
import pandas as pd

import cvxreg as cr
from cvxreg import w

r = np.random.default_rng(2)
channels = ["tv", "search", "social", "radio"]
weeks = pd.DataFrame(r.gamma(4, [5000, 2000, 800, 500], (156, 4)), columns=channels).assign(
    price=r.normal(20, 1.5, 156)
)
sales = 300_000 + weeks @ [1.2, 2.5, 1.0, 0.0, -6000] + r.normal(0, 15_000, 156)

model = cr.Model(
    cr.squared(),
    {
        "advertising does no harm": w[channels] >= 0,
        "higher prices sell less": w["price"] <= 0,
        "advertising earns at most 40,000 a week": w[channels].dot(weeks[channels].mean()) <= 40_000,
    },
)
print(model.fit(weeks, sales).summary())
print(f"\n{model.bootstrap(weeks, sales, n=200, block=8, random_state=0)}")
