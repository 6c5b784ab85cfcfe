"""`(Z'SZ + extra)·x = g` for more sparse columns than a dense factor can hold."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy import sparse

from cvxreg.data.design import Design
from cvxreg.runtime.arrays import Array, or_else

_DAMPING = 1e-10  # makes a singular matrix solvable; refinement then takes it out again


class NormalEquations:
    def __init__(self, data: Design | None, columns: Array, extra: Any) -> None:
        from scipy.sparse.linalg import splu

        self._lean, matrix = np.zeros(len(columns)), sparse.csc_array(extra)
        if data is not None:
            block = sparse.csc_array(data.matrix()[:, columns])
            matrix = matrix + block.T @ sparse.diags_array(data.row_weights) @ block
            if len(columns) and columns[-1] == data.p:  # with the intercept, Z = (Z + lean)·(I − e·lean')
                self._lean = data.lean[columns]
        self._matrix, self._scale = matrix, 1 / np.sqrt(or_else(matrix.diagonal(), 1.0))
        scale = sparse.diags_array(self._scale)
        damped = sparse.csc_array(scale @ matrix @ scale + _DAMPING * sparse.eye_array(len(columns)))
        options = {"SymmetricMode": True}
        self._factor = (
            splu(damped, permc_spec="MMD_AT_PLUS_A", diag_pivot_thresh=0.0, options=options) if len(columns) else None
        )

    def solve(self, right: Array) -> tuple[Array, Array]:
        """The solution, and what remains of the right side."""
        if self._factor is None:
            return right, right
        wanted = right + self._lean * right[-1]
        solution, remains = np.zeros_like(right), wanted
        for _ in range(20):
            trial = solution + self._scale * self._factor.solve(self._scale * remains)
            left = wanted - self._matrix @ trial
            if np.linalg.norm(left * self._scale) >= 0.9 * np.linalg.norm(remains * self._scale):
                break
            solution, remains = trial, left
        solution[-1] += self._lean @ solution
        return solution, remains - self._lean * remains[-1]
