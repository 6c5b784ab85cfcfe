"""A model solved along a grid of its Params, each point started from the one before."""

from __future__ import annotations

import warnings
from collections.abc import Iterator
from itertools import pairwise
from typing import TYPE_CHECKING, Any

import numpy as np

from cvxreg.data.design import Design
from cvxreg.problem.binding import bind
from cvxreg.problem.problem import Problem
from cvxreg.results.fits import Fits
from cvxreg.runtime.arrays import Array
from cvxreg.runtime.limits import require_memory
from cvxreg.workflows.batches import collect
from cvxreg.workflows.fitting import start_of
from cvxreg.workflows.grids import NO_EFFECT, resolve_grid
from cvxreg.workflows.options import Options
from cvxreg.workflows.reporting import Piece, failures, refuse, to_fits
from cvxreg.workflows.solving import engines_for, solve

if TYPE_CHECKING:
    from cvxreg.model import Model

_PIECE = 2**22  # numbers in one piece's arrays


def _stretches(problem: Problem, options: Options) -> list[slice]:
    """The members to solve together. Those without any norm stand apart, to get the least-norm answer as `fit` does."""
    data = problem.data
    if next(engines_for(problem, options.engine)).batched:
        length = max(min(_PIECE // max(data.m, data.n if data.sparse else 1), 500), 1)
    else:
        length = 1 if data.n * data.m > 1e5 else 10
    smooth = np.ones(problem.count, dtype=bool)
    for term in problem.terms:
        smooth &= term.atom.degree == 2 or term.strength == 0
    cuts = sorted({*range(0, problem.count, length), *(np.flatnonzero(np.diff(smooth)) + 1).tolist(), problem.count})
    return [slice(*ends) for ends in pairwise(cuts)]


def solve_path(model: Model, data: Design, values: dict[str, Array], options: Options) -> tuple[Problem, list[Piece]]:
    count = len(next(iter(values.values())))
    require_memory(4 * count * data.m, f"A path of {count:,} fits", "Use a shorter grid.")
    problem = bind(model, data, values)
    stretches = _stretches(problem, options)

    def pieces() -> Iterator[Piece]:
        start = start_of(problem, options)
        for members in stretches:
            part = problem.take(members)
            solved = solve(part, options, start)
            start = solved.solution.take(slice(-1, None)) if solved.verdicts.optimal(options.tol)[-1] else None
            yield Piece.of(model, part, solved, options)

    with data.blas_threads():
        found = collect(pieces(), len(stretches), "path", options)
    return problem, found


def path(model: Model, data: Design, grid: Any, options: Options) -> Fits:
    values = resolve_grid(model, data, grid, options)
    problem, pieces = solve_path(model, data, values, options)
    fits = to_fits(model, "path", pieces, problem.member(0), values)
    if message := failures(pieces, options):
        refuse(message, fits, options)
    warn_if_constant(fits, problem)
    return fits


def warn_if_constant(fits: Fits, problem: Problem) -> None:
    tuned = any(len(term.strength) > 1 for term in problem.penalties)
    if (
        tuned
        and len(problem.rows)
        and (size := abs(fits.coef[0]).max())
        and abs(fits.coef - fits.coef[0]).max() <= 1e-9 * size
    ):
        warnings.warn(NO_EFFECT.format(name=", ".join(fits.params)), stacklevel=4)
