"""The flags that several commands share, in groups that each arrive as one dict."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any

import click

from ..choices import (
    BACKENDS,
    CHECK_NAMES,
    DIRECTIONS,
    EMPTY_RULES,
    FORMATS,
    KERNELS,
    MISSING_RULES,
    OXFORD_SETTINGS,
    PROTOCOL_NAMES,
    SIMILARITIES,
    TIE_RULES,
)


def option(*names: str, choices: Iterable[str] = (), **settings: Any) -> click.Option:
    if choices:
        settings["type"] = click.Choice(list(choices), case_sensitive=False)
    return click.Option(names, **settings)


def file(name: str, help: str) -> click.Option:
    return option(name, metavar="FILE", help=help)


def switch(name: str, help: str) -> click.Option:
    """--NAME and --no-NAME; None where neither is given."""
    return option(f"--{name}/--no-{name}", default=None, help=help)


RELEVANCE = [
    file("--relevance", "Grades, one for each score; or qrels."),
    option("--epic", metavar="FOLDER", help="The EPIC-KITCHENS-100 retrieval annotations."),
    option("--only", choices=("verbs", "nouns"), help="With --epic, grade by these alone."),
    file("--oxford", "Revisited Oxford's or Paris's ground truth, a .pkl file."),
    option("--setting", choices=OXFORD_SETTINGS, help="Of --oxford.  [default: medium]"),
    file("--query-labels", "One label a query; equal labels are relevant."),
    file("--item-labels", "One label an item.  [default: the queries are the items]"),
    file("--query-cameras", "Ignore pairs with the same label and camera."),
    file("--item-cameras", "The items' cameras."),
    file("--ignore", "Pairs to remove before ranking: a mask, one row of it, or a list."),
    file("--indexes", "For a column of scores and one of grades, each row's query."),
    file("--query-ids", "One id for each row of the scores, or each query's vector."),
    file("--item-ids", "One id for each column of the scores, or each item's vector."),
]
TEXT = [
    switch("header", "Whether a text file's first row holds ids.  [default: inferred]"),
    switch("index", "Whether its first column holds ids.  [default: inferred]"),
    option("--separator", metavar="CHARACTER", help="Between its cells.  [default: inferred]"),
    option("--decimal", metavar="CHARACTER", help="Its decimal mark.  [default: inferred]"),
    option("--encoding", metavar="NAME", default="utf-8-sig", help="[default: UTF-8]"),
]
DEFINITION = [
    option(
        *("-m", "--metric", "--metrics", "metrics"),
        metavar="NAME",
        multiple=True,
        callback=lambda _context, _option, names: list(names) or None,
        help="Such as mAP, nDCG@10 or hit@1,5,10. Repeat it for more.",
    ),
    option(
        "--protocol", choices=PROTOCOL_NAMES, help="A set of defaults.  [default: epic, without -m]"
    ),
    option("--direction", choices=DIRECTIONS, help="Which are the queries."),
    option("--ties", choices=TIE_RULES, help="The order among equal scores."),
    option("--empty", choices=EMPTY_RULES, help="For a query with nothing to find."),
    option("--missing", choices=MISSING_RULES, help="For a judged query that a run lacks."),
    switch("exclude-self", "Whether to remove the diagonal, or the pairs of equal id."),
    switch("judged-only", "Whether only judged items take a rank, as under trec_eval's -J."),
    switch("lower-is-better", "Whether the scores are distances."),
]
CHECKS = [
    option(
        "--accept",
        choices=CHECK_NAMES,
        metavar="NAME",
        multiple=True,
        help="Turn off the check of that name, which its message gives. Repeat it for more.",
    )
]
ENGINE = [
    option("--backend", choices=BACKENDS, default="auto", help="The array library."),
    option("--device", metavar="NAME", help="cpu, cuda, or such as cuda:1."),
    option("--kernel", choices=KERNELS, default="auto", help="The ranker."),
    option(
        "--memory",
        metavar="SIZE",
        callback=lambda _context, _option, size: int(size) if size and size.isdecimal() else size,
        help="Working memory, such as 512MB.",
    ),
    option("--threads", type=click.IntRange(min=1), metavar="N", help="[default: every core]"),
    switch("progress", "Whether to draw a bar.  [default: on a terminal, for long work]"),
]
OUTPUT = [
    option("--format", choices=FORMATS, default="table", help="[default: table]"),
    option("--percent", is_flag=True, help="Print fractions as percentages, except in JSON."),
    file("--plot", "Draw the result, as .png, .pdf or .svg."),
]
QUERIES = [
    file("--save", "Keep the whole result as JSON, for compare and table."),
    file("--per-query", "Write every query's values, as CSV."),
    option("--worst", type=click.IntRange(min=1), metavar="N", help="List the N worst queries."),
    option(
        "--explain", metavar="QUERY", help="List one query's ranking. It is an id or a position."
    ),
    option("--by", metavar="FILE", help="Break down by one label a query; with --epic, a column."),
    file("--save-run", "Write each query's best items, as a TREC run or .json."),
    option(
        "--depth",
        type=click.IntRange(min=1),
        metavar="K",
        help="How many.  [default: 1000; to explain, 10]",
    ),
]


RESCORING_HELP = (
    "'dual_softmax(temperature=T)', 'csls(k=10)' or 'k_reciprocal(k1=20,k2=6,weight=0.3)'."
)
SIMILARITY = option("--similarity", choices=SIMILARITIES, help="[default: cosine]")


def given(flags: dict[str, Any], *groups: list[click.Option]) -> dict[str, Any]:
    """The values of those groups' flags."""
    return {str(flag.name): flags[str(flag.name)] for group in groups for flag in group}


def command_with(**sections: list[click.Option]) -> Callable[[Callable[..., None]], click.Command]:
    """`click.command`, whose help lists the flags under headings."""

    class Sectioned(click.Command):
        def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
            for heading, flags in sections.items():
                with formatter.section(heading.replace("_", " ").capitalize()):
                    records = (flag.get_help_record(ctx) for flag in flags)
                    formatter.write_dl([record for record in records if record])

    def decorate(function: Callable[..., None]) -> click.Command:
        command = click.command(cls=Sectioned)(function)
        command.params += [flag for flags in sections.values() for flag in flags]
        return command

    return decorate
