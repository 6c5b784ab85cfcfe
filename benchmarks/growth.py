"""Time and peak memory of the other public calls at three sizes: python -m benchmarks.growth [call ...]

Each call gets `rows` = 200, 20,000 and 200,000. Memory is what Python's allocator traces beyond the inputs.
"""

import sys
import tracemalloc
import warnings

import cvxpy as cp
import numpy as np
import pandas as pd

import cvxreg as cr
from benchmarks.data import Variant
from benchmarks.race import timed
from benchmarks.report import duration
from cvxreg import w

COLUMNS = 50
LAM = cr.Param("lam")


def calls(rows):
    sample = Variant(seed=1).regression(rows, COLUMNS, 10)
    X, y = sample.X, sample.y
    r, frame = np.random.default_rng(0), pd.DataFrame(X).add_prefix("c")
    strength = 0.02 * np.abs(sample.pull()).max()
    lasso = cr.Model(cr.squared() + strength * cr.l1(w))
    fit, plain, A = lasso.fit(frame, y), cr.Model().fit(X, y), r.normal(size=(max(rows // 20, 10), COLUMNS))
    named = cr.Model(constraints={f"rule {k}": w.dot(a) <= 1 for k, a in enumerate(A)})
    series = np.cumsum(r.normal(size=rows)) / rows**0.5 + r.normal(size=rows)
    stepped = cr.Model(constraints=cr.l1(w.diff()) <= 3)
    gentle = cr.Model(cr.squared() + cr.linf(w.diff()))
    return {
        "lasso": lambda: lasso.fit(X, y),
        "lasso, frame, weights, standardised": lambda: cr.Model(cr.squared() + strength * cr.l1(w.standardized())).fit(
            frame, y, sample_weight=y**2
        ),
        "verify": lambda: lasso.verify(X, y, fit.coef.round(4)),
        "cross_check": lambda: lasso.cross_check(X, y),
        "bootstrap, 100 draws": lambda: lasso.bootstrap(X, y, n=100, random_state=0),
        "predict": lambda: fit.predict(frame),
        "inference, HC3": lambda: plain.inference(X, y, cov="HC3"),
        "estimators.Lasso": lambda: cr.estimators.Lasso(strength).fit(frame, y),
        "ridge path": lambda: cr.Model(cr.squared() + LAM * cr.ridge(w)).path(X, y),
        "rows/20 inequalities": lambda: cr.Model(constraints=A @ w <= 1).fit(X, y),
        "rows/20 named constraints": lambda: named.fit(X, y),
        "norm2 budget": lambda: cr.Model(constraints=[cr.norm2(w) <= 1, w >= 0]).fit(X, y),
        "isotonic": lambda: cr.Model(constraints=w.diff() >= 0).fit(None, series),
        "linf penalty on a series": lambda: gentle.fit(None, series),
        "linf penalty on a series, plain CVXPY": lambda: gentle.to_cvxpy(None, series).solve(solver=cp.CLARABEL),
        "trend under a budget": lambda: stepped.fit(None, series),
        "trend under a budget, plain CVXPY": lambda: stepped.to_cvxpy(None, series).solve(solver=cp.CLARABEL),
    }


def measure(call):
    tracemalloc.start()
    call()
    tracemalloc.reset_peak()
    before = tracemalloc.get_traced_memory()[0]
    call()
    peak = tracemalloc.get_traced_memory()[1] - before
    tracemalloc.stop()
    return f"{duration(timed(call, budget=0.3)[1])}, {peak / 1e6:.3g} MB"


def cell(name, rows, call):
    if "CVXPY" not in name:
        return measure(call)
    # The solvers' own memory is not traced, and plain CVXPY takes minutes at the largest size.
    return "not run" if rows > 20_000 else duration(timed(call, budget=0.3, most=3)[1])


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    sizes = {rows: calls(rows) for rows in (200, 20_000, 200_000)}
    print(f"| Call, {COLUMNS} columns | " + " | ".join(f"{rows:,} rows" for rows in sizes) + " |\n|---|--:|--:|--:|")
    for name in sizes[200]:
        if not sys.argv[1:] or any(word in name for word in sys.argv[1:]):
            cells = [cell(name, rows, found[name]) for rows, found in sizes.items()]
            print(f"| {name} | {' | '.join(cells)} |", flush=True)
