"""What a command prints, and the files that it writes."""

from __future__ import annotations

import os
import tempfile
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from ..choices import OutputFormat
from ..errors import InputError, argument, require
from ..io.save import check_name
from ..io.writing import replacing
from ..results.queries import per_query_table
from ..results.render import Style, Table, write_json, write_tables
from ..results.report import Report, comparison_notes, findings_of
from ..results.result import Result, figures_table

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_OUTPUT_FLAGS = ("out", "plot", "per_query", "save", "save_run")
_PICTURES = (".png", ".pdf", ".svg", ".jpg", ".jpeg")
_NOT_TABLES = (".json", ".jsonl", ".npy", ".npz", ".pkl", ".pt", ".xlsx", ".parquet", ".gz", ".zip")
_DOTS_PER_INCH = 150


class Printout(NamedTuple):
    main: str
    aside: str = ""  # for stderr, where stdout must stay one table for a program to read


class Detail(NamedTuple):
    """What a flag adds to the figures."""

    key: str  # in JSON
    data: Any
    tables: list[Table]


def result_printout(
    result: Result, format: OutputFormat, percent: bool, details: Sequence[Detail] = ()
) -> Printout:
    if format == "json":
        added = {detail.key: detail.data for detail in details}
        return Printout(write_json(result.to_dict() | added), json_remark(percent))
    figures = figures_table(result, Style(percent))
    more = [table for detail in details for table in detail.tables]
    if format != "csv":
        return Printout(write_tables([figures, *more], format))
    aside = ["\n".join(figures.notes), *(table.text() for table in more)]
    return Printout(result.render(format, percent=percent), "\n\n".join(aside))


def report_printout(report: Report, format: OutputFormat, percent: bool) -> Printout:
    asides = {
        "json": json_remark(percent),
        "csv": "\n".join(comparison_notes(findings_of(report))),
    }
    return Printout(report.render(format, percent=percent), asides.get(format, ""))


def check_outputs(inputs: Iterable[str | None], flags: Mapping[str, Any]) -> None:
    """Refuse, before any work is done, what could not be written or would overwrite an input."""
    plot, per_query = flags.get("plot"), flags.get("per_query")
    for name in ("save", "save_run"):
        if flags.get(name) is not None:
            check_name(flags[name], is_run=name == "save_run")
    if plot is not None:
        if Path(plot).suffix.lower() not in _PICTURES:
            raise InputError(f"--plot is {plot}, but must end in one of {', '.join(_PICTURES)}.")
        require("matplotlib", "plot", "--plot")
    if per_query is not None and (
        per_query == "-" or Path(per_query).suffix.lower() in _NOT_TABLES
    ):
        raise InputError(f"--per-query is {per_query}, but must name a file such as queries.csv.")
    check_targets({argument(name).shell: flags.get(name) for name in _OUTPUT_FLAGS}, inputs)


def write_per_query(result: Result, path: str) -> None:
    text = per_query_table(result).csv("\t" if path.lower().endswith(".tsv") else ",")
    with replacing(path) as draft:
        draft.write_text(text + "\n", encoding="utf-8")


def write_plot(figure: Figure, path: str) -> None:
    with replacing(path) as draft:
        figure.savefig(draft, format=Path(path).suffix[1:], dpi=_DOTS_PER_INCH)


def json_remark(percent: bool) -> str:
    return "Warning: JSON always holds fractions, so --percent has no effect." if percent else ""


def check_targets(outputs: Mapping[str, str | None], inputs: Iterable[str | None]) -> None:
    # An input may be FILE:KEY, and either part may hold colons of its own.
    parts = [os.path.expanduser(path).split(":") for path in inputs if path is not None]
    read = [":".join(part[:count]) for part in parts for count in range(1, len(part) + 1)]
    written: set[str] = set()
    for flag, path in outputs.items():
        if path is None:
            continue
        target = os.path.realpath(path)
        if path.endswith(os.sep) or (os.path.exists(target) and not os.path.isfile(target)):
            raise InputError(f"{flag} is {path}, which is not a regular file. Name a file.")
        if os.path.exists(target) and any(
            os.path.exists(source) and os.path.samefile(source, target) for source in read
        ):
            raise InputError(f"{flag} is {path}, which is an input. Name another file.")
        if target in written:
            raise InputError(f"Two outputs are both {path}. Give each its own file.")
        written.add(target)
        try:
            tempfile.TemporaryFile(dir=os.path.dirname(target)).close()
        except OSError as error:
            raise InputError(f"Cannot write {path}: {error.strerror}. Check its folder.") from error
