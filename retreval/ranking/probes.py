"""The items whose ranks are needed: the relevant, the ignored and the judged ones of each query."""

from __future__ import annotations

import math
import zlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, replace
from enum import IntEnum
from functools import cached_property
from typing import Any, Literal, NamedTuple

import numpy as np

from ..backends import Array, Backend
from ..backends.budget import cut
from ..backends.csr import Lists, bounds_of
from .contract import BEST, EVERY, Depth, Probes
from .ranking import Facts, Levels, relevant_count

_MOST_ENTRIES_AT_ONCE = 16_000_000

# About 100 MB a direction.
_MOST_MERGED_PAIRS = 8_000_000


def id_weights(ids: np.ndarray) -> np.ndarray:
    """Float64 values from 1 to 2, whose sums over different sets of ids differ."""
    encoded = (str(name).encode("utf-8", "surrogatepass") for name in ids.tolist())
    bits = np.fromiter(map(zlib.crc32, encoded), np.uint64, len(ids))
    # A CRC is linear in the text's bits, so sums of similar ids' would often agree.
    for _ in range(2):
        bits *= np.uint64(0x9E37_79B9_7F4A_7C15)
        bits ^= bits >> np.uint64(29)
    return 1 + (bits >> np.uint64(12)) / 2.0**52


class Listing(NamedTuple):
    """The lists of some queries. Those of one class share a list."""

    lists: Lists
    classes: np.ndarray | None = None  # each query's list; None where each has its own

    @property
    def counts(self) -> np.ndarray:
        counts = np.diff(self.lists.bounds)
        return counts if self.classes is None else counts[self.classes]

    def part(self, start: int, stop: int) -> Listing:
        if self.classes is None:
            return Listing(self.lists.part(start, stop))
        return Listing(self.lists, self.classes[start:stop])

    def of(self, queries: np.ndarray) -> Lists:
        """A list for each of these queries."""
        return self.lists.take(queries if self.classes is None else self.classes[queries])


class PairSource(ABC):
    shape: tuple[int, int]
    grade_type = "float64"  # what the caller stored the grades as
    bytes_per_cell = 0  # what `read` takes, at worst, where nothing is kept
    lowest_grade = 0.0  # the most negative grade that was given, among those read so far; or 0
    device_name = "cpu"  # where the caller's grades live

    def pooled(self) -> PairSource | None:
        """The pairs with a negative grade, if there are any."""
        return None

    def judged_zeros(self) -> PairSource | None:
        """The pairs that qrels list with grade 0. None where all are judged, as in a matrix."""
        return None

    def kept(self, backend: Backend, axis: int) -> Listing | None:
        """The lists of all queries along `axis`, unless they are made again for each block."""
        return None

    @abstractmethod
    def read(self, backend: Backend, axis: int, start: int, stop: int) -> Listing:
        """A range of queries. Safe to call from several threads."""

    def mask(self, backend: Backend, axis: int, start: int, stop: int) -> Array:
        """A range of queries as booleans of shape (queries, items), not to be written to."""
        count, length = stop - start, self.shape[1 - axis]
        cells = self.read(backend, axis, start, stop).of(np.arange(count)).cells(length)
        flat = backend.scatter(
            count * length, cells, backend.full(cells.shape[0], True, "bool"), False
        )
        return backend.xp.reshape(flat, (count, length))

    def is_read_in_threads(self, backend: Backend) -> bool:
        """Whether the threads that rank may call `read`.

        A download from a worker's thread would not follow the caller's stream.
        """
        return self.device_name in ("cpu", backend.device_name)

    @cached_property
    def cache(self) -> dict[Hashable, Any]:
        """For what evaluations prepare from this source. It is not pickled."""
        return {}

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "cache"}


class CachingPairSource(PairSource):
    """Keeps, for each backend and direction, the lists that the first evaluation there made."""

    def __init__(self, shape: tuple[int, int]) -> None:
        self.shape = shape

    @abstractmethod
    def _prepare(self, backend: Backend, axis: int) -> Listing | None: ...

    def kept(self, backend: Backend, axis: int) -> Listing | None:
        if (backend, axis) not in self.cache:
            self.cache[backend, axis] = self._prepare(backend, axis)
        return self.cache[backend, axis]

    def read(self, backend: Backend, axis: int, start: int, stop: int) -> Listing:
        kept = self.kept(backend, axis)
        assert kept is not None
        return kept.part(start, stop)


class Kind(IntEnum):
    """Of a probe. One that several sources list has the first of their kinds."""

    IGNORED = 0
    RELEVANT = 1
    FILTERED = 2  # ignored unless it is relevant. Once merged, it is IGNORED
    ZERO = 3  # listed in qrels with grade 0
    POOLED = 4  # listed with a negative grade, and so not judged
    UNRANKED = 5  # counted as whatever else it is, and then ranked as if it were ignored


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
        if Kind.FILTERED in self._present:
            self._present.add(Kind.IGNORED)
            self.kinds = self._backend.mask(self.kinds, self.kinds != int(Kind.FILTERED))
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
        is_ignored = None if self.kinds is None else self.kinds == int(Kind.IGNORED)
        looks_to_first = depth.to_first == {0.0} and depth.to_last is None
        return replace(
            self.probes,
            depths=depths,
            deepest=deepest,
            marks=marks,
            wants_only_best=looks_to_first and not deepest and self.kinds is None,
            is_ignored=is_ignored,
        )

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
    at_once = min(8 * relevant.lists.backend.piece_cells, _MOST_ENTRIES_AT_ONCE)
    parts = []
    for start, stop in cut(bounds_of(np.asarray(sizes)), at_once):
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
        relevance: PairSource,
        others: Sequence[tuple[PairSource, Kind]],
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
        self.in_threads = all(source.is_read_in_threads(backend) for source in self._sources)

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
