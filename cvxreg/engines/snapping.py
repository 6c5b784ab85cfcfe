"""Putting coefficients that graze a bound, a kink or zero exactly on it."""

from __future__ import annotations

import numpy as np

from cvxreg.problem.problem import Problem
from cvxreg.problem.separable import Separable
from cvxreg.runtime.arrays import Array


def snapped(problem: Problem, point: Array, closeness: float, reach: Array | None = None) -> Array:
    """Move what is within `closeness` of its scale, except where that would break a constraint."""
    data, costs = problem.data, Separable.of(problem)
    if reach is None:
        reach = max(float(data.spread[0]), float(np.abs(point * data.size).max())) / data.extent
        reach = np.where(data.size > 0, reach, 0.0)
    spots = np.array([costs.kink, costs.lower[0], costs.upper[0]])
    point = np.clip(point, spots[1], spots[2])
    nearest = np.clip(spots[np.abs(spots - point).argmin(axis=0), np.arange(data.m)], spots[1], spots[2])
    result = np.where(np.abs(nearest - point) <= closeness * reach, nearest, point)
    if len(problem.rows):
        of, before = problem.rows.map, np.maximum(problem.rows.errors(point[None])[0], 10 * closeness)
        for _ in range(3):
            undone = of.columns[(problem.rows.errors(result[None])[0] > before)[of.rows]]
            result[undone] = point[undone]
    spent = problem.spent(np.array([point, result]))
    worse = spent[1] > np.maximum(spent[0], problem.limits[0]) + 10 * closeness * np.abs(spent[0])
    return point if worse.any() else result
