"""Ranks of a few probes from the tiles of a product: count the scores above each, and equal to it.

Each probe has its exact score. A cell that lies further from it than the product's tolerance is
counted as it stands, and a nearer one by its own exact score.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from ..backends import Array, Backend
from ..backends.arrays import MAX_SIDE
from ..backends.csr import bounds_of
from ..ranking.contract import NaNScore, Probes, Ranks
from .product import Product, Tile

# From some queries, and for each an item or a row of items on the backend, to their exact scores.
ExactScores: TypeAlias = Callable[[np.ndarray, Array], Array]

_SPARE_WINDOW = 8
_TILES_A_MERGE = 16


@dataclass(eq=False)
class ProbeCounts:
    """What the tiles so far hold beside each probe of a range of queries, on the host."""

    bounds: np.ndarray  # (queries + 1,), into the arrays below
    items: np.ndarray  # (probes,) int64
    scores: np.ndarray  # (probes,), exact
    # (probes, 3): the higher scores, the equal ones with its own, and the equal ones before it.
    counts: np.ndarray

    @staticmethod
    def start(probes: Probes, number_type: str) -> ProbeCounts:
        """With nothing counted, and the scores still to be filled in by `score_probes`."""
        items = probes.backend.to_numpy(_items(probes))
        return ProbeCounts(
            np.ascontiguousarray(probes.bounds, np.int64),
            items.astype(np.int64),
            np.empty(probes.size, number_type),
            np.zeros((probes.size, 3), np.int64),
        )

    @property
    def queries(self) -> np.ndarray:
        """Each probe's query."""
        return np.arange(self.bounds.size - 1).repeat(np.diff(self.bounds))

    def part(self, start: int, stop: int) -> ProbeCounts:
        """A range of queries, as a view."""
        span = slice(self.bounds[start], self.bounds[stop])
        bounds = self.bounds[start : stop + 1] - span.start
        return ProbeCounts(bounds, self.items[span], self.scores[span], self.counts[span])

    def score_probes(self, backend: Backend, exact_scores: ExactScores) -> None:
        """Fill in the probes' own scores."""
        queries = self.queries
        self.scores[:] = backend.to_numpy(exact_scores(queries, backend.asarray(self.items)))
        if (is_nan := np.isnan(self.scores)).any():
            raise NaNScore(queries[is_nan.argmax()], self.items[is_nan.argmax()])

    def add(self, product: Product, tiles: Iterable[Tile], exact_scores: ExactScores) -> None:
        """Count these tiles."""
        if product.backend.is_compiled:
            for tile in tiles:
                self._add_compiled(product, tile)
        elif product.is_exact:
            self._add_exact(product.backend, tiles)
        else:
            for tile in tiles:
                self._add_near(product, tile, exact_scores)

    def ranks(self, probes: Probes) -> Ranks:
        """The ranks of the probes that were counted, once all tiles have been added."""
        return _ranks(probes, self.queries, np.arange(probes.size), self.counts)

    def _add_compiled(self, product: Product, tile: Tile) -> None:
        from ..kernels.products import count_tile

        bounds = self.bounds[tile.first_query : tile.first_query + len(tile.scores) + 1]
        is_counted = count_tile(
            product.similarity,
            tile.scores,
            (tile.queries, tile.items),
            tile.first_item,
            (bounds, self.items, self.scores),
            product.tolerance,
            self.counts,
        )
        if not is_counted:
            query, item = np.unravel_index(np.isnan(tile.scores).argmax(), tile.scores.shape)
            raise NaNScore(tile.first_query + query, tile.first_item + item)

    def _add_exact(self, backend: Backend, tiles: Iterable[Tile]) -> None:
        """For a product that does not round. A GPU is waited for once, at the end."""
        xp, entries = backend.xp, padded_entries(self.bounds)
        if not self.items.size:
            return
        scores, items = backend.asarray(self.scores[entries]), backend.asarray(self.items[entries])
        totals = xp.zeros((*entries.shape, 3), dtype=xp.int64, device=backend.device)
        for tile in tiles:
            rows = slice(tile.first_query, tile.first_query + tile.scores.shape[0])
            tile_items = backend.arange(tile.scores.shape[1]) + tile.first_item
            for slot in range(entries.shape[1]):
                is_equal = tile.scores == scores[rows, slot : slot + 1]
                is_higher = tile.scores > scores[rows, slot : slot + 1]
                is_before = is_equal & (tile_items < items[rows, slot : slot + 1])
                masks = (is_higher, is_equal, is_before)
                sums = [xp.count_nonzero(mask, axis=1) for mask in masks]
                totals[rows, slot, :] += xp.stack(sums, axis=1)
        is_probe = np.arange(entries.shape[1]) < np.diff(self.bounds)[:, None]
        self.counts += backend.to_numpy(totals)[is_probe]

    def _add_near(self, product: Product, tile: Tile, exact_scores: ExactScores) -> None:
        """By array operations, which look at the cells near each probe."""
        backend, xp, (height, width) = product.backend, product.backend.xp, tile.scores.shape
        bounds = self.bounds[tile.first_query : tile.first_query + height + 1]
        sizes = np.diff(bounds)
        for slot in range(int(sizes.max())):
            rows = np.flatnonzero(sizes > slot)
            entries, cells = bounds[rows] + slot, tile.scores
            if rows.size < height:
                cells = xp.take(cells, backend.asarray(rows), axis=0)
            scores = backend.asarray(self.scores[entries, None])
            is_higher = cells > scores + product.tolerance
            self.counts[entries, 0] += backend.to_numpy(xp.count_nonzero(is_higher, axis=1))
            is_near = ~(is_higher | (cells < scores - product.tolerance))  # NaN is near too
            near_rows, columns = np.divmod(
                backend.to_numpy(backend.positions(backend.flat(is_near))), width
            )
            queries, items = tile.first_query + rows[near_rows], tile.first_item + columns
            exact = backend.to_numpy(exact_scores(queries, backend.asarray(items)))
            if (is_nan := np.isnan(exact)).any():
                raise NaNScore(queries[is_nan.argmax()], items[is_nan.argmax()])
            probes = entries[near_rows]
            outcomes = _outcomes(exact, items, self.scores[probes], self.items[probes])
            for column, outcome in enumerate(outcomes):
                self.counts[entries, column] += np.bincount(near_rows[outcome], minlength=rows.size)


def count_in_windows(
    product: Product, tiles: Iterable[Tile], exact_scores: ExactScores, probes: Probes, length: int
) -> tuple[Ranks, np.ndarray]:
    """Rank probes on a GPU, for one wait. Each tile must hold all the queries.

    A probe's *window* is a fixed number of the best items that are not clearly above it. Returns
    the ranks, and the queries to be ranked again since their windows were too small.
    """
    backend, xp, count = product.backend, product.backend.xp, len(probes)
    entries, sizes = padded_entries(probes.bounds), np.diff(probes.bounds)
    items = probes.layout(
        "padded items",
        lambda: backend.take(_items(probes), backend.asarray(entries.ravel())),
    )
    scores = exact_scores(np.arange(count), xp.reshape(items, entries.shape))
    bars = xp.max(scores, axis=1, keepdims=True) if probes.wants_only_best else scores
    slots, room = bars.shape[1], min(_window_size(product, length), length)

    ceilings, lowest = bars + product.tolerance, backend.constant(-math.inf, product.number_type)
    windows: list[list[_Window]] = [[] for _ in range(slots)]
    for tile in tiles:
        for slot, parts in enumerate(windows):
            is_higher = tile.scores > ceilings[:, slot : slot + 1]
            higher = xp.sum(backend.signed_bits(is_higher), axis=1, dtype=xp.int32)
            best, columns = backend.top_k(
                xp.where(is_higher, lowest, tile.scores), min(room, tile.scores.shape[1])
            )
            parts.append(_Window(higher, best, columns, np.full(best.shape[1], tile.first_item)))
            if len(parts) == _TILES_A_MERGE:
                parts[:] = [_merged(backend, parts, room)]
        del tile, is_higher  # freed before the next are made
    merged = [_merged(backend, parts, room) for parts in windows]
    arrays = [scores, items]
    for window in merged:
        exact = exact_scores(np.arange(count), window.items)
        arrays += [window.higher, window.scores, window.items, exact]
    # In float64, which holds every item's number. A mix of types would be joined in float32.
    arrays[0] = backend.cast(scores, "float64")
    on_host = backend.download([backend.flat(array) for array in arrays])
    scores, items, *columns = (array.reshape(count, -1) for array in on_host)

    is_probe = np.arange(entries.shape[1]) < sizes[:, None]
    is_unsure = np.zeros(count, bool)
    if probes.wants_only_best:
        is_best = is_probe & (scores == scores.max(axis=1, keepdims=True))
        is_unsure = is_best.sum(axis=1) != 1  # tied with one another, or NaN
        chosen = is_best.argmax(axis=1)[:, None]
        entries, scores, items = (
            np.take_along_axis(array, chosen, 1) for array in (entries, scores, items)
        )
    counts = np.empty((count, slots, 3), np.int64)
    for slot in range(slots):
        higher, near_scores, near_items, exact = columns[4 * slot : 4 * slot + 4]
        score, item = scores[:, slot, None], items[:, slot, None]
        is_whole = near_scores[:, -1] < score[:, 0] - product.tolerance
        is_unsure |= np.isnan(near_scores[:, 0]) | ~(is_whole | (room == length))
        exact[near_scores == -math.inf] = -math.inf  # counted already
        counts[:, slot] = np.sum(_outcomes(exact, near_items, score, item), axis=2).T
        counts[:, slot, 0] += higher[:, 0].astype(np.int64)
    is_ranked = is_probe[:, :slots] & ~is_unsure[:, None]
    ranks = _ranks(probes, np.nonzero(is_ranked)[0], entries[is_ranked], counts[is_ranked])
    return ranks, np.flatnonzero(is_unsure & (sizes > 0))


def padded_entries(bounds: np.ndarray) -> np.ndarray:
    """Each query's entries, as a row of a matrix. A short row repeats its last entry."""
    sizes = np.diff(bounds)
    return np.maximum(
        np.minimum(bounds[:-1, None] + np.arange(sizes.max()), bounds[1:, None] - 1), 0
    )


@dataclass(eq=False)
class _Window:
    """For one probe of each query, what some tiles hold."""

    higher: Array  # (queries,): how many scores are clearly higher
    scores: Array  # (queries, room): the best of the others, best first
    items: Array  # (queries, room), counted from `first_items`
    first_items: np.ndarray  # (room,), on the host


def _merged(backend: Backend, parts: list[_Window], room: int) -> _Window:
    """The window of all these tiles, with items counted from 0."""
    xp = backend.xp
    scores = xp.concat([part.scores for part in parts], axis=1)
    scores, places = backend.top_k(scores, min(room, scores.shape[1]))
    items = xp.concat([part.items for part in parts], axis=1)
    items = items + backend.asarray(np.concatenate([part.first_items for part in parts]))
    higher = xp.sum(xp.stack([part.higher for part in parts]), axis=0, dtype=xp.int32)
    items = backend.gather(items, places)
    return _Window(higher, scores, items, np.zeros(scores.shape[1], np.int64))


def _window_size(product: Product, length: int) -> int:
    """Twice as many items as lie within the tolerance of a probe amid random directions."""
    peak_density = 0.4 * math.sqrt(product.dimensions)
    return _SPARE_WINDOW + int(2 * 2 * product.relative_tolerance * peak_density * length)


def _positions(probes: Probes) -> Array:
    """`Probes.positions` as int32, which a GPU keeps between calls."""
    if probes.backend.has_cheap_reads:
        return probes.backend.cast(probes.positions(), "int32")
    return probes.layout("positions", lambda: probes.backend.cast(probes.positions(), "int32"))


def _items(probes: Probes) -> Array:
    """The probes' items, query by query."""
    return probes.backend.take(probes.items, _positions(probes))


def _outcomes(
    scores: np.ndarray, items: np.ndarray, probe_scores: np.ndarray, probe_items: np.ndarray
) -> list[np.ndarray]:
    """Whether each exact score adds to each column of `ProbeCounts.counts`."""
    is_equal = scores == probe_scores
    return [scores > probe_scores, is_equal, is_equal & (items < probe_items)]


def _ranks(probes: Probes, queries: np.ndarray, entries: np.ndarray, counts: np.ndarray) -> Ranks:
    """From the counts of some probes, given as their queries and their entries in `probes`."""
    backend, (higher, equal, before) = probes.backend, counts.T
    order = np.argsort(queries * MAX_SIDE + higher + before, kind="stable")
    columns = (
        np.stack([higher + before + 1, higher + 1, equal]).astype(np.int32).take(order, axis=1)
    )
    columns = backend.asarray(columns)
    positions = backend.take(_positions(probes), backend.asarray(entries[order]))
    return Ranks(
        offsets=backend.asarray(bounds_of(np.bincount(queries, minlength=len(probes)))),
        order=positions,
        rank=columns[0, :],
        tie_start=columns[1, :],
        tie_size=columns[2, :],
        has_ties=bool((equal > 1).any()),
    )
