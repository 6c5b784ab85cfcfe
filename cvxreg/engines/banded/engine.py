"""Mehrotra's predictor and corrector on the saddle point, then exact solves on the face that it finds."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from cvxreg.engines.banded.saddle import Saddle
from cvxreg.engines.base import Engine, Run, one_by_one
from cvxreg.problem.atoms import Linf
from cvxreg.problem.problem import Problem
from cvxreg.problem.solution import Solution
from cvxreg.runtime.arrays import Array

_WIDEST = 30  # points spanned by one row
_MOST_LONG = 12
_TINY_DIAGONAL = 1e-30


def _declines(problem: Problem) -> str | None:
    if (
        not problem.data.diagonal
        or not problem.is_qp
        or problem.budgets
        or any(isinstance(t.atom, Linf) for t in problem.terms)
    ):
        return "it takes only X=None with l1, ridge and linear constraints"
    maps = (problem.rows.map, *(term.map for term in problem.terms))
    if sum(int(_long_rows(of.csr).sum()) for of in maps) > _MOST_LONG:
        return f"all but {_MOST_LONG} of its rows must span at most {_WIDEST} neighbouring points"
    return None


def _long_rows(matrix: Any) -> Array:
    long, filled = np.zeros(matrix.shape[0], dtype=bool), np.diff(matrix.indptr) > 0
    if filled.any():
        starts = matrix.indptr[:-1][filled]
        long[filled] = (
            np.maximum.reduceat(matrix.indices, starts) - np.minimum.reduceat(matrix.indices, starts) > _WIDEST
        )
    return long


class _System:
    """`[[H, A'], [A, −D]]`, with each row placed amid its points so that the matrix is banded.

    Unlike the normal equations, this form does not square the conditioning of a high-order difference.
    A few long rows, such as a sum, stay out of the band and enter by their Schur complement.
    """

    def __init__(self, saddle: Saddle) -> None:
        long = _long_rows(saddle.matrix)
        self._long, self._short = np.flatnonzero(long), np.flatnonzero(~long) if long.any() else slice(None)
        self._border = saddle.matrix[self._long].toarray()
        entries, self._points = saddle.matrix[self._short].tocoo(), len(saddle.slope)
        count = entries.shape[0]
        middle = np.bincount(entries.row, entries.col, count) / np.maximum(np.bincount(entries.row, minlength=count), 1)
        self._order = np.argsort(np.concatenate([np.arange(self._points), middle + 0.01]), kind="stable")
        self._place = np.argsort(self._order)
        i, j = self._place[self._points + entries.row], self._place[entries.col]
        self._half = half = int(np.abs(i - j).max(initial=0))
        self._band = np.zeros((len(self._order), 3 * half + 1))
        self._band[i, j - i + half] = self._band[j, i - j + half] = entries.data
        self._work, self._pivots = np.empty_like(self._band), np.empty(len(self._order), dtype=np.intp)

    def factored(self, top: Array, bottom: Array) -> Callable[[Array, Array], tuple[Array, Array]]:
        from cvxreg.engines.banded import kernel

        self._work[:] = self._band
        self._work[:, self._half] = np.concatenate([top, -bottom[self._short]]).take(self._order)
        kernel.factor(self._work, self._pivots)

        def solve(first: Array, second: Array) -> tuple[Array, Array]:
            vector = np.concatenate([first, second]).take(self._order)
            kernel.solve(self._work, self._pivots, vector)
            vector = vector.take(self._place)
            return vector[: self._points], vector[self._points :]

        if not len(self._long):
            return solve
        nothing = np.zeros(len(self._order) - self._points)
        per_x, per_v = map(np.array, zip(*(solve(row, nothing) for row in self._border)))
        complement = self._border @ per_x.T + np.diag(bottom[self._long])
        scale = 1 / np.sqrt(np.abs(complement.diagonal()))
        inverse = np.linalg.pinv(complement * scale * scale[:, None]) * scale * scale[:, None]

        def solve_with_border(first: Array, second: Array) -> tuple[Array, Array]:
            x, short = solve(first, second[self._short])
            v = np.empty(len(second))
            v[self._long] = long = inverse @ (self._border @ x - second[self._long])
            v[self._short] = short - long @ per_v
            return x - long @ per_x, v

        return solve_with_border


def _residuals(saddle: Saddle, x: Array, v: Array) -> tuple[Array, Array]:
    return (
        saddle.curvature * x + saddle.slope + saddle.transposed @ v,
        saddle.matrix @ x - saddle.centre - saddle.softness * v,
    )


def _solve(problem: Problem, start: Solution | None, run: Run) -> Solution:
    saddle = Saddle(problem)
    system, count = _System(saddle), len(saddle.centre)
    # One pair (room, push) for each finite end of each multiplier: room·push → 0, and Σ sign·push = A·x − c − E·v.
    highs, lows = np.flatnonzero(np.isfinite(saddle.high)), np.flatnonzero(np.isfinite(saddle.low))
    row, sign = np.concatenate([highs, lows]), np.repeat([1.0, -1.0], [len(highs), len(lows)])
    end = np.concatenate([saddle.high[highs], saddle.low[lows]])
    # The multiplier of a difference of order k is a k-fold sum of residuals, so it starts that much larger.
    order = np.where(_long_rows(saddle.matrix), 0, np.clip(np.diff(saddle.matrix.indptr) - 1, 0, 3))
    margin = np.minimum((saddle.high - saddle.low) / 2, max(len(saddle.slope) / 10, 1.0) ** order)
    x, v = np.zeros(len(saddle.slope)), np.clip(0.0, saddle.low + margin, saddle.high - margin)
    room = sign * (end - v[row])
    push = max(1.0, float(np.abs(saddle.centre).mean()) if count else 1.0) / np.maximum(room, 1e-3)
    top = np.where(saddle.curvature > 0, saddle.curvature, 1e-13)
    marks, at_end, idle = [(np.inf, room / push)], np.zeros(len(row), dtype=bool), 0
    last = x, v, saddle.centre
    for iteration in range(300):
        dual, z = _residuals(saddle, x, v)
        mean, idle = room @ push / max(len(row), 1), idle + 1
        if mean < marks[-1][0] / 10:
            # Of each pair, the one that falls faster is the one that ends at zero (Tapia's indicator).
            marks, idle = [marks[-1], (mean, room / push)], 0
            at_end, last = marks[1][1] < marks[0][1], (x, v, z)
        near = iteration and mean < 1e-9 and np.abs(z - np.bincount(row, sign * push, count)).max(initial=0) < 1e-7
        # Dependent tight rows have no unique multipliers, and need more damping than long smooth stretches allow.
        for damping in (1e-20, 1e-11) if near and (idle == 0 or not len(row)) else ():
            if exact := _on_face(saddle, system, x, v, (row[at_end], end[at_end]), damping):
                return exact
        if (near and (mean < 1e-17 or idle > 4)) or run.clock.expired or not mean < 1e100:
            break
        ratio = push / room
        solve = system.factored(top, saddle.softness + np.bincount(row, ratio, count) + _TINY_DIAGONAL)
        target: Array | float = 0.0
        for correcting in (False, True):
            dx, dv = solve(-dual, np.bincount(row, sign * target / room, count) - z)
            d_room = -sign * dv[row]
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
    (x, v, z), loose = last, np.bincount(row, at_end, count) > 0  # steps that gained nothing only added noise
    return saddle.solution(x, v, ~loose & (saddle.softness == 0) & (np.abs(z) < 1e-8))


def _on_face(
    saddle: Saddle, system: _System, x: Array, v: Array, ends: tuple[Array, Array], damping: float
) -> Solution | None:
    """Hold these multipliers at their ends and make the other rows exact; correct the guess a few times."""
    held = np.full(len(v), np.nan)
    held[ends[0]] = ends[1]
    top = np.where(saddle.curvature > 0, saddle.curvature, 1e-12)
    for _ in range(6):
        free = np.isnan(held)
        solve = system.factored(top, np.where(free, saddle.softness + damping, 1e100))
        trial_x, trial_v = x, np.where(free, v, held)
        for _ in range(3):
            dual, z = _residuals(saddle, trial_x, trial_v)
            dx, dv = solve(-dual, -z * free)
            trial_x, trial_v = trial_x + dx, trial_v + dv * free
        dual, z = _residuals(saddle, trial_x, trial_v)
        noise = 1e-14 * (1 + np.abs(trial_x).max())
        beyond = np.maximum(trial_v - saddle.high, saddle.low - trial_v) > 1e-14 * (1 + np.abs(trial_v))
        pulled_in = np.where(held == saddle.high, z < -noise, (held == saddle.low) & (z > noise))
        if not (beyond.any() or pulled_in.any()):
            exact = np.abs(z * free).max(initial=0) <= noise and np.abs(dual).max() <= 1e-13 * (
                1 + np.abs(trial_v).max(initial=0) + np.abs(saddle.slope).max()
            )
            return saddle.solution(trial_x, trial_v, free & (saddle.softness == 0)) if exact else None
        if beyond.sum() + pulled_in.sum() > 10 + len(v) / 100:
            break
        held = np.where(beyond, np.clip(trial_v, saddle.low, saddle.high), np.where(pulled_in, np.nan, held))
    return None


BANDED = Engine(
    "banded", "an interior point on banded systems, finished by exact solves", one_by_one(_solve), _declines
)
