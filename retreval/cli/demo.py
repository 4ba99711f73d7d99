"""`retreval demo`: score generated data, and compile the kernels on the way."""

from __future__ import annotations

import time
from typing import Any

import click

from .flags import DEFINITION, ENGINE, command_with, given
from .output import OUTPUT, QUERIES, check_outputs


@command_with(definition=DEFINITION, output=OUTPUT + QUERIES, engine=ENGINE)
def command(**flags: Any) -> None:
    """Score generated data of EPIC-KITCHENS-100's size.

    On the CPU it compiles the count kernel at once, so that later commands need not.
    """
    from ..distributed import run
    from ..evaluation.evaluate import prepare
    from ..inputs.relevance import Relevance
    from ..io.load import load_labels
    from .demo_data import generate
    from .scoring import check_flags, deliver, wants_curves

    check_flags(flags)
    check_outputs([flags["by"]], flags)
    groups = None if flags["by"] is None else load_labels(flags["by"])
    scores, label_sets = generate()
    relevance = Relevance.from_label_sets(label_sets)
    click.echo(
        "Generated scores for {:,} clips and {:,} sentences.".format(*scores.shape), err=True
    )
    arguments = given(flags, DEFINITION, ENGINE)
    is_on_cpu = flags["device"] == "cpu" or (flags["device"] is None and flags["backend"] != "cupy")
    if is_on_cpu and flags["kernel"] == "auto":
        arguments["kernel"] = "count"
    for call in (
        "The first call, which prepares and may compile,",
        "The second, as in a later epoch,",
    ):
        start = time.perf_counter()
        job = prepare(scores, relevance, **arguments, curves=wants_curves(flags))
        result = run(job)
        click.echo(f"{call} took {time.perf_counter() - start:.2f} s.", err=True)
    click.echo(err=True)
    deliver(result, job, flags, groups)
