"""One fit, and the account of how it would be solved."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from cvxreg.data.design import Design
from cvxreg.engines import AUTOMATIC, INTERIOR
from cvxreg.engines.handover import allowance
from cvxreg.problem.binding import bind
from cvxreg.problem.problem import Problem
from cvxreg.problem.solution import Solution
from cvxreg.results.display import Text
from cvxreg.results.fit import Fit
from cvxreg.workflows.options import Options
from cvxreg.workflows.reporting import to_fit
from cvxreg.workflows.solving import engines_for, first_engine, solve

if TYPE_CHECKING:
    from cvxreg.model import Model


def start_of(problem: Problem, options: Options) -> Solution | None:
    point = options.start_point(problem.data)
    return None if point is None else Solution.at(problem, point)


def fit(model: Model, data: Design, options: Options) -> Fit:
    problem = bind(model, data)
    with data.blas_threads():
        return to_fit(model, problem, solve(problem, options, start_of(problem, options)), options)


def explain(model: Model, data: Design) -> str:
    problem = bind(model, data, dict.fromkeys(model.params, np.full(1, 0.5)))
    linear = problem.loss.width == 0 and all(term.atom.polyhedral for term in problem.terms)
    kind = "LP (linear program)" if linear else "QP (quadratic program)" if problem.is_qp else "cone program"
    able, chosen = list(engines_for(problem, "auto")), first_engine(problem)
    others = [engine for engine in able if engine is not chosen]
    if chosen is not INTERIOR and allowance(problem, chosen, False) < np.inf:
        others = [INTERIOR, *(engine for engine in others if engine is not INTERIOR)]
    passed = [
        f"{'':12}not {e.name}: {e.declines(problem) or 'it would be slower here'}"
        for e in AUTOMATIC[: AUTOMATIC.index(chosen)]
    ]
    lines = [
        model.formula(data.setup.intercept),
        f"data        {data.p:,} columns, "
        + ("the identity" if data.diagonal else f"total weight {data.total_weight:,g}"),
        f"class       {kind}",
        f"engine      {chosen.name}: {chosen.method}",
        f"why         it is the first engine that suits this model{':' * bool(passed)}",
        *passed,
        f"fallbacks   {', '.join(engine.name for engine in others) or 'none'}",
    ]
    return Text("\n".join(lines))
