"""One evaluation, settled, and how it turns a block of scores into per-query values."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

import numpy as np

from ..backends import Array
from ..backends.arrays import as_stored
from ..inputs.lined_up import Inputs
from ..metrics import Metric
from ..metrics.curves import cutoff_grid, sum_curves
from ..protocols import Settings
from ..ranking.building import apply_tie_rule, count_tied
from ..ranking.contract import NaNScore
from ..ranking.depth import WHOLE, deepest_of
from ..ranking.engine import Engine
from ..ranking.facts import relevant_count
from ..ranking.ranking import Ranking
from ..ranking.reductions import Ties
from ..relevance.merging import Kind
from ..relevance.probes import GradedProbes
from ..scores.blocks import Block
from .scheduling import nan_error
from .sorting_out import surrounded, without_ignored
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
        self.depth = WHOLE if self.curves or self.settings.judged_only else deepest_of(depths)
        self._choose_probes()
        self._needs_surroundings = self.judged is not None or any(
            metric.definition.reads_every_item for metric in self.metrics
        )

    def _choose_probes(self) -> None:
        """Beside the relevant items. The judged ones are listed only if something reads them."""
        inputs = self.inputs
        self.judged: Literal["listed", "all"] | None = None
        others = [(inputs.unranked, Kind.UNRANKED), *((of, Kind.IGNORED) for of in inputs.removals)]
        if self.settings.reads_judgments:
            pooled, zeros = inputs.relevance.pooled(), inputs.relevance.judged_zeros()
            self.judged = "all" if zeros is None else "listed"
            others += [(zeros, Kind.ZERO), (pooled, Kind.POOLED)]
        self.other_probes = [(source, kind) for source, kind in others if source is not None]

    @property
    def bytes_per_probe(self) -> int:
        if self._needs_surroundings:
            return self.engine.bytes_per_probe + 2 * _BYTES_PER_MOVED_PROBE
        is_plain = self.settings.ties == "first" and not self.other_probes and not self.curves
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
        judged_counts = self._judged_counts(graded, start)
        if self._needs_surroundings:
            rules = (self.judged == "listed", self.settings.judged_only, self.settings.ties)
            ranking = surrounded(ranking, graded, lengths, judged_counts, *rules)
        else:
            ranking = without_ignored(ranking, graded)
        tie_counts = count_tied(ranking, self.depth)
        ranking = apply_tie_rule(ranking, self.settings.ties)
        values = [
            metric.per_query(ranking.at_least(threshold) if threshold else ranking)
            for metric, threshold in zip(self.metrics, self._thresholds, strict=True)
        ]
        curves = sum_curves(ranking, self.cutoffs(axis)) if self.curves else None
        return Scored(
            *(start, start + len(probes), values, graded.checksums, tie_counts, curves, nan_tails),
            self._non_relevant_counts(graded, judged_counts),
        )

    def _judged_counts(self, graded: GradedProbes, start: int) -> Array | None:
        counts = self.inputs.item_counts
        if counts is None or graded.judged_counts is None:
            return graded.judged_counts
        lacked = self.inputs.queries.shape[1] - counts[start : start + len(graded.probes)]
        return graded.judged_counts - self.engine.backend.asarray(lacked.astype(float))

    def _non_relevant_counts(self, graded: GradedProbes, judged: Array | None) -> Array | None:
        """If there are none, a metric that sees only judged items is perfect."""
        if judged is None:
            return None
        thresholds = [
            threshold
            for metric, threshold in zip(self.metrics, self._thresholds, strict=True)
            if self.settings.judged_only or metric.definition.sees_judged_only
        ]
        return judged - graded.facts.known(relevant_count, min(thresholds)) if thresholds else None
