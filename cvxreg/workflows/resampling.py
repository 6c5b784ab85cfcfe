"""Many fits of one bound model: to many targets, or to bootstrap draws of the rows."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from cvxreg.data.inputs import Rows, is_dask
from cvxreg.data.moments import Moments
from cvxreg.data.opening import design_of
from cvxreg.errors import DataError, ModelError
from cvxreg.problem.binding import bind
from cvxreg.problem.solution import Solution
from cvxreg.results.fits import Fits
from cvxreg.runtime.limits import require_memory
from cvxreg.runtime.threads import even_spans
from cvxreg.workflows.batches import run_all
from cvxreg.workflows.conflicts import infeasible_error
from cvxreg.workflows.fitting import start_of
from cvxreg.workflows.options import Options, require_count
from cvxreg.workflows.reporting import Piece, failures, refuse, to_fits
from cvxreg.workflows.solving import feasible, solve

if TYPE_CHECKING:
    from cvxreg.model import Model

_PIECE = 2**21  # numbers in one piece of the targets


def _require_rows(X: Any, call: str) -> None:
    if isinstance(X, Moments) or is_dask(X):
        raise DataError(f"{call} needs the rows in memory, not a summary or Dask input. Pass an array or a frame.")


def fit_many(model: Model, X: Any, Y: Any, sample_weight: Any, options: Options) -> Fits:
    _require_rows(X, "fit_many")
    rows = Rows.read(X, Y, sample_weight, many=True)
    data, count = design_of(replace(rows, targets=rows.targets[:1]), model), len(rows.targets)
    require_memory(4 * count * data.m, f"{count:,} fits", "Fit the targets in several calls.")
    first = bind(model, data)
    if first.constrained and not feasible(first):
        raise infeasible_error(first, model.constraint_names)
    if model.loss.quadratic and not data.diagonal and data.m <= min(data.n, 10 * count, 3000):
        data.factor()  # once, for every piece

    def work(members: slice) -> Piece:
        # Binding anew gives each thread its own CVXPY objects for custom terms.
        targets = data.with_targets(rows.targets[members])
        problem = bind(model, targets) if first.has_custom else first.on_other_data()(targets)
        return Piece.of(model, problem, solve(problem, options, start_of(problem, options)), options)

    length = 16
    if model.loss.quadratic and first.is_qp:  # long pieces save Python's time, and several keep the threads busy
        length = max(min(_PIECE // max(data.n, 8 * data.m), max(count // 8, 60_000 // data.m, 500)), 16)
    pieces = run_all(work, even_spans(count, length), "targets", options, heavy=model.loss.quadratic and first.is_qp)
    fits = to_fits(model, "targets", pieces, first, {}, rows.target_names)
    if message := failures(pieces, options, rows.target_names):
        refuse(message, fits, options)
    return fits


def bootstrap(
    model: Model, X: Any, y: Any, sample_weight: Any, n: int, block: int | None, random_state: Any, options: Options
) -> Fits:
    _require_rows(X, "bootstrap")
    n, length = require_count(n, "n"), 1 if block is None else require_count(block, "block")
    rows = Rows.read(X, y, sample_weight)
    data = design_of(rows, model)
    counted = np.flatnonzero(data.row_weights)
    if length > len(counted):
        raise ModelError(f"block={length} is longer than the {len(counted)} rows. Use shorter blocks.")
    require_memory(4 * n * data.m, f"{n:,} draws", "Use fewer.")
    whole = bind(model, data)
    solved = solve(whole, options, start_of(whole, options))
    if solved.infeasible[0]:
        raise infeasible_error(whole, model.constraint_names)
    if isinstance(random_state, np.random.RandomState):
        random_state = random_state.randint(2**31)
    seed = int(np.random.default_rng(random_state).integers(2**62))

    def work(draw: int) -> Piece:
        """A draw is a weight for each row: how often it was picked. Blocks wrap round, so no row is favoured."""
        starts = np.random.default_rng([seed, draw]).integers(len(counted), size=-(-len(counted) // length))
        picked = counted[(starts[:, None] + np.arange(length)).ravel()[: len(counted)] % len(counted)]
        counts = np.bincount(picked, minlength=rows.count).astype(np.float64)
        problem = bind(
            model, design_of(replace(rows, weights=counts if rows.weights is None else counts * rows.weights), model)
        )
        start = Solution.at(problem, solved.solution.points * (problem.data.size > 0))
        return Piece.of(model, problem, solve(problem, options, start), options)

    pieces = run_all(work, range(n), "bootstrap", options, heavy=data.n * data.m > 1e5 and not whole.has_custom)
    fits = to_fits(model, "bootstrap", pieces, whole, {})
    if message := failures(pieces, options):
        refuse(message, fits, options)
    return fits
