"""From the engines' and the certificate's arrays to what the user gets, or to the error they get instead."""

from __future__ import annotations

import warnings
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from cvxreg.data.columns import Columns
from cvxreg.data.design import Design
from cvxreg.errors import NotCertifiedError, NotCertifiedWarning
from cvxreg.language.declaration import Declaration
from cvxreg.problem.problem import Entries, Problem
from cvxreg.results.certificate import Certificate
from cvxreg.results.constraints import ConstraintRecord
from cvxreg.results.display import some
from cvxreg.results.fit import Fit
from cvxreg.results.fits import Fits, Part
from cvxreg.runtime.arrays import Array
from cvxreg.verification.certify import Verdicts
from cvxreg.workflows.conflicts import infeasible_error
from cvxreg.workflows.options import Options
from cvxreg.workflows.solving import Solved
from cvxreg.workflows.uniqueness import ambiguous_columns

if TYPE_CHECKING:
    from cvxreg.model import Model

_CUSTOM_NOTE = (
    "The custom term is checked through CVXPY's reformulation of it, and the gap covers moves as large as "
    "the largest coefficient, in standardised units."
)


@dataclass(frozen=True)
class Wording:
    """Puts one member's verdict in words. It keeps no data, so that a `Fits` can hold it."""

    model: Declaration
    columns: Columns
    entries: Entries
    verdicts: Verdicts
    loss_weight: float
    tol: float
    notes: tuple[str, ...]

    @staticmethod
    def of(model: Declaration, problem: Problem, verdicts: Verdicts, tol: float) -> Wording:
        data = problem.data
        notes = (f"It covers {data.covers}.",) * (data.covers != Design.covers) + (_CUSTOM_NOTE,) * problem.has_custom
        return Wording(model, data.columns, problem.entries, verdicts, problem.loss_weight, tol, notes)

    def constraint(self, entry: int) -> tuple[str, str]:
        """The name of the constraint that owns an entry, and a phrase for the entry."""
        owner = int(self.entries.owner(entry))
        name = self.model.constraint_names[owner]
        return name, f"{name!r}" if self.entries.scalar[
            owner
        ] else f"{name!r} (entry {entry - self.entries.starts[owner]})"

    def __call__(self, k: int) -> Certificate:
        found, tol = self.verdicts, self.tol
        gap, floor, violation, stationarity = (
            float(part[k]) for part in (found.gap, found.floor, found.violation, found.stationarity)
        )
        worst, finding = None if found.column[k] < 0 else self.columns.name(found.column[k]), ""
        if violation <= tol and gap <= tol + floor and stationarity <= tol**0.5:
            status = "optimal"
        elif violation > tol:
            status, (worst, where) = "violated", self.constraint(found.entry[k])
            finding = f"The constraint {where} is broken by {found.overshoot[k]:.6g}."
        else:
            status, finding = "inconclusive", f"The objective could be above the optimum by {gap:.1e}, relatively."
            if stationarity > tol**0.5 and worst is not None:
                finding = f"The objective still falls as {worst!r} {'falls' if found.force[k] > 0 else 'rises'}."
            elif stationarity > tol**0.5 and found.loosest[k] >= 0:
                worst, where = self.constraint(found.loosest[k])
                finding = f"The constraint {where} has slack where it should bind."
        return Certificate(
            status,
            gap,
            floor,
            violation,
            stationarity,
            worst,
            tol,
            float(found.objective[k]) * self.loss_weight,
            finding,
            self.notes,
        )


def _record(problem: Problem, solved: Solved) -> ConstraintRecord:
    solution = solved.solution
    points = solution.points if problem.constrained else solution.points[:, :0].copy()
    spent = problem.spent(solution.points)
    return ConstraintRecord(
        problem.bounds,
        problem.rows,
        problem.entries,
        points,
        solved.verdicts.pressure,
        solution.rows,
        spent,
        problem.limits,
        solution.prices,
        problem.loss_weight,
    )


def refuse(message: str, result: Any, options: Options) -> None:
    if options.strict:
        raise NotCertifiedError(f"{message} The best candidate is this error's .fit; strict=False returns it.", result)
    warnings.warn(message, NotCertifiedWarning, stacklevel=5)


def _advice(notes: Sequence[str], options: Options) -> str:
    if options.clock.expired:
        advice = "Raise time_limit."
    else:
        advice = (
            "Try a larger tol, or drop near-copies of columns." if options.engine == "auto" else "Try engine='auto'."
        )
    return f"Tried: {'; '.join(dict.fromkeys(notes))}. {advice}"


def to_fit(model: Model, problem: Problem, solved: Solved, options: Options) -> Fit:
    if solved.infeasible[0]:
        raise infeasible_error(problem, model.constraint_names)
    data, solution = problem.data, solved.solution
    (coef,), (intercept,) = data.to_user(solution.points)
    certificate = Wording.of(model, problem, solved.verdicts, options.tol)(0)
    ambiguous = ambiguous_columns(problem, solved) if certificate.optimal else None
    own = coef if solution.solver_points is None else solution.solver_points[0, : data.p]
    fit = Fit(
        model,
        coef,
        float(intercept),
        certificate.objective,
        certificate,
        solved.engines[0],
        own,
        data.columns,
        data.diagonal,
        _record(problem, solved),
        None if ambiguous is None else tuple(map(data.columns.name, ambiguous)),
    )
    if not certificate.optimal:
        refuse(f"No answer was certified optimal. {certificate.finding} {_advice(solved.notes, options)}", fit, options)
    return fit


@dataclass(frozen=True)
class Piece:
    """Some members of a batch, finished, with their data let go."""

    coef: Array
    intercept: Array
    objective: Array
    optimal: Array
    infeasible: Array
    part: Part
    notes: list[str]

    @staticmethod
    def of(model: Model, problem: Problem, solved: Solved, options: Options) -> Piece:
        data, verdicts, own = problem.data, solved.verdicts, solved.solution.solver_points
        wording = Wording.of(model, problem, replace(verdicts, held=verdicts.held[:, :0]), options.tol)
        part = Part(wording, solved.engines, None if own is None else own[:, : data.p], _record(problem, solved))
        optimal = verdicts.optimal(options.tol) & ~solved.infeasible
        return Piece(
            *data.to_user(solved.solution.points),
            verdicts.objective * problem.loss_weight,
            optimal,
            solved.infeasible,
            part,
            solved.notes,
        )


def to_fits(
    model: Model,
    kind: str,
    pieces: list[Piece],
    first: Problem,
    params: dict[str, Array],
    targets: Columns | None = None,
) -> Fits:
    """`first` is the first member's problem, which explains the conflict if every member is infeasible."""
    if all(piece.infeasible.all() for piece in pieces):
        raise infeasible_error(first, model.constraint_names)
    parts = [[getattr(piece, name) for piece in pieces] for name in ("coef", "intercept", "objective", "optimal")]
    coef, intercept, objective, optimal = (part[0] if len(part) == 1 else np.concatenate(part) for part in parts)
    return Fits(
        model,
        kind,
        coef,
        intercept,
        objective,
        optimal,
        params,
        first.data.columns,
        first.data.diagonal,
        tuple(piece.part for piece in pieces),
        targets,
    )


def failures(pieces: list[Piece], options: Options, targets: Columns | None = None) -> str | None:
    """Which members failed and why, or None if all are certified."""
    optimal, infeasible = (
        np.concatenate([getattr(piece, name) for piece in pieces]) for name in ("optimal", "infeasible")
    )
    if optimal.all():
        return None

    def listed(which: Array) -> str:
        return some([targets.name(k) if targets and targets.labels else str(k) for k in np.flatnonzero(which).tolist()])

    message = f"{(~optimal).sum():,} of {len(optimal):,} fits were not certified optimal: {listed(~optimal)}."
    if infeasible.any():
        message += f" The constraints cannot hold in {listed(infeasible)}; leave those out."
    if (~optimal & ~infeasible).any():
        message += " " + _advice([note for piece in pieces for note in piece.notes], options)
    return message
