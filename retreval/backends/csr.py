"""One list of graded items a query, in CSR form, on a backend."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from .arrays import Array
from .base import Backend


@dataclass(eq=False)
class Segments:
    """How flat arrays divide among queries."""

    backend: Backend
    bounds: np.ndarray  # the offsets on the host, so that cutting never waits for a device

    def __len__(self) -> int:
        return self.bounds.size - 1

    @property
    def size(self) -> int:
        return int(self.bounds[-1])

    @cached_property
    def offsets(self) -> Array:
        return self.backend.asarray(self.bounds)

    @cached_property
    def longest(self) -> int:
        return int(np.diff(self.bounds).max(initial=0))

    def spread(self, per_query: Array) -> Array:
        """Each query's value, once for every entry of its segment."""
        return self.backend.repeat(per_query, self.offsets, self.size)

    def counting_from(self, starts: Array) -> Array:
        """For each entry, its query's start plus its own place in the segment."""
        return self.backend.arange(self.size) + self.spread(starts - self.offsets[:-1])

    def bounds_among(self, entries: Array) -> np.ndarray:
        """The bounds that remain if only these entries, which ascend, are kept."""
        return self.backend.to_numpy(self.backend.search(entries, self.offsets))


class Origin(NamedTuple):
    """What listing a matrix on a GPU found out, which spares later steps operations and waits."""

    queries: Array  # int64, (entries,): each one's row
    items: Array  # int64, (entries,): each one's column
    highest_grade: float
    ones: np.ndarray  # (queries,): how many of each query's grades are 1


@dataclass(eq=False)
class Lists(Segments):
    """For each query, a list of items and their grades. The arrays have one value an entry."""

    items: Array  # int32, ascending within a query
    grades: Array | None = None  # float64; None where every grade is 1
    origin: Origin | None = None  # set on lists that were just made from a matrix on a GPU

    @property
    def counts(self) -> np.ndarray:
        """How many items each query has."""
        return np.diff(self.bounds)

    def cells(self, length: int) -> Array:
        """Each entry's position in a flattened (queries, length) matrix: ascending."""
        backend = self.backend
        return self.spread(backend.arange(len(self)) * length) + backend.cast(self.items, "int64")

    def select(self, entries: Array) -> Lists:
        """Only these entries, which ascend."""
        return self._at(self.bounds_among(entries), entries)

    def without(self, others: Lists, length: int) -> Lists:
        """Less the entries that `others` has too. No item is `length` or more."""
        if not self.size or not others.size:
            return self
        backend, cells, other_cells = self.backend, self.cells(length), others.cells(length)
        # The fewer are searched for among the more.
        few, many = (cells, other_cells) if self.size <= others.size else (other_cells, cells)
        places = backend.search(many[:-1], few)
        is_shared = backend.take(many, places) == few
        if self.size > others.size:
            shared = backend.take(places, backend.positions(is_shared))
            marks = backend.full(shared.shape[0], True, "bool")
            is_shared = backend.scatter(self.size, shared, marks, False)
        return self.select(backend.positions(~is_shared))

    def part(self, start: int, stop: int) -> Lists:
        """A range of queries, as a view."""
        if stop - start == len(self):
            return self
        low, high = int(self.bounds[start]), int(self.bounds[stop])
        bounds = self.bounds[start : stop + 1] - low
        return self._map(self.backend, bounds, lambda values: values[low:high])

    def of(self, queries: np.ndarray) -> Lists:
        """The lists of these queries, which may repeat."""
        starts = self.bounds[queries]
        taken = Segments(self.backend, bounds_of(self.bounds[queries + 1] - starts))
        return self._at(taken.bounds, taken.counting_from(self.backend.asarray(starts)))

    def items_of(self, query: int) -> Array:
        """One query's items, as a view."""
        return self.items[int(self.bounds[query]) : int(self.bounds[query + 1])]

    def to(self, backend: Backend) -> Lists:
        """The items and grades on another backend."""
        source = self.backend
        return self._map(backend, self.bounds, lambda part: backend.asarray(source.to_numpy(part)))

    def grades_or_ones(self) -> Array:
        return self.backend.full(self.size, 1.0) if self.grades is None else self.grades

    def _at(self, bounds: np.ndarray, entries: Array) -> Lists:
        return self._map(self.backend, bounds, lambda values: self.backend.take(values, entries))

    def _map(self, backend: Backend, bounds: np.ndarray, change: Callable[[Array], Array]) -> Lists:
        grades = None if self.grades is None else change(self.grades)
        return Lists(backend, bounds, change(self.items), grades)

    @staticmethod
    def from_cells(
        backend: Backend, cells: Array, grades: Array | None, shape: tuple[int, ...]
    ) -> Lists:
        """The inverse of `cells`."""
        queries, length = shape
        offsets = backend.search(cells, backend.arange(queries + 1) * length)
        items = backend.cast(cells % length, "int32")
        return Lists(backend, backend.to_numpy(offsets), items, grades)

    @staticmethod
    def join(parts: Sequence[Lists]) -> Lists:
        if len(parts) == 1:
            return parts[0]
        backend = parts[0].backend
        concat = backend.xp.concat
        joined = Lists(backend, joined_bounds(parts), concat([part.items for part in parts]))
        if any(part.grades is not None for part in parts):
            joined.grades = concat([part.grades_or_ones() for part in parts])
        return joined


def bounds_of(counts: np.ndarray) -> np.ndarray:
    """The int64 running total of `counts`, with a leading 0."""
    bounds = np.zeros(counts.size + 1, np.int64)
    np.cumsum(counts, out=bounds[1:])
    return bounds


def joined_bounds(parts: Sequence[Segments]) -> np.ndarray:
    """The bounds of all these segments, laid end to end."""
    return bounds_of(np.concatenate([np.diff(part.bounds) for part in parts]))


def cut(totals: np.ndarray, limit: float, multiple_of: int = 1) -> list[tuple[int, int]]:
    """Ranges of queries of about equal cost, none more than one query above `limit`.

    `totals` is the running cost before each query and after the last.
    """
    queries, whole = totals.size - 1, int(totals[-1] - totals[0])
    count = math.ceil(whole / max(limit, 1))
    if count <= 1:
        return [(0, queries)] if queries else []
    count = math.ceil(count / multiple_of) * multiple_of
    if count >= queries:
        return list(pairwise(range(queries + 1)))
    inner = np.searchsorted(totals, totals[0] + np.arange(1, count) * (whole / count))
    return list(pairwise(dict.fromkeys([0, *inner.tolist(), queries])))


def is_among(hashes: np.ndarray, others: np.ndarray) -> np.ndarray:
    """A mask of the int64 hashes that are in `others`, many times as fast as `np.isin`."""
    # A table of the others' low bits leaves few to be searched for.
    low_bits = (1 << min(others.size.bit_length() + 6, 24)) - 1
    table = np.zeros(low_bits + 1, bool)
    table[others & low_bits] = True
    is_found = table.take(hashes & low_bits)
    candidates, ascending = hashes[is_found], np.sort(others)
    places = ascending[:-1].searchsorted(candidates)
    is_found[is_found] = ascending[places] == candidates
    return is_found
