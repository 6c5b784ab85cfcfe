"""Squared loss for many targets on few columns, where reading the targets costs as much as multiplying them.

So each tile of the targets is read once, and stays in cache for both of its products.
"""

from __future__ import annotations

import numpy as np

from cvxreg.data.block import Block
from cvxreg.data.design import Design, Sweep
from cvxreg.data.kernels import _entry
from cvxreg.runtime.arrays import BLOCK, Array, aligned_empty
from cvxreg.runtime.jit import blas, prefetch, vector_kernel
from cvxreg.runtime.threads import even_spans, summed

_gemm = blas("dgemm")
_PLAIN, _TURNED = map(np.uint8, b"NT")
_TILE = 64, 128  # lines, and entries of each


@vector_kernel
def sweep_tiles(
    memory: Array,
    lead: int,
    down: Array,
    along: Array,
    by_target: bool,
    left: Array,
    right: Array,
    weights: Array,
    weighted: Array,
    tile: Array,
    products: Array,
    squares: Array,
) -> None:
    """The lines are as in `kernels`, and `left·right` is laid out like them. For their difference `r`, it adds
    `Σ weights·r²` to `squares`, and `weighted'·r` to `products`, whose rows are targets if the lines are.

    BLAS sees each matrix as its transpose.
    """
    (most_lines, most_entries), depth, m = tile.shape, len(right), weighted.shape[1]
    for j in range(0, len(along), most_entries):
        width = min(most_entries, len(along) - j)
        for i in range(0, len(down), most_lines):
            height = min(most_lines, len(down) - i)
            for k in range(height):
                for ahead in range(0, width, 8):
                    prefetch(memory, (i + k + 8) * lead + j + ahead)
                source, line, centre, centres = memory[(i + k) * lead + j :], tile[k], down[i + k], along[j:]
                for e in range(width):
                    line[e] = _entry(source, e, centre, centres)
            if depth:
                factors = right[0, j:], len(along), left[i], depth
                _gemm((_PLAIN, _PLAIN, width, height, depth, -1.0, *factors, 1.0, tile, most_entries))
            for k in range(height):
                line, total, of_entries = tile[k], 0.0, weights[j:] if by_target else squares[j:]
                if by_target:
                    for e in range(width):
                        total += of_entries[e] * line[e] * line[e]
                    squares[i + k] += total
                else:
                    weight = weights[i + k]
                    for e in range(width):
                        of_entries[e] += weight * line[e] * line[e]
            if by_target:
                _gemm((_PLAIN, _PLAIN, m, height, width, 1.0, weighted[j], m, tile, most_entries, 1.0, products[i], m))
            else:
                factors = tile, most_entries, weighted[i], m
                _gemm((_PLAIN, _TURNED, width, m, height, 1.0, *factors, 1.0, products[0, j:], len(along)))


def _sums(data: Design, centres: Array, points: Array) -> tuple[Array, ...]:
    """`Z'S·r` and `‖r‖²_S` for `r = target − centre − Z·point`, and `Z'S·1`. Points may have no entries."""
    count, all_weights = len(centres), data.row_weights

    def work(rows: slice) -> tuple[Array, ...]:
        targets, columns, weights = Block(data.targets[:, rows].T, centres), data.matrix(rows), all_weights[rows]
        fitting, by_target = columns[:, : points.shape[1]], targets.by_column
        left, right = (np.array(f, order="C") for f in ((points, fitting.T) if by_target else (fitting, points.T)))
        weighted = np.multiply(columns, weights[:, None], order="C")
        products, squares = np.zeros((count, data.m), order="C" if by_target else "F"), np.zeros(count)
        sums = products if by_target else products.T, squares
        sweep_tiles(*targets.lines, by_target, left, right, weights, weighted, aligned_empty(*_TILE, np.float64), *sums)
        return products, squares, weighted.sum(axis=0)

    products, squares, means = summed(work, even_spans(data.n, min(BLOCK // data.m, 4096)))
    return np.ascontiguousarray(products), squares, means


def survey(data: Design) -> tuple[Array, Array, Array]:
    """Each target's level, its mean square about that, and its `pull`."""
    first = np.zeros(len(data.targets))
    if data.setup.centred:  # one of the values, and so within √n deviations of their mean
        first += data.targets[:, 0 if data.weights is None else data.weights.argmax()]
    products, squares, means = _sums(data, first, np.zeros((len(first), 0)))
    if not data.setup.centred:
        return first, squares, products
    offset = (first + products[:, -1]) - first
    return first + offset, np.maximum(squares - offset**2, 0), products - offset[:, None] * means


def sweep(data: Design, points: Array) -> Sweep:
    products, squares, _ = _sums(data, data.level, points)
    return Sweep(squares / 2, np.negative(products, out=products), np.sqrt(squares))
