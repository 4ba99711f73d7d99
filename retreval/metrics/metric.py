"""A metric with its options and cutoff chosen."""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from ..backends import Array
from ..backends.arrays import MAX_SIDE
from ..ranking.depth import WHOLE, Depth
from ..ranking.facts import is_empty
from ..ranking.ranking import Cutoff, Ranking
from .definition import Definition, Variant
from .registry import DEFINITIONS

__all__ = ["Definition", "Metric"]  # the first release's pickles name both here


def spell_number(number: float) -> str:
    return repr(number).removesuffix(".0")


@dataclass(frozen=True, eq=False)
class Metric:
    """It pickles and compares by its name, so a stored result outlives a change of its code."""

    definition: Definition
    options: tuple[tuple[str, str], ...] = ()  # sorted, and without the defaults
    rel: float | None = None
    cutoff: Cutoff = None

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
        stored = state["definition"]  # in the first release, a whole Definition
        vars(self).update(state, definition=DEFINITIONS[getattr(stored, "name", stored)])

    @property
    def variants(self) -> list[Variant]:
        known = self.definition.variants
        return [known[chosen] for chosen in self.options if chosen in known]

    @property
    def averages_ties(self) -> bool:
        return self.definition.averages_ties and all(v.averages_ties for v in self.variants)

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
