"""Every metric: its definition, and a `Metric` with its options and cutoff chosen."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Literal, NamedTuple

from ..backends import Array
from ..backends.arrays import MAX_SIDE
from ..ranking.contract import WHOLE, Depth
from ..ranking.ranking import Cutoff, Ranking, is_empty
from .gain import discounted_gain, expected_reciprocal_rank, normalised_gain, rank_biased_precision
from .judged import binary_preference, inferred_average_precision, judged_share
from .precision import average_precision, f1, graded_average_precision, precision, recall
from .ranks import area_under_roc, first_rank, hit, inverse_negative_penalty, reciprocal_rank

_AP_OPTIONS = {"norm": ("R", "min", "hits"), "rule": ("step", "trapezoid")}
_GAINS = {"gain": ("linear", "exp")}


class Variant(NamedTuple):
    """What one choice of an option rules out."""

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
    finds: str = "relevant item"  # what an empty query lacks
    is_fraction: bool = True  # at most 1, so that it may be printed as a percentage
    is_rank: bool = False  # lower is better, and an empty query cannot count as 0
    takes_middle: bool = False  # it reads r(1) alone, so ties="middle" has a meaning for it
    median: bool = False  # the figure is the median over queries, not the mean


_AP_VARIANTS = {("rule", "trapezoid"): Variant(stands_alone=True)}

_MEAN_RANK = Definition(
    "mean_rank",
    first_rank,
    "refused",
    looks_to="first",
    is_fraction=False,
    is_rank=True,
    takes_middle=True,
)

_ALL = (
    Definition(
        "graded_mAP",
        graded_average_precision,
        "refused",
        graded=True,
        looks_to="grade 1",
        finds="relevant item of grade 1",
    ),
    Definition("mAP", average_precision, options=_AP_OPTIONS, variants=_AP_VARIANTS),
    Definition("DCG", discounted_gain, options=_GAINS, graded=True, is_fraction=False),
    Definition("nDCG", normalised_gain, options=_GAINS, graded=True),
    Definition(
        "P",
        precision,
        "required",
        options={"norm": ("k", "last")},
    ),
    Definition("recall", recall, "required", options={"norm": ("R", "min")}),
    Definition("F1", f1, "required"),
    Definition("hit", hit, "required", takes_middle=True),
    Definition("MRR", reciprocal_rank, looks_to="first", takes_middle=True),
    _MEAN_RANK,
    replace(_MEAN_RANK, name="median_rank", median=True),
    Definition("mINP", inverse_negative_penalty, "refused"),
    Definition(
        "AUC",
        area_under_roc,
        "refused",
        reads_every_item=True,
        finds="pair of a relevant and another item",
    ),
    Definition("RBP", rank_biased_precision, parameters={"p": Parameter(0.8, 0, 1)}),
    Definition(
        "ERR",
        expected_reciprocal_rank,
        parameters={"max": Parameter(4, 0, 1000)},
        graded=True,
    ),
    Definition(
        "bpref",
        binary_preference,
        "refused",
        reads_judgments=True,
        sees_judged_only=True,
    ),
    Definition("infAP", inferred_average_precision, "refused", reads_judgments=True),
    Definition("judged", judged_share, reads_judgments=True, is_of_relevance=False),
)

DEFINITIONS = {definition.name: definition for definition in _ALL}


def spell_number(number: float) -> str:
    return repr(number).removesuffix(".0")


@dataclass(frozen=True, eq=False)
class Metric:
    """It pickles and compares by its name, so a stored result outlives a change of its code."""

    definition: Definition
    options: tuple[tuple[str, str], ...] = ()  # sorted, and without the defaults
    rel: float | None = None
    cutoff: Cutoff = None
    is_bare: bool = False  # it was asked for with no option and no cutoff, not even a default one

    @cached_property
    def name(self) -> str:
        """The one spelling that every other spelling of this metric shares."""
        options = [f"{key}={value}" for key, value in self.options]
        if self.rel is not None:
            options.append(f"rel={spell_number(self.rel)}")
        name = self.definition.name + (f"({','.join(options)})" if options else "")
        return name if self.cutoff is None else f"{name}@{self.cutoff}"

    def __str__(self) -> str:
        return self.name

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Metric) and self.name == other.name

    def __hash__(self) -> int:
        return hash(self.name)

    def __getstate__(self) -> dict[str, Any]:
        chosen = {"options": self.options, "rel": self.rel, "cutoff": self.cutoff}
        return {"definition": self.definition.name, **chosen}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, definition=DEFINITIONS[state["definition"]])

    @property
    def variants(self) -> list[Variant]:
        known = self.definition.variants
        return [known[chosen] for chosen in self.options if chosen in known]

    @property
    def averages_ties(self) -> bool:
        return True

    @property
    def takes_middle(self) -> bool:
        """Whether `ties="middle"` is defined for it."""
        return self.definition.takes_middle

    @property
    def finds(self) -> str:
        """What an empty query lacks."""
        wanted = self.definition.finds
        return wanted if self.rel is None else f"{wanted} of grade {self.rel:g} or more"

    def depth(self, threshold: float) -> Depth:
        """`threshold` is its `rel` as the grades were stored, or 0."""
        if self.definition.reads_every_item:
            return WHOLE
        if self.cutoff is not None:
            return (
                Depth(to_r=threshold) if self.cutoff == "R" else Depth(min(self.cutoff, MAX_SIDE))
            )
        if self.definition.looks_to == "first":
            return Depth(to_first=frozenset([threshold]))
        return Depth(to_last=1.0 if self.definition.looks_to == "grade 1" else threshold)

    def per_query(self, ranking: Ranking) -> Array:
        """NaN where a query has nothing to find."""
        arguments: dict[str, object] = dict(self.options)
        for name, parameter in self.definition.parameters.items():
            arguments[name] = float(dict(self.options).get(name, parameter.default))
        if self.definition.cutoff != "refused":
            arguments["cutoff"] = self.cutoff
        values = self.definition.per_query(ranking, **arguments)
        if not self.definition.is_of_relevance and self.cutoff != "R":
            return values
        return ranking.backend.xp.where(
            ranking.known(is_empty, ranking.threshold), ranking.backend.constant(math.nan), values
        )
