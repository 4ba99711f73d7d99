"""The command line: one command a file."""

from __future__ import annotations

import atexit
import gc
import importlib
import io
import signal
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from typing import Any, NoReturn

import click

from ..errors import InputError
from ..version import __version__
from .output import tell

# Imported on use, so that one command never waits for another's libraries.
_COMMANDS = (
    "score",
    "pairs",
    "compare",
    "table",
    "metrics",
    "demo",
    "epic-submission",
    "info",
    "ordinal",
)
_SHARED_UNDER_TORCHRUN = ("score", "pairs", "compare")
_OBJECTS_BETWEEN_COLLECTIONS = 50_000
_OUT_OF_MEMORY = "Out of memory. Pass a smaller --memory, and save large arrays as .npy."


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _COMMANDS:
            return None
        return importlib.import_module(f".{cmd_name.replace('-', '_')}", __name__).command

    def resolve_command(self, ctx: click.Context, args: list[str]) -> Any:
        # Before the command's flags are parsed, so that a mistake in them is told only once.
        if args[0] in _SHARED_UNDER_TORCHRUN and not ctx.resilient_parsing:
            _join_ranks(ctx)
        return super().resolve_command(ctx, args)

    def invoke(self, ctx: click.Context) -> Any:
        if isinstance(sys.stdout, io.TextIOWrapper):
            sys.stdout.reconfigure(errors="backslashreplace")  # ids may be in any script
        with _ending_on_interrupt(), warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: tell("Warning", message)
            try:
                return super().invoke(ctx)
            except click.ClickException as error:
                error.show()
                _leave(ctx, error.exit_code)
            except InputError as error:
                tell("Error", error)
                _leave(ctx, 2)
            except MemoryError:
                tell("Error", _OUT_OF_MEMORY)
                _leave(ctx, 1)
            except BrokenPipeError:
                raise  # click ends quietly
            except OSError as error:
                tell("Error", error)
                ctx.exit(1)


@contextmanager
def _ending_on_interrupt() -> Iterator[None]:
    """End at once and with no traceback, after the code within has cleaned up."""
    usual = sys.unraisablehook

    def hook(lost: Any) -> None:
        # Python drops an interrupt that arrives in one of the compiler's callbacks.
        if lost.exc_type is KeyboardInterrupt:
            _end_interrupted()
        usual(lost)

    sys.unraisablehook = hook
    try:
        yield
    except BaseException as error:
        if _follows_interrupt(error):
            _end_interrupted()
        raise
    finally:
        sys.unraisablehook = usual


def _follows_interrupt(error: BaseException | None) -> bool:
    """Return whether this is Ctrl-C, or the failure of a library that Ctrl-C left halfway."""
    while error is not None and not isinstance(error, KeyboardInterrupt):
        error = error.__context__
    return error is not None


def _end_interrupted() -> NoReturn:
    click.echo("\nInterrupted.", err=True)
    if sys.stdout is sys.__stdout__:  # and so not inside another program
        # Dying of the signal waits for no thread that is compiling, and stops a shell's loop too.
        signal.signal(signal.SIGINT, signal.SIG_DFL)
        signal.raise_signal(signal.SIGINT)
    sys.exit(128 + signal.SIGINT)


def _join_ranks(ctx: click.Context) -> None:
    from ..distributed import launched

    ctx.meta["rank"] = ctx.with_resource(launched())
    if ctx.meta["rank"] > 0:
        ctx.with_resource(redirect_stdout(io.StringIO()))
        ctx.with_resource(redirect_stderr(io.StringIO()))


def _leave(ctx: click.Context, status: int) -> NoReturn:
    if "rank" in ctx.meta:
        from ..distributed import together

        # torchrun kills every rank once one has failed, so all wait until rank 0 has spoken.
        together(lambda: None)
    ctx.exit(status)


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, prog_name="retreval")
def main() -> None:
    """Exact, fast retrieval evaluation."""


def run() -> None:
    """Run `main`, in a process of its own."""
    # Searching the imported libraries for garbage, as they load and again at the exit, would take
    # a quarter of a command's time.
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    atexit.register(gc.freeze)
    main(prog_name="retreval")
