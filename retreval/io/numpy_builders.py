"""Arrays from the records of their pickles, as NumPy 1 and 2 write them."""

from __future__ import annotations

import re
from typing import Any

import numpy as np

from ..errors import InputError
from .buffers import array_over, cell_count
from .contents import resolved
from .unpickling import Record, stand_ins

_PLAIN_TYPE = re.compile(r"[biufSU]\d{1,7}")
_ARRAY_CLASSES = ("numpy.matrix", "numpy.memmap", "numpy._core.memmap.memmap")


def _dtype(record: Record) -> np.dtype:
    code = record.arguments[0]
    if code in ("O4", "O8"):
        return np.dtype(object)
    if not _PLAIN_TYPE.fullmatch(code):
        raise InputError(f"it holds an array of type {code[:20]!r}. Save real numbers or text.")
    return np.dtype(code).newbyteorder(record.state[1])


def _as_bytes(data: Any) -> bytes | bytearray:
    if isinstance(data, str):
        return data.encode("latin1")
    if not isinstance(data, bytes | bytearray):
        raise TypeError("an array's data is not bytes")
    return data


def _array(record: Record) -> Any:
    shape, dtype, fortran, data = record.state[-4:]
    dtype = resolved(dtype)
    if not dtype.hasobject:
        return array_over(_as_bytes(data), dtype, shape, fortran)
    if not isinstance(data, list) or len(data) != cell_count(shape):
        raise ValueError("an array's cells do not fill its shape")
    # numpy.save wraps a dict in an array without dimensions.
    return np.fromiter(data, object, len(data)).reshape(shape) if shape else data[0]


def _array_from_buffer(record: Record) -> np.ndarray:
    data, dtype, shape, order, *axes = record.arguments
    array = array_over(_as_bytes(data), resolved(dtype), shape, order == "F")
    return array.transpose(*axes) if order == "K" and axes else array


def _scalar(record: Record) -> Any:
    dtype, data = record.arguments
    return array_over(_as_bytes(data), resolved(dtype), ()).item() if data else ""


def _bytes(record: Record) -> bytes | bytearray:
    """Protocol 2 spells bytes as a call that encodes text as Latin-1."""
    text, *codec = record.arguments or ("",)
    if codec not in ([], ["latin1"], ["latin-1"]):
        raise ValueError("its bytes are not encoded as Latin-1")
    return _as_bytes(text)


NUMPY = {
    **stand_ins(
        {
            "numpy.dtype": _dtype,
            "numpy._core._internal._convert_to_stringdtype_kwargs": lambda _: np.dtype(object),
            "numpy.ndarray": _array,
            "numpy._core.multiarray._reconstruct": _array,
            "numpy._core.numeric._frombuffer": _array_from_buffer,
            **dict.fromkeys(_ARRAY_CLASSES),
        }
    ),
    **stand_ins(
        {
            "numpy._core.multiarray.scalar": _scalar,
            **dict.fromkeys(("_codecs.encode", "builtins.bytes", "builtins.bytearray"), _bytes),
        },
        immediate=True,
    ),
}
