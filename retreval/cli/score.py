"""retreval score"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import click

from ..errors import InputError
from .flags import (
    CHECKS,
    DEFINITION,
    ENGINE,
    PACKED,
    RELEVANCE,
    RESCORING_HELP,
    SIMILARITY,
    TEXT,
    command_with,
    file,
    given,
    option,
)
from .output import OUTPUT, QUERIES

if TYPE_CHECKING:
    from .inputs import Files, System

_VECTORS = [
    file("--queries", "One vector a query."),
    file("--items", "One vector an item.  [default: the queries are the items]"),
    SIMILARITY,
]
EMBEDDINGS = [*_VECTORS, PACKED]
RESCORING = [option("--rescore", metavar="METHOD", help=RESCORING_HELP)]
_CURVES = [option("--curves", is_flag=True, help="Keep the curves in --save, for plots.curves.")]


@command_with(
    relevance=RELEVANCE,
    embeddings_in_place_of_scores=EMBEDDINGS,
    definition=DEFINITION + RESCORING + CHECKS,
    output=OUTPUT + QUERIES + _CURVES,
    tables_in_files=TEXT,
    engine=ENGINE,
)
@click.argument("paths", nargs=-1, metavar="[SCORES] [RELEVANCE]")
def command(paths: tuple[str, ...], **flags: Any) -> None:
    """Score one system.

    A file is an array (.npy, .npz, .pt, .safetensors, .pkl, .mat, .h5), a table, a run or qrels
    (text, .xlsx, .parquet, .json, .jsonl), or a challenge .zip. FILE:KEY picks one of several
    arrays, or a column. Where two files carry ids, they are matched by id. SCORES may also be a
    result that --save kept, which is then printed or broken down again.

    \b
      retreval score scores.npy relevance.npy -m mAP -m nDCG@10
      retreval score scores.npy --epic annotations/
      retreval score run.txt qrels.txt
      retreval score run.csv ratings.dat --columns ratings.dat=query:1,item:2,grade:3
      retreval score result.json --by groups.csv
      retreval score --queries vectors.npy --query-labels labels.txt -m P@1
    """
    from ..distributed import run, together
    from ..evaluation.evaluate import prepare
    from ..results.pairs import PairResult
    from ..results.result import Result
    from . import scoring
    from .inputs import on_first_rank

    scoring.check_flags(flags)
    system, files = scores_to_read(paths, flags)
    scores = together(lambda: files.scores(system))
    groups = None if flags["by"] is None else together(lambda: files.groups(flags["by"]))
    if isinstance(scores, PairResult):
        raise InputError(f"{system.path} is a result of all pairs. Print it with `retreval pairs`.")
    if isinstance(scores, Result):
        from .systems import as_asked

        files.refuse_for_saved(system.path)
        saved = as_asked(scores, given(flags, DEFINITION))
        on_first_rank(lambda: scoring.deliver_saved(saved, flags, groups))
        return
    arguments = together(lambda: files.judgments(scores)) | given(flags, DEFINITION, CHECKS, ENGINE)
    job = together(lambda: prepare(scores, **arguments, curves=scoring.wants_curves(flags)))
    result = run(job)
    on_first_rank(lambda: scoring.deliver(result, job, flags, groups))


def scores_to_read(paths: tuple[str, ...], flags: dict[str, Any]) -> tuple[System, Files]:
    """Return where the scores are, and the reader of the files, once the outputs are checked."""
    from .inputs import Files, on_first_rank, score_sources
    from .output import check_outputs

    system, flags["relevance"] = score_sources(paths, flags["relevance"], **given(flags, _VECTORS))
    system = system._replace(rescoring=flags["rescore"])
    inputs = [system.path, system.items, flags.get("by")]
    files = Files(flags, inputs)
    if system.is_embeddings:
        files.require_relevance()
    on_first_rank(lambda: check_outputs([*inputs, *files.paths()], flags))
    return system, files
