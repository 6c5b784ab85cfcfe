"""Working sets and Anderson extrapolation around the coordinate sweeps."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from cvxreg.data.dense import Dense
from cvxreg.data.sparse import Sparse
from cvxreg.engines.base import Engine, Run, resting
from cvxreg.engines.quadratic import Quadratic
from cvxreg.problem.atoms import Groups
from cvxreg.problem.problem import Problem
from cvxreg.problem.separable import Separable
from cvxreg.problem.solution import Solution
from cvxreg.runtime.arrays import TINY, Array, of_members, or_else
from cvxreg.runtime.threads import in_threads, spans

_DEPTH = 5  # sweeps between extrapolations
_MOST_SWEEPS = 3000
_LARGEST_GROUP = 200
_LARGE_SUPPORT = 550  # from about here on, sweeps beat updating a Cholesky factor one column at a time


def not_separable(problem: Problem) -> str | None:
    if len(problem.rows) or problem.budgets or problem.data.diagonal:
        return "it takes no constraints but bounds, and needs an X"
    groups = [term for term in problem.terms if not term.folded]
    if not all(isinstance(term.atom, Groups) and term.map.distinct and not term.map.shifted for term in groups):
        return "it takes only l1, ridge and groups of plain coefficients"
    if groups:
        columns, costs = np.concatenate([term.map.columns for term in groups]), Separable.of(problem)
        ends = np.concatenate([costs.lower[:, columns], costs.upper[:, columns], costs.kink[None, columns]])
        if np.bincount(columns).max() > 1 or (np.isfinite(ends) & (ends != 0)).any():
            return "its groups may not overlap, and may have no bounds but signs"
        if max(term.atom.sizes.max() for term in groups) > _LARGEST_GROUP:  # type: ignore[attr-defined]
            return f"its groups hold at most {_LARGEST_GROUP} coefficients"
    return None


def suits(problem: Problem) -> bool:
    """Along a path the active-set engine keeps its factor, so it holds its own to larger supports."""
    data, dense_solution = problem.data, any(term.atom.degree == 2 for term in problem.terms)
    largest_support = data.m if dense_solution else min(data.n, data.m)
    return not problem.is_qp or largest_support > _LARGE_SUPPORT * (1 if problem.count == 1 else 2)


class _Blocks:
    """The columns in block order. Inside a group, the variables are the term's entries `scale·x`."""

    def __init__(self, problem: Problem) -> None:
        width, self.terms = problem.data.m, {i: t for i, t in enumerate(problem.terms) if not t.folded}
        self.block, self.scale, count = np.full(width, -1), np.ones(width), 0
        for term in self.terms.values():
            assert isinstance(term.atom, Groups)
            used = term.map.values != 0
            self.block[term.map.columns[used]] = count + term.atom.group[used]
            self.scale[term.map.columns[used]] = np.abs(term.map.values[used])
            count += len(term.atom.sizes)
        self.grouped = self.block >= 0
        self.count = count + int((~self.grouped).sum())
        self.block[~self.grouped] = np.arange(count, self.count)
        self.order = np.argsort(self.block, kind="stable")

    def radii(self, member: int) -> Array:
        parts = [t.strength[member % len(t.strength)] * t.atom.weight for t in self.terms.values()]  # type: ignore[attr-defined]
        return np.concatenate([*parts, np.zeros(int((~self.grouped).sum()))])

    def norms(self, values: Array) -> Array:
        return np.sqrt(np.bincount(self.block, values * values, self.count)) if self.terms else np.abs(values)


@dataclass
class _Working:
    """The columns of some blocks, ready for the kernel."""

    chosen: Array
    columns: Array
    edges: Array
    matrix: tuple[Array, Array, Array]
    table: Array
    mass: float
    height: int
    grams: Array
    on_rows: bool  # whether the matrix has the data's own rows, and not a factor's

    @staticmethod
    def of(smooth: Quadratic, blocks: _Blocks, chosen: Array) -> _Working:
        from cvxreg.engines.descent import kernel

        data = smooth.data
        assert isinstance(data, Dense | Sparse)
        columns = blocks.order[chosen[blocks.block[blocks.order]]]
        table, scale, weights = np.zeros((10, len(columns))), blocks.scale[columns], data.row_weights
        if isinstance(data, Sparse):
            part, height, on_rows = data.by_column[:, columns], data.n, True
            table[kernel.LEAN], table[kernel.MEAN] = (data.lean[columns] / scale, data.column_means()[columns] / scale)
            values = part.data * (np.sqrt(weights[0]) if data.weights is None else np.sqrt(weights)[part.indices])
            if blocks.terms:
                values /= np.repeat(scale, np.diff(part.indptr))
            rows = part.indices.astype(np.int32, copy=False).view(np.uint32) if part.nnz else np.zeros(1, np.uint32)
            matrix = part.indptr.astype(np.intp), rows, values
        else:
            on_rows = not (data.n > 4 * len(columns) > 0 and (data.has_gram or data.n > 2000))
            if on_rows:
                part = data.transposed(columns)
            else:
                part = np.ascontiguousarray(np.vstack([data.factor(columns).root, np.zeros(len(columns))]).T)
            if blocks.terms:
                part /= scale[:, None]
            height = part.shape[1]
            matrix = np.arange(len(columns) + 1) * height, np.zeros(0, np.uint32), part.ravel()
        edges = np.flatnonzero(np.diff(blocks.block[columns], prepend=-1, append=-1))
        grams, mass = np.empty(int((np.diff(edges) ** 2).sum())), float(weights.sum())
        kernel.block_grams(*matrix, table, mass, edges, np.zeros(height), grams)
        return _Working(chosen, columns, edges, matrix, table, mass, height, grams, on_rows)

    def descend(
        self, origin: Array, guess: Array, radii: Array, enough: float, sweeps: int, run: Run
    ) -> tuple[Array, Array, int]:
        """Sweep from `guess` until the largest force is below `enough`. SLOPE is the gradient at `origin`.

        Returns the point, the uncentred image of its move from the origin, and the sweeps that are left.
        """
        from cvxreg.engines.descent import kernel as k

        table, x = self.table, guess.copy()
        iterates, images = np.empty((_DEPTH + 1, len(x))), np.empty((_DEPTH, self.height))
        image, sums, spare = (
            np.zeros(self.height),
            table[k.LEAN : k.MEAN + 1] @ (x - origin),
            np.empty((4, _LARGEST_GROUP)),
        )
        k.multiply(*self.matrix, x - origin, image)

        def cost(x: Array, image: Array) -> float:
            """Less its value at the origin, term by term, so that small gains do not drown."""
            lean, mean = table[k.LEAN : k.MEAN + 1] @ (step := x - origin)
            total = (image @ image + lean * (lean * self.mass - 2 * mean)) / 2 + step @ (
                table[k.SLOPE] + table[k.RIDGE] * (x + origin) / 2
            )
            total += table[k.WEIGHT] @ (np.abs(x - table[k.KINK]) - np.abs(origin - table[k.KINK]))
            if radii.any():
                new, old, change = np.add.reduceat(
                    [x * x, origin * origin, step * (x + origin)], self.edges[:-1], axis=1
                )
                total += radii @ (change / (np.sqrt(new) + np.sqrt(old) + TINY))
            return total

        while sweeps > 0 and not run.clock.expired:
            iterates[0], sweeps = x, sweeps - _DEPTH
            worst = k.sweep(
                *self.matrix,
                table,
                self.mass,
                self.edges,
                radii,
                self.grams,
                x,
                image,
                sums,
                spare,
                iterates[1:],
                images,
            )
            if not worst > enough or sweeps <= 0:
                break
            # The mix of the last iterates whose steps cancel best; a coefficient that stayed put stays exact.
            steps = iterates[1:] - iterates[:-1]
            products = (steps * table[k.SCALE] ** 2) @ steps.T
            mix = np.linalg.solve(products + (1e-12 * products.trace() + TINY) * np.eye(_DEPTH), np.ones(_DEPTH))
            mix /= mix.sum()
            leap, leap_image = x + mix @ (iterates[1:] - x), image + mix @ (images - image)
            if ((leap >= table[k.LOWER]) & (leap <= table[k.UPPER])).all() and cost(leap, leap_image) < cost(x, image):
                x, image, sums = leap, leap_image, table[k.LEAN : k.MEAN + 1] @ (leap - origin)
        return x, image, sweeps


def minimise(problem: Problem, smooth: Quadratic, start: Solution | None, run: Run) -> Solution:
    """Minimise `smooth` plus the problem's terms, each member from the ones before."""
    from cvxreg.engines.descent import kernel as k

    data, solution, blocks, costs = (smooth.data, resting(problem, start), _Blocks(problem), Separable.of(problem))
    assert data is not None
    scale, size, working = blocks.scale, problem.data.extent / blocks.scale, None
    root_sizes, root_weights = (
        np.sqrt(np.bincount(blocks.block))[blocks.block],
        np.sqrt(or_else(data.row_weights, np.inf)),
    )
    # The gap is first order in the force left on a column. At the default tolerance go on to rounding.
    enough = run.tol / 2 if run.tol > 1e-8 else 1e-12 if problem.is_qp else 1e-9
    x, slope = solution.points[0] * scale, None
    for member in range(problem.count):
        one = slice(member, member + 1)
        lower, upper, weight, ridge, tilt = (
            of_members(f, one)[0] for f in (costs.lower, costs.upper, costs.weight, costs.ridge, costs.tilt)
        )
        table = np.array([lower * scale, upper * scale, costs.kink * scale, weight / scale, ridge / scale**2])
        radii, noise = blocks.radii(member), size * (of_members(smooth.scale, one)[0] + TINY)
        unit = table[k.WEIGHT] + radii[blocks.block] / root_sizes
        unit = np.where(unit > 0, np.minimum(unit + 1e-15 / enough * noise, noise + unit * 1e-3), 1e-2 * noise)
        if slope is None or len(smooth.slope) > 1 or len(costs.lower) + len(costs.upper) > 2:
            x = np.clip(x, table[k.LOWER], table[k.UPPER])
            slope = smooth.gradient((x / scale)[None], one)[0]
        guess, sweeps = x, _MOST_SWEEPS
        if member > 1 and len(smooth.slope) == 1:
            guess = np.clip(
                _predicted(solution.points[max(member - 3, 0) : member] * scale, table[k.KINK]),
                table[k.LOWER],
                table[k.UPPER],
            )
        while True:
            gradient = (slope + tilt) / scale
            force, moving = _forces(blocks, table, radii, x, gradient + table[k.RIDGE] * x)
            scores = blocks.norms(force := force / unit)
            worst = float(np.abs(force).max())
            if not worst > enough or sweeps <= 0 or run.clock.expired:
                break
            waking = np.flatnonzero((scores > enough) & ~moving)
            if len(waking) > (most := max(100, 2 * int(moving.sum()), min(len(waking), data.n) // 10)):
                waking = waking[np.argpartition(scores[waking], -most)[-most:]]
            wanted = moving.copy()
            wanted[waking] = True
            if working is None or (wanted & ~working.chosen).any() or working.chosen.sum() > 1.3 * wanted.sum() + 10:
                if problem.count > 1:  # take in those that will wake next, so that the set lasts a few members
                    wanted |= (
                        blocks.norms(
                            _forces(blocks, table * [[1], [1], [1], [0.93], [1]], 0.93 * radii, x, gradient)[0]
                        )
                        > 0
                        if member
                        else wanted
                    )
                working = _Working.of(smooth, blocks, wanted)
            columns = working.columns
            working.table[:5], working.table[k.SLOPE], working.table[k.SCALE] = (
                table[:, columns],
                gradient[columns],
                unit[columns],
            )
            unsettled = member == 0 and len(waking) > 0.02 * moving.sum()
            goal, before, x = max(enough / 1.5, worst * (0.05 if unsettled else 1e-8)), x, x.copy()
            x[columns], image, sweeps = working.descend(
                before[columns], guess[columns], radii[blocks.block[columns[working.edges[:-1]]]], goal, sweeps, run
            )
            guess = x
            if working.on_rows:
                slope = (
                    slope
                    + data.adjoint((image / root_weights - working.table[k.LEAN] @ (x - before)[columns])[None])[0]
                )
            else:
                slope = smooth.gradient((x / scale)[None], one)[0]
        solution.points[member] = x / scale + 0.0
        # A group's multiplier is the force on it that the separable terms leave.
        pull = -_separable_force(table, x, gradient + table[k.RIDGE] * x) * scale
        for position, term in blocks.terms.items():
            of = term.map
            solution.terms[position][member] = np.divide(
                pull[of.columns], of.values, out=np.zeros(len(of)), where=of.values != 0
            )
            own = np.sign(of.values) * (x * radii[blocks.block] / (blocks.norms(x)[blocks.block] + TINY))[of.columns]
            np.copyto(solution.terms[position][member], own, where=(blocks.norms(x) > 0)[blocks.block[of.columns]])
    return solution


def _predicted(previous: Array, kink: Array) -> Array:
    """Continue the path by the polynomial through its last points, where that crosses no kink."""
    last = previous[-1]
    guess = 2 * last - previous[-2]
    if len(previous) == 3:
        guess = np.where(previous[0] == kink, guess, 3 * (last - previous[1]) + previous[0])
    return np.where(last == kink, last, guess)


def _separable_force(table: Array, x: Array, gradient: Array) -> Array:
    """The gradient less what each coefficient's own kink and bounds can cancel."""
    lower, upper, kink, weight = table[:4]
    least = np.where(x <= lower, -np.inf, np.where(x > kink, weight, -weight))
    most = np.where(x >= upper, np.inf, np.where(x < kink, -weight, weight))
    return gradient + np.clip(-gradient, least, most)


def _forces(blocks: _Blocks, table: Array, radii: Array, x: Array, gradient: Array) -> tuple[Array, Array]:
    """The force that nothing cancels on each column, and which blocks are off their breakpoints."""
    loose = (x > table[0]) & (x < table[1]) & ((x != table[2]) | ((table[3] == 0) & ~blocks.grouped))
    if not blocks.terms:
        return _separable_force(table, x, gradient), loose
    norms = blocks.norms(x)
    force = _separable_force(table, x, gradient + x * (radii / (norms + TINY))[blocks.block])
    kept = np.where(norms > 0, 1.0, np.maximum(1 - radii / (blocks.norms(force) + TINY), 0))
    return force * kept[blocks.block], blocks.norms(loose.astype(np.float64)) > 0


def _declines(problem: Problem) -> str | None:
    return not_separable(problem) if problem.loss.quadratic else "it takes squared loss only"


def solve(problem: Problem, start: Solution | None, run: Run) -> Solution:
    """A long batch goes in a fixed number of stretches, each from a cold start, so that threads can share it."""
    if problem.count < 40 or problem.data.n * problem.data.m < 1e5:
        return minimise(problem, Quadratic.of(problem), start, run)

    def stretch(members: slice) -> Solution:
        part = problem.take(members)
        with np.errstate(all="ignore"):
            return minimise(part, Quadratic.of(part), None if members.start else start, run)

    solution, stretches = resting(problem, start), spans(problem.count, -(-problem.count // 5))[::-1]
    for members, found in zip(stretches, in_threads(stretch, stretches, run.n_jobs)):
        solution.put(members, found)
    return solution


DESCENT = Engine("descent", "block coordinate descent on a working set, with extrapolation", solve, _declines, suits)
