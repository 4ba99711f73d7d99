"""retreval demo"""

from __future__ import annotations

import time
from typing import Any

import click

from ..flags import DEFINITION, ENGINE, OUTPUT, QUERIES, command_with, given
from ..printing import deliver_result


@command_with(definition=DEFINITION, output=OUTPUT + QUERIES, engine=ENGINE)
def command(**flags: Any) -> None:
    """Score generated data of EPIC-KITCHENS-100's size."""
    from ...evaluation.evaluate import evaluate
    from ...relevance import Relevance
    from ..demo_data import generate
    from ..output import check_outputs

    check_outputs([], flags["plot"], flags["per_query"])
    scores, label_sets = generate()
    relevance = Relevance.from_label_sets(label_sets)
    click.echo(
        "Generated scores for {:,} clips and {:,} sentences.".format(*scores.shape), err=True
    )
    arguments = given(flags, DEFINITION, ENGINE)
    for call in (
        "The first call, which prepares and may compile,",
        "The second, as in a later epoch,",
    ):
        start = time.perf_counter()
        result = evaluate(scores, relevance, **arguments, curves=flags["plot"] is not None)
        click.echo(f"{call} took {time.perf_counter() - start:.2f} s.", err=True)
    click.echo(err=True)
    deliver_result(result, flags)
