"""The reductions of a ranking on the CPU, each in one compiled pass."""

from __future__ import annotations

import numpy as np

from ..backends import Array
from ..kernels import reductions
from .reductions import RankedEntries, Reducer, Terms, Ties

_NO_LIMIT = np.full(1, np.inf)
_NO_FLOATS = np.empty(0)
_NO_TIES = Ties(np.empty(0, np.int32), np.empty(0, np.int32))


class CompiledReducer(Reducer):
    """Calls the kernels of `kernels/reductions.py`."""

    def sum(self, entries: RankedEntries, terms: Terms) -> Array:
        if terms.weights is None:
            return super().sum(entries, terms)
        ties = entries.ties or _NO_TIES
        sums = np.empty(entries.queries)
        reductions.sum_entries(
            entries.offsets,
            _narrow(entries.ranks),
            *_grades(entries),
            _narrow(ties.start),
            _narrow(ties.size),
            terms.weights,
            _NO_FLOATS if entries.ties is None else terms.totals_by_rank(entries.backend),
            _NO_LIMIT if terms.last is None else terms.last,
            int(terms.factor),
            float(terms.only),
            sums,
        )
        return sums

    def end_rank(self, entries: RankedEntries, is_last: bool, least: Array) -> Array:
        ends, ranks = np.empty(entries.queries), _narrow(entries.ranks)
        reductions.end_ranks(entries.offsets, ranks, *_grades(entries), is_last, least, ends)
        return ends

    def end_group(self, entries: RankedEntries, is_last: bool) -> tuple[Array, Array, Array]:
        assert entries.ties is not None
        groups, ties = np.empty((3, entries.queries)), map(_narrow, entries.ties)
        reductions.end_groups(entries.offsets, *_grades(entries), *ties, is_last, groups)
        return groups[0], groups[1], groups[2]

    def count_tied(self, entries: RankedEntries, ties: Ties, last: Array | None) -> Array:
        counts, last = np.empty(2), _NO_LIMIT if last is None else last
        reductions.count_tied(entries.offsets, *map(_narrow, ties), last, counts)
        return counts


def _grades(entries: RankedEntries) -> tuple[np.ndarray, np.ndarray, float]:
    """The kernels' `order`, `grades` and `lowest`."""
    grades = _NO_FLOATS if entries.listed_grades is None else entries.listed_grades
    return _narrow(entries.order), grades, float(entries.threshold)


def _narrow(values: np.ndarray) -> np.ndarray:
    return values.astype(np.int32, copy=False)
