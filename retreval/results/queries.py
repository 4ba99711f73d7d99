"""A result query by query: all of them, those that fare worst, or by group."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from ..choices import SIDES, Side
from ..errors import Hint, InputError, Part, first_true, some, warn
from ..inputs.ids import Ids, as_ids, places_of, refuse_repeats, split_ids
from ..inputs.label_values import as_labels
from . import significance
from .render import Cell, Number, Style, Table, plain

Result: TypeAlias = Any  # which imports this module

_FOR_BOTH_DIRECTIONS = Hint(
    ' For both directions, label them by id, or pass {"rows": …, "columns": …}.',
    " Label both kinds of query by id, or choose --direction rows or --direction columns.",
)

# For each direction, those queries, and the rank of each one's first relevant item or NaN.
Worst: TypeAlias = "dict[Side, dict[int, float]]"


class Grouping(NamedTuple):
    labels: list[Any]  # sorted, if they can be
    numbers: np.ndarray  # each query's place among them; −1 for a left-out query with no label


class Breakdown(NamedTuple):
    """A row a group."""

    labels: list[Any]
    counts: np.ndarray
    figures: dict[str, np.ndarray]  # for each metric as asked, (groups, 3): figure, low, high


def grouping(groups: Any, outcome: Result, side: Side, name: Part = "groups") -> Grouping:
    import pandas as pd

    if (
        isinstance(groups, Mapping)
        and groups
        and set(groups) <= set(SIDES)
        and all(np.ndim(of) or isinstance(of, Mapping) for of in groups.values())
    ):
        if side not in groups:
            raise InputError(name, f" has no labels for the {side}.")
        groups = groups[side]
    found, query_ids = outcome.directions[side], outcome.queries.ids(side)
    count = len(found.checksums)
    labels: Any
    if isinstance(groups, Mapping):
        labels, ids = list(groups.values()), Ids(as_ids("groups", list(groups)))
        query_ids = as_ids("groups", range(count)) if query_ids is None else query_ids
    else:
        labels, (ids, _) = split_ids("groups", groups)
    labels = as_labels("groups", labels)
    if labels.ndim != 1:
        raise InputError(name, f" has shape {labels.shape}, but must hold one label a query.")
    places = _places(ids, query_ids, len(labels) == count)
    if places is None and len(labels) != count:
        raise InputError(
            name,
            f" has {len(labels):,} labels, but there are {count:,} {side}.",
            _FOR_BOTH_DIRECTIONS if len(outcome.directions) > 1 else "",
        )
    places = np.arange(count) if places is None else places
    codes, distinct = pd.factorize(labels[places[places >= 0]], sort=True)
    numbers = np.full(count, -1)
    numbers[places >= 0] = codes
    has_value = ~np.isnan(list(found.per_query.values())).all(axis=0)
    if (at := first_true((numbers < 0) & has_value)) is not None:
        query = at if query_ids is None else str(query_ids[at])
        others = "" if ids.names is None else f" It has the ids {some(ids.names)}."
        raise InputError(name, f" has no label for query {query!r} of the {side}.{others}")
    return Grouping(distinct.tolist(), numbers)


def break_down(outcome: Result, side: Side, groups: Grouping) -> Breakdown:
    order = np.argsort(groups.numbers, kind="stable")
    counts = np.bincount(groups.numbers[groups.numbers >= 0], minlength=len(groups.labels))
    members = np.split(order[len(order) - counts.sum() :], counts.cumsum()[:-1])
    per_query = outcome.directions[side].per_query
    figures = {
        name: np.array(
            [_with_interval(per_query[metric][own], metric.definition.median) for own in members]
        )
        for name, metric in outcome.settings.metrics.items()
    }
    return Breakdown(groups.labels, counts, figures)


def _places(ids: Ids, query_ids: np.ndarray | None, fits: bool) -> np.ndarray | None:
    """Where each query's label is, or −1. None if they go by position."""
    if ids.names is None or query_ids is None:
        return None
    query_ids = as_ids("groups", query_ids)
    if np.array_equal(ids.names, query_ids):
        return None
    places = places_of(query_ids, ids.names)
    if ids.origin == "frame" and fits and places.max() < 0:
        warn(
            f"The index of groups ({some(ids.names)}) holds none of the queries' ids "
            f"({some(query_ids)}), "
            "so they were matched by position. If that is right, pass .to_numpy()."
        )
        return None
    refuse_repeats(ids.names, "query", "groups")
    return places


def _with_interval(values: np.ndarray, median: bool) -> tuple[float, ...]:
    values = values[~np.isnan(values)]
    if values.size < 2:
        return (*(values.tolist() or [math.nan]), math.nan, math.nan)
    (samples,) = significance.bootstrap(values[None], median, seed=0)
    return (
        float(significance.figure_of(values, median)),
        *significance.interval_of(samples, values.size),
    )


def per_query_table(outcome: Result) -> Table:
    everyone = {
        direction: range(len(found.checksums)) for direction, found in outcome.directions.items()
    }
    return _table(outcome, everyone.items(), Style(exact=True))


def worst_table(outcome: Result, worst: Worst, style: Style) -> Table:
    table = _table(outcome, worst.items(), style)
    ranks = (rank for queries in worst.values() for rank in queries.values())
    rows = [
        [*row, "none" if math.isnan(rank) else Number(f"{rank:.10g}")]
        for row, rank in zip(table.rows, ranks, strict=True)
    ]
    caption = f"The queries that fare worst by {next(iter(outcome.settings.metrics))}."
    return table._replace(header=[*table.header, "first relevant"], rows=rows, caption=caption)


def worst_dict(outcome: Result, worst: Worst) -> dict[str, Any]:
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


def groups_table(outcome: Result, side: Side, found: Breakdown, style: Style) -> Table:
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


def worst_queries(outcome: Result, count: int) -> Iterator[tuple[Side, list[int]]]:
    """By the first metric. The later ones settle its ties, of which `hit@k` has many."""
    for direction, found in outcome.directions.items():
        merits = [
            -found.per_query[metric] if metric.definition.is_rank else found.per_query[metric]
            for metric in outcome.settings.distinct_metrics
        ]
        order = np.lexsort(merits[::-1])
        yield direction, order[~np.isnan(merits[0][order])][:count].tolist()


def _table(outcome: Result, chosen: Iterable[tuple[Side, Iterable[int]]], style: Style) -> Table:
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
    outcome: Result, direction: Side, queries: Iterable[int]
) -> Iterator[tuple[str | int, list[float]]]:
    """Each query's id, or its position where there are no ids, and its values."""
    ids, found = outcome.queries.ids(direction), outcome.directions[direction]
    values = np.column_stack(
        [found.per_query[metric] for metric in outcome.settings.metrics.values()]
    )
    for query in queries:
        yield query if ids is None else str(ids[query]), values[query].tolist()
