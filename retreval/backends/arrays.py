"""What can be asked of any library's array without importing that library."""

from __future__ import annotations

import math
import operator
import sys
from functools import lru_cache
from typing import Any, TypeAlias

import numpy as np

from ..errors import Hint, InputError, Part, option

Array: TypeAlias = Any

MAX_SIDE = 2**31 - 1  # items and ranks are int32

_NUMBER_TYPES = frozenset(
    {"bool", "bfloat16", "float16", "float32", "float64"}
    | {f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)}
)


def library_of(values: object) -> str:
    """The library that owns `values`; anything unknown is numpy's to convert."""
    if type(values) is np.ndarray:
        return "numpy"
    for library, class_name in (("torch", "Tensor"), ("cupy", "ndarray")):
        if isinstance(values, getattr(sys.modules.get(library), class_name, ())):
            return library
    return "numpy"


def device_of(values: Any) -> str:
    """Where `values` live: "cpu", "cuda:0", …"""
    library = library_of(values)
    if library == "cupy":
        return f"cuda:{values.device.id}"
    return str(values.device) if library == "torch" else "cpu"


def type_name(array: Array) -> str:
    """The element type, spelled alike for every library and byte order: "float32"."""
    return _name_of_type(array.dtype)


@lru_cache(maxsize=256, typed=True)  # numpy takes microseconds to spell a name
def _name_of_type(dtype: Any) -> str:
    return str(getattr(dtype, "name", dtype)).rpartition(".")[2]


def is_float(array: Array) -> bool:
    return "float" in type_name(array)


def lies_by_columns(matrix: np.ndarray) -> bool:
    """Whether a column's cells lie closer together in memory than a row's."""
    return abs(matrix.strides[0]) < abs(matrix.strides[1])


def is_scipy_sparse(values: object) -> bool:
    sparse = sys.modules.get("scipy.sparse")
    return sparse is not None and sparse.issparse(values)


def to_numpy(values: Any) -> np.ndarray:
    """`values` on the host: a view where possible. bfloat16 widens to float32, without loss."""
    library = library_of(values)
    if library == "torch":
        values = values.detach().cpu()
        return (values.float() if type_name(values) == "bfloat16" else values).numpy(force=True)
    array = values.get() if library == "cupy" else np.asarray(values)
    return array.astype(np.float32) if array.dtype.kind == "V" and is_float(array) else array


def as_numbers(argument: str, values: Any) -> Array:
    """`values` as an array of real numbers, left in its own library and never copied."""
    values = _stacked(argument, values)
    library = library_of(values)
    if is_scipy_sparse(values) or (library == "torch" and str(values.layout) != "torch.strided"):
        raise InputError(f"{argument} is sparse, but must be a dense array.")
    if library == "torch":
        values = values.detach()
    elif library == "numpy":
        values = _host_numbers(argument, values)
    if type_name(values) not in _NUMBER_TYPES:
        raise InputError(
            f"{argument} holds {type_name(values)} values, but must hold booleans, integers or "
            "floats of up to 64 bits. Convert it first."
        )
    return values


def _stacked(argument: str, values: Any) -> Any:
    """A list of torch's or cupy's arrays as one, where they live. Anything else is unchanged."""
    if not isinstance(values, list | tuple) or not values:
        return values
    library = library_of(values[0])
    if library == "numpy" or any(library_of(row) != library for row in values):
        return values
    try:
        return sys.modules[library].stack(list(values))
    except (ValueError, RuntimeError):
        raise InputError(
            f"{argument} is a list of arrays that differ in shape or device. Pass one array, with "
            "rows of equal length."
        ) from None


def _host_numbers(argument: str, values: Any) -> np.ndarray:
    if hasattr(values, "mask") and isinstance(values, np.ma.MaskedArray) and values.mask.any():
        raise InputError(
            f"{argument} is a masked array, whose mask would be lost. "
            "Pass its .data, and the mask as ignore=."
        )
    if isinstance(values, np.memmap):
        return values
    try:
        return np.asarray(values)
    except (ValueError, TypeError, RuntimeError) as error:
        raise InputError(
            f"{argument} is not a rectangular array of numbers ({error}). "
            "Pass one array, with rows of equal length."
        ) from error


def as_matrix(argument: str, values: Any, axes: str = "(queries, items)") -> Array:
    """`as_numbers`, with two dimensions and at least one cell."""
    matrix = as_numbers(argument, values)
    shape = tuple(matrix.shape)
    if 0 in shape:
        raise InputError(f"{argument} is empty: its shape is {shape}. It must be {axes}.")
    if len(shape) != 2:
        fixes: list[Part] = []
        if len(shape) == 1 and axes == "(queries, items)":
            fixes += [
                " With one value a (query, item) pair, give each one's query as ",
                option("indexes"),
                ".",
            ]
        if len(shape) == 1:
            fixes.append(Hint(f" For a single row, pass {argument}.reshape(1, -1).", ""))
        raise InputError(f"{argument} has shape {shape}, but must be {axes}.", *fixes)
    if max(shape) > MAX_SIDE:
        raise InputError(f"{argument} has shape {shape}, but the limit is {MAX_SIDE:,} a side.")
    return matrix


def as_shape(shape: Any) -> tuple[int, int]:
    try:
        queries, items = map(operator.index, shape)
    except (TypeError, ValueError):
        queries = items = 0
    if not (0 < queries <= MAX_SIDE and 0 < items <= MAX_SIDE):
        raise InputError(
            f"shape is {shape!r}, but must be (queries, items), each from 1 to {MAX_SIDE:,}."
        )
    return queries, items


def broadcast(argument: str, values: Any, shape: tuple[int, ...]) -> Array:
    """`as_numbers`, repeated to `shape` without a copy."""
    array = as_numbers(argument, values)
    try:
        return (
            array.expand(shape) if library_of(array) == "torch" else np.broadcast_to(array, shape)
        )
    except (ValueError, RuntimeError):
        raise InputError(
            f"{argument} has shape {tuple(array.shape)}, but must broadcast to {shape}: one value "
            "a pair, or one row for every query."
        ) from None


def as_stored(value: float, number_type: str) -> float:
    """`value` as that float type would hold it: in float32, a grade of 0.7 is below 0.7."""
    digits = {"bfloat16": 8, "float16": 11, "float32": 24}.get(number_type)
    if digits is None or value > 1e39:
        return value
    fraction, exponent = math.frexp(value)
    return math.ldexp(round(fraction * 2**digits), exponent - digits)
