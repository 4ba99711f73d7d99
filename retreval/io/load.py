"""`load` and `load_labels`: from a path to what the file holds, known by its content."""

from __future__ import annotations

import os
from collections.abc import Callable
from typing import Any

import numpy as np

from ..choices import FILE_KINDS, FileKind
from ..errors import InputError, Part, check_choice, option
from ..inputs.ids import Loaded
from ..inputs.relevance import Relevance
from ..inputs.run import Run
from ..results.result import Result
from . import epic, json_files, mat, npy, npz, parquet, pkl, pt, safetensors
from .contents import choose
from .detection import TEXT, format_of
from .failures import blaming_the_file
from .label_columns import holds_labels, keeping_phrases, read_labels
from .layouts import Layout, Wanted, layout_of
from .old_grid import Grid, read_matrix
from .pair_files import pairs_of_dict, pairs_of_table, read_pairs
from .results import is_ours, read_result
from .sheet import Dialect, Sheet

_READERS: dict[str, Callable[[str], Any]] = {
    ".npy": npy.read,
    ".npz": npz.read,
    ".mat": mat.read,
    ".safetensors": safetensors.read,
    ".pkl": pkl.read,
    ".zip": epic.read,
}
_CLASSES = {"run": Run, "qrels": Relevance, "result": Result}
_DESCRIPTIONS = {"run": "a run", "qrels": "qrels", "result": "a saved result", "array": "an array"}


def load(
    path: str | os.PathLike[str],
    kind: FileKind | None = None,
    *,
    header: bool | None = None,
    index: bool | None = None,
    separator: str | None = None,
    decimal: str | None = None,
    encoding: str = "utf-8-sig",
) -> Any:
    """What a file holds: a `Loaded` array with any ids, a `Run`, a `Relevance` or a `Result`.

    `FILE:KEY` picks one of several arrays, or one column of a table. `kind` is "run", "qrels" or
    "result", for content that could be two things. The other arguments apply to text: `header` and
    `index` say whether the first row and column hold ids. None infers.
    """
    dialect = Dialect(header, index, separator, decimal, encoding)
    if kind is None:
        return load_as(path, Wanted(), dialect)
    kind = check_choice("kind", kind, FILE_KINDS)
    found = load_as(path, Wanted(kind, has_ids=True, is_stated=True), dialect)
    if not isinstance(found, _CLASSES[kind]):
        seen = next(
            name for name, of in (*_CLASSES.items(), ("array", Loaded)) if isinstance(found, of)
        )
        swapped = " The run and the qrels may be swapped." * ({seen, kind} == {"run", "qrels"})
        raise InputError(
            f"{path} must hold {_DESCRIPTIONS[kind]}, but looks like "
            f"{_DESCRIPTIONS[seen]}.{swapped}"
        )
    return found


def load_as(path: str | os.PathLike[str], wanted: Wanted, dialect: Dialect) -> Any:
    file, key = _split_key(path)
    with blaming_the_file(file):
        found = format_of(file)
    if found == ".json":
        return _of_json(file, key, wanted, dialect)
    if found != TEXT:
        loaded = _load_binary(file, found, key)
        return loaded if isinstance(loaded, Loaded) else pairs_of_table(file, loaded, wanted)
    if key is None and (layout := layout_of(file, dialect, wanted)) is not None:
        return read_pairs(file, layout, dialect, wanted)
    if wanted.is_stated and wanted.kind != "result":  # whose message then names the line
        return read_pairs(file, Layout("run" if wanted.kind == "run" else "qrels"), dialect, wanted)
    grid = _grid(file, dialect)
    if key is not None or holds_labels(grid):
        return read_labels(grid, key, dialect.header, dialect.index)
    return _without_lone_axis(read_matrix(grid, dialect.header, dialect.index))


def lists_pairs(path: str, dialect: Dialect) -> bool:
    """Whether a file is a run or qrels by its content alone, as far as a glance shows."""
    file, key = _split_key(path)
    with blaming_the_file(file):
        found = format_of(file)
    if key is not None or found not in (TEXT, ".json", ".parquet"):
        return False
    return found != TEXT or layout_of(file, dialect, Wanted()) is not None


def load_labels(
    path: str | os.PathLike[str],
    *,
    header: bool | None = None,
    index: bool | None = None,
    separator: str | None = None,
    decimal: str | None = None,
    encoding: str = "utf-8-sig",
) -> Loaded:
    """One label a row, as numbers or text, or a multi-hot matrix. The arguments are `load`'s."""
    file, key = _split_key(path)
    with blaming_the_file(file):
        found = format_of(file)
    if found == TEXT:
        loaded = read_labels(
            _grid(file, Dialect(header, index, separator, decimal, encoding)), key, header, index
        )
    elif found == ".json" or not isinstance(loaded := _load_binary(file, found, key), Loaded):
        raise InputError(
            f"{file} must hold one label or id a row. If it is a table, pick a column with "
            f"{file}:NAME."
        )
    elif loaded.column_ids is not None:
        loaded = _without_lone_axis(loaded)
    elif found == ".mat" and 1 in loaded.values.shape:  # MATLAB has no flat arrays
        loaded = Loaded(loaded.values.ravel())
    values = loaded.values
    if values.ndim == 1:
        return loaded
    if values.ndim == 2 and isinstance(values, np.ndarray) and values.shape[1] == 1:
        fix: tuple[Part, ...] = ("Save labels.ravel().",)
    elif values.ndim != 2 or not isinstance(values, np.ndarray):
        fix = ("Save a dense array of that kind.",)
    elif values.dtype == object or not np.isin(values, (0, 1)).all():
        fix = (
            f"Pick a table's column with {file}:NAME, or pass ",
            option("index", True),
            " if its first holds ids.",
        )
    else:
        return loaded
    raise InputError(
        f"{path} has shape {values.shape}, but labels are one value a row, or several columns of "
        "0 and 1. ",
        *fix,
    )


def _split_key(path: str | os.PathLike[str]) -> tuple[str, str | None]:
    """The longest start of `path` that is a file, and the key after it."""
    if not isinstance(path, str | os.PathLike):
        raise InputError(f"path is a {type(path).__name__}, but must be the name of a file.")
    whole = file = os.path.expanduser(os.fsdecode(path))
    while not os.path.exists(file):
        file, colon, _ = file.rpartition(":")
        if not colon:
            raise InputError(f"Cannot read {whole}: there is no such file. Check the path.")
    return file, whole[len(file) + 1 :] or None


def _grid(file: str, dialect: Dialect) -> Grid:
    grid = Grid(Sheet(file, dialect.separator, dialect.decimal, dialect.encoding))
    return keeping_phrases(grid) if dialect.separator is None else grid


def _load_binary(file: str, found: str, key: str | None) -> Any:
    """A `Loaded`, or a data frame with one row a pair."""
    with blaming_the_file(file):
        if found == ".parquet":
            table = parquet.read(file, key)
            return choose(table, None, f"{file}:") if isinstance(table, Loaded) else table
        content = (
            pt.read(file, may_skip=key is not None) if found == ".pt" else _READERS[found](file)
        )
        return choose(content, key, f"{file}:")


def _of_json(file: str, key: str | None, wanted: Wanted, dialect: Dialect) -> Any:
    if key is not None:
        raise InputError(f"{file} is JSON, which is read whole. Leave out the key {key!r}.")
    content = json_files.read(file, dialect.encoding)
    if wanted.kind == "result" or is_ours(content):
        return read_result(file, content)
    return pairs_of_dict(file, content, wanted)


def _without_lone_axis(table: Loaded) -> Loaded:
    return Loaded(table.values[:, 0], table.row_ids) if table.values.shape[1] == 1 else table
