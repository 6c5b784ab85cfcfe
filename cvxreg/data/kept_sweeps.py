"""Passes over the rows that are kept by their points: the certificate asks about those that an engine last checked."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from cvxreg.data.design import Sweep
from cvxreg.runtime.arrays import Array


@dataclass
class KeptSweeps:
    given: tuple[Any, ...] = ()  # all that a pass depends on besides X and its point
    _by_point: dict[bytes, tuple[Array, ...]] = field(default_factory=dict)

    def at(self, points: Array, compute: Callable[[Array], Sweep], gather: bool) -> Sweep:
        """With `gather`, these join the kept ones. Otherwise those are let go, and only a lone point is kept."""
        kept, lone = self._by_point, len(points) == 1
        if not (kept or gather or lone):
            return compute(points)
        keys = [(used := point != 0).tobytes() + point[used].tobytes() for point in points]
        rows = {key: kept[key] for key in keys if key in kept}
        if missing := [k for k, key in enumerate(keys) if key not in rows]:
            rows |= {keys[k]: row for k, row in zip(missing, zip(*compute(points[missing])))}
        if gather:
            kept |= rows
        else:
            self._by_point = rows if lone else {}
        return Sweep(*map(np.array, zip(*map(rows.__getitem__, keys))))
