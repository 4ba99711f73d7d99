"""What one call may use: its memory, and worker threads that follow the caller's context."""

from __future__ import annotations

import math
import re
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor, wait
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar, copy_context
from functools import cache, partial
from numbers import Real
from typing import Any, TypeVar

import numpy as np

from ..errors import InputError, argument

MEGABYTE = 10**6

_SPELL_SECONDS = 0.05
_SIZE = re.compile(r"(\d+\.?\d*|\.\d+)\s*(?:([kmgt])(i?))?b?")

Done = TypeVar("Done")

_cancellation: ContextVar[threading.Event | None] = ContextVar("cancellation", default=None)

# BLAS's limit belongs to the process, so of calls that overlap, the last one lifts it.
_BLAS_LOCK = threading.Lock()
_blas_limits: list[Any] = []


def parse_bytes(memory: object) -> int:
    """A number of bytes, or text such as "512MB" or "1.5 GiB"."""
    size = math.nan
    if isinstance(memory, str) and (match := _SIZE.fullmatch(memory.strip().lower())):
        power = " kmgt".index(match[2] or " ")
        size = float(match[1]) * (1024 if match[3] else 1000) ** power
    elif isinstance(memory, Real) and not isinstance(memory, bool):
        size = float(memory)
    if not 1 <= size < math.inf:
        raise InputError(
            argument("memory"),
            f' is {memory!r}, but must be a positive number of bytes or such as "512MB".',
        )
    return int(size)


def cut_evenly(queries: int, cost_each: int, limit: float) -> list[tuple[int, int]]:
    """Ranges of at least one query, within `limit`."""
    step = max(1, int(limit // max(cost_each, 1)))
    return [(start, min(start + step, queries)) for start in range(0, queries, step)]


def stop_if_cancelled() -> None:
    """End a worker's task if nobody waits for it any more. A long task calls this once a tile."""
    event = _cancellation.get()
    if event is not None and event.is_set():
        raise CancelledError


@contextmanager
def workers(threads: int) -> Iterator[Callable[..., Future[Any]]]:
    """A function that hands a call to one of so many threads, as an executor's `submit` does.

    The threads give up their tasks as soon as the context is left, as on Ctrl-C or an error.
    """
    pool, cancellation = ThreadPoolExecutor(threads, "retreval"), threading.Event()

    def task(function: Callable[..., Done], *arguments: Any) -> Done:
        _cancellation.set(cancellation)
        # Empty queries divide by 0 on purpose, and under numpy 1 a thread has its own settings.
        with np.errstate(all="ignore"):
            return function(*arguments)

    waits = True
    try:
        yield lambda *call: pool.submit(copy_context().run, task, *call)
    except KeyboardInterrupt:
        waits = False  # a thread may be compiling
        raise
    finally:
        cancellation.set()
        pool.shutdown(wait=waits, cancel_futures=True)


def outcome(future: Future[Done]) -> Done:
    """Wait for a task, and return what it returns.

    The wait is in short spells, since Ctrl-C cannot end an unbounded one once polars is imported.
    """
    while not future.done():
        wait([future], _SPELL_SECONDS)
    return future.result()


def run_steps(
    steps: Sequence[Callable[[], None]], threads: int, advance: Callable[[], None] = lambda: None
) -> None:
    """Call every step, on threads that each take their own products, and `advance` after each."""
    with ExitStack() as stack:
        calls: Sequence[Callable[[], object]] = steps
        if threads > 1 and len(steps) > 1:
            stack.enter_context(one_blas_thread())
            submit = stack.enter_context(workers(threads))
            calls = [partial(outcome, submit(step)) for step in steps]
        for call in calls:
            stop_if_cancelled()
            call()
            advance()


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """For threads that each take their own products. BLAS's idle threads would spin beside them."""
    with _BLAS_LOCK:
        limit = None if _blas_limits else _blas_controller().limit(limits=1, user_api="blas")
        _blas_limits.append(limit)
    try:
        yield
    finally:
        with _BLAS_LOCK:
            if (first := _blas_limits.pop()) is not None:
                first.restore_original_limits()


@cache
def _blas_controller() -> Any:
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()
