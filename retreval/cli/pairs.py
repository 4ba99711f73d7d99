"""retreval pairs"""

from __future__ import annotations

from typing import Any

import click

from .flags import CHECKS, DEFINITION, ENGINE, RELEVANCE, TEXT, command_with, file, given, option
from .output import OUTPUT
from .score import EMBEDDINGS, RESCORING, scores_to_read

_METRICS = option(
    "-m",
    "--metric",
    "--metrics",
    "metrics",
    metavar="NAME",
    multiple=True,
    callback=lambda _context, _option, names: list(names) or None,
    help="Such as EER, 'TAR(far=1e-4)', 'recall(precision=0.9)' or best_F1. Repeat it for more.  "
    "[default: micro_AP, micro_AUC, EER, and TAR at 1e-2, 1e-4 and 1e-6, as far as there are "
    "enough pairs]",
)
_DEFINITION = [
    _METRICS,
    *(flag for flag in DEFINITION if flag.name in ("exclude_self", "lower_is_better")),
]
_SAVE = [file("--save", "Keep the whole result as JSON, with its curve, for table.")]


@command_with(
    relevance=RELEVANCE,
    embeddings_in_place_of_scores=EMBEDDINGS,
    definition=_DEFINITION + RESCORING + CHECKS,
    output=OUTPUT + _SAVE,
    tables_in_files=TEXT,
    engine=ENGINE,
)
@click.argument("paths", nargs=-1, metavar="[SCORES] [RELEVANCE]")
def command(paths: tuple[str, ...], **flags: Any) -> None:
    """Score one threshold over all pairs: verification and copy detection.

    The inputs are those of retreval score. A column of scores and a column of labels are a list of
    trials. SCORES may also be a result that --save kept, which is then printed or drawn again.

    \b
      retreval pairs --queries faces.npy --query-labels people.txt --plot roc.png
      retreval pairs trials.csv:score trials.csv:label -m EER
      retreval pairs run.txt qrels.txt -m micro_AP -m 'recall(precision=0.9)'
    """
    from ..distributed import run_pairs, together
    from ..errors import InputError
    from ..evaluation.pairs import prepare_pairs
    from ..results.pairs import PairResult
    from .inputs import on_first_rank

    flags["protocol"] = None
    system, files = scores_to_read(paths, flags)
    scores = together(lambda: files.scores(system))
    if isinstance(scores, PairResult):
        files.refuse_for_saved(system.path)
        if any(value is not None for value in given(flags, _DEFINITION).values()):
            raise InputError(f"{system.path} is scored already. Give the scores themselves.")
        result = scores
    else:
        arguments = together(lambda: files.judgments(scores))
        arguments |= given(flags, _DEFINITION, CHECKS, ENGINE)
        result = run_pairs(together(lambda: prepare_pairs(scores, **arguments)))
    on_first_rank(lambda: _deliver(result, flags))


def _deliver(result: Any, flags: dict[str, Any]) -> None:
    from ..io.save import save
    from .output import printing, write_plot

    with printing(result, flags["format"], flags["percent"]):
        if flags["save"] is not None:
            save(result, flags["save"])
        if flags["plot"] is not None:
            from ..plots import roc

            write_plot(roc(result), flags["plot"])
