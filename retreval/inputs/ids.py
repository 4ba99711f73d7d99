"""The ids of queries and items: how they are spelt, where they are found, and how two lists match.

Where two inputs both have ids, these must agree. pandas' default 0, 1, 2… are positions, not ids.
"""

from __future__ import annotations

import re
import sys
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, field
from itertools import repeat, takewhile
from typing import Any, Literal, NamedTuple

import numpy as np

from ..errors import Hint, InputError, argument, some

_NUMBER = re.compile(r"\d+(\.0*)?")
_LEADING_ZEROS = re.compile(r"(?<!\d)0+(?=\d)")
_DIGITS = "0123456789"
_OR_BEST = (
    ". To score an id by its best item, as for the chunks of a document, pass ",
    Hint('repeats="best" to Embeddings, BlockScores or a Run.', "--repeats best."),
)


@dataclass(frozen=True, eq=False)
class Loaded:
    """An array that `retreval.load` has read, with the ids that its file gives.

    `evaluate`, `Embeddings` and the `Relevance.from_` methods take it as it is, and match its rows
    and columns by id. `numpy.asarray` gives its values.

    Attributes:
        values: The array.
        row_ids: The id of each row, as text, or None if the file has none.
        column_ids: The same for the columns.

    Example:
        >>> np.save("scores.npy", np.eye(2))
        >>> retreval.load("scores.npy").values.shape
        (2, 2)
    """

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
    """Return the ids as a new flat array of `str` objects."""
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
    """Return `spell` of each id, quickly where all are text or all integers."""
    kinds = set(map(type, values))
    if kinds <= {str}:
        return values
    return list(map(str, values)) if kinds == {int} else [spell(owner, value) for value in values]


def spell(owner: str, value: Any) -> str:
    """Return an id as text: 8, 8.0, b"8" and tensor(8) are all "8"."""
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
    """Return the ids that occur more than once."""
    listed = ids.tolist()
    if len(set(listed)) == len(listed):
        return []
    return [name for name, count in Counter(listed).items() if count > 1]


def refuse_repeats(ids: Any, what: str, owner: str) -> None:
    """Refuse ids that are not distinct. `what` is such as "row"."""
    if twice := repeated(ids):
        raise InputError(
            f"The {what} ids of {owner} repeat {some(twice)}, so they cannot be matched. Give each "
            "its own id",
            *(_OR_BEST if (what, owner) == ("column", "scores") else ["."]),
        )


def checked_ids(name: str, given: Any, count: int | None) -> np.ndarray:
    """Return the caller's `query_ids` or `item_ids`: distinct, and one for each of `count`."""
    if isinstance(given, Loaded):
        given = given.spellings if isinstance(given, LoadedColumn) else given.values
    ids = as_ids(name, given)
    if count is not None and len(ids) != count:
        things = "queries" if name == "query_ids" else "items"
        raise InputError(
            argument(name), f" lists {len(ids):,} ids, but there are {count:,} {things}."
        )
    if twice := repeated(ids):
        raise InputError(
            argument(name),
            f" repeats {some(twice)}. Give each its own id",
            *(_OR_BEST if name == "item_ids" else ["."]),
        )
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
    """Return where each wanted id stands among the held ones, or None if they go by position.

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
    else:
        places = places_of(ours, theirs)
        if places.min() >= 0:
            return places
        fault = f"differ: {_strays(ours, theirs, owners)}"
    raise InputError(
        f"The {what} labels of {owners[0]} and {owners[1]} {fault}. To match them by label, give "
        "both the same distinct labels. To match them by position, pass .to_numpy()."
    )


def refuse_renumbered(first: Ids, second: Ids, what: str, owners: tuple[str, str]) -> None:
    """Refuse pandas' default numbers beside the same numbers in another order.

    One of the two tables was shuffled, and nothing says whether the other was shuffled with it.
    """
    if second.origin == "numbering":
        first, second, owners = second, first, (owners[1], owners[0])
    if first.origin != "numbering" or second.names is None:
        return
    labels = second.names.tolist()
    numbers = list(map(str, range(len(labels))))
    if labels != numbers and set(labels) == set(numbers):
        raise InputError(
            f"The {what}s of {owners[0]} have pandas' default numbers, which mean positions, and "
            f"those of {owners[1]} the same numbers in another order. If they are ids, sort by "
            "them first. To match them by position, pass .to_numpy()."
        )


def positions_of(
    wanted: np.ndarray, held: np.ndarray, what: str, owners: tuple[str, str]
) -> np.ndarray:
    """Return where each wanted id stands among the held ones. Both must list the same ids once."""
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
        """Return each id's place, or −1 where it is not among them."""
        return np.fromiter(map(self._places.get, ids.tolist(), repeat(-1)), np.int64, len(ids))


def places_of(ids: np.ndarray, among: np.ndarray) -> np.ndarray:
    """Return where each id stands among distinct others, or −1."""
    if len(among) <= 4 * len(ids):
        return Places(among).of(ids)
    few, places = Places(ids), np.full(len(ids) + 1, -1)  # a dict of the few costs less
    places[few.of(among)] = np.arange(len(among))
    return places[few.of(ids)]


def places_of_own_ids(
    row_ids: np.ndarray | None, column_ids: np.ndarray | None
) -> np.ndarray | None:
    """Return the column that has each row's id, or −1. Return None if there is no such pair."""
    if row_ids is None or column_ids is None:
        return None
    if row_ids is column_ids or repeated(row_ids):
        return np.arange(len(row_ids)) if np.array_equal(row_ids, column_ids) else None
    places = places_of(row_ids, column_ids)
    return places if places.max() >= 0 else None


def _strays(first: np.ndarray, second: np.ndarray, owners: tuple[str, str]) -> str:
    alone = (first[places_of(first, second) < 0], second[places_of(second, first) < 0])
    pairs = zip(owners, alone, strict=True)
    return "; ".join(
        f"{len(ids):,} only in {owner} ({some(ids)})" for owner, ids in pairs if len(ids)
    )


def _is_numbering(ids: np.ndarray, others: np.ndarray) -> bool:
    """Whether `ids` are the 0, 1, 2… that pandas writes for a table, beside real ids."""
    return (
        len(ids) == len(others)
        and all(name == str(at) for at, name in enumerate(ids))
        and not any(map(_NUMBER.fullmatch, others))
    )


def near_misses(ours: Iterable[str], theirs: Iterable[str]) -> list[tuple[str, str]]:
    """Return the pairs of ids, one from each side, that differ only in how they are spelt.

    That is in letter case, leading zeros, spaces around them, or a prefix or suffix that all of
    one side's ids have. An id that the other side has as it is, is in no pair.
    """
    our_ids, their_ids = set(ours), set(theirs)
    our_strays, their_strays = sorted(our_ids - their_ids), list(their_ids - our_ids)
    if not our_strays or not their_strays:
        return []
    our_texts, their_texts = _folded(our_strays), _folded(their_strays)
    most: list[tuple[str, str]] = []
    for our_affixes, their_affixes in _affixes_to_try(our_ids, their_ids):
        their_spelling = dict(zip(_without(their_texts, their_affixes), their_strays, strict=True))
        pairs = [
            (name, their_spelling[text])
            for name, text in zip(our_strays, _without(our_texts, our_affixes), strict=True)
            if text and text in their_spelling
        ]
        most = max(most, pairs, key=len)
    return most


def _folded(ids: list[str]) -> list[str]:
    # As one text, since a million calls of a pattern would take seconds.
    text = "\0".join(name.strip().replace("\0", "") for name in ids)
    return _LEADING_ZEROS.sub("", text.casefold()).split("\0")


def _affixes_to_try(
    ours: set[str], theirs: set[str]
) -> Iterator[tuple[tuple[str, str], tuple[str, str]]]:
    """Yield the (prefix, suffix) to take off our ids, and that to take off theirs."""
    nothing = ("", "")
    yield nothing, nothing
    if 2 * len(ours & theirs) > len(ours):
        return
    our_affixes, their_affixes = _common_affixes(ours), _common_affixes(theirs)
    yield our_affixes, nothing
    yield nothing, their_affixes
    # "val/img_8" is "img_8", but "q8" is not "d8".
    prefixes = sorted((our_affixes[0], their_affixes[0]), key=len)
    suffixes = sorted((our_affixes[1], their_affixes[1]), key=len)
    if prefixes[1].endswith(prefixes[0]) and suffixes[1].startswith(suffixes[0]):
        yield our_affixes, their_affixes


def _common_affixes(ids: set[str]) -> tuple[str, str]:
    """Return the prefix and the suffix that all these ids have, without splitting a number."""
    prefix = _common_start(ids)
    reversed_rests = [name[len(prefix) :][::-1] for name in ids]
    suffix = _common_start(reversed_rests)[::-1]
    folded = _folded([prefix + "|", "|" + suffix])
    return folded[0][:-1], folded[1][1:]


def _common_start(texts: Collection[str]) -> str:
    letters = zip(min(texts), max(texts), strict=False)
    shared = takewhile(lambda pair: pair[0] == pair[1], letters)
    return "".join(letter for letter, _ in shared).rstrip(_DIGITS)


def _without(texts: list[str], affixes: tuple[str, str]) -> list[str]:
    prefix, suffix = affixes
    return [text.removeprefix(prefix).removesuffix(suffix) for text in texts]


def is_frame(values: object) -> bool:
    return _is(values, "pandas", "DataFrame") or _is(values, "polars", "DataFrame")


def split_ids(argument: str, given: Any) -> tuple[Any, tuple[Ids, Ids]]:
    """Return the bare values, and the ids of their rows and columns."""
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
    """Return a table's values. pandas would give objects for nullable or mixed numbers."""
    values = table.to_numpy()
    types = table.dtypes if table.ndim == 2 else [table.dtype]
    if values.dtype == object and all(getattr(dtype, "kind", "O") in "biuf" for dtype in types):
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
    """The rows and columns that were evaluated."""

    shape: tuple[int, int]
    row_ids: np.ndarray | None = None  # (rows,), as text
    column_ids: np.ndarray | None = None  # (columns,)
    missing_from_run: int = 0  # how many judged queries have no scores
    only_in_run: int = 0  # how many queries have scores, but no judgment
    # With `indexes`, (rows of the table,): the position of each row's query among the queries.
    query_of_row: np.ndarray | None = None
    run_depth: int | None = None  # the length of the longest list, if the scores were a run

    def ids(self, direction: str) -> np.ndarray | None:
        return self.row_ids if direction == "rows" else self.column_ids
