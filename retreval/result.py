"""The figures of one evaluation."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from .choices import FORMATS, OutputFormat, Side
from .errors import InputError, check_choice
from .metrics import Metric
from .protocols import Settings
from .records.outcome import Direction, Outcome, Queries, direction_not_computed, find_metric
from .rendering.formats import Style, write_json, write_tables
from .rendering.result_table import figures_table
from .statistics.groups import break_down, grouping

if TYPE_CHECKING:
    from pandas import DataFrame

__all__ = ["Direction", "Queries", "Result"]  # the first release's pickles name all three here


class _Figures(Mapping[str, float]):
    """Figures under their names as asked, which any other spelling finds too."""

    def __init__(self, settings: Settings, figures: dict[Metric, float], direction: str) -> None:
        self._settings = settings
        self._figures = figures
        self._direction = direction

    def __getitem__(self, name: str) -> float:
        if not self._figures:
            raise direction_not_computed(self._direction)
        return self._figures[find_metric(self._settings, name)]

    def __iter__(self) -> Iterator[str]:
        return iter(self._settings.metrics if self._figures else ())

    def __len__(self) -> int:
        return len(self._settings.metrics) if self._figures else 0

    def __repr__(self) -> str:
        return repr(dict(self))


class Result(_Figures):
    """What `evaluate` returns: a mapping from metric names to figures, which prints as a table.

    With both directions, `result[name]` is their mean.
    """

    def __init__(self, outcome: Outcome) -> None:
        means = {metric: outcome.mean(metric) for metric in outcome.settings.distinct_metrics}
        super().__init__(outcome.settings, means, "mean")
        self._directions = outcome.directions
        self._queries = outcome.queries
        self.engine = outcome.engine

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
        return self._queries.row_ids

    @property
    def column_ids(self) -> np.ndarray | None:
        return self._queries.column_ids

    @property
    def signature(self) -> str:
        """One line that fixes the definition of the figures."""
        return outcome_of(self).signature

    def per_query(self, name: str, direction: Side | None = None) -> np.ndarray:
        """One value a query, NaN where it was left out. One direction needs no naming."""
        metric, outcome = find_metric(self._settings, name), outcome_of(self)
        outcome.require_per_query()
        return self._directions[outcome.side(direction)].per_query[metric].copy()

    def to_frame(self, direction: Side | None = None) -> DataFrame:
        """A row a query, indexed by its id or else its position, and a column a metric."""
        import pandas as pd

        side = outcome_of(self).side(direction)
        frame = pd.DataFrame(
            {name: self.per_query(name, side) for name in self}, self._queries.ids(side)
        )
        return frame.rename_axis("query")

    def by(self, groups: Any, direction: Side | None = None) -> DataFrame:
        """A row a group: its number of queries, and each figure with its 95% bootstrap interval.

        `groups` is one label a query, by position, or a dict or Series by id.
        """
        import pandas as pd

        outcome = outcome_of(self)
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
        if len(self._directions) > 1:
            groups["mean"] = self
        return {
            f"{prefix}{label}/{name}": group[name]
            for label, group in groups.items()
            for name in group
        }

    def to_dict(self) -> dict[str, Any]:
        """Plain data for JSON. A direction that was not computed is None."""
        return outcome_of(self).to_dict()

    def render(self, format: OutputFormat = "table", *, percent: bool = False) -> str:
        """The figures as "table", "json", "csv", "markdown" or "latex".

        `percent` leaves ranks and DCG as they are, and JSON always holds fractions.
        """
        format = check_choice("format", format, FORMATS)
        if format == "json":
            return write_json(self.to_dict())
        return write_tables(
            [figures_table(outcome_of(self), Style(percent, exact=format == "csv"))], format
        )

    def __repr__(self) -> str:
        return self.render()

    def _repr_html_(self) -> str:
        return figures_table(outcome_of(self), Style()).html()

    def _figures_of(self, direction: Side) -> _Figures:
        found = self._directions.get(direction)
        return _Figures(self._settings, found.figures if found else {}, direction)


def outcome_of(result: Result) -> Outcome:
    """For the rest of the package."""
    return Outcome(result._settings, result._directions, result._queries, result.engine)
