"""The numeric form of a model on data, for a batch of members that differ in strengths, bounds or target:

    minimise  mean loss + Σ strength·atom(A·x + c)   subject to   lower <= A·x <= upper,  budgets <= limits

Per-member arrays have the members on their first axis, or one row that all members share. Strengths are
divided by `loss_weight`, so the user's objective is `loss_weight` times this one.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import wraps
from typing import Any, TypeVar

import numpy as np

from cvxreg.data.design import Design
from cvxreg.data.stored import Stored
from cvxreg.language.loss import Loss
from cvxreg.problem.affine import Affine
from cvxreg.problem.atoms import Atom, Custom, Groups
from cvxreg.runtime.arrays import TINY, Array, Members, of_members
from cvxreg.runtime.caching import cached_property

Result = TypeVar("Result")


@dataclass(frozen=True, eq=False)
class Term:
    """A penalty, or a part of budget number `budget`. A *folded* one acts on each coefficient alone."""

    atom: Atom
    map: Affine
    strength: Array
    folded: bool
    budget: int | None = None

    @property
    def is_norm2(self) -> bool:
        return isinstance(self.atom, Groups) and len(self.atom.sizes) == 1

    def value(self, points: Array) -> Array:
        values = self.atom.value(self.map(points))
        return self.strength * (np.where(self.strength > 0, values, 0.0) if isinstance(self.atom, Custom) else values)

    def price(self, prices: Array) -> Array:
        """Its strength in the Lagrangian, given the budgets' multipliers."""
        return self.strength if self.budget is None else self.strength * prices[:, self.budget]


@dataclass(frozen=True, eq=False)
class Limits:
    """`lower <= map.linear(x) <= upper`; for bounds, `lower <= x[map.columns] <= upper`.

    `entry` places each row among the entries of all constraints.
    """

    map: Affine
    lower: Array
    upper: Array
    entry: Array

    def __len__(self) -> int:
        return len(self.entry)

    @cached_property
    def box(self) -> tuple[Array, Array]:
        """Of bounds: the tightest on each coefficient."""
        if len(self) == self.map.width and isinstance(self.map.span, slice):
            return np.ascontiguousarray(self.lower), np.ascontiguousarray(self.upper)
        lower = np.full((len(self.lower), self.map.width), -np.inf)
        upper = np.full((len(self.upper), self.map.width), np.inf)
        if self.map.distinct:
            lower[:, self.map.span], upper[:, self.map.span] = self.lower, self.upper
        else:
            np.maximum.at(lower.T, self.map.columns, self.lower.T)
            np.minimum.at(upper.T, self.map.columns, self.upper.T)
        return lower, upper

    def errors(self, points: Array) -> Array:
        """Of rows: how far each is outside its limits, relative to its terms."""
        z = self.map.linear(points)
        nearest = np.clip(z, self.lower, self.upper)
        return np.abs(z - nearest) / (np.abs(nearest) + self.map.magnitude(points) + TINY)

    def only(self, keep: Array) -> Limits:
        """The rows where `keep` is true."""
        return Limits(self.map.take(keep), self.lower[:, keep], self.upper[:, keep], self.entry[keep])

    def take(self, members: Members) -> Limits:
        if len(self.lower) == len(self.upper) == 1:
            return self
        return Limits(self.map, of_members(self.lower, members), of_members(self.upper, members), self.entry)


@dataclass(frozen=True, eq=False)
class Entries:
    """Constraint number i owns entries `starts[i]:starts[i+1]`; `budgets` are the entries that are budgets."""

    starts: Array
    scalar: tuple[bool, ...]
    budgets: Array

    def owner(self, entry: Array | int) -> Array:
        return np.searchsorted(self.starts, entry, side="right") - 1


@dataclass(frozen=True, eq=False)
class Problem:
    data: Design
    count: int
    loss_weight: float
    terms: tuple[Term, ...]
    bounds: Limits  # on single coefficients
    rows: Limits  # on combinations
    limits: Array  # members × budgets
    entries: Entries
    derived: dict[Any, Any] = field(default_factory=dict)  # see `of_structure`

    @property
    def loss(self) -> Loss:
        return self.data.setup.loss

    @cached_property
    def penalties(self) -> list[Term]:
        return [term for term in self.terms if term.budget is None]

    @property
    def coupling_maps(self) -> list[Affine]:
        """Those of the rows, and of the terms that are not folded."""
        return [self.rows.map, *(term.map for term in self.terms if not term.folded)]

    @property
    def budgets(self) -> int:
        return self.limits.shape[1]

    @property
    def constrained(self) -> bool:
        return bool(len(self.bounds) or len(self.rows) or self.budgets)

    @property
    def plain(self) -> bool:
        """Whether it is the loss alone."""
        return not (self.terms or self.constrained)

    @cached_property
    def has_custom(self) -> bool:
        return any(isinstance(term.atom, Custom) for term in self.terms)

    @cached_property
    def never_negative(self) -> bool:
        """Whether that can be said of the objective."""
        return all(term.atom.never_negative for term in self.penalties)

    @cached_property
    def is_qp(self) -> bool:
        return all(term.atom.polyhedral or (term.atom.degree == 2 and term.budget is None) for term in self.terms)

    def take(self, members: Members) -> Problem:
        """Some of the members."""
        count = len(range(self.count)[members]) if isinstance(members, slice) else len(members)
        if count == self.count:
            return self
        data = self.data if len(self.data.level) == 1 else self.data.with_targets(self.data.targets[members])
        terms = tuple(replace(term, strength=of_members(term.strength, members)) for term in self.terms)
        bounds, rows, limits = self.bounds.take(members), self.rows.take(members), of_members(self.limits, members)
        return Problem(data, count, self.loss_weight, terms, bounds, rows, limits, self.entries)

    def changed(self, **parts: Any) -> Problem:
        """Another problem, which shares nothing that was prepared for this one."""
        return replace(self, derived={}, **parts)

    def on_other_data(self) -> Callable[[Design], Problem]:
        """Puts these terms and limits on any data with the same columns. It keeps none of this problem's data."""
        parts, derived = (self.loss_weight, self.terms, self.bounds, self.rows, self.limits, self.entries), self.derived
        return lambda data: Problem(data, len(data.level), *parts, derived)

    def on_columns(self, kept: Array, data: Design | None = None) -> Problem:
        """With the other coefficients at 0, or on `data` in place of the kept columns.

        No term may have the others but folded ones and whole groups. X is stored.
        """
        assert isinstance(self.data, Stored)
        places, width = np.cumsum(kept) - 1, int(np.count_nonzero(kept))

        def narrowed(of: Affine) -> Affine:
            own = kept[of.columns]
            return replace(of, rows=of.rows[own], columns=places[of.columns[own]], values=of.values[own], width=width)

        def narrowed_term(term: Term) -> Term:
            if (entries := kept[term.map.columns]).all():
                return replace(term, map=narrowed(term.map))
            atom = term.atom.on_entries(entries) if isinstance(term.atom, Groups) else term.atom
            return replace(term, atom=atom, map=narrowed(term.map.take(entries)))

        bounds = self.bounds.only(kept[self.bounds.map.columns])
        return self.changed(
            data=data or self.data.on_columns(np.flatnonzero(kept[: self.data.p])),
            terms=tuple(map(narrowed_term, self.terms)),
            bounds=replace(bounds, map=narrowed(bounds.map)),
            rows=replace(self.rows, map=narrowed(self.rows.map)),
        )

    def with_box(self, lower: Array, upper: Array) -> Problem:
        """With these bounds on all coefficients in place of its own."""
        return self.changed(
            bounds=Limits(
                Affine.picking(np.arange(self.data.m), self.data.m), lower, upper, np.zeros(self.data.m, np.intp)
            )
        )

    def member(self, k: int) -> Problem:
        return self.take(slice(k, k + 1))

    def penalty(self, points: Array) -> Array:
        return sum((term.value(points) for term in self.penalties), np.zeros(len(points)))

    def spent(self, points: Array) -> Array:
        """How much of each budget the points use."""
        spent = np.zeros((len(points), self.budgets))
        for term in self.terms:
            if term.budget is not None:
                spent[:, term.budget] += term.value(points)
        return spent

    def objective(self, points: Array) -> Array:
        return self.data.sweep(points).value + self.penalty(points)

    @property
    def box(self) -> tuple[Array, Array]:
        return self.bounds.box


def of_structure(compute: Callable[[Problem], Result]) -> Callable[[Problem], Result]:
    """Compute something that depends on the terms and limits alone only once. Its users must not change it."""

    @wraps(compute)
    def remembered(problem: Problem) -> Result:
        if compute not in problem.derived:
            problem.derived[compute] = compute(problem)
        return problem.derived[compute]

    return remembered
