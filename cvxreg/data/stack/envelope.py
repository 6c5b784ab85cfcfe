"""The normal equations of short rows, in an order that keeps their factor's envelope small."""

from __future__ import annotations

import numpy as np
from scipy import sparse

from cvxreg.data.stack.rows import Stack, Weights
from cvxreg.runtime.arrays import Array
from cvxreg.runtime.caching import cached_property

_THIN = 8  # a mean width at which no other order is worth seeking


class Envelope:
    """Of the compressed rows that are `short`. Each group has a variable of its own, whose elimination subtracts
    its bend: so a large group adds one long row to the factor, where it would otherwise add a full block.
    """

    place: Array  # of each variable in the order
    _first: Array  # in each of the factor's rows

    def __init__(self, stack: Stack, short: Array) -> None:
        self._stack, self._short, self.size = stack, short, stack.width + stack.groups
        self._lengths, self._kept = stack.lengths[short], short.repeat(stack.lengths)
        self._columns = stack.compressed.indices[self._kept]
        self._bent_columns = stack.bends.columns
        self._bent_groups = stack.width + np.arange(stack.groups).repeat(np.diff(stack.bends.starts))
        # Columns keep their order, with each group's variable after its last; those that meet most rows go last.
        counts = np.bincount(self._columns, minlength=self.size)
        hubs, ranks = counts > 10 + 5 * len(self._columns) / self.size, np.arange(self.size, dtype=float)
        ranks[stack.width :] = 0
        np.maximum.at(ranks, self._bent_groups, self._bent_columns + 0.5)
        self._take(ranks + self.size * hubs)
        if self.entries > _THIN * self.size:
            before, (place, first) = self.entries, (self.place, self._first)
            self._take(self._by_neighbours(hubs) + self.size * hubs)
            if self.entries > before:
                self.place, self._first = place, first

    def _take(self, ranks: Array) -> None:
        self.place, self._first = np.empty(self.size, np.intp), np.arange(self.size)
        self.place[np.argsort(ranks, kind="stable")] = self._first
        places, lengths = self.place[self._columns], self._lengths[self._lengths > 0]
        np.minimum.at(self._first, places, np.minimum.reduceat(places, lengths.cumsum() - lengths).repeat(lengths))
        ends = self.place[self._bent_groups], self.place[self._bent_columns]
        np.minimum.at(self._first, np.maximum(*ends), np.minimum(*ends))

    def _by_neighbours(self, hubs: Array) -> Array:
        """Ranks below `size`, by Cuthill and McKee's reverse order on the graph of columns and rows."""
        from scipy.sparse.csgraph import reverse_cuthill_mckee

        count = self.size + len(self._lengths)
        columns = np.append(self._columns, self._bent_columns)
        others = np.append(np.arange(self.size, count).repeat(self._lengths), self._bent_groups)
        kept = ~hubs[columns]
        graph = sparse.csr_array((np.ones(kept.sum()), (columns[kept], others[kept])), shape=(count, count))
        order = reverse_cuthill_mckee(graph)
        return np.argsort(order[order < self.size])

    @property
    def _widths(self) -> Array:
        return np.arange(1, self.size + 1) - self._first

    @property
    def entries(self) -> int:
        return int(self._widths.sum())

    @property
    def cost(self) -> float:
        """In nanoseconds, to form and factor it. A row's products are as long as the rows above it, at most."""
        widths = self._widths
        above = np.append(0, widths.cumsum())
        products = np.minimum(above[1:] - above[self._first], widths**2 / 2).sum()
        return float(products / 8 + 6 * widths.sum() + (self._lengths.astype(float) ** 2).sum() / 2)

    @cached_property
    def _layout(self) -> tuple[Array, tuple[Array, Array, Array], Array]:
        """The rows' bases, the short rows in the new order of columns, and the places of the bends."""
        bases, whole = self._widths.cumsum() - 1 - np.arange(self.size), self._stack.compressed
        places = self.place[self._columns]
        order = np.argsort(np.arange(len(self._lengths)).repeat(self._lengths) * self.size + places, kind="stable")
        starts = np.append(0, self._lengths.cumsum()).astype(whole.indptr.dtype)
        rows = starts, places[order].astype(whole.indices.dtype), whole.data[self._kept][order]
        pairs = self.place[self._bent_groups], self.place[self._bent_columns]
        return bases, rows, bases[np.maximum(*pairs)] + np.minimum(*pairs)

    def factored(self, weights: Weights) -> tuple[Array, Array, Array]:
        """The first three arguments of the kernels that solve with it."""
        from cvxreg.data.sparse_kernel import add_lower_gram
        from cvxreg.data.stack import kernels

        stack, (bases, rows, bent_places) = self._stack, self._layout
        entries, diagonal = np.zeros(bases[-1] + self.size), weights.top
        if stack.groups:
            values, weight = stack.bent(weights)
            entries[bent_places] = values * weight[self._bent_groups - stack.width]
            diagonal = np.append(diagonal, weight)
        entries[bases[self.place] + self.place] = diagonal
        add_lower_gram(*rows, 1 / weights.softness[len(stack.dense) :][self._short], bases, entries)
        kernels.factor(self._first, bases, entries)
        return self._first, bases, entries
