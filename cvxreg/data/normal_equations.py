"""`(Z'SZ + rows'rows + diag(own))·x = g` for more sparse columns than a dense factor can hold."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy import sparse

from cvxreg.data.design import Design
from cvxreg.runtime.arrays import Array, or_else

_DAMPING = 1e-10  # makes a singular matrix solvable; refinement then takes it out again
_LONG = 1000  # entries in a row


class NormalEquations:
    def __init__(self, data: Design | None, columns: Array, rows: Any, own: Array) -> None:
        """A few long rows, such as a sum, would fill the factor. They enter by Woodbury's identity."""
        from scipy.sparse.linalg import splu

        rows = sparse.csr_array(rows)
        long = np.diff(rows.indptr) > _LONG
        long &= np.count_nonzero(long) < _LONG
        short, self._long = rows[np.flatnonzero(~long)], rows[np.flatnonzero(long)].toarray()
        self._lean, matrix = np.zeros(len(columns)), sparse.csc_array(short.T @ short + sparse.diags_array(own))
        if data is not None:
            block = sparse.csc_array(data.matrix()[:, columns])
            matrix = matrix + block.T @ sparse.diags_array(data.row_weights) @ block
            if len(columns) and columns[-1] == data.p:  # with the intercept, Z = (Z + lean)·(I − e·lean')
                self._lean = data.lean[columns]
        diagonal = or_else(matrix.diagonal(), or_else((self._long**2).sum(axis=0), 1.0))
        self._matrix, self._scale = matrix, 1 / np.sqrt(diagonal)
        scale = sparse.diags_array(self._scale)
        damped = sparse.csc_array(scale @ matrix @ scale + _DAMPING * sparse.eye_array(len(columns)))
        options = {"SymmetricMode": True}
        self._factor: Any = (
            splu(damped, permc_spec="MMD_AT_PLUS_A", diag_pivot_thresh=0.0, options=options) if len(columns) else None
        )
        self._spread = np.array([self._by_short_rows(row) for row in self._long]).reshape(self._long.shape)
        self._complement = np.eye(len(self._long)) + self._spread @ self._long.T

    def _by_short_rows(self, right: Array) -> Array:
        return self._scale * self._factor.solve(self._scale * right)

    def solve(self, right: Array) -> tuple[Array, Array]:
        """The solution, and what remains of the right side."""
        if self._factor is None:
            return right, right
        wanted = right + self._lean * right[-1]
        solution, remains = np.zeros_like(right), wanted
        for _ in range(20):
            step = self._by_short_rows(remains)
            trial = solution + step - np.linalg.solve(self._complement, self._long @ step) @ self._spread
            left = wanted - self._matrix @ trial - (self._long @ trial) @ self._long
            if np.linalg.norm(left * self._scale) >= 0.9 * np.linalg.norm(remains * self._scale):
                break
            solution, remains = trial, left
        solution[-1] += self._lean @ solution
        return solution, remains - self._lean * remains[-1]
