"""What `score` and `demo` do with a result: look closer, write the files, and print."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from typing import TYPE_CHECKING, Any, TypeVar

from ..choices import SIDES, Side
from ..errors import InputError, argument
from ..evaluation.job import Job
from ..inputs.datasets import clip_annotations
from ..inputs.run import Run
from ..io.files import replacing
from ..io.save import save
from ..results.queries import Detail, groups_detail, per_query_table, worst_detail, worst_queries
from ..results.render import Cell, Number, Style, Table, plain
from ..results.result import Result
from .output import printing, write_plot

if TYPE_CHECKING:
    from pandas import DataFrame

    from ..evaluation.explain import Explainer, Ranked

Made = TypeVar("Made")

_SAVED_DEPTH, _EXPLAINED_DEPTH = 1000, 10


def check_flags(flags: Mapping[str, Any]) -> None:
    """Refuse output flags that do not go together."""
    if flags["depth"] is not None and flags["save_run"] is None and flags["explain"] is None:
        raise InputError("--depth says how much --save-run and --explain list. Add one of them.")
    if flags["save_run"] is not None and flags.get("indexes") is not None:
        raise InputError(
            "--save-run needs items with ids or positions, which --indexes does not give."
        )


def wants_curves(flags: Mapping[str, Any]) -> bool:
    """Whether the flags ask to keep the curves, or for a plot that draws them."""
    return bool(flags.get("curves")) or (flags["plot"] is not None and flags["by"] is None)


def deliver(result: Result, job: Job, flags: Mapping[str, Any], groups: object) -> None:
    """Print and write all that the flags ask of a result, whose scores `job` still holds."""
    details = []
    if flags["worst"] or flags["explain"] is not None:
        from ..evaluation.explain import Explainer

        explainers = {side: Explainer(job, SIDES.index(side)) for side in result.directions}
        if flags["worst"]:
            details.append(_worst(result, explainers, flags))
        if flags["explain"] is not None:
            details.append(_explanation(result, explainers, flags))
    run = None
    if flags["save_run"] is not None:
        from ..evaluation.top_k import run_of_job

        run = run_of_job(job, flags["depth"] or _SAVED_DEPTH)
    _deliver(result, flags, groups, details, run)


def deliver_saved(result: Result, flags: Mapping[str, Any], groups: object) -> None:
    """Print and write what the flags ask of a saved result, which holds no scores."""
    for name in ("explain", "save_run"):
        if flags[name] is not None:
            raise InputError(
                argument(name), " needs the scores, which a saved result does not hold."
            )
    details = []
    if flags["worst"] or flags["per_query"] is not None or flags["plot"] is not None:
        result.require_per_query()
    if flags["worst"]:
        worst = {side: worst_queries(result, side, flags["worst"]) for side in result.directions}
        details.append(worst_detail(result, worst, None, Style(flags["percent"])))
    _deliver(result, flags, groups, details, run=None)


def _deliver(
    result: Result, flags: Mapping[str, Any], groups: object, details: list[Detail], run: Run | None
) -> None:
    # Everything that can be refused comes before anything is written.
    frames: dict[Side, DataFrame] = {}
    if groups is not None:
        frames = where_groups_fit(
            result.directions,
            lambda side: result.break_down(result.grouping(groups, side, argument("by")), side),
        )
        details = [*details, groups_detail(result, frames, Style(flags["percent"]))]

    with printing(result, flags["format"], flags["percent"], details):
        if run is not None:
            save(run, flags["save_run"])
        if flags["save"] is not None:
            save(result, flags["save"])
        if flags["per_query"] is not None:
            _write_per_query(result, flags["per_query"])
        if flags["plot"] is not None:
            from .. import plots

            by_group = next(iter(frames.values()), None)
            figure = plots.summary(result) if by_group is None else plots.groups(by_group)
            write_plot(figure, flags["plot"])


def where_groups_fit(sides: Iterable[Side], make: Callable[[Side], Made]) -> dict[Side, Made]:
    """Return what `make` gives for each direction that it does not refuse.

    A file labels one kind of query, so it need fit only one direction.
    """
    made, faults = {}, []
    for side in sides:
        try:
            made[side] = make(side)
        except InputError as fault:
            faults.append(fault)
    if not made:
        raise faults[0]
    return made


def _write_per_query(result: Result, path: str) -> None:
    text = per_query_table(result).csv("\t" if path.lower().endswith(".tsv") else ",")
    with replacing(path) as draft:
        draft.write_text(text + "\n", encoding="utf-8")


def _worst(result: Result, explainers: dict[Side, Explainer], flags: Mapping[str, Any]) -> Detail:
    worst = {side: worst_queries(result, side, flags["worst"]) for side in explainers}
    first_ranks = {
        side: [explainers[side].ranked(query).first_relevant_rank for query in queries]
        for side, queries in worst.items()
    }
    return worst_detail(result, worst, first_ranks, Style(flags["percent"]))


def _explanation(
    result: Result, explainers: dict[Side, Explainer], flags: Mapping[str, Any]
) -> Detail:
    """Explain the query in each direction that has its id. A position is the first direction's."""
    query = flags["explain"]
    sides = [
        side
        for side in explainers
        if (ids := result.queries.ids(side)) is not None and query in ids
    ]
    if not sides:
        sides = list(explainers)[:1]
        query = int(query) if query.isdecimal() else query
    narrations: dict[str, str] = {}
    if flags.get("epic") is not None:
        narrations = clip_annotations(flags["epic"])["narration"].to_dict()
    labels = ["item", "narration"] if narrations else ["item"]
    header = [*labels, "rank", "score", "grade"]

    data, tables = {}, []
    for side in sides:
        position = explainers[side].position(query)
        ids = result.queries.ids(side)
        name = position if ids is None else ids[position]
        ranked = explainers[side].ranked(position, flags["depth"] or _EXPLAINED_DEPTH)
        items = _items(ranked, narrations)
        data[side] = {"query": name, "items": items}
        said = f" ({narrations[str(name)]})" if narrations else ""
        caption = (
            f"Query {name}{said} of the {side}: its best items, then its best relevant ones beyond."
        )
        rows = [[_cell(key, item[key]) for key in header] for item in items]
        tables.append(Table(header, rows, caption=caption, labels=len(labels)))
    return Detail("explain", data, tables)


def _items(ranked: Ranked, narrations: dict[str, str]) -> list[dict[str, Any]]:
    items = []
    for at, name in enumerate(ranked.names.tolist()):
        item = {
            "rank": plain(ranked.ranks[at]),
            "item": name,
            "score": plain(ranked.scores[at]),
            "grade": float(ranked.grades[at]),
        }
        if narrations:
            item["narration"] = narrations[name]
        items.append(item)
    return items


def _cell(key: str, value: Any) -> Cell:
    if key in ("item", "narration"):
        return str(value)
    if value is None:
        return "none"
    return Number(f"{value:.10g}" if key == "rank" else f"{value:.5g}")
