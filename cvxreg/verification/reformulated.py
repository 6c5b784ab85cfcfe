"""The slack of a custom term, which only CVXPY's conic reformulation of it can give.

The tangent of slope `v` lies `g(z) − v·z − min(g(z') − v·z')` below the term. The minimum is taken over a
box about `z`, and bounded below by a dual point of the cone program, which is checked here. So the gap
covers that box. By convexity, a point k times as far away can be better by at most k times the gap.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from cvxreg.problem.atoms import Custom
from cvxreg.problem.cones import ConeProgram, Matrices, Triplets
from cvxreg.runtime.arrays import Array

_TIGHTEST = 1e-13
_QUICK = {"iterative_refinement_enable": False}
_UNSCALED = {"equilibrate_enable": False, "static_regularization_constant": 1e-12}


def custom_slack(atom: Custom, z: Array, v: Array, strength: Array, reach: Array, negligible: Array) -> Array:
    """An upper bound for each member, which is not worked below `negligible`."""
    slack, values = np.zeros(len(z)), atom.value(z)
    for k in np.flatnonzero((strength > 0) & np.isfinite(values)):
        tangent = z[k], values[k], v[k] / strength[k], reach[k % len(reach)]
        slack[k] = strength[k] * _slack(atom, *tangent, negligible[k] / strength[k])
    return slack


def _slack(atom: Custom, z: Array, value: float, slope: Array, reach: Array, negligible: float) -> float:
    unit = float(np.abs(slope) @ reach) or abs(value) or 1.0
    size = float(np.abs(z).max() or reach.max()) if atom.power else 1.0  # a homogeneous term is stated near 1
    form, weight, program = atom.cone_form(len(z)), size**atom.power / unit, ConeProgram()
    term, step = program.include(form, weight), program.variables(len(z))
    program.add_slope(Triplets.added(term.slope, Triplets.picking(step, -slope * reach / unit)))
    program.equal(Triplets.added(Triplets.picking(term.argument, 1.0), Triplets.picking(step, -reach / size)), z / size)
    box = program.at_most(Triplets.picking(np.tile(step, 2), np.repeat([1.0, -1.0], len(z))), np.ones(2 * len(z)))
    matrices, best, goal = program.finished(), np.inf, max(negligible / unit, 100 * _TIGHTEST)
    across = np.full(len(matrices.c), reach.max() / size)  # a loose solve may end anywhere in the box
    across[step] = 1
    tight = [(_TIGHTEST, others, 0 * across) for others in ({}, _UNSCALED, _QUICK)]
    for tol, others, doubt in [(min(goal / 30, 1e-9), _QUICK, across), *tight]:
        _, x, dual = matrices.solve({"tol_gap_abs": tol, "tol_gap_rel": tol, "tol_feas": tol, "max_iter": 100} | others)
        if np.isfinite(x).all() and (dual[box] >= 0).all() and _in_dual_cone(dual[term.rows], form.dims):
            least = unit * (_dual_bound(matrices, x, dual, doubt) + weight * form.constant)
            best = min(best, max(value - least, 0.0))
        if best <= goal * unit:
            break
    return best


def _dual_bound(matrices: Matrices, x: Array, dual: Array, doubt: Array) -> float:
    """What the dual equations miss by is charged at `2|x| + doubt`."""
    P, c, A, b, _ = matrices
    curved = P @ x + x @ P - P.diagonal() * x if P.nnz else 0 * x
    missed = curved + c + dual @ A
    return float(-b @ dual - x @ curved / 2 + missed @ x - np.abs(missed) @ (2 * np.abs(x) + doubt))


def _in_dual_cone(dual: Array, dims: Any) -> bool:
    """To rounding. Cones come in CVXPY's order: zero, non-negative, second-order, semidefinite, exponential, power."""
    triangles = [side * (side + 1) // 2 for side in dims.psd]
    cuts = np.cumsum([dims.zero, dims.nonneg, *dims.soc, *triangles, 3 * dims.exp, 3 * len(dims.p3d)])
    _, signs, *cones, exponential, power, others = np.split(dual, cuts)
    near = 1 + 1e-12
    inside = [not others.size, (signs >= 0).all()]
    inside += [np.linalg.norm(cone[1:]) <= near * cone[0] for cone in cones[: len(dims.soc)]]
    for side, packed in zip(dims.psd, cones[len(dims.soc) :]):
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
