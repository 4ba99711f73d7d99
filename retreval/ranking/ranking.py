"""Where each query's relevant items rank: all that a metric sees.

The functions at the end turn a ranker's output into that: they drop ignored items, and order ties.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable, Sequence
from dataclasses import KW_ONLY, dataclass, field, replace
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np

from ..backends import Array
from ..backends.csr import Lists, Origin, Segments, bounds_of, cut, joined_bounds
from ..choices import TieRule
from .contract import Depth, Kind
from .reductions import Factor, RankedEntries, Reducer, Terms, Weight, derived, unit_weight

Cutoff: TypeAlias = int | Literal["R"] | None
Fact: TypeAlias = Callable[..., Array]  # (levels, arguments…) -> one value a query

# A negative grade is below every other, so a pooled item goes to the far end of its tie group.
_RULES_OF_POOLED: dict[TieRule, TieRule] = {"best": "worst", "worst": "best"}
_MOST_KEPT_FACTS = 64


@dataclass(eq=False)
class Levels(Segments):
    """Each query's grades, retrieved or not, highest first: its ideal order.

    A *level* stands for some items of one grade. A *fact*, such as R, depends on a query's levels
    alone. It is worked out once, and a prepared `Relevance` keeps it, on each device.
    """

    grades: Array  # float64, (levels,)
    counts: Array | None  # int64, (levels,): how many items each stands for; None if all for one
    most_relevant: int  # no query has more items
    highest_grade: float | None = None  # no grade is higher, if that is known on the host
    origin: Origin | None = None  # of the lists, if each of their entries is a level
    _known: dict[Hashable, Any] = field(default_factory=dict, init=False, repr=False)
    # Set by `of_queries`.
    _whole: Levels | None = field(default=None, init=False, repr=False)
    _choose: Callable[[Array], Array] | None = field(default=None, init=False, repr=False)

    @staticmethod
    def of(lists: Lists) -> Levels:
        """The levels of each query's relevant items."""
        backend, origin = lists.backend, lists.origin
        if lists.grades is None:
            sizes = np.diff(lists.bounds)
            counts = backend.asarray(sizes[sizes > 0])
            grades = backend.full(counts.shape[0], 1.0)
            return Levels(backend, bounds_of(sizes > 0), grades, counts, lists.longest, 1.0)
        if origin is not None:
            # These lists serve one call. Merging equal grades would make a GPU report their number.
            grades = backend.descending_in_segments(lists.grades, origin.queries)
            highest = origin.highest_grade
            return Levels(backend, lists.bounds, grades, None, lists.longest, highest, origin)
        offsets, counts, grades = backend.distinct_in_segments(lists.grades, lists.offsets)
        return Levels(backend, backend.to_numpy(offsets), grades, counts, lists.longest)

    @staticmethod
    def join(parts: Sequence[Levels]) -> Levels:
        """The queries of all parts, in order."""
        if len(parts) == 1:
            return parts[0]
        backend = parts[0].backend
        highest = [part.highest_grade for part in parts if part.highest_grade is not None]
        counts = None
        if any(part.counts is not None for part in parts):
            counts = backend.xp.concat([part.counts_or_ones() for part in parts])
        return Levels(
            backend,
            joined_bounds(parts),
            grades=backend.xp.concat([part.grades for part in parts]),
            counts=counts,
            most_relevant=max(part.most_relevant for part in parts),
            highest_grade=max(highest) if len(highest) == len(parts) else None,
        )

    def part(self, start: int, stop: int) -> Levels:
        """A range of queries, as a view."""
        if stop - start == len(self):
            return self
        span = slice(int(self.bounds[start]), int(self.bounds[stop]))
        bounds = self.bounds[start : stop + 1] - span.start
        counts = None if self.counts is None else self.counts[span]
        return replace(self, bounds=bounds, grades=self.grades[span], counts=counts, origin=None)

    def counts_or_ones(self) -> Array:
        return self.backend.full(self.size, 1, "int64") if self.counts is None else self.counts

    def count(self, chosen: Array) -> Array:
        """Per query, how many items have one of the `chosen` levels, as float64."""
        backend = self.backend
        counts = chosen if self.counts is None else backend.mask(self.counts, chosen)
        return backend.segment_sum(backend.cast(counts, "float64"), self.offsets)

    def of_queries(self, choose: Callable[[Array], Array]) -> Levels:
        """A stand-in whose facts are those of the queries that `choose` picks from an array."""
        chosen = replace(self)
        chosen._whole, chosen._choose = self, choose
        return chosen

    def known(self, fact: Fact, *arguments: Hashable) -> Array:
        """A fact's value for each query."""

        def work_out() -> Array:
            if self._whole is not None and self._choose is not None:
                return self._choose(self._whole.known(fact, *arguments))
            spans = cut(self.bounds, self.backend.piece_cells)
            parts = [fact(self.part(*span), *arguments) for span in spans]
            return parts[0] if len(parts) == 1 else self.backend.xp.concat(parts)

        return self._kept((fact, *arguments), work_out)

    def highest(self, fact: Fact, *arguments: Hashable) -> float:
        """A number that no query's fact exceeds, on the host."""
        if fact is highest_grade and self.highest_grade is not None:
            return self.highest_grade
        if fact is relevant_count and arguments == (0,):
            return self.most_relevant
        if self._whole is not None:
            return self._whole.highest(fact, *arguments)
        xp = self.backend.xp
        return self._kept(
            (max, fact, *arguments), lambda: float(xp.max(self.known(fact, *arguments)))
        )

    def totals_for(self, grade: float) -> tuple[int, int] | None:
        """How many relevant items all queries have, and how many of this grade, on the host.

        None where a GPU would be waited for in every call.
        """
        if self.origin is not None and self._whole is None and grade == 1:
            return self.size, int(self.origin.ones.sum())
        if self.counts is None:
            return None

        def work_out() -> tuple[int, int]:
            counts = [self.known(relevant_count, 0.0), self.known(count_of_grade, grade)]
            relevant, of_grade = self.backend.download(counts)
            return int(relevant.sum()), int(of_grade.sum())

        totals: tuple[int, int] = self._kept((sum, grade), work_out)
        return totals

    def _kept(self, key: Hashable, work_out: Callable[[], Any]) -> Any:
        """The value kept under `key`. Several threads at worst each work it out."""
        if (value := self._known.get(key)) is None:
            if len(self._known) >= _MOST_KEPT_FACTS:
                self._known.clear()
            value = self._known[key] = work_out()
        return value


def relevant_count(levels: Levels, threshold: float) -> Array:
    """R, as float64."""
    if levels.counts is None and not threshold:
        return levels.backend.asarray(np.diff(levels.bounds).astype(float))
    return levels.count(levels.grades >= threshold)


def rank_after_r(levels: Levels, threshold: float) -> Array:
    """R + 1, as int32."""
    if levels.counts is None and not threshold:
        return levels.backend.asarray(np.diff(levels.bounds).astype(np.int32) + 1)
    return levels.backend.cast(relevant_count(levels, threshold) + 1, "int32")


def count_of_grade(levels: Levels, grade: float) -> Array:
    if levels.origin is not None and grade == 1:
        return levels.backend.asarray(levels.origin.ones)
    return levels.count(levels.grades == grade)


def relevant_count_or_nan(levels: Levels, threshold: float) -> Array:
    """R, with NaN in place of 0, so that dividing by it marks the empty queries."""
    backend, count = levels.backend, relevant_count(levels, threshold)
    return backend.xp.where(count > 0, count, backend.constant(math.nan))


def is_empty(levels: Levels, threshold: float) -> Array:
    return relevant_count(levels, threshold) == 0


def highest_grade(levels: Levels) -> Array:
    return levels.backend.segment_max(levels.grades, levels.offsets)


class Surroundings(NamedTuple):
    """What is known of the items that are not relevant."""

    lengths: Array  # float64, (queries,): how many of each query's items take a rank
    # These three are set where a metric reads the judgments.
    judged_counts: Array | None  # float64: its judged items, relevant or not, retrieved or not
    judged: Ranking | None  # where they rank; None if all but the pooled ones are judged
    pooled: Ranking | None  # None if there are none


@dataclass(eq=False)
class Ranking(RankedEntries):
    """Its entries are the retrieved relevant items, at least as deep as the metrics look."""

    _: KW_ONLY
    levels: Levels
    reducer: Reducer
    takes_middle: bool = False  # with `ties`: r(1) is its own expected value
    first_query: int = 0  # where the block starts among all queries
    surroundings: Surroundings | None = None  # set where a metric asks for them

    @property
    def relevant_count(self) -> Array:
        """R, as float64."""
        return self.levels.known(relevant_count, self.threshold)

    @property
    def relevant_count_or_nan(self) -> Array:
        """To divide by: an empty query then gets NaN."""
        return self.levels.known(relevant_count_or_nan, self.threshold)

    @property
    def highest_grade(self) -> float:
        return self.levels.highest(highest_grade)

    def known(self, fact: Fact, *arguments: Hashable) -> Array:
        """Per query, a function of its grades alone. A prepared `Relevance` keeps the answer."""
        return self.levels.known(fact, *arguments)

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

        With `only`, just the entries of that grade are summed. With ties averaged, it is the mean
        over their orders. An array of `factors`, one an entry, takes the place of the grades.
        """
        deepest = self.deepest
        if isinstance(cutoff, int):
            cutoff = deepest = min(cutoff, deepest)
        last = None if cutoff is None else self.depth(cutoff)
        if not isinstance(factors, Factor):
            # Not by a kernel, which would pass over a negative factor as it does over a low grade.
            terms = Terms.of(self.backend, weight, deepest, last, Factor.GRADE)
            return Reducer().sum(self.changed(listed_grades=factors, order=self.entries), terms)
        highest = self.highest_grade if factors is Factor.GRADES_SO_FAR else 0.0
        terms = Terms.of(self.backend, weight, deepest, last, factors, only, highest)
        if not self.backend.has_cheap_reads and type(self.reducer) is Reducer:
            terms = self._with_shortcuts(terms, cutoff)
        return self.reducer.sum(self, terms)

    def _with_shortcuts(self, terms: Terms, cutoff: Cutoff) -> Terms:
        """The terms with what the facts know of them, for array operations on a GPU."""
        if self.ties is not None and cutoff == "R":
            terms = terms._replace(past_last=self.known(rank_after_r, self.threshold))
        elif self.ties is not None and isinstance(cutoff, int):
            terms = terms._replace(past_last=self.backend.constant(cutoff + 1, "int32"))
        if terms.only and self.listed_grades is not None and not self.threshold:
            totals = self.levels.totals_for(terms.only)
            if totals is not None and totals[0] == self.size:  # every relevant item is an entry
                terms = terms._replace(only_count=totals[1])
        return terms

    def hits(self, cutoff: Cutoff) -> Array:
        """h(k), as float64."""
        return self.sum_by_rank(unit_weight, cutoff)

    def end_rank(self, is_last: bool) -> Array:
        """The rank of each query's first or last entry as float64, and 0 if it has none.

        With ties averaged, it is the expected rank.
        """
        if self.ties is None:
            return self.reducer.end_rank(self, is_last, self.backend.constant(0.0))
        start, size, count = map(self.floats, self.reducer.end_group(self, is_last))
        place = count if is_last else 1.0
        return self.where(count > 0, start - 1 + place * (size + 1) / (count + 1), 0.0)

    def where(self, condition: Array, values: Array, otherwise: float) -> Array:
        return self.backend.xp.where(condition, values, self.backend.constant(float(otherwise)))

    def ratio(self, above: Array, below: Array, otherwise: float = 0.0) -> Array:
        """`above / below`, and `otherwise` where `below` is 0."""
        return self.where(below != 0, above / below, otherwise)

    def at_least(self, grade: float) -> Ranking:
        """The ranking in which only items of this grade or more are relevant."""
        return self.changed(threshold=grade)

    def dense(self) -> Ranking:
        """The ranking without the entries below the threshold, for code that reads flat arrays."""
        counts = self.reaches_threshold()
        return self if counts is None else self.select(self.backend.positions(counts))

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
        first = self.backend.search(others.group_keys, self.group_keys)
        stop = self.backend.search(others.group_keys, self.group_keys, "right")
        return self.floats(first - self.spread(others.offsets[:-1])), self.floats(stop - first)

    def shares_above(self) -> Array:
        """For each entry, the mean share of its tie group's other items that stand above it.

        A group's m entries cut those items into m + 1 parts, which are equal on average.
        """
        first, stop = self.group_bounds
        return self.floats(self.entries - first + 1) / self.floats(stop - first + 1)

    @property
    @derived
    def mean_ranks(self) -> Array:
        """For a query's j-th entry, r(j) as float64; with ties averaged, its expected value."""
        if self.ties is None:
            return self.floats(self.ranks)
        first, stop = self.group_bounds
        steps = self.floats(self.entries - first + 1) * (self.floats(self.tie_sizes) + 1)
        return self.floats(self.tie_starts - 1) + steps / self.floats(stop - first + 1)

    def places(self) -> Array:
        """For each entry, how many of its query's entries come before it."""
        return self.entries - self.spread(self.offsets[:-1])


def drop_entries(ranking: Ranking, is_dropped: Array, kept_count: int | None) -> Ranking:
    """The ranking as if those items were not there. Told `kept_count`, a GPU need not report it."""
    assert ranking.ties is not None
    backend, take = ranking.backend, ranking.backend.take
    entries = backend.positions(~is_dropped, kept_count)
    dropped_before = backend.cast(backend.totals(is_dropped), "int32")
    first, stop = (take(dropped_before, take(bound, entries)) for bound in ranking.group_bounds)
    kept = ranking.select(entries)
    assert kept.ties is not None
    earlier = kept.spread(take(dropped_before, ranking.offsets[:-1]))
    ties = (kept.tie_starts - (first - earlier), kept.tie_sizes - (stop - first))
    ranks = kept.ranks - (take(dropped_before, entries) - earlier)
    return kept.changed(ranks=ranks, ties=ties)


def keep_only_entries(ranking: Ranking) -> Ranking:
    """The ranking as if no other item were there."""
    (first, stop), before = ranking.group_bounds, ranking.spread(ranking.offsets[:-1])
    ranks, start, size = (
        ranking.backend.cast(values, "int32")
        for values in (ranking.places() + 1, first - before + 1, stop - first)
    )
    return ranking.changed(ranks=ranks, ties=(start, size))


def count_tied(ranking: Ranking, depth: Depth) -> Array:
    """Count the entries within the depth and the tied ones, as `Reducer.count_tied` does.

    A tie group that straddles the depth counts whole, and nothing beyond it counts, however far
    the ranker went.
    """
    assert ranking.ties is not None
    backend, reducer = ranking.backend, ranking.reducer
    if depth.is_whole:
        return reducer.count_tied(ranking, ranking.ties, None)
    last = backend.constant(float(depth.rank))
    if depth.to_r is not None:
        to_r = ranking.known(relevant_count, depth.to_r)
        last = backend.xp.maximum(to_r, last) if depth.rank else to_r
    for threshold in depth.to_first:
        last = reducer.end_rank(ranking.at_least(threshold), False, last)
    if depth.to_last is not None:
        last = reducer.end_rank(ranking.at_least(depth.to_last), True, last)
    return reducer.count_tied(ranking, ranking.ties, last)


def apply_tie_rule(ranking: Ranking, rule: TieRule) -> Ranking:
    """The ranking that metrics see. It keeps its `ties` only if they are to be averaged."""
    assert ranking.ties is not None
    backend, (starts, sizes) = ranking.backend, ranking.ties
    if rule == "average":
        return ranking
    if rule == "middle":
        return ranking.changed(takes_middle=True)
    if rule == "first":
        return ranking.changed(ties=None)
    entries, (first, stop) = ranking.entries, ranking.group_bounds
    if rule == "last":
        moved = first + stop - 1 - entries
        ranks = starts + (starts - backend.take(ranking.ranks, moved)) + (sizes - 1)
    else:
        best, grades = rule == "best", ranking.grades
        ranks = starts + (entries - first if best else sizes - (stop - entries))
        moved = entries if grades is None else backend.order_by(first, -grades if best else grades)
    return ranking.changed(ranks=ranks, order=backend.take(ranking.order, moved), ties=None)


class OrderedItems(NamedTuple):
    """One query's items, best first. Each array has one value an item."""

    order: np.ndarray  # its position in the arrays that were ordered
    ranks: np.ndarray  # float64; under "average" and "middle", the middle of its tie group
    is_tied: np.ndarray


def order_items(
    keys: np.ndarray, grades: np.ndarray, rule: TieRule, names: np.ndarray | None = None
) -> OrderedItems:
    """Order one query's items on the host, as `apply_tie_rule` orders the entries of a block.

    Lower `keys` are better. "first" means the lower position or, given `names`, the lower name.
    """
    _, group, sizes = np.unique(keys, return_inverse=True, return_counts=True)
    is_tied = sizes[group] > 1
    place = np.arange(keys.size)
    if names is not None:
        tied = np.flatnonzero(is_tied).tolist()
        place[sorted(tied, key=names.__getitem__)] = np.arange(len(tied))
    within_group = {"last": -place, "best": -grades, "worst": grades}.get(rule, place)
    order = np.lexsort((place, within_group, group))
    if rule in ("average", "middle"):
        middles = sizes.cumsum() - (sizes - 1) / 2
        return OrderedItems(order, middles[group[order]], is_tied[order])
    return OrderedItems(order, np.arange(1.0, keys.size + 1), is_tied[order])


def without_ignored(ranking: Ranking, kinds: Array | None, kept_count: int | None) -> Ranking:
    """The ranking as if the ignored items were not there.

    `kinds` is `GradedProbes.kinds`, and `kept_count` how many entries will be left, if known.
    """
    if kinds is None or kept_count == ranking.size:
        return ranking
    return drop_entries(ranking, _is(Kind.IGNORED, ranking, kinds), kept_count)


def surrounded(
    ranking: Ranking,
    kinds: Array | None,
    kept_count: int | None,
    lengths: int | np.ndarray,
    judged_counts: Array | None,
    lists_judged: bool,
    judged_only: bool,
    rule: TieRule,
) -> Ranking:
    """The relevant entries, with their `Surroundings`. The tie rule is not yet applied to them.

    `lengths` counts each query's items. `lists_judged` says that only the probes are judged, as in
    qrels, and not every item but the pooled ones, as in a matrix.
    """
    backend, everything = ranking.backend, ranking
    ranking, pooled = without_ignored(ranking, kinds, kept_count), None
    has_kinds = kinds is not None and judged_counts is not None
    if has_kinds and judged_only and not lists_judged:
        ranking = drop_entries(ranking, _is(Kind.POOLED, ranking, kinds), None)
    # An ignored item beyond the depth is not subtracted, but then no cutoff reaches the end.
    ranked = backend.asarray(np.full(ranking.queries, lengths, float))
    ranked = ranked - _sizes(everything) + _sizes(ranking)
    if has_kinds:
        is_pooled = _is(Kind.POOLED, ranking, kinds)
        if not judged_only:
            pooled = ranking.select(backend.positions(is_pooled))
            pooled = apply_tie_rule(pooled, _RULES_OF_POOLED.get(rule, rule))
        ranking = ranking.select(backend.positions(~is_pooled))
    judged = None
    if lists_judged:
        if judged_only:
            ranking, ranked = keep_only_entries(ranking), _sizes(ranking)
        judged = apply_tie_rule(ranking, rule)
    if has_kinds:
        ranking = ranking.select(backend.positions(_is(Kind.RELEVANT, ranking, kinds)))
    return ranking.changed(surroundings=Surroundings(ranked, judged_counts, judged, pooled))


def _is(kind: Kind, ranking: Ranking, kinds: Array) -> Array:
    return ranking.backend.take(kinds, ranking.order) == int(kind)


def _sizes(ranking: Ranking) -> Array:
    return ranking.floats(ranking.offsets[1:] - ranking.offsets[:-1])
