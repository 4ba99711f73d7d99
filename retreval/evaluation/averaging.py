"""From per-query values to a `Result`: the rules for empty and missing queries, and the means."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from ..errors import InputError, option, warn
from ..metrics import Metric
from ..metrics.curves import mean_curves
from ..records.outcome import Direction, Outcome
from ..result import Result
from .job import Job, Tally

_TIED_SHARE_TO_WARN = 0.1


def conclude(job: Job, shares: Sequence[Sequence[Tally | None]]) -> Result:
    """`shares` holds what `walk` gave for each share of the queries, in order."""
    directions = {
        name: _direction(job, axis, Tally.join([part for part in parts if part is not None]))
        for name, axis, *parts in zip(job.settings.directions, job.axes, *shares, strict=True)
    }
    tied = max(found.tied_share for found in directions.values())
    if tied > _TIED_SHARE_TO_WARN and not job.settings.ties_chosen:
        warn(
            f"{tied:.0%} of the relevant items are tied with another item, so the figures depend ",
            *("on the rule ", option("ties", job.settings.ties), ". Pass "),
            *(option("ties", "average"), " for the mean over all orders, or state a rule to "),
            "silence this.",
        )
    return Result(Outcome(job.settings, directions, job.inputs.queries, job.engine.name))


def _direction(job: Job, axis: int, tally: Tally) -> Direction:
    settings, absent = job.settings, job.inputs.absent
    counted = np.ones(tally.values.shape[1], bool)
    if absent is not None and settings.missing == "skip":
        counted = ~absent
    figures, per_query, empty_counts = {}, {}, {}
    for metric, values in zip(settings.distinct_metrics, tally.values, strict=False):
        empty = np.isnan(values) & counted
        values = np.where(counted, values, np.nan)
        _check_values(job, axis, metric, values, empty)
        if settings.empty == "zero" and not metric.definition.is_rank:
            values[empty] = 0
        average = np.median if metric.definition.median else np.mean
        figures[metric] = float(average(values[~np.isnan(values)]))
        per_query[metric], empty_counts[metric] = values, int(empty.sum())
    retrieved, tied = tally.sums[:2].tolist()
    curves = None
    if job.curves:
        sums = tally.sums[2:].copy()
        # A query that the run lacks added only to the count.
        sums[0] -= np.count_nonzero(~counted & (tally.values[-1] > 0))
        curves = mean_curves(sums, job.cutoffs(axis))
    return Direction(
        figures, per_query, empty_counts, tied / max(retrieved, 1), tally.values[-1], curves
    )


def _check_values(
    job: Job, axis: int, metric: Metric, values: np.ndarray, empty: np.ndarray
) -> None:
    def first(chosen: np.ndarray) -> str:
        at, queries = int(np.argmax(chosen)), job.inputs.queries
        ids = queries.column_ids if axis else queries.row_ids
        return f"{('row', 'column')[axis]} {at}" + ("" if ids is None else f" ({str(ids[at])!r})")

    wanted = metric.finds
    if np.isnan(values).all():
        left = " once the ignored pairs are removed" if job.inputs.removals else ""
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
