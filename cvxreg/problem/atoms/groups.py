"""g(z) = Σ_g weight_g·‖z_g‖₂. Its slopes fill the balls ‖v_g‖₂ <= weight_g. `norm2` is one group."""

from __future__ import annotations

from collections.abc import Hashable
from typing import Any

import numpy as np

from cvxreg.problem.atoms.base import Atom, Bends, Step
from cvxreg.runtime.arrays import TINY, Array


class Groups(Atom):
    def __init__(self, group: Array, weight: Array) -> None:
        self.group, self.weight, self.sizes = group, weight, np.bincount(group)
        self.order = np.argsort(group, kind="stable")
        self.starts = np.cumsum(self.sizes) - self.sizes
        self.coercivity = (weight / np.sqrt(self.sizes))[group]
        self._in_order = slice(None) if (np.diff(group) >= 0).all() else self.order

    @staticmethod
    def single(count: int) -> Groups:
        return Groups(np.zeros(count, dtype=np.intp), np.ones(1))

    @staticmethod
    def by_size(group: Array) -> Groups:
        return Groups(group, np.sqrt(np.bincount(group)))

    @property
    def structure(self) -> Hashable:
        return self.group.astype(np.int64).tobytes(), self.weight.tobytes()

    def on_entries(self, kept: Array) -> Groups:
        """The groups whose entries are kept."""
        groups, group = np.unique(self.group[kept], return_inverse=True)
        return Groups(group, self.weight[groups])

    def norms(self, z: Array) -> Array:
        return np.sqrt(np.add.reduceat(z[..., self._in_order] ** 2, self.starts, axis=-1))

    def value(self, z: Array) -> Array:
        return self.norms(z) @ self.weight

    def cvxpy(self, z: Any) -> Any:
        import cvxpy as cp

        total = 0
        for size in np.unique(self.sizes):  # groups of one size are one vectorised cone
            chosen = np.flatnonzero(self.sizes == size)
            entries = self.order[(self.starts[chosen, None] + np.arange(size)).ravel()]
            total += self.weight[chosen] @ cp.norm(cp.reshape(z[entries], (size, len(chosen)), order="F"), 2, axis=0)
        return total

    def admissible(self, v: Array, strength: Array) -> Array:
        radius = strength[:, None] * self.weight
        return v * (radius / np.maximum(self.norms(v), radius + TINY))[:, self.group]

    def room(self, z: Array, v: Array, strength: Array) -> Array:
        at_zero = np.add.reduceat(np.abs(z[:, self._in_order]), self.starts, axis=1) == 0
        spare = np.maximum((1 - 1e-12) * strength[:, None] * self.weight - self.norms(v), 0)
        return (at_zero * spare / np.sqrt(self.sizes))[:, self.group]

    def step(self, t: Array, sigma: Array, strength: float) -> Step:
        norms, radius = self.norms(t), strength * self.weight
        outside = norms > radius
        share = np.divide(radius, norms, out=np.ones_like(norms), where=outside)
        radial = np.divide(np.sqrt(share), norms, out=np.zeros_like(norms), where=outside)[self.group] * t
        return Step(share[self.group] * t, share[self.group], Bends(radial, self.group))

    def shared(self, per_entry: Array) -> Array:
        return np.minimum.reduceat(per_entry[self._in_order], self.starts)[self.group]
