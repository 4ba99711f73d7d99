"""The loop over blocks of queries, within the memory budget.

The caller's thread reads a *strip* of scores: all of a matrix, or one product of embeddings. The
threads share out its *blocks*. A block of dense grades may hold far more relevant items than
usual, and is then ranked in *pieces*.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np

from ..backends.budget import MEGABYTE, cut, cut_evenly
from ..backends.lists import bounds_of
from ..errors import InputError
from ..scores.source import Block
from ..support.progress import progress_bar
from .job import Job, Tally

# A block on the CPU is large enough to hide Python's overhead, and small enough for the cache.
_HOST_BLOCK_BYTES = 48 * MEGABYTE
# More threads than blocks of this size would only wait for each other.
_LEAST_THREAD_BYTES = 2 * MEGABYTE
_BYTES_PER_QUERY = 200


def walk(job: Job, part: int = 0, parts: int = 1) -> list[Tally | None]:
    """For each direction, the tally of one of `parts` shares of its queries; None if empty."""
    shape = job.inputs.queries.shape
    shares = [
        range(shape[axis] * part // parts, shape[axis] * (part + 1) // parts) for axis in job.axes
    ]
    show = job.progress if part == 0 else False
    with (
        progress_bar("Ranking", sum(map(len, shares)), show) as advance,
        job.engine.backend.active(),
        _thread_map(job.engine.threads) as thread_map,
    ):
        return [
            _walk_axis(job, axis, share, thread_map, advance) if share else None
            for axis, share in zip(job.axes, shares, strict=True)
        ]


def _walk_axis(
    job: Job,
    axis: int,
    share: range,
    thread_map: Callable[..., Any],
    advance: Callable[[int], None],
) -> Tally:
    backend, memory = job.engine.backend, job.engine.memory
    tallies: list[Tally] = []
    while share:
        try:
            for tally in _tallies(job, axis, share, memory, thread_map):
                tallies.append(tally)
                share = share[tally.values.shape[1] :]
                advance(tally.values.shape[1])
        except Exception as error:
            if not backend.is_out_of_memory(error):
                raise
            if memory < job.inputs.scores.length(axis):
                raise InputError(
                    f"{backend.device_name} ran out of memory with one query a block. Free some, "
                    'or pass device="cpu".'
                ) from error
            memory //= 2
    return Tally.join(tallies)


def _tallies(
    job: Job, axis: int, share: range, memory: int, thread_map: Callable[..., Any]
) -> Iterator[Tally]:
    engine, inputs = job.engine, job.inputs
    length = inputs.scores.length(axis)
    scores = inputs.scores.reader(engine.backend, axis, memory)
    readers = [
        source.reader(engine.backend, axis) for source in (inputs.relevance, *inputs.removals)
    ]
    # On the CPU even a cell that takes no memory counts, so that Ctrl-C never waits for long.
    per_cell = engine.bytes_per_cell or (0 if engine.backend.on_gpu else 0.5)
    costs = np.full(inputs.queries.shape[axis], _BYTES_PER_QUERY + int(length * per_cell))
    for reader in readers:
        costs += reader.bytes_per_cell * inputs.queries.shape[1 - axis]
        if reader.counts is not None:
            costs += reader.counts * job.bytes_per_probe
    totals = bounds_of(costs)

    strips = [(0, len(share))]
    if scores.bytes_per_cell:
        memory //= 2
        strips = cut_evenly(len(share), scores.bytes_per_cell * length, memory)
    if any(reader.counts is None for reader in readers):
        memory //= 2  # half for a block's lists, and half for a piece
    limit = memory / engine.threads
    if not engine.backend.on_gpu:
        limit = min(limit, _HOST_BLOCK_BYTES)

    def score_block(strip: Block, origin: int, span: tuple[int, int]) -> Tally:
        start, stop = origin + span[0], origin + span[1]
        lists = [reader.read(start, stop) for reader in readers]
        probes = sum(listed.bounds for listed in lists)
        # Known lists were already counted into this block's size.
        pieces = cut(np.asarray(probes), 1.25 * limit / job.bytes_per_probe)
        return Tally.join(
            [
                job.score(
                    strip.part(span[0] + low, span[0] + high),
                    axis,
                    start + low,
                    [listed.part(low, high) for listed in lists],
                )
                for low, high in pieces
            ]
        )

    for low, high in strips:
        start, stop = share.start + low, share.start + high
        fair = max((totals[stop] - totals[start]) / engine.threads + 1, _LEAST_THREAD_BYTES)
        spans = cut(totals[start : stop + 1], min(limit, fair), engine.threads)
        each = thread_map if len(spans) > 1 else map
        yield from each(partial(score_block, scores.read(start, stop), start), spans)


@contextmanager
def _thread_map(threads: int) -> Iterator[Callable[..., Any]]:
    if threads == 1:
        yield map
        return
    pool = ThreadPoolExecutor(threads, "retreval")
    try:
        yield pool.map
    except KeyboardInterrupt:
        pool.shutdown(wait=False, cancel_futures=True)  # a thread may be compiling
        raise
    except BaseException:
        pool.shutdown(cancel_futures=True)
        raise
    pool.shutdown()
