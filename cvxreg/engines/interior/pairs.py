"""The complementary pairs `(room, push)`, whose products the interior point drives to 0.

Each finite end of a multiplier has one: `room = widening·price − sign·v`, and a row's `Σ sign·push` is its value.
A group has a cone of them, headed by its radius and its norm. A budget has one: its price, and what is unspent.
"""

from __future__ import annotations

import numpy as np

from cvxreg.engines.interior import pair_kernels
from cvxreg.engines.interior.saddle import Saddle
from cvxreg.engines.interior.steps import Iterate
from cvxreg.runtime.arrays import Array


class Pairs:
    """Slots are laid out as in `pair_kernels`, the budgets' first. Those on no row have the row after the last."""

    def __init__(self, saddle: Saddle) -> None:
        stack, budgets = saddle.stack, len(saddle.budgets)
        self._saddle, first = saddle, stack.count - len(stack.group)
        low, high, owner = saddle.low[:first], saddle.high[:first], saddle.owner[:first]
        highs, lows = np.flatnonzero(np.isfinite(high)), np.flatnonzero(np.isfinite(low))
        members, sizes = first + np.argsort(stack.group, kind="stable"), np.bincount(stack.group)
        starts = sizes.cumsum() - sizes
        cones = np.insert(members, starts, stack.count)
        self.edges = budgets + len(highs) + len(lows) + np.append(starts + np.arange(len(sizes)), len(cones))
        self.row = np.concatenate([np.full(budgets, stack.count), highs, lows, cones])
        self.sign = np.repeat([0.0, 1.0, -1.0, 1.0], [budgets, len(highs), len(lows), len(cones)])
        heads, leaders = self.edges[:-1], members[starts]
        self.sign[heads] = 0
        ends = np.concatenate([np.ones(budgets), high[highs], -low[lows], np.zeros(len(cones))])
        ends[heads] = saddle.high[leaders]
        self.owner = np.append(saddle.owner, 0)[self.row]
        self.owner[:budgets], self.owner[heads] = np.arange(1, budgets + 1), saddle.owner[leaders]
        self._slots = self.edges, self.row, self.sign, ends * (self.owner > 0), self.owner
        self.count = max(int(self.edges[0]) + len(heads), 1)

        margin = np.where(owner > 0, high, np.minimum((high - low) / 2, saddle.typical[:first]))
        self.start = np.zeros(stack.count)
        self.start[:first] = np.clip(0.0, low + margin, high - margin)
        self._pairs, self._moves = np.zeros((2, 2, len(ends)))
        self.room, self.push = self._pairs
        self.room[:] = ends - self.sign * np.append(self.start, 0)[self.row]
        size = max(1.0, float(np.abs(saddle.centre).mean()) if stack.count else 1.0)
        self.push[:] = (self.room > 0) * size / np.maximum(self.room, 1e-3)
        self.aim, (self._ratio, self._axis, self._slip) = np.zeros(len(ends)), np.zeros((3, len(ends)))

    @property
    def prices(self) -> Array:
        return self.room[: len(self._saddle.budgets)]

    def mean(self, length: float = 0.0) -> float:
        """Of the products, this far along the last moves."""
        room, push = self._pairs + length * self._moves if length else self._pairs
        return float(room @ push) / self.count

    def on_rows(self, values: Array) -> Array:
        return np.bincount(self.row, self.sign * values, self._saddle.stack.count + 1)[:-1]

    def scaled(self) -> tuple[Array, Array, Array, Array]:
        """The rows' softness, the groups' bends, the rows' drag and the budgets' give; see `pair_kernels.scale`."""
        stack = self._saddle.stack
        (softness, bend, drag), give = np.zeros((3, stack.count + 1)), np.zeros(len(self.prices) + 1)
        self._scaling = self._ratio, self._axis, self._slip, softness, bend, drag, give
        pair_kernels.scale(self._slots, self.room, self.push, self._scaling)
        self.aim[:] = 0
        return softness[:-1], bend[:-1][stack.grouped], drag[:-1], give[1:]

    def spending(self) -> Array:
        """What the aim adds to each budget's use, beyond what the rows' values account for."""
        count = len(self.prices)
        return np.bincount(self.owner, self._slip * self.aim, count + 1)[1:] if count else self.prices

    def longest(self, step: Iterate, z: Array) -> float:
        """Take this step, from these values of the rows, as the next moves. Returns one over its longest share."""
        stack = self._saddle.stack
        reached = z[stack.grouped] + stack.of_groups @ step.x if stack.groups else z
        changes = step.v, np.concatenate([[0.0], step.prices]), reached
        return pair_kernels.move(self._slots, self._pairs, self._scaling, self.aim, changes, self._moves)

    def aim_at(self, target: float) -> None:
        pair_kernels.correct(self.edges, self.room, self._scaling, self._moves, target, self.aim)

    def advance(self, length: float) -> None:
        self._pairs += length * self._moves

    def leeway(self) -> Array:
        """`room/push` of each scalar and each cone. It falls to 0 where the multiplier ends on its limit."""
        scalars, heads = self.edges[0], self.edges[:-1]
        result = self.room[:scalars] / self.push[:scalars]
        if not len(heads):
            return result
        lengths = np.sqrt(np.add.reduceat((self.sign * self.room) ** 2, heads))
        return np.append(result, (self.room[heads] - lengths) / self.push[heads])

    def sides(self, at_limit: Array) -> tuple[Array, Array]:
        """From a verdict for each of `leeway`: each row's side (−1, 1, or 0 inside), and whether each budget binds."""
        stack, scalars = self._saddle.stack, self.edges[0]
        side = np.bincount(self.row[:scalars], self.sign[:scalars] * at_limit[:scalars], stack.count + 1)[:-1]
        side = side.astype(np.float64)
        side[stack.grouped] = at_limit[scalars:][stack.group]
        return side, ~at_limit[: len(self.prices)]
