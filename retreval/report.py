"""The report that `compare` returns."""

from __future__ import annotations

from dataclasses import asdict
from typing import Any

from .choices import FORMATS, SIDES, OutputFormat, Side
from .errors import InputError, check_choice, some
from .metrics import Metric
from .records.findings import BOOTSTRAP_SAMPLES, Contest, Difference, Findings, Method
from .records.outcome import find_metric
from .rendering.comparison_tables import differences_sheet, differences_table, systems_table
from .rendering.formats import Style, plain, write_json, write_tables
from .rendering.table import Table
from .result import Result, outcome_of

__all__ = ["Contest", "Difference", "Method", "Report"]  # the first release's pickles name these

_FORMAT = 1


class Report:
    """What `compare` returns. It prints as two tables: the figures, and their differences."""

    def __init__(
        self,
        results: dict[str, Result],
        method: Method,
        contests: dict[tuple[Metric, Side], Contest],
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

    def _contest_dict(self, metric: Metric, contest: Contest) -> dict[str, Any]:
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
    outcomes = {name: outcome_of(result) for name, result in report._results.items()}
    return Findings(outcomes, report._method, report._contests)
