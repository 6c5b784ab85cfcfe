"""A `Moments` as a design: its triangle stands for the rows, with the same Gram matrix and residual norm."""

from __future__ import annotations

import numpy as np

from cvxreg.data.dense import Dense
from cvxreg.data.design import Setup, Sweep
from cvxreg.data.inputs import Table
from cvxreg.data.moments import Moments
from cvxreg.runtime.arrays import Array


class Summary(Dense):
    covers = "the summary of the data (Moments)"

    def __init__(self, moments: Moments, setup: Setup) -> None:
        self.setup, self.columns, self.precision = setup, moments.columns, moments.precision
        self.total_weight, self.weights, self.merges = moments.weight, None, moments.merges
        self.moments, self.n = moments, len(moments.triangle)
        own = moments.triangle / moments.weight**0.5
        variance = np.einsum("ij,ij->j", own[1:, 1:], own[1:, 1:])
        centre = moments.centre + own[0, 1:] / own[0, 0]
        # Rows are averaged with weight 1/n, so each is scaled up by √n.
        rows = moments.about(centre if setup.centred else np.zeros_like(centre)) * (self.n / moments.weight) ** 0.5
        self._values = np.column_stack([rows[:, 1:-1], rows[:, : int(setup.intercept)]])
        self.table = Table(self._values, self.columns, self.precision)
        self._small, self._ones, self._subtract = True, False, None
        self._set_statistics(centre[:-1], variance[:-1], lambda columns: rows[:, 1 + columns].any(axis=0))
        self._values[:, self._flat] = 0
        self.level = centre[-1:] if setup.centred else np.zeros(1)
        self.targets = self.response = np.ascontiguousarray(rows[:, -1])[None]
        self.response_size, self.target_sd = np.sqrt(self._mean_square(self.response)), np.sqrt(variance[-1:])
        self.null_loss = (self.target_sd if setup.intercept else self.response_size) ** 2 / 2
        with self.blas_threads():
            self._gram = self._values.T @ self._values / self.n

    def precise_sweep(self, points: Array, *, slopes: Array | None = None) -> Sweep | None:
        return Dense.plain(self._values, self.response).precise_sweep(points)
