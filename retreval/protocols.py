"""Protocols, which are named sets of defaults, and the settings that result."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

from .choices import Directions, EmptyRule, MissingRule, ProtocolName, Side, TieRule
from .metrics import Metric


class Protocol(NamedTuple):
    """A benchmark's metrics, and its rules."""

    metrics: str = ""
    direction: Directions = "rows"
    ties: TieRule = "average"
    empty: EmptyRule = "skip"
    missing: MissingRule = "zero"
    orders_by_id: bool = False  # where items have ids, the greater one wins a tie
    hides_own_id: bool = False  # a document with its query's id takes no rank, but counts in R
    excludes_self: bool = False  # when a set is searched against itself
    uses_cameras: bool = False  # and items labelled −1 are junk
    spares_relevant: bool = False  # `ignore` does not remove a relevant pair


PLAIN_RULES = Protocol()
_TREC = Protocol("mAP nDCG@10 P@10 recall@1000 MRR", empty="zero", orders_by_id=True)

PROTOCOLS: dict[ProtocolName, Protocol] = {
    "epic": Protocol("graded_mAP nDCG@R", direction="both"),
    "image-text": Protocol("hit@1,5,10 median_rank mean_rank", direction="both"),
    "metric-learning": Protocol("P@1 P@R mAP@R", excludes_self=True),
    "reid": Protocol("mAP hit@1,5,10 mINP", uses_cameras=True),
    "oxford": Protocol("mAP(rule=trapezoid)"),
    "trec": _TREC,
    "beir": _TREC._replace(metrics="nDCG@10 recall@100", missing="skip", hides_own_id=True),
    "link-prediction": Protocol("MRR hit@1,3,10 mean_rank", ties="middle", spares_relevant=True),
    "msmarco": _TREC._replace(metrics="MRR@10"),
}


@dataclass(frozen=True)
class Settings:
    """Everything but the inputs that decides the values."""

    protocol: ProtocolName | None  # None where metrics were named, and no protocol
    metrics: dict[str, Metric]  # under their names as asked
    directions: tuple[Side, ...]
    ties: TieRule
    empty: EmptyRule
    missing: MissingRule
    exclude_self: bool
    ignores: bool  # pairs were removed, other than by `exclude_self` or as junk
    lower_is_better: bool
    ties_by_id: bool = False  # "first" and "last" go by the items' ids, not by their positions
    rescoring: str | None = None  # what was done to the model's scores
    judged_only: bool = False
    junk: bool = False  # items labelled −1 took no rank
    version: str | None = None  # of the release that gave a result which was loaded from a file

    @property
    def distinct_metrics(self) -> list[Metric]:
        """The metrics, each once, however many of its spellings were asked for."""
        return list(dict.fromkeys(self.metrics.values()))

    @property
    def reads_judgments(self) -> bool:
        """Whether it matters which of the items that are not relevant were judged."""
        return self.judged_only or any(
            metric.definition.reads_judgments for metric in self.metrics.values()
        )

    def value_of_empty(self, metric: Metric) -> float | None:
        """Return what a query with nothing to find scores, or None if it is left out."""
        if self.empty == "one" and metric.definition.is_fraction:
            return 1.0
        if self.empty == "zero" and not metric.definition.is_rank:
            return 0.0
        return None
