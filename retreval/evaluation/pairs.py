"""`evaluate_pairs`: one threshold over all pairs, as in verification and copy detection."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from ..backends.arrays import to_numpy
from ..choices import Accept, BackendName, KernelName
from ..errors import InputError, Part, option, refusal
from ..inputs.align import Inputs, ScoresLike, without_relevance
from ..inputs.checks import check_ranked, check_trials
from ..inputs.flat import trial_indexes
from ..inputs.ids import Ids, Loaded
from ..inputs.ignore import cells_of, id_pairs_of, without_pairs
from ..inputs.pair_sources import Diagonal, pairs_of_indices
from ..inputs.relevance import RelevanceLike, Shaped
from ..inputs.run import Run
from ..inputs.scores import Scores
from ..inputs.self_matches import self_pairs
from ..metrics.pairs import (
    PairCounts,
    PairMetric,
    micro_area_under_roc,
    parse_pair_metrics,
    usual_pair_metrics,
)
from ..ranking.engine import Engine
from ..ranking.probes import PairSource
from ..results.pairs import PairResult, pair_signature
from .evaluate import prepare, row_reader
from .job import Job
from .loop import progress_bar
from .pair_loop import AllPairs, OtherScores, RelevantScores

Share = TypeVar("Share")
# Runs `work(part, parts)` in every process, and returns what each one gave.
Sharing = Callable[[Callable[[int, int], Share]], list[Share]]

_ROWS_COMPARED = 8


def evaluate_pairs(
    scores: ScoresLike,
    relevance: RelevanceLike,
    metrics: str | Iterable[str] | None = None,
    *,
    indexes: ArrayLike | Shaped | Loaded | None = None,
    ignore: RelevanceLike | None = None,
    exclude_self: bool | None = None,
    lower_is_better: bool | None = None,
    backend: BackendName = "auto",
    device: Any = None,
    kernel: KernelName = "auto",
    memory: int | str | None = None,
    threads: int | None = None,
    progress: bool | None = None,
    accept: Accept = None,
) -> PairResult:
    """Put all (query, item) pairs in one list, and measure how well one threshold splits it.

    One set against itself has each unordered pair once, and no self pair. The values are exact, and
    the memory grows only with the relevant pairs.

    Args:
        scores: As in `evaluate`; or flat, with one score for each trial.
        relevance: As in `evaluate`; or flat, with a label above 0 for each trial that is a match.
        metrics: Any of "micro_AP", "micro_AUC", "EER", "TAR(far=1e-4)", "recall(precision=0.9)" and
            "best_F1". By default, the first three, and TAR at a FAR of 1e-2, 1e-4 and 1e-6 as far
            as there are enough pairs. A run has only those that need no count of all pairs.
        indexes, ignore, exclude_self, lower_is_better: As in `evaluate`, with its defaults.
        backend, device, kernel, memory, threads, progress, accept: Likewise.

    Returns:
        A `PairResult`, which maps each metric's name to its value, and has the thresholds and the
        curve.

    Example:
        >>> result = retreval.evaluate_pairs([0.9, 0.7, 0.6, 0.2], [1, 0, 1, 0], ["EER", "best_F1"])
        >>> dict(result)
        {'EER': 0.5, 'best_F1': 0.8}
        >>> result.threshold("best_F1")
        0.6
    """
    task = prepare_pairs(**locals())
    return measure_pairs(task, lambda work: [work(0, 1)])


class PairJob(NamedTuple):
    """An evaluation of all pairs that is ready to run."""

    pairs: AllPairs
    metrics: dict[str, PairMetric] | None  # None for the usual ones
    job: Job  # the same inputs, as `evaluate` has checked them
    unscored: int  # how many relevant pairs have no place among the scores
    lists_all: bool  # every pair that counts has a score, as it has not in a run


def prepare_pairs(
    scores: Any, relevance: Any, metrics: Any = None, indexes: Any = None, **options: Any
) -> PairJob:
    """Return the job that these arguments of `evaluate_pairs` describe."""
    asked = None if metrics is None else parse_pair_metrics(metrics)
    if indexes is None:
        indexes = trial_indexes(scores)
    # Any ranking metric serves, since only the inputs and the engine are used.
    job = prepare(scores, relevance, "MRR", ties="average", indexes=indexes, **options)
    inputs, given = job.inputs, job.inputs.given

    is_table_of_trials = scores is relevance or inputs.judged.with_scores
    lists_all = not isinstance(given, Run) or is_table_of_trials
    if isinstance(given, Run):
        _check_run(given, lists_all, asked or {})

    relevant, ignored, source, unscored = inputs.relevance, inputs.ignored, inputs.scores, 0
    if inputs.is_qrels:
        whole, relevant, unscored = _on_the_scores_axes(inputs, options.get("ignore"))
        source, ignored = whole.scores, whole.ignored
        if job.settings.exclude_self:
            ignored += (self_pairs(whole),)
    elif job.settings.exclude_self and not source.is_run and not _are_alike(inputs.places):
        # Rows and columns were put in different orders, which has moved the diagonal.
        assert isinstance(given, Scores)
        source, relevant = given, _as_given(inputs, relevant)
        ignored = tuple(_as_given(inputs, source) for source in ignored)

    is_unordered = job.settings.exclude_self and _is_one_set(job, source, ignored[-1])
    if is_unordered:
        ignored = ignored[:-1]
    pairs = AllPairs(source, relevant, ignored, job.engine, inputs.lower_is_better, is_unordered)
    return PairJob(pairs, asked, job, unscored, lists_all)


def _check_run(run: Run, lists_all: bool, metrics: dict[str, PairMetric]) -> None:
    for name, metric in metrics.items():
        if metric.definition.needs_all_pairs and not lists_all:
            raise InputError(
                f"{name} needs the number of all pairs, but a run lists only those that it "
                "retrieved. Ask for micro_AP, recall(precision=0.9) or best_F1, or give every "
                "pair's score: as a matrix, as embeddings, or as flat scores and labels."
            )
    if run.is_ranked:
        steps = np.abs(np.diff(run.best_first().entry_scores.astype(np.float64)))
        steps = steps[np.diff(run.entry_queries) == 0]
        if steps.size and (steps == 1).all():
            raise InputError(
                "The run gives only the order of each query's items, so no threshold holds for all "
                "queries. Give it the scores."
            )


def _on_the_scores_axes(inputs: Inputs, ignore: Any) -> tuple[Inputs, PairSource, int]:
    """Return the scores with all their rows and columns, and the qrels' relevant pairs among them.

    The third is how many of those have no place there. A query that the qrels lack has no match,
    and each of its pairs can be a false accept.
    """
    relevant = inputs.relevance
    for source in inputs.ignored:
        relevant = without_pairs(relevant, source)
    by_id = id_pairs_of(
        relevant, inputs.queries.row_ids, inputs.queries.column_ids, with_negative=False
    )
    whole = without_relevance(inputs.given, ignore)
    placed = by_id.placed(
        (Ids(whole.queries.row_ids), Ids(whole.queries.column_ids)), whole.queries.shape
    )
    return whole, placed, len(by_id.items) - placed.by_row.size


def _are_alike(places: tuple[np.ndarray | None, ...]) -> bool:
    rows, columns = places
    if rows is None or columns is None:
        return rows is columns
    return np.array_equal(rows, columns)


def _as_given(inputs: Inputs, source: PairSource) -> PairSource:
    rows, columns = cells_of(source, with_negative=False)
    rows, columns = inputs.place_in_given(0, rows), inputs.place_in_given(1, columns)
    if rows.size == source.shape[0] == source.shape[1] and np.array_equal(rows, columns):
        return Diagonal(source.shape)
    return pairs_of_indices(rows, columns, None, source.shape)


def _is_one_set(job: Job, scores: Scores, selves: PairSource) -> bool:
    """Whether the self pairs are the diagonal, and a pair has one score in both orders."""
    if scores.is_run or not isinstance(selves, Diagonal):
        return False
    count = scores.shape[0]
    read_row, read_column = (row_reader(job, axis, scores) for axis in (0, 1))
    for query in range(0, count, max(1, count // _ROWS_COMPARED)):
        row = np.array(read_row(query).scores, np.float64)
        scale = np.abs(row[np.isfinite(row)]).max(initial=0)
        if not np.allclose(row, read_column(query).scores, rtol=0, atol=1e-3 * scale):
            return False
    return True


def measure_pairs(task: PairJob, sharing: Sharing[Any]) -> PairResult:
    """Count the pairs, in one process or in several, and return the result."""
    pairs, inputs, settings = task.pairs, task.job.inputs, task.job.settings

    def read_relevant(part: int, parts: int) -> tuple[list[np.ndarray], int]:
        def work(engine: Engine) -> RelevantScores:
            loop = RelevantScores(pairs, engine)
            loop.run(pairs.share(part, parts))
            return loop

        loop = pairs.engine.run(work)
        check_ranked(inputs, settings, list(map(to_numpy, inputs.sampled_scores)))
        return loop.parts, loop.count

    shares = sharing(read_relevant)
    relevant = task.unscored + sum(count for _, count in shares)
    if not relevant:
        raise _nothing_relevant(settings.ignores or settings.exclude_self, settings.exclude_self)
    parts = [scores for share, _ in shares for scores in share]
    thresholds, sizes = _distinct(parts, pairs.lower_is_better)
    del shares, parts

    def count_others(part: int, parts: int) -> tuple[np.ndarray, int, str]:
        def work(engine: Engine) -> tuple[np.ndarray, int, str]:
            loop, rows = OtherScores(pairs, engine, thresholds), pairs.share(part, parts)
            with progress_bar(
                "Counting", len(rows), task.job.progress if part == 0 else False
            ) as advance:
                loop.run(rows, advance)
            return loop.totals(), loop.count, engine.name

        return pairs.engine.run(work)

    totals, others, engines = zip(*sharing(count_others), strict=True)
    false_accepts, false_ties = np.sum(totals, axis=0)
    user_thresholds, are_distances = _in_users_scale(thresholds, inputs)
    counts = PairCounts(
        thresholds=user_thresholds,
        true_accepts=np.cumsum(sizes),
        false_accepts=false_accepts,
        false_ties=false_ties,
        relevant=relevant,
        others=sum(others) if task.lists_all else None,
    )
    _check_counts(task, counts)
    metrics = task.metrics or usual_pair_metrics(counts.others)
    signature = pair_signature(metrics, settings, pairs.is_unordered)
    return PairResult.measured(metrics, counts, are_distances, signature, engines[0])


def _check_counts(task: PairJob, counts: PairCounts) -> None:
    """Run the checks that need all pairs to be counted."""
    inputs = task.job.inputs
    if counts.others == 0 and task.metrics is None and "no-non-relevant" not in inputs.accepted:
        raise refusal(
            "no-non-relevant",
            "Every pair is relevant, so any scores would be perfect. Give the pairs that do not "
            "match the label 0.",
        )
    # Under `indexes`, the other pairs may be mined negatives, which do outscore the matches.
    is_flat = inputs.item_counts is not None and len(inputs.item_counts) == 1
    is_list_of_trials = is_flat or isinstance(inputs.given, Run)
    if is_list_of_trials and counts.others and "lower_is_better" in inputs.unstated:
        area = micro_area_under_roc(counts).value
        check_trials(area, counts.relevant, counts.others, float(counts.thresholds.min(initial=0)))


def _distinct(parts: list[np.ndarray], lower_is_better: bool) -> tuple[np.ndarray, np.ndarray]:
    """Return the distinct scores, best first, and how often each occurs."""
    scores = np.concatenate(parts) if parts else np.empty(0)
    # A NaN is refused where the second pass meets it, which knows its place.
    thresholds, sizes = np.unique(scores[scores == scores], return_counts=True)
    if lower_is_better:
        return thresholds, sizes
    return thresholds[::-1].copy(), sizes[::-1]


def _in_users_scale(thresholds: np.ndarray, inputs: Inputs) -> tuple[np.ndarray, bool]:
    """Return the thresholds as users apply them, and whether a pair must lie at or below one."""
    similarity = None if isinstance(inputs.given, Run) else inputs.given.similarity
    if similarity not in ("euclidean", "hamming"):
        return thresholds, inputs.lower_is_better
    distances = np.maximum(0.0 - thresholds.astype(np.float64), 0)
    return (np.sqrt(distances) if similarity == "euclidean" else distances), True


def _nothing_relevant(ignores: bool, excludes_self: bool) -> InputError:
    removed = " once the ignored pairs are removed" if ignores else ""
    advice: list[Part] = [
        " If a query should find itself, pass ",
        option("exclude_self", False),
        ".",
    ]
    return InputError(
        f"No pair is relevant{removed}, so no metric has a value. Check the relevance.",
        *(advice if excludes_self else []),
    )
