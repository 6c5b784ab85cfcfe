"""Squared loss with only ridge terms: one linear system, by LAPACK, or iteratively if large and sparse."""

from __future__ import annotations

from functools import partial

import numpy as np
from scipy import sparse

from cvxreg.data.design import Design
from cvxreg.data.factor import Factor
from cvxreg.data.normal_equations import NormalEquations
from cvxreg.data.null_space import least_norm
from cvxreg.data.sparse import Sparse
from cvxreg.engines.base import Engine, Run, one_by_one, resting
from cvxreg.engines.conjugate_gradients import conjugate_gradients
from cvxreg.engines.equalities import on_equalities
from cvxreg.engines.quadratic import Quadratic, coupled_ridges, ridge_gradient, ridge_rows, with_ridge_multipliers
from cvxreg.engines.shifted_systems import by_shifts, is_wide, ridge_profile, shifts_time
from cvxreg.engines.smoothing import by_band
from cvxreg.problem.problem import Problem
from cvxreg.problem.separable import Separable
from cvxreg.problem.solution import Solution
from cvxreg.runtime.arrays import EPS

_MOST_DENSE = 3000  # columns of sparse data that are still solved by a dense factor
_FEWEST_STEPS, _MOST_STEPS = 30, 20_000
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
        if ridge_profile(problem, costs) and is_wide(data) and not data.sparse:
            return None
        if len(rows) <= _MOST_ROWS and _quick_factor(problem, costs):
            return None
    return "it takes no constraints but equalities, and those only on wide data or sparse dummies"


def _quick_factor(problem: Problem, costs: Separable) -> Factor | None:
    alike = all(len(term.strength) == 1 for term in problem.terms) and not coupled_ridges(problem)
    return problem.data.quick_factor(None, costs.ridge[0]) if alike else None


def _is_large(data: Design) -> bool:
    """Whether it has too many sparse columns for a dense factor."""
    return data.diagonal or (data.sparse and data.m > _MOST_DENSE)


def solve(problem: Problem, start: Solution | None, run: Run) -> Solution:
    data, costs = problem.data, Separable.of(problem)
    for shortcut in (_by_shifts, _under_a_ridge, _by_absorbing):
        if solution := shortcut(problem, costs, run):
            return solution
    if len(problem.rows):
        return resting(problem, None)  # ill-conditioned: the next engine's job
    if problem.count > 1 and (_is_large(data) or any(len(term.strength) > 1 for term in problem.terms)):
        return one_by_one(solve)(problem, start, run)
    if not _is_large(data):
        run.clock.spend(data.m**2 * (10 + data.m / 60))
        return _by_factor(problem, _factor(problem, costs))
    untried = isinstance(data, Sparse) and not costs.ridge[0, : data.p].all()
    return (untried and _by_iteration(problem, run, _MOST_STEPS)) or _by_sparse_factor(problem, costs)


def _by_shifts(problem: Problem, costs: Separable, run: Run) -> Solution | None:
    """On wide sparse X, iteration gets as much time first. The weakest ridge shows how it would go."""
    data = problem.data
    if data.sparse and len(problem.rows):
        return None
    if not (isinstance(data, Sparse) and is_wide(data)):
        return None if _is_large(data) else by_shifts(problem, costs)
    steps = shifts_time(data, len(costs.ridge)) / _step_time(data) * min(3 / problem.count, 1)
    if steps > _FEWEST_STEPS:
        if _is_large(data) and not costs.ridge.any() and steps > 10 * _FEWEST_STEPS:
            return None  # among so many rows some are likely to be dependent
        if weakest := _by_iteration(problem.member(int(costs.ridge.sum(axis=1).argmin())), run, steps):
            return weakest if problem.count == 1 else one_by_one(solve)(problem, None, run)
    return by_shifts(problem, costs)


def _under_a_ridge(problem: Problem, costs: Separable, run: Run) -> Solution | None:
    """With one on every coefficient of sparse X, the certificate needs no factor. So iteration gets a factor's time."""
    data = problem.data
    if not (isinstance(data, Sparse) and problem.count == 1 and costs.ridge[0, : data.p].all()) or len(problem.rows):
        return None
    entries = data.fill * data.n * data.p
    steps = (data.m**3 / 100 + 10 * data.m**2 + entries**2 / data.n + 10 * entries) / _step_time(data)
    return _by_iteration(problem, run, _MOST_STEPS if _is_large(data) else steps) if steps > _FEWEST_STEPS else None


def _by_absorbing(problem: Problem, costs: Separable, run: Run) -> Solution | None:
    if not (factor := _quick_factor(problem, costs)):
        return None
    solution, rows = _by_factor(problem, factor), problem.rows
    if len(rows):
        solution.points, solution.rows = on_equalities(factor, solution.points, rows.map.dense, rows.lower[0])
    return solution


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


def _by_factor(problem: Problem, factor: Factor) -> Solution:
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
    return with_ridge_multipliers(problem, least_norm(factor, points) + 0.0)


def _step_time(data: Sparse) -> float:
    """In nanoseconds: two products, and Python's share."""
    return 2 * data.fill * data.n * data.p + 1e5


def _by_iteration(problem: Problem, run: Run, steps: float) -> Solution | None:
    """Of one member, if it converges."""
    costs = Separable.of(problem)
    gain = run.tol / 10 if costs.ridge[0, : problem.data.p].all() and run.tol > 1e-8 else 0.0
    point, converged = conjugate_gradients(Quadratic.of(problem), costs, run, int(steps), gain)
    return with_ridge_multipliers(problem, point + 0.0) if converged else None


def _by_sparse_factor(problem: Problem, costs: Separable) -> Solution:
    data = problem.data
    if data.diagonal and (smoothed := by_band(problem, costs)) is not None:
        return with_ridge_multipliers(problem, smoothed + 0.0)
    ridge = ridge_rows(problem)
    rows = sparse.csr_array((0, data.m)) if ridge is None else ridge[0]
    equations, point = NormalEquations(data, np.arange(data.m), rows, costs.ridge[0]), np.zeros((1, data.m))
    for _ in range(3):
        point -= equations.solve((data.sweep(point).gradient + ridge_gradient(problem, point))[0])[0]
    return with_ridge_multipliers(problem, point + 0.0)


LAPACK = Engine("lapack", "a Cholesky or QR factor, refined on the residual", solve, _declines, batched=True)
