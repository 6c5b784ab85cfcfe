"""What an atom `g` must know. `z` and multipliers `v` come as rows, one for each member of a batch."""

from __future__ import annotations

from collections.abc import Hashable
from functools import lru_cache
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from cvxreg.runtime.arrays import Array
from cvxreg.runtime.caching import cached_property

if TYPE_CHECKING:
    from cvxreg.problem.cones import ConeForm

_MOST_SHARED = 5000  # entries; beyond them, compiling is a small part of a solve


@lru_cache(maxsize=16)
def shared_facts(*key: Hashable) -> dict[Hashable, Any]:
    """One table for each recent key, which its callers fill. A loop over small fits then compiles an atom once."""
    return {}


class Bends(NamedTuple):
    """A matrix with one entry in each row: `values[i]` in column `which[i]`."""

    values: Array
    which: Array


class Step(NamedTuple):
    """A multiplier, and its derivative in `t`: `diag(slope) − bends·bends'`."""

    multiplier: Array
    slope: Array
    bends: Bends | None = None


class Atom:
    degree = 1  # g(c·z) = c^degree·g(z)
    polyhedral = False
    separable = False
    never_negative = True
    coercivity: float | Array = 0.0  # g(z) >= Σ coercivity·|z|

    @property
    def power(self) -> float:
        """The degree to use in choosing units, or 0 if the atom must be stated in its own."""
        return self.degree

    def value(self, z: Array) -> Array:
        raise NotImplementedError

    def cvxpy(self, z: Any) -> Any:
        raise NotImplementedError

    @property
    def structure(self) -> Hashable:
        """What `cvxpy` depends on besides the atom's class. Unless it is None, like atoms share compiled forms."""
        return None

    @cached_property
    def _own_facts(self) -> dict[Hashable, Any]:
        return {}

    def _facts(self, count: int) -> dict[Hashable, Any]:
        shared = count <= _MOST_SHARED and self.structure is not None
        return shared_facts(type(self).__name__, self.structure, count) if shared else self._own_facts

    def cone_form(self, count: int, linear: bool = False) -> ConeForm:
        """`cvxpy`, compiled once; see `ConeForm.of`."""
        from cvxreg.problem.cones import ConeForm

        if (count, linear) not in (facts := self._facts(count)):
            facts[count, linear] = form = ConeForm.of(self.cvxpy, count, linear)
            if not form.has_squares:
                facts[count, not linear] = form
        return facts[count, linear]

    def admissible(self, v: Array, strength: Array) -> Array:
        """For the certificate: `v`, scaled back until it is a slope that `strength·g` has somewhere."""
        raise NotImplementedError

    def slack(self, z: Array, v: Array, strength: Array) -> Array:
        """For the certificate: how far `strength·g` lies, at `z`, above its tangent of admissible slope `v`."""
        return strength * self.value(z) - np.einsum("ki,ki->k", v, z)

    def room(self, z: Array, v: Array, strength: Array) -> Array:
        """For the certificate: how far all entries of `v` can move at once, staying admissible at the same slack."""
        return np.zeros_like(v)

    def step(self, t: Array, sigma: Array, strength: float) -> Step:
        """For the conic engine: the `v` that minimises `(strength·g)*(v) + Σ (v − t)²/2σ`."""
        raise NotImplementedError

    def shared(self, per_entry: Array) -> Array:
        """The least value among entries that must be scaled alike for `step` and `cvxpy` to hold."""
        return per_entry if self.separable else np.full_like(per_entry, per_entry.min())
