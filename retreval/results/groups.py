"""Groups of queries: which query is in which, and each group's values with their intervals."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping
from typing import NamedTuple

import numpy as np

from ..choices import SIDES, Side
from ..errors import Hint, InputError, Part, first_true, some
from ..inputs.ids import Ids, Queries, as_ids, places_of, refuse_repeats, split_ids
from ..inputs.label_values import as_labels
from . import significance

_GROUPS_AT_ONCE = 512  # whose bootstrap samples take 8 MB
_ONE_LABEL = "one label a query: a list, or a dict or Series by id"
_FOR_BOTH_DIRECTIONS = Hint(
    ' For both directions, label them by id, or pass {"rows": …, "columns": …}.',
    " Label both kinds of query by id, or choose --direction rows or --direction columns.",
)


class Grouping(NamedTuple):
    """The group of each query of one direction."""

    labels: list[object]  # one for each group; sorted, if they can be
    numbers: np.ndarray  # (queries,): the group's place in `labels`, or −1 for a query with none

    def sizes(self) -> np.ndarray:
        """Count each group's queries; shape (groups,)."""
        return np.bincount(self.numbers[self.numbers >= 0], minlength=len(self.labels))

    def only(self, is_kept: np.ndarray) -> Grouping:
        """Return the same groups, with only those queries in them."""
        return Grouping(self.labels, np.where(is_kept, self.numbers, -1))

    def batches(self, most: int = _GROUPS_AT_ONCE) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Yield groups of one size: their numbers (groups,), and their queries (groups, size).

        Such groups share their resamples, so that many small ones cost no more than a few large.
        """
        sizes = self.sizes()
        order = np.argsort(self.numbers, kind="stable")
        starts = len(order) - sizes.sum() + sizes.cumsum() - sizes  # those with no group sort first
        for size in np.unique(sizes[sizes > 0]):
            alike = np.flatnonzero(sizes == size)
            for start in range(0, len(alike), most):
                batch = alike[start : start + most]
                yield batch, order[starts[batch, None] + np.arange(size)]


def assign_groups(
    groups: object,
    queries: Queries,
    side: Side,
    has_value: np.ndarray,
    *,
    name: Part = "groups",
    is_one_of_two: bool = False,
) -> Grouping:
    """Read the argument `groups` for one direction's queries.

    Each query that `has_value` needs a label. Messages call the argument `name`.
    """
    import pandas as pd

    groups = _for_side(groups, side, name)
    labels, ids = _read_labels(groups, name)
    try:
        codes, distinct = pd.factorize(labels, sort=True)
    except TypeError:
        raise _several_labels(name) from None
    count = len(has_value)
    query_ids = queries.ids(side)
    if query_ids is None and isinstance(groups, Mapping):
        query_ids = np.arange(count)  # so a dict's keys are positions
    query_ids = None if query_ids is None else as_ids("groups", query_ids)

    query_of_row = queries.query_of_row if side == "rows" else None
    if query_of_row is not None and ids.origin == "numbering" and len(labels) != len(query_of_row):
        ids = Ids(as_ids("groups", range(len(labels))))  # the queries' numbers
    # A column of the table has the table's index, which is no list of the queries.
    is_table_column = (
        query_of_row is not None
        and ids.origin == "frame"
        and len(labels) == len(query_of_row) > count
    )
    places = None if is_table_column else _places_by_id(ids, query_ids, count, name)
    if places is not None:
        numbers = np.where(places >= 0, codes[places], -1)
    elif query_of_row is not None:
        numbers = _from_table_rows(codes, query_of_row, query_ids, count, name)
    elif len(labels) == count:
        numbers = codes
    else:
        raise InputError(
            name,
            f" has {len(labels):,} labels, but there are {count:,} {side}.",
            _FOR_BOTH_DIRECTIONS if is_one_of_two else "",
        )

    if (at := first_true((numbers < 0) & has_value)) is not None:
        query = at if query_ids is None else str(query_ids[at])
        others = "" if ids.names is None else f" It has the ids {some(ids.names)}."
        raise InputError(name, f" has no label for query {query!r} of the {side}.{others}")
    used = np.unique(numbers[numbers >= 0])
    return Grouping(distinct[used].tolist(), np.where(numbers < 0, -1, used.searchsorted(numbers)))


def _for_side(groups: object, side: Side, name: Part) -> object:
    """Return one direction's labels from `{"rows": …, "columns": …}`, or else all of `groups`."""
    if not isinstance(groups, Mapping) or not groups or not set(groups) <= set(SIDES):
        return groups
    if not all(_is_several(labels) for labels in groups.values()):
        return groups  # the queries' ids are "rows" and "columns"
    if side not in groups:
        raise InputError(name, f" has no labels for the {side}.")
    return groups[side]


def _is_several(value: object) -> bool:
    if isinstance(value, str | bytes) or getattr(value, "ndim", None) == 0:
        return False
    return isinstance(value, Collection) or hasattr(value, "__array__")


def _read_labels(groups: object, name: Part) -> tuple[np.ndarray, Ids]:
    """Return the labels as a flat array, and the ids that they came with."""
    if isinstance(groups, str):
        raise InputError(
            name,
            f" is the text {groups[:40]!r}, but must be {_ONE_LABEL}. For a column of a table, "
            "pass the column itself, such as relevance.annotations[name].",
        )
    if not _is_several(groups) or isinstance(groups, set | frozenset):
        raise InputError(name, f" is a {type(groups).__name__}, but must be {_ONE_LABEL}.")
    if isinstance(groups, Mapping):
        values, ids = list(groups.values()), Ids(as_ids("groups", list(groups)))
    else:
        values, (ids, _) = split_ids("groups", groups)
    if isinstance(values, list | tuple) and {list, tuple, set, dict} & set(map(type, values)):
        raise _several_labels(name)
    labels = as_labels("groups", values)
    if labels.ndim != 1:
        raise InputError(name, f" has shape {labels.shape}, but must hold one label a query.")
    return labels, ids


def _several_labels(name: Part) -> InputError:
    return InputError(
        name,
        " holds several labels for a query, but each query is in one group. Keep one label of "
        "each, or join them into one text.",
    )


def _places_by_id(
    ids: Ids, query_ids: np.ndarray | None, count: int, name: Part
) -> np.ndarray | None:
    """Return where each query's label is, or −1; None if the labels go by position."""
    if ids.names is None:
        return None
    if query_ids is None:
        # A sorted or shuffled Series still has the queries' positions as its index.
        positions = as_ids("groups", range(count))
        places = places_of(positions, ids.names)
        return places if len(ids.names) == count and places.min() >= 0 else None
    if np.array_equal(ids.names, query_ids):
        return np.arange(count)
    places = places_of(query_ids, ids.names)
    if places.max() >= 0:
        refuse_repeats(ids.names, "query", "groups")
    elif ids.origin == "frame":
        raise InputError(
            "The index of ",
            name,
            f" ({some(ids.names, 3)}) holds none of the queries' ids ({some(query_ids, 3)}). Index "
            "it by those or, if its order is right, pass .to_numpy().",
        )
    return places


def _from_table_rows(
    codes: np.ndarray,
    query_of_row: np.ndarray,
    query_ids: np.ndarray | None,
    count: int,
    name: Part,
) -> np.ndarray:
    """Return each query's group, from a label for each row of the table that `indexes` divided."""
    if len(codes) != len(query_of_row):
        raise InputError(
            name,
            f" has {len(codes):,} labels with no ids, but the queries came from indexes, so their "
            f"order is not known. Give one label for each of the {len(query_of_row):,} rows, or "
            "label the queries by id.",
        )
    numbers = np.full(count, -1)
    numbers[query_of_row] = codes
    if (row := first_true(numbers[query_of_row] != codes)) is not None:
        at = int(query_of_row[row])
        query = at if query_ids is None else str(query_ids[at])
        raise InputError(
            name, f" gives the rows of query {query!r} different labels. Give them all one."
        )
    return numbers


def values_by_group(values: np.ndarray, grouping: Grouping, median: bool) -> np.ndarray:
    """Return each group's value and the ends of its 95% interval; shape (groups, 3).

    `values` is (queries,), with NaN where a query was left out.
    """
    table = np.full((len(grouping.labels), 3), np.nan)
    for batch, members in grouping.only(~np.isnan(values)).batches():
        block = np.sort(values[members]) if median else values[members]
        table[batch, 0] = significance.average(block, median)
        if block.shape[1] > 1:
            samples = significance.bootstrap(block, median, seed=0)
            table[batch, 1:] = significance.intervals(samples, block.shape[1])
    return table


def differences_by_group(
    new: np.ndarray,
    old: np.ndarray,
    grouping: Grouping,
    median: bool,
    seed: int,
    clusters: np.ndarray | None = None,
) -> np.ndarray:
    """Return each group's `new - old` and the ends of its paired 95% interval; shape (groups, 3).

    `clusters` numbers the queries that are resampled together, where a group holds several such.
    """
    table = np.full((len(grouping.labels), 3), np.nan)
    for batch, members in grouping.batches(_GROUPS_AT_ONCE if clusters is None else 1):
        table[batch, 0] = significance.average_difference(new[members], old[members], median)
        units, together = members.shape[1], None
        if units == 1:
            continue
        if clusters is not None:
            distinct, numbers = np.unique(clusters[members[0]], return_inverse=True)
            if len(distinct) > 1:
                units, together = len(distinct), numbers
        if median:
            both = np.vstack([new[members], old[members]])
            of_new, of_old = np.split(significance.bootstrap(both, median, seed, together), 2)
            samples = of_new - of_old
        else:
            changes = significance.differences_of(new[members], old[members])
            samples = significance.bootstrap(changes, median, seed, together)
        table[batch, 1:] = significance.intervals(samples, units)
    return table
