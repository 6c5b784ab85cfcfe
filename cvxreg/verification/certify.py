"""The verdict on an engine's answers, from the user's data and nothing that the engine says on trust."""

from __future__ import annotations

from dataclasses import dataclass, fields

import numpy as np

from cvxreg.problem.problem import Problem
from cvxreg.problem.solution import Solution
from cvxreg.runtime.arrays import TINY, Array, Members
from cvxreg.runtime.limits import Clock
from cvxreg.verification.evidence import Evidence
from cvxreg.verification.feasibility import violation
from cvxreg.verification.gap import Prices

_QUICK = 400  # columns


@dataclass
class Verdicts:
    """One row per member. `objective` is the problem's; `gap` and `floor` are relative to `reference`."""

    objective: Array
    reference: Array
    gap: Array
    floor: Array
    rounding: Array  # the floor in the objective's own units
    stationarity: Array
    column: Array  # where stationarity is worst, or −1 if that is in complementarity
    force: Array  # the gradient left on that column
    loosest: Array  # the constraint entry with the worst complementarity, or −1
    violation: Array
    entry: Array  # the constraint entry that is most broken, or −1
    overshoot: Array
    pressure: Array  # the multiplier on each coefficient's bounds; no columns if there are none
    held: Array  # whether a breakpoint holds each coefficient with room to spare; no columns in a batch

    def optimal(self, tol: float) -> Array:
        return (self.violation <= tol) & (self.gap <= tol + self.floor) & (self.stationarity <= tol**0.5)

    def take(self, members: Members) -> Verdicts:
        return Verdicts(*(getattr(self, field.name)[members] for field in fields(self)))

    def put(self, members: Members, other: Verdicts) -> None:
        for field in fields(self):
            if (own := getattr(self, field.name)).size:
                own[members] = getattr(other, field.name)


def measured(evidence: Evidence, gap: Array) -> Verdicts:
    """The verdicts, given a bound on objective minus optimum in the problem's own units."""
    count, scale = len(gap), evidence.reference + TINY
    finite = np.isfinite(evidence.objective)
    perfect = (evidence.objective == 0) & evidence.problem.never_negative  # optimal, whatever the multipliers
    gap = np.fmin(gap, evidence.objective) if evidence.problem.never_negative else gap
    return Verdicts(
        evidence.objective,
        evidence.reference,
        np.where(finite, gap / scale, np.inf),
        np.where(finite & (evidence.reference > 0), evidence.floor / scale, 0.0),
        evidence.floor,
        np.where(perfect, 0.0, evidence.stationarity),
        evidence.column,
        evidence.leftover[np.arange(count), evidence.column],
        evidence.loosest,
        *violation(evidence.problem, evidence.points),
        evidence.pressure if len(evidence.pressure) else np.zeros((count, 0)),
        evidence.held() if count == 1 else np.zeros((count, 0), dtype=bool),
    )


@np.errstate(all="ignore")  # a wild candidate overflows into a gap that fails
def certify(
    problem: Problem,
    solution: Solution,
    tol: float,
    *,
    aim: float | None = None,
    precise: bool = False,
    most_columns: float = np.inf,
    clock: Clock | None = None,
) -> Verdicts:
    """Cheap bounds for the whole batch first; then, while a gap is above `aim`, dearer and tighter ones.

    Those are not tried if they need a dense factor of more than `most_columns`, or on many columns once the
    `clock` has run out.
    """
    aim = tol if aim is None else aim
    evidence = Evidence(problem, solution, precise=precise, aim=aim)
    verdicts = measured(evidence, evidence.slack + Prices(evidence).shared())
    hopeful = np.isfinite(verdicts.objective) & (verdicts.violation <= tol) & (verdicts.stationarity <= tol**0.5)
    for k in (hopeful & ~(verdicts.gap <= aim + verdicts.floor)).nonzero()[0].tolist():
        from cvxreg.verification.correction import corrected

        one = slice(k, k + 1)
        for careful in (True,) if evidence.precise else (False, True):
            if clock and problem.data.m > _QUICK and clock.expired:
                break
            reuse = problem.count == 1 and careful == evidence.precise
            single = evidence if reuse else Evidence(problem.take(one), solution.take(one), precise=careful, aim=aim)
            allowed = (aim + verdicts.floor[k]) * verdicts.reference[k]
            if single.precise != careful or single.slack[0] > (tol + verdicts.floor[k]) * verdicts.reference[k]:
                break
            slack = single.slack[0]
            gap = slack + corrected(Prices(single), max(allowed / 1000, TINY), allowed - slack, most_columns)
            verdicts.gap[k] = np.fmin(verdicts.gap[k], gap / (verdicts.reference[k] + TINY))
            if gap <= allowed:
                break
    return verdicts
