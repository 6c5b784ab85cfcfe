"""A tighter gap for one point: spread its leftover over the loss and over every multiplier that can move.

The spreading is a weighted least-squares solve on the columns that cannot afford their own leftover.
The weights only steer it. Whatever it gives is then priced exactly as in `gap`.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Literal, NamedTuple

import numpy as np
from scipy import sparse

from cvxreg.problem.affine import Affine
from cvxreg.problem.problem import Term
from cvxreg.runtime.arrays import TINY, Array, or_else
from cvxreg.verification.evidence import ROUNDING, Evidence
from cvxreg.verification.gap import MOST_DENSE, Prices
from cvxreg.verification.spreading import dense_step, quick_step, sparse_step, stacked_step

_MANY = 250  # columns from which a dense factor of wide or sparse data is worth avoiding

_Way = Literal["quick", "stacked", "full"]
"""In order of cost; see `spreading`. "stacked" is for a leftover near rounding, which lets the rows be as stiff as
the data, and so keeps the solve well posed.
"""


class _Carrier(NamedTuple):
    """Rows whose multipliers can each move by about `afford`, and the exact cost of a move."""

    map: Affine
    multipliers: Array
    afford: Array
    cost: Callable[[Array], float]


def _constraint_carrier(evidence: Evidence) -> _Carrier:
    """An inequality's multiplier must keep its sign; a move costs only by the row's distance from its bound."""
    rows, v = evidence.problem.rows, evidence.row_multipliers[0]
    room = np.where(rows.lower[0] == rows.upper[0], np.inf, np.abs(v))

    def cost(move: Array) -> float:
        return float(np.abs(move) @ evidence.row_distance[0]) if (np.abs(move) <= room).all() else np.inf

    return _Carrier(rows.map, v, 1e-3 * room, cost)


def _term_carrier(evidence: Evidence, term: Term, v: Array, target: float) -> _Carrier | None:
    """A ridge row carries by its curvature, and a norm's by its pull."""
    problem, strength = evidence.problem, float(term.price(evidence.prices)[0])
    if term.atom.degree == 2 and strength > 0:
        off = np.abs(strength * term.map(evidence.points)[0] - v)
        afford = np.full(len(v), (target * strength) ** 0.5)
        return _Carrier(term.map, v, afford, lambda move: np.abs(move) @ (np.abs(move) / 2 + off) / strength)
    level = 2 * float(evidence.objective[0] if term.budget is None else problem.limits[0, term.budget])
    if term.atom.degree != 1 or problem.has_custom or term.strength[0] == 0 or level == np.inf:
        return None
    pull = np.broadcast_to(term.strength[0] * term.atom.coercivity, len(v))
    return _Carrier(term.map, v, target * pull / max(level, 1e-100), lambda move: level * np.abs(move / pull).max())


def _carriers(evidence: Evidence, target: float) -> list[_Carrier]:
    problem = evidence.problem
    found = [_term_carrier(evidence, problem.terms[i], v[0], target) for i, v in evidence.multipliers.items()]
    return [*filter(None, found), *([_constraint_carrier(evidence)] if len(problem.rows) else [])]


def _row_weights(carrier: _Carrier, prices: Prices, unit: float, stiffest: float) -> Array:
    """As stiff as the softest column in the row, or as its own multiplier, if the row can afford that."""
    of, evidence = carrier.map, prices.evidence
    softest = 1 / or_else(of.row_maximum(np.abs(of.values) / prices.data.extent[of.columns]), np.inf)
    wanted = np.maximum(softest, np.abs(carrier.multipliers) / (evidence.sweep.slope_size[0] + unit))
    return np.minimum(stiffest * wanted, carrier.afford / unit)


def _room(evidence: Evidence) -> Array:
    """The force that each column can take for nothing, since its group is at zero with some to spare."""
    room = np.zeros((1, evidence.problem.data.m))
    for position, v in evidence.multipliers.items():
        if (term := evidence.problem.terms[position]).map.distinct:
            spare = term.atom.room(term.map(evidence.points), v, term.price(evidence.prices))
            term.map.add_adjoint(spare, room, absolute=True)
    return room[0]


def corrected(prices: Prices, target: float, enough: float, most_columns: float) -> float:
    """A bound on what the leftover of a single point is worth, aiming for `target`; `enough` would pass.

    It gives up where it would need a dense factor of more than `most_columns`.
    """
    data, best = prices.data, np.inf
    many = not data.diagonal and data.m > _MANY and (data.sparse or data.n < data.m)
    ways: dict[_Way, bool] = {"quick": many and data.sparse, "stacked": many, "full": True}
    for way in (way for way, applies in ways.items() if applies):
        if (best := np.fmin(best, _bound(prices, target, most_columns, way))) <= enough:
            break
    return best


def _bound(prices: Prices, target: float, most_columns: float, way: _Way) -> float:
    evidence, data = prices.evidence, prices.data
    leftover, excess = evidence.leftover[0], evidence.excess[0] - _room(evidence)
    with np.errstate(divide="ignore"):
        afford = np.maximum(
            target / (data.m * prices.radius[0] + TINY), target * prices.pull[0] / (prices.level[0] + TINY)
        )
    afford = np.minimum(np.maximum(afford, np.sqrt(target * prices.curvature[0] / data.m)), 1e100)
    carriers = [] if way == "quick" else _carriers(evidence, target)
    unit, stiffest = prices.loss_afford(target), 1e3  # weights are relative to the loss's own rows
    if way == "stacked":
        unit, stiffest = min(unit, 10 * ROUNDING * float(evidence.sweep.slope_size[0]) + TINY), 1.0
    weights = [_row_weights(carrier, prices, unit, stiffest) for carrier in carriers]
    rows = sparse.vstack(
        [sparse.diags_array(w) @ c.map.csr for c, w in zip(carriers, weights)] or [sparse.csr_array((0, data.m))],
        format="csc",
    )
    uncertainty = evidence.uncertainty(slice(None))[0]
    # Columns that can afford their leftover, and what the correction will spill on them, stay out of it.
    spill = 0.0 if data.diagonal else np.linalg.norm((np.abs(leftover) + uncertainty) / data.extent) * data.size
    chosen = excess + 10 * (uncertainty + spill) > afford
    best = np.inf
    for _ in range(4):
        columns = np.flatnonzero(chosen)
        own = np.minimum(
            afford[columns] / unit, stiffest * data.extent[columns] + np.sqrt(prices.curvature[0, columns])
        )
        if way == "quick":
            own = 0 * own
            if not (found := quick_step(prices, columns)):
                break
        elif way == "stacked":
            determined = data.n + np.count_nonzero(np.concatenate([own, *weights])) >= len(columns) > _MANY
            if not (found := stacked_step(prices, columns, rows[:, columns], own) if determined else None):
                break
        elif len(columns) > most_columns:
            break
        elif data.diagonal or len(columns) > MOST_DENSE:
            found = sparse_step(prices, columns, rows[:, columns], own)
        else:
            found = dense_step(prices, columns, rows[:, columns], own, 30 * unit)
        step, moved, doubt, stranded, row_doubt = found
        row_doubts = np.split(row_doubt + np.zeros(rows.shape[0]), np.cumsum([len(w) for w in weights]))
        point = np.zeros((1, data.m))
        point[0, columns] = step
        cost, (extra, unsure) = 0.0, np.zeros((2, 1, data.m))
        for carrier, weight, off in zip(carriers, weights, row_doubts):
            move = weight**2 * carrier.map.linear(point)[0]
            cost += carrier.cost(np.abs(move) + weight * off)
            carrier.map.add_adjoint(move[None], extra)
            carrier.map.add_adjoint(weight[None] * off, unsure, absolute=True)
        if not data.diagonal:
            cost += prices.of_loss(np.array([moved]), np.array([doubt]), prices.peak(columns, step[None]))[0]
        # The chosen columns keep only what their own weights took, and what nothing could take.
        extra = np.abs(extra) + unsure + ROUNDING * evidence.terms
        kept, remaining = own**2 * np.abs(step) + stranded, excess.copy()
        extra[0, columns], remaining[columns] = 0, -np.inf
        lift = np.array([0.0 if data.diagonal else moved + doubt])
        spilled = remaining + extra[0] + (evidence.noise_level + lift) * data.swept_size
        remaining[columns] = np.where(
            kept > 0, kept - (evidence.noise_level + lift) * data.swept_size[columns], -np.inf
        )
        best = min(best, cost + prices.of_columns(remaining[None], extra, lift, np.zeros(data.m, dtype=bool))[0])
        if best <= 100 * target or not (spilled > afford).any():
            break
        chosen |= spilled > afford
    return best
