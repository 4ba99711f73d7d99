"""Hamming distances of packed codes by population counts, and ranks from how often each occurs.

Codes are (count, words) int64. The gallery passes in tiles that fit the first-level cache, and
every query reads a tile while it is there. A tile is *interleaved*: one vector holds the same word
of `LANES` items, so no sum runs across lanes.
"""

from __future__ import annotations

import numpy as np

from .compile import helper, kernel
from .simd import (
    LANES,
    Number,
    Pointer,
    append_marked,
    at_least,
    bits,
    count_bits,
    load,
    narrowed,
    pointer,
    shifted,
    splat,
    store,
    tally_differences,
)

_TILE_WORDS = 3072
_MOST_TILE_ITEMS = 1024


def pair_distances(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """The distance of each code to the one in the same row of the other matrix."""
    distances = np.empty(len(left), np.int64)
    _pair_distances(_read_only(left), _read_only(right), distances)
    return distances


def write_scores(queries: np.ndarray, items: np.ndarray, scores: np.ndarray) -> None:
    """Fill (queries, items) float32 `scores`, whose rows are dense, with the negated distances."""
    step = scores.strides[0] // scores.itemsize
    tile, scratch = _allocate(queries.shape[1])
    _write_scores(_read_only(queries), _read_only(items), tile, scratch, scores[0], step)


class DistanceCounter:
    """Ranks a block's probes from a histogram of each query's distances, as the items stream past.

    Only distances up to a query's *limit* are counted. The limit falls while `depths` items stay
    within it, but never below `floors`. The probes within the final limit are ranked.
    `offsets`, `starts` and `items` list the probes, as in `rank.ProbeArrays`.
    """

    def __init__(
        self,
        queries: np.ndarray,
        offsets: np.ndarray,
        starts: np.ndarray,
        items: np.ndarray,
        depths: np.ndarray,
        floors: np.ndarray,
    ) -> None:
        count, words = queries.shape
        self._queries, self._offsets, self._items = _read_only(queries), offsets, items
        sizes = np.diff(offsets)
        limits = np.where(sizes == 0, -1, np.where(depths > 0, 64 * words, floors))
        # For each query: its limit, how many items are within it, its next probe in `items`, the
        # end of its probes there, its next entry in `_ranked`, its depth and its floor.
        columns = [limits, 0 * sizes, starts, starts + sizes, offsets[:-1], depths, floors]
        self._state = np.column_stack(columns).astype(np.int64)
        self._histograms = np.zeros((count, 64 * words + 1), np.int32)
        # Until `finish`, an entry holds a probe, its distance, and the earlier items at that one.
        self._ranked = np.empty((4, offsets[-1]), np.int32)
        self._scratch = _allocate(words)

    def add(self, codes: np.ndarray, first_item: int) -> None:
        """Count the next items of the gallery."""
        progress = (self._items, self._state, self._histograms, self._ranked)
        _count(self._queries, _read_only(codes), first_item, *progress, *self._scratch)

    def finish(self) -> tuple[np.ndarray, np.ndarray]:
        """Return each query's bounds, and the rows order, rank, tie start and tie size."""
        bounds = np.zeros_like(self._offsets)
        entries = np.empty((3, (self._state[:, 4] - self._offsets[:-1]).max()), np.int32)
        tables = np.empty((2, self._histograms.shape[1] + 1), np.int32)
        _order(self._offsets, self._state, self._histograms, entries, tables, self._ranked, bounds)
        return bounds, self._ranked[:, : bounds[-1]]


def _read_only(codes: np.ndarray) -> np.ndarray:
    """A view with which writable and read-only codes share one compiled kernel."""
    view = codes.view(np.ndarray)
    view.flags.writeable = False
    return view


def _allocate(words: int) -> tuple[np.ndarray, np.ndarray]:
    """Room for an interleaved tile, and for three int32 values beside each of its items."""
    size = min(max(_TILE_WORDS // words // LANES, 1) * LANES, _MOST_TILE_ITEMS)
    spacious = np.zeros(size * words + 7, np.int64)
    start = -spacious.ctypes.data % 64 // 8  # so that no vector lies across two cache lines
    return spacious[start : start + size * words], np.empty((3, size + LANES), np.int32)


@kernel
def _pair_distances(left: np.ndarray, right: np.ndarray, distances: np.ndarray) -> None:
    words = left.shape[1]
    for pair in range(distances.size):
        distance = 0
        for at in range(pair * words, (pair + 1) * words):
            distance += count_bits(pointer(left)[at] ^ pointer(right)[at])
        distances[pair] = distance


@helper
def _interleave(codes: Pointer, size: int, words: int, tile: Pointer) -> None:
    """Copy `size` codes into the tile. The last vector is filled up with the last code."""
    # In the order of the target, since LLVM would make slow scatters of the other order.
    for left in range(0, size, LANES):
        for word in range(words):
            target = shifted(tile, left * words + word * LANES)
            for lane in range(LANES):
                target[lane] = codes[min(left + lane, size - 1) * words + word]


@helper
def _distances(code: Pointer, group: Pointer, words: int) -> Number:
    """The int32 distances from one code to an interleaved vector of items."""
    sums = tally_differences(splat(np.int64(0)), load(group, 0), code[0])
    for word in range(1, words):
        sums = tally_differences(sums, load(group, word * LANES), code[word])
    return narrowed(sums)


@kernel
def _write_scores(
    queries: np.ndarray,
    codes: np.ndarray,
    tile: np.ndarray,
    scratch: np.ndarray,
    first: np.ndarray,
    step: int,
) -> None:
    length, words = codes.shape
    distance_of, tile_items = pointer(scratch), tile.size // words
    for low in range(0, length, tile_items):
        size = min(tile_items, length - low)
        _interleave(shifted(pointer(codes), low * words), size, words, pointer(tile))
        for query in range(len(queries)):
            code = shifted(pointer(queries), query * words)
            for left in range(0, size, LANES):
                group = shifted(pointer(tile), left * words)
                store(distance_of, left, _distances(code, group, words))
            scores = shifted(pointer(first), query * step + low)
            for at in range(size):
                scores[at] = np.int32(-distance_of[at])


@kernel
def _count(
    queries: np.ndarray,
    codes: np.ndarray,
    first_item: int,
    items: np.ndarray,
    state: np.ndarray,
    histograms: np.ndarray,
    ranked: np.ndarray,
    tile: np.ndarray,
    scratch: np.ndarray,
) -> None:
    """Add these items to the histograms, and an entry to `ranked` for each probe among them."""
    length, words = codes.shape
    tile_items, probes = tile.size // words, pointer(items)
    distance_of = pointer(scratch)
    near = shifted(distance_of, scratch.shape[1])  # the tile's items within the limit
    place_of = shifted(near, scratch.shape[1])  # how many earlier items are as distant as each
    entry_probes = pointer(ranked)
    entry_distances = shifted(entry_probes, ranked.shape[1])
    entry_places = shifted(entry_distances, ranked.shape[1])
    for low in range(0, length, tile_items):
        size, origin = min(tile_items, length - low), first_item + low
        _interleave(shifted(pointer(codes), low * words), size, words, pointer(tile))
        for query in range(len(queries)):
            code = shifted(pointer(queries), query * words)
            histogram = shifted(pointer(histograms), query * histograms.shape[1])
            row = shifted(pointer(state), query * state.shape[1])
            limit, within, probe, stop, entry = row[0], row[1], row[2], row[3], row[4]
            depth, floor = row[5], row[6]
            if limit < 0:
                continue

            count, limits = 0, splat(np.int32(limit))
            for left in range(0, size, LANES):
                distances = _distances(code, shifted(pointer(tile), left * words), words)
                store(distance_of, left, distances)
                marks = bits(at_least(limits, distances))
                if marks:
                    marks &= (1 << min(size - left, LANES)) - 1
                    count += append_marked(shifted(near, count), marks, left)
            for listed in range(count):
                at = near[listed]
                distance = distance_of[at]
                place = histogram[distance]
                place_of[at], histogram[distance] = place, place + 1

            while probe < stop and probes[probe] < origin + size:
                at = probes[probe] - origin
                entry_probes[entry], entry_distances[entry] = probe, distance_of[at]
                entry_places[entry] = place_of[at]
                entry += distance_of[at] <= limit
                probe += 1

            within += count
            while count and limit > floor and within - histogram[limit] >= depth:
                within -= histogram[limit]
                limit -= 1
            row[0], row[1], row[2], row[4] = limit, within, probe, entry


@kernel
def _order(
    offsets: np.ndarray,
    state: np.ndarray,
    histograms: np.ndarray,
    entries: np.ndarray,
    tables: np.ndarray,
    ranked: np.ndarray,
    bounds: np.ndarray,
) -> None:
    """Replace the entries of `_count` with ranks, by a stable counting sort on their distances."""
    nearer, slots = pointer(tables), shifted(pointer(tables), tables.shape[1])
    for query in range(len(state)):
        limit, count = state[query, 0], 0
        for distance in range(limit + 1):
            slots[distance] = 0
        for entry in range(offsets[query], state[query, 4]):
            distance = ranked[1, entry]
            if distance <= limit:
                entries[0, count], entries[1, count] = ranked[0, entry], distance
                entries[2, count] = ranked[2, entry]
                slots[distance] += 1
                count += 1
        item_count = probe_count = 0
        for distance in range(limit + 1):
            nearer[distance] = item_count
            item_count += histograms[query, distance]
            slots[distance], probe_count = probe_count, probe_count + slots[distance]
        for entry in range(count):
            distance = entries[1, entry]
            place = bounds[query] + slots[distance]
            slots[distance] += 1
            ranked[0, place] = entries[0, entry]
            ranked[1, place] = nearer[distance] + entries[2, entry] + 1
            ranked[2, place] = nearer[distance] + 1
            ranked[3, place] = histograms[query, distance]
        bounds[query + 1] = bounds[query] + count
