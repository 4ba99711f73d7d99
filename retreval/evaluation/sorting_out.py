"""From the ranks of all probes to those of the relevant items, and what surrounds them."""

from __future__ import annotations

import numpy as np

from ..backends import Array
from ..choices import TieRule
from ..ranking.building import apply_tie_rule, drop_entries, keep_only_entries
from ..ranking.ranking import Ranking, Surroundings
from ..relevance.merging import Kind
from ..relevance.probes import GradedProbes

# A negative grade is below every other, so a pooled item goes to the far end of its tie group.
_RULES_OF_POOLED: dict[TieRule, TieRule] = {"best": "worst", "worst": "best"}


def without_ignored(ranking: Ranking, graded: GradedProbes) -> Ranking:
    if graded.ignored_counts is None or not (ignored := int(graded.ignored_counts.sum())):
        return ranking
    kept = ranking.size - ignored if ranking.size == graded.probes.size else None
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
    """The relevant entries, with their `Surroundings`. The tie rule is not yet applied to them."""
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
