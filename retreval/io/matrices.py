"""Matrices and labels in tables, and whether the first row and column hold their ids."""

from __future__ import annotations

import re
from collections import Counter
from dataclasses import replace
from functools import partial

import numpy as np

from ..errors import InputError, first_true
from ..inputs.ids import Loaded, LoadedColumn
from ..inputs.long_tables import as_objects
from .files import option_for
from .grid import LABEL_NAME, Grid, is_data, is_text, is_value, names_ids, resembles_ids
from .tables import Table, parse_numbers, position_among, some_cells, table_of_grid
from .text import WHITESPACE, Rows, is_number

_TOTAL = re.compile(r"((grand )?totals?|sum|all|mean|average):?", re.IGNORECASE)
_ID_LIST_NAME = re.compile(r"(q|query|doc|item|user|corpus)?[ _-]?ids?|docno", re.IGNORECASE)
_JOINED_NUMBERS = re.compile(r"[-\d.]*\d([^\w.-]+[-\d.]*\d)+")
_WHOLE_VALUE = re.compile(r"[-+]?\d+([.,]0*)?")
_FLAGS = frozenset({"0", "1", "0.0", "1.0", "0,0", "1,0", "true", "false"})
_MAX_TITLE_ROWS = 5


def read_matrix(grid: Grid) -> Loaded:
    """Return the numbers in a sheet, with the ids of its rows and columns if it has any."""
    path = grid.sheet.path
    if len(grid.sample) == 1 and (grid.sheet.reading.header or not is_data(grid.sample[0])):
        raise _no_numbers(path)
    has_header, has_index = _find_ids(grid)
    first = int(has_index)
    columns = np.arange(first, grid.right - grid.left)
    column_ids = grid.sample[0, first:].copy() if has_header else None
    if column_ids is not None and (column := first_true(column_ids == "")) is not None:
        raise InputError(f"{grid.place(grid.lines[0], first + column)} is empty. Give it an id.")

    def place(rows: Rows, cell: int) -> str:
        row, column = divmod(cell, len(columns))
        return grid.place(rows.lines[row], first + column)

    row_ids, blocks = [], []
    for piece in grid.sheet.pieces(grid.lines[0]):
        grid.check_size(piece)
        rows = grid.checked_rows(piece, has_header)
        if has_index:
            row_ids.append(as_objects(rows.take(grid.left)))
            if (row := first_true(row_ids[-1] == "")) is not None:
                raise InputError(f"{grid.place(rows.lines[row], 0)} is empty. Give the row an id.")
        cells = rows.take(grid.left + columns)
        numbers = parse_numbers(
            cells, path, grid.sheet.decimal, partial(place, rows), truth=True, integers=True
        )
        blocks.append(numbers.reshape(len(rows.lines), len(columns)))
    matrix = np.concatenate(blocks)
    if not matrix.size:
        raise _no_numbers(path)
    loaded = Loaded(matrix, np.concatenate(row_ids) if has_index else None, column_ids)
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


def _find_ids(grid: Grid) -> tuple[bool, bool]:
    """Return whether the first row and the first column hold ids, as stated or inferred."""
    header, index = grid.sheet.reading.header, grid.sheet.reading.index
    cells = grid.sample[:, :1000]
    corner = cells[0, 0]
    if header is not False and (corner == "" or names_ids(corner)) and cells.shape[1] > 1:
        if header is None and index is None and corner == "":
            _check_corner(grid, cells)
        return True, index is not False
    if header is None and not is_data(cells[0]):
        header = True
    if index is None and is_text(cells[int(bool(header)) :, 0]):
        index = True
    if header is None:
        first = int(bool(index))
        header = _are_ids(grid, cells[0, first:], cells[1:, first:], (0, first), "header")
    if index is None:
        body = cells[int(header) :]
        index = _are_ids(grid, body[:, 0], body[:, 1:].T, (int(header), 0), "index")
    return header, index


def _check_corner(grid: Grid, cells: np.ndarray) -> None:
    """Refuse an empty corner beside what cannot be ids: it is more likely a missing number."""
    edges = cells[0, 1:].tolist(), cells[1:, 0].tolist()
    if not all(is_value(cell) for edge in edges for cell in edge):
        return
    if any(
        len({*edge}) < len(edge) or not all(map(_WHOLE_VALUE.fullmatch, edge)) for edge in edges
    ):
        raise InputError(
            f"{grid.place(grid.lines[0], 0)} is empty. Give it a number or, if the first row and "
            "column hold ids, pass ",
            option_for(grid.sheet.path, "header", True),
            " and ",
            option_for(grid.sheet.path, "index", True),
            ".",
        )


def _are_ids(
    grid: Grid, edge: np.ndarray, rest: np.ndarray, start: tuple[int, int], flag: str
) -> bool:
    if (answer := resembles_ids(edge, rest)) is not None:
        return answer
    place, axis = (
        grid.place(grid.lines[start[0]], start[1]),
        "row" if flag == "header" else "column",
    )
    raise InputError(
        f"{place} starts a {axis} of whole numbers ({some_cells(edge[:5].tolist())}), which may be "
        "ids or values. Pass ",
        option_for(grid.sheet.path, flag, True),
        " if they are ids, or ",
        option_for(grid.sheet.path, flag, False),
        " if they are values.",
    )


def matrix_of_table(table: Table, index: bool | None) -> Loaded:
    """Return the numbers in a typed table. A first column of text, or one such as "id", is ids."""
    if not table.names or not len(table):
        raise InputError(f"{table.path} is empty. Save it again.")
    if index is None:
        index = table.has_index or table.is_text(0) or names_ids(table.names[0])
        index = index and len(table.names) > 1
    positions = range(int(index), len(table.names))
    if len(positions) == 1:
        return column_of_table(table, positions[0], 0 if index else None)
    values = np.column_stack([table.values(position) for position in positions])
    names = np.array(table.names[int(index) :], object)
    is_numbering = names.tolist() == list(map(str, range(len(names))))
    return Loaded(values, table.text(0) if index else None, None if is_numbering else names)


def keeping_phrases(grid: Grid) -> Grid:
    """Return the grid, read again as one column if its spaces lie in labels, as in "sea lion"."""
    if grid.sheet.separator != WHITESPACE or grid.sheet.reading.separator is not None:
        return grid
    rows = grid.sample[min(1, len(grid.sample) - 1) :]
    firsts = rows[:, 0].tolist()
    if rows.shape[1] > 1:
        if grid.has_known_header or (rows.shape[1] > 2 and is_data(rows[-1])):
            return grid
        has_ids = len(set(firsts)) == len(firsts) and rows.all()
        if all(map(is_value, firsts)) or (has_ids and not any(map(str.isalpha, firsts))):
            return grid
        if has_ids and all(map(is_value, rows[:, 1:].flat)):
            return grid
    return Grid(grid.sheet.split_at("\t"))


def holds_labels(grid: Grid) -> bool:
    """Return whether the table is one column, or ids and text, and so cannot be a matrix."""
    last, width = grid.sample[-1, -1], grid.sample.shape[1]
    if width == 1:
        # Numbers that an unknown separator joins are a matrix, and get its message.
        return is_number(last) or not _JOINED_NUMBERS.fullmatch(last)
    if label_column(grid.sample[0].tolist()) is not None and len(grid.sample) > 1:
        return width == 2 or not all(map(is_value, grid.sample[1:, 1:].flat))
    return width == 2 and len(grid.sample) > 1 and is_text(grid.sample[1:, 1])


def label_column(names: list[str]) -> int | None:
    """Return where the labels stand, under a header such as `label,id` or `id,label,remarks`."""
    labels = [at for at, name in enumerate(names[:100]) if LABEL_NAME.fullmatch(name)]
    is_plain = len(labels) == 1 and re.fullmatch("(?i)labels?|class", names[labels[0]])
    has_ids = any(names_ids(name) or not name for name in names[:100])
    return labels[0] if is_plain and has_ids and len(names) <= 5 else None


def read_labels(grid: Grid, key: str | None) -> Loaded:
    """Return the labels in a sheet: the column `key`, the only one beside ids, or multi-hot."""
    path, reading = grid.sheet.path, grid.sheet.reading
    first, width = grid.sample[0].tolist(), grid.sample.shape[1]
    named = label_column(first) if key is None else position_among(first, key, path)
    if named is None and not _is_one_column(grid.sample, reading.index):
        if not is_data(grid.sample[-1]) or any(map(LABEL_NAME.fullmatch, first)):
            raise InputError(
                f"{path} has {width} columns ({some_cells(first)}). Pick the labels by their "
                f"header, as in {path}:NAME; if a label was split, state ",
                option_for(path, "separator"),
                ".",
            )
        return read_matrix(grid)
    table = table_of_grid(grid, ("",) * width, has_header=False)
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
    if index is not None or table.has_index:
        return 0 if index is not False and labels > 0 else None
    for at, name in enumerate(table.names):
        is_named = (name == "" or names_ids(name)) if at == 0 else name.lower() == "id"
        if is_named and at != labels and len(table.strings(at).unique()) == len(table):
            return at
    return None


def column_of_table(table: Table, column: int, ids: int | None) -> Loaded:
    """Return one column, as numbers if all of its cells are and none would lose its spelling."""
    row_ids = None if ids is None else table.text(ids)
    if not table.is_text(column):
        return Loaded(table.values(column), row_ids)
    spellings = table.text(column)
    distinct, numbers = set(spellings.tolist()), None
    # As numbers, "007" would be 7, and long codes would be rounded into each other.
    is_code = any(re.match(r"0\d|\d{19}", label) for label in distinct)
    # Among numbers, "n/a" is a missing label, which is refused.
    if not is_code and all(map(is_value, distinct)) and any(map(is_number, distinct)):
        place = partial(table.place, name=column)
        cells = table.strings(column)
        numbers = parse_numbers(cells, table.path, table.decimal, place, integers=True).copy()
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
        raise InputError(
            f"{table.place(0, column)} holds {first[:60]!r}, the only label that occurs once. "
            "Pass ",
            option_for(table.path, "header", True),
            " if it is the column's name, or ",
            option_for(table.path, "header", False),
            " if it is a label.",
        )
    return False


def _merges_labels(spellings: np.ndarray, numbers: np.ndarray) -> bool:
    """Return whether two spellings such as 1.1 and 1.10 are one number. 1 and 1.0 are one label."""
    with np.errstate(invalid="ignore"):
        has_fraction = (numbers % 1 != 0) | (np.abs(numbers) > 2**53)
    return len(set(spellings[has_fraction].tolist())) > len(np.unique(numbers[has_fraction]))
