"""The count ranker and the fused reductions, for torch CUDA tensors and cupy arrays.

Memory comes from the arrays' own library, so that no second pool grows. Nothing here waits.
"""

from __future__ import annotations

import sys
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from ..backends import Array
from ..backends.arrays import MAX_SIDE, type_name
from ..backends.base import INFINITY_BITS
from ..errors import InputError, argument, option
from ..kernels.cuda import RANKERS, SPILLED_BYTES, plan_tiles
from .contract import Probes, Ranks, Rows
from .cuda_reductions import CudaReducer

BYTES_PER_PROBE = 16 + SPILLED_BYTES  # the four results, and the workspace of a very long list
MAX_PROBES = 2**29  # of one query, so that an int can index their bins


class CudaKernels(CudaReducer):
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


def _element_strides(scores: Array) -> tuple[int, ...]:
    if hasattr(scores, "stride"):
        return tuple(scores.stride())
    return tuple(stride // scores.dtype.itemsize for stride in scores.strides)


def _bits_to_flip(number_type: str, key_bytes: int, lower_is_better: bool) -> int:
    """As a signed integer, which the kernel cuts to the width of a key."""
    sign = -(1 << 8 * key_bytes - 1) if number_type.startswith("int") else 0
    return sign if lower_is_better else ~sign
