"""All that the evaluator knows of a metric."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from ..backends import Array


class Variant(NamedTuple):
    """What one choice of an option rules out."""

    averages_ties: bool = True
    stands_alone: bool = False  # it takes neither a cutoff nor another option


class Parameter(NamedTuple):
    """An option that takes a number, between two bounds that it cannot equal."""

    default: float
    above: float
    below: float


@dataclass(frozen=True, eq=False)
class Definition:
    name: str
    per_query: Callable[..., Array]  # (ranking, cutoff=…, option=…) -> float64 values
    cutoff: Literal["optional", "required", "refused"] = "optional"
    # Each option's choices, the default first.
    options: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    variants: Mapping[tuple[str, str], Variant] = field(default_factory=dict)
    parameters: Mapping[str, Parameter] = field(default_factory=dict)
    graded: bool = False  # it reads the grades, so it refuses rel=
    is_of_relevance: bool = True  # if not, it refuses rel=, and no query is empty
    reads_judgments: bool = False  # it tells judged items from unjudged ones
    sees_judged_only: bool = False  # so without non-relevant ones it is perfect
    reads_every_item: bool = False  # so it refuses a run
    # How deep it looks where it has no cutoff: to the last or the first relevant item, or to the
    # last of grade 1.
    looks_to: Literal["last", "first", "grade 1"] = "last"
    averages_ties: bool = True
    finds: str = "relevant item"  # what an empty query lacks
    is_fraction: bool = True  # at most 1, so that it may be printed as a percentage
    is_rank: bool = False  # lower is better, and an empty query cannot count as 0
    median: bool = False  # the figure is the median over queries, not the mean
