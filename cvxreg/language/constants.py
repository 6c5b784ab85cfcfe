"""The user's numbers, matrices and labels, copied into immutable records that compare by content."""

from __future__ import annotations

import math
import zlib
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from cvxreg.errors import ModelError
from cvxreg.runtime.arrays import Array

Key = str | int | float
_SHOWN = 6


def _plain(key: Any) -> Key:
    key = key.item() if isinstance(key, np.number | np.str_ | np.bool_) else key
    return key if isinstance(key, str | int | float) else str(key)


def _split_keys(value: Any) -> tuple[Any, tuple[Key, ...] | None]:
    """The values, and the keys if it is a mapping or a pandas Series."""
    if isinstance(value, Mapping):
        return list(value.values()), tuple(map(_plain, value))
    if hasattr(value, "iloc") and value.ndim == 1:
        if not value.index.is_unique:
            raise ModelError("A Series used in a model repeats a name in its index; give each name once.")
        return value.to_numpy(), tuple(map(_plain, value.index))
    return value, None


def abridged(items: list[str], count: int, content: bytes) -> str:
    """A short list whole; a long one cut, with a checksum so that different ones print differently."""
    if count <= _SHOWN:
        return ", ".join(items)
    return f"{', '.join(items[:2])}, … {count} in all #{zlib.crc32(content):08x}"


@dataclass(frozen=True)
class Numbers:
    """A number or an array, matched by position, or by name if it has `keys`."""

    content: bytes
    shape: tuple[int, ...]
    keys: tuple[Key, ...] | None = None

    @staticmethod
    def of(value: Any, *, infinite: bool = False, max_ndim: int = 1) -> Numbers:
        values, keys = _split_keys(value)
        try:
            array = np.asarray(values)
            if array.dtype.kind not in "biufO" or value is None:
                raise TypeError
            array = array.astype(np.float64) + 0.0  # adding zero turns -0.0 into 0.0
        except (TypeError, ValueError):
            raise ModelError(
                f"Expected a number, an array, a dict or a Series of numbers; got {value!r:.80}."
            ) from None
        if array.ndim > max_ndim:
            raise ModelError(f"Expected a number or a vector; got shape {array.shape}. For a matrix write A @ w.")
        if (np.isnan(array) if infinite else ~np.isfinite(array)).any():
            fix = "Use inf for a bound that is absent." if infinite else "Only bounds may be infinite."
            raise ModelError(f"A constant in the model is NaN or infinite: {value!r:.80}. {fix}")
        return Numbers(array.tobytes(), array.shape, keys)

    @property
    def array(self) -> Array:
        return np.frombuffer(self.content).reshape(self.shape)

    def __str__(self) -> str:
        if not self.shape:
            return f"{float(self.array):.12g}"
        items = [f"{value:.12g}" for value in self.array.flat[:_SHOWN]]
        count = math.prod(self.shape)
        if self.keys is None:
            return f"[{abridged(items, count, self.content)}]"
        items = [f"{key!r}: {item}" for key, item in zip(self.keys, items)]
        return f"{{{abridged(items, count, self.content)}}}"


@dataclass(frozen=True)
class Matrix:
    """The non-zeros of a matrix. `keys` names its columns if it came from a pandas frame."""

    shape: tuple[int, int]
    rows: Numbers
    columns: Numbers
    values: Numbers
    keys: tuple[Key, ...] | None = None

    @staticmethod
    def of(value: Any) -> Matrix:
        keys = tuple(map(_plain, value.columns)) if hasattr(value, "columns") else None
        if keys == tuple(range(len(keys or ()))):
            keys = None
        if sparse.issparse(value):
            matrix = sparse.csr_array(value, dtype=np.float64, copy=True)
            matrix.sum_duplicates()
            matrix.eliminate_zeros()
            entries = matrix.tocoo()
            rows, columns, values = entries.row, entries.col, entries.data
        else:
            matrix = Numbers.of(value, max_ndim=2).array
            rows, columns = np.nonzero(matrix)
            values = matrix[rows, columns]
        return Matrix(matrix.shape, Numbers.of(rows), Numbers.of(columns), Numbers.of(values), keys)

    def __str__(self) -> str:
        checksum = zlib.crc32(self.rows.content + self.columns.content + self.values.content)
        return f"[{self.shape[0]}×{self.shape[1]} matrix #{checksum:08x}]"


@dataclass(frozen=True)
class Labels:
    """One group label per entry: by position, or by column name if it has `keys`."""

    labels: tuple[Key, ...]
    keys: tuple[Key, ...] | None = None

    @staticmethod
    def of(value: Any) -> Labels:
        values, keys = _split_keys(value)
        if isinstance(values, str) or not np.iterable(values):
            raise ModelError(f"by= takes one label per entry, or a dict of column to label; got {value!r}.")
        values = values.tolist() if isinstance(values, np.ndarray) else list(values)
        for position, label in enumerate(values):
            if isinstance(label, list | set | np.ndarray):
                raise ModelError("by= takes one label per column, not lists. For overlapping groups add terms.")
            if label is None or str(label) == "<NA>" or label != label:
                where = keys[position] if keys else position
                raise ModelError(f"by= has a missing label for {where!r}; give every entry a group.")
        if not isinstance(value, Mapping) and keys == tuple(range(len(values))):
            keys = None  # a Series with the default index is a plain list of labels
        return Labels(tuple(map(_plain, values)), keys)

    def __str__(self) -> str:
        items = [repr(label) for label in self.labels[:_SHOWN]]
        return f"[{abridged(items, len(self.labels), repr((self.labels, self.keys)).encode())}]"
