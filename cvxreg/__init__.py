"""Penalised and constrained linear regression, solved fast and certified optimal.

    import cvxreg as cr
    from cvxreg import w

    fit = cr.Model(cr.squared() + 0.5 * cr.l1(w), w >= 0).fit(X, y)

`cvxreg.estimators` (scikit-learn) and `cvxreg.plot` (Matplotlib) are imported on first use.
"""

from importlib import import_module
from types import ModuleType

from cvxreg import reference
from cvxreg.data.moments import Moments
from cvxreg.errors import (
    CvxregError,
    DataError,
    InfeasibleError,
    ModelError,
    NotCertifiedError,
    NotCertifiedWarning,
    UnboundedError,
)
from cvxreg.language.expression import simplex, w
from cvxreg.language.objective import custom, group_l2, huber, l1, linf, norm2, quantile, ridge, squared
from cvxreg.language.params import Param
from cvxreg.loading import load
from cvxreg.model import Model
from cvxreg.results.certificate import Certificate
from cvxreg.results.cross_check import CrossCheck
from cvxreg.results.cv_result import CVResult
from cvxreg.results.fit import Fit
from cvxreg.results.fits import Fits

__version__ = "0.1.0"
__all__ = [
    "CVResult",
    "Certificate",
    "CrossCheck",
    "CvxregError",
    "DataError",
    "Fit",
    "Fits",
    "InfeasibleError",
    "Model",
    "ModelError",
    "Moments",
    "NotCertifiedError",
    "NotCertifiedWarning",
    "Param",
    "UnboundedError",
    "custom",
    "group_l2",
    "huber",
    "l1",
    "linf",
    "load",
    "norm2",
    "quantile",
    "reference",
    "ridge",
    "simplex",
    "squared",
    "w",
]


def __getattr__(name: str) -> ModuleType:
    if name in ("estimators", "plot"):
        return import_module(f"cvxreg.{name}")
    hint = " The penalties are l1, ridge, norm2, linf, group_l2 and custom." * (name in ("l2", "lasso", "norm1"))
    hint += " The scikit-learn estimators are in cvxreg.estimators." * (name in ("Lasso", "Ridge", "ElasticNet"))
    raise AttributeError(f"module 'cvxreg' has no attribute {name!r}.{hint}")
