"""`X=None`: the coefficients are the fitted series itself."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy import sparse

from cvxreg.data.columns import Columns
from cvxreg.data.design import Design, Setup, Sweep
from cvxreg.data.factor import Factor
from cvxreg.data.inputs import Rows
from cvxreg.language.loss import Loss
from cvxreg.runtime.arrays import EPS, Array, or_else
from cvxreg.runtime.caching import cached_property
from cvxreg.runtime.limits import require_memory


class Identity(Design):
    diagonal = sparse = True

    def __init__(self, rows: Rows, loss: Loss) -> None:
        self.setup, self.n, self.columns = Setup(loss, False, False), rows.count, Columns(rows.count)
        self.total_weight = float(self.n if rows.weights is None else rows.weights.sum())
        self.weights = None if rows.weights is None else rows.weights / self.total_weight
        self.mean, self.precision = self.row_weights, np.full(self.n, EPS)
        self.size = self.magnitude = np.sqrt(self.mean)
        self.sd = np.sqrt(self.mean * (1 - self.mean))
        self._set_targets(rows.targets)

    @cached_property
    def extent(self) -> Array:
        return or_else(self.size, self.n**-0.5)

    def fitted(self, points: Array) -> Array:
        return points

    def adjoint(self, vectors: Array) -> Array:
        return self.weigh(vectors)

    def sweep(self, points: Array, *, slopes: Array | None = None, loss: Loss | None = None) -> Sweep:
        loss, residual = loss or self.setup.loss, self.response - points
        slopes = loss.slope(residual) if slopes is None else slopes
        return Sweep(self.average(loss.value(residual)), -self.weigh(slopes), np.sqrt(self._mean_square(slopes)))

    def gram(self, columns: Array | None = None) -> Array:
        weights = self.mean if columns is None else self.mean[columns]
        require_memory(4 * len(weights) ** 2, f"A dense model of {len(weights):,} points", "Use engine='auto'.")
        return np.diag(weights)

    def factor(self, columns: Array | None = None) -> Factor:
        gram = self.gram(columns)
        factor = Factor.of_gram(gram, np.zeros(len(gram)))
        assert factor is not None
        return factor

    def matrix(self, rows: Array | slice = slice(None)) -> Any:
        return sparse.eye_array(self.n, format="csr")[rows]
