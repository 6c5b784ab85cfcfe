"""Mehrotra's predictor and corrector on the saddle point, then exact solves on the face that it finds."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from cvxreg.engines.banded.saddle import WIDEST, Saddle, long_rows
from cvxreg.engines.banded.system import System
from cvxreg.engines.base import Engine, Run, one_by_one
from cvxreg.problem.atoms import L1, Linf
from cvxreg.problem.problem import Problem
from cvxreg.problem.solution import Solution
from cvxreg.runtime.arrays import Array

_MOST_LONG = 12
_TINY_DIAGONAL = 1e-30


def _declines(problem: Problem) -> str | None:
    if not problem.data.diagonal or not problem.is_qp:
        return "it takes only X=None with l1, linf, ridge and linear constraints"
    if (levels := sum(isinstance(term.atom, Linf) for term in problem.penalties)) and levels + problem.budgets > 1:
        return "it takes at most one linf penalty, and then no budget"
    budgeted = [term for term in problem.terms if term.budget is not None]
    simple = len(budgeted) == 1 or all(isinstance(term.atom, L1) for term in budgeted)
    sizes = np.concatenate([problem.limits.ravel(), *(term.strength for term in budgeted)])
    if problem.budgets > 1 or not simple or not ((sizes > 0) & (sizes < np.inf)).all():
        return "it takes at most one budget, of l1 terms or of one linf, with a positive limit"
    maps = (problem.rows.map, *(term.map for term in problem.terms))
    if sum(int(long_rows(of.csr).sum()) for of in maps) > _MOST_LONG:
        return f"all but {_MOST_LONG} of its rows must span at most {WIDEST} neighbouring points"
    return None


def _residuals(saddle: Saddle, x: Array, v: Array, level: float) -> tuple[Array, Array]:
    return (
        saddle.curvature * x + saddle.slope + saddle.transposed @ v,
        saddle.matrix @ x - saddle.centre - saddle.softness * v + (level * saddle.leaning if level else 0.0),
    )


def _with_level(
    saddle: Saddle, solve: Callable[..., Any], rows: Array | bool
) -> Callable[..., tuple[Array, Array, float]]:
    """`solve`, from the multipliers `v`, with the change in the level at which these rows' pull pays for it."""
    if not saddle.level_cost:
        return lambda v, *right: (*solve(*right), 0.0)
    per_x, per_v = solve(np.zeros(len(saddle.slope)), -saddle.leaning * rows)

    def solve_all(v: Array, *right: Array) -> tuple[Array, Array, float]:
        dx, dv = solve(*right)
        change = -(saddle.level_cost + saddle.leaning @ (v + dv * rows)) / (saddle.leaning @ (per_v * rows))
        return dx + change * per_x, dv + change * per_v, change

    return solve_all


def _solve(problem: Problem, start: Solution | None, run: Run) -> Solution:
    """An L1 budget is brought in only if it binds."""
    solution = _interior_point(Saddle(problem, with_budget=False), run)
    priced = any(term.budget is not None and isinstance(term.atom, L1) for term in problem.terms)
    if priced and problem.spent(solution.points)[0, 0] > problem.limits[0, 0]:
        return _interior_point(Saddle(problem, with_budget=True), run)
    return solution


def _interior_point(saddle: Saddle, run: Run) -> Solution:
    system, count = System(saddle), len(saddle.centre)
    # One pair (room, push) for each finite end of each multiplier: room·push → 0, and Σ sign·push = A·x − c − E·v.
    highs, lows = np.flatnonzero(np.isfinite(saddle.high)), np.flatnonzero(np.isfinite(saddle.low))
    row, sign = np.concatenate([highs, lows]), np.repeat([1.0, -1.0], [len(highs), len(lows)])
    end = np.concatenate([saddle.high[highs], saddle.low[lows]])
    margin = np.where(saddle.priced, saddle.high, np.minimum((saddle.high - saddle.low) / 2, saddle.typical))
    x, v = np.zeros(len(saddle.slope)), np.clip(0.0, saddle.low + margin, saddle.high - margin)
    room, widening = sign * (end - v[row]), np.where(saddle.priced[row], np.abs(end), 0.0)
    if budget := saddle.limit > 0:  # one more pair, on no row: the price, and what is left unspent
        row, sign, room, widening = (np.append(*pair) for pair in ((row, 0), (sign, 0.0), (room, 1.0), (widening, 1.0)))
    push = max(1.0, float(np.abs(saddle.centre).mean()) if count else 1.0) / np.maximum(room, 1e-3)
    top = np.where(saddle.curvature > 0, saddle.curvature, 1e-13)
    marks, at_end, idle = [(np.inf, room / push)], np.zeros(len(row), dtype=bool), 0
    last, level = (x, v, saddle.centre, 1.0), 0.0
    for iteration in range(300):
        dual, z = _residuals(saddle, x, v, level)
        mean, idle = room @ push / max(len(row), 1), idle + 1
        if mean < marks[-1][0] / 10:
            # Of each pair, the one that falls faster is the one that ends at zero (Tapia's indicator).
            marks, idle = [marks[-1], (mean, room / push)], 0
            at_end, last = marks[1][1] < marks[0][1], (x, v, z, room[-1] if budget else 1.0)
        near = iteration and mean < 1e-9 and np.abs(z - np.bincount(row, sign * push, count)).max(initial=0) < 1e-7
        # Dependent tight rows have no unique multipliers, and need more damping than long smooth stretches allow.
        for damping in (1e-20, 1e-11) if near and (idle == 0 or not len(row)) else ():
            if exact := _on_face(saddle, system, x, v, last[3], level, np.bincount(row, sign * at_end, count), damping):
                return exact
        if (near and (mean < 1e-17 or idle > 4)) or run.clock.expired or not mean < 1e100:
            break
        ratio = push / room
        stiffness = np.bincount(row, ratio * sign**2, count) + _TINY_DIAGONAL
        solve = system.factored(top, saddle.softness + stiffness)
        if budget:
            # A change in the price drags each multiplier by `drag`. Eliminating that first avoids cancellation.
            drag = np.bincount(row, sign * ratio * widening, count) / stiffness
            slip, (per_x, per_v) = widening - sign * drag[row], solve(-(saddle.transposed @ drag), np.zeros(count))
            pivot = ratio @ slip**2 - drag @ (saddle.matrix @ per_x)
        step = _with_level(saddle, solve, True)
        target: Array | float = 0.0
        for correcting in (False, True):
            dx, dv, d_level = step(v, -dual, np.bincount(row, sign * target / room, count) - z)
            d_room = -sign * dv[row]
            if budget:
                d_price = (slip @ (target / room) + drag @ (saddle.matrix @ dx + z) - saddle.limit) / pivot
                d_room += d_price * (slip - sign * per_v[row])
                dx, dv = dx + d_price * per_x, dv + d_price * (per_v + drag)
            d_push = target / room - push - ratio * d_room
            length = 1 / max(
                float((-d_room / room).max(initial=0)),
                float((-d_push / push).max(initial=0)),
                0.995 if correcting else 1.0,
            )
            if not correcting:
                reached = (room + length * d_room) @ (push + length * d_push) / max(len(row), 1)
                target = mean * (reached / (mean + 1e-300)) ** 3 - d_room * d_push
        length *= 0.995
        if not np.isfinite(dx).all():
            break
        x, v, room, push = x + length * dx, v + length * dv, room + length * d_room, push + length * d_push
        level += length * d_level
    (x, v, z, price), loose = last, np.bincount(row, at_end * sign**2, count) > 0  # later steps only added noise
    return saddle.solution(x, v, price, ~loose & (saddle.softness == 0) & (np.abs(z) < 1e-8))


def _on_face(
    saddle: Saddle, system: System, x: Array, v: Array, price: float, level: float, side: Array, damping: float
) -> Solution | None:
    """Hold multipliers at their low (`side` −1) or high (1) ends and make the other rows exact, the budget too.

    The guess of the sides is corrected a few times.
    """
    top = np.where(saddle.curvature > 0, saddle.curvature, 1e-12)
    for _ in range(6):
        free, (low, high) = side == 0, saddle.ends(price)
        solve = system.factored(top, np.where(free, saddle.softness + damping, 1e100))
        trial_x, trial_v = x, np.where(free, v, np.where(side > 0, high, low))
        drag = np.where(saddle.priced, side * saddle.high, 0.0)
        per_x, per_v = solve(-(saddle.transposed @ drag), np.zeros(len(v))) if saddle.limit else (x, v)
        step = _with_level(saddle, solve, free)
        for _ in range(3):
            dual, z = _residuals(saddle, trial_x, trial_v, level)
            dx, dv, d_level = step(trial_v, -dual, -z * free)
            if saddle.limit:
                d_price = (saddle.limit - drag @ (z + saddle.matrix @ dx)) / (drag @ (saddle.matrix @ per_x))
                dx, dv, price = dx + d_price * per_x, dv + d_price * per_v, price + d_price
                trial_v = trial_v + d_price * drag
            trial_x, trial_v, level = trial_x + dx, trial_v + dv * free, level + d_level
        if not (price > 0 and np.isfinite(level)):
            break
        (dual, z), (low, high) = _residuals(saddle, trial_x, trial_v, level), saddle.ends(price)
        noise = 1e-14 * (1 + np.abs(trial_x).max())
        beyond = free & (np.maximum(trial_v - high, low - trial_v) > 1e-14 * (1 + np.abs(trial_v)))
        pulled_in = side * z < -noise
        if not (beyond.any() or pulled_in.any()):
            exact = np.abs(z * free).max(initial=0) <= noise and np.abs(dual).max() <= 1e-13 * (
                1 + np.abs(trial_v).max(initial=0) + np.abs(saddle.slope).max()
            )
            return saddle.solution(trial_x, trial_v, price, free & (saddle.softness == 0)) if exact else None
        if beyond.sum() + pulled_in.sum() > 10 + len(v) / 100:
            break
        side = np.where(beyond, np.where(trial_v > high, 1.0, -1.0), np.where(pulled_in, 0.0, side))
    return None


BANDED = Engine(
    "banded", "an interior point on banded systems, finished by exact solves", one_by_one(_solve), _declines
)
