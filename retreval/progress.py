"""A progress bar on stderr, which short work never shows or pays for."""

from __future__ import annotations

import math
import sys
import time
from collections.abc import Callable
from typing import Any

_LONG_WORK_SECONDS = 1.0


class ProgressBar:
    """As a context, it gives a function that advances the bar.

    `show=None` draws it on a terminal, for long work.
    """

    def __init__(self, label: str, total: int, show: bool | None) -> None:
        self._label = label
        self._total = total
        self._done = 0
        self._stays = bool(show)
        self._due = math.inf  # when the bar appears
        if show:
            self._due = -math.inf
        elif show is None and sys.stderr is not None and sys.stderr.isatty():
            self._due = time.monotonic() + _LONG_WORK_SECONDS
        self._bar: Any = None

    def __enter__(self) -> Callable[[int], None]:
        return self._advance

    def __exit__(self, *_: object) -> None:
        if self._bar is not None:
            self._bar.stop()

    def _advance(self, steps: int) -> None:
        self._done += steps
        if self._bar is None and time.monotonic() >= self._due:
            from rich.console import Console
            from rich.progress import Progress

            console = Console(stderr=True)
            self._bar = Progress(console=console, transient=not self._stays, redirect_stdout=False)
            self._bar.add_task(self._label, total=self._total)
            self._bar.start()
        if self._bar is not None:
            self._bar.update(self._bar.task_ids[0], completed=self._done)
