"""All that outlives a block: a few values for each query."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ..backends import Array, Backend


class Scored(NamedTuple):
    """One block's flat arrays, on the backend until they are downloaded."""

    start: int
    stop: int
    values: list[Array]  # for each metric
    checksums: dict[str, Array]
    tie_counts: Array  # as `Reducer.count_tied` gives them
    curves: Array | None
    nan_tails: Array | None
    non_relevant: Array | None  # each query's judged non-relevant items, where that matters

    def arrays(self) -> list[Array]:
        optional = [of for of in (self.curves, self.nan_tails, self.non_relevant) if of is not None]
        return [*self.values, *self.checksums.values(), self.tie_counts, *optional]


def download(backend: Backend, blocks: Sequence[Scored]) -> list[Scored]:
    """On the host, for one wait."""
    arrays = iter(backend.download([array for block in blocks for array in block.arrays()]))
    return [
        Scored(
            block.start,
            block.stop,
            [next(arrays) for _ in block.values],
            {name: next(arrays) for name in block.checksums},
            next(arrays),
            None if block.curves is None else next(arrays),
            None if block.nan_tails is None else next(arrays),
            None if block.non_relevant is None else next(arrays),
        )
        for block in blocks
    ]


@dataclass(eq=False)
class Tally:
    """One direction's share of the queries."""

    first: int
    values: np.ndarray  # (metrics, queries)
    checksums: dict[str, np.ndarray]
    within_depth: float = 0.0  # relevant items
    tied: float = 0.0  # how many of those are tied with another item
    curve_sums: np.ndarray | float = 0.0
    lacks_non_relevant: bool = True  # they were counted, and there are none

    def add(self, block: Scored) -> None:
        span = slice(block.start - self.first, block.stop - self.first)
        for row, values in enumerate(block.values):
            self.values[row, span] = values
        for name, sums in block.checksums.items():
            if name not in self.checksums:
                self.checksums[name] = np.empty(self.values.shape[1])
            self.checksums[name][span] = sums
        counts = block.tie_counts
        within_depth, tied = (
            counts if counts.size == 2 else counts.reshape(2, -1).sum(axis=1)
        ).tolist()
        self.within_depth += within_depth
        self.tied += tied
        if block.non_relevant is None or block.non_relevant.any():
            self.lacks_non_relevant = False
        if block.curves is not None:
            self.curve_sums = self.curve_sums + block.curves

    @staticmethod
    def join(shares: Sequence[Tally]) -> Tally:
        shares = [share for share in shares if share.values.shape[1]]
        if len(shares) == 1:
            return shares[0]
        return Tally(
            shares[0].first,
            np.concatenate([share.values for share in shares], axis=1),
            {
                name: np.concatenate([share.checksums[name] for share in shares])
                for name in shares[0].checksums
            },
            sum(share.within_depth for share in shares),
            sum(share.tied for share in shares),
            sum(share.curve_sums for share in shares),
            all(share.lacks_non_relevant for share in shares),
        )
