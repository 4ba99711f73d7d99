"""A progress bar on stderr, which short work never shows or pays for."""

from __future__ import annotations

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager

_LONG_WORK_SECONDS = 1.0


@contextmanager
def progress_bar(label: str, total: int, show: bool | None) -> Iterator[Callable[[int], None]]:
    """Yield a function that advances the bar. `show=None` draws it on a terminal, for long work."""
    wanted = sys.stderr is not None and sys.stderr.isatty() if show is None else show
    due = time.monotonic() + (0 if show else _LONG_WORK_SECONDS)
    done = 0
    bar = None

    with ExitStack() as cleanup:

        def advance(steps: int) -> None:
            nonlocal done, bar
            done += steps
            if bar is None and wanted and time.monotonic() >= due:
                from rich.console import Console
                from rich.progress import Progress

                console = Console(stderr=True)
                bar = Progress(console=console, transient=not show, redirect_stdout=False)
                bar.add_task(label, total=total)
                cleanup.enter_context(bar)
            if bar is not None:
                bar.update(bar.task_ids[0], completed=done)

        yield advance
