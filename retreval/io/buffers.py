"""Arrays over a file's bytes, with what the file declares checked against what it holds."""

from __future__ import annotations

import math
import operator
import os
from collections.abc import Sequence
from typing import Any

import numpy as np

from ..errors import InputError

MAX_BYTES = 8 * 2**30
LEAST_MAPPED_BYTES = 256 * 10**6
BFLOAT16 = "bfloat16"


def check_size(size: int, what: str) -> None:
    """Refuse to allocate more than the limit."""
    if size > MAX_BYTES:
        raise InputError(
            f"{what} declares {size:,} bytes, over the limit of {MAX_BYTES >> 30} GiB for data "
            "that is unpacked into memory. Save it as .npy, which is memory-mapped."
        )


def mapped(path: str) -> np.ndarray:
    """The file's bytes. A large file's are read when touched, and change if it is rewritten."""
    if os.path.getsize(path) < LEAST_MAPPED_BYTES:
        return np.fromfile(path, np.uint8)
    return np.memmap(path, np.uint8, "r")


def cell_count(shape: Sequence[int]) -> int:
    lengths = list(map(operator.index, shape))
    if min(lengths, default=0) < 0:
        raise ValueError(f"the shape {tuple(lengths)} is negative")
    return math.prod(lengths)


def check_complete(held: int, dtype: np.dtype, shape: Sequence[int]) -> int:
    """The array's size in bytes, which must all be there."""
    if not dtype.itemsize:
        raise ValueError("its cells have no size")
    size = cell_count(shape) * dtype.itemsize
    if size > held:
        raise InputError(
            f"it is truncated: the shape {tuple(shape)} of {dtype.name} needs {size:,} bytes, but "
            f"there are {held:,}. Copy or save it again."
        )
    return size


def array_over(data: Any, dtype: Any, shape: Sequence[int], fortran: bool = False) -> np.ndarray:
    """A view of the bytes in `data` where possible. `dtype` may be BFLOAT16."""
    if dtype is BFLOAT16:
        return widen_bfloat16(array_over(data, "<u2", shape, fortran))
    data = data if isinstance(data, np.ndarray) else np.frombuffer(data, np.uint8)
    size = check_complete(len(data), np.dtype(dtype), shape)
    array = data[:size].view(dtype).reshape(shape, order="F" if fortran else "C")
    if not array.flags.aligned:
        check_size(size, "an array")
        return np.array(array)
    return array


def widen_bfloat16(bits: np.ndarray) -> np.ndarray:
    """NumPy has no bfloat16, but it is the upper half of a float32, so nothing is lost."""
    check_size(4 * bits.size, "a bfloat16 tensor")
    wide = np.array(bits, np.uint32)
    wide <<= 16
    return wide.view(np.float32)
