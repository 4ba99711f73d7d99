"""Parquet tables, through pyarrow: one row a pair, a matrix, or one named column."""

from __future__ import annotations

from typing import Any

from ..errors import InputError, require, some
from ..inputs.ids import Loaded, split_ids
from ..inputs.long_tables import known_columns, names_pairs
from .buffers import check_size

MAX_ROWS = 100_000_000


def read(path: str, key: str | None) -> Any:
    """A data frame if it has one row a pair, and otherwise a `Loaded`."""
    with require("pyarrow.parquet", "parquet", "Reading Parquet").ParquetFile(path) as file:
        names, rows = file.schema_arrow.names, file.metadata.num_rows
        if key is not None and key not in names:
            raise InputError(f"it has no column {key!r}. Its columns are {some(names, limit=30)}.")
        is_long = key is None and names_pairs(names)
        wanted = [key] if key is not None else names
        if is_long and any((known := known_columns(names))[2:]):
            wanted = [name for name in known if name is not None]
        if rows > MAX_ROWS:
            raise InputError(
                f"it has {rows:,} rows, over the limit of {MAX_ROWS:,}. Split it by query."
            )
        check_size(8 * rows * len(wanted), "its table")
        groups = map(file.metadata.row_group, range(file.num_row_groups))
        chunks = (group.column(at) for group in groups for at in range(group.num_columns))
        check_size(
            sum(of.total_uncompressed_size for of in chunks if of.path_in_schema in wanted),
            "its table",
        )
        table = file.read(wanted, use_pandas_metadata=not is_long).to_pandas(
            ignore_metadata=is_long
        )
    if is_long:
        return table
    values, (row_ids, column_ids) = split_ids(
        path, table.iloc[:, 0] if table.shape[1] == 1 else table
    )
    return Loaded(values, row_ids.names, column_ids.names)
