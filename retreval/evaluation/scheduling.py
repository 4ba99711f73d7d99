"""The loop over blocks of queries: strips on the caller's thread, their blocks on all threads."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, nullcontext
from typing import TypeVar

import numpy as np

from ..backends.budget import MEGABYTE
from ..errors import InputError, option
from ..ranking.contract import NaNScore
from ..ranking.engine import Engine
from ..scores.blocks import Block
from ..scores.source import BlockReader, Demand, Scores
from ..support.blas_threads import one_blas_thread
from .planning import Costs, Plan, Span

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


def costs_of_scores(demand: Demand, reader: BlockReader, length: int) -> Costs:
    engine = demand.engine
    per_cell: float = engine.bytes_per_cell
    if not per_cell and not engine.backend.on_gpu:
        is_roomy = demand.memory >= _ROOMY_THREAD_BYTES * engine.threads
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
