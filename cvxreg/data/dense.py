"""A dense matrix of any dtype and layout. A large one is read in blocks of rows, where it lies."""

from __future__ import annotations

import copy
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from cvxreg.data.design import Setup, Sweep
from cvxreg.data.inputs import Rows
from cvxreg.data.rough_gram import ERROR, RoughGram, exceeds
from cvxreg.data.stored import Stored
from cvxreg.data.turned_columns import TurnedColumns
from cvxreg.language.loss import Loss
from cvxreg.runtime.arrays import BLOCK, Array, is_column_major, places_in
from cvxreg.runtime.caching import cached_property
from cvxreg.runtime.threads import even_spans, shared_out, spans, summed

if TYPE_CHECKING:
    from cvxreg.data.block import Block

EAGER_GRAM = 256  # up to this many columns, the Gram matrix of tall data comes from the first pass
_PROBES = 32
_SAMPLED, _RUN = 40, 32  # rows for each column in `sample`, and their number in each run
_FEW = 64  # columns whose Gram matrix costs less than a second look at them, however few the rows
_LARGEST_COPY = 2**27  # numbers
_ONE_THREAD = 3 * 2**19  # numbers that one thread reads sooner than two can share them
_MOST_SUMMED = 2**15  # rows that are added up one after another, which bounds the rounding
_MANY_TARGETS, _MOST_TILED = 16, 128  # the least targets and the most columns for `many_targets`
_CLOSE = 16  # a mean² within this many variances costs about one digit if taken out after multiplying


class Dense(Stored):
    _tiled = False
    _rough: RoughGram | None = None
    _turned = TurnedColumns(np.zeros(0, np.intp), np.zeros((0, 0)))
    _independent = np.zeros(0, np.intp)  # the last columns that were shown to be so

    def __init__(self, rows: Rows, setup: Setup, *, gram: bool | Array = False, eager: int = EAGER_GRAM) -> None:
        """`gram` asks for the Gram matrix from the first pass, or gives it, if a summary of these rows has it.

        Otherwise that pass forms it for up to `eager` columns, or up to EAGER_GRAM where it is cheap. With an `eager`
        of 0 it never does.
        """
        super().__init__(rows, setup)
        self._values = values = self.table.values
        self._small = values.size <= BLOCK
        if isinstance(gram, np.ndarray):
            self._gram = gram
        if eager and self.n * self.p**2 <= 1e9:
            eager = EAGER_GRAM
        with self.blas_threads():
            self._survey(self._gram is None and (gram is True or self.p <= min(eager, max(self.n, _FEW))))
        if self._small:
            self._values = (
                np.subtract(values, self.shift, dtype=np.float64)
                if setup.centred
                else values.astype(np.float64, copy=False)
            )
            self._subtract = None
        elif not setup.centred or (self.mean**2 <= _CLOSE * self.sd**2).all():
            self._subtract, self._rest = None, self.mean if setup.centred else None
        else:
            self._subtract = self.mean

    def with_targets(self, targets: Array) -> Self:
        other = copy.copy(self)
        many = len(targets) >= _MANY_TARGETS and targets.size > BLOCK and min(targets.strides) > 0
        other._tiled = many and self.m <= _MOST_TILED and self.setup.loss.quadratic
        return Stored.with_targets(other, targets)

    def _survey_targets(self) -> Array:
        if not self._tiled:
            return super()._survey_targets()
        from cvxreg.data import many_targets

        self.level, squares, self.pull = many_targets.survey(self)
        return squares

    def sweep(self, points: Array, *, slopes: Array | None = None, loss: Loss | None = None) -> Sweep:
        if not (self._tiled and len(points) == len(self.level) and slopes is None and loss is None):
            return super().sweep(points, slopes=slopes, loss=loss)
        from cvxreg.data import many_targets

        return many_targets.sweep(self, points)

    def _rough_centre(self) -> Array | None:
        """From a few rows: a point near the mean, exact for constant columns. None if 0 will do."""
        if self._small:
            return self._values[0 if self.weights is None else self.weights.argmax()].astype(np.float64)
        counted = np.arange(self.n) if self.weights is None else np.flatnonzero(self.weights)
        sample = self._values[counted[:: max(len(counted) // _PROBES, 1)]].astype(np.float64, copy=False)
        first = sample[0].copy()
        sample -= first
        offset = sample.mean(axis=0)
        square = np.einsum("ij,ij->j", sample, sample) / len(sample)
        return None if ((first + offset) ** 2 <= _CLOSE / 2 * (square - offset**2)).all() else first + offset

    def _moments(self, with_gram: bool, rows: slice) -> tuple[Array, ...]:
        """These rows' share of `Σ s·x`, `Σ s·x·y`, and `Σ s·x²` or the Gram matrix."""
        weights, response = self._weights_of(rows), self.response[0, rows]
        if self._small:
            block = np.subtract(self._values, 0.0 if self._subtract is None else self._subtract, dtype=np.float64)
            linear = np.array([weights, weights * response]) @ block
            block *= np.sqrt(weights)[:, None]
            return (*linear, block.T @ block if with_gram else np.einsum("ij,ij->j", block, block))
        view = self._view(rows, self._subtract)
        offset, cross, squares = view.sums(weights, response)
        if not with_gram:
            return offset, cross, squares
        if view.as_it_is is not None and self.weights is None:
            squares = view.as_it_is.T @ view.as_it_is
            return offset, cross, np.multiply(squares, 1 / self.n, out=squares)
        return offset, cross, *_square(view.written_out(None, np.sqrt(weights), np.ones(self.p), np.float64))

    def _survey(self, with_gram: bool) -> None:
        """One pass for the means, the variances, `pull` and perhaps the Gram matrix."""
        with np.errstate(over="ignore", invalid="ignore"):  # bad values are reported by name, from the sums
            self._subtract = self._rough_centre()
            for _ in range(2):  # again only if the rough centre proves far from the mean
                centre = 0.0 if self._subtract is None else self._subtract
                blocks = self._gram_spans(self.n, self.p) if with_gram else self._row_spans()
                offset, cross, squares = summed(partial(self._moments, with_gram), blocks)
                variance = (squares.diagonal() if with_gram else squares) - offset**2
                self._subtract = mean = centre + offset
                if not (offset**2 > 2 * _CLOSE * variance).any():
                    break
            self._set_statistics(
                mean, variance, lambda columns: (self.row_weights > 0) @ (self._values[:, columns] != 0)
            )
        # Z's columns are the surveyed ones plus `move`, so their moments follow without another pass.
        move, response_mean = centre - self.shift, float(self.average(self.response[0]))
        if len(self.response) == 1:
            self.pull = self._with_intercept(cross + move * response_mean, response_mean)[None]
            self.pull[:, self._flat] = 0
        if with_gram:
            self._gram = self._gram_from(squares, offset, move)

    def _gram_from(self, squares: Array, offset: Array, move: Array) -> Array:
        """Z's Gram matrix, from that of columns which have the means `offset` and are Z's less `move`."""
        means, offset = self._with_intercept(offset + move, 1.0), self._with_intercept(offset, 0.0)
        gram = np.array([means, offset]).T @ np.array([means, -offset])
        gram[: self.p, : self.p] += squares
        if self._flat.size:
            gram[self._flat] = gram[:, self._flat] = 0
        return gram

    def gram_share(self, rows: Array, columns: Array | None = None) -> Array:
        """What these rows contribute to the Gram matrix of some columns, or of all."""
        blocks = self._gram_spans(len(rows), self.m if columns is None else max(len(columns), 1))
        return summed(lambda part: _square(self.weighted(columns, rows[part])), blocks)[0]

    def adopt_gram(self, share: Array, whole: Dense) -> None:
        """Take the Gram matrix from its rows' `gram_share` in a larger design, unless that would cost digits."""
        gram, p = share * (whole.total_weight / self.total_weight), self.p
        # The columns' means about the whole's are read from the sums: `mean` is rounded at the size of an offset.
        offset, live = gram[p, :p] if self.setup.intercept else self.mean, self.size[:p] > 0
        far_off = self.setup.centred and (offset**2 > _CLOSE * self.sd**2)[live].any()
        if self._gram is None and not far_off and whole.size[:p][live].all():
            self._gram = self._gram_from(gram[:p, :p], offset, whole.shift - self.shift)

    def _count(self, rows: Array | slice) -> int:
        return len(range(self.n)[rows] if isinstance(rows, slice) else rows)

    def _weights_of(self, rows: Array | slice) -> Array:
        return np.full(self._count(rows), 1 / self.n) if self.weights is None else self.weights[rows]

    def _view(self, rows: slice, centre: Array | None) -> Block:
        from cvxreg.data.block import Block

        return Block(self._values[rows], centre)

    def _block(self, rows: slice) -> Array | Block:
        return self._values[rows] if self._small else self._view(rows, self._subtract)

    def _fuses(self, points: Array) -> bool:
        return len(points) == len(self.response) == 1 and not (self._small or is_column_major(self._values))

    def _row_spans(self) -> list[slice]:
        """Column-major rows are read in runs of one column, which must be long enough to stream."""
        least = max(4 * BLOCK // self.p, 256 if is_column_major(self._values) else 32)
        return even_spans(self.n, max(min(_ONE_THREAD // self.p, _MOST_SUMMED), least))

    def _gram_spans(self, rows: int, width: int) -> list[slice]:
        length = max(2 * BLOCK // width, min(2 * width, rows - 1), 256)
        return [slice(None)] if self._small else even_spans(rows, length)

    def _spans(self, points: int = 1) -> list[slice]:
        if self._small:
            return even_spans(self.n, max(BLOCK // points, 64))
        if points > 1 and self.n <= self.p and self._values.dtype.kind == "f":
            return [slice(None)]
        return self._row_spans() if points == 1 else even_spans(self.n, max(BLOCK // max(self.p, points), 256))

    @cached_property
    def swept_size(self) -> Array:
        return self.size if self._rest is None else self.magnitude

    def _written_out(
        self, columns: Array | None, rows: Array | slice, roots: Array, scales: Array | None, dtype: Any
    ) -> Array:
        """Part of Z, its rows times `roots` and its columns times `scales` before any rounding to `dtype`."""
        wanted, stored = np.arange(self.m) if columns is None else columns, self._values.shape[1]
        scales = (self.size[wanted] > 0) * (1.0 if scales is None else scales)
        inside = np.minimum(wanted, stored - 1)
        if self._small or not len(roots):
            block = (self._values[rows][:, inside] * scales * roots[:, None]).astype(dtype, copy=False)
        else:
            from cvxreg.data.block import Block

            picked = rows if isinstance(rows, np.ndarray) and Block.reads(self._values) else None
            view = Block(self._values[rows] if picked is None else self._values, self.shift)
            block = view.written_out(None if columns is None else inside, roots, scales, dtype, picked)
        for ones in (wanted == stored).nonzero()[0]:
            block[:, ones] = roots * scales[ones]
        return block

    def matrix(self, rows: Array | slice = slice(None)) -> Array:
        return self._written_out(None, rows, np.ones(self._count(rows)), None, np.float64)

    def weighted(
        self,
        columns: Array | None,
        rows: Array | slice = slice(None),
        dtype: Any = np.float64,
        scales: Array | None = None,
    ) -> Array:
        return self._written_out(columns, rows, np.sqrt(self._weights_of(rows)), scales, dtype)

    def _rough_part(self, columns: Array, rows: slice) -> Array:
        """`weighted`, with columns of unit length in single precision."""
        if (part := self._turned.of(columns, rows, np.float32, self.m)) is not None:
            return part
        whole = len(columns) == self.m and (np.diff(columns) > 0).all()
        return self.weighted(None if whole else columns, rows, np.float32, 1 / self.extent[columns])

    def transposed(self, columns: Array, *, rough: bool = False) -> Array:
        """The `lines` of `TurnedColumns`, of `weighted` or of `_rough_part`. They are kept: do not change them."""
        dtype, read = (np.float32, self._rough_part) if rough else (np.float64, self.weighted)
        self._turned = turned = self._turned.renewed(columns, dtype, read, self.n, self.m)
        return turned.lines

    def _gram_of(self, columns: Array | None) -> Array:
        width = self.m if columns is None else max(len(columns), 1)
        if columns is None and self.weights is None and not self._small:  # as in the survey, often with no copy
            offset, _, squares = summed(partial(self._moments, True), self._gram_spans(self.n, width))
            return self._gram_from(squares, offset, (0.0 if self._subtract is None else self._subtract) - self.shift)
        if self.weights is not None and 0 < len(counted := np.flatnonzero(self.weights)) < 0.7 * self.n:
            return self.gram_share(counted, columns)
        return summed(lambda rows: _square(self.weighted(columns, rows)), self._gram_spans(self.n, width))[0]

    def rough_gram(self, columns: Array | None) -> Array:
        """See `RoughGram`. The caller must not change it."""
        columns, known = np.arange(self.m) if columns is None else columns, self._rough
        if known is not None and (gram := known.of(columns, self.m)) is not None:
            return gram
        if known is None or known.kept is None or len(known.columns) > 2 * len(columns):
            known = RoughGram.empty(self.n, len(columns))
        self._rough = known.with_more(columns[places_in(known.columns, columns, self.m) < 0], self._rough_part, self.m)
        return self.rough_gram(columns)

    def row_major(self) -> Self:
        """The same with each row contiguous, for work that picks rows at random, unless the copy would be huge."""
        values = self._values
        if not is_column_major(values) or not 16 * BLOCK < values.size <= _LARGEST_COPY:
            return self
        other = copy.copy(self)
        other._values = np.empty(values.shape, values.dtype)
        shared_out(
            lambda rows: np.copyto(other._values[rows], values[rows]), spans(self.n, max(BLOCK // 4 // self.p, 64))
        )
        return other

    def with_rough_gram(self) -> Self:
        """A copy whose Gram matrix has single precision. It is for steering steps, not for judging them."""
        other = copy.copy(self)
        other._gram = self.rough_gram(None) * self.extent * self.extent[:, None]
        return other

    @cached_property
    def sample(self) -> Dense | None:
        """Short runs of rows, spread evenly, with their Gram matrix. None unless they are a small share of all."""
        count = _SAMPLED * self.m
        if self.n < 5 * count:
            return None

        def sampled(values: Array) -> Array:
            return np.concatenate([values[start : start + _RUN] for start in range(0, self.n, _RUN * self.n // count)])

        weights = None if self.weights is None else sampled(self.weights)
        if weights is not None and not weights.any():
            return None
        table = replace(self.table, values=sampled(self.table.values))
        return Dense(Rows(table, sampled(self.targets[0])[None], weights), self.setup, gram=True)

    def clearly_independent(self, columns: Array) -> bool:
        if len(self._independent) and places_in(self._independent, columns, self.m).min(initial=0) >= 0:
            return True
        if shown := self._shows_independent(columns):
            self._independent = columns
        return shown

    def _shows_independent(self, columns: Array) -> bool:
        if self._factor is not None or not (len(columns) and (size := self.size[columns]).all()):
            return False
        margin = np.maximum(100 * (self.noise[columns] / size) ** 2, 1e-4)
        if self.has_gram:
            return exceeds(self.gram(columns), margin * size**2)
        block = self._turned.of(columns, slice(self.n), np.float64, self.m)
        if block is not None and len(columns) <= self.n:
            return exceeds(block.T @ block, margin * size**2)
        rough = None if self._rough is None else self._rough.of(columns, self.m)
        if rough is None and (sample := self.__dict__.get("sample")) is not None:  # only if it has been drawn already
            # The other rows only add curvature to that of the sample's, at their share of the weight.
            share = sample.total_weight / (self.n if self.weights is None else 1)
            return exceeds(share * sample.gram(columns), margin * size**2)
        if rough is None and _FEW < len(columns) < 0.8 * self.n and not self._has_part(columns):
            rough = self.rough_gram(columns)
        return rough is not None and exceeds(rough, margin + ERROR * len(columns))


def _square(block: Array) -> tuple[Array]:
    return (block.T @ block,)
