"""Squared loss with only ridge terms: one linear system, by LAPACK, or iteratively if large and sparse."""

from __future__ import annotations

from functools import partial

import numpy as np
from scipy import sparse

from cvxreg.data.factor import Factor
from cvxreg.data.normal_equations import NormalEquations
from cvxreg.data.sparse import Sparse
from cvxreg.engines.base import Engine, Run, one_by_one, resting
from cvxreg.engines.conjugate_gradients import conjugate_gradients
from cvxreg.engines.equalities import on_equalities
from cvxreg.engines.quadratic import Quadratic, coupled_ridges, ridge_gradient, ridge_rows, with_ridge_multipliers
from cvxreg.engines.shifted_systems import by_shifts, is_wide, ridge_profile
from cvxreg.engines.smoothing import by_band
from cvxreg.problem.problem import Problem
from cvxreg.problem.separable import Separable
from cvxreg.problem.solution import Solution
from cvxreg.runtime.arrays import EPS, Array

_MOST_DENSE = 3000  # columns of sparse data that are still solved by a dense factor
_MOST_STEPS = 20_000
_MOST_ROWS = 200


def _declines(problem: Problem) -> str | None:
    if (
        not problem.loss.quadratic
        or problem.budgets
        or any(term.atom.degree != 2 and term.strength.any() for term in problem.terms)
    ):
        return "it takes only squared loss with ridge terms"
    bounds, rows = problem.bounds, problem.rows
    if len(bounds) and (np.isfinite(bounds.lower).any() or np.isfinite(bounds.upper).any()):
        return "it takes no bounds"
    if not len(rows):
        return None
    if len(rows.lower) == 1 and (rows.lower == rows.upper).all():
        data, costs = problem.data, Separable.of(problem)
        if (
            ridge_profile(problem, costs)
            if is_wide(data)
            else len(rows) <= _MOST_ROWS and _quick_factor(problem, costs)
        ):
            return None
    return "it takes no constraints but equalities, and those only on wide data or sparse dummies"


def _quick_factor(problem: Problem, costs: Separable) -> Factor | None:
    alike = all(len(term.strength) == 1 for term in problem.terms) and not coupled_ridges(problem)
    return problem.data.quick_factor(None, costs.ridge[0]) if alike else None


def solve(problem: Problem, start: Solution | None, run: Run) -> Solution:
    data, costs, rows = problem.data, Separable.of(problem), problem.rows
    large_sparse = data.diagonal or (data.sparse and data.m > _MOST_DENSE)
    if not large_sparse and (solution := by_shifts(problem, costs)):
        return solution
    # Under a ridge on every coefficient, iteration comes first, since its certificate needs no factor.
    ridged = bool(costs.ridge[0, : data.p].all()) and problem.count == 1 and not len(rows)
    points = _by_iteration(problem, costs, run, large_sparse) if ridged else None
    if points is None and (factor := _quick_factor(problem, costs)):
        solution = with_ridge_multipliers(problem, _by_factor(problem, factor) + 0.0)
        if len(rows):
            solution.points, solution.rows = on_equalities(factor, solution.points, rows.map.dense, rows.lower[0])
        return solution
    if len(rows):
        return resting(problem, None)  # ill-conditioned: the next engine's job
    if problem.count > 1 and (large_sparse or any(len(term.strength) > 1 for term in problem.terms)):
        return one_by_one(solve)(problem, start, run)
    if points is None and large_sparse and not ridged:
        points = _by_iteration(problem, costs, run, True)
    if points is None:
        run.clock.spend(0 if large_sparse else data.m**2 * (10 + data.m / 60))
        points = _by_sparse_factor(problem, costs) if large_sparse else _by_factor(problem, _factor(problem, costs))
    return with_ridge_multipliers(problem, points + 0.0)


def _factor(problem: Problem, costs: Separable) -> Factor:
    data, ridge, diagonal = problem.data, ridge_rows(problem), costs.ridge[0]
    if ridge is None and not diagonal.any():
        return data.factor()
    gram = data.gram() + np.diag(diagonal) + (0 if ridge is None else (ridge[0].T @ ridge[0]).toarray())
    noise = 32 * EPS * np.sqrt(data.m * gram.diagonal())
    if factor := Factor.of_gram(gram, data.noise):
        return factor
    rows = [data.factor().root, np.diag(np.sqrt(diagonal))[diagonal > 0]] + (
        [] if ridge is None else [ridge[0].toarray()]
    )
    return Factor.of_rows(np.vstack(rows), noise)


def _by_factor(problem: Problem, factor: Factor) -> Array:
    """Solve, then refine on the real residual as far as the rounding bound calls for."""
    data, penalty = problem.data, partial(ridge_gradient, problem)
    points = factor.solve(data.pull - penalty(np.zeros((1, data.m))))
    sizes = np.abs(points * data.size)
    # A solve from X'y errs by eps·|y|/rcond². Refinement leaves eps·(|r|/rcond² + |y|/rcond).
    wanted = np.linalg.norm(sizes, axis=1)
    if data.n * data.m * len(points) <= 1e5 and factor.rcond < 0.1:  # small enough to afford every coefficient's digits
        parts = np.column_stack([sizes[:, : data.p], np.abs(data.to_user(points)[1])])
        wanted = np.where(parts > 0, parts, np.inf).min(axis=1)
    scale = data.response_size + np.abs(points) @ data.size
    if (EPS * scale / factor.rcond**2 > 1e-11 * wanted).any():
        precise = False
        for _ in range(6):
            sweep = (data.precise_sweep(points) if precise else None) or data.sweep(points)
            step = factor.solve(sweep.gradient + penalty(points))
            points = points - step
            short = (EPS * (sweep.slope_size / factor.rcond + scale) / factor.rcond > 1e-11 * wanted).any()
            if not short or (precise and (np.linalg.norm(step * data.size, axis=1) <= 1e-11 * wanted).all()):
                break
            precise = True
    return factor.least_norm(points)


def _by_iteration(problem: Problem, costs: Separable, run: Run, large: bool) -> Array | None:
    """On sparse X, if it converges in the time that a dense factor would take, or none could be held.

    Without a ridge on every coefficient, the certificate needs that factor in any case.
    """
    data = problem.data
    if not isinstance(data, Sparse) or problem.count > 1:
        return None
    ridged, entries = costs.ridge[0, : data.p].all(), data.fill * data.n * data.p
    # In nanoseconds: forming and factoring the Gram matrix, over two products and Python's share of a step.
    worth = (data.m**3 / 100 + 10 * data.m**2 + entries**2 / data.n + 10 * entries) / (2 * entries + 1e5)
    if not (large or (ridged and worth > 30)):
        return None
    gain = run.tol / 10 if ridged and run.tol > 1e-8 else 0.0
    point, converged = conjugate_gradients(
        Quadratic.of(problem), costs, run, _MOST_STEPS if large else int(worth), gain
    )
    return point if converged else None


def _by_sparse_factor(problem: Problem, costs: Separable) -> Array:
    data = problem.data
    if data.diagonal and (smoothed := by_band(problem, costs)) is not None:
        return smoothed
    ridge = ridge_rows(problem)
    rows = sparse.csr_array((0, data.m)) if ridge is None else ridge[0]
    equations, point = NormalEquations(data, np.arange(data.m), rows, costs.ridge[0]), np.zeros((1, data.m))
    for _ in range(3):
        point -= equations.solve((data.sweep(point).gradient + ridge_gradient(problem, point))[0])[0]
    return point


LAPACK = Engine("lapack", "a Cholesky or QR factor, refined on the residual", solve, _declines, batched=True)
