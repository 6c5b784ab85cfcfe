"""Reading back a saved fit."""

from __future__ import annotations

import os

from cvxreg.errors import DataError
from cvxreg.model import Model
from cvxreg.results import storage
from cvxreg.results.fit import Fit


def load(path: str | os.PathLike[str]) -> Fit:
    """The `Fit` that `fit.save(path)` wrote. No code in the file is run.

    Its certificate is the one that was saved. To check it on the data, call
    `fit.model.verify(X, y, fit.named, fit.intercept)`.
    """
    parts = storage.read(path)
    try:
        objective, declared, intercept = parts.pop("model")
        model = Model(intercept=intercept).with_parts(objective, declared)
        return Fit(model=model, record=dict(parts.pop("constraints")), **parts)
    except (KeyError, TypeError, ValueError, AttributeError) as error:
        raise DataError(f"{path} lacks a part of a fit ({error}). Restore it, or fit and save again.") from None
