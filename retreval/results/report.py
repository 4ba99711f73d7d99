"""A comparison of systems: what it found, and its tables."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import asdict
from string import ascii_lowercase
from typing import Any, NamedTuple

from ..choices import FORMATS, SIDES, OutputFormat, Side
from ..errors import InputError, check_choice, some
from ..metrics import Metric
from .render import Cell, Number, Style, Table, plain, write_json, write_tables
from .result import Result, find_metric, query_notes
from .significance import BOOTSTRAP_SAMPLES, Difference, Method, MetricComparison

_SMALLEST_P_SHOWN = 0.0001
_SHEET_HEADER = (
    *("metric", "direction", "system", "baseline", "system_figure", "baseline_figure"),
    *("difference", "interval_low", "interval_high", "p_value", "adjusted_p_value"),
    *("significant", "wins", "ties", "losses"),
)

_FORMAT = 1


class Findings(NamedTuple):
    """All that a `Report` holds."""

    outcomes: dict[str, Result]  # by system
    method: Method
    contests: dict[tuple[Metric, Side], MetricComparison]

    @property
    def systems(self) -> list[str]:
        return list(self.outcomes)

    @property
    def first(self) -> Result:
        return next(iter(self.outcomes.values()))

    @property
    def metrics(self) -> dict[str, Metric]:
        """Those that were compared, under the first system's names for them."""
        compared = {metric for metric, _ in self.contests}
        return {name: of for name, of in self.first.settings.metrics.items() if of in compared}

    @property
    def sides(self) -> list[Side]:
        return list(self.first.directions)

    def listed(self) -> Iterator[tuple[str, Metric, Side, MetricComparison]]:
        for name, metric in self.metrics.items():
            for side in self.sides:
                yield name, metric, side, self.contests[metric, side]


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
    contests: list[MetricComparison], metric: Metric, letters: list[str], style: Style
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


class Report:
    """What `compare` returns. It prints as two tables: the figures, and their differences."""

    def __init__(
        self,
        results: dict[str, Result],
        method: Method,
        contests: dict[tuple[Metric, Side], MetricComparison],
    ) -> None:
        self._results = results
        self._systems = list(results)
        self._method = method
        self._contests = contests

    def difference(
        self, metric: str, system: str, baseline: str, direction: Side | None = None
    ) -> Difference:
        """`system` minus `baseline`. One direction needs no naming."""
        first = findings_of(self).first
        contest = self._contests.get((find_metric(first.settings, metric), first.side(direction)))
        if contest is None:
            raise InputError(f"Not every result holds {metric}, so it was not compared.")
        for name in (system, baseline):
            if name not in self._systems:
                raise InputError(f"The system {name!r} is not one of {some(self._systems, 20)}.")
        if system == baseline:
            raise InputError(f"system and baseline are both {system!r}. Name two systems.")
        found = contest.difference(self._systems.index(system), self._systems.index(baseline))
        if found is None:
            raise InputError(
                f"Each system was tested only against {self._method.baseline!r}. Compare again "
                "without a baseline."
            )
        return found

    def to_dict(self) -> dict[str, Any]:
        """Plain data for JSON. A direction that was not computed is None."""
        findings = findings_of(self)
        metrics: dict[str, Any] = {name: dict.fromkeys(SIDES) for name in findings.metrics}
        for name, metric, direction, contest in findings.listed():
            metrics[name][direction] = self._contest_dict(metric, contest)
        return {
            "format": _FORMAT,
            "systems": list(self._systems),
            "metrics": metrics,
            **self._method._asdict(),
            "bootstrap_samples": BOOTSTRAP_SAMPLES,
            "results": {name: result.to_dict() for name, result in self._results.items()},
        }

    def render(self, format: OutputFormat = "table", *, percent: bool = False) -> str:
        """The report as "table", "json", "csv", "markdown" or "latex"; see `Result.render`."""
        format = check_choice("format", format, FORMATS)
        if format == "json":
            return write_json(self.to_dict())
        if format == "csv":
            return differences_sheet(findings_of(self), Style(percent, exact=True)).csv()
        return write_tables(self._tables(Style(percent), narrow=format == "latex"), format)

    def __repr__(self) -> str:
        return self.render()

    def _repr_html_(self) -> str:
        return "".join(table.html() for table in self._tables(Style()))

    def _tables(self, style: Style, narrow: bool = False) -> list[Table]:
        findings = findings_of(self)
        return [systems_table(findings, style), differences_table(findings, style, narrow)]

    def _contest_dict(self, metric: Metric, contest: MetricComparison) -> dict[str, Any]:
        systems = self._systems
        return {
            "test": self._method.test_for(metric),
            "queries": contest.queries,
            "unpaired_queries": contest.unpaired,
            "groups": contest.groups,
            "figures": dict(zip(systems, contest.figures, strict=True)),
            "intervals": {
                system: list(map(plain, interval))
                for system, interval in zip(systems, contest.intervals, strict=True)
            },
            "differences": [
                {"system": systems[new], "baseline": systems[old]}
                | asdict(found)
                | {"interval": list(map(plain, found.interval))}
                for (new, old), found in contest.differences.items()
            ],
        }


def findings_of(report: Report) -> Findings:
    """For the rest of the package."""
    outcomes = dict(report._results.items())
    return Findings(outcomes, report._method, report._contests)
