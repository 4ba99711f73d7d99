"""Matrices and labels in tables, and whether the first row and column hold their ids."""

from __future__ import annotations

import re
from collections import Counter
from dataclasses import replace
from functools import partial

import numpy as np

from ..errors import InputError, first_true
from ..inputs.ids import Loaded, LoadedColumn
from ..inputs.long_tables import arrow_texts
from .files import option_for
from .tables import Table, either_way, parse_numbers, position_among, some_cells, table_of_sheet
from .text import (
    WHITESPACE,
    Row,
    Sheet,
    is_data,
    is_number,
    is_text,
    is_value,
    names_ids,
    resembles_ids,
)

LABEL_NAME = re.compile(
    r"(?i)(labels?|class(es)?|category|target|identity|cam(era)?s?|pids?|camids?)([ _-]ids?)?"
)

_TOTAL = re.compile(r"((grand )?totals?|sum|all|mean|average):?", re.IGNORECASE)
_ID_LIST_NAME = re.compile(r"(q|query|doc|item|user|corpus)?[ _-]?ids?|docno", re.IGNORECASE)
_JOINED_NUMBERS = re.compile(r"[-\d.]*\d([^\w.-]+[-\d.]*\d)+")
_WHOLE_VALUE = re.compile(r"[-+]?\d+([.,]0*)?")
_FLAGS = frozenset({"0", "1", "0.0", "1.0", "0,0", "1,0", "true", "false"})
_MAX_TITLE_ROWS = 5


def read_matrix(sheet: Sheet) -> Loaded:
    """Return the numbers in a sheet, with the ids of its rows and columns if it has any."""
    path = sheet.path
    if len(sheet.sample) == 1 and (sheet.reading.header or not is_data(sheet.sample[0])):
        raise _no_numbers(path)
    has_header, has_index = _find_ids(sheet)
    first = int(has_index)
    width = sheet.sample.shape[1] - first
    column_ids = sheet.sample[0, first:].copy() if has_header else None
    if column_ids is not None and (column := first_true(column_ids == "")) is not None:
        place = sheet.place(sheet.head[0].line, first + column)
        raise InputError(f"{place} is empty. Give it an id.")

    def place_of(rows: list[Row], cell: int) -> str:
        return sheet.place(rows[cell // width].line, first + cell % width)

    row_ids, blocks = [], []
    for piece in sheet.pieces(has_header, width):
        rows, cells = sheet.rows(piece), []
        for row in rows:
            fitted = sheet.fitted(row)
            if has_index and not fitted[0]:
                raise InputError(f"{sheet.place(row.line, 0)} is empty. Give the row an id.")
            row_ids += fitted[:first]
            cells += fitted[first:]
        texts, place_in_piece = arrow_texts(cells), partial(place_of, rows)
        numbers = parse_numbers(texts, sheet, place_in_piece, truth=True, integers=True)
        blocks.append(numbers.reshape(len(rows), width))
    matrix = np.concatenate(blocks)
    if not matrix.size:
        raise _no_numbers(path)
    loaded = Loaded(matrix, np.array(row_ids, object) if has_index else None, column_ids)
    _refuse_totals(path, "row", matrix, loaded.row_ids)
    _refuse_totals(path, "column", matrix.T, column_ids)
    return loaded


def _no_numbers(path: str) -> InputError:
    return InputError(
        f"{path} has names or ids, but no numbers. Check the file, ",
        option_for(path, "separator"),
        " and ",
        option_for(path, "header", False),
        ".",
    )


def _refuse_totals(path: str, axis: str, matrix: np.ndarray, ids: np.ndarray | None) -> None:
    """Refuse a spreadsheet's totals, which would be scored as one more query or item."""
    if ids is None or len(ids) < 3 or not _TOTAL.fullmatch(ids[-1]):
        return
    with np.errstate(all="ignore"):
        sums = matrix[:-1].sum(axis=0)
    if any(np.allclose(matrix[-1], total, 0.01, 0.01) for total in (sums, sums / (len(ids) - 1))):
        raise InputError(
            f"The last {axis} of {path}, {ids[-1]!r}, sums up the others. Remove it, or rename it "
            "if it is data."
        )


def _find_ids(sheet: Sheet) -> tuple[bool, bool]:
    """Return whether the first row and the first column hold ids, as stated or inferred."""
    header, index = sheet.reading.header, sheet.reading.index
    cells = sheet.sample[:, :1000]
    corner = cells[0, 0]
    if header is not False and (corner == "" or names_ids(corner)) and cells.shape[1] > 1:
        if header is None and index is None and corner == "":
            _check_corner(sheet, cells)
        return True, index is not False
    if header is None and not is_data(cells[0]):
        header = True
    if index is None and is_text(cells[int(bool(header)) :, 0]):
        index = True
    if header is None:
        first = int(bool(index))
        place = sheet.place(sheet.head[0].line, first) + " starts a row"
        header = _are_ids(sheet.path, place, "header", cells[:, first:])
    if index is None:
        place = sheet.place(sheet.head[header].line, 0) + " starts a column"
        index = _are_ids(sheet.path, place, "index", cells[int(header) :].T)
    return header, index


def _are_ids(path: str, place: str, flag: str, cells: np.ndarray) -> bool:
    """Return whether the first row of `cells` holds ids. Refuse it if it could be either."""
    if (answer := resembles_ids(cells[0], cells[1:])) is None:
        first = some_cells(cells[0, :5].tolist())
        fault = f"{place} of whole numbers ({first}), which may be ids or values"
        raise either_way(path, fault, flag, "they are ids", "they are values")
    return answer


def _check_corner(sheet: Sheet, cells: np.ndarray) -> None:
    """Refuse an empty corner beside what cannot be ids: it is more likely a missing number."""
    edges = cells[0, 1:].tolist(), cells[1:, 0].tolist()
    if not all(is_value(cell) for edge in edges for cell in edge):
        return
    if any(
        len({*edge}) < len(edge) or not all(map(_WHOLE_VALUE.fullmatch, edge)) for edge in edges
    ):
        raise InputError(
            f"{sheet.place(sheet.head[0].line, 0)} is empty. Give it a number or, if the first row "
            "and column hold ids, pass ",
            option_for(sheet.path, "header", True),
            " and ",
            option_for(sheet.path, "index", True),
            ".",
        )


def has_phrases(sheet: Sheet) -> bool:
    """Return whether the spaces that split a sheet lie inside its labels, as in "sea lion"."""
    if sheet.separator != WHITESPACE or sheet.reading.separator is not None:
        return False
    rows = sheet.sample[min(1, len(sheet.sample) - 1) :]
    if rows.shape[1] == 1:
        return True
    if sheet.has_known_header or (rows.shape[1] > 2 and is_data(rows[-1])):
        return False
    firsts = rows[:, 0].tolist()
    has_ids = len(set(firsts)) == len(firsts) and rows.all()
    is_record = not any(map(str.isalpha, firsts)) or all(map(is_value, rows[:, 1:].flat))
    return not (all(map(is_value, firsts)) or (has_ids and is_record))


def holds_labels(sheet: Sheet) -> bool:
    """Return whether the table is one column, or ids and text, and so cannot be a matrix."""
    last, width = sheet.sample[-1, -1], sheet.sample.shape[1]
    if width == 1:
        # Numbers that an unknown separator joins are a matrix, and get its message.
        return is_number(last) or not _JOINED_NUMBERS.fullmatch(last)
    if label_column(sheet.sample[0].tolist()) is not None and len(sheet.sample) > 1:
        return width == 2 or not all(map(is_value, sheet.sample[1:, 1:].flat))
    return width == 2 and len(sheet.sample) > 1 and is_text(sheet.sample[1:, 1])


def label_column(names: list[str]) -> int | None:
    """Return where the labels stand, under a header such as `label,id` or `id,label,remarks`."""
    labels = [at for at, name in enumerate(names[:100]) if LABEL_NAME.fullmatch(name)]
    is_plain = len(labels) == 1 and re.fullmatch("(?i)labels?|class", names[labels[0]])
    has_ids = any(names_ids(name) or not name for name in names[:100])
    return labels[0] if is_plain and has_ids and len(names) <= 5 else None


def read_labels(sheet: Sheet, key: str | None) -> Loaded:
    """Return the labels in a sheet: the column `key`, the only one beside ids, or multi-hot."""
    path, reading = sheet.path, sheet.reading
    first, width = sheet.sample[0].tolist(), sheet.sample.shape[1]
    named = label_column(first) if key is None else position_among(first, key, path)
    if named is None and not _is_one_column(sheet.sample, reading.index):
        if not is_data(sheet.sample[-1]) or any(map(LABEL_NAME.fullmatch, first)):
            raise InputError(
                f"{path} has {width} columns ({some_cells(first)}). Pick the labels by their "
                f"header, as in {path}:NAME; if a label was split, state ",
                option_for(path, "separator"),
                ".",
            )
        return read_matrix(sheet)
    table = table_of_sheet(sheet, ("",) * width, has_header=False)
    column = width - 1 if named is None else named
    top, has_header = 0, reading.header
    if width == 1 and has_header is not False:
        top = _title_rows(table.cells(0).tolist())
    if has_header is None:
        is_named = named is not None and not (key and key.isdecimal() and key not in first)
        has_header = is_named or _has_header(table.of_rows(np.s_[top:]), column)
    table = table.of_rows(np.s_[top + has_header :])
    if not len(table):
        raise InputError(f"{path} has a header but no rows. Save it again.")
    if named is not None:
        ids = id_column(replace(table, names=tuple(first)), column, reading.index)
        return column_of_table(table, column, ids)
    return column_of_table(table, column, 0 if width == 2 else None)


def id_column(table: Table, labels: int, index: bool | None) -> int | None:
    """Return where the ids of a column of labels stand: first, or else under the name "id"."""
    if index is not None:
        return 0 if index and labels > 0 else None
    for at, name in enumerate(table.names):
        is_named = (name == "" or names_ids(name)) if at == 0 else name.lower() == "id"
        if is_named and at != labels and len(table.strings(at).unique()) == len(table):
            return at
    return None


def column_of_table(table: Table, column: int, ids: int | None) -> Loaded:
    """Return a column of text, as numbers if all are and none would lose its spelling."""
    row_ids = None if ids is None else table.text(ids)
    spellings = table.text(column)
    distinct, numbers = set(spellings.tolist()), None
    # As numbers, "007" would be 7, and long codes would be rounded into each other.
    is_code = any(re.match(r"0\d|\d{19}", label) for label in distinct)
    # Among numbers, "n/a" is a missing label, which is refused.
    if not is_code and all(map(is_value, distinct)) and any(map(is_number, distinct)):
        place = partial(table.place, name=column)
        numbers = parse_numbers(table.strings(column), table, place, integers=True).copy()
    is_ambiguous = numbers is None or _merges_labels(spellings, numbers)
    return LoadedColumn(spellings if is_ambiguous else numbers, row_ids, None, spellings, numbers)


def _is_one_column(sample: np.ndarray, index: bool | None) -> bool:
    """Return whether there is one label a row, alone or after an id."""
    if sample.shape[1] != 2:
        return sample.shape[1] == 1
    if index is not None:
        return index
    firsts = sample[1:, 0].tolist()
    if LABEL_NAME.fullmatch(sample[0, 0]) or len(set(firsts)) < len(firsts):
        return False
    is_named = sample[0, 0] == "" or names_ids(sample[0, 0])
    return is_named or not {cell.lower() for cell in firsts} <= _FLAGS


def _title_rows(column: list[str]) -> int:
    """Return how many rows stand above the header of a lone column of numbers."""
    start = column[:_MAX_TITLE_ROWS]
    words = next((row for row, cell in enumerate(start) if is_value(cell)), 0)
    is_heading = len(set(start[:words])) == words and all(map(is_value, column[words:]))
    return max(words - 1, 0) if is_heading else 0


def _has_header(table: Table, column: int) -> bool:
    """Return whether the first cell in a column of labels is its name."""
    first, *others = table.cells(column).tolist()
    ids = table.cells(0).tolist() if column else []
    counts = Counter(others)
    if ids and (ids[0] == "" or names_ids(ids[0])):
        return True
    if first in counts:
        return False
    if LABEL_NAME.fullmatch(first) or _ID_LIST_NAME.fullmatch(first):
        return True
    numeric = [is_value(label) for label in counts if label]
    if is_value(first):
        # pandas heads a nameless column with 0.
        return first == "0" and bool(numeric) and not any(numeric)
    if numeric and all(numeric):
        return True
    if ids and not is_number(ids[0]) and all(map(is_number, ids[1:])):
        return bool(others)
    if len(counts) > 1 and min(counts.values()) > 1:
        fault = f"{table.place(0, column)} holds {first[:60]!r}, the only label that occurs once"
        raise either_way(table.path, fault, "header", "it is the column's name", "it is a label")
    return False


def _merges_labels(spellings: np.ndarray, numbers: np.ndarray) -> bool:
    """Return whether two spellings such as 1.1 and 1.10 are one number. 1 and 1.0 are one label."""
    with np.errstate(invalid="ignore"):
        has_fraction = (numbers % 1 != 0) | (np.abs(numbers) > 2**53)
    return len(set(spellings[has_fraction].tolist())) > len(np.unique(numbers[has_fraction]))
