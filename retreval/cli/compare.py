"""retreval compare"""

from __future__ import annotations

from functools import partial
from typing import Any

import click

from ..choices import TESTS
from .flags import (
    DEFINITION,
    ENGINE,
    OUTPUT,
    RELEVANCE,
    RESCORING_HELP,
    SIMILARITY,
    TEXT,
    command_with,
    given,
    option,
)
from .printing import deliver_report, tell
from .torchrun import on_first_rank

_EMBEDDINGS = [
    option(
        "--queries", metavar="FILE", multiple=True, help="Once for each system, or once for all."
    ),
    option("--items", metavar="FILE", multiple=True, help="The same.  [default: the queries]"),
    SIMILARITY,
]
_RESCORING = [
    option(
        "--rescore",
        metavar="METHOD",
        multiple=True,
        help=f"{RESCORING_HELP} With one system, each is tested beside the plain scores. With "
        "more, give one for all, or one for each, where none leaves a system plain.",
    )
]
_NAMES = [option("--name", multiple=True, help="One for each system.  [default: the file's name]")]
_METHOD = [
    option("--test", choices=TESTS, default="t", show_default=True, help="The paired test."),
    option("--alpha", default=0.05, show_default=True, help="The level of significance."),
    option("--permutations", default=10_000, show_default=True, help="How many to draw."),
    option("--seed", default=0, show_default=True, help="Of the bootstrap and the permutations."),
]
_PAIRS = [
    option("--baseline", metavar="NAME", help="Test each system against this one alone."),
    option(
        "--groups", metavar="FILE", help="One label a query; with --epic, a column. Test by group."
    ),
]


@command_with(
    relevance=RELEVANCE,
    embeddings_in_place_of_scores=_EMBEDDINGS,
    definition=DEFINITION + _RESCORING,
    test=_METHOD + _PAIRS,
    output=_NAMES + OUTPUT,
    text_files=TEXT,
    engine=ENGINE,
)
@click.argument("paths", nargs=-1, metavar="SCORES SCORES...")
def command(paths: tuple[str, ...], **flags: Any) -> None:
    """Test which system is better.

    Each file is scored as by retreval score, unless it is a result that --save kept. Every pair of
    systems is then tested, on each metric and in each direction, with Holm's correction.

    \b
      retreval compare old.npy new.npy --relevance relevance.npy -m mAP
      retreval compare old.npy new.npy --epic annotations/ --groups participant_id
      retreval compare old.json new.json --format latex
      retreval compare scores.npy --relevance relevance.npy -m mAP --rescore csls
    """
    from ..distributed import evaluate, together
    from ..results.compare import compare, settle_method
    from ..results.result import Result
    from .inputs import Files, System, blaming, embedding_systems, note_on_epic
    from .output import check_outputs
    from .systems import as_asked, baseline_among, name_systems, with_rescoring

    method = settle_method(**given(flags, _METHOD))._asdict()
    files = Files(**given(flags, RELEVANCE, TEXT), protocol=flags["protocol"])
    listed = [*map(System, paths), *embedding_systems(**given(flags, _EMBEDDINGS))]
    systems = name_systems(with_rescoring(listed, flags["rescore"]), flags["name"])
    method["baseline"] = baseline_among(systems, flags["baseline"])
    inputs = [path for system in listed for path in (system.path, system.items)]
    on_first_rank(lambda: check_outputs([*inputs, flags["groups"], *files.paths()], flags))
    groups = None if flags["groups"] is None else together(lambda: files.groups(flags["groups"]))
    definition, results = given(flags, DEFINITION), {}
    for name, system in systems.items():
        with blaming(system.path):
            scores = together(partial(files.scores, system))
            if isinstance(scores, Result):
                results[name] = as_asked(scores, definition)
                continue
            judgments = together(partial(files.judgments, scores))
            results[name] = evaluate(scores, **judgments, **definition, **given(flags, ENGINE))
    if note := note_on_epic(files, results[name]):
        tell("Note", note)
    on_first_rank(lambda: deliver_report(compare(results, **method, groups=groups), flags))
