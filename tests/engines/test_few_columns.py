"""Robust losses on many columns, of which the conic and quantile engines solve for only some."""

import numpy as np
import pytest
from scipy import sparse

import cvxreg as cr
from cvxreg import w
from cvxreg.problem.problem import Problem
from tests.support.peers import by_clarabel, data

BY = np.arange(900) // 3
GROUPS = cr.group_l2(w, by=BY)
MODELS = {
    "groups": (GROUPS, []),
    "standardised, with l1": (cr.group_l2(w.standardized(), by=BY) + 0.1 * cr.l1(w), [w >= -0.2]),
    "zero sum": (GROUPS, [w.sum() == 0]),
    "a row that 0 breaks": (GROUPS, [w[300:310].sum() == 1]),
    "a bound that 0 breaks": (GROUPS, [w[400] >= 0.5, w[399:405].sum() <= 0]),
    "overlapping": (GROUPS + cr.norm2(w[1:8]) + 0.1 * cr.l1(w[20:30].diff()), []),
    "l1 and a zero sum": (2 * cr.l1(w), [w.sum() == 0, w[500:520].sum() <= 0]),
}

pytestmark = pytest.mark.filterwarnings("ignore:Solution may be inaccurate")


@pytest.mark.parametrize("name", MODELS)
@pytest.mark.parametrize("loss", [cr.huber(0.5), cr.quantile(0.4)], ids=str)
def test_against_a_general_solver(name, loss, monkeypatch):
    r = np.random.default_rng(0)
    X = sparse.random_array((150, 900), density=0.05, random_state=r, data_sampler=r.standard_normal).tocsc()
    y, weights = X[:, :9] @ r.normal(size=9) * 3 + 0.2 * r.standard_t(3, 150) + 1, np.arange(150) % 3
    widths, on_columns = [], Problem.on_columns
    monkeypatch.setattr(Problem, "on_columns", lambda whole, kept: widths.append(kept.sum()) or on_columns(whole, kept))
    penalty, rules = MODELS[name]
    model = cr.Model(loss + cr.Param("lam") * penalty, rules)
    engine = "quantile" if name.startswith("l1") and loss.loss.width == 0 else "conic"
    for fit in model.path(X, y, [1, 0.012, 0.008], sample_weight=weights, engine=engine):
        assert fit.objective == pytest.approx(by_clarabel(fit.model, X, y, sample_weight=weights), rel=1e-7)
    assert 0 < max(widths) < 900


def test_rows_that_conflict_draw_in_no_more_columns(monkeypatch):
    solves, on_columns = [], Problem.on_columns
    monkeypatch.setattr(Problem, "on_columns", lambda *given: solves.append(1) or on_columns(*given))
    with pytest.raises(cr.InfeasibleError):
        cr.Model(cr.quantile(0.4) + 0.05 * GROUPS, [w[:9].sum() >= 1, w[:9] <= 0]).fit(*data(120, 900), engine="conic")
    assert len(solves) == 1


def test_a_zero_sum_over_columns_with_a_common_factor():
    X, y = data(150, 900)
    X += 2 * np.random.default_rng(1).normal(size=(150, 1))
    model = cr.Model(cr.huber(1.0) + 0.1 * GROUPS, w.sum() == 0)
    assert model.fit(X, y, engine="conic").objective == pytest.approx(by_clarabel(model, X, y), rel=1e-7)
