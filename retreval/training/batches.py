"""What is kept of each batch, as one tensor of bytes.

Processes can gather only tensors of one type and one number of dimensions, which a rank that got
no batch cannot know. As bytes, every rank's state is alike, and the batches can be laid end to end.
"""

from __future__ import annotations

import json
import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import torch
from scipy import sparse

from ..backends import HOST, Array, choose_backend
from ..backends.arrays import (
    as_matrix,
    as_numbers,
    is_scipy_sparse,
    library_of,
    to_numpy,
    type_name,
)
from ..backends.csr import Segments, bounds_of
from ..choices import Similarity
from ..errors import InputError
from ..inputs.label_values import as_labels
from ..inputs.maxsim import as_token_sets
from ..inputs.sparse import as_csr, is_sparse

_WORD = 8  # every part starts at a multiple, so that it can be viewed in its own type
_CSR_PARTS = ("data", "indices", "indptr", "shape")


class Batch(NamedTuple):
    """What one `update` leaves."""

    facts: dict[str, Any]  # plain data
    # One entry for each row of the batch: arrays, lists of text, sparse matrices or `TokenRows`.
    columns: dict[str, Any]


@dataclass(eq=False)
class TokenRows:
    """A column with a set of token vectors in each row, without padding."""

    tokens: Array  # (tokens, dimensions), row after row
    sizes: np.ndarray  # (rows,): how many tokens each has

    @property
    def shape(self) -> tuple[int, int]:
        return self.sizes.size, self.tokens.shape[1]

    def __getitem__(self, rows: slice | np.ndarray) -> TokenRows:
        sizes, starts = self.sizes[rows], bounds_of(self.sizes)[:-1][rows]
        return TokenRows(self.tokens[Segments(HOST, bounds_of(sizes)).counting_from(starts)], sizes)

    def as_list(self) -> list[Array]:
        """Return each row's tokens, as a view."""
        return [self.tokens[start:stop] for start, stop in pairwise(bounds_of(self.sizes).tolist())]


def packed(batch: Batch, device: torch.device) -> torch.Tensor:
    """Return the batch as bytes. They are a copy, so the caller may reuse its buffers."""
    texts = {name: column for name, column in batch.columns.items() if isinstance(column, list)}
    tensors = {
        name: column
        if library_of(column) == "torch"
        else choose_backend(None, "torch", "cpu").asarray(column)
        for name, column in _as_arrays(batch.columns).items()
        if name not in texts and column is not None
    }
    layout = {name: (type_name(column), list(column.shape)) for name, column in tensors.items()}
    text = json.dumps([batch.facts, texts, layout]).encode()
    head = bytearray(len(text).to_bytes(_WORD, "little") + text.ljust(_rounded(len(text))))
    size = len(head) + sum(_rounded(column.nbytes) for column in tensors.values())
    record = torch.empty(size, dtype=torch.uint8, device=device)
    record[: len(head)] = torch.frombuffer(head, dtype=torch.uint8)
    at = len(head)
    for column in tensors.values():
        record[at + column.nbytes : at + _rounded(column.nbytes)] = 0
        record[at : at + column.nbytes].view(column.dtype).view(column.shape).copy_(column)
        at += _rounded(column.nbytes)
    return record


def unpacked(state: torch.Tensor | Iterable[torch.Tensor]) -> Iterator[Batch]:
    """Yield the batches in one process's list, or in all processes' bytes, as views."""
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
            yield Batch(facts, _from_arrays(columns))


def _as_arrays(columns: dict[str, Any]) -> dict[str, Any]:
    """Return the columns, with each one that is made of several arrays as "name/part"."""
    arrays: dict[str, Any] = {}
    for name, column in columns.items():
        if isinstance(column, TokenRows):
            arrays |= {f"{name}/tokens": column.tokens, f"{name}/sizes": column.sizes}
        elif is_scipy_sparse(column):
            arrays |= {f"{name}/{part}": np.asarray(getattr(column, part)) for part in _CSR_PARTS}
        else:
            arrays[name] = column
    return arrays


def _from_arrays(arrays: dict[str, Any]) -> dict[str, Any]:
    """Undo `_as_arrays`."""
    columns = {}
    for path, array in arrays.items():
        name, _, part = path.partition("/")
        if part == "tokens":
            columns[name] = TokenRows(array, to_numpy(arrays[f"{name}/sizes"]))
        elif part == "data":
            *parts, shape = (to_numpy(arrays[f"{name}/{part}"]) for part in _CSR_PARTS)
            columns[name] = sparse.csr_array(tuple(parts), tuple(shape.tolist()))
        elif not part:
            columns[name] = array
    return columns


def joined(batches: Sequence[Batch]) -> dict[str, Any]:
    """Return the batches' columns, laid end to end, without the rows that a sampler repeated.

    With positions, the rows stand in their order.
    """
    kinds = {
        ", ".join(name + _row_shape(column) for name, column in sorted(batch.columns.items()))
        for batch in batches
    }
    if len(kinds) > 1:
        first, second = sorted(kinds)[:2]
        raise InputError(
            f"One batch had {first}, and another {second}. Until reset(), every update takes the "
            "same arguments, with rows of the same size."
        )
    columns = {
        name: _concatenated([batch.columns[name] for batch in batches])
        for name in batches[0].columns
    }
    if "positions" in columns:
        positions, rows = np.unique(to_numpy(columns.pop("positions")), return_index=True)
        if not np.array_equal(rows, np.arange(_row_count(columns))):
            columns = {name: column[rows] for name, column in columns.items()}
        return columns | {"positions": positions}
    if padding := _padding(batches, columns):
        rows = np.delete(np.arange(_row_count(columns)), padding)
        columns = {name: column[rows] for name, column in columns.items()}
    return columns


def _padding(batches: Sequence[Batch], columns: dict[str, Any]) -> list[int]:
    """Return the rows that a DistributedSampler added, so that all processes have as many.

    It deals the samples out in turn, and then starts again from the first. So the last sample of
    each of the last processes repeats the first sample of one of the first processes.
    """
    sizes: dict[int, int] = {}
    for batch in batches:
        process = batch.facts["process"]
        sizes[process] = sizes.get(process, 0) + _row_count(batch.columns)
    bounds = np.cumsum([0, *sizes.values()]).tolist()
    shards = [range(start, stop) for start, stop in pairwise(bounds)]
    are_even = len(set(sizes.values())) == 1

    def repeat_of(first: range, last: range) -> range:
        """Return the rows that end the shard `last` and repeat the sample that starts `first`."""
        lengths = [1] if are_even else []
        if "indexes" in columns:  # a sample may be a whole query
            indexes = np.asarray(to_numpy(columns["indexes"][first.start : first.stop]))
            query_length = int(np.argmax(np.append(indexes != indexes[0], True)))
            lengths = [query_length, *lengths] if query_length > 1 else lengths
        for length in lengths:
            if length <= len(last) and _are_equal(columns, first[:length], last[-length:]):
                return last[-length:]
        return range(0)

    for count in range(len(shards) - 1, 0, -1):
        repeats = list(map(repeat_of, shards[:count], shards[-count:]))
        if all(repeats):
            return [row for rows in repeats for row in rows]
    return []


def _are_equal(columns: dict[str, Any], rows: range, other_rows: range) -> bool:
    for column in columns.values():
        ours = _on_host(column[rows.start : rows.stop])
        theirs = _on_host(column[other_rows.start : other_rows.stop])
        if ours.shape != theirs.shape:
            return False
        if ours.dtype.kind != "f":
            is_equal = np.array_equal(ours, theirs)
        else:  # a model's last bits depend on the batch around a sample
            scale = np.abs(ours[np.isfinite(ours)]).max(initial=0)
            is_equal = np.allclose(ours, theirs, rtol=0, atol=1e-5 * scale, equal_nan=True)
        if not is_equal:
            return False
    return True


def _on_host(column: Any) -> np.ndarray:
    if is_scipy_sparse(column):
        return column.toarray()
    return to_numpy(column.tokens if isinstance(column, TokenRows) else column)


def _row_count(columns: dict[str, Any]) -> int:
    column = next(iter(columns.values()))
    return len(column) if isinstance(column, list) else column.shape[0]


def vectors_of(name: str, values: Any, similarity: Similarity) -> Any:
    """Return a batch of embeddings as a column, whose shape is (rows, dimensions)."""
    _refuse_pandas(name, values)
    if is_sparse(values):
        return as_csr(name, values)
    if similarity != "maxsim":
        # Items of another shape than the queries' may be labels, and get a message that says so.
        is_queries = name == "queries"
        return (
            as_matrix(name, values, "(count, dimensions)")
            if is_queries
            else as_numbers(name, values)
        )
    sets = as_token_sets(name, values)
    return TokenRows(sets.gather(np.arange(len(sets))), sets.sizes)


def numbers_of(name: str, values: Any) -> Array:
    _refuse_pandas(name, values)
    return as_numbers(name, values)


def labels_of(name: str, values: Any) -> Array | list[str]:
    """Return labels that are numbers as an array, and text as a list."""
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
    if isinstance(parts[0], TokenRows):
        tokens = _concatenated([part.tokens for part in parts])
        return TokenRows(tokens, np.concatenate([part.sizes for part in parts]))
    if is_scipy_sparse(parts[0]):
        return sparse.vstack(parts, format="csr")
    return parts[0] if len(parts) == 1 else torch.cat(parts)


def _row_shape(column: Any) -> str:
    if isinstance(column, list):
        return " as text"
    if len(column.shape) == 1:
        return ""
    kind = "sparse columns" if is_scipy_sparse(column) else "columns"
    return f" of {' × '.join(map(str, column.shape[1:]))} {kind}"


def _rounded(size: int) -> int:
    return -(-size // _WORD) * _WORD
