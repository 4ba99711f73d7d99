"""The probes of one direction: prepared once where they fit, and otherwise made for each block."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Literal, NamedTuple

import numpy as np

from ..backends import Backend
from ..backends.lists import bounds_of
from ..ids.hashing import id_weights
from ..ranking.depth import Depth
from .merging import Kind, Summary
from .probes import GradedProbes, graded_probes, shared_classes
from .readers import Listing, Source

# About 100 MB a direction.
_MOST_MERGED_PAIRS = 8_000_000


class Unmerged(NamedTuple):
    """The lists of a range of queries, whose probes take memory only once they are asked for."""

    listings: list[Listing]
    merge: Callable[[list[Listing]], GradedProbes]

    @property
    def bounds(self) -> np.ndarray:
        return bounds_of(np.sum([listing.counts for listing in self.listings], axis=0))

    def within(self, start: int, stop: int) -> Unmerged:
        return Unmerged([listing.part(start, stop) for listing in self.listings], self.merge)

    def merged(self) -> GradedProbes:
        return self.merge(self.listings)


class ProbeReader:
    def __init__(
        self,
        relevance: Source,
        others: Sequence[tuple[Source, Kind]],
        backend: Backend,
        axis: int,
        depth: Depth,
        item_ids: np.ndarray | None,
        judged: Literal["listed", "all"] | None = None,
    ) -> None:
        self._sources = (relevance, *(source for source, _ in others))
        self._kinds = [kind for _, kind in others]
        self._backend, self._axis, self._depth = backend, axis, depth
        self.whole: GradedProbes | None = None  # if it is prepared
        self.bounds: np.ndarray | None = None  # the running count of the probes that are known
        self.bytes_per_cell = 0  # what listing the others takes, at worst
        # A download from a worker's thread would not follow the caller's stream.
        self.in_threads = all(
            of.device_name in ("cpu", backend.device_name) for of in self._sources
        )

        key = ("probes", backend, axis, bool(others), judged)
        had_others, had_ids, whole = relevance.cache.get(key, (None, None, None))
        if had_others != tuple(others) or not (
            had_ids is item_ids or np.array_equal(had_ids, np.asarray(item_ids))
        ):
            weights = None if item_ids is None else backend.asarray(id_weights(item_ids))
            self._summary = Summary(relevance.shape[1 - axis], weights, judged)
            if (whole := self._prepare()) is not None:
                relevance.cache[key] = (tuple(others), item_ids, whole)
        if whole is not None:
            self.whole = whole.to_depth(depth)
            self.bounds = whole.probes.bounds

    def read(self, start: int, stop: int) -> Unmerged:
        listings = [source.read(self._backend, self._axis, start, stop) for source in self._sources]
        return Unmerged(listings, lambda parts: self._merge(parts).to_depth(self._depth))

    def _merge(self, listings: list[Listing]) -> GradedProbes:
        others = list(zip(listings[1:], self._kinds, strict=True))
        return graded_probes(listings[0], others, self._summary)

    def _prepare(self) -> GradedProbes | None:
        kept = [source.kept(self._backend, self._axis) for source in self._sources]
        known = [listing for listing in kept if listing is not None]
        if known:
            self.bounds = Unmerged(known, self._merge).bounds
        if len(known) < len(kept):
            unknown = (
                source
                for source, listing in zip(self._sources, kept, strict=True)
                if listing is None
            )
            self.bytes_per_cell = sum(source.bytes_per_cell for source in unknown)
            return None
        if len(known) > 1:
            examples, _ = shared_classes(known)
            if sum(listing.counts[examples].sum() for listing in known) > _MOST_MERGED_PAIRS:
                return None
        return self._merge(known)
