"""A small table, and how it is written for a terminal, a notebook, a spreadsheet or a paper."""

from __future__ import annotations

import csv
import io
import json
import math
import re
from collections.abc import Callable, Iterable, Sequence
from html import escape
from itertools import groupby
from typing import Any, NamedTuple

from ..metrics import Metric

_FORMULA_STARTS = ("=", "+", "-", "@")
_NUMBER = re.compile(r"[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][+-]?[0-9]+)?")
# An underscore between two letters or digits is never emphasis, and metric names have one.
_MARKDOWN_SYNTAX = re.compile(r"[\\`*\[\]<>|~&$#]|(?<![^\W_])_|_(?![^\W_])")
_SYMBOLS = "→←↔↑↓±×≤≥≈∞αβγδεθλμστφωΔ"
_SYMBOL_NAMES = (
    "rightarrow leftarrow leftrightarrow uparrow downarrow pm times leq geq approx infty "
    "alpha beta gamma delta epsilon theta lambda mu sigma tau phi omega Delta"
)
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
        **{
            symbol: f"$\\{name}$"
            for symbol, name in zip(_SYMBOLS, _SYMBOL_NAMES.split(), strict=True)
        },
        "−": "$-$",
    }
)


# How many characters fit in one column of a two-column paper.
_NARROW = 50


def for_terminal(text: object) -> str:
    """One line, with control characters spelled out as Python spells them."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in str(text))


def for_csv(text: object) -> str:
    """A cell that no spreadsheet runs as a formula. Quoting it is left to the CSV writer."""
    cell = for_terminal(text)
    is_formula = cell.lstrip().startswith(_FORMULA_STARTS) and not _NUMBER.fullmatch(cell)
    return "'" + cell if is_formula else cell


def for_markdown(text: object) -> str:
    return _MARKDOWN_SYNTAX.sub(r"\\\g<0>", for_terminal(text))


def for_latex(text: object) -> str:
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
    """Each format escapes the text, so cells may hold users' ids and names as they are."""

    header: Sequence[str]
    rows: Sequence[Sequence[Cell]]
    notes: Sequence[str] = ()
    caption: str = ""
    labels: int = 1  # how many columns are aligned to the left
    # Rows above the header, with a cell a column. Equal neighbours under one heading are merged.
    upper: Sequence[Sequence[str]] = ()

    def text(self) -> str:
        columns, headings = (
            [],
            [
                [name for name, span in row for name in [name] + [""] * (span - 1)]
                for row in self._spans()
            ],
        )
        for at, column in enumerate(zip(*headings, self.header, *self.rows, strict=True)):
            marks = [cell.marks if isinstance(cell, Number) else "" for cell in column]
            cells = [for_terminal(_text_of(cell)) for cell in column]
            align = str.ljust if at < self.labels else str.rjust
            columns.append(_padded(cells, align))
            if any(marks):
                columns[-1] = list(map(" ".join, zip(columns[-1], _padded(marks), strict=True)))
        body = ["  ".join(line).rstrip() for line in zip(*columns, strict=True)]
        return _paragraphs([for_terminal(self.caption)], body, list(map(for_terminal, self.notes)))

    def html(self) -> str:
        header, *rows = self._styled(
            lambda text: escape(for_terminal(text)), "<b>{}</b>", "<sup>{}</sup>"
        )

        def row(tag: str, cells: Sequence[str]) -> str:
            return "<tr>" + "".join(f"<{tag}>{cell}</{tag}>" for cell in cells) + "</tr>"

        caption = f"<p>{escape(self.caption)}</p>" if self.caption else ""
        head, body = row("th", header), "".join(row("td", cells) for cells in rows)
        notes = "".join(f"<p><small>{escape(note)}</small></p>" for note in self.notes)
        return f"{caption}<table><thead>{head}</thead><tbody>{body}</tbody></table>{notes}"

    def markdown(self) -> str:
        header, *rows = self._styled(for_markdown, "**{}**", "<sup>{}</sup>")
        rule = [":---" if at < self.labels else "---:" for at in range(len(header))]
        return _paragraphs(
            [for_markdown(self.caption)],
            ["| " + " | ".join(line) + " |" for line in (header, rule, *rows)],
            [f"- {for_markdown(note)}" for note in self.notes],
        )

    def latex(self) -> str:
        """A `table` that needs the booktabs package. The notes follow as comments."""
        # A mark takes no width, so that the digits of marked and unmarked numbers line up.
        header, *rows = self._replace(upper=())._styled(
            for_latex, r"\textbf{{{}}}", r"\rlap{{$^{{{}}}$}}", "$-$"
        )
        has_blocks = not all(row[0] for row in rows)
        is_wide = max(map(len, self._replace(caption="", notes=()).text().split("\n"))) > _NARROW
        environment = "table*" if is_wide else "table"
        lines = [rf"\begin{{{environment}}}", r"\centering"]
        lines += [r"\footnotesize\setlength{\tabcolsep}{3pt}"] if is_wide else []
        lines += [rf"\caption{{{for_latex(self.caption)}}}"] if self.caption else []
        lines += [rf"\begin{{tabular}}{{{self._latex_columns()}}}", r"\toprule"]
        lines += [*map(_latex_headings, self._spans()), " & ".join(header) + r" \\"]
        for at, row in enumerate(rows):
            lines += [r"\midrule"] if at == 0 or (has_blocks and row[0]) else []
            lines += [" & ".join(row) + r" \\"]
        lines += [r"\bottomrule", r"\end{tabular}", rf"\end{{{environment}}}"]
        return "\n".join([*lines, *(f"% {for_terminal(note)}" for note in self.notes)])

    def csv(self, separator: str = ",") -> str:
        """The header and the rows alone."""
        text = io.StringIO()
        writer = csv.writer(text, delimiter=separator, lineterminator="\n")
        for line in self._lines():
            writer.writerow(c.text if isinstance(c, Number) else for_csv(c) for c in line)
        return text.getvalue().removesuffix("\n")

    def _lines(self) -> list[Sequence[Cell]]:
        """With each column's headings joined into one."""
        header = [
            " ".join(filter(None, names)) for names in zip(*self.upper, self.header, strict=True)
        ]
        return [header, *self.rows]

    def _spans(self) -> list[list[tuple[str, int]]]:
        return [
            [
                (path[-1], len(list(columns)))
                for path, columns in groupby(zip(*self.upper[: depth + 1], strict=True))
            ]
            for depth in range(len(self.upper))
        ]

    def _styled(
        self, inert: Callable[[str], str], bold: str, superscript: str, minus: str = "-"
    ) -> list[list[str]]:
        def style(cell: Cell) -> str:
            if not isinstance(cell, Number):
                return inert(cell)
            text = inert(cell.text).replace("-", minus)
            marks = superscript.format(cell.marks) if cell.marks else ""
            return (bold.format(text) if cell.bold else text) + marks

        return [list(map(style, line)) for line in self._lines()]

    def _latex_columns(self) -> str:
        columns = ""
        for at, column in enumerate(zip(*self._lines(), strict=True)):
            marks = max(len(cell.marks) if isinstance(cell, Number) else 0 for cell in column)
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


def _text_of(cell: Cell) -> str:
    return cell.text if isinstance(cell, Number) else cell


def _padded(cells: list[str], align: Callable[[str, int], str] = str.ljust) -> list[str]:
    width = max(map(len, cells))
    return [align(cell, width) for cell in cells]


def _paragraphs(*groups: list[str]) -> str:
    return "\n\n".join("\n".join(lines) for lines in groups if any(lines))


_WRITERS = {"table": Table.text, "csv": Table.csv, "markdown": Table.markdown, "latex": Table.latex}


def write_tables(tables: Iterable[Table], format: str) -> str:
    return "\n\n".join(_WRITERS[format](table) for table in tables)


def write_json(data: dict[str, Any]) -> str:
    return json.dumps(data, indent=2, allow_nan=False)


def plain(value: float) -> float | None:
    """JSON has neither NaN nor infinity."""
    return float(value) if math.isfinite(value) else None


def fixed(value: float, decimals: int, sign: str = "") -> str:
    """Never "-0.00": adding 0.0 to a rounded value clears its sign."""
    return f"{round(float(value), decimals) + 0.0:{sign}.{decimals}f}"


class Style(NamedTuple):
    percent: bool = False
    exact: bool = False  # every digit and bare names, for a program to read
    digits: int | None = None  # after the point

    def factor(self, metric: Metric) -> int:
        return 100 if self.percent and metric.definition.is_fraction else 1

    def label(self, name: str, metric: Metric) -> str:
        return f"{name} (%)" if self.factor(metric) > 1 and not self.exact else name

    def number(self, value: float, metric: Metric, sign: str = "") -> Number:
        factor = self.factor(metric)
        if math.isnan(value):
            return Number("" if self.exact else "n/a")
        if self.exact:
            return Number(repr(float(value) * factor))
        decimals = 2 if factor > 1 or metric.definition.is_rank else 4
        return Number(fixed(value * factor, decimals if self.digits is None else self.digits, sign))
