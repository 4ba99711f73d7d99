"""Each query's group, from labels by position or by id, and the figures of each group."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from ..choices import SIDES, Side
from ..errors import Hint, InputError, Part, first_true, some, warn
from ..ids.frames import split_ids
from ..ids.matching import Ids, places_of
from ..ids.spelling import as_ids, refuse_repeats
from ..records.outcome import Outcome
from ..relevance.labels import as_labels
from . import significance

_FOR_BOTH_DIRECTIONS = Hint(
    ' For both directions, label them by id, or pass {"rows": …, "columns": …}.',
    " Label both kinds of query by id, or choose --direction rows or --direction columns.",
)


class Grouping(NamedTuple):
    labels: list[Any]  # sorted, if they can be
    numbers: np.ndarray  # each query's place among them; −1 for a left-out query with no label


class Breakdown(NamedTuple):
    """A row a group."""

    labels: list[Any]
    counts: np.ndarray
    figures: dict[str, np.ndarray]  # for each metric as asked, (groups, 3): figure, low, high


def grouping(groups: Any, outcome: Outcome, side: Side, name: Part = "groups") -> Grouping:
    import pandas as pd

    if (
        isinstance(groups, Mapping)
        and groups
        and set(groups) <= set(SIDES)
        and all(np.ndim(of) or isinstance(of, Mapping) for of in groups.values())
    ):
        if side not in groups:
            raise InputError(name, f" has no labels for the {side}.")
        groups = groups[side]
    found, query_ids = outcome.directions[side], outcome.queries.ids(side)
    count = len(found.checksums)
    labels: Any
    if isinstance(groups, Mapping):
        labels, ids = list(groups.values()), Ids(as_ids("groups", list(groups)))
        query_ids = as_ids("groups", range(count)) if query_ids is None else query_ids
    else:
        labels, (ids, _) = split_ids("groups", groups)
    labels = as_labels("groups", labels)
    if labels.ndim != 1:
        raise InputError(name, f" has shape {labels.shape}, but must hold one label a query.")
    places = _places(ids, query_ids, len(labels) == count)
    if places is None and len(labels) != count:
        raise InputError(
            name,
            f" has {len(labels):,} labels, but there are {count:,} {side}.",
            _FOR_BOTH_DIRECTIONS if len(outcome.directions) > 1 else "",
        )
    places = np.arange(count) if places is None else places
    codes, distinct = pd.factorize(labels[places[places >= 0]], sort=True)
    numbers = np.full(count, -1)
    numbers[places >= 0] = codes
    has_value = ~np.isnan(list(found.per_query.values())).all(axis=0)
    if (at := first_true((numbers < 0) & has_value)) is not None:
        query = at if query_ids is None else str(query_ids[at])
        others = "" if ids.names is None else f" It has the ids {some(ids.names)}."
        raise InputError(name, f" has no label for query {query!r} of the {side}.{others}")
    return Grouping(distinct.tolist(), numbers)


def break_down(outcome: Outcome, side: Side, groups: Grouping) -> Breakdown:
    order = np.argsort(groups.numbers, kind="stable")
    counts = np.bincount(groups.numbers[groups.numbers >= 0], minlength=len(groups.labels))
    members = np.split(order[len(order) - counts.sum() :], counts.cumsum()[:-1])
    per_query = outcome.directions[side].per_query
    figures = {
        name: np.array(
            [_with_interval(per_query[metric][own], metric.definition.median) for own in members]
        )
        for name, metric in outcome.settings.metrics.items()
    }
    return Breakdown(groups.labels, counts, figures)


def _places(ids: Ids, query_ids: np.ndarray | None, fits: bool) -> np.ndarray | None:
    """Where each query's label is, or −1. None if they go by position."""
    if ids.names is None or query_ids is None:
        return None
    query_ids = as_ids("groups", query_ids)
    if np.array_equal(ids.names, query_ids):
        return None
    places = places_of(query_ids, ids.names)
    if ids.origin == "frame" and fits and places.max() < 0:
        warn(
            f"The index of groups ({some(ids.names)}) holds none of the queries' ids "
            f"({some(query_ids)}), "
            "so they were matched by position. If that is right, pass .to_numpy()."
        )
        return None
    refuse_repeats(ids.names, "query", "groups")
    return places


def _with_interval(values: np.ndarray, median: bool) -> tuple[float, ...]:
    values = values[~np.isnan(values)]
    if values.size < 2:
        return (*(values.tolist() or [math.nan]), math.nan, math.nan)
    (samples,) = significance.bootstrap(values[None], median, seed=0)
    return (
        float(significance.figure_of(values, median)),
        *significance.interval_of(samples, values.size),
    )
