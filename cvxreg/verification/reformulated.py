"""The slack of a custom term, which only CVXPY's conic reformulation of it can give.

The tangent of slope `v` lies `g(z) − v·z − min(g(z') − v·z')` below the term. The minimum is taken over a
box about `z`, and bounded below by a dual point of the cone program, which is checked here. So the gap
covers that box. By convexity, a point k times as far away can be better by at most k times the gap.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from cvxreg.problem.atoms import Atom
from cvxreg.problem.cones import ConeProgram, Triplets
from cvxreg.problem.problem import Term
from cvxreg.problem.solution import ConePoint
from cvxreg.runtime.arrays import Array

_TIGHTEST = 1e-13
_QUICK = {"iterative_refinement_enable": False}
_UNSCALED = {"equilibrate_enable": False, "static_regularization_constant": 1e-12}


def custom_slack(
    term: Term,
    z: Array,
    v: Array,
    strength: Array,
    reach: Array,
    negligible: Array,
    allowed: Array,
    offered: ConePoint | None,
) -> Array:
    """An upper bound for each member, solved for to the accuracy `negligible`, until one is below `allowed`.

    A point that the engine has `offered` is checked like any other, and may save solving for one.
    """
    atom, linear = term.atom, term.budget is not None
    slack, values = np.zeros(len(z)), atom.value(z)
    for k in np.flatnonzero((strength > 0) & np.isfinite(values)):
        tangent = z[k], values[k], v[k] / strength[k], reach[k % len(reach)]
        accuracy, enough = negligible[k] / strength[k], allowed[k] / strength[k]
        bound = values[k] + np.abs(tangent[2]) @ tangent[3] if atom.never_negative else np.inf  # as in an idle budget
        if offered is not None and not bound <= accuracy:
            bound = min(bound, _Tangent(atom, *tangent, offered.size, linear).slack_from(offered, accuracy))
        if not bound <= enough:
            bound = min(bound, _Tangent(atom, *tangent).slack(accuracy, enough))
        slack[k] = strength[k] * bound
    return slack


class _Tangent:
    """The program for `min(g(z') − slope·(z' − z))` over the box, in which g's argument is `z'/size`."""

    def __init__(
        self, atom: Atom, z: Array, value: float, slope: Array, reach: Array, size: float = 0.0, linear: bool = False
    ) -> None:
        size = (size or float(np.abs(z).max() or reach.max())) if atom.power else 1.0  # a homogeneous term is near 1
        self._value, self._unit = value, float(np.abs(slope) @ reach) or abs(value) or 1.0
        self._form, self._weight, program = atom.cone_form(len(z), linear), size**atom.power / self._unit, ConeProgram()
        self._term, self._step = term, step = program.include(self._form, self._weight), program.variables(len(z))
        program.add_slope(Triplets.added(term.slope, Triplets.picking(step, -slope * reach / self._unit)))
        ties = Triplets.added(Triplets.picking(term.argument, 1.0), Triplets.picking(step, -reach / size))
        sides = Triplets.picking(np.tile(step, 2), np.repeat([1.0, -1.0], len(z)))
        self._ties, self._box = program.equal(ties, z / size), program.at_most(sides, np.ones(2 * len(z)))
        self._matrices = program.finished()
        self._across = np.full(len(self._matrices.c), reach.max() / size)  # a loose solve may end anywhere in the box
        self._across[step] = 1

    def _goal(self, negligible: float) -> tuple[float, float]:
        """In the program's units: the slack that is enough, and the loosest tolerance for finding it."""
        goal = max(negligible / self._unit, 100 * _TIGHTEST)
        return goal, min(goal / 30, 1e-9)

    def slack(self, negligible: float, enough: float) -> float:
        best, (goal, loosest) = np.inf, self._goal(negligible)
        tight = [(_TIGHTEST, others, 0 * self._across) for others in ({}, _UNSCALED, _QUICK)]
        for tol, others, doubt in [(loosest, _QUICK, self._across), *tight]:
            settings = {"tol_gap_abs": tol, "tol_gap_rel": tol, "tol_feas": tol, "max_iter": 100} | others
            _, x, dual = self._matrices.solve(settings)
            best = min(best, self._checked(x, dual, doubt))
            if best <= max(goal * self._unit, enough) or 2 * enough < best <= 1.1 * self._shown_by(x):
                break
        return best

    def _shown_by(self, x: Array) -> float:
        """The slack that a solver's point attains. No further solve can bring the bound below it."""
        P, c, *_ = self._matrices
        return self._value - self._unit * float(
            x @ P.symmetric_times(x) / 2 + c @ x + self._weight * self._form.constant
        )

    def slack_from(self, offered: ConePoint, negligible: float) -> float:
        """The ties, and then the box, take whatever force the offered multipliers leave on the argument.

        The other variables have no known range, so their equations must hold as well as a solve here would make them.
        """
        x, dual = np.zeros(len(self._matrices.c)), np.zeros(len(self._matrices.b))
        x[self._term.variables], dual[self._term.rows] = offered.x, self._weight * offered.dual
        dual[self._ties] = -self._missed(x, dual)[1][self._term.argument]
        left = self._missed(x, dual)[1][self._step]
        dual[self._box] = np.maximum(np.append(-left, left), 0)
        converged = np.abs(self._missed(x, dual)[1]).max() <= self._goal(negligible)[1]
        return self._checked(x, dual, self._across) if converged else np.inf

    def _missed(self, x: Array, dual: Array) -> tuple[Array, Array]:
        """`P·x`, and what the dual equations miss by."""
        P, c, A, _, _ = self._matrices
        curved = P.symmetric_times(x)
        return curved, curved + c + A.adjoint(dual, len(x))

    def _checked(self, x: Array, dual: Array, doubt: Array) -> float:
        """The slack that these multipliers prove. What the dual equations miss by is charged at `2|x| + doubt`."""
        finite = np.isfinite(x).all() and np.isfinite(dual).all()
        if not (finite and (dual[self._box] >= 0).all() and _in_dual_cone(dual[self._term.rows], self._form.dims)):
            return np.inf
        curved, missed = self._missed(x, dual)
        least = -self._matrices.b @ dual - x @ curved / 2 + missed @ x - np.abs(missed) @ (2 * np.abs(x) + doubt)
        slack = self._value - self._unit * (float(least) + self._weight * self._form.constant)
        return max(slack, 0.0) if slack >= -1e-9 * (self._unit + abs(self._value)) else np.inf  # or it is no bound


def _in_dual_cone(dual: Array, dims: Any) -> bool:
    """To rounding. Cones come in CVXPY's order: zero, non-negative, second-order, semidefinite, exponential, power."""
    triangles = [side * (side + 1) // 2 for side in dims.psd]
    cuts = np.cumsum([dims.zero, dims.nonneg, sum(dims.soc), *triangles, 3 * dims.exp, 3 * len(dims.p3d)])
    _, signs, rounds, *cones, exponential, power, others = np.split(dual, cuts)
    near = 1 + 1e-12
    inside = [not others.size, (signs >= 0).all()]
    if dims.soc:
        heads, squares = np.cumsum(dims.soc) - dims.soc, rounds**2
        squares[heads] = 0
        inside.append((np.sqrt(np.add.reduceat(squares, heads)) <= near * rounds[heads]).all())
    for side, packed in zip(dims.psd, cones):
        matrix = np.zeros((side, side))
        matrix[np.tril_indices(side)] = packed / 2**0.5
        matrix[np.diag_indices(side)] *= 2**0.5
        inside.append(np.linalg.eigvalsh(matrix)[0] >= -1e-12 * np.trace(matrix))
    with np.errstate(all="ignore"):
        u, v, t = exponential.reshape(-1, 3).T
        inside.append(((u < 0) & (-u * np.exp(v / u - 1) <= near * t)).all())
        u, v, t, share = *power.reshape(-1, 3).T, np.array(dims.p3d)
        inside.append((np.abs(t) <= near * (u / share) ** share * (v / (1 - share)) ** (1 - share)).all())
    return all(inside)
