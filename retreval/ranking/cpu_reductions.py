"""The reductions of a ranking on the CPU, each in one compiled pass."""

from __future__ import annotations

from typing import Any

import numpy as np

from ..backends import Array
from ..kernels import reductions
from .cpu import (
    _NO_GRADES,
)
from .reductions import RankedEntries, Reducer, Terms, Ties

_NO_LIMIT = np.full(1, np.inf)


class CompiledReducer(Reducer):
    def sum(self, entries: RankedEntries, terms: Terms) -> Array:
        sums = np.empty(entries.queries)
        last = _NO_LIMIT if terms.last is None else terms.last
        arguments = (terms.weights, last, int(terms.factor), float(terms.only))
        reductions.sum_entries(*_arrays(entries), *arguments, sums)
        return sums

    def end_rank(self, entries: RankedEntries, is_last: bool, least: Array) -> Array:
        found = np.empty(entries.queries)
        reductions.end_ranks(*_arrays(entries), is_last, least, found)
        return found

    def count_tied(self, entries: RankedEntries, ties: Ties, last: Array | None) -> Array:
        counts, last = np.empty(2), _NO_LIMIT if last is None else last
        reductions.count_tied(entries.offsets, *map(_narrow, ties), last, counts)
        return counts


def _arrays(entries: RankedEntries) -> tuple[Any, ...]:
    grades = _NO_GRADES if entries.listed_grades is None else entries.listed_grades
    ranks, order = _narrow(entries.ranks), _narrow(entries.order)
    return entries.offsets, ranks, order, grades, float(entries.threshold)


def _narrow(values: np.ndarray) -> np.ndarray:
    return values.astype(np.int32, copy=False)
