"""Whether results can stand side by side, and their values matched query by query."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from typing import NamedTuple, TypeAlias

import numpy as np

from ..choices import Side
from ..errors import InputError, first_true, option
from ..inputs.ids import positions_of
from ..metrics import Metric
from ..protocols import PROTOCOLS
from .result import Result

Named: TypeAlias = tuple[str, Result]  # a result, under the name that messages give it

_CHECKSUM_TOLERANCE = 1e-12
_SAME_ARGUMENTS = "Evaluate every system with the same arguments."
_SAME_RELEVANCE = (
    "Evaluate every system against the same relevance and ignored pairs; without ids, with the "
    "items in the same order."
)


class Pairing(NamedTuple):
    """One direction of several results, with their queries in one order."""

    results: list[Result]
    side: Side
    leader: Result  # whose order that is
    orders: list[np.ndarray]  # for each result, (queries,): where the leader's queries stand in it

    def values(self, metric: Metric) -> np.ndarray:
        """Return the per-query values, with NaN for those left out; shape (results, queries)."""
        per_query = (result.directions[self.side].per_query[metric] for result in self.results)
        return np.stack([row[order] for row, order in zip(per_query, self.orders, strict=True)])


def pair_queries(results: Sequence[Named], side: Side) -> Pairing:
    """Match the results' queries. Refuse results that come from different relevance."""
    # A result without ids is matched by position, so the order is that of one with ids.
    with_ids = (named for named in results if named[1].queries.ids(side) is not None)
    leader = next(with_ids, results[0])
    orders = [_match(leader, named, side) for named in results]
    return Pairing([result for _, result in results], side, leader[1], orders)


def shared_queries(values: np.ndarray, metric: Metric) -> np.ndarray:
    """Return which queries have a value in every row; shape (queries,). Refuse if none has."""
    is_shared = ~np.isnan(values).any(axis=0)
    if not is_shared.any():
        raise InputError(
            f"No query has a value of {metric} in every result, so there is nothing to compare. "
            "Evaluate with ",
            option("missing", "zero"),
            ", or on the same queries.",
        )
    return is_shared


def check_definitions(results: Sequence[Named], may_differ: Collection[str] = ()) -> None:
    """Refuse results whose values mean different things, but for the parts that `may_differ`."""
    first = results[0]
    ours = _definition(first[1])
    for other in results[1:]:
        theirs = _definition(other[1])
        for part in ours:
            if part in may_differ or ours[part] == theirs[part]:
                continue
            if part == "empty" and _empty_rule_is_idle(first[1], other[1]):
                continue
            raise _different(first, other, part, (ours[part], theirs[part]))
    _check_ties(results)


def _definition(result: Result) -> dict[str, object]:
    """Return what decides a result's values, other than ties and the system itself.

    Whether the scores are distances, or were re-scored, belongs to the system.
    """
    settings = result.settings
    protocol = PROTOCOLS[settings.protocol] if settings.protocol else None
    return {
        "direction": " and ".join(settings.directions),
        "empty": settings.empty,
        "missing": settings.missing,
        "exclude_self": settings.exclude_self,
        "ignore": settings.ignores,
        "junk": settings.junk,
        "judged_only": settings.judged_only,
        "whether a query's own id takes a rank": not (protocol and protocol.hides_own_id),
    }


def _empty_rule_is_idle(first: Result, other: Result) -> bool:
    """Whether two releases' defaults for `empty` differ, with no query for them to apply to."""
    return first.version != other.version and not any(
        count
        for result in (first, other)
        for direction in result.directions.values()
        for count in direction.empty.values()
    )


def _check_ties(results: Sequence[Named]) -> None:
    """Refuse different tie rules, unless they cannot have mattered.

    A result with no tie has the same values under every rule. The others must all have one rule,
    which is "average" if any result has that.
    """
    tied = [at for at, (_, result) in enumerate(results) if _ties_could_matter(result)]
    averaged = [at for at, (_, result) in enumerate(results) if result.settings.ties == "average"]
    for at in tied:
        first, other = (results[place] for place in sorted([(averaged or tied)[0], at]))
        fix = f"{results[at][0]!r} has ties that could move its values. {_SAME_ARGUMENTS}"
        if first[1].settings.ties != other[1].settings.ties:
            rules = (first[1].settings.ties, other[1].settings.ties)
            raise _different(first, other, "ties", rules, fix)
        if _tie_order(first[1]) != _tie_order(other[1]):
            orders = (_tie_order(first[1]), _tie_order(other[1]))
            raise _different(first, other, "the order of tied items", orders, fix)


def _ties_could_matter(result: Result) -> bool:
    # The share counts a tie group that starts within a cutoff, wherever its relevant item ended up.
    if any(direction.tied_share > 0 for direction in result.directions.values()):
        return True
    # It counts relevant items only, but other ties can move the share of judged items.
    return not all(metric.definition.is_of_relevance for metric in result.settings.metrics.values())


def _tie_order(result: Result) -> str | None:
    """Return the order that "first" and "last" follow, or None under another rule."""
    settings = result.settings
    if settings.ties not in ("first", "last"):
        return None
    protocol = PROTOCOLS[settings.protocol] if settings.protocol else None
    is_by_id = settings.ties_by_id or (protocol is not None and protocol.orders_by_id)
    return "by id" if is_by_id else "by position"


def _different(
    first: Named, other: Named, part: str, values: tuple[object, object], fix: str = _SAME_ARGUMENTS
) -> InputError:
    return InputError(
        f"{first[0]!r} and {other[0]!r} have different definitions: they differ in {part} "
        f"({values[0]} against {values[1]}). {fix}"
    )


def _match(first: Named, other: Named, side: Side) -> np.ndarray:
    """Return where each of the first result's queries stands in the other."""
    (our_name, our_result), (their_name, their_result) = first, other
    ours, theirs = our_result.directions[side], their_result.directions[side]
    order = np.arange(len(ours.checksums))
    if our_result is their_result:
        return order
    differ = f"{our_name!r} and {their_name!r} come from different relevance"
    # Checksums by id do not depend on the items' number or order.
    by_id = ours.id_checksums is not None and theirs.id_checksums is not None
    shapes = our_result.queries.shape, their_result.queries.shape
    if len(ours.checksums) != len(theirs.checksums) or (not by_id and shapes[0] != shapes[1]):
        raise InputError(f"{differ}: the shapes are {shapes[0]} and {shapes[1]}. {_SAME_RELEVANCE}")

    our_ids, their_ids = our_result.queries.ids(side), their_result.queries.ids(side)
    if our_ids is not None and their_ids is not None:
        order = positions_of(our_ids, their_ids, "query", (repr(our_name), repr(their_name)))

    checksums = [
        (ours.id_checksums, theirs.id_checksums) if by_id else (ours.checksums, theirs.checksums)
    ]
    if (ours.id_checksums is None) == (theirs.id_checksums is None):
        checksums.append((ours.judged_checksums, theirs.judged_checksums))
    for our_sums, their_sums in checksums:
        if our_sums is None or their_sums is None:
            continue
        is_close = np.isclose(our_sums, their_sums[order], rtol=_CHECKSUM_TOLERANCE, atol=0)
        # A sum that overflowed says nothing.
        differs = ~is_close & np.isfinite(our_sums + their_sums[order])
        if (at := first_true(differs)) is not None:
            query = at if our_ids is None else str(our_ids[at])
            raise InputError(
                f"{differ}: the relevant or ignored items differ for {int(differs.sum()):,} of the "
                f"{side}, first for query {query!r}. {_SAME_RELEVANCE}"
            )
    return order
