"""The count ranker and the fused reductions, for torch CUDA tensors and cupy arrays.

Memory comes from the arrays' own library, so that no second pool grows. Nothing here waits.
"""

from __future__ import annotations

import math
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np

from ..backends import Array, Backend
from ..backends.arrays import MAX_SIDE, type_name
from ..backends.base import INFINITY_BITS
from ..errors import InputError, argument, option
from ..kernels.cuda import RANKERS, Program, divide_up, plan_tiles, workspace_bytes
from . import sort
from .contract import Probes, Ranks, Rows
from .reductions import RankedEntries, Reducer, Terms, Ties

BYTES_PER_PROBE = 16 + workspace_bytes(8)  # the four results, and a very long list's workspace
MAX_PROBES = 2**29  # of one query, so that an int can index their bins

# Selecting before the sort pays where a query has this many times the probes of its depth.
_SELECT_FROM = 4
_REDUCING_THREADS = 64  # fixed, so that a sum's rounding depends on its own entries alone


class CudaKernels(Reducer):
    """The compiled kernels on one device, as a ranker and a reducer."""

    def __init__(self, backend: Backend, program: Program) -> None:
        self._backend = backend
        self.program = program

    @contextmanager
    def active(self) -> Iterator[None]:
        """Launches go to the stream that the arrays' library allocates on."""
        backend, stream = self._backend, None
        if backend.name == "torch":
            stream = sys.modules["torch"].cuda.current_stream(backend.device).cuda_stream
        with backend.active(), self.program.current(stream):
            yield

    def rank_or_sort(self, memory: int, rows: Rows, probes: Probes, lower_is_better: bool) -> Ranks:
        """Rank by counting, unless sorting is ahead and takes at most `memory` bytes.

        A query whose probes overflow shared memory is left to one block of threads. A few such
        queries leave most of the card idle, where the library's sort would use all of it.
        """
        limits = self.program.limits
        workspace = probes.longest * workspace_bytes(rows.values.dtype.itemsize)
        if workspace > limits.shared_bytes and len(probes) < limits.multiprocessors:
            cells = math.prod(rows.values.shape)
            fits = cells * sort.BYTES_PER_CELL + probes.size * sort.BYTES_PER_PROBE <= memory
            if fits or probes.longest > MAX_PROBES:
                return sort.rank_by_sorting(self._backend, rows, probes, lower_is_better)
        return self.rank(rows, probes, lower_is_better)

    def rank(self, rows: Rows, probes: Probes, lower_is_better: bool) -> Ranks:
        """Rank the probes, in one launch."""
        _check_size(probes)
        backend, queries, total = self._backend, len(probes), probes.size
        scores = backend.asarray(rows.values)
        number_type, score_bytes = type_name(scores), scores.dtype.itemsize
        if rows.bounds is None:
            query_stride, item_stride = _element_strides(scores)
            length, row_bounds = scores.shape[1], None
            across_queries = queries > 1 and abs(query_stride) < abs(item_stride)
        else:
            query_stride, item_stride = 0, _element_strides(scores)[0]
            length = max(1, int(np.diff(rows.bounds).max()))
            row_bounds = backend.asarray(rows.bounds)
            across_queries = False
        most_probes = partial(_most_probes, probes)
        tiling = plan_tiles(
            self.program.limits, queries, length, most_probes, score_bytes, across_queries
        )

        size = 4 * total + queries
        is_split = tiling.span < length
        results = backend.full(size, 0, "int32") if is_split else self._empty(size, "int32")
        spill = None
        if tiling.spills:
            spill = self._empty(divide_up(total * workspace_bytes(score_bytes), 8), "int64")
        selects = probes.depths is not None and probes.deepest * _SELECT_FROM <= probes.longest
        self.program.launch(
            RANKERS[score_bytes, tiling.spills],
            tiling.blocks,
            tiling.threads,
            tiling.shared_bytes,
            scores,
            query_stride,
            item_stride,
            row_bounds,
            INFINITY_BITS.get(number_type, 0),
            _bits_to_flip(number_type, score_bytes, lower_is_better),
            queries,
            length,
            probes.offsets,
            probes.starts,
            probes.items,
            probes.depths if selects else None,
            probes.marks if selects else None,
            tiling.width,
            tiling.span,
            across_queries,
            tiling.capacity,
            spill,
            results,
        )
        return Ranks(
            offsets=probes.offsets,
            order=results[:total],
            rank=results[total : 2 * total],
            tie_start=results[2 * total : 3 * total],
            tie_size=results[3 * total : 4 * total],
            nan_tails=results[4 * total :] if number_type in INFINITY_BITS else None,
        )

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
        """Launch a block for each query, and return its `outputs` float64 arrays end to end."""
        results = self._empty(outputs * queries, "float64")
        threads = min(_REDUCING_THREADS, self.program.limits.threads)
        self.program.launch(kernel, queries, threads, 16 * threads, *arguments, results)
        return results

    def _arrays(self, entries: RankedEntries) -> tuple[Any, ...]:
        """Return the arguments with which `sum_entries` and `end_ranks` begin."""
        ranks, order = self._narrow(entries.ranks), self._narrow(entries.order)
        ties = (None, None) if entries.ties is None else map(self._narrow, entries.ties)
        return entries.offsets, ranks, order, entries.listed_grades, float(entries.threshold), *ties

    def _per_query(self, values: Array | None) -> tuple[Array, bool]:
        """Return the values, and the step from one query's to the next: 0 if all share one."""
        values = self._backend.constant(math.inf) if values is None else values
        return values, values.shape[0] > 1

    def _narrow(self, values: Array) -> Array:
        return values if values.dtype.itemsize == 4 else self._backend.cast(values, "int32")

    def _empty(self, size: int, dtype: str) -> Array:
        xp = self._backend.xp
        return xp.empty((size,), dtype=getattr(xp, dtype), device=self._backend.device)


def _check_size(probes: Probes) -> None:
    if probes.longest > MAX_PROBES or probes.items.shape[0] > MAX_SIDE:
        raise InputError(
            f"A block has {probes.size:,} relevant and ignored items, but ",
            option("kernel", "count"),
            f" takes {MAX_PROBES:,} a query on a GPU, and four times that a block. Pass a smaller ",
            argument("memory"),
            ", or ",
            option("kernel", "sort"),
            ".",
        )


def _most_probes(probes: Probes, width: int) -> int:
    """Return the most probes in any tile of `width` queries."""
    if width == 1:
        return probes.longest
    starts = probes.bounds[::width]
    in_last_tile = probes.bounds[-1] - starts[-1]
    return int((starts[1:] - starts[:-1]).max(initial=in_last_tile))


def _element_strides(scores: Array) -> tuple[int, ...]:
    if hasattr(scores, "stride"):
        return tuple(scores.stride())
    return tuple(stride // scores.dtype.itemsize for stride in scores.strides)


def _bits_to_flip(number_type: str, score_bytes: int, lower_is_better: bool) -> int:
    """Return the bits to invert so that the best score has the least key.

    The number is signed, and the kernel cuts it to the width of a score.
    """
    is_signed = not number_type.startswith(("uint", "bool"))
    sign = -(1 << 8 * score_bytes - 1) if is_signed else 0
    return sign if lower_is_better else ~sign
