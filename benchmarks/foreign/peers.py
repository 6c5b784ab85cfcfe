"""adelie and c-lasso, run by a Python with NumPy 1. `extra` is the group size, then the strengths."""

import sys
import time
from pathlib import Path

import numpy as np


def adelie(X, y, weights, size, strengths, setting):
    import adelie

    def run(threads):
        groups = np.arange(0, X.shape[1], size)
        state = adelie.grpnet(
            X,
            adelie.glm.gaussian(y, weights=weights / weights.sum()),
            groups=groups,
            lmda_path=strengths,
            tol=setting,
            early_exit=False,
            n_threads=threads,
            progress_bar=False,
        )
        return lambda: np.column_stack([state.betas.toarray(), state.intercepts])

    return [lambda: run(1), lambda: run(2)]


def classo(X, y, weights, size, strengths, setting):
    from classo.compact_func import pathlasso

    def run():
        centred, target = X - X.mean(axis=0), y - y.mean()
        relative = strengths / np.abs(centred.T @ target / len(y)).max()
        coef = np.array(pathlasso((centred, np.ones((1, X.shape[1])), target), lambdas=relative, meth="Path-Alg")[0])
        return lambda: np.column_stack([coef, y.mean() - coef @ X.mean(axis=0)])

    return [run]


if __name__ == "__main__":
    peer, setting, folder = sys.argv[1], float(sys.argv[2]), Path(sys.argv[3])
    y, weights, extra = (np.fromfile(folder / name) for name in ("y", "weights", "extra"))
    X = np.fromfile(folder / "X").reshape(-1, len(y)).T
    seconds = np.inf
    for run in 3 * {"adelie": adelie, "classo": classo}[peer](X, y, weights, int(extra[0]), extra[1:], setting):
        began = time.perf_counter()
        points = run()
        seconds = min(seconds, time.perf_counter() - began)
    np.append(seconds, points()).tofile(folder / "answer")
