"""A few equalities on a quadratic whose factor is known, such as sums that pin down sets of dummies."""

from __future__ import annotations

import numpy as np
from scipy import linalg

from cvxreg.data.factor import Factor
from cvxreg.data.null_space import NullSpace
from cvxreg.runtime.arrays import EPS, Array, or_else


def on_equalities(factor: Factor, free: Array, rows: Array, values: Array) -> tuple[Array, Array]:
    """From the `free` minimisers of least norm to those with `rows·x = values`, and the rows' multipliers.

    Moves in the factor's null space cost nothing. So only the combinations of rows that those cannot change have a
    multiplier, and if the rows merely choose among the free minimisers, it is exactly 0.
    """
    null, unit = NullSpace(factor), or_else(np.linalg.norm(rows, axis=1), 1.0)
    rows, values = rows / unit[:, None], values / unit
    axes, rates, moves = np.linalg.svd(null.coordinates(rows), full_matrices=len(rows) > len(factor.dependent))
    rank = np.count_nonzero(rates > 100 * EPS / factor.rcond)
    loose, firm = axes[:, :rank] / rates[:rank], axes[:, rank:]
    whitened = factor.whiten(firm.T @ rows)
    stiffness = linalg.pinvh(whitened @ whitened.T, check_finite=False) if len(whitened) else whitened[:, :0]
    points, pushes = free.copy(), np.zeros((len(free), len(whitened)))
    for _ in range(2):
        push = (points @ rows.T - values) @ firm @ stiffness
        move = factor.unwhiten(push @ whitened)
        points -= move - null.moves(null.coordinates(move))
        points -= null.moves((points @ rows.T - values) @ loose @ moves[:rank])
        pushes += push
    return points, pushes @ firm.T / unit
