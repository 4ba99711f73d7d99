"""What a ranker takes and gives. A ranker knows nothing of grades, tie rules or metrics."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass, field, replace
from enum import IntEnum
from typing import Any, NamedTuple, Protocol, TypeVar

import numpy as np

from ..backends import Array, Backend
from ..backends.csr import Lists, Segments, bounds_of

Layout = TypeVar("Layout")
Self = TypeVar("Self", bound="Probes")

EVERY, BEST = 1, 2  # the bits of `Probes.marks`


class Depth(NamedTuple):
    """A query's depth is the deepest of these. A threshold is a `rel`, or 0 for any grade."""

    rank: int = 0
    to_r: float | None = None  # to rank R, counted under this threshold
    to_first: frozenset[float] = frozenset()  # to the first item that reaches each threshold
    to_last: float | None = None  # to the last item that reaches this threshold

    @property
    def is_whole(self) -> bool:
        return self.to_last == 0

    @property
    def is_fixed(self) -> bool:
        """Whether it is known before the scores are."""
        return self.to_last is None and not self.to_first


WHOLE = Depth(to_last=0.0)


def deepest_of(depths: Iterable[Depth]) -> Depth:
    """The depth that reaches all of these."""
    depths = list(depths)
    if any(depth.is_whole for depth in depths):
        return WHOLE
    return Depth(
        rank=max(depth.rank for depth in depths),
        to_r=_lowest(depth.to_r for depth in depths),
        to_first=frozenset().union(*(depth.to_first for depth in depths)),
        to_last=_lowest(depth.to_last for depth in depths),
    )


def _lowest(thresholds: Iterable[float | None]) -> float | None:
    return min((threshold for threshold in thresholds if threshold is not None), default=None)


class Kind(IntEnum):
    """What a probe is. One that several sources list has the first of their kinds."""

    IGNORED = 0
    RELEVANT = 1
    FILTERED = 2  # ignored unless it is relevant. Once merged, it is IGNORED
    ZERO = 3  # listed in qrels with grade 0
    POOLED = 4  # listed with a negative grade, and so not judged
    UNRANKED = 5  # counted as whatever else it is, and then ranked as if it were ignored


class Rows:
    """Scores of any library, number type and strides."""

    bounds: np.ndarray | None = None  # for queries of different lengths, laid end to end

    def __init__(self, values: Array, bounds: np.ndarray | None = None) -> None:
        self._values = values
        self.bounds = bounds

    @property
    def values(self) -> Array:
        """(queries, items); or flat, if there are `bounds`."""
        return self._values


@dataclass(eq=False)
class Probes(Segments):
    """For each query, the items whose ranks are wanted: ascending and distinct, perhaps none.

    Without `depths`, all are wanted. With them, only those of that rank or better, those marked
    EVERY, the best of those marked BEST, and all that are tied with or ahead of one of these.
    """

    starts: Array  # int64: where each query's list begins in `items`. Queries may share a list
    items: Array  # int32
    depths: Array | None = None  # int64, one a query
    deepest: int = 0  # no depth is greater
    marks: Array | None = None  # uint8, beside `items`
    wants_only_best: bool = False  # every probe is marked BEST alone, and every depth is 0
    # Beside `items`: True for a probe that takes no rank. A ranker may leave those out, and rank as
    # if their items were not there, if it says so in `Ranks.has_ignored`.
    is_ignored: Array | None = None
    lists: Lists | None = field(default=None, init=False)  # if these probes are just their items
    _layouts: dict[Hashable, Any] = field(default_factory=dict, init=False, repr=False)

    @classmethod
    def of(cls: type[Self], lists: Lists, **fields: Any) -> Self:
        """All the items of these lists, with a subclass's own `fields`."""
        probes = cls(lists.backend, lists.bounds, lists.offsets[:-1], lists.items, **fields)
        probes.offsets = lists.offsets  # which spares a second upload
        probes.lists = lists
        return probes

    @property
    def has_fixed_depth(self) -> bool:
        """Whether the depths are known before the scores are."""
        return self.depths is not None and self.marks is None

    def positions(self) -> Array:
        """Query by query, where each probe stands in `items`."""
        if self.lists is not None:
            return self.backend.arange(self.size)
        return self.counting_from(self.starts)

    def with_depths(self: Self, depths: Array, deepest: int, marks: Array | None) -> Self:
        """The same probes, wanted only so deep."""
        probes = replace(self, depths=depths, deepest=deepest, marks=marks)
        probes.offsets, probes.lists, probes._layouts = self.offsets, self.lists, self._layouts
        return probes

    def layout(self, key: Hashable, make: Callable[[], Layout]) -> Layout:
        """What `make` works out from the items alone. Prepared probes keep it between calls."""
        if key not in self._layouts:
            self._layouts[key] = make()
        return self._layouts[key]

    def row_starts(self, length: int) -> Array:
        """Each query's first cell in a flattened (queries, length) matrix."""
        return self.layout(("rows", length), lambda: self.backend.arange(len(self)) * length)

    def cells(self, length: int) -> tuple[Array, Array]:
        """Each probe's int64 cell in that matrix, ascending, and its int32 position in `items`.

        Both have one more entry, beyond every cell, so that any search ends on an entry.
        """

        def make() -> tuple[Array, Array]:
            backend, positions = self.backend, self.positions()
            cells = self.spread(self.row_starts(length)) + backend.take(self.items, positions)
            positions = backend.cast(positions, "int32")
            return (
                backend.xp.concat([cells, backend.constant(2**63 - 1, "int64")]),
                backend.xp.concat([positions, backend.constant(0, "int32")]),
            )

        return self.layout(("cells", length), make)

    def part(self: Self, start: int, stop: int) -> Self:
        """A range of the queries."""
        if stop - start == len(self):
            return self
        bounds = self.bounds[start : stop + 1] - self.bounds[start]
        return self._of_queries(slice(start, stop), bounds, lambda values: values[start:stop])

    def take(self: Self, queries: np.ndarray) -> Self:
        """These queries, which may repeat."""
        backend, bounds = self.backend, bounds_of(np.diff(self.bounds)[queries])
        chosen = backend.asarray(queries)
        return self._of_queries(queries, bounds, lambda values: backend.take(values, chosen))

    def renumbered(self, bounds: np.ndarray, items: Array, origins: Array) -> Probes:
        """Some of the probes, renumbered. `origins` are their positions in `self.items`."""
        backend, is_ignored = self.backend, None
        if self.is_ignored is not None and self.depths is not None:
            is_ignored = backend.take(self.is_ignored, origins)
        return Probes(
            backend,
            bounds=bounds,
            starts=backend.asarray(bounds[:-1]),
            items=backend.cast(items, "int32"),
            depths=self.depths,
            deepest=self.deepest,
            wants_only_best=self.wants_only_best,
            marks=None if self.marks is None else backend.take(self.marks, origins),
            is_ignored=is_ignored,
        )

    def _of_queries(
        self: Self,
        queries: slice | np.ndarray,
        bounds: np.ndarray,
        choose: Callable[[Array], Array],
    ) -> Self:
        """`choose` picks these queries from an array on the backend."""
        depths = None if self.depths is None else choose(self.depths)
        return replace(self, bounds=bounds, starts=choose(self.starts), depths=depths)


class Ranks(NamedTuple):
    """Flat int32 or int64 arrays, one entry a probe: query by query, best first.

    Among equal scores, the lower item comes first. The probes that are not wanted are ranked too,
    or left out, or given a query's last ranks, which spares a GPU from reporting their number.
    """

    offsets: Array  # int64: where each query's entries begin
    order: Array  # the probe's position in `Probes.items`
    rank: Array  # from 1, among all the query's items
    tie_start: Array  # the rank of the first item with the same score
    tie_size: Array  # how many items have that score, the probe included
    # From a GPU, for each query: how many items lie from its first NaN on, or 0. If one is not 0,
    # the ranks mean nothing. On the CPU, a ranker raises `NaNScore` instead.
    nan_tails: Array | None = None
    has_ties: bool = True  # False only if the ranker knows that every `tie_size` is 1
    has_ignored: bool = True  # False if the ranker has taken the ignored items out itself
    # These two are given where the ranker has them at hand.
    queries: Array | None = None  # each entry's query
    group_bounds: Array | None = None  # (2, entries): its tie group's first entry, and the next's

    @staticmethod
    def empty(backend: Backend, queries: int) -> Ranks:
        """The ranks of so many queries that have no probe."""
        nothing = backend.full(0, 0, "int32")
        return Ranks(backend.full(queries + 1, 0, "int64"), nothing, nothing, nothing, nothing)

    def traced_to(self, backend: Backend, origins: Array) -> Ranks:
        """Undo `Probes.renumbered`."""
        return self._replace(order=backend.cast(backend.take(origins, self.order), "int32"))

    def replacing(self, backend: Backend, queries: np.ndarray, others: Ranks) -> Ranks:
        """With the entries of these queries taken from `others`, which has only them."""
        offsets, other_offsets = backend.to_numpy(self.offsets), backend.to_numpy(others.offsets)
        starts, sizes = offsets[:-1].copy(), np.diff(offsets)
        starts[queries] = offsets[-1] + other_offsets[:-1]
        sizes[queries] = np.diff(other_offsets)
        merged = Segments(backend, bounds_of(sizes))
        entries = merged.counting_from(backend.asarray(starts))

        def merge(ours: Array, theirs: Array) -> Array:
            both = backend.xp.concat([backend.cast(ours, "int32"), backend.cast(theirs, "int32")])
            return backend.take(both, entries)

        return Ranks(
            offsets=merged.offsets,
            order=merge(self.order, others.order),
            rank=merge(self.rank, others.rank),
            tie_start=merge(self.tie_start, others.tie_start),
            tie_size=merge(self.tie_size, others.tie_size),
            nan_tails=self.nan_tails,
        )


class NaNScore(Exception):
    """A score has no rank. Whoever knows where the block lies adds that, and tells the caller."""

    def __init__(self, query: int, item: int) -> None:
        self.query, self.item = int(query), int(item)


def refuse_nan(nan_tails: np.ndarray | None, length: int) -> None:
    """Raise `NaNScore` if `Ranks.nan_tails`, now on the host, shows a NaN."""
    if nan_tails is not None and nan_tails.any():
        query = np.flatnonzero(nan_tails)[0]
        raise NaNScore(query, length - nan_tails[query])


class Ranker(Protocol):
    """Finds the ranks of the probes among their queries' scores."""

    def __call__(self, rows: Rows, probes: Probes, lower_is_better: bool) -> Ranks: ...


class Best(NamedTuple):
    """Each query's best scores, on the host, in the order of their items."""

    bounds: np.ndarray  # (queries + 1,): where each query's entries begin
    scores: np.ndarray  # (entries,)
    items: np.ndarray  # (entries,)


class Keeper(Protocol):
    """Finds each query's best scores, exactly, and among equal ones those of the lower items."""

    def offer(self, scores: Array, first_query: int, first_item: int, is_last: bool) -> None:
        """A tile. The tiles of a range of queries come in the order of their items."""

    def best(self) -> Best: ...
