"""The losses. All three are one family: a slope `r / width` clipped to `[low, high]`.

    loss(r) = max over low <= u <= high of  u·r − width·u²/2

Squared loss has no clip, Huber loss clips at ±delta, and quantile loss has no width.
"""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from cvxreg.runtime.arrays import Array


@dataclass(frozen=True)
class Loss:
    kind: str = "squared"
    low: float = -math.inf
    high: float = math.inf
    width: float = 1.0
    reduction: str = "mean"

    @property
    def quadratic(self) -> bool:
        return self.kind == "squared"

    def slope(self, residual: Array) -> Array:
        if self.quadratic:
            return residual
        if self.width == 0:
            return np.sign(residual) * ((self.high - self.low) / 2) + (self.high + self.low) / 2
        return np.clip(residual / self.width, self.low, self.high)

    def value(self, residual: Array) -> Array:
        slope = self.slope(residual)
        return slope * (residual - (self.width / 2) * slope)

    def centre(self, values: Array, weights: Array | None) -> float:
        """The constant with the least loss: a mean, a quantile or a Huber location."""
        if self.width == 0:
            return _quantile(values, weights, self.high)
        if self.quadratic:
            first = values[0 if weights is None else weights.argmax()]  # keeps a constant exact
            return float(first + np.average(values - first, weights=weights))
        # Newton's method on the monotone, piecewise linear mean slope, inside a shrinking bracket.
        centre, below, above = _quantile(values, weights, 0.5), values.min(), values.max()
        for _ in range(200):
            slope = self.slope(values - centre)
            pull = np.average(slope, weights=weights)
            below, above = (centre, above) if pull > 0 else (below, centre)
            inliers = np.average((slope > self.low) & (slope < self.high), weights=weights)
            step = centre + pull * self.width / inliers if inliers else math.inf
            if abs(pull) <= 1e-14 * np.abs(slope).max() or step == centre:
                break
            centre = step if below < step < above else (below + above) / 2
        return float(centre)

    def __str__(self) -> str:
        arguments = [] if self.quadratic else [f"{self.high:g}"]
        arguments += ["reduction='sum'"] * (self.reduction == "sum")
        return f"{self.kind}({', '.join(arguments)})"


def _quantile(values: Array, weights: Array | None, level: float) -> float:
    return float(np.quantile(values, level, weights=weights, method="inverted_cdf"))
