"""The values of one evaluation."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from ..choices import FORMATS, SIDES, OutputFormat, Side
from ..errors import Hint, InputError, check_choice, option
from ..inputs.ids import Queries
from ..metrics import Metric, parse_metrics
from ..metrics.curves import Curves
from ..protocols import Settings
from ..version import __version__
from .render import Cell, Style, Table, write_json, write_tables

if TYPE_CHECKING:
    from pandas import DataFrame

_FORMAT = 1

_SMALLEST_TIED_SHARE_SHOWN = 0.0005


class NotComputed(InputError, KeyError):
    __str__ = ValueError.__str__  # KeyError would quote the message


@dataclass(frozen=True, eq=False)
class Direction:
    """What one direction's queries gave."""

    figures: dict[Metric, float]
    per_query: dict[Metric, np.ndarray]  # NaN where a query was left out. Empty in a bare summary
    empty: dict[Metric, int]  # how many queries had nothing to find
    tied_share: float
    checksums: np.ndarray  # per query, of its relevant and ignored items; equal to about 1e-12
    curves: Curves | None
    # Fields added since the first release have defaults, which its pickles then get.
    id_checksums: np.ndarray | None = None  # the same over the items' ids, in any order
    judged_checksums: np.ndarray | None = None  # of the judged items, if a metric read them


def find_metric(settings: Settings, name: str) -> Metric:
    """The one of the settings' metrics that has this name, in any spelling."""
    held = settings.metrics
    try:
        metric, *others = parse_metrics([name]).values()
    except InputError as error:
        raise NotComputed(*error.parts, f" This result holds {', '.join(held)}.") from None
    if others or metric not in held.values():
        fix = "Look up one at a time." if others else f"Evaluate with metrics=[{name!r}]."
        raise NotComputed(f"This result holds {', '.join(held)}, but not {name}. {fix}")
    return metric


def direction_not_computed(direction: str) -> NotComputed:
    return NotComputed(
        f"This result has no figures for {direction}. Evaluate with ",
        *(option("direction", direction), " or ", option("direction", "both"), "."),
    )


def figures_table(outcome: Result, style: Style) -> Table:
    metrics = outcome.settings.metrics
    groups: dict[str, dict[Metric, float]] = {
        side: found.figures for side, found in outcome.directions.items()
    }
    if len(groups) > 1:
        groups["mean"] = {metric: outcome.mean(metric) for metric in metrics.values()}
    rows: list[list[Cell]] = [
        [style.label(name, metric), *(style.number(of[metric], metric) for of in groups.values())]
        for name, metric in metrics.items()
    ]
    notes = [*query_notes(outcome), f"engine: {outcome.engine}", f"signature: {outcome.signature}"]
    return Table(["metric", *groups], rows, notes)


def query_notes(outcome: Result) -> list[str]:
    """What a reader should know of the queries behind the figures."""
    settings, queries = outcome.settings, outcome.queries
    notes = []
    for direction, found in outcome.directions.items():
        alike: dict[tuple[int, str], list[str]] = {}
        for name, metric in settings.metrics.items():
            value = settings.value_of_empty(metric)
            fate = "left out" if value is None else f"counted as {value:g}"
            alike.setdefault((found.empty[metric], fate), []).append(name)
        notes += [
            f"{direction} with nothing to find: {count:,}, {fate} ({', '.join(names)})"
            for (count, fate), names in alike.items()
            if count
        ]
        if found.tied_share >= _SMALLEST_TIED_SHARE_SHOWN:
            notes.append(f"{direction}: {found.tied_share:.1%} of the relevant items are tied")
    if queries.missing_from_run:
        fate = "counted as 0" if settings.missing == "zero" else "left out"
        notes.append(f"judged queries missing from the run: {queries.missing_from_run:,}, {fate}")
    if queries.only_in_run:
        notes.append(f"queries only in the run: {queries.only_in_run:,}, left out")
    return notes


class _Figures(Mapping[str, float]):
    """Figures under their names as asked, which any other spelling finds too."""

    def __init__(self, settings: Settings, figures: dict[Metric, float], direction: str) -> None:
        self.settings = settings
        self._figures = figures
        self._direction = direction

    def __getitem__(self, name: str) -> float:
        if not self._figures:
            raise direction_not_computed(self._direction)
        return self._figures[find_metric(self.settings, name)]

    def __iter__(self) -> Iterator[str]:
        return iter(self.settings.metrics if self._figures else ())

    def __len__(self) -> int:
        return len(self.settings.metrics) if self._figures else 0

    def __repr__(self) -> str:
        return repr(dict(self))


class Result(_Figures):
    """What `evaluate` returns: a mapping from metric names to figures, which prints as a table.

    With both directions, `result[name]` is their mean.
    """

    def __init__(
        self, settings: Settings, directions: dict[Side, Direction], queries: Queries, engine: str
    ) -> None:
        self.directions = directions
        self.queries = queries
        self.engine = engine
        means = {metric: self.mean(metric) for metric in settings.distinct_metrics}
        super().__init__(settings, means, "mean")

    @property
    def rows(self) -> Mapping[str, float]:
        """The figures with each row as a query."""
        return self._figures_of("rows")

    @property
    def columns(self) -> Mapping[str, float]:
        """The figures with each column as a query."""
        return self._figures_of("columns")

    @property
    def row_ids(self) -> np.ndarray | None:
        """The ids of `per_query(name, "rows")`, where the inputs had any."""
        return self.queries.row_ids

    @property
    def column_ids(self) -> np.ndarray | None:
        return self.queries.column_ids

    def per_query(self, name: str, direction: Side | None = None) -> np.ndarray:
        """One value a query, NaN where it was left out. One direction needs no naming."""
        metric, outcome = find_metric(self.settings, name), self
        outcome.require_per_query()
        return self.directions[outcome.side(direction)].per_query[metric].copy()

    def to_frame(self, direction: Side | None = None) -> DataFrame:
        """A row a query, indexed by its id or else its position, and a column a metric."""
        import pandas as pd

        side = self.side(direction)
        frame = pd.DataFrame(
            {name: self.per_query(name, side) for name in self}, self.queries.ids(side)
        )
        return frame.rename_axis("query")

    def by(self, groups: Any, direction: Side | None = None) -> DataFrame:
        """A row a group: its number of queries, and each figure with its 95% bootstrap interval.

        `groups` is one label a query, by position, or a dict or Series by id.
        """
        import pandas as pd

        from .queries import break_down, grouping

        outcome = self
        outcome.require_per_query()
        side = outcome.side(direction)
        labels, counts, figures = break_down(outcome, side, grouping(groups, outcome, side))
        columns = {
            name + end: values[:, at]
            for name, values in figures.items()
            for at, end in enumerate(("", " low", " high"))
        }
        return pd.DataFrame({"queries": counts, **columns}, pd.Index(labels, name="group"))

    def flat(
        self, names: Sequence[str] = ("rows", "columns"), prefix: str = ""
    ) -> dict[str, float]:
        """`{"rows/mAP": …}` for a training logger; with both directions, `"mean/mAP"` too.

        `prefix`, such as "val/", starts every key.
        """
        if isinstance(names, str) or len(names) != 2 or len({*names, "mean"}) != 3:
            raise InputError(f'names is {names!r}, but must be two names, such as ("v2t", "t2v").')
        groups = {names[0]: self.rows, names[1]: self.columns}
        if len(self.directions) > 1:
            groups["mean"] = self
        return {
            f"{prefix}{label}/{name}": group[name]
            for label, group in groups.items()
            for name in group
        }

    def mean(self, metric: Metric) -> float:
        return sum(found.figures[metric] for found in self.directions.values()) / len(
            self.directions
        )

    def require_per_query(self, subject: str = "This result") -> None:
        if not all(found.per_query for found in self.directions.values()):
            raise InputError(
                f"{subject} holds only the figures, as JSON output does, and no per-query values. ",
                "Evaluate again, and keep it with ",
                Hint("retreval.save.", "--save FILE."),
            )

    def side(self, direction: str | None) -> Side:
        """The direction that a caller means. Where there is only one, it needs no naming."""
        if direction is None and len(self.directions) == 1:
            (direction,) = self.directions
        side = check_choice("direction", direction, SIDES)
        if side not in self.directions:
            raise direction_not_computed(side)
        return side

    @property
    def signature(self) -> str:
        """One line that fixes the definition of the figures."""
        settings = self.settings
        parts = {
            "protocol": settings.protocol or "none",
            "metrics": "+".join(map(str, settings.distinct_metrics)),
            "direction": "both" if len(settings.directions) > 1 else settings.directions[0],
            "ties": settings.ties,
            "empty": settings.empty,
            "missing": settings.missing,
            "ignore": "yes" if settings.ignores else "no",
            "exclude_self": "yes" if settings.exclude_self else "no",
            "lower_is_better": "yes" if settings.lower_is_better else "no",
            "judged_only": "yes" if settings.judged_only else None,
            "tie_order": "id"
            if settings.ties_by_id and settings.ties in ("first", "last")
            else None,
            "rescore": settings.rescoring,
            "version": settings.version or __version__,
        }
        return "|".join(f"{key}:{value}" for key, value in parts.items() if value is not None)

    def to_dict(self) -> dict[str, Any]:
        """Plain data for JSON. A direction that was not computed is None."""

        def by_side(value_of: Callable[[Direction], Any]) -> dict[str, Any]:
            return dict.fromkeys(SIDES) | {side: value_of(d) for side, d in self.directions.items()}

        def figures(metric: Metric) -> dict[str, Any]:
            own = by_side(lambda found: found.figures[metric]) | {"mean": self.mean(metric)}
            # After a partial pass in training, a metric may have had nothing to find.
            return {key: figure if figure == figure else None for key, figure in own.items()}

        def empty(metric: Metric) -> dict[str, Any]:
            return by_side(lambda found: found.empty[metric])

        metrics = self.settings.metrics
        return {
            "format": _FORMAT,
            "metrics": {name: figures(metric) for name, metric in metrics.items()},
            "signature": self.signature,
            "engine": self.engine,
            "shape": list(self.queries.shape),
            "empty_queries": {name: empty(metric) for name, metric in metrics.items()},
            "tied_share": by_side(lambda found: found.tied_share),
            "missing_from_run": self.queries.missing_from_run,
            "only_in_run": self.queries.only_in_run,
        }

    def render(self, format: OutputFormat = "table", *, percent: bool = False) -> str:
        """The figures as "table", "json", "csv", "markdown" or "latex".

        `percent` leaves ranks and DCG as they are, and JSON always holds fractions.
        """
        format = check_choice("format", format, FORMATS)
        if format == "json":
            return write_json(self.to_dict())
        return write_tables([figures_table(self, Style(percent, exact=format == "csv"))], format)

    def __repr__(self) -> str:
        return self.render()

    def _repr_html_(self) -> str:
        return figures_table(self, Style()).html()

    def _figures_of(self, direction: Side) -> _Figures:
        found = self.directions.get(direction)
        return _Figures(self.settings, found.figures if found else {}, direction)
