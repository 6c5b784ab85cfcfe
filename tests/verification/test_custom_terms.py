"""Custom terms break what the certificate may assume of the others: they can be negative, or undefined."""

import cvxpy as cp
import numpy as np
import pytest

import cvxreg as cr
from cvxreg import w
from cvxreg.data.opening import open_design
from cvxreg.problem.binding import bind
from cvxreg.problem.solution import ConePoint, Solution
from cvxreg.verification.certify import certify
from cvxreg.workflows.options import Options
from cvxreg.workflows.solving import solve
from tests.support.peers import by_clarabel

pytestmark = pytest.mark.filterwarnings("ignore:Solution may be inaccurate")


def bound(model, X, y):
    return bind(model, open_design(model, X, y, None))


def at(problem, coef):
    return Solution.at(problem, np.append(coef, 0.0)[None])


def test_a_negative_objective_hides_no_gap(xy):
    """Leaving out the weak direction leaves a gradient that only the gap can see."""
    X, y = xy
    X[:, 5] = X[:, 0] + 1e-5 * X[:, 5]
    model = cr.Model(cr.squared() + cr.custom(lambda v: 0 * cp.sum(v) - 10, w))
    problem = bound(model, X, y)
    found = certify(problem, at(problem, np.append(cr.Model().fit(X[:, :5], y).coef, 0)), 1e-8)
    assert found.stationarity[0] <= 1e-4
    assert not found.optimal(1e-8)[0]
    assert 0 <= model.fit(X[:, :5], y).certificate.gap <= 1e-8


@pytest.mark.parametrize("value", [0.0, -5.0])
def test_an_infinite_objective_is_not_optimal(xy, value):
    problem = bound(cr.Model(cr.squared() + cr.custom(lambda v: -cp.sum(cp.log(v)), w)), *xy)
    assert not certify(problem, at(problem, np.full(6, value)), 1e-8).optimal(1e-8)[0]


@pytest.mark.parametrize(
    "function",
    [lambda v: cp.sum(cp.inv_pos(v)), lambda v: cp.sum(cp.power(v, 3)), lambda v: cp.quad_over_lin(v[0], v[1])],
    ids=["1/z", "cube", "ratio"],
)
@pytest.mark.parametrize("outside", [-1e-13, -1.0])
def test_a_formula_counts_for_nothing_outside_its_domain(xy, function, outside):
    certificate = cr.Model(cr.squared() + 1e-6 * cr.custom(function, w)).verify(*xy, [3, outside, 1, 0.1, 0.1, 0.5])
    assert (certificate.status, certificate.objective) == ("suboptimal", np.inf)


@pytest.mark.parametrize(
    "function",
    [lambda v: cp.sum(cp.power(v, 1.5)), lambda v: cp.sum(cp.power(0.3 - v, 1.5)), lambda v: -cp.sum(cp.entr(v))],
    ids=["power", "shifted", "entropy"],
)
@pytest.mark.parametrize("of", [w, w.diff()], ids=str)
def test_an_answer_on_the_edge_of_the_domain(xy, function, of):
    model = cr.Model(cr.squared() + 0.02 * cr.custom(function, of))
    problem = model.to_cvxpy(*xy)
    with np.errstate(invalid="ignore"):  # the solver's own point is just outside
        problem.solve(solver=cp.CLARABEL)
    assert model.fit(*xy).objective == pytest.approx(problem.solution.opt_val, rel=1e-6)


@pytest.mark.parametrize("factor", [1, 0.5, -1, np.nan])
def test_a_solvers_own_cone_multipliers_are_not_trusted(xy, factor):
    """They come with a point that is optimal under half the strength."""
    weak, strong = (cr.Model(cr.squared() + s * cr.custom(lambda v: cp.pnorm(v, 1.5), w)) for s in (0.1, 0.2))
    solution = solve(bound(weak, *xy), Options()).solution
    solution.cone_points[0].dual[:] *= factor
    found = certify(bound(strong, *xy), solution, 1e-8)
    assert found.gap[0] * found.reference[0] >= found.objective[0] - by_clarabel(strong, *xy) > 1e-3


def test_cone_multipliers_of_zero_do_not_excuse_ignoring_the_term(xy):
    """The term's inner variable ranges a hundred times as far as its argument."""
    problem = bound(cr.Model(cr.squared() + 1e-3 * cr.custom(lambda v: cp.max(100 * v[1:2]), w)), *xy)
    solution, form = at(problem, cr.Model().fit(*xy).coef), problem.terms[0].atom.cone_form(6)
    solution.cone_points[0] = ConePoint(1.0, 0 * form.c, 0 * form.b)
    assert not certify(problem, solution, 1e-8).optimal(1e-8)[0]


@pytest.mark.parametrize("function", [cp.log_sum_exp, lambda v: cp.sum_squares(cp.pos(v))], ids=["soft max", "squares"])
def test_a_budget_that_is_far_from_spent_has_no_price(xy, function):
    fit = cr.Model(constraints={"idle": cr.custom(function, w) <= 50}, intercept=False).fit(*xy)
    assert fit.coef == pytest.approx(np.linalg.lstsq(*xy, rcond=None)[0], abs=1e-7)
    assert fit.constraints["idle"].dual == 0
