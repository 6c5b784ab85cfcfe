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


def _norms(saddle: Saddle, values: Array) -> Array:
    """Those of the groups, for each of their rows."""
    stack = saddle.stack
    return np.sqrt(stack.by_group(values[stack.grouped] ** 2))[stack.group] + TINY


def _size(saddle: Saddle, x: Array) -> float:
    """Of the terms in a row's value."""
    return float(1 + np.abs(x).max())


def _held_values(saddle: Saddle, side: Array, z: Array) -> Array:
    """The multipliers that are on their limits, at a price of 1. The others get 0."""
    values = np.where(side > 0, saddle.high, np.where(side < 0, saddle.low, 0.0))
    if saddle.stack.groups:
        values[saddle.stack.grouped] *= z[saddle.stack.grouped] / _norms(saddle, z)
    return values


def _solved(
    saddle: Saddle, system: System, near: Iterate, side: Array, binds: Array, spring: float, damping: float
) -> tuple[Iterate, Array, bool]:
    """The point on this face, the rows' values there, and whether its equations hold to rounding.

    The spring on x and the damping on v keep them near their start, in directions that the face leaves free.
    """
    stack, grouped, (x, v, prices) = saddle.stack, saddle.stack.grouped, near
    free, prices = (side == 0) & np.append(True, binds)[saddle.owner], prices * binds
    z = stack.times(x) - saddle.centre
    softness, drag = np.where(free, saddle.softness + damping, _LIMP), _held_values(saddle, side, z)
    bend = drag[grouped] / saddle.high[grouped]
    if stack.groups:  # away from 0, a norm has the curvature radius/norm across its own direction
        radius = (saddle.high * np.append(1.0, prices)[saddle.owner] * side)[grouped]
        np.copyto(softness[grouped], np.maximum(_norms(saddle, z) / radius, damping), where=radius > 0)
    weights = Weights(np.maximum(saddle.curvature, spring), softness, bend)
    steps, error = Steps(saddle, system, weights, drag, np.where(binds, damping, _LIMP)), np.inf
    for refinement in range(_REFINEMENTS):
        held = _held_values(saddle, side, stack.times(x) - saddle.centre) if stack.groups else drag
        v = np.where(free, v, held * np.append(1.0, prices)[saddle.owner])
        dual, z = saddle.residuals(x, v)
        overspent = (np.bincount(saddle.owner, held * z)[1:] - saddle.limits) * binds if len(binds) else prices
        of_rows = max(
            np.abs(z * free / (1 + np.abs(saddle.softness * v))).max(initial=0),
            np.abs(overspent / saddle.limits).max(initial=0) / 10,
        )
        of_columns = np.abs(dual).max() / (1 + np.abs(v).max(initial=0) + np.abs(saddle.slope).max())
        before, error = error, max(of_rows / _size(saddle, x), of_columns / 10)
        if (
            error < 3e-16
            or (refinement > 1 and not error < before / (10 if error < 1e-14 else 2))
            or refinement == _REFINEMENTS - 1
        ):
            break
        dx, dv, d_prices = steps.step(-dual, -z * free, overspent)
        x, v, prices = x + dx, v + dv, prices + d_prices * binds
    return Iterate(x, v, prices), z, bool(error <= 1e-14)


def on_face(
    saddle: Saddle, system: System, near: Iterate, side: Array, binds: Array, spring: float, damping: float
) -> Solution | None:
    """Hold multipliers at their low (`side` −1) or high (1) limits, and make the other rows exact.

    So too the budgets that bind. The guess of the sides is corrected a few times.
    """
    stack, grouped, counts = saddle.stack, saddle.stack.grouped, np.append(True, binds)[saddle.owner]
    side, start = side * counts, stack.times(near.x) - saddle.centre
    for _ in range(_GUESSES):
        found, z, exact = _solved(saddle, system, near, side, binds, spring, damping)
        if not (found.prices > 0)[binds].all() or not np.isfinite(found.x).all():
            break
        factors, v = np.append(1.0, found.prices)[saddle.owner], found.v
        low, high, inward = factors * saddle.low, factors * saddle.high, -side * z
        excess = np.maximum(v - high, low - v)
        if stack.groups:
            excess[grouped] = _norms(saddle, v) - high[grouped]
            inward[grouped] = -side[grouped] * stack.by_group((z * start)[grouped])[stack.group] / _norms(saddle, start)
        beyond = (side == 0) & (excess > 1e-14 * (1 + np.abs(v)))
        pulled_in = inward > 1e-14 * _size(saddle, found.x)
        if not (beyond.any() or pulled_in.any()):
            solution, problem = answer(saddle, found, (side == 0) & counts & (saddle.softness == 0)), saddle.problem
            within = (problem.spent(solution.points) <= problem.limits)[0, saddle.budgets] | binds
            return solution if exact and within.all() else None
        if beyond.sum() + pulled_in.sum() > 10 + len(v) / 100 or beyond[grouped].any():
            break
        side = np.where(beyond, np.where(v > high, 1.0, -1.0), np.where(pulled_in, 0.0, side))
    return None
