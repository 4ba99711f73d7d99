"""Each row's best scores, without sorting the others, on any backend."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ..backends import Array, Backend
from ..backends.arrays import type_name
from .contract import Best, NaNScore, refuse_nan


class Selection(NamedTuple):
    columns: Array  # (rows, count), ascending
    edge: Array  # each row's last key that was selected
    # (rows, length): how many keys equal the edge, up to each. None if all of them were selected.
    at_edge: Array | None
    ahead: Array | None  # how many keys are lower than the edge


def rank_keys(backend: Backend, scores: Array, lower_is_better: bool) -> tuple[Array, Array | None]:
    """Integers of which the lowest ranks first, and `Ranks.nan_tails`."""
    xp = backend.xp
    keys, is_nan = backend.order_keys(scores)
    keys = keys if lower_is_better else ~keys
    if is_nan is None or scores.ndim == 1:  # a run's scores were checked when it was made
        return keys, None
    if not backend.on_gpu:
        if xp.count_nonzero(is_nan):
            raise NaNScore(*np.argwhere(backend.to_numpy(is_nan))[0])
        return keys, None
    first = xp.argmax(backend.cast(is_nan, "int8"), axis=1)
    return keys, backend.mask(keys.shape[1] - first, xp.any(is_nan, axis=1))


def select_lowest(backend: Backend, keys: Array, count: int) -> Selection:
    """The `count` lowest keys of each row, and among equal ones the first. A GPU never reports."""
    xp, (rows, length) = backend.xp, keys.shape
    edge = backend.nth_lowest(keys, count)
    chosen, at_edge, ahead = keys <= edge[:, None], None, None
    if backend.on_gpu or xp.count_nonzero(chosen) > rows * count:
        is_ahead = keys < edge[:, None]
        at_edge = xp.cumulative_sum(
            backend.cast(chosen & ~is_ahead, "int32"), axis=1, dtype=xp.int32
        )
        ahead = xp.count_nonzero(is_ahead, axis=1)
        chosen = is_ahead | (chosen & (at_edge <= backend.cast(count - ahead, "int32")[:, None]))
    cells = backend.positions(backend.flat(chosen), rows * count)
    return Selection(xp.reshape(cells % length, (rows, count)), edge, at_edge, ahead)


class SelectingKeeper:
    """A `Keeper` that selects among the best so far and the next tile. All keep as many."""

    def __init__(self, backend: Backend, counts: np.ndarray, lower_is_better: bool) -> None:
        self._backend, self._count, self._lower_is_better = (
            backend,
            int(counts.max()),
            lower_is_better,
        )
        self._unsigned = False
        self._kept: dict[int, list[Array]] = {}  # keys, scores as their bits, and items

    def offer(self, scores: Array, first_query: int, first_item: int, is_last: bool) -> None:
        backend, xp = self._backend, self._backend.xp
        scores = backend.asarray(scores)
        try:
            keys, nan_tails = rank_keys(backend, scores, self._lower_is_better)
            if nan_tails is not None:
                refuse_nan(backend.to_numpy(nan_tails), keys.shape[1])
        except NaNScore as found:
            raise NaNScore(first_query + found.query, first_item + found.item) from None
        # torch cannot gather unsigned numbers.
        bits = backend.signed_bits(scores) if type_name(scores).startswith("uint") else scores
        items = xp.broadcast_to(backend.arange(keys.shape[1]) + first_item, keys.shape)
        kept = self._lowest([keys, bits, items])
        if first_query in self._kept:
            pairs = zip(self._kept[first_query], kept, strict=True)
            kept = self._lowest([xp.concat(pair, axis=1) for pair in pairs])
        self._kept[first_query], self._unsigned = kept, bits is not scores

    def best(self) -> Best:
        backend = self._backend
        scores, items = (
            backend.to_numpy(backend.xp.concat([kept[part] for kept in self._kept.values()]))
            for part in (1, 2)
        )
        scores = scores.view(f"u{scores.itemsize}") if self._unsigned else scores
        return Best(np.arange(len(items) + 1) * items.shape[1], scores.ravel(), items.ravel())

    def _lowest(self, arrays: list[Array]) -> list[Array]:
        backend = self._backend
        count = min(self._count, arrays[0].shape[1])
        columns = select_lowest(backend, arrays[0], count).columns
        return [backend.xp.take_along_axis(array, columns, axis=1) for array in arrays]
