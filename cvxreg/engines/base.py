"""What every engine is given, and what it must say of itself."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from cvxreg.problem.problem import Problem
from cvxreg.problem.solution import Solution
from cvxreg.runtime.limits import Clock


@dataclass
class Run:
    """One call's settings, and what its engines have to report. Their notes are hints, never verdicts."""

    tol: float = 1e-8
    clock: Clock = field(default_factory=Clock)
    n_jobs: int | None = None
    polish: bool = True
    notes: set[str] = field(default_factory=set)
    kept: dict[str, Any] = field(default_factory=dict)  # what an engine leaves for its retries


INFEASIBLE, UNBOUNDED, ROUGH = "found no feasible point", "found no lowest point", "stopped short of its accuracy"

Solver = Callable[[Problem, Solution | None, Run], Solution]
"""Takes a problem and a one-member start, or None. It always returns a point for each member."""


@dataclass(frozen=True)
class Engine:
    name: str
    method: str
    solve: Solver
    declines: Callable[[Problem], str | None]  # the reason it cannot take the problem
    suits: Callable[[Problem], bool] = lambda problem: True  # whether `auto` should try it before the others
    retry: Engine | None = None  # the same solver with other settings, for answers that fail their certificate
    batched: bool = False  # whether it gains from seeing many members at once


def resting(problem: Problem, start: Solution | None) -> Solution:
    """A copy of the start for every member, or else the points nearest 0 within the bounds."""
    points = np.zeros((problem.count, problem.data.m))
    if start is not None:
        points += start.points
    if len(problem.bounds):
        np.minimum(np.maximum(points, problem.box[0], out=points), problem.box[1], out=points)
    return Solution.at(problem, points)


def one_by_one(solve: Solver) -> Solver:
    """Solve a batch with a solver of single members, each started from the one before."""

    def solve_all(problem: Problem, start: Solution | None, run: Run) -> Solution:
        if problem.count == 1:
            return solve(problem, start, run)
        solution = resting(problem, start)
        for k in range(problem.count):
            if run.clock.expired:
                break
            start = solve(problem.member(k), start, run)
            solution.put(slice(k, k + 1), start)
        return solution

    return solve_all
