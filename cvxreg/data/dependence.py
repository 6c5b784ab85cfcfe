"""Confirming on the rows that some columns depend on the others, as a full set of dummies does.

A Gram matrix can only suggest it: squaring hides all that is below the root of the rounding. Passes over the rows
then show what a QR would, at the cost of the dependent columns alone.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from cvxreg.data.design import Design
from cvxreg.data.factor import Factor
from cvxreg.runtime.arrays import Array
from cvxreg.runtime.threads import spans

_MOST_FITTED = 2**22  # numbers at a time


def confirmed(factor: Factor, data: Design, columns: Array, ridge: Array) -> Factor | None:
    """The factor of `Z'SZ + diag(ridge)` on these columns, with its links refined.

    None unless each dependent column is then within its own noise of what its links give, and the basic ones are
    far from that.
    """
    size, noise = np.sqrt(data.size[columns] ** 2 + ridge), data.noise[columns]
    basic, links = factor.basic, factor.links.copy()
    if not factor.keeps_digits(noise[basic] / size[basic]):
        return None
    left, pending = np.zeros(len(factor.dependent)), np.flatnonzero(size[factor.dependent])
    for refines in (False, True):
        for part in spans(len(pending), max(_MOST_FITTED // max(data.n, data.m), 1)):
            own, moves = factor.dependent[pending[part]], np.zeros((len(pending[part]), data.m))
            moves[np.arange(len(own)), columns[own]], moves[:, columns[basic]] = 1, -factor.links[:, pending[part]].T
            null = moves[:, columns]
            if refines:
                null -= factor.solve(data.curved(moves)[:, columns] + ridge * null)
            # Exact zeros for what is only noise; see `Factor.of_rows`. A trace of the ones makes up for rounded means.
            stray = np.abs(null) * size <= np.abs(null * noise).max(axis=1, keepdims=True) / factor.rcond
            stray[:, factor.dependent] = stray[:, columns == data.p] = False
            moves[:, columns] = null = np.where(stray, 0.0, null)
            left[pending[part]] = np.sqrt(data.average(data.fitted(moves) ** 2) + null**2 @ ridge)
            links[:, pending[part]] = -null[:, basic].T
            if refines and not (left[pending[part]] <= noise[own]).all():
                return None
        pending = np.flatnonzero(~(left <= noise[factor.dependent] / 10))
    return replace(factor, links=links)
