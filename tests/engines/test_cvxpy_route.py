import cvxpy as cp
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, sparse

import cvxreg as cr
from cvxreg import w
from cvxreg.engines.solvers import writers
from cvxreg.problem.cones import ConeProgram, Matrices
from tests.support.conformance import MODELS, twins
from tests.support.dummies import panel
from tests.support.peers import by_clarabel, data
from tests.support.shared import ECOS, SOLVERS


@pytest.mark.parametrize("solver", SOLVERS)
def test_the_solvers_own_point_is_already_near(solver, capfd, monkeypatch):
    """So that polishing cannot hide a broken statement."""
    pairs = [twins(spec, "weighted") for spec in MODELS]
    used, solve = [], cp.Problem.solve
    monkeypatch.setattr(
        cp.Problem, "solve", lambda problem, **options: used.append(options["solver"]) or solve(problem, **options)
    )
    for pair in pairs:
        X, y, weights = pair.case.X, pair.case.y, pair.case.weights
        if solver != "osqp" or "cone" not in pair.model.explain(X, y).split("class")[1][:15]:
            fit = pair.model.fit(X, y, sample_weight=weights, engine=solver)
            slow_to_converge = solver == "osqp" and pair.model.loss.kind == "quantile"
            assert_allclose(fit.solver_coef, fit.coef, atol=2e-2 if slow_to_converge else 1e-3, err_msg=str(pair.model))
    assert set(used) == {solver.upper()}
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize("solver", SOLVERS)
def test_a_named_solver_that_fails_is_not_replaced(xy, solver, monkeypatch):
    def fail(*_, **__):
        raise cp.SolverError

    monkeypatch.setattr(cp.Problem, "solve", fail)
    with pytest.raises(cr.NotCertifiedError, match="engine='auto'"):
        cr.Model(cr.squared() + 0.1 * cr.l1(w)).fit(*xy, engine=solver)


CUSTOM_TWINS = [
    (cp.norm1, cr.l1),
    (cp.norm2, cr.norm2),
    (cp.norm_inf, cr.linf),
    (lambda v: cp.sum_squares(v) / 2, cr.ridge),
]


@pytest.mark.parametrize("solver", ["auto", ECOS])
@pytest.mark.parametrize("loss", [cr.squared(), cr.huber(0.5), cr.quantile(0.4)], ids=str)
@pytest.mark.parametrize(("function", "built_in"), CUSTOM_TWINS, ids=["l1", "norm2", "linf", "ridge"])
@pytest.mark.parametrize("unit", [1, 1e4])
def test_a_custom_term_equals_its_built_in_twin(xy, solver, loss, function, built_in, unit):
    X, y = xy[0] * unit, xy[1]
    power = 2 if built_in is cr.ridge else 1
    for make in (
        lambda term: cr.Model(loss + 0.1 * unit**power * term, w[3] >= 0),
        lambda term: cr.Model(loss, term <= 1.5 / unit**power),
    ):
        fit = make(cr.custom(function, w)).fit(X, y, engine=solver)
        assert fit.objective == pytest.approx(make(built_in(w)).fit(X, y).objective, rel=2e-8)
        assert "reformulation" in fit.certificate.summary()


def test_entropy_on_the_simplex(xy):
    X, y = xy
    model = cr.Model(cr.squared() + 0.8 * cr.custom(lambda v: -cp.sum(cp.entr(v)), w), cr.simplex(w))

    def objective(logits):
        v = np.exp(logits) / np.exp(logits).sum()
        return np.var(y - X @ v) / 2 + 0.8 * v @ np.log(v)

    assert model.fit(X, y).objective == pytest.approx(
        optimize.minimize(objective, np.zeros(6), tol=1e-12).fun, rel=1e-8
    )
    assert model.verify(X, y, np.full(6, 1 / 6)).status == "suboptimal"
    with pytest.raises(cr.ModelError, match="clarabel"):
        model.fit(X, y, engine="osqp")


def test_custom_terms_on_osqp_wide_and_sparse_data():
    r = np.random.default_rng(0)
    X, y = sparse.random_array((20, 40), density=0.4, random_state=r), r.normal(size=20)
    expected = cr.Model(cr.squared() + 0.02 * cr.l1(w)).fit(X, y).objective
    for engine in ("osqp", "clarabel"):
        assert cr.Model(cr.squared() + 0.02 * cr.custom(cp.norm1, w)).fit(
            X, y, engine=engine
        ).objective == pytest.approx(expected, rel=2e-8)


def test_a_semidefinite_term(xy):
    model = cr.Model(cr.squared() + 0.3 * cr.custom(lambda v: cp.normNuc(cp.reshape(v, (2, 3), order="C")), w))
    problem = model.to_cvxpy(*xy)
    assert model.fit(*xy).objective == pytest.approx(problem.solve(solver=cp.SCS, eps=1e-10), rel=1e-7)


def test_a_custom_term_compiles_once_for_a_path(xy):
    calls = []
    model = cr.Model(cr.squared() + cr.Param("lam") * cr.custom(lambda v: calls.append(1) or cp.norm1(v), w))
    grid, counts = np.geomspace(2, 0.01, 25), []
    for values in (grid[:2], grid):
        calls.clear()
        path = model.path(*xy, values)
        counts.append(len(calls))
    assert counts[0] == counts[1]
    assert_allclose(path.coef, cr.Model(cr.squared() + cr.Param("lam") * cr.l1(w)).path(*xy, grid).coef, atol=1e-6)


@pytest.mark.parametrize("engine", ["auto", *SOLVERS])
def test_unbounded(xy, engine):
    X, y = xy
    X[:, 1] = X[:, 0]
    with pytest.raises(cr.UnboundedError):
        cr.Model(cr.squared() + cr.custom(lambda v: v[0] - v[1], w)).fit(X, y, engine=engine)


@pytest.mark.parametrize(
    ("function", "power"),
    [
        (lambda v: cp.norm(v, 1.5), 1),
        (lambda v: cp.sum_largest(cp.abs(v), 2), 1),
        (lambda v: cp.sum(cp.power(v, 4)), 4),
    ],
)
@pytest.mark.parametrize("unit", [1e-5, 1e5])
def test_a_homogeneous_custom_term_in_any_units(xy, function, power, unit):
    X, y = xy
    plain = cr.Model(cr.squared() + 0.1 * cr.custom(function, w)).to_cvxpy(X, y).solve(solver=cp.CLARABEL)
    fit = cr.Model(cr.squared() + 0.1 * unit ** (2 - power) * cr.custom(function, w)).fit(X, y * unit)
    assert fit.objective == pytest.approx(plain * unit**2, rel=1e-6)


@pytest.mark.parametrize("solver", ["auto", ECOS])
def test_constants_in_a_custom_term_count(xy, solver):
    """‖w − 1‖² + 3 <= 5 is a ball of radius √2, and a term that ignores its argument only adds to the objective."""
    rule = cr.custom(lambda v: cp.sum_squares(v - 1) + 3, w) <= 5
    fit = cr.Model(cr.squared() + cr.custom(lambda v: cp.Constant(2.0), w), rule).fit(*xy, engine=solver, tol=1e-7)
    twin = cr.Model(constraints=cr.norm2(w - 1) <= 2**0.5).fit(*xy)
    assert fit.objective == pytest.approx(twin.objective + 2, rel=1e-7)


def test_one_compilation_serves_the_solve_and_the_certificate(xy, monkeypatch):
    compiled, compile_it = [], cp.Problem.get_problem_data
    monkeypatch.setattr(cp.Problem, "get_problem_data", lambda *a, **k: compiled.append(1) or compile_it(*a, **k))
    cr.Model(cr.squared() + 0.1 * cr.custom(lambda v: cp.sum(cp.huber(v, 0.1)), w), w >= -1).fit(*xy)
    assert len(compiled) == 1


def test_an_indicator_is_refused_by_name(xy):
    with pytest.raises(cr.ModelError, match="as constraints"):
        cr.Model(cr.squared() + cr.custom(lambda v: cp.transforms.indicator([v >= 0]), w)).fit(*xy)


def test_a_failed_assertion_in_clarabel_is_a_refusal(xy, monkeypatch):
    class PanicException(BaseException):
        pass

    def panic(*given):
        raise PanicException

    monkeypatch.setattr("clarabel.DefaultSolver", panic)
    with pytest.raises(cr.NotCertifiedError):
        cr.Model(cr.squared() + 0.1 * cr.custom(cp.norm1, w)).fit(*xy)


def test_one_cone_solve_serves_the_fit_and_the_certificate(xy, monkeypatch):
    solves, solve = [], Matrices.solve
    monkeypatch.setattr(Matrices, "solve", lambda *given: solves.append(1) or solve(*given))
    cr.Model(cr.squared() + 0.1 * cr.custom(lambda v: cp.pnorm(v, 1.5), w)).fit(*xy)
    assert len(solves) == 1


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize(
    "beside", [0.02 * cr.norm2(w), 0.05 * cr.group_l2(w, by=np.arange(30) // 5)], ids=["one", "many"]
)
def test_a_custom_term_beside_groups(seed, beside):
    X, y = data(15, 30, seed)
    fit = cr.Model(cr.squared() + beside + 0.05 * cr.custom(cp.norm1, w), w >= -0.3).fit(X, y)
    twin = cr.Model(cr.squared() + beside + 0.05 * cr.l1(w), w >= -0.3).fit(X, y)
    assert fit.objective == pytest.approx(twin.objective, rel=2e-8)


def test_a_perfect_fit_under_a_custom_budget():
    X, y = data(15, 30)
    fit = cr.Model(cr.quantile(0.6), [w >= -3, cr.custom(lambda v: cp.sum(cp.huber(v, 0.1)), w) <= 50]).fit(X, y)
    assert_allclose(fit.predict(X), y, atol=1e-9)


@pytest.mark.parametrize("shape", [(900, 200), (200, 700)])
def test_a_custom_term_on_sparse_rows(shape):
    r = np.random.default_rng(0)
    X = sparse.random_array(shape, density=0.02, random_state=r).tocsc()
    y = X[:, :20] @ r.normal(size=20) + 0.1 * r.normal(size=shape[0]) + 3
    fit = cr.Model(cr.squared() + 1e-3 * cr.custom(cp.norm1, w), [w >= -0.2, w.sum() == 1]).fit(X, y)
    twin = cr.Model(cr.squared() + 1e-3 * cr.l1(w), [w >= -0.2, w.sum() == 1]).fit(X, y)
    assert fit.objective == pytest.approx(twin.objective, rel=2e-8)
    assert abs(fit.coef.sum() - 1) <= 1e-12 * np.abs(fit.coef).sum()


@pytest.mark.parametrize("in_budget", [False, True])
@pytest.mark.parametrize("of", [w, w[::-1], w[1:] * np.arange(1, 6), w - 0.1, w.diff()], ids=str)
def test_the_first_statement_is_right_however_a_term_takes_its_argument(xy, of, in_budget, monkeypatch):
    """The function is neither symmetric in its entries nor homogeneous. A retry would hide a wrong multiplier."""

    def function(z):
        if in_budget:
            return cp.log_sum_exp(cp.multiply(np.arange(1, z.size + 1), z))
        return cp.quad_form(z, np.diag(np.arange(1.0, z.size + 1)) + 0.5) + cp.sum(cp.huber(z, 0.2))

    term = cr.custom(function, of)
    model = cr.Model(constraints=term <= 2.5) if in_budget else cr.Model(cr.squared() + 0.05 * term)
    expected, statements = by_clarabel(model, *xy), []
    monkeypatch.setattr(writers, "ConeProgram", lambda: statements.append(1) or ConeProgram())
    assert model.fit(*xy, tol=1e-6).objective == pytest.approx(expected, rel=1e-6)
    assert len(statements) == 1


def test_only_like_terms_share_a_compiled_form(xy):
    """Each model differs from an earlier one in one thing that its form depends on. The last reads a changed value."""
    knee = [0.1]
    term = 0.05 * cr.custom(lambda z: cp.sum(cp.huber(z, knee[0])), w)
    groups = [cr.squared() + 0.1 * cr.group_l2(w, by=by) for by in ([0, 0, 0, 1, 1, 1], [0, 1, 0, 1, 0, 1])]
    norms = [cr.squared() + 0.1 * norm(w) for norm in (cr.l1, cr.linf, cr.norm2, cr.ridge)]
    losses = [cr.quantile(0.2), cr.quantile(0.7), cr.huber(0.3), cr.huber(1.0)]
    cases = [(cr.Model(part + term), 1, None) for part in (*groups, *norms, *losses)]
    cases += [(cases[-1][0], 5, None), (cases[-1][0], 1, np.linspace(0.1, 2, 100))]
    for model, factor, weights in cases:
        X, y = xy[0], factor * xy[1]
        expected = by_clarabel(model, X, y, sample_weight=weights)
        assert model.fit(X, y, sample_weight=weights, tol=1e-6).objective == pytest.approx(expected, rel=1e-6)
    knee[0], model = 2.0, cases[0][0]
    assert model.fit(*xy, tol=1e-6).objective == pytest.approx(by_clarabel(model, *xy), rel=1e-6)


@pytest.mark.parametrize("loss", [cr.squared(), cr.huber(0.5), cr.quantile(0.3)], ids=str)
@pytest.mark.parametrize("custom", [False, True])
def test_dense_dummies_reach_the_solver_uncentred(loss, custom):
    X, y, _ = panel(levels=(40, 5), rows=45)
    penalty = cr.custom(cp.sum_squares, w) if custom else 2 * cr.ridge(w)
    expected = cr.Model(loss + 0.2 * cr.ridge(w)).fit(X, y)
    fit = cr.Model(loss + 0.1 * penalty).fit(X, y, engine="clarabel")
    assert fit.solver_coef == pytest.approx(expected.coef, abs=1e-3)
    assert fit.objective == pytest.approx(expected.objective, rel=1e-8)
