"""Dask arrays and frames, as lazy blocks of rows. Dask's own scheduler runs every pass."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from cvxreg.data.inputs import Rows, is_dask, read_vector
from cvxreg.data.moments import MOST_COLUMNS, Moments
from cvxreg.errors import DataError

_FAN_IN = 8


def _on_rows(work: Callable[[Rows], Any], number: int, X: Any, y: Any, weights: Any) -> Any:
    try:
        return work(Rows.read(X, y, weights))
    except DataError as error:
        raise DataError(f"Chunk {number}: {error}") from None


def _combine(merge: Callable[[list[Any]], Any], *parts: Any) -> Any:
    return merge(list(parts))


def _blocks(value: Any) -> list[Any]:
    """One lazy block for each run of rows. Graphs stay unfused, so that X and y share one read."""
    if hasattr(value, "chunks"):
        return list(value.rechunk(dict.fromkeys(range(1, value.ndim), -1)).to_delayed(optimize_graph=False).ravel())
    return list(value.to_delayed())


def _lengths(value: Any) -> tuple[int, ...]:
    if not hasattr(value, "chunks"):
        return tuple(value.map_partitions(len).compute())
    return tuple((value[:].compute_chunk_sizes() if np.isnan(value.shape[0]) else value).chunks[0])


def _cut_like(X: Any, vector: Any, what: str) -> list[Any]:
    """`vector` in blocks with the same rows as those of X."""
    import dask.array as da

    if is_dask(vector) and _same_cuts(X, vector):
        return _blocks(vector)
    if not is_dask(vector):
        vector = da.from_array(read_vector(vector, what)[0], chunks=-1, name=False)
    elif not hasattr(vector, "chunks"):
        vector = vector.to_dask_array(lengths=True)
    elif np.isnan(vector.shape[0]):
        vector = vector[:].compute_chunk_sizes()
    lengths = _lengths(X)
    if sum(lengths) != vector.shape[0]:
        raise DataError(f"X has {sum(lengths)} rows and {what} has {vector.shape[0]}. Give both the same rows.")
    ends = np.cumsum(lengths)
    return [_blocks(vector[end - length : end].rechunk(-1))[0] for length, end in zip(lengths, ends)]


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
