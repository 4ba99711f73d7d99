"""Tables that look inside a result or a comparison: query by query, and group by group."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from ..choices import SIDES, Side
from .render import Cell, Number, Style, Table, direction_names, plain
from .result import Result

if TYPE_CHECKING:
    from pandas import DataFrame

    from .report import Report

PER_QUERY_HEADER = ("direction", "query")


class Detail(NamedTuple):
    """What a flag adds to a command's output."""

    key: str  # in JSON
    data: dict[Side, Any]  # for JSON, by direction
    tables: list[Table]  # for the other formats

    def to_dict(self) -> dict[str, Any]:
        """Return it for JSON. A direction that it does not cover is None."""
        return {self.key: dict.fromkeys(SIDES) | self.data}


def per_query_table(result: Result) -> Table:
    """Return every query's values, with every digit."""
    everyone = {side: range(len(held.checksums)) for side, held in result.directions.items()}
    return _queries_table(result, everyone, Style(exact=True))


def worst_queries(result: Result, side: Side, count: int) -> list[int]:
    """Return the positions of the queries that fare worst by the first metric.

    The later metrics settle its ties, of which `hit@k` has many.
    """
    per_query = result.directions[side].per_query
    merits = [
        -per_query[metric] if metric.definition.is_rank else per_query[metric]
        for metric in result.settings.distinct_metrics
    ]
    order = np.lexsort(merits[::-1])
    return order[~np.isnan(merits[0][order])][:count].tolist()


def worst_detail(
    result: Result,
    worst: Mapping[Side, list[int]],
    first_ranks: Mapping[Side, list[float]] | None,
    style: Style,
) -> Detail:
    """List those queries, with the rank of each one's first relevant item if that is known."""
    data: dict[Side, list[dict[str, Any]]] = {
        side: [
            {"query": query, "metrics": dict(zip(result, map(plain, values), strict=True))}
            for query, values in _each_query(result, side, queries)
        ]
        for side, queries in worst.items()
    }
    caption = f"The queries that fare worst by {next(iter(result))}."
    table = _queries_table(result, worst, style)._replace(caption=caption)
    if first_ranks is not None:
        rows = []
        entries = (entry for listed in data.values() for entry in listed)
        ranks = (rank for listed in first_ranks.values() for rank in listed)
        for entry, row, rank in zip(entries, table.rows, ranks, strict=True):
            entry["first_relevant_rank"] = plain(rank)
            rows.append([*row, "none" if math.isnan(rank) else Number(f"{rank:.10g}")])
        table = table._replace(header=[*table.header, "first relevant"], rows=rows)
    return Detail("worst", data, [table])


def _queries_table(result: Result, chosen: Mapping[Side, Iterable[int]], style: Style) -> Table:
    metrics = result.settings.metrics
    rows: list[list[Cell]] = [
        [side, str(query), *map(style.number, values, metrics.values())]
        for side, queries in chosen.items()
        for query, values in _each_query(result, side, queries)
    ]
    return Table([*PER_QUERY_HEADER, *map(style.label, metrics, metrics.values())], rows, labels=2)


def _each_query(
    result: Result, side: Side, queries: Iterable[int]
) -> Iterator[tuple[str | int, list[float]]]:
    """Yield each query's id, or its position where there are no ids, and its values."""
    ids, per_query = result.queries.ids(side), result.directions[side].per_query
    values = np.column_stack([per_query[metric] for metric in result.settings.metrics.values()])
    for query in queries:
        yield query if ids is None else str(ids[query]), values[query].tolist()


def groups_detail(result: Result, frames: Mapping[Side, DataFrame], style: Style) -> Detail:
    """List what `result.by` gave in each direction."""
    data = {side: _groups_dict(list(result), frame) for side, frame in frames.items()}
    tables = [_groups_table(result, side, frame, style) for side, frame in frames.items()]
    return Detail("by", data, tables)


def _groups_table(result: Result, side: Side, frame: DataFrame, style: Style) -> Table:
    header = ["group", "queries"]
    rows: list[list[Cell]] = [
        [str(label), Number(str(count))] for label, count in frame["queries"].items()
    ]
    last: list[Cell] = ["mean over groups", ""]
    for name, metric in result.settings.metrics.items():
        header += [style.label(name, metric), "95% interval"]
        values = frame[[name, f"{name} low", f"{name} high"]].to_numpy().tolist()
        for row, (value, low, high) in zip(rows, values, strict=True):
            interval = "" if math.isnan(low) else style.interval(low, high, metric)
            row += [style.number(value, metric), interval]
        last += [style.number(frame[name].mean(), metric), ""]
    caption = f"The {side} by group. The last line weighs all groups alike."
    return Table(header, [*rows, last], caption=caption)


def _groups_dict(names: Sequence[str], frame: DataFrame) -> dict[str, Any]:
    groups = []
    for label, row in zip(frame.index, frame.to_dict("records"), strict=True):
        metrics = {
            name: {
                "figure": plain(row[name]),
                "low": plain(row[f"{name} low"]),
                "high": plain(row[f"{name} high"]),
            }
            for name in names
        }
        groups.append({"group": str(label), "queries": row["queries"], "metrics": metrics})
    means = {name: plain(frame[name].mean()) for name in names}
    return {"groups": groups, "mean_over_groups": means}


def group_differences_detail(
    report: Report, frames: Mapping[Side, DataFrame], style: Style
) -> Detail:
    """List what `report.by` gave in each direction."""
    data, tables, metrics = {}, [], report.metrics
    for side, frame in frames.items():
        records = frame.to_dict("records")
        data[side] = [_for_json(record) | {"group": str(record["group"])} for record in records]
        rows: list[list[Cell]] = []
        previous = None
        for record in records:
            metric = metrics[record["metric"]]
            block = (
                style.label(record["metric"], metric),
                f"{record['system']} vs {record['baseline']}",
            )
            rows.append(
                [
                    *(block if block != previous else ("", "")),
                    str(record["group"]),
                    Number(str(record["queries"])),
                    style.number(record["difference"], metric, "+"),
                    style.interval(record["low"], record["high"], metric, "+"),
                ]
            )
            previous = block
        header = ["metric", "systems", "group", "queries", "difference", "95% interval"]
        caption = (
            f"The {direction_names(report.names)[side]} by group: the first system minus the "
            "second. The intervals are not adjusted for the number of groups."
        )
        tables.append(Table(header, rows, caption=caption, labels=3))
    return Detail("by", data, tables)


def changed_detail(report: Report, count: int, style: Style) -> Detail:
    """List what `report.changed` gives for the first metric, for each tested pair and direction."""
    name, metric = next(iter(report.metrics.items()))
    data: dict[Side, list[dict[str, Any]]] = {side: [] for side in report.sides}
    tables = []
    for side in report.sides:
        for new, old in report.pairs:
            system, baseline = report.systems[new], report.systems[old]
            records = report.changed(name, system, baseline, count, side).reset_index()
            queries = records.to_dict("records")
            data[side].append(
                {"metric": name, "system": system, "baseline": baseline, "queries": queries}
            )
            rows: list[list[Cell]] = [
                [
                    str(query["query"]),
                    style.number(query["baseline"], metric),
                    style.number(query["system"], metric),
                    style.number(query["difference"], metric, "+"),
                ]
                for query in queries
            ]
            label = report.label(style.label(name, metric), side)
            caption = f"{label}: the queries on which {system} loses most, and then gains most."
            tables.append(Table(["query", baseline, system, "difference"], rows, caption=caption))
    return Detail("changed", data, tables)


def _for_json(record: Mapping[str, Any]) -> dict[str, Any]:
    return {
        key: plain(value) if isinstance(value, float) else value for key, value in record.items()
    }
