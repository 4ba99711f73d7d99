"""Tables in Parquet, JSON and Excel, and `read_table`, which reads one in any format.

Parquet and JSON have named and typed columns already. An Excel sheet is read as text is.
"""

from __future__ import annotations

import csv
import io
import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..errors import InputError, first_true, require
from ..inputs.long_tables import arrow_texts, from_arrow
from .containers import read_json
from .files import (
    TEXT,
    Archive,
    Reading,
    blaming_the_file,
    check_compression,
    check_size,
    format_of,
    split_key,
)
from .tables import Table, count_among, some_cells, table_under_header
from .text import MAX_LINES, Sheet

_INFERRED = Reading()
_SHEET_ROWS_AT_ONCE = 10_000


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
    if file_format == ".parquet":
        table: Table = read_parquet(file)
    elif file_format == ".json":
        table = table_of_records(file, read_json(file, key, reading)[0])
    elif file_format in (TEXT, ".xlsx"):
        texts = None
        if file_format == ".xlsx":
            texts, reading = read_workbook(file, key, reading)[0], replace(reading, separator=",")
        sheet = Sheet(file, reading, count_among(required), texts)
        table = table_under_header(sheet, required, keep_empty_rows)
    else:
        raise InputError(f"{file} must be a table: text, .xlsx, .parquet, .jsonl or .json.")
    for name in required:
        table.position(name)
    if not len(table):
        raise InputError(f"{file} has a header but no rows. Save it again.")
    return table


@dataclass(frozen=True, eq=False)
class TypedTable(Table):
    """A table whose columns have the types that its format gave them."""

    has_index: bool = False  # the format says that the first column holds the rows' ids

    def is_text(self, name: str | int) -> bool:
        """Return whether a column holds text, which may still spell numbers."""
        kind = self.columns[self.position(name)].type
        return pa.types.is_large_string(kind) or pa.types.is_string(kind)

    def distinct(self, name: str | int) -> np.ndarray:
        """Return a column's first distinct cells as text; none for dates, lists and the like."""
        is_flag = self.columns[self.position(name)].type == pa.bool_()
        if is_flag or self.is_text(name) or self.is_numeric(name):
            return super().distinct(name)
        return np.empty(0, object)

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
        columns = {self.position(name): column.flatten()}
        cells = replace(self, columns=columns, lines=self.lines.repeat(lengths))
        return cells.values(name).reshape(len(self), lengths[0])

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

    def _floats(self, at: int, truth: bool) -> np.ndarray:
        if not self.is_numeric(at) or self.columns[at].null_count:
            return super()._floats(at, truth)
        values = from_arrow(self.columns[at].cast(pa.float64(), safe=False), np.float64)
        if (row := first_true(np.isnan(values))) is not None:
            raise InputError(f"{self.place(row, at)} holds NaN. Give it a number.")
        return values


def _table_of_arrow(path: str, table: pa.Table) -> TypedTable:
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
    lines = np.arange(1, len(table) + 1)
    return TypedTable(path, names, dict(enumerate(whole)), lines, has_index=bool(index))


def parquet_names(path: str) -> list[str]:
    """Return the names of a Parquet file's columns."""
    import pyarrow.parquet

    with blaming_the_file(path):
        return pyarrow.parquet.read_schema(path).names


def read_parquet(path: str, names: Sequence[str] | None = None) -> TypedTable:
    """Return those columns of a Parquet file, or all of them, after any index."""
    return _table_of_arrow(path, _read_columns(path, names))


def read_parquet_at(path: str, names: Sequence[str], positions: Sequence[int]) -> TypedTable:
    """Return a Parquet file's table under all of its `names`, with only those columns read."""
    chosen = [names[at] for at in positions]
    without_index = _read_columns(path, chosen).select(chosen).replace_schema_metadata()
    table = _table_of_arrow(path, without_index)
    columns = dict(zip(positions, table.columns.values(), strict=True))
    return replace(table, names=tuple(names), columns=columns)


def _read_columns(path: str, names: Sequence[str] | None) -> pa.Table:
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


def table_of_records(path: str, records: Any) -> TypedTable:
    """Return the table of a list of JSON objects, one a row."""
    if not isinstance(records, list) or not all(isinstance(row, dict) for row in records):
        raise InputError(f"{path} must hold a list of JSON objects, or one object a line.")
    names = tuple(dict.fromkeys(name for record in records for name in record))
    with blaming_the_file(path):
        check_size(64 * len(names) * len(records), "its table")
    columns = [_column_of_json([record.get(name) for record in records]) for name in names]
    return TypedTable(path, names, dict(enumerate(columns)), np.arange(1, len(records) + 1))


def _column_of_json(values: list[Any]) -> pa.Array:
    try:
        return pa.array(values)
    except (pa.ArrowException, OverflowError, UnicodeError):  # numbers beside text, or too long
        return arrow_texts(["" if value is None else str(value) for value in values])


def read_workbook(path: str, key: str | None, reading: Reading) -> tuple[list[str], str | None]:
    """Return as CSV the sheet that `key` starts with, or the only one, and the rest of `key`."""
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
        return list(_as_csv(sheets[title].values)), key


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
