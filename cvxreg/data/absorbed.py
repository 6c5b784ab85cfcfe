"""The factor of sparse columns of which many are `apart`.

It is built on the uncentred columns, which are sparse. Centring moves the intercept alone:
`Z = (Z + lean)·(I − e·lean')`.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse

from cvxreg.data.apart import columns_apart, could_be_apart, eliminated
from cvxreg.data.factor import Factor, triangular_solve
from cvxreg.data.norms import largest_row_sum
from cvxreg.runtime.arrays import Array
from cvxreg.runtime.limits import require_memory

_MOST_DENSE = 12_000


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

    `size` is the root of that matrix's diagonal. None where too few columns are apart.
    """
    counts = np.diff(block.indptr)
    if not could_be_apart(counts, len(weights)):
        return None
    apart = columns_apart(rows := block.tocsr(), counts)
    if not len(apart) or len(size) - len(apart) > _MOST_DENSE:
        return None
    lengths = np.sqrt(weights @ block.power(2) + ridge)
    apart = apart[(size[apart] > 0) & (lengths[apart] > 0)]
    if centred := lean.any() and len(apart):  # the ones must stay basic, so the fullest of these joins the rest
        apart = np.delete(apart, np.abs(lean[apart] / lengths[apart]).argmax())
    others = np.setdiff1d(np.flatnonzero(size), apart, assume_unique=True)
    if not len(apart) or not len(others):
        return None
    require_memory(4 * len(others) ** 2, "A factor of X", "Use fewer columns, or a penalty.")
    absorbed, rest = block[:, apart], rows[:, others]
    across, complement, _ = eliminated(absorbed, rest, weights, lengths[apart])
    complement.flat[:: len(others) + 1] += ridge[others]
    scales = lengths[others]
    if centred:  # little is left of the ones, so that is formed before it is squared; and they are the first pivot
        left = 1 - absorbed @ (shares := weights @ absorbed / lengths[apart] ** 2)
        complement[-1] = complement[:, -1] = (weights * left) @ rest
        complement[-1, -1] = weights @ left**2 + ridge[apart] @ shares**2
        scales[-1] = np.sqrt(complement[-1, -1] / 2)
    inner = Factor.by_pivots(complement, scales)
    if centred and len(others) - 1 not in inner.basic:
        return None
    basic, dead = np.append(apart, others[inner.basic]), np.flatnonzero(size == 0)
    require_memory(4 * len(basic) * (len(size) - len(basic)), "A factor of X", "Drop the dependent columns.")
    links = np.vstack([across @ inner.null_space / lengths[apart, None], inner.links])
    if centred:
        links[basic.argmax()] += lean[basic] @ links - lean[others[inner.dependent]]
    parts = basic, np.append(others[inner.dependent], dead), np.pad(links, ((0, 0), (0, len(dead)))), 1.0
    factor = AbsorbedFactor(inner.triangle, *parts, lengths[apart], across[:, inner.basic], lean[basic])

    def inverse(vector: Array) -> Array:
        return size * factor.solve((size * vector)[None])[0]

    return replace(factor, rcond=min(inner.rcond, largest_row_sum(inverse, inverse, len(size)) ** -0.5))
