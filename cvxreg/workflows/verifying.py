"""A verdict on anyone's coefficients.

Their own residuals would make a poor dual point. So the model is solved, that answer is certified, and its
multipliers and its lower bound on the optimum are used to judge the given point.
"""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from cvxreg.data.design import Design
from cvxreg.errors import DataError
from cvxreg.language.declaration import Declaration
from cvxreg.problem.binding import bind
from cvxreg.problem.problem import Problem
from cvxreg.results.certificate import Certificate
from cvxreg.runtime.arrays import EPS, TINY, Array
from cvxreg.verification.certify import certify, measured
from cvxreg.verification.evidence import Evidence
from cvxreg.workflows.options import Options, read_coef
from cvxreg.workflows.reporting import Wording
from cvxreg.workflows.solving import solve


def _with_best_intercept(problem: Problem, coef: Array) -> Array:
    data, point = problem.data, np.append(coef, 0.0)[None]
    if data.setup.centred and problem.loss.quadratic:
        point[0, -1] = -data.sweep(point).gradient[0, -1]
    elif data.setup.centred and data.in_memory:
        point[0, -1] = problem.loss.centre(data.residuals(point)[0], data.weights)
    else:  # solve for it, under the constraints that speak of it
        lower, upper = (np.append(coef, side[0, -1])[None] for side in problem.box)
        rows = problem.rows.only(problem.rows.map.row_maximum(problem.rows.map.columns == data.p) > 0)
        spoken = {term.budget for term in problem.terms if (term.map.columns == data.p).any()}
        limits = np.where([k in spoken for k in range(problem.budgets)], problem.limits, np.inf)
        point[0, -1] = solve(
            problem.with_box(lower, upper).changed(rows=rows, limits=limits), Options()
        ).solution.points[0, -1]
    return point


def read_point(problem: Problem, coef: Any, intercept: Any) -> Array:
    data = problem.data
    values = read_coef(coef, data.columns, "coef")
    if intercept is not None:
        intercept = np.ravel(intercept)
        if intercept.shape != (1,) or intercept.dtype.kind not in "iuf" or not np.isfinite(intercept[0]):
            raise DataError(f"intercept is one finite number, or None for its best value; got {intercept}.")
        if intercept[0] and not data.setup.intercept:
            raise DataError(f"The model has no intercept, but intercept={intercept[0]:g} was given. Leave it out.")
        return data.from_user(values[None], intercept.astype(np.float64))
    return _with_best_intercept(problem, values) if data.setup.intercept else values[None].copy()


@np.errstate(all="ignore")
def verify(model: Declaration, data: Design, coef: Any, intercept: Any, tol: float) -> Certificate:
    Options(tol=tol)
    problem = bind(model, data)
    point, solved = read_point(problem, coef, intercept), solve(problem, Options(tol=min(tol, 1e-8)))
    given = Evidence(problem, replace(solved.solution, points=point))
    # Two objectives are about to be subtracted: where rounding would show in that, redo both more precisely.
    if precise := bool(given.rounding[0] * given.sweep.slope_size[0] > 1e-5 * tol * given.reference[0]):
        given = Evidence(problem, replace(solved.solution, points=point), precise=True)
    best = certify(problem, solved.solution, min(tol, 1e-8), aim=tol / 1000, precise=precise)
    scale, floor = given.reference[0] + TINY, best.rounding[0]
    excess = given.objective[0] - best.objective[0]
    doubt = 16 * EPS * given.reference[0] + (0.0 if given.precise else given.rounding[0] * given.sweep.slope_size[0])
    bound = max(excess, 0.0) + best.gap[0] * best.reference[0] + doubt
    verdicts = measured(given, np.array([bound]))
    verdicts.floor[0] = (
        floor / scale if given.reference[0] > 0 else 0.0
    )  # the optimum's, which a wild point cannot raise
    wording = Wording.of(model, problem, verdicts, tol)
    certificate, in_hand = wording(0), best.violation[0] <= 1e-11
    if verdicts.violation[0] > 0 and (solved.infeasible[0] or -excess > tol * scale + floor + doubt):
        return replace(replace(wording, tol=0.0)(0), tol=tol)  # it beats the optimum only by breaking a constraint
    if certificate.status == "inconclusive" and in_hand and (excess - doubt > tol * scale + floor or excess == np.inf):
        column = _most_at_fault(given, solved.solution.points[0])
        finding = _finding(data, column, point, solved.solution.points, excess / scale)
        return replace(certificate, status="suboptimal", worst=data.columns.name(column), finding=finding)
    return certificate


def _most_at_fault(given: Evidence, optimum: Array) -> int:
    """A zero that the gradient most wants to leave; else the column that is both far off and under force."""
    data, point, column = given.problem.data, given.points[0], int(given.column[0])
    if 0 <= column < data.p and point[column] == 0:
        return column
    forces = np.abs(given.leftover[0]) / data.extent
    distances = np.abs(point - optimum) * data.extent
    return int(np.argmax(distances * (1e-6 + (forces >= 0.1 * forces.max())) if column >= 0 else distances))


def _finding(data: Design, column: int, point: Array, optimum: Array, excess: float) -> str:
    given, best = (float(np.append(*data.to_user(points))[column]) for points in (point, optimum))
    name = data.columns.name(column)
    if given == 0 != best:
        fault = f"{name!r} is 0 but should be non-zero: it is {best:.8g} at the better point"
    else:
        fault = f"{name!r} is {given:.8g}, but should be {best:.8g}"
    return f"A feasible point has an objective lower by {excess:.1e}, relatively. {fault}."
