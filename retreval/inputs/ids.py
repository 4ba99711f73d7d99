"""The ids of queries and items: how they are spelt, where they are found, and how two lists match.

Ids that were given as such, or read from a file, must agree. A data frame always has labels, which
may be leftovers, so those that cannot be matched give way to positions, with a warning.
"""

from __future__ import annotations

import re
import sys
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import repeat
from typing import Any, Literal, NamedTuple

import numpy as np

from ..errors import InputError, argument, some, warn

_NUMBER = re.compile(r"\d+(\.0*)?")


@dataclass(frozen=True, eq=False)
class Loaded:
    """What `retreval.load` returns. `evaluate` takes it, and matches rows and columns by id."""

    values: Any
    row_ids: np.ndarray | None = None
    column_ids: np.ndarray | None = None

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        from ..backends.arrays import to_numpy

        array = np.asarray(to_numpy(self.values), dtype=dtype)
        return array.copy() if copy else array


@dataclass(frozen=True, eq=False)
class LoadedColumn(Loaded):
    """One column of a text file, which may be scores, labels or ids: 1.1 is not the label 1.10."""

    spellings: np.ndarray | None = field(default=None, repr=False)  # the cells as written
    numbers: np.ndarray | None = field(default=None, repr=False)  # if all of them are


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


class Ids(NamedTuple):
    """What one axis of an input says of its rows or columns."""

    names: np.ndarray | None = None  # `str` objects
    # "numbering" is pandas' default 0, 1, 2…, which means positions and has no names.
    # "checked" ids were given, and are known to be distinct.
    origin: Literal["given", "checked", "frame", "numbering"] = "given"

    def take(self, positions: np.ndarray) -> Ids:
        return Ids() if self.names is None else Ids(self.names[positions], self.origin)


NO_IDS = (Ids(), Ids())


def order_of(wanted: Ids, held: Ids, what: str, owners: tuple[str, str]) -> np.ndarray | None:
    """Where each wanted id stands among the held ones; None if they go by position.

    `what` is such as "row", and `owners` names the inputs that have the two.
    """
    ours, theirs = wanted.names, held.names
    if ours is None or theirs is None or ours is theirs or np.array_equal(ours, theirs):
        return None
    if "frame" not in (wanted.origin, held.origin):
        return positions_of(ours, theirs, what, owners)
    if len(ours) != len(theirs) or _is_numbering(ours, theirs) or _is_numbering(theirs, ours):
        return None  # shapes that differ have their own message
    if twice := repeated(ours) or repeated(theirs):
        fault = f"repeat {some(twice)}"
    elif (places := places_of(ours, theirs)).min() < 0:
        fault = f"differ: {_strays(ours, theirs, owners)}"
    else:
        return places
    warn(
        f"The {what} labels of {owners[0]} and {owners[1]} {fault}. They were matched by position. "
        "Give both the same distinct labels or, if the order is right, pass .to_numpy()."
    )
    return None


def warn_if_renumbered(first: Ids, second: Ids, what: str, owners: tuple[str, str]) -> None:
    """For scores and grades, of which one may be the other's numbered rows, shuffled."""
    for numbered, other, (owner, other_owner) in (
        (first, second, owners),
        (second, first, owners[::-1]),
    ):
        if numbered.origin == "numbering" and other.names is not None:
            numbers = list(map(str, range(len(other.names))))
            if other.names.tolist() != numbers and set(other.names.tolist()) == set(numbers):
                warn(
                    f"The {what}s of {owner} have pandas' default numbers, which mean positions, "
                    f"and those of {other_owner} the same numbers in another order. They were "
                    "matched by position. If they are ids, sort by them first; if the order is "
                    "right, pass .to_numpy()."
                )


def positions_of(
    wanted: np.ndarray, held: np.ndarray, what: str, owners: tuple[str, str]
) -> np.ndarray:
    """Where each wanted id stands among the held ones. Both must list the same ids, once each."""
    wanted, held = (np.array(list(map(str, ids.tolist())), dtype=object) for ids in (wanted, held))
    if np.array_equal(wanted, held) or _is_numbering(wanted, held) or _is_numbering(held, wanted):
        return np.arange(len(held))
    for owner, ids in zip(owners, (wanted, held), strict=True):
        refuse_repeats(ids, what, owner)
    places = places_of(wanted, held)
    if len(wanted) == len(held) and places.min() >= 0:
        return places
    raise InputError(
        f"The {what} ids of {owners[0]} and {owners[1]} do not match: "
        f"{_strays(wanted, held, owners)}."
    )


class Places:
    """Where ids stand among distinct others."""

    def __init__(self, among: np.ndarray) -> None:
        # With a key that is not text, a dict keeps its keys' hashes, and misses twice as fast.
        self._places: dict[str | None, int] = {None: -1}
        self._places.update(zip(among.tolist(), range(len(among)), strict=True))

    def of(self, ids: np.ndarray) -> np.ndarray:
        """−1 for a stranger."""
        return np.fromiter(map(self._places.get, ids.tolist(), repeat(-1)), np.int64, len(ids))


def places_of(ids: np.ndarray, among: np.ndarray) -> np.ndarray:
    """Where each id stands among distinct others, or −1."""
    if len(among) <= 4 * len(ids):
        return Places(among).of(ids)
    few, places = Places(ids), np.full(len(ids) + 1, -1)  # a dict of the few costs less
    places[few.of(among)] = np.arange(len(among))
    return places[few.of(ids)]


def _strays(first: np.ndarray, second: np.ndarray, owners: tuple[str, str]) -> str:
    alone = (first[places_of(first, second) < 0], second[places_of(second, first) < 0])
    pairs = zip(owners, alone, strict=True)
    return "; ".join(
        f"{len(ids):,} only in {owner} ({some(ids)})" for owner, ids in pairs if len(ids)
    )


def _is_numbering(ids: np.ndarray, others: np.ndarray) -> bool:
    """pandas writes 0, 1, 2… for a table without ids. Beside real ids, they are only positions."""
    return (
        len(ids) == len(others)
        and all(name == str(at) for at, name in enumerate(ids))
        and not any(map(_NUMBER.fullmatch, others))
    )


def is_frame(values: object) -> bool:
    return _is(values, "pandas", "DataFrame") or _is(values, "polars", "DataFrame")


def split_ids(argument: str, given: Any) -> tuple[Any, tuple[Ids, Ids]]:
    """The bare values, and the ids of their rows and columns."""
    if type(given) is np.ndarray:
        return given, NO_IDS
    if isinstance(given, Loaded):
        rows, columns = (
            Ids(None if ids is None else as_ids(argument, ids))
            for ids in (given.row_ids, given.column_ids)
        )
        return given.values, (rows, columns)
    if _is(given, "pandas", "Series"):
        return _plain(given), (_labels(given.index), Ids())
    if _is(given, "pandas", "DataFrame"):
        return _plain(given), (_labels(given.index), _labels(given.columns))
    if _is(given, "polars", "DataFrame"):
        is_default = given.columns == [f"column_{at}" for at in range(given.width)]
        return given.to_numpy(), (
            Ids(),
            Ids() if is_default else Ids(as_ids(argument, given.columns), "frame"),
        )
    return given, NO_IDS


def _is(values: object, library: str, name: str) -> bool:
    return isinstance(values, getattr(sys.modules.get(library), name, ()))


def _plain(table: Any) -> np.ndarray:
    """pandas gives objects for its nullable numbers, and for booleans beside numbers."""
    values = table.to_numpy()
    types = table.dtypes if table.ndim == 2 else [table.dtype]
    if values.dtype == object and all(getattr(own, "kind", "O") in "biuf" for own in types):
        return table.to_numpy(float, na_value=np.nan)
    return values


def _labels(index: Any) -> Ids:
    is_unnamed_integers = index.name is None and getattr(index.dtype, "kind", "O") in "iu"
    if is_unnamed_integers and np.array_equal(index, np.arange(len(index))):
        return Ids(None, "numbering")
    if index.nlevels == 1 and index.hasnans:  # which no other label equals
        index = index.astype(object).fillna("nan")
    return Ids(as_ids("an index", index), "frame")


@dataclass(frozen=True, eq=False)
class Queries:
    """What was evaluated."""

    shape: tuple[int, int]
    row_ids: np.ndarray | None = None
    column_ids: np.ndarray | None = None
    missing_from_run: int = 0
    only_in_run: int = 0
    # With `indexes`, (rows of the table,): the position of each row's query among the queries.
    query_of_row: np.ndarray | None = None
    run_depth: int | None = None  # the length of the longest list, if the scores were a run

    def ids(self, direction: str) -> np.ndarray | None:
        return self.row_ids if direction == "rows" else self.column_ids
