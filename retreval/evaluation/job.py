"""One evaluation with its settings chosen, and how it turns scores into per-query values."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal, TypeAlias

import numpy as np

from ..backends import Array
from ..backends.arrays import as_stored
from ..backends.budget import outcome, run_steps, workers
from ..inputs.align import Inputs
from ..inputs.scores import BlockReader, ReadPlan
from ..metrics import Metric
from ..metrics.ranks import cutoff_grid, sum_curves
from ..protocols import Settings
from ..ranking.blocks import Block, HeldBlock, rank_without
from ..ranking.contract import WHOLE, Kind, NaNScore, Ranks, deepest_of, refuse_nan
from ..ranking.engine import Engine
from ..ranking.probes import AnyLists, GradedProbes, ProbeBuilder
from ..ranking.ranking import (
    Ranking,
    apply_tie_rule,
    count_tied,
    relevant_count,
    surrounded,
    without_ignored,
)
from ..ranking.reductions import Reducer
from .loop import BlockLoop, nan_error, progress_bar

# One block's flat arrays by name, on the backend until they are downloaded. `Job.score` lists them.
Measured: TypeAlias = dict[str, Array]

# Beyond the engine's own: tie groups' bounds, moved ranks and the metrics' temporaries.
_BYTES_PER_MOVED_PROBE = 160
# Averaging over ties in array operations. A kernel takes nothing.
_BYTES_PER_AVERAGED_PROBE = 110
# For probes that are not prepared: their items and grades, and sorting those into levels.
_BYTES_PER_LISTED_PROBE = 64
# A metric's value for one query, or the few numbers that it is finished from.
_BYTES_PER_VALUE = 32
# From this many pairs on, listing a direction takes far longer than starting a thread.
_CELLS_WORTH_THREADS = 10_000_000
# A computed grade such as (1 + 1/5) / 3 may fall this far short of the number that it stands for.
_ROUNDING = {"float32": 2.0**-22, "float64": 2.0**-48}
# A GPU is waited for once in this many blocks, so that a NaN is found soon after it is met.
_BLOCKS_A_DOWNLOAD = 64


@dataclass(eq=False)
class Tally:
    """What was measured for some queries of one direction, on the host.

    The tallies of blocks, of calls and of processes all `join` into one.
    """

    values: np.ndarray  # (metrics, queries); NaN for a query with nothing to find
    checksums: dict[str, np.ndarray]  # each (queries,); they tell whether two relevances are one
    within_depth: float = 0.0  # how many relevant items rank as deep as the metrics look
    tied: float = 0.0  # how many of those are tied with another item
    curve_sums: np.ndarray | float = 0.0  # as `sum_curves` gives them, if curves are wanted
    lacks_non_relevant: bool = (
        True  # the judged non-relevant items were counted, and there are none
    )
    sampled_scores: list[np.ndarray] = field(default_factory=list)  # `Inputs.sampled_scores`

    @staticmethod
    def join(parts: Sequence[Tally]) -> Tally:
        """The queries of all `parts`, in order. The sampled scores are the first part's."""
        filled = [part for part in parts if part.values.shape[1]] or [parts[0]]
        return Tally(
            values=np.concatenate([part.values for part in filled], axis=1),
            checksums={
                name: np.concatenate([part.checksums[name] for part in filled])
                for name in filled[0].checksums
            },
            within_depth=sum(part.within_depth for part in filled),
            tied=sum(part.tied for part in filled),
            curve_sums=sum(part.curve_sums for part in filled),
            lacks_non_relevant=all(part.lacks_non_relevant for part in filled),
            sampled_scores=parts[0].sampled_scores,
        )

    def take(self, queries: np.ndarray) -> Tally:
        """The values and checksums of these queries, in this order. The totals stay."""
        checksums = {name: sums[queries] for name, sums in self.checksums.items()}
        return replace(self, values=self.values[:, queries], checksums=checksums)


def threshold_of(rel: float | None, grade_type: str) -> float:
    """The least grade that is relevant, or 0 for any."""
    return 0.0 if rel is None else as_stored(rel, grade_type) * (1 - _ROUNDING.get(grade_type, 0))


@dataclass(eq=False)
class Job(BlockLoop[list[tuple[int, Measured]]]):
    """An evaluation that is ready to run: what is ranked, by which rules, and on which engine.

    `score` measures one block. As a `BlockLoop`, the job takes its directions one after the other.
    """

    inputs: Inputs
    settings: Settings
    engine: Engine
    curves: bool
    progress: bool | None

    def __post_init__(self) -> None:
        self.axes = [int(direction == "columns") for direction in self.settings.directions]
        super().__init__(self.inputs.scores, self.axes[0], self.engine)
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
        """Note the probes beside the relevant items. Judged ones count only if they are read."""
        inputs = self.inputs
        self.judged: Literal["listed", "all"] | None = None
        others = [(inputs.unranked, Kind.UNRANKED)]
        others += [(source, Kind.IGNORED) for source in inputs.ignored]
        others += [(source, Kind.FILTERED) for source in inputs.filtered]
        if self.settings.reads_judgments:
            pooled, zeros = inputs.relevance.pooled(), inputs.relevance.judged_zeros()
            self.judged = "all" if zeros is None else "listed"
            others += [(zeros, Kind.ZERO), (pooled, Kind.POOLED)]
        self.other_probes = [(source, kind) for source, kind in others if source is not None]

    @property
    def bytes_per_probe(self) -> int:
        """The working memory that ranking and measuring one probe takes."""
        if self._needs_surroundings:
            return self.engine.bytes_per_probe + 2 * _BYTES_PER_MOVED_PROBE
        ties, ranker_bytes = self.settings.ties, self.engine.bytes_per_probe
        if self.other_probes or self.curves or ties in ("last", "best", "worst"):
            return ranker_bytes + _BYTES_PER_MOVED_PROBE
        if ties == "first":
            return ranker_bytes
        if any(metric.reads_entries for metric in self.metrics):
            return ranker_bytes + _BYTES_PER_MOVED_PROBE
        is_fused = type(self.engine.reducer) is not Reducer
        return ranker_bytes + (0 if is_fused else _BYTES_PER_AVERAGED_PROBE)

    def probes(self, axis: int) -> ProbeBuilder:
        """The builder of the probes of the queries along `axis`."""
        inputs = self.inputs
        holds_rows = inputs.scores.holds_rows and not inputs.orders_by_id(axis)
        return ProbeBuilder(
            inputs.relevance,
            self.other_probes,
            self.engine.backend,
            axis,
            self.depth,
            inputs.item_ids(axis),
            self.judged,
            may_set_aside=bool(self.other_probes) and holds_rows and not self._needs_surroundings,
        )

    def cutoffs(self, axis: int) -> list[int]:
        """The ranks at which the curves are taken."""
        return cutoff_grid(self.inputs.scores.longest(axis))

    # One block

    def score(self, block: Block, graded: GradedProbes, axis: int, start: int) -> Measured:
        """Rank and measure a block whose first query is `start`, without waiting for the values."""
        backend, lengths, rule = self.engine.backend, block.lengths, self.settings.ties
        ranks = self._rank(block, graded, axis, start)
        measured = {f"checksum {name}": sums for name, sums in graded.checksums.items()}
        if ranks.nan_tails is not None:
            measured["nan tails"] = ranks.nan_tails
        if not ranks.has_ties:
            rule = "first"  # all rules then agree, and this one costs the least
        kept_count = _kept_count(graded, ranks)
        ranking = Ranking(
            backend,
            ranks.offsets,
            ranks.rank,
            ranks.order,
            graded.grades,
            deepest=lengths if isinstance(lengths, int) else max(1, int(np.max(lengths))),
            levels=graded.levels,
            reducer=self.engine.reducer,
            ties=(ranks.tie_start, ranks.tie_size),
            known_queries=ranks.queries,
            known_group_bounds=ranks.group_bounds,
            first_query=start,
        )
        del ranks  # so that each step below frees the arrays that it replaces

        judged_counts = self._judged_counts(graded, start)
        if self._needs_surroundings:
            lists_judged, judged_only = self.judged == "listed", self.settings.judged_only
            ranking = surrounded(
                ranking,
                graded.kinds,
                kept_count,
                lengths,
                judged_counts,
                lists_judged,
                judged_only,
                rule,
            )
        else:
            ranking = without_ignored(ranking, graded.kinds, kept_count)
        measured["tie counts"] = count_tied(ranking, self.depth)
        ranking = apply_tie_rule(ranking, rule)

        for at, (metric, threshold) in enumerate(zip(self.metrics, self._thresholds, strict=True)):
            measured[f"metric {at}"] = metric.measure(
                ranking.at_least(threshold) if threshold else ranking
            )
        if self.curves:
            measured["curves"] = sum_curves(ranking, self.cutoffs(axis))
        if (non_relevant := self._non_relevant_counts(graded, judged_counts)) is not None:
            measured["non-relevant"] = non_relevant
        return measured

    def _rank(self, block: Block, graded: GradedProbes, axis: int, start: int) -> Ranks:
        try:
            if graded.set_aside is None:
                return block.rank(self.engine, graded, self.lower_is_better)
            assert isinstance(block, HeldBlock)
            return rank_without(block, self.engine, graded, graded.set_aside, self.lower_is_better)
        except NaNScore as nan:
            raise nan_error(self.inputs.scores, axis, start, nan) from None

    def tally(self, measured: Measured, axis: int, start: int) -> Tally:
        """The tally of what `score` gave, once that is on the host."""
        try:
            refuse_nan(measured.get("nan tails"), self.inputs.scores.longest(axis))
        except NaNScore as nan:
            raise nan_error(self.inputs.scores, axis, start, nan) from None
        within_depth, tied = measured["tie counts"].reshape(2, -1).sum(axis=1).tolist()
        values = [metric.finish(measured[f"metric {at}"]) for at, metric in enumerate(self.metrics)]
        return Tally(
            values=np.array(values),
            checksums={
                name.removeprefix("checksum "): sums
                for name, sums in measured.items()
                if name.startswith("checksum ")
            },
            within_depth=within_depth,
            tied=tied,
            curve_sums=measured.get("curves", 0.0),
            lacks_non_relevant="non-relevant" in measured and not measured["non-relevant"].any(),
        )

    def _judged_counts(self, graded: GradedProbes, start: int) -> Array | None:
        """Each query's judged items, if a metric reads them; shape (queries,)."""
        counts = self.inputs.item_counts
        if counts is None or graded.judged_counts is None:
            return graded.judged_counts
        lacked = self.inputs.queries.shape[1] - counts[start : start + len(graded)]
        return graded.judged_counts - self.engine.backend.asarray(lacked.astype(float))

    def _non_relevant_counts(self, graded: GradedProbes, judged: Array | None) -> Array | None:
        """Each query's judged items that are not relevant, if a metric sees only judged items.

        Where there are none, such a metric is perfect whatever the order.
        """
        if judged is None:
            return None
        thresholds = [
            threshold
            for metric, threshold in zip(self.metrics, self._thresholds, strict=True)
            if self.settings.judged_only or metric.definition.sees_judged_only
        ]
        return judged - graded.levels.known(relevant_count, min(thresholds)) if thresholds else None

    # The loop over the blocks

    def tallies_of(self, shares: list[range], advance: Callable[[int], None]) -> list[Tally]:
        """For each direction, the tally of its share of the queries, with one download for all."""
        self._ranked_inputs = self.inputs  # whose scores shared work may replace
        self._builders: dict[int, ProbeBuilder] = {}
        self._waiting: list[tuple[int, int, Measured]] = []  # each with its axis and first query
        empty = Tally(np.empty((len(self.metrics), 0)), {})
        self._tallies = {axis: [empty] for axis in self.axes}
        # The strip's lists, if the threads cannot read them.
        self._held: list[AnyLists] | None = None
        self._held_start = 0

        held_bytes, memory = self._share_work(shares, advance), self.engine.memory
        for axis, share in zip(self.axes, shares, strict=True):
            self.axis = axis
            if held_bytes is None:
                self.run(share, advance)
            else:
                self.run(share, memory=max(memory - held_bytes, memory // 4))
        with self.engine.active(), np.errstate(all="ignore"):
            samples = self._download(self.inputs.sampled_scores)
        tallies = [Tally.join(parts) for parts in self._tallies.values()]
        tallies[0].sampled_scores = samples
        self._tallies, self._held, self._ranked_inputs = {}, None, self.inputs
        return tallies

    def _share_work(self, shares: list[range], advance: Callable[[int], None]) -> int | None:
        """Let the scores serve all blocks at once, if they can. Returns the memory that this holds.

        Embeddings can so rank both directions from one product.
        """
        engine, inputs = self.engine, self.inputs
        counts = [inputs.queries.shape[axis] for axis in self.axes]
        is_by_id = any(inputs.orders_by_id(axis) for axis in self.axes)
        if is_by_id or list(map(len, shares)) != counts or not engine.backend.has_cheap_reads:
            return None
        with engine.active(), np.errstate(all="ignore"):
            self._builders = self._all_builders()
            probes = {
                axis: builder.whole
                for axis, builder in self._builders.items()
                if builder.whole is not None and builder.whole.set_aside is None
            }
            if len(probes) < len(self.axes):
                return None
            shared = inputs.scores.shared_work(probes, ReadPlan(engine, engine.memory))
            if shared is None:
                return None
            sizes = iter(np.diff(np.linspace(0, sum(counts), len(shared.steps) + 1, dtype=int)))
            run_steps(shared.steps, engine.threads, lambda: advance(int(next(sizes))))
        self._ranked_inputs = replace(inputs, scores=shared.scores)
        return shared.held_bytes

    def _all_builders(self) -> dict[int, ProbeBuilder]:
        """Each direction's builder. A large relevance's first lists are made side by side."""
        relevance = self.inputs.relevance
        is_slow = math.prod(relevance.shape) >= _CELLS_WORTH_THREADS and not relevance.cache
        if not is_slow or min(self.engine.threads, len(self.axes)) == 1:
            return {axis: self.probes(axis) for axis in self.axes}
        with workers(len(self.axes)) as submit:
            futures = {axis: submit(self.probes, axis) for axis in self.axes}
            return {axis: outcome(future) for axis, future in futures.items()}

    def open(self, memory: int) -> BlockReader:
        axis = self.axis
        self._builder = probes = self._builders.get(axis) or self.probes(axis)
        per_probe = self.bytes_per_probe + (0 if probes.whole else _BYTES_PER_LISTED_PROBE)
        listing = probes.bytes_per_cell * self.inputs.queries.shape[1 - axis]
        self.bytes_per_query = _BYTES_PER_VALUE * len(self.metrics)
        self.bytes_per_query += listing if probes.in_threads else 0
        self.bytes_per_strip_query = 0 if probes.in_threads else listing
        self.bytes_per_counted = [] if probes.bounds is None else [(probes.bounds, per_probe)]
        self.bytes_per_unknown_probe = per_probe if listing else 0
        return self._ranked_inputs.reader(axis, self._read_plan(memory))

    def _read_plan(self, memory: int) -> ReadPlan:
        engine = self.engine
        read_plan = ReadPlan(engine, memory, lower_is_better=self.lower_is_better)
        probes = self._builder.whole
        if probes is None:
            is_known = self.depth.is_fixed and self.depth.to_r is None and not self.other_probes
            return read_plan._replace(depth=self.depth.rank) if is_known else read_plan
        depth = None
        if probes.depths is not None and probes.has_fixed_depth:
            depth = int(probes.depths.mean()) if engine.keeps_each_count else probes.deepest
        return read_plan._replace(depth=depth, most_probes=probes.longest)

    def hold(self, start: int, stop: int) -> None:
        if self._builder.whole is None and not self._builder.in_threads:
            self._held = None  # freed before the next is read
            self._held, self._held_start = self._builder.read(start, stop), start

    def work(self, block: Block, start: int, stop: int) -> list[tuple[int, Measured]]:
        probes = self._builder
        if probes.whole is not None:
            return [(start, self.score(block, probes.whole.part(start, stop), self.axis, start))]
        if self._held is None:
            listings = probes.read(start, stop)
        else:
            low, high = start - self._held_start, stop - self._held_start
            listings = [listing.part(low, high) for listing in self._held]
        pieces = []
        for low, high, graded in probes.pieces(listings, self.piece_probes):
            measured = self.score(block.part(low, high), graded, self.axis, start + low)
            pieces.append((start + low, measured))
        return pieces

    def keep(self, done: list[tuple[int, Measured]]) -> None:
        self._waiting += [(self.axis, start, measured) for start, measured in done]
        if self.engine.backend.has_cheap_reads or len(self._waiting) >= _BLOCKS_A_DOWNLOAD:
            self._download(())

    def _download(self, samples: Sequence[Array]) -> list[np.ndarray]:
        """Tally the waiting blocks, and return `samples` on the host: all for one wait."""
        backend = self.engine.backend
        arrays = [array for _, _, measured in self._waiting for array in measured.values()]
        arrays += [backend.flat(backend.asarray(sample)) for sample in samples]
        if not arrays:
            return []
        on_host = iter(backend.download(arrays))
        for axis, start, measured in self._waiting:
            fetched = {name: next(on_host) for name in measured}
            self._tallies[axis].append(self.tally(fetched, axis, start))
        self._waiting.clear()
        return [next(on_host).reshape(tuple(sample.shape)) for sample in samples]


def _kept_count(graded: GradedProbes, ranks: Ranks) -> int | None:
    """How many of the ranked probes are not ignored, if that is known without a look at them."""
    ranked = int(ranks.rank.shape[0])
    if graded.ignored_counts is None or not ranks.has_ignored or not graded.ignored_counts.any():
        return ranked
    return ranked - int(graded.ignored_counts.sum()) if ranked == graded.size else None


def score_blocks(job: Job, part: int = 0, parts: int = 1) -> list[Tally]:
    """For each direction, the tally of one of `parts` equal shares of its queries.

    Afterwards `job.engine` is the engine that ranked them, which may be a stand-in.
    """
    shape = job.inputs.queries.shape
    shares = [
        range(shape[axis] * part // parts, shape[axis] * (part + 1) // parts) for axis in job.axes
    ]

    def score_with(engine: Engine) -> list[Tally]:
        job.engine = engine
        shows_progress = job.progress if part == 0 else False
        with progress_bar("Ranking", sum(map(len, shares)), shows_progress) as advance:
            return job.tallies_of(shares, advance)

    return job.engine.run(score_with)
