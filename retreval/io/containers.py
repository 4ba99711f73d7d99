"""Dicts and lists in files: choosing one array from them by a key, and reading those of JSON."""

from __future__ import annotations

import json
import math
import re
from collections import Counter
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from ..backends.arrays import is_scipy_sparse
from ..errors import InputError, some
from ..inputs.ids import Loaded
from .files import Reading, check_size

SUBMISSION_KEYS = ("sim_mat", "vis_ids", "txt_ids")
MAX_JSON_CHARACTERS = 2**30

_SCALARS = frozenset({bool, int, float, str, bytes})


class Deferred:
    """Something in a file that is read only if it is chosen."""

    may_be_array = True

    def __init__(self, read: Callable[[], Any]) -> None:
        self._read = read

    def read(self) -> Any:
        return self._read()


def resolved(value: Any) -> Any:
    """Return `value`, read if it was deferred."""
    return resolved(value.read()) if isinstance(value, Deferred) else value


def choose(content: Any, key: str | None, source: str, pads: bool = False) -> Loaded:
    """Return the array that `key` names, with "/" between levels; without a key, the only one.

    `source` is what a user types before the key, for messages. With `pads`, a list of
    (tokens, dimensions) arrays is one 3-D array, padded with zeros.
    """
    content = resolved(content)
    if pads and key is None and isinstance(content, list) and content:
        content = _padded_if_token_sets(content)
    parts = _parts(content)
    if parts is None:
        loaded = _as_loaded(content)
        return _tidy(loaded if key is None else _column(loaded, key))
    if key in (None, SUBMISSION_KEYS[0]) and parts.keys() >= set(SUBMISSION_KEYS):
        return _submission(*(choose(parts[name], None, source).values for name in SUBMISSION_KEYS))
    if not parts:
        raise InputError("it holds no array. Save the scores, grades or labels as one.")
    if key is None and len(parts) == 1:
        (key,) = parts
    if key is None:
        raise InputError(
            f"it holds several arrays: {some(parts, limit=30)}. "
            f"Pick one by its key, as in {source}{next(iter(parts))}"
        )
    if key in parts:
        return choose(parts[key], None, f"{source}{key}/", pads)
    name, _, rest = key.partition("/")
    if name in parts:
        return choose(parts[name], rest or None, f"{source}{name}/", pads)
    raise InputError(f"it has no array {key!r}. Its keys are {some(parts, limit=30)}.")


def as_ids(values: Iterable[Any]) -> np.ndarray:
    """Return the numbers, bytes or words of a file as `str` objects."""
    return np.array([_as_text(value) for value in values], dtype=object)


def _padded_if_token_sets(items: list[Any]) -> Any:
    first = resolved(items[0])
    if not isinstance(first, np.ndarray) or first.ndim != 2:
        return items
    check_size(first.nbytes * len(items), "a list of arrays")
    sets = [resolved(item) for item in items]
    if any(not isinstance(s, np.ndarray) or s.shape[1:] != first.shape[1:] for s in sets):
        return items
    shape = (len(sets), max(map(len, sets)), first.shape[1])
    dtype = np.result_type(*{tokens.dtype for tokens in sets})
    check_size(math.prod(shape) * dtype.itemsize, "a list of arrays, once padded,")
    padded = np.zeros(shape, dtype)
    for row, tokens in enumerate(sets):
        padded[row, : len(tokens)] = tokens
    return padded


def _parts(content: Any) -> dict[str, Any] | None:
    """Return what a container holds beside numbers and words; None if it is itself an array."""
    if isinstance(content, list | tuple) and not _is_array(content):
        content = dict(enumerate(content))
    if not isinstance(content, dict):
        return None
    return {
        _as_text(name): part
        for name, part in dict.items(content)
        if type(name) in _SCALARS and _may_be_array(part)
    }


def _may_be_array(part: Any) -> bool:
    if part is None or type(part) in _SCALARS or isinstance(part, type):
        return False
    return not isinstance(part, Deferred) or part.may_be_array


def _is_array(items: list[Any] | tuple[Any, ...]) -> bool:
    """A list of cells or of rows is an array; a tuple of arrays, such as (features, ids), not."""
    first = resolved(items[0]) if items else None
    if isinstance(first, np.ndarray):
        return first.ndim == 0 or (first.ndim == 1 and isinstance(items, list))
    return not isinstance(first, dict | Loaded)


def _as_loaded(content: Any) -> Loaded:
    if isinstance(content, list | tuple):
        content = _stacked(content)
    if isinstance(content, np.ndarray) or is_scipy_sparse(content):
        return Loaded(content)
    if not isinstance(content, Loaded):
        raise InputError(f"it holds a {type(content).__name__}, not an array. Save an array.")
    return content


def _stacked(items: list[Any] | tuple[Any, ...]) -> np.ndarray:
    first: Any = resolved(items[0]) if items else None
    if not isinstance(first, list | tuple) and np.ndim(first) == 0:
        return _from_cells(items)
    # A pickle can repeat one long row many times in a few bytes.
    width = len(first)
    check_size(8 * len(items) * width, "a list of rows")
    rows = []
    for row in map(resolved, items):
        if not isinstance(row, list | tuple | np.ndarray) or len(row) != width:
            raise InputError("it holds rows of different lengths. Save one rectangular array.")
        rows.append(row if isinstance(row, np.ndarray) and row.ndim == 1 else _from_cells(row))
    return np.stack(rows)


def _from_cells(cells: Iterable[Any]) -> np.ndarray:
    """Return numbers if all the cells are, and otherwise `str` objects."""
    cells = list(cells)
    if not set(map(type, cells)) <= _SCALARS:
        cells = [_as_scalar(cell, at) for at, cell in enumerate(cells)]
    if set(map(type, cells)) <= {bool, int, float}:
        numbers = np.array(cells)
        # numpy would round integers beyond int64 into each other.
        if numbers.dtype.kind != "f" or float in set(map(type, cells)):
            return numbers
    for at, cell in enumerate(cells):
        if cell != cell:
            raise InputError(f"cell {at} is NaN, among text. Fill it in.")
    return as_ids(cells)


def _as_scalar(cell: Any, at: int) -> Any:
    cell = resolved(cell)
    if isinstance(cell, np.ndarray | np.generic) and cell.ndim == 0:
        cell = cell.item()
    if type(cell) not in _SCALARS:
        seen = "missing" if cell is None else f"a {type(cell).__name__}"
        raise InputError(f"cell {at} is {seen}, but must be a number or text.")
    return cell


def _as_text(value: Any) -> str:
    return value.decode() if isinstance(value, bytes) else str(_as_scalar(value, 0))


def _column(table: Loaded, key: str) -> Loaded:
    if table.column_ids is None:
        raise InputError(f"it holds one array, without a name. Leave out the key {key!r}.")
    if key not in (names := table.column_ids.tolist()):
        raise InputError(f"it has no column {key!r}. Its columns are {some(names, limit=30)}.")
    return Loaded(table.values[:, names.index(key)], table.row_ids)


def _tidy(loaded: Loaded) -> Loaded:
    values = loaded.values
    if 0 in values.shape:
        raise InputError(f"its array is empty: the shape is {values.shape}. Save it again.")
    if values.dtype.kind in "OSU":
        values = _from_cells(values.ravel().tolist()).reshape(values.shape)
    elif values.dtype.kind not in "biuf":
        raise InputError(f"it holds {values.dtype} values. Save real numbers or text.")
    return Loaded(values, loaded.row_ids, loaded.column_ids)


def _submission(scores: Any, clip_ids: np.ndarray, sentence_ids: np.ndarray) -> Loaded:
    if (clip_ids.shape, sentence_ids.shape) != (scores.shape[:1], scores.shape[1:]):
        raise InputError(
            f"sim_mat has shape {scores.shape}, but vis_ids has {clip_ids.shape} and txt_ids "
            f"{sentence_ids.shape}. It needs a row for each of vis_ids and a column for each of "
            "txt_ids; transpose it if they are swapped."
        )
    return Loaded(scores, as_ids(clip_ids), as_ids(sentence_ids))


def read_json(path: str, key: str | None, reading: Reading) -> tuple[Any, str | None]:
    """Return what a JSON file holds under `key`, and the rest of the key. Lines make a list."""
    from .text import read_text

    pieces, length = [], 0
    for piece in read_text(path, reading, MAX_JSON_CHARACTERS):
        pieces.append(piece)
        length += len(piece)
        if length > MAX_JSON_CHARACTERS:
            raise InputError(
                f"{path} is over the limit for JSON, {MAX_JSON_CHARACTERS >> 20} MiB. Save it as a "
                "TREC file or as Parquet."
            )

    def without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        """A key that is repeated would lose its first value without a word."""
        if len(merged := dict(pairs)) < len(pairs):
            twice = Counter(name for name, _ in pairs).most_common(1)[0][0]
            raise InputError(f"{path} lists the key {twice[:60]!r} twice in one object. Keep one.")
        return merged

    text, decoder = "".join(pieces), json.JSONDecoder(object_pairs_hook=without_repeats)
    values, end, next_value = [], 0, re.compile(r"\S")
    try:
        while start := next_value.search(text, end):
            value, end = decoder.raw_decode(text, start.start())
            values.append(value)
    except InputError:
        raise
    except (ValueError, RecursionError) as error:
        raise InputError(
            f"{path} is not valid JSON ({str(error)[:200]}). It may be truncated or damaged: copy "
            "or save it again."
        ) from error
    has_lines = len(values) != 1 or re.search(r"\.(jsonl|ndjson)(\.gz)?$", path.lower())
    return _under_key(path, values if has_lines else values[0], key)


def _under_key(path: str, content: Any, key: str | None) -> tuple[Any, str | None]:
    """Follow a key such as "default/test" as far as there are objects. Return the rest too."""
    while key and isinstance(content, dict):
        name, _, key = (key, "", "") if key in content else key.partition("/")
        if name not in content:
            raise InputError(
                f"{path} has no key {name!r}. It has {some((held[:40] for held in content), 20)}."
            )
        content = content[name]
    return content, key or None
