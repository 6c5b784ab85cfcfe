"""Simulated data with correlated columns, and the forms in which users hold it."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse


@dataclass(frozen=True)
class Variant:
    """How a run departs from the standard jobs."""

    seed: int = 0
    scale: float = 1.0  # of the large dimensions
    correlation: float = 0.5
    density: float = 1.0  # of the true coefficients, relative to each job's own
    form: str = "C"  # or "F", "float32", "pandas"

    def size(self, count):
        return max(int(count * self.scale), 20)

    def held(self, X):
        if self.form == "pandas":
            import pandas as pd

            return pd.DataFrame(X, columns=[f"c{j}" for j in range(X.shape[1])])
        return {"C": np.ascontiguousarray, "F": np.asfortranarray, "float32": np.float32}[self.form](X)

    def columns(self, n, p):
        """Neighbouring columns have the given correlation, which falls geometrically with distance."""
        from scipy.signal import lfilter

        r = np.random.default_rng([self.seed, n, p])
        X = lfilter([(1 - self.correlation**2) ** 0.5], [1, -self.correlation], r.standard_normal((n, p)), axis=1)
        return r, X.astype(np.float32).astype(np.float64) if self.form == "float32" else X

    def regression(self, n, p, used, noise=None):
        r, X = self.columns(n, p)
        used = min(max(int(used * self.density), 1), p)
        coef = np.zeros(p)
        coef[r.choice(p, used, replace=False)] = r.standard_normal(used)
        signal = X @ coef
        return X, 1 + signal + signal.std() / 2 * (r.standard_normal(n) if noise is None else r.standard_t(noise, n))

    def mixtures(self, n, p, used, targets=1):
        """Targets that are noisy convex combinations of columns with a common factor."""
        r, X = self.columns(n, p)
        X = X + np.float32(r.standard_normal((n, 1)))
        X = X.astype(np.float32).astype(np.float64) if self.form == "float32" else X
        used = min(max(int(used * self.density), 1), p)
        weights = np.zeros((targets, p))
        weights[:, :used] = r.dirichlet(np.ones(used), targets)
        return X, X @ r.permuted(weights, axis=1).T + 0.3 * r.standard_normal((n, targets))

    def words(self, n, p, entries):
        """Counts of words whose frequencies fall as 1/rank."""
        r = np.random.default_rng([self.seed, n, p])
        frequency = 1 / (np.arange(p) + 10)
        draws = int(1.08 * entries)
        places = r.integers(n, size=draws), r.choice(p, draws, p=frequency / frequency.sum())
        X = sparse.csc_matrix((np.ones(draws), places), shape=(n, p))
        coef = np.zeros(p)
        used = min(int(p / 100 * self.density) + 1, p // 10)
        coef[r.choice(p // 10, used, replace=False)] = r.standard_normal(used)
        signal = X @ coef
        return X, signal + signal.std() / 2 * r.standard_normal(n)
