"""g(z) = Σ|z_i|. Its slopes fill the box |v_i| <= 1."""

from typing import Any

import numpy as np

from cvxreg.problem.atoms.base import Atom, Step
from cvxreg.runtime.arrays import Array


class L1(Atom):
    polyhedral = separable = True
    coercivity = 1.0
    structure = ()

    def value(self, z: Array) -> Array:
        return np.abs(z).sum(axis=1)

    def cvxpy(self, z: Any) -> Any:
        import cvxpy as cp

        return cp.norm1(z)

    def admissible(self, v: Array, strength: Array) -> Array:
        return np.clip(v, -strength[:, None], strength[:, None])

    def step(self, t: Array, sigma: Array, strength: float) -> Step:
        return Step(np.clip(t, -strength, strength), (np.abs(t) < strength).astype(np.float64))
