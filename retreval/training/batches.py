"""What is kept of each batch, as one tensor of bytes.

Processes can gather only tensors of one type and one number of dimensions, which a rank that got
no batch cannot know. As bytes, every rank's state is alike, and the batches can be laid end to end.
"""

from __future__ import annotations

import json
import math
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch

from ..backends import Array, choose_backend
from ..backends.arrays import as_numbers, library_of, to_numpy, type_name
from ..errors import InputError
from ..inputs.label_values import as_labels

_WORD = 8  # every part starts at a multiple, so that it can be viewed in its own type


class Batch(NamedTuple):
    facts: dict[str, Any]  # plain data
    columns: dict[str, Any]  # arrays, or lists of text, with one entry for each row of the batch


def packed(batch: Batch, device: torch.device) -> torch.Tensor:
    """A copy, so the caller may reuse its buffers."""
    texts = {name: own for name, own in batch.columns.items() if isinstance(own, list)}
    tensors = {
        name: own
        if library_of(own) == "torch"
        else choose_backend(None, "torch", "cpu").asarray(own)
        for name, own in batch.columns.items()
        if name not in texts and own is not None
    }
    layout = {name: (type_name(own), list(own.shape)) for name, own in tensors.items()}
    text = json.dumps([batch.facts, texts, layout]).encode()
    head = bytearray(len(text).to_bytes(_WORD, "little") + text.ljust(_rounded(len(text))))
    size = len(head) + sum(_rounded(own.nbytes) for own in tensors.values())
    record = torch.empty(size, dtype=torch.uint8, device=device)
    record[: len(head)] = torch.frombuffer(head, dtype=torch.uint8)
    at = len(head)
    for own in tensors.values():
        record[at + own.nbytes : at + _rounded(own.nbytes)] = 0
        record[at : at + own.nbytes].view(own.dtype).view(own.shape).copy_(own)
        at += _rounded(own.nbytes)
    return record


def unpacked(state: torch.Tensor | Iterable[torch.Tensor]) -> Iterator[Batch]:
    """From a process's own list, or from all processes' bytes. The arrays are views."""
    for records in [state] if isinstance(state, torch.Tensor) else state:
        at = 0
        while at < len(records):
            size = int.from_bytes(to_numpy(records[at : at + _WORD]).tobytes(), "little")
            at += _WORD
            facts, columns, layout = json.loads(to_numpy(records[at : at + size]).tobytes())
            at += _rounded(size)
            for name, (number_type, shape) in layout.items():
                dtype = getattr(torch, number_type)
                size = math.prod(shape) * dtype.itemsize
                columns[name] = records[at : at + size].view(dtype).view(shape)
                at += _rounded(size)
            yield Batch(facts, columns)


def joined(batches: Sequence[Batch]) -> dict[str, Any]:
    """The batches' columns. With positions, in their order, and with a repeated row kept once."""
    kinds = {
        ", ".join(name + _row_shape(own) for name, own in sorted(batch.columns.items()))
        for batch in batches
    }
    if len(kinds) > 1:
        first, second = sorted(kinds)[:2]
        raise InputError(
            f"One batch had {first}, and another {second}. Until reset(), every update takes the "
            "same arguments, with rows of the same size."
        )
    columns = {
        name: _concatenated([of.columns[name] for of in batches]) for name in batches[0].columns
    }
    if "positions" not in columns:
        return columns
    positions, rows = np.unique(to_numpy(columns.pop("positions")), return_index=True)
    if not np.array_equal(rows, np.arange(len(next(iter(columns.values()))))):
        columns = {name: own[rows] for name, own in columns.items()}
    return columns | {"positions": positions}


def numbers_of(name: str, values: Any) -> Array:
    _refuse_pandas(name, values)
    return as_numbers(name, values)


def labels_of(name: str, values: Any) -> Array | list[str]:
    """Numbers as an array, and text as a list."""
    _refuse_pandas(name, values)
    if library_of(values) != "numpy":
        return as_numbers(name, values)
    labels = as_labels(name, values)
    if labels.dtype.kind in "biuf":
        return labels
    listed = labels.tolist()
    return listed if all(isinstance(label, str) for label in listed) else as_numbers(name, listed)


def positions_of(values: Any, count: int) -> np.ndarray | None:
    if values is None:
        return None
    positions = to_numpy(numbers_of("positions", values))
    if positions.size != count or positions.dtype.kind not in "iu" or positions.min() < 0:
        raise InputError(
            f"positions holds {positions.dtype} values of shape {positions.shape}, but must hold "
            f"{count:,} integers from 0: each row's place in the data set."
        )
    return positions.reshape(-1).astype(np.int64)


def _refuse_pandas(name: str, values: Any) -> None:
    if hasattr(values, "iloc"):
        raise InputError(
            f"{name} is a pandas object, but batches are matched by position, and its labels would "
            f"be lost. Pass {name}.to_numpy(), in the order of the other arguments."
        )


def _concatenated(parts: list[Any]) -> Any:
    if isinstance(parts[0], list):
        return np.array([text for part in parts for text in part], dtype=object)
    return parts[0] if len(parts) == 1 else torch.cat(parts)


def _row_shape(column: Any) -> str:
    if isinstance(column, list):
        return " as text"
    return f" of {' × '.join(map(str, column.shape[1:]))} columns" * (column.ndim > 1)


def _rounded(size: int) -> int:
    return -(-size // _WORD) * _WORD
