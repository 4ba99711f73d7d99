"""The count ranker's CUDA source, compiled through CuPy and launched on plain addresses."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from importlib.resources import files
from typing import Any

from .cuda_tiling import Limits

_FILES = ("common.cuh", "rank_probes.cu", "reduce_ranks.cu")
_KEY_TYPES = {1: "unsigned char", 2: "unsigned short", 4: "unsigned int", 8: "unsigned long long"}

OPTIONS = ("--std=c++17",)
RANKERS = {key_bytes: f"rank_probes<{key_type}>" for key_bytes, key_type in _KEY_TYPES.items()}
KERNELS = (*RANKERS.values(), "sum_entries", "end_ranks", "count_tied")


def source() -> str:
    """All the files as one text, because CuPy's disk cache would not notice a changed header."""
    texts = (files(__package__).joinpath(name).read_text(encoding="utf-8") for name in _FILES)
    return "\n".join(texts).replace('#include "common.cuh"', "")


class Program:
    """The compiled kernels, on one device."""

    def __init__(self, cupy: Any, device: int) -> None:
        self._cuda = cupy.cuda
        self._device = device
        with cupy.cuda.Device(device) as current:
            attributes = current.attributes
            self.limits = Limits(
                multiprocessors=attributes["MultiProcessorCount"],
                shared_bytes=attributes["MaxSharedMemoryPerBlockOptin"],
                threads=min(1024, attributes["MaxThreadsPerBlock"]),
            )
            module = cupy.RawModule(code=source(), options=OPTIONS, name_expressions=KERNELS)
            self._kernels = {name: module.get_function(name) for name in KERNELS}
            for name in RANKERS.values():
                self._kernels[name].max_dynamic_shared_size_bytes = self.limits.shared_bytes

    @contextmanager
    def current(self, stream: int | None) -> Iterator[None]:
        """Launch on this device: on the stream with this handle, or else on CuPy's current one."""
        with (
            self._cuda.Device(self._device),
            nullcontext() if stream is None else self._cuda.Stream.from_external(_Handle(stream)),
        ):
            yield

    def launch(self, kernel: str, blocks: int, threads: int, shared_bytes: int, *args: Any) -> None:
        """Queue a kernel. `args` are numbers, arrays of torch or cupy, and None for no array."""
        self._kernels[kernel](
            (blocks,), (threads,), tuple(map(_word, args)), shared_mem=shared_bytes
        )


class _Handle:
    """The CUDA stream protocol, which older torch streams lack."""

    def __init__(self, stream: int) -> None:
        self._stream = stream

    def __cuda_stream__(self) -> tuple[int, int]:
        # CuPy may read 0 as the thread's own stream. 1 always means torch's default stream.
        return 0, self._stream or 1


def _word(argument: Any) -> int | float:
    if type(argument) in (int, float):
        return argument
    if argument is None or isinstance(argument, int):
        return int(argument or 0)  # CuPy would pass a bool as one byte
    # An address serves for every number type, where DLPack refuses some and may synchronise.
    return argument.data_ptr() if hasattr(argument, "data_ptr") else argument.data.ptr
