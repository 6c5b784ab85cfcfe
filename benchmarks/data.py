"""Samples: data in the forms in which users hold it, and simulated ones with correlated columns."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse

from cvxreg import w


@dataclass(frozen=True)
class Sample:
    """cvxreg gets `held`. Under standardised penalties the peers get their columns ready centred and scaled."""

    held: Any
    for_peers: Any
    X: Any  # the peers' columns, in float64
    y: Any
    weights: Any
    means: Any
    units: Any
    penalised: Any
    name: str

    @staticmethod
    def of(held, y, weights=None, standardised=False, name=""):
        X = held if sparse.issparse(held) else np.asarray(held, dtype=np.float64)
        if not standardised:
            return Sample(held, held, X, y, weights, 0.0, 1.0, w, name)
        means = np.average(X, axis=0, weights=weights)
        units = np.sqrt(np.average((X - means) ** 2, axis=0, weights=weights))
        scaled = (X - means) / units
        for_peers = ((held - means) / units).astype(np.asarray(held).dtype)
        return Sample(held, for_peers, scaled, y, weights, means, units, w.standardized(), name)

    def title(self, model):
        return f"{model}, {self.name}{' ' * bool(self.name)}{self.X.shape[0]:,} × {self.X.shape[1]:,}"

    def pull(self, y=None):
        """Minus the gradient of squared loss at w = 0."""
        y, weights = self.y if y is None else y, np.ones(len(self.y)) if self.weights is None else self.weights
        return self.X.T @ (weights * (y - np.average(y, weights=weights))) / weights.sum()


@dataclass(frozen=True)
class Variant:
    """How a run departs from the standard jobs."""

    seed: int = 0
    scale: float = 1.0  # of the large dimensions
    correlation: float = 0.5
    common: float = 0.0  # the size of a factor that all columns share, with random loadings
    density: float = 1.0  # of the true coefficients, relative to each job's own
    form: str = "C"  # or "F", "float32", "pandas"
    weighted: bool = False
    standardised: bool = False

    @property
    def plain(self):
        """For the jobs whose peers take no weights, or whose constraints are in raw units."""
        return replace(self, weighted=False, standardised=False)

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
        if self.common:
            X += self.common * r.standard_normal((n, 1)) * r.standard_normal(p)
        return r, X

    def regression(self, n, p, used, noise=None):
        r, X = self.columns(n, p)
        used = min(max(int(used * self.density), 1), p)
        coef = np.zeros(p)
        coef[r.choice(p, used, replace=False)] = r.standard_normal(used)
        signal = X @ coef
        y = 1 + signal + signal.std() / 2 * (r.standard_normal(n) if noise is None else r.standard_t(noise, n))
        weights = r.uniform(0.2, 2, n) if self.weighted else None
        if self.standardised:
            X = (X + r.uniform(-5, 5, p)) * 10 ** r.uniform(-1, 2, p)
        return Sample.of(self.held(X), y, weights, self.standardised)

    def mixtures(self, n, p, used, targets=1, noise=0.3):
        """Targets that are noisy convex combinations of columns with a common factor."""
        r, X = self.columns(n, p)
        X = X + r.standard_normal((n, 1))
        used = min(max(int(used * self.density), 1), p)
        weights = np.zeros((targets, p))
        weights[:, :used] = r.dirichlet(np.ones(used), targets)
        Y = X @ r.permuted(weights, axis=1).T + noise * r.standard_normal((n, targets))
        return Sample.of(self.held(X), Y if targets > 1 else Y[:, 0])

    def panel(self, n, levels, controls=8):
        """Some controls that vary with the first category, then a full set of dummies for each category."""
        r, X = self.columns(n, controls)
        codes = [r.integers(count, size=n) for count in levels]
        dummies = [sparse.csr_array((np.ones(n), (np.arange(n), code)), (n, k)) for code, k in zip(codes, levels)]
        X = sparse.csc_matrix(sparse.hstack([X + r.standard_normal((levels[0], controls))[codes[0]], *dummies]))
        X.indices, X.indptr = X.indices.astype(np.int32), X.indptr.astype(np.int32)
        return Sample.of(X, X @ r.standard_normal(X.shape[1]) + r.standard_t(4, n))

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
        return Sample.of(X, signal + signal.std() / 2 * r.standard_normal(n))
