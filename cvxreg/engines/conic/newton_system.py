"""Solving with the blocks' summed Hessians: dense for few columns, else sparse plus low rank."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy import linalg, sparse

from cvxreg.engines.conic.blocks import Block, Response
from cvxreg.runtime.arrays import Array

_LONG = 200  # a row with more entries than this would fill a sparse factor, so it is kept as a low-rank term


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
        hessian = np.diag(diagonal)
        for block, response in zip(blocks, responses):
            hessian += self._gram(block, response.curvature)
            if response.bends is not None:
                bends = response.bends.T @ block.matrix
                product = bends.T @ bends
                hessian -= product.toarray() if sparse.issparse(product) else product
            if response.ridge is not None:
                ridge = response.ridge @ block.matrix
                hessian += np.outer(ridge, ridge)
        scale = 1 / np.sqrt(np.maximum(hessian.diagonal(), diagonal))
        hessian *= scale * scale[:, None]
        for shift in 10.0 ** np.arange(-15, 3, 2):
            factor, failed = linalg.lapack.dpotrf(hessian + shift * np.eye(len(scale)))
            if not failed:
                break
        return scale * linalg.lapack.dpotrs(factor, scale * right)[0]


class SparseSystem:
    def solve(self, blocks: list[Block], responses: list[Response], diagonal: Array, right: Array) -> Array:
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
                add(response.bends.T @ block.matrix, -1.0)
            if response.ridge is not None:
                add((response.ridge @ block.matrix)[None], 1.0)
        rows, sign = np.vstack(long_rows), np.concatenate(signs)
        shift = 1e-14 * hessian.diagonal() + 1e-13 * np.einsum("ij,ij->j", rows, rows)
        factor = splu(
            sparse.csc_array(hessian + sparse.diags_array(shift)), permc_spec="MMD_AT_PLUS_A", diag_pivot_thresh=0.0
        )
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
