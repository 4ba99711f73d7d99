"""The reductions of a ranking on a GPU, each in one launch."""

from __future__ import annotations

import math
from typing import Any

from ..backends import Array, Backend
from ..kernels.cuda import Program
from .reductions import RankedEntries, Reducer, Terms, Ties

_REDUCING_THREADS = 64  # fixed, so that a sum's rounding depends on its own entries alone


class CudaReducer(Reducer):
    """Launches the kernels of `reduce_ranks.cu`."""

    def __init__(self, backend: Backend, program: Program) -> None:
        self._backend, self.program = backend, program

    def sum(self, entries: RankedEntries, terms: Terms) -> Array:
        if terms.weights is None:
            return super().sum(entries, terms)
        totals = None if entries.ties is None else terms.totals_by_rank(self._backend)
        arguments = (
            *self._arrays(entries),
            terms.weights,
            totals,
            *self._per_query(terms.last),
            int(terms.factor),
            float(terms.only),
        )
        return self._reduce("sum_entries", entries.queries, 1, *arguments)

    def end_rank(self, entries: RankedEntries, is_last: bool, least: Array) -> Array:
        arguments = (*self._arrays(entries), is_last, *self._per_query(least), entries.queries)
        return self._reduce("end_ranks", entries.queries, 1, *arguments)

    def end_group(self, entries: RankedEntries, is_last: bool) -> tuple[Array, Array, Array]:
        queries = entries.queries
        groups = self._reduce(
            "end_ranks", queries, 3, *self._arrays(entries), is_last, None, 0, queries
        )
        return groups[:queries], groups[queries : 2 * queries], groups[2 * queries :]

    def count_tied(self, entries: RankedEntries, ties: Ties, last: Array | None) -> Array:
        arguments = (
            entries.offsets,
            *map(self._narrow, ties),
            *self._per_query(last),
            entries.queries,
        )
        return self._reduce("count_tied", entries.queries, 2, *arguments)

    def _reduce(self, kernel: str, queries: int, outputs: int, *arguments: Any) -> Array:
        results = self._empty(outputs * queries, "float64")
        threads = min(_REDUCING_THREADS, self.program.limits.threads)
        self.program.launch(kernel, queries, threads, 16 * threads, *arguments, results)
        return results

    def _arrays(self, entries: RankedEntries) -> tuple[Any, ...]:
        ranks, order = self._narrow(entries.ranks), self._narrow(entries.order)
        ties = (None, None) if entries.ties is None else map(self._narrow, entries.ties)
        return entries.offsets, ranks, order, entries.listed_grades, float(entries.threshold), *ties

    def _per_query(self, values: Array | None) -> tuple[Array, bool]:
        """With the step from one query's value to the next, which is 0 if all share one."""
        values = self._backend.constant(math.inf) if values is None else values
        return values, values.shape[0] > 1

    def _narrow(self, values: Array) -> Array:
        return values if values.dtype.itemsize == 4 else self._backend.cast(values, "int32")

    def _empty(self, size: int, dtype: str) -> Array:
        xp = self._backend.xp
        return xp.empty((size,), dtype=getattr(xp, dtype), device=self._backend.device)
