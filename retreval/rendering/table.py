"""A small table, for a terminal, a notebook, a spreadsheet or a paper."""

from __future__ import annotations

import csv
import io
from collections.abc import Callable, Sequence
from html import escape
from itertools import groupby
from typing import NamedTuple

from .escaping import for_csv, for_latex, for_markdown, for_terminal

# How many characters fit in one column of a two-column paper.
_NARROW = 50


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
