"""The scores of a range of queries, in the forms that a ranker can take."""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np

from ..backends import Array, Backend
from ..backends.arrays import MAX_SIDE
from ..backends.csr import Segments, bounds_of
from .contract import Best, Probes, Ranks, Rows
from .engine import Engine

UNJUDGED = -1


class Block(ABC):
    """The scores of a range of queries."""

    @property
    @abstractmethod
    def lengths(self) -> int | np.ndarray:
        """How many items each query ranks."""

    @abstractmethod
    def part(self, start: int, stop: int) -> Block:
        """A range of its queries."""

    @abstractmethod
    def rank(self, engine: Engine, probes: Probes, lower_is_better: bool) -> Ranks:
        """The ranks of these queries' probes. It may raise `NaNScore`."""


class WholeBlock(Block):
    """Every query has a score for every item."""

    @abstractmethod
    def take(self, backend: Backend, queries: np.ndarray, items: np.ndarray) -> WholeBlock:
        """These queries, with all the items in this order."""

    @abstractmethod
    def best(self, engine: Engine, counts: np.ndarray, lower_is_better: bool) -> Best:
        """At least that many of each query's best scores."""


class HeldBlock(WholeBlock, Rows):
    """Its scores are all in memory at once, by the time that they are ranked."""

    @property
    @abstractmethod
    def values(self) -> Array:
        """(queries, items), of any library and strides."""

    @property
    @abstractmethod
    def lengths(self) -> int: ...

    def take(self, backend: Backend, queries: np.ndarray, items: np.ndarray) -> HeldBlock:
        cells = (backend.asarray(queries[:, None]), backend.asarray(items))
        return MatrixBlock(backend.asarray(self.values)[cells])

    def rank(self, engine: Engine, probes: Probes, lower_is_better: bool) -> Ranks:
        return engine.rank(self, probes, lower_is_better)

    def best(self, engine: Engine, counts: np.ndarray, lower_is_better: bool) -> Best:
        keeper = engine.keeper(np.minimum(counts, self.lengths), lower_is_better)
        keeper.offer(self.values, 0, 0, is_last=True)
        return keeper.best()


class MatrixBlock(HeldBlock):
    """A (queries, items) array."""

    def __init__(self, values: Array) -> None:
        self._values = values

    @property
    def values(self) -> Array:
        return self._values

    @property
    def lengths(self) -> int:
        return int(self._values.shape[1])

    def part(self, start: int, stop: int) -> MatrixBlock:
        is_whole = stop - start == self._values.shape[0]
        return self if is_whole else MatrixBlock(self._values[start:stop, :])


@dataclass(eq=False)
class ListBlock(Block):
    """Each query has its own items, on the host. Among equal scores, the earlier ranks first."""

    bounds: np.ndarray  # (queries + 1,): where each query's entries begin
    scores: np.ndarray  # (entries,)
    items: np.ndarray | None  # (entries,): the item, or UNJUDGED. None: its place in the list

    @property
    def lengths(self) -> np.ndarray:
        return np.diff(self.bounds)

    def part(self, start: int, stop: int) -> ListBlock:
        span = slice(self.bounds[start], self.bounds[stop])
        items = None if self.items is None else self.items[span]
        return ListBlock(self.bounds[start : stop + 1] - span.start, self.scores[span], items)

    def rank(self, engine: Engine, probes: Probes, lower_is_better: bool) -> Ranks:
        rows, backend = Rows(self.scores, self.bounds), engine.backend
        if self.items is None:
            return engine.rank(rows, probes, lower_is_better)
        cells, positions = probes.cells(MAX_SIDE)
        candidates = np.flatnonzero(self.items != UNJUDGED)
        queries = self.bounds.searchsorted(candidates, "right") - 1
        wanted = backend.asarray(queries * MAX_SIDE + self.items[candidates])
        entries = backend.search(cells, wanted)
        matched = backend.to_numpy(backend.positions(backend.take(cells, entries) == wanted))
        origins = backend.take(positions, backend.take(entries, backend.asarray(matched)))
        listed = candidates[matched]
        places = backend.asarray(listed - self.bounds[queries[matched]])
        retrieved = probes.renumbered(listed.searchsorted(self.bounds), places, origins)
        return engine.rank(rows, retrieved, lower_is_better).traced_to(backend, origins)


def rank_without(
    block: HeldBlock, engine: Engine, probes: Probes, ignored: Probes, lower_is_better: bool
) -> Ranks:
    """Rank as if the `ignored` items were not there. None of them is a probe.

    They need no ranks of their own: it is enough to count those that beat or tie each probe. On a
    GPU, the probes must have no depths.
    """
    backend, take = engine.backend, engine.backend.take
    scores = backend.resident(block.values)
    ranks = engine.rank(Rows(scores), probes, lower_is_better)
    bounds = probes.bounds if probes.depths is None else backend.to_numpy(ranks.offsets)
    queries = np.arange(len(probes)).repeat(np.diff(bounds))
    # A pair is a ranked probe and one of its query's ignored items.
    pairs = Segments(backend, bounds_of(np.diff(ignored.bounds)[queries]))
    if not pairs.size:
        return ranks
    rows, items = backend.asarray(queries), take(probes.items, ranks.order)
    probe_scores = pairs.spread(backend.cells(scores, rows, items))
    ignored_items = take(ignored.items, pairs.counting_from(take(ignored.starts, rows)))
    ignored_scores = backend.cells(scores, pairs.spread(rows), ignored_items)

    def count(is_counted: Array) -> Array:
        counts = backend.segment_sum(backend.cast(is_counted, "float64"), pairs.offsets)
        return backend.cast(counts, "int32")

    ahead = count(
        ignored_scores < probe_scores if lower_is_better else ignored_scores > probe_scores
    )
    rank, tie_start, tie_size = ranks.rank - ahead, ranks.tie_start - ahead, ranks.tie_size
    is_tied = ignored_scores == probe_scores
    if not backend.has_cheap_reads or backend.xp.any(is_tied):
        rank = rank - count(is_tied & (ignored_items < pairs.spread(items)))
        tie_size = tie_size - count(is_tied)
    return ranks._replace(rank=rank, tie_start=tie_start, tie_size=tie_size)


def rank_renumbered(
    block: Block, engine: Engine, probes: Probes, numbers: np.ndarray, lower_is_better: bool
) -> Ranks:
    """Rank in a block that has item i at `numbers[i]`, or lacks it if that is negative."""
    backend = engine.backend
    positions = probes.positions()
    items = numbers[backend.to_numpy(backend.take(probes.items, positions))]
    kept = np.flatnonzero(items >= 0)
    queries = probes.bounds.searchsorted(kept, "right") - 1
    order = kept[np.argsort(queries * MAX_SIDE + items[kept], kind="stable")]
    origins = backend.take(positions, backend.asarray(order))
    moved = probes.renumbered(
        kept.searchsorted(probes.bounds), backend.asarray(items[order]), origins
    )
    return block.rank(engine, moved, lower_is_better).traced_to(backend, origins)


def take_cells(values: Array, rows: slice | np.ndarray, columns: slice | np.ndarray) -> Array:
    """A view if both are slices. Any library takes numpy's indices."""
    if isinstance(rows, np.ndarray) and isinstance(columns, np.ndarray):
        return values[rows[:, None], columns]
    return values[rows, columns]
