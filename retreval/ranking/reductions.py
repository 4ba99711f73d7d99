"""The few sums that metrics are made of, in array operations. Kernels fuse each into one pass.

With ties averaged, an entry is equally likely at each rank of its tie group. Its weight is then
the mean over those ranks, which two look-ups in a table of running totals give.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass
from enum import IntEnum
from functools import cache, lru_cache, wraps
from typing import Any, NamedTuple, TypeAlias, TypeVar

import numpy as np

from ..backends import Array, Backend

Self = TypeVar("Self", bound="RankedEntries")
Value = TypeVar("Value")

# Takes an array API namespace and float64 ranks, and gives each rank's weight.
Weight: TypeAlias = Callable[[Any, Array], Array]
# For each entry, the first rank of the items that share its score, and how many those are, relevant
# or not. Both are int32 or int64, (entries,).
Ties: TypeAlias = tuple[Array, Array]

# Up to this rank, a table of every weight is small, and quicker than the formula.
MOST_TABLED = 2**18
# Up to this rank, the difference of two running totals is within 1e-13 of the sum between them.
_MOST_WITHOUT_REMAINDERS = 2**14
_QUADRATURE_NODES = 20
_ALMOST_ONE = math.nextafter(1, 0)
# Up to this share of tied entries, the host sums in order and then corrects their terms alone.
_MOST_CORRECTED = 0.25

# The fields that may change without outdating what was derived from the entries.
_KEEPS_DERIVED = frozenset(["threshold", "takes_middle", "surroundings"])


def unit_weight(xp: Any, ranks: Array) -> Array:
    return xp.ones_like(ranks)


def reciprocal(xp: Any, ranks: Array) -> Array:
    return 1 / ranks


@cache
def times_rank(weight: Weight) -> Weight:
    """The weight times the rank: the same function each time, since tables are kept by it."""
    return unit_weight if weight is reciprocal else lambda xp, ranks: ranks * weight(xp, ranks)


def _table_size(deepest: int) -> int:
    """A power of two, so that the blocks of one evaluation share a table."""
    return 1 << (max(deepest, 1024) - 1).bit_length()


@lru_cache(maxsize=64)
def _weights(backend: Backend, weight: Weight, size: int) -> Array:
    """The weights of the ranks from 0 to `size`. That of rank 0 is 0."""
    return backend.asarray(np.append(0.0, weight(np, np.arange(1.0, size + 1))))


def _running_totals(weight: Weight, size: int) -> tuple[np.ndarray, np.ndarray]:
    """For each rank from 0 to `size` + 1, the total weight before it, and what rounding took."""
    weights = np.append([0.0, 0.0], weight(np, np.arange(1.0, size + 1)))
    totals = np.cumsum(weights)
    return totals, np.cumsum(weights - np.diff(totals, prepend=0.0))


@lru_cache(maxsize=64)
def _totals(backend: Backend, weight: Weight, size: int) -> tuple[Array, Array]:
    totals, remainders = _running_totals(weight, size)
    return backend.asarray(totals), backend.asarray(remainders)


@lru_cache(maxsize=32)
def _totals_by_rank(backend: Backend, weight: Weight, size: int) -> Array:
    columns = [*_running_totals(weight, size), *_running_totals(times_rank(weight), size)]
    return backend.asarray(np.stack(columns, axis=1).ravel())


def sum_between(
    backend: Backend, weight: Weight, start: Array, stop: Array, deepest: int, rough: bool = False
) -> Array:
    """The total weight of the ranks from each `start` up to, but without, its `stop`; float64.

    No rank is past `deepest`. `rough` saves four operations, for an error of up to 1e-13.
    """
    if weight is unit_weight:
        return backend.cast(stop - start, "float64")
    if deepest > MOST_TABLED:
        xp, edge = backend.xp, backend.constant(MOST_TABLED + 1, "int64")
        near = xp.minimum(start, edge), xp.minimum(stop, edge)
        far = (backend.cast(xp.maximum(rank, edge), "float64") for rank in (start, stop))
        return sum_between(backend, weight, *near, MOST_TABLED) + _far_sum(xp, weight, *far)
    take, (totals, remainders) = backend.take, _totals(backend, weight, _table_size(deepest))
    sums = take(totals, stop) - take(totals, start)
    if rough and deepest <= _MOST_WITHOUT_REMAINDERS:
        return sums
    return sums + (take(remainders, stop) - take(remainders, start))


def _far_sum(xp: Any, weight: Weight, start: Array, stop: Array) -> Array:
    """`sum_between` past the tables, by the Euler–Maclaurin formula.

    Weights vary so slowly there that its first correction leaves only rounding. The integral is
    taken by Gauss's rule, over the logarithm of the rank.
    """
    low = start - 0.5
    width = xp.log1p((stop - start) / low)
    integral = xp.zeros_like(low)
    for node, share in zip(*np.polynomial.legendre.leggauss(_QUADRATURE_NODES), strict=True):
        ranks = low * xp.exp(width * float((node + 1) / 2))
        integral += float(share / 2) * ranks * weight(xp, ranks)
    slope_at_start = weight(xp, start) - weight(xp, start - 1)
    slope_at_stop = weight(xp, stop) - weight(xp, stop - 1)
    return integral * width - (slope_at_stop - slope_at_start) / 24


class Factor(IntEnum):
    """What an entry's weight is multiplied by."""

    ONE = 0
    GRADE = 1
    EXPONENTIAL = 2  # 2^grade − 1
    HITS = 3  # j: the number of entries so far, this one included
    GRADES_SO_FAR = 4  # the sum of their grades


def gains(xp: Any, grades: Array, factor: Factor) -> Array:
    """The grades, or 2^grade − 1: exact for whole grades, and not 0 for tiny ones."""
    if factor == Factor.GRADE:
        return grades
    return xp.where(grades < 1, xp.expm1(grades * math.log(2)), 2.0**grades - 1)


class Terms(NamedTuple):
    """Per query, the sum of each entry's weight times its factor, over the ranks up to `last`."""

    weights: Array | None  # by rank, as far as `last`; None where that is past `MOST_TABLED`
    last: Array | None  # float64, below 2^31: one a query, or one for all; None for every rank
    factor: Factor
    only: float  # if not 0, only the entries of exactly this grade are summed
    highest_grade: float  # needed for GRADES_SO_FAR alone
    formula: Weight = unit_weight  # of `weights`; read with ties, or where there is no table
    # These two spare a GPU some work, where a prepared relevance has them at hand.
    past_last: Array | None = None  # `last` + 1, as int32
    only_count: int | None = None  # how many entries have the grade `only`

    @staticmethod
    def of(
        backend: Backend,
        weight: Weight,
        deepest: int,
        last: Array | None,
        factor: Factor,
        only: float = 0.0,
        highest_grade: float = 0.0,
    ) -> Terms:
        """The terms for a weight's formula. No rank that is summed is past `deepest`."""
        size = _table_size(deepest) if deepest <= MOST_TABLED else None
        terms = _terms_of_every_rank(backend, weight, size, factor, only, highest_grade)
        return terms if last is None else terms._replace(last=last)

    def weigh(self, backend: Backend, ranks: Array) -> Array:
        """The weight of each of these ranks, and 0 for rank 0."""
        if self.weights is not None:
            return backend.take(self.weights, ranks)
        weights = self.formula(backend.xp, backend.cast(ranks, "float64"))
        return backend.xp.where(ranks > 0, weights, backend.constant(0.0))

    def totals_by_rank(self, backend: Backend) -> Array:
        """The kernels' table for tie groups: four float64 values a rank, up to one past `weights`.

        They are the total weight before the rank, what rounding took from that, and the same two
        for the weight times the rank.
        """
        assert self.weights is not None
        return _totals_by_rank(backend, self.formula, self.weights.shape[0] - 1)


@lru_cache(maxsize=64)
def _terms_of_every_rank(
    backend: Backend, weight: Weight, size: int | None, factor: Factor, only: float, highest: float
) -> Terms:
    table = None if size is None else _weights(backend, weight, size)
    return Terms(table, None, factor, only, highest, weight)


def derived(compute: Callable[[Self], Value]) -> Callable[[Self], Value]:
    """Keep a method's value, for the entries and for their copies under another threshold."""

    @wraps(compute)
    def kept(entries: Self) -> Value:
        known = vars(entries).setdefault("_derived", {})
        if compute not in known:
            known[compute] = compute(entries)
        value: Value = known[compute]
        return value

    return kept


@dataclass(eq=False)
class RankedEntries:
    """Flat arrays with one *entry* for each ranked probe: query by query, best first."""

    backend: Backend
    offsets: Array  # int64, (queries + 1,): where each query's entries begin
    ranks: Array  # int32 or int64, (entries,): from 1, with the lower item first among equals
    order: Array  # int32 or int64, (entries,): each one's position in `listed_grades`
    listed_grades: Array | None  # float64; None where every grade is 1
    deepest: int  # no rank is greater
    threshold: float = 0.0  # reductions pass over the entries of a lower grade
    _: KW_ONLY
    ties: Ties | None = None  # if set, sums are means over the orders within the tie groups
    # `query_of_entry` and `group_bounds`, where the ranker had them already.
    known_queries: Array | None = None
    known_group_bounds: Array | None = None  # (2, entries)

    @property
    def size(self) -> int:
        return int(self.ranks.shape[0])

    @property
    def queries(self) -> int:
        return int(self.offsets.shape[0]) - 1

    @property
    def tie_starts(self) -> Array:
        """For each entry, its tie group's first rank."""
        assert self.ties is not None
        return self.ties[0]

    @property
    def tie_sizes(self) -> Array:
        """For each entry, how many items its tie group has."""
        assert self.ties is not None
        return self.ties[1]

    @property
    @derived
    def entries(self) -> Array:
        """0, 1, 2, … for the entries."""
        return self.backend.arange(self.size)

    @property
    @derived
    def query_of_entry(self) -> Array:
        if self.known_queries is not None:
            return self.backend.cast(self.known_queries, "int64")
        if self.backend.has_cheap_reads:
            return self.spread(self.backend.arange(self.queries))
        return self.backend.search(self.offsets[1:], self.entries, "right")

    @property
    @derived
    def grades(self) -> Array | None:
        """Each entry's grade, or None where all are 1."""
        listed = self.listed_grades
        return None if listed is None else self.backend.take(listed, self.order)

    @property
    @derived
    def group_keys(self) -> Array:
        """For each entry, an ascending int64 key that only those of its tie group share."""
        starts = self.ranks if self.ties is None else self.tie_starts
        return self.query_of_entry * (self.deepest + 1) + starts

    @property
    @derived
    def group_bounds(self) -> tuple[Array, Array]:
        """For each entry, its tie group's first entry and the one after its last."""
        if self.ties is not None and self.known_group_bounds is not None:
            return self.known_group_bounds[0, :], self.known_group_bounds[1, :]
        return self.backend.equal_ranges(self.group_keys)

    @property
    @derived
    def group_stops(self) -> Array:
        """For each entry, the rank after its tie group's last."""
        return self.tie_starts + self.tie_sizes

    def grades_or_ones(self) -> Array:
        return self.backend.full(self.size, 1.0) if self.grades is None else self.grades

    def reaches_threshold(self) -> Array | None:
        """A mask of the entries that count, or None if all do."""
        return self.grades_or_ones() >= self.threshold if self.threshold else None

    def spread(self, per_query: Array) -> Array:
        """Each query's value, once for each of its entries. A lone value stands for all."""
        if per_query.shape[0] == 1 and self.queries > 1:
            return per_query
        if self.backend.has_cheap_reads:
            return self.backend.repeat(per_query, self.offsets, self.size)
        return self.backend.take(per_query, self.query_of_entry)

    def floats(self, values: Array) -> Array:
        return self.backend.cast(values, "float64")

    def sum_per_query(self, values: Array) -> Array:
        return self.backend.segment_sum(self.floats(values), self.offsets)

    def pick(self, values: Array) -> Array:
        """The part of an array, with one value an entry, that is summed: here, all of it."""
        return values

    def total(self, terms: Array) -> Array:
        """Per query, the sum of the float64 terms of the entries that reach the threshold."""
        if (counts := self.reaches_threshold()) is not None:
            terms = self.backend.mask(terms, counts)
        return self.backend.segment_sum(terms, self.offsets)

    def in_fixed_point(self, values: Array, highest: float) -> tuple[Array, float]:
        """Values from 0 to `highest` as int64 multiples of a unit, and that unit.

        One running total of them serves all queries. It is exact even if it wraps around, so a
        query's value does not depend on which others share its block.
        """
        unit = 2.0 ** (math.frexp(max(highest, 1.0))[1] + self.deepest.bit_length() - 62)
        return self.backend.cast(values / unit, "int64"), unit

    def at_query_start(self, totals: Array) -> Array:
        """For each entry, what running `totals` over all entries were where its query began."""
        return self.spread(self.backend.take(totals, self.offsets[:-1]))

    def select(self: Self, entries: Array) -> Self:
        """Only these entries, which ascend. The other items stay in place, as irrelevant ones."""
        take = self.backend.take
        return self.changed(
            offsets=self.backend.search(entries, self.offsets),
            ranks=take(self.ranks, entries),
            order=take(self.order, entries),
            ties=self.ties and (take(self.tie_starts, entries), take(self.tie_sizes, entries)),
            known_queries=None,
            known_group_bounds=None,
        )

    def changed(self: Self, **fields: Any) -> Self:
        """A copy with these fields replaced: `dataclasses.replace`, at a tenth of its cost."""
        vars(self).setdefault("_derived", {})
        copy = object.__new__(type(self))
        vars(copy).update(vars(self), **fields)
        if not _KEEPS_DERIVED.issuperset(fields):
            vars(copy)["_derived"] = {}
        return copy


class Reducer:
    """The reductions in the array library's operations. None waits for a GPU."""

    def sum(self, entries: RankedEntries, terms: Terms) -> Array:
        """Per query, the float64 sum of the terms."""
        if entries.ties is None:
            return _sum_in_order(entries, terms, _summed(entries, terms))
        if not entries.backend.has_cheap_reads:
            return _mean_sum(entries, terms, _summed(entries, terms))
        is_tied = entries.tie_sizes > 1
        tied_count = int(entries.backend.xp.count_nonzero(is_tied))
        if tied_count > _MOST_CORRECTED * entries.size:
            return _mean_sum(entries, terms, _summed(entries, terms))
        sums = _sum_in_order(entries, terms, _summed(entries, terms))
        if not tied_count:
            return sums
        tied = _Subset(entries, terms, is_tied)
        return sums + (_mean_sum(entries, terms, tied) - _sum_in_order(entries, terms, tied))

    def end_rank(self, entries: RankedEntries, is_last: bool, least: Array) -> Array:
        """Per query, the rank of its first or last entry as float64, or `least` if that is more.

        `least` holds one value a query, or one for all. Ties go to the lower item.
        """
        backend, xp = entries.backend, entries.backend.xp
        if not entries.size:
            return xp.maximum(backend.full(entries.queries, 0.0), least)
        if is_last and (counts := entries.reaches_threshold()) is not None:
            ranks = xp.where(counts, backend.operand(entries.ranks), backend.constant(0.0))
            return xp.maximum(backend.segment_max(ranks, entries.offsets), least)
        entry, exists, _ = _end_entries(entries, is_last)
        rank = backend.mask(backend.take(entries.ranks, entry), exists)
        return xp.maximum(entries.floats(rank), least)

    def end_group(self, entries: RankedEntries, is_last: bool) -> tuple[Array, Array, Array]:
        """Per query, the tie group of its first or last entry, as three arrays of whole numbers.

        They are its first rank, its size, and how many entries it holds. All three are 0 for a
        query with no entry.
        """
        assert entries.ties is not None
        backend, take, offsets = entries.backend, entries.backend.take, entries.offsets
        if not entries.size:
            zeros = backend.full(entries.queries, 0.0)
            return zeros, zeros, zeros
        entry, exists, totals = _end_entries(entries, is_last)
        key = take(entries.group_keys, entry)
        if is_last:
            first, stop = backend.search(entries.group_keys, key), offsets[1:]
        else:
            first, stop = offsets[:-1], backend.search(entries.group_keys, key, "right")
        count = stop - first if totals is None else take(totals, stop) - take(totals, first)
        start, size = take(entries.tie_starts, entry), take(entries.tie_sizes, entry)
        return backend.mask(start, exists), backend.mask(size, exists), backend.mask(count, exists)

    def count_tied(self, entries: RankedEntries, ties: Ties, last: Array | None) -> Array:
        """How many entries' groups start by rank `last`, and how many of those are tied.

        The array has two halves of equal length, each of which is to be summed.
        """
        backend, xp = entries.backend, entries.backend.xp
        starts, sizes = ties
        if last is None and backend.has_cheap_reads:
            tied = int(xp.count_nonzero(sizes > 1))
            return backend.asarray(np.array([entries.size, tied], float))
        # Every group has more than 0 items, and a tied one more than 1.
        counted = sizes > backend.zero_and_one
        if last is not None:
            counted &= backend.operand(starts) <= entries.spread(last)
        return backend.count_in_rows(counted)


def _end_entries(entries: RankedEntries, is_last: bool) -> tuple[Array, Array, Array | None]:
    """Each query's first or last entry that reaches the threshold (or 0), and whether it has one.

    Under a threshold, the running count of such entries comes too.
    """
    backend, offsets, totals = entries.backend, entries.offsets, None
    if (counts := entries.reaches_threshold()) is not None:
        totals = backend.totals(counts)
        offsets = backend.take(totals, offsets)
    exists = offsets[1:] > offsets[:-1]
    if totals is None:
        entry = offsets[1:] - 1 if is_last else offsets[:-1]
    elif is_last:
        entry = backend.search(totals[1:], offsets[1:])
    else:
        entry = backend.search(totals[1:], offsets[:-1], "right")
    return backend.mask(entry, exists), exists, totals


class _Subset:
    """The entries of the grade `only`, or those of them `among` a mask, to be summed over.

    Where finding those would make a GPU report their number, the others' terms are masked instead.
    """

    def __init__(self, entries: RankedEntries, terms: Terms, among: Array | None = None) -> None:
        backend = entries.backend
        self._entries, self._backend = entries, backend
        self._offsets, self._positions = entries.offsets, None
        self._is_summed: Array | None = among
        if terms.only:
            has_grade = entries.grades_or_ones() == terms.only
            self._is_summed = has_grade if among is None else has_grade & among
        if (counts := entries.reaches_threshold()) is not None:
            self._is_summed = self._is_summed & counts
        if backend.has_cheap_reads or terms.only_count is not None:
            count = terms.only_count if among is None else None
            self._positions = backend.positions(self._is_summed, count)
            self._offsets = backend.search(self._positions, entries.offsets)
            self._is_summed = None

    @property
    def group_bounds(self) -> tuple[Array, Array]:
        """Their part of `RankedEntries.group_bounds`."""
        if self._positions is None:
            return self._entries.group_bounds
        if (known := self._entries.known_group_bounds) is not None:
            columns = self._backend.xp.broadcast_to(self._positions, (2, self._positions.shape[0]))
            picked = self._backend.gather(known, columns)
            return picked[0, :], picked[1, :]
        search, keys = self._backend.search, self._entries.group_keys
        picked = self.pick(keys)
        return search(keys, picked), search(keys, picked, "right")

    @property
    def group_stops(self) -> Array:
        """Their part of `RankedEntries.group_stops`."""
        return self.pick(self._entries.group_stops)

    def pick(self, values: Array) -> Array:
        """Their part of an array that has one value an entry."""
        return values if self._positions is None else self._backend.take(values, self._positions)

    def spread(self, per_query: Array) -> Array:
        """Each query's value, once for each of them. A lone value stands for all."""
        if per_query.shape[0] == 1:
            return per_query
        if self._positions is None:
            return self._entries.spread(per_query)
        if self._backend.has_cheap_reads:
            return self._backend.repeat(per_query, self._offsets, self._positions.shape[0])
        return self._backend.take(per_query, self.pick(self._entries.query_of_entry))

    def total(self, terms: Array) -> Array:
        """Per query, the sum of their terms."""
        if self._is_summed is not None:
            terms = self._backend.mask(terms, self._is_summed)
        return self._backend.segment_sum(terms, self._offsets)


def _summed(entries: RankedEntries, terms: Terms) -> RankedEntries | _Subset:
    """The entries whose terms are summed."""
    if terms.only and (entries.listed_grades is not None or terms.only != 1):
        return _Subset(entries, terms)
    return entries


def _credits(entries: RankedEntries, terms: Terms) -> tuple[Array | None, float]:
    """What each entry adds to a running factor, in multiples of a unit; None where all add 1."""
    counts = entries.reaches_threshold()
    if terms.factor == Factor.HITS or entries.grades is None:
        return None if counts is None else entries.backend.cast(counts, "int64"), 1.0
    grades = entries.grades if counts is None else entries.backend.mask(entries.grades, counts)
    return entries.in_fixed_point(grades, terms.highest_grade)


def _sum_in_order(entries: RankedEntries, terms: Terms, summed: RankedEntries | _Subset) -> Array:
    """`Reducer.sum` with every entry at its own rank."""
    backend, xp, operand = entries.backend, entries.backend.xp, entries.backend.operand
    ranks, unit = summed.pick(entries.ranks), 1.0
    if terms.last is not None:
        ranks = backend.mask(ranks, ranks <= summed.spread(backend.cast(terms.last, "int32")))
    values = terms.weigh(backend, ranks)
    if terms.factor >= Factor.HITS:
        credits, unit = _credits(entries, terms)
        if credits is None:
            so_far = summed.pick(entries.entries) - summed.spread(entries.offsets[:-1] - 1)
        else:
            totals = backend.totals(credits)
            at_start = backend.take(totals, entries.offsets[:-1])
            so_far = summed.pick(totals[1:]) - summed.spread(at_start)
        values *= operand(so_far)
    elif terms.factor != Factor.ONE and entries.grades is not None:
        values *= gains(xp, summed.pick(entries.grades), terms.factor)
    return summed.total(values) if unit == 1 else summed.total(values) * unit


def _mean_sum(entries: RankedEntries, terms: Terms, summed: RankedEntries | _Subset) -> Array:
    """`Reducer.sum` as the mean over the orders within the tie groups."""
    backend, xp, operand = entries.backend, entries.backend.xp, entries.backend.operand
    start, stop = summed.pick(entries.tie_starts), summed.group_stops
    size = operand(summed.pick(entries.tie_sizes))
    if terms.last is not None:
        past = backend.cast(terms.last + 1, "int32") if terms.past_last is None else terms.past_last
        limit = summed.spread(past)
        start, stop = xp.minimum(start, limit), xp.minimum(stop, limit)
    deepest = entries.deepest if terms.weights is None else terms.weights.shape[0] - 1

    def over_group(weight: Weight) -> Array:
        if weight is unit_weight and terms.last is None:
            return size
        rough = not backend.has_cheap_reads
        return sum_between(backend, weight, start, stop, deepest, rough)

    if terms.factor < Factor.HITS:
        values = entries.floats(over_group(terms.formula)) / size
        if terms.factor != Factor.ONE and entries.grades is not None:
            values *= gains(xp, summed.pick(entries.grades), terms.factor)
        return summed.total(values)

    # At its group's first rank, an entry's factor is `leading`: its own credit and that of the
    # earlier groups. Each step down puts an equal share of its group's `others` above it.
    credits, unit = _credits(entries, terms)
    first, after_last = summed.group_bounds
    if credits is None:
        with_own, at_end, at_start = first + 1, after_last, entries.offsets[:-1]
    else:
        totals = backend.totals(credits)
        if terms.only and terms.factor == Factor.GRADES_SO_FAR and entries.grades is not None:
            credit = int(terms.only / unit)
        else:
            credit = summed.pick(credits)
        with_own = backend.take(totals, first) + credit
        at_end = backend.take(totals, after_last)
        at_start = backend.take(totals, entries.offsets[:-1])
    leading, others = with_own - summed.spread(at_start), at_end - with_own
    del with_own, at_end
    weights = entries.floats(over_group(terms.formula))
    values = over_group(times_rank(terms.formula)) - operand(start) * weights
    values /= size - backend.constant(_ALMOST_ONE)  # not 0 for a lone item, which has no `others`
    values *= operand(others)
    values += operand(leading) * weights
    values /= size
    return summed.total(values) if unit == 1 else summed.total(values) * unit
