"""The items whose ranks are needed: the relevant, the ignored and the judged ones of each query.

A `PairSource` gives each query's items as `Lists`. `ProbeBuilder` merges the lists of all
the sources into `GradedProbes`, which a block is ranked and measured with.
"""

from __future__ import annotations

import math
import zlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from operator import itemgetter
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np

from ..backends import Array, Backend
from ..backends.csr import Lists, bounds_of, cut, joined_bounds
from .contract import BEST, EVERY, Depth, Kind, Probes
from .device import MOST_COUNTED
from .ranking import Levels, relevant_count

# Merging takes about 60 bytes an entry.
_MOST_ENTRIES_AT_ONCE = 16_000_000
# What is merged once and kept takes about 100 MB a direction.
_MOST_MERGED_PAIRS = 8_000_000
# Past this share of a row, a depth saves a GPU little.
_DEEPEST_MARKED_SHARE = 1 / 16
# Ignored items are set aside if they are this many times the relevant ones,
_LEAST_IGNORED_A_RELEVANT = 2
# and each is then compared with no more than this many of those, on average.
_MOST_COMPARISONS_AN_IGNORED = 3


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
    """Lists that the queries of one class share. It answers as `Lists` do."""

    lists: Lists  # one for each class
    classes: np.ndarray  # (queries,): each query's list

    @property
    def counts(self) -> np.ndarray:
        """How many items each query has."""
        return self.lists.counts[self.classes]

    def part(self, start: int, stop: int) -> Listing:
        """A range of queries."""
        return Listing(self.lists, self.classes[start:stop])

    def of(self, queries: np.ndarray) -> Lists:
        """A list for each of these queries."""
        return self.lists.of(self.classes[queries])

    def items_of(self, query: int) -> Array:
        """One query's items, as a view."""
        return self.lists.items_of(self.classes[query])


AnyLists: TypeAlias = Lists | Listing


class PairSource(ABC):
    """Pairs of a query and an item, with their grades if they are a relevance."""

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

    def kept(self, backend: Backend, axis: int) -> AnyLists | None:
        """The lists of all queries along `axis`, unless they are made again for each block."""
        return None

    @abstractmethod
    def read(self, backend: Backend, axis: int, start: int, stop: int) -> AnyLists:
        """A range of queries. Safe to call from several threads."""

    def mask(self, backend: Backend, axis: int, start: int, stop: int) -> Array:
        """A range of queries as booleans of shape (queries, items), not to be written to."""
        queries = np.arange(stop - start)
        lists = self.read(backend, axis, start, stop).of(queries)
        shape, rows = (queries.size, self.shape[1 - axis]), lists.spread(backend.asarray(queries))
        return backend.matrix_of(shape, rows, lists.items, backend.full(lists.size, True, "bool"))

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
    def _prepare(self, backend: Backend, axis: int) -> AnyLists | None: ...

    def kept(self, backend: Backend, axis: int) -> AnyLists | None:
        if (backend, axis) not in self.cache:
            self.cache[backend, axis] = self._prepare(backend, axis)
        return self.cache[backend, axis]

    def read(self, backend: Backend, axis: int, start: int, stop: int) -> AnyLists:
        kept = self.kept(backend, axis)
        assert kept is not None
        return kept.part(start, stop)


@dataclass(eq=False, kw_only=True)
class GradedProbes(Probes):
    """Probes with what a ranker need not know: their grades, and what follows from those."""

    # These two stand beside `items`.
    grades: Array | None  # float64; None where every relevant item has grade 1
    kinds: Array | None  # int8, of `Kind`; None where all are relevant
    ignored_counts: np.ndarray | None  # (queries,): how many of the probes take no rank
    levels: Levels
    checksums: dict[str, Array]  # each (queries,); they tell whether two relevances are one
    judged_counts: Array | None  # (queries,), if a metric reads them
    # Ignored items that are no probes. `rank_without` takes them out of the ranks.
    set_aside: Probes | None = None
    _by_depth: dict[Depth, GradedProbes] = field(default_factory=dict, init=False, repr=False)

    def to_depth(self, depth: Depth) -> GradedProbes:
        """The same probes, which tell the ranker how deep to go."""
        if depth.is_whole or (self.grades is None and depth.to_last is not None):
            return self
        if self.set_aside is not None and not self.backend.has_cheap_reads:
            return self  # so few are counted at any depth, and a GPU then need not report how many
        if depth not in self._by_depth:
            self._by_depth[depth] = self._probes_to(depth)
        return self._by_depth[depth]

    def _probes_to(self, depth: Depth) -> GradedProbes:
        backend, xp = self.backend, self.backend.xp
        depths = backend.full(len(self), depth.rank, "int64")
        if depth.to_r is not None:
            to_r = backend.cast(self.levels.known(relevant_count, depth.to_r), "int64")
            depths = xp.maximum(depths, to_r)
        deepest = self.least_depth(depth)
        ignored = self.ignored_counts if self.set_aside is None else np.diff(self.set_aside.bounds)
        if deepest and ignored is not None:
            depths = depths + backend.asarray(ignored)
            deepest += int(ignored.max())
        probes = self.with_depths(depths, deepest, None if depth.is_fixed else self._marks(depth))
        if self.kinds is not None:
            probes.is_ignored = self.kinds == int(Kind.IGNORED)
        elif depth.to_first == {0.0} and depth.to_last is None:
            probes.wants_only_best = not deepest
        return probes

    def least_depth(self, depth: Depth) -> int:
        """The deepest rank that any query is known to need, before the ignored items are added."""
        if depth.to_r is None:
            return depth.rank
        return max(depth.rank, int(self.levels.highest(relevant_count, depth.to_r)))

    def _marks(self, depth: Depth) -> Array:
        """`Probes.marks`, for a depth that depends on the scores."""
        backend, size = self.backend, self.items.shape[0]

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
        self, queries: slice | np.ndarray, bounds: np.ndarray, choose: Callable[[Array], Array]
    ) -> GradedProbes:
        chosen = super()._of_queries(queries, bounds, choose)
        chosen.levels = self.levels.of_queries(choose)
        chosen.checksums = {name: choose(sums) for name, sums in self.checksums.items()}
        if self.ignored_counts is not None:
            chosen.ignored_counts = self.ignored_counts[queries]
        if self.judged_counts is not None:
            chosen.judged_counts = choose(self.judged_counts)
        if self.set_aside is not None:
            aside_bounds = bounds_of(np.diff(self.set_aside.bounds)[queries])
            chosen.set_aside = self.set_aside._of_queries(queries, aside_bounds, choose)
        return chosen


class ProbeBuilder:
    """Builds the `GradedProbes` of the queries along one axis.

    If every source keeps its lists, all the queries are built at once, as `whole`, which the
    relevance keeps for the next call. Otherwise each block is `read`, and built in `pieces`.
    """

    def __init__(
        self,
        relevance: PairSource,
        others: Sequence[tuple[PairSource, Kind]],
        backend: Backend,
        axis: int,
        depth: Depth,
        item_ids: np.ndarray | None,
        judged: Literal["listed", "all"] | None = None,
        may_set_aside: bool = False,
    ) -> None:
        """`judged` is given if a metric asks: the listed items are judged, or all but the pooled.

        With `may_set_aside`, ignored items are kept apart from the probes where that is quicker.
        """
        self._sources = [relevance, *(source for source, _ in others)]
        self._kinds = [Kind.RELEVANT, *(kind for _, kind in others)]
        self._backend = backend
        self._axis = axis
        self._length = relevance.shape[1 - axis]
        self._depth = depth
        self._judged = judged
        self._may_set_aside = may_set_aside
        self._id_weights: Array | None = None  # for each item, a number that stands for its id
        self.in_threads = all(source.is_read_in_threads(backend) for source in self._sources)
        self.bounds: np.ndarray | None = None  # the running count of the entries that are known
        self.bytes_per_cell = 0  # what listing the others takes, at worst

        key = ("probes", backend, axis, bool(others), judged, may_set_aside)
        had_others, had_ids, whole, bounds = relevance.cache.get(key, (None, None, None, None))
        has_same_ids = had_ids is item_ids or np.array_equal(had_ids, np.asarray(item_ids))
        if had_others == tuple(others) and has_same_ids:
            self.bounds = bounds
        else:
            if item_ids is not None:
                self._id_weights = backend.asarray(id_weights(item_ids))
            if (whole := self._prepare()) is not None:
                relevance.cache[key] = (tuple(others), item_ids, whole, self.bounds)
        self.whole: GradedProbes | None = None if whole is None else whole.to_depth(depth)

    def read(self, start: int, stop: int) -> list[AnyLists]:
        """Each source's listing of a range of queries."""
        return [source.read(self._backend, self._axis, start, stop) for source in self._sources]

    def pieces(
        self, listings: Sequence[AnyLists], most_entries: float
    ) -> Iterator[tuple[int, int, GradedProbes]]:
        """Ranges of the queries that were `read`, of about so many entries, and their probes."""
        for start, stop in cut(_running_count(listings), most_entries):
            graded = self._build([listing.part(start, stop) for listing in listings])
            # These probes serve once. On a GPU, deep marks then cost more than they save.
            is_deep = not self._backend.has_cheap_reads and not self._depth.is_fixed
            is_deep = (
                is_deep and graded.least_depth(self._depth) > _DEEPEST_MARKED_SHARE * self._length
            )
            yield start, stop, graded if is_deep else graded.to_depth(self._depth)

    def _prepare(self) -> GradedProbes | None:
        """The probes of all queries, unless they are not known or would take too much memory."""
        known = []
        for source in self._sources:
            if (listing := source.kept(self._backend, self._axis)) is None:
                self.bytes_per_cell += source.bytes_per_cell
            else:
                known.append(listing)
        if known:
            self.bounds = _running_count(known)
        if len(known) < len(self._sources):
            return None
        if len(known) > 1:
            examples, _ = _shared_classes(known)
            if sum(listing.counts[examples].sum() for listing in known) > _MOST_MERGED_PAIRS:
                return None
        return self._build(known)

    def _build(self, listings: Sequence[AnyLists]) -> GradedProbes:
        """From each source's listing. Queries whose lists are all shared are merged once."""
        used = [
            (listing, kind)
            for listing, kind in zip(listings, self._kinds, strict=True)
            if kind == Kind.RELEVANT or listing.counts.any()
        ]
        relevant, backend = listings[0], self._backend
        examples, classes = _shared_classes([listing for listing, _ in used])
        sets_aside = self._is_worth_setting_aside(used)
        sizes = np.sum([listing.counts[examples] for listing, _ in used], axis=0)
        parts = []
        at_once = min(8 * backend.piece_cells, _MOST_ENTRIES_AT_ONCE)
        for start, stop in cut(bounds_of(sizes), at_once):
            lists = []
            for listing, kind in used:
                if isinstance(listing, Lists):
                    lists.append((listing.part(start, stop), kind))
                else:
                    lists.append((listing.of(examples[start:stop]), kind))
            parts.append(self._grade(lists, sets_aside))
        graded = parts[0]
        if len(parts) > 1:
            unchanged = relevant if len(used) == 1 and isinstance(relevant, Lists) else None
            graded = _joined(parts, unchanged)
        return graded if classes is None else graded.take(classes)

    def _is_worth_setting_aside(self, used: Sequence[tuple[AnyLists, Kind]]) -> bool:
        """Whether comparing the ignored items with the relevant ones beats ranking them."""
        (relevant, _), *others = used
        if not self._may_set_aside or not others:
            return False
        if any(kind not in (Kind.IGNORED, Kind.FILTERED) for _, kind in others):
            return False
        counts, ignored = relevant.counts, sum(listing.counts for listing, _ in others)
        if not self._backend.has_cheap_reads and counts.max() > MOST_COUNTED:
            return False
        total = np.sum(ignored)
        are_many = total >= _LEAST_IGNORED_A_RELEVANT * counts.sum()
        return bool(are_many and np.sum(counts * ignored) <= _MOST_COMPARISONS_AN_IGNORED * total)

    def _grade(self, parts: Sequence[tuple[Lists, Kind]], sets_aside: bool) -> GradedProbes:
        """The probes of lists that each have one list a query. The first are the relevant."""
        backend = self._backend
        merged, kinds, ignored_counts, set_aside = parts[0][0], None, None, None
        by_kind = {Kind.RELEVANT: merged}
        if sets_aside:
            merged, apart = self._apart(parts)
            by_kind = {Kind.RELEVANT: merged, Kind.IGNORED: apart}
            set_aside = Probes.of(apart)
        elif len(parts) > 1:
            counted = sorted(
                (part for part in parts if part[1] != Kind.UNRANKED), key=itemgetter(1)
            )
            merged, kinds = self._merge(counted)
            present = {kind for _, kind in counted}
            if Kind.FILTERED in present:
                present = present - {Kind.FILTERED} | {Kind.IGNORED}
                kinds = backend.mask(kinds, kinds != int(Kind.FILTERED))  # since IGNORED is 0
            by_kind = {kind: _of_kind(merged, kinds, kind) for kind in present}
            ignored = by_kind.get(Kind.IGNORED)
            if hidden := [(lists, Kind.IGNORED) for lists, kind in parts if kind == Kind.UNRANKED]:
                merged, kinds = self._merge([*hidden, (merged, kinds)])
                ignored = _of_kind(merged, kinds, Kind.IGNORED)
            ignored_counts = np.zeros(len(merged), np.int64)
            if ignored is not None:
                ignored_counts = np.diff(ignored.bounds)

        relevant = by_kind[Kind.RELEVANT]
        checksums = self._checksums(relevant, relevant.grades)
        if Kind.IGNORED in by_kind:
            # Scaled, so that ignoring an item does not count as finding it relevant.
            for name, sums in self._checksums(by_kind[Kind.IGNORED]).items():
                checksums[name] = checksums[name] + sums / math.e
        judged_counts = None
        if self._judged:
            judged_counts, checksums["judged"] = self._count_judged(by_kind)
        return GradedProbes.of(
            merged,
            grades=merged.grades,
            kinds=kinds,
            ignored_counts=ignored_counts,
            levels=Levels.of(relevant),
            checksums=checksums,
            judged_counts=judged_counts,
            set_aside=set_aside,
        )

    def _merge(self, parts: Sequence[tuple[Lists, Kind | Array]]) -> tuple[Lists, Array]:
        """All these lists as one, and each entry's kind. Of those for one pair, the earliest stays.

        A part has one kind, or one an entry. Only relevant entries keep their grades.
        """
        backend, xp, take = self._backend, self._backend.xp, self._backend.take
        cells = xp.concat([lists.cells(self._length) for lists, _ in parts])
        order = xp.argsort(cells, stable=True)
        order = take(order, backend.runs(take(cells, order))[:-1])
        kinds, grades = [], []
        for lists, kind in parts:
            is_one_kind = isinstance(kind, Kind)
            kinds.append(backend.full(lists.size, int(kind), "int8") if is_one_kind else kind)
            is_graded = not is_one_kind or kind == Kind.RELEVANT
            grades.append(lists.grades if is_graded else None)
        merged_grades = None
        if any(part is not None for part in grades):
            filled = [
                backend.full(lists.size, 0.0) if part is None else part
                for (lists, _), part in zip(parts, grades, strict=True)
            ]
            merged_grades = take(xp.concat(filled), order)
        shape = (len(parts[0][0]), self._length)
        return (
            Lists.from_cells(backend, take(cells, order), merged_grades, shape),
            take(xp.concat(kinds), order),
        )

    def _apart(self, parts: Sequence[tuple[Lists, Kind]]) -> tuple[Lists, Lists]:
        """The relevant and the ignored items, with no pair in both."""
        (relevant, _), *others = parts
        for lists, kind in others:
            if kind == Kind.IGNORED:
                relevant = relevant.without(lists, self._length)
        ignored = [
            (lists if kind == Kind.IGNORED else lists.without(relevant, self._length), Kind.IGNORED)
            for lists, kind in others
        ]
        return relevant, ignored[0][0] if len(ignored) == 1 else self._merge(ignored)[0]

    def _count_judged(self, by_kind: dict[Kind, Lists]) -> tuple[Array, Array]:
        """Each query's number of judged items, and their checksum.

        The same judgments give the same checksum, whether they are listed or in a matrix.
        """
        backend, relevant = self._backend, by_kind[Kind.RELEVANT]
        pooled, ignored = by_kind.get(Kind.POOLED), by_kind.get(Kind.IGNORED)
        name = "position" if self._id_weights is None else "id"
        if self._judged == "listed":
            terms = [(relevant, 1), (by_kind.get(Kind.ZERO), 1)]
        else:
            items = backend.cast(backend.arange(self._length), "int32")
            everything = Lists(backend, np.array([0, self._length]), items)
            terms = [(everything, 1), (pooled, -1), (ignored, -1)]
        counts, sums = np.zeros(len(relevant)), backend.full(len(relevant), 0.0)
        for lists, sign in terms:
            if lists is not None:
                counts += sign * np.diff(lists.bounds)
                sums = sums + sign * self._checksums(lists)[name]
        for lists, scale in ((pooled, math.e), (ignored, math.pi)):
            if lists is not None:
                sums = sums + self._checksums(lists)[name] / scale
        return backend.asarray(counts), sums

    def _checksums(self, lists: Lists, grades: Array | None = None) -> dict[str, Array]:
        """Per query, sums that change with any item or grade."""
        backend = self._backend
        sums = {
            "position": backend.position_checksums(lists.items, grades, lists.offsets, self._length)
        }
        if self._id_weights is not None:
            terms = backend.take(self._id_weights, lists.items)
            terms = terms if grades is None else terms * grades
            sums["id"] = backend.segment_sum(terms, lists.offsets)
        return sums


def _of_kind(lists: Lists, kinds: Array, kind: Kind) -> Lists:
    return lists.select(lists.backend.positions(kinds == int(kind)))


def _running_count(listings: Sequence[AnyLists]) -> np.ndarray:
    """How many entries the listings together have before each query, and after the last."""
    return bounds_of(np.sum([listing.counts for listing in listings], axis=0))


def _shared_classes(listings: Sequence[AnyLists]) -> tuple[np.ndarray, np.ndarray | None]:
    """One query of each class that the listings together tell apart, and each query's class."""
    combined = np.zeros_like(listings[0].counts)
    for listing in listings:
        if isinstance(listing, Lists):
            return np.arange(combined.size), None
        combined = combined * len(listing.lists) + listing.classes
        _, examples, combined = np.unique(combined, return_index=True, return_inverse=True)
    return examples, combined


def _joined(parts: Sequence[GradedProbes], lists: Lists | None) -> GradedProbes:
    """The queries of all the parts. `lists` has their items and grades, if those exist already."""
    backend, first = parts[0].backend, parts[0]

    def concat(arrays: Sequence[Array]) -> Array:
        return None if arrays[0] is None else backend.xp.concat(arrays)

    def join(probes: Sequence[Probes], grades: Array | None = None) -> Lists:
        items = concat([part.items for part in probes])
        return Lists(backend, joined_bounds(probes), items, grades)

    if lists is None:
        lists = join(parts, concat([part.grades for part in parts]))
    counts = [part.ignored_counts for part in parts if part.ignored_counts is not None]
    set_aside = [part.set_aside for part in parts if part.set_aside is not None]
    return GradedProbes.of(
        lists,
        grades=lists.grades,
        kinds=concat([part.kinds for part in parts]),
        ignored_counts=np.concatenate(counts) if counts else None,
        levels=Levels.join([part.levels for part in parts]),
        checksums={
            name: concat([part.checksums[name] for part in parts]) for name in first.checksums
        },
        judged_counts=concat([part.judged_counts for part in parts]),
        set_aside=Probes.of(join(set_aside)) if set_aside else None,
    )
