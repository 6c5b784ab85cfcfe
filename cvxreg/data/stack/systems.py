"""Ways to solve with a stack: a dense factor of its columns, of those that are not apart, or of its long rows."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import sparse
from scipy.linalg import lapack

from cvxreg.data.apart import columns_apart, complement_of, could_be_apart, reaching_across
from cvxreg.data.squares import shifted_cholesky, square
from cvxreg.data.stack.envelope import Envelope
from cvxreg.data.stack.rows import Solve, Stack, Weights
from cvxreg.runtime.arrays import BLOCK, Array
from cvxreg.runtime.caching import cached_property
from cvxreg.runtime.threads import shared_out, spans

_LONG = 30  # entries, from which a row that also fills an eighth of its width is treated as dense
_PER_PRODUCT = 1 / 20  # nanoseconds for each multiplication in BLAS 3


def _long(stack: Stack) -> Array:
    """Which of the compressed rows are best written out."""
    return stack.lengths > max(_LONG, stack.width / 8)


def _by_normal_equations(stack: Stack, weights: Weights, inverse: Callable[[Array], Array]) -> Solve:
    def solve(first: Array, second: Array) -> tuple[Array, Array]:
        x = inverse(first + stack.adjoint(stack.weighed(weights, second)))
        return x, stack.weighed(weights, stack.times(x) - second)

    return solve


class ByColumns:
    """`cost` is that of `factored`, in nanoseconds. Unless the data `varies`, its rows keep their weights."""

    def __init__(self, stack: Stack, varies: bool) -> None:
        self._stack, self._long = stack, _long(stack)
        self._known: tuple[Array, Array] | None = None  # the dense rows' softness, and their Gram matrix
        short = stack.lengths[~self._long].astype(float)
        dense = len(stack.dense) * (1.0 if varies else 0.1) + np.count_nonzero(self._long)
        self.cost = stack.width**2 * (3 + _PER_PRODUCT * (dense / 2 + stack.width / 4)) + short @ short / 2
        self.numbers = 4 * stack.width**2

    @cached_property
    def _long_rows(self) -> Array:
        return self._stack.compressed[np.flatnonzero(self._long)].toarray()

    def factored(self, weights: Weights) -> Solve:
        from cvxreg.data.sparse_kernel import add_lower_gram

        stack, rows, width = self._stack, self._stack.compressed, self._stack.width
        of_dense, row_weights = weights.softness[: len(stack.dense)], 1 / weights.softness[len(stack.dense) :]
        if len(of_dense) and (self._known is None or not np.array_equal(self._known[0], of_dense)):
            self._known = of_dense, square(stack.dense, of_dense**-0.5)
        gram = np.zeros((width, width)) if self._known is None else self._known[1].copy()
        if self._long.any():
            gram += square(self._long_rows, np.sqrt(row_weights[self._long]))
            row_weights[self._long] = 0
        target = np.arange(width) * width, gram.ravel()
        add_lower_gram(rows.indptr, rows.indices, rows.data, row_weights, *target)
        if stack.groups:
            values, weight = stack.bent(weights)
            add_lower_gram(*stack.bends[:2], values, -weight, *target)
        gram.ravel()[:: width + 1] += weights.top
        factor = shifted_cholesky(gram)
        return _by_normal_equations(stack, weights, lambda right: lapack.dpotrs(factor, right)[0])


class ByAbsorbing:
    """For compressed rows alone, in no groups; see `apart`."""

    def __init__(self, stack: Stack, apart: Array) -> None:
        rows = stack.compressed
        self._stack, self._apart, self._others = stack, apart, np.delete(np.arange(stack.width), apart)
        self._absorbed, self._rest = rows[:, apart].tocsc(), rows[:, self._others]
        self._squares, width = self._absorbed.power(2).T, len(self._others)
        lengths = np.diff(self._rest.indptr).astype(float)
        across = np.minimum(lengths @ self._absorbed.astype(bool), width)
        products = min(across @ across, len(apart) * width**2 / 30) + lengths @ lengths
        self.cost = 5e5 + 10 * rows.nnz + products / 2 + width**2 * (8 + _PER_PRODUCT * width / 4)
        self.numbers = 5 * width**2

    def factored(self, weights: Weights) -> Solve:
        apart, others, row_weights = self._apart, self._others, 1 / weights.softness
        lengths = np.sqrt(self._squares @ row_weights + weights.top[apart])
        across = reaching_across(self._absorbed, self._rest, row_weights, lengths)
        complement, diagonal = complement_of(self._rest, row_weights, across)
        complement.flat[:: len(others) + 1] += weights.top[others]
        factor, turned = shifted_cholesky(complement, diagonal + weights.top[others]), across.T

        def inverse(right: Array) -> Array:
            x, halved = np.empty(len(right)), right[apart] / lengths
            x[others] = lapack.dpotrs(factor, right[others] - turned @ halved)[0]
            x[apart] = (halved - across @ x[others]) / lengths
            return x

        return _by_normal_equations(self._stack, weights, inverse)


class ByLongRows:
    """The short rows have a sparse factor. The dense and the `long` ones enter by their Schur complement."""

    def __init__(self, stack: Stack, long: Array) -> None:
        long = long & (np.arange(len(long)) < len(long) - len(stack.group))
        self._stack, self._envelope, self._long = stack, Envelope(stack, ~long), np.flatnonzero(long)
        self._outer = np.append(np.arange(len(stack.dense)), len(stack.dense) + self._long)
        count, entries, on_long = len(self._outer), self._envelope.entries, stack.lengths[long].sum()
        self._is_sparse = not len(stack.dense) and on_long < count * stack.width / 20
        products = 0.3 * on_long if self._is_sparse else _PER_PRODUCT * count * stack.width / 2
        per_row = products + self._envelope.size + entries * (1 + self._is_sparse) / 5
        self.cost = 1e5 + self._envelope.cost + count * per_row + count**2 * (3 + _PER_PRODUCT * count / 4)
        self.numbers = entries + 3 * count * (count + (0 if self._is_sparse else self._envelope.size))

    @cached_property
    def _columns(self) -> Any:
        """The long rows transposed, in the envelope's order."""
        stack, envelope = self._stack, self._envelope
        place, rows = envelope.place[: stack.width], stack.compressed[self._long] if len(self._long) else None
        if self._is_sparse:
            assert rows is not None
            return sparse.csc_array((rows.data, place[rows.indices], rows.indptr), (envelope.size, len(self._long)))
        columns = np.zeros((envelope.size, len(self._outer)))
        columns[place] = stack.dense.T if rows is None else np.vstack([stack.dense, rows.toarray()]).T
        return columns

    @cached_property
    def _rows(self) -> Any:
        return self._columns.T

    @cached_property
    def _pieces(self) -> list[Any]:
        """Of sparse `_columns`, each small enough to be written out."""
        return [self._columns[:, part] for part in spans(len(self._long), max(BLOCK // self._envelope.size, 32))]

    def _complement(self, inner: tuple[Array, Array, Array]) -> Array:
        from cvxreg.data.stack.kernels import solve_many

        if not self._is_sparse:
            solve_many(*inner, halved := self._columns.copy(), False)
            return square(halved)

        def work(piece: Any) -> Array:
            solve_many(*inner, solved := piece.toarray("C"), True)
            return self._rows @ solved

        return np.hstack(shared_out(work, self._pieces))

    def factored(self, weights: Weights) -> Solve:
        from cvxreg.data.stack import kernels

        stack, outer, envelope = self._stack, self._outer, self._envelope
        inner, place = envelope.factored(weights), envelope.place[: stack.width]
        if len(outer):
            complement = self._complement(inner)
            complement.ravel()[:: len(outer) + 1] += weights.softness[outer]
            factor = shifted_cholesky(complement)

        def solve(first: Array, second: Array) -> tuple[Array, Array]:
            pushes, x = stack.weighed(weights, second), np.zeros(envelope.size)
            pushes[outer] = 0
            x[place], long = first + stack.adjoint(pushes), np.zeros(0)
            if len(outer):
                kernels.solve(*inner, alone := x.copy())
                long = lapack.dpotrs(factor, self._rows @ alone - second[outer])[0]
                x -= self._columns @ long
            kernels.solve(*inner, x)
            v = stack.weighed(weights, stack.times(x := x[place]) - second)
            v[outer] = long
            return x, v

        return solve


def cheapest(stack: Stack, varies: bool) -> ByColumns | ByAbsorbing | ByLongRows:
    ways: list[ByColumns | ByAbsorbing | ByLongRows] = [ByColumns(stack, varies)]
    if ways[0].cost > 3e6 and not (len(stack.dense) or stack.groups):
        counts = np.bincount((rows := stack.compressed).indices, minlength=stack.width)
        if could_be_apart(counts, stack.count) and 0 < len(apart := columns_apart(rows, counts)) < stack.width:
            ways.append(ByAbsorbing(stack, apart))
    if ways[-1].cost > 2e5 and len(stack.dense) < stack.width:
        ways.append(ByLongRows(stack, _long(stack)))
        if len(stack.dense) < stack.of_data < stack.width:
            ways.append(ByLongRows(stack, _long(stack) | (np.arange(len(stack.lengths)) < stack.of_data)))
    return min(ways, key=lambda way: way.cost)
