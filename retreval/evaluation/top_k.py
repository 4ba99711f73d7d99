"""`top_k`: each query's best items, exactly, from any source of scores."""

from __future__ import annotations

import math
from dataclasses import replace
from functools import reduce
from operator import or_
from typing import Any

import numpy as np

from ..backends import HOST, Array, Backend
from ..backends.arrays import MAX_SIDE, is_float, type_name
from ..backends.csr import Lists, bounds_of
from ..choices import SIDES, Accept, BackendName, KernelName, Side
from ..errors import InputError, accepted_checks, argument, check_choice, check_count, check_switch
from ..inputs.align import Inputs, ScoresLike, as_scores, without_relevance
from ..inputs.checks import check_ignored_ids, resolve_order
from ..inputs.ids import Ids
from ..inputs.ignore import id_pairs_of, without_pairs
from ..inputs.relevance import RelevanceLike
from ..inputs.run import Run
from ..inputs.scores import BlockReader, ReadPlan
from ..inputs.self_matches import self_pairs
from ..ranking.blocks import Block, HeldBlock, ListBlock, MatrixBlock, WholeBlock
from ..ranking.contract import Best
from ..ranking.engine import Engine, choose_engine
from ..ranking.sort import rank_keys
from .job import Job
from .loop import BlockLoop, progress_bar

# A selected score and its item, and sorting them.
_BYTES_PER_KEPT = 120
# From this share of ignored pairs on, masking a copy of the scores is quicker than listing them.
_MANY_IGNORED = 1 / 64
# The mask, listing it, and the masked copy.
_BYTES_PER_MASKED_CELL = 32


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
    accept: Accept = None,
) -> Run:
    """Each query's `k` best items, exactly, as a `Run`. Ties go to the lower index.

    The scores are read block by block, so `Embeddings` and `BlockScores` are never held whole.

    Args:
        scores: A (queries, items) array, `Embeddings`, `BlockScores`, a `Run`, or any other scores
            that `evaluate` takes.
        k: How many items to keep for each query. A query that has fewer keeps them all.
        direction: Which are the queries: "rows" (the default) or "columns".
        ignore: Pairs to leave out: a boolean mask, which broadcasts, or any relevance.
        exclude_self: Leave out the diagonal, or the pairs of equal id. The default is False.
        lower_is_better: The scores are distances. By default they are not.
        backend, device, kernel, memory, threads, progress, accept: As in `evaluate`.

    Returns:
        A `Run` with the scores' ids. Its `indices` and `scores` have the shape (queries, k), best
        first, and -1 and -inf where a query has no more items. Its scores are higher for better,
        so distances come back negated.

    Raises:
        InputError: An argument is wrong, or a score is NaN.

    >>> run = top_k([[0.1, 0.9, 0.5], [0.7, 0.2, 0.7]], k=2)
    >>> run.indices.tolist()
    [[1, 2], [0, 2]]
    >>> run.scores.tolist()
    [[0.9, 0.5], [0.7, 0.7]]
    """
    k, axis = check_count("k", k), SIDES.index(check_choice("direction", direction, SIDES))
    source = as_scores(scores)
    if isinstance(source, Run) and axis:
        raise InputError("A run lists only each row's items, so its columns have no top k.")
    inputs = without_relevance(source, ignore)
    resolve_order(lower_is_better, inputs)
    if inputs.ignored_ids is not None:
        inputs.accepted = accepted_checks(accept)
        check_ignored_ids(inputs)
    if exclude_self is not None and check_switch("exclude_self", exclude_self):
        inputs.ignored += (self_pairs(inputs),)
    engine = choose_engine(
        inputs.scores.sample(), inputs.unsorted_cells, backend, device, kernel, memory, threads
    )
    return _as_run(inputs, engine, axis, k, inputs.lower_is_better, progress)


def run_of_job(job: Job, k: int) -> Run:
    """The top k of an evaluation's first direction, without the pairs that it ignored."""
    inputs = job.inputs
    if inputs.unranked is not None:
        inputs = replace(inputs, ignored=(*inputs.ignored, inputs.unranked))
    if inputs.filtered:
        unlisted = [without_pairs(source, inputs.relevance) for source in inputs.filtered]
        inputs = replace(inputs, ignored=(*inputs.ignored, *unlisted), filtered=())
    if inputs.ties_by_id:
        # The relevance knows only some of the items, so start again from the scores' own.
        inputs, aligned = without_relevance(inputs.given, None), inputs
        ids = (Ids(inputs.queries.row_ids), Ids(inputs.queries.column_ids))
        for source in aligned.ignored:
            pairs = id_pairs_of(source, aligned.queries.row_ids, aligned.queries.column_ids)
            inputs.ignored += (pairs.placed(ids, inputs.queries.shape),)
    return _as_run(inputs, job.engine, job.axes[0], k, job.lower_is_better, job.progress)


def _as_run(
    inputs: Inputs, engine: Engine, axis: int, k: int, lower_is_better: bool, progress: bool | None
) -> Run:
    best = engine.run(lambda chosen: best_of(inputs, chosen, axis, k, lower_is_better, progress))
    return Run(
        bounds=best.bounds,
        entry_scores=best.scores,
        query_ids=inputs.item_ids(1 - axis),
        entry_items=best.items,
        gallery_ids=inputs.item_ids(axis),
        width=k,
        is_ranked=True,
        rescoring=inputs.scores.rescoring,
    )


def best_of(
    inputs: Inputs, engine: Engine, axis: int, k: int, lower_is_better: bool, progress: bool | None
) -> Best:
    """Each query's `k` best items that are not ignored: best first, and higher for better."""
    loop = _Selecting(inputs, axis, engine, k, lower_is_better)
    with progress_bar("Selecting", inputs.queries.shape[axis], progress) as advance:
        loop.run(advance=advance)
    scores = np.concatenate([part.scores for part in loop.parts])
    return Best(
        bounds=bounds_of(np.concatenate([np.diff(part.bounds) for part in loop.parts])),
        scores=_negated(scores) if lower_is_better else scores,
        items=np.concatenate([part.items for part in loop.parts]),
    )


class _Selecting(BlockLoop[Best]):
    """Keeps the best items of each block.

    Where few pairs are ignored, it selects that many more items, and drops them. Where many are,
    it selects from a copy in which they have the worst score.
    """

    def __init__(
        self, inputs: Inputs, axis: int, engine: Engine, k: int, lower_is_better: bool
    ) -> None:
        super().__init__(inputs.scores, axis, engine)
        self.parts: list[Best] = []
        self._k = min(k, self.scores.longest(axis))
        self._lower_is_better = lower_is_better
        self._ignored = (*inputs.ignored, *inputs.filtered)
        self._in_threads = all(
            source.is_read_in_threads(engine.backend) for source in self._ignored
        )
        self._held: Array = None  # the strip's mask, if the threads cannot read it
        self._held_start = 0

        count, self._length = inputs.queries.shape[axis], inputs.queries.shape[1 - axis]
        self._ignored_counts = np.zeros(count, np.int64)
        self._reads_masks = False
        for source in self._ignored:
            if (listing := source.kept(HOST, axis)) is None:
                self._reads_masks = True
            else:
                self._ignored_counts += listing.counts
        if not self.scores.is_run and self._ignored_counts.mean() > _MANY_IGNORED * self._length:
            self._reads_masks = True

    def open(self, memory: int) -> BlockReader:
        read_plan = ReadPlan(self.engine, memory, lower_is_better=self._lower_is_better)
        self.bytes_per_query = _BYTES_PER_KEPT * self._k
        if not self._reads_masks:
            counts = self._ignored_counts
            self.bytes_per_counted = [(bounds_of(counts), _BYTES_PER_KEPT)]
            depth = self._k + int(counts.mean() if self.engine.keeps_each_count else counts.max())
            return self.scores.reader(self.axis, read_plan._replace(depth=depth))
        self.bytes_per_query += _BYTES_PER_MASKED_CELL * self._length
        if not self._in_threads:
            self.bytes_per_strip_query = _BYTES_PER_MASKED_CELL * self._length
        return self.scores.reader(self.axis, read_plan)

    def hold(self, start: int, stop: int) -> None:
        if self._reads_masks and not self._in_threads:
            self._held, self._held_start = self._mask(start, stop), start

    def work(self, block: Block, start: int, stop: int) -> Best:
        engine, backend = self.engine, self.engine.backend
        if self._reads_masks:
            if self._held is None:
                mask = self._mask(start, stop)
            else:
                mask = self._held[start - self._held_start : stop - self._held_start, :]
            if isinstance(block, HeldBlock) and _is_worth_masking(backend, block.values, mask):
                return _best_unmasked(engine, block.values, mask, self._k, self._lower_is_better)
            removed = [Lists(backend, *backend.nonzero_in_rows(mask)).to(HOST)]
        else:
            queries = np.arange(stop - start)
            removed = [
                source.read(HOST, self.axis, start, stop).of(queries) for source in self._ignored
            ]
        return best_in(block, stop - start, engine, self._k, removed, self._lower_is_better)

    def keep(self, done: Best) -> None:
        self.parts.append(done)

    def _mask(self, start: int, stop: int) -> Array:
        backend = self.engine.backend
        return reduce(
            or_, (source.mask(backend, self.axis, start, stop) for source in self._ignored)
        )


def best_in(
    block: Block, count: int, engine: Engine, k: int, removed: list[Lists], lower_is_better: bool
) -> Best:
    """The `k` best of each of a block's `count` queries, best first, without `removed` items."""
    if isinstance(block, ListBlock):
        assert block.items is not None
        bounds, scores, items = block.bounds, block.scores, block.items
    else:
        assert isinstance(block, WholeBlock)
        counts = sum((np.diff(lists.bounds) for lists in removed), np.full(count, k))
        bounds, scores, items = block.best(engine, counts, lower_is_better)
    order = HOST.order_segments(rank_keys(HOST, scores, lower_is_better)[0], bounds)
    queries = np.arange(count).repeat(np.diff(bounds))
    if removed:
        removed_cells = np.concatenate([lists.cells(MAX_SIDE) for lists in removed])
        is_kept = ~np.isin(queries * MAX_SIDE + items[order], removed_cells)
        order, queries = order[is_kept], queries[is_kept]
    sizes = np.bincount(queries, minlength=count)
    order = order[np.arange(order.size) - bounds_of(sizes)[queries] < k]
    return Best(bounds_of(np.minimum(sizes, k)), scores[order], items[order])


def _is_worth_masking(backend: Backend, scores: Array, mask: Array) -> bool:
    # Some libraries have no arithmetic for the other types.
    if not (is_float(scores) or type_name(scores).startswith(("int", "uint8"))):
        return False
    return int(backend.xp.count_nonzero(mask)) > _MANY_IGNORED * math.prod(mask.shape)


def _best_unmasked(
    engine: Engine, scores: Array, mask: Array, k: int, lower_is_better: bool
) -> Best:
    """The `k` best of each row, among the cells that `mask` does not mark."""
    backend, xp = engine.backend, engine.backend.xp
    scores = backend.asarray(scores)
    if is_float(scores):
        # Unlike `where`, this has no branch to mispredict, and keeps a masked NaN to be refused.
        worst = math.inf if lower_is_better else -math.inf
        limits = xp.astype(mask, scores.dtype)
        limits -= 0.5
        limits *= worst
        masked = xp.maximum(scores, limits) if lower_is_better else xp.minimum(scores, limits)
    else:
        worst = xp.iinfo(scores.dtype).max if lower_is_better else xp.iinfo(scores.dtype).min
        masked = xp.where(mask, backend.constant(worst, type_name(scores)), scores)
    count = scores.shape[0]
    best = best_in(MatrixBlock(masked), count, engine, k, [], lower_is_better)

    # A list that reaches the worst score ends in the first items of that score that are not masked.
    items, is_kept = best.items.reshape(count, k), best.scores.reshape(count, k) != worst
    for query in np.flatnonzero(~is_kept[:, -1]).tolist():
        first = int(is_kept[query].sum())
        is_last = backend.to_numpy((masked[query, :] == worst) & ~mask[query, :])
        last_items = np.flatnonzero(is_last)[: k - first]
        items[query, first : first + last_items.size] = last_items
        is_kept[query, first : first + last_items.size] = True
    return Best(bounds_of(is_kept.sum(axis=1)), best.scores[is_kept.ravel()], items[is_kept])


def _negated(distances: np.ndarray) -> np.ndarray:
    """Exactly: integers stay integers."""
    if distances.dtype.kind == "f":
        return -distances
    limit = np.iinfo(np.int64).max
    for extreme in (int(distances.min(initial=0)), int(distances.max(initial=0))):
        if abs(extreme) > limit:
            raise InputError(
                f"scores holds the distance {extreme}, but a run holds distances negated, as "
                "64-bit integers. Pass ~scores, which reverses their order, without ",
                argument("lower_is_better"),
                ".",
            )
    return -distances.astype(np.int64)
