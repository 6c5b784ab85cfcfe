"""The objective: one loss plus penalties, and the functions that users write them with."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any, NoReturn

from cvxreg.errors import ModelError
from cvxreg.language.constants import Labels, Numbers
from cvxreg.language.constraints import Budget, Constraint, bound_of
from cvxreg.language.convexity import check_where_written
from cvxreg.language.expression import Expression, node_of, w
from cvxreg.language.loss import Loss
from cvxreg.language.nodes import Node
from cvxreg.language.params import Scalar, finite, reciprocal

_ONE = Scalar(1.0)


@dataclass(frozen=True)
class Penalty:
    """`strength × atom(of)`."""

    atom: str
    of: Node
    strength: Scalar = _ONE
    by: Labels | None = None
    function: Callable[[Any], Any] | None = None

    def __post_init__(self) -> None:
        if self.strength.number < 0:
            raise ModelError(f"{self} has a negative strength, which is not convex. Use a strength of 0 or more.")

    def bind(self, values: Mapping[str, float]) -> Penalty:
        return replace(self, strength=self.strength.bind(values))

    def __str__(self) -> str:
        arguments = [str(self.of)] + [f"by={self.by}"] * (self.by is not None)
        if self.function is not None:
            arguments.insert(0, getattr(self.function, "__name__", "fn"))
        return ("" if self.strength == _ONE else f"{self.strength} * ") + f"{self.atom}({', '.join(arguments)})"


@dataclass(frozen=True, repr=False)
class Objective:
    """A sum of at most one loss and any penalties. Penalties alone can be limited: `l1(w) <= t`."""

    loss: Loss | None = None
    penalties: tuple[Penalty, ...] = ()
    loss_factor: float = 1.0

    __array_ufunc__ = None

    def __add__(self, other: Any) -> Objective:
        if isinstance(other, Real) and other == 0:  # the start of Python's sum()
            return self
        if isinstance(other, Constraint):
            raise ModelError("Constraints are Model's second argument: Model(objective, [constraints]).")
        if other is squared:
            raise ModelError("A loss is called, with brackets: squared() + 0.1 * l1(w).")
        if not isinstance(other, Objective):
            raise ModelError(f"Only a loss and penalties, such as 0.1 * l1(w), can be added; got {other!r:.60}.")
        if self.loss and other.loss:
            raise ModelError(f"A model has exactly one loss; got {self.loss} and {other.loss}.")
        return replace(other if other.loss else self, penalties=self.penalties + other.penalties)

    __radd__ = __add__

    def __mul__(self, factor: Any) -> Objective:
        if not isinstance(factor, Scalar | Real):
            raise ModelError(
                f"A strength is a number or a Param; got {factor!r:.60}. Weights per coefficient go inside, "
                "as in l1(weights * w); for several strengths use a Param and Model.path."
            )
        scalar = _ONE * factor
        if self.loss and (scalar.factors or scalar.number <= 0):
            raise ModelError("A loss can only be scaled by a positive number. Put the Param on the penalty.")
        penalties = tuple(replace(p, strength=scalar * p.strength) for p in self.penalties)
        return Objective(self.loss, penalties, self.loss_factor * scalar.number if self.loss else 1.0)

    __rmul__ = __mul__

    def __truediv__(self, divisor: float) -> Objective:
        return self * reciprocal(divisor)

    def __neg__(self, *_: Any) -> NoReturn:
        raise ModelError("Subtracting a loss or a penalty is not convex. Add it with a strength of 0 or more.")

    __sub__ = __rsub__ = __neg__

    def __le__(self, limit: Any) -> Constraint:
        if self.loss:
            raise ModelError("Only penalties can have a budget, as in l1(w) <= t; a loss cannot.")
        bound = None if isinstance(limit, Expression | Objective) else bound_of(limit)
        if bound is None or (isinstance(bound, Numbers) and bound.shape):
            raise ModelError(f"A budget is one number or a Param; got {limit!r:.60}.")
        return Budget(self.penalties, bound)

    def __ge__(self, limit: Any) -> NoReturn:
        raise ModelError(f"A penalty can only be limited from above, as in {self} <= t; else it is not convex.")

    __gt__ = __lt__ = __ge__

    def __repr__(self) -> str:
        factor = "" if self.loss_factor == 1 else f"{self.loss_factor:g} * "
        return " + ".join([f"{factor}{self.loss}"] * bool(self.loss) + list(map(str, self.penalties)))


def _loss(loss: Loss) -> Objective:
    if loss.reduction not in ("mean", "sum"):
        raise ModelError(f"reduction is 'mean' or 'sum'; got {loss.reduction!r}.")
    return Objective(loss)


def squared(*, reduction: str = "mean") -> Objective:
    """The loss `r²/2`, averaged over the weighted rows, or summed with `reduction="sum"`."""
    return _loss(Loss(reduction=reduction))


def huber(delta: float, *, reduction: str = "mean") -> Objective:
    """The loss `r²/2` up to `delta` and `delta·(|r| − delta/2)` beyond. `delta` is in the units of y."""
    if finite(delta, "Huber's delta") <= 0:
        raise ModelError(f"Huber's delta must be positive, in the units of y; got {delta!r}.")
    return _loss(Loss("huber", -float(delta), float(delta), 1.0, reduction))


def quantile(q: float, *, reduction: str = "mean") -> Objective:
    """The loss `max(q·r, (q − 1)·r)`; `q = 0.5` is median regression."""
    if not 0 < finite(q, "A quantile") < 1:
        raise ModelError(f"A quantile lies strictly between 0 and 1; got {q!r}.")
    return _loss(Loss("quantile", float(q) - 1, float(q), 0.0, reduction))


def _penalty(atom: str, e: Expression, **details: Any) -> Objective:
    return Objective(penalties=(Penalty(atom, node_of(e, atom), **details),))


def l1(e: Expression = w) -> Objective:
    """`‖e‖₁ = Σ|e_j|`, the lasso penalty."""
    return _penalty("l1", e)


def ridge(e: Expression = w) -> Objective:
    """`‖e‖₂²/2`."""
    return _penalty("ridge", e)


def norm2(e: Expression = w) -> Objective:
    """`‖e‖₂`, not squared."""
    return _penalty("norm2", e)


def linf(e: Expression = w) -> Objective:
    """`‖e‖∞ = max|e_j|`."""
    return _penalty("linf", e)


def group_l2(e: Expression, by: Any) -> Objective:
    """`Σ_g √size(g)·‖e_g‖₂`. `by` is one label per entry, or a mapping from column name to label."""
    return _penalty("group_l2", e, by=Labels.of(by))


def custom(fn: Callable[[Any], Any], e: Expression = w) -> Objective:
    """`fn(e)`, where `fn` takes a CVXPY vector and returns a convex CVXPY scalar."""
    check_where_written(fn, node_of(e, "custom"))
    return _penalty("custom", e, function=fn)
