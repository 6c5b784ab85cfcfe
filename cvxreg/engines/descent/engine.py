"""The descent engine: which problems it takes, and how it shares out a batch."""

from __future__ import annotations

from itertools import pairwise

import numpy as np

from cvxreg.data.dense import Dense
from cvxreg.data.rough_gram import nearly_dependent
from cvxreg.data.sparse import Sparse
from cvxreg.engines.active_set.engine import ACTIVE_SET, sample_for, selects, while_few
from cvxreg.engines.base import Engine, Run, resting
from cvxreg.engines.descent.blocks import Blocks, not_separable
from cvxreg.engines.quadratic import Quadratic
from cvxreg.problem.problem import Problem
from cvxreg.problem.solution import Solution
from cvxreg.runtime.threads import in_threads

_LARGE_SUPPORT = 550  # from about here on, sweeps beat updating a Cholesky factor
_OPENING = 200  # up to this many wanted columns, the active-set method ends sooner than sweeps would
_MOST_ROWS = 50
_MOST_SHARED = 2**23  # entries that are laid out once for a whole batch, rather than for each working set
_CUTS = (0.0, 0.55, 0.8, 1.0)  # of a long batch; along a path the later members cost more


def _opens_exactly(problem: Problem) -> bool:
    """Whether it is one fit on so many dense columns that it needs a working set, which may well stay small."""
    data = problem.data
    if problem.count > 1 or min(data.n, data.m) <= 100 or data.m**2 * data.n <= 1e8 or data.sparse or data.has_gram:
        return False
    return problem.is_qp and problem.loss.quadratic and selects(problem) and sample_for(problem) is None


def _is_ridged(problem: Problem) -> bool:
    return any(term.atom.degree == 2 for term in problem.terms)


def suits(problem: Problem) -> bool:
    """Along a path without a ridge the active-set engine keeps its factor, so it holds its own to large supports."""
    data, ridged = problem.data, _is_ridged(problem)
    if len(problem.rows):  # the conic engine is as quick for one small fit, and quicker on columns in mixed units
        alike = data.extent[: data.p].max() < 1e3 * data.extent[: data.p].min()
        return data.m > 600 or (alike and (data.m > 60 or problem.count > 1))
    if not problem.is_qp or _opens_exactly(problem):
        return True
    lower, upper = problem.box
    all_in_use = ridged or (not selects(problem) and ((lower < 0) & (upper > 0)).all())
    largest_support = data.m if all_in_use else min(data.n, data.m)
    return largest_support > _LARGE_SUPPORT * (1 if problem.count == 1 or ridged else 2 if data.sparse else 4)


def _declines(problem: Problem) -> str | None:
    if not problem.loss.quadratic:
        return "it takes squared loss only"
    if len(problem.rows) and (problem.is_qp or len(problem.rows) > _MOST_ROWS):
        return f"beyond bounds it takes at most {_MOST_ROWS} linear constraints, and only with groups"
    return not_separable(problem)


def _by_sweeps(problem: Problem, start: Solution | None, run: Run) -> Solution:
    """A long batch goes in a fixed number of stretches, each from a cold start, so that threads can share it."""
    from cvxreg.engines.descent.rounds import Descent
    from cvxreg.engines.descent.rows import under_rows
    from cvxreg.engines.descent.working_set import WorkingSet, gram_sweeps_quicker

    data, whole = problem.data, None
    if problem.count >= 20 and not (data.sparse or len(problem.rows)) and data.n < data.m < _MOST_SHARED / data.n:
        blocks = Blocks(problem, data.response_size, 1.0)
        whole = WorkingSet(data, blocks, np.ones(blocks.count, dtype=bool), problem.count)

    @np.errstate(all="ignore")
    def stretch(members: slice) -> Solution:
        part, begin = problem.take(members), None if members.start else start
        if len(part.rows):
            return under_rows(part, begin, run)
        descent = Descent(part, Quadratic.of(part), begin, run, whole)
        return descent.solve(lambda rest, reached: ACTIVE_SET.solve(part.take(rest), reached, run))

    if problem.count < 40 or data.n * data.m < 1e5:
        return stretch(slice(None))
    if isinstance(data, Sparse):  # the second limit keeps its cost to a sweep or so for each member
        wants_gram = gram_sweeps_quicker(data, data.m) and data.fill * data.p < 4 * problem.count and data.m <= 4000
    else:
        wants_gram = data.m <= 12 * problem.count
    if wants_gram and 1.5 * data.m <= data.n:
        data.gram()  # by all threads together; otherwise each stretch would form it alone
    ends = [round(share * problem.count) for share in _CUTS]
    solution, stretches = resting(problem, start), [slice(*pair) for pair in pairwise(ends)][::-1]
    for members, found in zip(stretches, in_threads(stretch, stretches, run.n_jobs)):
        solution.put(members, found)
    return solution


def _solve(problem: Problem, start: Solution | None, run: Run) -> Solution:
    if _opens_exactly(problem):
        start, finished = while_few(problem, start, run, _OPENING)
        if finished:
            return start
    return _on_independent_columns(problem, _by_sweeps(problem, start, run), run)


def _on_independent_columns(problem: Problem, swept: Solution, run: Run) -> Solution:
    """Sweeps spread a lasso over dependent columns, such as full sets of dummies. The active-set method does not."""
    data, used = problem.data, np.flatnonzero(swept.points[0, : problem.data.p])
    is_one_lasso = problem.count == 1 and problem.is_qp and selects(problem) and not _is_ridged(problem)
    if not (is_one_lasso and isinstance(data, Dense) and 0 < len(used) <= _LARGE_SUPPORT) or run.clock.expired:
        return swept
    used = np.append(used, np.arange(data.p, data.m))  # as the check for other minimisers will ask
    if not data.has_gram:
        data.rough_gram(used)  # which is kept, and serves both tests
    if data.clearly_independent(used) or not (dependent := nearly_dependent(data.rough_gram(used))).size:
        return swept
    swept.points[0, used[dependent]] = 0
    return ACTIVE_SET.solve(problem, swept, run)


DESCENT = Engine(
    "descent", "block coordinate descent on a working set, with extrapolation", _solve, _declines, suits, batched=True
)
