"""`load`: from a path to what the file holds, known by its content."""

from __future__ import annotations

import os
from collections.abc import Mapping
from dataclasses import replace
from itertools import islice
from typing import TYPE_CHECKING, Any

import numpy as np

from ..choices import FILE_KINDS, Accept, FileKind, RepeatRule
from ..errors import InputError, Part, accepted_checks, check_choice, some
from ..inputs.ids import Loaded
from ..inputs.relevance import Relevance, qrels_of
from ..inputs.run import Run, checked_repeats, run_of_dict
from ..results.pairs import PairResult
from ..results.result import Result
from . import arrays
from .containers import choose, read_json
from .epic import read_submission
from .files import TEXT, Reading, Wanted, blaming_the_file, format_of, option_for, split_key
from .pickles import read_pickle
from .save import is_ours, read_result

if TYPE_CHECKING:
    from .formats import TypedTable
    from .runs import PairReader
    from .text import Sheet

_ARRAY_READERS = {
    ".npy": arrays.read_npy,
    ".npz": arrays.read_npz,
    ".safetensors": arrays.read_safetensors,
    ".pkl": read_pickle,
    ".zip": read_submission,
}
_KINDS = {"run": Run, "qrels": Relevance, "result": Result | PairResult, "array": Loaded}
_DESCRIPTIONS = {"run": "a run", "qrels": "qrels", "result": "a saved result", "array": "an array"}
_INFERRED = Reading()


def load(
    path: str | os.PathLike[str],
    kind: FileKind | None = None,
    *,
    columns: Mapping[str, str | int | None] | None = None,
    repeats: RepeatRule | None = None,
    header: bool | None = None,
    index: bool | None = None,
    separator: str | None = None,
    decimal: str | None = None,
    encoding: str = "utf-8-sig",
    accept: Accept = None,
) -> Any:
    """Return what a file holds: a `Loaded` array, a `Run`, a `Relevance` or a `Result`.

    Loading never runs code from the file.

    Args:
        path: The file. `FILE:KEY` picks one of several arrays, a sheet, a part of a JSON file, or
            one column of a table.
        kind: "run", "qrels" or "result", for content that could be two things.
        columns: For a table with one row a pair, the column of "query", "item", "score", "rank" or
            "grade": its name, or its number from 1. `"grade": "none"` gives every pair grade 1.
        repeats: For a run that lists an id twice for one query, "best" or "keep". See `Run`.
        header, index: Whether a table's first row, and its first column, hold ids. None infers.
        separator, decimal: The character between cells, and the decimal mark. None infers.
        encoding: That of a text file. UTF-8 unless stated.
        accept: The names of checks to turn off, such as "compressed".

    >>> import pathlib, tempfile
    >>> path = pathlib.Path(tempfile.mkdtemp(), "run.csv")
    >>> _ = path.write_text("user,movie,prediction\\n7,Up,0.9\\n7,Heat,0.5\\n")
    >>> load(path, columns={"item": "movie", "score": "prediction"}).to_dict()
    {'7': {'Up': 0.9, 'Heat': 0.5}}
    """
    if not isinstance(columns, Mapping | None):
        raise InputError(
            f"columns is a {type(columns).__name__}, but must be a dict from role to column."
        )
    reading = Reading(
        header=header,
        index=index,
        separator=separator,
        decimal=decimal,
        encoding=encoding,
        columns=columns or {},
        repeats=checked_repeats(repeats),
        accept=accepted_checks(accept),
    )
    if kind is None:
        return load_as(path, Wanted(), reading)
    kind = check_choice("kind", kind, FILE_KINDS)
    content = load_as(path, Wanted(kind, has_ids=True, is_stated=True), reading)
    seen = next(name for name, cls in _KINDS.items() if isinstance(content, cls))
    if seen != kind:
        are_swapped = {seen, kind} == {"run", "qrels"}
        raise InputError(
            f"{path} must hold {_DESCRIPTIONS[kind]}, but looks like {_DESCRIPTIONS[seen]}.",
            " The run and the qrels may be swapped." if are_swapped else "",
        )
    return content


def load_labels(path: str | os.PathLike[str], reading: Reading = _INFERRED) -> Loaded:
    """Return one label a row, as numbers or text, or a multi-hot matrix."""
    loaded = load_as(path, Wanted("labels"), reading)
    file, _ = split_key(path)
    if not isinstance(loaded, Loaded):
        raise InputError(f"{file} must hold one label or id a row.")
    values = loaded.values
    if values.ndim == 1:
        return loaded
    if values.ndim != 2 or not isinstance(values, np.ndarray):
        fix: tuple[Part, ...] = ("Save a dense array of that kind.",)
    elif values.shape[1] == 1:
        return Loaded(values[:, 0], loaded.row_ids)
    elif len(values) == 1 and format_of(file) == ".mat":  # MATLAB has no flat arrays
        return Loaded(values[0])
    elif values.dtype == object or not np.isin(values, (0, 1)).all():
        fix = (
            f"Pick a table's column with {file}:NAME, or pass ",
            option_for(file, "index", True),
            " if its first holds ids.",
        )
    else:
        return loaded
    raise InputError(
        f"{path} has shape {values.shape}, but labels are one value a row, or several columns of "
        "0 and 1. ",
        *fix,
    )


def load_as(path: str | os.PathLike[str], wanted: Wanted, reading: Reading) -> Any:
    """Return what a file holds, read as what is wanted where it could be two things."""
    file, key = split_key(path)
    file_format = format_of(file)
    if file_format in (TEXT, ".xlsx"):
        return _load_sheet(file, file_format, key, wanted, reading)
    if file_format == ".parquet":
        return _load_parquet(file, key, wanted, reading)
    if file_format == ".json":
        return _load_json(file, key, wanted, reading)
    if reading.columns and not reading.columns_are_shared:
        raise InputError(
            option_for(file, "columns"), f" is for a table of pairs, but {file} holds arrays."
        )
    with blaming_the_file(file):
        if file_format in (".mat", ".h5"):
            return choose(arrays.read_isolated(file, file_format, key), None, file)
        if file_format == ".pt":
            content = arrays.read_torch(file, may_skip=key is not None)
        else:
            content = _ARRAY_READERS[file_format](file)
        return choose(content, key, f"{file}:", pads=wanted.kind == "array")


def lists_pairs(path: str, reading: Reading) -> bool:
    """Return whether a file is a run or qrels by its content alone, as far as a glance shows."""
    file, key = split_key(path)
    file_format = format_of(file)
    if file_format not in (TEXT, ".xlsx"):
        return file_format == ".json" or (file_format == ".parquet" and key is None)
    from .runs import layout_of_sheet

    sheet, key = _open_sheet(file, file_format, key, reading)
    return key is None and layout_of_sheet(sheet, Wanted("qrels")) is not None


# The readers of tables are imported on use, since pyarrow takes longer to load than a small score.


def _open_sheet(
    file: str, file_format: str, key: str | None, reading: Reading
) -> tuple[Sheet, str | None]:
    """Return the table in a text or Excel file, and what is left of the key: a column's name."""
    from . import formats, runs, tables
    from .text import Sheet

    texts = None
    if file_format == ".xlsx":
        texts, key = formats.read_workbook(file, key, reading)
        reading = replace(reading, separator=",")
    count_known = runs.count_known_names(reading) if key is None else tables.count_among([key])
    return Sheet(file, reading, count_known, texts), key


def _load_sheet(
    file: str, file_format: str, key: str | None, wanted: Wanted, reading: Reading
) -> Loaded | Run | Relevance:
    """Return the pairs, the labels or the matrix in a text or Excel file."""
    from . import matrices, runs
    from .text import Sheet

    sheet, key = _open_sheet(file, file_format, key, reading)
    is_labels = key is not None or wanted.kind == "labels"
    if not is_labels and wanted.kind not in ("array", "result"):
        has_labels = wanted.kind is None and not reading.columns and not sheet.has_known_header
        has_labels = has_labels and matrices.label_column(sheet.sample[0].tolist()) is not None
        if not has_labels and (layout := runs.layout_of_sheet(sheet, wanted)) is not None:
            return runs.PairReader(file, layout, reading, wanted).read_sheet(sheet)
    if matrices.has_phrases(sheet):
        sheet = Sheet(file, replace(reading, separator="\t"), lambda row: 0)
    if is_labels or (matrices.holds_labels(sheet) and wanted.kind != "array"):
        return matrices.read_labels(sheet, key)
    matrix = matrices.read_matrix(sheet)
    return Loaded(matrix.values[:, 0], matrix.row_ids) if matrix.values.shape[1] == 1 else matrix


def _load_parquet(file: str, key: str | None, wanted: Wanted, reading: Reading) -> Any:
    from . import formats, tables

    names = formats.parquet_names(file)
    reader = _pair_reader(file, names, key, wanted, reading)
    if reader is not None:
        return reader.read_table(formats.read_parquet_at(file, names, reader.positions))
    needed = None
    if key is not None:
        key = names[tables.position_among(names, key, file)]
        needed = [name for name in names if name in (key, names[0]) or name.lower() == "id"]
    return _array_of_table(formats.read_parquet(file, needed), key, wanted, reading)


def _load_json(file: str, key: str | None, wanted: Wanted, reading: Reading) -> Any:
    content, key = read_json(file, key, reading)
    if isinstance(content, dict) and (wanted.kind == "result" or is_ours(content)):
        return read_result(file, content)
    content = _merged_lines(content)
    if isinstance(content, dict) and wanted.kind == "labels":
        with blaming_the_file(file):
            labels = choose(list(content.values()), None, file).values
        return Loaded(labels, np.array(list(content), object))
    if isinstance(content, dict):
        return _pairs_of_dict(file, content, reading, wanted)
    if not isinstance(content, list) or not any(isinstance(row, dict) for row in content[:1]):
        with blaming_the_file(file):
            return choose(content, key, f"{file}:")
    from .formats import table_of_records

    table = table_of_records(file, content)
    reader = _pair_reader(file, list(table.names), key, wanted, reading)
    if reader is None:
        return _array_of_table(table, key, wanted, reading)
    return reader.read_table(table)


def _pairs_of_dict(path: str, nested: Any, reading: Reading, wanted: Wanted) -> Run | Relevance:
    """Return the run or the qrels in `{query: {document: number}}` or `{query: [document, …]}`."""
    for name, inner in islice(nested.items(), 1):
        if isinstance(inner, dict) and any(isinstance(part, dict) for part in inner.values()):
            raise InputError(
                f"{path} holds parts, under the keys {some((key[:40] for key in nested), 20)}. "
                f"Pick one with FILE:KEY, as in {path}:{name[:40]}/{next(iter(inner))[:40]}."
            )
    are_grades = wanted.kind == "qrels"
    run = run_of_dict(path, nested, are_grades, reading.repeats)
    if are_grades and not any(isinstance(inner, dict) for inner in nested.values()):
        return qrels_of(run, path)
    if run.is_ranked:
        return replace(run, may_be_grades=not wanted.is_stated)
    from .runs import scores_or_grades

    return scores_or_grades(path, run, wanted)


def _merged_lines(content: Any) -> Any:
    """Return lines of JSON that are each `{query: …}` as one dict, and anything else as it is."""
    if not isinstance(content, list) or not all(isinstance(line, dict) for line in content):
        return content
    merged = {query: inner for line in content if len(line) == 1 for query, inner in line.items()}
    are_queries = all(isinstance(inner, dict | list) for inner in merged.values())
    return merged if are_queries and 0 < len(merged) == len(content) else content


def _pair_reader(
    file: str, names: list[str], key: str | None, wanted: Wanted, reading: Reading
) -> PairReader | None:
    """Return the reader of a typed table's pairs, or None if it holds an array."""
    from . import matrices, runs

    if key is not None or wanted.kind in ("array", "labels"):
        return None
    if (layout := runs.layout_of_names(file, names, reading, wanted)) is not None:
        return runs.PairReader(file, layout, reading, wanted)
    has_labels = wanted.kind is None and matrices.label_column(names) is not None
    if wanted.is_stated or (runs.names_some_pairs(names) and not has_labels):
        raise runs.not_understood(file, names, True, wanted)
    return None


def _array_of_table(table: TypedTable, key: str | None, wanted: Wanted, reading: Reading) -> Loaded:
    """Return the matrix, or the one column, of a typed table."""
    from . import matrices, runs
    from .text import names_ids

    if not table.names or not len(table):
        raise InputError(f"{table.path} is empty. Save it again.")
    width, index = len(table.names), reading.index
    has_text = any(map(table.is_text, range(1, width)))
    column = None if key is None else table.position(key)
    if key is None and (wanted.kind == "labels" or has_text or width == 2):
        column = matrices.label_column(list(table.names))
    if column is not None:
        index = True if index is None and table.has_index else index
        return _column_of_table(table, column, matrices.id_column(table, column, index))
    if width > 2 and has_text:
        raise runs.not_understood(table.path, table.names, True, wanted)
    if index is None:
        index = width > 1 and (table.has_index or table.is_text(0) or names_ids(table.names[0]))
    if width - index == 1:
        return _column_of_table(table, width - 1, 0 if index else None)
    values = np.column_stack([table.values(at) for at in range(index, width)])
    names = np.array(table.names[index:], object)
    is_numbering = names.tolist() == list(map(str, range(len(names))))
    return Loaded(values, table.text(0) if index else None, None if is_numbering else names)


def _column_of_table(table: TypedTable, column: int, ids: int | None) -> Loaded:
    """Return one column of a typed table, with the ids in the column `ids`."""
    from .matrices import column_of_table

    if table.is_text(column):
        return column_of_table(table, column, ids)
    return Loaded(table.values(column), None if ids is None else table.text(ids))
