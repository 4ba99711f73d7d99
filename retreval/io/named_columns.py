"""Delimited text whose columns are known by name."""

from __future__ import annotations

import os
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from ..errors import InputError, argument, first_true, some
from .sheet import SAMPLE_ROWS, Rows, Sheet, filled_width, is_number, usual_width

__all__ = ["Table", "is_number", "read_table"]


@dataclass(frozen=True, eq=False)
class Table:
    """The rows under a header. Names match in any letter case, and with spaces for _."""

    sheet: Sheet
    names: tuple[str, ...]  # as written; "" for a column without one, such as pandas' index
    cells: np.ndarray  # (rows, columns) of stripped `str`
    lines: np.ndarray  # each row's line in the file
    header_line: int = 0

    def __len__(self) -> int:
        return len(self.cells)

    def __contains__(self, name: str) -> bool:
        return _folded(name) in map(_folded, self.names)

    def position(self, name: str) -> int:
        found = [at for at, held in enumerate(self.names) if _folded(held) == _folded(name)]
        found = [at for at in found if self.names[at] == name] or found
        if len(found) > 1:
            raise InputError(f"{self.sheet.path} has two columns named {name!r}. Rename one.")
        if not found:
            raise InputError(
                f"{self.sheet.path} has no column {name!r}; its header holds "
                f"{some(self.names, limit=20)}. Check the name, the file and ",
                argument("separator"),
                ".",
            )
        return found[0]

    def of_rows(self, rows: np.ndarray) -> Table:
        return replace(self, cells=self.cells[rows], lines=self.lines[rows])

    def lines_of_empty_cells(self) -> list[int]:
        """The lines under the header that have all its separators and nothing else."""
        lines = self.sheet.lines_equal_to(self.sheet.separator * (len(self.names) - 1) or '""')
        return [line for line in lines if line > self.header_line]

    def with_empty_rows(self, lines: Sequence[int]) -> Table:
        at = self.lines.searchsorted(lines)
        return replace(
            self,
            cells=np.insert(self.cells, at, "", axis=0),
            lines=np.insert(self.lines, at, lines),
        )

    def place(self, row: int, name: str) -> str:
        """Where a cell is, for a message."""
        return self.sheet.place(self.lines[row], repr(name))

    def text(self, name: str) -> np.ndarray:
        """A column of `str` objects, none of them empty."""
        column = self.cells[:, self.position(name)]
        if (row := first_true(column == "")) is not None:
            raise InputError(f"{self.place(row, name)} is empty. Fill it in, or remove the row.")
        return column

    def numbers(self, name: str, may_be_infinite: bool = False) -> np.ndarray:
        """A column of float64 numbers."""
        cells = self.cells[:, [self.position(name)]]
        column = self.sheet.numbers(Rows(cells, self.lines), lambda _: repr(name))[:, 0]
        if (row := first_true(np.isinf(column) & (not may_be_infinite))) is not None:
            raise InputError(f"{self.place(row, name)} is infinite. Give it a finite number.")
        return column


def read_table(
    path: str | os.PathLike[str],
    *,
    required: Sequence[str] = (),
    separator: str | None = None,
    decimal: str | None = None,
    encoding: str = "utf-8-sig",
) -> Table:
    """A table with a header, which has the `required` columns, and at least one row under it."""
    sheet = Sheet(path, separator, decimal, encoding)
    cells, lines = sheet.rows()
    top = _header_row(cells[:SAMPLE_ROWS], required)
    header, body = cells[top], Rows(cells[top + 1 :], lines[top + 1 :])
    width = filled_width(header)
    table = Table(sheet, tuple(header[:width]), body.cells[:, :width], body.lines, int(lines[top]))
    for name in required:
        table.position(name)
    sheet.check_width(body, width)
    if not len(table):
        raise InputError(f"{sheet.path} has a header but no rows. Save it again.")
    return table


def _header_row(cells: np.ndarray, required: Sequence[str]) -> int:
    """The row that holds most of the required names, or else the first that is no title."""
    wanted = set(map(_folded, required))
    matches = [len(wanted.intersection(map(_folded, row))) for row in cells]
    widths = [filled_width(row) for row in cells]
    if max(matches):
        # A title can repeat a column's name, but is narrower than the header.
        return max(range(len(cells)), key=lambda row: (matches[row], widths[row]))
    usual = usual_width(widths)
    return next(row for row, width in enumerate(widths) if width >= usual)


def _folded(name: str) -> str:
    return " ".join(name.replace("_", " ").split()).casefold()
