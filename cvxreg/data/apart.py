"""Sparse columns that share no row, as the dummies of one category do.

Their Gram matrix is diagonal, so they can be eliminated, or *absorbed*, at no cost. Only the rest need a dense factor:

    R = [diag(lengths)  across                  ]
        [0              a root of the complement]
"""

from __future__ import annotations

from typing import Any

import numpy as np

from cvxreg.data.sparse_gram import sparse_gram
from cvxreg.runtime.arrays import Array

_LEAST_SHARE = 1 / 3  # of the columns


def could_be_apart(counts: Array, height: int) -> bool:
    """Whether enough columns have so few entries between them."""
    return bool(np.sort(counts)[: int(_LEAST_SHARE * len(counts))].sum() <= height)


def columns_apart(rows: Any, counts: Array) -> Array:
    """A run of neighbours, or else those that are the rarest in each of their rows. Empty unless they are many.

    The compressed `rows` have their columns sorted, and `counts` is each column's number of entries.
    """
    width, columns, starts = len(counts), rows.indices, rows.indptr[:-1][np.diff(rows.indptr) > 0]
    before = np.append(-1, columns)[:-1]
    before[starts] = -1
    np.maximum.at(nearest := np.full(width, -1), columns, before)
    first = np.maximum.accumulate(nearest) + 1  # of the longest run that ends at each column
    last = int((np.arange(width) - first).argmax())
    found = np.arange(first[last], last + 1)
    if 2 * len(found) <= width:
        keys = np.minimum.reduceat((counts.astype(np.int64) * width + np.arange(width))[columns], starts)
        found = max(found, np.flatnonzero(np.bincount(keys % width, minlength=width) == counts), key=len)
    return found if len(found) >= _LEAST_SHARE * width else found[:0]


def reaching_across(apart: Any, rest: Any, weights: Array, lengths: Array) -> Any:
    """`apart` is compressed by columns, and `rest` and the result by rows."""
    scaled = apart.T
    scaled.data = scaled.data * weights[scaled.indices] / lengths.repeat(np.diff(scaled.indptr))
    across = scaled @ rest
    across.sort_indices()
    return across


def complement_of(rest: Any, weights: Array, across: Any) -> tuple[Array, Array]:
    """And its diagonal before the elimination."""
    gram = sparse_gram(rest, weights)
    diagonal = gram.diagonal().copy()
    gram -= sparse_gram(across, np.ones(across.shape[0]))
    return gram, diagonal
