"""Where each query's relevant items rank: all that a metric sees."""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable, Sequence
from dataclasses import KW_ONLY, dataclass
from functools import cache, cached_property, lru_cache
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np

from ..backends import Array, Backend
from ..backends.budget import cut
from ..backends.csr import Lists, Segments, bounds_of, joined_bounds
from .reductions import Factor, RankedEntries, Reducer, Terms, Ties, gains, sum_terms

# Takes an array API namespace and float64 ranks.
Weight: TypeAlias = Callable[[Any, Array], Array]

# Up to this rank, a table of every weight is small, and quicker than the formula.
MOST_TABLED = 2**18

_LEVELS_AT_ONCE = 50_000
_MOST_KEPT = 64

Cutoff: TypeAlias = int | Literal["R"] | None


class WeightTable(NamedTuple):
    """Indexed by rank; entry 0 is 0."""

    weights: Array
    totals: Array
    # What rounding took from `totals`. Without it, a short range far down the list loses digits.
    remainders: Array


def unit_weight(xp: Any, ranks: Array) -> Array:
    return xp.ones_like(ranks)


def reciprocal(xp: Any, ranks: Array) -> Array:
    return 1 / ranks


@cache
def times_rank(weight: Weight) -> Weight:
    """The same function each time, since tables are kept by their function."""
    return unit_weight if weight is reciprocal else lambda xp, ranks: ranks * weight(xp, ranks)


def sum_between(
    backend: Backend, weight: Weight, after: Array, through: Array, deepest: int
) -> Array:
    """The sum of the weights of the ranks in each range. None is past `deepest`."""
    if weight is unit_weight:
        return backend.cast(through - after, "float64")
    if deepest > MOST_TABLED:
        deepest = int(backend.xp.max(through)) if through.shape[0] else 0
    take, (_, totals, remainders) = backend.take, weight_table(backend, weight, deepest)
    rough = take(totals, through) - take(totals, after)
    return rough + (take(remainders, through) - take(remainders, after))


def weight_table(backend: Backend, weight: Weight, deepest: int) -> WeightTable:
    # Rounded up, so that the blocks of one evaluation share a table.
    return _table(backend, weight, 1 << max(deepest, 1024).bit_length())


@lru_cache(maxsize=64)
def _table(backend: Backend, weight: Weight, size: int) -> WeightTable:
    weights = np.concatenate([[0.0], weight(np, np.arange(1.0, size + 1))])
    totals = np.cumsum(weights)
    remainders = np.cumsum(weights - np.diff(totals, prepend=0.0))
    return WeightTable(*map(backend.asarray, (weights, totals, remainders)))


@dataclass(eq=False)
class Levels(Segments):
    """Each query's distinct grades, highest first, retrieved or not: its ideal order."""

    grades: Array
    counts: Array  # how many items have each
    most_relevant: int  # no query has more items

    @staticmethod
    def of(lists: Lists) -> Levels:
        backend = lists.backend
        if lists.grades is None:
            sizes = np.diff(lists.bounds)
            counts = backend.asarray(sizes[sizes > 0])
            grades = backend.full(counts.shape[0], 1.0)
            return Levels(backend, bounds_of(sizes > 0), grades, counts, lists.longest)
        offsets, counts, grades = backend.distinct_in_segments(lists.grades, lists.offsets)
        return Levels(backend, backend.to_numpy(offsets), grades, counts, lists.longest)

    @staticmethod
    def join(parts: Sequence[Levels]) -> Levels:
        if len(parts) == 1:
            return parts[0]
        backend = parts[0].backend
        grades = backend.xp.concat([part.grades for part in parts])
        counts = backend.xp.concat([part.counts for part in parts])
        most = max(part.most_relevant for part in parts)
        return Levels(backend, joined_bounds(parts), grades, counts, most)

    def part(self, start: int, stop: int) -> Levels:
        if stop - start == len(self):
            return self
        span = slice(int(self.bounds[start]), int(self.bounds[stop]))
        bounds = self.bounds[start : stop + 1] - span.start
        return Levels(
            self.backend, bounds, self.grades[span], self.counts[span], self.most_relevant
        )

    def count(self, chosen: Array) -> Array:
        """Per query, how many items have one of the `chosen` levels, as float64."""
        counts = self.backend.mask(self.backend.cast(self.counts, "float64"), chosen)
        return self.backend.segment_sum(counts, self.offsets)

    def or_nan(self, values: Array) -> Array:
        """NaN in place of 0, so that dividing by them marks the empty queries."""
        return self.backend.xp.where(values > 0, values, self.backend.constant(math.nan))


Fact: TypeAlias = Callable[..., Array]  # (levels, arguments…) -> one value a query


class Facts:
    """Works each fact out once. A prepared `Relevance` keeps them, on each device."""

    def __init__(
        self,
        levels: Levels,
        whole: Facts | None = None,
        choose: Callable[[Array], Array] | None = None,
    ) -> None:
        self._levels, self._whole, self._choose = levels, whole, choose
        self._known: dict[Hashable, Any] = {}

    def of_queries(self, choose: Callable[[Array], Array]) -> Facts:
        """The facts of the queries that `choose` picks from an array of all."""
        return Facts(self._levels, self, choose)

    def known(self, fact: Fact, *arguments: Hashable) -> Array:
        def work_out() -> Array:
            if self._whole is not None and self._choose is not None:
                return self._choose(self._whole.known(fact, *arguments))
            levels = self._levels
            spans = cut(levels.bounds, _LEVELS_AT_ONCE)
            parts = [fact(levels.part(*span), *arguments) for span in spans]
            return parts[0] if len(parts) == 1 else levels.backend.xp.concat(parts)

        return self.kept((fact, *arguments), work_out)

    def highest(self, fact: Fact, *arguments: Hashable) -> float:
        """A bound on a fact, on the host."""
        if self._whole is not None:
            return self._whole.highest(fact, *arguments)
        xp = self._levels.backend.xp
        return self.kept(
            (max, fact, *arguments), lambda: float(xp.max(self.known(fact, *arguments)))
        )

    def kept(self, key: Hashable, work_out: Callable[[], Any]) -> Any:
        """Safe from several threads, which at worst both do the work."""
        if (found := self._known.get(key)) is None:
            if len(self._known) >= _MOST_KEPT:
                self._known.clear()
            found = self._known[key] = work_out()
        return found


def relevant_count(levels: Levels, threshold: float) -> Array:
    """R."""
    return levels.count(levels.grades >= threshold)


def relevant_count_or_nan(levels: Levels, threshold: float) -> Array:
    return levels.or_nan(relevant_count(levels, threshold))


def is_empty(levels: Levels, threshold: float) -> Array:
    return relevant_count(levels, threshold) == 0


def highest_grade(levels: Levels) -> Array:
    backend = levels.backend
    is_first = backend.arange(levels.size) == levels.spread(levels.offsets[:-1])
    return backend.segment_sum(backend.mask(levels.grades, is_first), levels.offsets)


class Surroundings(NamedTuple):
    """What is known of the items that are not relevant."""

    lengths: Array  # float64: how many of each query's items take a rank
    # These three are set where a metric reads the judgments.
    judged_counts: Array | None  # float64: its judged items, relevant or not, retrieved or not
    judged: Ranking | None  # where they rank; None if all but the pooled ones are judged
    pooled: Ranking | None  # None if there are none


@dataclass(eq=False)
class Ranking(RankedEntries):
    """Its entries are the retrieved relevant items, at least as deep as the metrics look."""

    _: KW_ONLY
    facts: Facts
    reducer: Reducer
    ties: Ties | None = None  # set when metrics must average over the orders within ties
    takes_middle: bool = False  # with `ties`: r(1) is its own expected value
    first_query: int = 0  # where the block starts among all queries
    surroundings: Surroundings | None = None  # set where a metric asks for them

    @property
    def relevant_count(self) -> Array:
        """R, as float64."""
        return self.facts.known(relevant_count, self.threshold)

    @property
    def relevant_count_or_nan(self) -> Array:
        """To divide by: an empty query then gets NaN."""
        return self.facts.known(relevant_count_or_nan, self.threshold)

    @property
    def highest_grade(self) -> float:
        return self.facts.highest(highest_grade)

    def known(self, fact: Fact, *arguments: Hashable) -> Array:
        """Per query, a function of its grades alone. A prepared `Relevance` keeps the answer."""
        return self.facts.known(fact, *arguments)

    def depth(self, cutoff: Cutoff) -> Array:
        """k as float64: for each query under "R", else one for all; infinite without a cutoff."""
        if cutoff == "R":
            return self.relevant_count
        return self.backend.constant(math.inf if cutoff is None else float(cutoff))

    def sum_by_rank(
        self,
        weight: Weight,
        cutoff: Cutoff,
        factors: Factor | Array = Factor.ONE,
        only: float = 0.0,
    ) -> Array:
        """Per query, the sum of `weight` of each rank up to the cutoff, times its entry's factor.

        With `only`, which needs a `Factor`, just the entries of that grade are summed. With ties
        averaged, it is the mean over their orders.
        """
        if self.ties is not None:
            return self._mean_sum(weight, cutoff, factors, only)
        backend = self.backend
        tabled = min(cutoff, self.deepest) if isinstance(cutoff, int) else self.deepest
        last = None if cutoff is None else self.depth(cutoff)
        highest = self.highest_grade if factors is Factor.GRADES_SO_FAR else 0.0
        if isinstance(factors, Factor) and tabled <= MOST_TABLED:
            weights = weight_table(backend, weight, tabled).weights
            return self.reducer.sum(self, Terms(weights, last, factors, only, highest))

        def weigh(ranks: Array) -> Array:
            values = self.where(ranks > 0, weight(backend.xp, self.floats(ranks)), 0.0)
            return values if isinstance(factors, Factor) else values * factors

        factor = factors if isinstance(factors, Factor) else Factor.ONE
        return sum_terms(self, weigh, Terms(None, last, factor, only, highest))

    def hits(self, cutoff: Cutoff) -> Array:
        """h(k), as float64."""
        return self.sum_by_rank(unit_weight, cutoff)

    def end_rank(self, is_last: bool) -> Array:
        """The rank of each query's first or last entry, and 0 if it has none. Ties go by index."""
        return self.reducer.end_rank(self, is_last, self.backend.constant(0.0))

    def where(self, condition: Array, values: Array, otherwise: float) -> Array:
        return self.backend.xp.where(condition, values, self.backend.constant(float(otherwise)))

    def ratio(self, above: Array, below: Array, otherwise: float = 0.0) -> Array:
        return self.where(below != 0, above / below, otherwise)

    def at_least(self, grade: float) -> Ranking:
        """The ranking in which only items of this grade or more are relevant."""
        return (self if self.ties is None else self._reaching(grade)).changed(threshold=grade)

    def dense(self) -> Ranking:
        """Without the entries below the threshold, for code that reads the flat arrays."""
        if self.ties is not None or not self.threshold:
            return self
        return self._reaching(self.threshold)

    @cached_property
    def entries(self) -> Array:
        return self.backend.arange(self.size)

    @cached_property
    def group_bounds(self) -> tuple[Array, Array]:
        """For each entry, its tie group's first entry and the one after its last."""
        assert self.ties is not None
        backend = self.backend
        # A group's ranks lie within 1..deepest, so this key differs between queries.
        key = self.spread(self.offsets[:-1] * self.deepest) + self.ties.start
        if backend.on_gpu:
            return backend.search(key, key), backend.search(key, key, "right")
        runs = backend.runs(key)
        return backend.repeat(runs[:-1], runs, self.size), backend.repeat(runs[1:], runs, self.size)

    def nth(self, values: Array, number: Array | int, otherwise: float) -> Array:
        """Per query, the value of its `number`-th entry (from 1) as float64, if it has one."""
        backend = self.backend
        if self.size == 0:
            return backend.full(self.queries, otherwise)
        entry = self.offsets[:-1] + number - 1
        exists = (entry >= self.offsets[:-1]) & (entry < self.offsets[1:])
        picked = backend.take(values, backend.mask(entry, exists))
        return self.where(exists, self.floats(picked), otherwise)

    def count_around(self, others: Ranking) -> tuple[Array, Array]:
        """For each entry, how many of `others` are above it, and how many level with it; float64.

        Level means in its tie group where ties are averaged, and otherwise the same item.
        """
        ours, theirs = self._group_keys(), others._group_keys()
        first = self.backend.search(theirs, ours)
        stop = self.backend.search(theirs, ours, "right")
        return self.floats(first - self.spread(others.offsets[:-1])), self.floats(stop - first)

    def _group_keys(self) -> Array:
        """Ascending int64 keys that are equal within a tie group, and nowhere else."""
        backend = self.backend
        starts = self.ranks if self.ties is None else self.ties.start
        bases = backend.arange(self.queries) * (self.deepest + 1)
        return self.spread(bases) + backend.cast(starts, "int64")

    def shares_above(self) -> Array:
        """For each entry, the mean share of its tie group's other items that stand above it.

        A group's m entries cut those items into m + 1 parts, which are equal on average.
        """
        first, stop = self.group_bounds
        return self.floats(self.entries - first + 1) / self.floats(stop - first + 1)

    def mean_ranks(self) -> Array:
        """For a query's j-th entry, r(j) as float64; with ties averaged, its expected value."""
        if self.ties is None:
            return self.floats(self.ranks)
        first, stop = self.group_bounds
        steps = self.floats(self.entries - first + 1) * self.floats(self.ties.size + 1)
        return self.floats(self.ties.start - 1) + steps / self.floats(stop - first + 1)

    def places(self) -> Array:
        """For each entry, how many of its query's entries come before it."""
        return self.entries - self.spread(self.offsets[:-1])

    def select(self, entries: Array) -> Ranking:
        """Only these entries, which ascend. The other items stay in place, as irrelevant ones."""
        take = self.backend.take
        return self.changed(
            offsets=self.backend.search(entries, self.offsets),
            ranks=take(self.ranks, entries),
            order=take(self.order, entries),
            ties=self.ties and Ties(take(self.ties.start, entries), take(self.ties.size, entries)),
        )

    def _reaching(self, grade: float) -> Ranking:
        return self.select(self.backend.positions(self.grades_or_ones() >= grade))

    def _mean_sum(
        self, weight: Weight, cutoff: Cutoff, factors: Factor | Array, only: float
    ) -> Array:
        """An entry is equally likely at each rank of its group."""
        chosen = self.backend.positions(self.grades_or_ones() == only) if only else None
        summed = self if chosen is None else self.select(chosen)

        def of_summed(values: Array) -> Array:
            return values if chosen is None else self.backend.take(values, chosen)

        if not isinstance(factors, Factor):
            return summed._sum_over_groups(weight, cutoff, of_summed(factors))
        if factors < Factor.HITS:
            is_plain = factors is Factor.ONE or self.listed_grades is None
            own = None if is_plain else gains(self.backend.xp, summed.grades, factors)
            return summed._sum_over_groups(weight, cutoff, own)
        first, stop = map(of_summed, self.group_bounds)
        if factors is Factor.GRADES_SO_FAR and self.listed_grades is not None:
            before, through = (
                self.grades_before(edge, summed.offsets, self.highest_grade)
                for edge in (first, stop)
            )
            own = summed.grades
            others = through - before - own
        else:
            before = summed.floats(first - summed.spread(self.offsets[:-1]))
            own, others = 1.0, summed.floats(stop - first - 1)
        # Each step down its group puts an equal share of the others' credit above an entry, so at
        # rank i its factor is before + own + share × (i − start).
        assert summed.ties is not None
        share = summed.ratio(others, summed.floats(summed.ties.size - 1))
        at_rank_zero = before + own - share * summed.floats(summed.ties.start)
        rising = summed._sum_over_groups(times_rank(weight), cutoff, share)
        return summed._sum_over_groups(weight, cutoff, at_rank_zero) + rising

    def _sum_over_groups(self, weight: Weight, cutoff: Cutoff, factors: Array | None) -> Array:
        assert self.ties is not None
        backend, after = self.backend, self.ties.start - 1
        through = after + self.ties.size
        if cutoff is not None:
            last = backend.xp.minimum(self.depth(cutoff), backend.constant(float(self.deepest)))
            last = self.spread(backend.cast(last, "int64"))
            after, through = (backend.xp.minimum(edge, last) for edge in (after, through))
        terms = sum_between(backend, weight, after, through, self.deepest)
        terms /= self.floats(self.ties.size)
        return self.sum_per_query(terms if factors is None else terms * factors)
