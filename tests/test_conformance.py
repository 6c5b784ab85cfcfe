"""Models × engines × kinds of data, judged by CVXPY problems that are written out independently."""

import pytest

import cvxreg as cr
from tests.support.conformance import KINDS, MODELS, twins
from tests.support.shared import HAS_ECOS


def _fit(pair, engine):
    c = pair.case
    return pair.model.fit(c.X, c.y, sample_weight=c.weights, engine=engine)


@pytest.mark.parametrize("kind", KINDS)
def test_every_model_on_every_engine(kind):
    matched, tried, refused = 0, dict.fromkeys(["osqp", "clarabel"] + ["ecos"] * HAS_ECOS, 0), []
    for spec in MODELS:
        pair = twins(spec, kind)
        fit = _fit(pair, "auto")
        assert pair.fault(fit) is None, spec
        matched += pair.matches(fit)
        for solver in tried:
            if solver == "osqp" and "cone program" in pair.model.explain(pair.case.X, pair.case.y):
                with pytest.raises(cr.ModelError, match="clarabel"):
                    _fit(pair, solver)
                continue
            tried[solver] += 1
            try:
                fit = _fit(pair, solver)
            except cr.NotCertifiedError:
                refused.append(solver)
            else:
                assert fit.engine == solver
                assert pair.fault(fit) is None, (spec, solver)
    # The comparison means something only where the twin reached the optimum too.
    assert matched >= 0.9 * len(MODELS)
    for solver, count in tried.items():
        assert count - refused.count(solver) >= 0.98 * count, solver


@pytest.mark.parametrize("spec", MODELS, ids=str)
def test_the_conic_engine_takes_every_model(spec):
    pair = twins(spec, "raw units")
    assert pair.fault(_fit(pair, "conic")) is None


@pytest.mark.parametrize("kind", [kind for kind in KINDS if kind != "mixed scales"])
def test_the_interior_point_takes_every_model_but_ridge_budgets(kind):
    for spec in MODELS:
        pair = twins(spec, kind)
        if spec[1:3] in (("ridge", "budget"), ("smooth", "budget")):
            with pytest.raises(cr.ModelError, match="no ridge"):
                _fit(pair, "interior")
        else:
            assert pair.fault(_fit(pair, "interior")) is None, spec
