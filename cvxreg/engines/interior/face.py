"""The exact answer, from a point near it and a guess of which multipliers end on their limits."""

from __future__ import annotations

import numpy as np

from cvxreg.data.stack.rows import Weights
from cvxreg.engines.interior.answer import answer
from cvxreg.engines.interior.saddle import Saddle
from cvxreg.engines.interior.steps import Iterate, Steps, System
from cvxreg.problem.solution import Solution
from cvxreg.runtime.arrays import TINY, Array

_GUESSES, _REFINEMENTS = 6, 12
_LIMP = 1e100  # the softness of a row whose multiplier is held
_EXACT = 1e-14

Hold = tuple[float, float]
"""A spring on x and a damping on v. They keep those near their start, in directions that the face leaves free."""


def _norms(saddle: Saddle, values: Array) -> Array:
    """Those of the groups, for each of their rows."""
    stack = saddle.stack
    return np.sqrt(stack.by_group(values[stack.grouped] ** 2))[stack.group] + TINY


def _held_values(saddle: Saddle, side: Array, z: Array) -> Array:
    """The multipliers that are on their limits, at a price of 1. The others get 0."""
    values = np.where(side > 0, saddle.high, np.where(side < 0, saddle.low, 0.0))
    if saddle.stack.groups:
        values[saddle.stack.grouped] *= z[saddle.stack.grouped] / _norms(saddle, z)
    return values


def _steps(saddle: Saddle, system: System, near: Iterate, side: Array, binds: Array, hold: Hold) -> Steps:
    stack, grouped, (spring, damping) = saddle.stack, saddle.stack.grouped, hold
    z, free = stack.times(near.x) - saddle.centre, (side == 0) & saddle.by_row(binds)
    softness, drag = np.where(free, saddle.softness + damping, _LIMP), _held_values(saddle, side, z)
    if stack.groups:  # away from 0, a norm has the curvature radius/norm across its own direction
        radius = (saddle.high * saddle.by_row(near.prices) * side)[grouped]
        np.copyto(softness[grouped], np.maximum(_norms(saddle, z) / radius, damping), where=radius > 0)
    weights = Weights(np.maximum(saddle.curvature, spring), softness, drag[grouped] / saddle.high[grouped])
    return Steps(saddle, system, weights, drag, np.where(binds, damping, _LIMP))


def _error(saddle: Saddle, x: Array, v: Array, dual: Array, z: Array, overspent: Array) -> float:
    """The largest, relative to its terms. Those that are long sums count a tenth."""
    of_rows = np.abs(z / (1 + np.abs(saddle.softness * v))).max(initial=0)
    of_budgets = np.abs(overspent / saddle.limits).max(initial=0)
    of_columns = np.abs(dual).max() / (1 + np.abs(v).max(initial=0) + np.abs(saddle.slope).max())
    return float(max(max(of_rows, of_budgets / 10) / (1 + np.abs(x).max()), of_columns / 10))


def _solved(
    saddle: Saddle, system: System, near: Iterate, side: Array, binds: Array, hold: Hold
) -> tuple[Iterate, Array, bool]:
    """The point on this face, the rows' values there, and whether its equations hold to rounding."""
    steps, error, held = _steps(saddle, system, near, side, binds, hold), np.inf, None
    x, v, prices, free = near.x, near.v, near.prices * binds, (side == 0) & saddle.by_row(binds)
    for refinement in range(_REFINEMENTS + 1):
        if held is None or saddle.stack.groups:
            held = _held_values(saddle, side, saddle.stack.times(x) - saddle.centre)
        v = np.where(free, v, held * saddle.by_row(prices))
        dual, z = saddle.residuals(x, v)
        overspent = (np.bincount(saddle.owner, held * z)[1:] - saddle.limits) * binds if len(binds) else prices
        before, error = error, _error(saddle, x, v, dual, z * free, overspent)
        stalled = refinement > 1 and not error < before / (10 if error < _EXACT else 2)
        if stalled or error < 3e-16 or refinement == _REFINEMENTS:
            break
        dx, dv, d_prices = steps.step(-dual, -z * free, overspent)
        x, v, prices = x + dx, v + dv, prices + d_prices * binds
    return Iterate(x, v, prices), z, error <= _EXACT


def on_face(saddle: Saddle, system: System, near: Iterate, side: Array, binds: Array, hold: Hold) -> Solution | None:
    """Hold multipliers at their low (`side` −1) or high (1) limits, and make the other rows exact.

    So too the budgets that bind. The guess of the sides is corrected a few times.
    """
    stack, grouped, counts = saddle.stack, saddle.stack.grouped, saddle.by_row(binds)
    side, start = side * counts, stack.times(near.x) - saddle.centre
    for _ in range(_GUESSES):
        found, z, exact = _solved(saddle, system, near, side, binds, hold)
        if not (found.prices > 0)[binds].all() or not np.isfinite(found.x).all():
            break
        factors, v = saddle.by_row(found.prices), found.v
        low, high, inward = factors * saddle.low, factors * saddle.high, -side * z
        excess = np.maximum(v - high, low - v)
        if stack.groups:
            excess[grouped] = _norms(saddle, v) - high[grouped]
            inward[grouped] = -side[grouped] * stack.by_group((z * start)[grouped])[stack.group] / _norms(saddle, start)
        beyond = (side == 0) & (excess > _EXACT * (1 + np.abs(v)))
        pulled_in = inward > _EXACT * (1 + np.abs(found.x).max())
        if not (beyond.any() or pulled_in.any()):
            solution, problem = answer(saddle, found, (side == 0) & counts & (saddle.softness == 0)), saddle.problem
            within = (problem.spent(solution.points) <= problem.limits)[0, saddle.budgets] | binds
            return solution if exact and within.all() else None
        if beyond.sum() + pulled_in.sum() > 10 + len(v) / 100 or beyond[grouped].any():
            break
        side = np.where(beyond, np.where(v > high, 1.0, -1.0), np.where(pulled_in, 0.0, side))
    return None
