"""The table of one result's figures."""

from __future__ import annotations

from ..metrics import Metric
from ..records.outcome import Outcome
from .formats import Style
from .table import Cell, Table

_SMALLEST_TIED_SHARE_SHOWN = 0.0005


def figures_table(outcome: Outcome, style: Style) -> Table:
    metrics = outcome.settings.metrics
    groups: dict[str, dict[Metric, float]] = {
        side: found.figures for side, found in outcome.directions.items()
    }
    if len(groups) > 1:
        groups["mean"] = {metric: outcome.mean(metric) for metric in metrics.values()}
    rows: list[list[Cell]] = [
        [style.label(name, metric), *(style.number(of[metric], metric) for of in groups.values())]
        for name, metric in metrics.items()
    ]
    notes = [*query_notes(outcome), f"engine: {outcome.engine}", f"signature: {outcome.signature}"]
    return Table(["metric", *groups], rows, notes)


def query_notes(outcome: Outcome) -> list[str]:
    """What a reader should know of the queries behind the figures."""
    settings, queries = outcome.settings, outcome.queries
    notes = []
    for direction, found in outcome.directions.items():
        alike: dict[tuple[int, str], list[str]] = {}
        for name, metric in settings.metrics.items():
            value = settings.value_of_empty(metric)
            fate = "left out" if value is None else f"counted as {value:g}"
            alike.setdefault((found.empty[metric], fate), []).append(name)
        notes += [
            f"{direction} with nothing to find: {count:,}, {fate} ({', '.join(names)})"
            for (count, fate), names in alike.items()
            if count
        ]
        if found.tied_share >= _SMALLEST_TIED_SHARE_SHOWN:
            notes.append(f"{direction}: {found.tied_share:.1%} of the relevant items are tied")
    if queries.missing_from_run:
        fate = "counted as 0" if settings.missing == "zero" else "left out"
        notes.append(f"judged queries missing from the run: {queries.missing_from_run:,}, {fate}")
    if queries.only_in_run:
        notes.append(f"queries only in the run: {queries.only_in_run:,}, left out")
    return notes
