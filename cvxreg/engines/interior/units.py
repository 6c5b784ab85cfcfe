"""Units in which each coefficient, and the curvature along it, is of order 1."""

from __future__ import annotations

import numpy as np

from cvxreg.problem.problem import Problem
from cvxreg.problem.scaling import Scales
from cvxreg.runtime.arrays import Array

_SHORT, _UNEVEN = 5, 3  # entries in a row that ties neighbours; how far one may exceed their median


def _evened(problem: Problem, reach: Array) -> Array:
    """A column that the data barely sees is held by the terms that tie it to others.

    Left at its own reach it would dominate each of their rows, and so make those all but dependent.
    """
    reach = reach.copy()
    for of in problem.coupling_maps:
        used = of.values != 0
        if used.any() and len(of.values) <= _SHORT * len(of):
            columns, sizes = of.columns[used], np.abs(of.values[used])
            np.minimum.at(reach, columns, _UNEVEN * np.median(sizes * reach[columns]) / sizes)
    return reach


def units(problem: Problem) -> tuple[Array, Array, float]:
    """The origin and the unit of each coefficient, and the objective's unit, which is about its share for one."""
    data, loss, (lower, upper) = problem.data, problem.loss, problem.box
    if not data.diagonal:
        scales = Scales.of(problem)
        return np.clip(0, lower[0], upper[0]), _evened(problem, scales.reach) / data.m**0.5, scales.objective / data.m
    y, counted = data.response[0], data.mean > 0
    origin = np.clip(float(np.median(y[counted])), lower[0], upper[0])
    distances = np.abs(y - origin)[counted]
    unit = float(np.median(distances[distances > 0])) if distances.any() else float(data.spread[0])
    force = min(unit if loss.width else np.inf, max(loss.high, -loss.low)) / data.n
    return origin, np.full(data.m, unit), force * unit
