"""Paths and cross-validation."""

import cvxpy as cp
import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.linear_model import Lasso, LassoCV
from sklearn.model_selection import GroupKFold, KFold, TimeSeriesSplit, cross_val_score

import cvxreg as cr
from cvxreg import w

lam, t = cr.Param("lam"), cr.Param("t")
LASSO = cr.Model(cr.squared() + lam * cr.l1(w))
GROUPS = [0, 0, 1, 1, 2, 2]
pytestmark = pytest.mark.filterwarnings("ignore:The best")


def test_the_top_of_the_grid_by_formula(xy):
    X, y = xy
    pull = X.T @ (y - y.mean()) / 100
    grid = LASSO.path(X, y).params["lam"]
    assert (len(grid), grid[0]) == (100, pytest.approx(np.abs(pull).max(), rel=1e-11))
    assert cr.Model(LASSO.objective, w.sum() == 0).path(X, y).params["lam"][0] == pytest.approx(
        np.ptp(pull) / 2, rel=1e-8
    )
    assert cr.Model(LASSO.objective, w <= 0).path(X, y).params["lam"][0] == pytest.approx(-pull.min(), rel=1e-11)


@pytest.mark.parametrize("loss", [cr.squared(), cr.huber(1), cr.quantile(0.3)], ids=str)
@pytest.mark.parametrize(
    ("penalty", "constraints"),
    [
        (cr.l1(w.drop([0]).standardized()), ()),
        (0.3 * cr.l1(w) + 0.7 * cr.ridge(w), w >= 0),
        (cr.l1(w), w[2] >= 0.5),
        (cr.l1(w), w.sum() == 1),
        (cr.l1(w.diff()), ()),
        (cr.l1(np.arange(6, 0, -1) * w), cr.simplex(w)),
        (cr.group_l2(w, by=GROUPS), ()),
        (cr.group_l2(w, by=GROUPS) + cr.l1(w), ()),
        (cr.linf(w), ()),
    ],
    ids=range(9),
)
def test_the_grid_starts_where_the_solution_stops_changing(xy, loss, penalty, constraints):
    model, weights = cr.Model(loss + lam * penalty, constraints), np.arange(100) % 3 + np.linspace(0, 0.1, 100)
    path = model.path(*xy, sample_weight=weights)
    top = path.params["lam"][0]
    beyond, below = model.path(*xy, [50 * top, 0.999 * top], sample_weight=weights).coef
    assert_allclose(path.coef[0], beyond, atol=1e-8)
    assert np.abs(below - beyond).max() > 1e-6
    assert path.optimal.all()


@pytest.mark.parametrize("penalty", [cr.ridge(w), cr.custom(cp.sum_squares, w), cr.custom(cp.norm1, w)], ids=str)
def test_a_grid_without_a_last_change_spans_the_useful_range(xy, penalty):
    path, free = cr.Model(cr.squared() + lam * penalty).path(*xy), cr.Model().fit(*xy).coef
    assert np.abs(path.coef[0]).max() < 0.01 * np.abs(free).max()
    assert_allclose(path.coef[-1], free, atol=0.02)


def test_bounds_can_be_swept(xy):
    free = cr.Model().fit(*xy).coef
    path = cr.Model(constraints=cr.l1(w) <= t).path(*xy)
    assert_allclose(np.abs(path.coef).sum(axis=1), path.params["t"])
    assert_allclose(path.coef[0], free)
    capped = cr.Model(constraints=[w <= t, w.sum() == 3]).path(*xy)
    assert 2 * capped.params["t"][-1] - capped.params["t"][-2] == pytest.approx(0.5, rel=1e-4)


def test_several_params_in_the_grids_order(xy):
    model = cr.Model(LASSO.objective, w.between(-t, t))
    path = model.path(*xy, {"t": [1, 2.5], "lam": [0.01, 1, 0.1]})
    assert list(zip(path.params["t"], path.params["lam"])) == [(a, b) for a in (1, 2.5) for b in (0.01, 1, 0.1)]
    for fit in path:
        assert_allclose(fit.coef, fit.model.fit(*xy, engine="clarabel").coef, atol=1e-10)
    assert path[-1].model == model.bind(t=2.5, lam=0.1)
    assert len(model.path(*xy, {"t": [1, 2], "lam": None})) == 200


def test_a_constant_penalty_is_said_to_be_so(xy):
    model = cr.Model(LASSO.objective, cr.simplex(w))
    with pytest.raises(cr.ModelError, match="constant"):
        model.path(*xy)
    with pytest.warns(UserWarning, match="constant"):
        model.path(*xy, [1, 0.1])


def test_a_path_finishes_before_it_reports_failures(xy):
    with pytest.raises(cr.NotCertifiedError, match=r"1 of 3 fits.*cannot hold in 1") as caught:
        cr.Model(constraints=[cr.simplex(w), w <= t]).path(*xy, [0.5, 0.1, 0.3])
    assert list(caught.value.fit.optimal) == [True, False, True]
    assert caught.value.fit[1].certificate.status == "violated"


@pytest.mark.parametrize("rows", [100, 3000])  # the second goes through summaries of the folds
@pytest.mark.parametrize("weighted", [False, True])
def test_fold_scores_equal_scikit_learns(rows, weighted):
    r = np.random.default_rng(0)
    X = r.normal(size=(rows, 12)) + r.normal(size=(rows, 1)) + 5
    y, weights = X[:, :3].sum(axis=1) + 3 * r.normal(size=rows), r.random(rows) + 0.1 if weighted else None
    grid, folds = np.geomspace(2, 0.005, 20), KFold(4, shuffle=True, random_state=1)
    peer = LassoCV(alphas=grid, cv=folds, tol=1e-13, max_iter=10**5).fit(X, y, sample_weight=weights)
    result = LASSO.cv(X, y, grid, cv=folds, sample_weight=weights)
    assert_allclose(2 * result.scores, peer.mse_path_, rtol=1e-8)
    assert result.params == {"lam": peer.alpha_}
    assert_allclose(result.best.coef, peer.coef_, atol=1e-8)
    assert not result.best.certificate.notes


def test_scorers_splitters_and_groups(xy):
    groups, grid = np.arange(100) // 10, [0.5, 0.05]
    for folds, keywords in ((TimeSeriesSplit(3), {}), (GroupKFold(5), {"groups": groups})):
        expected = [
            -cross_val_score(Lasso(a, tol=1e-13), *xy, cv=folds, scoring="neg_mean_absolute_error", **keywords)
            for a in grid
        ]
        assert_allclose(
            LASSO.cv(*xy, grid, cv=folds, scoring="neg_mean_absolute_error", **keywords).scores, expected, rtol=1e-8
        )
    seen = []
    LASSO.cv(
        np.column_stack([xy[0], groups]),
        xy[1],
        [0.1],
        groups=groups,
        scoring=lambda _, X, y: seen.append(X[:, -1]) or 0.0,
    )
    assert all(set(np.unique(fold, return_counts=True)[1]) == {10} for fold in seen)


def test_standardisation_comes_from_the_training_fold_alone(xy):
    X, y = xy
    X[:20, 0] *= 30
    train, test = np.arange(20, 100), np.arange(20)
    sd = X[train].std(axis=0)
    peer = Lasso(0.5, tol=1e-13).fit(X[train] / sd, y[train])
    result = cr.Model(cr.squared() + lam * cr.l1(w.standardized())).cv(X, y, [0.5], cv=[(train, test)])
    assert result.scores[0, 0] == pytest.approx(np.mean((y[test] - peer.predict(X[test] / sd)) ** 2) / 2)


@pytest.mark.parametrize(("model", "simplest"), [(LASSO, np.max), (cr.Model(constraints=cr.l1(w) <= lam), np.min)])
def test_the_one_standard_error_rule(xy, model, simplest):
    result = model.cv(*xy, rule="1se")
    mean, best = result.scores.mean(axis=1), result.scores.mean(axis=1).argmin()
    close = mean <= mean[best] + result.scores[best].std(ddof=1) / 5**0.5
    assert result.params["lam"] == simplest(result.path.params["lam"][close])


def test_a_best_value_at_the_edge_is_warned_of(xy):
    with pytest.warns(UserWarning, match="edge of the grid, its smallest"):
        LASSO.cv(*xy, [3, 2, 1])


def test_a_series_is_held_out_by_weight():
    r = np.random.default_rng(0)
    truth = np.abs(np.linspace(-3, 3, 300))
    y, model = truth + 0.4 * r.normal(size=300), cr.Model(cr.squared() + lam * cr.l1(w.diff(2)))
    result = model.cv(None, y)
    assert np.abs(result.best.coef - truth).mean() < 0.1
    train, test = next(KFold(5, shuffle=True, random_state=0).split(y))
    fitted = result.best.model.fit(None, y, sample_weight=np.isin(np.arange(300), train)).coef
    assert result.scores[result.index, 0] == pytest.approx(np.mean((y - fitted)[test] ** 2) / 2, rel=1e-3)


@pytest.mark.parametrize(
    ("call", "says"),
    [
        (lambda X, y: cr.Model().path(X, y), "no Param"),
        (lambda X, y: LASSO.path(X, y, [1, -1]), "negative"),
        (lambda X, y: LASSO.path(X, y, 0.1), "list of values"),
        (lambda X, y: LASSO.path(X, y, {"lamda": [1]}), "Did you mean 'lam'"),
        (lambda X, y: LASSO.cv(X, y, rule="best"), "'min' or '1se'"),
        (lambda X, y: LASSO.cv(X, y, cv=1), "from 2 up"),
        (lambda X, y: LASSO.cv(X, y, cv=101), "cannot be split"),
        (lambda X, y: LASSO.cv(X, y, scoring="mae"), "scorer"),
        (lambda X, y: LASSO.path(X, y, engine="osqb"), "Did you mean 'osqp'"),
    ],
)
def test_mistakes(xy, call, says):
    with pytest.raises(cr.CvxregError, match=says):
        call(*xy)


def test_a_strength_of_zero_on_a_path_has_the_least_norm(xy):
    X, y = xy[0][:5], xy[1][:5]
    assert_allclose(LASSO.path(X, y, [1, 0, 0.1]).coef[1], np.linalg.pinv(X - X.mean(axis=0), 1e-10) @ (y - y.mean()))


def test_the_ridge_grid_reaches_the_soft_directions_of_uncentred_data(xy):
    X, y = xy[0] + 1e4, xy[1] + 2.5e4
    path = cr.Model(cr.squared() + lam * cr.ridge(w), intercept=False).path(X, y)
    assert_allclose(path.coef[-1], np.linalg.lstsq(X, y, rcond=None)[0], atol=0.02)


def test_a_budget_grid_on_wide_data_starts_at_the_least_interpolating_norm():
    r = np.random.default_rng(0)
    X, y, v = r.normal(size=(15, 40)), r.normal(size=15), cp.Variable(40)
    least = cp.Problem(cp.Minimize(cp.norm1(v)), [X @ v == y]).solve(solver=cp.CLARABEL)
    path = cr.Model(constraints=cr.l1(w) <= t, intercept=False).path(X, y)
    assert path.params["t"][0] == pytest.approx(least, rel=1e-4)


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("oddity", [None, "constant in a fold", "outlier", "constant"])
def test_folds_that_share_their_gram_matrices(oddity, intercept):
    """An outlier moves the whole's mean so far that a fold without it cannot be recentred."""
    r = np.random.default_rng(3)
    X, weights = 5 + r.normal(size=(600, 150)), r.integers(0, 4, 600) + 1.0 * (np.arange(600) == 7)
    y = X[:, :10] @ r.normal(size=10) + r.normal(size=600)
    spike = np.arange(600) == 7
    X[:, 0] = {None: X[:, 0], "constant in a fold": spike, "outlier": X[:, 0] + 1e9 * spike, "constant": 2.0}[oddity]
    model, folds = cr.Model(cr.squared() + lam * cr.ridge(w), intercept=intercept), KFold(4)
    scores = model.cv(X, y, [0.01], cv=folds, sample_weight=weights).scores[0]
    for score, (train, test) in zip(scores, folds.split(X)):
        A, roots = np.column_stack([X, np.full(600, float(intercept))]), np.sqrt(weights[train] / weights[train].sum())
        rows = np.vstack([A[train] * roots[:, None], 0.1 * np.eye(150, 151)])
        sizes = np.linalg.norm(rows, axis=0) + 1e-300
        coef = np.linalg.lstsq(rows / sizes, np.append(y[train] * roots, np.zeros(150)))[0] / sizes
        assert score == pytest.approx(np.average((y - A @ coef)[test] ** 2, weights=weights[test]) / 2, rel=1e-8)


@pytest.mark.parametrize("offset", [1e7, 1e8, 1e9])
def test_an_offset_on_dependent_columns_moves_no_score(offset):
    r, grid, folds = np.random.default_rng(0), np.geomspace(0.1, 1e-3, 8), KFold(5)
    X = r.normal(size=(1500, 100))
    y = X[:, :8].sum(axis=1) + r.normal(size=1500)
    X[:, :5] = np.eye(5)[r.integers(5, size=1500)]
    model = cr.Model(cr.squared() + lam * cr.l1(w[5:]))
    expected = [
        np.mean((y[test] - model.path(X[train], y[train], grid).predict(X[test]).T) ** 2, axis=1) / 2
        for train, test in folds.split(X)
    ]
    X[:, :5] += offset
    assert_allclose(model.cv(X, y, grid, cv=folds).scores.T, expected, rtol=1e-6)


def test_a_short_sparse_path_forms_no_gram_matrix_of_all_columns(monkeypatch):
    r = np.random.default_rng(0)
    X = r.normal(size=(1400, 800))
    monkeypatch.setattr("cvxreg.data.dense.Dense.gram_share", None)
    assert LASSO.cv(X, X[:, :5].sum(axis=1) + r.normal(size=1400), [1, 0.5, 0.2]).params == {"lam": 0.2}


@pytest.mark.parametrize("unit", [1, 1e78, 1e-78])
@pytest.mark.parametrize("shape", [(40, 1), (40, 2), (200, 70), (30, 90), (2, 5)], ids=str)
def test_a_ridge_path_by_the_singular_values(shape, unit):
    r, grid = np.random.default_rng(0), np.geomspace(10, 1e-3, 12)
    X, y = r.normal(size=shape), r.normal(size=shape[0])
    path = cr.Model(cr.squared() + lam * cr.ridge(w)).path(unit * X, y, unit**2 * grid, engine="lapack")
    left, values, right = np.linalg.svd(X - X.mean(axis=0), full_matrices=False)
    assert_allclose(unit * path.coef, values / (values**2 + len(y) * grid[:, None]) * (y @ left) @ right, atol=1e-11)
