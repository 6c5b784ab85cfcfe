"""Solve, certify, and pass what fails to the next engine."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import chain

import numpy as np

from cvxreg.engines import AUTOMATIC, ENGINES, INTERIOR
from cvxreg.engines.base import INFEASIBLE, UNBOUNDED, Engine, Run, resting
from cvxreg.engines.handover import allowance, allowances, columns_worth_factoring
from cvxreg.errors import ModelError, UnboundedError
from cvxreg.problem.problem import Problem
from cvxreg.problem.scaling import Scales
from cvxreg.problem.solution import Solution
from cvxreg.runtime.arrays import Array
from cvxreg.runtime.limits import Clock
from cvxreg.verification.certify import Verdicts, certify
from cvxreg.workflows.feasibility import contradictory, is_feasible
from cvxreg.workflows.options import Options


@dataclass
class Solved:
    solution: Solution
    verdicts: Verdicts
    engines: Array
    infeasible: Array
    notes: list[str] = field(default_factory=list)  # what each engine that failed had to say


def engines_for(problem: Problem, name: str) -> Iterator[Engine]:
    if name != "auto":
        if reason := ENGINES[name].declines(problem):
            able = [repr(engine.name) for engine in AUTOMATIC if not engine.declines(problem)]
            raise ModelError(
                f"engine={name!r} cannot take this model: {reason}. Use engine='auto', or {' or '.join(able)}."
            )
        yield ENGINES[name]
        return
    later, any_able = [], False
    for engine in AUTOMATIC:
        if not engine.declines(problem):
            any_able = True
            if engine.suits(problem):
                yield engine
            else:
                later.append(engine)
    if not any_able:
        raise ModelError(
            "Under Huber loss, Dask input takes l1, linf, ridge and linear constraints only. Call .compute() on it "
            "first."
        )
    yield from later


def first_engine(problem: Problem) -> Engine:
    """The one that "auto" begins with, from a cold start."""
    engine = next(engines_for(problem, "auto"))
    return engine if allowance(problem, engine, False) else INTERIOR


def _with_retries(engines: Iterator[Engine], problem: Problem) -> Iterator[Engine]:
    for engine in engines:
        yield engine
        while engine.retry and not (engine := engine.retry).declines(problem):
            yield engine


def _propose(engine: Engine, problem: Problem, start: Solution | None, run: Run) -> Solution:
    try:
        with np.errstate(all="ignore"):  # trouble shows in the certificate
            solution = engine.solve(problem, start, run)
    except (np.linalg.LinAlgError, ArithmeticError) as error:
        run.notes.add(f"broke down ({error})")
        return resting(problem, None)
    if not np.isfinite(solution.points.sum()):
        broken = np.flatnonzero(~np.isfinite(solution.points).all(axis=1))
        solution.put(broken, resting(problem.take(broken), None))
    return solution


def _attempt(
    engine: Engine, problem: Problem, start: Solution | None, shared: Run, may_hand_over: bool
) -> tuple[Engine, Run, Solution]:
    """An engine that runs out of its allowance gives way to the interior point."""
    for effort in allowances(problem, engine, start is not None) if may_hand_over else [np.inf]:
        run = Run(shared.tol, shared.clock.allowing(effort), shared.n_jobs, kept=shared.kept)
        solution = _propose(engine, problem, start, run)
        if run.clock.effort >= 0:
            return engine, run, solution
        start = solution if problem.count == 1 else start
    return _attempt(INTERIOR, problem, start, shared, False)


def _distance(verdicts: Verdicts, tol: float) -> Array:
    """Ranks candidates: the certified first, then the feasible by objective, then the rest."""
    return np.where(
        verdicts.optimal(tol),
        -np.inf,
        np.where(verdicts.violation <= tol, np.nan_to_num(verdicts.objective, nan=1e300, posinf=1e300), np.inf),
    )


def solve(problem: Problem, options: Options, start: Solution | None = None) -> Solved:
    """The best answer found for each member. It raises only for a wrong engine or an unbounded problem."""
    with problem.data.blas_threads():
        return _solve(problem, options, start)


def _solve(problem: Problem, options: Options, start: Solution | None) -> Solved:
    engines, tol = engines_for(problem, options.engine), options.tol
    first, shared = next(engines), Run(tol, options.clock, options.n_jobs)
    infeasible, pending, best, examined = contradictory(problem), np.arange(problem.count), None, False
    may_be_unbounded, may_hand_over = problem.has_custom and problem.count == 1, options.engine == "auto"
    if infeasible.any():
        idle = resting(problem, None)
        best = Solved(idle, certify(problem, idle, tol), np.full(problem.count, first.name, dtype=object), infeasible)
        pending = pending[~infeasible]
    for engine in _with_retries(chain([first], engines), problem) if pending.size else ():
        part = problem.take(pending)
        engine, run, solution = _attempt(engine, part, start, shared, may_hand_over)
        may_hand_over = may_hand_over and engine is not INTERIOR
        most_columns = columns_worth_factoring(part, engine) if may_hand_over else np.inf
        verdicts = certify(part, solution, tol, most_columns=most_columns, clock=options.clock)
        if best is None:
            best = Solved(solution, verdicts, np.full(problem.count, engine.name, dtype=object), infeasible)
        else:
            better = np.flatnonzero(_distance(verdicts, tol) <= _distance(best.verdicts, tol)[pending])
            best.solution.put(pending[better], solution.take(better))
            best.verdicts.put(pending[better], verdicts.take(better))
            best.engines[pending[better]] = engine.name
        passed = verdicts.optimal(tol)
        if not examined and not options.clock.expired and (INFEASIBLE in run.notes or verdicts.violation.max() > 1e-11):
            examined = True
            for k in pending[verdicts.violation > 1e-13]:
                infeasible[k] = not is_feasible(problem.member(k), least_spending, options.clock)
        pending = pending[~passed & ~infeasible[pending]]
        if not pending.size:
            break
        best.notes.append(
            f"{engine.name} {' and '.join(sorted(run.notes)) or 'gave an answer that failed its certificate'}"
        )
        if options.clock.expired:
            best.notes.append(
                f"the time limit of {options.time_limit:g} s ran out" if options.time_limit else "it was stopped"
            )
            break
        if may_be_unbounded and (UNBOUNDED in run.notes or not verdicts.stationarity[0] <= tol**0.5):
            _refuse_unbounded(problem, engine, UNBOUNDED in run.notes, options)
    if may_be_unbounded and pending.size and not options.clock.expired:  # a faint slope looks like a near miss
        _refuse_unbounded(problem, first, False, options)
    assert best is not None
    return best


def least_spending(problem: Problem) -> float:
    """A certified lower bound on a problem's optimum, or −inf."""
    options = Options(strict=False)
    try:
        verdicts = solve(problem, options).verdicts
    except UnboundedError:
        return -np.inf
    bound = verdicts.objective - (verdicts.gap + verdicts.floor) * verdicts.reference
    return float(bound[0]) if verdicts.optimal(options.tol)[0] else -np.inf


def feasible(problem: Problem) -> bool:
    return is_feasible(problem, least_spending, Clock())


def _refuse_unbounded(problem: Problem, engine: Engine, hinted: bool, options: Options) -> None:
    """A solver's word is only a hint: confirm that the objective keeps falling as a box about 0 grows."""
    reach, values = Scales.of(problem).reach, []
    for size in (1e1, 1e3, 1e5):
        boxed = problem.with_box(np.maximum(problem.box[0], -size * reach), np.minimum(problem.box[1], size * reach))
        points = _propose(engine, boxed, None, Run(options.tol, options.clock)).points
        if np.abs(points / reach).max() < size / 2:
            return
        values.append(float(problem.objective(points)[0]))
    first, second = values[0] - values[1], values[1] - values[2]
    if first > 0 and second > (0.5 if hinted else 0.9) * first:
        raise UnboundedError(
            "The objective falls without limit: a custom term rewards a direction that the loss does not see. "
            "Bound the coefficients, add a ridge penalty, or drop the dependent columns."
        )
