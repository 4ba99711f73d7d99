"""One way from a file to a table: where the table lies, its columns, and their numbers.

Text and Excel are a `Sheet` of cells, in which a `Grid` finds the table. Parquet and JSON have
named and typed columns already. Each becomes a `Table`.
"""

from __future__ import annotations

import csv
import io
import os
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..errors import InputError, Part, first_true, require, some
from ..inputs.long_tables import arrow_texts, from_arrow, to_arrow
from .decoding import read_json
from .files import (
    TEXT,
    Archive,
    Reading,
    blaming_the_file,
    check_compression,
    check_size,
    format_of,
    option_for,
    split_key,
)
from .grid import Grid, is_value
from .text import MAX_LINES, NUMBER, Sheet, is_number

TABLE_FORMATS = (TEXT, ".xlsx", ".parquet", ".json")

_TRUTH_WORDS = {"(?i)^(true|yes)$": "1", "(?i)^(false|no)$": "0"}
_GROUPED = re.compile(r"[-+−]?\d{1,3}([,.' \u00a0\u202f]\d{3})+([.,]\d*)?")
_INFERRED = Reading()
_SHEET_ROWS_AT_ONCE = 10_000


@dataclass(frozen=True, eq=False)
class Table:
    """Columns of equal length. Names match in any letter case, and with spaces for _."""

    path: str
    names: tuple[str, ...]  # as written; "" for a column without one, such as pandas' index
    columns: Sequence[pa.Array]  # stripped text, or what a typed format holds
    lines: np.ndarray  # (rows,): each row's number in the file, from 1
    decimal: str | None = "."  # None where a comma may be the mark or group thousands
    row_word: str = "row"  # what messages call one
    has_index: bool = False  # the format says that the first column holds the rows' ids

    def __len__(self) -> int:
        return len(self.lines)

    def __contains__(self, name: str) -> bool:
        return _folded(name) in map(_folded, self.names)

    def position(self, name: str | int) -> int:
        """Return where a column stands, from 0. An integer is that position already."""
        return name if isinstance(name, int) else position_among(self.names, name, self.path)

    def of_rows(self, rows: np.ndarray | slice) -> Table:
        """Return the rows that a mask or positions choose."""
        positions = np.arange(len(self))[rows]
        columns = [column.take(to_arrow(positions)) for column in self.columns]
        return replace(self, columns=columns, lines=self.lines[positions])

    def of_columns(self, positions: Sequence[int]) -> Table:
        """Return those columns."""
        names = tuple(self.names[at] for at in positions)
        return replace(self, names=names, columns=[self.columns[at] for at in positions])

    def place(self, row: int, name: str | int) -> str:
        """Return where a cell is, for a message."""
        position = self.position(name)
        column = repr(self.names[position][:60]) if self.names[position] else position + 1
        return f"{self.path}, {self.row_word} {self.lines[row]}, column {column}"

    def is_numeric(self, name: str | int) -> bool:
        """Return whether the format itself says that a column holds numbers."""
        kind = self.columns[self.position(name)].type
        return pa.types.is_integer(kind) or pa.types.is_floating(kind)

    def is_text(self, name: str | int) -> bool:
        """Return whether a column holds text, which may still spell numbers."""
        kind = self.columns[self.position(name)].type
        return pa.types.is_large_string(kind) or pa.types.is_string(kind)

    def distinct(self, name: str | int) -> pa.Array:
        """Return a column's first distinct cells as text; none for dates, lists and the like."""
        is_flag = self.columns[self.position(name)].type == pa.bool_()
        if is_flag or self.is_text(name) or self.is_numeric(name):
            return self.strings(name).unique()[:100]
        return arrow_texts([])

    def values(self, name: str | int) -> np.ndarray:
        """Return a column of numbers in its own type, or a column of vectors as a matrix."""
        column = self.columns[self.position(name)]
        is_typed = self.is_numeric(name) or column.type == pa.bool_()
        if is_typed and not column.null_count:
            return column.to_numpy(zero_copy_only=False, writable=True)
        if not hasattr(column.type, "value_field"):
            return self.numbers(name, may_be_infinite=True, truth=True)
        lengths = pc.list_value_length(column).to_numpy(zero_copy_only=False)
        if (row := first_true(lengths != lengths[0])) is not None:
            raise InputError(f"{self.place(row, name)} holds a list of another length.")
        lines = self.lines.repeat(lengths)
        cells = replace(self, names=self.names[self.position(name) :][:1], lines=lines)
        return replace(cells, columns=[column.flatten()]).values(0).reshape(len(self), lengths[0])

    def numbers_if_all(self, name: str | int) -> np.ndarray | None:
        """Return a column as float64, or None unless every cell is a number."""
        try:
            return self.numbers(name)
        except InputError:
            return None

    def strings(self, name: str | int) -> pa.Array:
        """Return a column as pyarrow text, which is empty where a cell is."""
        column = self.columns[self.position(name)]
        if pa.types.is_floating(column.type):
            # pandas makes floats of whole numbers beside a missing one.
            values = pc.cast(column, pa.float64()).to_numpy(zero_copy_only=False)
            column = pa.array(values, from_pandas=True)
            is_whole = np.isnan(values) | ((np.abs(values) < 2**63) & (np.floor(values) == values))
            column = column.cast(pa.int64(), safe=False) if is_whole.all() else column
        try:
            column = column.cast(pa.large_string())
        except pa.ArrowException as error:
            raise InputError(
                f"{self.place(0, name)} holds {str(column.type)[:60]} values, but must hold one "
                "number or text a row."
            ) from error
        return column.fill_null("") if column.null_count else column

    def cells(self, name: str | int) -> np.ndarray:
        """Return a column as `str` objects, which are empty where a cell is."""
        return np.fromiter(self.strings(name).to_pylist(), object, len(self))

    def is_empty(self, name: str | int) -> np.ndarray:
        """Return a mask of a column's empty cells."""
        return from_arrow(pc.binary_length(self.strings(name)), np.int64) == 0

    def check_filled(self, name: str | int) -> None:
        """Refuse an empty cell in a column."""
        if (row := first_true(self.is_empty(name))) is not None:
            raise InputError(f"{self.place(row, name)} is empty. Fill it in, or remove the row.")

    def text(self, name: str | int) -> np.ndarray:
        """Return a column as `str` objects, none of them empty."""
        self.check_filled(name)
        return self.cells(name)

    def numbers(
        self, name: str | int, may_be_infinite: bool = False, *, truth: bool = False
    ) -> np.ndarray:
        """Return a column as float64. With `truth`, True and yes are 1, and False and no are 0."""
        column = self.columns[self.position(name)]
        if self.is_numeric(name) and not column.null_count:
            values = from_arrow(column.cast(pa.float64(), safe=False), np.float64)
            if (row := first_true(np.isnan(values))) is not None:
                raise InputError(f"{self.place(row, name)} holds NaN. Give it a number.")
        else:
            values = parse_numbers(
                self.strings(name),
                self.path,
                self.decimal,
                lambda row: self.place(row, name),
                truth=truth,
            )
        if not may_be_infinite and (row := first_true(np.isinf(values))) is not None:
            raise InputError(f"{self.place(row, name)} is infinite. Give it a finite number.")
        return values.copy()


def position_among(names: Sequence[str], name: str, path: str) -> int:
    """Return where a column stands, from 0, by its name or else by its number from 1."""
    matches = [at for at, held in enumerate(names) if _folded(held) == _folded(name)]
    matches = [at for at in matches if names[at] == name] or matches
    if len(matches) > 1:
        raise InputError(f"{path} has two columns named {name!r}. Rename one.")
    if matches:
        return matches[0]
    if name.isdecimal() and 1 <= int(name) <= len(names):
        return int(name) - 1
    raise InputError(
        f"{path} has no column {name!r}; its header holds {some_cells(names)}. Check the name, "
        "the file and ",
        option_for(path, "separator"),
        ".",
    )


def some_cells(cells: Sequence[str]) -> str:
    """Return the start of a row, quoted, for a message."""
    return some((cell[:40] for cell in cells), limit=20)


def _folded(name: str) -> str:
    return " ".join(name.replace("_", " ").split()).casefold()


def parse_numbers(
    cells: pa.Array,
    path: str,
    decimal: str | None,
    place: Callable[[int], str],
    *,
    truth: bool = False,
    integers: bool = False,
) -> np.ndarray:
    """Return text as float64, exactly; with `integers`, as int64 if all are written as such."""
    plain = cells
    if decimal == ",":
        # Beside decimal commas, a point groups thousands.
        plain = pc.replace_substring(pc.replace_substring(cells, ".", "?"), ",", ".")
    if (values := _cast(plain, np.float64)) is None:
        plain = pc.replace_substring_regex(pc.replace_substring(plain, "−", "-"), r"^\+", "")
        for words, digit in _TRUTH_WORDS.items() if truth else ():
            plain = pc.replace_substring_regex(plain, words, digit)
        values = _cast(plain, np.float64)
    if values is None or np.isnan(values).any():
        is_valid = pc.and_not(
            pc.match_substring_regex(plain, f"^(?:{NUMBER})$"),
            pc.match_substring_regex(plain, "(?i),|nan"),
        )
        at = int(is_valid.to_numpy(zero_copy_only=False).argmin())
        raise InputError(f"{place(at)} ", *_fault_of_number(cells[at].as_py(), path, decimal))
    whole = _cast(plain, np.int64) if integers and (np.floor(values) == values).all() else None
    return values if whole is None else whole


def _cast(cells: pa.Array, dtype: type) -> np.ndarray | None:
    try:
        return from_arrow(cells.cast(pa.from_numpy_dtype(dtype)), dtype)
    except pa.ArrowInvalid:
        return None


def _fault_of_number(cell: str, path: str, decimal: str | None) -> tuple[Part, ...]:
    if not cell:
        return ("is empty. Give it a number.",)
    if decimal is None and is_number(cell) and "," in cell:
        return (
            f"holds {cell!r}, whose comma may be a decimal mark or group thousands. Pass ",
            option_for(path, "decimal", ","),
            " or save the numbers without grouping.",
        )
    if is_number(cell) and "nan" not in cell.lower():
        return (
            f"holds {cell[:60]!r}, but the file's decimal mark is {decimal!r}. Use one mark "
            "throughout, without grouping thousands, or state ",
            option_for(path, "decimal"),
            ".",
        )
    if _GROUPED.fullmatch(cell):
        return (f"holds {cell[:60]!r}. Save the numbers without grouping thousands.",)
    return (
        f"holds {cell[:60]!r}, which is not a number. Write a plain one, without units; if the "
        "table was split wrongly, state ",
        option_for(path, "separator"),
        ".",
    )


def read_table(
    path: str | os.PathLike[str],
    reading: Reading = _INFERRED,
    *,
    required: Sequence[str] = (),
    keep_empty_rows: bool = False,
) -> Table:
    """Return the table in a file of any tabular format, with the `required` columns and a row.

    Without a header, the columns are named "1", "2" and so on. A line of separators alone is
    dropped, unless `keep_empty_rows`. A blank line is never a row.
    """
    file, key = split_key(path)
    file_format = format_of(file)
    if file_format not in TABLE_FORMATS:
        raise InputError(f"{file} must be a table: text, .xlsx, .parquet, .jsonl or .json.")
    if file_format == ".parquet":
        table = table_of_arrow(file, read_parquet(file))
    elif file_format == ".json":
        table = table_of_records(file, read_json(file, key, reading)[0])
    else:
        sheet = read_workbook(file, key, reading)[0] if file_format == ".xlsx" else None
        grid = Grid(sheet or Sheet(file, reading), count_among(required))
        table = _table_under_header(grid, required, keep_empty_rows)
    for name in required:
        table.position(name)
    if not len(table):
        raise InputError(f"{file} has a header but no rows. Save it again.")
    return table


def count_among(required: Sequence[str]) -> Callable[[list[str]], int]:
    """Return a function that counts the `required` names in a row."""
    wanted = {_folded(name) for name in required if not name.isdecimal()}
    return lambda row: len(wanted.intersection(map(_folded, row)))


def _table_under_header(grid: Grid, required: Sequence[str], keep_empty_rows: bool) -> Table:
    first, header = grid.sample[0].tolist(), grid.sheet.reading.header
    if header is False:
        names = tuple(str(number) for number in range(1, len(first) + 1))
        return table_of_grid(grid, names, has_header=False, keep_empty_rows=keep_empty_rows)
    if header is None and not grid.has_known_header and all(map(is_value, filter(None, first))):
        raise InputError(
            f"{grid.sheet.path} starts with a row of numbers ({some(first)}), not of names. Pass ",
            option_for(grid.sheet.path, "header", False),
            " to name the columns 1, 2 and so on, or ",
            option_for(grid.sheet.path, "header", True),
            " if those are their names.",
        )
    for name in required:  # a wrong separator is then told as such, not as a faulty row
        position_among(first, name, grid.sheet.path)
    return table_of_grid(grid, tuple(first), has_header=True, keep_empty_rows=keep_empty_rows)


def table_of_grid(
    grid: Grid, names: tuple[str, ...], has_header: bool, keep_empty_rows: bool = False
) -> Table:
    """Return all of a grid's rows, with its columns under `names`."""
    blocks, lines = [[arrow_texts([])] * len(names)], [np.empty(0, np.int64)]
    in_sheet = range(grid.left, grid.right)
    for piece in grid.sheet.pieces(grid.lines[0]):
        grid.check_size(piece)
        top = int(has_header and piece.first_line == grid.lines[0])
        columns = grid.sheet.split_regular(piece, grid.right, in_sheet) if not grid.left else []
        if columns:
            blocks.append([column[top:] for column in columns])
            lines.append(piece.first_line + np.arange(top, piece.line_count))
        else:
            rows = grid.checked_rows(piece, has_header, keep_empty_rows)
            blocks.append([rows.take(column) for column in in_sheet])
            lines.append(rows.lines)
    columns = list(map(pa.concat_arrays, zip(*blocks, strict=True)))
    return Table(grid.sheet.path, names, columns, np.concatenate(lines), grid.sheet.decimal)


def table_of_arrow(path: str, table: pa.Table) -> Table:
    """Return a pyarrow table's columns. An index that pandas stored comes first."""
    stored = (table.schema.pandas_metadata or {}).get("index_columns", [])
    index = [name for name in stored if name in table.column_names][:1]
    table = table.select(index + [name for name in table.column_names if name not in index])
    names = tuple("" if name == "__index_level_0__" else name for name in table.column_names)
    columns = []
    for column in table.columns:
        kind = column.type.value_type if pa.types.is_dictionary(column.type) else column.type
        columns.append(column.cast(pa.large_string() if kind == pa.string() else kind))
    whole = [pa.concat_arrays([pa.array([], column.type), *column.chunks]) for column in columns]
    return Table(path, names, whole, np.arange(1, len(table) + 1), has_index=bool(index))


def parquet_names(path: str) -> list[str]:
    """Return the names of a Parquet file's columns."""
    import pyarrow.parquet

    with blaming_the_file(path):
        return pyarrow.parquet.read_schema(path).names


def read_parquet(path: str, names: Sequence[str] | None = None) -> pa.Table:
    """Return those columns of a Parquet file and its index, once they are known to fit."""
    import pyarrow.parquet

    with blaming_the_file(path):
        metadata = pyarrow.parquet.read_metadata(path)
        rows, schema = metadata.num_rows, metadata.schema
        if rows > MAX_LINES:
            raise InputError(f"it has {rows:,} rows, over the limit of {MAX_LINES:,}. Split it.")
        leaves = [schema.column(at) for at in range(len(schema))]
        size, delta_coded = 0, set()
        for group in map(metadata.row_group, range(metadata.num_row_groups)):
            for at, leaf in enumerate(leaves):
                if names is None or leaf.path.startswith((*names, "__index_level_")):
                    chunk = group.column(at)
                    cell_size = max(8, leaf.length or 0)
                    size += max(chunk.total_uncompressed_size, cell_size * chunk.num_values)
                    if any(encoding.startswith("DELTA") for encoding in chunk.encodings):
                        delta_coded.add(leaf.path)  # which pyarrow cannot read as a dictionary
        check_size(size, "its table")
        # Text stays a dictionary until it is known what that expands to.
        texts = {leaf.path for leaf in leaves if leaf.physical_type == "BYTE_ARRAY"}
        with pyarrow.parquet.ParquetFile(path, read_dictionary=sorted(texts - delta_coded)) as file:
            table = file.read(names, use_pandas_metadata=True)
        table.validate(full=True)
        chunks = (chunk for column in table.columns for chunk in column.chunks)
        check_size(sum(map(_expanded_size, chunks)), "its text")
        return table


def _expanded_size(array: pa.Array) -> int:
    if pa.types.is_struct(array.type):
        return sum(map(_expanded_size, array.flatten()))
    if pa.types.is_nested(array.type):
        return _expanded_size(array.values)
    if not pa.types.is_dictionary(array.type) or pa.types.is_primitive(array.type.value_type):
        return 0
    return pc.sum(pc.binary_length(array.dictionary).take(array.indices)).as_py() or 0


def table_of_records(path: str, records: Any) -> Table:
    """Return the table of a list of JSON objects, one a row."""
    if not isinstance(records, list) or not all(isinstance(row, dict) for row in records):
        raise InputError(f"{path} must hold a list of JSON objects, or one object a line.")
    names = tuple(dict.fromkeys(name for record in records for name in record))
    with blaming_the_file(path):
        check_size(64 * len(names) * len(records), "its table")
    columns = [_column_of_json([record.get(name) for record in records]) for name in names]
    return Table(path, names, columns, np.arange(1, len(records) + 1))


def _column_of_json(values: list[Any]) -> pa.Array:
    try:
        return pa.array(values)
    except (pa.ArrowException, OverflowError, UnicodeError):  # numbers beside text, or too long
        return arrow_texts(["" if value is None else str(value) for value in values])


def read_workbook(path: str, key: str | None, reading: Reading) -> tuple[Sheet, str | None]:
    """Return the sheet of an Excel file that `key` starts with, or its only one, and the rest."""
    openpyxl = require("openpyxl", "excel", "Reading .xlsx")
    with blaming_the_file(path), open(path, "rb") as file:
        size = sum(member.file_size for member in Archive(path).members.values())
        check_size(size, "it")
        check_compression("it", size, os.path.getsize(path), reading)
        book = openpyxl.load_workbook(file, read_only=True, data_only=True, keep_links=False)
        sheets = {sheet.title: sheet for sheet in book.worksheets}
        title, _, rest = (key or "").partition("/")
        if title in sheets:
            key = rest or None
        else:
            filled = [name for name, sheet in sheets.items() if next(iter(sheet.values), None)]
            if len(filled) > 1:
                raise InputError(
                    f"it has several sheets: {some_cells(filled)}. Pick one, as in "
                    f"{path}:{filled[0]}, or a column of it, as in {path}:{filled[0]}/NAME."
                )
            title = (filled or list(sheets))[0]
        # Some programs declare a wrong size, to which the rows would be cut or padded.
        sheets[title].reset_dimensions()
        texts = list(_as_csv(sheets[title].values))
    return Sheet(path, replace(reading, separator=","), lambda: texts), key


def _as_csv(rows: Iterator[tuple[Any, ...]]) -> Iterator[str]:
    """Yield a sheet as pieces of text, so that its titles and header are found as in any other."""
    text, length = io.StringIO(), 0
    writer = csv.writer(text, lineterminator="\n")
    for number, row in enumerate(rows, 1):
        writer.writerow(" ".join(cell.splitlines()) if type(cell) is str else cell for cell in row)
        length += len(row)
        check_size(64 * (length + number), "its sheet")
        if number % _SHEET_ROWS_AT_ONCE == 0:
            yield text.getvalue()
            text.seek(0)
            text.truncate()
    yield text.getvalue() + "\n"
