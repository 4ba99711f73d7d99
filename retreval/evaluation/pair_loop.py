"""The two passes over all pairs: one reads the relevant pairs' scores, one counts the others."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from ..backends import HOST, Array
from ..backends.arrays import MAX_SIDE, to_numpy
from ..inputs.product import Product
from ..inputs.scores import BlockReader, ReadPlan, Scores
from ..ranking.blocks import Block, HeldBlock, ListBlock, MatrixBlock
from ..ranking.contract import NaNScore
from ..ranking.engine import Engine
from ..ranking.probes import PairSource
from ..ranking.thresholds import ThresholdCounter, counted_type, tile_shape
from .loop import BlockLoop

# Listing a pair: its row and column, and sorting those.
_BYTES_PER_LISTED_PAIR = 48


@dataclass(eq=False)
class AllPairs:
    """The pairs of a matrix or of a run's lists, as one list."""

    scores: Scores
    relevant: PairSource
    ignored: tuple[PairSource, ...]
    engine: Engine
    lower_is_better: bool
    # One set against itself: only the pairs above the diagonal count. Such a pair is relevant, or
    # ignored, if it is so in either order.
    is_unordered: bool

    def share(self, part: int, parts: int) -> range:
        """Return the rows of one of `parts` shares, which have about as many pairs each."""
        count = self.scores.shape[0]
        shares = [part / parts, (part + 1) / parts]
        if self.is_unordered:
            shares = [1 - math.sqrt(1 - share) for share in shares]
        return range(round(count * shares[0]), round(count * shares[1]))

    def listed(self, start: int, stop: int) -> tuple[np.ndarray, np.ndarray]:
        """Return the relevant pairs of some rows, and the ignored ones.

        A pair is (row − start) × MAX_SIDE + column, and none is in both lists.
        """
        relevant = self._cells([self.relevant], start, stop)
        ignored = self._cells(self.ignored, start, stop)
        return (np.setdiff1d(relevant, ignored, True) if ignored.size else relevant), ignored

    def _cells(self, sources: Sequence[PairSource], start: int, stop: int) -> np.ndarray:
        rows = np.arange(stop - start)
        parts = [
            source.read(HOST, axis, start, stop).of(rows).cells(MAX_SIDE)
            for source in sources
            for axis in ((0, 1) if self.is_unordered else (0,))
        ]
        if self.is_unordered:
            parts = [cells[cells % MAX_SIDE > start + cells // MAX_SIDE] for cells in parts]
        if len(parts) == 1:
            return parts[0]
        cells = np.sort(np.concatenate([np.empty(0, np.int64), *parts]))
        return cells[np.diff(cells, prepend=-1) > 0]


class Tile(NamedTuple):
    """Some scores of a range of rows."""

    scores: Array  # (rows, columns)
    rows: np.ndarray  # (wanted,): the row in it of each pair that was asked for
    columns: np.ndarray  # (wanted,): their columns in it
    first_column: int  # where it starts among all columns, if it holds a range of them


class _PairLoop(BlockLoop[Any]):
    """A pass over the pairs, a few rows at a time."""

    def __init__(self, pairs: AllPairs, engine: Engine) -> None:
        sources = (pairs.relevant, *pairs.ignored)
        if not all(source.is_read_in_threads(HOST) for source in sources):
            engine = engine._replace(threads=1)
        super().__init__(pairs.scores, 0, engine)
        self.pairs = pairs
        listing = sum(source.bytes_per_cell for source in sources)
        self._listing_bytes = self.scores.shape[1] * (
            listing + _BYTES_PER_LISTED_PAIR * bool(listing)
        )
        self._product: Product | None = None
        self._items: Array | None = None  # the factors of all items, where they fit

    def open(self, memory: int) -> BlockReader:
        backend, shape = self.engine.backend, self.scores.shape
        plan = ReadPlan(self.engine, memory, lower_is_better=self.pairs.lower_is_better)
        self._thread_memory = memory / self.engine.threads / 2
        product = self.scores.tiled_product(plan)
        if product is None:
            return self.scores.reader(0, plan)

        # How a product rounds a cell depends on its place, so it is summed in float64 and rounded
        # once. Many GPUs are slow at that, and there it is done only if equal vectors must tie.
        self._score_type = product.number_type
        if not product.is_exact and (backend.has_cheap_reads or _has_copies(product)):
            product = replace(product, number_type="float64")
        self._product = product
        height, width = tile_shape(backend)
        cell_bytes = 2 * product.score_bytes + self.engine.bytes_per_cell
        shrink = min(1, math.sqrt(self._thread_memory / (height * width * cell_bytes)))
        self._tile_shape = (math.ceil(height * shrink), math.ceil(width * shrink))
        held_bytes = product.vector_bytes * shape[1]
        self._items = product.factors(1, slice(0, shape[1])) if held_bytes <= memory / 4 else None

        def read(start: int, stop: int) -> Block:
            return MatrixBlock(product.factors(0, slice(start, stop)))

        reserved = 0 if self._items is None else held_bytes
        return BlockReader(read, 3 * product.vector_bytes, reserved=reserved, in_tiles=True)

    def chunks(
        self, block: Block, start: int, stop: int, cell_bytes: int
    ) -> Iterator[tuple[Block, int, int]]:
        """Yield the block in parts that are small enough to list their pairs, with their rows."""
        row_bytes = self._listing_bytes
        if self._product is not None:
            height = self._tile_shape[0]
        elif isinstance(block, ListBlock):
            height = stop - start
        else:
            height = tile_shape(self.engine.backend)[0]
            row_bytes += cell_bytes * self.scores.shape[1]
        height = max(1, min(height, int(self._thread_memory / max(row_bytes, 1))))
        for low in range(0, stop - start, height):
            high = min(low + height, stop - start)
            yield block.part(low, high), start + low, start + high

    def tiles(self, block: Block, start: int, cells: np.ndarray, is_whole: bool) -> Iterator[Tile]:
        """Yield tiles that hold these pairs of a chunk and, if `is_whole`, all its others too."""
        if isinstance(block, ListBlock):
            yield _tile_of_lists(block, cells)
            return
        assert isinstance(block, HeldBlock)
        rows, columns = np.divmod(cells, MAX_SIDE)
        first = start if self.pairs.is_unordered else 0
        if self._product is None:
            yield Tile(block.values[:, first:], rows, columns - first, first)
            return

        order = np.argsort(columns, kind="stable")
        rows, columns = rows[order], columns[order]
        wanted = None
        if is_whole:
            count, places = self.scores.shape[1] - first, columns - first
        else:
            wanted, places = np.unique(columns, return_inverse=True)
            count = wanted.size
        multiply, width = self._multiplier(block.values), self._tile_shape[1]
        bounds = places.searchsorted(np.arange(0, count + width, width)).tolist()
        for number, low in enumerate(range(0, count, width)):
            high = min(low + width, count)
            items = slice(first + low, first + high) if wanted is None else wanted[low:high]
            span = slice(bounds[number], bounds[number + 1])
            yield Tile(multiply(items), rows[span], places[span] - low, first + low)

    def _multiplier(self, queries: Array) -> Callable[[slice | np.ndarray], Array]:
        """Return a function from some items to their scores, which the next call may overwrite."""
        backend, product = self.engine.backend, self._product
        assert product is not None
        shape = (queries.shape[0], self._tile_shape[1])
        if not backend.reuses_memory:
            sums, rounded = np.empty(shape, product.number_type), np.empty(shape, self._score_type)

        def multiply(items: slice | np.ndarray) -> Array:
            if self._items is None:
                right = product.factors(1, items)
            elif isinstance(items, slice):
                right = self._items[items, :]
            else:
                right = backend.xp.take(self._items, backend.asarray(items), axis=0)
            if backend.reuses_memory:
                return backend.cast(backend.matmul(queries, right.T), self._score_type)
            scores = backend.matmul(queries, right.T, sums[:, : len(right)])
            if scores.dtype == rounded.dtype:
                return scores
            rounded[:, : len(right)] = scores
            return rounded[:, : len(right)]

        return multiply

    def scores_at(self, scores: Array, rows: np.ndarray, columns: np.ndarray) -> Array:
        """Return some cells of a tile, as a matrix of one row."""
        backend = self.engine.backend
        if backend.is_compiled:  # which reads any library's array where it lies
            return to_numpy(scores[rows, columns])[None, :]
        return backend.asarray(scores)[backend.asarray(rows), backend.asarray(columns)][None, :]


def _has_copies(product: Product) -> bool:
    return any(product.vectors.first_copies(side, product.backend) is not None for side in (0, 1))


def _tile_of_lists(block: ListBlock, cells: np.ndarray) -> Tile:
    """Return a run's lists, laid end to end, as one row, with those of these pairs that it has."""
    if block.items is None:
        rows, places = np.divmod(cells, MAX_SIDE)
        entries = block.bounds[rows] + places
    else:
        rows = np.arange(len(block.bounds) - 1).repeat(np.diff(block.bounds))
        entries = np.flatnonzero(np.isin(rows * MAX_SIDE + block.items, cells) & (block.items >= 0))
    return Tile(block.scores[None, :], np.zeros_like(entries), entries, 0)


class RelevantScores(_PairLoop):
    """The first pass. It multiplies only the items that some query of a chunk has as relevant."""

    def __init__(self, pairs: AllPairs, engine: Engine) -> None:
        super().__init__(pairs, engine)
        self.parts: list[np.ndarray] = []  # the scores, in their `counted_type`
        self.count = 0  # of the relevant pairs, with those that a run does not list

    def work(self, block: Block, start: int, stop: int) -> tuple[list[np.ndarray], int]:
        parts, count = [], 0
        for chunk, low, high in self.chunks(block, start, stop, cell_bytes=0):
            relevant = self.pairs.listed(low, high)[0]
            count += relevant.size
            for tile in self.tiles(chunk, low, relevant, is_whole=False):
                if tile.rows.size:
                    scores = self.scores_at(tile.scores, tile.rows, tile.columns)
                    scores = self.engine.backend.to_numpy(scores)[0]
                    parts.append(scores.astype(counted_type(scores)))
        return parts, count

    def keep(self, done: tuple[list[np.ndarray], int]) -> None:
        self.parts += done[0]
        self.count += done[1]


class OtherScores(_PairLoop):
    """The second pass. It counts every score of a tile, and takes the listed pairs' out again."""

    def __init__(self, pairs: AllPairs, engine: Engine, thresholds: np.ndarray) -> None:
        super().__init__(pairs, engine)
        with engine.active():
            self._counter = ThresholdCounter.on(engine.backend, thresholds, pairs.lower_is_better)
            self._bins = self._counter.new_bins()
        self.count = 0  # of the pairs that were counted

    def totals(self) -> np.ndarray:
        """Return `ThresholdCounter.totals`."""
        with self.engine.active():
            return self._counter.totals(self._bins)

    def work(self, block: Block, start: int, stop: int) -> list[tuple[Array, int]]:
        counter = self._counter
        bins, count = counter.new_bins(), 0
        for chunk, low, high in self.chunks(block, start, stop, counter.bytes_per_cell):
            listed = list(self.pairs.listed(low, high))
            if self.pairs.is_unordered:
                rows, columns = np.tril_indices(high - low)
                listed.append(rows * MAX_SIDE + low + columns)
            for tile in self.tiles(chunk, low, np.concatenate(listed), is_whole=True):
                if not tile.scores.shape[1]:
                    continue
                try:
                    counter.count(tile.scores, bins)
                except NaNScore as nan:
                    raise NaNScore(low - start + nan.query, tile.first_column + nan.item) from None
                if tile.rows.size:
                    counter.count(self.scores_at(tile.scores, tile.rows, tile.columns), bins, -1)
                count += math.prod(tile.scores.shape) - tile.rows.size
        return [(bins, count)]

    def keep(self, done: list[tuple[Array, int]]) -> None:
        bins, count = done.pop()  # or every block's bins would live until the last is done
        self._bins += bins
        self.count += count
