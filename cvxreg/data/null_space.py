"""The moves that a factor's columns do not see, measured in raw units."""

from __future__ import annotations

import numpy as np
from scipy import linalg

from cvxreg.data.factor import Factor
from cvxreg.runtime.arrays import Array
from cvxreg.runtime.caching import cached_property
from cvxreg.runtime.threads import blas_for_factor

_FEW_TIED = 200


class NullSpace:
    """It is spanned by the `empty` columns, each alone, and by the `vectors`, whose rows are these `columns`."""

    def __init__(self, factor: Factor) -> None:
        tied, linked = np.flatnonzero(factor.links.any(axis=1)), factor.links.any(axis=0)
        self._links, self._width = factor.links[np.ix_(tied, np.flatnonzero(linked))], factor.width
        self.columns, self.empty = np.append(factor.basic[tied], factor.dependent[linked]), factor.dependent[~linked]

    @cached_property
    def vectors(self) -> Array:
        return np.vstack([-self._links, np.eye(self._links.shape[1])])

    @cached_property
    def _lengths(self) -> Factor:
        """Of the vectors, which are independent: each has a 1 where the others have 0."""
        noise = np.full(self.vectors.shape[1], 1e-8)
        return Factor.of_gram(self.vectors.T @ self.vectors, noise, 1e-6) or Factor.of_rows(self.vectors, noise)

    def coordinates(self, points: Array) -> Array:
        """Of their projections, in an orthonormal basis."""
        return np.hstack([self._lengths.whiten(points[:, self.columns] @ self.vectors), points[:, self.empty]])

    def moves(self, coordinates: Array) -> Array:
        result, count = np.zeros((len(coordinates), self._width)), self.vectors.shape[1]
        result[:, self.columns] = self._lengths.unwhiten(coordinates[:, :count]) @ self.vectors.T
        result[:, self.empty] = coordinates[:, count:]
        return result

    def least_norm(self, points: Array) -> Array:
        """The least `‖w‖₂` with the same fitted values, for points that are 0 on the dependent columns."""
        links, (tied, count) = self._links, self._links.shape
        if tied > max(_FEW_TIED, 2 * count):
            for _ in range(2):
                points = points - self.moves(self.coordinates(points))
        elif tied:  # by the other side, `w[basic] + links·w[dependent]`, which keeps the digits of tiny coefficients
            points, (basic, dependent) = points.copy(), np.split(self.columns, [tied])
            rows = np.vstack([np.eye(tied), links.T])
            order = np.argsort(-np.abs(rows).max(axis=1))  # with the rows sorted, a pivoted QR is accurate row by row
            with blas_for_factor(tied):
                q, r, pivots = linalg.qr(rows[order], mode="economic", pivoting=True, check_finite=False)
            shares = np.empty((len(rows), len(points)))
            shares[order] = q @ linalg.solve_triangular(r, points[:, basic[pivots]].T, trans="T", check_finite=False)
            points[:, dependent] = shares[tied:].T
            points[:, basic] -= points[:, dependent] @ links.T
        return points


def least_norm(factor: Factor, points: Array) -> Array:
    return NullSpace(factor).least_norm(points) if factor.dependent.size else points
