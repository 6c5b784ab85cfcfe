"""The jobs on simulated data. Each takes a `Variant`, of which it uses what its peers can."""

import os
import subprocess
import sys
import tempfile
from dataclasses import replace
from functools import partial

import cvxpy as cp
import numpy as np

from benchmarks import contests, dummies
from benchmarks.race import Job, Peer


def series(v):
    r, n = np.random.default_rng(v.seed), v.size(30_000)
    return np.interp(np.arange(n), np.linspace(0, n, 30), 3 * r.standard_normal(30)) + r.standard_normal(n)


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


JOBS = {
    "least_squares": lambda v: contests.least_squares(v.regression(v.size(300_000), 150, 150)),
    "tall_lasso": lambda v: contests.lasso(v.regression(v.size(200_000), 200, 30), 0.01),
    "simplex": lambda v: contests.simplex(v.mixtures(v.size(2500), v.size(500), 20), 100, 2),
    "dense_simplex": lambda v: contests.simplex(
        v.mixtures(v.size(2500), v.size(500), v.size(500), noise=0.03), 100, 2, title="Simplex with a dense answer"
    ),
    "osqp_route": lambda v: contests.osqp_route(v.plain.regression(v.size(10_000), 100, 20)),
    "lasso_path": lambda v: contests.lasso_path(v.regression(v.size(500), v.size(20_000), 30)),
    "tall_path": lambda v: contests.lasso_path(v.regression(v.size(2000), v.size(800), 20), 0.001),
    "sparse_lasso": lambda v: contests.lasso(
        v.words(v.size(30_000), v.size(50_000), v.size(2_000_000)), 0.003, "Sparse lasso"
    ),
    "dense_lasso": lambda v: contests.lasso(
        v.regression(v.size(5000), v.size(1000), v.size(1000)), 0.003, "Lasso with a dense answer"
    ),
    "mid_lasso": lambda v: contests.lasso(v.regression(v.size(5000), 200, 20), 0.03),
    "factor_lasso": lambda v: contests.lasso(
        replace(v, common=2).regression(v.size(2000), v.size(800), 20), 0.003, "Lasso with a common factor"
    ),
    "lasso_cv": lambda v: contests.lasso_cv(v.regression(v.size(100_000), 200, 30)),
    "wider_cv": lambda v: contests.lasso_cv(v.regression(v.size(5000), v.size(500), 30), target=2),
    "ridge_cv": lambda v: contests.ridge_leave_one_out(v.plain.regression(v.size(10_000), 100, 100)),
    "wide_ridge_cv": lambda v: contests.ridge_leave_one_out(v.plain.regression(v.size(400), v.size(4000), 100)),
    "group_path": lambda v: contests.group_path(v.regression(v.size(500), 5 * v.size(1000), 30), 5),
    "zero_sum_path": lambda v: contests.zero_sum_path(v.plain.regression(v.size(200), v.size(1000), 10)),
    "small_simplex": lambda v: contests.simplex(v.mixtures(20, 40, 5), 5),
    "fresh_simplex": lambda v: contests.simplex(v.mixtures(20, 40, 5), 5, fresh=True),
    "many_simplexes": lambda v: contests.many_simplexes(v.mixtures(500, 20, 6, v.size(20_000))),
    "quantile": lambda v: contests.quantile(v.plain.regression(v.size(50_000), 30, 30, noise=3)),
    "wide_quantile": lambda v: contests.quantile(v.plain.regression(v.size(5000), 200, 30, noise=3)),
    "quantile_lasso": lambda v: contests.quantile_lasso(v.plain.regression(v.size(1000), v.size(1000), 20, noise=3)),
    "huber_lasso": lambda v: contests.huber_lasso(v.plain.regression(v.size(100_000), 50, 15, noise=2)),
    "trend_filter": lambda v: contests.trend_filter(series(v), 1000),
    "smoother": lambda v: contests.smoother(series(v)),
    "sgd_epoch": lambda v: contests.sgd_epoch(v.regression(v.size(1_000_000), 50, 50)),
    "new_process": lambda v: start_up("New process: import and a small lasso", 1, fresh=False),
    "first_ever": lambda v: start_up("The same, the first time ever", 1 / 8, fresh=True),
}


def single_lasso(n, p, share, v):
    return contests.lasso(v.regression(v.size(n), v.size(p), 20), share, f"Lasso at {share:.0%}")


def custom_term(title, function, radius, lasso, n, p, is_sparse, again, v):
    n, p = v.size(n), v.size(p)
    sample = replace(v.words(n, p, 10 * n), name="sparse") if is_sparse else v.plain.regression(n, p, 10)
    return contests.custom_term(sample, title, function, radius, lasso, again)


LASSO_SHAPES = [(500, 30), (20_000, 100), (20_000, 500), (2000, 800), (200, 2000), (500, 5000)]
CUSTOM_SHAPES = [(100, 20, False), (2000, 100, False), (30, 150, False), (150, 1000, False)]
CUSTOM_SHAPES += [(60, 30, True), (1000, 600, True)]
CUSTOM_TERMS = {
    "huber": ("Huber penalty", lambda u: cp.sum(cp.huber(u, 0.1)), None, 0),
    "power": ("1.5-norm", lambda u: cp.pnorm(u, 1.5), None, 0),
    "ball": ("Huber penalty in a ball", lambda u: cp.sum(cp.huber(u, 0.1)), 1.0, 0),
    "soft_max": ("Log-sum-exp + L1", cp.log_sum_exp, None, 0.02),
}
SETS = {
    "main": JOBS,
    "lassos": {
        f"{n}x{p}_{share}": partial(single_lasso, n, p, share) for n, p in LASSO_SHAPES for share in (0.1, 0.02)
    },
    "dummies": dummies.JOBS,
} | {
    title: {
        f"{name}_{n}x{p}": partial(custom_term, *term, n, p, is_sparse, again)
        for name, term in CUSTOM_TERMS.items()
        for n, p, is_sparse in CUSTOM_SHAPES
    }
    for title, again in (("custom", False), ("custom_again", True))
}
