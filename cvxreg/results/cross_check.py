"""Several independent methods, side by side."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from cvxreg.results.display import Displayed, Grid, frame
from cvxreg.runtime.arrays import Array

_FIGURES = ("objective", "excess", "violation", "fitted_distance", "coef_distance", "seconds")


@dataclass(frozen=True, eq=False)
class MethodRow:
    """One method's own, unpolished point, measured against the first row's.

    `excess` is the relative difference in objective, and `accuracy` what this method may be off by. The
    distances are relative too. `agrees` is None, and `note` says why, if the method gave no answer to judge.
    """

    agrees: bool | None
    accuracy: float
    note: str = ""
    coef: Array | None = None
    intercept: float | None = None
    objective: float | None = None
    excess: float | None = None
    violation: float | None = None
    fitted_distance: float | None = None
    coef_distance: float | None = None
    seconds: float | None = None

    @property
    def verdict(self) -> str:
        return {True: "agrees", False: "DISAGREES", None: "no answer"}[self.agrees]


@dataclass(frozen=True, eq=False, repr=False)
class CrossCheck(Displayed):
    """`rows` holds a `MethodRow` for each method. The first is the engine that `fit` would use."""

    rows: dict[str, MethodRow]

    @property
    def agree(self) -> bool:
        """Whether every method that gave an answer reached the same objective, to its own accuracy."""
        return all(row.agrees is not False for row in self.rows.values())

    def to_frame(self, backend: str = "pandas") -> Any:
        """One row for each method."""
        columns = {
            name: [getattr(row, name) for row in self.rows.values()]
            for name in (*_FIGURES, "accuracy", "verdict", "note")
        }
        return frame({"method": list(self.rows)} | columns, backend, index="method")

    def _sections(self) -> list[str | Grid]:
        answered = {name: row for name, row in self.rows.items() if row.objective is not None}
        rows = [
            (
                name,
                f"{row.objective:.10g}",
                *(f"{getattr(row, figure):.1e}" for figure in _FIGURES[1:-1]),
                f"{row.seconds:.3f}",
                f"{row.accuracy:.0e}",
                row.verdict,
            )
            for name, row in answered.items()
        ]
        header = [
            "method",
            "objective",
            "excess",
            "violation",
            "fitted diff",
            "coef diff",
            "seconds",
            "accuracy",
            "verdict",
        ]
        notes = "\n".join(f"{name}: {row.note}" for name, row in self.rows.items() if row.note)
        judged = sum(row.agrees is not None for row in self.rows.values())
        return [
            f"Cross-check: {judged} methods {'agree' if self.agree else 'DO NOT agree'}",
            Grid(header, rows),
            *[notes] * bool(notes),
        ]
