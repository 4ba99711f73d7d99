"""A run whose queries and items are numbered as a relevance's are."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from ..backends import HOST, Array
from ..backends.budget import cut
from ..backends.lists import Segments, bounds_of
from ..errors import InputError, first_true
from ..ids.matching import Places
from ..ranking.selection import rank_keys
from .blocks import UNJUDGED, ListBlock
from .run import Retrieved
from .source import BlockReader, Demand, Row, Scores

_ORDERED_AT_ONCE = 200_000


class RunScores(Scores):
    """Its items are looked up block by block, so that one query costs only its own."""

    is_run = True

    def __init__(
        self,
        run: Retrieved,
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
            self._bounds, self._starts = (
                bounds_of(np.append(np.diff(run.bounds), 0)[rows]),
                run.bounds[rows],
            )
        self._places = None if column_ids is None else Places(column_ids)
        if len(self._bounds) - 1 != shape[0]:
            raise InputError(
                f"The run has {len(self._bounds) - 1:,} queries, but relevance has shape {shape}. "
                "It must be (queries, all items)."
            )
        if (
            column_ids is None
            and run.indices is not None
            and (at := first_true(run.indices >= shape[1])) is not None
        ):
            raise InputError(
                f"The run lists item {run.indices[at]} in row "
                f"{run.bounds.searchsorted(at, 'right') - 1}, "
                f"but relevance has shape {shape}. It must be (queries, all items), not only the "
                "retrieved ones."
            )

    def sample(self) -> Array:
        return self._run.scores

    def longest(self, axis: int) -> int:
        return max(1, int(np.diff(self._bounds).max()))

    def reader(self, axis: int, demand: Demand) -> BlockReader:
        return BlockReader(
            lambda start, stop: self._lists(start, stop)[0], cell_bounds=self._bounds
        )

    def row_reader(self, axis: int, demand: Demand) -> Callable[[int], Row]:
        def read(query: int) -> Row:
            own, names = self._lists(query, query + 1, orders_every_tie=True)
            return Row(
                own.scores, np.arange(own.scores.size) if own.items is None else own.items, names
            )

        return read

    def lists_a_judged_item(self) -> bool:
        spans = cut(self._bounds, _ORDERED_AT_ONCE // 10)
        return any(np.any(np.asarray(self._lists(*span)[0].items) != UNJUDGED) for span in spans)

    def first_unknown_item(self) -> str | None:
        """The id of a listed item that the relevance has no column for."""
        if self._places is not None:
            for start in range(0, self._run.scores.size, _ORDERED_AT_ONCE):
                names = self._run.documents(slice(start, start + _ORDERED_AT_ONCE))
                if (at := first_true(self._places.of(names) == UNJUDGED)) is not None:
                    return str(names[at])
        return None

    def _lists(
        self, start: int, stop: int, orders_every_tie: bool = False
    ) -> tuple[ListBlock, np.ndarray | None]:
        """With each entry's id, if the run has any."""
        run, bounds = self._run, self._bounds[start : stop + 1] - self._bounds[start]
        entries: slice | np.ndarray = slice(self._bounds[start], self._bounds[stop])
        if self._starts is not None:
            entries = Segments(HOST, bounds).counting_from(self._starts[start:stop])
        scores, names = run.scores[entries], run.documents(entries)
        if self._places is None or names is None:
            return ListBlock(
                bounds, scores, None if run.indices is None else run.indices[entries]
            ), names
        items = self._places.of(names)
        # Only equal scores change places, so the scores stay as they are.
        order = _tied_in_id_order(bounds, scores, names, (items != UNJUDGED) | orders_every_tie)
        return ListBlock(bounds, scores, items[order]), names[order] if orders_every_tie else None


def _tied_in_id_order(
    bounds: np.ndarray, scores: np.ndarray, names: np.ndarray, is_judged: np.ndarray
) -> np.ndarray:
    """An order in which equal scores stand by ascending id, where a judged document has one.

    No other tie can move a figure, and comparing text is slow.
    """
    order = np.arange(scores.size)
    for start, stop in cut(bounds, _ORDERED_AT_ONCE):
        low, own = bounds[start], bounds[start : stop + 1] - bounds[start]
        if not own[-1]:
            continue
        keys = rank_keys(HOST, scores[low : bounds[stop]], False)[0]
        ranked = HOST.order_segments(keys, own)
        keys, ranked = keys[ranked], ranked + low
        continues = np.append(False, keys[1:] == keys[:-1])
        continues[own[own < keys.size]] = False
        first, end = HOST.runs_around(continues, np.flatnonzero(is_judged[ranked]))
        for begin, after in dict(
            zip(first[end - first > 1].tolist(), end[end - first > 1].tolist(), strict=True)
        ).items():
            tied = ranked[begin:after]  # ascending, since the sort is stable
            order[tied] = sorted(tied.tolist(), key=names.__getitem__)
    return order
