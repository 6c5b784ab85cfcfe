"""The parts of the augmented Lagrangian. Each is a function of some rows `z = A·x + c`.

A block with multiplier `v` and stiffness `σ` answers `z` with the force `step(v + σ·z)`. That is the
gradient of a smoothed copy of its term, and the next multiplier.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from cvxreg.problem.affine import Affine
from cvxreg.problem.atoms import Groups
from cvxreg.problem.atoms.base import Bends, Step
from cvxreg.problem.problem import Problem, Term
from cvxreg.runtime.arrays import Array, or_else
from cvxreg.runtime.caching import cached_property


class Response(NamedTuple):
    """A force, and its derivative in z: `diag(curvature) − bends·bends' + ridge·ridge'`."""

    force: Array
    curvature: Array
    bends: Bends | None = None
    ridge: Array | None = None

    def change(self, dz: Array) -> Array:
        result = self.curvature * dz
        if self.bends is not None:
            values, which = self.bends
            result -= values * np.bincount(which, values * dz)[which]
        return result if self.ridge is None else result + self.ridge * (self.ridge @ dz)


class Block:
    smooth = False  # smooth blocks are used as they are, with no multiplier to converge
    least_stiffening, most_stiffening = 1.0, 1e8

    def __init__(self, rows: Any, offset: Array, natural: Array, v: Array | None = None) -> None:
        """`rows` is an `Affine`, whose own offset is not used, or else the data's matrix."""
        self.map: Affine | None = rows if isinstance(rows, Affine) else None
        self.matrix = rows if self.map is None else self.map.matrix
        self.transposed, self.offset, self.natural = self.matrix.T, offset, natural
        self.v = np.zeros(len(offset)) if v is None else v.copy()
        self.sigma = natural.copy()

    @cached_property
    def squares(self) -> Any:
        """Of the entries of `transposed`."""
        return self.transposed**2

    def respond(self, z: Array) -> Response:
        raise NotImplementedError

    def force(self, z: Array) -> Array:
        return self.respond(z).force

    def pinned(self, z: Array) -> list[tuple[Affine, Array, Array]]:
        """(map, which rows, their values) for rows that sit on a kink or a bound."""
        return []


def natural_stiffness(of: Affine, stiffness: Array) -> Array:
    """The curvature that the rest of the objective has along each row, roughly."""
    return 1 / or_else(np.bincount(of.rows, of.values**2 / stiffness[of.columns], len(of)), 1.0)


def _response(step: Step, sigma: Array) -> Response:
    bends = step.bends and Bends(step.bends.values * np.sqrt(sigma), step.bends.which)
    return Response(step.multiplier, sigma * step.slope, bends)


class LossBlock(Block):
    """`z` is the fitted value less the target."""

    def __init__(
        self, problem: Problem, matrix: Any, offset: Array, weights: Array, residual: float, v: Array | None
    ) -> None:
        super().__init__(matrix, offset, or_else(weights, 1.0) / residual, v)
        self._loss, self._weights, self.smooth = problem.loss, weights, problem.loss.width > 0
        self.most_stiffening = 1e9

    def respond(self, z: Array) -> Response:
        loss, weights = self._loss, self._weights
        slope, stiffness = (
            (weights / loss.width * z, weights / loss.width) if self.smooth else (self.v + self.sigma * z, self.sigma)
        )
        if loss.quadratic:
            return Response(slope, stiffness)
        force = np.clip(slope, -loss.high * weights, -loss.low * weights)
        return Response(force, stiffness * ((force == slope) & (weights > 0)))


class Interval(Block):
    def __init__(self, of: Affine, lower: Array, upper: Array, stiffness: Array, v: Array | None) -> None:
        super().__init__(of, np.zeros(len(of)), natural_stiffness(of, stiffness), v)
        self._of, self._lower, self._upper = of, lower, upper
        if not of.unit:  # over columns that move together it meets far more curvature than `natural` says
            self.least_stiffening = 1e3

    def respond(self, z: Array) -> Response:
        force = np.maximum(self.v + self.sigma * (z - self._upper), 0) + np.minimum(
            self.v + self.sigma * (z - self._lower), 0
        )
        return Response(force, self.sigma * ((force != 0) | (self._lower == self._upper)))

    def pinned(self, z: Array) -> list[tuple[Affine, Array, Array]]:
        response = self.respond(z)
        return [(self._of, response.curvature > 0, np.where(response.force > 0, self._upper, self._lower))]


class Penalty(Block):
    def __init__(self, term: Term, strength: float, stiffness: Array, v: Array | None) -> None:
        of = term.map
        super().__init__(of, of.offset, term.atom.shared(natural_stiffness(of, stiffness)), v)
        self.term, self.strength, self.smooth = term, strength, term.atom.degree == 2
        if of.unit and not term.atom.polyhedral:
            self.most_stiffening = 1e40  # on single coefficients this harms no factor, and mixed scales need it

    def respond(self, z: Array) -> Response:
        if self.smooth:
            return Response(self.force(z), np.full(len(z), self.strength))
        return _response(self.term.atom.step(self.v + self.sigma * z, self.sigma, self.strength), self.sigma)

    def force(self, z: Array) -> Array:
        if self.smooth:
            return self.strength * z
        return self.term.atom.step(self.v + self.sigma * z, self.sigma, self.strength).multiplier

    def pinned(self, z: Array) -> list[tuple[Affine, Array, Array]]:
        if self.smooth:
            return []
        return [(self.term.map, self.force(z) == self.v + self.sigma * z, -self.offset)]


class Tangent(Block):
    """A custom term near a solver's answer: the solver's slope, and a spring to stay near."""

    smooth = True

    def __init__(self, term: Term, point: Array, stiffness: Array, v: Array) -> None:
        of = term.map
        super().__init__(of, -of.linear(point[None])[0], natural_stiffness(of, stiffness), v)

    def respond(self, z: Array) -> Response:
        return Response(self.v + self.natural * z, self.natural)


class BudgetBlock(Block):
    """The terms act as penalties at the one price that makes their proximal point spend exactly the limit."""

    def __init__(self, terms: list[Term], limit: float, stiffness: Array, v: Array | None, price: float) -> None:
        of = Affine.stack([term.map for term in terms], terms[0].map.width, all(term.map.unit for term in terms))
        natural = np.concatenate([term.atom.shared(natural_stiffness(term.map, stiffness)) for term in terms])
        super().__init__(of, of.offset, natural, v)
        ends = np.cumsum([len(term.map) for term in terms])
        self.parts = [(term, slice(end - len(term.map), end)) for term, end in zip(terms, ends)]
        self._limit, self.price, self.trials = limit, price, 0
        if all(term.map.unit and not term.atom.polyhedral for term in terms):
            self.most_stiffening = 1e40

    def _steps(self, t: Array, price: float) -> list[Step]:
        return [term.atom.step(t[rows], self.sigma[rows], price * term.strength[0]) for term, rows in self.parts]

    def _overspent(self, t: Array, price: float) -> float:
        total, self.trials = -self._limit, self.trials + 1
        for (term, rows), step in zip(self.parts, self._steps(t, price)):
            total += term.strength[0] * term.atom.value(((t[rows] - step.multiplier) / self.sigma[rows])[None])[0]
        return total

    def _price(self, t: Array) -> float:
        from scipy.optimize import brentq

        if self._overspent(t, 0.0) <= 0:
            return 0.0
        if len(self.parts) == 1 and (term := self.parts[0][0]).is_norm2:  # the step shortens t by price × rate
            assert isinstance(term.atom, Groups)
            rate = float(term.strength[0] * term.atom.weight[0])
            return max(float(np.linalg.norm(t) - self.sigma[0] * self._limit / rate) / rate, 0.0)
        low = high = self.price or float(np.abs(t).max())
        if self._overspent(t, high) > 0:
            for factor in np.geomspace(1.001, 1e30, 25):
                low, high = high, min(high * factor, 1e150)
                if self._overspent(t, high) <= 0:
                    break
            else:
                return high
        else:
            low = 0.999 * high if self._overspent(t, 0.999 * high) > 0 else 0.0
        return brentq(
            lambda price: self._overspent(t, price), low, high, xtol=1e-300, rtol=1e-15, maxiter=200, disp=False
        )

    def _priced_steps(self, z: Array) -> list[Step]:
        """At the price that keeps the limit; none if the limit does not bind."""
        self.price = self._price(t := self.v + self.sigma * z)
        return self._steps(t, self.price) if self.price else []

    def force(self, z: Array) -> Array:
        return np.concatenate([step.multiplier for step in self._priced_steps(z)] or [np.zeros(len(z))])

    def respond(self, z: Array) -> Response:
        if not (steps := self._priced_steps(z)):
            return Response(np.zeros(len(z)), np.zeros(len(z)))
        force, slope = (np.concatenate(parts) for parts in list(zip(*steps))[:2])
        bends = Bends(np.zeros(len(z)), np.zeros(len(z), np.intp))
        for (_, rows), step in zip(self.parts, steps):
            if step.bends:
                bends.values[rows], bends.which[rows] = step.bends.values, step.bends.which + rows.start
        response = _response(Step(force, slope, bends), self.sigma)
        # The price moves with z to keep the limit; `lean` is the force's derivative in the price.
        gradient = force / self.price
        lean = gradient - response.change(gradient / self.sigma)
        weight = float(gradient @ (lean / self.sigma))
        self.price_slope = lean / weight if weight > 0 else 0 * lean
        return response._replace(ridge=self.price_slope * max(weight, 0) ** 0.5)

    def pinned(self, z: Array) -> list[tuple[Affine, Array, Array]]:
        held = self.force(z) == self.v + self.sigma * z
        return [(term.map, held[rows], -term.map.offset) for term, rows in self.parts]
