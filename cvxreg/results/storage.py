"""The saved form of a fit: versioned JSON, with a checksum. Reading it runs no code.

Floats are written with the digits that restore them exactly; infinities and NaN, which JSON lacks, as
`{"type": "float", "value": "inf"}`. A record is `{"type": its name in _RECORDS, its fields…}`. These names
and fields are the format: a change to them needs a new version and a migration.
"""

from __future__ import annotations

import hashlib
import json
import math
import os
import uuid
from dataclasses import fields
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from cvxreg.data.columns import Columns
from cvxreg.errors import DataError, ModelError
from cvxreg.language import constants, constraints, nodes, objective, params
from cvxreg.language.loss import Loss
from cvxreg.results.certificate import Certificate
from cvxreg.results.constraints import ConstraintState
from cvxreg.runtime.arrays import read_only

if TYPE_CHECKING:
    from cvxreg.results.fit import Fit

FORMAT, VERSION = "cvxreg.fit", 1
_RECORDS: dict[str, Any] = {
    record.__name__: record
    for record in (
        *nodes.Node.__subclasses__(),
        *constraints.Constraint.__subclasses__(),
        constants.Matrix,
        constants.Labels,
        objective.Objective,
        objective.Penalty,
        params.Scalar,
        params.Factor,
        Loss,
        Certificate,
        Columns,
        ConstraintState,
    )
}


def _encoded(value: Any) -> Any:
    if isinstance(value, np.ndarray):
        return {"type": "array", "values": value.tolist() if np.isfinite(value).all() else _encoded(value.tolist())}
    if isinstance(value, constants.Numbers):
        return {"type": "Numbers", "values": _encoded(value.array.tolist()), "keys": _encoded(value.keys)}
    if isinstance(value, tuple | list):
        return list(map(_encoded, value))
    if isinstance(value, float) and not math.isfinite(value):
        return {"type": "float", "value": str(value)}
    if callable(value):
        raise ModelError(
            "A model with a custom term cannot be saved: its function is code, and loading a file runs none. "
            "Save fit.to_frame(), or state the term with built-in penalties."
        )
    if type(value).__name__ in _RECORDS:
        return {"type": type(value).__name__} | {
            field.name: _encoded(getattr(value, field.name)) for field in fields(value)
        }
    return value


def _decoded(value: Any) -> Any:
    if isinstance(value, list):
        return tuple(map(_decoded, value))
    if not isinstance(value, dict):
        return value
    parts = {name: _decoded(part) for name, part in value.items() if name != "type"}
    match value["type"]:
        case "float":
            return float(parts["value"])
        case "array":
            return read_only(np.array(parts["values"]))
        case "Numbers":
            array = np.array(parts["values"], dtype=np.float64)
            return constants.Numbers(array.tobytes(), array.shape, parts["keys"])
    return _RECORDS[value["type"]](**parts)


def _checksum(content: Any) -> str:
    return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()


def save(fit: Fit, path: str | os.PathLike[str]) -> None:
    plain = (
        "coef",
        "intercept",
        "objective",
        "certificate",
        "engine",
        "solver_coef",
        "columns",
        "series",
        "not_unique",
    )
    parts = {name: getattr(fit, name) for name in plain}
    parts |= {
        "model": (fit.model.objective, fit.model.declared, fit.model.intercept),
        "constraints": tuple(fit.constraints.items()),
    }
    content = {name: _encoded(part) for name, part in parts.items()}
    text = json.dumps(
        {"format": FORMAT, "version": VERSION, "sha256": _checksum(content), "fit": content}, allow_nan=False
    )
    target = Path(path).resolve()
    if not target.parent.is_dir():
        raise FileNotFoundError(f"Cannot save to {path}: the folder {target.parent} does not exist.")
    temporary = target.with_name(f".{uuid.uuid4().hex}.tmp")
    try:
        with temporary.open("x", encoding="utf-8") as file:
            if target.exists():
                temporary.chmod(target.stat().st_mode & 0o777)
            file.write(text + "\n")
            file.flush()
            os.fsync(file.fileno())
        temporary.replace(target)
    finally:
        temporary.unlink(missing_ok=True)


def read(path: str | os.PathLike[str]) -> dict[str, Any]:
    """The parts of a saved fit, by name."""
    raw = Path(path).read_bytes()
    try:
        document = json.loads(raw) if raw.lstrip(b"\xef\xbb\xbf \r\n")[:1] in (b"{", b"") else None
        if not isinstance(document, dict) or document.get("format") != FORMAT:
            raise DataError(f"{path} is not a saved cvxreg fit. Pass a file written by fit.save().")
        if document["version"] > VERSION:
            raise DataError(
                f"{path} has format version {document['version']}, newer than this cvxreg reads ({VERSION}). Upgrade "
                "cvxreg."
            )
        if document["version"] != VERSION or document["sha256"] != _checksum(document["fit"]):
            raise ValueError("its checksum does not match")
        return {name: _decoded(part) for name, part in document["fit"].items()}
    except DataError:
        raise
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError) as error:
        raise DataError(f"{path} is damaged or was edited ({error}). Restore it, or fit and save again.") from None
