"""The check of every block against the true gradient."""

import numpy as np

from cvxreg.runtime.arrays import Array
from cvxreg.runtime.jit import vector_kernel


@vector_kernel
def forces(
    costs: tuple[Array, ...],
    all_radii: Array,
    order: Array,
    edges: Array,
    members: Array,
    points: Array,
    gradients: Array,
    worst: Array,
    nearness: Array,
) -> None:
    """Each member's largest force that nothing cancels, relative to its unit.

    `nearness` gets each block's, at its greatest over the members: negative by the room it has to spare, and
    inf if it is off its breakpoints. In groups, `gradients` is left holding the group's multiplier: its slope
    or, at zero, the force that the separable terms leave on it.
    """
    lowers, uppers, kinks, weights, ridges, tilts, units = costs
    for k in range(len(members)):
        member, x, gradient = members[k], points[k], gradients[k]
        lower, upper, kink = lowers[member % len(lowers)], uppers[member % len(uppers)], kinks[0]
        weight, ridge = weights[member % len(weights)], ridges[member % len(ridges)]
        tilt, unit = tilts[member % len(tilts)], units[member % len(units)]
        radii, worst[k] = all_radii[member % len(all_radii)], 0.0
        for b in range(len(edges) - 1):
            radius, norm = radii[b], 0.0
            if radius > 0:
                for at in range(edges[b], edges[b + 1]):
                    norm += x[order[at]] ** 2
                norm = np.sqrt(norm)
            largest, square, loose = -np.inf, 0.0, norm > 0
            for at in range(edges[b], edges[b + 1]):
                j = order[at]
                slope = radius * x[j] / norm if norm > 0 else 0.0
                wanted = -(gradient[j] + tilt[j] + ridge[j] * x[j] + slope)
                least = -np.inf if x[j] <= lower[j] else weight[j] if x[j] > kink[j] else -weight[j]
                most = np.inf if x[j] >= upper[j] else -weight[j] if x[j] < kink[j] else weight[j]
                left = wanted - min(max(wanted, least), most)
                excess = max(least - wanted, wanted - most) / unit[j]
                largest, square = excess if not excess <= largest else largest, square + left * left
                loose, gradient[j] = loose or (least == most and radius == 0), slope if norm > 0 else left
            near = largest
            if radius > 0 and norm == 0:
                near = np.sqrt(square) / radius - 1
                largest = largest * near / (near + 1) if near > 0 else 0.0
            worst[k] = largest if not largest <= worst[k] else worst[k]
            nearness[b] = np.inf if loose else max(nearness[b], near)
