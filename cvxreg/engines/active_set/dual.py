"""The other end to start from: the free minimiser. It is quicker where many targets share X."""

from __future__ import annotations

from functools import partial

import numpy as np

from cvxreg.data.factor import Factor
from cvxreg.engines.active_set.polyhedral import Polyhedral
from cvxreg.runtime.arrays import Array
from cvxreg.runtime.limits import Clock

_LEAST_CURVATURE = 1e-4  # relative; an inverse loses as many digits
_SMALL = 60  # variables that are quick to hold, even all of them
_QUICK = 1e8


def applies(form: Polyhedral) -> bool:
    """Whether the members differ in their targets alone, nothing has a kink, and no row ties two coefficients.

    Rows hold only to rounding here, and a tie must be exact.
    """
    shared = all(len(part) == 1 for part in (*form.costs, *form.row_costs))
    linear = not (form.costs.weight.any() or form.row_costs.weight.any() or form.row_costs.slope.any())
    small = form.count == form.m <= form.problem.data.n and form.row_count <= 4 * form.m
    return shared and linear and small and not (np.count_nonzero(form.matrix, axis=1) <= 2).any()


def minimise(
    form: Polyhedral, gram: Array, origin: Array, gradients: Array, clock: Clock
) -> tuple[Array, Array, Array] | None:
    """(points, the rows' multipliers, which members are solved), or None where this way would be slow or inexact."""
    from cvxreg.engines.active_set import dual_kernel

    m, k, costs = form.m, form.row_count, form.costs
    factor = Factor.of_gram(gram + np.diag(costs.ridge[0]), form.problem.data.noise, _LEAST_CURVATURE)
    if factor is None or factor.dependent.size:
        return None
    lower, upper = np.append(costs.lower, form.row_costs.lower), np.append(costs.upper, form.row_costs.upper)
    slope = costs.slope[0] + costs.ridge[0] * origin
    roots = factor.whiten(np.vstack([np.eye(m), form.matrix]))
    compliance = roots @ roots.T
    values = np.append(origin, form.matrix @ origin + form.offset) - (gradients + slope) @ compliance[:m]
    broken = (values[:10] < lower) | (values[:10] > upper)
    if m > _SMALL and broken.sum() > 0.4 * m * len(broken):  # in the end nearly all would be held
        return None
    multipliers, solved = np.zeros((len(values), k)), np.zeros(len(values), dtype=bool)
    scratch = np.empty((m, m + k)), np.empty((5, m + k + 1)), np.empty(m + 2, dtype=np.intp)
    given = compliance, form.matrix, form.offset, lower, upper, clock.stop
    solve = partial(dual_kernel.solve, *given, *scratch, values, multipliers, solved)
    clock.run(solve, quick=len(values) * m**3 < _QUICK)
    return values[:, :m], multipliers, solved
