"""The series problem as a saddle point, in units where the series and its mean weight are of order 1:

    min over x, max over low <= v <= high of   x'Hx/2 + q'x + v'(A·x − c) − v'Ev/2,    H and E diagonal.

An L1 row has both ends of `v` finite, an inequality one, an equality or a ridge row none. Under an L1 budget
the ends are multiplied by its price, which is one more variable to maximise over, at the cost `price × limit`.
Under an linf penalty its rows get `level × leaning`, and the level is one more to minimise over, at `level_cost`.
"""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy import sparse

from cvxreg.problem.atoms import Linf
from cvxreg.problem.problem import Problem
from cvxreg.problem.separable import Separable
from cvxreg.problem.solution import Solution
from cvxreg.runtime.arrays import Array, or_else

WIDEST = 30  # points spanned by a row that stays in the band


def long_rows(matrix: Any) -> Array:
    long, filled = np.zeros(matrix.shape[0], dtype=bool), np.diff(matrix.indptr) > 0
    if filled.any():
        starts = matrix.indptr[:-1][filled]
        long[filled] = (
            np.maximum.reduceat(matrix.indices, starts) - np.minimum.reduceat(matrix.indices, starts) > WIDEST
        )
    return long


class Saddle:
    def __init__(self, problem: Problem, with_budget: bool) -> None:
        self.problem, data, loss, costs = problem, problem.data, problem.loss, Separable.of(problem)
        counted = np.flatnonzero(data.mean)
        y = data.response[0]
        self.origin = np.clip(float(np.median(y[counted])), costs.lower[0], costs.upper[0])
        distances = np.abs(y - self.origin)[counted]
        self.unit = float(np.median(distances[distances > 0])) if distances.any() else float(data.spread[0])
        self.force = min(self.unit if loss.width else np.inf, max(loss.high, -loss.low)) / data.n
        self._parts: list[tuple[Any, ...]] = []
        self._targets: list[tuple[Any, Array]] = []
        identity = sparse.eye_array(data.n, format="csr")

        def add(target: Any, matrix: Any, keep: Array, centre: Any, low: Any, high: Any, softness: Any = 0.0) -> None:
            if (rows := np.flatnonzero(keep)).size:
                values = (np.broadcast_to(part, len(keep))[rows] for part in (centre, low, high, softness))
                self._parts.append((matrix if keep.all() else matrix[rows], *values))
                self._targets.append((target, rows))

        curvature, slope = costs.ridge[0], costs.tilt[0] + costs.ridge[0] * self.origin
        if loss.quadratic:
            curvature, slope = curvature + data.mean, slope + data.mean * (self.origin - y)
        else:
            add(
                "loss",
                identity,
                data.mean > 0,
                y,
                -data.mean * loss.high,
                -data.mean * loss.low,
                loss.width / or_else(data.mean, 1.0),
            )
        add("kinks", identity, costs.weight[0] > 0, costs.kink, -costs.weight[0], costs.weight[0])
        for target, matrix, lower, upper in (
            ("bounds", identity, costs.lower[0], costs.upper[0]),
            ("rows", problem.rows.map.csr, problem.rows.lower[0], problem.rows.upper[0]),
        ):
            add(target, matrix, np.isfinite(upper), upper, np.where(lower == upper, -np.inf, 0.0), np.inf)
            add(target, matrix, np.isfinite(lower) & (lower != upper), lower, -np.inf, 0.0)
        priced, leaning, self.level_cost = list[int](), dict[int, float](), 0.0
        for position, term in enumerate(problem.terms):
            strength, everything = float(term.strength[0]), np.ones(len(term.map), dtype=bool)
            if isinstance(term.atom, Linf) and strength > 0:
                reach, centre = 0.0 if term.budget is None else problem.limits[0, 0] / strength, -term.map.offset
                if term.budget is None:
                    leaning, self.level_cost = (
                        {len(self._parts): -1.0, len(self._parts) + 1: 1.0},
                        strength / self.force,
                    )
                add(position, term.map.csr, everything, centre + reach, 0.0, np.inf)
                add(position, term.map.csr, everything, centre - reach, -np.inf, 0.0)
            elif strength > 0 and (not term.folded if term.budget is None else with_budget):
                ends = (-np.inf, np.inf, 1 / strength) if term.atom.degree == 2 else (-strength, strength)
                add(position, term.map.csr, everything, -term.map.offset, *ends)
                priced += [len(self._parts) - 1] * (term.budget is not None)

        matrix = sparse.vstack([part[0] for part in self._parts] or [sparse.csr_array((0, data.n))], format="csr")
        self.raw_centre, low, high, softness = (
            np.concatenate([part[k] for part in self._parts] or [np.zeros(0)]) for k in range(1, 5)
        )
        self.raw_matrix, self.lengths = matrix, or_else(np.sqrt(matrix.power(2).sum(axis=1)), 1.0)
        self.matrix = sparse.csr_array(sparse.diags_array(1 / self.lengths) @ matrix)
        self.transposed = self.matrix.T.tocsr()
        self.centre = (self.raw_centre - matrix @ self.origin) / (self.lengths * self.unit)
        self.low, self.high = low * self.lengths / self.force, high * self.lengths / self.force
        self.softness = softness * self.force / (self.unit * self.lengths**2)
        self.curvature, self.slope = curvature * self.unit / self.force, slope / self.force
        # The multiplier of a difference of order k is a k-fold sum of residuals, so it is that much larger.
        self.typical = max(data.n / 10, 1.0) ** np.where(
            long_rows(matrix), 0, np.clip(np.diff(matrix.indptr) - 1, 0, 3)
        )
        counts = [len(part[1]) for part in self._parts]
        self.priced = np.repeat(np.isin(np.arange(len(counts)), priced), counts)
        self.leaning = np.repeat([leaning.get(k, 0.0) for k in range(len(counts))], counts) / self.lengths
        self.price_unit = self.limit = 0.0
        if priced:
            self.price_unit = float(self.typical[self.priced].mean() / self.high[self.priced].mean())
            self.low, self.high = (np.where(self.priced, self.price_unit * end, end) for end in (self.low, self.high))
            self.limit = self.price_unit * float(problem.limits[0, 0]) / (self.force * self.unit)

    def ends(self, price: float) -> tuple[Array, Array]:
        factors = np.where(self.priced, price, 1.0)
        return factors * self.low, factors * self.high

    def solution(self, x: Array, v: Array, price: float, tight: Array) -> Solution:
        """In the problem's units. `tight` rows hold with equality: exactly so, if they fix a point or tie two."""
        problem, matrix = self.problem, self.raw_matrix
        point, v = self.origin + self.unit * x, v * self.force / self.lengths
        point[np.abs(point) <= 1e-14 * self.unit] = 0  # noise about 0 would break a row that compares it to 0
        tight = tight & (self.leaning == 0)  # those rows meet the level, not their centre
        counts, first = np.diff(matrix.indptr), np.minimum(matrix.indptr[:-1], max(matrix.nnz - 2, 0))
        joined = np.zeros(len(point), dtype=bool)
        if (pairs := first[tight & (counts == 2) & (self.raw_centre == 0)]).size:
            ties = (matrix.data[pairs] == -matrix.data[pairs + 1]) & (
                np.abs(matrix.indices[pairs + 1] - matrix.indices[pairs]) == 1
            )
            joined[np.maximum(matrix.indices[pairs], matrix.indices[pairs + 1])[ties]] = True
        run = np.cumsum(~joined) - 1
        levels, fixed = point[~joined], np.flatnonzero(tight & (counts == 1))
        entries = matrix.indptr[fixed]
        fixed, entries = fixed[matrix.data[entries] != 0], entries[matrix.data[entries] != 0]
        levels[run[matrix.indices[entries]]] = self.raw_centre[fixed] / matrix.data[entries] + 0.0
        solution, start = Solution.at(problem, np.clip(levels[run][None], *problem.box)), 0
        for target, rows in self._targets:
            part = v[start : (start := start + len(rows))]
            if target == "rows":
                solution.rows[0, rows] += part
            elif target == "loss" and solution.slopes is not None:
                solution.slopes[0, rows] = -part / problem.data.mean[rows]
            elif target in solution.terms:
                solution.terms[target][0] += part
        solution.prices[:] = price * self.price_unit
        for position, term in enumerate(problem.terms):
            if isinstance(term.atom, Linf) and term.budget is not None:
                solution.prices[0, term.budget] = np.abs(solution.terms[position]).sum() / term.strength[0]
        return solution
