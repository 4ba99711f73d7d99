"""torch, on the CPU or a CUDA device."""

from __future__ import annotations

import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from typing import Any

import array_api_compat.torch
import torch

from .arrays import Array, is_float, library_of, type_name
from .base import HOST, Backend

_STATIC_NONZERO_ON_CUDA = "2.6"  # the first release that has it


class TorchBackend(Backend):
    name = "torch"
    xp = array_api_compat.torch

    def __init__(self, device_name: str) -> None:
        self.device_name = device_name
        self.device = torch.device(device_name)

    def asarray(self, values: Any) -> Array:
        library = library_of(values)
        if library == "torch":
            return self._move(values.detach().resolve_neg())
        if library == "cupy":
            # torch takes no negative strides.
            forward = values.copy() if min(values.strides, default=0) < 0 else values
            return self._move(torch.from_dlpack(forward))
        array = HOST.asarray(values)
        if any(stride < 0 or stride % array.itemsize for stride in array.strides):
            array = array.copy()
        if array.flags.writeable:
            return self._move(torch.from_numpy(array))
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "The given NumPy array is not writable")
            return self._move(torch.from_numpy(array))

    def _move(self, tensor: Array) -> Array:
        # A blocking upload would wait for all queued work. CUDA stages ordinary host memory before
        # it returns, so the source may be freed. A download must block.
        return tensor.to(self.device, non_blocking=self.on_gpu)

    @contextmanager
    def active(self) -> Iterator[None]:
        # Switching devices here spares CuPy from switching back, which would open a context on
        # a card that this process does not otherwise use.
        with torch.no_grad(), torch.cuda.device(self.device) if self.on_gpu else nullcontext():
            yield

    def free_memory(self) -> int | None:
        if not self.on_gpu:
            return None
        free = torch.cuda.mem_get_info(self.device)[0]
        # memory_reserved and memory_allocated would each flatten and sort all the statistics.
        statistics = torch.cuda.memory_stats_as_nested_dict(self.device)
        reserved, allocated = (
            statistics[kind]["all"]["current"] for kind in ("reserved_bytes", "allocated_bytes")
        )
        return free + reserved - allocated

    def is_out_of_memory(self, error: BaseException) -> bool:
        return isinstance(error, torch.cuda.OutOfMemoryError)

    def segment_sum(self, values: Array, offsets: Array) -> Array:
        return torch.segment_reduce(values, "sum", offsets=offsets, unsafe=True, initial=0)

    def take(self, values: Array, positions: Array) -> Array:
        return values.index_select(0, positions)

    def gather(self, matrix: Array, columns: Array) -> Array:
        return matrix.gather(1, columns)  # take_along_axis makes four more passes, for negatives

    def descending_in_segments(self, values: Array, segments: Array) -> Array:
        values, order = values.sort(descending=True)
        return self.take(values, self.take(segments, order).argsort(stable=True))

    def repeat(self, values: Array, offsets: Array, total: int) -> Array:
        if not self.on_gpu:
            return values.repeat_interleave(offsets.diff(), output_size=total)
        # repeat_interleave takes twice the launches, and leaves a long segment to a single warp.
        entries = torch.arange(total, device=self.device)
        narrow = offsets.shape[0] < 2**31 - 1
        segments = torch.searchsorted(offsets[1:], entries, right=True, out_int32=narrow)
        del entries
        return values.index_select(0, segments)

    def segment_max(self, values: Array, offsets: Array) -> Array:
        return torch.segment_reduce(values, "max", offsets=offsets, unsafe=True, initial=0)

    def positions(self, mask: Array, count: int | None = None) -> Array:
        if count and self.on_gpu and torch.__version__ >= _STATIC_NONZERO_ON_CUDA:
            return torch.nonzero_static(mask, size=count)[:, 0]
        return super().positions(mask, count)

    def rows_and_columns(self, mask: Array, count: int) -> tuple[Array, Array]:
        if count and torch.__version__ >= _STATIC_NONZERO_ON_CUDA:
            rows, columns = torch.nonzero_static(mask, size=count).T
            return rows, columns
        return super().rows_and_columns(mask, count)

    def matrix_of(
        self, shape: tuple[int, int], rows: Array, columns: Array, values: Array
    ) -> Array:
        return values.new_zeros(shape).index_put_((rows, columns), values)

    def running_count(self, mask: Array, dtype: str = "int64") -> Array:
        return mask.cumsum(0, dtype=getattr(torch, dtype))

    def extremes(self, values: Array) -> list[Array]:
        return [extreme.reshape(1) for extreme in values.aminmax()]

    def count_in_rows(self, mask: Array) -> Array:
        return mask.sum(-1)

    def running_count_in_rows(self, mask: Array) -> Array:
        return mask.cumsum(1, dtype=torch.int32)

    def runs_of(self, run_numbers: Array, cells: Array) -> Array:
        runs, narrow = self.take(run_numbers, cells), run_numbers.dtype == torch.int32
        return torch.searchsorted(run_numbers, runs + self.zero_and_one, out_int32=narrow)

    # torch compares floats exactly, takes −0 for 0, and puts NaN above every number. So the next
    # four work on the scores as they are, where the base class first makes integers of them.

    def top_k(self, scores: Array, k: int, lower_is_better: bool = False) -> tuple[Array, Array]:
        if lower_is_better and is_float(scores):
            negated, columns = (-scores).topk(k, dim=1)
            return -negated, columns
        if type_name(scores) in ("bool", "uint16", "uint32", "uint64"):  # which topk lacks
            _, columns = self.top_k(self.order_keys(scores)[0], k, lower_is_better)
            return self.signed_bits(scores).gather(1, columns).view(scores.dtype), columns
        values, columns = scores.topk(k, dim=1, largest=not lower_is_better)
        return values, columns

    def sort_scores(
        self, scores: Array, lower_is_better: bool
    ) -> tuple[Array, Array, Array | None]:
        keys, columns = scores.contiguous().sort(dim=1, descending=not lower_is_better, stable=True)
        if not is_float(scores):
            return keys, columns, None
        # Both ends, since a radix sort may put a NaN whose sign is set below every number.
        length = scores.shape[1]
        ends = slice(None, None, max(length - 1, 1))
        return keys, columns, ((length - columns[:, ends]) * keys[:, ends].isnan()).amax(1)

    def comparable(self, scores: Array, lower_is_better: bool) -> tuple[Array, Array | None]:
        if not is_float(scores):
            return super().comparable(scores, lower_is_better)
        highest, columns = scores.max(dim=1)
        nan_tails = (scores.shape[1] - columns) * highest.isnan()
        return -scores if lower_is_better else scores, nan_tails

    def exact(self, scores: Array) -> Array:
        return scores if is_float(scores) else super().exact(scores)

    def cells(self, matrix: Array, rows: Array, columns: Array) -> Array:
        matrix = self.asarray(matrix)
        if type_name(matrix).startswith("uint"):  # which not every device can index
            return self.exact(self.signed_bits(matrix)[rows, columns].view(matrix.dtype))
        return self.exact(matrix[rows, columns])

    def nth_lowest(self, keys: Array, number: int) -> Array:
        # Only the values: among ties, topk picks its indices arbitrarily.
        return keys.topk(number, dim=1, largest=False, sorted=False).values.amax(1)

    def concat_as_floats(self, arrays: Sequence[Array]) -> Array:
        return torch.cat([self.constant(0.0), *arrays])[1:]  # it promotes as it copies

    def cast(self, array: Array, dtype: str) -> Array:
        return array.to(getattr(torch, dtype))

    def wide_rows(self, block: Array) -> Array:
        return self.asarray(block).to(torch.float64, memory_format=torch.contiguous_format)

    def sort_rows(self, keys: Array) -> tuple[Array, Array]:
        return torch.sort(keys.contiguous(), dim=1, stable=True)

    def matmul(self, left: Array, right: Array, out: Array | None = None) -> Array:
        # Training loops switch on autocast and TF32, and either would reorder close scores.
        with torch.autocast(self.device.type, enabled=False), self._full_precision():
            return left @ right

    @contextmanager
    def _full_precision(self) -> Iterator[None]:
        # The switch is global. Left alone, it cannot be restored wrongly by another thread.
        if torch.__version__ < "2.9":
            before = torch.get_float32_matmul_precision()
            if before == "highest":
                yield
                return
            torch.set_float32_matmul_precision("highest")
            try:
                yield
            finally:
                torch.set_float32_matmul_precision(before)
            return
        # From here on, the old switch raises once the new one was set.
        library: Any = torch.backends.cuda if self.on_gpu else torch.backends.mkldnn
        before = library.matmul.fp32_precision
        if before in ("ieee", "none"):
            yield
            return
        library.matmul.fp32_precision = "ieee"
        try:
            yield
        finally:
            # It reads as its parent's value while it is "none". Writing that back would pin it.
            library.matmul.fp32_precision = "none"
            if library.matmul.fp32_precision != before:
                library.matmul.fp32_precision = before
