"""The rows of a stack, and their weights."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from cvxreg.runtime.arrays import SMALL_MATRIX, Array
from cvxreg.runtime.caching import cached_property

Solve = Callable[[Array, Array], tuple[Array, Array]]
"""From `(f, g)` to the `(x, v)` with `top·x + A'v = f` and `v = Θ(A·x − g)`."""


class Weights(NamedTuple):
    """`top` on each column, and `Θ` on the rows: `1/softness`, or in a group `(I − bend·bend')/softness`.

    A group's rows share their softness, and its bend is no longer than 1.
    """

    top: Array
    softness: Array
    bend: Array


class Bends(NamedTuple):
    """The pattern of each group's `A'·bend`, as compressed rows, and the place in it of each entry of `A`."""

    starts: Array
    columns: Array
    places: Array


class Stack:
    """The rows of `A`: first the `dense` ones, then the `compressed` ones, whose columns are sorted.

    The first `of_data` rows are the data's. The last `len(group)` rows are in these groups.
    """

    def __init__(self, dense: Array, compressed: Any, of_data: int, group: Array) -> None:
        self.dense, self.compressed, self.of_data, self.group = dense, compressed, of_data, group
        self.count, self.width = len(dense) + compressed.shape[0], compressed.shape[1]
        self.groups, self.grouped = int(group.max(initial=-1)) + 1, slice(self.count - len(group), None)
        self.lengths = np.diff(compressed.indptr)

    @cached_property
    def _parts(self) -> list[tuple[slice, Any, Any]]:
        if self.compressed.shape[0] * self.width < SMALL_MATRIX and self.dense.size < 5 * SMALL_MATRIX:
            parts = [(slice(None), np.vstack([self.dense, self.compressed.toarray()]))]
        else:
            parts = [(slice(len(self.dense), None), self.compressed)]
            parts[:0] = [(slice(len(self.dense)), self.dense)] if len(self.dense) else []
        return [(rows, matrix, matrix.T) for rows, matrix in parts]

    def times(self, x: Array) -> Array:
        products = [matrix @ x for _, matrix, _ in self._parts]
        return np.concatenate(products) if len(products) > 1 else products[0]

    def adjoint(self, v: Array) -> Array:
        first, *rest = [transposed @ v[rows] for rows, _, transposed in self._parts]
        return sum(rest, first)

    @cached_property
    def of_groups(self) -> Any:
        """Their rows."""
        _, matrix, _ = self._parts[-1]
        return matrix[matrix.shape[0] - len(self.group) :]

    def by_group(self, values: Array) -> Array:
        """The sums of one value for each grouped row."""
        return np.bincount(self.group, values, self.groups)

    def weighed(self, weights: Weights, z: Array) -> Array:
        """`Θ·z`."""
        v = z / weights.softness
        if self.groups:
            v[self.grouped] -= weights.bend * self.by_group(weights.bend * v[self.grouped])[self.group]
        return v

    @cached_property
    def bends(self) -> Bends:
        rows = self.compressed
        first = len(self.lengths) - len(self.group)
        keys = self.group.repeat(self.lengths[first:]) * self.width + rows.indices[rows.indptr[first] :]
        keys, places = np.unique(keys, return_inverse=True)
        starts = np.searchsorted(keys, np.arange(self.groups + 1) * self.width)
        return Bends(starts.astype(rows.indptr.dtype), (keys % self.width).astype(rows.indices.dtype), places)

    def bent(self, weights: Weights) -> tuple[Array, Array]:
        """The values that go with `bends`, and each group's weight."""
        rows, first, weight = self.compressed, len(self.lengths) - len(self.group), np.empty(self.groups)
        values = weights.bend.repeat(self.lengths[first:]) * rows.data[rows.indptr[first] :]
        weight[self.group] = 1 / weights.softness[self.grouped]
        return np.bincount(self.bends.places, values, len(self.bends.columns)), weight
