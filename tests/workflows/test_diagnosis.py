"""Conflicts, shadow prices and uniqueness."""

import pickle

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
from scipy.optimize import linprog

import cvxreg as cr
from cvxreg import w
from tests.support.shared import ENGINES

BYSTANDERS = {"loose": w <= 100, "order": w[4] >= w[5]}


@pytest.mark.parametrize("engine", [*ENGINES, "conic"])
@pytest.mark.parametrize("loss", [cr.squared(), cr.quantile(0.5)], ids=str)
@pytest.mark.parametrize(
    ("constraints", "loosening"),
    [
        ({"floors": w >= 0.2, "total": w.sum() == 1}, {"floors": 0.2 / 6, "total": 0.2}),
        ({"a": w[0] >= w[1] + 1e-7, "b": w[1] >= w[2], "c": w[2] >= w[0]}, dict.fromkeys("abc", 1e-7)),
        ({"big": 2 * w[0] >= 6, "budget": cr.l1(w) <= 2}, {"big": 2, "budget": 1}),
        ({"empty": w[0].between(2, 1)}, {"empty": 0.5}),
    ],
    ids=["sum", "cycle", "budget", "alone"],
)
def test_a_minimal_conflict_and_its_loosening(xy, engine, loss, constraints, loosening):
    with pytest.raises(cr.InfeasibleError) as caught:
        cr.Model(loss, BYSTANDERS | constraints).fit(*xy, engine=engine)
    error = pickle.loads(pickle.dumps(caught.value))
    assert error.conflict == list(loosening)
    assert error.loosening == pytest.approx(loosening, rel=1e-5)


def test_a_conflict_with_a_cone(xy):
    with pytest.raises(cr.InfeasibleError) as caught:
        cr.Model(constraints=BYSTANDERS | {"ball": cr.norm2(w) <= 1, "total": w.sum() >= 3}).fit(*xy)
    assert caught.value.loosening == pytest.approx({"ball": 3 / 6**0.5 - 1, "total": 3 - 6**0.5}, rel=1e-5)


def test_a_conflict_between_two_balls(xy):
    """Their centres are √6 apart."""
    balls = {"near": cr.norm2(w) <= 1, "far": cr.custom(cp.sum_squares, w - 1) <= 0.25}
    with pytest.raises(cr.InfeasibleError) as caught:
        cr.Model(constraints=BYSTANDERS | balls).fit(*xy)
    assert caught.value.loosening == pytest.approx({"near": 6**0.5 - 1.5, "far": (6**0.5 - 1) ** 2 - 0.25}, rel=1e-6)


def test_limits_that_meet_only_to_rounding_are_feasible():
    X = np.random.default_rng(0).normal(size=(30, 10))
    assert cr.Model(constraints=[cr.simplex(w), w <= 0.1]).fit(X, X[:, 0]).coef == pytest.approx(
        np.full(10, 0.1), abs=1e-15
    )


def test_random_integer_polyhedra_against_highs():
    """Many have no interior, where rounding in one row must not pass for a conflict in another."""
    for seed in [*range(40), 106, 262]:
        r = np.random.default_rng(seed)
        p, k = r.integers(2, 6), r.integers(4, 14)
        A, b = np.round(r.normal(size=(k, p)) * 1.5), np.round(r.normal(size=k) * 2)
        X, y = 10.0 ** r.integers(-4, 5, p) * r.normal(size=(30, p)), r.normal(size=30)

        def holds(rows, A=A, b=b):
            return not rows or linprog(0 * A[0], A_ub=A[rows], b_ub=b[rows], bounds=(None, None)).success

        try:
            cr.Model(constraints={str(i): w.dot(A[i]) <= b[i] for i in range(k)}).fit(X, y)
        except cr.InfeasibleError as error:
            conflict = list(map(int, error.conflict))
            assert not holds(conflict)
            assert all(holds([j for j in conflict if j != i]) for i in conflict)
        else:
            assert holds(list(range(k)))


RULES = {
    "floor": lambda by: w[1] >= -1 - by,
    "scaled floor": lambda by: -3 * w[1] + 1 <= 2 + by,
    "range": lambda by: w[0].between(-by, 2 + by),
    "total": lambda by: w.sum() <= 1 + by,
    "equality": lambda by: w.sum() == 4 + by,
    "fixed": lambda by: w[2] == 0.2 + by,
    "kink and bound": lambda by: w[1] >= -by,
    "intercept": lambda by: w.intercept >= 1 - by,
    "l1": lambda by: cr.l1(w) <= 3 + by,
    "ball": lambda by: 2 * cr.norm2(w) <= 3 + by,
    "idle": lambda by: w[0] <= 50 + by,
}


@pytest.mark.parametrize("name", RULES)
@pytest.mark.parametrize("loss", [cr.squared(reduction="sum") / 10, cr.huber(1), cr.quantile(0.4)], ids=str)
def test_a_dual_is_the_fall_per_unit_loosened(xy, loss, name):
    X, y = xy[0] * 1.5 + 0.2, xy[1] * 1.5
    fit, loosened = (cr.Model(loss + 0.02 * cr.l1(w), {name: RULES[name](by)}).fit(X, y) for by in (0, 1e-6))
    state = fit.constraints[name]
    assert state.dual == pytest.approx((fit.objective - loosened.objective) / 1e-6, rel=1e-3, abs=1e-6)
    assert state.active == (name != "idle") == (state.slack == 0)


def test_a_simplex_reports_its_entries_and_then_its_sum(xy):
    fit = cr.Model(constraints=cr.simplex(w)).fit(*xy)
    state = fit.constraints["simplex(w)"]
    assert state.value == pytest.approx([*fit.coef, 1])
    assert list(state.active) == [*(fit.coef == 0), True]


@pytest.mark.parametrize(
    ("model", "ambiguous"),
    [
        (cr.Model(), "af"),
        (cr.Model(constraints=w >= 0), "af"),
        (cr.Model(cr.squared() + 0.1 * cr.l1(w)), "af"),
        (cr.Model(constraints=cr.l1(w) <= 2), "af"),
        (cr.Model(constraints=cr.simplex(w)), "af"),
        (cr.Model(constraints=w <= 0), ""),
        (cr.Model(constraints=w <= 1), ""),
        (cr.Model(constraints=w["a"] == w["f"]), ""),
        (cr.Model(cr.squared() + 0.1 * cr.ridge(w)), ""),
        (cr.Model(cr.squared() + 0.1 * cr.l1(w.drop("a"))), ""),
    ],
    ids=range(10),
)
def test_a_copied_column_is_named_only_where_it_matters(xy, model, ambiguous):
    X = pd.DataFrame(xy[0], columns=list("abcdef"))
    fit = model.fit(X.assign(f=X.a), xy[1])
    assert fit.not_unique == tuple(ambiguous)
    assert ("not unique: other values for a, f" in fit.summary()) == bool(ambiguous)
    assert model.fit(X, xy[1]).not_unique == ()


def test_more_donors_than_periods():
    donors, model = np.random.default_rng(0).normal(size=(5, 30)), cr.Model(constraints=cr.simplex(w), intercept=False)
    assert len(model.fit(donors, donors.mean(axis=1)).not_unique) == 30
    assert model.fit(donors, np.full(5, 9.0)).not_unique == ()


@pytest.mark.parametrize("engine", ["banded", "active_set"])
def test_a_gap_in_a_step_is_not_unique_under_a_budget(engine):
    """Any value between the two levels spends the same."""
    model = cr.Model(constraints=cr.l1(w.diff()) <= 1)
    fit = model.fit(None, [0.0, 0.0, 9.0, 3.0, 3.0], sample_weight=[1, 1, 0, 1, 1], engine=engine)
    assert fit.not_unique == ("x2",)
