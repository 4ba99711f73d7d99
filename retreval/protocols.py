"""Protocols, which are named sets of defaults, and the settings that result."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

from .choices import Directions, EmptyRule, MissingRule, ProtocolName, Side, TieRule
from .metrics import Metric


class Protocol(NamedTuple):
    metrics: str
    direction: Directions = "rows"
    ties: TieRule = "first"
    empty: EmptyRule = "skip"
    excludes_self: bool = False  # when a set is searched against itself
    needs_ignored_pairs: bool = False
    orders_by_id: bool = False  # items stand in the order of their ids, where they have any
    missing: MissingRule = "zero"
    hides_own_id: bool = False  # a document with its query's id takes no rank, but counts in R


_TREC = Protocol("mAP nDCG@10 P@10 recall@1000 MRR", ties="last", empty="zero", orders_by_id=True)

PROTOCOLS: dict[ProtocolName, Protocol] = {
    "epic": Protocol("graded_mAP nDCG@R", direction="both"),
    "image-text": Protocol("hit@1,5,10 median_rank mean_rank", direction="both"),
    "metric-learning": Protocol("P@1 P@R mAP@R", excludes_self=True),
    "reid": Protocol("mAP hit@1,5,10 mINP", needs_ignored_pairs=True),
    "oxford": Protocol("mAP(rule=trapezoid)"),
    "trec": _TREC,
    "beir": _TREC._replace(metrics="nDCG@10 recall@100", missing="skip", hides_own_id=True),
    "msmarco": _TREC._replace(metrics="MRR@10"),
}


@dataclass(frozen=True)
class Settings:
    """Everything but the inputs that decides the figures."""

    protocol: ProtocolName | None
    metrics: dict[str, Metric]  # under their names as asked
    directions: tuple[Side, ...]
    ties: TieRule
    ties_chosen: bool  # by the caller, who then needs no warning about them
    empty: EmptyRule
    missing: MissingRule
    exclude_self: bool
    ignores: bool
    lower_is_better: bool
    ties_by_id: bool = False
    rescoring: str | None = None
    judged_only: bool = False
    junk: bool = False  # items labelled −1 took no rank
    version: str | None = None  # of the release that gave a result which was loaded from a file

    @property
    def distinct_metrics(self) -> list[Metric]:
        return list(dict.fromkeys(self.metrics.values()))

    @property
    def reads_judgments(self) -> bool:
        """Whether it matters which of the items that are not relevant were judged."""
        return self.judged_only or any(
            of.definition.reads_judgments for of in self.metrics.values()
        )

    def value_of_empty(self, metric: Metric) -> float | None:
        """What a query with nothing to find scores; None if it is left out."""
        if self.empty == "one":
            return 1.0 if metric.definition.is_fraction else None
        return 0.0 if self.empty == "zero" and not metric.definition.is_rank else None
