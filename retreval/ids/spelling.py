"""Ids are text. 8, 8.0, b"8" and tensor(8) are all "8", and "007" is not "7"."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable
from typing import Any

import numpy as np

from ..errors import InputError, argument, some
from .loaded import Loaded, LoadedColumn


def as_ids(owner: str, values: Any) -> np.ndarray:
    """A new flat array of `str` objects."""
    if isinstance(values, str | bytes | set | frozenset) or not (
        isinstance(values, Iterable) or hasattr(values, "__array__")
    ):
        raise InputError(f"{owner} is a {type(values).__name__}, but must list the ids in order.")
    if getattr(values, "ndim", 1) != 1:
        raise InputError(
            f"{owner} has shape {tuple(values.shape)}, but must be a flat list of ids."
        )
    if hasattr(values, "to_list") and not hasattr(values, "tolist"):  # polars
        values = values.to_list()
    elif not isinstance(values, Iterable):
        values = np.asarray(values)
    listed = values.tolist() if hasattr(values, "tolist") else list(values)
    return np.fromiter(spell_all(owner, listed), object, len(listed))


def spell_all(owner: str, values: list[Any]) -> list[str]:
    kinds = set(map(type, values))
    if kinds <= {str}:
        return values
    return list(map(str, values)) if kinds == {int} else [spell(owner, value) for value in values]


def spell(owner: str, value: Any) -> str:
    if getattr(value, "ndim", None) == 0 and hasattr(value, "item"):
        value = value.item()
    if isinstance(value, bytes):
        return value.decode(errors="backslashreplace")
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    if (
        value is None
        or (isinstance(value, float) and value != value)
        or type(value).__name__ in ("NAType", "NaTType")
    ):
        raise InputError(f"{owner} holds {value} as an id. Fill it in, or remove that entry.")
    return str(value)


def repeated(ids: np.ndarray) -> list[str]:
    listed = ids.tolist()
    if len(set(listed)) == len(listed):
        return []
    return [name for name, count in Counter(listed).items() if count > 1]


def refuse_repeats(ids: Any, what: str, owner: str) -> None:
    if twice := repeated(ids):
        raise InputError(
            f"The {what} ids of {owner} repeat {some(twice)}, so they cannot be matched. Give each "
            "its own id."
        )


def checked_ids(name: str, given: Any, count: int | None) -> np.ndarray:
    """The caller's `query_ids` or `item_ids`: distinct, and one for each of `count`."""
    if isinstance(given, Loaded):
        given = given.spellings if isinstance(given, LoadedColumn) else given.values
    ids = as_ids(name, given)
    if count is not None and len(ids) != count:
        things = "queries" if name == "query_ids" else "items"
        raise InputError(
            argument(name), f" lists {len(ids):,} ids, but there are {count:,} {things}."
        )
    if twice := repeated(ids):
        raise InputError(argument(name), f" repeats {some(twice)}. Give each its own id.")
    return ids
