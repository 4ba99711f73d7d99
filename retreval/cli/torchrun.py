"""Steps that the processes of one torchrun take together. Alone, a process is rank 0."""

from __future__ import annotations

from collections.abc import Callable

import click


def on_first_rank(function: Callable[[], None]) -> None:
    """Only rank 0 calls it, and if it fails, every rank fails."""
    from ..distributed import together

    is_first = click.get_current_context().meta["rank"] == 0
    together(function if is_first else lambda: None)
