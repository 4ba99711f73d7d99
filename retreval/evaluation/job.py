"""One block of queries, from its scores to its per-query values."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ..backends.arrays import as_stored
from ..backends.lists import Lists
from ..errors import InputError
from ..metrics.curves import cutoff_grid, sum_curves
from ..protocols import Settings
from ..ranking.building import build_ranking
from ..ranking.engine import Engine
from ..relevance.probes import merge_probes, probes_in_run
from ..scores.source import Block
from .inputs import Inputs


class Tally(NamedTuple):
    """All that outlives a block."""

    values: np.ndarray  # a row for each metric and one of checksums; a column for each query
    sums: np.ndarray  # relevant items retrieved, how many of them are tied, and the curves' sums

    @staticmethod
    def join(parts: Sequence[Tally]) -> Tally:
        values, sums = zip(*parts, strict=True)
        return Tally(np.concatenate(values, axis=1), np.sum(sums, axis=0))


@dataclass(frozen=True, eq=False)
class Job:
    inputs: Inputs
    settings: Settings
    engine: Engine
    curves: bool
    progress: bool | None

    @property
    def axes(self) -> list[int]:
        return [int(direction == "columns") for direction in self.settings.directions]

    @property
    def bytes_per_probe(self) -> int:
        """The ranks and grades, and the metrics' temporaries; tie groups double them."""
        plain = self.settings.ties == "first" and not self.inputs.removals and not self.curves
        return self.engine.bytes_per_probe + (80 if plain else 200)

    def cutoffs(self, axis: int) -> list[int]:
        return cutoff_grid(self.inputs.scores.length(axis))

    def score(self, block: Block, axis: int, start: int, lists: Sequence[Lists]) -> Tally:
        """`lists` are the relevant and then the removed items of the queries from `start` on."""
        settings, backend = self.settings, self.engine.backend
        length = self.inputs.queries.shape[1 - axis]
        probes = merge_probes(lists[0], lists[1:], length)
        if block.items is not None:
            probes = probes_in_run(probes, block.items, length)
            length = max(block.items.shape[1], int(np.diff(lists[0].bounds).max()))
        listed, ignored, summary = probes
        ranks = self.engine.rank(
            block.values, listed.offsets, listed.items, block.axis, settings.lower_is_better
        )
        if ranks.first_nan is not None:
            query, item = ranks.first_nan
            item = item if block.items is None else block.items[query, item]
            raise InputError(
                f"scores holds NaN at {self.inputs.scores.place(axis, start + query, item)}, which "
                "has no rank. Check the model's output, or give that pair -inf."
            )
        ranking, tied = build_ranking(ranks, listed, ignored, summary.levels, length, settings.ties)
        ranking.first_query = start
        del ranks

        rankings = {None: ranking} | {
            rel: ranking.at_least(as_stored(rel, self.inputs.relevance.grade_type))
            for rel in {metric.rel for metric in settings.distinct_metrics}
            if rel is not None
        }
        parts = [metric.per_query(rankings[metric.rel]) for metric in settings.distinct_metrics]
        parts += [summary.checksums, backend.full(1, ranking.size), tied]
        if self.curves:
            parts.append(sum_curves(ranking, self.cutoffs(axis)))
        # One array, so that a GPU reports once a block.
        flat = backend.to_numpy(backend.xp.concat(parts))
        edge = (len(settings.distinct_metrics) + 1) * len(listed)
        return Tally(flat[:edge].reshape(-1, len(listed)), flat[edge:])
