"""What the leftover gradient can be worth: a bound on `−leftover·Δ − growth(Δ)` for the step Δ to the optimum.

Every term is at least 0 and the optimum costs no more than the point, which confines Δ. So a column can
carry leftover at a price: by its *radius* (constraints), its *curvature* (ridge) or its *pull* (a norm).
Columns with no such price hand theirs to the loss, through a factor of the data. A tiny gradient along a
direction of tiny curvature is thus priced at what it is really worth.
"""

from __future__ import annotations

import numpy as np

from cvxreg.data.factor import Factor
from cvxreg.problem.atoms import L1
from cvxreg.problem.separable import Spread
from cvxreg.runtime.arrays import TINY, Array
from cvxreg.runtime.caching import cached_property
from cvxreg.verification.evidence import ROUNDING, Evidence

_FEW = 50  # columns that are worth factoring for a whole batch before any is known to need it
MOST_DENSE = 6000  # columns in a dense factor


class Prices:
    def __init__(self, evidence: Evidence) -> None:
        self.evidence, problem = evidence, evidence.problem
        self.data, self.loss, costs = problem.data, problem.loss, evidence.separable
        self.radius, self.curvature = evidence.radius, costs.ridge
        self.level = 2 * evidence.objective  # bounds Σ pull·|Δ|: the penalty here plus that at the optimum
        norms = [term for term in problem.penalties if term.map.distinct and term.atom.degree == 1]
        if problem.has_custom:  # which may be negative, so the objective confines nothing
            self.radius, self.pull = evidence.neighbourhood, np.zeros((1, self.data.m))
            self.level = np.full_like(self.level, np.inf)
        elif not problem.budgets and all(term.folded and isinstance(term.atom, L1) for term in norms):
            self.pull = costs.weight
        else:
            pull = Spread(self.data.m)
            for term in norms:
                pull.add(term.strength, term.map.span, term.atom.coercivity * np.abs(term.map.values))
            self.pull = pull.total()
        if self.data.diagonal and self.loss.quadratic:
            self.curvature = self.curvature + self.data.mean
        elif self.data.diagonal and not problem.has_custom:
            self.pull = self.pull + (self.level / (self._fitted_distance + TINY))[:, None] * self.data.mean
            self.level = 2 * self.level

    @cached_property
    def _fitted_distance(self) -> Array:
        """Bounds the mean of `|Z·Δ|`. By Jensen, the loss of the mean absolute residual is below the objective."""
        if self.evidence.problem.has_custom:
            return self.radius @ self.data.size
        objective = self.evidence.objective
        return 2 * (np.sqrt(2 * objective * self.loss.width) + objective / min(self.loss.high, -self.loss.low))

    def of_columns(self, excess: Array, extra: Array, moved: Array, skipped: Array) -> Array:
        """The cost on all columns but `skipped`, where the loss's slopes have moved by `moved` in norm."""
        from cvxreg.verification.kernels import price

        costs = np.empty(len(excess))
        lift = self.evidence.noise_level + moved  # by Cauchy and Schwarz, a column's gradient moves by size × this
        price(
            excess,
            extra,
            self.data.swept_size,
            skipped,
            self.radius,
            self.curvature,
            self.pull,
            lift,
            self.level,
            costs,
        )
        return costs

    def of_loss(self, moved: Array, doubt: Array, peak: Array | None) -> Array:
        """The cost of moving the loss's slopes by `Z·δ`, of norm `moved ± doubt` and largest entry `peak`."""
        if self.loss.quadratic:
            return (moved + doubt) ** 2  # twice the exact cost, which covers the factor's own error
        return ((moved if peak is None else peak) + 4 * doubt) * self._fitted_distance

    def loss_afford(self, target: float) -> float:
        """How far the loss's slopes can move at a cost of `target`."""
        first_order = not (self.loss.quadratic or self.evidence.problem.has_custom)
        return float(target / (self._fitted_distance[0] + TINY)) if first_order else target**0.5

    def unexplained(self, factor: Factor, columns: Array, leftover: Array) -> Array:
        """What is left along the directions that the factor counts as lost, beyond what their noise explains.

        The columns' noise explains the loss's slope alone. A term's or a constraint's is real, however large they are.
        """
        evidence, links = self.evidence, np.abs(factor.links)

        def along(forces: Array) -> Array:
            return forces[:, factor.dependent] - forces[:, factor.basic] @ factor.links

        def at_most(sizes: Array) -> Array:
            return sizes[:, factor.dependent] + sizes[:, factor.basic] @ links

        remains, rounding = along(leftover), at_most(4 * evidence.uncertainty(columns))
        noise = at_most(evidence.sweep.slope_size[:, None] * self.data.noise[columns])
        if evidence.problem.plain:
            return np.maximum(np.abs(remains) - rounding - noise, 0)
        of_loss = along(evidence.loss_gradient[:, columns])
        left = np.abs(remains - np.clip(remains, np.clip(of_loss, -noise, 0), np.clip(of_loss, 0, noise)))
        # A force that hides in the rounding still counts, if the point has drifted far enough for it to matter.
        hidden, extent = np.minimum(np.abs(remains - of_loss), left + rounding), self.data.extent[columns]
        drift = (np.abs(evidence.points[:, columns]) * extent).max(axis=1, keepdims=True) / extent[factor.dependent]
        return np.maximum(left - rounding, 0) + hidden * (hidden * drift > evidence.negligible[:, None])

    def through(self, factor: Factor, columns: Array) -> tuple[Array, Array, Array, Array]:
        """Hand these columns' leftover to the loss: the steps, `moved`, `doubt`, and what is `unexplained`."""
        evidence, basic = self.evidence, columns[factor.basic]
        whitened = factor.whiten(leftover := evidence.leftover[:, columns])
        doubt = np.linalg.norm(evidence.uncertainty(basic) / self.data.size[basic], axis=1) / factor.rcond
        stranded = self.unexplained(factor, columns, leftover) if factor.dependent.size else leftover[:, :0]
        return factor.unwhiten(whitened), np.linalg.norm(whitened, axis=1), doubt, stranded

    def shared(self) -> Array:
        """The bound for a whole batch, from one factor of the columns that have no price."""
        evidence, data = self.evidence, self.data
        unpriced = np.isinf(self.radius.max(axis=0)) & (not data.diagonal)
        if np.count_nonzero(unpriced):
            unpriced &= self.pull.min(axis=0) + self.curvature.min(axis=0) == 0
        (columns,) = unpriced.nonzero()
        moved = cost = np.zeros(len(evidence.points))
        if len(columns) == 1 and columns[0] == data.p:  # the intercept, whose column has length 1
            moved, doubt = np.abs(evidence.leftover[:, -1]), evidence.uncertainty(columns)[:, 0]
            cost, moved = self.of_loss(moved, doubt, None), moved + doubt
        elif len(columns):
            dear = len(columns) > _FEW and len(evidence.problem.bounds) and not data.has_gram
            if (dear or len(columns) > min(data.n + _FEW, MOST_DENSE)) and not data.quick_factor(columns):
                return np.full(len(cost), np.inf)
            steps, moved, doubt, stranded = self.through(data.factor(columns), columns)
            cost = np.where(stranded.any(axis=1), np.inf, self.of_loss(moved, doubt, self.peak(columns, steps)))
            moved = moved + doubt
        return cost + self.of_columns(evidence.excess, ROUNDING * evidence.terms, moved, unpriced)

    def peak(self, columns: Array, steps: Array) -> Array | None:
        if self.loss.quadratic:
            return None
        points = np.zeros((len(steps), self.data.m))
        points[:, columns] = steps
        return self.data.largest_fitted(points)
