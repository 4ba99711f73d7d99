"""Matrices in CSV, TSV and plain text, with or without ids."""

from __future__ import annotations

import re
from collections.abc import Iterator
from itertools import chain

import numpy as np

from ..errors import InputError, first_true, options
from ..inputs.ids import Loaded
from .headers import TRUTH_VALUES, find_ids, is_data
from .sheet import SAMPLE_ROWS, WHITESPACE, Rows, Sheet
from .titles import lacks_corner, top_and_width, without_comments

_TOTAL = re.compile(r"((grand )?totals?|sum|all|mean|average):?", re.IGNORECASE)


class Grid:
    """The table in a sheet, without the titles above it and the empty columns beside it."""

    def __init__(self, sheet: Sheet) -> None:
        self.sheet = sheet
        self._later_blocks = sheet.blocks()
        cells, lines = next(self._later_blocks)
        by_spaces = sheet.separator == WHITESPACE
        cells, lines = without_comments(Rows(cells, lines), by_spaces)
        top, self._right = top_and_width(cells[:SAMPLE_ROWS], by_spaces)
        cells, lines = cells[top:], lines[top:]
        self._left = int((cells != "").any(axis=0).argmax())
        if lacks_corner(cells, self._right):
            cells[0] = np.roll(cells[0], 1)
        self._first_block = Rows(cells, lines)
        self.sample = cells[:SAMPLE_ROWS, self._left : self._right]

    def blocks(self) -> Iterator[Rows]:
        """The table's rows, from its header on. They can be read once."""
        for rows in chain([self._first_block], self._later_blocks):
            self.sheet.check_width(rows, self._right, self._left)
            yield Rows(rows.cells[:, self._left : self._right], rows.lines)

    def place(self, row: int, column: int) -> str:
        """Where a cell of the sample is, for a message."""
        return self.sheet.place(self._first_block.lines[row], self.column_name(column))

    def column_name(self, column: int) -> str:
        return str(self._left + column + 1)

    def filled(self, rows: Rows, column: int) -> np.ndarray:
        """A column of ids or labels."""
        cells = rows.cells[:, column]
        if (row := first_true(cells == "")) is not None:
            place = self.sheet.place(rows.lines[row], self.column_name(column))
            raise InputError(f"{place} is empty. Fill it in, or remove the row.")
        return cells.copy()


def read_matrix(grid: Grid, header: bool | None, index: bool | None) -> Loaded:
    if len(grid.sample) == 1 and (header or not is_data(grid.sample[0])):
        raise InputError(
            f"{grid.sheet.path} has one row, and no numbers under it. Check the file, ",
            options("separator", "header", last="and"),
            ".",
        )
    header, index = find_ids(grid.sample, header, index, grid.place)
    first = int(index)
    column_ids = grid.sample[0, first:].copy() if header else None
    if column_ids is not None and (column := first_true(column_ids == "")) is not None:
        raise InputError(f"{grid.place(0, first + column)} is empty. Give that column an id.")
    row_ids, values = [], []
    for number, (cells, lines) in enumerate(grid.blocks()):
        top = int(header and number == 0)
        if index:
            row_ids.append(grid.filled(Rows(cells[top:], lines[top:]), 0))
        body = Rows(_with_truth_as_numbers(cells[top:, first:]), lines[top:])
        values.append(
            grid.sheet.numbers(body, lambda at: grid.column_name(first + at), integers=True)
        )
    matrix = np.concatenate(values)
    if not matrix.size:
        raise InputError(
            f"{grid.sheet.path} has ids but no numbers. Check the file, ",
            options("separator", "header", "index", last="and"),
            ".",
        )
    loaded = Loaded(matrix, np.concatenate(row_ids) if index else None, column_ids)
    _refuse_totals(grid.sheet.path, "row", matrix, loaded.row_ids)
    _refuse_totals(grid.sheet.path, "column", matrix.T, column_ids)
    return loaded


def _refuse_totals(path: str, axis: str, matrix: np.ndarray, ids: np.ndarray | None) -> None:
    """A spreadsheet's totals would be scored as one more query or item."""
    if ids is None or len(ids) < 3 or not _TOTAL.fullmatch(ids[-1]):
        return
    with np.errstate(all="ignore"):
        sums = matrix[:-1].sum(axis=0)
    if any(np.allclose(matrix[-1], total, 0.01, 0.01) for total in (sums, sums / (len(ids) - 1))):
        raise InputError(
            f"The last {axis} of {path}, {ids[-1]!r}, sums up the others. Remove it, or rename it "
            "if it is data."
        )


def _with_truth_as_numbers(cells: np.ndarray) -> np.ndarray:
    if not any(cell.lower() in TRUTH_VALUES for cell in cells[:1].flat):
        return cells
    return np.frompyfunc(lambda cell: TRUTH_VALUES.get(cell.lower(), cell), 1, 1)(cells)
