"""Cone budgets and norm2 penalties, against the penalised problems that they stand for."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import cvxreg as cr
from cvxreg import w
from tests.support.peers import by_clarabel, data


@pytest.mark.parametrize("shape", [(60, 10), (20, 50)])
@pytest.mark.parametrize("strength", [1e-4, 0.3, 1e4])
def test_norm2_has_the_minimiser_of_a_ridge(shape, strength):
    X, y = data(*shape)
    centred = X - X.mean(axis=0)
    ridge = np.linalg.solve(centred.T @ centred / len(y) + strength * np.eye(shape[1]), centred.T @ y / len(y))
    length = np.linalg.norm(ridge)
    models = {
        strength * length / 2: cr.Model(constraints={"size": 2 * cr.norm2(w) <= 2 * length}),
        strength: cr.Model(constraints={"size": cr.ridge(w) <= length**2 / 2}),
        None: cr.Model(cr.squared() + strength * length * cr.norm2(w)),
    }
    for dual, model in models.items():
        fit = model.fit(X, y, engine="pricing")
        assert_allclose(fit.coef, ridge, atol=1e-9 * length)
        assert dual is None or fit.constraints["size"].dual == pytest.approx(dual, rel=1e-7)


def test_a_budget_that_does_not_bind_leaves_least_squares():
    X, y = data(60, 10)
    fit = cr.Model(constraints={"size": cr.norm2(w) <= 1e3}).fit(X, y, engine="pricing")
    assert_allclose(fit.coef, np.linalg.lstsq(X - X.mean(axis=0), y, rcond=None)[0], atol=1e-12)
    assert fit.constraints["size"].dual == 0


@pytest.mark.parametrize("loss", [cr.squared(), cr.huber(1)], ids=str)
def test_a_path_of_group_budgets(loss):
    (X, y), limits = data(50, 120), np.linspace(0.2, 6, 8)
    model = cr.Model(loss, [cr.group_l2(w, by=np.arange(120) // 4) <= cr.Param("t"), w[:10] >= 0])
    path = model.path(X, y, limits, engine="pricing")
    assert_allclose(path.objective, [by_clarabel(model.bind(t=t), X, y) for t in limits], rtol=1e-7)
    assert (path.coef[0] == 0).sum() > 100


def test_a_norm2_penalty_that_zeroes_everything():
    fit = cr.Model(cr.squared() + 1e3 * cr.norm2(w), w.sum() <= 1).fit(*data(60, 10))
    assert not fit.coef.any()


def test_a_budget_that_cannot_hold():
    with pytest.raises(cr.InfeasibleError):
        cr.Model(constraints=[cr.norm2(w) <= 0.1, w.sum() == 1]).fit(*data(60, 10))
