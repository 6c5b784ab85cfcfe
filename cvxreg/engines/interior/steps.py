"""Newton steps on the saddle point, with the budgets' prices among the unknowns."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from cvxreg.data.stack.rows import Weights
from cvxreg.data.stack.systems import ByAbsorbing, ByColumns, ByLongRows
from cvxreg.engines.interior.banded import Banded
from cvxreg.engines.interior.saddle import Saddle
from cvxreg.runtime.arrays import Array

System = Banded | ByAbsorbing | ByColumns | ByLongRows


class Iterate(NamedTuple):
    x: Array
    v: Array
    prices: Array


class Steps:
    """One factor. A unit rise in a price moves its budget's multipliers by `drag`, and its use falls by `give`."""

    def __init__(self, saddle: Saddle, system: System, weights: Weights, drag: Array, give: Array) -> None:
        self._saddle, self._solve, stack = saddle, system.factored(weights), saddle.stack
        if len(give):
            self._drags = drag * (saddle.owner == np.arange(1, len(give) + 1)[:, None])
            self._pulls = np.array([stack.adjoint(own) for own in self._drags])
            self._per_x, self._per_v = map(np.array, zip(*(self._solve(-pull, 0 * drag) for pull in self._pulls)))
            self._inverse = np.linalg.inv(np.diag(give) - self._pulls @ self._per_x.T)

    def step(self, first: Array, second: Array, overspent: Array) -> Iterate:
        """The changes, with the multipliers' drag left out."""
        dx, dv = self._solve(first, second)
        if not len(overspent):
            return Iterate(dx, dv, overspent)
        d_prices = self._inverse @ (overspent + self._pulls @ dx)
        return Iterate(dx + d_prices @ self._per_x, dv + d_prices @ self._per_v, d_prices)

    def with_drag(self, step: Iterate) -> Array:
        """The whole change in the multipliers."""
        return step.v + step.prices @ self._drags if len(step.prices) else step.v

    def overspent(self, z: Array) -> Array:
        """By each budget, to first order, at these values of the rows."""
        limits = self._saddle.limits
        return self._drags @ z - limits if len(limits) else limits
