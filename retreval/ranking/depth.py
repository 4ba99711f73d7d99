"""How deep metrics look into a ranking. What lies beyond cannot move their values."""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple


class Depth(NamedTuple):
    """A query's depth is the deepest of these. A threshold is a `rel`, or 0 for any grade."""

    rank: int = 0
    to_r: float | None = None  # to rank R, counted under this threshold
    to_first: frozenset[float] = frozenset()  # to the first item that reaches each threshold
    to_last: float | None = None  # to the last item that reaches this threshold

    @property
    def is_whole(self) -> bool:
        return self.to_last == 0

    @property
    def is_fixed(self) -> bool:
        """Whether it is known before the scores are."""
        return self.to_last is None and not self.to_first


WHOLE = Depth(to_last=0.0)


def deepest_of(depths: Iterable[Depth]) -> Depth:
    ranks, to_r, to_first, to_last = zip(*depths, strict=True)
    found = Depth(max(ranks), _lowest(to_r), frozenset().union(*to_first), _lowest(to_last))
    return WHOLE if found.is_whole else found


def _lowest(thresholds: Iterable[float | None]) -> float | None:
    return min((threshold for threshold in thresholds if threshold is not None), default=None)
