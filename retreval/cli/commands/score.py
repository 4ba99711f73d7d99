"""retreval score"""

from __future__ import annotations

from typing import Any

import click

from ...choices import SIMILARITIES
from ..flags import (
    DEFINITION,
    ENGINE,
    OUTPUT,
    QUERIES,
    RELEVANCE,
    TEXT,
    command_with,
    file,
    given,
    option,
)
from ..printing import deliver_result
from ..torchrun import on_first_rank

_EMBEDDINGS = [
    file("--queries", "One vector a query."),
    file("--items", "One vector an item.  [default: the queries are the items]"),
    option("--similarity", choices=SIMILARITIES, help="[default: cosine]"),
]


@command_with(
    relevance=RELEVANCE,
    embeddings_in_place_of_scores=_EMBEDDINGS,
    definition=DEFINITION,
    output=OUTPUT + QUERIES,
    text_files=TEXT,
    engine=ENGINE,
)
@click.argument("paths", nargs=-1, metavar="[SCORES] [RELEVANCE]")
def command(paths: tuple[str, ...], **flags: Any) -> None:
    """Score one system.

    A file is .npy, .npz, .pt, .safetensors, .pkl, a challenge .zip or a text table, and FILE:KEY
    picks one of several arrays. Where both files carry ids, they are matched by id.

    \b
      retreval score scores.npy relevance.npy -m mAP -m nDCG@10
      retreval score scores.npy --epic annotations/
      retreval score run.txt qrels.txt --protocol trec
      retreval score --queries vectors.npy --query-labels labels.txt -m P@1
    """
    from ...distributed import evaluate, together
    from ..file_inputs import Files, score_sources
    from ..output import check_outputs

    vectors = given(flags, _EMBEDDINGS)
    path, flags["relevance"] = score_sources(paths, flags["relevance"], **vectors)
    files = Files(**given(flags, RELEVANCE, TEXT), protocol=flags["protocol"])
    inputs = [path, flags["queries"], flags["items"], *files.paths()]
    on_first_rank(lambda: check_outputs(inputs, flags["plot"], flags["per_query"]))
    scores = together(lambda: files.embeddings(**vectors) if path is None else files.scores(path))
    judgments = together(lambda: files.judgments)
    curves = flags["plot"] is not None
    result = evaluate(scores, **judgments, **given(flags, DEFINITION, ENGINE), curves=curves)
    on_first_rank(lambda: deliver_result(result, flags))
