"""The outcome of cross-validation."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from cvxreg.results.display import Displayed, Grid, frame, spaced
from cvxreg.results.fit import Fit
from cvxreg.results.fits import Fits
from cvxreg.runtime.arrays import Array


def standard_error(scores: Array) -> Array:
    folds = scores.shape[1]
    return scores.std(axis=1, ddof=1) / folds**0.5 if folds > 1 else np.zeros(len(scores))


@dataclass(frozen=True, eq=False, repr=False)
class CVResult(Displayed):
    """`scores` is grid × folds, lower being better. `best` is the fit on all rows at grid point `index`."""

    best: Fit
    params: dict[str, float]
    scores: Array
    path: Fits
    index: int
    rule: str

    _hints: ClassVar[dict[str, str]] = dict.fromkeys(
        ("coef", "coef_", "named", "intercept", "certificate", "constraints", "save"), "The chosen fit is .best."
    )

    @property
    def mean(self) -> Array:
        """The folds' plain mean at each grid point."""
        return self.scores.mean(axis=1)

    @property
    def stderr(self) -> Array:
        """The standard error of `mean`: the folds' standard deviation (ddof 1) over √folds."""
        return standard_error(self.scores)

    def predict(self, X: Any = None) -> Any:
        """The best fit's predictions."""
        return self.best.predict(X)

    def _table(self) -> dict[str, Any]:
        return self.path.params | {
            "mean score": self.mean,
            "standard error": self.stderr,
            "non-zero": np.count_nonzero(self.path.coef, axis=1),
        }

    def to_frame(self, backend: str = "pandas") -> Any:
        """One row for each grid point."""
        return frame(self._table() | {"chosen": np.arange(len(self.scores)) == self.index}, backend)

    def _sections(self) -> list[str | Grid]:
        chosen, table = ", ".join(f"{name} = {value:.6g}" for name, value in self.params.items()), self._table()
        shown = sorted({*spaced(len(self.scores))[:: 1 if len(self.scores) <= 12 else 3], self.index})
        grid = Grid(
            [*table, ""], [(*(values[k] for values in table.values()), "chosen" * (k == self.index)) for k in shown]
        )
        count, folds = self.scores.shape
        title = f"Cross-validation: {chosen}, by rule {self.rule!r} on {folds} folds"
        note = "The score is the held-out loss (for squared loss, half the mean squared error), or minus the scorer's."
        note += f"\nNot shown: {count - len(shown):,} more grid points. See .to_frame()." * (len(shown) < count)
        return [title, grid, note, *self.best._sections()]
