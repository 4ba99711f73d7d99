"""The count engine on the CPU, for any library's scores: its ranker, keeper and reductions."""

from __future__ import annotations

import sys
from collections.abc import Iterator

import numpy as np

from ..backends import HOST, Array
from ..backends.arrays import device_of, library_of, to_numpy, type_name
from ..backends.csr import bounds_of
from ..kernels import reductions
from ..kernels.compile import has_dense_rows, rows_of
from ..kernels.rank import (
    Counter,
    FoundNaN,
    ProbeArrays,
    is_ready,
    keys_of_halves,
    made_ready,
    original_values,
    tile_size,
    transposed,
)
from ..kernels.select import PIECE, keep_best
from ..kernels.simd import LANES
from .contract import Best, NaNScore, Probes, Ranks, Rows
from .reductions import RankedEntries, Reducer, Terms, Ties

BYTES_PER_PROBE = 20  # the four results, and a little for blocks that come out uneven

# A kernel takes these in place of None, so that it is compiled only once.
_NO_DEPTHS, _NO_MARKS = np.empty(0, np.int64), np.empty(0, np.uint8)
_NO_LIMIT = np.full(1, np.inf)
_NO_FLOATS = np.empty(0)
_NO_TIES = (np.empty(0, np.int32), np.empty(0, np.int32))

# A list with this much room beyond twice its count is cut down seldom enough.
_SPARE_ROOM = 32
# The 16-bit floats, each with the bits of its infinity.
_HALVES = {"float16": 0x7C00, "bfloat16": 0x7F80}


def rank_by_counting(rows: Rows, probes: Probes, lower_is_better: bool) -> Ranks:
    """The `Ranker` that counts the scores ahead of each probe, in compiled code."""
    scores, bounds = _viewed(rows.values), rows.bounds
    length = scores.shape[1] if bounds is None else int(np.diff(bounds).max())
    counter = Counter(_probe_arrays(probes), probes.longest, length, lower_is_better)
    try:
        if bounds is None:
            size = len(scores) if is_ready(scores) else tile_size(*scores.shape)
            for start, tile in _ready_tiles(scores, size):
                counter.rank_tile(start, tile)
        elif length:
            ((_, tile),) = _ready_tiles(scores[None], 1)
            counter.rank_lists(tile, bounds)
    except FoundNaN as error:
        raise _first_nan(scores, bounds, *error.args) from None
    order, rank, tie_start, tie_size = counter.ranked[:, : counter.bounds[-1]]
    has_ties = bool(tie_size.max(initial=1) > 1)
    return Ranks(counter.bounds, order, rank, tie_start, tie_size, has_ties=has_ties)


def _probe_arrays(probes: Probes) -> ProbeArrays:
    """The probes as the kernels take them."""
    depths = _NO_DEPTHS if probes.depths is None else probes.depths
    marks = _NO_MARKS if probes.marks is None else probes.marks
    return ProbeArrays(probes.bounds, probes.starts, probes.items, depths, marks)


def _viewed(scores: Array) -> Array:
    """The scores as numpy's, if that takes no copy. The others are copied a tile at a time."""
    is_viewable = device_of(scores) == "cpu" and type_name(scores) != "bfloat16"
    return to_numpy(scores) if is_viewable else scores


def _ready_tiles(scores: Array, size: int) -> Iterator[tuple[int, np.ndarray]]:
    """Yield the first query and the scores of each tile of `size` queries, in a kernel's type."""
    infinity = _HALVES.get(type_name(scores))
    for start in range(0, len(scores), size):
        tile = scores[start : start + size]
        if infinity is None:
            yield start, made_ready(HOST.asarray(tile))
            continue
        keys, has_nan = keys_of_halves(_bits_of_halves(tile), infinity)
        if has_nan:
            raise FoundNaN(start)
        yield start, keys


def _bits_of_halves(scores: Array) -> np.ndarray:
    """The bits of 16-bit floats, as int16 on the host."""
    if library_of(scores) == "torch":
        return to_numpy(scores.detach().resolve_neg().view(sys.modules["torch"].int16))
    raw = to_numpy(scores.view(np.int16))
    return raw if scores.dtype.isnative else raw.byteswap()


def _first_nan(scores: Array, bounds: np.ndarray | None, query: int) -> NaNScore:
    """The error for the first NaN from this query on."""
    if bounds is not None:
        cell = np.isnan(to_numpy(scores)).argmax()
        query = int(bounds.searchsorted(cell, "right")) - 1
        return NaNScore(query, cell - bounds[query])
    for row in range(query, len(scores)):
        if (is_nan := np.isnan(to_numpy(scores[row]))).any():
            return NaNScore(row, is_nan.argmax())
    return NaNScore(query, 0)  # another thread has written over it


class CompiledKeeper:
    """A `Keeper` that compares a vector of scores at a time with each query's floor."""

    def __init__(self, counts: np.ndarray, lower_is_better: bool) -> None:
        rooms = 2 * counts + _SPARE_ROOM
        # For each query: where its list starts, its room, how many to keep and how many it holds.
        self._state = np.column_stack([bounds_of(rooms)[:-1], rooms, counts, 0 * counts])
        self._flips = lower_is_better
        self._arrays: list[np.ndarray] = []  # as `_allocate` makes them, at the first tile
        self._type = "float32"  # of the scores as they are offered

    def offer(self, scores: Array, first_query: int, first_item: int, is_last: bool) -> None:
        scores, self._type = _viewed(scores), type_name(scores)
        try:
            for start, tile in _ready_tiles(scores, tile_size(*scores.shape)):
                tile = tile if has_dense_rows(tile) else transposed(tile.T)
                kept, items, floors, *scratch = self._arrays or self._allocate(tile.dtype)
                at = first_query + start
                state = (self._state[at:], kept, items, floors[at:], *scratch)
                row = keep_best(*rows_of(tile), first_item, is_last, self._flips, *state)
                if row >= 0:
                    raise FoundNaN(start + row)
        except FoundNaN as error:
            nan = _first_nan(scores, None, *error.args)
            raise NaNScore(first_query + nan.query, first_item + nan.item) from None

    def best(self) -> Best:
        starts, _, _, held = self._state.T
        bounds = bounds_of(held)
        entries = np.arange(bounds[-1]) + (starts - bounds[:-1]).repeat(held)
        scores, items = self._arrays[0][entries], self._arrays[1][entries]
        if self._flips:
            scores = -scores if scores.dtype.kind == "f" else ~scores
        return Best(bounds, _as_offered(scores, self._type), items.astype(np.int64))

    def _allocate(self, dtype: np.dtype) -> list[np.ndarray]:
        """Make the kept scores, their items, the floors, and the scratch of `keep_best`."""
        room = self._state[:, 1].sum()
        lowest = -np.inf if dtype.kind == "f" else np.iinfo(dtype).min
        floors = np.full(len(self._state), lowest, dtype)
        scratch = np.empty(LANES, dtype), np.empty(PIECE + LANES, np.int32)
        self._arrays = [np.empty(room, dtype), np.empty(room, np.int32), floors, *scratch]
        return self._arrays


def _as_offered(ready: np.ndarray, number_type: str) -> np.ndarray:
    """Undo the conversion of `_ready_tiles`. numpy has no bfloat16, so that becomes float32."""
    if number_type not in _HALVES:
        return original_values(ready, np.dtype(number_type))
    magnitudes = np.abs(ready)
    if number_type == "float16":
        values = magnitudes.view(np.float16)
    else:
        values = (magnitudes.astype(np.int32) << 16).view(np.float32)
    return np.where(ready < 0, -values, values)


class CompiledReducer(Reducer):
    """Calls the kernels of `kernels/reductions.py`."""

    def sum(self, entries: RankedEntries, terms: Terms) -> Array:
        if terms.weights is None:
            return super().sum(entries, terms)
        tie_starts, tie_sizes = entries.ties or _NO_TIES
        sums = np.empty(entries.queries)
        reductions.sum_entries(
            entries.offsets,
            _narrow(entries.ranks),
            *_grades(entries),
            _narrow(tie_starts),
            _narrow(tie_sizes),
            terms.weights,
            _NO_FLOATS if entries.ties is None else terms.totals_by_rank(entries.backend),
            _NO_LIMIT if terms.last is None else terms.last,
            int(terms.factor),
            float(terms.only),
            sums,
        )
        return sums

    def end_rank(self, entries: RankedEntries, is_last: bool, least: Array) -> Array:
        ends, ranks = np.empty(entries.queries), _narrow(entries.ranks)
        reductions.end_ranks(entries.offsets, ranks, *_grades(entries), is_last, least, ends)
        return ends

    def end_group(self, entries: RankedEntries, is_last: bool) -> tuple[Array, Array, Array]:
        assert entries.ties is not None
        groups, ties = np.empty((3, entries.queries)), map(_narrow, entries.ties)
        reductions.end_groups(entries.offsets, *_grades(entries), *ties, is_last, groups)
        return groups[0], groups[1], groups[2]

    def count_tied(self, entries: RankedEntries, ties: Ties, last: Array | None) -> Array:
        counts, last = np.empty(2), _NO_LIMIT if last is None else last
        reductions.count_tied(entries.offsets, *map(_narrow, ties), last, counts)
        return counts


def _grades(entries: RankedEntries) -> tuple[np.ndarray, np.ndarray, float]:
    """The kernels' `order`, `grades` and `lowest`."""
    grades = _NO_FLOATS if entries.listed_grades is None else entries.listed_grades
    return _narrow(entries.order), grades, float(entries.threshold)


def _narrow(values: np.ndarray) -> np.ndarray:
    return values.astype(np.int32, copy=False)
