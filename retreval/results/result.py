"""`Result`: the values of one evaluation."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from ..choices import SIDES, Side
from ..errors import Hint, InputError, Part, check_choice, option
from ..inputs.ids import Queries
from ..metrics import Metric, parse_metrics
from ..metrics.ranks import Curves
from ..protocols import Settings
from ..version import __version__
from .groups import Grouping, assign_groups, values_by_group
from .render import Cell, Printable, Style, Table, direction_names

if TYPE_CHECKING:
    from pandas import DataFrame

_FORMAT = 1
_SMALLEST_TIED_SHARE_SHOWN = 0.0005


class NotComputed(InputError, KeyError):
    """A result was asked for a metric or a direction that it does not hold."""

    __str__ = ValueError.__str__  # KeyError would quote the message


@dataclass(frozen=True, eq=False)
class Direction:
    """What one direction's queries gave. Every array has the shape (queries,)."""

    values: dict[Metric, float]  # the mean or the median over the queries
    per_query: dict[Metric, np.ndarray]  # NaN where a query was left out. Empty in a bare summary
    empty: dict[Metric, int]  # how many queries had nothing to find
    tied_share: float  # of the relevant items whose tie group starts within the metrics' depth
    checksums: np.ndarray  # of each query's relevant and ignored items; equal to about 1e-12
    curves: Curves | None
    id_checksums: np.ndarray | None = None  # the same over the items' ids, in any order
    judged_checksums: np.ndarray | None = None  # of the judged items, if a metric read them


def find_metric(settings: Settings, name: str) -> Metric:
    """Return the one of the settings' metrics that has this name, in any spelling."""
    held = settings.metrics
    try:
        metric, *others = parse_metrics([name]).values()
    except InputError as error:
        raise NotComputed(*error.parts, f" This result holds {', '.join(held)}.") from None
    if others or metric not in held.values():
        fix = "Look up one at a time." if others else f"Evaluate with metrics=[{name!r}]."
        raise NotComputed(f"This result holds {', '.join(held)}, but not {name}. {fix}")
    return metric


def _direction_not_computed(direction: str) -> NotComputed:
    return NotComputed(
        f"This result has no figures for {direction}. Evaluate with ",
        option("direction", direction),
        " or ",
        option("direction", "both"),
        ".",
    )


class Values(Mapping[str, float]):
    """Values under their metrics' names as asked, which any other spelling finds too."""

    def __init__(self, settings: Settings, values: dict[Metric, float], direction: str) -> None:
        self.settings = settings
        self._values = values  # empty for a direction that was not computed
        self._direction = direction

    def __getitem__(self, name: str) -> float:
        if not self._values:
            raise _direction_not_computed(self._direction)
        return self._values[find_metric(self.settings, name)]

    def __iter__(self) -> Iterator[str]:
        return iter(self.settings.metrics if self._values else ())

    def __len__(self) -> int:
        return len(self.settings.metrics) if self._values else 0

    def __repr__(self) -> str:
        return repr(dict(self))


class Result(Printable, Values):
    """What `evaluate` returns: a mapping from metric names to values, which prints as a table.

    With both directions, `result[name]` is their mean, and `rows` and `columns` hold each one's.
    `per_query`, `to_frame` and `by` look closer. `render`, `to_dict` and `flat` write it out, and
    `retreval.save` keeps it whole. The constructor and the members not named here are internal.

    Attributes:
        row_ids, column_ids: The queries' ids in each direction, or None.
        signature: One line that fixes the definition of the values.
        engine: What ran, such as "numpy:count".

    >>> import retreval
    >>> result = retreval.evaluate([[3, 2, 1], [3, 2, 1]], [[1, 0, 0], [0, 1, 0]], "MRR")
    >>> result["MRR"]
    0.75
    >>> result.per_query("MRR")
    array([1. , 0.5])
    """

    def __init__(
        self, settings: Settings, directions: dict[Side, Direction], queries: Queries, engine: str
    ) -> None:
        self.directions = directions
        self.queries = queries
        self.engine = engine
        means = {
            metric: sum(direction.values[metric] for direction in directions.values())
            / len(directions)
            for metric in settings.distinct_metrics
        }
        super().__init__(settings, means, "mean")

    def __reduce__(self) -> tuple[type, tuple[object, ...]]:
        # The signature keeps naming the release that gave the values.
        settings = replace(self.settings, version=self.version)
        return Result, (settings, self.directions, self.queries, self.engine)

    @property
    def rows(self) -> Mapping[str, float]:
        """The values with each row as a query."""
        return self._in_direction("rows")

    @property
    def columns(self) -> Mapping[str, float]:
        """The values with each column as a query."""
        return self._in_direction("columns")

    @property
    def row_ids(self) -> np.ndarray | None:
        """The ids of `per_query(name, "rows")`, where the inputs had any."""
        return self.queries.row_ids

    @property
    def column_ids(self) -> np.ndarray | None:
        """The ids of `per_query(name, "columns")`, where the inputs had any."""
        return self.queries.column_ids

    @property
    def version(self) -> str:
        """The release of retreval that gave the values."""
        return self.settings.version or __version__

    @property
    def signature(self) -> str:
        """One line that fixes the definition of the values."""
        settings = self.settings
        is_by_id = settings.ties_by_id and settings.ties in ("first", "last")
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
            "junk": "-1" if settings.junk else None,
            "tie_order": "id" if is_by_id else None,
            "rescore": settings.rescoring,
            "version": self.version,
        }
        return "|".join(f"{key}:{value}" for key, value in parts.items() if value is not None)

    def per_query(self, name: str, direction: Side | None = None) -> np.ndarray:
        """Return a metric's value for each query, with NaN where a query was left out.

        Args:
            name: The metric, in any spelling.
            direction: "rows" or "columns". A result with only one needs none named.

        >>> import retreval
        >>> retreval.evaluate([[2, 1], [2, 1]], [[0, 1], [0, 0]], "MRR").per_query("MRR")
        array([0.5, nan])
        """
        metric = find_metric(self.settings, name)
        self.require_per_query()
        return self.directions[self.side(direction)].per_query[metric].copy()

    def to_frame(self, direction: Side | None = None) -> DataFrame:
        """Return a DataFrame with a row for each query, and a column for each metric.

        The index holds the queries' ids, or else their positions. `direction` is "rows" or
        "columns". A result with only one needs none named.

        >>> import retreval
        >>> retreval.evaluate({"q": ["a", "b"]}, {"q": {"b": 1}}, "MRR").to_frame().to_dict()
        {'MRR': {'q': 0.5}}
        """
        import pandas as pd

        side = self.side(direction)
        columns = {name: self.per_query(name, side) for name in self}
        return pd.DataFrame(columns, self.queries.ids(side)).rename_axis("query")

    def by(self, groups: object, direction: Side | None = None) -> DataFrame:
        """Return a DataFrame with a row for each group of queries.

        Its columns are "queries", and for each metric its value and the ends of its 95% bootstrap
        interval, such as "mAP", "mAP low" and "mAP high".

        Args:
            groups: One label for each query: a list by position, or a dict or Series by id. After
                `indexes=`, a list has one label for each row of the table.
            direction: "rows" or "columns". A result with only one needs none named.

        >>> import retreval
        >>> result = retreval.evaluate([[2, 1]] * 3, [[1, 0], [1, 0], [0, 1]], "MRR")
        >>> result.by(["cut", "cut", "wash"])["MRR"].to_dict()
        {'cut': 1.0, 'wash': 0.5}
        """
        side = self.side(direction)
        return self.break_down(self.grouping(groups, side), side)

    def flat(self, names: Sequence[str] = SIDES, prefix: str = "") -> dict[str, float]:
        """Return `{"rows/mAP": …}` for a training logger; with both directions, "mean/mAP" too.

        Args:
            names: What the two directions are called, such as ("v2t", "t2v").
            prefix: What every key starts with, such as "val/".

        >>> import retreval
        >>> retreval.evaluate([[3, 2, 1]], [[0, 1, 0]], "MRR").flat(prefix="val/")
        {'val/rows/MRR': 0.5}
        """
        labels = direction_names(names)
        return {
            f"{prefix}{labels[side]}/{name}": values[metric]
            for side, values in self._columns().items()
            for name, metric in self.settings.metrics.items()
        }

    def to_dict(self) -> dict[str, Any]:
        """Return the summary as plain data for JSON. A direction that was not computed is None.

        >>> import retreval
        >>> retreval.evaluate([[3, 2, 1]], [[0, 1, 0]], "MRR").to_dict()["metrics"]
        {'MRR': {'rows': 0.5, 'columns': None, 'mean': 0.5}}
        """

        def by_side(read: Callable[[Direction], object]) -> dict[str, Any]:
            directions = self.directions
            return {side: read(directions[side]) if side in directions else None for side in SIDES}

        def values(metric: Metric) -> dict[str, Any]:
            listed = by_side(lambda direction: direction.values[metric])
            listed["mean"] = self._values[metric]
            # After a partial pass in training, a metric may have had nothing to find.
            return {
                key: None if value is None or math.isnan(value) else value
                for key, value in listed.items()
            }

        def empty(metric: Metric) -> dict[str, Any]:
            return by_side(lambda direction: direction.empty[metric])

        metrics = self.settings.metrics
        return {
            "format": _FORMAT,
            "metrics": {name: values(metric) for name, metric in metrics.items()},
            "signature": self.signature,
            "engine": self.engine,
            "shape": list(self.queries.shape),
            "empty_queries": {name: empty(metric) for name, metric in metrics.items()},
            "tied_share": by_side(lambda direction: direction.tied_share),
            "missing_from_run": self.queries.missing_from_run,
            "only_in_run": self.queries.only_in_run,
        } | ({} if self.queries.run_depth is None else {"run_depth": self.queries.run_depth})

    # The rest serves the package's other modules.

    def tables(self, style: Style, format: str) -> list[Table]:
        columns = self._columns()
        rows: list[list[Cell]] = []
        for name, metric in self.settings.metrics.items():
            cells = [style.number(values[metric], metric) for values in columns.values()]
            rows.append([style.label(name, metric), *cells])
        notes = [*self.query_notes(), f"engine: {self.engine}", f"signature: {self.signature}"]
        return [Table(["metric", *columns], rows, notes)]

    def query_notes(self, names: Sequence[str] | None = None) -> list[str]:
        """Return what a reader should know of the queries behind the values."""
        settings, queries, labels = self.settings, self.queries, direction_names(names)
        notes = []
        for side, direction in self.directions.items():
            alike: dict[tuple[int, str], list[str]] = {}
            for name, metric in settings.metrics.items():
                value = settings.value_of_empty(metric)
                fate = "left out" if value is None else f"counted as {value:g}"
                alike.setdefault((direction.empty[metric], fate), []).append(name)
            notes += [
                f"{labels[side]} with nothing to find: {count:,}, {fate} ({', '.join(metrics)})"
                for (count, fate), metrics in alike.items()
                if count
            ]
            if direction.tied_share >= _SMALLEST_TIED_SHARE_SHOWN:
                share = f"{direction.tied_share:.1%}"
                notes.append(f"{labels[side]}: {share} of the relevant items are tied")
        if lacked := queries.missing_from_run:
            fate = "counted as 0" if settings.missing == "zero" else "left out"
            notes.append(f"judged queries missing from the run: {lacked:,}, {fate}")
        if queries.only_in_run:
            notes.append(f"queries only in the run: {queries.only_in_run:,}, left out")
        if (depth := queries.run_depth) is not None:
            deeper = [
                name
                for name, metric in settings.metrics.items()
                if isinstance(metric.cutoff, int) and metric.cutoff > depth
            ]
            if deeper:
                notes.append(
                    f"the run is only {depth:,} deep, short of the cutoff of {', '.join(deeper)}"
                )
        return notes

    def grouping(self, groups: object, side: Side, name: Part = "groups") -> Grouping:
        """Read the argument `groups`, which messages call `name`, for one direction."""
        self.require_per_query()
        per_query = list(self.directions[side].per_query.values())
        has_value = np.logical_or.reduce(~np.isnan(per_query))
        is_one_of_two = len(self.directions) > 1
        return assign_groups(
            groups, self.queries, side, has_value, name=name, is_one_of_two=is_one_of_two
        )

    def break_down(self, grouping: Grouping, side: Side) -> DataFrame:
        """Return the table of `by`."""
        import pandas as pd

        columns = {"queries": grouping.sizes()}
        for name, metric in self.settings.metrics.items():
            per_query = self.directions[side].per_query[metric]
            value, low, high = values_by_group(per_query, grouping, metric.definition.median).T
            columns |= {name: value, f"{name} low": low, f"{name} high": high}
        return pd.DataFrame(columns, pd.Index(grouping.labels, name="group"))

    @property
    def is_whole(self) -> bool:
        """Whether it has the per-query values, which printed JSON lacks."""
        return all(direction.per_query for direction in self.directions.values())

    def require_per_query(self, subject: str = "This result") -> None:
        """Refuse a result that is only a summary."""
        if not self.is_whole:
            raise InputError(
                f"{subject} holds only the figures, as JSON output does, and no per-query values. ",
                "Evaluate again, and keep it with ",
                Hint("retreval.save.", "--save FILE."),
            )

    def side(self, direction: str | None) -> Side:
        """Return the direction that a caller means. Where there is only one, it needs no naming."""
        if direction is None:
            if len(self.directions) > 1:
                raise InputError(
                    "This result has both directions. Say whose queries are meant, with ",
                    option("direction", "rows"),
                    " or ",
                    option("direction", "columns"),
                    ".",
                )
            (direction,) = self.directions
        side = check_choice("direction", direction, SIDES)
        if side not in self.directions:
            raise _direction_not_computed(side)
        return side

    def _in_direction(self, side: Side) -> Values:
        direction = self.directions.get(side)
        return Values(self.settings, direction.values if direction else {}, side)

    def _columns(self) -> dict[str, dict[Metric, float]]:
        """Return each direction's values and, if there are two, their mean."""
        columns: dict[str, dict[Metric, float]] = {
            side: direction.values for side, direction in self.directions.items()
        }
        if len(columns) > 1:
            columns["mean"] = self._values
        return columns
