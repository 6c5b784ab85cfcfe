"""Random mixtures of loss, penalty, constraint and data, against plain CVXPY: python -m benchmarks.mixed

No specialist takes most of these. CVXPY gets the statement of `to_cvxpy`, already built, and Clarabel at its defaults.
cvxreg runs at its default `tol`. Each side's time is the better of two calls.
"""

import argparse
import contextlib
import time
import warnings

import cvxpy as cp
import numpy as np
from scipy import sparse
from scipy.signal import lfilter

import cvxreg as cr
from cvxreg import w

SHAPES = [(60, 12), (200, 30), (2000, 20), (500, 100), (150, 150), (40, 150), (90, 400), (60, 1000)]
SPARSE_SHAPES = [(600, 1500), (3000, 800)]
LOSSES = [cr.squared()] * 3 + [cr.huber(0.7), cr.quantile(0.4)]

# From independent normal columns.
COLUMNS = {
    "independent": lambda r, X: X,
    "neighbours alike": lambda r, X: lfilter([0.44], [1, -0.9], X, axis=1),
    "a common factor": lambda r, X: X + 3 * r.standard_normal((len(X), 1)),
    "large means": lambda r, X: X + r.uniform(5, 50, X.shape[1]),
    "raw units": lambda r, X: (X + r.uniform(-9, 9, X.shape[1])) * 10 ** r.uniform(-2, 3, X.shape[1]),
    "spectra": lambda r, X: (Z := X.cumsum(axis=1).cumsum(axis=1)) / Z.std() + 0.003 * r.standard_normal(X.shape),
    "dummies": lambda r, X: 1.0 * (r.integers(6, size=X.shape)[:, (j := np.arange(X.shape[1])) // 6] == j % 6),
    "sparse": lambda r, X: X * (r.random(X.shape) < (0.08 if X.size < 5e5 else 0.004)),
}
# Of an expression and a grouping.
PENALTIES = {
    "none": lambda e, by: 0,
    "l1": lambda e, by: cr.l1(e),
    "ridge": lambda e, by: cr.ridge(e),
    "elastic net": lambda e, by: cr.l1(e) + cr.ridge(e),
    "groups": lambda e, by: cr.group_l2(e, by=by),
    "sparse groups": lambda e, by: 0.5 * (cr.group_l2(e, by=by) + cr.l1(e)),
    "fused lasso": lambda e, by: cr.l1(e) + cr.l1(e.diff()),
    "fused groups": lambda e, by: cr.group_l2(e, by=by) + cr.l1(e.diff()),
    "steps": lambda e, by: cr.l1(e.diff()),
    "smooth": lambda e, by: 100 * cr.ridge(e.diff(2)),
    "norm2": lambda e, by: 3 * cr.norm2(e),
    "linf": lambda e, by: 10 * cr.linf(e),
}
# Of those, and of a coefficient's usual size.
CONSTRAINTS = {
    "signs": lambda e, by, size: w >= 0,
    "box": lambda e, by, size: e.between(-0.1 * size, 0.1 * size),
    "zero sum": lambda e, by, size: w.sum() == 0,
    "group sums": lambda e, by, size: w.sum(by=by) == 0,
    "simplex": lambda e, by, size: cr.simplex(w),
    "order": lambda e, by, size: e.diff() >= 0,
    "ten rows": lambda e, by, size: np.random.default_rng(0).standard_normal((10, len(by))) @ e <= 0.05 * size,
    "l1 budget": lambda e, by, size: cr.l1(e) <= size,
    "ball": lambda e, by, size: cr.norm2(e) <= 0.3 * size,
    "group budget": lambda e, by, size: cr.group_l2(e, by=by) <= size,
}
CUSTOM = {
    "Huber": lambda u: cp.sum(cp.huber(u, 0.1)),
    "1.5-norm": lambda u: cp.pnorm(u, 1.5),
    "largest two": lambda u: cp.sum_largest(cp.abs(u), 2),
    "log-sum-exp": cp.log_sum_exp,
    "positive squares": lambda u: cp.sum_squares(cp.pos(u)),
}


def drawn(r, custom=False):
    """The model, X, y, and their description."""
    n, p = shape = (SHAPES + SPARSE_SHAPES)[r.integers(len(SHAPES + SPARSE_SHAPES))]
    kind = "sparse" if shape in SPARSE_SHAPES else r.choice(list(COLUMNS))
    X, raw = COLUMNS[kind](r, r.standard_normal(shape)), kind == "raw units"
    sd = X.std(axis=0)
    units, true = sd if raw else 1.0, r.standard_normal(p) * (r.random(p) < r.choice([0.05, 0.4]))
    signal = X @ ((true + (np.arange(p) == sd.argmax())) / units)
    y = 3 + signal / signal.std() + r.choice([0.1, 0.7]) * r.standard_t(4, n)
    loss, e, by = LOSSES[r.integers(len(LOSSES))], w.standardized() if raw else w, np.arange(p) // r.choice([3, 6, 15])
    strength = r.choice([0.2, 0.03, 0.005]) * np.abs((y - y.mean()) @ X / n / units).max()
    penalty, rule = r.choice(list(PENALTIES)), r.choice(list(CONSTRAINTS) + ["free"] * 7)
    constraints = [] if rule == "free" else CONSTRAINTS[rule](e, by, 1.0 if raw else 1 / np.median(sd[sd > 0]))
    intercept, penalties = r.random() < 0.85, PENALTIES[penalty](e, by)
    if custom:
        name = r.choice(list(CUSTOM))
        penalty, penalties = f"{penalty} + {name}", penalties + cr.custom(CUSTOM[name], e)
    model = cr.Model(loss + float(strength) * penalties, constraints, intercept=intercept)
    return model, sparse.csr_array(X) if kind == "sparse" else X, y, f"{n} × {p}, {kind}: {loss}, {penalty}, {rule}"


def seconds(call):
    began = time.perf_counter()
    with contextlib.suppress(cp.SolverError, cr.NotCertifiedError):
        call()
        return time.perf_counter() - began
    return np.inf


def race(model, X, y, tol=1e-8):
    """Our time and CVXPY's. A side that gives no answer takes forever."""
    ours = min(seconds(lambda: model.fit(X, y, tol=tol)) for _ in range(2))
    problems = [model.to_cvxpy(X, y) for _ in range(2)]
    return ours, min(seconds(lambda: problems.pop().solve(solver=cp.CLARABEL)) for _ in range(2))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--count", type=int, default=500)
    parser.add_argument("--custom", action="store_true", help="add a custom term to each model, and use tol=1e-6")
    arguments, found = parser.parse_args(), {"Dense, tall or square": [], "Dense, wide": [], "Sparse": []}
    warnings.simplefilter("ignore")
    for k in range(arguments.count):
        model, X, y, name = drawn(np.random.default_rng([arguments.seed, k]), arguments.custom)
        form = 2 if sparse.issparse(X) else int(X.shape[0] < X.shape[1])
        list(found.values())[form].append((*race(model, X, y, 1e-6 if arguments.custom else 1e-8), name))
    print("| X | Models | Median ratio | At least 2× | Slower | Under 0.67× | Refused | Our total | CVXPY's total |")
    print("|---|--:|--:|--:|--:|--:|--:|--:|--:|")
    for form, races in filter(lambda pair: pair[1], found.items()):
        ours, theirs = times = np.array([result[:2] for result in races]).T
        ratios, totals = theirs / ours, times[:, np.isfinite(times).all(axis=0)].sum(axis=1)
        shares = " | ".join(f"{np.mean(which):.0%}" for which in (ratios >= 2, ratios < 1, ratios < 1 / 1.5))
        print(
            f"| {form} | {len(races)} | {np.nanmedian(ratios):.1f}× | {shares} | {np.isinf(ours).sum()} | "
            f"{totals[0]:.1f} s | {totals[1]:.1f} s |"
        )
    for ours, theirs, name in sorted((r for races in found.values() for r in races), key=lambda r: r[1] / r[0])[:8]:
        print(f"{theirs / ours:.2f}× ({ours * 1e3:.0f} ms) {name}")


if __name__ == "__main__":
    main()
