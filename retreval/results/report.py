"""`Report`: what a comparison of systems found, where the differences come from, and its tables."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict
from string import ascii_lowercase
from typing import TYPE_CHECKING, Any

import numpy as np

from ..choices import SIDES, Side
from ..errors import InputError, Part, check_count, some
from ..metrics import Metric
from .groups import differences_by_group
from .pairing import Pairing, pair_queries, shared_queries
from .render import (
    Cell,
    Number,
    Printable,
    Style,
    Table,
    direction_names,
    plain,
    signature_notes,
)
from .result import Result, find_metric
from .significance import BOOTSTRAP_SAMPLES, Difference, Method, MetricComparison, differences_of

if TYPE_CHECKING:
    from pandas import DataFrame

_FORMAT = 1
_SMALLEST_P_SHOWN = 0.0001
_TEST_NAMES = {"t": "paired t-test", "permutation": "paired permutation test"}
_SHEET_HEADER = (
    "metric direction system baseline system_figure baseline_figure difference interval_low "
    "interval_high p_value adjusted_p_value significant wins ties losses"
)


class Report(Printable):
    """What `compare` returns. It prints as two tables: the systems' values, and their differences.

    `difference` gives one pair's test. `by` shows which groups of queries a difference comes from,
    and `changed` which single queries. `render` and `to_dict` write it out. The constructor and
    the members not named here are internal.

    Attributes:
        results: Each system's `Result`, by name.

    >>> import retreval
    >>> old = retreval.evaluate([[1, 2], [2, 1]], [[1, 0], [1, 0]], "MRR")
    >>> new = retreval.evaluate([[2, 1], [2, 1]], [[1, 0], [1, 0]], "MRR")
    >>> report = retreval.compare({"old": old, "new": new})
    >>> report.difference("MRR", "new", "old").mean
    0.25
    """

    def __init__(
        self,
        results: dict[str, Result],
        method: Method,
        comparisons: dict[tuple[Metric, Side], MetricComparison],
        clusters: Mapping[Side, np.ndarray] | None = None,
        names: Sequence[str] | None = None,
    ) -> None:
        self.results = results
        self.method = method
        self.comparisons = comparisons
        # For each direction, (queries,): the number of the group that each was resampled with.
        self.clusters = dict(clusters or {})
        self.names = None if names is None else tuple(names)  # of the two directions

    def __reduce__(self) -> tuple[type, tuple[object, ...]]:
        return Report, (self.results, self.method, self.comparisons, self.clusters, self.names)

    def difference(
        self, metric: str, system: str, baseline: str, direction: Side | None = None
    ) -> Difference:
        """Return `system` minus `baseline` on one metric, with its interval and its test.

        Args:
            metric: Its name, in any spelling.
            system, baseline: The names of two systems.
            direction: "rows" or "columns". A report with only one needs none named.

        Returns:
            A `Difference`.

        >>> import retreval
        >>> old = retreval.evaluate([[1, 2], [2, 1]], [[1, 0], [1, 0]], "MRR")
        >>> new = retreval.evaluate([[2, 1], [2, 1]], [[1, 0], [1, 0]], "MRR")
        >>> retreval.compare({"old": old, "new": new}).difference("MRR", "old", "new").mean
        -0.25
        """
        comparison = self.comparisons[self._metric(metric), self._first.side(direction)]
        difference = comparison.difference(*self._positions(system, baseline))
        if difference is None:
            raise InputError(
                f"Each system was tested only against {self.method.baseline!r}. Compare again "
                "without a baseline."
            )
        return difference

    def by(self, groups: object, direction: Side | None = None) -> DataFrame:
        """Return a DataFrame of the paired differences within each group of queries.

        It has a row for each metric, tested pair and group. The columns are "group", "metric",
        "system", "baseline", "difference" (system minus baseline), "low" and "high" (the ends of
        its 95% bootstrap interval), and "queries".

        Args:
            groups: One label for each query: a list by position, or a dict or Series by id.
            direction: "rows" or "columns". A report with only one needs none named.

        >>> import retreval
        >>> relevance = [[1, 0]] * 4
        >>> old = retreval.evaluate([[2, 1], [2, 1], [1, 2], [1, 2]], relevance, "MRR")
        >>> new = retreval.evaluate([[1, 2], [1, 2], [2, 1], [2, 1]], relevance, "MRR")
        >>> retreval.compare({"old": old, "new": new}).by(["cut", "cut", "wash", "wash"])
          group metric system baseline  difference  low  high  queries
        0   cut    MRR    new      old        -0.5 -0.5  -0.5        2
        1  wash    MRR    new      old         0.5  0.5   0.5        2
        """
        return self.break_down(groups, self._first.side(direction), "groups")

    def changed(
        self, metric: str, system: str, baseline: str, n: int = 10, direction: Side | None = None
    ) -> DataFrame:
        """Return a DataFrame of the queries on which `system` loses most, and then gains most.

        The index holds the queries' ids, or else their positions, as `explain` takes them. The
        columns are "baseline", "system" and "difference". For a rank, a loss is positive.

        Args:
            metric: Its name, in any spelling.
            system, baseline: The names of two systems.
            n: The most losses to list, and the most gains. Unchanged queries are never listed.
            direction: "rows" or "columns". A report with only one needs none named.

        >>> import retreval
        >>> relevance = [[1, 0]] * 3
        >>> old = retreval.evaluate([[1, 2], [2, 1], [2, 1]], relevance, "MRR")
        >>> new = retreval.evaluate([[2, 1], [2, 1], [1, 2]], relevance, "MRR")
        >>> report = retreval.compare({"old": old, "new": new})
        >>> report.changed("MRR", "new", "old")["difference"].to_dict()
        {2: -0.5, 0: 0.5}
        """
        import pandas as pd

        chosen, side = self._metric(metric), self._first.side(direction)
        positions = list(self._positions(system, baseline))
        n = check_count("n", n)
        pairing = self._pairing(side)
        values = pairing.values(chosen)
        new, old = values[positions]
        differences = np.where(shared_queries(values, chosen), differences_of(new, old), 0)
        gains = -differences if chosen.definition.is_rank else differences
        worst = np.argsort(gains, kind="stable")[:n]
        best = np.argsort(-gains, kind="stable")[:n]
        shown = np.append(worst[gains[worst] < 0], best[gains[best] > 0])
        ids = pairing.leader.queries.ids(side)
        return pd.DataFrame(
            {"baseline": old[shown], "system": new[shown], "difference": differences[shown]},
            pd.Index(shown if ids is None else ids[shown], name="query"),
        )

    def to_dict(self) -> dict[str, Any]:
        """Return plain data for JSON. A direction that was not computed is None.

        >>> import retreval
        >>> result = retreval.evaluate([[1, 2], [2, 1]], [[1, 0], [1, 0]], "MRR")
        >>> retreval.compare({"old": result, "new": result}).to_dict()["systems"]
        ['old', 'new']
        """
        metrics: dict[str, Any] = {name: dict.fromkeys(SIDES) for name in self.metrics}
        for name, metric, side, comparison in self.each_comparison():
            metrics[name][side] = self._comparison_dict(metric, comparison)
        return {
            "format": _FORMAT,
            "systems": self.systems,
            "metrics": metrics,
            **self.method._asdict(),
            "bootstrap_samples": BOOTSTRAP_SAMPLES,
            "results": {name: result.to_dict() for name, result in self.results.items()},
        }

    # The rest serves the package's other modules.

    @property
    def systems(self) -> list[str]:
        """The systems' names, in order."""
        return list(self.results)

    @property
    def metrics(self) -> dict[str, Metric]:
        """The metrics that were compared, under the first system's names for them."""
        compared = {metric for metric, _ in self.comparisons}
        held = self._first.settings.metrics
        return {name: metric for name, metric in held.items() if metric in compared}

    @property
    def sides(self) -> list[Side]:
        """The directions that were compared."""
        return list(self._first.directions)

    @property
    def pairs(self) -> list[tuple[int, int]]:
        """The pairs that were tested, as the positions of (system, baseline)."""
        return list(next(iter(self.comparisons.values())).differences)

    def each_comparison(self) -> Iterator[tuple[str, Metric, Side, MetricComparison]]:
        """Yield each metric's name, the metric, a direction, and what was found there."""
        for name, metric in self.metrics.items():
            for side in self.sides:
                yield name, metric, side, self.comparisons[metric, side]

    def label(self, name: str, side: Side) -> str:
        """Return a metric's name, with its direction where there are two."""
        return f"{name}, {direction_names(self.names)[side]}" if len(self.sides) > 1 else name

    def break_down(self, groups: object, side: Side, argument: Part) -> DataFrame:
        """Return the table of `by`. Messages call the groups `argument`."""
        import pandas as pd

        pairing = self._pairing(side)
        grouping = pairing.leader.grouping(groups, side, argument)
        frames = []
        for name, metric in self.metrics.items():
            values = pairing.values(metric)
            shared = grouping.only(shared_queries(values, metric))
            for new, old in self.pairs:
                difference, low, high = differences_by_group(
                    values[new],
                    values[old],
                    shared,
                    median=metric.definition.median,
                    seed=self.method.seed,
                    clusters=self.clusters.get(side),
                ).T
                columns = {
                    "group": grouping.labels,
                    "metric": name,
                    "system": self.systems[new],
                    "baseline": self.systems[old],
                    "difference": difference,
                    "low": low,
                    "high": high,
                    "queries": shared.sizes(),
                }
                frames.append(pd.DataFrame(columns))
        table = pd.concat(frames)
        return table[table["queries"] > 0].reset_index(drop=True)

    def tables(self, style: Style, format: str) -> list[Table]:
        if format == "csv":
            return [self._sheet(style)]
        # On a page, the systems' letters take less room than their names.
        letters = [f"({letter})" for letter in self._letters()]
        systems = letters if format == "latex" else self.systems
        return [self._systems_table(style), self._differences_table(style, systems)]

    def describe_test(self) -> str:
        """Return the test in words, for a caption."""
        method = self.method
        words = _TEST_NAMES[method.test]
        if any(comparison.groups for comparison in self.comparisons.values()):
            words += " by group"
        if method.baseline is not None:
            words += f" against {method.baseline}"
        for name, metric in self.metrics.items():
            if method.test_for(metric) != method.test:
                words += f", permutation test for {name}"
        return f"{words}, Holm-adjusted p < {method.alpha:g}"

    def notes(self) -> list[str]:
        """Return what a reader should know beside the tables."""
        labels = direction_names(self.names)
        notes = []
        for name, metric, side, comparison in self.each_comparison():
            direction = labels[side]
            if count := comparison.unpaired:
                notes.append(
                    f"{direction} for which some system has no value: {count:,}, left out for all"
                )
            if count := comparison.groups or 0:
                notes.append(f"{direction}: {count:,} groups, each resampled and swapped whole")
            if (comparison.groups or comparison.queries) == 1:
                unit = "group" if comparison.groups else "query"
                notes.append(
                    f"{name}, {direction}: one {unit} is too few for a test or an interval"
                )
            if metric.definition.is_rank:
                notes.append(f"{name}: lower is better")
        compared = self.metrics.values()
        for system, result in self.results.items():
            held = result.settings.metrics.items()
            if rest := ", ".join(name for name, metric in held if metric not in compared):
                notes.append(f"{system}: not compared, since another system lacks it: {rest}")
        by_system = {name: result.query_notes(self.names) for name, result in self.results.items()}
        for system, listed in by_system.items():
            for note in listed:
                is_common = all(note in theirs for theirs in by_system.values())
                notes.append(note if is_common else f"{system}: {note}")
        notes += signature_notes(
            {system: [result.signature] for system, result in self.results.items()}
        )
        return [*dict.fromkeys(notes), f"seed: {self.method.seed}"]

    @property
    def _first(self) -> Result:
        return next(iter(self.results.values()))

    def _pairing(self, side: Side) -> Pairing:
        return pair_queries(list(self.results.items()), side)

    def _metric(self, name: str) -> Metric:
        metric = find_metric(self._first.settings, name)
        if metric not in self.metrics.values():
            raise InputError(f"Not every result holds {name}, so it was not compared.")
        return metric

    def _positions(self, system: str, baseline: str) -> tuple[int, int]:
        for name in (system, baseline):
            if not isinstance(name, str) or name not in self.results:
                raise InputError(
                    f"The system {repr(name)[:80]} is not one of {some(self.systems, 20)}."
                )
        if system == baseline:
            raise InputError(f"system and baseline are both {system!r}. Name two systems.")
        return self.systems.index(system), self.systems.index(baseline)

    def _letters(self) -> list[str]:
        count = len(self.results)
        return list(ascii_lowercase[:count] if count <= 26 else map(str, range(1, count + 1)))

    def _systems_table(self, style: Style) -> Table:
        """Return a row for each system, marked with the letters of those that it beats."""
        metrics, letters, labels = self.metrics, self._letters(), direction_names(self.names)
        blocks = {labels[side]: [side] for side in self.sides}
        if len(self.sides) > 1:
            blocks["mean"] = self.sides
        rows: list[list[Cell]] = []
        for block, sides in blocks.items():
            columns = [self._column(metric, sides, style) for metric in metrics.values()]
            for at, system in enumerate(self.systems):
                cells = [column[at] for column in columns]
                rows.append([block if at == 0 else "", f"({letters[at]}) {system}", *cells])
        caption = (
            f"Letters name the systems that a value beats significantly ({self.describe_test()})."
        )
        header = ["direction", "system", *map(style.label, metrics, metrics.values())]
        if len(self.sides) == 1:
            return Table(header[1:], [row[1:] for row in rows], caption=caption)
        return Table(header, rows, caption=f"{caption} The mean of both is not tested.", labels=2)

    def _column(self, metric: Metric, sides: list[Side], style: Style) -> list[Number]:
        """Return one direction's values with their marks, or the mean of both without."""
        comparisons = [self.comparisons[metric, side] for side in sides]
        values = np.mean([comparison.values for comparison in comparisons], axis=0).tolist()
        sign = -1 if metric.definition.is_rank else 1
        best = style.number(sign * max(sign * value for value in values), metric)

        def beats(system: int, other: int) -> bool:
            difference = comparisons[0].difference(system, other) if len(sides) == 1 else None
            return difference is not None and difference.significant and sign * difference.mean > 0

        cells = []
        for system, value in enumerate(values):
            shown = style.number(value, metric)
            beaten = [letter for at, letter in enumerate(self._letters()) if beats(system, at)]
            cells.append(Number(shown.text, ",".join(beaten), bold=shown == best))
        return cells

    def _differences_table(self, style: Style, systems: list[str]) -> Table:
        rows: list[list[Cell]] = []
        for name, metric, side, comparison in self.each_comparison():
            label = self.label(style.label(name, metric), side)
            for (new, old), difference in comparison.differences.items():
                change = style.number(difference.mean, metric, "+")
                low, high = difference.interval
                rows.append(
                    [
                        label,
                        f"{systems[new]} vs {systems[old]}",
                        change._replace(marks="*" if difference.significant else ""),
                        style.interval(low, high, metric, "+"),
                        _p_text(difference.p_value),
                        _p_text(difference.adjusted_p_value),
                        f"{difference.wins}/{difference.ties}/{difference.losses}",
                    ]
                )
                label = ""
        header = ["metric", "systems", "difference", "95% interval", "p", "Holm p", "win/tie/loss"]
        caption = (
            "The first system minus the second, with bootstrap intervals and counts of queries. "
            "A star marks a significant difference."
        )
        return Table(header, rows, self.notes(), caption, labels=2)

    def _sheet(self, style: Style) -> Table:
        """Return everything about a pair on one row, for a program to read."""
        rows: list[list[Cell]] = []
        for name, metric, side, comparison in self.each_comparison():
            for (new, old), difference in comparison.differences.items():
                row: list[Cell] = [name, side, self.systems[new], self.systems[old]]
                values = [comparison.values[new], comparison.values[old], difference.mean]
                row += [style.number(value, metric) for value in [*values, *difference.interval]]
                verdict = [difference.p_value, difference.adjusted_p_value, difference.significant]
                row += map(str, [*verdict, difference.wins, difference.ties, difference.losses])
                rows.append(row)
        return Table(_SHEET_HEADER.split(), rows, self.notes())

    def _comparison_dict(self, metric: Metric, comparison: MetricComparison) -> dict[str, Any]:
        systems = self.systems
        return {
            "test": self.method.test_for(metric),
            "queries": comparison.queries,
            "unpaired_queries": comparison.unpaired,
            "groups": comparison.groups,
            "figures": dict(zip(systems, comparison.values, strict=True)),
            "intervals": {
                system: list(map(plain, interval))
                for system, interval in zip(systems, comparison.intervals, strict=True)
            },
            "differences": [
                {"system": systems[new], "baseline": systems[old]}
                | asdict(difference)
                | {"interval": list(map(plain, difference.interval))}
                for (new, old), difference in comparison.differences.items()
            ],
        }


def _p_text(p: float) -> str:
    return f"<{_SMALLEST_P_SHOWN}" if p < _SMALLEST_P_SHOWN else f"{p:.4f}"
