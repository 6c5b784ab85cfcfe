"""The certificate as the user sees it."""

from __future__ import annotations

from dataclasses import asdict, dataclass
from typing import Any

from cvxreg.results.display import Displayed, Grid, frame

_MEANING = {
    "optimal": "the constraints hold, and no feasible point is better by more than the tolerance",
    "violated": "a constraint does not hold",
    "suboptimal": "a better feasible point was found",
    "inconclusive": "neither optimality nor its lack could be shown",
}


@dataclass(frozen=True, repr=False)
class Certificate(Displayed):
    """What was shown of some coefficients.

    The status is "optimal" only if `violation <= tol`, `gap <= tol + floor` and `stationarity <= √tol`.
    `gap` bounds (objective − optimum) / max(objective, 1e-6 × the loss at w = 0). `floor` bounds, in the same
    units, what rounding the answer to float64 can cost. `worst` is the column or constraint most at fault.
    """

    status: str
    gap: float
    floor: float
    violation: float
    stationarity: float
    worst: str | None
    tol: float
    objective: float
    finding: str = ""
    notes: tuple[str, ...] = ()

    @property
    def optimal(self) -> bool:
        return self.status == "optimal"

    def _lines(self) -> list[str]:
        figures = f"gap {self.gap:.1e}, violation {self.violation:.1e}, stationarity {self.stationarity:.1e}"
        return [f"Certificate: {self.status} ({figures})", *filter(None, [self.finding, *self.notes])]

    def _sections(self) -> list[str | Grid]:
        checks = [
            ("gap", self.gap, self.tol + self.floor),
            ("violation", self.violation, self.tol),
            ("stationarity", self.stationarity, self.tol**0.5),
        ]
        grid = Grid(
            ["check", "found", "allowed", "holds"],
            [(name, f"{found:.1e}", f"{most:.1e}", found <= most) for name, found, most in checks],
        )
        return [f"Certificate: {self.status}: {_MEANING[self.status]}", *self._lines()[1:], grid]

    def to_frame(self, backend: str = "pandas") -> Any:
        """One row of the certificate's figures."""
        return frame({name: [value] for name, value in asdict(self).items() if name != "notes"}, backend)
