"""retreval compare"""

from __future__ import annotations

import math
from collections.abc import Mapping
from functools import partial
from typing import TYPE_CHECKING, Any

import click

from ..choices import TESTS
from ..errors import InputError, argument
from ..results.render import Style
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
    given,
    option,
)
from .output import OUTPUT, printing, tell, write_plot

if TYPE_CHECKING:
    from ..results.report import Report

_WORSE = 3  # the exit status; 1 and 2 are errors

_EMBEDDINGS = [
    option(
        "--queries",
        metavar="FILE",
        multiple=True,
        help="One vector a query. Give it once for each system, or once for all.",
    ),
    option(
        "--items",
        metavar="FILE",
        multiple=True,
        help="One vector an item, likewise.  [default: the queries are the items]",
    ),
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
_NAMES = [
    option(
        "--name",
        multiple=True,
        help="A system's name. Give it once for each.  [default: the file's name]",
    ),
    option(
        "--directions",
        nargs=2,
        metavar="ROWS COLUMNS",
        help="What to call the two directions, such as V→T T→V.",
    ),
]
_DETAILS = [
    option(
        "--by",
        metavar="FILE",
        help="Print each group's difference. FILE has one label a query. With --epic, it may be a "
        "column of the annotations, such as verb_class.",
    ),
    option(
        "--changed",
        type=click.IntRange(min=1),
        metavar="N",
        help="List the N queries that lose most on the first metric, and the N that gain most.",
    ),
]
_GATE = [
    option(
        "--fail-if-worse",
        is_flag=True,
        help=f"Exit with status {_WORSE} if a system is significantly worse than --baseline, or "
        "else than the first system, on any metric.",
    ),
    option(
        "--tolerance",
        type=float,
        metavar="LOSS",
        help="With --fail-if-worse, a loss up to this passes. It is a fraction, even with "
        "--percent.  [default: 0]",
    ),
]
_METHOD = [
    option("--test", choices=TESTS, default="t", show_default=True, help="The paired test."),
    option("--alpha", default=0.05, show_default=True, help="The level of significance."),
    option(
        "--permutations",
        default=10_000,
        show_default=True,
        help="How many swaps the permutation test draws.",
    ),
    option("--seed", default=0, show_default=True, help="Of the bootstrap and the permutations."),
]
_PAIRS = [
    option("--baseline", metavar="NAME", help="Test each system against this one alone."),
    option(
        "--groups",
        metavar="FILE",
        help="Test whole groups, where queries come in clusters. FILE is as for --by.",
    ),
]


@command_with(
    relevance=RELEVANCE,
    embeddings_in_place_of_scores=[*_EMBEDDINGS, PACKED],
    definition=DEFINITION + _RESCORING + CHECKS,
    test=_METHOD + _PAIRS + _GATE,
    output=_NAMES + OUTPUT + _DETAILS,
    tables_in_files=TEXT,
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
      retreval compare old.npy new.npy --epic annotations/ --by verb_class --changed 5
      retreval compare old.json new.json --format latex
      retreval compare main.json branch.json --fail-if-worse --tolerance 0.005
      retreval compare scores.npy --relevance relevance.npy -m mAP --rescore csls
    """
    from ..distributed import evaluate, together
    from ..results.compare import compare, settle_method
    from ..results.pairs import PairResult, refuse_comparing
    from ..results.render import direction_names
    from ..results.result import Result
    from .inputs import Files, System, blaming, embedding_systems, on_first_rank
    from .output import check_outputs
    from .systems import as_asked, baseline_among, name_systems, with_rescoring

    method = settle_method(**given(flags, _METHOD))._asdict()
    direction_names(flags["directions"])
    tolerance = _check_tolerance(flags)
    listed = [*map(System, paths), *embedding_systems(**given(flags, _EMBEDDINGS))]
    systems = name_systems(with_rescoring(listed, flags["rescore"]), flags["name"])
    method["baseline"] = baseline_among(systems, flags["baseline"])
    if flags["fail_if_worse"] and method["baseline"] is None:
        method["baseline"] = next(iter(systems))
    inputs = [path for system in listed for path in (system.path, system.items)]
    inputs += [flags["groups"], flags["by"]]
    files = Files(flags, inputs)
    on_first_rank(lambda: check_outputs([*inputs, *files.paths()], flags))
    groups, by = (
        None if source is None else together(partial(files.groups, source))
        for source in (flags["groups"], flags["by"])
    )

    results = {}
    for name, system in systems.items():
        with blaming(system.path):
            scores = together(partial(files.scores, system))
            if isinstance(scores, PairResult):
                raise refuse_comparing(name)
            if isinstance(scores, Result):
                results[name] = as_asked(scores, given(flags, DEFINITION))
                continue
            judgments = together(partial(files.judgments, scores))
            results[name] = evaluate(scores, **judgments | given(flags, DEFINITION, CHECKS, ENGINE))

    losses: list[str] = []

    def conclude() -> None:
        report = compare(results, **method, groups=groups, names=flags["directions"])
        _deliver(report, flags, by)
        if flags["fail_if_worse"]:
            losses.extend(_significant_losses(report, tolerance))

    on_first_rank(conclude)
    for loss in losses:
        tell("Worse", loss)
    if losses:
        click.get_current_context().exit(_WORSE)


def _check_tolerance(flags: Mapping[str, Any]) -> float:
    tolerance = flags["tolerance"]
    if tolerance is None:
        return 0.0
    if not flags["fail_if_worse"]:
        raise InputError("--tolerance says how large a loss --fail-if-worse lets pass. Add that.")
    if not 0 <= tolerance < math.inf:
        raise InputError(f"--tolerance is {tolerance}, but must be 0 or more, such as 0.005.")
    return tolerance


def _deliver(report: Report, flags: Mapping[str, Any], groups: object) -> None:
    """Print the report with the details asked for, and draw it."""
    from .. import plots
    from ..results.queries import changed_detail, group_differences_detail
    from .scoring import where_groups_fit

    style, details, frames = Style(flags["percent"]), [], {}
    if groups is not None:
        frames = where_groups_fit(
            report.sides, lambda side: report.break_down(groups, side, argument("by"))
        )
        details.append(group_differences_detail(report, frames, style))
    if flags["changed"] is not None:
        details.append(changed_detail(report, flags["changed"], style))
    with printing(report, flags["format"], flags["percent"], details):
        if flags["plot"] is not None:
            by_group = next(iter(frames.values()), None)
            figure = plots.differences(report) if by_group is None else plots.groups(by_group)
            write_plot(figure, flags["plot"])


def _significant_losses(report: Report, tolerance: float) -> list[str]:
    """Describe each significant loss to the baseline that is larger than the tolerance."""
    losses = []
    for name, metric, side, comparison in report.each_comparison():
        for (new, old), difference in comparison.differences.items():
            loss = difference.mean if metric.definition.is_rank else -difference.mean
            if difference.significant and loss > tolerance:
                losses.append(
                    f"{report.systems[new]} loses {loss:.4g} to {report.systems[old]} on "
                    f"{report.label(name, side)} (adjusted p = {difference.adjusted_p_value:.2g})."
                )
    return losses
