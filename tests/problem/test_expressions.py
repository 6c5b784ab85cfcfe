"""Each expression's value at known coefficients, against NumPy."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

import cvxreg as cr
from cvxreg import w

X = pd.DataFrame(np.random.default_rng(1).normal(size=(30, 5)) * [1, 2, 3, 4, 5], columns=list("abcde"))
V = np.array([1.0, -2.0, 4.0, 0.5, 3.0])
Y = X @ V + 7
A = np.arange(10.0).reshape(2, 5)
BY_NAME = dict(zip("edcba", [5, 4, 3, 2, 1]))


@pytest.mark.parametrize(
    ("expression", "value"),
    [
        (w, V),
        (w["b"], V[1]),
        (w[-1], V[4]),
        (w[["d", "a"]], V[[3, 0]]),
        (w[X.columns[:2]], V[:2]),
        (w[V > 2], V[V > 2]),
        (w[1:4], V[1:4]),
        (w[::-1].diff(), np.diff(V[::-1])),
        (w.drop(["a", 2]), V[[1, 3, 4]]),
        (w.intercept, 7),
        (w.intercept + w["a"], 8),
        (2 - 3 * w / 4, 2 - 0.75 * V),
        (w * BY_NAME - pd.Series(BY_NAME), (V - 1) * np.arange(1, 6)),
        (w[:2] - w[2:4] + w["e"], V[:2] - V[2:4] + V[4]),
        (w - w.sum() / 5, V - V.mean()),
        (A @ w, A @ V),
        (sparse.coo_matrix(A) @ (w + 1), A @ (V + 1)),
        (w @ pd.DataFrame(A, columns=list("cabed")).T, A @ V[[2, 0, 1, 4, 3]]),
        (w.dot(BY_NAME), V @ np.arange(1, 6)),
        (A[0] @ w, A[0] @ V),
        (w.sum(by=["y", "x", "y", "x", "z"]), [-1.5, 5, 3]),
        (w[:3].sum(by={"c": 1, "a": 2, "b": 1, "e": 3})["2"], 1),
        (w.sum(by=list("yxyxz")) - {"z": 3, "y": 5, "x": 0}, [-1.5, 0, 0]),
        (w.diff(2), np.diff(V, 2)),
        (w[["e", "a"]].standardized(), (V * X.std(ddof=0).to_numpy())[[4, 0]]),
        (sum(w[name] for name in "abcde"), V.sum()),
    ],
    ids=str,
)
def test_value(expression, value):
    fit = cr.Model(constraints={"loose": expression <= 1e6}).fit(X, Y)
    assert_allclose(fit.constraints["loose"].value, value, atol=1e-9)
    assert np.shape(fit.constraints["loose"].value) == np.shape(value)


@pytest.mark.parametrize(
    ("constraint", "data", "says"),
    [
        (w["B"] >= 0, X, "Did you mean 'b'"),
        (w["a"] >= 0, X.to_numpy(), "no column names"),
        (w[5] >= 0, X, "out of range"),
        (w >= [0, 0], X, "2 numbers are given for 5"),
        (w >= {"a": 0}, X, "no value is given for 'b'"),
        (w[:1] >= {"a": 0, "b": 0}, X, "not in this selection"),
        (w >= pd.Series(V), X, "to_numpy"),
        (w[:2] >= w[:3], X, "cannot combine"),
        (A[:, :3] @ w >= 0, X, "3 columns for 5"),
        (w.sum(by=[1, 2]) >= 0, X, "2 labels for 5"),
        (w[0] >= 0, X.set_axis([4, 3, 2, 1, 0], axis=1), "ambiguous"),
        (w <= cr.Param("t"), X, "bind"),
    ],
)
def test_a_model_that_does_not_suit_the_columns(constraint, data, says):
    with pytest.raises(cr.ModelError, match=says):
        cr.Model(constraints=constraint).fit(data, Y)


@pytest.mark.parametrize(
    "penalty", [2 * cr.l1(w), cr.l1(2 * w), 2 * cr.l1(w["a"]) + cr.l1(-2 * w.drop(["a"]))], ids=str
)
def test_forms_of_one_lasso_reach_one_engine(penalty):
    from sklearn.linear_model import Lasso

    fit = cr.Model(cr.squared() + penalty).fit(X, Y, engine="descent")  # which takes only terms on single coefficients
    assert_allclose(fit.coef, Lasso(2, tol=1e-14, max_iter=10**5).fit(X, Y).coef_, atol=1e-9)


def test_thousands_of_named_constraints():
    r = np.random.default_rng(0)
    data, rows = r.normal(size=(300, 40)), r.normal(size=(1500, 40))
    y = data.sum(axis=1)
    named = cr.Model(constraints={f"rule {k}": w.dot(row) <= 1 for k, row in enumerate(rows)}).fit(data, y)
    assert_allclose(named.coef, cr.Model(constraints=rows @ w <= 1).fit(data, y, engine="clarabel").coef, atol=1e-9)
    assert len(named.summary().splitlines()) < 90
