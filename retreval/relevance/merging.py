"""The relevant, ignored and judged items of some queries, merged into one list a query."""

from __future__ import annotations

import math
from collections.abc import Sequence
from enum import IntEnum
from typing import Literal, NamedTuple

import numpy as np

from ..backends import Array
from ..backends.lists import Lists
from ..ranking.facts import Levels


class Kind(IntEnum):
    """Of a probe. One that several sources list has the first of their kinds."""

    IGNORED = 0
    RELEVANT = 1
    ZERO = 2  # listed in qrels with grade 0
    POOLED = 3  # listed with a negative grade, and so not judged
    UNRANKED = 4  # counted as whatever else it is, and then ranked as if it were ignored


class Summary(NamedTuple):
    """What is to be worked out for each query."""

    length: int  # how many items it has
    id_weights: Array | None  # for each item, a number that stands for its id
    # If a metric asks: whether the listed items are judged, or all but the pooled ones.
    judged: Literal["listed", "all"] | None


class Merged:
    def __init__(self, parts: Sequence[tuple[Lists, Kind]], summary: Summary) -> None:
        """One of the parts is RELEVANT, and only that one has grades."""
        self._summary, self._backend = summary, parts[0][0].backend
        counted = sorted((part for part in parts if part[1] != Kind.UNRANKED), key=lambda of: of[1])
        self._present = {kind for _, kind in counted}
        self.lists, self.kinds = counted[0][0], None
        if len(parts) > 1:
            self._merge([self._entries(*part) for part in counted])
        relevant, ignored = self._of_kind(Kind.RELEVANT), self._of_kind(Kind.IGNORED)
        assert relevant is not None
        self.levels = Levels.of(relevant)
        self.checksums = self._checksums(relevant, relevant.grades)
        self.ignored_counts = np.zeros(len(relevant), np.int64)
        if ignored is not None:
            self.ignored_counts = np.diff(ignored.bounds)
            # Scaled, so that ignoring an item does not count as finding it relevant.
            for name, sums in self._checksums(ignored).items():
                self.checksums[name] = self.checksums[name] + sums / math.e
        if summary.judged:
            self._count_judged(relevant, ignored)
        if hidden := [lists for lists, kind in parts if kind == Kind.UNRANKED]:
            own = (self.lists.cells(summary.length), self.kinds, self.lists.grades)
            self._merge([*(self._entries(lists, Kind.IGNORED) for lists in hidden), own])
            self.ignored_counts = np.diff(self._select(Kind.IGNORED).bounds)

    def _entries(self, lists: Lists, kind: Kind) -> tuple[Array, Array, Array | None]:
        kinds = self._backend.full(lists.size, int(kind), "int8")
        grades = lists.grades if kind == Kind.RELEVANT else None
        return lists.cells(self._summary.length), kinds, grades

    def _merge(self, parts: Sequence[tuple[Array, Array, Array | None]]) -> None:
        """From cells, kinds and grades. Of the entries for one pair, the earliest stays."""
        backend, xp, take = self._backend, self._backend.xp, self._backend.take
        cells = xp.concat([cells for cells, _, _ in parts])
        order = xp.argsort(cells, stable=True)
        order = take(order, backend.runs(take(cells, order))[:-1])
        grades = None
        if any(own is not None for _, _, own in parts):
            filled = [
                backend.full(of.shape[0], 0.0) if own is None else own for of, _, own in parts
            ]
            grades = take(xp.concat(filled), order)
        shape = (len(self.lists), self._summary.length)
        self.lists = Lists.from_cells(backend, take(cells, order), grades, shape)
        self.kinds = take(xp.concat([kinds for _, kinds, _ in parts]), order)

    def _of_kind(self, kind: Kind) -> Lists | None:
        if kind not in self._present:
            return None
        return self.lists if self.kinds is None else self._select(kind)

    def _select(self, kind: Kind) -> Lists:
        return self.lists.select(self._backend.positions(self.kinds == int(kind)))

    def _count_judged(self, relevant: Lists, ignored: Lists | None) -> None:
        """The same judgments give the same checksum, whether they are listed or in a matrix."""
        backend, (length, id_weights, judged) = self._backend, self._summary
        pooled, name = self._of_kind(Kind.POOLED), "position" if id_weights is None else "id"
        if judged == "listed":
            terms = [(relevant, 1), (self._of_kind(Kind.ZERO), 1)]
        else:
            items = backend.cast(backend.arange(length), "int32")
            terms = [(Lists(backend, np.array([0, length]), items), 1), (pooled, -1), (ignored, -1)]
        counts, sums = np.zeros(len(relevant)), backend.full(len(relevant), 0.0)
        for lists, sign in terms:
            if lists is not None:
                counts += sign * np.diff(lists.bounds)
                sums = sums + sign * self._checksums(lists)[name]
        for lists, scale in ((pooled, math.e), (ignored, math.pi)):
            if lists is not None:
                sums = sums + self._checksums(lists)[name] / scale
        self.judged_counts, self.checksums["judged"] = backend.asarray(counts), sums

    def _checksums(self, lists: Lists, grades: Array | None = None) -> dict[str, Array]:
        """Per query, sums that change with any item or grade."""
        backend, id_weights = self._backend, self._summary.id_weights
        sums = {"position": backend.position_checksums(lists.items, grades, lists.offsets)}
        if id_weights is not None:
            terms = backend.take(id_weights, lists.items)
            sums["id"] = backend.segment_sum(
                terms if grades is None else terms * grades, lists.offsets
            )
        return sums
