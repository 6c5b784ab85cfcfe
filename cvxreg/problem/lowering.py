"""From an expression's tree to its matrix, once the columns are known."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import sparse

from cvxreg.data.design import Design
from cvxreg.errors import ModelError, UnnamedColumnsError
from cvxreg.language import nodes
from cvxreg.language.constants import Key, Labels, Numbers
from cvxreg.language.declaration import suggestion
from cvxreg.problem.affine import Affine
from cvxreg.runtime.arrays import Array
from cvxreg.runtime.caching import cached_property


@dataclass(frozen=True)
class Lowered:
    """An expression's entries. `subjects` says what each stands for: a column's position, or a group's label."""

    map: Affine
    subjects: Array | None
    scalar: bool = False

    def __len__(self) -> int:
        return len(self.map)


def _tidied(matrix: Any, offset: Array, width: int) -> Affine:
    matrix = sparse.csr_array(matrix)
    matrix.sum_duplicates()
    matrix.eliminate_zeros()
    counts = np.diff(matrix.indptr)
    rows = np.repeat(np.arange(len(offset)), counts)
    return Affine(rows, matrix.indices.astype(np.intp), matrix.data, offset, width, bool((counts == 1).all()))


def _from_entries(rows: Array, columns: Array, values: Array, offset: Array, width: int) -> Affine:
    """Entries in any order, those in the same place summed."""
    places = rows * width + columns
    if (places[1:] <= places[:-1]).any():
        places, slot = np.unique(places, return_inverse=True)
        values = np.bincount(slot, values)
        rows, columns = np.divmod(places, width)
    if not values.all():
        rows, columns, values = rows[values != 0], columns[values != 0], values[values != 0]
    unit = len(rows) == len(offset) and bool((rows == np.arange(len(rows))).all())
    return Affine(rows, columns, values, offset, width, unit)


class Lowering:
    def __init__(self, data: Design) -> None:
        self.data, self.columns, self.width = data, data.columns, data.m

    @cached_property
    def _all(self) -> Lowered:
        return self._selection(np.arange(self.columns.count))

    def _selection(self, columns: Array, scalar: bool = False) -> Lowered:
        return Lowered(Affine.picking(columns, self.width), columns, scalar)

    def __call__(self, node: nodes.Node) -> Lowered:
        if isinstance(node, nodes.Coefficients):
            return self._all
        if isinstance(node, nodes.Intercept):
            return self._selection(np.array([self.columns.count]), scalar=True)
        if isinstance(node, nodes.Add):
            return self._add(node)
        of = self(node.of)  # type: ignore[attr-defined]
        match node:
            case nodes.Pick():
                return self._take(of, self._positions(of, node.keys, node), node.scalar)
            case nodes.Drop():
                return self._take(of, np.delete(np.arange(len(of)), self._positions(of, node.keys, node)))
            case nodes.Mask():
                return self._take(of, np.flatnonzero(self.aligned(of, node.keep, node)))
            case nodes.Slice():
                if node.bounds[:2] != (None, None):
                    self._require_positions(of, node)
                return self._take(of, np.arange(len(of))[slice(*node.bounds)])
            case nodes.Standardized():
                return self._scale(of, self.data.sd[of.map.columns])
            case nodes.Scale():
                return self._scale(of, self.aligned(of, node.by, node))
            case nodes.Shift():
                offset = of.map.offset + node.sign * self.aligned(of, node.by, node)
                return replace(of, map=replace(of.map, offset=offset))
            case nodes.Dot():
                return self._sum(self._scale(of, self.aligned(of, node.by, node)), None)
            case nodes.Total():
                return self._sum(of, self.groups(of, node.by, node) if node.by else None)
            case nodes.Diff():
                return self._diff(of, node)
            case nodes.Product():
                return self._product(of, node)
        raise AssertionError(node)

    # ---- names

    def _names(self, of: Lowered) -> list[str] | None:
        if of.subjects is None:
            return None
        return (
            [str(s) for s in of.subjects] if of.subjects.dtype == object else list(map(self.columns.name, of.subjects))
        )

    def _require_positions(self, of: Lowered, where: Any) -> None:
        if self.columns.numbered and of is self._all:
            raise ModelError(
                f"{where} is ambiguous: X's columns are labelled by integers that are not their positions. "
                "Give the label as a string, as in w['3'], or pass X.to_numpy() to go by position."
            )

    def _unknown(self, key: Key, names: Sequence[str], where: Any) -> ModelError:
        hint = suggestion(key, names)
        if self.columns.labels is None and not self.data.diagonal:
            hint = "X has no column names: pass a data frame, or select by position, as in w[0]."
            return UnnamedColumnsError(f"{where}: there is no column {key!r}. {hint}")
        if key == "intercept":
            hint = "The intercept is w.intercept."
        elif str(key) in self.columns.position:
            hint = "It is in X, but not in this selection."
        return ModelError(f"{where}: there is no column {key!r}. {hint}")

    def _positions(self, of: Lowered, keys: tuple[str | int, ...], where: Any) -> Array:
        positions, lookup = [], None
        for key in keys:
            if isinstance(key, str):
                if lookup is None:
                    names = None if of is self._all else self._names(of) or []
                    lookup = self.columns.position if names is None else {name: k for k, name in enumerate(names)}
                if key not in lookup:
                    raise self._unknown(key, list(lookup), where)
                positions.append(lookup[key])
            else:
                self._require_positions(of, where)
                if not -len(of) <= key < len(of):
                    raise ModelError(f"{where}: position {key} is out of range for {len(of)} entries, counted from 0.")
                positions.append(key % len(of))
        return np.array(positions, dtype=np.intp)

    def _order(self, of: Lowered, keys: tuple[Key, ...], where: Any, *, exact: bool = True) -> Array:
        """For each entry, the position of its name among `keys`."""
        names = self._names(of)
        if names is None:
            raise ModelError(f"{where}: these entries have no names to match a dict or Series; pass an array.")
        assert of.subjects is not None
        if self.columns.labels is None and of.subjects.dtype != object:
            keys = tuple(f"x{key}" if isinstance(key, int) else key for key in keys)
        given = {str(key): k for k, key in enumerate(keys)}
        if exact and (extra := given.keys() - set(names)):
            if keys == tuple(range(len(names))):
                raise ModelError(f"{where}: a Series is matched by name. Index it by column, or use .to_numpy().")
            raise self._unknown(next(key for key in keys if str(key) in extra), names, where)
        if missing := [name for name in names if name not in given]:
            if len(missing) == len(names):
                raise self._unknown(next(iter(keys), ""), names, where)
            raise ModelError(f"{where}: no value is given for {missing[0]!r}. Cover every entry, or select fewer.")
        return np.array([given[name] for name in names], dtype=np.intp)

    def aligned(self, of: Lowered, numbers: Numbers, where: Any) -> Array:
        """One number for each entry, or one for all."""
        if numbers.keys is not None:
            return numbers.array[self._order(of, numbers.keys, where)]
        if numbers.shape not in ((), (len(of),)):
            raise ModelError(f"{where}: {numbers.shape[0]} numbers are given for {len(of)} entries. Give one for each.")
        return numbers.array

    def groups(self, of: Lowered, by: Labels, where: Any) -> tuple[Array, Array]:
        """The distinct labels, sorted, and each entry's position among them."""
        labels = by.labels if by.keys is None else [by.labels[k] for k in self._order(of, by.keys, where, exact=False)]
        if len(labels) != len(of):
            raise ModelError(f"{where}: by= has {len(labels)} labels for {len(of)} entries. Give one for each.")
        distinct = sorted(set(labels), key=lambda label: (isinstance(label, str), label))
        position = {label: k for k, label in enumerate(distinct)}
        return np.array(distinct, dtype=object), np.array([position[label] for label in labels], dtype=np.intp)

    # ---- operations

    def _take(self, of: Lowered, positions: Array, scalar: bool = False) -> Lowered:
        old = of.map
        if old.unit:
            new = replace(
                old,
                rows=np.arange(len(positions)),
                columns=old.columns[positions],
                values=old.values[positions],
                offset=old.offset[positions],
            )
        else:
            new = _tidied(old.csr[positions], old.offset[positions], self.width)
        return Lowered(new, None if of.subjects is None else of.subjects[positions], scalar)

    def _scale(self, of: Lowered, by: Array) -> Lowered:
        old = of.map
        return replace(
            of, map=replace(old, values=old.values * (by[old.rows] if by.ndim else by), offset=old.offset * by)
        )

    def _sum(self, of: Lowered, groups: tuple[Array, Array] | None) -> Lowered:
        old = of.map
        if groups is None:
            total = _from_entries(
                np.zeros_like(old.rows), old.columns, old.values, old.offset.sum(keepdims=True), self.width
            )
            return Lowered(total, None, scalar=True)
        labels, group = groups
        offset = np.bincount(group, old.offset, len(labels))
        return Lowered(_from_entries(group[old.rows], old.columns, old.values, offset, self.width), labels)

    def _add(self, node: nodes.Add) -> Lowered:
        parts = [self(part) for part in node.parts]
        vectors = [part for part in parts if not part.scalar] or parts[:1]
        count = len(vectors[0])
        if other := next((part for part in vectors if len(part) != count), None):
            raise ModelError(f"{node}: cannot combine {count} entries with {len(other)}. Select as many on each side.")
        maps = [(self._take(part, np.zeros(count, np.intp)) if len(part) != count else part).map for part in parts]
        rows, columns, values = (
            np.concatenate([getattr(m, field) for m in maps]) for field in ("rows", "columns", "values")
        )
        total = _from_entries(rows, columns, values, np.sum([m.offset for m in maps], axis=0), self.width)
        subjects = vectors[0].subjects
        agreed = all(np.array_equal(part.subjects, subjects) for part in vectors[1:])  # type: ignore[arg-type]
        return Lowered(total, subjects if agreed else None, vectors[0].scalar)

    def _diff(self, of: Lowered, node: nodes.Diff) -> Lowered:
        if len(of) <= node.order:
            raise ModelError(f"{node} needs more than {node.order} entries; it has {len(of)}.")
        old, offset = of.map, np.diff(of.map.offset, node.order)
        signs = np.diff(np.eye(node.order + 1), node.order)[:, 0]  # of each entry that a difference takes
        if old.unit:
            columns, values = (sliding_window_view(part, len(signs)) for part in (old.columns, old.values))
            rows = np.arange(len(offset)).repeat(len(signs))
            return Lowered(_from_entries(rows, columns.flatten(), (values * signs).ravel(), offset, self.width), None)
        differences = sparse.diags_array(signs, offsets=range(len(signs)), shape=(len(offset), len(old)))
        return Lowered(_tidied(differences @ old.csr, offset, self.width), None)

    def _product(self, of: Lowered, node: nodes.Product) -> Lowered:
        left = node.matrix
        if left.keys is not None:
            of = self._take(of, np.argsort(self._order(of, left.keys, node)))
        if left.shape[1] != len(of):
            raise ModelError(f"{node}: the matrix has {left.shape[1]} columns for {len(of)} entries.")
        places = left.rows.array.astype(np.intp), left.columns.array.astype(np.intp)
        matrix = sparse.csr_array((left.values.array, places), shape=left.shape)
        return Lowered(_tidied(matrix @ of.map.csr, matrix @ of.map.offset, self.width), None)
