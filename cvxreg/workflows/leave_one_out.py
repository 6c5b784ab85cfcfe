"""The leave-one-out residuals of a ridge, from an identity that needs no fit for each row.

The fitted values are `H·y`. Without row i, its residual is `r_i / (1 − H_ii)`, with the same penalty against the
*summed* loss. One decomposition gives `H` at every strength.
"""

from __future__ import annotations

import numpy as np
from scipy import linalg

from cvxreg.data.stored import Stored
from cvxreg.engines.shifted_systems import ridge_profile
from cvxreg.language.declaration import Declaration
from cvxreg.language.nodes import Standardized
from cvxreg.problem.problem import Problem
from cvxreg.problem.separable import Separable
from cvxreg.runtime.arrays import BLOCK, EPS, Array
from cvxreg.runtime.threads import shared_out, spans

_MOST_ROUNDING = 1e-8  # relative, in a held-out residual
_LARGEST_SIDE, _LARGEST_COPY = 5000, 2**26


def held_out_residuals(model: Declaration, problem: Problem) -> Array | None:
    """Members × rows. None unless the model is a plain ridge, and the identity's rounding is known to be small."""
    data = problem.data
    if not (isinstance(data, Stored) and data.weights is None and problem.loss.quadratic) or problem.constrained:
        return None
    if any(term.atom.degree != 2 for term in problem.terms) or any(isinstance(n, Standardized) for n in model.nodes()):
        return None
    wide = data.n <= data.m
    if min(data.n, data.m) > _LARGEST_SIDE or (wide and not data.sparse and data.n * data.m > _LARGEST_COPY):
        return None
    if not (found := ridge_profile(problem, Separable.of(problem))):
        return None
    share = 1.0 if problem.loss.reduction == "sum" else 1 - 1 / data.n  # a fold's mean is over one row fewer
    strengths = np.broadcast_to(share * found[1], problem.count)
    with np.errstate(all="ignore"):
        residuals, rounding = (_by_rows if wide else _by_columns)(data, np.sqrt(found[0]), strengths)
    return residuals if 0 <= rounding <= _MOST_ROUNDING else None


def _by_columns(data: Stored, scales: Array, strengths: Array) -> tuple[Array, float]:
    """By the singular vectors of X's factor. Centred columns leave the intercept a leverage of 1/n."""
    factor, p = data.factor(), data.p
    rank = len(factor.root) - data.setup.intercept
    if not rank:
        return np.zeros(0), np.inf
    values, axes = (part[:rank] for part in linalg.svd(factor.root[:, :p] / scales, full_matrices=False)[1:])
    axes, inverses = axes / scales, 1 / (values**2 + strengths[:, None])
    coordinates = inverses * (axes @ data.pull[0, :p])

    def work(rows: slice) -> tuple[Array, float]:
        turned = axes @ data.weighted(None, rows)[:, :p].T
        unexplained = 1 - data.setup.intercept / data.n - inverses @ turned**2
        return (data.response[:, rows] - data.n**0.5 * coordinates @ turned) / unexplained, unexplained.min()

    residuals, least = zip(*shared_out(work, spans(data.n, max(BLOCK // data.m, 256))))
    rounding = EPS * (values[0] * inverses.max() ** 0.5 + 1 / factor.rcond**2) / min(least)
    return np.hstack(residuals), rounding


def _by_rows(data: Stored, scales: Array, strengths: Array) -> tuple[Array, float]:
    """With `K` the rows' Gram matrix, `I − H` is `strength·(K + strength·I)⁻¹`, so nothing cancels."""
    kernel = data.row_gram(scales)
    lift = kernel.diagonal().max() * data.setup.intercept  # along the ones, which centred rows leave out
    values, axes = linalg.eigh(kernel + lift / data.n, driver="evd")
    inverses = 1 / (values + strengths[:, None])
    unexplained = inverses @ (axes**2).T - data.setup.intercept / (data.n * (lift + strengths[:, None]))
    rounding = EPS * values[-1] * np.abs(inverses).max() if strengths.all() and unexplained.min() > 0 else np.inf
    return (inverses * (data.response @ axes)) @ axes.T / unexplained, rounding
