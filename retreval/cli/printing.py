"""Results go to stdout, and everything else to stderr."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import click

from ..errors import Message
from ..results.render import for_terminal

if TYPE_CHECKING:
    from ..results.report import Report
    from .output import Printout


def tell(kind: str, message: object) -> None:
    _echo_aside(f"{kind}: {message.for_shell() if isinstance(message, Message) else message}")


def deliver_report(report: Report, flags: dict[str, Any]) -> None:
    from ..plots import differences
    from .output import report_printout, write_plot

    with printing(report_printout(report, flags["format"], flags["percent"])):
        if flags["plot"] is not None:
            write_plot(differences(report), flags["plot"])


@contextmanager
def printing(printout: Printout) -> Iterator[None]:
    """Print after the files are written: a closed pipe loses no file, and a full disk no figure."""
    try:
        yield
    finally:
        click.echo(printout.main)
        if printout.aside:
            _echo_aside(printout.aside)


def _echo_aside(text: str) -> None:
    # Messages quote file names and cells, which must not steer the terminal.
    click.echo("\n".join(map(for_terminal, text.split("\n"))), err=True)
