"""A dense matrix of any dtype and layout. It is read in blocks of rows and never copied whole."""

from __future__ import annotations

import numpy as np

from cvxreg.data.design import Setup
from cvxreg.data.inputs import Rows
from cvxreg.data.stored import BLOCK, Stored
from cvxreg.runtime.arrays import Array
from cvxreg.runtime.caching import cached_property
from cvxreg.runtime.threads import spans

_EAGER_GRAM = 256  # up to this many columns, the Gram matrix of tall data comes from the first pass
_SAMPLE = 32
_CLOSE = 16  # a mean² within this many variances costs about one digit if taken out after multiplying


class Dense(Stored):
    def __init__(self, rows: Rows, setup: Setup, *, gram: bool | Array = False) -> None:
        """`gram` asks for the Gram matrix from the first pass, or gives it, if a summary of these rows has it."""
        super().__init__(rows, setup)
        self._values = values = self.table.values
        self._small = values.size <= BLOCK
        self._direct = values.dtype == np.float64 and values.itemsize in values.strides and min(values.strides) > 0
        self._gram = gram if isinstance(gram, np.ndarray) else None
        self._survey(self._gram is None and (bool(gram) or self.p <= min(_EAGER_GRAM, self.n)))
        if self._small:
            self._values = (
                np.subtract(values, self.shift, dtype=np.float64)
                if setup.centred
                else values.astype(np.float64, copy=False)
            )
            self._direct, self._subtract = True, None
        elif not setup.centred or (self.mean**2 <= _CLOSE * self.sd**2).all():
            self._subtract, self._rest = None, self.mean if setup.centred else None
        else:
            self._subtract = self.mean

    def _rough_centre(self) -> Array | None:
        """From a few rows: a point near the mean, exact for constant columns. None if 0 will do."""
        if self._small:
            return self._values[0 if self.weights is None else self.weights.argmax()].astype(np.float64)
        counted = np.arange(self.n) if self.weights is None else np.flatnonzero(self.weights)
        sample = self._values[counted[:: max(len(counted) // _SAMPLE, 1)]].astype(np.float64, copy=False)
        first = sample[0].copy()
        sample -= first
        offset = sample.mean(axis=0)
        square = np.einsum("ij,ij->j", sample, sample) / len(sample)
        return None if ((first + offset) ** 2 <= _CLOSE / 2 * (square - offset**2)).all() else first + offset

    def _survey(self, with_gram: bool) -> None:
        """One pass for the means, the variances, `pull` and perhaps the Gram matrix."""
        probes = np.ones((2, self.n))
        probes[1] = self.response[0]
        probes = self.weigh(probes)

        @np.errstate(over="ignore", invalid="ignore")  # bad values are reported by name, from the sums
        def work(rows: slice) -> tuple[Array, Array]:
            block = self._block(rows)
            linear = probes[:, rows] @ block
            if self.weights is not None:
                block = block * np.sqrt(self.weights[rows, None])
            return linear, block.T @ block if with_gram else np.einsum("ij,ij->j", block, block)

        with np.errstate(over="ignore", invalid="ignore"):
            self._subtract = self._rough_centre()
            for _ in range(2):  # again only if the rough centre proves far from the mean
                centre = 0.0 if self._subtract is None else self._subtract
                (offset, cross), squares = self._total(work, self._row_blocks(with_gram))
                if self.weights is None:
                    squares /= self.n
                variance = (squares.diagonal() if with_gram else squares) - offset**2
                self._subtract = mean = centre + offset
                if not (offset**2 > 2 * _CLOSE * variance).any():
                    break
            self._set_statistics(
                mean, variance, lambda columns: (self.row_weights > 0) @ (self._values[:, columns] != 0)
            )
        # Z's columns are the surveyed ones plus `move`, so their moments follow without another pass.
        move, response_mean = centre - self.shift, probes[1].sum()
        if len(self.response) == 1:
            self.pull = self._with_intercept(cross + move * response_mean, response_mean)[None]
            self.pull[:, self._flat] = 0
        if with_gram:
            means = offset + move
            gram = self._gram = np.ones((self.m, self.m))
            gram[: self.p, : self.p] = squares - offset[:, None] * offset + means[:, None] * means
            if self.setup.intercept:
                gram[-1, :-1] = gram[:-1, -1] = means
            if self._flat.size:
                gram[self._flat] = gram[:, self._flat] = 0

    def _block(self, rows: slice) -> Array:
        block = self._values[rows]
        if self._subtract is not None:
            return np.subtract(block, self._subtract, dtype=np.float64)
        return block if self._direct else block.astype(np.float64)

    def _row_blocks(self, for_gram: bool = False) -> list[slice]:
        # Column-major rows are read in runs of one column, which must be long enough to stream.
        by_column = self._values.strides[0] < self._values.strides[1]
        return spans(self.n, max(BLOCK // self.p, 2 * self.p if for_gram else 1, 256 if by_column or for_gram else 16))

    def _spans(self, points: int = 1) -> list[slice]:
        in_place = self._direct and self._subtract is None
        if self._small or (in_place and self.n <= self.p):
            return [slice(None)]
        return self._row_blocks() if points == 1 else spans(self.n, max(BLOCK // max(self.p, points), 256))

    @cached_property
    def swept_size(self) -> Array:
        return self.size if self._rest is None else self.magnitude

    def _written_out(self, columns: Array | None, rows: Array | slice) -> Array:
        values, shift = self._values, self.shift
        block = (
            values.take(rows, axis=0) if isinstance(rows, np.ndarray) and values.flags.c_contiguous else values[rows]
        )
        stored = block.shape[1]
        if columns is not None:
            inside = np.minimum(columns, stored - 1)
            block = block.take(inside, axis=1) if block.flags.c_contiguous else block[:, inside]
            shift = shift if self._small else shift[inside]
        result = np.empty(
            (len(block), self.m if columns is None else len(columns)), order="F" if block.flags.f_contiguous else "C"
        )
        np.subtract(block, 0.0 if self._small else shift, out=result[:, : block.shape[1]], dtype=np.float64)
        if self._ones:
            result[:, -1 if columns is None else columns == stored] = 1
        if self._flat.size:
            result[:, self._flat if columns is None else self.size[columns] == 0] = 0
        return result

    def matrix(self, rows: Array | slice = slice(None)) -> Array:
        return self._written_out(None, rows)

    def weighted(self, columns: Array | None, rows: Array | slice = slice(None)) -> Array:
        block = self._written_out(columns, rows)
        block *= self.n**-0.5 if self.weights is None else np.sqrt(self.weights[rows, None])
        return block

    def transposed(self, columns: Array) -> Array:
        """`weighted(columns).T` with each column contiguous, turned over in pieces that stay in cache."""
        result = np.empty((len(columns), self.n))

        def work(rows: slice) -> tuple[()]:
            result[:, rows] = self.weighted(columns, rows).T
            return ()

        self._total(work, spans(self.n, max(BLOCK // max(len(columns), 1), 64)))
        return result

    def _gram_of(self, columns: Array | None) -> Array:
        counted = None if self.weights is None else np.flatnonzero(self.weights)
        counted = None if counted is None or not 0 < len(counted) < 0.7 * self.n else counted

        def work(rows: slice) -> tuple[Array]:
            block = self.weighted(columns, rows if counted is None else counted[rows])
            return (block.T @ block,)

        width = self.m if columns is None else max(len(columns), 1)
        length = max(BLOCK // (width if counted is None else self.m), 2 * width, 256)
        return self._total(work, spans(self.n if counted is None else len(counted), length))[0]
