"""Matching two lists of ids."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable

import numpy as np

from ..errors import InputError, some


def positions_of(
    wanted_ids: Iterable[object],
    held_ids: Iterable[object],
    what: str,
    sides: tuple[str, str] = ("relevance", "scores"),
) -> np.ndarray:
    """Where each wanted id stands among the held ones. Both must list the same ids, once each.

    `what` is such as "row", and `sides` names the owners of the two lists.
    """
    wanted, held = list(map(str, wanted_ids)), list(map(str, held_ids))
    if wanted == held or _only_numbered(wanted, held) or _only_numbered(held, wanted):
        return np.arange(len(held))
    for side, ids in zip(sides, (wanted, held), strict=True):
        if repeated := [name for name, count in Counter(ids).items() if count > 1]:
            raise InputError(
                f"The {what} ids of {side} repeat {some(repeated)}, so they cannot be matched. "
                "Give each its own id."
            )
    position = {name: index for index, name in enumerate(held)}
    if position.keys() != set(wanted):
        known = set(wanted)
        strays = (
            [name for name in wanted if name not in position],
            [name for name in held if name not in known],
        )
        seen = "; ".join(
            f"{len(ids):,} only in {side} ({some(ids)})"
            for side, ids in zip(sides, strays, strict=True)
            if ids
        )
        raise InputError(f"The {what} ids of {sides[0]} and {sides[1]} do not match: {seen}.")
    return np.array([position[name] for name in wanted])


def _only_numbered(ids: list[str], others: list[str]) -> bool:
    """pandas writes 0, 1, 2… for a table without ids. Beside real ids, they are only positions."""
    return (
        len(ids) == len(others)
        and all(name == str(at) for at, name in enumerate(ids))
        and not any(map(str.isdecimal, others))
    )
