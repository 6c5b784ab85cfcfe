import os

# Each test process has a core of its own.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
os.environ.setdefault("MPLBACKEND", "Agg")

import numpy as np
import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


@pytest.fixture
def xy():
    """Six columns, two of them without effect."""
    r = np.random.default_rng(0)
    X = r.standard_normal((100, 6))
    return X, X @ [3, -2, 1, 0, 0, 0.5] + 0.5 * r.standard_normal(100)


@pytest.fixture(scope="session")
def diabetes():
    from sklearn.datasets import load_diabetes

    return load_diabetes(return_X_y=True, as_frame=True, scaled=False)
