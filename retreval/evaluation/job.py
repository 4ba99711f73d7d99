"""One evaluation, settled, and how it turns a block of scores into per-query values."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ..backends.arrays import as_stored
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
from .inputs import Inputs
from .scheduling import nan_error
from .tally import Scored

# Beyond the engine's own: tie groups' bounds, moved ranks and the metrics' temporaries.
_BYTES_PER_MOVED_PROBE = 160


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
        self._thresholds = [as_stored(metric.rel or 0.0, grade_type) for metric in self.metrics]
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
            ranks = block.rank(self.engine, probes, self.settings.lower_is_better)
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
