"""Every error that cvxreg raises on purpose."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any


class CvxregError(Exception):
    """The base of all cvxreg errors."""


def no_attribute(owner: object, name: str, hints: Mapping[str, str]) -> AttributeError:
    """For a name that users bring from another library: what it is called here."""
    return AttributeError(f"{type(owner).__name__} has no attribute {name!r}. {hints.get(name, '')}".rstrip())


class ModelError(CvxregError, ValueError):
    """The model is badly declared, or does not suit the call or the engine."""


class UnnamedColumnsError(ModelError):
    """The model names a column, and the data has no names."""


class DataError(CvxregError, ValueError):
    """The data, the weights or their row indexes cannot be used."""


class InfeasibleError(CvxregError):
    """The constraints cannot all hold.

    `conflict` names a minimal set that cannot hold together. `loosening` gives, for each of them,
    how far it alone would have to be loosened for that set to hold.
    """

    def __init__(
        self, message: str, conflict: Sequence[str] = (), loosening: Mapping[str, float] | None = None
    ) -> None:
        super().__init__(message)
        self.conflict = list(conflict)
        self.loosening = dict(loosening or {})


class UnboundedError(CvxregError):
    """The objective falls without limit, which only a `custom` term can cause."""


class NotCertifiedError(CvxregError):
    """No answer could be shown optimal. `fit` is the best candidate (a `Fits` for a batch)."""

    def __init__(self, message: str, fit: Any = None) -> None:
        super().__init__(message)
        self.fit = fit


class NotCertifiedWarning(UserWarning):
    """What `strict=False` gives in place of `NotCertifiedError`."""
