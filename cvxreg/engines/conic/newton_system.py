"""Solving with the blocks' summed Hessians: dense for few columns, else sparse plus low rank."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy import linalg, sparse

from cvxreg.data.squares import shifted_cholesky
from cvxreg.engines.conic.blocks import Block, Response
from cvxreg.problem.atoms.base import Bends
from cvxreg.runtime.arrays import Array

_LONG = 200  # a row with more entries than this would fill a sparse factor, so it is kept as a low-rank term
_MOST_FILL = 1 / 6  # of a sparse factor; beyond this a dense one is quicker
_MOST_DENSE = 4000
_MOST_ITERATIONS = 150


def _bent_rows(block: Block, bends: Bends) -> tuple[Array, tuple[Array, Array], int]:
    """The entries of `bends'·A`, with their rows and columns, and the number of rows. Empty rows are left out."""
    of = block.map
    assert of is not None
    values = of.values * bends.values[of.rows]
    (entries,) = values.nonzero()
    used, rows = np.unique(bends.which[of.rows[entries]], return_inverse=True)
    return values[entries], (rows, of.columns[entries]), len(used)


def _by_cholesky(hessian: Array, least_diagonal: Array, right: Array) -> Array:
    """It overwrites the matrix."""
    np.fill_diagonal(hessian, np.maximum(hessian.diagonal(), least_diagonal))
    return linalg.lapack.dpotrs(shifted_cholesky(hessian), right)[0]


class DenseSystem:
    def __init__(self) -> None:
        self._constant: dict[Block, tuple[Array, Array]] = {}

    def _gram(self, block: Block, curvature: Array) -> Array:
        known = self._constant.get(block)
        if known is None or not np.array_equal(known[0], curvature):
            rows = np.flatnonzero(curvature)
            scaled = block.matrix[rows] * np.sqrt(curvature[rows, None])
            gram = scaled.T @ scaled
            known = self._constant[block] = curvature, gram.toarray() if sparse.issparse(gram) else gram
        return known[1]

    def solve(self, blocks: list[Block], responses: list[Response], diagonal: Array, right: Array) -> Array:
        hessian, width = np.diag(diagonal), len(diagonal)
        for block, response in zip(blocks, responses):
            if (of := block.map) is not None and of.unit:
                hessian.flat[:: width + 1] += np.bincount(of.columns, of.values**2 * response.curvature, width)
            else:
                hessian += self._gram(block, response.curvature)
            if response.bends is not None:
                values, (rows, columns), count = _bent_rows(block, response.bends)
                bent = np.bincount(rows * width + columns, values, count * width).reshape(count, width)
                hessian -= bent.T @ bent
            if response.ridge is not None:
                ridge = block.transposed @ response.ridge
                hessian += np.outer(ridge, ridge)
        return _by_cholesky(hessian, diagonal, right)


def _by_iteration(blocks: list[Block], responses: list[Response], diagonal: Array, right: Array) -> Array | None:
    """Conjugate gradients, if they end soon. They do where penalties or springs hold each coefficient."""
    from scipy.sparse.linalg import LinearOperator, cg

    parts = list(zip(blocks, responses))
    scale = sum((block.squares @ response.curvature for block, response in parts), diagonal) ** -0.5

    def curved(scaled: Array) -> Array:
        x = scale * scaled
        return scale * sum((b.transposed @ response.change(b.matrix @ x) for b, response in parts), diagonal * x)

    hessian = LinearOperator((len(right),) * 2, curved, dtype=np.float64)
    scaled, failed = cg(hessian, scale * right, rtol=1e-9, maxiter=_MOST_ITERATIONS)
    return None if failed else scale * scaled


class SparseSystem:
    """Each way is kept for as long as it works: iteration, if it is wanted; a sparse factor; a dense one."""

    def __init__(self, iterates: bool) -> None:
        self._iterates, self._fills = iterates, False

    def solve(self, blocks: list[Block], responses: list[Response], diagonal: Array, right: Array) -> Array:
        if self._iterates and (step := _by_iteration(blocks, responses, diagonal, right)) is not None:
            return step
        self._iterates = False
        return self._by_factor(blocks, responses, diagonal, right)

    def _by_factor(self, blocks: list[Block], responses: list[Response], diagonal: Array, right: Array) -> Array:
        from scipy.sparse.linalg import splu

        hessian, long_rows, signs = sparse.diags_array(diagonal).tocsc(), [], []

        def add(rows: Any, sign: float) -> None:
            nonlocal hessian
            if sparse.issparse(rows):
                rows = sparse.csr_array(rows)
                long = np.diff(rows.indptr) > _LONG
                short, rows = rows[np.flatnonzero(~long)], rows[np.flatnonzero(long)].toarray()
                hessian = hessian + sign * (short.T @ short)
            long_rows.append(rows)
            signs.append(np.full(len(rows), sign))

        for block, response in zip(blocks, responses):
            used = np.flatnonzero(response.curvature)
            add(block.matrix[used] * np.sqrt(response.curvature[used, None]), 1.0)
            if response.bends is not None:
                values, places, count = _bent_rows(block, response.bends)
                add(sparse.csr_array((values, places), shape=(count, len(diagonal))), -1.0)
            if response.ridge is not None:
                add((block.transposed @ response.ridge)[None], 1.0)
        rows, sign = np.vstack(long_rows), np.concatenate(signs)
        if self._fills:
            return _by_cholesky(hessian.toarray() + (sign * rows.T) @ rows, diagonal, right)
        shift = 1e-14 * hessian.diagonal() + 1e-13 * np.einsum("ij,ij->j", rows, rows)
        factor = splu(
            sparse.csc_array(hessian + sparse.diags_array(shift)), permc_spec="MMD_AT_PLUS_A", diag_pivot_thresh=0.0
        )
        self._fills = len(right) <= _MOST_DENSE and factor.nnz > _MOST_FILL * len(right) ** 2
        if not len(rows):
            return factor.solve(right)
        # Woodbury's identity, refined once since it cancels where the sparse part is weak.
        spread = factor.solve(rows.T)
        small = linalg.lu_factor(np.diag(sign) + rows @ spread, check_finite=False)
        step = np.zeros_like(right)
        for _ in range(3):
            plain = factor.solve(right - hessian @ step - shift * step - (sign * (rows @ step)) @ rows)
            step += plain - spread @ linalg.lu_solve(small, rows @ plain, check_finite=False)
        return step
