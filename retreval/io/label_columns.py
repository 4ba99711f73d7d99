"""Labels in CSV, TSV and plain text: one a row, after an id perhaps, or multi-hot columns."""

from __future__ import annotations

import re
from collections import Counter

import numpy as np

from ..errors import InputError, option, some
from ..inputs.ids import Loaded, LoadedColumn
from .headers import TRUTH_VALUES, is_data, is_text, is_value, names_ids
from .named_columns import Table
from .old_grid import Grid, read_matrix
from .sheet import WHITESPACE, Rows, is_number

_LABEL_WORD = r"(labels?|class(es)?|category|target|identity|cam(era)?s?|pids?|camids?)([ _-]ids?)?"
_PLAIN_LABEL_NAME = re.compile(_LABEL_WORD, re.IGNORECASE)
_LABEL_NAME = re.compile(
    rf"{_LABEL_WORD}|(q|query|doc|item|user|corpus)?[ _-]?ids?|docno", re.IGNORECASE
)
_MAX_TITLE_ROWS = 5
_JOINED_NUMBERS = re.compile(r"[-\d.]*\d([^\w.-]+[-\d.]*\d)+")
_FLAGS = frozenset({"0", "1", "0.0", "1.0", "0,0", "1,0", *TRUTH_VALUES})


def keeping_phrases(grid: Grid) -> Grid:
    """The grid, read again as one column if its spaces lie inside labels, as in "sea lion"."""
    if grid.sheet.separator != WHITESPACE:
        return grid
    rows = grid.sample[min(1, len(grid.sample) - 1) :]
    firsts = rows[:, 0].tolist()
    if rows.shape[1] > 1:
        if rows.shape[1] > 2 and is_data(rows[-1]):
            return grid
        has_ids = len(set(firsts)) == len(firsts) and rows.all()
        if all(map(is_value, firsts)) or (has_ids and not any(map(str.isalpha, firsts))):
            return grid
        if has_ids and all(map(is_value, rows[:, 1:].flat)):
            return grid
    return Grid(grid.sheet.split_at("\t"))


def holds_labels(grid: Grid) -> bool:
    """Whether the table is one column, or ids and text, and so cannot be a matrix."""
    last = grid.sample[-1, -1]
    if grid.sample.shape[1] == 1:
        # Numbers that an unknown separator joins are a matrix, and get its message.
        return is_number(last) or not _JOINED_NUMBERS.fullmatch(last)
    if grid.sample.shape[1] > 2 or len(grid.sample) == 1:
        return False
    return is_text(grid.sample[1:, 1])


def read_labels(grid: Grid, key: str | None, header: bool | None, index: bool | None) -> Loaded:
    width = grid.sample.shape[1]
    if key is None and not _is_one_column(grid.sample, index):
        if not is_data(grid.sample[-1]) or any(map(_PLAIN_LABEL_NAME.fullmatch, grid.sample[0])):
            raise InputError(
                f"{grid.sheet.path} has {width} columns ({some(grid.sample[0], limit=20)}). "
                f"Pick the labels by their header, as in {grid.sheet.path}:NAME; if a label "
                "was split, state ",
                option("separator"),
                ".",
            )
        return read_matrix(grid, header, index)
    cells, lines = map(np.concatenate, zip(*grid.blocks(), strict=True))
    column = width - 1
    if width == 1 and header is not False:
        top = _title_rows(cells[:, 0].tolist())
        cells, lines = cells[top:], lines[top:]
    if key is not None:
        header, column = True, Table(grid.sheet, tuple(cells[0]), cells, lines).position(key)
    elif header is None:
        header = _has_header(cells, grid.sheet.place(lines[0], grid.column_name(column)))
    body = Rows(cells[int(header) :], lines[int(header) :])
    if not len(body.lines):
        raise InputError(f"{grid.sheet.path} has a header but no rows. Save it again.")
    if index is None:
        is_distinct = len(set(body.cells[:, 0])) == len(body.lines)
        index = key is None or cells[0, 0] == "" or (names_ids(cells[0, 0]) and is_distinct)
    row_ids = grid.filled(body, 0) if index and column > 0 else None
    spellings = grid.filled(body, column)
    numbers = _numbers(grid, Rows(spellings[:, None], body.lines), column)
    is_ambiguous = numbers is None or _merges_labels(spellings, numbers)
    return LoadedColumn(spellings if is_ambiguous else numbers, row_ids, None, spellings, numbers)


def _is_one_column(sample: np.ndarray, index: bool | None) -> bool:
    """Whether there is one label a row, alone or after an id."""
    if sample.shape[1] != 2:
        return sample.shape[1] == 1
    if index is not None:
        return index
    firsts = sample[1:, 0].tolist()
    if _PLAIN_LABEL_NAME.fullmatch(sample[0, 0]):
        return False
    if sample[0, 0] == "" or names_ids(sample[0, 0]):
        return len(set(firsts)) == len(firsts)
    return len(set(firsts)) == len(firsts) and not {c.lower() for c in firsts} <= _FLAGS


def _title_rows(column: list[str]) -> int:
    """How many rows stand above the header of a lone column of numbers."""
    start = column[:_MAX_TITLE_ROWS]
    words = next((row for row, cell in enumerate(start) if is_value(cell)), 0)
    is_heading = len(set(start[:words])) == words and all(map(is_value, column[words:]))
    return max(words - 1, 0) if is_heading else 0


def _has_header(cells: np.ndarray, place: str) -> bool:
    first, rest = cells[0, -1], Counter(cells[1:, -1].tolist())
    if cells.shape[1] == 2 and (cells[0, 0] == "" or names_ids(cells[0, 0])):
        return True
    if first in rest:
        return False
    if _LABEL_NAME.fullmatch(first):
        return True
    numeric = [is_value(label) for label in rest if label]
    if is_value(first):
        # pandas heads a nameless column with 0.
        return first == "0" and bool(numeric) and not any(numeric)
    if numeric and all(numeric):
        return True
    if cells.shape[1] == 2 and not is_number(cells[0, 0]) and all(map(is_number, cells[1:, 0])):
        return len(cells) > 1
    if len(rest) > 1 and min(rest.values()) > 1:
        raise InputError(
            f"{place} holds {first!r}, the only label that occurs once. Pass ",
            option("header", True),
            " if it is the column's name, or ",
            option("header", False),
            " if it is a label.",
        )
    return False


def _numbers(grid: Grid, cells: Rows, column: int) -> np.ndarray | None:
    """None unless all are numbers."""
    distinct = set(cells.cells[:, 0].tolist())
    # As numbers, "007" would be 7, and long codes would be rounded into each other.
    if any(re.match(r"0\d|\d{19}", label) for label in distinct):
        return None
    # Among numbers, "n/a" is a missing label, which is refused below.
    if not (all(map(is_value, distinct)) and any(map(is_number, distinct))):
        return None
    return grid.sheet.numbers(cells, lambda _: grid.column_name(column), integers=True)[:, 0]


def _merges_labels(spellings: np.ndarray, numbers: np.ndarray) -> bool:
    """Whether two spellings such as 1.1 and 1.10 are one number. 1 and 1.0 are one label."""
    with np.errstate(invalid="ignore"):
        has_fraction = (numbers % 1 != 0) | (np.abs(numbers) > 2**53)
    return len(set(spellings[has_fraction].tolist())) > len(np.unique(numbers[has_fraction]))
