"""From a ranker's output to a `Ranking`: ignored items are dropped, and ties are ordered."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ..backends import Array
from ..choices import TieRule
from .contract import Depth
from .probes import GradedProbes, Kind
from .ranking import Ranking, Surroundings, relevant_count
from .reductions import Ties

# A negative grade is below every other, so a pooled item goes to the far end of its tie group.
_RULES_OF_POOLED: dict[TieRule, TieRule] = {"best": "worst", "worst": "best"}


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
    ties = Ties(kept.ties.start - (first - earlier), kept.ties.size - (stop - first))
    ranks = kept.ranks - (take(dropped_before, entries) - earlier)
    return kept.changed(ranks=ranks, ties=ties)


def keep_only_entries(ranking: Ranking) -> Ranking:
    """The ranking as if no other item were there."""
    (first, stop), before = ranking.group_bounds, ranking.spread(ranking.offsets[:-1])
    ranks, start, size = (
        ranking.backend.cast(values, "int32")
        for values in (ranking.places() + 1, first - before + 1, stop - first)
    )
    return ranking.changed(ranks=ranks, ties=Ties(start, size))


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
    backend, ties = ranking.backend, ranking.ties
    if rule == "average":
        return ranking
    if rule == "middle":
        return ranking.changed(takes_middle=True)
    if rule == "first":
        return ranking.changed(ties=None)
    entries, (first, stop) = ranking.entries, ranking.group_bounds
    if rule == "last":
        moved = first + stop - 1 - entries
        ranks = ties.start + (ties.start - backend.take(ranking.ranks, moved)) + (ties.size - 1)
    else:
        best, grades = rule == "best", ranking.grades
        ranks = ties.start + (entries - first if best else ties.size - (stop - entries))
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


def without_ignored(ranking: Ranking, graded: GradedProbes) -> Ranking:
    """The ranking as if the ignored items were not there."""
    if graded.ignored_counts is None or not (ignored := int(graded.ignored_counts.sum())):
        return ranking
    kept = ranking.size - ignored if ranking.size == graded.size else None
    return drop_entries(ranking, _is(Kind.IGNORED, ranking, graded), kept)


def surrounded(
    ranking: Ranking,
    graded: GradedProbes,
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
    ranking, pooled = without_ignored(ranking, graded), None
    has_kinds = graded.kinds is not None and judged_counts is not None
    if has_kinds and judged_only and not lists_judged:
        ranking = drop_entries(ranking, _is(Kind.POOLED, ranking, graded), None)
    # An ignored item beyond the depth is not subtracted, but then no cutoff reaches the end.
    ranked = backend.asarray(np.full(ranking.queries, lengths, float))
    ranked = ranked - _sizes(everything) + _sizes(ranking)
    if has_kinds:
        is_pooled = _is(Kind.POOLED, ranking, graded)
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
        ranking = ranking.select(backend.positions(_is(Kind.RELEVANT, ranking, graded)))
    return ranking.changed(surroundings=Surroundings(ranked, judged_counts, judged, pooled))


def _is(kind: Kind, ranking: Ranking, graded: GradedProbes) -> Array:
    return ranking.backend.take(graded.kinds, ranking.order) == int(kind)


def _sizes(ranking: Ranking) -> Array:
    return ranking.floats(ranking.offsets[1:] - ranking.offsets[:-1])
