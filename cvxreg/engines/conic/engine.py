"""The method of multipliers. From a solver's answer and multipliers, it is also the polish for cone models."""

from __future__ import annotations

import numpy as np

from cvxreg.engines.base import Engine, Run, one_by_one, resting
from cvxreg.engines.conic.blocks import Block, BudgetBlock, Interval, LossBlock, Penalty, Response, Tangent
from cvxreg.engines.conic.newton_system import DenseSystem, SparseSystem
from cvxreg.engines.few_columns import FewColumns
from cvxreg.engines.snapping import snapped
from cvxreg.problem.affine import Affine
from cvxreg.problem.atoms import Custom
from cvxreg.problem.problem import Problem
from cvxreg.problem.scaling import Scales
from cvxreg.problem.solution import Solution
from cvxreg.runtime.arrays import TINY, Array

_MOST_DENSE = 600
_ROUNDS, _STEPS, _ALL_STEPS = 80, 60, 500


def compresses(problem: Problem) -> bool:
    """Whether the loss is better stated on a factor of the data than on its rows."""
    data = problem.data
    return problem.loss.quadratic and not data.diagonal and (not data.sparse or data.m <= 1000) and data.n > data.m


def _declines(problem: Problem) -> str | None:
    if problem.has_custom:
        return "a custom term needs CVXPY"
    return None if problem.data.in_memory else "it needs the rows in memory"


def _suits(problem: Problem) -> bool:
    """From a cold start, long series and very many columns take too many steps; an interior point is quicker."""
    data = problem.data
    most = 100 if data.diagonal else _MOST_DENSE if data.sparse else max(_MOST_DENSE, min(data.n, 3000))
    if data.m <= most:
        return True
    few = FewColumns(problem.member(problem.count - 1))
    return few.expected() <= most or (not data.sparse and data.n * data.m > 2e5 and np.sum(~few.optional) <= most)


class _Lagrangian:
    """Its variables are the point, except that for sparse data the intercept is that of the uncentred columns."""

    def __init__(self, problem: Problem, start: Solution, forces: dict[object, Array], hold: float) -> None:
        self.problem, data, self.scales = problem, problem.data, Scales.of(problem)
        self.stiffness = stiffness = self.scales.objective / (data.n if data.diagonal else 1) / self.scales.reach**2
        self.lean = np.zeros(data.m) if compresses(problem) else data.lean
        if compresses(problem):
            factor = data.factor()
            loss = LossBlock(problem, factor.root, -factor.whiten(data.pull)[0], np.ones(len(factor.root)), 1.0, None)
        else:
            v = None if start.slopes is None else -data.weigh(start.slopes[0])
            rows = data.compact_matrix()
            loss = LossBlock(problem, rows, -data.response[0], data.row_weights, self.scales.residual, v)
        self.loss, self.blocks = loss, list[Block]([loss])
        self.terms: dict[int, tuple[Block, slice]] = {}
        self.budgets: dict[int, BudgetBlock] = {}
        self.prices, self.steps = start.prices.copy(), 0

        def known(position: int) -> Array:
            return forces.get(
                position,
                start.terms[position][0] if position in start.terms else np.zeros(len(problem.terms[position].map)),
            )

        # A budget with a custom term acts as penalties at the solver's price, plus a row that holds its tangent.
        priced = {term.budget for term in problem.terms if isinstance(term.atom, Custom)} | {None}
        for position, term in enumerate(problem.terms):
            if term.budget in priced and (strength := float(term.price(self.prices)[0])) > 0:
                custom = isinstance(term.atom, Custom)
                block = (
                    Tangent(term, start.points[0], hold * stiffness, known(position))
                    if custom
                    else Penalty(term, strength, stiffness, known(position))
                )
                self.blocks.append(block)
                self.terms[position] = block, slice(None)
        for k, limit in enumerate(problem.limits[0]):
            own = [i for i, term in enumerate(problem.terms) if term.budget == k]
            if own and k not in priced and limit < np.inf:
                v = np.concatenate([known(i) for i in own])
                budget = self.budgets[k] = BudgetBlock(
                    [problem.terms[i] for i in own], limit, stiffness, v, self.prices[0, k]
                )
                self.blocks.append(budget)
                self.terms |= {i: (budget, rows) for i, (_, rows) in zip(own, budget.parts)}
        self.tangents: dict[int, Interval] = {}
        for k in (k for k in priced if k is not None and self.prices[0, k] > 0):
            row = sum(known(i) @ term.map.matrix for i, term in enumerate(problem.terms) if term.budget == k)
            target = row @ start.points[0] + self.prices[0, k] * (
                problem.limits[0, k : k + 1] - problem.spent(start.points)[0, k]
            )
            if (
                abs(target[0] - row @ start.points[0]) < 1e-4 * np.abs(row) @ self.scales.reach
                and self.prices[0, k] * abs(problem.limits[0, k]) > 1e-9 * self.scales.objective
            ):
                of = Affine(np.zeros(data.m, np.intp), np.arange(data.m), np.asarray(row), np.zeros(1), data.m, False)
                self.blocks.append(self.tangents.setdefault(k, Interval(of, target, target, stiffness, None)))
        lower, upper = problem.box[0][0], problem.box[1][0]
        if (columns := np.flatnonzero(np.isfinite(lower) | np.isfinite(upper))).size:
            of = Affine.picking(columns, data.m)
            self.blocks.append(
                Interval(
                    of, lower[columns], upper[columns], stiffness, forces["box"][columns] if "box" in forces else None
                )
            )
        self.rows = Interval(problem.rows.map, problem.rows.lower[0], problem.rows.upper[0], stiffness, start.rows[0])
        if len(problem.rows):
            self.blocks.append(self.rows)
        wide = data.m > (_MOST_DENSE if data.sparse else max(_MOST_DENSE, 3 * data.n))
        iterates = not data.diagonal and (data.sparse or data.m > 2 * _MOST_DENSE)
        self.system = SparseSystem(iterates) if wide and not compresses(problem) else DenseSystem()

    def minimise(self, x: Array, spring: Array, run: Run) -> tuple[Array, list[Array]]:
        """Minimise the blocks plus a spring to `x`. Returns the point and each block's force there."""
        blocks, anchor = self.blocks, x
        for _ in range(_STEPS):
            self.steps += 1
            zs = [block.matrix @ x + block.offset for block in blocks]
            responses = [block.respond(z) for block, z in zip(blocks, zs)]
            gradient = sum((block.transposed @ r.force for block, r in zip(blocks, responses)), spring * (x - anchor))
            step = -self.system.solve(blocks, responses, spring, gradient)
            dzs, gain = [block.matrix @ step for block in blocks], -float(gradient @ step)
            pending = sum(
                float(((r.force - b.v) ** 2 / b.sigma).sum()) for b, r in zip(blocks, responses) if not b.smooth
            )
            if not gain > max(1e-21 * self.scales.objective, 1e-5 * pending) or run.clock.expired:
                return self._last_step(x, step, responses, dzs)
            x = x + step * self._length(zs, dzs, float(spring * (x - anchor) @ step), float(spring * step @ step), gain)
        return x, [block.force(block.matrix @ x + block.offset) for block in blocks]

    def effort(self) -> int:
        """Searches for a budget's price, which never settle where the feasible set has no interior."""
        return sum(budget.trials for budget in self.budgets.values())

    def _last_step(
        self, x: Array, step: Array, responses: list[Response], dzs: list[Array]
    ) -> tuple[Array, list[Array]]:
        """Moving the forces linearly with the step cancels the rounding that a stiff σ puts into them."""
        for k, budget in self.budgets.items():
            self.prices[0, k] = (
                budget.price + float(budget.price_slope @ dzs[self.blocks.index(budget)]) if budget.price else 0.0
            )
        return x + step, [response.force + response.change(dz) for response, dz in zip(responses, dzs)]

    def _length(
        self, zs: list[Array], dzs: list[Array], spring_slope: float, spring_curvature: float, gain: float
    ) -> float:
        """Where the derivative along the step is near zero. Values would be too noisy to compare."""
        from scipy.optimize import brentq

        known = {0.0: -gain}

        def derivative(length: float) -> float:
            if length not in known:
                forces = (block.force(z + length * dz) @ dz for block, z, dz in zip(self.blocks, zs, dzs))
                value = float(sum(forces)) + spring_slope + length * spring_curvature
                known[length] = 0.0 if abs(value) <= 0.05 * gain else value
            return known[length]

        high = 1.0
        if not derivative(high) > 0:
            return high
        while high > 1e-30 and derivative(high / 30) > 0:
            high /= 30
        return brentq(derivative, high / 30, high, xtol=1e-300, rtol=1e-14, disp=False) if high > 1e-30 else 0.0

    def solution(self, x: Array, forces: list[Array]) -> Solution:
        problem, point, force = self.problem, x.copy(), dict(zip(self.blocks, forces))
        for block in self.blocks:
            for of, held, values in block.pinned(block.matrix @ x + block.offset):
                if of.unit:
                    held = held & (of.values != 0)
                    point[of.columns[held]] = values[held] / of.values[held] + 0.0
        point[-1] += self.lean @ point
        solution = Solution.at(problem, snapped(problem, point, 1e-13, self.scales.reach)[None])
        solution.prices = self.prices
        if len(problem.rows):
            solution.rows[0] = force[self.rows]
        if solution.slopes is not None:
            solution.slopes[0] = -force[self.loss] / (problem.data.row_weights + TINY)
        for position, (block, rows) in self.terms.items():
            if position in solution.terms:
                solution.terms[position][0] = force[block][rows]
        for k, tangent in self.tangents.items():  # its multiplier is a relative change in the budget's price
            solution.prices[0, k] *= (factor := 1 + force[tangent][0])
            for position in (i for i in solution.terms if problem.terms[i].budget == k):
                solution.terms[position] *= factor
            own = {i: term for i, term in enumerate(problem.terms) if term.budget == k}
            if all(term.atom.power and not term.folded for term in own.values()):
                # Euler's identity, v·z = price·power·g(z), gives the price that goes with these multipliers.
                work = sum(np.vdot(solution.terms[i], term.map(solution.points)) for i, term in own.items())
                if (spent := sum(term.atom.power * term.value(solution.points)[0] for term in own.values())) > 0:
                    solution.prices[0, k] = work / spent
        return solution


class _Stiffening:
    """Takes a block's next multiplier, and raises its σ for as long as its error is slow to fall."""

    def __init__(self, block: Block, reach: Array, factor: float) -> None:
        self.block, self._sizes, self._errors = block, abs(block.matrix), np.full(len(block.v), np.inf)
        # Rows near 0 are judged against a share of their reach: an interval's, that of its stiffest column.
        self._floor = 1e-3 * (self._sizes @ reach)
        if isinstance(block, Interval):
            self._floor = 1e-3 * (self._sizes @ np.ones(len(reach))) / (self._sizes.astype(bool) @ (1 / reach) + TINY)
        block.sigma = max(factor, block.least_stiffening) * block.natural

    def temper(self, reach: Array) -> None:
        """A multiplier from another problem may be so large as to push its row far out of reach."""
        most = self.block.sigma * (self._sizes @ reach)
        self.block.v = np.clip(self.block.v, -most, most)

    def update(self, x: Array, force: Array) -> float:
        block = self.block
        errors = np.abs(force - block.v) / (
            block.sigma * (self._sizes @ np.abs(x) + self._floor + np.abs(block.offset) + TINY)
        )
        factors, worst = block.sigma / block.natural, float(errors.max())
        if worst > 1e-14 and (factors.min() < 1e5 or worst > 0.03 * self._errors.max()):
            factors = np.maximum(
                factors, np.minimum(factors * np.where(factors < 1e8, 10, 1000), block.most_stiffening)
            )
        if isinstance(block, Interval):
            # A row between soft columns may be what ties stiff ones together, and must then be as stiff as they.
            factors[(factors >= 1e8) & (errors > np.maximum(0.3 * self._errors, 1e-11)) & (factors < 1e40)] *= 100
        block.v, block.sigma, self._errors = force, factors * block.natural, errors
        return worst


def solve_from(
    problem: Problem,
    start: Solution,
    run: Run,
    forces: dict[object, Array] | None = None,
    hold: float = 1.0,
    rounds: int = _ROUNDS,
) -> Solution:
    """`forces` are a solver's multipliers for the folded terms and the `"box"`, which mark a start as close.

    `hold` scales the springs that keep custom terms near the start.
    """
    lagrangian = _Lagrangian(problem, start, forces or {}, hold)
    reach, x = lagrangian.scales.reach, start.points[0].copy()
    x[-1] -= lagrangian.lean @ x
    stiffened = [
        _Stiffening(block, reach, 3.0 if forces is None else 1e3) for block in lagrangian.blocks if not block.smooth
    ]
    for part in stiffened if forces is None else ():
        part.temper(reach)
    spring, best, idle = 1e-3 if forces is None else 1e-6, np.inf, 0
    for _ in range(rounds):
        before = x
        x, found = lagrangian.minimise(x, spring * lagrangian.stiffness, run)
        force = dict(zip(lagrangian.blocks, found))
        # The spring's pull is what stationarity lacks, and the blocks' errors are what feasibility lacks.
        worst = max(
            [
                float(np.abs(spring * (x - before) / reach).max()),
                *(part.update(x, force[part.block]) for part in stiffened),
            ]
        )
        best, idle = min(best, worst), 0 if worst < 0.7 * best else idle + 1
        if worst <= 2e-15 or idle >= (2 if best < 1e-13 else 25) or run.clock.expired or not np.isfinite(worst):
            break
        if lagrangian.steps > _ALL_STEPS or lagrangian.effort() > 60 * _ALL_STEPS:
            break
        spring = max(spring / 10, 1e-12)
    return lagrangian.solution(x, found) if np.isfinite(x).all() else start


def _on_all_columns(problem: Problem, start: Solution | None, run: Run) -> Solution:
    return solve_from(problem, start or resting(problem, None), run)


def _roughly(problem: Problem, start: Solution, run: Run) -> tuple[Solution, bool]:
    return solve_from(problem, start, run, rounds=1), False


def _solve(problem: Problem, start: Solution | None, run: Run) -> Solution:
    # A rough solve cannot tell that the rows conflict, and their growing multipliers would draw in every column.
    scouts = start is None and not problem.rows.errors(resting(problem, None).points).any()
    return FewColumns(problem).solve(_on_all_columns, start, run, _roughly if scouts else None)


CONIC = Engine(
    "conic", "the method of multipliers, with semismooth Newton steps", one_by_one(_solve), _declines, _suits
)
