"""The one rule: where two inputs both have ids, they are matched by id.

Ids that were given as such, or read from a file, must agree. A data frame always has labels, which
may be leftovers, so those that cannot be matched give way to positions, with a warning.
"""

from __future__ import annotations

import re
from itertools import repeat
from typing import Literal, NamedTuple

import numpy as np

from ..errors import InputError, some, warn
from .spelling import refuse_repeats, repeated

_NUMBER = re.compile(r"\d+(\.0*)?")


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
