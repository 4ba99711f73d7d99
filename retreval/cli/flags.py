"""The flags that several commands share, in groups that each arrive as one dict."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterable, Mapping
from typing import TYPE_CHECKING, Any

import click

from ..choices import (
    BACKENDS,
    CHECK_NAMES,
    DIRECTIONS,
    EMPTY_RULES,
    KERNELS,
    MISSING_RULES,
    OXFORD_SETTINGS,
    PROTOCOL_NAMES,
    REPEAT_RULES,
    SIMILARITIES,
    TIE_RULES,
)
from ..errors import InputError, accepted_checks, check_choice, some

if TYPE_CHECKING:
    from ..io.files import Reading


def option(*names: str, choices: Iterable[str] = (), **settings: Any) -> click.Option:
    """Return a flag. Its `choices` may be typed in any letter case."""
    if choices:
        settings["type"] = click.Choice(list(choices), case_sensitive=False)
    return click.Option(names, **settings)


def file(name: str, help: str) -> click.Option:
    """Return a flag that names a file."""
    return option(name, metavar="FILE", help=help)


def switch(name: str, help: str) -> click.Option:
    """Return --NAME and --no-NAME, whose value is None where neither is given."""
    return option(f"--{name}/--no-{name}", default=None, help=help)


RELEVANCE = [
    file("--relevance", "Grades, one for each score; or qrels."),
    option("--epic", metavar="FOLDER", help="The EPIC-KITCHENS-100 retrieval annotations."),
    option("--only", choices=("verbs", "nouns"), help="With --epic, grade by these alone."),
    file("--oxford", "Revisited Oxford's or Paris's ground truth, a .pkl file."),
    option(
        "--setting",
        choices=OXFORD_SETTINGS,
        help="With --oxford, which images are relevant.  [default: medium]",
    ),
    file("--query-labels", "One label a query; equal labels are relevant."),
    file("--item-labels", "One label an item.  [default: the queries are the items]"),
    file("--query-cameras", "One camera a query. Pairs of equal label and camera take no rank."),
    file("--item-cameras", "One camera an item."),
    file("--ignore", "Pairs that take no rank: a mask, one row of it, or two columns of ids."),
    file("--indexes", "For a column of scores and one of grades, each row's query."),
    file("--query-ids", "One id for each row of the scores, or each query's vector."),
    file("--item-ids", "One id for each column of the scores, or each item's vector."),
]
_SWITCHES = ("--header", "--no-header", "--index", "--no-index")
_FOR_ONE_FILE = re.compile(r"(.+)=(yes|no|true|false|)", re.IGNORECASE)


def _reading(name: str, metavar: str, help: str, **settings: Any) -> click.Option:
    return option(name, metavar=f"[FILE=]{metavar}", multiple=True, help=help, **settings)


TABLE = [
    switch(
        "header",
        "Whether the first row holds names or ids. --header=FILE is for that file alone.  "
        "[default: inferred]",
    ),
    _reading("--separator", "CHARACTER", "Between the cells.  [default: inferred]"),
    _reading("--decimal", "CHARACTER", "The decimal mark.  [default: inferred]"),
    _reading("--encoding", "NAME", "Such as cp1252 or utf-16.  [default: UTF-8]"),
    # `--header FILE=` becomes this, since click's switches take no value.
    option("--switch-for", nargs=2, multiple=True, hidden=True),
]
MATRIX = [*TABLE, switch("index", "Whether the first column holds ids.  [default: inferred]")]
TEXT = [
    _reading(
        "--columns",
        "ROLE:COLUMN,…",
        "Which column of a run or qrels is the query, item, score, rank or grade: a name, or a "
        "number from 1. grade:none gives every pair grade 1.",
    ),
    _reading(
        "--repeats",
        "best|keep",
        "For an id that repeats, as a document's chunks do: score it by its best, or keep each "
        "repeat in a run as a miss.  [default: refuse it]",
    ),
    *MATRIX,
]
DEFINITION = [
    option(
        "-m",
        "--metric",
        "--metrics",
        "metrics",
        metavar="NAME",
        multiple=True,
        callback=lambda _context, _option, names: list(names) or None,
        help="Such as mAP, nDCG@10 or hit@1,5,10; `retreval metrics` lists all. Repeat it for "
        "more.  [default: the protocol's]",
    ),
    option(
        "--protocol",
        choices=PROTOCOL_NAMES,
        help="A benchmark's metrics and rules, which change the defaults below. Qrels bring trec, "
        "and --epic and --oxford bring their own. Other input without -m gets epic, or trec if it "
        "is a run.",
    ),
    option(
        "--direction",
        choices=DIRECTIONS,
        help="Which are the queries.  [default: the protocol's; with -m and no --protocol, rows]",
    ),
    option(
        "--ties",
        choices=TIE_RULES,
        help="Among equal scores: the mean over all orders, the lower index first or last, the "
        "higher grade first or last, or the middle rank.  [default: average; against qrels, last, "
        "by id]",
    ),
    option(
        "--empty",
        choices=EMPTY_RULES,
        help="What a query with no relevant item counts as.  [default: skip; against qrels, zero]",
    ),
    option(
        "--missing",
        choices=MISSING_RULES,
        help="What a judged query without scores counts as.  [default: zero]",
    ),
    switch(
        "exclude-self",
        "Whether a query's pair with itself takes no rank.  [default: on for --queries without "
        "--items]",
    ),
    switch(
        "judged-only",
        "Whether only judged items take a rank, as under trec_eval's -J.  [default: off]",
    ),
    switch("lower-is-better", "Whether the scores are distances.  [default: off]"),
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
    option(
        "--backend", choices=BACKENDS, default="auto", help="The array library.  [default: auto]"
    ),
    option(
        "--device",
        metavar="NAME",
        help="Where to compute: cpu, cuda, or such as cuda:1.  [default: cpu; for cupy, cuda]",
    ),
    option(
        "--kernel",
        choices=KERNELS,
        default="auto",
        help="The ranker. count is faster, but is compiled first. The values are the same.  "
        "[default: auto]",
    ),
    option(
        "--memory",
        metavar="SIZE",
        callback=lambda _context, _option, size: int(size) if size and size.isdecimal() else size,
        help="Working memory, such as 2GB.  [default: 512MB; on a GPU, half of what is free, up "
        "to 4GB]",
    ),
    option(
        "--threads",
        type=click.IntRange(min=1),
        metavar="N",
        help="CPU threads for ranking.  [default: every core]",
    ),
    switch("progress", "Whether to draw a bar.  [default: on a terminal, for long work]"),
]
RESCORING_HELP = (
    "Change the scores before ranking: 'dual_softmax(temperature=T)', 'csls(k=10)' or "
    "'k_reciprocal(k1=20,k2=6,weight=0.3)'."
)
SIMILARITY = option(
    "--similarity",
    choices=SIMILARITIES,
    help="How vectors are compared. maxsim takes one for each token.  [default: cosine]",
)
PACKED = option("--packed", is_flag=True, help="The binary codes are packed, 8 bits a byte.")


def given(flags: dict[str, Any], *groups: list[click.Option]) -> dict[str, Any]:
    """Return the values of those groups' flags."""
    return {str(flag.name): flags[str(flag.name)] for group in groups for flag in group}


def command_with(**sections: list[click.Option]) -> Callable[[Callable[..., None]], click.Command]:
    """Return `click.command`, but with a help that lists the flags under headings."""

    class Sectioned(click.Command):
        def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
            return super().parse_args(ctx, _with_switches_for_files(args))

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


def _with_switches_for_files(words: list[str]) -> list[str]:
    """Rewrite `--header FILE=`, `--header FILE=no` and `--header=FILE` for click."""
    rewritten: list[str] = []
    for word in words:
        flag, _, path = word.partition("=")
        if flag in _SWITCHES and path:
            rewritten.append(flag)
            word = path if _FOR_ONE_FILE.fullmatch(path) else f"{path}="
        match = _FOR_ONE_FILE.fullmatch(word)
        if match and rewritten and rewritten[-1] in _SWITCHES:
            flag = rewritten.pop()
            is_on = flag.startswith("--no-") == (match[2].lower() in ("no", "false"))
            value = f"{match[1]}={'yes' if is_on else 'no'}"
            rewritten += ["--switch-for", flag.rpartition("-")[2], value]
        else:
            rewritten.append(word)
    return rewritten


class Readings:
    """How each file on a command line is read. A flag that starts with FILE= is for that one."""

    def __init__(self, flags: Mapping[str, Any], paths: Iterable[str | None]) -> None:
        """`paths` are the command's inputs, which FILE must be among."""
        self._paths = [path for path in paths if path is not None]
        self._accept = accepted_checks(flags.get("accept"))
        # (the file, or None for all; the flag; its value)
        self._stated: list[tuple[str | None, str, Any]] = []
        for name in ("header", "index"):
            if flags.get(name) is not None:
                self._stated.append((None, name, flags[name]))
        for name, text in flags.get("switch_for", ()):
            path, value = self._split(name, text)
            self._stated.append((path, name, value == "yes"))
        for name in ("separator", "decimal", "encoding", "columns", "repeats"):
            for text in flags.get(name, ()):
                path, value = self._split(name, text)
                self._stated.append((path, name, _PARSERS.get(name, str)(value)))

    def of(self, path: str) -> Reading:
        """Return how one file is read."""
        from ..io.files import Reading

        shared = [(name, value) for named, name, value in self._stated if named is None]
        its_own = [
            (name, value) for named, name, value in self._stated if named and _is_file(named, path)
        ]
        has_columns = any(name == "columns" for name, _ in its_own)
        columns: dict[str, str] = {}
        for name, value in its_own if has_columns else shared:
            columns |= value if name == "columns" else {}
        options: dict[str, Any] = dict(shared + its_own) | {"columns": columns}
        return Reading(
            **options,
            encoding_is_shared="encoding" in options and "encoding" not in dict(its_own),
            columns_are_shared=not has_columns,
            accept=self._accept,
        )

    def _split(self, name: str, text: str) -> tuple[str | None, str]:
        """Return the FILE that a flag's value starts with, if any, and the rest."""
        ends = [at for at, character in enumerate(text) if character == "=" and at]
        for end in ends:
            if any(_is_file(text[:end], path) for path in self._paths):
                return text[:end], text[end + 1 :]
        if ends and not (name == "columns" and ":" in text[: ends[0]]):
            raise InputError(
                f"--{name} is {text[:200]!r}, but {text[: ends[0]][:200]!r} is none of the files "
                f"that are read: {some(self._paths, 10)}.",
                " A column is named as in item:movie_id." if name == "columns" else "",
            )
        return None, text


def _is_file(named: str, path: str) -> bool:
    """Return whether FILE is that input, with or without its folder and its :KEY."""
    path = os.path.expanduser(path)
    starts = [path[:at] for at, character in enumerate(path + ":") if character == ":"]
    resolved = os.path.realpath(os.path.expanduser(named))
    return any(named == os.path.basename(s) or resolved == os.path.realpath(s) for s in starts)


def _parse_columns(text: str) -> dict[str, str]:
    pairs = [pair.strip().partition(":") for pair in text.split(",")]
    if not all(role and column for role, _, column in pairs):
        raise InputError(
            f"--columns is {text[:200]!r}, but must have the form ROLE:COLUMN,…, such as "
            "query:user_id,item:2,score:prediction."
        )
    columns = {role.strip().lower(): column.strip() for role, _, column in pairs}
    if len(columns) < len(pairs):
        raise InputError(f"--columns is {text[:200]!r}, which names a role twice. Keep one.")
    return columns


_PARSERS: dict[str, Callable[[str], Any]] = {
    "columns": _parse_columns,
    "repeats": lambda text: check_choice("repeats", text, REPEAT_RULES),
}
