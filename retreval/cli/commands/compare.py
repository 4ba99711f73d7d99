"""retreval compare"""

from __future__ import annotations

from functools import partial
from typing import Any

import click

from ...choices import TESTS
from ..flags import DEFINITION, ENGINE, OUTPUT, RELEVANCE, TEXT, command_with, given, option
from ..printing import deliver_report
from ..torchrun import on_first_rank

_NAMES = [option("--name", multiple=True, help="One for each file.  [default: the file's name]")]
_METHOD = [
    option("--test", choices=TESTS, default="t", show_default=True, help="The paired test."),
    option("--alpha", default=0.05, show_default=True, help="The level of significance."),
    option("--permutations", default=10_000, show_default=True, help="How many to draw."),
    option("--seed", default=0, show_default=True, help="Of the bootstrap and the permutations."),
]


@command_with(
    relevance=RELEVANCE,
    definition=DEFINITION,
    test=_METHOD,
    output=_NAMES + OUTPUT,
    text_files=TEXT,
    engine=ENGINE,
)
@click.argument("paths", nargs=-1, metavar="SCORES SCORES...")
def command(paths: tuple[str, ...], **flags: Any) -> None:
    """Test which system is better.

    Each file is scored as by retreval score. Every pair of systems is then tested, on each metric
    and in each direction, with Holm's correction.

    \b
      retreval compare old.npy new.npy --relevance relevance.npy -m mAP
      retreval compare old.npy new.npy --epic annotations/ --format latex
    """
    from ...comparison.contests import compare, settle_method
    from ...distributed import evaluate, together
    from ..file_inputs import Files, blaming, name_systems
    from ..output import check_outputs

    method = settle_method(**given(flags, _METHOD))
    files = Files(**given(flags, RELEVANCE, TEXT), protocol=flags["protocol"])
    systems = name_systems(paths, flags["name"])
    on_first_rank(lambda: check_outputs([*paths, *files.paths()], flags["plot"], None))
    arguments = together(lambda: files.judgments) | given(flags, DEFINITION, ENGINE)
    results = {}
    for name, path in systems.items():
        with blaming(path):
            results[name] = evaluate(together(partial(files.scores, path)), **arguments)
    on_first_rank(lambda: deliver_report(compare(results, **method._asdict()), flags))
