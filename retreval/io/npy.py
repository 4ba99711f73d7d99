"""NumPy's .npy files."""

from __future__ import annotations

import io
from typing import Any, NamedTuple

import numpy as np

from . import pkl
from .buffers import array_over, check_complete, mapped

_MAX_HEADER_BYTES = 2**16


class _Header(NamedTuple):
    shape: tuple[int, ...]
    fortran: bool
    dtype: np.dtype
    size: int


def read(path: str) -> Any:
    data = mapped(path)
    header = _header(data)
    if header.dtype.hasobject or 0 in header.shape or not isinstance(data, np.memmap):
        return from_bytes(data)
    check_complete(len(data) - header.size, header.dtype, header.shape)
    return np.load(path, mmap_mode="r", allow_pickle=False)


def from_bytes(data: np.ndarray) -> Any:
    header = _header(data)
    if header.dtype.hasobject:
        return pkl.from_bytes(data[header.size :])
    return array_over(data[header.size :], header.dtype, header.shape, header.fortran)


def _header(data: np.ndarray) -> _Header:
    file = io.BytesIO(data[:_MAX_HEADER_BYTES].tobytes())
    if np.lib.format.read_magic(file) == (1, 0):
        return _Header(*np.lib.format.read_array_header_1_0(file), file.tell())
    return _Header(*np.lib.format.read_array_header_2_0(file), file.tell())
