"""g(z) = ‖z‖²/2. Every vector is a slope, and the conjugate is ‖v‖²/2."""

from typing import Any

import numpy as np

from cvxreg.problem.atoms.base import Atom, Step
from cvxreg.runtime.arrays import Array, or_else


class Ridge(Atom):
    degree = 2
    separable = True
    structure = ()

    def value(self, z: Array) -> Array:
        return np.einsum("ki,ki->k", z, z) / 2

    def cvxpy(self, z: Any) -> Any:
        import cvxpy as cp

        return cp.sum_squares(z) / 2

    def admissible(self, v: Array, strength: Array) -> Array:
        return v * (strength > 0)[:, None]

    def slack(self, z: Array, v: Array, strength: Array) -> Array:
        return self.value(strength[:, None] * z - v) / or_else(strength, 1.0)

    def step(self, t: Array, sigma: Array, strength: float) -> Step:
        share = strength / (strength + sigma)
        return Step(share * t, share)
