"""`load` and `load_labels`: from a path to an array with its ids."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from ..errors import InputError, Part, option
from ..ids.loaded import Loaded
from ..text.sheet import Sheet
from . import npy, npz, pt, safetensors
from .contents import choose
from .detection import TEXT, format_of
from .epic import submission
from .pickles import pkl
from .tables.grid import Grid, read_matrix
from .tables.label_columns import holds_labels, keeping_phrases, read_labels

_READERS: dict[str, Callable[[str], Any]] = {
    ".npy": npy.read,
    ".npz": npz.read,
    ".pt": pt.read,
    ".safetensors": safetensors.read,
    ".pkl": pkl.read,
    ".zip": submission.read,
}


def load(
    path: str | os.PathLike[str],
    *,
    header: bool | None = None,
    index: bool | None = None,
    separator: str | None = None,
    decimal: str | None = None,
    encoding: str = "utf-8-sig",
) -> Loaded:
    """Scores, relevance, embeddings or labels from a file, with any row and column ids.

    `FILE:KEY` picks one of several arrays, or one column of a table. The other arguments apply to
    text: `header` and `index` say whether the first row and column hold ids. None infers.
    """
    file, key = _split_key(path)
    if (loaded := _load_binary(file, key)) is not None:
        return loaded
    grid = _grid(file, separator, decimal, encoding)
    if key is not None or holds_labels(grid):
        return read_labels(grid, key, header, index)
    return _without_lone_axis(read_matrix(grid, header, index))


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
    loaded = _load_binary(file, key)
    if loaded is None:
        loaded = read_labels(_grid(file, separator, decimal, encoding), key, header, index)
    elif loaded.column_ids is not None:
        loaded = _without_lone_axis(loaded)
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


def _grid(file: str, separator: str | None, decimal: str | None, encoding: str) -> Grid:
    grid = Grid(Sheet(file, separator, decimal, encoding))
    return keeping_phrases(grid) if separator is None else grid


def _load_binary(file: str, key: str | None) -> Loaded | None:
    """None if the file is text."""
    with _blaming(file):
        found = format_of(file)
        return None if found == TEXT else choose(_READERS[found](file), key, f"{file}:")


@contextmanager
def _blaming(file: str) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(f"Cannot read {file}: ", *error.parts) from error
    except MemoryError as error:
        raise InputError(f"{file} does not fit in memory. Save it as .npy.") from error
    except Exception as error:
        # Damaged bytes can make the decoders of these formats raise nearly anything.
        reason = getattr(error, "strerror", None) or (
            f"it is truncated or damaged ({str(error)[:200]}). Copy or save it again"
        )
        raise InputError(f"Cannot read {file}: {reason}.") from error


def _without_lone_axis(table: Loaded) -> Loaded:
    return Loaded(table.values[:, 0], table.row_ids) if table.values.shape[1] == 1 else table
