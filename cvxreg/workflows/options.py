"""The keywords that all fitting calls share, checked once."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from numbers import Integral, Real
from typing import Any

import numpy as np

from cvxreg.data.columns import Columns
from cvxreg.data.design import Design
from cvxreg.data.inputs import read_vector
from cvxreg.engines import ENGINES
from cvxreg.errors import DataError, ModelError
from cvxreg.language.declaration import suggestion
from cvxreg.results.fit import Fit
from cvxreg.runtime.arrays import Array
from cvxreg.runtime.limits import Clock

_HINTS = {
    "random_state": "For other folds pass a splitter: cv=KFold(5, shuffle=True, random_state=1).",
    "seed": "The bootstrap's seed is random_state.",
    "weights": "Row weights are sample_weight.",
    "max_iter": "To cap the work, use time_limit.",
}


def require_count(value: Any, what: str, least: int = 1) -> int:
    if not isinstance(value, Integral) or isinstance(value, bool) or int(value) < least:
        raise ModelError(f"{what} is a whole number from {least} up; got {value!r}.")
    return int(value)


@dataclass
class Options:
    engine: str = "auto"
    tol: float = 1e-8
    start: Any = None
    time_limit: float | None = None
    strict: bool = True
    n_jobs: int | None = None
    progress: bool | None = None
    clock: Clock = field(init=False)

    @staticmethod
    def of(call: str, keywords: dict[str, Any]) -> Options:
        for name in keywords.keys() - _KEYWORDS:
            hint = _HINTS.get(name, "A Param's values go in bind() or grid=.")
            raise TypeError(
                f"{call}() has no keyword {name!r}. {hint} Besides its own it takes {', '.join(_KEYWORDS)}."
            )
        return Options(**keywords)

    def __post_init__(self) -> None:
        self.engine = str(self.engine).lower()
        if self.engine != "auto" and self.engine not in ENGINES:
            raise ModelError(
                f"There is no engine {self.engine!r}. {suggestion(self.engine, ['auto', *reversed(ENGINES)])}"
            )
        if not (isinstance(self.tol, Real) and 0 < self.tol < 1):
            raise ModelError(f"tol is a relative accuracy between 0 and 1, such as 1e-8; got {self.tol!r}.")
        if self.time_limit is not None and not (isinstance(self.time_limit, Real) and self.time_limit > 0):
            raise ModelError(f"time_limit is a positive number of seconds, or None; got {self.time_limit!r}.")
        if self.n_jobs not in (None, -1):
            require_count(self.n_jobs, "n_jobs, unless it is -1 for all cores,")
        self.clock = Clock(self.time_limit)

    def start_point(self, data: Design) -> Array | None:
        if self.start is None:
            return None
        coef = read_coef(self.start, data.columns, "start")[None]
        if isinstance(self.start, Fit) and not data.setup.centred:
            return data.from_user(coef, np.array([self.start.intercept]))
        return np.column_stack([coef, np.zeros((1, data.m - data.p))])


_KEYWORDS = [option.name for option in fields(Options) if option.init]


def read_coef(coef: Any, columns: Columns, what: str) -> Array:
    """Coefficients from a `Fit`, an array (by position), or a dict or Series (by name)."""
    if isinstance(coef, Fit):
        values, given = coef.coef, coef.columns
    elif isinstance(coef, Mapping):
        values, given = read_vector(list(coef.values()), what)[0], Columns.of(coef)
        columns = Columns.of(columns.names)
    else:
        values, index = read_vector(coef, what)
        given = Columns(len(values)) if index is None or list(index) == list(range(len(values))) else Columns.of(index)
    if given.count != columns.count:
        extra = " Give the intercept separately." if given.count == columns.count + 1 else ""
        raise DataError(f"{what} has {given.count} values for {columns.count} columns of X. Give one for each.{extra}")
    order = columns.order_in(given, what)
    return values if order is None else values[order]
