"""The loop over blocks of queries: how they are cut to fit the memory, and shared among threads.

The caller's thread reads a *strip* of queries, where the threads cannot read for themselves. They
share out its *blocks*. A block whose relevant items are not known beforehand may hold far more of
them than usual, and is then ranked in *pieces*.
"""

from __future__ import annotations

import math
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, nullcontext
from functools import cache
from typing import Any, NamedTuple, TypeAlias, TypeVar

import numpy as np

from ..backends.budget import MEGABYTE, cut, cut_evenly
from ..errors import InputError, option
from ..inputs.scores import BlockReader, ReadPlan, Scores
from ..ranking.blocks import Block
from ..ranking.contract import NaNScore
from ..ranking.engine import Engine

# The limit belongs to the process, so of calls that overlap, the last one lifts it.
_LOCK = threading.Lock()
_limits: list[Any] = []

Span: TypeAlias = tuple[int, int]

# A block on the CPU is large enough to hide Python's overhead, and small enough for the cache.
_HOST_BLOCK_BYTES = 48 * MEGABYTE
# Listing unknown probes is costed at its worst, and seldom touches half of that.
_HOST_LISTED_BLOCK_BYTES = 2 * _HOST_BLOCK_BYTES
# More threads than blocks of this size would only wait for each other.
_LEAST_THREAD_BYTES = 2 * MEGABYTE
# A tiled product reads the whole gallery for each block, so its blocks stay between these sizes.
_FEWEST_TILED_QUERIES, _MOST_TILED_QUERIES = 32, 2048
# Blocks are cut to an equal cost, and may exceed it by one query. Pieces leave that much slack.
_PIECE_SLACK = 1.25

Done = TypeVar("Done")

# Per-query values, the bounds of its lists, and their temporaries.
_BYTES_PER_QUERY = 200
# Matching a run's items with the probes, and padding its lists.
_BYTES_PER_LISTED = 48
# On the CPU even a cell that takes no memory counts, so that Ctrl-C never waits for long.
_LEAST_BYTES_PER_HOST_CELL = 0.5
# The CPU kernels copy a few megabytes of cells at a time, which only a tight budget notices.
_ROOMY_THREAD_BYTES = 32 * MEGABYTE
_BYTES_PER_COPIED_CELL = 10


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """For threads that each take their own products. BLAS's idle threads would spin beside them."""
    with _LOCK:
        _limits.append(None if _limits else _controller().limit(limits=1, user_api="blas"))
    try:
        yield
    finally:
        with _LOCK:
            if (first := _limits.pop()) is not None:
                first.restore_original_limits()


@cache
def _controller() -> Any:
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()


class Costs(NamedTuple):
    """Working memory, in bytes."""

    per_query: int  # while its block is ranked
    # For things of which queries have different numbers: their running count, and the cost of one.
    counted: Sequence[tuple[np.ndarray, float]] = ()
    per_strip_query: int = 0  # for as long as its strip is held; 0 where there are no strips
    per_unknown_probe: int = 0  # 0 where all probes are in `counted`
    reserved: int = 0  # whatever the cut
    in_tiles: bool = False


class Plan(NamedTuple):
    strips: list[list[Span]]  # each strip's blocks, in order
    piece_probes: float  # how many probes to rank at once


def plan(queries: range, costs: Costs, memory: int, threads: int, on_gpu: bool) -> Plan:
    memory = max(memory - costs.reserved, memory // 4)
    strips = [(0, len(queries))]
    if costs.per_strip_query:
        memory //= 2  # half for the strip, and half for ranking it
        strips = cut_evenly(len(queries), costs.per_strip_query, memory)
    if costs.per_unknown_probe:
        memory //= 2  # half for a block's lists, and half for a piece
    limit = memory / threads
    if not on_gpu and not costs.in_tiles:
        limit = min(
            limit, _HOST_LISTED_BLOCK_BYTES if costs.per_unknown_probe else _HOST_BLOCK_BYTES
        )
    first = queries.start
    blocks = [_blocks(first + low, first + high, costs, limit, threads) for low, high in strips]
    pieces = _PIECE_SLACK * limit / costs.per_unknown_probe if costs.per_unknown_probe else math.inf
    return Plan(blocks, pieces)


def _blocks(start: int, stop: int, costs: Costs, limit: float, threads: int) -> list[Span]:
    count = stop - start
    total = count * costs.per_query + sum(
        int(of[stop] - of[start]) * each for of, each in costs.counted
    )
    least = _LEAST_THREAD_BYTES
    if costs.in_tiles:
        least = math.ceil(_FEWEST_TILED_QUERIES * total / count)
        limit = min(limit, _MOST_TILED_QUERIES * total / count)
    limit = min(limit, max(total / threads + 1, least))
    if total <= limit:
        return [(start, stop)]
    totals = np.arange(count + 1) * float(costs.per_query)
    for bounds, each in costs.counted:
        totals += bounds[start : stop + 1] * each
    return [(start + low, start + high) for low, high in cut(totals, limit, threads)]


def costs_of_scores(read_plan: ReadPlan, reader: BlockReader, length: int) -> Costs:
    engine = read_plan.engine
    per_cell: float = engine.bytes_per_cell
    if not per_cell and not engine.backend.on_gpu:
        is_roomy = read_plan.memory >= _ROOMY_THREAD_BYTES * engine.threads
        per_cell = _LEAST_BYTES_PER_HOST_CELL if is_roomy else _BYTES_PER_COPIED_CELL
    per_query = _BYTES_PER_QUERY + reader.bytes_per_ranked_query
    per_query += reader.bytes_per_query * reader.in_threads
    counted = []
    if reader.cell_bounds is not None:
        counted.append((reader.cell_bounds, per_cell + _BYTES_PER_LISTED))
    elif not reader.in_tiles:
        per_query += int(length * per_cell)
    per_strip_query = 0 if reader.in_threads else reader.bytes_per_query
    return Costs(per_query, counted, per_strip_query, 0, reader.reserved, reader.in_tiles)


def each_block(
    engine: Engine,
    reader: BlockReader,
    plan: Plan,
    worker_for: Callable[[Span], Callable[[Block, Span], Done]],
) -> Iterator[Done]:
    """Call a strip's worker on each of its blocks, and yield what it returns, in order."""
    if all(len(blocks) == 1 for blocks in plan.strips) or engine.threads == 1:
        for blocks in plan.strips:
            yield from map(_task(reader, blocks, worker_for), blocks)
        return
    with one_blas_thread() if reader.in_tiles else nullcontext(), _pool(engine.threads) as pool:
        for blocks in plan.strips:
            yield from pool.map(_task(reader, blocks, worker_for), blocks)


def within_memory(engine: Engine, length: int, attempt: Callable[[int], None]) -> None:
    """Call `attempt` with the budget, and with half as much whenever the device runs out."""
    backend, memory = engine.backend, engine.memory
    while True:
        try:
            return attempt(memory)
        except Exception as error:
            if not backend.is_out_of_memory(error):
                raise
            if memory < length:
                raise InputError(
                    f"{backend.device_name} ran out of memory with one query a block. Free some, "
                    "or pass ",
                    option("device", "cpu"),
                    ".",
                ) from error
            memory //= 2


def nan_error(scores: Scores, axis: int, start: int, found: NaNScore) -> InputError:
    """Tells the caller where a NaN is, from a block whose first query is `start`."""
    scores.explain_nan()
    return InputError(
        f"scores holds NaN at {scores.place(axis, start + found.query, found.item)}, which has no "
        "rank. Check the model's output, or give that pair -inf."
    )


def _task(
    reader: BlockReader,
    blocks: list[Span],
    worker_for: Callable[[Span], Callable[[Block, Span], Done]],
) -> Callable[[Span], Done]:
    strip = (blocks[0][0], blocks[-1][1])
    held, work = None if reader.in_threads else reader.read(*strip), worker_for(strip)

    def run(span: Span) -> Done:
        # Empty queries divide by 0 on purpose, whatever the caller has asked of numpy.
        with np.errstate(all="ignore"):
            if held is None:
                return work(reader.read(*span), span)
            return work(held.part(span[0] - strip[0], span[1] - strip[0]), span)

    return run


@contextmanager
def _pool(threads: int) -> Iterator[ThreadPoolExecutor]:
    pool = ThreadPoolExecutor(threads, "retreval")
    try:
        yield pool
    except (KeyboardInterrupt, GeneratorExit):
        pool.shutdown(wait=False, cancel_futures=True)  # a thread may be compiling
        raise
    except BaseException:
        pool.shutdown(cancel_futures=True)
        raise
    pool.shutdown()
