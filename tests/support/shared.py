"""The reference data beside the checkout, and the optional solver."""

import json
import os
from importlib.util import find_spec
from pathlib import Path

import pandas as pd
import pytest

ROOT = Path(__file__).resolve().parents[2]
DATA = ROOT.parent / "shared" / "data"

HAS_ECOS = find_spec("ecos") is not None or bool(os.environ.get("CVXREG_REQUIRE_ECOS"))
ECOS = pytest.param("ecos", marks=pytest.mark.skipif(not HAS_ECOS, reason="ECOS has no wheels for this Python"))
SOLVERS = ["osqp", ECOS, "clarabel"]
ENGINES = ["auto", *SOLVERS]


def path(name):
    if not (DATA / name).exists():
        pytest.skip(f"the reference file ../shared/data/{name} is absent")
    return DATA / name


def table(name):
    return pd.read_csv(path(name), engine="pyarrow")  # which rounds decimals correctly


def document(name):
    return json.loads(path(name).read_text())
