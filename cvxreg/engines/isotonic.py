"""A monotone series under squared loss, by SciPy's pool-adjacent-violators routine."""

from __future__ import annotations

import numpy as np

from cvxreg.engines.base import Engine, Run, one_by_one
from cvxreg.problem.problem import Problem
from cvxreg.problem.solution import Solution


def _direction(problem: Problem) -> float:
    """+1 if the rows say exactly that the series rises, −1 if that it falls, else 0."""
    rows, count = problem.rows, problem.data.n - 1
    if not 0 < count == len(rows) or len(rows.map.values) != 2 * count:
        return 0
    columns, values = rows.map.columns.reshape(-1, 2), rows.map.values.reshape(-1, 2)
    if (columns != np.arange(count)[:, None] + [0, 1]).any() or (values != [-values[0, 1], values[0, 1]]).any():
        return 0
    if not rows.lower.any() and np.isinf(rows.upper).all():
        return np.sign(values[0, 1])
    return -np.sign(values[0, 1]) if not rows.upper.any() and np.isinf(rows.lower).all() else 0


def _declines(problem: Problem) -> str | None:
    plain = problem.data.diagonal and problem.loss.quadratic and not (problem.terms or len(problem.bounds))
    return (
        None if plain and _direction(problem) else "it takes only X=None and squared loss, with w.diff() >= 0 or <= 0"
    )


def _solve(problem: Problem, start: Solution | None, run: Run) -> Solution:
    from scipy.optimize import isotonic_regression

    data = problem.data
    weights, y, rising = data.mean, data.response[0], _direction(problem) > 0
    counted = np.flatnonzero(weights)
    if len(counted) == data.n:
        fitted = isotonic_regression(y, weights=data.weights, increasing=rising).x
    else:  # a point without weight may lie anywhere between its neighbours; put it on the line through them
        pooled = isotonic_regression(y[counted], weights=weights[counted], increasing=rising).x
        fitted = (np.maximum if rising else np.minimum).accumulate(np.interp(np.arange(data.n), counted, pooled))
    solution = Solution.at(problem, fitted[None])
    # Each tie carries the sum of the gradient before it.
    sums = np.cumsum(weights * (fitted - y))[:-1]
    solution.rows[0] = np.where(fitted[1:] == fitted[:-1], sums / problem.rows.map.values[1], 0.0)
    return solution


ISOTONIC = Engine("isotonic", "pool adjacent violators", one_by_one(_solve), _declines)
