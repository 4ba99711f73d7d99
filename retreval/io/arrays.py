"""Files of arrays: .npy, .npz, .safetensors, .pt, .mat and HDF5.

torch is not used. Before 2.6 its `weights_only` could still be made to run code, it refuses the
numpy arrays that people save beside tensors, and it need not be installed.
"""

from __future__ import annotations

import io
import json
import math
import os
import sys
from collections.abc import Callable
from functools import cache, partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ..errors import InputError, require
from . import files
from .containers import Deferred, resolved
from .files import (
    BFLOAT16,
    Archive,
    array_over,
    cell_count,
    check_complete,
    check_size,
    mapped,
    widen_bfloat16,
)
from .pickles import CONTAINERS, Record, as_file, pickle_of_bytes, remarks, stand_ins, unpickle

_MAX_HEADER_BYTES = 2**16


class _NpyHeader(NamedTuple):
    shape: tuple[int, ...]
    fortran: bool
    dtype: np.dtype
    size: int


def read_npy(path: str) -> Any:
    """Return the array or the pickled container in a .npy file. A large array is mapped."""
    data = mapped(path)
    header = _npy_header(data)
    if header.dtype.hasobject or 0 in header.shape or not isinstance(data, np.memmap):
        return _npy_of_bytes(data)
    check_complete(len(data) - header.size, header.dtype, header.shape)
    return np.load(path, mmap_mode="r", allow_pickle=False)


def _npy_of_bytes(data: np.ndarray) -> Any:
    header = _npy_header(data)
    if header.dtype.hasobject:
        return pickle_of_bytes(data[header.size :])
    return array_over(data[header.size :], header.dtype, header.shape, header.fortran)


def _npy_header(data: np.ndarray) -> _NpyHeader:
    file = io.BytesIO(data[:_MAX_HEADER_BYTES].tobytes())
    if np.lib.format.read_magic(file) == (1, 0):
        return _NpyHeader(*np.lib.format.read_array_header_1_0(file), file.tell())
    return _NpyHeader(*np.lib.format.read_array_header_2_0(file), file.tell())


def read_npz(path: str) -> Any:
    """Return the arrays of a .npz file by name, or the scipy sparse matrix that it holds."""
    archive = Archive(path)
    arrays = {
        name.removesuffix(".npy"): Deferred(partial(_npz_member, archive, name))
        for name in archive.members
    }
    return _npz_sparse(arrays) if arrays.keys() >= {"format", "shape", "data"} else arrays


def _npz_member(archive: Archive, name: str) -> Any:
    return _npy_of_bytes(archive.read(name))


def _npz_sparse(arrays: dict[str, Deferred]) -> Any:
    from scipy import sparse

    def read_arrays(*names: str) -> tuple[Any, ...]:
        return tuple(arrays[name].read().copy() for name in names)

    layout, lengths, data = read_arrays("format", "shape", "data")
    layout, shape = layout.astype(str).item(), tuple(lengths.tolist())
    check_size(8 * max(shape), "a sparse matrix")
    if layout == "coo":
        places = read_arrays("coords")[0] if "coords" in arrays else read_arrays("row", "col")
        return sparse.coo_array((data, tuple(places)), shape).tocsr()
    if layout not in ("csr", "csc", "bsr"):
        raise InputError(f"its sparse format is {layout!r}. Save matrix.tocsr().")
    matrix = getattr(sparse, f"{layout}_array")((data, *read_arrays("indices", "indptr")), shape)
    # scipy trusts the indices unless asked, and would write out of bounds with bad ones.
    matrix.check_format(full_check=True)
    return matrix.tocsr()


_SAFETENSORS_TYPES = {
    "BOOL": "?",
    "BF16": BFLOAT16,
    **{f"F{bits}": f"<f{bits // 8}" for bits in (16, 32, 64)},
    **{f"{kind}{bits}": f"<{kind.lower()}{bits // 8}" for kind in "IU" for bits in (8, 16, 32, 64)},
}


def read_safetensors(path: str) -> dict[str, Deferred]:
    """Return the tensors by name.

    The library's NumPy reader has no bfloat16 and copies every tensor, so the bytes are mapped.
    """
    from safetensors import safe_open

    # The library checks the header's size, and that the tensors fill the file exactly.
    with safe_open(path, framework="numpy") as file:
        names = file.keys()
    data = mapped(path)
    end = 8 + int.from_bytes(data[:8].tobytes(), "little")
    header = json.loads(data[8:end].tobytes())
    return {name: Deferred(partial(_safetensor, data[end:], header[name])) for name in names}


def _safetensor(data: np.ndarray, entry: dict[str, Any]) -> np.ndarray:
    if entry["dtype"] not in _SAFETENSORS_TYPES:
        raise InputError(f"it holds {entry['dtype']} values. Save them as float32.")
    return array_over(
        data[slice(*entry["data_offsets"])], _SAFETENSORS_TYPES[entry["dtype"]], entry["shape"]
    )


_TORCH_TYPES = {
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


def read_torch(path: str, may_skip: bool) -> Any:
    """Return what torch.save wrote, from any device: tensors and plain containers.

    With `may_skip`, any other object is refused only if it is chosen.
    """
    data = mapped(path)
    if data[:2].tobytes() != b"PK":
        return _read_old_torch(data, may_skip)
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

    return unpickle(as_file(archive.read(pickled)), _TORCH_ALLOWED, storage, may_skip)


def _read_old_torch(data: np.ndarray, may_skip: bool) -> Any:
    """Read three pickles of preamble, the content, the storages' keys, and their bytes."""
    cell_sizes: dict[str, int] = {}
    stored: dict[str, np.ndarray] = {}

    def storage(reference: Any) -> _Storage:
        _, kind, key, _, _, view = reference
        if view is not None:
            raise InputError("it was saved by torch before 0.4. Save it again.")
        cell_sizes[key] = np.dtype(_TORCH_TYPES[kind.name]).itemsize
        return _Storage(kind.name, lambda: stored[key])

    file = as_file(data)
    *_, content, keys = (unpickle(file, _TORCH_ALLOWED, storage, may_skip) for _ in range(5))
    start = file.tell()
    for key in keys:
        size = array_over(data[start:], "<u8", ()).item() * cell_sizes[key]
        stored[key] = array_over(data[start + 8 :], np.uint8, (size,))
        start += 8 + size
    return content


def _tensor(record: Record) -> np.ndarray:
    storage, offset, shape, strides, _, _, *more = record.arguments
    type_name = more.pop(0).name if record.name.endswith("v3") else storage.type_name
    dtype, data = np.dtype(_TORCH_TYPES[type_name]), storage.read()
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
_NUMBER_NAMES = "float16 bfloat16 float32 float64 int8 int16 int32 int64 uint8 bool"

_TORCH_ALLOWED = {
    **CONTAINERS,
    # What training scripts save beside their tensors.
    **remarks("torch.device", "torch.torch_version.TorchVersion", "argparse.Namespace"),
    **remarks(*(f"torch.{name}" for name in _NUMBER_NAMES.split())),
    **stand_ins(
        {
            "torch._utils._rebuild_tensor_v2": _tensor,
            "torch._utils._rebuild_tensor_v3": _tensor,
            "torch._utils._rebuild_parameter": lambda record: resolved(record.arguments[0]),
            "torch.Size": lambda record: record.arguments[0],
            **dict.fromkeys(_WITH_INDICES, _values_and_indices),
            **dict.fromkeys(_TORCH_TYPES),
        }
    ),
}


def read_isolated(path: str, file_format: str, key: str | None) -> Any:
    """Return one array of a MATLAB or HDF5 file, which a process of its own reads."""
    import subprocess

    with open(path, "rb") as file:
        if file.read(10) == b"MATLAB 7.3":
            file_format = ".h5"
    if file_format == ".h5" and find_spec("h5py") is None:
        require("h5py", "hdf5", "Reading HDF5, which MATLAB's version 7.3 is too,")
    program = str(Path(__file__).with_name("isolated.py"))
    command = [sys.executable, program, file_format, path, str(files.MAX_BYTES)]
    with subprocess.Popen(
        command if key is None else [*command, key],
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        env=os.environ | {"OPENBLAS_NUM_THREADS": "1"},  # each thread's buffers count as memory
    ) as process:
        assert isinstance(process.stdout, io.BufferedReader)
        answer = json.loads(process.stdout.readline() or '{"damage": "its reader crashed"}')
        arrays = [np.empty(shape, dtype) for dtype, shape in answer.get("arrays", ())]
        for array in arrays:
            if process.stdout.readinto(array.reshape(-1).view(np.uint8).data) < array.nbytes:
                raise EOFError("its reader ended early")
    if "refusal" in answer:
        raise InputError(answer["refusal"])
    if "damage" in answer:
        raise ValueError(answer["damage"])
    if len(arrays) == 1:
        return arrays[0]
    from scipy.sparse import csr_array

    *parts, shape = arrays
    return csr_array(tuple(parts), tuple(shape.tolist()))
