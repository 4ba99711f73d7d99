"""retreval epic-submission"""

from __future__ import annotations

from typing import Any

import click

from .flags import CHECKS, MATRIX, Readings, command_with, option
from .output import FORCE, check_targets

_SUBMISSION = [
    option("--epic", required=True, metavar="FOLDER", help="The retrieval annotations."),
    option("--out", required=True, metavar="FILE", help="The zip to write."),
    FORCE,
]
_LEVELS = [
    option(name, type=click.IntRange(0, 5), metavar="N", required=True, help=help)
    for name, help in [
        ("--sls-pt", "Your method's level for pre-training."),
        ("--sls-tl", "Its level for training labels."),
        ("--sls-td", "Its level for training data."),
    ]
]


@command_with(submission=_SUBMISSION, supervision_levels=_LEVELS, tables_in_files=MATRIX + CHECKS)
@click.argument("scores")
def command(
    scores: str, epic: str, out: str, sls_pt: int, sls_tl: int, sls_td: int, **flags: Any
) -> None:
    """Write a submission to the EPIC-KITCHENS-100 retrieval challenge.

    SCORES is clips × sentences or clips × clips, higher for a better match. The three levels
    declare your method's place on the challenge's Supervision Levels Scale.
    """
    from ..errors import InputError
    from ..inputs.ids import Loaded
    from ..inputs.relevance import Relevance
    from ..io.epic import is_submission, sentence_columns, write_submission
    from ..io.files import Wanted
    from ..io.load import load_as
    from ..results.render import for_terminal

    check_targets({"--out": out}, [scores], flags["force"], {"--out": is_submission})
    annotations = Relevance.from_epic(epic)
    loaded = load_as(scores, Wanted("array"), Readings(flags, [scores]).of(scores))
    if not isinstance(loaded, Loaded):
        raise InputError(
            f"{scores} must hold a matrix of scores, but holds a {type(loaded).__name__}."
        )
    matrix = sentence_columns(scores, loaded, annotations)
    write_submission(out, matrix, annotations, sls_pt=sls_pt, sls_tl=sls_tl, sls_td=sls_td)
    click.echo(
        f"Wrote {for_terminal(out)}: {matrix.shape[0]:,} clips, "
        f"{matrix.shape[1]:,} sentences, supervision levels "
        f"--sls-pt {sls_pt} --sls-tl {sls_tl} --sls-td {sls_td}."
    )
