"""Sums of segments for cupy arrays: compiled apart, so kernel="sort" needs no count kernel."""

from __future__ import annotations

from functools import cache
from importlib.resources import files
from typing import Any

_THREADS = 128  # fixed, so that a segment's rounding does not depend on its neighbours


def segment_sum(cupy: Any, values: Any, offsets: Any) -> Any:
    """The sums of `values` between `offsets`, on the current device and stream."""
    sums = cupy.empty(offsets.size - 1, dtype="float64")
    if sums.size:
        values = cupy.ascontiguousarray(values, dtype="float64")
        offsets = cupy.ascontiguousarray(offsets, dtype="int64")
        _kernel(cupy)((sums.size,), (_THREADS,), (values, offsets, sums), shared_mem=8 * _THREADS)
    return sums


@cache
def _kernel(cupy: Any) -> Any:
    source = files(__package__).joinpath("segment_sum.cu").read_text(encoding="utf-8")
    return cupy.RawKernel(source, "segment_sum")
