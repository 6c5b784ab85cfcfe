"""Each kind of model with its peers, on any `Sample`.

An answer is (coefficients, intercept), with one row for each point of a path or target.
"""

import cvxpy as cp
import numpy as np
from sklearn import linear_model as sk
from sklearn.model_selection import KFold, LeaveOneOut

import cvxreg as cr
from benchmarks.foreign import in_numpy1, in_r
from benchmarks.race import ACCURACY, Job, Peer
from cvxreg import w
from cvxreg.problem.atoms.base import shared_facts

TOLERANCES = [10.0**-k for k in range(1, 15)]
LAM = cr.Param("lam")


def ours(call, s, *arguments, **keywords):
    def run(tol):
        fit = call(s.held, s.y, *arguments, sample_weight=s.weights, tol=tol, **keywords)
        return (
            (fit.coef * s.units, fit.intercept + fit.coef @ s.means)
            if s.penalised is not w
            else (fit.coef, fit.intercept)
        )

    return run


def first_time(call):
    """With nothing left of what CVXPY compiled for earlier calls."""

    def run(*arguments, **keywords):
        shared_facts.cache_clear()
        return call(*arguments, **keywords)

    return run


def fitted(estimator, s):
    estimator.fit(s.for_peers, s.y, **({} if s.weights is None else {"sample_weight": s.weights}))
    return np.float64(estimator.coef_), np.float64(estimator.intercept_)


def objective(s, penalty=lambda coef: 0, loss=lambda r: r**2 / 2, broken=lambda coef: 0):
    def evaluate(found):
        coef, intercept = np.atleast_2d(found[0]), np.atleast_1d(found[1])
        residual = s.y.T - (s.X @ coef.T).T - intercept[:, None]
        value = np.average(loss(residual), axis=1, weights=s.weights) + penalty(coef)
        return np.where(broken(coef) <= ACCURACY, value, np.inf)

    return evaluate


def l1(strength):
    return lambda coef: strength * np.abs(coef).sum(axis=1)


def off_simplex(coef):
    return np.maximum(np.abs(coef.sum(axis=1) - 1), -coef.min(axis=1))


def plain_cvxpy(s, extra, solver=None, intercept=True):
    """As a user would write it. `extra` gives the penalty and the constraints."""

    def run(_):
        v, b = cp.Variable(s.X.shape[1]), cp.Variable() if intercept else cp.Constant(0.0)
        penalty, constraints = extra(v)
        loss = cp.sum_squares(s.y - s.X @ v - b) / (2 * len(s.y))
        cp.Problem(cp.Minimize(loss + penalty), constraints).solve(solver=solver)
        return v.value, b.value

    return run


def least_squares(s):
    peers = [
        Peer("scikit-learn LinearRegression", lambda _: fitted(sk.LinearRegression(), s), target=5),
        Peer("scikit-learn Cholesky Ridge", lambda _: fitted(sk.Ridge(1e-9, solver="cholesky"), s), target=1.2),
    ]
    return Job(s.title("Least squares"), ours(cr.Model().fit, s), objective(s), peers)


def lasso(s, share, title="Lasso"):
    """At this share of the strength that makes every coefficient 0."""
    strength = share * np.abs(s.pull()).max()

    def scikit_learn(precompute):
        return lambda tol: fitted(sk.Lasso(strength, tol=tol, max_iter=10**5, precompute=precompute), s)

    def celer(tol):
        import celer

        return fitted(celer.Lasso(strength, tol=tol), s)

    def skglm(tol):
        import skglm

        return fitted(skglm.Lasso(strength, tol=tol), s)

    peers = [Peer("scikit-learn", scikit_learn(False), TOLERANCES)]
    if isinstance(s.X, np.ndarray) and len(s.y) > s.X.shape[1]:
        peers.append(Peer("scikit-learn, Gram", scikit_learn(True), TOLERANCES))
    if s.weights is None:
        peers += [Peer("celer", celer, TOLERANCES), Peer("skglm", skglm, TOLERANCES)]
    model = cr.Model(cr.squared() + strength * cr.l1(s.penalised))
    return Job(s.title(title), ours(model.fit, s), objective(s, l1(strength)), peers)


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


def simplex(s, against_cvxpy, against_daqp=None, fresh=False, title="Simplex"):
    """The arguments are the aims. With `fresh`, the model is declared anew in each call."""
    by_cvxpy = plain_cvxpy(s, lambda u: (0, [u >= 0, cp.sum(u) == 1]), intercept=False)
    peers = [Peer("plain CVXPY", by_cvxpy, target=against_cvxpy)]
    if against_daqp:
        peers.append(Peer("Gram + DAQP", gram_daqp(s.X, s.y[:, None]), target=against_daqp))

    def declared():
        return cr.Model(cr.squared(), cr.simplex(w), intercept=False)

    fit = (lambda *data, **keywords: declared().fit(*data, **keywords)) if fresh else declared().fit
    return Job(s.title(title) + ", declared anew" * fresh, ours(fit, s), objective(s, broken=off_simplex), peers)


def many_simplexes(s):
    model = cr.Model(cr.squared(), cr.simplex(w), intercept=False)
    title, peer = f"{s.title('Simplex')}, {s.y.shape[1]:,} targets", Peer("warm Gram + DAQP", gram_daqp(s.X, s.y))
    return Job(title, ours(model.fit_many, s), objective(s, broken=off_simplex), [peer])


def osqp_route(s):
    strength = 0.02 * np.abs(s.pull()).max()
    model = cr.Model(cr.squared() + strength * cr.l1(w), [w[:30] >= 0, w.sum() == 0])
    peer = plain_cvxpy(s, lambda u: (strength * cp.norm1(u), [u[:30] >= 0, cp.sum(u) == 0]), cp.OSQP)
    score = objective(s, l1(strength), broken=lambda c: np.maximum(np.abs(c.sum(axis=1)), -c[:, :30].min(axis=1)))
    run = ours(model.fit, s, engine="osqp")
    return Job(s.title("Constrained lasso by OSQP"), run, score, [Peer("plain CVXPY", peer, target=20)])


def lasso_path(s, depth=0.01):
    X, y, grid = s.X, s.y, np.abs(s.pull()).max() * np.geomspace(1, depth, 100)

    def scikit_learn(tol):
        coef = sk.lasso_path(X - X.mean(axis=0), y - y.mean(), alphas=grid, tol=tol, max_iter=10**5)[1].T
        return coef, y.mean() - coef @ X.mean(axis=0)

    def celer(tol):
        from celer import celer_path

        coef = celer_path(np.asfortranarray(X - X.mean(axis=0)), y - y.mean(), "lasso", alphas=grid, tol=tol)[1].T
        return coef, y.mean() - coef @ X.mean(axis=0)

    peers = [
        Peer("glmnet", lambda tol: in_r("glmnet", tol, s, grid), TOLERANCES[5:], 3),
        Peer("adelie", lambda tol: in_numpy1("adelie", tol, s, [1, *grid]), TOLERANCES[5:], 3),
    ]
    if s.weights is None:
        name, run = ("scikit-learn", scikit_learn) if len(y) > X.shape[1] else ("celer", celer)
        peers.append(Peer(name, run, TOLERANCES[3:], 3))
    model = cr.Model(cr.squared() + LAM * cr.l1(s.penalised))
    return Job(s.title("Lasso path"), ours(model.path, s, grid), objective(s, l1(grid)), peers)


def lasso_cv(s, target=10):
    grid = np.abs(s.pull()).max() * np.geomspace(1, 1e-3, 100)
    folds = KFold(10, shuffle=True, random_state=0)
    model = cr.Model(cr.squared() + LAM * cr.l1(w))

    def theirs(jobs):
        def run(tol):
            search = sk.LassoCV(alphas=grid, cv=folds, tol=tol, n_jobs=jobs, max_iter=10**5)
            return search.fit(s.for_peers, s.y, s.weights).mse_path_.mean(axis=1) / 2

        return run

    def scores(X, tol):
        return model.cv(X, s.y, grid, cv=folds, sample_weight=s.weights, tol=tol).mean

    # The folds' objectives are not exposed. Held-out scores err to first order, so they get 1e-4, either way.
    exact = scores(s.X, 1e-8)
    peers = [
        Peer("scikit-learn", theirs(None), TOLERANCES[2:8], target),
        Peer("scikit-learn, 2 jobs", theirs(2), TOLERANCES[2:8], target),
    ]
    title = s.title("10-fold lasso CV")
    return Job(title, lambda tol: scores(s.for_peers, tol), lambda mean: exact + np.abs(mean - exact) / 100, peers)


def ridge_leave_one_out(s):
    n, grid = len(s.y), np.geomspace(10, 1e-3, 30)
    model = cr.Model(cr.squared(reduction="sum") + LAM * cr.ridge(w))

    def theirs(_):
        return sk.RidgeCV(n * grid, store_cv_results=True).fit(s.for_peers, s.y).cv_results_.mean(axis=0) / 2

    def scores(tol):
        return model.cv(s.held, s.y, n * grid, cv=LeaveOneOut(), tol=tol).mean

    exact = scores(1e-8)
    peers = [Peer("scikit-learn", theirs)]
    return Job(s.title("Leave-one-out ridge CV"), scores, lambda mean: exact + np.abs(mean - exact), peers)


def group_path(s, size):
    def norms(rows):
        return size**0.5 * np.linalg.norm(rows.reshape(len(rows), -1, size), axis=2)

    grid = norms(s.pull()[None]).max() / size * np.geomspace(1, 0.01, 100)
    peers = [Peer("adelie", lambda tol: in_numpy1("adelie", tol, s, [size, *grid]), TOLERANCES[5:])]
    model = cr.Model(cr.squared() + LAM * cr.group_l2(s.penalised, by=np.arange(s.X.shape[1]) // size))
    score = objective(s, lambda coef: grid * norms(coef).sum(axis=1))
    return Job(s.title("Group lasso path"), ours(model.path, s, grid), score, peers)


def zero_sum_path(s):
    grid = np.ptp(s.pull()) / 2 * np.geomspace(0.99, 0.01, 100)

    def cvxpy(_):
        u, b, strength = cp.Variable(s.X.shape[1]), cp.Variable(), cp.Parameter(nonneg=True)
        loss = cp.sum_squares(s.y - s.X @ u - b) / (2 * len(s.y))
        problem = cp.Problem(cp.Minimize(loss + strength * cp.norm1(u)), [cp.sum(u) == 0])
        points = []
        for strength.value in grid:
            problem.solve(solver=cp.CLARABEL)
            points.append((u.value, b.value))
        return tuple(map(np.array, zip(*points)))

    peers = [
        Peer("c-lasso", lambda _: in_numpy1("classo", 0, s, [1, *grid]), target=10),
        Peer("plain CVXPY", cvxpy, target=100),
    ]
    model = cr.Model(cr.squared() + LAM * cr.l1(w), w.sum() == 0)
    score = objective(s, l1(grid), broken=lambda c: np.abs(c.sum(axis=1)))
    return Job(s.title("Zero-sum lasso path"), ours(model.path, s, grid), score, peers)


def quantile(s, level=0.7):
    def statsmodels(tol):
        from statsmodels.regression.quantile_regression import QuantReg

        params = QuantReg(s.y, np.column_stack([s.X, np.ones(len(s.y))])).fit(level, p_tol=tol).params
        return params[:-1], params[-1]

    peers = [Peer(f"quantreg {name}", lambda _, name=name: in_r(name, 0, s, [level])) for name in ("fn", "pfn")]
    peers.append(Peer("statsmodels", statsmodels, TOLERANCES[1:8]))
    score = objective(s, loss=lambda r: np.maximum(level * r, (level - 1) * r))
    return Job(s.title("Quantile"), ours(cr.Model(cr.quantile(level)).fit, s), score, peers)


def quantile_lasso(s, level=0.5):
    """At about the strength that keeps pure noise out."""
    strength = (2 * level * (1 - level) * np.log(s.X.shape[1]) / len(s.y)) ** 0.5

    def scikit_learn(solver):
        return lambda _: fitted(sk.QuantileRegressor(quantile=level, alpha=strength, solver=solver), s)

    peers = [Peer(f"scikit-learn, {solver}", scikit_learn(solver)) for solver in ("highs", "highs-ipm")]
    score = objective(s, l1(strength), lambda r: np.maximum(level * r, (level - 1) * r))
    return Job(s.title("Quantile + L1"), ours(cr.Model(cr.quantile(level) + strength * cr.l1(w)).fit, s), score, peers)


def custom_term(s, title, function, radius, lasso, again):
    """`auto` goes through CVXPY, and may take 1.5 times as long.

    With `radius`, the coefficients lie in that ball. `lasso` is the strength of an added l1 penalty. Unless it is
    fitted `again`, each call compiles all its terms.
    """
    penalty = 0.05 * cr.custom(function, w)
    penalty = penalty + lasso * cr.l1(w) if lasso else penalty
    model = cr.Model(cr.squared() + penalty, [cr.norm2(w) <= radius] if radius else [])

    def by_hand(u):
        return 0.05 * function(u) + (lasso * cp.norm1(u) if lasso else 0), [cp.norm2(u) <= radius] if radius else []

    score = objective(s, lambda coef: by_hand(cp.Constant(coef[0]))[0].value)
    peer = Peer("plain CVXPY", plain_cvxpy(s, by_hand, cp.CLARABEL), target=1 / 1.5)
    return Job(s.title(title), ours(model.fit if again else first_time(model.fit), s), score, [peer])


def huber_lasso(s):
    centred = s.y - np.median(s.y)
    delta = float(np.median(np.abs(centred))) / 2
    strength = 0.01 * np.abs(s.pull(np.clip(centred, -delta, delta))).max()
    model = cr.Model(cr.huber(delta) + strength * cr.l1(s.penalised))

    def skglm(tol):
        from skglm import GeneralizedLinearEstimator, datafits, penalties, solvers

        solver = solvers.AndersonCD(tol=tol, fit_intercept=True)
        return fitted(GeneralizedLinearEstimator(datafits.Huber(delta), penalties.L1(strength), solver), s)

    score = objective(s, l1(strength), lambda r: np.where(abs(r) < delta, r**2 / 2, delta * (abs(r) - delta / 2)))
    return Job(s.title("Huber + L1"), ours(model.fit, s), score, [Peer("skglm", skglm, TOLERANCES)])


def trend_filter(y, pull):
    """`pull` is the strength times the number of points."""
    n = len(y)
    model = cr.Model(cr.squared() + pull / n * cr.l1(w.diff(2)))

    def clarabel(tol):
        u = cp.Variable(n)
        problem = cp.Problem(cp.Minimize(cp.sum_squares(y - u) / 2 + pull * cp.norm1(cp.diff(u, 2))))
        problem.solve(solver=cp.CLARABEL, tol_gap_rel=tol, tol_gap_abs=tol, tol_feas=tol)
        return u.value

    def score(u):
        return np.mean((y - u) ** 2) / 2 + pull / n * np.abs(np.diff(u, 2)).sum()

    peers = [Peer("CVXPY + Clarabel", clarabel, TOLERANCES[3:])]
    return Job(f"Trend filter, {n:,} points", lambda tol: model.fit(None, y, tol=tol).coef, score, peers)


def smoother(y, smoothing=1600):
    """Hodrick and Prescott's filter."""
    model = cr.Model(cr.squared() + smoothing / len(y) * cr.ridge(w.diff(2)))

    def statsmodels(_):
        from statsmodels.tsa.filters.hp_filter import hpfilter

        return hpfilter(y, smoothing)[1]

    def score(u):
        return np.sum((y - u) ** 2) + smoothing * np.sum(np.diff(u, 2) ** 2)

    title = f"Hodrick-Prescott filter, {len(y):,} points"
    return Job(title, lambda tol: model.fit(None, y, tol=tol).coef, score, [Peer("statsmodels", statsmodels)])


def sgd_epoch(s):
    """Both make one shuffled pass at the same rate, so there is no objective to reach."""
    theirs = sk.SGDRegressor(penalty=None, learning_rate="constant", eta0=1e-4, max_iter=1, tol=None)

    def run(_):
        settings = {"sample_weight": s.weights, "epochs": 1, "learning_rate": 1e-4, "random_state": 0}
        return cr.reference.sgd(cr.Model(), s.held, s.y, **settings)

    return Job(s.title("One SGD epoch"), run, lambda _: 1.0, [Peer("scikit-learn", lambda _: fitted(theirs, s))])
