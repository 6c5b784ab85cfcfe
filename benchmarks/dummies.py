"""Fixed effects: eight controls beside full sets of sparse dummies."""

import cvxpy as cp
import numpy as np
from sklearn import linear_model as sk

import cvxreg as cr
from benchmarks.contests import TOLERANCES, fitted, objective, ours, plain_cvxpy
from benchmarks.race import Job, Peer
from cvxreg import w

CONTROLS = 8


def least_squares(s):
    peer = Peer("scikit-learn LinearRegression", lambda tol: fitted(sk.LinearRegression(tol=tol), s), TOLERANCES[1:])
    return Job(s.title("Least squares"), ours(cr.Model().fit, s), objective(s), [peer])


def lasso_on_controls(s, strength=0.3):
    def skglm(tol):
        from skglm import WeightedLasso

        return fitted(WeightedLasso(strength, 1.0 * (np.arange(s.X.shape[1]) < CONTROLS), tol=tol), s)

    model = cr.Model(cr.squared() + strength * cr.l1(w[:CONTROLS]))
    score = objective(s, lambda coef: strength * np.abs(coef[:, :CONTROLS]).sum(axis=1))
    return Job(s.title("Lasso on the controls"), ours(model.fit, s), score, [Peer("skglm", skglm, TOLERANCES[1:])])


def zero_sum(s):
    peer = Peer("plain CVXPY", plain_cvxpy(s, lambda u: (0, [cp.sum(u[CONTROLS:]) == 0]), cp.CLARABEL))
    score = objective(s, broken=lambda coef: np.abs(coef[:, CONTROLS:].sum(axis=1)))
    return Job(
        s.title("Effects that sum to 0"), ours(cr.Model(constraints=w[CONTROLS:].sum() == 0).fit, s), score, [peer]
    )


def median(s):
    def by_cvxpy(_):
        u, b = cp.Variable(s.X.shape[1]), cp.Variable()
        cp.Problem(cp.Minimize(cp.norm1(s.y - s.X @ u - b))).solve(solver=cp.CLARABEL)
        return u.value, b.value

    run, score = ours(cr.Model(cr.quantile(0.5)).fit, s), objective(s, loss=lambda r: np.abs(r) / 2)
    return Job(s.title("Median"), run, score, [Peer("plain CVXPY", by_cvxpy)])


def on_panel(contest, n, *levels):
    return lambda v: contest(v.panel(v.size(n), [v.size(count) for count in levels], CONTROLS))


JOBS = {
    "two_ways": on_panel(least_squares, 50_000, 2000, 30),
    "three_ways": on_panel(least_squares, 100_000, 5000, 500, 20),
    "many_levels": on_panel(least_squares, 200_000, 20_000, 1000),
    "lasso": on_panel(lasso_on_controls, 100_000, 5000, 500, 20),
    "zero_sum": on_panel(zero_sum, 50_000, 2000, 30),
    "median": on_panel(median, 50_000, 2000, 30),
}
