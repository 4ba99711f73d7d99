"""The count ranker on the CPU: tiles of scores, and the choice of a kernel for each."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ..backends.arrays import lies_by_columns
from .compile import has_dense_rows, kernel, rows_of
from .count_buckets import MOST_VALUES, SPARE_ROOM, VALUES_PER_CELL
from .count_pairwise import count_in_columns, layers_of_columns
from .rank_rows import FEW, order_counted, rank_rows
from .select import ROWS_AT_ONCE, guess_floors, select_in_columns
from .simd import (
    LANES,
    SQUARE,
    above,
    bits,
    half_keys,
    higher,
    load,
    pointer,
    prefetch,
    shifted,
    splat,
    store,
    transpose_square,
)

# The kernels are compiled for these. Scores of any other type are converted a tile at a time.
_TYPES = tuple(map(np.dtype, ("float32", "float64", "int64", "int16")))
_ROWS_AHEAD = 16
_TILE_CELLS = 2**19
_TILE_COLUMNS = 64
_MOST_TILE_CELLS = 2**22

# Up to this many probes, sweeping the rows beats transposing the columns.
_FEW_IN_A_COLUMN = 6
# One row in this many is sampled for the columns' floors. A prime meets no period of the data.
_SAMPLE_STRIDE = 17
_SHORTEST_SAMPLED = 512
# Columns are selected in groups whose lists have about this much room, and so stay in the cache.
_SELECTED_AT_ONCE = 2**18
_COLUMNS_AT_ONCE = 64
_MOST_COLUMNS = 1024
_WRONG_GUESSES = 4
# Up to this many cells, numpy's transpose takes less time than preparing any other way does.
_COPIED_PLAINLY = 2**14
# Selecting takes 40 bytes of scratch an item, which a few probes in a very long row do not repay.
_LONGEST_SELECTED_FOR_FEW = 2**17
_CACHE_LINE = 64
_NOTHING_LISTED = np.empty(0, np.int32)


def tile_size(queries: int, length: int) -> int:
    """How many queries to convert or transpose at once."""
    # Columns come in whole cache lines, unless they are very long.
    size = max(_TILE_CELLS // length, min(_TILE_COLUMNS, _MOST_TILE_CELLS // length), 1)
    tiles = -(-queries // size)
    return min(size, _round_up(-(-queries // tiles), LANES))


def _round_up(number: int, unit: int) -> int:
    return -(-number // unit) * unit


def is_ready(scores: object) -> bool:
    """Whether the kernels can read this in place, along its rows or its columns."""
    return (
        isinstance(scores, np.ndarray)
        and scores.dtype in _TYPES
        and (has_dense_rows(scores) or has_dense_rows(scores.T))
    )


def made_ready(scores: np.ndarray) -> np.ndarray:
    """Return native-order scores in a type that keeps their order and their ties."""
    if is_ready(scores):
        return scores
    if lies_by_columns(scores):
        return _converted(scores.T).T
    return _converted(scores)


def _converted(scores: np.ndarray) -> np.ndarray:
    if scores.dtype in (np.uint16, np.uint64):
        signed = scores.view(f"i{scores.itemsize}")
        return np.bitwise_xor(signed, np.iinfo(signed.dtype).min, order="C")
    if scores.itemsize == 1:
        return scores.astype(np.int16, order="C")
    return scores.astype(scores.dtype if scores.dtype in _TYPES else np.float64, order="C")


def original_values(ready: np.ndarray, dtype: np.dtype) -> np.ndarray:
    """The inverse of `made_ready`."""
    if dtype in (np.uint16, np.uint64):
        return (ready ^ np.iinfo(ready.dtype).min).view(dtype)
    return ready.astype(dtype)


def keys_of_halves(raw: np.ndarray, infinity: int) -> tuple[np.ndarray, bool]:
    """Return int16 keys that order as these 16-bit floats do, and whether one of those is NaN.

    `raw` is a matrix of their bits as int16, and `infinity` the bits of their type's infinity.
    """
    if lies_by_columns(raw):
        keys, has_nan = keys_of_halves(raw.T, infinity)
        return keys.T, has_nan
    if raw.shape[1] < LANES or not has_dense_rows(raw):
        magnitudes = np.bitwise_and(raw, 0x7FFF, order="C")
        has_nan = bool(magnitudes.max() > infinity)
        return np.negative(magnitudes, out=magnitudes, where=raw < 0), has_nan
    keys = np.empty(raw.shape, np.int16)
    return keys, _write_half_keys(*rows_of(raw), infinity, keys)


@kernel
def _write_half_keys(
    first: np.ndarray, step: int, rows: int, width: int, infinity: int, keys: np.ndarray
) -> bool:
    # The processor would not fetch a short row ahead, as it is far from the last.
    ahead = step * (_ROWS_AHEAD if width <= _MOST_COLUMNS else 1)
    largest = splat(np.int16(0))
    for row in range(rows):
        source, target = shifted(pointer(first), row * step), shifted(pointer(keys), row * width)
        prefetch(source, ahead + width - 1)
        for left in range(0, width, LANES):
            at = min(left, width - LANES)  # the last vector overlaps the one before
            prefetch(source, ahead + at)
            vector, magnitudes = half_keys(load(source, at))
            store(target, at, vector)
            largest = higher(largest, magnitudes)
    return bits(above(largest, splat(np.int16(infinity)))) != 0


def transposed(matrix: np.ndarray) -> np.ndarray:
    """`matrix.T` with dense rows, given a matrix with dense rows."""
    rows, width = matrix.shape
    if min(rows, width) < SQUARE:
        return np.ascontiguousarray(matrix.T)
    # An odd number of cache lines a row, so that the rows do not compete for the same sets.
    tile = np.empty((width, _round_up(rows, 32) + 16), matrix.dtype)
    _transpose(*rows_of(matrix), tile, _CACHE_LINE // matrix.itemsize)
    return tile[:, :rows]


@kernel
def _transpose(
    first: np.ndarray, step: int, rows: int, width: int, tile: np.ndarray, line: int
) -> None:
    cells, tile_step = pointer(first), tile.shape[1]
    for top in range(0, rows, SQUARE):
        # Each row is far from the last, so the processor would not fetch it ahead.
        for row in range(top + _ROWS_AHEAD, top + _ROWS_AHEAD + SQUARE):
            for left in range(0, width + line - 1, line):
                prefetch(cells, row * step + min(left, width - 1))
        row = min(top, rows - SQUARE)
        for left in range(0, width, SQUARE):
            column = min(left, width - SQUARE)
            source = shifted(cells, row * step + column)
            transpose_square(
                source, step, shifted(pointer(tile), column * tile_step + row), tile_step
            )


class ProbeArrays(NamedTuple):
    """A block's probes as the kernels take them. `ranking.contract.Probes` explains each array."""

    offsets: np.ndarray  # (queries + 1,): the running count of the probes
    starts: np.ndarray  # (queries,): where each query's list begins in `items`
    items: np.ndarray
    depths: np.ndarray  # (queries,), or empty if all probes are wanted
    marks: np.ndarray  # beside `items`, or empty

    def part(self, start: int, stop: int) -> ProbeArrays:
        """The probes of a range of queries."""
        offsets, starts, items, depths, marks = self
        return ProbeArrays(
            offsets[start : stop + 1], starts[start:stop], items, depths[start:stop], marks
        )


class FoundNaN(Exception):
    """A query has a score that is NaN. The argument is the query."""


def _aligned(size: int, dtype: np.dtype) -> np.ndarray:
    """An empty array, in which no vector lies across two cache lines."""
    spacious = np.empty(size + _CACHE_LINE // dtype.itemsize - 1, dtype)
    start = -spacious.ctypes.data % _CACHE_LINE // dtype.itemsize
    return spacious[start : start + size]


class Counter:
    """Ranks one block's queries, tile after tile. The tiles must come in order, and be ready.

    `ranked` gets the rows order, rank, tie start and tie size of `ranking.contract.Ranks`, and
    `bounds` where each query's entries begin. No query has more than `longest` probes, or more
    than `length` scores.
    """

    def __init__(
        self, probes: ProbeArrays, longest: int, length: int, lower_is_better: bool
    ) -> None:
        self.ranked = np.empty((4, probes.offsets[-1] + LANES), np.int32)  # a vector may overhang
        self.bounds = np.zeros(probes.offsets.size, np.int64)
        self._probes, self._longest, self._length = probes, longest, length
        self._flips = lower_is_better
        self._has_room = longest > FEW or length <= _LONGEST_SELECTED_FOR_FEW
        self._scratch: tuple[np.ndarray | np.floating, ...] = ()

    def rank_lists(self, scores: np.ndarray, bounds: np.ndarray) -> None:
        """Rank queries of any lengths, which are laid end to end in a matrix of one row."""
        self._rank(0, rows_of(scores)[0], np.array([bounds[:-1], bounds[1:]]))

    def rank_tile(self, start: int, tile: np.ndarray) -> None:
        """Rank the (queries, items) scores of the queries from `start` on."""
        if has_dense_rows(tile):
            self._rank_rows(start, tile)
        elif tile.size <= _COPIED_PLAINLY:
            self._rank_rows(start, np.ascontiguousarray(tile))
        elif not self._sweep_columns(start, tile.T):
            for left in range(0, len(tile), _MOST_COLUMNS):
                self._rank_columns(start + left, tile.T[:, left : left + _MOST_COLUMNS])

    def _rank(
        self, start: int, first: np.ndarray, spans: np.ndarray, listed: np.ndarray = _NOTHING_LISTED
    ) -> None:
        if not self._scratch:
            self._scratch = self._allocate(first.dtype)
        probes = tuple(self._probes.part(start, start + spans.shape[1]))
        outputs = (self.ranked, self.bounds[start:])
        query = rank_rows(first, spans, listed, probes, self._flips, *self._scratch, *outputs)
        if query >= 0:
            raise FoundNaN(start + query)

    def _allocate(self, dtype: np.dtype) -> tuple[np.ndarray | np.floating, ...]:
        """The arguments of `rank_rows` from `one` to `words`."""
        room = _round_up((self._length if self._has_room else 0) + SPARE_ROOM, LANES)
        one = np.float64(1) if dtype.itemsize == 8 else np.float32(1)
        reals = _aligned(2 * room, dtype)
        tables = _aligned(7 * room, np.dtype(np.int32)).reshape(7, room)
        tables[-1] = -1
        histogram = np.empty(min(VALUES_PER_CELL * room, MOST_VALUES) + LANES, np.int32)
        per_probe = np.empty((5, self._longest + 1), np.int32)
        words = np.empty(room + self._length // 32, np.int64)
        return one, reals, tables, histogram, per_probe, words

    def _rank_rows(self, start: int, matrix: np.ndarray) -> None:
        first, step, queries, length = rows_of(matrix)
        self._rank(start, first, np.arange(queries) * step + np.array([[0], [length]]))

    def _sweep_columns(self, start: int, matrix: np.ndarray) -> bool:
        """Rank the columns if they have few probes and no NaN, and say whether they had."""
        offsets, starts, items, _, _ = self._probes.part(start, start + matrix.shape[1])
        sizes, offsets = np.diff(offsets), offsets - offsets[0]
        if sizes.size < LANES or layers_of_columns(sizes).mean() > _FEW_IN_A_COLUMN:
            return False
        counts = np.empty((3, offsets[-1]), np.int32)
        listed = items[np.arange(offsets[-1]) + (starts - offsets[:-1]).repeat(sizes)]
        if count_in_columns(matrix, offsets, listed, counts):
            return False
        origins = np.arange(sizes.max(), dtype=np.int32)
        words = np.empty(2 * (self._length // 64 + 1), np.int64)
        order_counted(
            counts,
            offsets,
            starts,
            self._length,
            self._flips,
            origins,
            words,
            self.ranked,
            self.bounds[start:],
        )
        return True

    def _rank_columns(self, start: int, matrix: np.ndarray) -> None:
        """Rank the columns: select from them as they lie if that pays, and else transpose them."""
        length, width = matrix.shape
        can_select = self._probes.depths.size and self._has_room
        if not can_select or length < _SHORTEST_SAMPLED or width < LANES:
            self._transpose_and_rank(start, matrix)
            return
        floors, rooms = self._guess(start, matrix)
        groups = max(1, _SELECTED_AT_ONCE // int(rooms.mean() * _COLUMNS_AT_ONCE))
        size = groups * _COLUMNS_AT_ONCE
        for left in range(0, width, size):
            part = slice(left, left + size)
            if not self._select_and_rank(start + left, matrix[:, part], floors[part], rooms[part]):
                self._transpose_and_rank(start + left, matrix[:, part])

    def _transpose_and_rank(self, start: int, matrix: np.ndarray) -> None:
        size = tile_size(*matrix.T.shape)
        for left in range(0, matrix.shape[1], size):
            self._rank_rows(start + left, transposed(matrix[:, left : left + size]))

    def _guess(self, start: int, matrix: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each column's floor and the room for its list, from a sample of the rows."""
        first, step, length, width = rows_of(matrix)
        stride = max(_SAMPLE_STRIDE, length * width // _SELECTED_AT_ONCE // 4) | 1
        sample = transposed(matrix[::stride])
        if self._flips:
            sample = -sample if sample.dtype.kind == "f" else ~sample
        floors, rooms = np.empty(width, matrix.dtype), np.empty(width, np.int64)
        probes = tuple(self._probes.part(start, start + width))
        guess_floors(first, step, length, *rows_of(sample), probes, self._flips, floors, rooms)
        return floors, rooms

    def _select_and_rank(
        self, start: int, matrix: np.ndarray, floors: np.ndarray, rooms: np.ndarray
    ) -> bool:
        """Rank the scores that reach the columns' floors, and say whether that was possible."""
        first, step, length, width = rows_of(matrix)
        bounds = np.zeros(width + 1, np.int64)
        np.cumsum(rooms, out=bounds[1:])
        if bounds[-1] > min(0.75 * matrix.size, 16 * _SELECTED_AT_ONCE):
            return False
        probes = self._probes.part(start, start + width)
        needed = np.minimum(probes.depths, length) * (probes.offsets[1:] > probes.offsets[:-1])
        room = bounds[-1] + _WRONG_GUESSES * length
        scores, items = np.empty(room, matrix.dtype), np.empty(room, np.int32)
        spans = np.empty((2, width), np.int64)
        reaching = np.empty(ROWS_AT_ONCE * width + LANES, np.int32)
        lists = (scores, items, spans, reaching)
        if not select_in_columns(first, step, length, floors, bounds, needed, self._flips, *lists):
            return False
        self._rank(start, rows_of(scores[None])[0], spans, items)
        return True
