"""Products with the columns, in the precision that the image has."""

import numpy as np

from cvxreg.engines.descent.kernel.layout import EDGE, LEAN, MASS, MEAN, PLACE, PULL, PUSH, STIFFNESS, Matrix
from cvxreg.runtime.arrays import Array
from cvxreg.runtime.jit import inlined, prefetch, vector_kernel

_FETCHED = 4096  # entries; two such blocks fit in the first-level cache


@inlined
def dot(matrix: Matrix, table: Array, j: int, image: Array) -> float:
    """The curvature's part in the gradient on column j."""
    starts, rows, values, is_gram = matrix
    if is_gram:
        return table[PULL, j] * image[j]
    total, centring, first, height = image.dtype.type(0), 0.0, np.uint64(starts[j]), len(image) - 2
    if len(rows):
        for entry in range(first, np.uint64(starts[j + 1])):
            total += values[entry] * image[rows[entry]]
        centring = (
            table[LEAN, j] * (image[height] * table[MASS, j] - image[height + 1]) - image[height] * table[MEAN, j]
        )
    else:
        for i in range(np.uint64(height)):
            total += values[first + i] * image[i]
    return table[PULL, j] * (total + centring)


@inlined
def add(matrix: Matrix, table: Array, j: int, step: float, image: Array) -> None:
    starts, rows, values, _ = matrix
    factor, height = image.dtype.type(step * table[PUSH, j]), len(image) - 2
    if len(rows):
        for entry in range(np.uint64(starts[j]), np.uint64(starts[j + 1])):
            image[rows[entry]] += factor * values[entry]
        image[height] += factor * table[LEAN, j]
        image[height + 1] += factor * table[MEAN, j]
    else:
        first = np.uint64(starts[j])
        for i in range(np.uint64(height)):
            image[i] += factor * values[first + i]


@inlined
def dot_block(matrix: Matrix, table: Array, first: int, size: int, image: Array, out: Array) -> None:
    """`dot` on consecutive columns. Dense ones go four at a time, which shares the reads of the image."""
    (starts, rows, values, is_gram), height = matrix, len(image) - 2
    fours = 0 if is_gram or len(rows) else size - size % 4
    for k in range(0, fours, 4):
        j = first + k
        a, b, c, d = values[starts[j] :], values[starts[j + 1] :], values[starts[j + 2] :], values[starts[j + 3] :]
        sa = sb = sc = sd = image.dtype.type(0)
        for i in range(height):
            sa, sb, sc, sd = sa + a[i] * image[i], sb + b[i] * image[i], sc + c[i] * image[i], sd + d[i] * image[i]
        out[k], out[k + 1] = table[PULL, j] * sa, table[PULL, j + 1] * sb
        out[k + 2], out[k + 3] = table[PULL, j + 2] * sc, table[PULL, j + 3] * sd
    for k in range(fours, size):
        out[k] = dot(matrix, table, first + k, image)


@inlined
def fetch_block(matrix: Matrix, first: int, size: int, height: int) -> None:
    """Start reading short dense columns, so that they arrive during the arithmetic of the block before."""
    starts, rows, values, is_gram = matrix
    for j in range(first, first if is_gram or len(rows) or size * height > _FETCHED else first + size):
        for i in range(0, height, 16):
            prefetch(values, starts[j] + i)


@inlined
def move_block(matrix: Matrix, table: Array, first: int, size: int, to: Array, x: Array, image: Array) -> None:
    """Set consecutive coefficients, and their image with them."""
    (starts, rows, values, _), number, push = matrix, image.dtype.type, table[PUSH]
    height, fours = len(image) - 2, 0 if len(rows) else size - size % 4
    for k in range(0, fours, 4):
        j = first + k
        a, b, c, d = values[starts[j] :], values[starts[j + 1] :], values[starts[j + 2] :], values[starts[j + 3] :]
        fa, fb = number((to[k] - x[j]) * push[j]), number((to[k + 1] - x[j + 1]) * push[j + 1])
        fc, fd = number((to[k + 2] - x[j + 2]) * push[j + 2]), number((to[k + 3] - x[j + 3]) * push[j + 3])
        for i in range(height if fa != 0 or fb != 0 or fc != 0 or fd != 0 else 0):
            image[i] += (fa * a[i] + fb * b[i]) + (fc * c[i] + fd * d[i])
    for k in range(size):
        if k >= fours and to[k] != x[first + k]:
            add(matrix, table, first + k, to[k] - x[first + k], image)
        x[first + k] = to[k]


@vector_kernel
def block_grams(matrix: Matrix, table: Array, lengths: Array, blocks: Array, image: Array, grams: Array) -> None:
    """Each block's Gram matrix, at its PLACE. `image` comes and goes as zeros, exactly, since PUSH and PULL are 1.

    STIFFNESS gets a diagonal above it, by Gershgorin's bound on the columns scaled to unit length.
    """
    for b in range(blocks.shape[1] - 1):
        first, size, gram = blocks[EDGE, b], blocks[EDGE, b + 1] - blocks[EDGE, b], grams[blocks[PLACE, b] :]
        for i in range(size):
            add(matrix, table, first + i, 1.0, image)
            for other in range(i + 1):
                entry = dot(matrix, table, first + other, image) * lengths[first + i] * lengths[first + other]
                gram[i * size + other] = gram[other * size + i] = entry
            add(matrix, table, first + i, -1.0, image)
        for i in range(size):
            total = 1e-200
            for other in range(size):
                if gram[i * (size + 1)] > 0 and gram[other * (size + 1)] > 0:
                    total += abs(gram[i * size + other]) * np.sqrt(gram[i * (size + 1)] / gram[other * (size + 1)])
            table[STIFFNESS, first + i] = total
