"""The training and held-out parts of cross-validation, as rows or as summaries."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial, reduce
from numbers import Integral
from typing import Any

import numpy as np

from cvxreg.data.chunks import Chunks
from cvxreg.data.dense import EAGER_GRAM, Dense
from cvxreg.data.design import Design
from cvxreg.data.inputs import Rows, is_dask, require_aligned, require_finite
from cvxreg.data.moments import Moments
from cvxreg.data.opening import design_of
from cvxreg.errors import DataError, ModelError
from cvxreg.language.declaration import Declaration
from cvxreg.runtime.arrays import Array
from cvxreg.runtime.threads import in_threads, serial_blas, shared_out
from cvxreg.workflows.options import require_count

Source = Rows | Moments

_DEAR = 1e7  # multiplications in a Gram matrix


@dataclass(frozen=True)
class Folds:
    """`whole` is all the data in the form that the folds have. `pair` makes a fold's (training, held-out)."""

    whole: Source
    rows: Rows | None
    count: int
    pair: Callable[[int], tuple[Source, Source]]
    parts: list[Array] | None = None  # the held-out rows, if each fold trains on those of all the others
    singly: bool = False  # whether fold k holds out row k alone

    def opener(self, model: Declaration, data: Design, points: int) -> Callable[[int], tuple[Design, Source]]:
        """Gives a fold's training design and held-out rows, for a grid of `points` and the whole's design `data`.

        Where it pays, the parts' Gram matrices are formed once, and each fold adds up those of the others.
        """
        shares = list[Array]()
        if isinstance(data, Dense) and self.parts and _sharing_pays(model, data, points, len(self.parts)):
            shares = shared_out(data.gram_share, self.parts)
            data.adopt_gram(reduce(np.add, shares), data)

        def opened(k: int) -> tuple[Design, Source]:
            training, held = self.pair(k)
            design = design_of(training, model, eager=0 if shares else EAGER_GRAM)
            if shares:
                assert isinstance(design, Dense) and isinstance(data, Dense)
                design.adopt_gram(reduce(np.add, shares[:k] + shares[k + 1 :]), data)
            return design, held

        return opened


def _sharing_pays(model: Declaration, data: Design, points: int, folds: int) -> bool:
    """Whether each fold would form a dear Gram matrix by itself, and the parts' are small or no larger than X twice.

    A short path on many columns may need only a working set's.
    """
    smooth = not model.declared and all(penalty.atom == "ridge" for penalty in model.objective.penalties)
    needed = model.loss.quadratic and data.n > 1.5 * data.m and (smooth or data.m <= 15 * points)
    return needed and data.n * data.m**2 > _DEAR and folds * data.m**2 <= max(2**23, 2 * data.n * data.m)


def _splits(rows: Rows, cv: Any, groups: Any) -> list[tuple[Array, Array]]:
    from sklearn.model_selection import GroupKFold, KFold

    if groups is not None:
        index = None if rows.table is None else rows.table.index
        require_aligned(
            {"X": (rows.count, index), "groups": (len(groups), groups.index if hasattr(groups, "iloc") else None)}
        )
        groups = np.asarray(groups)
    if isinstance(cv, Integral):
        cv = (KFold if groups is None else GroupKFold)(require_count(cv, "cv", 2), shuffle=True, random_state=0)
    elif isinstance(cv, str) or not (hasattr(cv, "split") or np.iterable(cv)):
        raise ModelError(f"cv is a number of folds, a scikit-learn splitter, or (train, test) pairs; got {cv!r}.")
    positions = np.arange(rows.count)
    try:
        stand_in = positions[:, None] if rows.table is None else rows.table.values
        pairs = cv.split(stand_in, rows.targets[0], groups) if hasattr(cv, "split") else cv
        splits = [(positions[train], positions[test]) for train, test in pairs]
    except (ValueError, IndexError, TypeError) as error:
        raise DataError(f"The rows cannot be split as cv asks: {error}") from error
    if not splits:
        raise ModelError("cv gave no folds. If it is a generator, it may have been used up.")
    for number, parts in enumerate(splits):
        if not all(len(part) and (rows.weights is None or rows.weights[part].any()) for part in parts):
            raise DataError(
                f"Fold {number} has no rows, or only rows of zero weight, on one of its sides. Use fewer folds."
            )
    return splits


def _is_partition(splits: list[tuple[Array, Array]], count: int) -> bool:
    def covers(*parts: Array) -> bool:
        return sum(map(len, parts)) == count and bool(np.bincount(np.concatenate(parts), minlength=count).all())

    return covers(*(test for _, test in splits)) and all(covers(*split) for split in splits)


def _from_summaries(summaries: list[Moments], rows: Rows | None = None) -> Folds:
    if len(summaries) < 2:
        raise DataError("Cross-validation needs a list of at least two Moments, one for each fold.")
    summaries = [summary.ordered(summaries[0].columns) for summary in summaries]
    # Running sums from both ends give every fold's complement in one more merge.
    before, after = [summaries[0]], [summaries[-1]]
    with serial_blas():
        for first, last in zip(summaries[1:], summaries[-2:0:-1]):
            before.append(before[-1] + first)
            after.append(after[-1] + last)
        whole = before[-1] + summaries[-1]
    after.reverse()

    def pair(k: int) -> tuple[Source, Source]:
        return after[0] if k == 0 else before[-1] if k == len(after) else before[k - 1] + after[k], summaries[k]

    return Folds(whole, rows, len(summaries), pair)


def _leaves_one_out(cv: Any) -> bool:
    from sklearn.model_selection import LeaveOneOut

    return type(cv) is LeaveOneOut


def _without(rows: Rows, k: int) -> tuple[Source, Source]:
    """Made on call, since all the folds' indices together grow with the square of the rows."""
    return rows.take(np.delete(np.arange(rows.count), k)), rows.take(np.array([k]))


def make_folds(X: Any, y: Any, sample_weight: Any, cv: Any, groups: Any, summaries_suffice: bool) -> Folds:
    """`summaries_suffice` for squared loss scored by itself."""
    given = isinstance(X, Moments) or (isinstance(X, list | tuple) and any(isinstance(part, Moments) for part in X))
    if (given or is_dask(X)) and not (summaries_suffice and groups is None and isinstance(cv, Integral)):
        raise ModelError(
            "Without the rows in memory, cv takes squared loss and a number of folds, and no groups or scoring. Pass "
            "a list of Moments to choose the folds."
        )
    if given:
        if y is not None or sample_weight is not None:
            raise DataError("The Moments already hold y and the weights; pass them alone, and the grid as grid=.")
        return _from_summaries([X] if isinstance(X, Moments) else list(X))
    if is_dask(X):
        return _from_summaries(Chunks(X, y, sample_weight).folds(require_count(cv, "cv", 2)))
    rows = Rows.read(X, y, sample_weight)
    if groups is None and rows.weights is None and rows.count > 1 and _leaves_one_out(cv):
        return Folds(rows, rows, rows.count, partial(_without, rows), singly=True)
    splits, table = _splits(rows, cv, groups), rows.table
    is_dense = table is not None and isinstance(table.values, np.ndarray)
    parts = [test for _, test in splits] if is_dense and _is_partition(splits, rows.count) else None
    if summaries_suffice and table and parts:
        width = table.columns.count
        if rows.count > max(2000, 3 * len(parts) * width) and width <= 2000:
            try:
                return _from_summaries(list(in_threads(lambda part: Moments.of_rows(rows.take(part)), parts)), rows)
            except DataError:
                require_finite(table)  # names the row as the user counts it
                raise
    return Folds(rows, rows, len(splits), lambda k: (rows.take(splits[k][0]), rows.take(splits[k][1])), parts)
