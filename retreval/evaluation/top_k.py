"""`top_k`: each query's best items, exactly, from any source of scores."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from ..backends import HOST
from ..backends.arrays import MAX_SIDE
from ..backends.csr import Lists, bounds_of
from ..choices import SIDES, BackendName, KernelName, Side
from ..errors import InputError, check_choice, check_count, check_switch
from ..inputs.align import Inputs, align
from ..inputs.checks import self_pairs
from ..inputs.convert import RelevanceLike, ScoresLike, as_scores
from ..inputs.ids import Ids
from ..inputs.ignore import id_pairs_of
from ..inputs.pair_sources import pairs_of_indices
from ..inputs.relevance import Relevance
from ..inputs.run import Run
from ..inputs.scores import ReadPlan, Scores
from ..progress import ProgressBar
from ..ranking.blocks import Block, ListBlock, WholeBlock
from ..ranking.contract import Best, NaNScore
from ..ranking.engine import Engine
from ..ranking.sort import rank_keys
from .evaluate import Options, engine_for, settle_order
from .job import Job
from .loop import Span, costs_of_scores, each_block, nan_error, plan, within_memory

_BYTES_PER_KEPT = 120


def top_k(
    scores: ScoresLike,
    k: int,
    direction: Side = "rows",
    ignore: RelevanceLike | None = None,
    *,
    exclude_self: bool = False,
    lower_is_better: bool | None = None,
    backend: BackendName = "auto",
    device: Any = None,
    kernel: KernelName = "auto",
    memory: int | str | None = None,
    threads: int | None = None,
    progress: bool | None = None,
) -> Run:
    """Each query's `k` best items, with ties by lower index. The arguments are `evaluate`'s.

    The run's scores are higher for better, so distances come back negated.
    """
    k, axis = check_count("k", k), SIDES.index(check_choice("direction", direction, SIDES))
    source = as_scores(scores)
    if isinstance(source, Run) and axis:
        raise InputError("A run lists only each row's items, so its columns have no top k.")
    inputs = without_relevance(source, ignore)
    if exclude_self is not None and check_switch("exclude_self", exclude_self):
        inputs.ignored += (self_pairs(inputs),)
    lower = settle_order(lower_is_better, inputs) and not inputs.is_ranked
    options = Options(
        scores, {}, backend=backend, device=device, kernel=kernel, memory=memory, threads=threads
    )
    return _as_run(inputs, engine_for(inputs, options), axis, k, lower, progress)


def run_of_job(job: Job, k: int) -> Run:
    """The top k of an evaluation's first direction, without the pairs that it ignored."""
    inputs = job.inputs
    if inputs.unranked is not None:
        inputs = replace(inputs, ignored=(*inputs.ignored, inputs.unranked))
    if inputs.ties_by_id:
        # The relevance knows only some of the items, so start again from the scores' own.
        inputs, lined_up = without_relevance(inputs.given, None), inputs
        ids = (Ids(inputs.queries.row_ids), Ids(inputs.queries.column_ids))
        for source in lined_up.ignored:
            pairs = id_pairs_of(source, lined_up.queries.row_ids, lined_up.queries.column_ids)
            inputs.ignored += (pairs.placed(ids, inputs.queries.shape, warns=False),)
    return _as_run(inputs, job.engine, job.axes[0], k, job.lower_is_better, job.progress)


def _as_run(
    inputs: Inputs, engine: Engine, axis: int, k: int, lower_is_better: bool, progress: bool | None
) -> Run:
    bounds, scores, items = best_of(inputs, engine, axis, k, lower_is_better, progress)
    query_ids, item_ids = inputs.item_ids(1 - axis), inputs.item_ids(axis)
    return Run(
        bounds,
        scores,
        query_ids,
        items,
        item_ids,
        width=k,
        is_ranked=True,
        rescoring=inputs.scores.rescoring,
    )


def best_of(
    inputs: Inputs, engine: Engine, axis: int, k: int, lower_is_better: bool, progress: bool | None
) -> Best:
    """Best first, and higher for better."""
    scores, (count, length) = inputs.scores, inputs.queries.shape[:: -1 if axis else 1]
    k, parts = min(k, scores.longest(axis)), []
    kept = [source.kept(HOST, axis) for source in inputs.ignored]
    known = sum(
        (listing.counts for listing in kept if listing is not None), np.zeros(count, np.int64)
    )
    listing_bytes = length * sum(
        of.bytes_per_cell for of, own in zip(inputs.ignored, kept, strict=True) if own is None
    )
    remaining = range(count)

    def worker_for(strip: Span) -> Callable[[Block, Span], Best]:
        # Here, since a download on a worker's thread would not follow the caller's stream.
        held = [
            None if of.device_name == "cpu" else of.read(HOST, axis, *strip)
            for of in inputs.ignored
        ]

        def work(block: Block, span: Span) -> Best:
            start, stop = span
            removed = [
                (
                    source.read(HOST, axis, *span)
                    if own is None
                    else own.part(start - strip[0], stop - strip[0])
                ).of(np.arange(stop - start))
                for source, own in zip(inputs.ignored, held, strict=True)
            ]
            try:
                best = best_in(block, stop - start, engine, k, removed, lower_is_better)
            except NaNScore as found:
                raise nan_error(scores, axis, start, found) from None
            return best._replace(scores=_shown(scores, engine, axis, start, best, lower_is_better))

        return work

    def attempt(memory: int) -> None:
        nonlocal remaining
        read_plan = ReadPlan(
            engine,
            memory,
            None
            if listing_bytes
            else k + int(known.max() if engine.bytes_per_cell else known.mean()),
        )
        reader = scores.reader(axis, read_plan)
        costs = costs_of_scores(read_plan, reader, scores.longest(axis))
        on_device = any(of.device_name != "cpu" for of in inputs.ignored)
        costs = costs._replace(
            per_query=costs.per_query
            + _BYTES_PER_KEPT * k
            + listing_bytes * (1 + _BYTES_PER_KEPT // 5),
            counted=[*costs.counted, (bounds_of(known), _BYTES_PER_KEPT)],
            per_strip_query=costs.per_strip_query + listing_bytes * on_device,
        )
        cuts = plan(remaining, costs, memory, engine.threads, engine.backend.on_gpu)
        for best in each_block(engine, reader, cuts, worker_for):
            parts.append(best)
            remaining = remaining[len(best.bounds) - 1 :]
            advance(len(best.bounds) - 1)

    with (
        ProgressBar("Selecting", count, progress) as advance,
        engine.active(),
        np.errstate(all="ignore"),
    ):
        within_memory(engine, length, attempt)
    sizes, values, items = zip(*((np.diff(part.bounds), *part[1:]) for part in parts), strict=True)
    return Best(bounds_of(np.concatenate(sizes)), np.concatenate(values), np.concatenate(items))


def best_in(
    block: Block, count: int, engine: Engine, k: int, removed: list[Lists], lower_is_better: bool
) -> Best:
    """The `k` best of each of a block's `count` queries, best first, as the block scores them."""
    if isinstance(block, ListBlock):
        assert block.items is not None
        bounds, scores, items = block.bounds, block.scores, block.items
    else:
        assert isinstance(block, WholeBlock)
        counts = sum((np.diff(lists.bounds) for lists in removed), np.full(count, k))
        bounds, scores, items = block.best(engine, counts, lower_is_better)
    order = HOST.order_segments(rank_keys(HOST, scores, lower_is_better)[0], bounds)
    queries = np.arange(len(bounds) - 1).repeat(np.diff(bounds))
    if removed:
        gone = np.concatenate([lists.cells(MAX_SIDE) for lists in removed])
        is_kept = ~np.isin(queries * MAX_SIDE + items[order], gone)
        order, queries = order[is_kept], queries[is_kept]
    sizes = np.bincount(queries, minlength=len(bounds) - 1)
    order = order[np.arange(order.size) - bounds_of(sizes)[queries] < k]
    return Best(bounds_of(np.minimum(sizes, k)), scores[order], items[order])


def _shown(
    scores: Scores, engine: Engine, axis: int, start: int, best: Best, lower_is_better: bool
) -> np.ndarray:
    values = scores.shown(engine.backend, axis, start, best.bounds, best.scores)
    if not lower_is_better:
        return values
    return (
        -values
        if values.dtype.kind == "f"
        else -values.astype(np.int64 if values.itemsize < 8 else float)
    )


def without_relevance(scores: Scores | Run, ignore: Any) -> Inputs:
    """Lined up with a relevance that has the scores' own rows and columns, and no relevant pair."""
    if isinstance(scores, Scores):
        return align(
            scores, Relevance(pairs_of_indices([], [], None, scores.shape), scores.ids), ignore
        )
    run, queries = scores.numbered(), len(scores.bounds) - 1
    assert run.entry_items is not None
    items = int(run.entry_items.max(initial=0)) + 1
    if run.gallery_ids is not None:
        items = max(items, len(run.gallery_ids))
    else:  # only what is ignored can say how many items there are
        shape = ignore.shape if hasattr(ignore, "shape") else np.shape(ignore)
        items = max(items, shape[-1] if shape else queries)
    judged = Relevance(
        pairs_of_indices([], [], None, (queries, items)), (Ids(run.query_ids), Ids(run.gallery_ids))
    )
    return align(replace(run, query_ids=None, gallery_ids=None), judged, ignore)
