"""Conjugate gradients on a `Quadratic` plus the folded ridge, for more columns than are worth factoring."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from cvxreg.engines.base import Run
from cvxreg.engines.quadratic import Quadratic
from cvxreg.problem.separable import Separable
from cvxreg.runtime.arrays import Array


def conjugate_gradients(smooth: Quadratic, costs: Separable, run: Run, steps: int, gain: float) -> tuple[Array, bool]:
    """The minimiser, and whether the gradient fell to rounding, or to the share `gain` of its size at the origin.

    Without a penalty the coefficients are not rescaled, so that the iterates keep the least norm.
    """
    data, point = smooth.data, smooth.origin[None].copy()
    assert data is not None
    rows = None if smooth.ridge is None else (smooth.ridge[0], 0 * smooth.ridge[1])
    hessian = replace(smooth.about(0 * smooth.origin, 0 * smooth.slope), ridge=rows)
    diagonal = data.extent**2 * data.row_weights.sum() + costs.ridge[0]
    sizes = np.sqrt(diagonal)
    if rows is None and not costs.ridge.any():
        diagonal[: data.p] = diagonal[: data.p].max()
    elif rows is None and data.n < data.p:  # scaling up the short columns would scatter the ridge's one eigenvalue
        diagonal = np.maximum(diagonal, np.partition(diagonal, -(place := data.n // 4 + 1))[-place])
    remains = -(smooth.gradient(point) + costs.ridge * point + costs.tilt)
    enough = max(1e-14 * smooth.scale[0], gain * np.abs(remains / sizes).max())
    direction = remains / diagonal
    energy = np.vdot(remains, direction)
    for _ in range(steps):
        if np.abs(remains / sizes).max() <= enough or run.clock.expired:
            return point, True
        curved = hessian.gradient(direction) + costs.ridge * direction
        length = energy / np.vdot(direction, curved)
        point += length * direction
        remains = remains - length * curved
        previous, energy = energy, np.vdot(remains, remains / diagonal)
        direction = remains / diagonal + energy / previous * direction
    return point, False
