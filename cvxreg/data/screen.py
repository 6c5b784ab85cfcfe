"""Gradients on all columns of wide data in single precision, which halves the time of checking them."""

from __future__ import annotations

import numpy as np

from cvxreg.data.dense import Dense
from cvxreg.runtime.arrays import TINY, Array
from cvxreg.runtime.threads import even_spans, shared_out

_ROWS = 512
_ERROR = 1e-6  # allowed in a product of two unit vectors; nearly parallel ones err by up to about 6e-7


class Screen:
    """It holds a copy of the columns, each of unit length."""

    def __init__(self, data: Dense) -> None:
        self._data, spans, scales = data, even_spans(data.n, min(_ROWS, data.n - 1)), 1 / data.extent
        self._blocks = shared_out(lambda rows: (rows, data.weighted(None, rows, np.float32, scales)), spans)

    def gradients(self, weighted_fit: Array) -> tuple[Array, Array]:
        """Those of squared loss, given `√S·Z·x`, and how far each may be off, relative to the columns' sizes."""
        data = self._data
        residuals = weighted_fit - data.response * np.sqrt(data.row_weights)
        lengths = np.linalg.norm(residuals, axis=1)
        units = (residuals / (lengths[:, None] + TINY)).astype(np.float32)
        total, *others = shared_out(lambda block: units[:, block[0]] @ block[1], self._blocks)
        for other in others:
            total += other
        gradients = total * data.extent
        gradients *= lengths[:, None]
        return gradients, _ERROR * lengths
