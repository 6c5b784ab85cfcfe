"""Binding a model to data and to values of its Params, which gives a `Problem`."""

from __future__ import annotations

from collections import deque
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from cvxreg.data.design import Design
from cvxreg.errors import ModelError
from cvxreg.language.constraints import Bound, Budget, Range, Simplex
from cvxreg.language.declaration import Declaration
from cvxreg.language.objective import Penalty
from cvxreg.language.params import Scalar
from cvxreg.problem.affine import Affine
from cvxreg.problem.atoms import ATOMS, L1, Atom, Ridge
from cvxreg.problem.lowering import Lowered, Lowering
from cvxreg.problem.problem import Entries, Limits, Problem, Term
from cvxreg.runtime.arrays import Array, side_by_side

_SMALL, _TINY = 1000, 50_000  # columns, and entries in the terms and constraints
_recent: deque[Declaration] = deque(maxlen=4)


def loss_weight(model: Declaration, data: Design) -> float:
    return model.objective.loss_factor * (data.total_weight if model.loss.reduction == "sum" else 1.0)


def lowered_atom(lower: Lowering, penalty: Penalty) -> tuple[Atom, Affine] | None:
    """The penalty's atom and map, or None if it has no entries."""
    of = lower(penalty.of)
    if not len(of):
        return None
    group = penalty.by and lower.groups(of, penalty.by, penalty)[1]
    return ATOMS[penalty.atom](len(of), group, penalty.function), of.map


def bind(model: Declaration, data: Design, values: Mapping[str, Array] | None = None) -> Problem:
    """`values` gives each free Param one value per member."""
    values = values or {}
    if free := [name for name in model.params if name not in values]:
        raise ModelError(
            f"Param {free[0]!r} has no value. Set it with model.bind({free[0]}=...), or tune it with "
            "model.path or model.cv. In an estimator, pass params={...} or use RegressorCV."
        )
    if values or data.m > _SMALL or model.depends_on_rows:
        return _bound(model, data, values)
    # In a loop over small data sets, lowering the same model again would be a fifth of each fit.
    # The loop may also declare it anew each time, so the last few tiny models are kept, to be compared with.
    key = data.columns, data.m, data.diagonal
    twin = model if model.memo else next((other for other in tuple(_recent) if other == model), model)
    if (known := twin.memo.get("bound")) and known[0] == key:
        return known[1](data)
    problem = _bound(model, data, values)
    model.memo["bound"] = key, problem.on_other_data()
    if data.m * (len(problem.rows) + sum(len(term.map) for term in problem.terms)) <= _TINY:
        _recent.appendleft(model)
    return problem


def _bound(model: Declaration, data: Design, values: Mapping[str, Array]) -> Problem:
    binder, weight = _Binder(data, values), loss_weight(model, data)
    for penalty in model.objective.penalties:
        binder.add_term(penalty, 1 / weight, None)
    starts, scalar = [0], []
    for _, constraint in model.declared:
        if isinstance(constraint, Budget):
            scalar.append(binder.add_budget(constraint))
        elif isinstance(constraint, Simplex):
            scalar.append(all([binder.add_range(part) for part in constraint.ranges]))  # noqa: C419
        else:
            assert isinstance(constraint, Range)
            scalar.append(binder.add_range(constraint))
        starts.append(binder.entries)
    return Problem(
        data,
        max([len(data.level), *map(len, values.values())]),
        weight,
        binder.merged_terms(),
        _stacked(binder.bounds, data.m, unit=True),
        _stacked(binder.rows, data.m, unit=False),
        side_by_side(binder.limits),
        Entries(np.array(starts), tuple(scalar), np.array(binder.budget_entries, dtype=np.intp)),
    )


def _stacked(parts: list[Limits], width: int, unit: bool) -> Limits:
    return Limits(
        Affine.stack([part.map for part in parts], width, unit),
        side_by_side([part.lower for part in parts]),
        side_by_side([part.upper for part in parts]),
        np.concatenate([part.entry for part in parts]) if parts else np.zeros(0, dtype=np.intp),
    )


class _Binder:
    def __init__(self, data: Design, values: Mapping[str, Array]) -> None:
        self.lower, self.values = Lowering(data), values
        self.terms: list[Term] = []
        self.bounds: list[Limits] = []
        self.rows: list[Limits] = []
        self.limits: list[Array] = []
        self.budget_entries: list[int] = []
        self.entries = 0
        self._kinks = np.full(data.m, np.nan)

    def _per_member(self, scalar: Scalar) -> Array:
        values = np.atleast_1d(scalar.value(self.values))
        return values[:1] if len(values) > 1 and (values == values[0]).all() else values

    def add_term(self, penalty: Penalty, factor: float, budget: int | None) -> None:
        found, strength = lowered_atom(self.lower, penalty), factor * self._per_member(penalty.strength)
        if strength.min() < 0:
            raise ModelError(f"The strength of {penalty} is negative at these Param values, which is not convex.")
        if found and (strength.any() or penalty.strength.factors):
            self.terms.append(Term(*found, strength, self._folds(*found), budget))

    def _folds(self, atom: Atom, of: Affine) -> bool:
        """Ridge on single coefficients folds, and so does L1 while each coefficient has one kink."""
        if not of.distinct or not isinstance(atom, L1):
            return of.distinct and isinstance(atom, Ridge)
        used = of.values != 0
        columns, kinks = of.columns[used], -of.offset[used] / of.values[used]
        if (np.abs(self._kinks[columns] - kinks) > 0).any():
            return False
        self._kinks[columns] = kinks
        return True

    def merged_terms(self) -> tuple[Term, ...]:
        """The terms, with the L1 penalties on combinations that have fixed strengths made into one."""
        alike = [
            t
            for t in self.terms
            if isinstance(t.atom, L1) and not t.folded and t.budget is None and len(t.strength) == 1
        ]
        if len(alike) < 10:
            return tuple(self.terms)
        maps = [replace(t.map, values=t.map.values * t.strength, offset=t.map.offset * t.strength) for t in alike]
        merged = Term(L1(), Affine.stack(maps, maps[0].width, unit=False), np.ones(1), False)
        gone = set(alike)
        return (*(term for term in self.terms if term not in gone), merged)

    def add_budget(self, budget: Budget) -> bool:
        for penalty in budget.penalties:
            self.add_term(penalty, 1.0, len(self.limits))
        limit = budget.limit
        self.limits.append((self._per_member(limit) if isinstance(limit, Scalar) else limit.array).reshape(-1, 1))
        self.budget_entries.append(self.entries)
        self.entries += 1
        return True

    def _side(self, of: Lowered, bound: Bound | None, absent: float, where: Any) -> Array:
        if isinstance(bound, Scalar):
            return self._per_member(bound)[:, None] - of.map.offset
        return ((absent if bound is None else self.lower.aligned(of, bound, where)) - of.map.offset)[None]

    def add_range(self, constraint: Range) -> bool:
        of = self.lower(constraint.of)
        lower = self._side(of, constraint.lower, -np.inf, constraint)
        upper = self._side(of, constraint.upper, np.inf, constraint)
        entry = np.arange(self.entries, self.entries + len(of))
        self.entries += len(of)
        if of.map.unit and of.map.values.all():
            self.bounds.append(_as_bounds(Limits(of.map, lower, upper, entry)))
        elif len(of) == 1:
            self.rows.append(Limits(of.map, lower, upper, entry))
        else:
            single = np.bincount(of.map.rows, minlength=len(of)) == 1
            single[of.map.rows[of.map.values == 0]] = False
            for keep in (single, ~single):
                if keep.any():
                    part = Limits(of.map, lower, upper, entry)
                    part = part if keep.all() else part.only(keep)
                    (self.bounds if keep is single else self.rows).append(_as_bounds(part) if keep is single else part)
        return of.scalar


def _as_bounds(limits: Limits) -> Limits:
    """Divide each row through by its one entry. The map keeps that entry, for values and duals."""
    of = limits.map if limits.map.unit else replace(limits.map, unit=True)
    if (of.values == 1).all():
        return Limits(of, limits.lower, limits.upper, limits.entry)
    ends = limits.lower / of.values + 0.0, limits.upper / of.values + 0.0
    return Limits(of, np.where(of.values > 0, *ends), np.where(of.values > 0, *ends[::-1]), limits.entry)
