"""One product for both directions, and half of one for a set against itself.

Both sides are cut into strips. The tile of two strips serves the queries of its rows as it stands,
and those of its columns turned over. What each strip has found is complete once all tiles are done.
"""

from __future__ import annotations

import math
import threading
from collections.abc import Mapping
from copy import copy
from functools import partial

import numpy as np

from ..backends import Array
from ..backends.budget import cut_evenly
from ..ranking.contract import Keeper, NaNScore, Probes
from .probe_counts import ProbeCounts
from .product import Product, Tile, TileBuffer
from .scores import BlockReader, ReadPlan, Scores, SharedWork
from .tiled_product import (
    BYTES_PER_KEPT,
    BYTES_PER_PROBE,
    Kept,
    TiledProduct,
    TileWork,
    choose_work,
    kept_width,
)

# A tile of this side multiplies at full speed. Below the other, sharing gains nothing.
_STRIP, _NARROWEST_STRIP = 1024, 64
# What stays in memory: a probe's item, score and counts, or a kept item in its keeper and after.
_HELD_BYTES_PER_PROBE, _HELD_BYTES_PER_KEPT = 40, 40
_HELD_BYTES_PER_KEEPER_ROW = 450
# Array operations take masks of a tile, or its keys.
_BYTES_PER_UNCOMPILED_CELL = 56


def plan_shared_work(
    product: Product, probes: Mapping[int, Probes], read_plan: ReadPlan, is_symmetric: bool
) -> SharedWork | None:
    """The steps that rank these probes, by axis. None if that does not pay or does not fit."""
    engine, memory, shape = read_plan.engine, read_plan.memory, product.vectors.shape
    widths, held_bytes = {}, 0
    for axis, wanted in probes.items():
        depth = wanted.deepest if wanted.has_fixed_depth else None
        # The longer side decides whether tiles pay.
        longer = int(shape[0] > shape[1])
        # The product that is saved pays for counting twice as many probes.
        counted = math.ceil(wanted.size / len(wanted) / 2)
        work = choose_work(product, longer, ReadPlan(engine, memory, depth, counted))
        if work is None:
            return None
        if work is TileWork.KEEP:
            widths[axis] = min(kept_width(product, wanted.deepest), shape[1 - axis])
            per_query = _HELD_BYTES_PER_KEPT * widths[axis] + _HELD_BYTES_PER_KEEPER_ROW
            held_bytes += per_query * shape[axis]
        else:
            widths[axis] = 0
            held_bytes += _HELD_BYTES_PER_PROBE * wanted.size
    tile_bytes = memory // 4 // engine.threads
    strip = _strip_size(product, tile_bytes)
    if held_bytes > memory / 2 or strip < _NARROWEST_STRIP:
        return None
    directions = {
        axis: _Direction(product, axis, read_plan, probes[axis], width, strip)
        for axis, width in widths.items()
    }
    factor_bytes = 2 * product.vector_bytes * sum(shape)
    sweep = _Sweep(
        product, directions, strip, is_symmetric, held_bytes + factor_bytes < 0.7 * memory
    )
    steps = [partial(sweep.step, row, column) for row, column in sweep.pairs()]
    return SharedWork(list(steps), _Swept(product.vectors, directions), held_bytes)


def _strip_size(product: Product, tile_bytes: int) -> int:
    """The side of the largest tile that fits, with its turned copy and its vectors."""
    cell_bytes = 2 * product.score_bytes
    if not product.backend.is_compiled:
        cell_bytes += _BYTES_PER_UNCOMPILED_CELL
    strip = _STRIP
    while strip and strip * (strip * cell_bytes + 6 * product.vector_bytes) > tile_bytes:
        strip //= 2
    return strip


class _Direction:
    """What the tiles have shown of the queries along one axis. Any thread may add to it."""

    def __init__(
        self,
        product: Product,
        axis: int,
        read_plan: ReadPlan,
        probes: Probes,
        width: int,
        strip: int,
    ) -> None:
        count, backend = product.vectors.shape[axis], product.backend
        self._engine, self._strip = read_plan.engine, strip
        self.most_probes = probes.longest
        tile_bytes = read_plan.memory // 8 // read_plan.engine.threads
        self.block = TiledProduct(product, axis, np.arange(count), None, tile_bytes, width)
        if width:
            scores = np.empty((count, width), product.number_type)
            items = np.empty((count, width), np.int64)
            self.block.kept = Kept(backend.asarray(scores), backend.asarray(items))
        else:
            self.block.counts = ProbeCounts.start(probes, product.number_type)
        strips = math.ceil(count / strip)
        self._locks = [threading.Lock() for _ in range(strips)]
        self._items_seen = [0] * strips
        self._keepers: dict[int, Keeper] = {}

    def add(self, number: int, tile: Tile) -> None:
        """Add a tile of the queries of that strip."""
        start = number * self._strip
        strip = self.block.part(start, start + tile.scores.shape[0])
        with self._locks[number]:
            is_first = self._items_seen[number] == 0
            self._items_seen[number] += tile.scores.shape[1]
            if strip.counts is None:
                self._keep(number, strip, tile)
                return
            if is_first:
                strip.counts.score_probes(strip.product.backend, strip.exact_scores)
            strip.counts.add(strip.product, [tile], strip.exact_scores)

    def _keep(self, number: int, strip: TiledProduct, tile: Tile) -> None:
        assert strip.kept is not None
        backend, shape = strip.product.backend, tuple(strip.kept.scores.shape)
        if number not in self._keepers:
            self._keepers[number] = self._engine.keeper(np.full(shape[0], shape[1]), False)
        is_last = self._items_seen[number] == strip.lengths
        self._keepers[number].offer(tile.scores, 0, tile.first_item, is_last)
        if is_last:
            _, scores, items = self._keepers.pop(number).best()
            strip.kept.scores[...] = backend.asarray(scores.reshape(shape))
            strip.kept.items[...] = backend.asarray(items.reshape(shape))


class _Sweep:
    """The tiles of a product, each of which is taken once."""

    def __init__(
        self,
        product: Product,
        directions: dict[int, _Direction],
        strip: int,
        is_symmetric: bool,
        holds_factors: bool,
    ) -> None:
        self._product, self._directions, self._strip = product, directions, strip
        self._is_symmetric, self._holds_factors = is_symmetric, holds_factors
        self._spans = [cut_evenly(count, 1, strip) for count in product.vectors.shape]
        self._prepared: dict[tuple[int, int], tuple[Array, Array]] = {}  # by side and strip
        self._buffers: dict[int, TileBuffer] = {}  # by thread

    def pairs(self) -> list[tuple[int, int]]:
        """The strips of each tile, along diagonals, so that threads seldom want the same strip."""
        rows, columns = map(len, self._spans)
        pairs = [(row, (row + shift) % columns) for shift in range(columns) for row in range(rows)]
        return [(row, column) for row, column in pairs if row <= column or not self._is_symmetric]

    def step(self, row: int, column: int) -> None:
        """Multiply two strips, and add the tile to each direction that it serves."""
        if (buffer := self._buffers.get(threading.get_ident())) is None:
            buffer = TileBuffer(self._product, self._strip, self._strip)
            self._buffers[threading.get_ident()] = buffer
        plain_rows, row_factors = self._vectors(0, row)
        plain_columns, column_factors = self._vectors(1, column)
        scores = buffer.multiply(row_factors, column_factors)
        upright = Tile(scores, 0, column * self._strip, plain_rows, plain_columns)
        turned = Tile(scores.T, 0, row * self._strip, plain_columns, plain_rows)
        try:
            for axis, direction in self._directions.items():
                if axis == 0 or self._is_symmetric:
                    direction.add(row, upright)
                if row != column if self._is_symmetric else axis == 1:
                    direction.add(column, turned)
        except NaNScore:
            self._product.vectors.explain_nan()
            raise

    def _vectors(self, side: int, number: int) -> tuple[Array, Array]:
        """A strip's plain vectors and its factors."""
        if self._is_symmetric and self._product.similarity in ("dot", "cosine"):
            side = 0  # both sides have the same factors
        vectors = self._prepared.get((side, number))
        if vectors is None:
            vectors = self._product.plain_and_factors(side, slice(*self._spans[side][number]))
            if self._holds_factors:
                self._prepared[side, number] = vectors
        return vectors


class _Swept(Scores):
    """The blocks of a product whose tiles have all been taken."""

    is_similarity = True

    def __init__(self, vectors: Scores, directions: dict[int, _Direction]) -> None:
        self._vectors, self._directions = copy(vectors), directions
        self.shape, self.ids, self.one_set = vectors.shape, vectors.ids, vectors.one_set

    def sample(self) -> Array:
        return self._vectors.sample()

    def explain_nan(self) -> None:
        self._vectors.explain_nan()

    def reader(self, axis: int, read_plan: ReadPlan) -> BlockReader:
        direction = self._directions[axis]
        block = direction.block
        per_query = 3 * block.product.vector_bytes
        per_query += BYTES_PER_KEPT * block.width or BYTES_PER_PROBE * direction.most_probes
        reserved = block.tile_bytes * read_plan.engine.threads
        return BlockReader(block.part, per_query, reserved=reserved, in_tiles=True)
