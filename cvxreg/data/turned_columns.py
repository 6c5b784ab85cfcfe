"""Some columns of a dense design, each contiguous.

A working set changes little between rounds, and picking columns from row-major X reads all of it. So the next set
copies the columns that stay.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from cvxreg.runtime.arrays import BLOCK, CACHE_LINE, Array, aligned_empty, places_in
from cvxreg.runtime.threads import even_spans, summed

Reader = Callable[[Array, slice], Array]
"""Gives some columns and rows of the matrix."""


@dataclass(frozen=True)
class TurnedColumns:
    columns: Array
    lines: Array  # one row for each column, which zeros pad to whole cache lines

    def _places(self, columns: Array, dtype: Any, width: int) -> Array:
        return places_in(self.columns if self.lines.dtype == dtype else self.columns[:0], columns, width)

    def of(self, columns: Array, rows: slice, dtype: Any, width: int) -> Array | None:
        """Part of the matrix, if these columns are all here in that precision."""
        places = self._places(columns, dtype, width)
        return self.lines[places, rows].T if places.min() >= 0 else None

    def renewed(self, columns: Array, dtype: Any, read: Reader, height: int, width: int) -> TurnedColumns:
        if self.lines.dtype == dtype and len(columns) and np.array_equal(columns, self.columns):
            return self
        places = self._places(columns, dtype, width)
        lines = aligned_empty(len(columns), height + -height % (CACHE_LINE // np.dtype(dtype).itemsize), dtype)
        if some_stay := len(new := np.flatnonzero(places < 0)) < len(columns):
            self.lines.take(places, axis=0, out=lines, mode="wrap")  # a place of −1 gets a row that is overwritten
        lines[:, height:] = 0

        def turn(rows: slice) -> tuple[()]:  # in pieces that stay in cache
            lines[new if some_stay else slice(None), rows] = read(columns[new], rows).T
            return ()

        if len(new):
            summed(turn, even_spans(height, max(BLOCK // len(new), 64)))
        return TurnedColumns(columns.copy(), lines)
