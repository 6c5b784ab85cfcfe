"""The Gram matrix of sparse columns."""

from typing import Any

import numpy as np

from cvxreg.runtime.arrays import BLOCK, Array
from cvxreg.runtime.threads import spans

_NEARLY_DENSE = 0.15  # with more of their entries filled, columns multiply faster written out


def sparse_gram(block: Any, weights: Array, lean: Array | None = None) -> Array:
    """Of the weighted rows of `block − lean`. A block of compressed rows has its columns sorted."""
    count, width = block.shape
    lean = np.zeros(width) if lean is None else lean
    if block.nnz > _NEARLY_DENSE * count * width:
        blocks, gram = spans(count, max(16 * BLOCK // width, 1000)), np.zeros((width, width))
        block = block.tocsr() if len(blocks) > 1 else block
        for rows in blocks:
            part = (block[rows].toarray() - lean) * np.sqrt(weights[rows, None])
            gram += part.T @ part
        return gram
    from cvxreg.data.sparse_kernel import add_lower_gram

    rows, lower = block.tocsr(), np.zeros((width, width))
    unit = weights.max() or 1.0  # equal weights then add up exactly, where 1/n would err the same way each time
    add_lower_gram(rows.indptr, rows.indices, rows.data, weights / unit, np.arange(width) * width, lower.ravel())
    lower *= unit
    lower[np.diag_indices(width)] /= 2
    if lean.any():
        lower -= np.outer(block.T @ weights - weights.sum() / 2 * lean, lean)
    return lower + lower.T
