"""One evaluation with its settings chosen, and how it turns scores into per-query values."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Literal, NamedTuple

import numpy as np

from ..backends import Array, Backend
from ..backends.arrays import as_stored
from ..backends.budget import cut
from ..inputs.align import Inputs
from ..inputs.scores import ReadPlan
from ..metrics import Metric
from ..metrics.curves import cutoff_grid, sum_curves
from ..progress import ProgressBar
from ..protocols import Settings
from ..ranking.blocks import Block
from ..ranking.contract import WHOLE, NaNScore, deepest_of, refuse_nan
from ..ranking.engine import Engine
from ..ranking.probes import GradedProbes, Kind, ProbeReader
from ..ranking.ranking import Ranking, relevant_count
from ..ranking.reductions import Ties
from ..ranking.ties import apply_tie_rule, count_tied, surrounded, without_ignored
from .loop import Span, costs_of_scores, each_block, nan_error, plan, within_memory

# Beyond the engine's own: tie groups' bounds, moved ranks and the metrics' temporaries.
_BYTES_PER_MOVED_PROBE = 160


# A computed grade such as (1 + 1/5) / 3 may fall this far short of the number that it stands for.
_ROUNDING = {"float32": 2.0**-22, "float64": 2.0**-48}

# A GPU is waited for once in this many blocks, so that a NaN is found soon after it is met.
_BLOCKS_A_DOWNLOAD = 64
# For probes that are not prepared: their items and grades, and sorting those into levels.
_BYTES_PER_LISTED_PROBE = 64
# Planning would take as long as ranking these, and no cell costs more than this.
_CELLS_NOT_WORTH_CUTTING, _MOST_BYTES_PER_CELL = 30_000, 400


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
        others = [(inputs.unranked, Kind.UNRANKED), *((of, Kind.IGNORED) for of in inputs.ignored)]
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


def score_blocks(job: Job, part: int = 0, parts: int = 1) -> list[Tally]:
    """For each direction, the tally of one of `parts` shares of its queries."""
    shape, engine = job.inputs.queries.shape, job.engine
    shares = {
        axis: range(shape[axis] * part // parts, shape[axis] * (part + 1) // parts)
        for axis in job.axes
    }
    tallies = {
        axis: Tally(share.start, np.empty((len(job.metrics), len(share))), {})
        for axis, share in shares.items()
    }
    waiting: list[tuple[int, Scored]] = []

    def collect() -> None:
        if not waiting:
            return
        on_host = download(engine.backend, [block for _, block in waiting])
        for (axis, _), block in zip(waiting, on_host, strict=True):
            try:
                refuse_nan(block.nan_tails, job.inputs.scores.longest(axis))
            except NaNScore as found:
                raise nan_error(job.inputs.scores, axis, block.start, found) from None
            tallies[axis].add(block)
        waiting.clear()

    def attempt(axis: int, memory: int) -> None:
        for block in _scored_blocks(job, axis, shares[axis], memory):
            shares[axis] = range(block.stop, shares[axis].stop)  # what another attempt has left
            if engine.backend.name == "numpy":
                tallies[axis].add(block)
            else:
                waiting.append((axis, block))
            if len(waiting) >= _BLOCKS_A_DOWNLOAD:
                collect()
            advance(block.stop - block.start)

    total, show = sum(map(len, shares.values())), job.progress if part == 0 else False
    with (
        ProgressBar("Ranking", total, show) as advance,
        engine.active(),
        np.errstate(all="ignore"),
    ):
        for axis in job.axes:
            within_memory(engine, shape[1 - axis], partial(attempt, axis))
        collect()
    return list(tallies.values())


def _scored_blocks(job: Job, axis: int, share: range, memory: int) -> Iterator[Scored]:
    if not share:
        return
    engine, inputs, length = job.engine, job.inputs, job.inputs.queries.shape[1 - axis]
    item_ids = inputs.item_ids(axis)
    probes = ProbeReader(
        inputs.relevance, job.other_probes, engine.backend, axis, job.depth, item_ids, job.judged
    )
    read_plan = _demand(job, probes, memory)
    scores = inputs.reader(axis, read_plan)

    if (
        probes.whole is not None
        and len(share) * inputs.scores.longest(axis)
        <= _CELLS_NOT_WORTH_CUTTING
        <= memory / _MOST_BYTES_PER_CELL
    ):
        span = (share.start, share.stop)
        yield job.score(scores.read(*span), probes.whole.part(*span), axis, share.start)
        return

    costs = costs_of_scores(read_plan, scores, inputs.scores.longest(axis))
    per_probe = job.bytes_per_probe + (0 if probes.whole else _BYTES_PER_LISTED_PROBE)
    listing = probes.bytes_per_cell * length
    costs = costs._replace(
        per_query=costs.per_query + 8 * len(job.metrics) + listing * probes.in_threads,
        counted=[*costs.counted, *([] if probes.bounds is None else [(probes.bounds, per_probe)])],
        per_strip_query=costs.per_strip_query + listing * (not probes.in_threads),
        per_unknown_probe=per_probe if listing else 0,
    )
    cuts = plan(share, costs, memory, engine.threads, engine.backend.on_gpu)

    def worker_for(strip: Span) -> Callable[[Block, Span], list[Scored]]:
        held = None if probes.in_threads else probes.read(*strip)

        def work(block: Block, span: Span) -> list[Scored]:
            if probes.whole is not None:
                return [job.score(block, probes.whole.part(*span), axis, span[0])]
            lists = (
                probes.read(*span)
                if held is None
                else held.within(span[0] - strip[0], span[1] - strip[0])
            )
            return [
                job.score(
                    block.part(low, high), lists.within(low, high).merged(), axis, span[0] + low
                )
                for low, high in cut(lists.bounds, cuts.piece_probes)
            ]

        return work

    for pieces in each_block(engine, scores, cuts, worker_for):
        yield from pieces


def _demand(job: Job, probes: ProbeReader, memory: int) -> ReadPlan:
    if probes.whole is None:
        is_known = job.depth.is_fixed and job.depth.to_r is None and not job.other_probes
        return ReadPlan(job.engine, memory, job.depth.rank if is_known else None)
    whole, depth = probes.whole.probes, None
    if whole.has_fixed_depth:
        # The compiled keeper gives each query its own room, and the others give all the most.
        is_compiled = job.engine.backend.is_compiled
        depth = int(whole.depths.mean()) if is_compiled else whole.deepest  # type: ignore[union-attr]
    return ReadPlan(job.engine, memory, depth, whole.longest)
