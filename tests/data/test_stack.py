"""Each way of solving with a stack of rows, against the system written out."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

from cvxreg.data.stack.envelope import Envelope
from cvxreg.data.stack.rows import Stack, Weights
from cvxreg.data.stack.systems import ByAbsorbing, ByColumns, ByLongRows
from cvxreg.engines.interior.banded import Banded
from tests.support.dummies import panel

WIDTH = 60


def _stack(r, dense):
    """Sparse data, a full row, an empty one, differences in a shuffled order, and overlapping groups."""
    identity, shuffled = np.eye(WIDTH), np.eye(WIDTH)[r.permutation(WIDTH)]
    thin = r.normal(size=(12, WIDTH)) * (r.random((12, WIDTH)) < 0.04)
    rows = [
        thin,
        np.ones((1, WIDTH)),
        np.zeros((1, WIDTH)),
        np.diff(shuffled, axis=0),
        identity,
        identity[:9] - identity[1:10],
    ]
    group = np.append(r.permutation(WIDTH) % 7, np.full(9, 7))
    return Stack(r.normal(size=(dense, WIDTH)), sparse.csr_array(np.vstack(rows)), dense + 12, group)


WAYS = {
    "columns": lambda stack: ByColumns(stack, True),
    "no long rows": lambda stack: ByLongRows(stack, stack.lengths < 0),
    "full rows": lambda stack: ByLongRows(stack, stack.lengths == WIDTH),
    "the data's rows": lambda stack: ByLongRows(stack, np.arange(len(stack.lengths)) < 12),
    "band": lambda stack: Banded(stack, WIDTH - 1),
}


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    ("way", "dense"), [(way, dense) for way in WAYS for dense in (0, 5) if way != "band" or not dense]
)
def test_a_stack_solves_its_equations(way, dense, seed):
    r = np.random.default_rng(seed)
    stack = _stack(r, dense)
    system, matrix = WAYS[way](stack), np.vstack([stack.dense, stack.compressed.toarray()])
    for _ in range(2):  # nothing of one factor may leak into the next
        softness, bend = 10 ** r.uniform(-2, 2, stack.count), r.normal(size=len(stack.group))
        softness[stack.grouped] = softness[stack.group]
        bend *= (r.random(8) / np.sqrt(stack.by_group(bend**2)))[stack.group]
        theta = np.eye(stack.count)
        theta[stack.grouped, stack.grouped] -= np.outer(bend, bend) * (stack.group == stack.group[:, None])
        theta, top, f, g = theta / softness, r.random(WIDTH), r.normal(size=WIDTH), r.normal(size=stack.count)
        x, v = system.factored(Weights(top, softness, bend))(f, g)
        expected = np.linalg.solve(np.diag(top) + matrix.T @ theta @ matrix, f + matrix.T @ theta @ g)
        assert_allclose(x, expected, atol=1e-9)
        assert_allclose(v, theta @ (matrix @ expected - g), atol=1e-8)


def test_the_envelope_of_a_shuffled_chain_with_a_hub_stays_thin():
    chain = np.diff(np.eye(500)[np.random.default_rng(0).permutation(500)], axis=0)
    stack = Stack(np.zeros((0, 501)), sparse.csr_array(np.column_stack([np.ones(499), chain])), 0, np.zeros(0, int))
    assert Envelope(stack, np.ones(499, dtype=bool)).entries < 4 * 501


@pytest.mark.parametrize("seed", range(3))
def test_absorbing_solves_the_same_equations(seed):
    r = np.random.default_rng(seed)
    matrix = np.vstack([panel(seed, (WIDTH - 10, 6), 200)[0], np.eye(WIDTH)[::2]])
    system = ByAbsorbing(Stack(matrix[:0], sparse.csr_array(matrix), 200, np.zeros(0, int)), np.arange(4, WIDTH - 6))
    softness, top, f, g = 10 ** r.uniform(-2, 2, 230), r.random(WIDTH), r.normal(size=WIDTH), r.normal(size=230)
    x, v = system.factored(Weights(top, softness, np.zeros(0)))(f, g)
    assert_allclose(x, np.linalg.solve(np.diag(top) + matrix.T / softness @ matrix, f + matrix.T @ (g / softness)))
    assert_allclose(v, (matrix @ x - g) / softness, atol=1e-10)
