"""What one evaluation found."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..choices import SIDES, Side
from ..errors import Hint, InputError, check_choice, option
from ..metrics import Metric, parse_metrics
from ..metrics.curves import Curves
from ..protocols import Settings
from ..version import __version__

_FORMAT = 1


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


@dataclass(frozen=True, eq=False)
class Queries:
    """What was evaluated."""

    shape: tuple[int, int]
    row_ids: np.ndarray | None = None
    column_ids: np.ndarray | None = None
    missing_from_run: int = 0
    only_in_run: int = 0

    def ids(self, direction: str) -> np.ndarray | None:
        return self.row_ids if direction == "rows" else self.column_ids


@dataclass(frozen=True, eq=False)
class Outcome:
    """All that a `Result` holds."""

    settings: Settings
    directions: dict[Side, Direction]
    queries: Queries
    engine: str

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
