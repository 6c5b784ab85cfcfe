"""Mehrotra's predictor and corrector, until the face that it points to gives the exact answer."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from cvxreg.data.stack.rows import Weights
from cvxreg.engines.base import Run
from cvxreg.engines.interior.answer import answer
from cvxreg.engines.interior.banded import Banded
from cvxreg.engines.interior.face import Hold, on_face
from cvxreg.engines.interior.pairs import Pairs
from cvxreg.engines.interior.saddle import Saddle
from cvxreg.engines.interior.steps import Iterate, Steps, System
from cvxreg.problem.solution import Solution
from cvxreg.runtime.arrays import Array


class _Limits(NamedTuple):
    """What a kind of system can resolve. The floors change only the steps, not the point that they lead to."""

    curvature: float  # the least, of a column
    softness: float  # the least, of a row
    of_equality: float
    near: tuple[float, float]  # the mean product, and the rows' error, from which faces are tried
    holds: tuple[Hold, ...]  # to try in turn


# Dependent tight rows have no unique multipliers, and need more damping than long smooth stretches allow.
_PIVOTED = _Limits(1e-13, 1e-30, 1e-30, (1e-9, 1e-7), ((1e-12, 1e-20), (1e-12, 1e-11)))
# Normal equations lose about eps / (curvature × softness) of a step.
_NORMAL = _Limits(1e-10, 1e-12, 1e-8, (1e-7, 1e-5), ((1e-8, 1e-9), (1e-11, 1e-7)))
_TO_THE_EDGE = 0.995


def _advanced(
    pairs: Pairs, steps: Steps, x: Array, v: Array, dual: Array, z: Array, pull: float
) -> tuple[Array, Array]:
    mean, overspent = pairs.mean(), steps.overspent(z)
    reached = pairs.mean(1 / max(pairs.longest(steps.step(-dual, -z, overspent), z), 1.0))
    pairs.aim_at(target := mean * (reached / (mean + 1e-300)) ** 3)
    step = steps.step(-dual - target * pull * x, pairs.on_rows(pairs.aim) - z, overspent + pairs.spending())
    pairs.advance(length := _TO_THE_EDGE / max(pairs.longest(step, z), _TO_THE_EDGE))
    return x + length * step.x, v + length * steps.with_drag(step)


def interior_point(saddle: Saddle, system: System, run: Run) -> tuple[Solution, bool]:
    """The answer, and whether it is exact."""
    pairs, limits = Pairs(saddle), _PIVOTED if isinstance(system, Banded) else _NORMAL
    x, v, top = np.zeros(saddle.stack.width), pairs.start, np.maximum(saddle.curvature, limits.curvature)
    equalities = np.isinf(saddle.low) & np.isinf(saddle.high) & (saddle.softness == 0)
    own_softness = saddle.softness + np.where(equalities, limits.of_equality, limits.softness)
    # Along a direction that nothing sees, the barrier alone would run from a one-sided limit without end.
    # So it has a spring to the origin, which fades with it.
    pull = 0.0 if saddle.problem.data.diagonal else 1 / len(x)
    leeway, marked, idle = pairs.leeway(), np.inf, 0
    last, at_limit = Iterate(x, v, pairs.prices.copy()), np.zeros(len(leeway), dtype=bool)
    for iteration in range(300):
        (dual, z), mean, idle = saddle.residuals(x, v), pairs.mean(), idle + 1
        if not np.isfinite(mean + x.sum()):
            break
        if mean < marked / 10 or (not len(leeway) and iteration < 4):
            # Of each pair, the one that falls faster is the one that ends at zero (Tapia's indicator).
            before, leeway, marked, idle = leeway, pairs.leeway(), mean, 0
            at_limit, last = leeway < before, Iterate(x, v, pairs.prices.copy())
        near = iteration and mean < limits.near[0]
        near = near and np.abs(z - pairs.on_rows(pairs.push)).max(initial=0) < limits.near[1]
        for hold in limits.holds if near and idle == 0 else ():
            if exact := on_face(saddle, system, last, *pairs.sides(at_limit), hold):
                return exact, True
        if (near and mean < 1e-9 and (mean < 1e-17 or idle > 4)) or idle > 60 or mean > 1e100 or run.clock.expired:
            break
        softness, bend, drag, give = pairs.scaled()
        steps = Steps(saddle, system, Weights(top + mean * pull, own_softness + softness, bend), drag, give)
        x, v = _advanced(pairs, steps, x, v, dual, z, pull)
    side, z = pairs.sides(at_limit)[0], saddle.residuals(last.x, last.v)[1]  # later steps only added noise
    return answer(saddle, last, (side == 0) & (saddle.softness == 0) & (np.abs(z) < 1e-8)), False
