"""One fitted model."""

from __future__ import annotations

import os
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from cvxreg.data.columns import Columns
from cvxreg.results.certificate import Certificate
from cvxreg.results.constraints import ConstraintRecord, ConstraintState
from cvxreg.results.display import MOST_ROWS, Displayed, Grid, frame, some, spaced
from cvxreg.results.prediction import predict
from cvxreg.runtime.arrays import Array, read_only
from cvxreg.runtime.caching import cached_property

if TYPE_CHECKING:
    from cvxreg.model import Model
    from cvxreg.results.inference import Inference

_ENTRIES = 5  # of one constraint, in a summary


@dataclass(frozen=True, eq=False, repr=False)
class Fit(Displayed):
    """The coefficients `w` and intercept `b` that minimise a model on some data, with their certificate.

    `solver_coef` is a CVXPY solver's point before polishing; for a native engine it is `coef`.
    `not_unique` names the columns whose coefficients differ between equally good answers, or is None
    where that was not examined.
    """

    model: Model
    coef: Array
    intercept: float
    objective: float
    certificate: Certificate
    engine: str
    solver_coef: Array
    columns: Columns
    series: bool
    record: ConstraintRecord | dict[str, ConstraintState]
    not_unique: tuple[str, ...] | None = None

    _hints: ClassVar[dict[str, str]] = {
        "coef_": "Use .coef, or .named.",
        "intercept_": "Use .intercept.",
        "score": "Score .predict(X) with sklearn.metrics, or use cvxreg.estimators.",
    }

    def __post_init__(self) -> None:
        self.__dict__.update(coef=read_only(self.coef), solver_coef=read_only(self.solver_coef))

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__.update(state)
        self.__post_init__()

    @property
    def names(self) -> tuple[str, ...]:
        """The columns' names: `x0`, `x1`, … for data without any."""
        return self.columns.names

    @property
    def named(self) -> dict[str, float]:
        """The coefficients by column name."""
        return dict(zip(self.names, self.coef.tolist()))

    @cached_property
    def _states(self) -> dict[str, ConstraintState]:
        return self.record if isinstance(self.record, dict) else self.record.states(self.model.constraint_names)

    @property
    def constraints(self) -> dict[str, ConstraintState]:
        """Each constraint's `.value`, `.slack`, `.dual` and `.active`, by name."""
        return dict(self._states)

    def predict(self, X: Any = None) -> Any:
        """`X·w + b`. A table's columns are matched by name and others ignored; Dask input gives a lazy array."""
        return predict(self.columns, self.coef, self.intercept, self.series, X)

    def inference(
        self, X: Any, y: Any = None, *, sample_weight: Any = None, weights: str | None = None, cov: str = "classical"
    ) -> Inference:
        """Standard errors, t, p and intervals for least squares, from the data that gave this fit.

        `cov` is "classical", `s²(X'WX)⁻¹`, or one of the sandwich estimates "HC0" to "HC3". With sample weights,
        `weights` says what they are: "precision" (inverse variances) or "frequency" (counts of rows).
        """
        from cvxreg.results.inference import infer

        return infer(self, X, y, sample_weight, weights, cov)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model, names, exact coefficients and certificate as JSON, for `cvxreg.load`."""
        from cvxreg.results.storage import save

        save(self, path)

    def to_frame(self, backend: str = "pandas") -> Any:
        """The coefficients as a "pandas", "polars" or "pyarrow" table, one row for each column of X."""
        return frame({"name": list(self.names), "coef": self.coef.copy()}, backend, index="name")

    def _sections(self) -> list[str | Grid]:
        count, used = len(self.coef), np.flatnonzero(self.coef)
        shown = (
            np.arange(count)
            if count <= MOST_ROWS
            else np.sort(used[np.argsort(-np.abs(self.coef[used]), kind="stable")[:MOST_ROWS]])
        )
        shown = np.array(spaced(count)) if self.series else shown
        has_intercept = self.model.intercept and not self.series
        rows = [("(intercept)", self.intercept)] * has_intercept + [(self.columns.name(j), self.coef[j]) for j in shown]
        sections: list[str | Grid] = [
            f"Fit: objective {self.objective:.10g}, {len(used):,} of {count:,} coefficients non-zero, engine "
            f"{self.engine}",
            self.model.formula(has_intercept),
            Grid(["column", "coefficient"], rows),
        ]
        if len(shown) < count and self.series:
            sections.append(f"Not shown: the {count - len(shown):,} points between. See .coef.")
        elif len(shown) < count:
            sections.append(
                f"Not shown: {len(used) - len(shown):,} smaller coefficients and {count - len(used):,} zeros. See "
                ".to_frame()."
            )
        if self.constraints:
            sections += _constraint_sections(self._states, self.columns)
        lines = self.certificate._lines()
        if self.not_unique:
            lines.append(f"The coefficients are not unique: other values for {some(self.not_unique)} are as good.")
        return [*sections, "\n".join(lines)]


def _constraint_rows(name: str, state: ConstraintState, columns: Columns) -> list[tuple[Any, ...]]:
    """A vector constraint gets a heading, then its active entries with the highest prices."""
    if np.ndim(state.value) == 0:
        return [(name, state.value, state.slack, state.dual, "yes" if state.active else "no")]
    active = np.flatnonzero(state.active)
    rows: list[tuple[Any, ...]] = [(name, "", "", "", f"{len(active)} of {len(state.value)}")]
    for k in np.sort(active[np.argsort(-np.abs(state.dual[active]), kind="stable")[:_ENTRIES]]):
        label = f"entry {k}" if state.column[k] < 0 else columns.name(state.column[k])
        rows.append((f"  - {label}", state.value[k], state.slack[k], state.dual[k], "yes"))
    return rows


def _constraint_sections(states: dict[str, ConstraintState], columns: Columns) -> list[str | Grid]:
    """If there are many, the active constraints come first."""
    names = (
        list(states) if len(states) <= MOST_ROWS else sorted(states, key=lambda name: not np.any(states[name].active))
    )
    rows, shown = list[tuple[Any, ...]](), 0
    while shown < len(names) and len(rows) < MOST_ROWS:
        rows += _constraint_rows(names[shown], states[names[shown]], columns)
        shown += 1
    more = [f"Not shown: {len(names) - shown:,} more constraints. See .constraints."] * (shown < len(names))
    return [Grid(["constraint", "value", "slack", "shadow price", "active"], rows), *more]
