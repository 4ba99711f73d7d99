"""Embeddings of chunks, ranked as documents.

Dense vectors keep their tiles: each is reduced to documents while it is in the cache. A maximum of
scores that lie within a tolerance of the exact ones does so too, so the same rules decide ties.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import reduce
from typing import Any

import numpy as np

from ..backends import Array, home_backend
from ..backends.budget import cut_evenly
from ..errors import Hint, InputError, option
from ..ranking.contract import NaNScore, Probes, Ranks
from .dense import DenseVectors
from .probe_counts import ProbeCounts, padded_entries
from .product import Tile, TileBuffer
from .repeats import BestOfRepeats, Documents, best_rows, spans_within
from .scores import BlockReader, ReadPlan
from .tiled_product import TiledProduct
from .vectors import Vectors

# A pair of a query and a chunk whose exact score is wanted: its numbers, and its score.
_BYTES_PER_PAIR = 64
# A list of cells that lie near a probe has this much room, beyond that for one row of a tile.
_NEAR_CELLS = 4096


class ChunkedVectors(BestOfRepeats, Vectors):
    """Vectors of any kind, whose items are chunks."""

    holds_rows = False
    _chunks: Vectors

    def __init__(self, chunks: Vectors, item_ids: Any) -> None:
        if chunks.one_set:
            raise InputError(
                option("repeats", "best"),
                " joins only items, but these queries are also the items. Pass the queries and ",
                Hint("the chunks as two sets.", "the chunks as --queries and --items."),
            )
        super().__init__(chunks, item_ids)
        self.sides = chunks.sides

    def reader(self, axis: int, read_plan: ReadPlan) -> BlockReader:
        if axis or not isinstance(self._chunks, DenseVectors):
            return super().reader(axis, read_plan)
        reader = self._chunks.select(self.picks[0], None).reader(0, read_plan)
        if not (reader.in_tiles and isinstance(reader.read(0, 1), TiledProduct)):
            del reader  # freed before the next is made
            return super().reader(axis, read_plan)
        documents = self._documents.take(self.picks[1])

        def read(start: int, stop: int) -> _TiledDocuments:
            return _TiledDocuments(**vars(reader.read(start, stop)), documents=documents)

        return reader._replace(read=read)

    def find_in_items(self, queries: np.ndarray, places: np.ndarray) -> tuple[Array, Array]:
        """A query is a document if it is one of that document's chunks."""
        documents = self._documents.take(self.picks[1])
        places = documents.chunks[documents.bounds[places]]
        chunks, is_match = self._chunks.select(self.picks[0], None).find_in_items(queries, places)
        backend = home_backend(self.sample())
        with backend.active():
            columns = backend.take(backend.asarray(self._columns()), chunks)
            return columns, is_match & (columns >= 0)

    def equal_pairs(self, queries: np.ndarray | None = None) -> tuple[np.ndarray, np.ndarray]:
        rows, chunks = self._chunks.select(self.picks[0], None).equal_pairs(queries)
        columns = self._columns()[chunks]
        return rows[columns >= 0], columns[columns >= 0]

    def _columns(self) -> np.ndarray:
        """Each chunk's document among the selected ones, or −1."""
        if self.picks[1] is None:
            return self._owners
        places = np.full(self._documents.sizes.size, -1)
        places[self.picks[1]] = np.arange(self.shape[1])
        return places[self._owners]


@dataclass(eq=False)
class _TiledDocuments(TiledProduct):
    """Its `items` are documents, and those of its `product` are their chunks."""

    documents: Documents = field(kw_only=True)

    @property
    def lengths(self) -> int:
        return self.documents.sizes.size

    def tiles(self, cell_bytes: int) -> Iterator[Tile]:
        """The documents' scores, with dense columns. No vector stands for a document."""
        product, backend, count = self.product, self.product.backend, self.queries.size
        # The kernel copies only the best scores. Array operations copy those twice more.
        copies = 1 if backend.is_compiled else 3
        of_chunks = TiledProduct(product, 0, self.queries, None, self.tile_bytes, self.width)
        height, width = of_chunks._tile_shape(cell_bytes + copies * product.score_bytes)
        queries = product.factors(0, self.queries)
        strips = [queries[start:stop, :] for start, stop in cut_evenly(count, 1, height)]
        buffer = TileBuffer(product, width, height)
        documents = self.documents.take(self.items)
        for low, high in spans_within(documents.sizes, width):
            for strip, scores in enumerate(self._best(documents, low, high, width, strips, buffer)):
                yield Tile(scores.T, strip * height, low, queries=None, items=None)

    def _best(
        self,
        documents: Documents,
        low: int,
        high: int,
        width: int,
        strips: list[Array],
        buffer: TileBuffer,
    ) -> Iterator[Array]:
        """Yield the (documents, queries) scores of a range of documents, for each strip."""
        backend, xp = self.product.backend, self.product.backend.xp
        chunks = documents.chunks[documents.bounds[low] : documents.bounds[high]]
        sizes = documents.sizes[low:high]
        if chunks.size > width:  # one document, which is longer than a tile
            for queries in strips:
                pieces = (
                    xp.max(buffer.multiply(self._factors(chunks[slice(*span)]), queries), axis=0)
                    for span in cut_evenly(chunks.size, 1, width)
                )
                yield reduce(xp.maximum, pieces)[None, :]
            return
        places = None
        if not backend.is_compiled:  # array operations reduce the documents of one size at once
            order = np.argsort(sizes, kind="stable")
            by_size = documents.take(low + order)
            chunks, sizes, places = by_size.chunks, by_size.sizes, np.argsort(order)
        factors = self._factors(chunks)
        for queries in strips:
            best = best_rows(backend, buffer.multiply(factors, queries), sizes, False)
            yield best if places is None else xp.take(best, backend.asarray(places), axis=0)

    def _factors(self, chunks: np.ndarray) -> Array:
        is_range = bool((np.diff(chunks) == 1).all())  # a slice takes a view
        chosen = slice(int(chunks[0]), int(chunks[-1]) + 1) if is_range else chunks
        return self.product.factors(1, chosen)

    def exact_scores(self, queries: Array, items: Array) -> Array:
        """The best exact score of each document's chunks. A GPU is waited for twice."""
        product, backend, shape = self.product, self.product.backend, tuple(items.shape)
        on_host = queries if isinstance(queries, np.ndarray) else backend.to_numpy(queries)
        rows = self.queries[on_host].repeat(int(np.prod(shape[1:])))
        columns = backend.to_numpy(items).ravel()
        columns = columns if self.items is None else self.items[columns]
        scores = np.empty(columns.size, product.number_type)
        sizes = self.documents.sizes[columns]
        for start, stop in spans_within(sizes, self.tile_bytes // 2 // _BYTES_PER_PAIR):
            documents = self.documents.take(columns[start:stop])
            exact = product.exact_pairs(
                0,
                rows[start:stop].repeat(documents.sizes),
                backend.asarray(documents.chunks),
                self.tile_bytes / 2,
            )
            scores[start:stop] = np.maximum.reduceat(backend.to_numpy(exact), documents.bounds[:-1])
        return backend.asarray(scores.reshape(shape))

    def _count_all(self, probes: Probes) -> Ranks:
        product = self.product
        if not product.backend.is_compiled:
            return super()._count_all(probes)
        counts = ProbeCounts.start(probes, product.number_type)
        counts.score_probes(product.backend, self.exact_scores)
        strips: dict[int, _StripCounter] = {}  # by first query
        for tile in self.tiles(product.score_bytes):
            start, stop = tile.first_query, tile.first_query + len(tile.scores)
            if start not in strips:
                strips[start] = _StripCounter(self, start, counts.part(start, stop))
            strips[start].add(tile)
        for strip in strips.values():
            strip.finish()
        return counts.ranks(probes)


class _StripCounter:
    """Counts tiles against the probes of a strip of queries, with the compiled kernel.

    The cells that lie near a probe are listed, and get their exact scores many at a time.
    """

    def __init__(self, block: _TiledDocuments, first_query: int, counts: ProbeCounts) -> None:
        self._block, self._first_query, self._counts = block, first_query, counts
        # (slots, queries): a query's probes stand in its column.
        self._entries = padded_entries(counts.bounds).T
        self._is_probe = np.arange(len(self._entries))[:, None] < np.diff(counts.bounds)
        # Every score lies clearly below an empty slot.
        scores = np.where(self._is_probe, counts.scores[self._entries], np.inf)
        tolerance = block.product.tolerance
        self._lows = np.ascontiguousarray(scores - tolerance, counts.scores.dtype)
        self._highs = np.ascontiguousarray(scores + tolerance, counts.scores.dtype)
        self._higher = np.zeros(scores.shape, np.int32)
        self._near = np.empty((scores.size + _NEAR_CELLS, 3), np.int32)  # slot, query, document
        self._near_scores = np.empty(len(self._near), counts.scores.dtype)  # from their tiles
        self._listed = 0

    def add(self, tile: Tile) -> None:
        from ..kernels.sources import count_clear_cells

        scores, row = np.ascontiguousarray(tile.scores.T), 0
        while row < len(scores):
            room = self._near[self._listed :]
            row, added = count_clear_cells(scores, row, self._lows, self._highs, self._higher, room)
            _, queries, rows = room[:added].T
            self._near_scores[self._listed : self._listed + added] = scores[rows, queries]
            rows += tile.first_item
            self._listed += added
            if row < len(scores):
                self._settle()

    def finish(self) -> None:
        self._settle()
        self._counts.counts[self._entries[self._is_probe], 0] += self._higher[self._is_probe]

    def _settle(self) -> None:
        """Count the listed cells by their exact scores."""
        counts, (slots, queries, items) = self._counts, self._near[: self._listed].T
        exact = self._near_scores[: self._listed]
        if self._block.product.tolerance:
            exact = self._block.exact_scores(self._first_query + queries, items)
        if (is_nan := np.isnan(exact)).any():
            raise NaNScore(self._first_query + queries[is_nan.argmax()], items[is_nan.argmax()])
        probes = self._entries[slots, queries]
        is_equal = exact == counts.scores[probes]
        outcomes = (
            exact > counts.scores[probes],
            is_equal,
            is_equal & (items < counts.items[probes]),
        )
        for column, outcome in enumerate(outcomes):
            counts.counts[:, column] += np.bincount(probes[outcome], minlength=counts.items.size)
        self._listed = 0
