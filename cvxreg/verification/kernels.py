"""The certificate's two loops over every coefficient of every member."""

import numpy as np

from cvxreg.runtime.arrays import Array
from cvxreg.runtime.jit import kernel


@kernel
def _slopes(x: float, weight: float, kink: float, lower: float, upper: float) -> tuple[float, float]:
    """The subdifferential of `weight·|x − kink|` on `[lower, upper]`."""
    least = -np.inf if x <= lower else weight if x > kink else -weight
    most = np.inf if x >= upper else -weight if x < kink else weight
    return least, most


@kernel
def balance(
    points: Array,
    gradient: Array,
    weight: Array,
    kink: Array,
    lower: Array,
    upper: Array,
    terms: Array,
    size: Array,
    curvature: Array,
    radius: Array,
    members: Array,
    excess: Array,
    pressure: Array,
) -> None:
    """Cancel as much of the gradient as each coefficient's own kink and bounds allow.

    `gradient` is left holding what remains. `excess` gets its size or, where nothing remains, minus the
    room to spare. `pressure`, unless it is empty, gets the part that the bounds take.
    Each row of `members` holds (slope scale, rounding, residual scale), and gets (stationarity, its column).
    """
    for k in range(len(points)):
        weights, lows, highs = weight[k % len(weight)], lower[k % len(lower)], upper[k % len(upper)]
        curvatures, sums, radii = curvature[k % len(curvature)], terms[k % len(terms)], radius[k % len(radius)]
        worst, worst_column, rounding = 0.0, -1, members[k, 1]
        for j in range(points.shape[1]):
            x, wanted = points[k, j], -gradient[k, j]
            least, most = _slopes(x, weights[j], kink[j], lows[j], highs[j])
            excess[k, j] = max(least - wanted, wanted - most)
            remains = gradient[k, j] = min(max(wanted, least), most) - wanted
            if len(pressure):
                inner_least, inner_most = _slopes(x, weights[j], kink[j], -np.inf, np.inf)
                pressure[k, j] = wanted + remains - min(max(wanted, inner_least), inner_most)
            if abs(remains) <= size[j] * (rounding + worst * members[k, 0]):  # it cannot be the worst
                continue
            stiffness = np.sqrt(size[j] ** 2 + curvatures[j])
            scale = stiffness * members[k, 0] + sums[j] + weights[j] + 1e-300
            residual = (abs(remains) - size[j] * rounding) / scale
            # Complementarity: or else the coefficient is all but on a breakpoint that would take the force.
            for spot in (kink[j], lows[j], highs[j]):
                if residual > worst and (spot - x) * remains < 0 and np.isfinite(spot):
                    reach = min(members[k, 2] / (size[j] + 1e-150), radii[j]) + abs(x)
                    reach = reach if spot == 0 else min(reach, abs(spot) + abs(x))
                    least, most = _slopes(spot, weights[j], kink[j], lows[j], highs[j])
                    there = max(least - wanted, wanted - most, 0.0)
                    residual = min(residual, (there + abs(remains) * abs(spot - x) / reach) / scale)
            if not residual <= worst:
                worst, worst_column = residual, j
        members[k, 3], members[k, 4] = worst, worst_column


@kernel
def price(
    excess: Array,
    extra: Array,
    size: Array,
    skipped: Array,
    radius: Array,
    curvature: Array,
    pull: Array,
    lift: Array,
    level: Array,
    costs: Array,
) -> None:
    """Bound `Σ e_j·|Δ_j|`, less the growth from curvature, for `e = excess + extra + lift·size` where positive.

    Each column pays the least of `e·radius`, `e²/2curvature`, and a share of `level·max(e/pull)`,
    which holds because `Σ pull_j·|Δ_j| <= level`.
    """
    for k in range(len(excess)):
        own, steepest = 0.0, 0.0
        extras, radii = extra[k % len(extra)], radius[k % len(radius)]
        curvatures, pulls = curvature[k % len(curvature)], pull[k % len(pull)]
        for j in range(excess.shape[1]):
            e = excess[k, j] + extras[j] + lift[k] * size[j]
            if e <= 0 or skipped[j]:
                continue
            alone = min(e * radii[j], e * e / (2 * curvatures[j]))
            ratio = e / pulls[j]
            if ratio * level[k] < alone:
                steepest = max(steepest, ratio)
            else:
                own += alone
        costs[k] = own + (steepest * level[k] if steepest > 0 else 0.0)
