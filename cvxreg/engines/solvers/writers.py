"""The two ways a statement reaches a solver: as one CVXPY problem, or as a cone program joined from its parts."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Callable
from typing import Any

import cvxpy as cp
import numpy as np
from cvxpy.reductions.solvers.conic_solvers.clarabel_conif import CLARABEL
from scipy import sparse

from cvxreg.problem.atoms import Atom
from cvxreg.problem.cones import ConeProgram, Included, Triplets
from cvxreg.problem.statement import range_constraints, range_sides
from cvxreg.runtime.arrays import Array
from cvxreg.runtime.caching import cached_property

Multipliers = Callable[[], Array]
"""Reads some multipliers, once the problem is solved."""

_MOST_FILL = 100  # products for each entry of a sparse matrix


class Writer(ABC):
    """Takes the parts of a problem in the variables `u`. Its matrices are dense or sparse."""

    @abstractmethod
    def add_squares(self, matrix: Any, offset: Array) -> None:
        """Add `‖matrix·u + offset‖²` to the objective."""

    @abstractmethod
    def add_slope(self, slope: Array) -> None: ...

    @abstractmethod
    def add_term(
        self, atom: Atom, matrix: Any, offset: Array, weight: float, stretch: float, budget: int | None, tied: bool
    ) -> Multipliers:
        """Add `weight·atom(stretch·z)` to the objective or a budget, for `z = matrix·u + offset`.

        With `tied`, z is a variable of its own, whose multipliers can then be read.
        """

    @abstractmethod
    def cap(self, budget: int, limit: float) -> Multipliers:
        """Limit the terms that were added to this budget."""

    @abstractmethod
    def limit(self, matrix: Any, lower: Array, upper: Array) -> list[tuple[Array, float, Multipliers]]:
        """Keep `matrix·u` in a range. Returns the entries and signs of `range_sides`, with their multipliers."""

    @abstractmethod
    def solve(self, options: dict[str, Any]) -> tuple[str, Array | None]:
        """CVXPY's word for the status, and `u` if the solver found a finite point."""

    def cone_point(self, atom: Atom) -> tuple[Array, Array] | None:
        """The variables and multipliers of a term's own `ConeForm` at the solution, if it was stated by that."""
        return None


class AsOneProblem(Writer):
    def __init__(self, count: int, solver: str) -> None:
        self._u, self._solver, self._constraints = cp.Variable(count), solver.upper(), list[Any]()
        self._sums: dict[int | None, Any] = defaultdict(lambda: cp.Constant(0.0))

    def _add(self, value: Any, budget: int | None = None) -> None:
        self._sums[budget] = self._sums[budget] + value if budget in self._sums else value

    def _kept(self, rule: Any) -> Multipliers:
        self._constraints.append(rule)
        return lambda: np.atleast_1d(rule.dual_value)

    def _mapped(self, matrix: Any, offset: Array) -> Any:
        return matrix @ self._u + offset if offset.any() else matrix @ self._u

    def add_squares(self, matrix: Any, offset: Array) -> None:
        self._add(cp.sum_squares(self._mapped(matrix, offset)))

    def add_slope(self, slope: Array) -> None:
        self._add(slope @ self._u)

    def add_term(
        self, atom: Atom, matrix: Any, offset: Array, weight: float, stretch: float, budget: int | None, tied: bool
    ) -> Multipliers:
        mapped = self._mapped(matrix, offset)
        z = cp.Variable(len(offset)) if tied else mapped
        self._add(weight * atom.cvxpy(z if stretch == 1 else stretch * z), budget)
        return self._kept(mapped == z) if tied else lambda: np.zeros(len(offset))

    def cap(self, budget: int, limit: float) -> Multipliers:
        return self._kept(self._sums[budget] <= limit)

    def limit(self, matrix: Any, lower: Array, upper: Array) -> list[tuple[Array, float, Multipliers]]:
        rules = range_constraints(matrix @ self._u, lower, upper)
        return [(entries, sign, self._kept(rule)) for entries, sign, rule in rules]

    @cached_property
    def _problem(self) -> cp.Problem:
        """Kept, so that a solve with other settings need not compile it again."""
        return cp.Problem(cp.Minimize(self._sums[None]), self._constraints)

    def solve(self, options: dict[str, Any]) -> tuple[str, Array | None]:
        problem = self._problem
        try:
            with np.errstate(all="ignore"):  # CVXPY evaluates the objective, perhaps just outside its domain
                problem.solve(solver=self._solver, warm_start=False, **options)
        except cp.SolverError:
            return cp.SOLVER_ERROR, None
        values = [variable.value for variable in problem.variables()]
        if any(value is None or not np.isfinite(value).all() for value in values):
            return problem.status, None
        return problem.status, np.zeros(self._u.size) if self._u.value is None else self._u.value


def _has_small_square(matrix: Any) -> bool:
    """Whether it is tall, and has no long sparse rows that would fill `matrix'·matrix`."""
    lengths = np.diff(matrix.tocsr().indptr).astype(np.float64) if sparse.issparse(matrix) else np.zeros(0)
    return matrix.shape[0] + 1 >= matrix.shape[1] and lengths @ lengths <= _MOST_FILL * lengths.sum()


class FromParts(Writer):
    """For Clarabel. Every term's multipliers can be read.

    With `lean` it adds as few variables as it can, which is quicker: a term on single coefficients takes them as
    its argument, and tall squares are multiplied out.
    """

    def __init__(self, count: int, lean: bool) -> None:
        self._program, self._count, self._x, self._dual = ConeProgram(), count, np.zeros(0), np.zeros(0)
        self._terms: dict[int, tuple[Included, float, int | None]] = {}  # by the atom's id; with weight and budget
        self._spending: dict[int, list[tuple[Triplets, float]]] = defaultdict(list)
        self._prices: dict[int, Multipliers] = {}
        self._lean = lean
        self._program.variables(count)

    def _read(self, rows: slice) -> Multipliers:
        return lambda: self._dual[rows]

    def _tie(self, matrix: Triplets, offset: Array, z: Array) -> Multipliers:
        return self._read(self._program.equal(Triplets.added(matrix, Triplets.picking(z, -1.0)), -offset))

    def add_squares(self, matrix: Any, offset: Array) -> None:
        if self._lean and _has_small_square(matrix):
            square = Triplets.of(2 * matrix.T @ matrix)
            self._program.add_curvature(square.upper)
            self.add_slope(2 * offset @ matrix)
        else:
            z = self._program.variables(len(offset))
            self._program.add_curvature(Triplets(z, z, np.full(len(z), 2.0)))
            self._tie(Triplets.of(matrix), offset, z)

    def add_slope(self, slope: Array) -> None:
        self._program.add_slope(Triplets.of(slope[None]))

    def add_term(
        self, atom: Atom, matrix: Any, offset: Array, weight: float, stretch: float, budget: int | None, tied: bool
    ) -> Multipliers:
        form, entries = atom.cone_form(len(offset), linear=budget is not None), Triplets.of(matrix)
        picks = entries.as_picks(len(offset)) if self._lean and not offset.any() else None
        included = self._program.include(form, weight, stretch, picks)
        if budget is None:
            self._program.add_slope(included.slope)
        else:
            self._spending[budget].append((included.slope, weight * form.constant))
        self._terms[id(atom)] = included, weight, budget

        def force() -> Array:
            return stretch * form.force(*self._part_of_solution(included), weight * self._price(budget))

        return self._tie(entries, offset, included.argument) if picks is None else force

    def _price(self, budget: int | None) -> float:
        return 1.0 if budget is None else float(self._prices[budget]()[0])

    def _part_of_solution(self, included: Included) -> tuple[Array, Array]:
        return self._x[included.variables] * included.unit, self._dual[included.rows]

    def cap(self, budget: int, limit: float) -> Multipliers:
        slopes, constants = zip(*self._spending[budget])
        rows = self._program.at_most(Triplets.added(*slopes), np.array([limit - sum(constants)]))
        self._prices[budget] = self._read(rows)
        return self._prices[budget]

    def limit(self, matrix: Any, lower: Array, upper: Array) -> list[tuple[Array, float, Multipliers]]:
        found = []
        for entries, sign, bound, exact in range_sides(lower, upper):
            rows = Triplets.of(sign * matrix[entries.nonzero()[0]]), sign * bound[entries]
            found.append((entries, sign, self._read((self._program.equal if exact else self._program.at_most)(*rows))))
        return found

    def solve(self, options: dict[str, Any]) -> tuple[str, Array | None]:
        word, self._x, self._dual = self._program.finished().solve(options)
        status = CLARABEL.STATUS_MAP.get(word, cp.SOLVER_ERROR)
        found = status in cp.settings.SOLUTION_PRESENT and np.isfinite(self._x).all()
        return status, self._x[: self._count] if found else None

    def cone_point(self, atom: Atom) -> tuple[Array, Array] | None:
        included, weight, budget = self._terms[id(atom)]
        x, dual = self._part_of_solution(included)
        return x, dual / (weight * self._price(budget))
