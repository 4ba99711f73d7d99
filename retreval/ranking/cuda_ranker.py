"""The count ranker and the fused reductions, for torch CUDA tensors and cupy arrays.

Memory comes from the arrays' own library, so that no second pool grows. Nothing here waits.
"""

from __future__ import annotations

import math
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from ..backends import Array, Backend
from ..backends.arrays import MAX_SIDE, type_name
from ..backends.base import INFINITY_BITS
from ..errors import InputError, argument, option
from ..kernels.cuda_program import RANKERS, Program
from ..kernels.cuda_tiling import SPILLED_BYTES, plan_tiles
from .contract import Probes, Ranks, Rows
from .reductions import RankedEntries, Reducer, Terms, Ties

BYTES_PER_PROBE = 16 + SPILLED_BYTES  # the four results, and the workspace of a very long list
MAX_PROBES = 2**29  # of one query, so that an int can index their bins

_REDUCING_THREADS = 64  # fixed, so that a sum's rounding depends on its own entries alone


class CudaKernels(Reducer):
    def __init__(self, backend: Backend, program: Program) -> None:
        self._backend, self.program = backend, program

    @contextmanager
    def active(self) -> Iterator[None]:
        """Launches go to the stream that the arrays' library allocates on."""
        backend, stream = self._backend, None
        if backend.name == "torch":
            stream = sys.modules["torch"].cuda.current_stream(backend.device).cuda_stream
        with backend.active(), self.program.current(stream):
            yield

    def rank(self, rows: Rows, probes: Probes, lower_is_better: bool) -> Ranks:
        backend, queries, total = self._backend, len(probes), probes.size
        if probes.longest > MAX_PROBES or probes.items.shape[0] > MAX_SIDE:
            raise InputError(
                f"A block has {total:,} relevant and ignored items, but ",
                option("kernel", "count"),
                f" takes {MAX_PROBES:,} a query on a GPU, and four times that a block. "
                "Pass a smaller ",
                argument("memory"),
                ", or ",
                option("kernel", "sort"),
                ".",
            )
        scores = backend.asarray(rows.values)
        number_type, key_bytes = type_name(scores), scores.dtype.itemsize
        *query_stride, item_stride = _element_strides(scores)
        if rows.bounds is None:
            length, row_bounds = scores.shape[1], None
        else:
            length, row_bounds = (
                max(1, int(np.diff(rows.bounds).max())),
                backend.asarray(rows.bounds),
            )
        step = query_stride[0] if query_stride else 0
        across_queries = rows.bounds is None and queries > 1 and abs(step) < abs(item_stride)
        tiling = plan_tiles(
            self.program.limits, queries, length, probes.longest, key_bytes, across_queries
        )

        size = 4 * total + queries
        results = (
            backend.full(size, 0, "int32") if tiling.span < length else self._empty(size, "int32")
        )
        spills = tiling.capacity < tiling.width * probes.longest
        self.program.launch(
            *(RANKERS[key_bytes], tiling.blocks, tiling.threads, tiling.shared_bytes),
            *(scores, step, item_stride, row_bounds, INFINITY_BITS.get(number_type, 0)),
            *(_bits_to_flip(number_type, key_bytes, lower_is_better), queries, length),
            *(probes.offsets, probes.starts, probes.items, probes.depths, probes.marks),
            *(tiling.width, tiling.span, across_queries, tiling.capacity),
            self._empty(total * SPILLED_BYTES // 8, "int64") if spills else None,
            results,
        )
        order, rank, tie_start, tie_size = (
            results[at * total : (at + 1) * total] for at in range(4)
        )
        nan_tails = results[4 * total :] if number_type in INFINITY_BITS else None
        return Ranks(probes.offsets, order, rank, tie_start, tie_size, nan_tails)

    def sum(self, entries: RankedEntries, terms: Terms) -> Array:
        arguments = (
            terms.weights,
            *self._per_query(terms.last),
            int(terms.factor),
            float(terms.only),
        )
        return self._reduce("sum_entries", entries.queries, 1, *self._arrays(entries), *arguments)

    def end_rank(self, entries: RankedEntries, is_last: bool, least: Array) -> Array:
        return self._reduce(
            "end_ranks",
            entries.queries,
            1,
            *self._arrays(entries),
            is_last,
            *self._per_query(least),
        )

    def count_tied(self, entries: RankedEntries, ties: Ties, last: Array | None) -> Array:
        arguments = (
            entries.offsets,
            *map(self._narrow, ties),
            *self._per_query(last),
            entries.queries,
        )
        return self._reduce("count_tied", entries.queries, 2, *arguments)

    def _reduce(self, kernel: str, queries: int, outputs: int, *arguments: Any) -> Array:
        found = self._empty(outputs * queries, "float64")
        threads = min(_REDUCING_THREADS, self.program.limits.threads)
        self.program.launch(kernel, queries, threads, 16 * threads, *arguments, found)
        return found

    def _arrays(self, entries: RankedEntries) -> tuple[Any, ...]:
        ranks, order = self._narrow(entries.ranks), self._narrow(entries.order)
        return entries.offsets, ranks, order, entries.listed_grades, float(entries.threshold)

    def _per_query(self, values: Array | None) -> tuple[Array, bool]:
        """With the step from one query's value to the next, which is 0 if all share one."""
        values = self._backend.constant(math.inf) if values is None else values
        return values, values.shape[0] > 1

    def _narrow(self, values: Array) -> Array:
        return values if values.dtype.itemsize == 4 else self._backend.cast(values, "int32")

    def _empty(self, size: int, dtype: str) -> Array:
        xp = self._backend.xp
        return xp.empty((size,), dtype=getattr(xp, dtype), device=self._backend.device)


def _element_strides(scores: Array) -> tuple[int, ...]:
    if hasattr(scores, "stride"):
        return tuple(scores.stride())
    return tuple(stride // scores.dtype.itemsize for stride in scores.strides)


def _bits_to_flip(number_type: str, key_bytes: int, lower_is_better: bool) -> int:
    """As a signed integer, which the kernel cuts to the width of a key."""
    sign = -(1 << 8 * key_bytes - 1) if number_type.startswith("int") else 0
    return sign if lower_is_better else ~sign
