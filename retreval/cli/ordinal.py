"""`retreval ordinal`: train an ordinal-regression model on a table, and use it."""

from __future__ import annotations

import functools
import json
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import click

from ..choices import ORDINAL_METHODS, ORDINAL_RECIPES

if TYPE_CHECKING:
    from .ordinal_confusion import Confusion


def _one_of(*names: str) -> click.Choice[str]:
    return click.Choice(names, case_sensitive=False)


def _reads_table(function: Callable[..., None]) -> Callable[..., None]:
    """Add DATA and the flags of every command, and gather those for reading as `dialect`."""

    @click.argument("data")
    @click.option("--device", help="cpu (the default), cuda or such as cuda:1.")
    @click.option("--separator", help="One character, 'tab' or 'space'. Default: detected.")
    @click.option("--decimal", type=_one_of(".", ","), help="The decimal mark. Default: detected.")
    @click.option("--encoding", default="utf-8-sig", help="Such as cp1252. Default: UTF-8.")
    @functools.wraps(function)
    def with_dialect(**options: Any) -> None:
        dialect = {name: options.pop(name) for name in ("separator", "decimal", "encoding")}
        function(dialect=dialect, **options)

    return with_dialect


_format = click.option("--format", type=_one_of("table", "json"), default="table")
_plot = click.option("--plot", metavar="FILE", help="Draw the confusion table: .png, .pdf or .svg.")


def _print(report: Confusion, format: str) -> None:
    click.echo(json.dumps(report.to_dict(), indent=2) if format == "json" else report.text())


@click.group("ordinal")
def command() -> None:
    """Predict an ordered label from a table of features."""


@command.command()
@click.option("--target", required=True, metavar="COLUMN", help="The column of labels.")
@click.option("--out", required=True, metavar="MODEL", help="The model file to write.")
@click.option("--levels", metavar="A,B,C", help="The labels, lowest first. Default: sorted.")
@click.option("--ignore", multiple=True, metavar="COLUMN", help="Not a feature. Can be repeated.")
@click.option(
    "--categorical",
    multiple=True,
    metavar="COLUMN",
    help="Categories, though they look like numbers or free text.",
)
@click.option("--weight", metavar="COLUMN", help="A column of weights for the training rows.")
@click.option("--class-weight", type=_one_of("balanced"), help="Give every level equal weight.")
@click.option("--method", type=_one_of(*ORDINAL_METHODS), default="niu", show_default=True)
@click.option("--recipe", type=_one_of(*ORDINAL_RECIPES), default="default", show_default=True)
@click.option("--holdout", default=0.2, show_default=True, help="The share of rows to score on.")
@click.option("--seed", type=click.IntRange(0), default=0, show_default=True)
@click.option("--epochs", type=click.IntRange(1), help="Default: the recipe's.")
@click.option("--batch-size", type=click.IntRange(2), help="Default: the recipe's.")
@click.option("--learning-rate", type=float, help="Default: the recipe's.")
@click.option("--progress/--no-progress", default=None, help="Default: a bar on a terminal.")
@_format
@_plot
@_reads_table
def train(format: str, **options: Any) -> None:
    """Train on the CSV file DATA, and score a stratified hold-out.

    Every column but the target is a feature: numbers, booleans or categories, where an empty cell
    is a missing value. The saved model has not seen the hold-out; --holdout 0 trains on every row.
    """
    from . import ordinal_workflows

    _print(ordinal_workflows.train(**options), format)


@command.command()
@click.argument("model_path", metavar="MODEL")
@click.option("--keep", multiple=True, metavar="COLUMN", help="Copy this column, such as an id.")
@click.option("--out", metavar="FILE", help="Write the CSV here, instead of printing it.")
@_reads_table
def predict(**options: Any) -> None:
    """Predict each row of DATA, as CSV with the levels' probabilities."""
    from . import ordinal_workflows

    text = ordinal_workflows.predict(**options)
    if options["out"] is None:
        click.echo(text)


@command.command()
@click.argument("model_path", metavar="MODEL")
@click.option("--target", metavar="COLUMN", help="The column of labels. Default: as in training.")
@_format
@_plot
@_reads_table
def evaluate(format: str, **options: Any) -> None:
    """Score MODEL on the labelled rows of DATA."""
    from . import ordinal_workflows

    _print(ordinal_workflows.evaluate(**options), format)
