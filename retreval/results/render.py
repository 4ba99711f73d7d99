"""A small table, and how it is written for a terminal, a notebook, a spreadsheet or a paper."""

from __future__ import annotations

import csv
import io
import json
import math
import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import groupby
from typing import TYPE_CHECKING, Any, NamedTuple

from ..choices import FORMATS, SIDES, OutputFormat
from ..errors import InputError, check_choice

if TYPE_CHECKING:
    from ..metrics import Metric
    from ..metrics.pairs import PairMetric

_FORMULA_STARTS = ("=", "+", "-", "@")
_NUMBER = re.compile(r"[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][+-]?[0-9]+)?")
# An underscore between two letters or digits is never emphasis, and metric names have one.
_MARKDOWN_SYNTAX = re.compile(r"[\\`*\[\]<>|~&$#]|(?<![^\W_])_|_(?![^\W_])")
_SYMBOLS = "→←↔↑↓±×≤≥≈∞†‡αβγδεθλμστφωΔ"
_SYMBOL_NAMES = (
    "rightarrow leftarrow leftrightarrow uparrow downarrow pm times leq geq approx infty dagger "
    "ddagger alpha beta gamma delta epsilon theta lambda mu sigma tau phi omega Delta"
)
_MATH = dict(zip(_SYMBOLS, _SYMBOL_NAMES.split(), strict=True))
_LATEX_MARKS = str.maketrans({symbol: f"\\{name} " for symbol, name in _MATH.items()})
_LATEX_SYNTAX = str.maketrans(
    {
        **{character: "\\" + character for character in "&%$#_{}"},
        # After the \\ that ends a row, these would be read as its arguments.
        **{character: "{" + character + "}" for character in "[]*"},
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        # Not every LaTeX set-up has these as text.
        **{symbol: f"$\\{name}$" for symbol, name in _MATH.items()},
        "−": "$-$",
    }
)
_NARROW = 50  # how many characters fit in one column of a two-column paper


def for_terminal(text: object) -> str:
    """One line, with control characters spelled out as Python spells them."""
    line = str(text)
    if line.isprintable():
        return line
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in line)


def for_csv(text: object) -> str:
    """A cell that no spreadsheet runs as a formula. Quoting it is left to the CSV writer."""
    cell = for_terminal(text)
    is_formula = cell.lstrip().startswith(_FORMULA_STARTS) and not _NUMBER.fullmatch(cell)
    return "'" + cell if is_formula else cell


def for_html(text: object) -> str:
    """Text that a browser shows as it is."""
    from html import escape  # here, since --help loads this module

    return escape(for_terminal(text))


def for_markdown(text: object) -> str:
    """Text that holds no Markdown."""
    return _MARKDOWN_SYNTAX.sub(r"\\\g<0>", for_terminal(text))


def for_latex(text: object) -> str:
    """Text that holds no LaTeX command, other than for its symbols."""
    return for_terminal(text).translate(_LATEX_SYNTAX)


def for_plot(text: object) -> str:
    """A label in which matplotlib finds no mathematics."""
    return for_terminal(text).replace("$", r"\$")


class Number(NamedTuple):
    """A cell that holds a formatted number."""

    text: str
    marks: str = ""  # a superscript
    bold: bool = False


Cell = str | Number


class Table(NamedTuple):
    """Rows of cells under a header, with a caption above and notes below.

    Each format escapes the text, so cells may hold users' ids and names as they are.
    """

    header: Sequence[str]
    rows: Sequence[Sequence[Cell]]
    notes: Sequence[str] = ()
    caption: str = ""
    labels: int = 1  # how many columns are aligned to the left
    # Rows above the header, with a cell a column. Equal neighbours under one heading are merged.
    upper: Sequence[Sequence[str]] = ()

    def text(self) -> str:
        """Return the table in aligned columns, for a terminal."""
        headings = [
            [cell for name, span in spans for cell in [name] + [""] * (span - 1)]
            for spans in self._spans()
        ]
        columns = []
        for at, column in enumerate(zip(*headings, self.header, *self.rows, strict=True)):
            align = str.ljust if at < self.labels else str.rjust
            cells = _padded([for_terminal(_text(cell)) for cell in column], align)
            marks = list(map(_marks, column))
            if any(marks):
                cells = list(map(" ".join, zip(cells, _padded(marks), strict=True)))
            columns.append(cells)
        body = ["  ".join(line).rstrip() for line in zip(*columns, strict=True)]
        return _paragraphs([for_terminal(self.caption)], body, list(map(for_terminal, self.notes)))

    def html(self) -> str:
        """Return the table for a notebook."""

        def line(tag: str, cells: Sequence[str]) -> str:
            return "<tr>" + "".join(f"<{tag}>{cell}</{tag}>" for cell in cells) + "</tr>"

        header, *rows = self._styled(for_html, "<b>{}</b>", "<sup>{}</sup>".format)
        caption = f"<p>{for_html(self.caption)}</p>" if self.caption else ""
        head = line("th", header)
        body = "".join(line("td", cells) for cells in rows)
        notes = "".join(f"<p><small>{for_html(note)}</small></p>" for note in self.notes)
        return f"{caption}<table><thead>{head}</thead><tbody>{body}</tbody></table>{notes}"

    def markdown(self) -> str:
        """Return the table in GitHub's Markdown, with the notes as a list."""
        header, *rows = self._styled(for_markdown, "**{}**", "<sup>{}</sup>".format)
        rule = [":---" if at < self.labels else "---:" for at in range(len(header))]
        return _paragraphs(
            [for_markdown(self.caption)],
            ["| " + " | ".join(line) + " |" for line in (header, rule, *rows)],
            [f"- {for_markdown(note)}" for note in self.notes],
        )

    def latex(self) -> str:
        """A `table` that needs the booktabs package. The notes follow as comments."""
        header, *rows = self._replace(upper=())._styled(
            for_latex, r"\textbf{{{}}}", _latex_superscript, minus="$-$"
        )
        has_blocks = not all(row[0] for row in rows)
        is_wide = max(map(len, self._replace(caption="", notes=()).text().split("\n"))) > _NARROW
        environment = "table*" if is_wide else "table"
        lines = [rf"\begin{{{environment}}}", r"\centering"]
        if is_wide:
            lines.append(r"\footnotesize\setlength{\tabcolsep}{3pt}")
        if self.caption:
            lines.append(rf"\caption{{{for_latex(self.caption)}}}")
        lines += [rf"\begin{{tabular}}{{{self._latex_columns()}}}", r"\toprule"]
        lines += map(_latex_headings, self._spans())
        lines.append(" & ".join(header) + r" \\")
        for at, row in enumerate(rows):
            if at == 0 or (has_blocks and row[0]):
                lines.append(r"\midrule")
            lines.append(" & ".join(row) + r" \\")
        lines += [r"\bottomrule", r"\end{tabular}", rf"\end{{{environment}}}"]
        lines += [f"% {for_terminal(note)}" for note in self.notes]
        return "\n".join(lines)

    def csv(self, separator: str = ",") -> str:
        """The header and the rows alone."""
        text = io.StringIO()
        writer = csv.writer(text, delimiter=separator, lineterminator="\n")
        for line in self._lines():
            writer.writerow(c.text if isinstance(c, Number) else for_csv(c) for c in line)
        return text.getvalue().removesuffix("\n")

    def _lines(self) -> list[Sequence[Cell]]:
        """Return the header, with each column's headings joined into one, and the rows."""
        header = [
            " ".join(filter(None, names)) for names in zip(*self.upper, self.header, strict=True)
        ]
        return [header, *self.rows]

    def _spans(self) -> list[list[tuple[str, int]]]:
        """Return each upper row as its headings, with the number of columns under each."""
        return [
            [
                (path[-1], len(list(columns)))
                for path, columns in groupby(zip(*self.upper[: depth + 1], strict=True))
            ]
            for depth in range(len(self.upper))
        ]

    def _styled(
        self,
        inert: Callable[[str], str],
        bold: str,
        superscript: Callable[[str], str],
        minus: str = "-",
    ) -> list[list[str]]:
        """Return the header and the rows in one markup. `inert` escapes its text."""

        def style(cell: Cell) -> str:
            if not isinstance(cell, Number):
                return inert(cell)
            text = inert(cell.text).replace("-", minus)
            marks = superscript(cell.marks) if cell.marks else ""
            return (bold.format(text) if cell.bold else text) + marks

        return [list(map(style, line)) for line in self._lines()]

    def _latex_columns(self) -> str:
        columns = ""
        for at, column in enumerate(zip(*self._lines(), strict=True)):
            marks = max(len(_marks(cell)) for cell in column)
            columns += "l" if at < self.labels else "r"
            columns += rf"@{{\hspace{{{1 + 0.4 * marks:.1f}em}}}}" if marks else ""
        return columns


def _latex_headings(spans: list[tuple[str, int]]) -> str:
    cells, rules, column = [], "", 1
    for name, span in spans:
        cells.append(rf"\multicolumn{{{span}}}{{c}}{{{for_latex(name)}}}")
        rules += rf" \cmidrule(lr){{{column}-{column + span - 1}}}" if name else ""
        column += span
    return " & ".join(cells) + r" \\" + rules


def _latex_superscript(marks: str) -> str:
    # A mark takes no width, so that the digits of marked and unmarked numbers line up.
    return rf"\rlap{{$^{{{marks.translate(_LATEX_MARKS).strip()}}}$}}"


def _marks(cell: Cell) -> str:
    return cell.marks if isinstance(cell, Number) else ""


def _text(cell: Cell) -> str:
    return cell.text if isinstance(cell, Number) else cell


def _padded(cells: list[str], align: Callable[[str, int], str] = str.ljust) -> list[str]:
    width = max(map(len, cells))
    return [align(cell, width) for cell in cells]


def _paragraphs(*groups: list[str]) -> str:
    return "\n\n".join("\n".join(lines) for lines in groups if any(lines))


_WRITERS = {"table": Table.text, "csv": Table.csv, "markdown": Table.markdown, "latex": Table.latex}


def write_tables(tables: Iterable[Table], format: str) -> str:
    """Return the tables one below the other, in any format but JSON."""
    return "\n\n".join(_WRITERS[format](table) for table in tables)


def write_json(data: dict[str, Any]) -> str:
    """Return strict JSON, indented for a reader."""
    return json.dumps(data, indent=2, allow_nan=False)


def plain(value: float) -> float | None:
    """Return the number for JSON, which has neither NaN nor infinity."""
    return float(value) if math.isfinite(value) else None


def fixed(value: float, decimals: int, sign: str = "") -> str:
    """Return the number with that many decimals, and never as "-0.00"."""
    # Adding 0.0 to a rounded value clears its sign.
    return f"{round(float(value), decimals) + 0.0:{sign}.{decimals}f}"


class Style(NamedTuple):
    """How a metric's name and values are written."""

    percent: bool = False
    exact: bool = False  # every digit and bare names, for a program to read
    digits: int | None = None  # after the point

    def factor(self, metric: Metric | PairMetric) -> int:
        return 100 if self.percent and metric.definition.is_fraction else 1

    def label(self, name: str, metric: Metric | PairMetric) -> str:
        return f"{name} (%)" if self.factor(metric) > 1 and not self.exact else name

    def number(self, value: float, metric: Metric | PairMetric, sign: str = "") -> Number:
        factor = self.factor(metric)
        if math.isnan(value):
            return Number("" if self.exact else "n/a")
        if self.exact:
            return Number(repr(float(value) * factor))
        decimals = 2 if factor > 1 or metric.definition.is_rank else 4
        return Number(fixed(value * factor, decimals if self.digits is None else self.digits, sign))

    def interval(
        self, low: float, high: float, metric: Metric | PairMetric, sign: str = ""
    ) -> Number:
        if math.isnan(low):
            return Number("n/a")
        low_text, high_text = (self.number(end, metric, sign).text for end in (low, high))
        return Number(f"[{low_text}, {high_text}]")


class Printable(ABC):
    """Something that prints as tables, shows in a notebook, and is written in every format."""

    @abstractmethod
    def to_dict(self) -> dict[str, Any]:
        """Return plain data for JSON."""

    @abstractmethod
    def tables(self, style: Style, format: str) -> list[Table]:
        """Return the tables that `render` writes in this format, which may also be "html"."""

    def render(self, format: OutputFormat = "table", *, percent: bool = False) -> str:
        """Return this as text.

        Args:
            format: "table", "json", "csv", "markdown" or "latex". CSV and JSON hold every digit.
            percent: Write fractions as percentages. Ranks, DCG and all of JSON stay as they are.

        >>> import retreval
        >>> result = retreval.evaluate([[3, 2, 1]], [[0, 1, 0]], "MRR")
        >>> print(result.render("csv", percent=True))
        metric,rows
        MRR,50.0
        """
        format = check_choice("format", format, FORMATS)
        if format == "json":
            return write_json(self.to_dict())
        return write_tables(self.tables(Style(percent, exact=format == "csv"), format), format)

    def __repr__(self) -> str:
        return self.render()

    def _repr_html_(self) -> str:
        return "".join(table.html() for table in self.tables(Style(), "html"))


def direction_names(names: Sequence[str] | None) -> dict[str, str]:
    """Return what "rows", "columns" and "mean" are called, given the argument `names`."""
    if names is None:
        names = SIDES
    is_pair = not isinstance(names, str) and isinstance(names, Sequence) and len(names) == 2
    if not is_pair or not all(isinstance(name, str) for name in names) or len({*names, "mean"}) < 3:
        raise InputError(
            f'names is {repr(names)[:80]}, but must be two names, such as ("V→T", "T→V").'
        )
    return {"rows": names[0], "columns": names[1], "mean": "mean"}


def signature_notes(signatures: Mapping[str, Iterable[str]], title: str = "signature") -> list[str]:
    """Return the parts that all the systems' signatures share, and then each system's others."""
    parts = {
        system: [signature.split("|") for signature in listed]
        for system, listed in signatures.items()
    }
    every = [signature for listed in parts.values() for signature in listed]
    if not every:
        return []
    shared = [part for part in every[0] if all(part in signature for signature in every)]
    notes = [f"{title}: {'|'.join(shared)}"]
    for system, listed in parts.items():
        for signature in listed:
            if others := [part for part in signature if part not in shared]:
                notes.append(f"  {system}: {'|'.join(others)}")
    return list(dict.fromkeys(notes))
