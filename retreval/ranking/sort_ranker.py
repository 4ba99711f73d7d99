"""The sort ranker: one stable sort of every query, on any backend."""

from __future__ import annotations

from ..backends import Array, Backend
from .contract import Ranks

# Keys and sorted keys, the int64 order, the probe marks, tie groups, and the sort's own buffers.
BYTES_PER_CELL = 64


def rank_by_sorting(
    backend: Backend, block: Array, offsets: Array, items: Array, axis: int, lower_is_better: bool
) -> Ranks:
    xp, take = backend.xp, backend.take
    keys, is_nan = backend.order_keys(block.T if axis else block)
    queries, length = keys.shape
    if is_nan is not None and bool(xp.any(is_nan)):
        first = int(backend.positions(xp.reshape(is_nan, (-1,)))[0])
        return Ranks(items, items, items, items, divmod(first, length))

    keys, source = backend.sort_rows(keys if lower_is_better else ~keys)

    probes = items.shape[0]
    row_starts = backend.arange(queries) * length
    row_start = backend.repeat(row_starts, offsets, probes)
    numbers = backend.cast(backend.arange(probes) + 1, "int32")
    marks = backend.scatter(queries * length, row_start + backend.cast(items, "int64"), numbers)
    marks = take(marks, xp.reshape(source + row_starts[:, None], (-1,)))
    cell = backend.positions(marks)

    first, last = _tie_groups(backend, keys)
    group = backend.search(last, cell)
    first = take(first, group)
    last = xp.where(first <= cell, take(last, group), cell)
    first = xp.minimum(first, cell)
    return Ranks(
        order=take(marks, cell) - 1,
        rank=cell - row_start + 1,
        tie_start=first - row_start + 1,
        tie_size=last - first + 1,
        first_nan=None,
    )


def _tie_groups(backend: Backend, keys: Array) -> tuple[Array, Array]:
    """The first and last cell of each run of two or more equal keys, and of one past the end."""
    xp, (queries, length) = backend.xp, keys.shape
    row_ends = backend.full(queries, False, "bool")
    ties_next = xp.concat([keys[:, 1:] == keys[:, :-1], row_ends[:, None]], axis=1)
    ties_next = xp.reshape(ties_next, (-1,))
    edges = backend.positions(ties_next != xp.concat([row_ends[:1], ties_next[:-1]]))
    edges = xp.concat([edges, backend.full(2, queries * length, "int64")])
    pairs = backend.arange(edges.shape[0] // 2) * 2
    return backend.take(edges, pairs), backend.take(edges, pairs + 1)
