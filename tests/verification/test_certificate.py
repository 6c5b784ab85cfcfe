"""An engine that lies: each condition of the certificate must catch its own kind of wrong answer."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import linalg, sparse

import cvxreg as cr
from cvxreg import w
from cvxreg.data.opening import open_design
from cvxreg.engines import AUTOMATIC, ENGINES
from cvxreg.problem.binding import bind
from cvxreg.problem.solution import Solution
from cvxreg.verification.certify import certify
from cvxreg.workflows import solving
from cvxreg.workflows.options import Options
from tests.support.conformance import MODELS, twins
from tests.support.peers import by_clarabel, data


def judged(model, X, y, coef):
    """(violation holds, gap holds, stationarity holds) for coefficients with the best intercept, and no multipliers."""
    problem = bind(model, open_design(model, X, y, None))
    found = certify(problem, Solution.at(problem, np.append(coef, 0.0)[None]), 1e-8)
    return found.violation[0] <= 1e-8, found.gap[0] <= 1e-8 + found.floor[0], found.stationarity[0] <= 1e-4


def test_only_the_violation_rejects_an_answer_that_ignores_a_constraint(xy):
    free = cr.Model().fit(*xy).coef
    assert judged(cr.Model(constraints=w.sum() <= free.sum() - 1e-6), *xy, free) == (False, True, True)
    assert judged(cr.Model(constraints=cr.l1(w) <= 1), *xy, free) == (False, True, True)


def test_only_the_gap_rejects_an_answer_with_a_tiny_gradient(xy):
    X, y = xy
    X[:, 5] = X[:, 0] + 1e-9 * X[:, 5]
    without_the_weak_direction = np.append(cr.Model().fit(X[:, :5], y).coef, 0)
    assert judged(cr.Model(), X, y, without_the_weak_direction) == (True, False, True)


def test_only_stationarity_rejects_an_answer_that_the_objective_cannot_tell(xy):
    assert judged(cr.Model(constraints=w.between(0, 1)), xy[0], xy[1] * 1e11, np.full(6, 0.5)) == (True, True, False)


def test_a_wide_lasso_with_the_right_signs_and_wrong_sizes():
    c = twins(("squared", "l1", "penalty", "free"), "wide")
    assert not all(judged(c.model, c.case.X, c.case.y, 1.02 * c.model.fit(c.case.X, c.case.y).coef))


@pytest.mark.parametrize("kind", ["raw units", "wide", "copied"])
def test_no_multipliers_make_the_gap_smaller_than_the_truth(kind):
    r = np.random.default_rng(0)
    for spec in MODELS:
        pair = twins(spec, kind)
        problem = bind(pair.model, open_design(pair.model, pair.case.X, pair.case.y, None))
        solved = solving.solve(problem, Options())
        # The optimum of a slightly different target is feasible, and has multipliers that look right.
        other = bind(
            pair.model,
            open_design(
                pair.model, pair.case.X, pair.case.y + 0.01 * pair.case.unit * r.normal(size=len(pair.case.y)), None
            ),
        )
        wrong = solving.solve(other, Options()).solution
        for factor in (1.0, 1.5, -1.0):
            lie = replace(
                wrong,
                rows=factor * wrong.rows,
                prices=factor * wrong.prices,
                terms={k: factor * v for k, v in wrong.terms.items()},
            )
            found = certify(problem, lie, 0.9, aim=1e-12)
            assert (
                found.gap * found.reference
                >= (found.objective - solved.verdicts.objective) * (1 - 1e-6) - 1e-12 * found.reference
            ), spec


@pytest.mark.parametrize("form", ["dense", "sparse"])
@pytest.mark.parametrize("loss", [cr.squared(), cr.huber(1), cr.quantile(0.4)], ids=str)
@pytest.mark.parametrize("term", [0.05 * cr.l1(w.diff()), cr.ridge(w.diff())], ids=["steps", "smooth"])
def test_the_gap_on_wide_data_needs_no_dense_factor_and_is_never_too_small(form, loss, term):
    (X, y), r, model = data(40, 300), np.random.default_rng(0), cr.Model(loss + term, w[:50].sum() == 1)
    X = sparse.csr_array((X + 1) * (r.random(X.shape) < 0.05)) if form == "sparse" else X
    problem = bind(model, open_design(model, X, y, None))
    best = solving.solve(problem, Options(engine="interior"))
    assert certify(problem, best.solution, 1e-8, most_columns=0).optimal(1e-8)
    for size in (1e-3, 1e-5):
        other = bind(model, open_design(model, X, y + size * r.normal(size=40), None))
        wrong = solving.solve(other, Options(engine="interior")).solution
        wrong.points[0, 50:-1] += size  # which the penalty barely sees
        found = certify(problem, wrong, 0.9, aim=1e-7, most_columns=0)
        assert 0 < found.objective - best.verdicts.objective <= found.gap * found.reference


def test_the_gap_without_a_dense_factor_sees_two_columns_that_nearly_cancel():
    r, (X, y) = np.random.default_rng(0), data(900, 300)
    X, apart = X * (r.random(X.shape) < 0.02), 1e-11 * r.normal(size=900)
    X[:, 1], X[:, 0] = X[:, 0] + apart, X[:, 0] - apart
    problem = bind(model := cr.Model(constraints=w >= -1e20), open_design(model, sparse.csr_array(X), y, None))
    without_the_weak_direction = np.append(0, cr.Model().fit(X[:, 1:], y).coef)
    found = certify(problem, Solution.at(problem, np.append(without_the_weak_direction, 0)[None]), 1e-8, most_columns=0)
    assert found.stationarity < 1e-4
    assert not found.optimal(1e-8)


@pytest.mark.parametrize("size", [1e17, 1e40, 1e120])
def test_huge_coefficients_that_cancel_do_not_excuse_themselves(size):
    X, y = data(10, 40)
    X = X + 5
    unseen = linalg.null_space(X - X.mean(axis=0))[:, 0]
    assert not judged(cr.Model(), X, y, size * unseen)[1]


def test_huge_multipliers_that_cancel_do_not_excuse_an_answer(xy):
    model = cr.Model(constraints=[w.sum() >= 1, w.sum() <= 1])
    problem = bind(model, open_design(model, *xy, None))
    lie = replace(Solution.at(problem, np.eye(7)[:1]), rows=np.array([[-1e30, 1e30]]))
    assert not certify(problem, lie, 1e-8).optimal(1e-8)[0]


def test_a_huge_strength_on_differences_gives_the_straight_line():
    y = data(100, 8)[1]
    line = np.polyval(np.polyfit(np.arange(100), y, 1), np.arange(100))
    assert cr.Model(cr.squared() + 1e13 * cr.l1(w.diff(2))).fit(None, y).coef == pytest.approx(line, abs=1e-6)


def wide_trend():
    r = np.random.default_rng(3)
    X = r.normal(size=(15, 120)) * (r.random((15, 120)) < 0.08)
    return cr.Model(cr.squared() + 1e-3 * cr.l1(w.diff(2))), X, X @ r.normal(size=120)


def loose_groups():
    return cr.Model(cr.squared() + 0.1 * cr.group_l2(w, by=np.arange(200) // 5), w.between(-0.5, 0.5)), *data(40, 200)


@pytest.mark.parametrize("case", [wide_trend, loose_groups])
def test_the_corrected_gap_is_small_at_the_optimum_and_never_below_the_truth(case):
    model, X, y = case()
    problem, best = bind(model, open_design(model, X, y, None)), by_clarabel(model, X, y)
    solved = solving.solve(problem, Options())
    assert solved.verdicts.optimal(1e-8)[0]
    assert solved.verdicts.objective[0] == pytest.approx(best, rel=1e-6)
    for seed, noise in enumerate(np.geomspace(1e-7, 1e-2, 12)):
        other = bind(model, open_design(model, X, y + noise * np.random.default_rng(seed).normal(size=len(y)), None))
        found = certify(problem, solving.solve(other, Options()).solution, 0.9, aim=1e-12)
        assert found.gap * found.reference >= (found.objective - solved.verdicts.objective) - 1e-14 * found.reference


@pytest.fixture
def planted_bug(monkeypatch):
    """The active-set engine's answers come out 1% too small."""
    honest = ENGINES["active_set"]

    def solve(problem, start, run):
        solution = honest.solve(problem, start, run)
        return replace(solution, points=0.99 * solution.points)

    broken = replace(honest, solve=solve)
    monkeypatch.setitem(ENGINES, "active_set", broken)
    monkeypatch.setattr(solving, "AUTOMATIC", [broken if engine is honest else engine for engine in AUTOMATIC])
    return cr.Model(cr.squared() + 0.30487 * cr.l1(w))


def test_auto_falls_back(xy, planted_bug):
    fit = planted_bug.fit(*xy)
    assert fit.engine != "active_set"
    assert fit.coef == pytest.approx([2.707, -1.668, 0.743, 0, 0, 0.332], abs=1e-3)
    assert planted_bug.verify(*xy, fit.coef).optimal


def test_a_named_engine_raises_or_warns(xy, planted_bug):
    with pytest.raises(cr.NotCertifiedError) as caught:
        planted_bug.fit(*xy, engine="active_set")
    with pytest.warns(cr.NotCertifiedWarning):
        fit = planted_bug.fit(*xy, engine="active_set", strict=False)
    assert not fit.certificate.optimal
    assert (fit.coef == caught.value.fit.coef).all()


def test_the_cross_check_disagrees(xy, planted_bug):
    check = planted_bug.cross_check(*xy)
    assert not check.agree
    assert check.rows["active_set"].agrees is False
    assert check.rows["clarabel"].agrees


def test_an_objective_of_zero_needs_no_multipliers():
    """All the weight is on an empty column, so the row's multiplier is only noise."""
    X, model = np.array([[0.0, 1.0], [0.0, 2.0]]), cr.Model(constraints=cr.simplex(w), intercept=False)
    problem = bind(model, open_design(model, X, np.zeros(2), None))
    for point, optimal in (([1.0, 0.0], True), ([1 - 1e-9, 1e-9], False), ([0.0, 0.0], False)):
        solution = Solution.at(problem, np.array([point]))
        solution.rows[:] = -1e-22
        assert certify(problem, solution, 1e-8).optimal(1e-8)[0] == optimal


@pytest.mark.parametrize(
    ("dtype", "size", "strength", "drift"),
    [("f4", 2.0**30, 0.1, 5.0), ("f4", 2.0**20, 1e-3, 0.1), ("f8", 2.0**30, 1e-6, 4.0)],
)
def test_a_huge_copied_column_does_not_hide_a_penalty(dtype, size, strength, drift):
    """Weight that moves between the copies changes no fitted value, so the optimum pays no penalty."""
    r = np.random.default_rng(0)
    plain, y = r.normal(size=(200, 3)).astype(dtype), r.normal(size=200)
    coef = np.linalg.lstsq(plain - plain.mean(axis=0, dtype="f8"), y, rcond=None)[0]
    X = np.column_stack([plain[:, 0] * size, plain[:, 1:], plain[:, 0] * size])
    model = cr.Model(cr.squared() + strength * cr.l1(w[0] - w[1]))
    problem = bind(model, open_design(model, X, y, None))
    first = coef[1] + drift
    solution = Solution.at(problem, np.array([[first, *coef[1:], coef[0] / size - first, 0]]))
    solution.terms[0][:] = strength
    # The second column's own share of the force is balanced, so that only the copies are left with any.
    solution.points[0, 1:3] += np.linalg.inv(np.cov(plain.T, bias=True))[1:, 1] * strength
    solution.points[0, 3] += np.linalg.inv(np.cov(plain.T, bias=True))[0, 1] * strength / size
    found = certify(problem, solution, 1e-8)
    assert found.stationarity[0] <= 1e-4
    assert not found.optimal(1e-8)[0]
