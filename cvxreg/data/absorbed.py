"""The factor of sparse columns of which many share no row, as the dummies of one category do.

Their Gram matrix is diagonal, so they are *absorbed* first, at no cost. Only the rest need a dense triangle:

    R = [diag(lengths)  across  ]
        [0              triangle]

That is for the uncentred columns, which are sparse. Centring moves the intercept alone: `Z = (Z + lean)·(I − e·lean')`.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse

from cvxreg.data.factor import Factor, triangular_solve
from cvxreg.data.norms import largest_row_sum
from cvxreg.data.sparse_gram import sparse_gram
from cvxreg.runtime.arrays import Array
from cvxreg.runtime.limits import require_memory

_LEAST_SHARE = 1 / 3  # of the columns, absorbed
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


def columns_apart(rows: Any, counts: Array) -> Array:
    """Many columns that share no row: a run of neighbours, or else those that are the rarest in each of their rows."""
    width, columns, starts = len(counts), rows.indices, rows.indptr[:-1][np.diff(rows.indptr) > 0]
    before = np.append(-1, columns[:-1]).astype(np.intp)
    before[starts] = -1
    np.maximum.at(nearest := np.full(width, -1), columns, before)
    first = np.maximum.accumulate(nearest) + 1  # of the longest run that ends at each column
    last = int((np.arange(width) - first).argmax())
    if 2 * (last - first[last]) > width:
        return np.arange(first[last], last + 1)
    keys = np.minimum.reduceat((counts.astype(np.int64) * width + np.arange(width))[columns], starts)
    rarest = np.flatnonzero(np.bincount(keys % width, minlength=width) == counts)
    return max(np.arange(first[last], last + 1), rarest, key=len)


def absorbed_factor(block: Any, weights: Array, lean: Array, size: Array, ridge: Array) -> Factor | None:
    """Of `Z'SZ + diag(ridge)`, for `block = Z + lean`, with links that are yet to be `confirmed`.

    `size` is the root of that matrix's diagonal. None where too few columns are apart.
    """
    counts = np.diff(block.indptr)
    if np.sort(counts)[: int(_LEAST_SHARE * len(size))].sum() > len(weights):
        return None
    apart = columns_apart(rows := block.tocsr(), counts)
    if len(apart) < _LEAST_SHARE * len(size) or len(size) - len(apart) > _MOST_DENSE:
        return None
    lengths = np.sqrt(weights @ block.power(2) + ridge)
    apart = apart[(size[apart] > 0) & (lengths[apart] > 0)]
    if centred := lean.any() and len(apart):  # the ones must stay basic, so the fullest of these joins the rest
        apart = np.delete(apart, np.abs(lean[apart] / lengths[apart]).argmax())
    others = np.setdiff1d(np.flatnonzero(size), apart, assume_unique=True)
    if not len(apart) or not len(others):
        return None
    require_memory(4 * len(others) ** 2, "A factor of X", "Use fewer columns, or a penalty.")
    rest, scaled = rows[:, others], (absorbed := block[:, apart]).T
    scaled.data = scaled.data * weights[scaled.indices] / lengths[apart].repeat(counts[apart])
    across = scaled @ rest
    across.sort_indices()
    complement = sparse_gram(rest, weights) - sparse_gram(across, np.ones(len(apart))) + np.diag(ridge[others])
    scales = lengths[others]
    if centred:  # little is left of the ones, so that is formed before it is squared; and they are the first pivot
        left = 1 - absorbed @ (scaled @ np.ones(len(weights)) / lengths[apart])
        complement[-1] = complement[:, -1] = np.append(((weights * left) @ rest)[:-1], weights @ left**2)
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
