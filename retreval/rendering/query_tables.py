"""A result query by query: all of them, those that fare worst, or by group."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator
from typing import Any, TypeAlias

import numpy as np

from ..choices import SIDES, Side
from ..records.outcome import Outcome
from ..statistics.groups import Breakdown
from .formats import Style, plain
from .table import Cell, Number, Table

# For each direction, those queries, and the rank of each one's first relevant item or NaN.
Worst: TypeAlias = "dict[Side, dict[int, float]]"


def per_query_table(outcome: Outcome) -> Table:
    everyone = {
        direction: range(len(found.checksums)) for direction, found in outcome.directions.items()
    }
    return _table(outcome, everyone.items(), Style(exact=True))


def worst_table(outcome: Outcome, worst: Worst, style: Style) -> Table:
    table = _table(outcome, worst.items(), style)
    ranks = (rank for queries in worst.values() for rank in queries.values())
    rows = [
        [*row, "none" if math.isnan(rank) else Number(f"{rank:.10g}")]
        for row, rank in zip(table.rows, ranks, strict=True)
    ]
    caption = f"The queries that fare worst by {next(iter(outcome.settings.metrics))}."
    return table._replace(header=[*table.header, "first relevant"], rows=rows, caption=caption)


def worst_dict(outcome: Outcome, worst: Worst) -> dict[str, Any]:
    listed: dict[str, Any] = dict.fromkeys(SIDES)
    for side, queries in worst.items():
        listed[side] = [
            {
                "query": query,
                "metrics": dict(zip(outcome.settings.metrics, map(plain, values), strict=True)),
                "first_relevant_rank": plain(rank),
            }
            for (query, values), rank in zip(
                _listed(outcome, side, queries), queries.values(), strict=True
            )
        ]
    return listed


def groups_table(outcome: Outcome, side: Side, found: Breakdown, style: Style) -> Table:
    metrics, rows = outcome.settings.metrics, []
    for at, label in enumerate(found.labels):
        row: list[Cell] = [str(label), Number(str(found.counts[at]))]
        for name, metric in metrics.items():
            figure, low, high = (style.number(value, metric) for value in found.figures[name][at])
            row += [
                figure,
                ""
                if math.isnan(found.figures[name][at, 1])
                else Number(f"[{low.text}, {high.text}]"),
            ]
        rows.append(row)
    means = [
        cell
        for name, metric in metrics.items()
        for cell in (style.number(_over_groups(found, name), metric), "")
    ]
    header = [
        cell
        for name, metric in metrics.items()
        for cell in (style.label(name, metric), "95% interval")
    ]
    last: list[Cell] = ["mean over groups", "", *means]
    return Table(
        ["group", "queries", *header],
        [*rows, last],
        caption=f"The {side} by group. The last line weighs all groups alike.",
    )


def groups_dict(found: Breakdown) -> dict[str, Any]:
    def figures(at: int) -> dict[str, Any]:
        return {
            name: dict(zip(("figure", "low", "high"), map(plain, of[at]), strict=True))
            for name, of in found.figures.items()
        }

    return {
        "groups": [
            {"group": str(label), "queries": int(found.counts[at]), "metrics": figures(at)}
            for at, label in enumerate(found.labels)
        ],
        "mean_over_groups": {name: plain(_over_groups(found, name)) for name in found.figures},
    }


def _over_groups(found: Breakdown, name: str) -> float:
    return float(np.nanmean(found.figures[name][:, 0]))


def worst_queries(outcome: Outcome, count: int) -> Iterator[tuple[Side, list[int]]]:
    """By the first metric. The later ones settle its ties, of which `hit@k` has many."""
    for direction, found in outcome.directions.items():
        merits = [
            -found.per_query[metric] if metric.definition.is_rank else found.per_query[metric]
            for metric in outcome.settings.distinct_metrics
        ]
        order = np.lexsort(merits[::-1])
        yield direction, order[~np.isnan(merits[0][order])][:count].tolist()


def _table(outcome: Outcome, chosen: Iterable[tuple[Side, Iterable[int]]], style: Style) -> Table:
    metrics = outcome.settings.metrics
    rows: list[list[Cell]] = [
        [direction, str(query), *map(style.number, values, metrics.values())]
        for direction, queries in chosen
        for query, values in _listed(outcome, direction, queries)
    ]
    return Table(
        ["direction", "query", *map(style.label, metrics, metrics.values())], rows, labels=2
    )


def _listed(
    outcome: Outcome, direction: Side, queries: Iterable[int]
) -> Iterator[tuple[str | int, list[float]]]:
    """Each query's id, or its position where there are no ids, and its values."""
    ids, found = outcome.queries.ids(direction), outcome.directions[direction]
    values = np.column_stack(
        [found.per_query[metric] for metric in outcome.settings.metrics.values()]
    )
    for query in queries:
        yield query if ids is None else str(ids[query]), values[query].tolist()
