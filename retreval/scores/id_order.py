"""Scores whose ties break by item id, as trec_eval's do.

Sorting a million ids and reading the items in that order would cost more than the ranking. So each
query is ranked as it lies, and only those in which a probe is tied are ranked again.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache

import numpy as np

from ..ranking.contract import Probes, Ranks
from ..ranking.engine import Engine
from .blocks import Block, WholeBlock, rank_renumbered
from .source import BlockReader


def in_id_order(reader: BlockReader, item_ids: np.ndarray) -> BlockReader:
    @cache
    def order() -> tuple[np.ndarray, np.ndarray]:
        """The items by ascending id, and each item's place among those."""
        texts = item_ids.tolist()
        items = np.array(sorted(range(len(texts)), key=texts.__getitem__))
        return items, np.argsort(items)

    def read(start: int, stop: int) -> Block:
        block = reader.read(start, stop)
        assert isinstance(block, WholeBlock)
        return _InIdOrder(block, order)

    copied = 0 if reader.in_tiles else 8 * len(item_ids)
    return reader._replace(read=read, bytes_per_query=reader.bytes_per_query + copied)


@dataclass(eq=False)
class _InIdOrder(Block):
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
        tied = backend.to_numpy(backend.positions(ranks.tie_size > 1))
        if not tied.size:
            return ranks
        queries = np.unique(backend.to_numpy(ranks.offsets).searchsorted(tied, "right") - 1)
        items, places = self.order()
        block = self.block.take(backend, queries, items)
        again = rank_renumbered(block, engine, probes.take(queries), places, lower_is_better)
        return ranks.replacing(backend, queries, again)
