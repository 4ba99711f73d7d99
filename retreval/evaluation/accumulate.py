"""Per-query values, gathered block by block and averaged into a `Result`."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from ..errors import InputError, Part, option, warn
from ..metrics import Metric
from ..metrics.curves import mean_curves
from ..results.result import Direction, Result
from .job import Job, Tally

_TIED_SHARE_TO_WARN = 0.1


def aggregate(job: Job, shares: Sequence[Sequence[Tally]], is_partial: bool = False) -> Result:
    """`shares` holds what `score_blocks` gave for each share of the queries, in order.

    If the data `is_partial`, a metric with nothing to find is NaN, and no error.
    """
    tallies = [Tally.join(parts) for parts in zip(*shares, strict=True)]
    with np.errstate(all="ignore"):
        directions = {
            side: _direction(job, axis, tally, is_partial)
            for side, axis, tally in zip(job.settings.directions, job.axes, tallies, strict=True)
        }
    if lacking := [
        metric
        for metric in job.metrics
        if any(math.isnan(found.figures[metric]) for found in directions.values())
    ]:
        warn(
            f"No query so far has a {lacking[0].finds}, so the figure is NaN for "
            f"{', '.join(map(str, lacking))}."
        )
    elif tallies[0].lacks_non_relevant:
        blind = [str(metric) for metric in job.metrics if metric.definition.sees_judged_only]
        warn(
            "No query has a judged non-relevant item, so ",
            option("judged_only", True) if job.settings.judged_only else " and ".join(blind),
            " cannot tell a good order from a bad one, and is trivially perfect. It needs pairs "
            "of grade 0: a pair that qrels omit, or that has a negative grade, is unjudged.",
        )
    tied = max(found.tied_share for found in directions.values())
    if tied > _TIED_SHARE_TO_WARN and not job.settings.ties_chosen:
        rules: list[Part] = [
            option("ties", "best"),
            " and ",
            option("ties", "worst"),
            " to see how far they move",
        ]
        if all(metric.averages_ties for metric in job.metrics):
            rules = [option("ties", "average"), " for the mean over all orders"]
        warn(
            f"{tied:.0%} of the relevant items are tied with another item, so the figures depend ",
            *("on the rule ", option("ties", job.settings.ties), ". Pass ", *rules),
            ", or state a rule to silence this.",
        )
    return Result(job.settings, directions, job.inputs.queries, job.engine.name)


def _direction(job: Job, axis: int, tally: Tally, is_partial: bool) -> Direction:
    settings = job.settings
    skipped = job.inputs.absent[axis] if settings.missing == "skip" else None
    figures, empty_counts = {}, {}
    for metric, values in zip(job.metrics, tally.values, strict=True):
        counted, empty_counts[metric] = values, 0
        if skipped is not None or not math.isfinite(total := np.add.reduce(values)):
            empty = np.isnan(values)
            if skipped is not None:
                empty[skipped], values[skipped] = False, np.nan
            if is_partial and empty.all():
                figures[metric], empty_counts[metric] = math.nan, empty.size
                continue
            _check_values(job, axis, metric, values, empty)
            if (value := settings.value_of_empty(metric)) is not None:
                values[empty] = value
            counted, empty_counts[metric] = values[~np.isnan(values)], int(empty.sum())
            total = counted.sum()
        figures[metric] = float(
            np.median(counted) if metric.definition.median else total / counted.size
        )
    checksums, curves = tally.checksums["position"], None
    if job.curves:
        sums = np.array(tally.curve_sums)
        if skipped is not None:  # a query that the run lacks added only to the count
            sums[0] -= np.count_nonzero(skipped & (checksums > 0))
        curves = mean_curves(sums, job.cutoffs(axis))
    per_query = dict(zip(job.metrics, tally.values, strict=True))
    tied_share = tally.tied / max(tally.within_depth, 1)
    newer = (tally.checksums.get("id"), tally.checksums.get("judged"))
    return Direction(figures, per_query, empty_counts, tied_share, checksums, curves, *newer)


def _check_values(
    job: Job, axis: int, metric: Metric, values: np.ndarray, empty: np.ndarray
) -> None:
    def first(chosen: np.ndarray) -> str:
        at, queries = int(np.argmax(chosen)), job.inputs.queries
        ids = queries.column_ids if axis else queries.row_ids
        return f"{('row', 'column')[axis]} {at}" + ("" if ids is None else f" ({str(ids[at])!r})")

    wanted = metric.finds
    if np.isnan(values).all():
        left = " once the ignored pairs are removed" if job.inputs.ignored else ""
        raise InputError(
            f"No {('row', 'column')[axis]} has a {wanted}{left}, so {metric} has no figure. Check "
            "the relevance, or ask for another metric."
        )
    if job.settings.empty == "error" and empty.any():
        raise InputError(
            *(f"{metric} finds no {wanted} for {first(empty)}, and ", option("empty", "error")),
            *(" refuses that. Pass ", option("empty", "skip"), " to leave such queries out, or "),
            *(option("empty", "zero"), " to count them as 0."),
        )
    if metric.definition.is_rank and np.isinf(values).any():
        raise InputError(
            f"{metric} is unknown: the run retrieves no {wanted} for {first(np.isinf(values))}. "
            "Ask for MRR or hit@k, or score the whole matrix."
        )
