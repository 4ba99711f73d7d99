"""Per-query values, gathered block by block and averaged into a `Result`."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence

import numpy as np

from ..choices import SIDES, Side
from ..errors import InputError, Part, option, warn
from ..inputs.checks import check_constant_lists, check_ranked, refuse_without_non_relevant
from ..inputs.ids import Queries
from ..inputs.scores import ReadPlan, Row, Scores
from ..metrics import Metric
from ..metrics.curves import mean_curves
from ..protocols import Settings
from ..results.result import Direction, Result
from .job import Job, Tally


def aggregate(job: Job, shares: Sequence[Sequence[Tally]], is_partial: bool = False) -> Result:
    """Return the result of a job, once what ranking has shown has passed the checks.

    `shares` holds what `score_blocks` gave for each share of the queries, in order. If the data
    `is_partial`, a metric with nothing to find is NaN, and no error.
    """
    inputs, settings = job.inputs, job.settings
    tallies = [Tally.join(parts) for parts in zip(*shares, strict=True)]
    check_tally(job, tallies[0])

    directions = {}
    for side, tally in zip(settings.directions, tallies, strict=True):
        axis = SIDES.index(side)
        skipped = inputs.absent[axis] if settings.missing == "skip" else None
        cutoffs = job.cutoffs(axis) if job.curves else None
        directions[side] = average(
            settings, inputs.queries, side, tally, is_partial, skipped, cutoffs
        )
    if tallies[0].lacks_non_relevant and not is_partial:
        refuse_without_non_relevant(inputs, settings)
    return result_of(settings, directions, inputs.queries, job.engine.name)


def check_tally(job: Job, tally: Tally) -> None:
    """Run the checks of what ranking the first direction has shown."""
    inputs, settings = job.inputs, job.settings
    check_ranked(inputs, settings, tally.sampled_scores)
    if "ties" in inputs.unstated and settings.ties == "last" and _tied_share(tally) > 0.5:
        axis = job.axes[0]
        check_constant_lists(inputs.sampled_queries(axis), row_reader(job, axis, inputs.scores))


def row_reader(job: Job, axis: int, scores: Scores) -> Callable[[int], Row]:
    """Return a function that gives all of one query's scores, on the host."""
    plan = ReadPlan(job.engine, job.engine.memory, lower_is_better=job.inputs.lower_is_better)
    with job.engine.active(), np.errstate(all="ignore"):
        read = scores.row_reader(axis, plan)

    def read_row(query: int) -> Row:
        with job.engine.active(), np.errstate(all="ignore"):
            return read(query)

    return read_row


def result_of(
    settings: Settings, directions: Mapping[Side, Direction], queries: Queries, engine: str
) -> Result:
    """Return the `Result`, with a warning if a metric has no value so far."""
    lacking = [
        metric
        for metric in settings.distinct_metrics
        if any(math.isnan(direction.values[metric]) for direction in directions.values())
    ]
    if lacking:
        warn(
            f"No query so far has a {lacking[0].finds}, so the value is NaN for "
            f"{', '.join(map(str, lacking))}."
        )
    return Result(settings, dict(directions), queries, engine)


def average(
    settings: Settings,
    queries: Queries,
    side: Side,
    tally: Tally,
    is_partial: bool,
    skipped: np.ndarray | None = None,
    cutoffs: list[int] | None = None,
) -> Direction:
    """Return one direction's values, under the rule for queries with nothing to find.

    `skipped` masks the queries that are left out. `cutoffs` are those of the curves, if any.
    """
    per_query = dict(zip(settings.distinct_metrics, tally.values, strict=True))
    means, empty_counts = {}, {}
    for metric, values in per_query.items():
        is_empty = np.isnan(values)
        if skipped is not None:
            is_empty[skipped] = False
            values[skipped] = np.nan
        empty_counts[metric] = int(np.count_nonzero(is_empty))
        if is_partial and is_empty.all():
            means[metric] = math.nan
            continue
        _check_values(settings, queries, side, metric, values, is_empty)
        value_of_empty = settings.value_of_empty(metric)
        if value_of_empty is not None:
            values[is_empty] = value_of_empty
        counted = values[~np.isnan(values)]
        with np.errstate(all="ignore"):
            means[metric] = float(
                np.median(counted) if metric.definition.median else counted.mean()
            )

    checksums = tally.checksums["position"]
    curves = None
    if cutoffs is not None:
        sums = np.array(tally.curve_sums)
        if skipped is not None:  # a query that the run lacks added only to the count
            sums[0] -= np.count_nonzero(skipped & (checksums > 0))
        with np.errstate(all="ignore"):
            curves = mean_curves(sums, cutoffs)
    return Direction(
        means,
        per_query,
        empty_counts,
        _tied_share(tally),
        checksums,
        curves,
        tally.checksums.get("id"),
        tally.checksums.get("judged"),
    )


def _tied_share(tally: Tally) -> float:
    return tally.tied / max(tally.within_depth, 1)


def _check_values(
    settings: Settings,
    queries: Queries,
    side: Side,
    metric: Metric,
    values: np.ndarray,
    is_empty: np.ndarray,
) -> None:
    kind = side.removesuffix("s")

    def first(mask: np.ndarray) -> str:
        query, ids = int(np.argmax(mask)), queries.ids(side)
        return f"{kind} {query}" + ("" if ids is None else f" ({str(ids[query])!r})")

    if np.isnan(values).all():
        advice: list[Part] = ["Check the relevance, or ask for another metric."]
        removed = ""
        if settings.ignores or settings.exclude_self or settings.junk:
            removed = " once the ignored pairs are removed"
        if settings.exclude_self:
            advice += [" If a query should find itself, pass ", option("exclude_self", False), "."]
        raise InputError(
            f"No {kind} has a {metric.finds}{removed}, so {metric} has no value. ", *advice
        )
    if settings.empty == "error" and is_empty.any():
        raise InputError(
            f"{metric} finds no {metric.finds} for {first(is_empty)}, and ",
            option("empty", "error"),
            " refuses that. Pass ",
            option("empty", "skip"),
            " to leave such queries out, or ",
            option("empty", "zero"),
            " to count them as 0.",
        )
    if metric.definition.is_rank and np.isinf(values).any():
        raise InputError(
            f"{metric} is unknown: the run retrieves no {metric.finds} for "
            f"{first(np.isinf(values))}. Ask for MRR or hit@k, or score the whole matrix."
        )
