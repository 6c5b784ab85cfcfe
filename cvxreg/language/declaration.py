"""What a model says, apart from what can be done with it."""

from __future__ import annotations

import copy
import difflib
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from cvxreg.errors import ModelError
from cvxreg.language.constraints import Budget, Constraint
from cvxreg.language.loss import Loss
from cvxreg.language.nodes import Intercept, Node, Standardized
from cvxreg.language.objective import Objective, squared
from cvxreg.language.params import param_value
from cvxreg.runtime.caching import cached_property

_SHOWN = 12
_SQUARED = squared()


def suggestion(name: Any, known: Iterable[str]) -> str:
    """The near miss for an unknown name, or else some of the names there are."""
    names = list(known)
    by_lower_case = {known_name.lower(): known_name for known_name in names[:50_000]}
    close = difflib.get_close_matches(str(name).lower(), by_lower_case, n=1)
    if close:
        return f"Did you mean {by_lower_case[close[0]]!r}?"
    return f"The choices are {', '.join(map(repr, names[:8])) or 'none'}{', …' * (len(names) > 8)}."


def _named(constraints: Any) -> tuple[tuple[str | None, Constraint], ...]:
    pairs: list[tuple[str | None, Any]]
    if isinstance(constraints, Mapping):
        pairs = [(str(name), constraint) for name, constraint in constraints.items()]
    elif constraints is None:
        pairs = []
    elif isinstance(constraints, Iterable) and not isinstance(constraints, str):
        pairs = [(None, constraint) for constraint in constraints]
    else:
        pairs = [(None, constraints)]
    for _, constraint in pairs:
        if isinstance(constraint, bool | np.bool_):
            raise ModelError("Got True or False as a constraint. A penalty takes a budget, l1(w) <= t, never ==.")
        if isinstance(constraint, Objective):
            raise ModelError(f"{constraint} is no constraint. Add it to the objective, or limit it with <= t.")
        if not isinstance(constraint, Constraint):
            raise ModelError(
                f"A constraint is on the coefficients, not the data, as in w['a'] >= 0; got {constraint!r:.60}."
            )
    return tuple(pairs)


@dataclass(frozen=True, init=False, repr=False)
class Declaration:
    objective: Objective
    declared: tuple[tuple[str | None, Constraint], ...]
    intercept: bool

    def __init__(self, objective: Objective = _SQUARED, constraints: Any = (), *, intercept: bool = True) -> None:
        if not isinstance(objective, Objective):
            raise ModelError(
                f"Model's first argument is the objective, such as squared() + 0.1 * l1(w); got "
                f"{objective!r:.60}. Constraints come second."
            )
        if objective.loss is None:
            raise ModelError(f"A model needs exactly one loss: write squared() + {objective}.")
        if not isinstance(intercept, bool | np.bool_):
            raise ModelError(f"intercept is True or False; got {intercept!r}. To fix it, use w.intercept == c.")
        self.__dict__.update(objective=objective, declared=_named(constraints), intercept=bool(intercept))
        if not intercept and self.restricts_intercept:
            raise ModelError("The model uses w.intercept but has intercept=False. Drop one of the two.")

    @property
    def loss(self) -> Loss:
        assert self.objective.loss is not None
        return self.objective.loss

    @cached_property
    def constraint_names(self) -> tuple[str, ...]:
        """The user's names, or else the printed formulas; a formula that repeats is numbered."""
        seen: dict[str, int] = {}
        names = []
        for given, constraint in self.declared:
            name = str(constraint) if given is None else given
            seen[name] = seen.get(name, 0) + 1
            names.append(name if seen[name] == 1 else f"{name} ({seen[name]})")
        return tuple(names)

    @property
    def constraints(self) -> dict[str, Constraint]:
        """The constraints by name."""
        return {name: constraint for name, (_, constraint) in zip(self.constraint_names, self.declared)}

    @cached_property
    def params(self) -> tuple[str, ...]:
        """The names of the `Param`s still to be set, in order of appearance."""
        scalars = [penalty.strength for penalty in self.objective.penalties]
        scalars += [scalar for _, constraint in self.declared for scalar in constraint.scalars()]
        return tuple(dict.fromkeys(name for scalar in scalars for name in scalar.names))

    def nodes(self) -> Iterator[Node]:
        """Every node of every expression in the model."""
        roots = [penalty.of for penalty in self.objective.penalties]
        for root in roots + [node for _, constraint in self.declared for node in constraint.nodes()]:
            yield from root.walk()

    @cached_property
    def memo(self) -> dict[str, Any]:
        """Where the layers above keep what they have worked out from this model. It is not pickled."""
        return {}

    @cached_property
    def restricts_intercept(self) -> bool:
        return any(isinstance(node, Intercept) for node in self.nodes())

    @cached_property
    def depends_on_rows(self) -> bool:
        """Whether its terms need more of the data than the columns' names, or hold state of their own."""
        budgets = [constraint.penalties for _, constraint in self.declared if isinstance(constraint, Budget)]
        custom = any(penalty.function for penalties in (self.objective.penalties, *budgets) for penalty in penalties)
        return custom or self.loss.reduction == "sum" or any(isinstance(node, Standardized) for node in self.nodes())

    def check_params(self, names: Iterable[str]) -> None:
        """Raise unless each name is that of a free `Param`."""
        for name in names:
            if name not in self.params:
                raise ModelError(f"The model has no free Param {name!r}. {suggestion(name, self.params)}")

    def bind(self, /, **values: float) -> Self:
        """The model with these `Param`s set."""
        self.check_params(values)
        if not values:
            return self
        values = {name: param_value(name, value) for name, value in values.items()}
        penalties = tuple(penalty.bind(values) for penalty in self.objective.penalties)
        declared = tuple((name, constraint.bind(values)) for name, constraint in self.declared)
        return self.with_parts(replace(self.objective, penalties=penalties), declared)

    def with_parts(self, objective: Objective, declared: tuple[tuple[str | None, Constraint], ...]) -> Self:
        """A copy with another objective and other (name or None, constraint) pairs."""
        changed = copy.copy(self)
        changed.__dict__.clear()
        changed.__dict__.update(objective=objective, declared=declared, intercept=self.intercept)
        return changed

    def __getstate__(self) -> dict[str, Any]:
        return {"objective": self.objective, "declared": self.declared, "intercept": self.intercept}

    def formula(self, intercept: bool) -> str:
        """The model as text, with or without an intercept in the residual."""
        residual = "y - X w - intercept" if intercept else "y - X w"
        lines = [f"minimise    {self.objective}", f"residual    {residual}"]
        for position, (name, constraint) in enumerate(self.declared[:_SHOWN]):
            lines.append(f"{'' if position else 'subject to':12}{'' if name is None else f'{name}: '}{constraint}")
        if len(self.declared) > _SHOWN:
            lines.append(f"{'':12}… and {len(self.declared) - _SHOWN} more")
        return "\n".join(lines)

    def __repr__(self) -> str:
        return self.formula(self.intercept)
