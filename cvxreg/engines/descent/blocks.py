"""The columns as blocks, each a group or a single coefficient, and the costs on them."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from cvxreg.problem.atoms import Groups
from cvxreg.problem.problem import Problem
from cvxreg.problem.separable import Separable
from cvxreg.problem.solution import Solution
from cvxreg.runtime.arrays import TINY, Array, for_kernel, of_members, side_by_side

LARGEST_GROUP = 200


def not_separable(problem: Problem) -> str | None:
    """Why the problem's terms do not split into blocks, if they do not."""
    if problem.budgets or problem.data.diagonal:
        return "it takes no budget, and needs an X"
    terms = [term for term in problem.terms if not term.folded]
    atoms = [t.atom for t in terms if isinstance(t.atom, Groups) and t.map.distinct and not t.map.shifted]
    if len(atoms) < len(terms):
        return "it takes only l1, ridge and groups of plain coefficients"
    if terms:
        columns, costs = np.concatenate([term.map.columns for term in terms]), Separable.of(problem)
        if np.bincount(columns).max() > 1 or costs.kink[columns].any():
            return "its groups may not overlap, and an l1 on them must be about 0"
        if max(atom.sizes.max() for atom in atoms) > LARGEST_GROUP:
            return f"its groups hold at most {LARGEST_GROUP} coefficients"
    return None


def _force_units(strength: Array, size: Array, residual: Array, enough: float) -> Array:
    """A column's force is measured against its penalty's strength, kept above the gradient's noise.

    What is left on a column with no penalty is passed on to the others, so it gets a share of the weakest.
    """
    relative = strength / np.broadcast_to(size, (len(residual), len(size)))  # in the residuals' units
    bare = relative == 0
    np.copyto(relative, np.inf, where=bare)
    np.copyto(relative, np.minimum(0.2 * relative.min(axis=1, keepdims=True), 1e-2 * residual), where=bare)
    return np.minimum(relative + 1e-15 / enough * residual, 1e-3 * relative + residual, out=relative) * size


class Blocks:
    """The variables are `scale·x`, which inside a group are the term's own entries.

    Block b is the columns `order[edges[b]:edges[b + 1]]`. `costs` has the kernel's rows, and `radii` the
    groups' strengths, each by member. `residual_size` sets the noise in each member's gradient.
    """

    def __init__(self, problem: Problem, residual_size: Array, enough: float) -> None:
        self.groups = [(i, t, t.atom) for i, t in enumerate(problem.terms) if isinstance(t.atom, Groups)]
        block, self.scale, count = np.full(problem.data.m, -1), np.ones(problem.data.m), 0
        for _, term, atom in self.groups:
            used = term.map.values != 0
            block[term.map.columns[used]] = count + atom.group[used]
            self.scale[term.map.columns[used]] = np.abs(term.map.values[used])
            count += len(atom.sizes)
        singles = np.flatnonzero(block < 0)
        block[singles], self.count = count + np.arange(len(singles)), count + len(singles)
        self.order, self.sizes = np.argsort(block, kind="stable"), np.bincount(block, minlength=self.count)
        self.block, self.edges = block, np.append(0, np.cumsum(self.sizes))
        radii = [term.strength[:, None] * atom.weight for _, term, atom in self.groups]
        self.radii = side_by_side([*radii, np.zeros((1, len(singles)))])
        own, scale = Separable.of(problem), self.scale
        costs = [own.lower, own.upper, own.kink[None], own.weight, own.ridge, own.tilt]
        if (scale != 1).any():
            costs = [part * scale**power for part, power in zip(costs, (1, 1, 1, -1, -2, -1))]
        strength = costs[3] + (self.radii / np.sqrt(self.sizes + TINY))[:, block] if self.groups else costs[3]
        costs.append(_force_units(strength, problem.data.extent / scale, residual_size[:, None] + TINY, enough))
        self.costs = tuple(map(for_kernel, costs))
        self._box = problem.box if len(problem.bounds) and (scale != 1).any() else ()

    def columns(self, chosen: Array) -> Array:
        """Those of the chosen blocks, block by block."""
        return self.order[np.repeat(chosen, self.sizes)]

    def forces(self, members: Array, points: Array, gradients: Array) -> Forces:
        from cvxreg.engines.descent.forces import forces

        found = Forces(np.empty(len(members)), np.full(self.count, -np.inf), gradients.copy())
        forces(self.costs, self.radii, self.order, self.edges, members, points, found.multipliers, *found[:2])
        return found

    def record(self, members: Array, points: Array, forces: Forces, solution: Solution) -> None:
        unscaled = points / self.scale + 0.0
        for scaled, bound in zip(self.costs, self._box):  # scaling there and back may round to beside a bound
            np.copyto(unscaled, of_members(bound, members), where=points == of_members(scaled, members))
        solution.points[members] = unscaled
        for position, term, _ in self.groups:
            solution.terms[position][members] = np.sign(term.map.values) * forces.multipliers[:, term.map.span]


class Forces(NamedTuple):
    """See `forces.forces`."""

    worst: Array
    nearness: Array
    multipliers: Array
