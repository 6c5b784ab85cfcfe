"""Many fits of one model, held as arrays: a path, one for each target, or one for each bootstrap draw."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from cvxreg.data.columns import Columns
from cvxreg.errors import ModelError
from cvxreg.results.certificate import Certificate
from cvxreg.results.constraints import ConstraintRecord
from cvxreg.results.display import MOST_ROWS, Displayed, Grid, frame, spaced
from cvxreg.results.fit import Fit
from cvxreg.results.prediction import predict
from cvxreg.runtime.arrays import Array, read_only

if TYPE_CHECKING:
    from cvxreg.model import Model


@dataclass(frozen=True, eq=False)
class Part:
    """The details of some consecutive members, from which a `Fit` is made when one is asked for."""

    certificate: Callable[[int], Certificate]
    engines: Array
    solver_coef: Array | None
    record: ConstraintRecord


@dataclass(frozen=True, eq=False, repr=False)
class Fits(Displayed):
    """`coef` is fits × features; `intercept`, `objective` and `optimal` have one entry for each fit.

    `params` maps each swept `Param` to its value in each fit. `fits[i]` is a `Fit` with those values bound.
    """

    model: Model
    kind: str  # "path", "targets" or "bootstrap"
    coef: Array
    intercept: Array
    objective: Array
    optimal: Array
    params: dict[str, Array]
    columns: Columns
    series: bool
    parts: tuple[Part, ...]
    targets: Columns | None = None

    def __post_init__(self) -> None:
        self.__dict__.update(
            {name: read_only(getattr(self, name)) for name in ("coef", "intercept", "objective", "optimal")}
        )

        self.params.update({name: read_only(values) for name, values in self.params.items()})

    @property
    def names(self) -> tuple[str, ...]:
        return self.columns.names

    def __len__(self) -> int:
        return len(self.coef)

    def __iter__(self) -> Iterator[Fit]:
        return map(self.__getitem__, range(len(self)))

    def __getitem__(self, index: int | str) -> Fit:
        if isinstance(index, str) and self.targets is not None:
            index = self.targets.position[index]
        k = within = range(len(self))[operator.index(index)]  # type: ignore[arg-type]
        for part in self.parts:
            if within < len(part.engines):
                break
            within -= len(part.engines)
        coef = self.coef[k].copy()
        own = (
            coef
            if part.solver_coef is None or np.isnan(part.solver_coef[within]).any()
            else part.solver_coef[within].copy()
        )
        model = self.model.bind(**{name: float(values[k]) for name, values in self.params.items()})
        certificate, record = part.certificate(within), part.record.member(within)
        return Fit(
            model,
            coef,
            float(self.intercept[k]),
            float(self.objective[k]),
            certificate,
            str(part.engines[within]),
            own,
            self.columns,
            self.series,
            record,
        )

    def predict(self, X: Any = None) -> Any:
        """`X·w + b` for every fit: rows × fits."""
        return predict(self.columns, self.coef.T, self.intercept, self.series, X)

    def interval(self, level: float = 0.95) -> Array:
        """The percentile range of each coefficient over the fits: features × (low, high), without the intercept."""
        if not 0 < level < 1:
            raise ModelError(f"level lies between 0 and 1, as in 0.95; got {level!r}.")
        return np.quantile(self.coef, [(1 - level) / 2, (1 + level) / 2], axis=0).T

    @property
    def share_zero(self) -> Array:
        """For each coefficient, the share of the fits in which it is exactly 0."""
        return (self.coef == 0).mean(axis=0)

    @property
    def share_active(self) -> dict[str, Any]:
        """For each constraint, entry by entry, the share of the fits in which it is on its bound."""
        share = np.concatenate([part.record.table()[3] for part in self.parts]).mean(axis=0)
        entries = self.parts[0].record.entries
        spans = zip(self.model.constraint_names, entries.scalar, entries.starts, entries.starts[1:])
        return {name: float(share[start]) if scalar else share[start:stop] for name, scalar, start, stop in spans}

    def _share_on(self, side: str) -> Array:
        counts = np.zeros(self.columns.count + 1)
        for part in self.parts:
            bounds, points = part.record.bounds, part.record.points
            on = np.zeros((self.columns.count + 1, len(points)), dtype=bool)
            np.logical_or.at(on, bounds.map.columns, (points[:, bounds.map.columns] == getattr(bounds, side)).T)
            counts += on.sum(axis=1)
        return counts[:-1] / len(self)

    @property
    def share_lower(self) -> Array:
        """For each coefficient, the share of the fits in which it is on its lower bound."""
        return self._share_on("lower")

    @property
    def share_upper(self) -> Array:
        """For each coefficient, the share of the fits in which it is on its upper bound."""
        return self._share_on("upper")

    def _about(self) -> dict[str, Any]:
        labels = {"target": list(self.targets.names)} if self.targets else {}
        return labels | self.params | {"objective": self.objective, "optimal": self.optimal}

    def to_frame(self, backend: str = "pandas") -> Any:
        """One row for each fit: its Params or target, objective, verdict, intercept and coefficients.

        A heading that a column of X also has is put in brackets.
        """
        about = self._about() | {"intercept": self.intercept}
        about = {
            f"({name})" if name in self.columns.position else name: np.array(values) for name, values in about.items()
        }
        return frame(about | dict(zip(self.names, self.coef.T.copy())), backend)

    def _sections(self) -> list[str | Grid]:
        what = {"path": "points on a path", "targets": "targets", "bootstrap": "bootstrap draws"}[self.kind]
        failed = int((~self.optimal).sum())
        title = f"Fits: {len(self):,} {what}, " + (f"{failed:,} NOT certified" if failed else "all certified optimal")
        if self.kind == "bootstrap":
            means = self.coef.mean(axis=0)
            shown = np.sort(np.argsort(-np.abs(means), kind="stable")[:MOST_ROWS])
            parts = (means, *self.interval().T, self.share_zero, self.share_lower, self.share_upper)
            grid = Grid(
                ["column", "mean", "2.5%", "97.5%", "at zero", "on lower", "on upper"],
                [("(intercept)", self.intercept.mean(), *np.quantile(self.intercept, [0.025, 0.975]), "", "", "")]
                * (self.model.intercept and not self.series)
                + [(self.columns.name(j), *(part[j] for part in parts)) for j in shown],
            )
            hidden = self.columns.count - len(shown)
        else:
            about, rows = self._about(), spaced(len(self))
            grid = Grid(
                ["fit", *about, "non-zero"],
                [(k, *(values[k] for values in about.values()), np.count_nonzero(self.coef[k])) for k in rows],
            )
            hidden = len(self) - len(rows)
        return [
            title,
            self.model.formula(self.model.intercept and not self.series),
            grid,
            *[f"Not shown: {hidden:,} more. See .to_frame()."] * (hidden > 0),
        ]
