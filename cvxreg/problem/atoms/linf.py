"""g(z) = max|z_i|. Its slopes fill the ball Σ|v_i| <= 1."""

from typing import Any

import numpy as np

from cvxreg.problem.atoms.base import Atom, Bends, Step
from cvxreg.runtime.arrays import TINY, Array


class Linf(Atom):
    polyhedral = True
    structure = ()

    def __init__(self, count: int) -> None:
        self.coercivity = 1 / count

    def value(self, z: Array) -> Array:
        return np.abs(z).max(axis=1)

    def cvxpy(self, z: Any) -> Any:
        import cvxpy as cp

        return cp.norm_inf(z)

    def admissible(self, v: Array, strength: Array) -> Array:
        return v * (strength / np.maximum(np.abs(v).sum(axis=1), strength + TINY))[:, None]

    def step(self, t: Array, sigma: Array, strength: float) -> Step:
        size = np.abs(t)
        if size.sum() <= strength:
            return Step(t, np.ones_like(t))
        # Project on the ball: lower all sizes by one level, chosen so that what stays above it sums right.
        below_top = size.max() - size
        falling = np.sort(below_top)
        depth = ((np.cumsum(falling) + strength) / np.arange(1, len(t) + 1)).min()
        multiplier = np.sign(t) * np.maximum(depth - below_top, 0)
        signs = np.sign(multiplier)
        return Step(multiplier, np.abs(signs), Bends(signs / max(signs @ signs, 1) ** 0.5, np.zeros(len(t), np.intp)))
