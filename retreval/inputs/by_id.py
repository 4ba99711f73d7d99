"""Scores of a whole gallery against qrels: items matched by id, and ties ordered by id.

Sorting a million ids and reading the items in that order would cost more than the ranking. So each
query is ranked as it lies, and only those in which a probe is tied are ranked again.

The scores stay as they are. It is the few probes that are renumbered, block by block.
"""

from __future__ import annotations

import threading
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache

import numpy as np

from ..backends import Array
from ..backends.csr import bounds_of
from ..ranking.blocks import UNJUDGED, Block, WholeBlock, rank_renumbered
from ..ranking.contract import NaNScore, Probes, Ranks, refuse_nan
from ..ranking.engine import Engine
from .scores import BlockReader, ReadPlan, Row, Scores


def id_order(names: np.ndarray) -> np.ndarray:
    """The positions of these ids, by ascending id: the order of ties wherever they go by id."""
    texts = names.tolist()
    return np.array(sorted(range(len(texts)), key=texts.__getitem__), np.int64)


def in_id_order(reader: BlockReader, item_ids: np.ndarray) -> BlockReader:
    """A reader of the same blocks, in which equal scores stand by ascending id."""

    lock = threading.Lock()

    @cache
    def sort_ids() -> tuple[np.ndarray, np.ndarray]:
        items = id_order(item_ids)
        return items, np.argsort(items)

    def order() -> tuple[np.ndarray, np.ndarray]:
        """The items by ascending id, and each item's place among those."""
        with lock:  # so that only the first thread to ask sorts them
            return sort_ids()

    def read(start: int, stop: int) -> Block:
        block = reader.read(start, stop)
        assert isinstance(block, WholeBlock)
        return _InIdOrder(block, order)

    copied = 0 if reader.in_tiles else 8 * len(item_ids)
    return reader._replace(read=read, bytes_per_query=reader.bytes_per_query + copied)


@dataclass(eq=False)
class _InIdOrder(Block):
    """A block that ranks its tied queries again, with the items in the order of their ids."""

    block: WholeBlock
    order: Callable[[], tuple[np.ndarray, np.ndarray]]

    @property
    def lengths(self) -> int | np.ndarray:
        return self.block.lengths

    def part(self, start: int, stop: int) -> Block:
        block = self.block.part(start, stop)
        assert isinstance(block, WholeBlock)
        return _InIdOrder(block, self.order)

    def rank(self, engine: Engine, probes: Probes, lower_is_better: bool) -> Ranks:
        backend, ranks = engine.backend, self.block.rank(engine, probes, lower_is_better)
        if not ranks.has_ties:
            return ranks
        tied = backend.to_numpy(backend.positions(ranks.tie_size > 1))
        if not tied.size:
            return ranks
        queries = np.unique(backend.to_numpy(ranks.offsets).searchsorted(tied, "right") - 1)
        items, places = self.order()
        block = self.block.take(backend, queries, items)
        again = rank_renumbered(block, engine, probes.take(queries), places, lower_is_better)
        return ranks.replacing(backend, queries, again)


class AgainstQrels(Scores):
    """Scores in the rows and columns of qrels. A query that they lack retrieves nothing."""

    def __init__(self, scores: Scores, places: tuple[np.ndarray, np.ndarray]) -> None:
        """`places` says where each of the qrels' rows and columns is in `scores`, or −1."""
        self._scores, self._places = scores, places
        self.shape = (len(places[0]), len(places[1]))
        self.is_similarity, self.rescoring = scores.is_similarity, scores.rescoring

    def sample(self) -> Array:
        return self._scores.sample()

    def longest(self, axis: int) -> int:
        return self._scores.longest(axis)

    def explain_nan(self) -> None:
        self._scores.explain_nan()

    def place(self, axis: int, query: int, item: int) -> str:
        return self._scores.place(axis, self._places[axis][query], item)

    def reader(self, axis: int, read_plan: ReadPlan) -> BlockReader:
        is_present = self._places[axis] >= 0
        present, before = self._places[axis][is_present], bounds_of(is_present)
        scores = self._scores.select(*((None, present) if axis else (present, None)))
        item_ids = scores.ids[1 - axis].names
        assert item_ids is not None
        inner = in_id_order(scores.reader(axis, read_plan), item_ids)

        def read(start: int, stop: int) -> Block:
            low, high = int(before[start]), int(before[stop])
            block = inner.read(low, high) if low < high else None
            return _Renumbered(block, is_present[start:stop], self._places[1 - axis], len(item_ids))

        return inner._replace(read=read)

    def row_reader(self, axis: int, read_plan: ReadPlan) -> Callable[[int], Row]:
        read_scores = self._scores.row_reader(axis, read_plan)
        items = np.full(self._scores.shape[1 - axis] + 1, UNJUDGED)  # the last takes the absent
        items[self._places[1 - axis]] = np.arange(self.shape[1 - axis])

        def read(query: int) -> Row:
            if (place := int(self._places[axis][query])) < 0:
                return Row(np.empty(0), np.empty(0, np.int64), np.empty(0, object))
            return read_scores(place)._replace(items=items[:-1])

        return read


@dataclass(eq=False)
class _Renumbered(Block):
    """A block of the scores, ranked with probes that are numbered as the qrels are."""

    block: Block | None  # of the queries that are present
    is_present: np.ndarray
    numbers: np.ndarray  # each of the qrels' items in the block, or −1
    length: int

    @property
    def lengths(self) -> np.ndarray:
        return self.is_present * self.length

    def part(self, start: int, stop: int) -> Block:
        low, high = (int(self.is_present[:end].sum()) for end in (start, stop))
        block = self.block.part(low, high) if self.block is not None and low < high else None
        return _Renumbered(block, self.is_present[start:stop], self.numbers, self.length)

    def rank(self, engine: Engine, probes: Probes, lower_is_better: bool) -> Ranks:
        backend, present = engine.backend, np.flatnonzero(self.is_present)
        if self.block is None:
            return Ranks.empty(backend, len(probes))
        try:
            ranks = rank_renumbered(
                self.block, engine, probes.take(present), self.numbers, lower_is_better
            )
            if ranks.nan_tails is not None:
                refuse_nan(backend.to_numpy(ranks.nan_tails), self.length)
        except NaNScore as nan:
            raise NaNScore(present[nan.query], nan.item) from None
        offsets = backend.take(ranks.offsets, backend.asarray(bounds_of(self.is_present)))
        return ranks._replace(offsets=offsets, nan_tails=None)
