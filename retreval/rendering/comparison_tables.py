"""The tables of a comparison."""

from __future__ import annotations

import math
from string import ascii_lowercase

from ..choices import Side
from ..metrics import Metric
from ..records.findings import Contest, Findings
from .formats import Style
from .result_table import query_notes
from .table import Cell, Number, Table

_SMALLEST_P_SHOWN = 0.0001
_SHEET_HEADER = (
    *("metric", "direction", "system", "baseline", "system_figure", "baseline_figure"),
    *("difference", "interval_low", "interval_high", "p_value", "adjusted_p_value"),
    *("significant", "wins", "ties", "losses"),
)


def systems_table(findings: Findings, style: Style) -> Table:
    """A row a system, marked with the letters of those that it beats significantly."""
    metrics, directions = findings.metrics, findings.sides
    letters = _letters(findings)
    blocks: dict[str, list[Side]] = {direction: [direction] for direction in directions}
    if len(directions) > 1:
        blocks["mean"] = directions
    rows: list[list[Cell]] = []
    for block, averaged in blocks.items():
        columns = [
            _figures([findings.contests[metric, d] for d in averaged], metric, letters, style)
            for metric in metrics.values()
        ]
        for at, system in enumerate(findings.systems):
            cells = [column[at] for column in columns]
            rows.append([block if at == 0 else "", f"({letters[at]}) {system}", *cells])
    caption = (
        f"Letters name the systems that a figure beats significantly ({describe_test(findings)})."
    )
    header = ["direction", "system", *map(style.label, metrics, metrics.values())]
    if len(directions) == 1:
        return Table(header[1:], [row[1:] for row in rows], caption=caption)
    return Table(header, rows, caption=f"{caption} The mean of both is not tested.", labels=2)


def differences_table(findings: Findings, style: Style, narrow: bool = False) -> Table:
    """`narrow` calls the systems by their letters, to fit on a page."""
    systems = [f"({letter})" for letter in _letters(findings)] if narrow else findings.systems
    both = len(findings.sides) > 1
    rows: list[list[Cell]] = []
    for name, metric, direction, contest in findings.listed():
        label = style.label(name, metric) + (f", {direction}" if both else "")
        for (new, old), found in contest.differences.items():
            low, high = (style.number(end, metric, "+").text for end in found.interval)
            change = style.number(found.mean, metric, "+")
            rows.append(
                [
                    label,
                    f"{systems[new]} vs {systems[old]}",
                    change._replace(marks="*" if found.significant else ""),
                    "n/a" if math.isnan(found.interval[0]) else Number(f"[{low}, {high}]"),
                    _p(found.p_value),
                    _p(found.adjusted_p_value),
                    f"{found.wins}/{found.ties}/{found.losses}",
                ]
            )
            label = ""
    header = ["metric", "systems", "difference", "95% interval", "p", "Holm p", "win/tie/loss"]
    caption = (
        "The first system minus the second, with bootstrap intervals and counts of queries. "
        "A star marks a significant difference."
    )
    return Table(header, rows, comparison_notes(findings), caption, labels=2)


def differences_sheet(findings: Findings, style: Style) -> Table:
    """Everything about a pair on one row, for a program to read."""
    rows: list[list[Cell]] = []
    for name, metric, direction, contest in findings.listed():
        for (new, old), found in contest.differences.items():
            values = (contest.figures[new], contest.figures[old], found.mean, *found.interval)
            verdict = (found.p_value, found.adjusted_p_value, found.significant)
            rows.append(
                [
                    *(name, direction, findings.systems[new], findings.systems[old]),
                    *(style.number(value, metric) for value in values),
                    *map(str, (*verdict, found.wins, found.ties, found.losses)),
                ]
            )
    return Table(_SHEET_HEADER, rows)


def describe_test(findings: Findings) -> str:
    method = findings.method
    names = {"t": "paired t-test", "permutation": "paired permutation test"}
    exceptions = [
        f", permutation test for {name}"
        for name, metric in findings.metrics.items()
        if method.test_for(metric) != method.test
    ]
    by_group = " by group" * any(contest.groups for contest in findings.contests.values())
    against = "" if method.baseline is None else f" against {method.baseline}"
    test = names[method.test] + by_group + against + "".join(exceptions)
    return f"{test}, Holm-adjusted p < {method.alpha:g}"


def comparison_notes(findings: Findings) -> list[str]:
    notes = []
    for name, metric, direction, contest in findings.listed():
        if contest.unpaired:
            notes.append(
                f"{direction} for which some system has no value: {contest.unpaired:,}, left out "
                "for all"
            )
        if contest.groups:
            notes.append(
                f"{direction}: {contest.groups:,} groups, each resampled and swapped whole"
            )
        if (contest.groups or contest.queries) == 1:
            unit = "group" if contest.groups else "query"
            notes.append(f"{name}, {direction}: one {unit} is too few for a test or an interval")
        if metric.definition.is_rank:
            notes.append(f"{name}: lower is better")
    outcomes, compared = findings.outcomes.items(), findings.metrics.values()
    for system, outcome in outcomes:
        if rest := [name for name, of in outcome.settings.metrics.items() if of not in compared]:
            notes.append(
                f"{system}: not compared, since another system lacks it: {', '.join(rest)}"
            )
    notes += _attributed({system: query_notes(outcome) for system, outcome in outcomes})
    notes += _attributed(
        {system: [f"signature: {outcome.signature}"] for system, outcome in outcomes}
    )
    return [*dict.fromkeys(notes), f"seed: {findings.method.seed}"]


def _attributed(notes: dict[str, list[str]]) -> list[str]:
    """Each system's notes under its name, except those that all of them have."""
    return [
        note if all(note in theirs for theirs in notes.values()) else f"{system}: {note}"
        for system, listed in notes.items()
        for note in listed
    ]


def _letters(findings: Findings) -> list[str]:
    count = len(findings.systems)
    return list(ascii_lowercase[:count] if count <= 26 else map(str, range(1, count + 1)))


def _figures(
    contests: list[Contest], metric: Metric, letters: list[str], style: Style
) -> list[Number]:
    """One direction's figures with their marks, or the mean of both without. The best is bold."""
    sign = -1 if metric.definition.is_rank else 1
    figures = [sum(f) / len(f) for f in zip(*(c.figures for c in contests), strict=True)]
    best = style.number(sign * max(sign * figure for figure in figures), metric)

    def beats(system: int, other: int) -> bool:
        if len(contests) > 1 or system == other:
            return False
        found = contests[0].difference(system, other)
        return found is not None and found.significant and sign * found.mean > 0

    cells = []
    for system, figure in enumerate(figures):
        shown = style.number(figure, metric)
        beaten = [letter for other, letter in enumerate(letters) if beats(system, other)]
        cells.append(Number(shown.text, ",".join(beaten), bold=shown == best))
    return cells


def _p(value: float) -> str:
    return f"<{_SMALLEST_P_SHOWN}" if value < _SMALLEST_P_SHOWN else f"{value:.4f}"
