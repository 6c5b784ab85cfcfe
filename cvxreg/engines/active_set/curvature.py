"""The Hessian on a working set, as a Gram matrix that is kept between rounds, or as a root."""

from __future__ import annotations

import numpy as np

from cvxreg.data.dense import Dense
from cvxreg.engines.active_set.polyhedral import Polyhedral
from cvxreg.engines.active_set.working_kernels import merge_gram
from cvxreg.engines.quadratic import Quadratic
from cvxreg.runtime.arrays import BLOCK, Array, places_in, submatrix
from cvxreg.runtime.threads import even_spans, shared_out


class Curvature:
    def __init__(self, form: Polyhedral, smooth: Quadratic, careful: bool) -> None:
        self._form, self._smooth = form, smooth
        self.is_root = careful or (smooth.data is None and smooth.ridge is None)
        self._columns, self._rounds = np.zeros(0, dtype=np.intp), 0
        self._gram = np.zeros((0, 0))

    def on(self, chosen: Array) -> Array:
        form, data, ridge = self._form, self._smooth.data, self._smooth.ridge
        columns, places = chosen, None
        if form.count > form.m:
            columns, places = np.unique(form.column[chosen], return_inverse=True)
            columns = columns[columns < form.m]
        rows = None if ridge is None else ridge[0][:, columns]
        if self.is_root:
            parts = [np.zeros((0, len(columns))) if data is None else data.factor(columns).root]
            matrix = np.vstack(parts if rows is None else [*parts, rows.toarray()]).T
            return np.ascontiguousarray(matrix if places is None else np.pad(matrix, ((0, 1), (0, 0)))[places])
        matrix = np.zeros((len(columns),) * 2) if data is None else self._gram_of(columns)
        if rows is not None:
            matrix = matrix + (rows.T @ rows).toarray()
        return matrix if places is None else submatrix(np.pad(matrix, (0, 1)), places)

    def is_cheaper_whole(self, count: int) -> bool:
        """Whether a working set has grown so large that the whole Gram matrix would now cost less than going on."""
        data = self._smooth.data
        if self.is_root or not isinstance(data, Dense) or data.n <= data.m:
            return False
        return count * (4 if data.n * data.m > 2**20 and data.n <= 50 * data.m else 2) > self._form.count

    def fitted(self, chosen: Array, values: Array) -> Array:
        """`√S·Z·x` for points that are 0 but on these columns."""
        data = self._smooth.data
        assert isinstance(data, Dense)
        return values @ data.transposed(chosen)[:, : data.n]

    def _gram_of(self, columns: Array) -> Array:
        data = self._smooth.data
        assert data is not None
        if len(columns) == data.m:
            return data.gram()
        if data.has_gram or not isinstance(data, Dense):
            return data.gram(columns)
        if data.n > 50 * data.m and self._rounds < 2:  # too tall to keep the columns
            self._rounds += 1
            return data.gram(columns)
        return self._renewed(data, columns)

    def _renewed(self, data: Dense, columns: Array) -> Array:
        """With the entries of the columns that stay."""
        slots = places_in(self._columns, columns, data.m)
        new, block = np.flatnonzero(slots < 0), data.transposed(columns)
        if len(new) == len(columns):
            gram = block @ block.T
        else:
            fresh, gram = block[new], np.empty((len(columns),) * 2)
            slots[new], products = -1 - np.arange(len(new)), np.empty((len(new), len(columns)))

            def multiply(part: slice) -> None:
                np.matmul(fresh, block[part].T, out=products[:, part])

            parts = even_spans(len(columns), max(4 * BLOCK // (len(columns) + data.n), 100))
            shared_out(multiply, parts)
            shared_out(lambda part: merge_gram(self._gram, slots, new, products, part.start, gram[part]), parts)
        self._columns, self._gram = columns, gram
        return gram
