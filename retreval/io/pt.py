"""What torch.save writes, from any device: tensors and plain containers, never other objects.

torch itself is not used. Before 2.6 its `weights_only` could still be made to run code, it refuses
the numpy arrays that people save beside tensors, and it need not be installed.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import cache, partial
from typing import Any, NamedTuple

import numpy as np

from ..errors import InputError
from .archive import Archive
from .buffers import BFLOAT16, array_over, cell_count, check_size, mapped, widen_bfloat16
from .contents import resolved
from .pkl import CONTAINERS, as_file
from .unpickling import Record, remarks, stand_ins, unpickle

# The pickled number with which the format from before torch 1.6 starts.
LEGACY_SIGNATURE = bytes.fromhex("8a0a6cfc9c46f9206aa85019")

_TYPES = {
    "torch.DoubleStorage": "<f8",
    "torch.FloatStorage": "<f4",
    "torch.HalfStorage": "<f2",
    "torch.BFloat16Storage": "<u2",
    "torch.LongStorage": "<i8",
    "torch.IntStorage": "<i4",
    "torch.ShortStorage": "<i2",
    "torch.CharStorage": "i1",
    "torch.ByteStorage": "u1",
    "torch.BoolStorage": "?",
    "torch.storage.UntypedStorage": "u1",
    "torch.uint16": "<u2",
    "torch.uint32": "<u4",
    "torch.uint64": "<u8",
}


class _Storage(NamedTuple):
    type_name: str
    read: Callable[[], np.ndarray]


def read(path: str, may_skip: bool) -> Any:
    data = mapped(path)
    if data[:2].tobytes() != b"PK":
        return _read_legacy(data, may_skip)
    archive = Archive(path)
    pickled = next(name for name in archive.members if name.endswith("/data.pkl"))
    folder = pickled.removesuffix("data.pkl")
    order = f"{folder}byteorder"
    if order in archive.members and archive.read(order).tobytes() != b"little":
        raise InputError("it was saved on a big-endian machine. Save it there as .npy.")
    read_member = cache(archive.read)

    def storage(reference: Any) -> _Storage:
        _, kind, key, *_ = reference
        return _Storage(kind.name, partial(read_member, folder + "data/" + key))

    return unpickle(as_file(archive.read(pickled)), _ALLOWED, storage, may_skip)


def _read_legacy(data: np.ndarray, may_skip: bool) -> Any:
    """Three pickles of preamble, the content, the storages' keys, then each storage's bytes."""
    cell_sizes: dict[str, int] = {}
    stored: dict[str, np.ndarray] = {}

    def storage(reference: Any) -> _Storage:
        _, kind, key, _, _, view = reference
        if view is not None:
            raise InputError("it was saved by torch before 0.4. Save it again.")
        cell_sizes[key] = np.dtype(_TYPES[kind.name]).itemsize
        return _Storage(kind.name, lambda: stored[key])

    file = as_file(data)
    *_, content, keys = (unpickle(file, _ALLOWED, storage, may_skip) for _ in range(5))
    start = file.tell()
    for key in keys:
        size = array_over(data[start:], "<u8", ()).item() * cell_sizes[key]
        stored[key] = array_over(data[start + 8 :], np.uint8, (size,))
        start += 8 + size
    return content


def _tensor(record: Record) -> np.ndarray:
    storage, offset, shape, strides, _, _, *more = record.arguments
    type_name = more.pop(0).name if record.name.endswith("v3") else storage.type_name
    dtype, data = np.dtype(_TYPES[type_name]), storage.read()
    cells = array_over(data, dtype, (len(data) // dtype.itemsize,))
    # An expanded tensor declares more cells than it stores.
    if cell_count(shape) > len(cells):
        check_size(math.prod(shape) * dtype.itemsize, "a tensor")
    if offset < 0 or min(strides, default=0) < 0:
        raise ValueError("a tensor lies outside its storage")
    # This constructor, unlike as_strided, checks that the view stays inside the buffer.
    steps = [stride * dtype.itemsize for stride in strides]
    array = np.ndarray(shape, dtype, cells.data, offset * dtype.itemsize, steps)
    if BFLOAT16 in type_name.lower():
        array = widen_bfloat16(array)
    return -array if more and more[0] and more[0].get("neg") else array


def _values_and_indices(record: Record) -> dict[str, Any]:
    return dict(zip(("values", "indices"), record.arguments[0], strict=True))


_WITH_INDICES = [f"torch.return_types.{name}" for name in ("topk", "sort", "max", "min")]
_NUMBER_TYPES = "float16 bfloat16 float32 float64 int8 int16 int32 int64 uint8 bool"

_ALLOWED = {
    **CONTAINERS,
    # What training scripts save beside their tensors.
    **remarks("torch.device", "torch.torch_version.TorchVersion", "argparse.Namespace"),
    **remarks(*(f"torch.{name}" for name in _NUMBER_TYPES.split())),
    **stand_ins(
        {
            "torch._utils._rebuild_tensor_v2": _tensor,
            "torch._utils._rebuild_tensor_v3": _tensor,
            "torch._utils._rebuild_parameter": lambda record: resolved(record.arguments[0]),
            "torch.Size": lambda record: record.arguments[0],
            **dict.fromkeys(_WITH_INDICES, _values_and_indices),
            **dict.fromkeys(_TYPES),
        }
    ),
}
