"""What `score` and `demo` do once they have their inputs: evaluate, look closer, and deliver."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from ..choices import SIDES, Side
from ..errors import InputError, argument
from ..evaluation.explain import Explainer, Ranked
from ..evaluation.job import Job
from ..evaluation.top_k import run_of_job
from ..inputs.datasets import annotation_column
from ..io.save import save
from ..results.queries import (
    break_down,
    grouping,
    groups_dict,
    groups_table,
    worst_dict,
    worst_queries,
    worst_table,
)
from ..results.render import Cell, Number, Style, Table, plain
from ..results.result import Result
from .output import Detail, result_printout, write_per_query, write_plot
from .printing import printing

_SAVED_DEPTH, _EXPLAINED_DEPTH = 1000, 10


def check_flags(flags: Mapping[str, Any]) -> None:
    if flags["depth"] is not None and flags["save_run"] is None and flags["explain"] is None:
        raise InputError("--depth says how much --save-run and --explain list. Add one of them.")
    if flags["save_run"] is not None and flags.get("indexes") is not None:
        raise InputError(
            "--save-run needs items with ids or positions, which --indexes does not give."
        )


def wants_curves(flags: Mapping[str, Any]) -> bool:
    return bool(flags.get("curves")) or (flags["plot"] is not None and flags["by"] is None)


def deliver(result: Result, job: Job, flags: Mapping[str, Any], groups: Any) -> None:
    """Everything that can be refused comes before anything is written."""
    outcome, style = result, Style(flags["percent"])
    details = []
    if flags["worst"] or flags["explain"] is not None:
        explainers = {side: Explainer(job, SIDES.index(side)) for side in outcome.directions}
        if flags["worst"]:
            details.append(_worst(outcome, explainers, flags["worst"], style))
        if flags["explain"] is not None:
            details.append(_explanation(outcome, explainers, flags))
    if groups is not None:
        sides = _sides_with_groups(outcome, groups)
        found = {
            side: break_down(outcome, side, grouping(groups, outcome, side, argument("by")))
            for side in sides
        }
        tables = [groups_table(outcome, side, own, style) for side, own in found.items()]
        details.append(
            Detail(
                "by",
                dict.fromkeys(SIDES) | {side: groups_dict(own) for side, own in found.items()},
                tables,
            )
        )
    run = None if flags["save_run"] is None else run_of_job(job, flags["depth"] or _SAVED_DEPTH)

    with printing(result_printout(result, flags["format"], flags["percent"], details)):
        if run is not None:
            save(run, flags["save_run"])
        if flags["save"] is not None:
            save(result, flags["save"])
        if flags["per_query"] is not None:
            write_per_query(result, flags["per_query"])
        if flags["plot"] is not None:
            from ..plots import groups as plot_groups
            from ..plots import summary

            figure = summary(result) if groups is None else plot_groups(result.by(groups, sides[0]))
            write_plot(figure, flags["plot"])


def _worst(outcome: Result, explainers: dict[Side, Explainer], count: int, style: Style) -> Detail:
    worst = {
        side: {query: explainers[side].ranked(query).first_relevant_rank for query in queries}
        for side, queries in worst_queries(outcome, count)
    }
    return Detail("worst", worst_dict(outcome, worst), [worst_table(outcome, worst, style)])


def _explanation(
    outcome: Result, explainers: dict[Side, Explainer], flags: Mapping[str, Any]
) -> Detail:
    """In each direction that has the query's id; a position is the first direction's."""
    query, ids = flags["explain"], {side: outcome.queries.ids(side) for side in explainers}
    sides = [side for side, own in ids.items() if own is not None and query in own]
    if not sides:
        sides, query = list(explainers)[:1], int(query) if query.isdecimal() else query
    narrations: dict[str, str] = {}
    if flags.get("epic") is not None:
        narrations.update(
            zip(
                *(
                    annotation_column(flags["epic"], name)[0]
                    for name in ("narration_id", "narration")
                ),
                strict=True,
            )
        )
    listed: dict[Side, Any] = dict.fromkeys(SIDES)
    tables = []
    for side in sides:
        position = explainers[side].position(query)
        name = position if (own := ids[side]) is None else own[position]
        items = _items(
            explainers[side].ranked(position), flags["depth"] or _EXPLAINED_DEPTH, narrations
        )
        listed[side] = {"query": name, "items": items}
        said = f" ({narrations[str(name)]})" if narrations else ""
        caption = (
            f"Query {name}{said} of the {side}: its best items, then its best relevant ones beyond."
        )
        header = ["item", *["narration"] * bool(narrations), "rank", "score", "grade"]
        rows = [[_cell(key, item[key]) for key in header] for item in items]
        tables.append(Table(header, rows, caption=caption, labels=len(header) - 3))
    return Detail("explain", listed, tables)


def _items(ranked: Ranked, k: int, narrations: dict[str, str]) -> list[dict[str, Any]]:
    names = ranked.names[shown := ranked.shown(k)].tolist()
    return [
        {
            "rank": plain(ranked.ranks[at]),
            "item": name,
            "score": plain(ranked.scores[at]),
            "grade": float(ranked.grades[at]),
        }
        | ({"narration": narrations[name]} if narrations else {})
        for at, name in zip(shown, names, strict=True)
    ]


def _cell(key: str, value: Any) -> Cell:
    if key in ("item", "narration"):
        return str(value)
    return "none" if value is None else Number(f"{value:.{10 if key == 'rank' else 5}g}")


def _sides_with_groups(outcome: Result, groups: Any) -> list[Side]:
    """A file labels one kind of query, so it need fit only one direction."""
    sides, faults = [], []
    for side in outcome.directions:
        try:
            grouping(groups, outcome, side, argument("by"))
            sides.append(side)
        except InputError as fault:
            faults.append(fault)
    if not sides:
        raise faults[0]
    return sides
