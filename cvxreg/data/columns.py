"""Column names, and how names and positions are looked up in them."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np

from cvxreg.errors import DataError
from cvxreg.language.declaration import suggestion
from cvxreg.runtime.arrays import Array
from cvxreg.runtime.caching import cached_property


@dataclass(frozen=True)
class Columns:
    """`labels` is None for data without names. `numbered` marks integer labels that are not 0…p−1."""

    count: int
    labels: tuple[str, ...] | None = None
    numbered: bool = False

    @staticmethod
    def of(labels: Iterable[Any]) -> Columns:
        given = list(labels)
        names = tuple(map(str, given))
        if len(set(names)) < len(names):
            repeated = Counter(names).most_common(1)[0][0]
            raise DataError(f"X has more than one column called {repeated!r}. Rename or drop the copies.")
        integers = [
            (j, label) for j, label in enumerate(given) if type(label) is not str and isinstance(label, Integral)
        ]
        return Columns(len(names), names, any(j != label for j, label in integers))

    @cached_property
    def names(self) -> tuple[str, ...]:
        return self.labels or tuple(f"x{j}" for j in range(self.count))

    @cached_property
    def position(self) -> dict[str, int]:
        return {name: j for j, name in enumerate(self.names)}

    def name(self, j: int) -> str:
        if j == self.count:
            return "intercept"
        return self.labels[j] if self.labels else f"x{j}"

    def order_in(self, other: Columns, what: str = "X") -> Array | None:
        """Where each of these columns stands in `other`: by name if both have names. None if in place."""
        if self.labels is None or other.labels is None or self.labels == other.labels:
            if self.count != other.count:
                raise DataError(f"{what} has {other.count} columns where {self.count} were expected.")
            return None
        for name in self.labels:
            if name not in other.position:
                spare = [label for label in other.labels if label not in self.position]
                hint = suggestion(name, spare) if spare else "Add it."
                raise DataError(f"{what} has no column {name!r}. {hint}")
        return np.array([other.position[name] for name in self.labels])
