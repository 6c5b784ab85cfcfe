"""The values to sweep: the user's, or 100 that run down from where the solution stops changing."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from cvxreg.data.design import Design
from cvxreg.errors import ModelError
from cvxreg.language.declaration import Declaration
from cvxreg.language.params import param_value
from cvxreg.problem.binding import bind
from cvxreg.problem.problem import Problem
from cvxreg.runtime.arrays import Array
from cvxreg.workflows.conflicts import infeasible_error, threshold
from cvxreg.workflows.options import Options
from cvxreg.workflows.solving import feasible, solve
from cvxreg.workflows.strengths import NO_EFFECT, Strengths

__all__ = ["NO_EFFECT", "is_strength", "resolve_grid"]

POINTS = 100
_MOST_POINTS = 1_000_000


def is_strength(model: Declaration, name: str) -> bool:
    return any(name in penalty.strength.names for penalty in model.objective.penalties)


def resolve_grid(model: Declaration, data: Design, grid: Any, options: Options) -> dict[str, Array]:
    """Each free Param's value at every point. A dict gives the product of its entries, the last varying fastest."""
    if not model.params:
        raise ModelError("The model has no Param to tune. Write the strength as one: Param('lam') * l1(w).")
    if not isinstance(grid, Mapping):
        if len(model.params) > 1:
            raise ModelError(
                f"The model has the Params {', '.join(model.params)}. Bind all but one, or give the grid as a dict "
                "of each one's values."
            )
        grid = {model.params[0]: grid}
    model.check_params(grid)
    if missing := [name for name in model.params if name not in grid]:
        raise ModelError(
            f"The grid has no values for Param {missing[0]!r}. Add them (None for automatic ones), or bind it."
        )
    axes = {name: _read_values(name, values) for name, values in grid.items() if values is not None}
    automatic = [name for name in grid if name not in axes]
    if len(automatic) > 1:
        raise ModelError(f"Only one Param can have an automatic grid; give values for {automatic[1]!r}.")
    if (count := math.prod(map(len, axes.values())) * POINTS ** len(automatic)) > _MOST_POINTS:
        raise ModelError(f"The grid has {count:,} points; the limit is {_MOST_POINTS:,}. Use fewer values.")
    product = dict(zip(axes, (mesh.ravel() for mesh in np.meshgrid(*axes.values(), indexing="ij"))))
    if not automatic:
        return product
    settings = [dict(zip(product, values)) for values in zip(*product.values())] or [{}]
    searching = Options(strict=False)
    searching.clock = options.clock
    swept = [_automatic(model.bind(**setting), data, automatic[0], searching) for setting in settings]
    return {name: values.repeat(POINTS) for name, values in product.items()} | {automatic[0]: np.concatenate(swept)}


def _read_values(name: str, values: Any) -> Array:
    if type(values) is np.ndarray and values.ndim == 1 and values.dtype.kind == "f" and values.size:
        for extreme in (values.min(), values.max()):  # they stand for all, and are NaN if any is
            param_value(name, extreme)
        return values.astype(np.float64)
    if isinstance(values, str) or not np.iterable(values) or not len(values := list(values)):
        raise ModelError(f"The grid for {name!r} is a list of values, such as [1.0, 0.1, 0.01]; got {values!r}.")
    return np.array([param_value(name, value) for value in values])


def _automatic(model: Declaration, data: Design, name: str, options: Options) -> Array:
    if is_strength(model, name):
        return np.geomspace(*Strengths(model, data, name, options).span(), POINTS)

    def at(value: float) -> Problem:
        return bind(model, data, {name: np.array([value])})

    def slacks(problem: Problem, point: Array) -> Array:
        parts = [problem.limits - problem.spent(point)]
        for limits, z in (
            (problem.bounds, point[:, problem.bounds.map.columns]),
            (problem.rows, problem.rows.map.linear(point)),
        ):
            parts += [z - limits.lower, limits.upper - z]
        return np.concatenate(parts, axis=1)[0]

    origin = np.zeros((1, data.m))
    with np.errstate(invalid="ignore"):
        rates = np.nan_to_num(slacks(at(1.0), origin) - slacks(at(0.0), origin))
    if (rates < 0).any() or not rates.any():
        raise ModelError(
            f"There is no automatic grid for {name!r}, which does more than loosen a bound. Give its values."
        )
    solved = solve(at(np.inf), options)
    if solved.infeasible[0]:
        raise infeasible_error(at(np.inf), model.constraint_names)
    top = float((-slacks(at(0.0), solved.solution.points)[rates > 0] / rates[rates > 0]).max())
    if not top > 0:
        raise ModelError(f"The bound {name!r} never binds on these data, so there is nothing to tune.")
    if data.m > data.n or (data.has_gram and data.factor().dependent.size):  # another minimiser may need less
        best = solved.verdicts.objective[0] + 1e-10 * solved.verdicts.reference[0]

        def suffices(value: float) -> bool:
            verdicts = solve(at(value), options).verdicts
            return bool(verdicts.objective[0] <= best and verdicts.violation[0] <= options.tol)

        top = threshold(suffices, 1e-4 * top, top, digits=5)
    bottom = top / POINTS
    if not feasible(at(bottom)):  # stay a step above the least feasible value, where a cone has no multipliers
        least = threshold(lambda value: feasible(at(value)), bottom, top, digits=5)
        bottom = least + (top - least) / POINTS
    return np.linspace(top, bottom, POINTS)
