import copy
import pickle

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import cvxreg as cr
from cvxreg import w

lam = cr.Param("lam")


@pytest.mark.parametrize(
    ("write", "says"),
    [
        (lambda: 0 <= w <= 1, "between"),
        (lambda: sum(w), r"\.sum\(\)"),
        (lambda: w < 1, "<="),
        (lambda: abs(w), "l1"),
        (lambda: w**2, "ridge"),
        (lambda: w * w, "not affine"),
        (lambda: lam * w, "strength or a bound"),
        (lambda: -1 * cr.l1(w), "not convex"),
        (lambda: cr.squared() - cr.l1(w), "not convex"),
        (lambda: cr.l1(w) >= 1, "from above"),
        (lambda: cr.squared() <= 1, "a loss cannot"),
        (lambda: cr.squared() + cr.huber(1), "exactly one loss"),
        (lambda: cr.Model(cr.l1(w)), "exactly one loss"),
        (lambda: cr.Model(w >= 0), "come second"),
        (lambda: cr.Model(cr.squared() + (w >= 0)), "second argument"),
        (lambda: cr.Model(constraints=cr.l1(w)), "limit it"),
        (lambda: cr.Model(constraints=cr.l1(w) == 1), "never =="),
        (lambda: cr.Model(constraints=w.intercept >= 0, intercept=False), "intercept=False"),
        (lambda: cr.l1(0.1), "in front"),
        (lambda: cr.huber(0), "positive"),
        (lambda: cr.quantile(1), "between 0 and 1"),
        (lambda: cr.squared(reduction="total"), "'mean' or 'sum'"),
        (lambda: w >= np.nan, "NaN"),
        (lambda: w >= np.inf, "never hold"),
        (lambda: w.diff().standardized(), "plain selection"),
        (lambda: w.diff(0), "from 1 up"),
        (lambda: w["a":"c"], "positions"),
        (lambda: w.sum(by=["a", None]), "missing label"),
        (lambda: cr.custom(lambda v: -cp.norm1(v), w), "not convex"),
        (lambda: cr.custom(lambda v: -cp.norm1(np.ones((2, 7)) @ v), w), "not convex"),
        (lambda: cr.custom(cp.abs, w), "scalar"),
        (lambda: cr.Model(cr.squared() + lam * cr.l1(w)).bind(lamb=1), "Did you mean 'lam'"),
        (lambda: cr.Model(cr.squared() + lam * cr.l1(w)).bind(lam=-1), "negative"),
    ],
)
def test_a_mistake_is_refused_where_it_is_written(write, says):
    with pytest.raises(cr.ModelError, match=says):
        write()


def test_arrays_and_series_on_the_left_leave_the_comparison_to_the_expression():
    assert (np.array([1, 2]) <= w) == (w >= [1, 2])
    assert (pd.Series({"a": 1}) <= w) == (w >= {"a": 1})
    assert (sparse.eye_array(2) @ w >= 0) == (np.eye(2) @ w >= 0)
    assert np.float64(2) * cr.l1(w) == cr.l1(w) * 2


def build(cap):
    return cr.Model(
        cr.huber(1) + 0.5 * lam * cr.group_l2(w, by=[0, 1]), {"cap": w <= cap, "sum": np.ones((1, 2)) @ w == 1}
    )


def test_a_model_is_a_value():
    cap = np.array([1.0, 2.0])
    model = build(cap)
    cap[0] = 9
    assert model == build([1, 2]) == pickle.loads(pickle.dumps(model)) == copy.deepcopy(model)
    assert hash(model) == hash(build([1, 2]))
    assert model != build(cap)
    with pytest.raises(AttributeError):
        model.intercept = False


def test_binding_sets_products_and_bounds():
    ratio, t = cr.Param("ratio"), cr.Param("t")
    model = cr.Model(cr.squared() + lam * (ratio * cr.l1(w) + (1 - ratio) * cr.ridge(w)), w.between(-t, 2 * t))
    assert model.params == ("lam", "ratio", "t")
    assert model.bind(lam=2, ratio=0.25).bind(t=3) == cr.Model(
        cr.squared() + 0.5 * cr.l1(w) + 1.5 * cr.ridge(w), w.between(-3, 6)
    )


def test_a_model_prints_as_its_formula():
    model = cr.Model(
        cr.squared() + 0.5 * lam * cr.l1(w.drop("a").standardized()), [w["a"] >= w["b"], cr.simplex(w[1:])]
    )
    assert str(model).splitlines() == [
        "minimise    squared() + 0.5 * lam * l1(w.drop(['a']).standardized())",
        "residual    y - X w - intercept",
        "subject to  w['a'] - w['b'] >= 0",
        "            simplex(w[1:])",
    ]


def test_unnamed_constraints_get_distinct_names():
    first, second = np.arange(50.0), np.append(np.arange(49.0), 7)
    assert len(cr.Model(constraints=[w <= first, w <= second, w <= first]).constraints) == 3
