"""retreval score"""

from __future__ import annotations

from typing import Any

import click

from .flags import (
    CHECKS,
    DEFINITION,
    ENGINE,
    RELEVANCE,
    RESCORING_HELP,
    SIMILARITY,
    TEXT,
    command_with,
    file,
    given,
    option,
)
from .output_flags import OUTPUT, QUERIES
from .printing import tell
from .torchrun import on_first_rank

_EMBEDDINGS = [
    file("--queries", "One vector a query."),
    file("--items", "One vector an item.  [default: the queries are the items]"),
    SIMILARITY,
]
_RESCORING = [option("--rescore", metavar="METHOD", help=RESCORING_HELP)]
_CURVES = [option("--curves", is_flag=True, help="Keep the curves in --save, for plots.curves.")]


@command_with(
    relevance=RELEVANCE,
    embeddings_in_place_of_scores=_EMBEDDINGS,
    definition=DEFINITION + _RESCORING + CHECKS,
    output=OUTPUT + QUERIES + _CURVES,
    text_files=TEXT,
    engine=ENGINE,
)
@click.argument("paths", nargs=-1, metavar="[SCORES] [RELEVANCE]")
def command(paths: tuple[str, ...], **flags: Any) -> None:
    """Score one system.

    A file is an array (.npy, .npz, .pt, .safetensors, .pkl, .mat), a table, a run or qrels (text,
    .json, .parquet), or a challenge .zip. FILE:KEY picks one of several arrays, or a column. Where
    two files carry ids, they are matched by id.

    \b
      retreval score scores.npy relevance.npy -m mAP -m nDCG@10
      retreval score scores.npy --epic annotations/
      retreval score run.txt qrels.txt --protocol trec
      retreval score --queries vectors.npy --query-labels labels.txt --exclude-self -m P@1
    """
    from ..distributed import run, together
    from ..evaluation.evaluate import Options, prepare
    from .inputs import Files, note_on_epic, score_sources
    from .output import check_outputs
    from .scoring import check_flags, deliver, wants_curves

    system, flags["relevance"] = score_sources(
        paths, flags["relevance"], **given(flags, _EMBEDDINGS)
    )
    system = system._replace(rescoring=flags["rescore"])
    files = Files(**given(flags, RELEVANCE, TEXT), protocol=flags["protocol"])
    files.require_relevance()
    check_flags(flags)
    on_first_rank(
        lambda: check_outputs([system.path, system.items, flags["by"], *files.paths()], flags)
    )
    scores = together(lambda: files.scores(system))
    arguments = together(lambda: files.judgments(scores)) | given(flags, DEFINITION, ENGINE)
    groups = None if flags["by"] is None else together(lambda: files.groups(flags["by"]))
    job = together(lambda: prepare(Options(scores, **arguments, curves=wants_curves(flags))))
    result = run(job)
    if note := note_on_epic(files, result):
        tell("Note", note)
    on_first_rank(lambda: deliver(result, job, flags, groups))
