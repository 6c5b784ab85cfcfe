"""The slack of a custom term, which only CVXPY's conic reformulation of it can give.

The tangent of slope `v` lies `g(z) − v·z − min(g(z') − v·z')` below the term. The minimum is taken over a
box about `z`, and bounded below by a dual point of the cone program, which is checked here. So the gap
covers that box. By convexity, a point k times as far away can be better by at most k times the gap.
"""

from __future__ import annotations

import warnings
from typing import Any

import cvxpy as cp
import numpy as np

from cvxreg.problem.atoms import Custom
from cvxreg.runtime.arrays import Array

_TIGHT = {"tol_gap_abs": 1e-13, "tol_gap_rel": 1e-13, "tol_feas": 1e-13, "max_iter": 100}


def custom_slack(atom: Custom, z: Array, v: Array, strength: Array, reach: Array, repeated: bool) -> Array:
    slack, values = np.zeros(len(z)), atom.value(z)
    for k in np.flatnonzero(strength > 0):
        if np.isfinite(values[k]):
            slack[k] = strength[k] * _slack(atom, z[k], values[k], v[k] / strength[k], reach[k % len(reach)], repeated)
    return slack


def _tangent_problem(atom: Custom, centre: Any, reach: Any, slope: Any, weight: Any) -> cp.Problem:
    step, there = cp.Variable(centre.shape), cp.Variable(centre.shape)
    rules = [there == centre + cp.multiply(reach, step), step >= -1, step <= 1]
    return cp.Problem(cp.Minimize(weight * atom.cvxpy(there) - slope @ step), rules)


def _slack(atom: Custom, z: Array, value: float, slope: Array, reach: Array, repeated: bool) -> float:
    unit = float(np.abs(slope) @ reach) or abs(value) or 1.0
    size = float(np.abs(z).max() or reach.max()) if atom.power else 1.0  # a homogeneous term is stated near 1
    settings = z / size, reach / size, slope * reach / unit, size**atom.power / unit
    if repeated:  # parameters are slow to compile, and then quick to change
        if "tangent" not in atom.compiled:
            parameters = *(cp.Parameter(len(z)) for _ in range(3)), cp.Parameter(nonneg=True)
            atom.compiled["tangent"] = parameters, _tangent_problem(atom, *parameters)
        parameters, problem = atom.compiled["tangent"]
        for parameter, setting in zip(parameters, settings):
            parameter.value = setting
    else:
        problem = _tangent_problem(atom, *settings)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        data, chain, inverse = problem.get_problem_data(cp.CLARABEL)
    offset, best = inverse[-1][cp.settings.OFFSET], np.inf
    for options in (_TIGHT, _TIGHT | {"equilibrate_enable": False, "static_regularization_constant": 1e-12}):
        found = chain.solve_via_data(problem, data, solver_opts=dict(options))
        best = min(best, max(value - unit * (_dual_bound(data, np.array(found.x), np.array(found.z)) + offset), 0.0))
        if best <= 1e-11 * unit:
            break
    return best


def _dual_bound(data: dict[str, Any], x: Array, dual: Array) -> float:
    """For min `x'Px/2 + c'x` with `b − Ax` in a cone. What the dual equations miss by is charged at `2|x|`."""
    if not (np.isfinite(x).all() and _in_dual_cone(dual, data["dims"])):
        return -np.inf
    curved = data["P"] @ x if "P" in data else 0 * x
    missed = curved + data["c"] + data["A"].T @ dual
    return float(-data["b"] @ dual - x @ curved / 2 + missed @ x - 2 * np.abs(missed) @ np.abs(x))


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
