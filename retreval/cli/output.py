"""What a command prints, the files that it writes, and the flags that choose them.

Results go to stdout, and everything else to stderr.
"""

from __future__ import annotations

import io
import json
import os
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

import click

from ..choices import FORMATS, OutputFormat
from ..errors import InputError, Message, argument, require
from ..results.render import Printable, Style, for_terminal, write_json, write_tables
from .flags import file, option

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from ..results.queries import Detail

# Whether a file that exists is of the kind that a flag writes.
IsOfKind: TypeAlias = Callable[[Path], bool]

FORCE = option(
    "--force", is_flag=True, help="Replace an output file even if it is of another kind."
)
FORMAT = [
    option("--format", choices=FORMATS, default="table", help="What is printed.  [default: table]"),
    option("--percent", is_flag=True, help="Print fractions as percentages, except in JSON."),
]
OUTPUT = [*FORMAT, file("--plot", "Draw the result, as .png, .jpg, .pdf or .svg."), FORCE]
QUERIES = [
    file("--save", "Keep the whole result as JSON, for compare and table."),
    file("--per-query", "Write every query's values, as CSV."),
    option(
        "--worst",
        type=click.IntRange(min=1),
        metavar="N",
        help="List the N queries that fare worst on the first metric.",
    ),
    option(
        "--explain", metavar="QUERY", help="List one query's ranking. It is an id or a position."
    ),
    option(
        "--by",
        metavar="FILE",
        help="Print a row for each group. FILE has one label a query. With --epic, it may be a "
        "column of the annotations, such as verb_class.",
    ),
    file("--save-run", "Write each query's best items, as a TREC run or .json."),
    option(
        "--depth",
        type=click.IntRange(min=1),
        metavar="K",
        help="How many items --save-run and --explain list.  [default: 1000 and 10]",
    ),
]

_PICTURES = (".png", ".pdf", ".svg", ".jpg", ".jpeg")
_NOT_TABLES = (".json", ".jsonl", ".npy", ".npz", ".pkl", ".pt", ".xlsx", ".parquet", ".gz", ".zip")
_DOTS_PER_INCH = 150
_BYTES_TO_TELL_A_KIND = 1 << 16

_RESULT_START = re.compile(rb'\s*\{\s*"format":\s*\d+,\s*"metrics":\s*\{')
_PER_QUERY_START = re.compile(rb"direction[,\t]query[,\t]")
_TREC_RUN_START = re.compile(rb"\S+[ \t]+Q0[ \t]+\S+[ \t]+\d+[ \t]+\S+[ \t]+\S+[ \t]*(\r?\n|$)")


def tell(kind: str, message: object) -> None:
    """Write a line such as "Warning: …" to stderr."""
    _echo_aside(f"{kind}: {message.for_shell() if isinstance(message, Message) else message}")


@contextmanager
def printing(
    shown: Printable, format: OutputFormat, percent: bool, details: Sequence[Detail] = ()
) -> Iterator[None]:
    """Print once the block has written its files, or failed to.

    So a closed pipe loses no file, and a full disk no value.
    """
    main, aside = _texts(shown, format, percent, details)
    try:
        yield
    finally:
        click.echo(main)
        if aside:
            _echo_aside(aside)


def _texts(
    shown: Printable, format: OutputFormat, percent: bool, details: Sequence[Detail]
) -> tuple[str, str]:
    """Return the text for stdout, and that for stderr."""
    if format == "json":
        content = shown.to_dict()
        for detail in details:
            content |= detail.to_dict()
        remark = "Warning: JSON always holds fractions, so --percent has no effect."
        return write_json(content), remark if percent else ""
    tables = shown.tables(Style(percent, exact=format == "csv"), format)
    more = [table for detail in details for table in detail.tables]
    if format != "csv":
        return write_tables([*tables, *more], format), ""
    # stdout must stay one table, for a program to read.
    notes = "\n".join(note for table in tables for note in table.notes)
    return write_tables(tables, format), "\n\n".join([notes, *(table.text() for table in more)])


def _echo_aside(text: str) -> None:
    # Messages quote file names and cells, which must not steer the terminal.
    click.echo("\n".join(map(for_terminal, text.split("\n"))), err=True)


def write_plot(figure: Figure, path: str) -> None:
    """Save a figure in the format that its name says, whole or not at all."""
    from ..io.files import replacing

    format = Path(path).suffix[1:].lower()
    # The other formats name Matplotlib by themselves, which is how `_is_plot` knows them.
    extras = {"pil_kwargs": {"comment": "Matplotlib"}} if format in ("jpg", "jpeg") else {}
    # Into memory first: matplotlib's writers hide a full disk behind errors of their own.
    picture = io.BytesIO()
    figure.savefig(picture, format=format, dpi=_DOTS_PER_INCH, **extras)  # type: ignore[arg-type]
    with replacing(path) as draft:
        draft.write_bytes(picture.getvalue())


def check_outputs(
    inputs: Iterable[str | None], flags: Mapping[str, Any], is_out: IsOfKind | None = None
) -> None:
    """Refuse, before any work is done, what could not be written or would destroy a file.

    `is_out` knows the kind of file that --out writes.
    """
    from ..io.save import check_name

    for name in ("save", "save_run"):
        if flags.get(name) is not None:
            check_name(flags[name], is_run=name == "save_run")
    if (plot := flags.get("plot")) is not None:
        if Path(plot).suffix.lower() not in _PICTURES:
            raise InputError(f"--plot is {plot}, but must end in one of {', '.join(_PICTURES)}.")
        require("matplotlib", "plot", "--plot")
    if (table := flags.get("per_query")) is not None and (
        table == "-" or Path(table).suffix.lower() in _NOT_TABLES
    ):
        raise InputError(f"--per-query is {table}, but must name a file such as queries.csv.")
    kinds = {
        "out": is_out,
        "plot": _is_plot,
        "per_query": lambda path: bool(_PER_QUERY_START.match(_start(path))),
        "save": lambda path: bool(_RESULT_START.match(_start(path))),
        "save_run": _is_run,
    }
    check_targets(
        {argument(name).shell: flags.get(name) for name in kinds},
        inputs,
        force=bool(flags.get("force")),
        kinds={argument(name).shell: test for name, test in kinds.items() if test is not None},
    )


def check_targets(
    outputs: Mapping[str, str | None],
    inputs: Iterable[str | None],
    force: bool = False,
    kinds: Mapping[str, IsOfKind] | None = None,
) -> None:
    """Refuse a path that cannot be written, is an input, or holds a file of another kind.

    `outputs` and `kinds` go by flag. `force` allows another kind, and never an input.
    """
    import tempfile  # here, since --help loads every command

    # An input may be FILE:KEY, and either part may hold colons of its own.
    parts = [os.path.expanduser(path).split(":") for path in inputs if path is not None]
    read = [":".join(part[:count]) for part in parts for count in range(1, len(part) + 1)]
    written: set[Path] = set()
    for flag, path in outputs.items():
        if path is None:
            continue
        target = Path(os.path.realpath(os.path.expanduser(path)))
        exists = os.path.exists(target)
        if path.endswith(os.sep) or (exists and not target.is_file()):
            raise InputError(f"{flag} is {path}, which is not a regular file. Name a file.")
        if exists and any(os.path.exists(source) and target.samefile(source) for source in read):
            raise InputError(f"{flag} is {path}, which is an input. Name another file.")
        if target in written:
            raise InputError(f"Two outputs are both {path}. Give each its own file.")
        written.add(target)
        is_of_kind = (kinds or {}).get(flag)
        if exists and not force and is_of_kind and target.stat().st_size and not is_of_kind(target):
            raise InputError(
                f"{flag} is {path}, which exists and is not the kind of file that {flag} writes. "
                "Name another file, or pass --force to replace it."
            )
        try:
            tempfile.TemporaryFile(dir=target.parent).close()
        except OSError as error:
            raise InputError(f"Cannot write {path}: {error.strerror}. Check its folder.") from error


def _start(path: Path) -> bytes:
    with path.open("rb") as opened:
        return opened.read(_BYTES_TO_TELL_A_KIND)


def _is_run(path: Path) -> bool:
    start = _start(path)
    if not start.startswith(b"{"):
        return bool(_TREC_RUN_START.match(start))
    try:
        content = json.loads(path.read_bytes())
        lists = [list(scores.values()) for scores in content.values()]
    except (ValueError, AttributeError, RecursionError):
        return False
    # Qrels have the same layout, and may write their grades as 1.0. `save` writes one line, with
    # the best first, and scores that are not all grades.
    scores = [score for listed in lists for score in listed]
    return (
        b"\n" not in start[:-1]
        and all(type(score) is float for score in scores)
        and all(listed == sorted(listed, reverse=True) for listed in lists)
        and not set(scores) <= set(range(6))
    )


def _is_plot(path: Path) -> bool:
    """Whether Matplotlib signed the file. A paper that only includes such a plot is none."""
    if path.suffix.lower() != ".pdf":
        return b"Matplotlib" in _start(path)[:2048]
    creators = re.findall(rb"/Creator ?\((.{10})", path.read_bytes())
    return creators == [b"Matplotlib"]
