"""The engine's answer beside those of independent methods, none of them polished."""

from __future__ import annotations

import time
from collections.abc import Callable
from functools import partial

import numpy as np

from cvxreg.data.design import Design
from cvxreg.engines import ENGINES
from cvxreg.engines.base import ROUGH, Run
from cvxreg.errors import CvxregError, NotCertifiedError
from cvxreg.language.declaration import Declaration
from cvxreg.problem.binding import bind
from cvxreg.problem.problem import Problem
from cvxreg.results.cross_check import CrossCheck, MethodRow
from cvxreg.runtime.arrays import TINY, Array
from cvxreg.verification.feasibility import violation
from cvxreg.verification.reference.closed_form import closed_form
from cvxreg.verification.reference.gradient_descent import descend
from cvxreg.verification.reference.stochastic import descend_stochastically
from cvxreg.workflows.conflicts import infeasible_error
from cvxreg.workflows.options import Options
from cvxreg.workflows.solving import feasible, first_engine, solve

Method = Callable[[], tuple[Array, str]]  # a point, and why it may fall short of the method's accuracy, if it may

_EXACT = 1e-8
_GD_WORK = 3e9  # entries of X that gradient descent may read


class _NoAnswer(CvxregError):
    pass


def _by_solver(name: str, problem: Problem) -> tuple[Array, str]:
    if reason := ENGINES[name].declines(problem):
        raise _NoAnswer(reason)
    run = Run(polish=False)
    points = ENGINES[name].solve(problem, None, run).solver_points
    if points is None:
        raise _NoAnswer(f"the solver {' and '.join(sorted(run.notes)) or 'failed'}")
    return points, f"the solver {ROUGH}" * (ROUGH in run.notes)


def _methods(problem: Problem, first: Array) -> dict[str, tuple[Method, float]]:
    data = problem.data

    def iterated(run: Callable[[], tuple[Array, Array, bool]]) -> tuple[Array, str]:
        point, history, converged = run()
        return point[None], "" if converged else f"not converged in {len(history):,} epochs"

    epochs = int(np.clip(_GD_WORK / (data.m * (1 if data.diagonal else data.n)), 50, 20_000)) if data.in_memory else 50
    kinked = any(term.atom.degree == 1 for term in problem.terms) or problem.constrained
    return {
        "osqp": (partial(_by_solver, "osqp", problem), 1e-4),
        "ecos": (partial(_by_solver, "ecos", problem), 1e-5),
        "clarabel": (partial(_by_solver, "clarabel", problem), 1e-5),
        "pinv": (lambda: (closed_form(problem, first[0])[None], ""), _EXACT),
        "gd": (partial(iterated, partial(descend, problem, epochs=epochs, accelerate=True)), 1e-6),
        "sgd": (partial(iterated, partial(descend_stochastically, problem, random_state=0)), 1e-2 if kinked else 1e-3),
    }


@np.errstate(all="ignore")
def cross_check(model: Declaration, data: Design) -> CrossCheck:
    problem = bind(model, data)
    if problem.constrained and not feasible(problem):
        raise infeasible_error(problem, model.constraint_names)
    engine, began = first_engine(problem), time.perf_counter()
    solved = solve(problem, Options(engine=engine.name))  # named, so that no fallback can hide its fault
    first, name = solved.solution.points, "auto" if problem.has_custom else engine.name
    answers = {name: (first, "", time.perf_counter() - began, _EXACT)}
    rows: dict[str, MethodRow] = {}
    methods = _methods(problem, first)
    for method, (run, accuracy) in methods.items():
        began = time.perf_counter()
        try:
            answers[method] = (*run(), time.perf_counter() - began, accuracy)
        except CvxregError as error:  # a closed form that fails its checks contradicts the engine's active set
            rows[method] = MethodRow(False if isinstance(error, NotCertifiedError) else None, accuracy, str(error))
    points = np.concatenate([answer[0] for answer in answers.values()])
    objectives, violations = problem.objective(points), violation(problem, points)[0]
    # A point that breaks a constraint can undercut the optimum, so the mark is the best feasible one.
    mark = np.where(violations <= 1e-12, objectives, np.inf).min()
    mark = mark if np.isfinite(mark) else objectives[0]
    scale, floor = max(abs(mark), 1e-6 * data.null_loss[0], TINY), min(solved.verdicts.floor[0], 1.0)
    coef, intercept = data.to_user(points)
    fitted = np.sqrt(data.average(data.fitted(points - first) ** 2)) / data.spread[0]
    for k, (method, (_, shortfall, seconds, accuracy)) in enumerate(answers.items()):
        # No method is asked for more digits than the loss at w = 0 leaves it, unless it is exact.
        allowed = (accuracy + floor) * (scale if accuracy == _EXACT else max(scale, 1e-2 * data.null_loss[0]))
        agrees = bool(abs(objectives[k] - mark) <= allowed and (accuracy > _EXACT or violations[k] <= _EXACT))
        outside = not np.isfinite(objectives[k]) and k > 0
        shortfall = "its point lies just outside the custom term's domain" if outside else shortfall
        rows[method] = MethodRow(
            agrees if agrees or not shortfall else None,
            accuracy,
            "" if agrees else shortfall,
            coef[k],
            float(intercept[k]),
            float(objectives[k] * problem.loss_weight),
            float((objectives[k] - objectives[0]) / scale),
            float(violations[k]),
            float(fitted[k]),
            float(np.abs(coef[k] - coef[0]).max() / (np.abs(coef[0]).max() or 1.0)),
            seconds,
        )
    return CrossCheck({method: rows[method] for method in (name, *methods)})
