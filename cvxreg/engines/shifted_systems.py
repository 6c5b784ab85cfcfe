"""Ridge on wide data, or at many strengths: the `lapack` engine's systems that differ by a multiple of I."""

from __future__ import annotations

from functools import partial

import numpy as np
from scipy import linalg
from scipy.linalg import lapack

from cvxreg.data.dense import Dense
from cvxreg.data.design import Design
from cvxreg.data.factor import Factor
from cvxreg.data.sparse import Sparse
from cvxreg.data.squares import square
from cvxreg.data.stored import Stored
from cvxreg.engines.quadratic import coupled_ridges
from cvxreg.problem.problem import Problem
from cvxreg.problem.separable import Separable
from cvxreg.problem.solution import Solution
from cvxreg.runtime.arrays import Array, or_else
from cvxreg.runtime.threads import blas_for_factor

_MOST_SPARSE_ROWS = 8000
_MANY = 8  # strengths from which one reduction to tridiagonal form beats a factor for each


def is_wide(data: Design) -> bool:
    return data.p > data.n and (type(data) is Dense or (data.sparse and data.n <= _MOST_SPARSE_ROWS))


def shifts_time(data: Sparse, strengths: int) -> float:
    """Of `by_shifts` on wide data, in nanoseconds."""
    return (
        data.n**3 / (100 if strengths == 1 else 20) + 20 * data.n**2 + min(data.row_products, data.n**2 * data.p / 50)
    )


def ridge_profile(problem: Problem, costs: Separable) -> tuple[Array, Array] | None:
    """(profile, strengths), if each member's ridge is a multiple of one positive profile on all coefficients."""
    data, ridge = problem.data, costs.ridge[:, : problem.data.p]
    if data.setup.intercept != data.setup.centred or costs.tilt.any() or coupled_ridges(problem):
        return None
    profile = ridge[ridge[:, 0].argmax()] if ridge.any() else np.ones(data.p)
    profile = profile / or_else(profile, 1.0)[0]
    strengths = ridge[:, 0]
    return (
        (profile, strengths)
        if profile.all() and np.allclose(ridge, strengths[:, None] * profile, rtol=1e-14, atol=0)
        else None
    )


def by_shifts(problem: Problem, costs: Separable) -> Solution | None:
    """For wide data or many strengths: systems `(M + strength·I)`, with `M` the smaller Gram matrix.

    It gives None unless the ridge has one profile and `M` is well conditioned.
    """
    data = problem.data
    if not (is_wide(data) or len(costs.ridge) >= _MANY) or not (found := ridge_profile(problem, costs)):
        return None
    (profile, strengths), solution = found, Solution.at(problem, np.zeros((problem.count, data.m)))
    root, noise = np.sqrt(profile), float((data.noise[: data.p] ** 2 / profile).max())
    if not is_wide(data):
        scaled = _shifted_solve(
            data.gram()[: data.p, : data.p] / root / root[:, None], strengths, data.pull[:, : data.p] / root, noise
        )
        if scaled is None:
            return None
        solution.points[:, : data.p] = scaled / root
        return solution
    assert isinstance(data, Stored)
    ones = np.sqrt(data.row_weights)
    # Equalities fix the part of the answer in their row space; the data's rows are projected off it.
    rows = problem.rows.map.dense[:, : data.p] / root
    if len(rows):
        block, inverse = data.weighted(None)[:, : data.p] / root, np.linalg.pinv(rows)
        fixed, along = inverse @ problem.rows.lower[0], block @ inverse
        targets = data.response * ones - block @ fixed
        block -= along @ rows
        kernel = square(block.T)
    else:
        kernel, targets = data.row_gram(root).copy(), data.response * ones
    if data.setup.centred:  # the rows are dependent along the ones, where the target has nothing either
        kernel += np.outer(ones, ones * kernel.diagonal().max())
    kernel[ones == 0, ones == 0] = kernel.diagonal().max()
    if (duals := _shifted_solve(kernel, strengths, targets, noise)) is None:
        return None
    if len(rows):
        solution.points[:, : data.p] = (duals @ block + fixed) / root
        solution.rows = strengths[:, None] * (duals @ along - fixed @ inverse)
    else:
        solution.points[:, : data.p] = data.adjoint(duals / or_else(ones, np.inf))[:, : data.p] / profile
    if data.setup.centred:
        solution.points[:, -1] = data.pull[:, -1]
    return solution


def _shifted_solve(matrix: Array, shifts: Array, right: Array, noise: float) -> Array | None:
    if len(shifts) == 1:
        factor = Factor.of_gram(matrix + shifts[0] * np.eye(len(matrix)), np.full(len(matrix), noise**0.5), 1e-7)
        return factor.solve(right) if factor else None
    if len(matrix) == 1:
        return right / (matrix[0] + shifts[:, None]) if matrix[0, 0] + shifts.min() > 100 * noise else None
    # Q'·matrix·Q is tridiagonal, and stays so under a shift. That is a third of the work of an eigendecomposition.
    with blas_for_factor(len(matrix)):
        reflectors, diagonal, beside, factors, _ = lapack.dsytrd(matrix.T, lower=True, lwork=64 * len(matrix))
    unit = diagonal.max() or 1.0  # bisection squares the entries
    eigenvalue = partial(linalg.eigvalsh_tridiagonal, diagonal / unit, beside / unit, "i", check_finite=False)
    least, most = (unit * eigenvalue((k, k))[0] for k in (0, len(matrix) - 1))
    if least + shifts.min() <= max(1e-8 * most, 100 * noise):
        return None
    below = np.asfortranarray(reflectors[1:, :-1])

    def turned(vectors: Array, how: str) -> Array:
        """By Q or its transpose, which leave the first entry alone."""
        rest = lapack.dormqr("L", how, below, factors, vectors[:, 1:].T, 64 * (len(vectors) + 65))[0]
        return np.column_stack([vectors[:, 0], rest.T])

    rights = np.broadcast_to(turned(right, "T"), (len(shifts), len(matrix)))
    return turned(np.array([lapack.dptsv(diagonal + s, beside, b)[2] for s, b in zip(shifts, rights)]), "N")
