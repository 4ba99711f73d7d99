"""A result query by query: all of them, or those that fare worst."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from ..choices import Side
from ..records.outcome import Outcome
from .formats import Style, plain
from .table import Cell, Table


def per_query_table(outcome: Outcome) -> Table:
    everyone = {
        direction: range(len(found.checksums)) for direction, found in outcome.directions.items()
    }
    return _table(outcome, everyone.items(), Style(exact=True))


def worst_table(outcome: Outcome, count: int, style: Style) -> Table:
    table = _table(outcome, _worst(outcome, count), style)
    return table._replace(
        caption=f"The queries that fare worst by {next(iter(outcome.settings.metrics))}."
    )


def worst_dict(outcome: Outcome, count: int) -> dict[str, Any]:
    worst: dict[str, Any] = {"rows": None, "columns": None}
    for direction, queries in _worst(outcome, count):
        worst[direction] = [
            {
                "query": query,
                "metrics": dict(zip(outcome.settings.metrics, map(plain, values), strict=True)),
            }
            for query, values in _listed(outcome, direction, queries)
        ]
    return worst


def _worst(outcome: Outcome, count: int) -> Iterator[tuple[Side, list[int]]]:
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
