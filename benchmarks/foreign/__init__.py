"""Peers that run in another process: R's, and those that need NumPy 1. Each times its own call."""

import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import numpy as np

from benchmarks.race import Missing, Timed

HERE = Path(__file__).parent


def _run(command, peer, setting, sample, extra):
    """Arrays travel as raw float64 files. The answer is the time, then (coefficients, intercept) by point."""
    weights = np.ones(len(sample.y)) if sample.weights is None else sample.weights
    with tempfile.TemporaryDirectory() as folder:
        for name, values in (("X", sample.X.T), ("y", sample.y), ("weights", weights), ("extra", extra)):
            np.asarray(values, dtype=np.float64).tofile(Path(folder, name))
        done = subprocess.run([*command, peer, str(setting), folder], capture_output=True, text=True)
        if done.returncode:
            raise Missing(done.stderr.strip().splitlines()[-1])
        values = np.fromfile(Path(folder, "answer"))
    points = values[1:].reshape(-1, sample.X.shape[1] + 1)
    return Timed((points[:, :-1], points[:, -1]), values[0])


def in_r(peer, setting, sample, extra):
    if not shutil.which("Rscript"):
        raise Missing("Rscript is not installed")
    return _run(["Rscript", HERE / "peers.R"], peer, setting, sample, extra)


def in_numpy1(peer, setting, sample, extra):
    if not (python := os.environ.get("NUMPY1_PYTHON")):
        raise Missing("NUMPY1_PYTHON is not set")
    return _run([python, HERE / "peers.py"], peer, setting, sample, extra)
