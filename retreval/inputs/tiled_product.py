"""A product that is ranked tile by tile, so that a gallery is read once for many queries.

Either each query's best items are kept, or the scores above each of its few probes are counted.
Both ways, exact scores decide whatever lies within the product's tolerance.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from enum import Enum
from typing import NamedTuple

import numpy as np

from ..backends import HOST, Array, Backend
from ..backends.budget import cut_evenly
from ..backends.csr import Lists, Segments, bounds_of
from ..ranking.blocks import WholeBlock
from ..ranking.contract import Best, NaNScore, Probes, Ranks
from ..ranking.device import rank_survivors
from ..ranking.engine import Engine
from .probe_counts import ProbeCounts, count_in_windows
from .product import Product, Tile, TileBuffer
from .scores import BlockReader, ReadPlan

# A kept score and its item, the keeper's spare room, and sorting them.
BYTES_PER_KEPT = 120
BYTES_PER_PROBE = 120

# Kept beyond the depth, so that a few near ties at the edge are all there.
_SPARE_DEPTH = 4
# Queries whose ties reach past the kept items are taken again, with this many times as many.
_GROWTH = 4
# A product with fewer queries spends its time reading the gallery.
_QUERIES_A_READING = 128
# On the CPU, shorter rows are ranked whole as quickly, and so are those with more to keep or count.
_SHORTEST_TILED = 4096
_CELLS_PER_KEPT, _CELLS_PER_GPU_KEPT = 32, 8
# Each probe takes a pass over the tiles, which costs about as much as a few dimensions do.
_FEWEST_PROBES, _FEW_PROBES, _DIMENSIONS_PER_PROBE = 8, 16, 8
# Reading an item's vector takes about as long as comparing a score with this many probes.
_PROBES_A_READING, _GPU_PROBES_A_READING = 4096, 512
# On a GPU, one pair of neighbours for this many kept items gets exact scores without being asked.
_ENTRIES_PER_PAIR, _SPARE_PAIRS = 128, 256
_FEWEST_TILE_QUERIES, _TILE_QUERIES = 16, 512
_TILE_PER_KEPT = 8
_PIECES_A_TILE = 8
# A GPU's best items are merged after this many tiles, so that they never add up to much.
_TILES_A_MERGE = 16


class TileWork(Enum):
    """What is done with the tiles."""

    KEEP = "keep each query's best items"
    COUNT = "count the scores above each probe"


def choose_work(product: Product, axis: int, read_plan: ReadPlan) -> TileWork | None:
    """How to rank in tiles, or None where whole rows are better."""
    engine, depth, probes = read_plan.engine, read_plan.depth, read_plan.most_probes
    count, length = product.vectors.shape[axis], product.vectors.shape[1 - axis]
    rows_at_once = read_plan.memory / 2 / ((product.score_bytes + engine.bytes_per_cell) * length)
    is_long = rows_at_once < min(count, _QUERIES_A_READING)
    if engine.backend.has_cheap_reads:
        if not is_long and length < _SHORTEST_TILED:
            return None
        cells_per_kept = _CELLS_PER_KEPT
        most_probes = min(
            max(product.dimensions // _DIMENSIONS_PER_PROBE, _FEWEST_PROBES), _FEW_PROBES
        )
        if is_long:
            most_probes = max(most_probes, int(_PROBES_A_READING / max(rows_at_once, 1)))
    else:
        cells_per_kept, most_probes = _CELLS_PER_GPU_KEPT, -1
        if is_long:
            most_probes = int(_GPU_PROBES_A_READING / max(rows_at_once, 1))
    if depth is not None and cells_per_kept * kept_width(product, depth) <= length:
        return TileWork.KEEP
    if probes is not None and probes <= min(most_probes, length / _CELLS_PER_KEPT):
        return TileWork.COUNT
    return None


def kept_width(product: Product, depth: int) -> int:
    """How many items to keep at first. Whole numbers tie in large groups."""
    return max(depth, 1) * (2 if product.is_exact else 1) + _SPARE_DEPTH


def tile_reader(product: Product, axis: int, read_plan: ReadPlan, work: TileWork) -> BlockReader:
    """Blocks that multiply as they are ranked."""
    engine, memory = read_plan.engine, read_plan.memory
    count, length = product.vectors.shape[axis], product.vectors.shape[1 - axis]
    reserved = memory // 4 if engine.backend.has_cheap_reads else 7 * memory // 10
    tile_bytes = reserved // engine.threads
    # Few queries read a gallery once a thread, which is no worse than preparing all of it.
    gallery_bytes = product.vector_bytes * length
    is_read_often = count > 16 * _QUERIES_A_READING and engine.backend.has_cheap_reads
    if is_read_often and gallery_bytes <= memory // 4:
        product.hold(1 - axis)
        reserved += gallery_bytes
    width = kept_width(product, read_plan.depth or 0) if work is TileWork.KEEP else 0

    def read(start: int, stop: int) -> TiledProduct:
        queries = np.arange(start, stop)
        return TiledProduct(product, axis, queries, None, tile_bytes, width)

    per_query = 3 * product.vector_bytes + BYTES_PER_KEPT * width
    if work is TileWork.COUNT:
        per_query += BYTES_PER_PROBE * (read_plan.most_probes or 0)
    return BlockReader(read, per_query, reserved=reserved, in_tiles=True)


class Kept(NamedTuple):
    """Some queries' best items by the product's scores, on the backend; (queries, width)."""

    scores: Array
    items: Array


@dataclass(eq=False)
class TiledProduct(WholeBlock):
    """Some queries, which are multiplied with the items only as they are ranked."""

    product: Product
    axis: int
    queries: np.ndarray  # their numbers along `axis`
    items: np.ndarray | None  # all items' numbers, if they are in another order
    tile_bytes: int  # for a tile, its items and its temporaries
    width: int  # how many items a query there is room to keep; 0 where probes are counted
    # What work that was shared with other blocks has found already.
    kept: Kept | None = None
    counts: ProbeCounts | None = None

    @property
    def lengths(self) -> int:
        return self.product.vectors.shape[1 - self.axis]

    def part(self, start: int, stop: int) -> TiledProduct:
        block = self._of_queries(slice(start, stop))
        if self.kept is not None:
            block.kept = Kept(self.kept.scores[start:stop, :], self.kept.items[start:stop, :])
        if self.counts is not None:
            block.counts = self.counts.part(start, stop)
        return block

    def take(self, backend: Backend, queries: np.ndarray, items: np.ndarray) -> TiledProduct:
        in_order = items if self.items is None else self.items[items]
        return replace(self._of_queries(queries), items=in_order)

    def best(self, engine: Engine, counts: np.ndarray, lower_is_better: bool) -> Best:
        backend, depths = self.product.backend, np.clip(counts, 1, self.lengths)
        bounds = bounds_of(depths)
        scores = np.empty(bounds[-1], self.product.number_type)
        items = np.empty(bounds[-1], np.int64)
        for queries, kept, is_sure in self._kept_in_rounds(engine, depths, is_shown=True):
            kept_items = backend.to_numpy(kept.items)
            is_wanted = (np.arange(kept_items.shape[1]) < depths[queries, None]) & is_sure[:, None]
            by_item = np.argsort(np.where(is_wanted, kept_items, self.lengths), axis=1)
            sure = queries[is_sure]
            entries = Segments(HOST, bounds_of(depths[sure])).counting_from(bounds[sure])
            scores[entries] = np.take_along_axis(backend.to_numpy(kept.scores), by_item, 1)[
                is_wanted
            ]
            items[entries] = np.take_along_axis(kept_items, by_item, 1)[is_wanted]
        return Best(bounds, scores, items)

    def rank(self, engine: Engine, probes: Probes, lower_is_better: bool) -> Ranks:
        backend = self.product.backend
        if self.counts is not None:
            return self.counts.ranks(probes)
        if not self.width or not probes.has_fixed_depth:
            return self._count(probes)
        if backend.is_compiled and self.kept is None and probes.is_ignored is not None:
            return self._rank_without_ignored(engine, probes)
        width = min(kept_width(self.product, probes.deepest), self.lengths)
        if backend.has_cheap_reads or width > 2 * self.width:
            return self._rank_in_rounds(engine, probes)
        kept, is_unsure = self._settle_unseen(self._keep(engine, width), probes.deepest)
        ranks, unsure = rank_survivors(
            backend, kept.scores, kept.items, probes, self.lengths, is_unsure
        )
        return replace(self, kept=kept)._rank_in_rounds(engine, probes) if unsure.size else ranks

    def tiles(self, cell_bytes: int) -> Iterator[Tile]:
        """The product, chunk of items by chunk. A tile is valid until the next is asked for."""
        product, count = self.product, self.queries.size
        height, width = self._tile_shape(cell_bytes)
        plain_queries = product.plain(self.axis, _as_slice(self.queries))
        queries = product.factors_of(self.axis, plain_queries)
        buffer = TileBuffer(product, height, width)
        for low, high in cut_evenly(self.lengths, 1, width):
            chosen = slice(low, high) if self.items is None else self.items[low:high]
            plain_items, items = product.plain_and_factors(1 - self.axis, chosen)
            for start, stop in cut_evenly(count, 1, height):
                yield Tile(
                    scores=buffer.multiply(queries[start:stop, :], items),
                    first_query=start,
                    first_item=low,
                    queries=plain_queries[start:stop, :],
                    items=plain_items,
                )

    def exact_scores(self, queries: Array, items: Array) -> Array:
        """As `Product.exact_pairs`, for queries and items as this block numbers them."""
        backend = self.product.backend
        if self.items is not None:
            numbers = backend.take(backend.asarray(self.items), backend.flat(items))
            items = backend.xp.reshape(numbers, items.shape)
        if isinstance(queries, np.ndarray):
            queries = self.queries[queries]
        else:
            queries = backend.take(backend.asarray(self.queries), queries)
        return self.product.exact_pairs(self.axis, queries, items, self.tile_bytes)

    def _of_queries(self, chosen: slice | np.ndarray) -> TiledProduct:
        return replace(self, queries=self.queries[chosen], kept=None, counts=None)

    def _tile_shape(self, cell_bytes: int) -> tuple[int, int]:
        """A tile's height and width. On a GPU it has all queries, and fills the memory."""
        product, count = self.product, self.queries.size
        cells = min(self.tile_bytes // cell_bytes, _PIECES_A_TILE * product.backend.piece_cells)
        height = count
        if product.backend.has_cheap_reads:
            height = min(_TILE_QUERIES, math.isqrt(cells))
            if self.width and cell_bytes > product.score_bytes:
                # A keeper that selects with array operations reads all it has kept for each tile.
                height = min(
                    height, max(cells // (_TILE_PER_KEPT * self.width), _FEWEST_TILE_QUERIES)
                )
            strips = math.ceil(count / max(height, 1))
            height = math.ceil(count / strips)
        item_bytes = height * cell_bytes + 3 * product.vector_bytes
        width = min(self.tile_bytes // item_bytes, cells // max(height, product.dimensions))
        chunks = math.ceil(self.lengths / max(width, 1))
        return height, math.ceil(self.lengths / chunks)

    def _rank_without_ignored(self, engine: Engine, probes: Probes) -> Ranks:
        """Rank to a fixed depth with the ignored items struck out, so that none of them is kept.

        A recommender's users often ignore more items than its metrics look at.
        """
        assert probes.depths is not None and probes.is_ignored is not None
        backend, positions = self.product.backend, probes.positions()
        ignored = np.flatnonzero(probes.is_ignored[positions])
        struck = Lists(backend, probes.bounds_among(ignored), probes.items[positions[ignored]])
        depths = np.maximum(probes.depths - struck.counts, 1)
        depths[np.diff(probes.bounds) == struck.counts] = 0
        deepest = int(depths.max())
        width = kept_width(self.product, deepest)
        saves_little = width + _SPARE_DEPTH >= self.width
        would_keep_struck = width + struck.longest > self.lengths
        if saves_little or would_keep_struck:
            return self._rank_in_rounds(engine, probes)

        kept, is_sure = self._settle(self._keep(engine, width, struck), depths, is_shown=False)
        shallow = replace(probes, deepest=deepest, is_ignored=None)
        ranks, _ = rank_survivors(backend, kept.scores, kept.items, shallow, self.lengths)
        if is_sure.all():
            return ranks._replace(has_ignored=False)
        cut = np.flatnonzero(~is_sure)
        again = self._of_queries(cut)._rank_in_rounds(engine, probes.take(cut))
        return ranks.replacing(backend, cut, again)

    def _rank_in_rounds(self, engine: Engine, probes: Probes) -> Ranks:
        """Rank to a fixed depth, among as many kept items as the ties at its edge need."""
        backend = self.product.backend
        ranks = Ranks.empty(backend, len(probes))
        probes = replace(probes, is_ignored=None)  # so that every round counts the same items
        depths = np.maximum(backend.to_numpy(probes.depths), 1)
        depths[np.diff(probes.bounds) == 0] = 0
        for queries, kept, is_sure in self._kept_in_rounds(engine, depths, is_shown=False):
            is_all = queries.size == len(probes)
            round_probes = probes if is_all else probes.take(queries)
            round_probes = replace(round_probes, deepest=int(depths[queries].max()))
            if kept.scores.shape[1] == self.lengths:
                kept = _closed(backend, kept)
            again, _ = rank_survivors(backend, kept.scores, kept.items, round_probes, self.lengths)
            ranks = again if is_all else ranks.replacing(backend, queries, again)
            # Counting a few probes takes one more pass, however large their tie groups are.
            cut = queries[~is_sure]
            if is_all and cut.size and (cut_probes := probes.take(cut)).longest <= _FEW_PROBES:
                return ranks.replacing(backend, cut, self._of_queries(cut)._count(cut_probes))
        return ranks

    def _count(self, probes: Probes) -> Ranks:
        """Rank by counting, for each probe, the scores above it and equal to it."""
        product, backend = self.product, self.product.backend
        if not probes.size:
            return Ranks.empty(backend, len(probes))
        if backend.has_cheap_reads or product.is_exact:
            return self._count_all(probes)
        # A tile, a mask of it, and a masked copy.
        tiles = self.tiles(2 * product.score_bytes + 1)
        ranks, unsure = count_in_windows(product, tiles, self.exact_scores, probes, self.lengths)
        if not unsure.size:
            return ranks
        again = self._of_queries(unsure)._count_all(probes.take(unsure))
        return ranks.replacing(backend, unsure, again)

    def _count_all(self, probes: Probes) -> Ranks:
        counts = ProbeCounts.start(probes, self.product.number_type)
        counts.score_probes(self.product.backend, self.exact_scores)
        # The array operations take a few masks of the tile, and the positions of some cells.
        cell_bytes = self.product.score_bytes + (0 if self.product.backend.is_compiled else 40)
        counts.add(self.product, self.tiles(cell_bytes), self.exact_scores)
        return counts.ranks(probes)

    def _kept_in_rounds(
        self, engine: Engine, depths: np.ndarray, is_shown: bool
    ) -> Iterator[tuple[np.ndarray, Kept, np.ndarray]]:
        """Yield some queries, their best items in exact order, and whether those reach the depth.

        The queries for which they do not, since ties run past the edge, come again with more items.
        With `is_shown`, all scores within the depth are exact, and not just their order.
        """
        count, length = depths.size, self.lengths
        room = count * self.width
        # A few deep queries wait for a later round, so that they cost the others nothing.
        width = kept_width(self.product, int(depths.max()))
        width = min(width, 2 * self.width) if self.kept is None else self.kept.scores.shape[1]
        room, is_waiting, kept = max(room, count * width), np.ones(count, bool), self.kept
        while is_waiting.any():
            width = min(width, length)
            ready = np.flatnonzero(is_waiting & ((depths < width) | (width == length)))
            for start, stop in cut_evenly(ready.size, width, room):
                queries = ready[start:stop]
                block = self._of_queries(queries)
                if kept is None or queries.size < count:
                    kept = block._keep(engine, width)
                kept, is_sure = block._settle(kept, depths[queries], is_shown)
                is_waiting[queries[is_sure]] = False
                yield queries, kept, is_sure
                kept = None
            width, kept = _GROWTH * width, None

    def _keep(self, engine: Engine, width: int, struck: Lists | None = None) -> Kept:
        """Each query's `width` best items. On the host, they may leave out the `struck` ones."""
        product, backend, count = self.product, self.product.backend, self.queries.size
        if backend.has_cheap_reads:
            keeper = engine.keeper(np.full(count, width), False)
            tiles = self.tiles(product.score_bytes + engine.bytes_per_cell)
            for tile in tiles if struck is None else _striking(tiles, struck):
                is_last = tile.first_item + tile.scores.shape[1] == self.lengths
                keeper.offer(tile.scores, tile.first_query, tile.first_item, is_last)
            _, scores, items = keeper.best()
            shape = (count, width)
            return Kept(
                backend.asarray(scores.reshape(shape)), backend.asarray(items.reshape(shape))
            )
        parts: list[Kept] = []
        for tile in self.tiles(product.score_bytes):
            scores, columns = backend.top_k(tile.scores, min(width, tile.scores.shape[1]))
            parts.append(Kept(scores, columns + tile.first_item if tile.first_item else columns))
            if len(parts) == _TILES_A_MERGE:
                parts = [_merged(backend, parts, width)]
            del tile  # freed before the next is made
        return _merged(backend, parts, width)

    def _settle_unseen(self, kept: Kept, depth: int) -> tuple[Kept, Array | None]:
        """`_settle` without a wait: a fixed number of the closest neighbours get exact scores.

        The mask marks the queries for which that may not be enough.
        """
        product, backend, xp = self.product, self.product.backend, self.product.backend.xp
        count, width = kept.scores.shape
        if product.is_exact:
            return kept, None
        gaps = backend.flat(kept.scores[:, :-1] - kept.scores[:, 1:])[None, :]
        pair_count = min(_SPARE_PAIRS + count * width // _ENTRIES_PER_PAIR, gaps.shape[1])
        closest, places = backend.top_k(gaps, pair_count, lower_is_better=True)
        least_gap = kept.scores[:, min(depth, width) - 1] - kept.scores[:, -1]
        if pair_count < gaps.shape[1]:
            least_gap = xp.minimum(least_gap, closest[:, -1])
        is_unsure = least_gap <= 2 * product.tolerance

        queries = places[0, :] // (width - 1)
        entries = backend.flat((places[0, :] + queries)[:, None] + backend.asarray(np.arange(2)))
        items = xp.reshape(backend.take(backend.flat(kept.items), entries), (pair_count, 2))
        exact = backend.flat(self.exact_scores(queries, items))
        scores = xp.reshape(backend.put(backend.flat(kept.scores), entries, exact), (count, width))
        scores, order = backend.top_k(scores, width)
        return Kept(scores, backend.gather(kept.items, order)), is_unsure

    def _settle(self, kept: Kept, depths: np.ndarray, is_shown: bool) -> tuple[Kept, np.ndarray]:
        """Put kept items in their exact order, and say for which queries none can be missing.

        A GPU is waited for once.
        """
        product, backend = self.product, self.product.backend
        if backend.has_cheap_reads:  # a keeper lists them by item
            kept = _best_first(backend, kept)
        scores = backend.to_numpy(kept.scores)
        if (is_nan := np.isnan(scores[:, 0])).any():
            raise NaNScore(is_nan.argmax(), 0)
        count, width = scores.shape
        # Two scores that are further apart than this are in their exact order.
        reach = 2 * product.tolerance
        floors = scores[np.arange(count), np.clip(depths, 1, width) - 1].astype(float) - reach
        is_sure = (scores[:, -1] < floors) | (width == self.lengths) | (depths == 0)
        is_doubtful = (scores >= floors[:, None]) & (is_sure & (depths > 0))[:, None]
        if not is_shown:
            is_near = np.zeros((count, width + 1), bool)
            is_near[:, 1:-1] = scores[:, :-1] - scores[:, 1:] <= reach
            is_doubtful &= is_near[:, :-1] | is_near[:, 1:]
        entries = np.flatnonzero(is_doubtful)
        if not entries.size:
            return kept, is_sure
        if not product.is_exact:
            on_backend = backend.asarray(entries)
            items = backend.take(backend.flat(kept.items), on_backend)
            exact = self.exact_scores(entries // width, items)
            flat = backend.put(backend.flat(kept.scores), on_backend, exact)
            kept = Kept(backend.xp.reshape(flat, (count, width)), kept.items)
        return _best_first(backend, _by_item(backend, kept)), is_sure


def _striking(tiles: Iterator[Tile], struck: Lists) -> Iterator[Tile]:
    """Yield the host's tiles, with −inf for the items that each query has in `struck`."""
    by_strip: dict[int, tuple[np.ndarray, np.ndarray]] = {}  # ascending items, and their rows
    for tile in tiles:
        start, (height, width) = tile.first_query, tile.scores.shape
        if start not in by_strip:
            lists = struck.part(start, start + height)
            pairs = lists.items.astype(np.int64) * height + lists.spread(np.arange(height))
            by_strip[start] = np.divmod(np.sort(pairs), height)
        items, rows = by_strip[start]
        low, high = items.searchsorted([tile.first_item, tile.first_item + width])
        tile.scores[rows[low:high], items[low:high] - tile.first_item] = -np.inf
        yield tile


def _merged(backend: Backend, parts: list[Kept], width: int) -> Kept:
    """The best of several tiles' best items, best first."""
    if len(parts) == 1:
        return parts[0]
    xp = backend.xp
    scores = xp.concat([part.scores for part in parts], axis=1)
    scores, places = backend.top_k(scores, min(width, scores.shape[1]))
    items = xp.concat([part.items for part in parts], axis=1)
    return Kept(scores, backend.gather(items, places))


def _closed(backend: Backend, kept: Kept) -> Kept:
    """All of a row's items, and then a score of −inf, which shows that no tie group is cut off."""
    xp = backend.xp
    scores = xp.concat([kept.scores, xp.full_like(kept.scores[:, :1], -math.inf)], axis=1)
    return Kept(scores, xp.concat([kept.items, kept.items[:, :1]], axis=1))


def _by_item(backend: Backend, kept: Kept) -> Kept:
    items = backend.cast(kept.items, "int32") if backend.has_cheap_reads else kept.items
    items, order = backend.sort_rows(items)
    return Kept(backend.gather(kept.scores, order), items)


def _best_first(backend: Backend, kept: Kept) -> Kept:
    """Equal scores keep their order."""
    # Subtracting from 0 makes both zeros +0. The host sorts integer keys more quickly.
    keys = 0.0 - kept.scores
    order = backend.sort_rows(backend.order_keys(keys)[0] if backend.has_cheap_reads else keys)[1]
    scores = backend.gather(kept.scores, order)
    return Kept(scores, backend.gather(kept.items, order))


def _as_slice(numbers: np.ndarray) -> slice | np.ndarray:
    """The same numbers as a slice, which takes a view, if they are consecutive."""
    is_consecutive = bool((np.diff(numbers) == 1).all())
    return slice(int(numbers[0]), int(numbers[-1]) + 1) if is_consecutive else numbers
