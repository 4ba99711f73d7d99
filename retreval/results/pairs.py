"""`PairResult`: the values of one threshold over all pairs."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from ..errors import Hint, InputError
from ..metrics.pairs import PairCounts, PairMetric, find_pair_metric, parse_pair_metrics
from ..protocols import Settings
from ..version import __version__
from .render import Cell, Number, Printable, Style, Table
from .result import NotComputed

if TYPE_CHECKING:
    from pandas import DataFrame

FORMAT = 1
KIND = "pairs"


@dataclass(frozen=True, eq=False, repr=False)
class PairResult(Printable, Mapping[str, float]):
    """What `evaluate_pairs` returns: a mapping from metric names to values that prints as a table.

    `threshold(name)` gives the score at which a value is reached, and `curve` every operating
    point. `render`, `to_dict` and `flat` write it out, and `retreval.save` keeps it whole. The
    constructor and the members not named here are internal.

    Attributes:
        relevant_pairs: P, the number of relevant pairs.
        other_pairs: N, the number of the others. It is None for a run.
        are_distances: Whether a threshold accepts the scores at or below it, and not at or above.
        signature: One line that fixes the definition of the values.
        engine: What ran, such as "numpy:count".

    Example:
        >>> result = retreval.evaluate_pairs([0.9, 0.7, 0.6, 0.2], [1, 0, 1, 0], "TAR(far=0.5)")
        >>> result["TAR(far=0.5)"], result.threshold("TAR(far=0.5)")
        (1.0, 0.6)
        >>> result.curve
           threshold  TAR  FAR  precision
        0        0.9  0.5  0.0   1.000000
        1        0.6  1.0  0.5   0.666667
    """

    metric_values: dict[str, float]  # under their names as asked
    thresholds: dict[str, float]  # of those that have one
    relevant_pairs: int
    other_pairs: int | None
    are_distances: bool
    signature: str
    engine: str
    counts: PairCounts | None  # None in a bare summary, as printed JSON is

    @classmethod
    def measured(
        cls,
        metrics: Mapping[str, PairMetric],
        counts: PairCounts,
        are_distances: bool,
        signature: str,
        engine: str,
    ) -> PairResult:
        """Return the result that these counts give."""
        values, thresholds = {}, {}
        for name, metric in metrics.items():
            values[name], place = metric.measure(counts)
            if place == -1:  # nothing is accepted
                thresholds[name] = -math.inf if are_distances else math.inf
            elif place is not None:
                thresholds[name] = counts.thresholds[place].item()
        return cls(
            metric_values=values,
            thresholds=thresholds,
            relevant_pairs=counts.relevant,
            other_pairs=counts.others,
            are_distances=are_distances,
            signature=signature,
            engine=engine,
            counts=counts,
        )

    @property
    def metrics(self) -> dict[str, PairMetric]:
        """The metrics under their names as asked."""
        return parse_pair_metrics(self.metric_values)

    def __getitem__(self, name: str) -> float:
        return self.metric_values[self._as_asked(name)]

    def __iter__(self) -> Iterator[str]:
        return iter(self.metric_values)

    def __len__(self) -> int:
        return len(self.metric_values)

    def _as_asked(self, name: str) -> str:
        try:
            wanted = find_pair_metric(name)
        except InputError:
            wanted = None
        for asked, metric in self.metrics.items():
            if metric == wanted:
                return asked
        raise NotComputed(f"This result holds {', '.join(self)}, but not {name!r:.80}.")

    def threshold(self, name: str) -> float:
        """Return the strictest threshold that gives the value of the metric `name`, as a score.

        It accepts the scores at or above it or, for distances, at or below it. It is infinite where
        no pair is accepted. That of "EER" is the first at or past the crossing.

        >>> result = retreval.evaluate_pairs([0.9, 0.7, 0.6, 0.2], [1, 0, 1, 0], "best_F1")
        >>> result.threshold("best_F1")
        0.6
        """
        asked = self._as_asked(name)
        if asked not in self.thresholds:
            raise NotComputed(
                f"{name} is taken over all thresholds, so it has none. TAR, recall, best_F1 and "
                "EER have one."
            )
        return self.thresholds[asked]

    @property
    def curve(self) -> DataFrame:
        """A pandas table of threshold, TAR, FAR and precision, at each relevant pair's score.

        The strictest threshold comes first. For a run, FAR is NaN.
        """
        import pandas as pd

        counts = self.whole_counts()
        return pd.DataFrame(
            {
                "threshold": counts.thresholds,
                "TAR": counts.tar,
                "FAR": counts.far,
                "precision": counts.precision,
            }
        )

    def whole_counts(self) -> PairCounts:
        """Return what each threshold accepts. Refuse a result that is only a summary."""
        if self.counts is None:
            raise InputError(
                "This result holds only the values, as JSON output does, and no curve. Evaluate "
                "again, and keep it with ",
                Hint("retreval.save.", "--save FILE."),
            )
        return self.counts

    def flat(self, prefix: str = "") -> dict[str, float]:
        """Return the values for a training logger, with `prefix` before each name.

        >>> retreval.evaluate_pairs([0.9, 0.7, 0.6, 0.2], [1, 0, 1, 0], "EER").flat("val/")
        {'val/EER': 0.5}
        """
        return {prefix + name: value for name, value in self.items()}

    def to_dict(self) -> dict[str, Any]:
        """Return the summary as plain data for JSON. An infinite threshold is "inf" or "-inf".

        >>> retreval.evaluate_pairs([0.9, 0.7, 0.6, 0.2], [1, 0, 1, 0], "EER").to_dict()["metrics"]
        {'EER': 0.5}
        """
        return {
            "format": FORMAT,
            "metrics": dict(self),
            "kind": KIND,
            "thresholds": {name: for_json(value) for name, value in self.thresholds.items()},
            "accepts": "at or below" if self.are_distances else "at or above",
            "relevant_pairs": self.relevant_pairs,
            "other_pairs": self.other_pairs,
            "signature": self.signature,
            "engine": self.engine,
        }

    def tables(self, style: Style, format: str) -> list[Table]:
        rows: list[list[Cell]] = []
        for name, metric in self.metrics.items():
            threshold = self.thresholds.get(name)
            shown = (
                "" if threshold is None else repr(threshold) if style.exact else f"{threshold:.6g}"
            )
            rows.append(
                [style.label(name, metric), style.number(self[name], metric), Number(shown)]
            )
        others = "not known for a run" if self.other_pairs is None else f"{self.other_pairs:,}"
        notes = [f"relevant pairs (P): {self.relevant_pairs:,}; other pairs (N): {others}"]
        if self.thresholds:
            rule = "distances at or below" if self.are_distances else "scores at or above"
            notes.append(f"a threshold accepts the {rule} it")
        notes += [f"engine: {self.engine}", f"signature: {self.signature}"]
        return [Table(["metric", "value", "threshold"], rows, notes)]


def for_json(threshold: float) -> float | str:
    """Return a threshold as JSON can hold it, which has no infinity."""
    return threshold if math.isfinite(threshold) else str(threshold)


def pair_signature(
    metrics: Mapping[str, PairMetric], settings: Settings, is_unordered: bool
) -> str:
    """Return the line that fixes the definition of these values."""
    parts = {
        "pairs": "unordered" if is_unordered else "all",
        "metrics": "+".join(dict.fromkeys(map(str, metrics.values()))),
        "ignore": "yes" if settings.ignores else "no",
        "exclude_self": "yes" if settings.exclude_self else "no",
        "lower_is_better": "yes" if settings.lower_is_better else "no",
        "rescore": settings.rescoring,
        "version": __version__,
    }
    return "|".join(f"{key}:{value}" for key, value in parts.items() if value is not None)


def refuse_comparing(name: str) -> InputError:
    """Return the error for a result of pairs where a test over queries is asked for."""
    return InputError(
        f"{name[:80]!r} is a result of all pairs at once. It has no value for each query, and its "
        "pairs share queries and items, so they are not independent samples for a significance "
        "test. Put such results side by side with ",
        Hint("retreval.table or plots.roc.", "`retreval table`."),
    )
