"""Dask input under Huber loss: the summary gives the scales, and each sweep is one pass over the blocks."""

from __future__ import annotations

import copy
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from cvxreg.data.chunks import Chunks
from cvxreg.data.design import Design, Setup, Sweep, row_curvature
from cvxreg.data.inputs import Rows
from cvxreg.data.moments import Moments
from cvxreg.data.summary import Summary
from cvxreg.language.loss import Loss
from cvxreg.runtime.arrays import Array


def _written_out(shift: Array, level: float, points: Array, rows: Rows) -> tuple[Array, Array, Array]:
    """A block's rows of Z, its residuals at the points, and its weights."""
    assert rows.table is not None
    block = np.ones((rows.count, points.shape[1]))
    block[:, : len(shift)] = rows.table.values - shift
    weights = np.ones(rows.count) if rows.weights is None else rows.weights
    return block, rows.targets - level - points @ block.T, weights


def _sweep(at: Any, loss: Loss, rows: Rows) -> Array:
    block, residual, weights = at(rows)
    slope = loss.slope(residual)
    return np.column_stack([loss.value(residual) @ weights, slope**2 @ weights, -(slope * weights) @ block])


def _largest(at: Any, level: float, rows: Rows) -> Array:
    _, residual, weights = at(rows)
    return np.abs(rows.targets - level - residual)[:, weights > 0].max(axis=1, initial=0.0)


def _curvature(at: Any, loss: Loss, damping: float, rows: Rows) -> Moments:
    _, residual, weights = at(rows)
    return Moments.of_rows(replace(rows, weights=weights * row_curvature(loss, residual[0], damping)))


class Distributed(Summary):
    covers = "the data"
    in_memory = False

    def __init__(self, chunks: Chunks, moments: Moments, setup: Setup) -> None:
        super().__init__(moments, setup)
        self._chunks = chunks
        # The loss at w = 0 with the best intercept would cost passes. Leaving it out only makes gaps stricter.
        self.null_loss = np.zeros(1)

    def _at(self, points: Array) -> Any:
        return partial(_written_out, self.shift, float(self.level[0]), points)

    def sweep(self, points: Array, *, slopes: Array | None = None, loss: Loss | None = None) -> Sweep:
        sums = self._chunks.reduce(partial(_sweep, self._at(points), loss or self.setup.loss), sum) / self.total_weight
        sums[:, 2 + self._flat] = 0
        return Sweep(sums[:, 0], np.ascontiguousarray(sums[:, 2:]), np.sqrt(sums[:, 1]))

    def precise_sweep(self, points: Array, *, slopes: Array | None = None) -> None:
        return None

    def largest_fitted(self, points: Array) -> Array:
        return self._chunks.reduce(partial(_largest, self._at(points), float(self.level[0])), partial(np.max, axis=0))

    def curvature(self, loss: Loss, point: Array, damping: float) -> Design:  # type: ignore[override]
        moments = self._chunks.reduce(partial(_curvature, self._at(point[None]), loss, damping), Moments.merged)
        rows = moments.about(np.append(self.shift, self.level))
        other = copy.copy(self)
        other.n, other._factor = len(rows), None
        other._values = np.roll(rows[:, :-1], -1, axis=1)[:, : self.m] * (len(rows) / self.total_weight) ** 0.5
        other._values[:, self._flat] = 0
        other._gram = other._values.T @ other._values / other.n
        return other
