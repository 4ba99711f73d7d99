"""A run placed against a relevance: its queries as rows, its ids as columns, its ties by id."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from ..backends import HOST, Array
from ..backends.csr import Segments, bounds_of, cut
from ..errors import (
    InputError,
)
from ..ranking.blocks import UNJUDGED, ListBlock
from ..ranking.sort import rank_keys
from . import long_tables
from .by_id import id_order
from .ids import Places
from .run import Run
from .scores import BlockReader, ReadPlan, Row, Scores

_ORDERED_AT_ONCE = 200_000


class RunScores(Scores):
    """A run in the order of a relevance, read as blocks of lists."""

    is_run = True

    def __init__(
        self,
        run: Run,
        shape: tuple[int, int],
        rows: np.ndarray | None = None,
        column_ids: np.ndarray | None = None,
    ) -> None:
        """`rows` gives the run's query for each of the relevance's, or −1. None goes by position.

        With `column_ids`, the items go by id, and so do their ties.
        """
        self._run, self.shape, self.rescoring = run, shape, run.rescoring
        self._bounds, self._starts = run.bounds, None
        if rows is not None and not np.array_equal(rows, np.arange(len(run.bounds) - 1)):
            self._bounds = bounds_of(np.append(np.diff(run.bounds), 0)[rows])
            self._starts = run.bounds[rows]
        if len(self._bounds) - 1 != shape[0]:
            raise InputError(
                f"The run has {len(self._bounds) - 1:,} queries, but relevance has shape {shape}. "
                "It must be (queries, all items)."
            )
        self._columns_of = None
        if column_ids is not None and run.has_item_ids:
            self._columns_of = _column_finder(run, column_ids)
        elif run.entry_items is not None and run.entry_items.max(initial=-1) >= shape[1]:
            entry = int(np.argmax(run.entry_items >= shape[1]))
            raise InputError(
                f"The run lists item {run.entry_items[entry]} in row {run.entry_queries[entry]}, "
                f"but relevance has shape {shape}. It must be (queries, all items), not only the "
                "retrieved ones."
            )

    def sample(self) -> Array:
        return self._run.entry_scores

    def longest(self, axis: int) -> int:
        return max(1, int(np.diff(self._bounds).max()))

    def reader(self, axis: int, read_plan: ReadPlan) -> BlockReader:
        scores = self._run.scores_when(read_plan.lower_is_better)
        return BlockReader(
            lambda start, stop: self._lists(scores, start, stop)[0], cell_bounds=self._bounds
        )

    def row_reader(self, axis: int, read_plan: ReadPlan) -> Callable[[int], Row]:
        scores = self._run.scores_when(read_plan.lower_is_better)

        def read(query: int) -> Row:
            block, names = self._lists(scores, query, query + 1, with_names=True)
            items = np.arange(block.scores.size) if block.items is None else block.items
            return Row(block.scores, items, names)

        return read

    def lists_a_judged_item(self) -> bool:
        """Return whether any of the relevance's queries retrieves an item that has a column."""
        if self._columns_of is None:
            return True
        spans = cut(self._bounds, _ORDERED_AT_ONCE // 10)
        return any((self._columns_of(self._entries(*span)) != UNJUDGED).any() for span in spans)

    def first_unknown_item(self) -> str | None:
        """Return the id of a listed item that the relevance has no column for."""
        if self._columns_of is None:
            return None
        for start in range(0, self._run.entry_scores.size, _ORDERED_AT_ONCE):
            columns = self._columns_of(slice(start, start + _ORDERED_AT_ONCE))
            for entry in np.flatnonzero(columns == UNJUDGED):
                name = str(self._run.documents(start + entry))
                if not name.rpartition("~")[2].isdecimal() or "~" not in name:  # no kept repeat
                    return name
        return None

    def _entries(self, start: int, stop: int) -> slice | np.ndarray:
        """Return the run's entries for a range of the relevance's queries."""
        if self._starts is None:
            return slice(self._bounds[start], self._bounds[stop])
        bounds = self._bounds[start : stop + 1] - self._bounds[start]
        return Segments(HOST, bounds).counting_from(self._starts[start:stop])

    def _lists(
        self, all_scores: np.ndarray, start: int, stop: int, with_names: bool = False
    ) -> tuple[ListBlock, np.ndarray | None]:
        """Return a range of queries and, if asked for and the run has any, each entry's id."""
        run, bounds = self._run, self._bounds[start : stop + 1] - self._bounds[start]
        entries = self._entries(start, stop)
        scores, names = all_scores[entries], run.documents(entries) if with_names else None
        if self._columns_of is None:
            items = None if run.entry_items is None else run.entry_items[entries]
            return ListBlock(bounds, scores, items), names
        items = self._columns_of(entries)
        # No other tie can move a value, and comparing text is slow.
        ties = _ties_around(bounds, scores, (items != UNJUDGED) | with_names)
        if ties:
            tied = np.concatenate(ties)
            in_run = tied + entries.start if isinstance(entries, slice) else entries[tied]
            id_places = np.argsort(id_order(run.documents(in_run)))
            groups = np.arange(len(ties)).repeat([len(tie) for tie in ties])
            # Only equal scores change places, so the scores stay as they are.
            by_id = tied[np.lexsort((id_places, groups))]
            items[tied] = items[by_id]
            if names is not None:
                names = names.copy()
                names[tied] = names[by_id]
        return ListBlock(bounds, scores, items), names


def _column_finder(run: Run, column_ids: np.ndarray) -> Callable[[Any], np.ndarray]:
    """Return a function from some entries to a new array of their columns, or UNJUDGED."""
    if run.entry_ids is None or isinstance(run.entry_ids, np.ndarray):
        # Block by block, so that one query costs only its own.
        places = Places(column_ids)
        return lambda entries: places.of(run.documents(entries))
    import pyarrow.compute as pc

    ids, judged = run.entry_ids, long_tables.arrow_texts(column_ids.tolist())
    columns = np.full(len(ids), UNJUDGED, np.int32)
    # Now and in few parts, since pyarrow hashes the judged ids again for each call.
    step = max(5 * _ORDERED_AT_ONCE, 8 * len(judged))

    def look_up(start: int) -> None:
        places = pc.index_in(ids[start : start + step], value_set=judged)
        matched = long_tables.from_arrow(pc.indices_nonzero(places.is_valid()), np.int64)
        columns[start + matched] = long_tables.from_arrow(places, np.int32)[matched]

    long_tables.map_in_threads(look_up, range(0, len(ids), step))
    return lambda entries: columns[entries].astype(np.int64)


def _ties_around(bounds: np.ndarray, scores: np.ndarray, is_wanted: np.ndarray) -> list[np.ndarray]:
    """Return the ascending entries of each group of equal scores that holds a wanted entry."""
    ties = []
    for start, stop in cut(bounds, _ORDERED_AT_ONCE):
        low, high = bounds[start], bounds[stop]
        if low == high:
            continue
        inner = bounds[start : stop + 1] - low
        values, wanted, ranked = scores[low:high], is_wanted[low:high], None
        rises = np.flatnonzero(values[1:] > values[:-1]) + 1
        if rises.size >= inner.size or not np.isin(rises, inner).all():  # most runs come sorted
            ranked = HOST.order_segments(rank_keys(HOST, values, False)[0], inner)
            values, wanted = values[ranked], wanted[ranked]
        continues = np.append(False, values[1:] == values[:-1])
        continues[inner[inner < values.size]] = False
        firsts, ends = HOST.runs_around(continues, np.flatnonzero(wanted))
        is_tie = ends - firsts > 1
        for first, end in dict(zip(firsts[is_tie], ends[is_tie], strict=True)).items():
            ties.append(low + (np.arange(first, end) if ranked is None else ranked[first:end]))
    return ties
