"""cupy, on a CUDA device."""

from __future__ import annotations

import os
from contextlib import AbstractContextManager
from typing import Any

import array_api_compat.cupy
import cupy

from ..kernels.cuda import segment_sum
from .arrays import Array, device_of, library_of, type_name
from .base import HOST, Backend


class CupyBackend(Backend):
    name = "cupy"
    xp = array_api_compat.cupy

    def __init__(self, device_name: str) -> None:
        self.device_name = device_name
        self.device = cupy.cuda.Device(int(device_name.partition(":")[2]))

    def asarray(self, values: Any) -> Array:
        if device_of(values) != self.device_name:
            with self.active():
                return cupy.asarray(HOST.asarray(values))
        if library_of(values) == "torch":
            values = values.detach().resolve_neg()
            return cupy.from_dlpack(values.float() if type_name(values) == "bfloat16" else values)
        return values

    def active(self) -> AbstractContextManager[Any]:
        return cupy.cuda.Device(self.device.id)

    def free_memory(self) -> int:
        with self.active():
            return int(self.device.mem_info[0] + cupy.get_default_memory_pool().free_bytes())

    def is_out_of_memory(self, error: BaseException) -> bool:
        # The pool raises a subclass, but a sort that cannot get its buffer raises the plain class.
        return isinstance(error, MemoryError)

    def segment_sum(self, values: Array, offsets: Array) -> Array:
        return segment_sum(cupy, values, offsets)

    def running_count(self, mask: Array, dtype: str = "int64") -> Array:
        if not mask.size:
            return self.cast(mask, dtype)
        return cupy.cumsum(mask, dtype=dtype)  # with no axis, CuPy's quick scan

    def lowest_columns(self, keys: Array, count: int) -> Array:
        return cupy.argpartition(keys, count - 1, axis=1)[:, :count]

    def nth_lowest(self, keys: Array, number: int) -> Array:
        return cupy.partition(keys, number - 1, axis=1)[:, number - 1]

    def matmul(self, left: Array, right: Array, out: Array | None = None) -> Array:
        if type_name(left) == "float32" and int(os.environ.get("CUPY_TF32", "0")) > 0:
            # TF32 would reorder close scores, and CuPy has no public way to switch it off again.
            return self.cast(self.cast(left, "float64") @ self.cast(right, "float64"), "float32")
        return left @ right
