"""`to_cvxpy`, `to_qp` and `explain`."""

import cvxpy as cp
import numpy as np
import osqp
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

import cvxreg as cr
from cvxreg import w
from tests.support.conformance import MODELS, twins

TIGHT = {"solver": cp.CLARABEL, "tol_gap_abs": 1e-10, "tol_gap_rel": 1e-10, "tol_feas": 1e-10}


@pytest.mark.filterwarnings("ignore:Solution may be inaccurate")
@pytest.mark.parametrize("spec", MODELS, ids=str)
def test_the_statements_have_the_optimum_of_the_hand_written_problem(spec):
    pair = twins(spec, "weighted")
    X, y, weights = pair.case.X, pair.case.y, pair.case.weights
    problem = pair.model.to_cvxpy(X, y, sample_weight=weights)
    assert problem.status is None
    assert problem.solve(**TIGHT) == pytest.approx(pair.optimum * pair.scale, rel=1e-6)
    if "cone program" in pair.model.explain(X, y):
        with pytest.raises(cr.ModelError, match="no QP"):
            pair.model.to_qp(X, y)
        return
    assert problem.is_qp()
    P, q, A, lower, upper = pair.model.to_qp(X, y, sample_weight=weights)
    z = cp.Variable(len(q))
    rules = [
        A[k] @ z * sign <= bound[k] * sign
        for bound, sign in ((lower, -1), (upper, 1))
        if (k := np.isfinite(bound)).any()
    ]
    cp.Problem(cp.Minimize(cp.quad_form(z, cp.psd_wrap(P)) / 2 + q @ z), rules).solve(**TIGHT)
    found = pair.model.verify(X, y, z.value[:8], z.value[8], sample_weight=weights).objective
    assert found == pytest.approx(pair.optimum * pair.scale, rel=1e-6)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_matrix])
def test_osqp_takes_the_matrices_as_they_are(xy, form):
    solver = osqp.OSQP()
    solver.setup(
        *cr.Model(cr.squared() + 0.30487 * cr.l1(w)).to_qp(form(xy[0]), xy[1]),
        eps_abs=1e-9,
        eps_rel=1e-9,
        verbose=False,
    )
    assert_allclose(solver.solve(raise_error=True).x[:6], [2.707, -1.668, 0.743, 0, 0, 0.332], atol=1e-3)


def test_free_params_are_dpp_parameters(xy):
    lam, ratio, t = map(cr.Param, ["lam", "ratio", "t"])
    model = cr.Model(
        cr.squared() + 0.5 * lam * (ratio * cr.l1(w) + (1 - ratio) * cr.ridge(w)), [w >= -t, cr.l1(w) <= 3 * t]
    )
    problem, values = model.to_cvxpy(*xy), {"lam": 0.4, "ratio": 0.3, "t": 1.2}
    assert problem.is_dcp(dpp=True)
    for name, value in values.items():
        problem.param_dict[name].value = value
    problem.solve(**TIGHT)
    fit = model.bind(**values).fit(*xy)
    assert_allclose(problem.var_dict["w"].value, fit.coef, atol=1e-5)
    assert problem.var_dict["intercept"].value == pytest.approx(fit.intercept, abs=1e-5)


def test_a_summary_states_the_same_problem(xy):
    model = cr.Model(cr.squared(reduction="sum") + 9 * cr.l1(w), w.intercept >= 1)
    assert model.to_cvxpy(cr.Moments.of(*xy)).solve(**TIGHT) == pytest.approx(
        model.to_cvxpy(*xy).solve(**TIGHT), rel=1e-8
    )


@pytest.mark.parametrize(
    ("objective", "kind", "engine"),
    [
        (cr.squared(), "QP", "lapack"),
        (cr.squared() + cr.Param("a") * cr.l1(w), "QP", "active_set"),
        (cr.quantile(0.5), "LP", "quantile"),
        (cr.huber(1), "QP", "newton"),
        (cr.squared() + cr.norm2(w.diff()), "cone", "pricing"),
        (cr.squared() + cr.norm2(w.diff()) + cr.norm2(w), "cone", "interior"),
    ],
)
def test_explain(xy, objective, kind, engine):
    text = cr.Model(objective).explain(*xy)
    assert f"class       {kind}" in text
    assert f"engine      {engine}" in text
    assert str(objective) in text


def test_a_model_declared_anew_shares_nothing_with_one_that_differs(xy):
    X, y = xy
    for total in (1, 2, 1, 2):
        for columns in (6, 4):
            assert cr.Model(constraints=w.sum() == total).fit(X[:, :columns], y).coef.sum() == pytest.approx(total)
