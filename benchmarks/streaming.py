"""Fits on Parquet data larger than memory: python -m benchmarks.streaming FOLDER [GIGABYTES]

It writes the data to FOLDER once. Each measurement runs in a new process, so that its peak memory is its own.
"""

import resource
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

import cvxreg as cr
from cvxreg import w

COLUMNS, FILE_ROWS = 50, 100_000
NAMES = [f"c{j}" for j in range(COLUMNS)]
STRENGTH = 0.05
LASSO = cr.Model(cr.squared() + STRENGTH * cr.l1(w))
CONSTRAINED = cr.Model(LASSO.objective, [w[:10] >= 0, w.sum() == 1])


def write(folder, count):
    from benchmarks.data import Variant

    folder.mkdir(exist_ok=True)
    coef = np.random.default_rng(0).normal(size=COLUMNS) * (np.arange(COLUMNS) % 3 == 0)
    for k in range(count):
        if not (path := folder / f"{k:04}.parquet").exists():
            r, X = Variant(seed=k).columns(FILE_ROWS, COLUMNS)
            table = pa.table(dict(zip(NAMES, X.T.copy())) | {"y": X @ coef + 1 + r.normal(size=FILE_ROWS)})
            pq.write_table(table, path, use_dictionary=False)


def batches(files):
    for file in files:
        table = pq.read_table(file)
        yield table.select(NAMES), table["y"]


def read_and_multiply(files):
    """The floor: read the data and form X'X."""
    gram = 0
    for X, _ in batches(files):
        values = np.array([column.to_numpy() for column in X.columns])
        gram += values @ values.T


def stream(files):
    CONSTRAINED.fit(cr.Moments.from_batches(batches(files)))


def frames(files):
    import dask.dataframe as dd

    data = dd.read_parquet(files)
    return data[NAMES], data["y"]


def on_dask(files):
    CONSTRAINED.fit(*frames(files))


def on_cluster(files):
    from distributed import Client

    with Client(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address="127.0.0.1:0") as client:
        on_dask(files)
        return f"largest worker {max(client.run(peak_gigabytes).values()):.2f} GB"


def against_dask_glm(files):
    """A plain lasso on arrays that are already in memory, which is what dask-glm wants. Its ADMM takes minutes."""
    import dask
    import dask.array as da
    from dask_glm import algorithms, families

    X, y = (
        da.concatenate([da.from_array(np.asarray(part), chunks=-1) for part in side]) for side in zip(*batches(files))
    )
    X, y = dask.persist(X, y - y.mean())
    model, lines = cr.Model(LASSO.objective, intercept=False), []
    for name in ("cvxreg", "cvxreg", "proximal_grad", "proximal_grad"):
        began = time.perf_counter()
        if name == "cvxreg":
            coef = model.fit(X, y).coef
        else:  # its loss is the plain sum of squares
            coef = getattr(algorithms, name)(
                X, y, lamduh=2 * len(y) * STRENGTH, family=families.Normal, regularizer="l1"
            )
        seconds = time.perf_counter() - began
        lines.append(f"{name} {seconds:.2f} s, gap {model.verify(X, y, np.asarray(coef)).gap:.0e}")
    return "; ".join(lines[1::2])


def peak_gigabytes():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6


RUNS = {run.__name__: run for run in (read_and_multiply, stream, on_dask, on_cluster, against_dask_glm)}

if __name__ == "__main__":
    folder = Path(sys.argv[1])
    if len(sys.argv) == 4:
        files = sorted(map(str, folder.glob("*.parquet")))[: int(sys.argv[3])]
        CONSTRAINED.fit(np.eye(12), np.arange(12.0))  # loads the compiled kernels
        began = time.perf_counter()
        note = RUNS[sys.argv[2]](files)
        seconds, size = time.perf_counter() - began, sum(Path(file).stat().st_size for file in files) / 1e9
        print(
            f"{sys.argv[2]}: {len(files) * FILE_ROWS:,} rows, {size:.2f} GB: {seconds:.2f} s, peak "
            f"{peak_gigabytes():.2f} GB. {note or ''}"
        )
    else:
        count = int(float(sys.argv[2] if len(sys.argv) > 2 else 4.4) * 1e9 / (8 * (COLUMNS + 1) * FILE_ROWS)) + 1
        write(folder, count)
        tenth = max(count // 10, 1)
        plan = [
            ("read_and_multiply", count),
            ("stream", tenth),
            ("stream", count),
            ("on_dask", tenth),
            ("on_dask", count),
        ]
        for name, files in [*plan, ("on_cluster", count), ("against_dask_glm", tenth)]:
            subprocess.run([sys.executable, "-m", "benchmarks.streaming", folder, name, str(files)], check=False)
