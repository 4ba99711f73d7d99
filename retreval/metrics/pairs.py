"""The metrics of one threshold over all pairs: their names, and their formulas.

A threshold accepts the scores that are at least as good. Each value depends only on how many pairs
are accepted at the relevant pairs' own scores, which `PairCounts` holds.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np

from ..errors import Hint, InputError
from .registry import parse_call, spell_number

_USUAL_FARS = (1e-2, 1e-4, 1e-6)


class PairCounts(NamedTuple):
    """What each threshold accepts. The thresholds are the relevant pairs' scores, best first."""

    thresholds: np.ndarray  # (thresholds,), distinct, in the user's own scale
    true_accepts: np.ndarray  # (thresholds,): relevant pairs with that score or a better one
    false_accepts: np.ndarray  # (thresholds,): other pairs with that score or a better one
    false_ties: np.ndarray  # (thresholds,): other pairs with exactly that score
    relevant: int  # P, with those that have no score
    others: int | None  # N; None for a run, which does not list them all

    @property
    def tar(self) -> np.ndarray:
        return self.true_accepts / self.relevant

    @property
    def far(self) -> np.ndarray:
        return self.false_accepts / (self.others or math.nan)

    @property
    def precision(self) -> np.ndarray:
        return self.true_accepts / (self.true_accepts + self.false_accepts)

    def corners(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the FAR and the TAR at every corner of the ROC curve, from FAR 0 to FAR 1.

        Each threshold has two: just before it accepts the pairs that have its score, and after.
        """
        assert self.others
        tar = np.append(0.0, self.tar)
        far = np.column_stack([self.false_accepts - self.false_ties, self.false_accepts])
        return np.concatenate([[0], far.ravel() / self.others, [1]]), tar.repeat(2)


class Point(NamedTuple):
    """A metric's value, and which of the thresholds gives it."""

    value: float
    threshold: int | None = None  # a place in `PairCounts.thresholds`; −1 if none is accepted


def micro_average_precision(counts: PairCounts) -> Point:
    """The sum, over the thresholds, of the rise in TAR times the precision."""
    rises = np.diff(counts.true_accepts, prepend=0)
    return Point(float((rises * counts.precision).sum() / counts.relevant))


def micro_area_under_roc(counts: PairCounts) -> Point:
    """The area under TAR against FAR."""
    far, tar = counts.corners()
    return Point(float((np.diff(far) * (tar[1:] + tar[:-1])).sum() / 2))


def equal_error_rate(counts: PairCounts) -> Point:
    """FAR where the curve, joined by straight lines, crosses FAR = 1 − TAR."""
    far, tar = counts.corners()
    excess = far + tar - 1  # it rises from −1
    after = int(np.argmax(excess >= 0))
    share = excess[after] / (excess[after] - excess[after - 1])
    rate = float(far[after] - share * (far[after] - far[after - 1]))
    # Corners 2t + 1 and 2t + 2 are those of threshold t.
    return Point(rate, min((after - 1) // 2, len(counts.thresholds) - 1))


def true_accept_rate(counts: PairCounts, far: float) -> Point:
    """The greatest TAR with a FAR of at most `far`."""
    return _greatest_tar(counts, counts.far <= far)


def recall_at_precision(counts: PairCounts, precision: float) -> Point:
    """The greatest TAR with at least that precision, or 0."""
    return _greatest_tar(counts, counts.precision >= precision)


def best_f1(counts: PairCounts) -> Point:
    """The greatest F1 of any threshold."""
    f1 = 2 * counts.true_accepts / (counts.true_accepts + counts.false_accepts + counts.relevant)
    if not f1.size:
        return Point(0.0, -1)
    return Point(float(f1.max()), int(f1.argmax()))


def _greatest_tar(counts: PairCounts, is_allowed: np.ndarray) -> Point:
    allowed = np.flatnonzero(is_allowed)
    if not allowed.size:
        return Point(0.0, -1)
    return Point(float(counts.tar[allowed[-1]]), int(allowed[-1]))


class PairDefinition(NamedTuple):
    """One kind of pair metric."""

    name: str
    formula: Callable[..., Point]  # (counts) or (counts, the option's number)
    option: str | None = None  # which it must be given, from above 0 to 1
    example: str = ""  # a usual number for that option
    needs_all_pairs: bool = False  # it reads N, so it refuses a run
    is_error: bool = False  # lower is better
    is_fraction: bool = True
    is_rank: bool = False

    @property
    def spelling(self) -> str:
        return self.name if self.option is None else f"{self.name}({self.option}={self.example})"


PAIR_DEFINITIONS = (
    PairDefinition("micro_AP", micro_average_precision),
    PairDefinition("micro_AUC", micro_area_under_roc, needs_all_pairs=True),
    PairDefinition("EER", equal_error_rate, needs_all_pairs=True, is_error=True),
    PairDefinition("TAR", true_accept_rate, "far", "1e-4", needs_all_pairs=True),
    PairDefinition("recall", recall_at_precision, "precision", "0.9"),
    PairDefinition("best_F1", best_f1),
)
_BY_SPELLING = {definition.name.lower(): definition for definition in PAIR_DEFINITIONS}


class PairMetric(NamedTuple):
    """A pair metric with its option chosen."""

    definition: PairDefinition
    number: float | None = None  # the option's

    def __str__(self) -> str:
        name, option = self.definition.name, self.definition.option
        return name if self.number is None else f"{name}({option}={spell_number(self.number)})"

    def measure(self, counts: PairCounts) -> Point:
        """Return the metric's value. Refuse one that these pairs cannot show."""
        if self.definition.needs_all_pairs and not counts.others:
            raise InputError(
                f"Every pair is relevant, so {self} has no value. Check the relevance."
            )
        if self.definition.option == "far" and not _can_show(self.number, counts.others):
            raise InputError(
                f"{self} allows less than one false accept, since only {counts.others:,} pairs are "
                f"not relevant. Ask for a far of {1 / (counts.others or 1):.3g} or more."
            )
        if self.number is None:
            return self.definition.formula(counts)
        return self.definition.formula(counts, self.number)


def _can_show(far: float | None, others: int | None) -> bool:
    return far is not None and others is not None and others > 0 and 1 / others <= far


def find_pair_metric(text: object) -> PairMetric | None:
    """Return the pair metric that has this name, in any letter case, or else None."""
    call = parse_call(text) if isinstance(text, str) else None
    if call is None:
        return None
    name, options = call
    definition = _BY_SPELLING.get(name.lower().replace("-", "_"))
    if definition is None or (definition.name == "recall" and "precision" not in options):
        return None
    if list(options) != ([] if definition.option is None else [definition.option]):
        raise InputError(f"{text!r:.80} must be written as in {definition.spelling}.")
    if definition.option is None:
        return PairMetric(definition)
    try:
        number = float(options[definition.option])
    except ValueError:
        number = math.nan
    if not 0 < number <= 1:
        raise InputError(f"{text!r:.80}: {definition.option} must be above 0, and at most 1.")
    return PairMetric(definition, number)


def parse_pair_metrics(names: str | Iterable[str]) -> dict[str, PairMetric]:
    """Return the metrics under their names as asked."""
    is_several = isinstance(names, Iterable) and not isinstance(names, str)
    metrics = {}
    for name in names if is_several else [names]:
        metric = find_pair_metric(name)
        if metric is None:
            spellings = ", ".join(definition.spelling for definition in PAIR_DEFINITIONS)
            raise InputError(
                f"{name!r:.80} is no metric of all pairs. Those are {spellings}. For a mean over "
                "queries, use ",
                Hint("retreval.evaluate.", "`retreval score`."),
            )
        metrics[str(name)] = metric
    if not metrics:
        raise InputError('metrics is empty. Name at least one, such as "micro_AP".')
    return metrics


def usual_pair_metrics(others: int | None) -> dict[str, PairMetric]:
    """Return the metrics that are given where none is named, as far as N allows."""
    if not others:
        return parse_pair_metrics("micro_AP")
    rates = [f"TAR(far=1e{math.log10(far):.0f})" for far in _USUAL_FARS if _can_show(far, others)]
    return parse_pair_metrics(["micro_AP", "micro_AUC", "EER", *rates])
