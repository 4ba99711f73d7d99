"""Where each query's relevant items rank: all that a metric sees."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal, NamedTuple, TypeAlias

from ..backends import Array, Backend
from ..backends.lists import Lists
from .weights import MOST_TABLED, Weight, sum_between, unit_weight, weight_table

Cutoff: TypeAlias = int | Literal["R"] | None


class Ties(NamedTuple):
    """For each entry, the group of items that share its score."""

    start: Array  # the group's first rank
    size: Array  # how many items it has, relevant or not


@dataclass(eq=False)
class Ranking:
    """Flat arrays with one *entry* for each retrieved relevant item: query by query, best first."""

    backend: Backend
    offsets: Array  # where each query's entries begin
    ranks: Array  # int32 or int64, from 1
    grades: Array | None  # None where every grade is 1
    levels: Lists  # the distinct grades and their counts, retrieved or not: the ideal order
    deepest: int  # no rank is greater, here or in the ideal order
    ties: Ties | None = None  # set when metrics must average over the orders within ties
    threshold: float = 0.0  # levels below it are not relevant
    first_query: int = 0  # where the block starts among all queries

    @property
    def size(self) -> int:
        return int(self.ranks.shape[0])

    @cached_property
    def relevant_count(self) -> Array:
        """R, as float64."""
        levels = self.levels
        return self.count_levels(levels.grades >= self.threshold)  # type: ignore[operator]

    @cached_property
    def entries(self) -> Array:
        return self.backend.arange(self.size)

    @cached_property
    def group_bounds(self) -> tuple[Array, Array]:
        """For each entry, its tie group's first entry and the one after its last."""
        assert self.ties is not None
        backend = self.backend
        # A group's ranks lie within 1..deepest, so this key differs between queries.
        runs = backend.runs(self.spread(self.offsets[:-1]) * self.deepest + self.ties.start)
        return backend.repeat(runs[:-1], runs, self.size), backend.repeat(runs[1:], runs, self.size)

    def spread(self, per_query: Array) -> Array:
        """Each query's value, once for each of its entries."""
        return self.backend.repeat(per_query, self.offsets, self.size)

    def sum_per_query(self, values: Array) -> Array:
        return self.backend.segment_sum(self.floats(values), self.offsets)

    def count_levels(self, chosen: Array) -> Array:
        """Per query, how many items have one of the `chosen` levels."""
        counts = self.floats(self.levels.items) * self.floats(chosen)
        return self.backend.segment_sum(counts, self.levels.offsets)

    def highest_grade(self) -> float:
        return float(self.backend.xp.max(self.levels.grades)) if self.levels.size else 0.0

    def floats(self, values: Array) -> Array:
        return self.backend.cast(values, "float64")

    def where(self, condition: Array, values: Array, otherwise: float) -> Array:
        return self.backend.xp.where(condition, values, self.backend.full(1, otherwise))

    def ratio(self, above: Array, below: Array, otherwise: float = 0.0) -> Array:
        nonzero = below != 0
        return self.where(nonzero, above / self.where(nonzero, below, 1.0), otherwise)

    def nth(self, values: Array, number: Array | int, otherwise: float) -> Array:
        """Per query, the value of its `number`-th entry (from 1) as float64, if it has one."""
        backend, xp = self.backend, self.backend.xp
        if self.size == 0:
            return backend.full(len(self.levels), otherwise)
        entry = self.offsets[:-1] + number - 1
        exists = (entry >= self.offsets[:-1]) & (entry < self.offsets[1:])
        picked = backend.take(values, xp.where(exists, entry, xp.zeros_like(entry)))
        return self.where(exists, self.floats(picked), otherwise)

    def depth(self, cutoff: Cutoff) -> Array:
        """Per query, k as float64; infinite without a cutoff."""
        if cutoff == "R":
            return self.relevant_count
        return self.backend.full(len(self.levels), math.inf if cutoff is None else float(cutoff))

    def last_rank(self, cutoff: Cutoff) -> Array:
        """The last rank that counts, as int64: for each query under "R", else one for all."""
        if cutoff == "R":
            return self.backend.cast(self.relevant_count, "int64")
        return self.backend.full(1, min(cutoff or self.deepest, self.deepest), "int64")

    def sum_by_rank(self, weight: Weight, cutoff: Cutoff, factors: Array | None = None) -> Array:
        """Per query, the sum of `weight` of each rank up to the cutoff, times its entry's factor.

        With ties averaged, an entry takes the mean of that over the ranks of its group.
        """
        backend, last = self.backend, self.last_rank(cutoff)
        if self.ties is None and self.deepest <= MOST_TABLED:
            weights = weight_table(backend, weight, self.deepest).weights
            return backend.weighted_sums(weights, self.ranks, factors, self.offsets, last)
        last = self.spread(last) if cutoff == "R" else last
        if self.ties is None:
            terms = backend.mask(weight(backend.xp, self.floats(self.ranks)), self.ranks <= last)
        else:
            after = self.ties.start - 1
            through = after + self.ties.size
            if cutoff is not None:
                after, through = (backend.xp.minimum(edge, last) for edge in (after, through))
            terms = sum_between(backend, weight, after, through, self.deepest)
            terms /= self.floats(self.ties.size)
        return self.sum_per_query(terms if factors is None else terms * factors)

    def hits(self, cutoff: Cutoff) -> Array:
        """h(k), as float64."""
        return self.sum_by_rank(unit_weight, cutoff)

    def select(self, entries: Array) -> Ranking:
        """Only these entries, which ascend. The other items stay in place, as irrelevant ones."""
        take = self.backend.take
        return replace(
            self,
            offsets=self.backend.search(entries, self.offsets),
            ranks=take(self.ranks, entries),
            grades=None if self.grades is None else take(self.grades, entries),
            ties=self.ties and Ties(take(self.ties.start, entries), take(self.ties.size, entries)),
        )

    def at_least(self, grade: float) -> Ranking:
        """The ranking in which only items of this grade or more are relevant."""
        grades = self.backend.full(self.size, 1.0) if self.grades is None else self.grades
        return replace(self.select(self.backend.positions(grades >= grade)), threshold=grade)
