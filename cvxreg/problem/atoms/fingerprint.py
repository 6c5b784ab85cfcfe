"""Telling that two CVXPY expressions are the same function of their argument.

Python's own identity cannot: a function may be written anew for each fit, or read an array that has since changed.
"""

from __future__ import annotations

import hashlib
import io
import pickle
from typing import Any

from cvxpy.utilities.canonical import Canonical

_SERIAL_NUMBERS = {"id", "_value_source_id"}
_LARGEST = 2**20  # bytes; what is compiled from larger constants is not worth keeping


class _Pickler(pickle.Pickler):
    """It writes every attribute of every node, so an unknown one can only make equal expressions differ."""

    argument: Any

    def reducer_override(self, node: Any) -> Any:
        if not isinstance(node, Canonical):
            return NotImplemented
        if not type(node).__module__.startswith("cvxpy."):  # a user's class may be redefined under its name
            raise pickle.PicklingError
        own = {name: value for name, value in vars(node).items() if name not in _SERIAL_NUMBERS}
        return type(node), (), node.shape if node is self.argument else own


def fingerprint(expression: Any, argument: Any) -> bytes | None:
    """Equal only for equal functions. None where that cannot be told, or the constants are large."""
    pickler = _Pickler(written := io.BytesIO())
    pickler.argument = argument
    try:
        pickler.dump(expression)
    except (pickle.PicklingError, AttributeError, TypeError, RecursionError):
        return None
    return hashlib.sha256(written.getbuffer()).digest() if written.tell() <= _LARGEST else None
