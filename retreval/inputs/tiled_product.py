"""A product that is ranked tile by tile, so that a gallery is read once for many queries."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from ..backends import Array, Backend
from ..backends.budget import cut_evenly
from ..ranking.blocks import ListBlock, WholeBlock
from ..ranking.contract import Best, NaNScore, Probes, Ranks, Rows, refuse_nan
from ..ranking.engine import Engine

# Kept beyond the depth, so that a few duplicates at the edge are all there.
SPARE_DEPTH = 4
# A tile is at least this many times as wide as a query has probes.
CELLS_PER_PROBE = 16

_TILE_QUERIES = 512
# Matrix products treat the last few columns of other widths apart, and round them differently.
_ROUND_WIDTH = 64


@dataclass(eq=False)
class TiledProduct(WholeBlock):
    backend: Backend
    queries: Array  # (count, dimensions)
    gallery: Callable[[slice | np.ndarray], Array]  # the vectors of those items
    length: int
    tile_cells: int
    is_shallow: bool  # the depths are known, and small enough to keep each query's best

    @property
    def lengths(self) -> int:
        return self.length

    def part(self, start: int, stop: int) -> TiledProduct:
        return replace(self, queries=self.queries[start:stop, :])

    def take(self, backend: Backend, queries: np.ndarray, items: np.ndarray) -> TiledProduct:
        return replace(self._of(queries), gallery=lambda chosen: self.gallery(items[chosen]))

    def best(self, engine: Engine, counts: np.ndarray, lower_is_better: bool) -> Best:
        keeper = engine.keeper(np.minimum(counts, self.length), lower_is_better)
        strips, width = self._tiling(0)
        buffer = self._buffer(strips, width)
        for low, high, items in self._chunks(width):
            for start, stop in strips:
                out = buffer[: stop - start, : high - low]
                tile = self.backend.matmul(self.queries[start:stop, :], items.T, out)
                keeper.offer(tile, start, low, is_last=high == self.length)
        return keeper.best()

    def rank(self, engine: Engine, probes: Probes, lower_is_better: bool) -> Ranks:
        if not (self.is_shallow and probes.has_fixed_depth):
            return self._count(engine, probes)
        depths = np.maximum(self.backend.to_numpy(probes.depths), 1)
        bounds, scores, items = self.best(engine, depths + SPARE_DEPTH, lower_is_better)
        ranks = ListBlock(bounds, scores, items).rank(engine, probes, lower_is_better)
        # Where the lowest score that was kept is still within the depth, its group may be cut off.
        sizes, lowest = np.diff(bounds), np.minimum.reduceat(scores, bounds[:-1])
        above = np.add.reduceat(scores > lowest.repeat(sizes), bounds[:-1], dtype=np.int64)
        is_cut = (above < depths) & (sizes < self.length) & (np.diff(probes.bounds) > 0)
        if not (cut := np.flatnonzero(is_cut)).size:
            return ranks
        return ranks.replacing(self.backend, cut, self._of(cut)._count(engine, probes.take(cut)))

    def _count(self, engine: Engine, probes: Probes) -> Ranks:
        """Rank all probes by what each tile adds, once their scores are known.

        A probe's score must come from the product that ranks it. The guess nearly always has the
        same bits, and the strips for which it has not go again.
        """
        strips, width = self._tiling(probes.longest)
        tallies = {strip: _Tally(engine, probes.part(*strip)) for strip in strips}
        buffer = self._buffer(strips, width + 2 * probes.longest)
        self._guess_scores(tallies, width, buffer)
        waiting = tallies
        for is_final in (False, True):
            for tally in waiting.values():
                tally.start()
            for low, high, items in self._chunks(width) if waiting else ():
                for strip, tally in waiting.items():
                    padded = self._padded_tile(strip, items, tally.margin, buffer)
                    try:
                        tally.add(padded, low, high, is_final)
                    except NaNScore as found:
                        item = min(max(low + found.item - tally.margin, low), high - 1)
                        raise NaNScore(strip[0] + found.query, item) from None
            waiting = {strip: tally for strip, tally in waiting.items() if tally.guessed_wrong}
        columns = zip(*(tally.ranks() for tally in tallies.values()), strict=True)
        return Ranks(probes.offsets, *(self.backend.asarray(np.concatenate(of)) for of in columns))

    def _guess_scores(
        self, tallies: dict[tuple[int, int], _Tally], width: int, buffer: Array
    ) -> None:
        """From tiles that are packed with the probes' items, each in the column of its own tile.

        How a product rounds a cell depends on the product's shape and on the cell's place.
        """
        wanted = np.unique(np.concatenate([tally.items for tally in tallies.values()]))
        layers = _layers(wanted % width)
        ragged = self.length % width
        layers[wanted >= self.length - ragged] = -1  # the last tile has a shape of its own
        layers_of = {strip: layers[wanted.searchsorted(of.items)] for strip, of in tallies.items()}
        for layer in np.unique(layers):
            chosen = wanted[layers == layer]
            packed = np.full(ragged if layer < 0 else width, chosen[0])
            packed[chosen % width] = chosen
            items = self.gallery(packed)
            for strip, tally in tallies.items():
                if (own := np.flatnonzero(layers_of[strip] == layer)).size:
                    padded = self._padded_tile(strip, items, tally.margin, buffer)
                    columns = tally.margin + tally.items[own] % width
                    tally.scores[own] = _cells(self.backend, padded, tally.queries[own], columns)

    def _padded_tile(
        self, strip: tuple[int, int], items: Array, margin: int, buffer: Array
    ) -> Array:
        (start, stop), right = strip, margin + items.shape[0]
        padded = buffer[: stop - start, : right + margin]
        out = padded[:, margin:right]
        if (tile := self.backend.matmul(self.queries[start:stop, :], items.T, out)) is not out:
            padded[:, margin:right] = tile
        return padded

    def _of(self, queries: np.ndarray) -> TiledProduct:
        chosen = self.backend.xp.take(self.queries, self.backend.asarray(queries), axis=0)
        return replace(self, queries=chosen)

    def _tiling(self, most_probes: int) -> tuple[list[tuple[int, int]], int]:
        """The ranges of queries of a tile, and its width."""
        count, dimensions = self.queries.shape
        height = min(count, _TILE_QUERIES, math.isqrt(self.tile_cells))
        width = max(self.tile_cells // max(height, dimensions), CELLS_PER_PROBE * most_probes, 1)
        width = min(width // _ROUND_WIDTH * _ROUND_WIDTH or width, self.length)
        height = min(max(1, self.tile_cells // width), count)
        return cut_evenly(count, 1, math.ceil(count / math.ceil(count / height))), width

    def _buffer(self, strips: list[tuple[int, int]], width: int) -> Array:
        shape = (strips[0][1], width)
        return self.backend.xp.empty(shape, dtype=self.queries.dtype, device=self.backend.device)

    def _chunks(self, width: int) -> Iterator[tuple[int, int, Array]]:
        for low, high in cut_evenly(self.length, 1, width):
            yield low, high, self.gallery(slice(low, high))


class _Tally:
    """The ranks of some queries' probes, summed over tiles.

    Each tile is ranked with the scores of its queries' other probes in its margins: those of
    earlier items to the left, and those of later ones to the right. The probes then keep their
    order in every tile, and their ranks there exceed those among themselves by what the tile adds.
    """

    def __init__(self, engine: Engine, probes: Probes) -> None:
        self._engine, backend = engine, engine.backend
        self._probes = replace(probes, depths=None, marks=None)
        self._positions = backend.to_numpy(probes.positions())
        self.items = backend.to_numpy(backend.take(probes.items, probes.positions())).astype(
            np.int64
        )
        self.queries = np.arange(len(probes)).repeat(np.diff(probes.bounds))
        self._slots = np.arange(probes.size) - probes.bounds[self.queries]
        self.scores = np.zeros(probes.size)
        self.margin = probes.longest

    def start(self) -> None:
        self._held, self.guessed_wrong = self.scores.copy(), False
        self._added = np.zeros((3, self._probes.size), np.int64)
        if self.margin:
            lists = Rows(np.nan_to_num(self._held), self._probes.bounds)
            self._order, *self._alone = self._ranked(lists, self._slots)

    def add(self, padded: Array, low: int, high: int, is_final: bool) -> None:
        backend, margin = self._engine.backend, self.margin
        is_before, is_after = self.items < low, self.items >= high
        own = np.flatnonzero(~(is_before | is_after))
        columns = np.where(is_after, self._slots + (margin + high - low), self._slots)
        columns[own] = self.items[own] + (margin - low)
        if own.size:
            self.scores[own] = _cells(backend, padded, self.queries[own], columns[own])
            self.guessed_wrong |= not np.array_equal(self.scores[own], self._held[own])
        for edge, chosen in ((0, is_before), (margin + high - low, is_after)):
            scores = np.full((len(self._probes), margin), -np.inf)
            scores[self.queries[chosen], self._slots[chosen]] = self._held[chosen]
            padded[:, edge : edge + margin] = backend.xp.astype(
                backend.asarray(scores), padded.dtype
            )
        if is_final and self.guessed_wrong:
            # The product does not even repeat itself. Ranks must still be distinct.
            for entry in own.tolist():
                padded[int(self.queries[entry]), int(columns[entry])] = float(self._held[entry])
        _, *ranks = self._ranked(Rows(padded), columns)
        if margin:
            self._added += ranks
            self._added -= self._alone

    def ranks(self) -> list[np.ndarray]:
        if not self.margin:
            return [np.zeros(0, np.int32)] * 4
        found = (self._positions[self._order], *(self._added + self._alone))
        return [values.astype(np.int32) for values in found]

    def _ranked(self, rows: Rows, columns: np.ndarray) -> list[np.ndarray]:
        backend, probes = self._engine.backend, self._probes
        moved = probes.renumbered(probes.bounds, backend.asarray(columns), None)
        ranks = self._engine.rank(rows, moved, False)
        if ranks.nan_tails is not None:
            refuse_nan(backend.to_numpy(ranks.nan_tails), rows.values.shape[-1])
        return [backend.to_numpy(values) for values in ranks[1:5]]


def _layers(columns: np.ndarray) -> np.ndarray:
    """For each entry, how many before it have the same column."""
    order, layers = np.argsort(columns, kind="stable"), np.empty_like(columns)
    layers[order] = np.arange(columns.size) - columns[order].searchsorted(columns[order])
    return layers


def _cells(backend: Backend, matrix: Array, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    return backend.to_numpy(matrix[backend.asarray(rows), backend.asarray(columns)])
