"""A rank-revealing triangular factor of some columns."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from functools import reduce
from typing import Any

import numpy as np
from scipy.linalg import lapack, qr

from cvxreg.runtime.arrays import Array, or_else
from cvxreg.runtime.caching import cached_property
from cvxreg.runtime.threads import blas_for_factor

_GRAM_RCOND = 1e-9  # below this, a Cholesky factor of the Gram matrix has too few digits left
_FEW_DEPENDENTS = 200


@dataclass(frozen=True)
class Factor:
    """`M[:, basic] = Q·triangle` and `M[:, dependent] = M[:, basic]·links`, to within the columns' noise.

    `rcond` estimates the reciprocal condition number of the basic columns, scaled to unit length.
    """

    triangle: Array
    basic: Array
    dependent: Array
    links: Array
    rcond: float

    @staticmethod
    def of_gram(gram: Array, noise: Array, least_rcond: float = _GRAM_RCOND) -> Factor | None:
        """By Cholesky, or None where squaring has lost too much or the rank is in doubt."""
        size = np.sqrt(np.maximum(gram.diagonal(), 0))
        (basic,), (dependent,) = size.nonzero(), (size == 0).nonzero()
        if dependent.size:
            gram, size, noise = gram[np.ix_(basic, basic)], size[basic], noise[basic]
        links = np.zeros((basic.size, dependent.size))
        if not basic.size:
            return Factor(gram, basic, dependent, links, 1.0)
        scaled = gram * (1 / size)
        scaled *= 1 / size[:, None]
        with blas_for_factor(len(scaled)):
            triangle, failed = lapack.dpotrf(scaled.T, overwrite_a=True)
        smallest = 0.0 if failed else lapack.dpocon(triangle, 1.0)[0]  # about the least eigenvalue
        if smallest < _least_eigenvalue(noise / size, least_rcond):
            return None
        triangle *= size
        return Factor(triangle, basic, dependent, links, float(np.sqrt(smallest)))

    @staticmethod
    def by_pivots(gram: Array, size: Array) -> Factor:
        """By pivoted Cholesky, with each column in units of its `size`. The links are yet to be `confirmed`."""
        size = or_else(size, 1.0)
        scaled = gram * (1 / size)
        scaled *= 1 / size[:, None]
        with blas_for_factor(len(scaled)):
            upper, order, rank, _ = lapack.dpstrf(scaled.T, tol=_GRAM_RCOND, overwrite_a=True)
        rank = rank if upper[0, 0] ** 2 > _GRAM_RCOND else 0  # LAPACK takes any first pivot
        basic, dependent, triangle = order[:rank] - 1, order[rank:] - 1, np.tril(upper[:rank, :rank].T).T
        links = triangular_solve(triangle, upper[:rank, rank:]) * size[dependent] / size[basic, None]
        rcond = float(np.sqrt(lapack.dpocon(triangle, 1.0)[0])) if rank else 1.0
        return Factor(triangle * size[basic], basic, dependent, links, rcond)

    def keeps_digits(self, noise: Array) -> bool:
        """Whether `of_gram` would take the basic columns, given their noise relative to their size."""
        return self.rcond**2 >= _least_eigenvalue(noise, _GRAM_RCOND)

    @staticmethod
    def of_rows(matrix: Array, noise: Array) -> Factor:
        """By pivoted QR. In units of each column's noise, a pivot below 1 is a direction lost in rounding."""
        noise = or_else(noise, 1.0)
        if not matrix.size:
            matrix = np.zeros((1, len(noise)))
        with blas_for_factor(min(matrix.shape)):
            upper, order = qr(matrix / noise, mode="r", pivoting=True, overwrite_a=True, check_finite=False)
        rank = int(np.count_nonzero(np.abs(upper.diagonal()) > 1))
        basic, dependent = order[:rank], order[rank:]
        triangle = np.asfortranarray(upper[:rank, :rank])
        links = _clean_links(triangle, upper[:rank, rank:]) * noise[dependent] / noise[basic, None]
        unit = triangle / np.linalg.norm(triangle, axis=0)
        rcond = float(np.sqrt(lapack.dpocon(unit, 1.0)[0])) if rank else 1.0
        return Factor(triangle * noise[basic], basic, dependent, links, rcond)

    @property
    def width(self) -> int:
        return self.basic.size + self.dependent.size

    @property
    def _basic_root(self) -> Array:
        return self.triangle

    @cached_property
    def root(self) -> Array:
        """A rank × columns matrix with the same Gram matrix, in the columns' own order."""
        root = np.empty((self.basic.size, self.width))
        root[:, self.basic] = square = self._basic_root
        root[:, self.dependent] = square @ self.links
        return root

    @property
    def null_space(self) -> Array:
        """A basis of the directions that the columns do not see, as columns × dependents."""
        basis = np.zeros((self.width, self.dependent.size))
        basis[self.dependent], basis[self.basic] = np.eye(self.dependent.size), -self.links
        return basis

    def whiten(self, vectors: Array) -> Array:
        """`c` with `root'·c = v` on the basic columns, for each row `v`; then `‖c‖² = v'(M'M)⁺v`."""
        return triangular_solve(self.triangle, vectors[:, self.basic].T, transposed=True).T

    def unwhiten(self, whitened: Array) -> Array:
        """`x` with `root·x = c` and zeros on the dependent columns, for each row `c`."""
        result = np.zeros((len(whitened), self.width))
        result[:, self.basic] = triangular_solve(self.triangle, whitened.T).T
        return result

    def solve(self, vectors: Array) -> Array:
        return self.unwhiten(self.whiten(vectors))


def _least_eigenvalue(noise: Array, least_rcond: float) -> float:
    return max(least_rcond, 16 * float(noise.max(initial=0.0)) ** 2)


def triangular_solve(triangle: Array, right: Array, *, transposed: bool = False) -> Array:
    return lapack.dtrtrs(triangle, right, trans=int(transposed))[0] if right.size else right.copy()


def _clean_links(triangle: Array, right: Array) -> Array:
    """Solve for the links, with exact zeros where an entry is only noise.

    A stray 1e-16 would otherwise tie a column of size 1e-6 to a copied one of size 1e9, and dominate
    the least-norm answer in raw units.
    """
    links = triangular_solve(triangle, right)
    if not links.size:
        return links
    noise = np.sqrt(1 + (links**2).sum(axis=0))
    links[np.abs(links) * np.linalg.norm(triangle, axis=0)[:, None] <= noise / np.sqrt(len(triangle))] = 0
    if links.shape[1] <= _FEW_DEPENDENTS:
        sensitivity = np.linalg.norm(lapack.dtrtri(triangle)[0], axis=1)
        for j, column in enumerate(links.T):
            kept = np.abs(column) > sensitivity * noise[j]
            if column[~kept].any() and kept.any():
                lengths = np.linalg.norm(triangle[:, kept], axis=0)
                refit = np.linalg.lstsq(triangle[:, kept] / lengths, right[:, j], rcond=None)[0] / lengths
                if np.linalg.norm(triangle[:, kept] @ refit - right[:, j]) <= noise[j]:
                    column[:] = 0
                    column[kept] = refit
    return links


def triangle_of(blocks: Iterable[Array]) -> Array:
    """The R of a QR factorisation of the blocks stacked, holding one block at a time."""
    triangle: Any = None
    for block in blocks:
        with blas_for_factor(min(block.shape)):
            triangle = np.linalg.qr(block if triangle is None else np.vstack([triangle, block]), mode="r")
    return triangle


def merged_triangle(triangles: list[Array]) -> Array:
    """`triangle_of` upper triangles. Square ones use LAPACK's QR for that shape, which takes a third of the time."""
    width = triangles[0].shape[1]
    if width < 32 or any(len(triangle) != width for triangle in triangles):
        return triangle_of([np.vstack(triangles)])
    return reduce(lambda upper, lower: lapack.dtpqrt(width, 16, upper, lower)[0], triangles)
