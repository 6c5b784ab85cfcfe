"""The pseudo-inverse, and its extension to a known active set.

With the signs and the active rows fixed, the model is least squares with a linear term under equalities:
minimise `‖M·x − t‖²/2 + g·x` subject to `E·x = e`. Writing `x = x₀ + N·u`, with `N` spanning the null space
of `E`, gives `u = (MN)⁺·(t − M·x₀ − (MN)⁺'·N'g)`. With no terms that is `pinv(X)·y`, and with ridge rows
stacked under X it is `inv(X'X + λI)·X'y`, computed without squaring X.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from cvxreg.errors import ModelError, NotCertifiedError
from cvxreg.problem.affine import Affine
from cvxreg.problem.atoms import L1
from cvxreg.problem.problem import Problem
from cvxreg.runtime.arrays import EPS, Array, or_else
from cvxreg.verification.feasibility import violation

_MOST_ENTRIES = 3e7
_MOST_FREE = 3000
_ON = 1e-10  # a row this close to a breakpoint, relative to its terms, is on it


@dataclass
class _Rows:
    """Rows held at `targets`, whose multipliers must lie within `low` and `high` (times a budget's price)."""

    matrix: Any
    targets: Array
    low: Array | float
    high: Array | float
    budget: int | None = None


def needs_active_set(problem: Problem) -> bool:
    return problem.constrained or any(term.atom.degree != 2 for term in problem.terms)


def _active_set(problem: Problem, at: Array) -> tuple[list[_Rows], Array]:
    """The rows that hold with equality at this point, and the L1 terms' gradient off their kinks."""
    width, point = problem.data.m, at[None]
    held, slopes, spent = [], np.zeros((problem.budgets + 1, width)), np.zeros(problem.budgets + 1)
    binding = np.append(problem.spent(point)[0] >= problem.limits[0] * (1 - _ON), True)
    for term in (term for term in problem.terms if isinstance(term.atom, L1)):
        of, z, strength, k = term.map, term.map(point)[0], term.strength[0], -1 if term.budget is None else term.budget
        on = np.abs(z) <= _ON * (of.magnitude(point)[0] + np.abs(of.offset))
        slopes[k] += strength * (np.sign(z) * ~on) @ of.csr
        spent[k] += strength * (np.sign(z) * ~on) @ of.offset
        if binding[k]:
            held.append(_Rows(of.csr[np.flatnonzero(on)], -of.offset[on], -strength, strength, term.budget))
    for limits, of in (
        (problem.bounds, Affine.picking(problem.bounds.map.columns, width)),
        (problem.rows, problem.rows.map),
    ):
        z, slack = of.linear(point)[0], _ON * of.magnitude(point)[0]
        low, high = z <= limits.lower[0] + slack, z >= limits.upper[0] - slack
        on = np.flatnonzero(low | high)
        held.append(
            _Rows(
                of.csr[on],
                np.where(low, limits.lower[0], limits.upper[0])[on],
                np.where(low, -np.inf, 0)[on],
                np.where(high, np.inf, 0)[on],
            )
        )
    for k in range(problem.budgets):  # last, so that their prices are the last multipliers
        target = problem.limits[0, k : k + 1] - spent[k] if binding[k] else np.zeros(1)
        held.append(_Rows(sparse.csr_array(slopes[k : k + 1] * binding[k]), target, 0.0, np.inf))
    return held, slopes[-1]


def _pinv(matrix: Array, cutoff: float) -> tuple[Array, Array]:
    """The pseudo-inverse and a basis of the null space. Singular values up to `cutoff` count as 0."""
    left, values, right = np.linalg.svd(matrix, full_matrices=len(matrix) < matrix.shape[1])
    rank = int((values > cutoff).sum())
    return right[:rank].T / values[:rank] @ left[:, :rank].T, right[rank:].T


def closed_form(problem: Problem, at: Array) -> Array:
    data = problem.data
    if not (problem.loss.quadratic and problem.is_qp and all(term.atom.separable for term in problem.terms)):
        raise ModelError("there is a closed form only for squared loss with l1, ridge and linear constraints")
    held, slope = _active_set(problem, at)
    equations = sparse.vstack([rows.matrix for rows in held], format="csr")
    targets = np.concatenate([rows.targets for rows in held])
    # Rows on one coefficient simply fix it.
    equations.eliminate_zeros()
    single, x = np.diff(equations.indptr) == 1, np.zeros(data.m)
    entries = equations.indptr[:-1][single]
    x[equations.indices[entries]] = targets[single] / equations.data[entries] + 0.0
    free = np.delete(np.arange(data.m), equations.indices[entries])
    if len(free) > _MOST_FREE or data.n * len(free) > _MOST_ENTRIES:
        raise ModelError(
            f"the closed form is dense, and takes at most {_MOST_FREE:,} free columns and {_MOST_ENTRIES:.0e} entries"
        )
    ridges = [(term.strength[0] ** 0.5, term.map) for term in problem.terms if term.atom.degree == 2]
    root, columns = np.sqrt(data.row_weights), data.matrix()[:, free]
    matrix = np.vstack(
        [
            root[:, None] * (columns.toarray() - data.lean[free] if data.sparse else columns),
            *(s * of.csr[:, free].toarray() for s, of in ridges),
        ]
    )
    unit = 1 / or_else(np.linalg.norm(matrix, axis=0), data.extent[free])
    coupling = equations[np.flatnonzero(~single)]
    rows = coupling[:, free].toarray() * unit
    lengths = or_else(np.linalg.norm(rows, axis=1), 1.0)
    row_inverse, basis = _pinv(rows / lengths[:, None], 100 * EPS)
    inverse, lost = _pinv(
        matrix * unit @ basis, float((data.noise[free] * unit * (data.size[free] > 0)).max(initial=0.0))
    )
    for _ in range(3):  # the later rounds solve for what rounding left
        x[free] += unit * (row_inverse @ ((targets[~single] - coupling @ x) / lengths))
        residual = np.concatenate([root * data.residuals(x[None])[0], *(-s * of(x[None])[0] for s, of in ridges)])
        x[free] += unit * (basis @ (inverse @ (residual - inverse.T @ (basis.T @ (unit * slope[free])))))
    if lost.size:  # the least norm, or the nearest to the point whose signs were taken
        directions = basis @ lost
        directions = unit[:, None] * np.where(np.abs(directions) > 1e-12, directions, 0.0)
        x[free] -= directions @ np.linalg.lstsq(directions, (x - at * needs_active_set(problem))[free], rcond=1e-30)[0]
    if needs_active_set(problem):
        _check(problem, x, at, held, slope)
    return x


def _check(problem: Problem, x: Array, at: Array, held: list[_Rows], slope: Array) -> None:
    """The KKT conditions that the closed form took for granted: signs, limits, and multipliers in range."""
    from scipy.optimize import linprog

    data, point = problem.data, x[None]
    scale = (data.spread[0] + np.abs(x) @ data.size) * data.extent
    for term in (term for term in problem.penalties if isinstance(term.atom, L1)):
        z, before = term.map(np.array([x, at]))
        if (z * np.sign(before) < -1e-9 * term.map.magnitude((scale / data.extent**2)[None])[0]).any():
            raise NotCertifiedError("on this active set the closed form changes a sign, so it is not the optimal one")
    on_bounds = np.clip(point, *problem.box)
    if violation(problem, on_bounds)[0][0] > 1e-7 or (np.abs(on_bounds - point) * data.extent**2 > 1e-9 * scale).any():
        raise NotCertifiedError("on this active set the closed form breaks a constraint, so it is not the optimal one")
    gradient = data.sweep(point).gradient + slope
    for term in (term for term in problem.terms if term.atom.degree == 2):
        term.map.add_adjoint(term.strength[0] * term.map(point), gradient)
    # Find the multipliers in range that cancel most of the gradient: minimise t with |gradient + E'v| <= t·scale.
    scale = scale + np.abs(gradient[0]) + np.abs(slope)
    forces = sparse.csr_array(sparse.vstack([rows.matrix for rows in held]) / scale)
    size = or_else(abs(forces).max(axis=1).toarray().ravel(), 1.0) if forces.shape[0] else np.zeros(0)
    count, ranges, budget_rules = len(size), list[Any](), list[Any]()
    for rows in held:
        own = np.arange(len(ranges), len(ranges) + len(rows.targets))
        ends = np.column_stack([rows.low * size[own], rows.high * size[own]])
        ranges += [(None, None)] * len(own) if rows.budget is not None else ends.tolist()
        if rows.budget is not None:  # |v| <= strength × the budget's price
            price = count - problem.budgets + rows.budget
            most = sparse.csr_array(
                (ends[:, 1] / size[price], (own - own[:1], np.full(len(own), price))), shape=(len(own), count + 1)
            )
            budget_rules += [sign * sparse.eye_array(count + 1, format="csr")[own] - most for sign in (1, -1)]
    sides = [sparse.hstack([sign * (forces / size[:, None]).T, -np.ones((data.m, 1))]) for sign in (1, -1)]
    rules = sparse.vstack(sides + budget_rules)
    right = np.concatenate([-gradient[0] / scale, gradient[0] / scale, np.zeros(rules.shape[0] - 2 * data.m)])
    found = linprog(np.append(np.zeros(count), 1.0), A_ub=rules, b_ub=right, bounds=[*ranges, (0, None)])
    if not found.success or found.fun > 1e-6:
        raise NotCertifiedError("on this active set a multiplier is out of range, so it is not the optimal one")
