"""The races. An answer is (coefficients, intercept), with one row for each point of a path or target."""

import os
import subprocess
import sys
import tempfile

import cvxpy as cp
import numpy as np
from sklearn import linear_model as sk
from sklearn.model_selection import KFold

import cvxreg as cr
from benchmarks.foreign import in_numpy1, in_r
from benchmarks.race import ACCURACY, Job, Peer
from cvxreg import w

TOLERANCES = [10.0**-k for k in range(1, 13)]
JOBS = {}
LAM = cr.Param("lam")


def job(make):
    JOBS[make.__name__] = make
    return make


def answer(fit):
    return fit.coef, fit.intercept


def fitted(estimator, X, y):
    estimator.fit(X, y)
    return np.float64(estimator.coef_), np.float64(estimator.intercept_)


def objective(X, y, penalty=lambda coef: 0, loss=lambda r: r**2 / 2, broken=lambda coef: 0):
    def evaluate(found):
        coef, intercept = np.atleast_2d(found[0]), np.atleast_1d(found[1])
        value = loss(y.T - (X @ coef.T).T - intercept[:, None]).mean(axis=1) + penalty(coef)
        return np.where(broken(coef) <= ACCURACY, value, np.inf)

    return evaluate


def l1(strength):
    return lambda coef: strength * np.abs(coef).sum(axis=1)


def off_simplex(coef):
    return np.maximum(np.abs(coef.sum(axis=1) - 1), -coef.min(axis=1))


def largest_strength(X, y):
    return np.abs(X.T @ (y - y.mean())).max() / len(y)


def plain_cvxpy(X, y, extra, solver=None, intercept=True):
    """As a user would write it. `extra` gives the penalty and the constraints."""

    def run(_):
        v, b = cp.Variable(X.shape[1]), cp.Variable() if intercept else cp.Constant(0.0)
        penalty, constraints = extra(v)
        cp.Problem(cp.Minimize(cp.sum_squares(y - X @ v - b) / (2 * len(y)) + penalty), constraints).solve(
            solver=solver
        )
        return v.value, b.value

    return run


def lasso_peers(X, y, strength, precompute=False):
    def celer(tol):
        import celer

        return fitted(celer.Lasso(strength, tol=tol), X, y)

    def skglm(tol):
        import skglm

        return fitted(skglm.Lasso(strength, tol=tol), X, y)

    peers = [Peer("scikit-learn", lambda tol: fitted(sk.Lasso(strength, tol=tol, max_iter=10**5), X, y), TOLERANCES)]
    if precompute:
        peers.append(
            Peer(
                "scikit-learn, Gram", lambda tol: fitted(sk.Lasso(strength, tol=tol, precompute=True), X, y), TOLERANCES
            )
        )
    return [*peers, Peer("celer", celer, TOLERANCES), Peer("skglm", skglm, TOLERANCES)]


@job
def least_squares(v):
    X, y = v.regression(v.size(300_000), 150, 150)
    H = v.held(X)
    peers = [
        Peer("scikit-learn LinearRegression", lambda _: fitted(sk.LinearRegression(), H, y), target=5),
        Peer("scikit-learn Cholesky Ridge", lambda _: fitted(sk.Ridge(1e-9, solver="cholesky"), H, y), target=1.2),
    ]
    return Job(
        f"Least squares, {len(y):,} × 150", lambda tol: answer(cr.Model().fit(H, y, tol=tol)), objective(X, y), peers
    )


@job
def tall_lasso(v):
    X, y = v.regression(v.size(200_000), 200, 30)
    H, strength = v.held(X), 0.01 * largest_strength(X, y)
    model = cr.Model(cr.squared() + strength * cr.l1(w))
    return Job(
        f"Lasso, {len(y):,} × 200",
        lambda tol: answer(model.fit(H, y, tol=tol)),
        objective(X, y, l1(strength)),
        lasso_peers(H, y, strength, True),
    )


def gram_daqp(X, Y):
    """One factorisation, then a warm solve for each target."""

    def run(_):
        import daqp

        p, slopes = X.shape[1], -(Y.T @ X)
        sense = np.append(np.zeros(p), 5).astype(np.intc)
        solver = daqp.Model()
        solver.setup(
            X.T @ X, slopes[0], np.ones((1, p)), np.append(np.full(p, 1e30), 1.0), np.append(np.zeros(p), 1.0), sense
        )
        coef = np.empty_like(slopes)
        for k, slope in enumerate(slopes):
            if k:
                solver.update(f=slope)
            coef[k] = solver.solve()[0]
        return coef, np.zeros(len(coef))

    return run


def simplex_job(v, n, p, used, cvxpy_target):
    X, Y = v.mixtures(n, p, used)
    H, y = v.held(X), Y[:, 0]
    peer = Peer(
        "plain CVXPY", plain_cvxpy(X, y, lambda u: (0, [u >= 0, cp.sum(u) == 1]), intercept=False), target=cvxpy_target
    )

    def ours(tol):
        return answer(cr.Model(cr.squared(), cr.simplex(w), intercept=False).fit(H, y, tol=tol))

    return Job(f"Simplex, {n:,} × {p}", ours, objective(X, y, broken=off_simplex), [peer]), X, Y


@job
def simplex(v):
    race, X, Y = simplex_job(v, v.size(2500), v.size(500), 20, 100)
    race.peers.append(Peer("Gram + DAQP", gram_daqp(X, Y)))
    return race


@job
def osqp_route(v):
    X, y = v.regression(v.size(10_000), 100, 20)
    H, strength = v.held(X), 0.02 * largest_strength(X, y)
    model = cr.Model(cr.squared() + strength * cr.l1(w), [w[:30] >= 0, w.sum() == 0])
    peer = plain_cvxpy(X, y, lambda u: (strength * cp.norm1(u), [u[:30] >= 0, cp.sum(u) == 0]), cp.OSQP)
    score = objective(X, y, l1(strength), broken=lambda c: np.maximum(np.abs(c.sum(axis=1)), -c[:, :30].min(axis=1)))
    return Job(
        f"Constrained lasso by OSQP, {len(y):,} × 100",
        lambda tol: answer(model.fit(H, y, engine="osqp", tol=tol)),
        score,
        [Peer("plain CVXPY", peer, target=20)],
    )


def path_job(title, X, H, y, model, grid, penalty, peers, **rest):
    return Job(
        f"{title}, {X.shape[0]:,} × {X.shape[1]:,}",
        lambda tol: answer(model.path(H, y, grid, tol=tol)),
        objective(X, y, penalty, **rest),
        peers,
    )


@job
def lasso_path(v):
    X, y = v.regression(v.size(500), v.size(20_000), 30)
    grid = largest_strength(X, y) * np.geomspace(1, 0.01, 100)

    def celer(tol):
        from celer import celer_path

        coef = celer_path(np.asfortranarray(X - X.mean(axis=0)), y - y.mean(), "lasso", alphas=grid, tol=tol)[1].T
        return coef, y.mean() - coef @ X.mean(axis=0)

    peers = [
        Peer("glmnet", lambda tol: in_r("glmnet", tol, X, y, grid), TOLERANCES[5:], 3),
        Peer("adelie", lambda tol: in_numpy1("adelie", tol, X, y, [1, *grid]), TOLERANCES[5:], 3),
        Peer("celer", celer, TOLERANCES[3:], 3),
    ]
    return path_job("Lasso path", X, v.held(X), y, cr.Model(cr.squared() + LAM * cr.l1(w)), grid, l1(grid), peers)


@job
def sparse_lasso(v):
    X, y = v.words(v.size(30_000), v.size(50_000), v.size(2_000_000))
    strength = 0.003 * largest_strength(X, y)
    model = cr.Model(cr.squared() + strength * cr.l1(w))
    title = f"Sparse lasso, {X.shape[0]:,} × {X.shape[1]:,}"
    return Job(
        title, lambda tol: answer(model.fit(X, y, tol=tol)), objective(X, y, l1(strength)), lasso_peers(X, y, strength)
    )


@job
def lasso_cv(v):
    X, y = v.regression(v.size(100_000), 200, 30)
    H = v.held(X)
    grid = largest_strength(X, y) * np.geomspace(1, 1e-3, 100)
    folds = KFold(10, shuffle=True, random_state=0)
    model = cr.Model(cr.squared() + LAM * cr.l1(w))

    def theirs(jobs):
        return lambda tol: sk.LassoCV(alphas=grid, cv=folds, tol=tol, n_jobs=jobs).fit(H, y).mse_path_.mean(axis=1) / 2

    # The folds' objectives are not exposed. Held-out scores err to first order, so they get 1e-4, either way.
    exact = model.cv(X, y, grid, cv=folds).mean
    peers = [
        Peer("scikit-learn", theirs(None), TOLERANCES[2:], 10),
        Peer("scikit-learn, 2 jobs", theirs(2), TOLERANCES[2:], 10),
    ]
    return Job(
        f"10-fold lasso CV, {len(y):,} × 200",
        lambda tol: model.cv(H, y, grid, cv=folds, tol=tol).mean,
        lambda mean: exact + np.abs(mean - exact) / 100,
        peers,
    )


@job
def group_path(v):
    X, y = v.regression(v.size(500), 5 * v.size(1000), 30)
    groups = np.arange(X.shape[1]) // 5

    def norms(rows):
        return 5**0.5 * np.linalg.norm(rows.reshape(len(rows), -1, 5), axis=2)

    grid = norms((X.T @ (y - y.mean()))[None] / len(y)).max() / 5 * np.geomspace(1, 0.01, 100)
    peers = [Peer("adelie", lambda tol: in_numpy1("adelie", tol, X, y, [5, *grid]), TOLERANCES[5:])]
    model = cr.Model(cr.squared() + LAM * cr.group_l2(w, by=groups))
    return path_job(
        "Group lasso path", X, v.held(X), y, model, grid, lambda coef: grid * norms(coef).sum(axis=1), peers
    )


@job
def zero_sum_path(v):
    X, y = v.regression(v.size(200), v.size(1000), 10)
    grid = np.ptp(X.T @ (y - y.mean())) / (2 * len(y)) * np.geomspace(0.99, 0.01, 100)

    def cvxpy(_):
        u, b, strength = cp.Variable(X.shape[1]), cp.Variable(), cp.Parameter(nonneg=True)
        problem = cp.Problem(
            cp.Minimize(cp.sum_squares(y - X @ u - b) / (2 * len(y)) + strength * cp.norm1(u)), [cp.sum(u) == 0]
        )
        points = []
        for strength.value in grid:
            problem.solve(solver=cp.CLARABEL)
            points.append((u.value, b.value))
        return tuple(map(np.array, zip(*points)))

    peers = [
        Peer("c-lasso", lambda _: in_numpy1("classo", 0, X, y, [1, *grid]), target=10),
        Peer("plain CVXPY", cvxpy, target=100),
    ]
    model = cr.Model(cr.squared() + LAM * cr.l1(w), w.sum() == 0)
    return path_job(
        "Zero-sum lasso path", X, v.held(X), y, model, grid, l1(grid), peers, broken=lambda c: np.abs(c.sum(axis=1))
    )


@job
def small_simplex(v):
    return simplex_job(v, 20, 40, 5, 5)[0]


@job
def many_simplexes(v):
    X, Y = v.mixtures(500, 20, 6, v.size(20_000))
    H, model = v.held(X), cr.Model(cr.squared(), cr.simplex(w), intercept=False)
    title = f"Simplex, 500 × 20, {Y.shape[1]:,} targets"
    return Job(
        title,
        lambda tol: answer(model.fit_many(H, Y, tol=tol)),
        objective(X, Y, broken=off_simplex),
        [Peer("warm Gram + DAQP", gram_daqp(X, Y))],
    )


@job
def quantile(v):
    X, y = v.regression(v.size(50_000), 30, 30, noise=3)
    H, model = v.held(X), cr.Model(cr.quantile(0.7))

    def statsmodels(tol):
        from statsmodels.regression.quantile_regression import QuantReg

        params = QuantReg(y, np.column_stack([X, np.ones(len(y))])).fit(0.7, p_tol=tol).params
        return params[:-1], params[-1]

    peers = [
        Peer(f"quantreg {method}", lambda _, method=method: in_r(method, 0, X, y, [0.7])) for method in ("fn", "pfn")
    ]
    score = objective(X, y, loss=lambda r: np.maximum(0.7 * r, -0.3 * r))
    return Job(
        f"Quantile, {len(y):,} × 30",
        lambda tol: answer(model.fit(H, y, tol=tol)),
        score,
        [*peers, Peer("statsmodels", statsmodels, TOLERANCES[1:8])],
    )


@job
def huber_lasso(v):
    X, y = v.regression(v.size(100_000), 50, 15, noise=2)
    H, delta = v.held(X), float(np.median(np.abs(y - np.median(y)))) / 2
    strength = 0.01 * largest_strength(X, np.clip(y - np.median(y), -delta, delta))
    model = cr.Model(cr.huber(delta) + strength * cr.l1(w))

    def skglm(tol):
        from skglm import GeneralizedLinearEstimator, datafits, penalties, solvers

        solver = solvers.AndersonCD(tol=tol, fit_intercept=True)
        return fitted(GeneralizedLinearEstimator(datafits.Huber(delta), penalties.L1(strength), solver), H, y)

    score = objective(X, y, l1(strength), lambda r: np.where(abs(r) < delta, r**2 / 2, delta * (abs(r) - delta / 2)))
    return Job(
        f"Huber + L1, {len(y):,} × 50",
        lambda tol: answer(model.fit(H, y, tol=tol)),
        score,
        [Peer("skglm", skglm, TOLERANCES)],
    )


@job
def trend_filter(v):
    r, n = np.random.default_rng(v.seed), v.size(30_000)
    y = np.interp(np.arange(n), np.linspace(0, n, 30), 3 * r.standard_normal(30)) + r.standard_normal(n)
    strength = 1000 / n
    model = cr.Model(cr.squared() + strength * cr.l1(w.diff(2)))

    def clarabel(tol):
        u = cp.Variable(n)
        problem = cp.Problem(cp.Minimize(cp.sum_squares(y - u) / 2 + n * strength * cp.norm1(cp.diff(u, 2))))
        problem.solve(solver=cp.CLARABEL, tol_gap_rel=tol, tol_gap_abs=tol, tol_feas=tol)
        return u.value

    def score(u):
        return np.mean((y - u) ** 2) / 2 + strength * np.abs(np.diff(u, 2)).sum()

    return Job(
        f"Trend filter, {n:,} points",
        lambda tol: model.fit(None, y, tol=tol).coef,
        score,
        [Peer("CVXPY + Clarabel", clarabel, TOLERANCES[3:])],
    )


@job
def sgd_epoch(v):
    """Both make one shuffled pass at the same rate, so there is no objective to reach."""
    X, y = v.regression(v.size(1_000_000), 50, 50)
    H = v.held(X)
    theirs = sk.SGDRegressor(penalty=None, learning_rate="constant", eta0=1e-4, max_iter=1, tol=None)

    def ours(_):
        return cr.reference.sgd(cr.Model(), H, y, epochs=1, learning_rate=1e-4, random_state=0)

    return Job(
        f"One SGD epoch, {len(y):,} × 50", ours, lambda _: 1.0, [Peer("scikit-learn", lambda _: theirs.fit(H, y))]
    )


def start_up(title, target, fresh):
    data = "import numpy as np; X = np.random.default_rng(0).normal(size=(100, 10)); y = X[:, 0] + X[:, 1] ** 2; "

    def run(code, **environment):
        subprocess.run([sys.executable, "-c", data + code], check=True, env=os.environ | environment)

    def ours(tol):
        with tempfile.TemporaryDirectory() as empty:
            code = f"import cvxreg as cr; cr.Model(cr.squared() + 0.1 * cr.l1(cr.w)).fit(X, y, tol={tol})"
            run(code, **({"NUMBA_CACHE_DIR": empty} if fresh else {}))

    peer = Peer(
        "scikit-learn", lambda _: run("from sklearn.linear_model import Lasso; Lasso(0.1).fit(X, y)"), target=target
    )
    return Job(title, ours, lambda _: 1.0, [peer])


@job
def new_process(v):
    return start_up("New process: import and a small lasso", 1, fresh=False)


@job
def first_ever(v):
    return start_up("The same, the first time ever", 1 / 8, fresh=True)
