"""The useful range of a penalty's strength.

With the objective written `f(x) + λ·P(x)`, a norm's solution stops changing at a finite λ: the least at which
it reaches the point `x∞` that minimises `f` among the minimisers of `P`.
"""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from cvxreg.data.design import Design
from cvxreg.errors import ModelError, NotCertifiedError
from cvxreg.language.declaration import Declaration
from cvxreg.problem.atoms import Groups
from cvxreg.problem.binding import bind
from cvxreg.problem.problem import Problem
from cvxreg.problem.separable import Separable
from cvxreg.runtime.arrays import TINY, Array, or_else
from cvxreg.workflows.conflicts import infeasible_error
from cvxreg.workflows.options import Options
from cvxreg.workflows.solving import Solved, solve

NO_EFFECT = (
    "The solution does not change with {name}: its penalty is constant there, as a uniform l1(w) is on a "
    "simplex, or there is nothing to fit. Tune another penalty, such as ridge(w), or weight the l1."
)


class _Probe(NamedTuple):
    strength: float
    point: Array
    rest: float  # f
    penalty: float  # P
    rounding: float  # in P


class Strengths:
    def __init__(self, model: Declaration, data: Design, name: str, options: Options) -> None:
        self.model, self.data, self.name, self.options = model, data, name, options
        self.none, one = self.at(0.0), self.at(1.0)
        pairs = list(zip(self.none.terms, one.terms))
        self.tuned = [replace(b, strength=b.strength - a.strength) for a, b in pairs if b.strength[0] != a.strength[0]]
        scalars = [s for _, constraint in model.declared for s in constraint.scalars()]
        if (
            any(term.strength[0] < 0 for term in self.tuned)
            or any(name in s.names for s in scalars)
            or any(len(p.strength.names) > 1 for p in model.objective.penalties)
        ):
            raise ModelError(
                f"There is no automatic grid for {name!r}, which does more than strengthen a penalty. Give its values."
            )
        if not self.tuned:
            raise ModelError(NO_EFFECT.format(name=name))
        self.reach = (data.spread[0] / (np.ones(data.m) if data.diagonal else data.extent))[None]
        self.typical_loss = float(self.none.loss.value(data.spread)[0])

    def at(self, *values: float) -> Problem:
        return bind(self.model, self.data, {self.name: np.array(values)})

    def _solved(self, problem: Problem) -> Solved:
        solved = solve(problem, self.options)
        if self.options.clock.expired:
            raise NotCertifiedError("The time limit ran out while the grid was being found. Raise it, or give a grid.")
        if solved.infeasible[0]:
            raise infeasible_error(self.at(0.0), self.model.constraint_names)
        return solved

    def span(self) -> tuple[float, float]:
        """(top, bottom)."""
        data = self.data
        if all(term.atom.degree == 2 for term in self.tuned):
            return self._ridge_span()
        if self.none.has_custom:
            return self._ladder_span(self.typical_loss / (abs(self._penalty(self.reach / data.m)) or 1.0))
        guess = self.typical_loss / (self._bulk(self.reach) + TINY)
        top = self._closed_form() or self._searched(guess)
        if top is None:
            return self._ladder_span(guess)
        return top, min(1e-4 * top, 1e-2 * guess) if data.diagonal else top * (1e-2 if data.n < data.p else 1e-4)

    def _penalty(self, point: Array) -> float:
        return float(np.nan_to_num(sum(term.value(point)[0] for term in self.tuned), posinf=0.0))

    def _bulk(self, point: Array) -> float:
        """The norms among the tuned terms, if nothing in them cancelled."""
        norms = (term for term in self.tuned if term.atom.degree == 1)
        return float(sum(t.strength[0] * t.atom.value(t.map.magnitude(point) + np.abs(t.map.offset))[0] for t in norms))

    def _ridge_span(self) -> tuple[float, float]:
        """From far above to far below the strength at which each row is as stiff as the data along it."""
        data, tops, bottoms = self.data, [], []
        stiffness = 2 * self.typical_loss / self.reach[0] ** 2 / (data.n if data.diagonal else 1)
        for term in self.tuned:
            of = term.map
            softness = term.strength[0] * np.bincount(of.rows, of.values**2 / stiffness[of.columns], len(of))
            order = 0 if of.unit or len(of.values) > 4 * len(of) else len(of.values) / len(of) - 1  # of a difference
            tops.append(max(1e3, min(float(len(of)) ** (2 * order), 1e12), data.p) / or_else(softness, np.inf).min())
            bottoms.append(1e-4 / softness.max())
        # Correlated columns, and large means without an intercept, have directions far softer than any column.
        flattest = (
            1.0
            if data.diagonal
            else float((or_else(data.sd, data.extent[: data.p]) / data.extent[: data.p]).min()) ** 2
        )
        if data.has_gram:
            flattest = min(flattest, max(100 * data.factor().rcond ** 2, 1e-10))
        return max(tops), min(bottoms) * flattest

    def _ladder_span(self, guess: float) -> tuple[float, float]:
        """Where no last change can be found: the decades over which all but a thousandth of it happens."""
        ladder = guess * 10.0 ** np.arange(6, -7, -1)
        solved = self._solved(self.at(*ladder))
        good = np.flatnonzero(solved.verdicts.optimal(1e-4))
        points = solved.solution.points[good] / self.reach
        moves = np.linalg.norm(np.diff(points, axis=0), axis=1)
        if not moves.sum() > 1e-6 * np.abs(points).max(initial=0.0):
            raise ModelError(NO_EFFECT.format(name=self.name))
        moving = np.flatnonzero(moves > 1e-3 * moves.sum())
        return ladder[good[moving[0]]], ladder[good[moving[-1] + 1]]

    def _closed_form(self) -> float | None:
        """For L1 or groups on plain coefficients under bounds: the largest force on a coefficient held at 0."""
        none, data = self.none, self.data
        norms = [term for term in self.tuned if term.atom.degree == 1]
        grouped = len(norms) == 1 and isinstance(norms[0].atom, Groups) and bool((norms[0].map.values == 1).all())
        plain = all(term.map.distinct and not term.map.shifted and (term.folded or grouped) for term in self.tuned)
        others_fold = sum(not term.folded for term in none.terms) == grouped
        if not plain or not others_fold or len(none.rows) or none.budgets or none.loss.width == 0:
            return None
        costs, rates = Separable.of(none), Separable.of(none.changed(terms=tuple(self.tuned)))
        held = np.zeros(data.m, dtype=bool)
        for term in norms:
            held[term.map.columns[term.map.values != 0]] = True
        lower, upper = costs.lower[0], costs.upper[0]
        if (lower[held] > 0).any() or (upper[held] < 0).any() or costs.kink[held].any() or rates.ridge[0, ~held].any():
            return None
        if (
            none.loss.quadratic
            and (held | (data.size == 0))[: data.p].all()
            and data.setup.centred == data.setup.intercept
        ):
            force = data.pull[0]
        else:
            rest = none.with_box(np.where(held, 0.0, lower)[None], np.where(held, 0.0, upper)[None])
            force = -data.sweep(self._solved(rest).solution.points).gradient[0]
        force = force - costs.tilt[0]
        force = np.maximum(np.maximum(force * (upper > 0), -force * (lower < 0)) - costs.weight[0], 0)
        if isinstance(atom := norms[0].atom, Groups):
            top = (atom.norms(force[norms[0].map.columns]) / atom.weight).max() / norms[0].strength[0]
        else:
            top = (force[held] / rates.weight[0, held]).max(initial=0.0)
        if not top > 0:
            raise ModelError(NO_EFFECT.format(name=self.name))
        return float(top) * (1 + 1e-13)

    def _probe(self, strength: float) -> _Probe:
        solved = self._solved(self.at(strength))
        point = solved.solution.points
        return _Probe(
            strength, point, float(self.none.objective(point)[0]), self._penalty(point), 1e-13 * self._bulk(point)
        )

    def _searched(self, guess: float) -> float | None:
        """Bracket it by decades, then close in from below.

        At any lower λ, `(f∞ − f)/(P − P∞)` is the strength at which `x∞` ties with that solution (Dinkelbach's
        step). On the last piece of a piecewise linear path it lies exactly midway to the top.
        """
        ceiling = guess * 1e5 * self.data.m * (self.data.n**2 if self.data.diagonal else 1)
        before = limit = self._probe(guess * self.data.m)
        while limit.penalty > limit.rounding and limit.strength < ceiling:
            before, limit = limit, self._probe(100 * limit.strength)

        def changed(probe: _Probe) -> bool:
            return probe.penalty > limit.penalty + limit.rounding + probe.rounding

        if (
            limit.penalty > limit.rounding
            and (np.abs(limit.point - before.point) > 1e-10 * (self.reach + np.abs(limit.point))).any()
        ):
            return None
        high, low = limit.strength, before
        while not changed(low):
            if low.strength < 1e-9 * guess:
                raise ModelError(NO_EFFECT.format(name=self.name))
            high, low = low.strength, self._probe(low.strength / 4)
        estimate = np.inf
        for _ in range(40):
            tie = max((limit.rest - low.rest) / (low.penalty - limit.penalty), low.strength)
            previous, estimate = estimate, 2 * tie - low.strength
            settled = abs(estimate - previous) <= 1e-7 * estimate
            if tie >= high or (not settled and not changed(low := self._probe(tie * (1 + 1e-10)))):
                return min(tie * (1 + 1e-10), high)
            if settled:
                break
        for margin in (1e-10, 1e-8, 1e-6, 1e-4, 1e-2):
            if estimate * (1 + margin) < high and not changed(self._probe(estimate * (1 + margin))):
                return estimate * (1 + margin)
        return high
