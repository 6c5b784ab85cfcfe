"""Equal custom functions share what was compiled for them, so unequal ones must never be confused."""

import cvxpy as cp
import numpy as np
import pytest
from scipy import sparse

import cvxreg as cr
from cvxreg import w
from cvxreg.problem.atoms.fingerprint import fingerprint
from cvxreg.problem.cones import ConeForm

FUNCTIONS = [
    lambda v: cp.sum(cp.huber(v, 0.1)),
    lambda v: cp.sum(cp.huber(v, np.nextafter(0.1, 1))),
    lambda v: cp.pnorm(v, 1.5),
    lambda v: cp.pnorm(v, 1.51),
    lambda v: cp.pnorm(v, 1.51, max_denom=3),
    lambda v: cp.sum_largest(v, 2),
    lambda v: cp.sum_largest(v, 3),
    lambda v: cp.norm1(v[:3]),
    lambda v: cp.norm1(v[1:4]),
    lambda v: cp.norm1(v[[0, 2, 4]]),
    lambda v: cp.norm1(v[[0, 2, 5]]),
    lambda v: cp.sum(cp.max(cp.reshape(v, (2, 3), order="C"), axis=0)),
    lambda v: cp.sum(cp.max(cp.reshape(v, (2, 3), order="F"), axis=0)),
    lambda v: cp.sum(cp.max(cp.reshape(v, (2, 3), order="F"), axis=1)),
    lambda v: cp.norm2(sparse.eye_array(6).tocsr() @ v),
    lambda v: cp.norm2(sparse.eye_array(6, k=1).tocsr() @ v),
]


def print_of(function, count=6):
    return fingerprint(function(v := cp.Variable(count)), v)


def test_it_is_equal_for_equal_functions_alone():
    prints = [*map(print_of, FUNCTIONS), print_of(FUNCTIONS[0], 7)]
    assert None not in prints
    assert len(set(prints)) == len(prints)
    assert list(map(print_of, FUNCTIONS)) == prints[:-1]


def test_a_users_class_and_a_large_constant_have_none():
    class Own(cp.norm1):
        pass

    assert print_of(Own) is None
    assert print_of(lambda v: cp.norm1(np.ones((30_000, 6)) @ v)) is None


def test_a_function_follows_an_array_that_has_changed(xy):
    X, y = xy
    scales = np.ones(6)
    model = cr.Model(cr.squared() + cr.custom(lambda v: cp.sum_squares(cp.multiply(scales, v)), w), intercept=False)
    for scales[0] in (1.0, 3.0, 1.0):
        expected = np.linalg.solve(X.T @ X / len(y) + 2 * np.diag(scales**2), X.T @ y / len(y))
        assert model.fit(X, y).coef == pytest.approx(expected, abs=1e-7)


def test_a_bootstrap_compiles_a_custom_budget_once(xy, monkeypatch):
    compiled, compile_form = [], ConeForm.of
    monkeypatch.setattr(ConeForm, "of", lambda *given: compiled.append(given) or compile_form(*given))
    model = cr.Model(constraints=cr.custom(lambda v: cp.pnorm(v, 1.375), w) <= 2)
    assert np.linalg.norm(model.bootstrap(*xy, n=4, random_state=0).coef, 1.375, axis=1) == pytest.approx([2] * 4)
    assert len(compiled) == 1
