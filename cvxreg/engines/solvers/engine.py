"""OSQP, ECOS and Clarabel: solve through CVXPY, then polish the solver's point with a native engine."""

from __future__ import annotations

import warnings
from dataclasses import replace
from functools import partial
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

import numpy as np

from cvxreg.engines.base import INFEASIBLE, ROUGH, UNBOUNDED, Engine, Run, one_by_one, resting
from cvxreg.engines.conic import engine as conic
from cvxreg.engines.polishing import exact_engine, polished
from cvxreg.engines.solvers.custom_terms import with_groups_turned, within_domains
from cvxreg.problem.atoms import Custom, Groups
from cvxreg.problem.problem import Problem, Term
from cvxreg.problem.solution import Solution
from cvxreg.runtime.arrays import Array

if TYPE_CHECKING:
    from cvxreg.engines.solvers.scaled_statement import ScaledStatement
    from cvxreg.engines.solvers.writers import Writer

_TIGHT = {"tol_gap_abs": 1e-12, "tol_gap_rel": 1e-12, "tol_feas": 1e-12}
_THIN = 300  # rows or columns of X, up to which Clarabel's simple factor beats the blocked one that it would choose
# Attempts, as (care, spring). Those of equal care share a solve. The spring is how stiffly the polish holds a custom
# term at the solver's point.
_ATTEMPTS = [(0, 1.0), (0, 1e-3), (1, 1e3), (1, 1e-3), (1, 3e-2), (1, 1.0), (2, 1.0), (2, 1e3), (2, 1e-3), (2, 3e-2)]
# Settings to try in turn, for a point that will be polished and for one that must be accurate by itself.
_SETTINGS: dict[tuple[str, bool], list[dict[str, Any]]] = {
    ("osqp", False): [
        {"eps_abs": 1e-7, "eps_rel": 1e-7, "max_iter": 10_000, "polishing": False},
        {"eps_prim_inf": 1e-12, "eps_dual_inf": 1e-12, "polishing": False},
    ],
    ("osqp", True): [{"eps_abs": 1e-12, "eps_rel": 1e-12, "max_iter": 100_000, "polishing": False}],
    ("ecos", False): [{}, {"abstol": 1e-4, "reltol": 1e-4, "feastol": 1e-4}],
    ("ecos", True): [
        {"abstol": 1e-12, "reltol": 1e-12, "feastol": 1e-12, "max_iters": 200},
        {"abstol": 1e-10, "reltol": 1e-10, "feastol": 1e-10},
        {},
    ],
    ("clarabel", False): [
        {},
        {"tol_gap_abs": 1e-4, "tol_gap_rel": 1e-4, "tol_feas": 1e-4, "equilibrate_enable": False},
    ],
    ("clarabel", True): [_TIGHT, _TIGHT | {"equilibrate_enable": False, "max_step_fraction": 0.9}, {}],
}


def _declines(solver: str, problem: Problem) -> str | None:
    if solver == "ecos" and find_spec("ecos") is None:
        return "ECOS is not installed (pip install ecos)"
    if not problem.data.in_memory:
        return "CVXPY needs the rows in memory for this loss"
    customs = [(term.atom, term.budget is not None) for term in problem.terms if isinstance(term.atom, Custom)]
    others = problem.changed(terms=tuple(term for term in problem.terms if not isinstance(term.atom, Custom)))
    if solver == "osqp" and not (others.is_qp and all(atom.is_qp(in_budget) for atom, in_budget in customs)):
        return "OSQP solves quadratic programs, and this model needs a cone"
    if solver == "ecos" and not all(atom.suits_ecos for atom, _ in customs):
        return "ECOS takes no semidefinite or power cone"
    return None


def _nothing_to_pin(problem: Problem) -> bool:
    """Whether a model with a custom term has no zeros, bounds or rows for a polish to make exact."""

    def is_round(term: Term) -> bool:
        is_ball = term.budget is not None and term.is_norm2
        return is_ball or term.atom.degree == 2 or isinstance(term.atom, Custom)

    limited = len(problem.bounds) or len(problem.rows) or not (problem.limits > 0).all()
    rough = problem.loss.kind == "huber"  # its slopes come from the point, which is far less accurate than the value
    return problem.has_custom and not (limited or rough) and all(map(is_round, problem.terms))


def _settings(solver: str, care: int, problem: Problem, tol: float) -> list[dict[str, Any]]:
    settings, sides = _SETTINGS[solver, problem.has_custom][care // 2 :], (problem.data.n, problem.data.m)
    if solver == "clarabel" and problem.has_custom and not care:
        # Refining each step is a fifth of Clarabel's time, and seldom needed but beside a norm. Beside `norm2` its
        # own scaling, on top of the statement's, costs steps.
        has_norm2 = any(term.is_norm2 for term in problem.terms)
        refines = has_norm2 or (tol <= 1e-8 and any(isinstance(term.atom, Groups) for term in problem.terms))
        gap = 1e-12 if tol <= 1e-8 else min(tol / 1e4, 1e-8)
        # One more digit in the multipliers often spares the certificate a solve of its own.
        accuracy = {"tol_gap_abs": gap, "tol_gap_rel": gap, "tol_feas": max(gap / 10, 1e-12)}
        settings = [accuracy | {"iterative_refinement_enable": refines, "equilibrate_enable": not has_norm2}, *settings]
    if solver == "clarabel" and min(sides) <= _THIN < max(sides):
        settings = [options | {"direct_solve_method": "qdldl"} for options in settings]
    return settings


def _run_solver(solver: str, writer: Writer, settings: list[dict[str, Any]], run: Run) -> Array | None:
    for options in settings:
        if run.clock.expired:
            break
        if run.clock.remaining < np.inf and solver != "ecos":
            options = options | {"time_limit": max(run.clock.remaining, 1e-3)}
        try:
            with warnings.catch_warnings():
                warnings.filterwarnings("ignore", message=r"(?s).*(inaccurate|infeasible or unbounded|too many)")
                status, found = run.clock.watch(partial(writer.solve, options), abandon=True)
        except TimeoutError:
            break
        if "infeasible" in status or "unbounded" in status:
            run.notes.add(UNBOUNDED if "unbounded" in status else INFEASIBLE)
        elif found is not None:
            if status != "optimal":
                run.notes.add(ROUGH)
            return found
    return None


def _solved(solver: str, care: int, split: bool, problem: Problem, run: Run) -> tuple[ScaledStatement, Array | None]:
    from cvxreg.engines.solvers.scaled_statement import ScaledStatement
    from cvxreg.engines.solvers.writers import AsOneProblem, FromParts

    if (known := run.kept.get(solver)) and known[0] is problem and known[1] == care:
        return known[2:]
    # The certificate compiles each custom term by itself in any case.
    by_parts = solver == "clarabel" and problem.has_custom
    writer = FromParts(problem.data.m, lean=not care) if by_parts else AsOneProblem(problem.data.m, solver)
    statement = ScaledStatement(problem, split, writer)
    found = _run_solver(solver, writer, _settings(solver, care, problem, run.tol), run)
    if problem.has_custom and found is not None:
        run.kept[solver] = problem, care, statement, found
    return statement, found


def _solve(solver: str, attempt: int, problem: Problem, start: Solution | None, run: Run) -> Solution:
    (care, spring), polisher = _ATTEMPTS[attempt], None if attempt else exact_engine(problem)
    statement, found = _solved(solver, care, polisher is None, problem, run)
    if found is None:
        return resting(problem, start)
    rough, forces = statement.answer(found)
    reach = statement.scales.reach
    if solver == "clarabel" and not attempt and _nothing_to_pin(problem):
        result = replace(rough, terms={position: forces[position][None] for position in rough.terms})
    elif not run.polish:
        result = replace(rough)
    elif polisher:
        result = polished(problem, polisher, rough, run)
    else:
        turned = with_groups_turned(problem, rough, forces, reach) if problem.has_custom else problem
        result = conic.solve_from(turned, rough, run, forces, spring)
    if problem.has_custom:
        result.points = within_domains(problem, (result.points, rough.points), reach)
    result.solver_points, result.cone_points = rough.points, rough.cone_points
    return result


def _declines_retry(solver: str, attempt: int, problem: Problem) -> str | None:
    """The first retry is the other polish. The rest only vary how a custom term is solved and held."""
    useful = problem.has_custom and _ATTEMPTS[attempt][0] // 2 < len(_SETTINGS[solver, True])
    return None if useful or (attempt == 1 and exact_engine(problem)) else "there is nothing new to try"


def _through_cvxpy(solver: str, title: str, attempt: int = 0) -> Engine:
    declines = partial(_declines_retry, solver, attempt) if attempt else partial(_declines, solver)
    retry = _through_cvxpy(solver, title, attempt + 1) if attempt + 1 < len(_ATTEMPTS) else None
    return Engine(
        solver,
        f"{title} through CVXPY, then a polish",
        one_by_one(partial(_solve, solver, attempt)),
        declines,
        retry=retry,
    )


CLARABEL = _through_cvxpy("clarabel", "Clarabel")
OSQP = _through_cvxpy("osqp", "OSQP")
ECOS = _through_cvxpy("ecos", "ECOS")
