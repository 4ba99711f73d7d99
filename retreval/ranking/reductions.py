"""The few sums that metrics are made of, in array operations. Kernels fuse each into one pass."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from enum import IntEnum
from functools import cached_property, partial
from typing import Any, NamedTuple, TypeVar

import numpy as np

from ..backends import Array, Backend

Self = TypeVar("Self", bound="RankedEntries")


class Factor(IntEnum):
    """What an entry's weight is multiplied by."""

    ONE = 0
    GRADE = 1
    EXPONENTIAL = 2  # 2^grade − 1
    HITS = 3  # j: the number of entries so far, this one included
    GRADES_SO_FAR = 4  # the sum of their grades


class Ties(NamedTuple):
    """For each entry, the group of items that share its score."""

    start: Array  # the group's first rank
    size: Array  # how many items it has, relevant or not


@dataclass(eq=False)
class RankedEntries:
    """Flat arrays with one *entry* for each ranked probe: query by query, best first."""

    backend: Backend
    offsets: Array  # where each query's entries begin
    ranks: Array  # int32 or int64, from 1
    order: Array  # each one's position in `listed_grades`
    listed_grades: Array | None  # None where every grade is 1
    deepest: int  # no rank is greater
    threshold: float = 0.0  # reductions pass over the entries of a lower grade

    @property
    def size(self) -> int:
        return int(self.ranks.shape[0])

    @property
    def queries(self) -> int:
        return int(self.offsets.shape[0]) - 1

    @cached_property
    def grades(self) -> Array | None:
        listed = self.listed_grades
        return None if listed is None else self.backend.take(listed, self.order)

    def grades_or_ones(self) -> Array:
        return self.backend.full(self.size, 1.0) if self.grades is None else self.grades

    def spread(self, per_query: Array) -> Array:
        """Each query's value, once for each of its entries. A lone value stands for all."""
        if per_query.shape[0] == 1 and self.queries > 1:
            return per_query
        return self.backend.repeat(per_query, self.offsets, self.size)

    def floats(self, values: Array) -> Array:
        return self.backend.cast(values, "float64")

    def sum_per_query(self, values: Array) -> Array:
        return self.backend.segment_sum(self.floats(values), self.offsets)

    def running_counts(self, chosen: Array) -> Array:
        """For each entry, the int64 total of `chosen` over its query so far, itself included."""
        totals = self.backend.totals(chosen)
        return totals[1:] - self.spread(self.backend.take(totals, self.offsets[:-1]))

    def grades_before(self, entries: Array, query_offsets: Array, highest_grade: float) -> Array:
        """The sum of its query's grades before each of these entries, which ascend.

        `query_offsets` says where each query's share of them begins.
        """
        backend, xp, grades = self.backend, self.backend.xp, self.grades_or_ones()
        grades = backend.mask(grades, grades >= self.threshold) if self.threshold else grades
        cuts = xp.sort(xp.concat([self.offsets, entries]), stable=True)
        # One running total serves all queries. In fixed point it is exact, even if it wraps
        # around, so a query's value does not depend on which others share its block.
        unit = 2.0 ** (math.frexp(max(highest_grade, 1.0))[1] + self.deepest.bit_length() - 62)
        totals = backend.totals(
            backend.cast(backend.segment_sum(grades, cuts) / unit + 0.5, "int64")
        )
        at_start = backend.take(totals, backend.search(cuts, self.offsets[:-1]))
        reached = backend.take(totals, backend.search(cuts, entries))
        return (
            self.floats(reached - backend.repeat(at_start, query_offsets, entries.shape[0])) * unit
        )

    def changed(self: Self, **fields: Any) -> Self:
        """As `dataclasses.replace`, at a tenth of its cost."""
        own = vars(self)
        found = object.__new__(type(self))
        vars(found).update({name: own[name] for name in self.__dataclass_fields__}, **fields)
        return found


def gains(xp: Any, grades: Array, factor: Factor) -> Array:
    """The grades, or 2^grade − 1: exact for whole grades, and not 0 for tiny ones."""
    if factor == Factor.GRADE:
        return grades
    return xp.where(grades < 1, xp.expm1(grades * math.log(2)), 2.0**grades - 1)


def sum_terms(entries: RankedEntries, weigh: Callable[[Array], Array], terms: Terms) -> Array:
    """`Reducer.sum`, where `weigh` gives the weights of some ranks, and 0 for rank 0."""
    backend, offsets, ranks, factor = entries.backend, entries.offsets, entries.ranks, terms.factor
    is_graded = entries.listed_grades is not None
    counts = entries.grades_or_ones() >= entries.threshold if entries.threshold else None
    chosen = None
    if terms.only and (is_graded or terms.only != 1):
        chosen = backend.positions(entries.grades_or_ones() == terms.only)
        offsets = backend.search(chosen, offsets)

    def of_chosen(values: Array) -> Array:
        return values if chosen is None else backend.take(values, chosen)

    ranks = of_chosen(ranks)
    if terms.last is not None:
        last = backend.cast(backend.xp.minimum(terms.last, backend.constant(2.0**31 - 1)), "int32")
        last = last if last.shape[0] == 1 else backend.repeat(last, offsets, ranks.shape[0])
        ranks = backend.mask(ranks, ranks <= last)
    values = weigh(ranks)
    if factor == Factor.GRADES_SO_FAR and is_graded:
        through = (backend.arange(entries.size) if chosen is None else chosen) + 1
        values *= entries.grades_before(through, offsets, terms.highest_grade)
    elif factor >= Factor.HITS:
        if counts is None:
            hits = backend.arange(entries.size) - entries.spread(entries.offsets[:-1] - 1)
        else:
            hits = entries.running_counts(counts)
        values *= entries.floats(of_chosen(hits))
    elif factor != Factor.ONE and is_graded:
        values *= gains(backend.xp, of_chosen(entries.grades), factor)
    values = values if counts is None else backend.mask(values, of_chosen(counts))
    return backend.segment_sum(values, offsets)


class Terms(NamedTuple):
    """Per query, the sum of `weights[rank]` times the factor, over the ranks up to `last`."""

    weights: Array  # as long as the ranks up to `last` need; entry 0 is 0
    last: Array | None  # float64: one a query, or one for all; None for every rank
    factor: Factor
    only: float  # if not 0, only the entries of exactly this grade are summed
    highest_grade: float  # needed for GRADES_SO_FAR alone


class Reducer:
    def sum(self, entries: RankedEntries, terms: Terms) -> Array:
        return sum_terms(entries, partial(entries.backend.take, terms.weights), terms)

    def end_rank(self, entries: RankedEntries, is_last: bool, least: Array) -> Array:
        """Per query, the rank of its first or last entry as float64, or `least` if that is more.

        `least` holds one value a query, or one for all.
        """
        backend, xp, offsets = entries.backend, entries.backend.xp, entries.offsets
        if not entries.size:
            return xp.maximum(backend.full(entries.queries, 0.0), least)
        if entries.threshold:
            totals = backend.totals(entries.grades_or_ones() >= entries.threshold)
            offsets = backend.take(totals, offsets)
        exists = offsets[1:] > offsets[:-1]
        entry = offsets[1:] - 1 if is_last else offsets[:-1]
        if entries.threshold:
            entry = backend.search(totals[1:], entry, "right")
        rank = backend.mask(backend.take(entries.ranks, backend.mask(entry, exists)), exists)
        return xp.maximum(entries.floats(rank), least)

    def count_tied(self, entries: RankedEntries, ties: Ties, last: Array | None) -> Array:
        """How many entries' groups start by rank `last`, and how many of those are tied.

        As float64, in two equal halves that are each to be summed.
        """
        xp, is_tied = entries.backend.xp, ties.size > 1
        backend = entries.backend
        if last is None and not backend.on_gpu:
            return backend.asarray(np.array([entries.size, int(xp.count_nonzero(is_tied))], float))
        if last is None:
            is_within = backend.full(entries.size, True, "bool")
        else:
            is_within = ties.start <= entries.spread(backend.cast(last, "int32"))
        counts = [xp.count_nonzero(of) for of in (is_within, is_within & is_tied)]
        return entries.floats(xp.stack(counts))
