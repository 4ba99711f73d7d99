"""The count ranker on the CPU, for any library's scores, with its reductions and its keeper."""

from __future__ import annotations

from typing import Any

import numpy as np

from ..backends import HOST, Array
from ..backends.arrays import device_of, to_numpy, type_name
from ..backends.csr import bounds_of
from ..kernels.compile import has_dense_rows, rows_of
from ..kernels.rank import (
    Counter,
    FoundNaN,
    ProbeArrays,
    made_ready,
    original_values,
    tile_size,
    transposed,
)
from ..kernels.select import PIECE, keep_best
from ..kernels.simd import LANES
from .contract import Best, NaNScore, Probes, Ranks, Rows

BYTES_PER_PROBE = 20  # the four results, and a little for blocks that come out uneven

_NO_DEPTHS, _NO_MARKS, _NO_GRADES = np.empty(0, np.int64), np.empty(0, np.uint8), np.empty(0)
# A list with this much room beyond twice its count is cut down seldom enough.
_SPARE_ROOM = 32


def rank_by_counting(rows: Rows, probes: Probes, lower_is_better: bool) -> Ranks:
    depths = _NO_DEPTHS if probes.depths is None else probes.depths
    marks = _NO_MARKS if probes.marks is None else probes.marks
    arrays = ProbeArrays(probes.bounds, probes.starts, probes.items, depths, marks)
    scores = _viewed(rows.values)
    length = scores.shape[1] if rows.bounds is None else int(np.diff(rows.bounds).max())
    counter = Counter(arrays, probes.longest, length, lower_is_better)
    try:
        if rows.bounds is None:
            counter.rank_matrix(scores, HOST.asarray)
        else:
            counter.rank_lists(HOST.asarray(scores), rows.bounds)
    except FoundNaN as found:
        (query,) = found.args
        row = scores[query] if rows.bounds is None else scores[rows.bounds[query] :]
        raise NaNScore(query, np.isnan(to_numpy(row)).argmax()) from None
    return Ranks(counter.bounds, *counter.ranked[:, : counter.bounds[-1]])


def _viewed(scores: Array) -> Any:
    """As numpy's, if that takes no copy. The others are copied a tile at a time."""
    is_viewable = device_of(scores) == "cpu" and type_name(scores) != "bfloat16"
    return to_numpy(scores) if is_viewable else scores


class CompiledKeeper:
    """A `Keeper` that compares a vector of scores at a time with each query's floor."""

    def __init__(self, counts: np.ndarray, lower_is_better: bool) -> None:
        rooms = 2 * counts + _SPARE_ROOM
        self._state = np.column_stack([bounds_of(rooms)[:-1], rooms, counts, 0 * counts])
        self._flips = lower_is_better
        self._arrays: list[np.ndarray] = []
        self._type = np.dtype(np.float32)

    def offer(self, scores: Array, first_query: int, first_item: int, is_last: bool) -> None:
        scores, size = _viewed(scores), tile_size(*scores.shape)
        for start in range(0, len(scores), size):
            given = HOST.asarray(scores[start : start + size])
            tile, self._type = made_ready(given), given.dtype
            tile = tile if has_dense_rows(tile) else transposed(tile.T)
            kept, items, floors, *scratch = self._arrays or self._allocate(tile.dtype)
            at = first_query + start
            state = (self._state[at:], kept, items, floors[at:], *scratch)
            row = keep_best(*rows_of(tile), first_item, is_last, self._flips, *state)
            if row >= 0:
                raise NaNScore(at + row, first_item + np.isnan(tile[row]).argmax())

    def best(self) -> Best:
        starts, _, _, held = self._state.T
        bounds = bounds_of(held)
        entries = np.arange(bounds[-1]) + (starts - bounds[:-1]).repeat(held)
        scores, items = self._arrays[0][entries], self._arrays[1][entries]
        if self._flips:
            scores = -scores if scores.dtype.kind == "f" else ~scores
        return Best(bounds, original_values(scores, self._type), items.astype(np.int64))

    def _allocate(self, dtype: np.dtype) -> list[np.ndarray]:
        room = self._state[:, 1].sum()
        floors = np.full(
            len(self._state), -np.inf if dtype.kind == "f" else np.iinfo(dtype).min, dtype
        )
        scratch = np.empty(LANES, dtype), np.empty(PIECE + LANES, np.int32)
        self._arrays = [np.empty(room, dtype), np.empty(room, np.int32), floors, *scratch]
        return self._arrays
