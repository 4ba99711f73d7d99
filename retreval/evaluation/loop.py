"""The one loop over blocks of queries: cut to fit the memory, and shared among threads.

The caller's thread reads a *strip* of queries, where the threads cannot read for themselves. They
share out its *blocks*. A block whose relevant items are not known beforehand may hold far more of
them than usual, and is then ranked in *pieces*.
"""

from __future__ import annotations

import math
import sys
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future
from contextlib import ExitStack, contextmanager
from typing import Any, Generic, TypeAlias, TypeVar

import numpy as np

from ..backends.budget import MEGABYTE, cut_evenly, one_blas_thread, outcome, workers
from ..backends.csr import cut
from ..errors import InputError, option
from ..inputs.scores import BlockReader, ReadPlan, Scores
from ..ranking.blocks import Block
from ..ranking.contract import NaNScore
from ..ranking.engine import Engine

Span: TypeAlias = tuple[int, int]  # the first query, and the one after the last
Done = TypeVar("Done")

# More threads than blocks of this size would only wait for each other.
_LEAST_THREAD_BYTES = 2 * MEGABYTE
# A tiled product reads the whole gallery for each block, so its blocks stay between these sizes.
_FEWEST_TILED_QUERIES = 32
_MOST_TILED_QUERIES = 2048
# Blocks are cut to an equal cost, and may exceed it by one query. Pieces leave that much slack.
_PIECE_SLACK = 1.25

# Per-query values, the bounds of its lists, and their temporaries.
_BYTES_PER_QUERY = 200
# Matching a run's items with the probes, and padding its lists.
_BYTES_PER_LISTED = 48

_LONG_WORK_SECONDS = 1.0


class BlockLoop(ABC, Generic[Done]):
    """One pass over the queries along `axis`. A subclass says what is done with each block.

    `run` calls `open`. Then, for each strip, it calls `hold`, has the threads call `work` on the
    strip's blocks, and passes what they return to `keep`, in the order of the queries.
    """

    # What `work` takes beside the scores and the ranker, in bytes. `open` may set them.
    bytes_per_query = 0  # while its block is worked on
    bytes_per_strip_query = 0  # for as long as its strip is held
    # For things of which queries have different numbers: their running count, and the cost of one.
    bytes_per_counted: Sequence[tuple[np.ndarray, float]] = ()
    bytes_per_unknown_probe = 0  # for probes that no running count covers

    # How many of those unknown probes `work` may rank at once. The loop sets it.
    piece_probes = math.inf

    def __init__(self, scores: Scores, axis: int, engine: Engine) -> None:
        self.scores = scores
        self.axis = axis
        self.engine = engine

    def open(self, memory: int) -> BlockReader:
        """The reader of the blocks. It is asked for again if the device runs out of memory."""
        return self.scores.reader(self.axis, ReadPlan(self.engine, memory))

    def hold(self, start: int, stop: int) -> None:
        """Read what only the caller's thread may read for this strip."""

    @abstractmethod
    def work(self, block: Block, start: int, stop: int) -> Done:
        """What one block gives. Several threads may call it at once. It may raise `NaNScore`."""

    @abstractmethod
    def keep(self, done: Done) -> None:
        """Take what `work` returned, on the caller's thread."""

    def run(
        self,
        queries: range | None = None,
        advance: Callable[[int], None] | None = None,
        memory: int | None = None,
    ) -> None:
        """Work through `queries`, by default all, and tell `advance` the size of each block done.

        Whenever the device runs out of memory, the queries that are left get half as much.
        """
        backend = self.engine.backend
        self._left = range(self.scores.shape[self.axis]) if queries is None else queries
        self._advance = advance
        memory = self.engine.memory if memory is None else memory
        # Empty queries divide by 0 on purpose, whatever the caller has asked of numpy.
        with self.engine.active(), np.errstate(all="ignore"):
            while self._left:
                try:
                    self._attempt(memory)
                except Exception as error:
                    if not backend.is_out_of_memory(error):
                        raise
                    if memory < self.scores.shape[1 - self.axis]:
                        raise InputError(
                            f"{backend.device_name} ran out of memory with one query a block. "
                            "Free some, or pass ",
                            option("device", "cpu"),
                            ".",
                        ) from error
                    memory //= 2

    def _attempt(self, memory: int) -> None:
        reader = self.open(memory)
        strips = self._cut(reader, memory)
        with ExitStack() as stack:
            submit = None
            if self.engine.threads > 1 and any(len(blocks) > 1 for blocks in strips):
                if reader.in_tiles:
                    stack.enter_context(one_blas_thread())
                submit = stack.enter_context(workers(self.engine.threads))
            for blocks in strips:
                self._run_strip(reader, blocks, submit)

    def _run_strip(
        self, reader: BlockReader, blocks: list[Span], submit: Callable[..., Future[Done]] | None
    ) -> None:
        first, end = blocks[0][0], blocks[-1][1]
        held = None if reader.in_threads else reader.read(first, end)
        self.hold(first, end)

        def task(start: int, stop: int) -> Done:
            if held is None:
                block = reader.read(start, stop)
            else:
                block = held.part(start - first, stop - first)
            try:
                return self.work(block, start, stop)
            except NaNScore as nan:
                raise nan_error(self.scores, self.axis, start, nan) from None

        if submit is None:
            results = (task(*span) for span in blocks)
        else:
            futures = [submit(task, *span) for span in blocks]
            results = (outcome(future) for future in futures)
        for (start, stop), done in zip(blocks, results, strict=True):
            self.keep(done)
            self._left = range(stop, self._left.stop)
            if self._advance is not None:
                self._advance(stop - start)

    def _cut(self, reader: BlockReader, memory: int) -> list[list[Span]]:
        """Each strip's blocks, for the queries that are left."""
        engine, queries = self.engine, self._left
        per_cell = engine.bytes_per_cell or engine.backend.least_cell_bytes(memory / engine.threads)
        per_query = _BYTES_PER_QUERY + self.bytes_per_query + reader.bytes_per_ranked_query
        per_strip_query = self.bytes_per_strip_query
        if reader.in_threads:
            per_query += reader.bytes_per_query
        else:
            per_strip_query += reader.bytes_per_query
        counted = list(self.bytes_per_counted)
        if reader.cell_bounds is not None:
            counted.append((reader.cell_bounds, per_cell + _BYTES_PER_LISTED))
        elif not reader.in_tiles:
            per_query += int(self.scores.longest(self.axis) * per_cell)

        memory = max(memory - reader.reserved, memory // 4)
        strips = [(0, len(queries))]
        if per_strip_query:
            memory //= 2  # half for the strip, and half for ranking it
            strips = cut_evenly(len(queries), per_strip_query, memory)
        block_bytes = math.inf if reader.in_tiles else engine.backend.block_bytes
        thread_memory = memory / engine.threads
        limit = min(thread_memory, block_bytes)
        if self.bytes_per_unknown_probe:
            # A block takes half, or more if the ranker's copies of its scores are counted with it.
            # Its pieces take the rest.
            block_bytes *= 2  # listing is costed at its worst, and seldom touches half of that
            limit = min(thread_memory * (0.75 if engine.bytes_per_cell else 0.5), block_bytes)
            block_cost = limit if counted else min(limit, per_query * len(queries))
            piece_bytes = min(thread_memory - block_cost, block_bytes)
            self.piece_probes = _PIECE_SLACK * piece_bytes / self.bytes_per_unknown_probe
        shares_tiles = reader.in_tiles and engine.backend.has_cheap_reads  # else each block waits
        return [
            _blocks(queries[low:high], per_query, counted, limit, engine.threads, shares_tiles)
            for low, high in strips
        ]


def _blocks(
    strip: range,
    per_query: int,
    counted: Sequence[tuple[np.ndarray, float]],
    limit: float,
    threads: int,
    in_tiles: bool,
) -> list[Span]:
    """A strip, cut into blocks of about equal cost, of up to `limit` bytes."""
    start, stop, count = strip.start, strip.stop, len(strip)
    total = float(count * per_query)
    for bounds, each in counted:
        total += int(bounds[stop] - bounds[start]) * each
    least = _LEAST_THREAD_BYTES
    if in_tiles:
        least = math.ceil(_FEWEST_TILED_QUERIES * total / count)
        limit = min(limit, _MOST_TILED_QUERIES * total / count)
    limit = min(limit, max(total / threads + 1, least))
    if total <= limit:
        return [(start, stop)]
    totals = np.arange(count + 1) * float(per_query)
    for bounds, each in counted:
        totals += bounds[start : stop + 1] * each
    return [(start + low, start + high) for low, high in cut(totals, limit, threads)]


class _Mapping(BlockLoop[Done]):
    """Calls a function on each block, and lists what it returns."""

    def __init__(
        self, scores: Scores, axis: int, engine: Engine, function: Callable[[Any, int], Done]
    ) -> None:
        super().__init__(scores, axis, engine)
        self._function = function
        self.results: list[Done] = []

    def work(self, block: Block, start: int, stop: int) -> Done:
        return self._function(block, start)

    def keep(self, done: Done) -> None:
        self.results.append(done)


def map_blocks(
    scores: Scores,
    axis: int,
    read_plan: ReadPlan,
    work: Callable[[Any, int], Done],
    bytes_per_query: int = 0,
) -> list[Done]:
    """`work(block, its first query)` for each block of whole rows, in order.

    `bytes_per_query` is the memory that `work` takes, beside the scores and the ranker.
    """
    loop = _Mapping(scores, axis, read_plan.engine, work)
    loop.bytes_per_query = bytes_per_query
    loop.run(memory=read_plan.memory)
    return loop.results


def nan_error(scores: Scores, axis: int, start: int, nan: NaNScore) -> InputError:
    """The error that says where a NaN is, from a block whose first query is `start`."""
    scores.explain_nan()
    return InputError(
        f"scores holds NaN at {scores.place(axis, start + nan.query, nan.item)}, which has no "
        "rank. Check the model's output, or give that pair -inf."
    )


@contextmanager
def progress_bar(label: str, total: int, show: bool | None) -> Iterator[Callable[[int], None]]:
    """A function that advances a bar on stderr by so many of `total` steps.

    With `show=None`, the bar appears only on a terminal, and only once the work has taken a second.
    """
    due = -math.inf if show else math.inf
    if show is None and sys.stderr is not None and sys.stderr.isatty():
        due = time.monotonic() + _LONG_WORK_SECONDS
    bar, done = None, 0

    def advance(steps: int) -> None:
        nonlocal bar, done
        done += steps
        if bar is None and time.monotonic() >= due:
            from rich.console import Console
            from rich.progress import Progress

            bar = Progress(console=Console(stderr=True), transient=not show, redirect_stdout=False)
            bar.add_task(label, total=total)
            bar.start()
        if bar is not None:
            bar.update(bar.task_ids[0], completed=done)

    try:
        yield advance
    finally:
        if bar is not None:
            try:
                bar.stop()
            except IndexError:  # Ctrl-C cut the bar's start short, once it had hidden the cursor
                bar.console.show_cursor()
