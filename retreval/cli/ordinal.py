"""The `retreval ordinal` commands and their flags. The work is in `ordinal_work`."""

from __future__ import annotations

from typing import Any

import click

from ..choices import ORDINAL_METHODS, ORDINAL_RECIPES
from . import flags
from .flags import option
from .output import FORCE

_TRAINING_COLUMNS = [
    option("--target", required=True, metavar="COLUMN", help="The column of labels."),
    option(
        "--levels",
        metavar="A,B,C",
        help="The labels, lowest first. Words need it.  [default: numbers in rising order]",
    ),
    option(
        "--ignore",
        multiple=True,
        metavar="COLUMN",
        help="Leave a column out, such as an id. Repeat it for more.",
    ),
    option(
        "--categorical",
        multiple=True,
        metavar="COLUMN",
        help="Read a column as categories, exactly as they are spelt. Repeat it for more.",
    ),
    option("--weight", metavar="COLUMN", help="A column of weights for the training rows."),
]
_DEVICE = option("--device", metavar="NAME", help="cpu, cuda, or such as cuda:1.  [default: cpu]")
_TRAINING = [
    option("--holdout", default=0.2, show_default=True, help="The share of rows to score on."),
    option(
        "--seed",
        type=click.IntRange(0),
        default=0,
        show_default=True,
        metavar="N",
        help="Fixes the hold-out and the training.",
    ),
    option("--class-weight", choices=["balanced"], help="Give every level equal weight."),
    option(
        "--method",
        choices=ORDINAL_METHODS,
        default="niu",
        show_default=True,
        help="The network's head and loss.",
    ),
    option(
        "--recipe",
        choices=ORDINAL_RECIPES,
        default="default",
        show_default=True,
        help="An ensemble of small networks or, for classic, one larger network.",
    ),
    option(
        "--epochs",
        type=click.IntRange(1),
        metavar="N",
        help="Passes over the rows.  [default: the recipe's]",
    ),
    option(
        "--batch-size",
        type=click.IntRange(2),
        metavar="N",
        help="Rows in a step.  [default: the recipe's]",
    ),
    option("--learning-rate", type=float, help="The peak rate.  [default: the recipe's]"),
    _DEVICE,
    flags.switch("progress", "Whether to draw a bar.  [default: on a terminal, for long work]"),
]
_REPORT = [
    option(
        "--format",
        choices=["table", "json"],
        default="table",
        show_default=True,
        help="What is printed.",
    ),
    flags.file("--plot", "Draw the confusion table, as .png, .jpg, .pdf or .svg."),
    FORCE,
]


@flags.command_with(
    columns=_TRAINING_COLUMNS,
    training=_TRAINING,
    output=[
        option("--out", required=True, metavar="MODEL", help="The model file to write."),
        *_REPORT,
    ],
    text_files=flags.TABLE,
    checks=flags.CHECKS,
)
@click.argument("data")
def train(**options: Any) -> None:
    """Train on the table DATA, and score a stratified hold-out.

    Every column but the target is a feature: numbers, booleans or categories, where an empty cell
    is a missing value. The saved model has not seen the hold-out; --holdout 0 trains on every row.
    """
    from . import ordinal_work

    click.echo(ordinal_work.train(options).render(options["format"]))


@flags.command_with(
    model=[_DEVICE],
    output=[
        option("--keep", multiple=True, metavar="COLUMN", help="Copy a column, such as an id."),
        flags.file("--out", "Write the CSV here, instead of printing it."),
        FORCE,
    ],
    text_files=flags.TABLE,
    checks=flags.CHECKS,
)
@click.argument("model")
@click.argument("data")
def predict(**options: Any) -> None:
    """Predict each row of the table DATA, as CSV with the levels' probabilities."""
    from . import ordinal_work

    text = ordinal_work.predict(options)
    if options["out"] is None:
        click.echo(text)


@flags.command_with(
    model=[
        option("--target", metavar="COLUMN", help="The labels.  [default: as in training]"),
        _DEVICE,
    ],
    output=_REPORT,
    text_files=flags.TABLE,
    checks=flags.CHECKS,
)
@click.argument("model")
@click.argument("data")
def evaluate(**options: Any) -> None:
    """Score MODEL on the labelled rows of the table DATA."""
    from . import ordinal_work

    click.echo(ordinal_work.evaluate(options).render(options["format"]))


@click.group("ordinal", commands=[train, predict, evaluate])
def command() -> None:
    """Predict an ordered label from a table of features."""
