"""One evaluation, settled, and how it turns a block of scores into per-query values."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ..backends.arrays import as_stored
from ..inputs.lined_up import Inputs
from ..metrics import Metric
from ..metrics.curves import cutoff_grid, sum_curves
from ..protocols import Settings
from ..ranking.building import apply_tie_rule, count_tied, drop_entries
from ..ranking.contract import NaNScore
from ..ranking.depth import WHOLE, deepest_of
from ..ranking.engine import Engine
from ..ranking.ranking import Ranking
from ..ranking.reductions import Ties
from ..relevance.probes import GradedProbes, Kind
from ..scores.blocks import Block
from .scheduling import nan_error
from .tally import Scored

# Beyond the engine's own: tie groups' bounds, moved ranks and the metrics' temporaries.
_BYTES_PER_MOVED_PROBE = 160


# A computed grade such as (1 + 1/5) / 3 may fall this far short of the number that it stands for.
_ROUNDING = {"float32": 2.0**-22, "float64": 2.0**-48}


def threshold_of(rel: float | None, grade_type: str) -> float:
    """The least grade that is relevant, or 0 for any."""
    return 0.0 if rel is None else as_stored(rel, grade_type) * (1 - _ROUNDING.get(grade_type, 0))


@dataclass(eq=False)
class Job:
    inputs: Inputs
    settings: Settings
    engine: Engine
    curves: bool
    progress: bool | None

    def __post_init__(self) -> None:
        self.axes = [int(direction == "columns") for direction in self.settings.directions]
        self.metrics = self.settings.distinct_metrics
        grade_type = self.inputs.relevance.grade_type
        self.lower_is_better = self.settings.lower_is_better and not self.inputs.is_ranked
        self._thresholds = [threshold_of(metric.rel, grade_type) for metric in self.metrics]
        depths = map(Metric.depth, self.metrics, self._thresholds)
        self.depth = WHOLE if self.curves else deepest_of(depths)

    @property
    def bytes_per_probe(self) -> int:
        is_plain = self.settings.ties == "first" and not self.inputs.removals and not self.curves
        return self.engine.bytes_per_probe + (0 if is_plain else _BYTES_PER_MOVED_PROBE)

    def cutoffs(self, axis: int) -> list[int]:
        return cutoff_grid(self.inputs.scores.longest(axis))

    def score(self, block: Block, graded: GradedProbes, axis: int, start: int) -> Scored:
        backend, probes, lengths = self.engine.backend, graded.probes, block.lengths
        try:
            ranks = block.rank(self.engine, probes, self.lower_is_better)
        except NaNScore as found:
            raise nan_error(self.inputs.scores, axis, start, found) from None
        deepest = lengths if isinstance(lengths, int) else max(1, int(np.max(lengths)))
        ranking = Ranking(
            *(backend, ranks.offsets, ranks.rank, ranks.order, graded.grades, deepest),
            facts=graded.facts,
            reducer=self.engine.reducer,
            ties=Ties(ranks.tie_start, ranks.tie_size),
            first_query=start,
        )
        nan_tails = ranks.nan_tails
        del ranks
        if graded.ignored_counts is not None and (ignored := int(graded.ignored_counts.sum())):
            is_ignored = backend.take(graded.kinds, ranking.order) == int(Kind.IGNORED)
            kept = probes.size - ignored if ranking.size == probes.size else None
            ranking = drop_entries(ranking, is_ignored, kept)
        tie_counts = count_tied(ranking, self.depth)
        ranking = apply_tie_rule(ranking, self.settings.ties)
        values = [
            metric.per_query(ranking.at_least(threshold) if threshold else ranking)
            for metric, threshold in zip(self.metrics, self._thresholds, strict=True)
        ]
        curves = sum_curves(ranking, self.cutoffs(axis)) if self.curves else None
        return Scored(
            start, start + len(probes), values, graded.checksums, tie_counts, curves, nan_tails
        )
