"""Dask arrays and frames, as lazy blocks of rows. Dask's own scheduler runs every pass."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np

from cvxreg.data.inputs import Rows, is_dask, read_vector
from cvxreg.data.moments import MOST_COLUMNS, Moments
from cvxreg.errors import DataError
from cvxreg.runtime.arrays import Array

_FAN_IN = 8


def _on_rows(work: Callable[[Rows], Any], number: int, X: Any, y: Any, weights: Any) -> Any:
    try:
        return work(Rows.read(X, y, weights))
    except DataError as error:
        raise DataError(f"Chunk {number}: {error}") from None


def _combine(merge: Callable[[list[Any]], Any], *parts: Any) -> Any:
    return merge(list(parts))


def _blocks(value: Any) -> list[Any]:
    """One lazy block for each run of rows.

    Graphs stay unoptimised, so that X and y share one read. Optimised apart, they would also have their
    files merged into different partitions.
    """
    if not hasattr(value, "chunks"):
        return list(value.to_delayed(optimize_graph=False))
    return list(value.rechunk(dict.fromkeys(range(1, value.ndim), -1)).to_delayed(optimize_graph=False).ravel())


def _edges(value: Any) -> Array:
    """The row at which each block starts, and the total. Unknown lengths cost a pass."""
    from dask import compute, delayed

    known = hasattr(value, "chunks") and not np.isnan(value.shape[0])
    return np.cumsum([0, *(value.chunks[0] if known else compute(*map(delayed(len), _blocks(value))))])


def _joined(what: str, start: int, stop: int, *blocks: Any) -> Array:
    return np.concatenate([np.zeros(0), *(read_vector(block, what)[0] for block in blocks)])[start:stop]


def _cut_like(X: Any, vector: Any, what: str) -> list[Any]:
    """`vector` in blocks with the same rows as those of X."""
    from dask import delayed

    if is_dask(vector) and _same_cuts(X, vector):
        return _blocks(vector)
    values = None if is_dask(vector) else read_vector(vector, what)[0]
    wanted, given = _edges(X), _edges(vector) if values is None else np.array([0, len(values)])
    if wanted[-1] != given[-1]:
        raise DataError(f"X has {wanted[-1]} rows and {what} has {given[-1]}. Give both the same rows.")
    if values is not None:
        return np.split(values, wanted[1:-1])
    blocks, pieces = _blocks(vector), []
    for start, stop in pairwise(wanted):
        first, last = np.searchsorted(given, start, side="right") - 1, np.searchsorted(given, stop)
        pieces.append(delayed(_joined)(what, start - given[first], stop - given[first], *blocks[first:last]))
    return pieces


def _same_cuts(X: Any, vector: Any) -> bool:
    """Cuts that are not known are taken to agree if they are as many; each block is checked as it is read."""
    cuts = [value.chunks[0] if hasattr(value, "chunks") else (np.nan,) * value.npartitions for value in (X, vector)]
    if hasattr(X, "chunks") != hasattr(vector, "chunks") and not np.isnan(cuts[0] + cuts[1]).all():
        return False
    if getattr(X, "known_divisions", False) and getattr(vector, "known_divisions", False):
        return X.divisions == vector.divisions
    return np.array_equal(cuts[0], cuts[1], equal_nan=True)


class Chunks:
    def __init__(self, X: Any, y: Any, sample_weight: Any) -> None:
        if X.ndim != 2:
            raise DataError(f"X must be a table of rows and columns; got {X.ndim} dimension(s).")
        if (count := X.shape[1]) > MOST_COLUMNS:
            raise DataError(f"Dask input takes at most {MOST_COLUMNS:,} columns; X has {count:,}. Select fewer.")
        if y is None:
            raise DataError("y is missing: pass the response as the second argument.")
        tables = _blocks(X)
        weights = [None] * len(tables) if sample_weight is None else _cut_like(X, sample_weight, "sample_weight")
        self._parts = list(zip(tables, _cut_like(X, y, "y"), weights))

    def _tree(self, work: Callable[[Rows], Any], merge: Callable[[list[Any]], Any], numbers: range) -> Any:
        from dask import delayed

        leaf, node = delayed(partial(_on_rows, work)), delayed(partial(_combine, merge))
        level = [leaf(number, *self._parts[number]) for number in numbers]
        while len(level) > 1:
            level = [node(*level[start : start + _FAN_IN]) for start in range(0, len(level), _FAN_IN)]
        return level[0]

    def reduce(self, work: Callable[[Rows], Any], merge: Callable[[list[Any]], Any]) -> Any:
        """One pass: `work` on each block where it lies, and a tree of `merge` over the results."""
        return self._tree(work, merge, range(len(self._parts))).compute()

    def moments(self) -> Moments:
        return self.reduce(Moments.of_rows, Moments.merged)

    def folds(self, count: int) -> list[Moments]:
        """Summaries of `count` folds, in one pass. Each block's rows are dealt out at random."""
        return self.reduce(partial(_dealt, count), _merged_by_fold)


def _dealt(count: int, rows: Rows) -> list[Moments]:
    generator = np.random.default_rng(np.frombuffer(rows.targets[0, :4].tobytes(), np.uint32))
    fold = (generator.permutation(rows.count) + generator.integers(count)) % count
    return [Moments.of_rows(rows.take(np.flatnonzero(fold == k))) for k in range(count)]


def _merged_by_fold(parts: list[list[Moments]]) -> list[Moments]:
    return [Moments.merged(fold) for fold in zip(*parts)]
