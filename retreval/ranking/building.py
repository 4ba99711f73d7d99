"""From a ranker's output to a `Ranking`: ignored items and tie rules, for every ranker alike."""

from __future__ import annotations

from dataclasses import replace

from ..backends import Array
from ..backends.lists import Lists
from .contract import Ranks
from .ranking import Ranking, Ties


def build_ranking(
    ranks: Ranks, probes: Lists, ignored: Array | None, levels: Lists, length: int, rule: str
) -> tuple[Ranking, Array]:
    """The ranking under a tie rule, and how many of its entries are tied with another item.

    `ignored` marks probes, and `length` is the number of items that each query ranked.
    """
    backend = probes.backend
    cast, take = backend.cast, backend.take
    grades = None if probes.grades is None else take(probes.grades, ranks.order)
    ranking = Ranking(backend, probes.offsets, ranks.rank, grades, levels, length)
    tie_size = ranks.tie_size
    if ignored is not None or rule != "first":
        ranking.ties = Ties(cast(ranks.tie_start, "int64"), cast(tie_size, "int64"))
        if ignored is not None:
            ranking = _drop_ignored(ranking, take(ignored, ranks.order))
        assert ranking.ties is not None
        tie_size = ranking.ties.size
        if rule != "average":
            ranking = _break_ties(ranking, ranking.ties, rule)
    tied = backend.xp.asarray(backend.xp.count_nonzero(tie_size > 1))
    return ranking, ranking.floats(backend.xp.reshape(tied, (1,)))


def _drop_ignored(ranking: Ranking, ignored: Array) -> Ranking:
    backend = ranking.backend
    dropped = ranking.select(backend.positions(ignored))
    kept = ranking.select(backend.positions(~ignored))
    assert kept.ties is not None
    origins = backend.arange(len(ranking.levels)) * (ranking.deepest + 1)
    dropped_places = dropped.spread(origins) + dropped.ranks
    origin, in_earlier_queries = kept.spread(origins), kept.spread(dropped.offsets[:-1])

    def moved_up(rank: Array) -> Array:
        return rank - (backend.search(dropped_places, origin + rank) - in_earlier_queries)

    start = moved_up(kept.ties.start)
    size = moved_up(kept.ties.start + kept.ties.size) - start
    return replace(kept, ranks=moved_up(kept.ranks), ties=Ties(start, size))


def _break_ties(ranking: Ranking, ties: Ties, rule: str) -> Ranking:
    if rule == "first":
        return replace(ranking, ties=None)
    backend, grades, entries = ranking.backend, ranking.grades, ranking.entries
    first, stop = ranking.group_bounds
    if rule == "last":
        order = first + stop - 1 - entries
        ranks = 2 * ties.start + ties.size - 1 - backend.take(ranking.ranks, order)
    else:
        best = rule == "best"
        ranks = ties.start + (entries - first if best else ties.size - (stop - entries))
        order = entries if grades is None else backend.order_by(first, -grades if best else grades)
    grades = None if grades is None else backend.take(grades, order)
    return replace(ranking, ranks=ranks, grades=grades, ties=None)
