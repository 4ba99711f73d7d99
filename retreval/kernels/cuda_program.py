"""The count ranker's CUDA source, compiled through CuPy and launched on plain addresses."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from importlib.resources import files
from typing import Any

from .cuda_tiling import Limits

_FILES = ("common.cuh", "sort_probes.cu", "count_scores.cu", "read_ranks.cu")
_KERNELS = ("sort_chunks", "merge_runs", "count_scores", "read_ranks")
_KEY_TYPES = {1: "unsigned char", 2: "unsigned short", 4: "unsigned int", 8: "unsigned long long"}

OPTIONS = ("--std=c++17",)
INSTANCES = {
    (kernel, key_bytes): f"{kernel}<{key_type}>"
    for kernel in _KERNELS
    for key_bytes, key_type in _KEY_TYPES.items()
}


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
            module = cupy.RawModule(
                code=source(), options=OPTIONS, name_expressions=tuple(INSTANCES.values())
            )
            self._kernels = {key: module.get_function(name) for key, name in INSTANCES.items()}
            for key_bytes in _KEY_TYPES:
                kernel = self._kernels["count_scores", key_bytes]
                kernel.max_dynamic_shared_size_bytes = self.limits.shared_bytes

    @contextmanager
    def current(self, stream: int | None) -> Iterator[None]:
        """Launch on this device: on the stream with this handle, or else on CuPy's current one."""
        with (
            self._cuda.Device(self._device),
            nullcontext() if stream is None else self._cuda.Stream.from_external(_Handle(stream)),
        ):
            yield

    def launch(
        self, kernel: str, key_bytes: int, blocks: int, threads: int, shared_bytes: int, *args: Any
    ) -> None:
        """Queue a kernel. `args` are integers and arrays, torch's or cupy's."""
        words = tuple(_as_integer(argument) for argument in args)
        self._kernels[kernel, key_bytes]((blocks,), (threads,), words, shared_mem=shared_bytes)


class _Handle:
    """The CUDA stream protocol, which older torch streams lack."""

    def __init__(self, stream: int) -> None:
        self._stream = stream

    def __cuda_stream__(self) -> tuple[int, int]:
        # CuPy may read 0 as the thread's own stream. 1 always means torch's default stream.
        return 0, self._stream or 1


def _as_integer(argument: Any) -> int:
    # An address serves for every number type, where DLPack refuses some and may synchronise.
    if isinstance(argument, int):
        return int(argument)  # CuPy would pass a bool as one byte
    return argument.data_ptr() if hasattr(argument, "data_ptr") else argument.data.ptr
