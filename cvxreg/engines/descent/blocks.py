"""The columns as blocks, each a group or a single coefficient, and one member's costs on them."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from cvxreg.problem.atoms import Groups
from cvxreg.problem.problem import Problem
from cvxreg.problem.separable import Separable
from cvxreg.problem.solution import Solution
from cvxreg.runtime.arrays import TINY, Array

LARGEST_GROUP = 200


def not_separable(problem: Problem) -> str | None:
    """Why the problem does not split into blocks, if it does not."""
    if len(problem.rows) or problem.budgets or problem.data.diagonal:
        return "it takes no constraints but bounds, and needs an X"
    terms = [term for term in problem.terms if not term.folded]
    atoms = [t.atom for t in terms if isinstance(t.atom, Groups) and t.map.distinct and not t.map.shifted]
    if len(atoms) < len(terms):
        return "it takes only l1, ridge and groups of plain coefficients"
    if terms:
        columns, costs = np.concatenate([term.map.columns for term in terms]), Separable.of(problem)
        ends = np.concatenate([costs.lower[:, columns], costs.upper[:, columns], costs.kink[None, columns]])
        if np.bincount(columns).max() > 1 or (np.isfinite(ends) & (ends != 0)).any():
            return "its groups may not overlap, and may have no bounds but signs"
        if max(atom.sizes.max() for atom in atoms) > LARGEST_GROUP:
            return f"its groups hold at most {LARGEST_GROUP} coefficients"
    return None


class Blocks:
    """The variables are `scale·x`, which inside a group are the term's own entries."""

    def __init__(self, problem: Problem) -> None:
        self.groups = [(i, t, t.atom) for i, t in enumerate(problem.terms) if isinstance(t.atom, Groups)]
        self.separable = Separable.of(problem)
        self.block, self.scale, count = np.full(problem.data.m, -1), np.ones(problem.data.m), 0
        for _, term, atom in self.groups:
            used = term.map.values != 0
            self.block[term.map.columns[used]] = count + atom.group[used]
            self.scale[term.map.columns[used]] = np.abs(term.map.values[used])
            count += len(atom.sizes)
        self.grouped = self.block >= 0
        self.singles = int((~self.grouped).sum())
        self.count = count + self.singles
        self.block[~self.grouped] = np.arange(count, self.count)
        self.order = np.argsort(self.block, kind="stable")
        self.root_sizes = np.sqrt(np.bincount(self.block))[self.block]

    def norms(self, values: Array) -> Array:
        return np.sqrt(np.bincount(self.block, values * values, self.count)) if self.groups else np.abs(values)

    def costs(self, member: int) -> Costs:
        own, scale = self.separable, self.scale
        lower, upper, weight, ridge, tilt = (
            part[member % len(part)] for part in (own.lower, own.upper, own.weight, own.ridge, own.tilt)
        )
        radii = [term.strength[member % len(term.strength)] * atom.weight for _, term, atom in self.groups]
        table = np.array([lower * scale, upper * scale, own.kink * scale, weight / scale, ridge / scale**2])
        return Costs(self, table, tilt / scale, np.concatenate([*radii, np.zeros(self.singles)]))


@dataclass(frozen=True)
class Costs:
    """`table` has the kernel's first rows: lower, upper, kink, weight and ridge. `radii` are the groups' strengths."""

    blocks: Blocks
    table: Array
    tilt: Array
    radii: Array

    def clipped(self, x: Array) -> Array:
        return np.clip(x, self.table[0], self.table[1])

    def weakened(self, factor: float) -> Costs:
        table = self.table.copy()
        table[3] *= factor
        return replace(self, table=table, radii=factor * self.radii)

    def force_unit(self, noise: Array, enough: float) -> Array:
        """What each column's force is measured against: its penalty's strength, kept above the gradient's noise."""
        unit = self.table[3] + self.radii[self.blocks.block] / self.blocks.root_sizes
        return np.where(unit > 0, np.minimum(unit + 1e-15 / enough * noise, noise + 1e-3 * unit), 1e-2 * noise)

    def _unbalanced(self, x: Array, gradient: Array) -> Array:
        """The gradient, with the ridge, less what each coefficient's own kink and bounds can cancel."""
        lower, upper, kink, weight, ridge = self.table
        least = np.where(x <= lower, -np.inf, np.where(x > kink, weight, -weight))
        most = np.where(x >= upper, np.inf, np.where(x < kink, -weight, weight))
        gradient = gradient + ridge * x
        return gradient + np.clip(-gradient, least, most)

    def _group_slopes(self, x: Array, norms: Array) -> Array:
        return x * (self.radii / (norms + TINY))[self.blocks.block]

    def forces(self, x: Array, gradient: Array) -> Array:
        """The force that nothing cancels on each column."""
        if not self.blocks.groups:
            return self._unbalanced(x, gradient)
        norms = self.blocks.norms(x)
        force = self._unbalanced(x, gradient + self._group_slopes(x, norms))
        kept = np.where(norms > 0, 1.0, np.maximum(1 - self.radii / (self.blocks.norms(force) + TINY), 0))
        return force * kept[self.blocks.block]

    def moving(self, x: Array) -> Array:
        """The blocks that are off their breakpoints."""
        lower, upper, kink, weight, _ = self.table
        loose = (x > lower) & (x < upper) & ((x != kink) | ((weight == 0) & ~self.blocks.grouped))
        return self.blocks.norms(loose.astype(np.float64)) > 0 if self.blocks.groups else loose

    def record(self, x: Array, gradient: Array, solution: Solution, member: int) -> None:
        """A group's multiplier is its slope or, at zero, the force that the separable terms leave on it."""
        blocks = self.blocks
        solution.points[member] = x / blocks.scale + 0.0
        if blocks.groups:
            norms = blocks.norms(x)
            slopes = np.where(norms[blocks.block] > 0, self._group_slopes(x, norms), -self._unbalanced(x, gradient))
            for position, term, _ in blocks.groups:
                solution.terms[position][member] = np.sign(term.map.values) * slopes[term.map.columns]
