"""Array types and the few array helpers that every layer uses."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Members = Array | slice
"""Which members of a batch."""

EPS = float(np.finfo(np.float64).eps)
TINY = 1e-300
SMALL_MATRIX = 20_000  # entries; below this, dense products beat SciPy's overhead
CACHE_LINE = 64  # bytes
BLOCK = 2**17  # numbers in a piece of work that stays in cache between two passes over it


def of_members(values: Array, members: Members) -> Array:
    """Rows of a per-member array. An array of one row is shared by all members."""
    return values if len(values) == 1 else values[members]


def side_by_side(parts: list[Array]) -> Array:
    """Per-member arrays joined along their second axis."""
    if len(parts) < 2:
        return parts[0] if parts else np.zeros((1, 0))
    count = max(map(len, parts))
    return np.concatenate([part if len(part) == count else part.repeat(count, axis=0) for part in parts], axis=1)


def read_only(values: Array) -> Array:
    view = values.view()
    view.flags.writeable = False
    return view


def or_else(values: Array, fallback: Array | float) -> Array:
    """`values` where positive, and `fallback` elsewhere: a scale that is safe to divide by."""
    return np.where(values > 0, values, fallback)


def times(matrix: Any, vectors: Array, by_column: bool) -> Array:
    """`matrix·v` for each row `v`, as the rows of an array that is column-major if `by_column`."""
    return (matrix @ vectors.T).T if by_column else vectors @ matrix.T


def is_column_major(matrix: Array) -> bool:
    return abs(matrix.strides[0]) < abs(matrix.strides[1])


def for_kernel(values: Array) -> Array:
    """Contiguous and writable, as a copy if need be: Numba compiles anew for each other kind of array."""
    return values if values.flags.c_contiguous and values.flags.writeable else values.copy()


def aligned_empty(rows: int, length: int, dtype: Any) -> Array:
    """A matrix that begins on a cache line. A vector load that straddles two lines costs about double."""
    size = rows * length * np.dtype(dtype).itemsize
    room = np.empty(size + CACHE_LINE, np.uint8)
    return np.ndarray((rows, length), dtype, room, -room.__array_interface__["data"][0] % CACHE_LINE)


def submatrix(square: Array, indices: Array) -> Array:
    """These rows and columns, by way of a few rows at a time that stay in cache."""
    if square.size <= BLOCK // 4:
        return square.take(indices, axis=0).take(indices, axis=1)
    result, step = np.empty((len(indices), len(indices)), square.dtype), BLOCK // (4 * len(square) + 1) + 1
    for start in range(0, len(indices), step):
        rows = slice(start, start + step)
        square.take(indices[rows], axis=0).take(indices, axis=1, out=result[rows], mode="wrap")
    return result


def largest(scores: Array, count: int, least: float) -> Array:
    """The places of the `count` largest scores that are above `least`, in no order."""
    found = np.flatnonzero(scores > least)
    return found if len(found) <= count else found[np.argpartition(scores[found], -count)[-count:]]


def places_in(known: Array, wanted: Array, count: int) -> Array:
    """Where each wanted index stands among the known ones, or −1. All are below `count`."""
    places = np.full(count, -1)
    places[known] = np.arange(len(known))
    return places[wanted]
