"""The items whose ranks are needed, and their grades."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from ..backends import Array
from ..backends.budget import cut
from ..backends.lists import Lists, bounds_of
from ..ranking.contract import BEST, EVERY, Probes
from ..ranking.depth import Depth
from ..ranking.facts import Facts, Levels, relevant_count
from .merging import Kind, Merged, Summary
from .readers import Listing

_ENTRIES_AT_ONCE = 500_000


@dataclass(eq=False)
class GradedProbes:
    """A range of queries, ready to be ranked and measured."""

    probes: Probes
    # These two stand beside `probes.items`.
    grades: Array | None  # None where every relevant item has grade 1
    kinds: Array | None  # int8; None where all are relevant
    ignored_counts: np.ndarray | None  # for each query: the probes that take no rank
    facts: Facts
    checksums: dict[str, Array]  # for each query; they tell whether two results had one relevance
    judged_counts: Array | None  # for each query, if a metric reads them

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
        return replace(self, probes=probes)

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
            None if self.judged_counts is None else choose(self.judged_counts),
        )


def graded_probes(
    relevant: Listing, others: Sequence[tuple[Listing, Kind]], summary: Summary
) -> GradedProbes:
    """Each query's items once."""
    others = [(listing, kind) for listing, kind in others if listing.counts.any()]
    listings = [*others, (relevant, Kind.RELEVANT)]
    examples, classes = shared_classes([listing for listing, _ in listings])
    sizes = sum(listing.counts[examples] for listing, _ in listings)
    is_in_place = classes is None and not others
    parts = []
    for start, stop in cut(bounds_of(np.asarray(sizes)), _ENTRIES_AT_ONCE):
        if is_in_place:
            own = [(relevant.lists.part(start, stop), Kind.RELEVANT)]
        else:
            own = [(listing.of(examples[start:stop]), kind) for listing, kind in listings]
        parts.append(Merged(own, summary))
    backend = relevant.lists.backend

    def joined(arrays: list[Array]) -> Array:
        return arrays[0] if len(arrays) == 1 else backend.xp.concat(arrays)

    lists = relevant.lists if is_in_place else Lists.join([part.lists for part in parts])
    found = GradedProbes(
        Probes(backend, lists.bounds, lists.offsets[:-1], lists.items),
        lists.grades,
        joined([part.kinds for part in parts]) if others else None,
        np.concatenate([part.ignored_counts for part in parts]) if others else None,
        Facts(Levels.join([part.levels for part in parts])),
        {name: joined([part.checksums[name] for part in parts]) for name in parts[0].checksums},
        joined([part.judged_counts for part in parts]) if summary.judged else None,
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
