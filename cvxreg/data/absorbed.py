"""The factor of sparse columns of which many are `apart`.

It is built on the uncentred columns, which are sparse. Centring moves the intercept alone:
`Z = (Z + lean)·(I − e·lean')`.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse

from cvxreg.data.apart import columns_apart, complement_of, could_be_apart, reaching_across
from cvxreg.data.factor import Factor, triangular_solve
from cvxreg.data.norms import largest_row_sum
from cvxreg.runtime.arrays import Array
from cvxreg.runtime.limits import has_room, require_memory

_MOST_OTHERS = 12_000  # columns that are not absorbed
_MOST_LINKS = 1e7  # they are held dense


@dataclass(frozen=True)
class AbsorbedFactor(Factor):
    """The absorbed columns come first in `basic`. If any column has a `lean`, the last of all is the intercept."""

    lengths: Array
    across: Any
    lean: Array  # of the basic columns

    def whiten(self, vectors: Array) -> Array:
        first, rest = np.hsplit(vectors[:, self.basic] + vectors[:, -1:] * self.lean, [len(self.lengths)])
        first = first / self.lengths
        return np.hstack([first, triangular_solve(self.triangle, (rest - first @ self.across).T, transposed=True).T])

    def unwhiten(self, whitened: Array) -> Array:
        first, rest = np.hsplit(whitened, [len(self.lengths)])
        result, rest = np.zeros((len(whitened), self.width)), triangular_solve(self.triangle, rest.T)
        result[:, self.basic] = on_basic = np.hstack([(first - (self.across @ rest).T) / self.lengths, rest.T])
        result[:, -1] += on_basic @ self.lean
        return result

    @property
    def _basic_root(self) -> Array:
        require_memory(3 * self.width**2, "A factor of X", "Use fewer columns, or a penalty.")
        root = sparse.block_array([[sparse.diags_array(self.lengths), self.across], [None, self.triangle]]).toarray()
        return root - np.outer(root[:, self.basic.argmax()], self.lean)


def absorbed_factor(block: Any, weights: Array, lean: Array, size: Array, ridge: Array) -> Factor | None:
    """Of `Z'SZ + diag(ridge)`, for `block = Z + lean`, with links that are yet to be `confirmed`.

    `size` is the root of that matrix's diagonal. None where too few columns are apart, or too many dependent.
    """
    counts = np.diff(block.indptr)
    if not could_be_apart(counts, len(weights)):
        return None
    apart = columns_apart(rows := block.tocsr(), counts)
    if not len(apart) or len(size) - len(apart) > _MOST_OTHERS:
        return None

    lengths = np.sqrt(weights @ block.power(2) + ridge)
    apart = apart[(size[apart] > 0) & (lengths[apart] > 0)]
    if centred := lean.any() and len(apart):  # the ones must stay basic, so the fullest of these joins the rest
        apart = np.delete(apart, np.abs(lean[apart] / lengths[apart]).argmax())
    others = np.setdiff1d(np.flatnonzero(size), apart, assume_unique=True)
    if not (len(apart) and len(others) and has_room(4 * len(others) ** 2)):
        return None
    absorbed, rest = block[:, apart], rows[:, others]
    across, dead = reaching_across(absorbed, rest, weights, lengths[apart]), np.flatnonzero(size == 0)
    # Columns that these explain by themselves will be dependent, which shows before any dense work is done.
    nested = np.count_nonzero(across.power(2).sum(axis=0) > (1 - 1e-9) * lengths[others] ** 2)
    if len(apart) * (nested + len(dead)) > _MOST_LINKS:
        return None

    complement, _ = complement_of(rest, weights, across)
    complement.flat[:: len(others) + 1] += ridge[others]
    scales = lengths[others]
    if centred:  # little is left of the ones, so that is formed before it is squared; and they are the first pivot
        left = 1 - absorbed @ (shares := weights @ absorbed / lengths[apart] ** 2)
        complement[-1] = complement[:, -1] = (weights * left) @ rest
        complement[-1, -1] = weights @ left**2 + ridge[apart] @ shares**2
        scales[-1] = np.sqrt(complement[-1, -1] / 2)
    inner = Factor.by_pivots(complement, scales)
    basic = np.append(apart, others[inner.basic])
    if (centred and len(others) - 1 not in inner.basic) or len(basic) * (len(size) - len(basic)) > _MOST_LINKS:
        return None
    # A move in the complement's null space, with the absorbed coefficients and the intercept that cancel it.
    links = np.vstack([across @ inner.null_space / lengths[apart, None], inner.links])
    if centred:
        links[basic.argmax()] += lean[basic] @ links - lean[others[inner.dependent]]
    parts = basic, np.append(others[inner.dependent], dead), np.pad(links, ((0, 0), (0, len(dead)))), 1.0
    factor = AbsorbedFactor(inner.triangle, *parts, lengths[apart], across[:, inner.basic], lean[basic])
    return replace(factor, rcond=min(inner.rcond, _rcond(factor, size)))


def _rcond(factor: Factor, size: Array) -> float:
    """From the norm of the inverse Gram matrix of the scaled basic columns, as LAPACK has it for a triangle."""

    def inverse(vector: Array) -> Array:
        return size * factor.solve((size * vector)[None])[0]

    return largest_row_sum(inverse, inverse, len(size)) ** -0.5
