"""Scoring a share of the queries, in each direction, and bringing their values to the host."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

from ..backends.budget import cut
from ..ranking.contract import NaNScore, refuse_nan
from ..relevance.probe_reader import ProbeReader
from ..scores.blocks import Block
from ..scores.source import Demand
from ..support.progress import ProgressBar
from .job import Job
from .planning import Span, plan
from .scheduling import costs_of_scores, each_block, nan_error, within_memory
from .tally import Scored, Tally, download

# A GPU is waited for once in this many blocks, so that a NaN is found soon after it is met.
_BLOCKS_A_DOWNLOAD = 64
# For probes that are not prepared: their items and grades, and sorting those into levels.
_BYTES_PER_LISTED_PROBE = 64
# Planning would take as long as ranking these, and no cell costs more than this.
_CELLS_NOT_WORTH_CUTTING, _MOST_BYTES_PER_CELL = 30_000, 400


def walk(job: Job, part: int = 0, parts: int = 1) -> list[Tally]:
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
    demand = _demand(job, probes, memory)
    scores = inputs.reader(axis, demand)

    if (
        probes.whole is not None
        and len(share) * inputs.scores.longest(axis)
        <= _CELLS_NOT_WORTH_CUTTING
        <= memory / _MOST_BYTES_PER_CELL
    ):
        span = (share.start, share.stop)
        yield job.score(scores.read(*span), probes.whole.part(*span), axis, share.start)
        return

    costs = costs_of_scores(demand, scores, inputs.scores.longest(axis))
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


def _demand(job: Job, probes: ProbeReader, memory: int) -> Demand:
    if probes.whole is None:
        is_known = job.depth.is_fixed and job.depth.to_r is None and not job.other_probes
        return Demand(job.engine, memory, job.depth.rank if is_known else None)
    whole, depth = probes.whole.probes, None
    if whole.has_fixed_depth:
        # The compiled keeper gives each query its own room, and the others give all the most.
        is_compiled = job.engine.backend.is_compiled
        depth = int(whole.depths.mean()) if is_compiled else whole.deepest  # type: ignore[union-attr]
    return Demand(job.engine, memory, depth, whole.longest)
