"""Lining up several results query by query, and refusing those that cannot be compared."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from ..choices import Side
from ..errors import InputError, first_true, option
from ..ids.matching import positions_of
from ..metrics import Metric
from ..protocols import PROTOCOLS
from ..records.outcome import Outcome

_CHECKSUM_TOLERANCE = 1e-12
_SAME_RELEVANCE = (
    "Evaluate every system against the same relevance, its items in the same order, and with the "
    "same ignored pairs."
)


class Paired(NamedTuple):
    values: np.ndarray  # (systems, queries)
    unpaired: int  # queries left out because only some systems have a value


def pair(results: Mapping[str, Outcome]) -> dict[tuple[Metric, Side], Paired]:
    """For each metric and direction, the values of the queries that every system has."""
    (first_name, first), *others = results.items()
    for name, other in others:
        _check_definitions((first_name, name), first, other)
    paired = {}
    for direction in first.directions:
        # A result without ids is matched by position, so the order is that of one with ids.
        with_ids = (name for name in results if results[name].queries.ids(direction) is not None)
        leader = next(with_ids, first_name)
        orders = {name: _match(results, (leader, name), direction) for name in results}
        for metric in first.settings.distinct_metrics:
            values = np.stack(
                [results[n].directions[direction].per_query[metric][orders[n]] for n in results]
            )
            known = ~np.isnan(values)
            shared = known.all(axis=0)
            if not shared.any():
                raise InputError(
                    f"No query has a value of {metric} in every result, so there is nothing to "
                    "compare. Evaluate with ",
                    option("missing", "zero"),
                    ", or on the same queries.",
                )
            unpaired = int(known.any(axis=0).sum() - shared.sum())
            paired[metric, direction] = Paired(values.compress(shared, axis=1), unpaired)
    return paired


def _definition(result: Outcome) -> dict[str, object]:
    """What changes the figures. Whether the scores are distances belongs to the system."""
    settings = result.settings
    by_id = settings.protocol is not None and PROTOCOLS[settings.protocol].orders_by_id
    return {
        "metrics": ", ".join(sorted(map(str, settings.distinct_metrics))),
        "direction": " and ".join(settings.directions),
        "ties": settings.ties,
        "empty": settings.empty,
        "missing": settings.missing,
        "exclude_self": settings.exclude_self,
        "the order of tied items": "by id" if by_id else "by position",
    }


def _check_definitions(names: tuple[str, str], first: Outcome, other: Outcome) -> None:
    ours, theirs = _definition(first), _definition(other)
    for part in ours:
        if ours[part] != theirs[part]:
            raise InputError(
                f"{names[0]!r} and {names[1]!r} have different definitions: they differ in {part} "
                f"({ours[part]} against {theirs[part]}). Evaluate every system with the same "
                "arguments."
            )


def _match(results: Mapping[str, Outcome], names: tuple[str, str], direction: Side) -> np.ndarray:
    """Where each of the first result's queries stands in the second."""
    first, other = (results[name] for name in names)
    ours, theirs = (result.directions[direction].checksums for result in (first, other))
    our_ids, their_ids = first.queries.ids(direction), other.queries.ids(direction)
    differ = f"{names[0]!r} and {names[1]!r} come from different relevance"
    if first.queries.shape != other.queries.shape:
        raise InputError(
            f"{differ}: the shapes are {first.queries.shape} and {other.queries.shape}. "
            f"{_SAME_RELEVANCE}"
        )
    order = np.arange(len(ours))
    if our_ids is not None and their_ids is not None:
        order = positions_of(our_ids, their_ids, "query", (repr(names[0]), repr(names[1])))
    same = np.isclose(ours, theirs[order], rtol=_CHECKSUM_TOLERANCE, atol=0)
    if (at := first_true(~same)) is not None:
        query = int(at) if our_ids is None else str(our_ids[at])
        raise InputError(
            f"{differ}: the relevant or ignored items differ for {int((~same).sum()):,} of the "
            f"{direction}, first for query {query!r}. {_SAME_RELEVANCE}"
        )
    return order
