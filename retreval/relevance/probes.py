"""The items whose ranks are needed, the relevant and the ignored ones, and their grades."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from enum import IntEnum

import numpy as np

from ..backends import Array, Backend
from ..backends.budget import cut
from ..backends.lists import Lists, bounds_of
from ..ranking.contract import BEST, EVERY, Probes
from ..ranking.depth import Depth
from ..ranking.facts import Facts, Levels, relevant_count
from .readers import Listing

_ENTRIES_AT_ONCE = 500_000


class Kind(IntEnum):
    """Of a probe. One that several sources list has the first of their kinds."""

    IGNORED = 0
    RELEVANT = 1


@dataclass(eq=False)
class GradedProbes:
    """A range of queries, ready to be ranked and measured."""

    probes: Probes
    # These two stand beside `probes.items`.
    grades: Array | None  # None where every relevant item has grade 1
    kinds: Array | None  # int8; None where all are relevant
    ignored_counts: np.ndarray | None  # for each query
    facts: Facts
    checksums: dict[str, Array]  # for each query; they tell whether two results had one relevance

    def part(self, start: int, stop: int) -> GradedProbes:
        if stop - start == len(self.probes):
            return self
        counts = None if self.ignored_counts is None else self.ignored_counts[start:stop]
        return self._of_queries(self.probes.part(start, stop), counts, lambda of: of[start:stop])

    def take(self, queries: np.ndarray) -> GradedProbes:
        backend = self.probes.backend
        counts = None if self.ignored_counts is None else self.ignored_counts[queries]
        chosen = backend.asarray(queries)
        return self._of_queries(
            self.probes.take(queries), counts, lambda of: backend.take(of, chosen)
        )

    def to_depth(self, depth: Depth) -> GradedProbes:
        """With probes that tell the ranker how deep to go."""
        if depth.is_whole or (self.grades is None and depth.to_last is not None):
            return self
        probes = self.facts.kept(depth, lambda: self._probes_to(depth))
        return GradedProbes(
            probes, self.grades, self.kinds, self.ignored_counts, self.facts, self.checksums
        )

    def _probes_to(self, depth: Depth) -> Probes:
        backend, xp = self.probes.backend, self.probes.backend.xp
        depths, deepest = backend.full(len(self.probes), depth.rank, "int64"), depth.rank
        if depth.to_r is not None:
            to_r = backend.cast(self.facts.known(relevant_count, depth.to_r), "int64")
            depths = xp.maximum(depths, to_r)
            deepest = max(deepest, int(self.facts.highest(relevant_count, depth.to_r)))
        if deepest and self.ignored_counts is not None:
            depths = depths + backend.asarray(self.ignored_counts)
            deepest += int(self.ignored_counts.max())
        marks = None if depth.is_fixed else self._marks(depth)
        return replace(self.probes, depths=depths, deepest=deepest, marks=marks)

    def _marks(self, depth: Depth) -> Array:
        backend, size = self.probes.backend, self.probes.items.shape[0]

        def reaching(threshold: float, mark: int) -> Array:
            if self.grades is None:
                chosen = backend.full(size, threshold <= 1, "bool")
            else:
                chosen = self.grades >= threshold
            if self.kinds is not None:
                chosen = chosen & (self.kinds == int(Kind.RELEVANT))
            return backend.cast(chosen, "uint8") * mark

        marks = backend.full(size, 0, "uint8")
        if depth.to_last is not None:
            marks |= reaching(depth.to_last, EVERY)
        if depth.to_first:
            # One best probe stands for one threshold. With several, take all that could be first.
            marks |= reaching(min(depth.to_first), BEST if len(depth.to_first) == 1 else EVERY)
        return marks

    def _of_queries(
        self, probes: Probes, ignored_counts: np.ndarray | None, choose: Callable[[Array], Array]
    ) -> GradedProbes:
        checksums = {name: choose(sums) for name, sums in self.checksums.items()}
        return GradedProbes(
            probes,
            self.grades,
            self.kinds,
            ignored_counts,
            self.facts.of_queries(choose),
            checksums,
        )


def graded_probes(
    relevant: Listing, removals: Sequence[Listing], length: int, id_weights: Array | None
) -> GradedProbes:
    """Each query's items once. `id_weights` gives each item a number that stands for its id."""
    removals = [listing for listing in removals if listing.counts.any()]
    listings = [*removals, relevant]
    examples, classes = shared_classes(listings)
    sizes = sum(listing.counts[examples] for listing in listings)
    parts = []
    for start, stop in cut(bounds_of(np.asarray(sizes)), _ENTRIES_AT_ONCE):
        if classes is None and not removals:
            own = [relevant.lists.part(start, stop)]
        else:
            own = [listing.of(examples[start:stop]) for listing in listings]
        parts.append(_Part(own[-1], own[:-1], length, id_weights))
    backend = relevant.lists.backend

    def joined(arrays: list[Array]) -> Array:
        return arrays[0] if len(arrays) == 1 else backend.xp.concat(arrays)

    lists = (
        relevant.lists
        if classes is None and not removals
        else Lists.join([part.lists for part in parts])
    )
    found = GradedProbes(
        Probes(backend, lists.bounds, lists.offsets[:-1], lists.items),
        lists.grades,
        joined([part.kinds for part in parts]) if removals else None,
        np.concatenate([part.ignored_counts for part in parts]) if removals else None,
        Facts(Levels.join([part.levels for part in parts])),
        {name: joined([part.checksums[name] for part in parts]) for name in parts[0].checksums},
    )
    return found if classes is None else found.take(classes)


def shared_classes(listings: Sequence[Listing]) -> tuple[np.ndarray, np.ndarray | None]:
    """One query of each class that the listings together tell apart, and each query's class."""
    combined = np.zeros_like(listings[0].counts)
    for listing in listings:
        if listing.classes is None:
            return np.arange(combined.size), None
        combined = combined * len(listing.lists) + listing.classes
        _, examples, combined = np.unique(combined, return_index=True, return_inverse=True)
    return examples, combined


class _Part:
    """Some lists, merged and summarised."""

    def __init__(
        self, relevant: Lists, removals: Sequence[Lists], length: int, id_weights: Array | None
    ) -> None:
        self.lists = relevant
        ignored = None
        if removals:
            self.lists, self.kinds = _merged(
                [*((of, Kind.IGNORED) for of in removals), (relevant, Kind.RELEVANT)], length
            )
            relevant, ignored = self._of_kind(Kind.RELEVANT), self._of_kind(Kind.IGNORED)
            ignored.grades, self.ignored_counts = None, np.diff(ignored.bounds)
        self.levels = Levels.of(relevant)
        self.checksums = _checksums(relevant, id_weights)
        if ignored is not None:
            # Scaled, so that ignoring an item does not count as finding it relevant.
            for name, sums in _checksums(ignored, id_weights).items():
                self.checksums[name] = self.checksums[name] + sums / math.e

    def _of_kind(self, kind: Kind) -> Lists:
        return self.lists.select(self.lists.backend.positions(self.kinds == int(kind)))


def _merged(parts: Sequence[tuple[Lists, Kind]], length: int) -> tuple[Lists, Array]:
    """Of the entries for one pair, the one in the earliest part stays."""
    backend: Backend = parts[0][0].backend
    xp, take = backend.xp, backend.take
    cells = xp.concat([lists.cells(length) for lists, _ in parts])
    order = xp.argsort(cells, stable=True)
    order = take(order, backend.runs(take(cells, order))[:-1])
    kinds = xp.concat([backend.full(lists.size, int(kind), "int8") for lists, kind in parts])
    grades = None
    if any(lists.grades is not None and kind == Kind.RELEVANT for lists, kind in parts):
        own = [
            lists.grades if kind == Kind.RELEVANT else backend.full(lists.size, 0.0)
            for lists, kind in parts
        ]
        grades = take(xp.concat(own), order)
    shape = (len(parts[0][0]), length)
    return Lists.from_cells(backend, take(cells, order), grades, shape), take(kinds, order)


def _checksums(lists: Lists, id_weights: Array | None) -> dict[str, Array]:
    """Per query, sums that change with any item or grade."""
    backend = lists.backend
    sums = {"position": backend.position_checksums(lists.items, lists.grades, lists.offsets)}
    if id_weights is not None:
        terms = backend.take(id_weights, lists.items)
        sums["id"] = backend.segment_sum(
            terms if lists.grades is None else terms * lists.grades, lists.offsets
        )
    return sums
