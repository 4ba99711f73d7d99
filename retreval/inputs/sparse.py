"""Sparse vectors, as SPLADE and BM25 give, scored on the host through an inverted index.

A score is summed in the order of its terms. So it is the same in any block and in both directions,
and equal vectors tie.
"""

from __future__ import annotations

import sys
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

import numpy as np

from ..backends import Array, Backend
from ..backends.arrays import (
    MAX_SIDE,
    as_matrix,
    as_numbers,
    is_scipy_sparse,
    library_of,
    to_numpy,
)
from ..backends.budget import run_steps
from ..backends.csr import bounds_of, cut, is_among
from ..choices import Similarity
from ..errors import InputError, first_true, option
from ..ranking.blocks import HeldBlock
from .ids import Loaded, split_ids
from .scores import BlockReader, ReadPlan
from .vectors import Vectors

if TYPE_CHECKING:
    from scipy.sparse import csc_array, csr_array

# A thread inverts at least this many values.
_LEAST_SHARE = 2**20
# A vocabulary of up to this many terms gets a list for each, whether it is used or not.
_SMALL_VOCABULARY = 2**20
# Without the kernel, so many postings are copied at once, and each takes this many bytes.
_POSTINGS_AT_ONCE, _BYTES_PER_POSTING = 2**18, 32
_SCALED_AT_ONCE = 2**17


def is_sparse(given: Any) -> bool:
    """Whether this is a sparse matrix of scipy or torch, or a list of sparse rows."""
    values = given.values if isinstance(given, Loaded) else given
    if isinstance(values, list | tuple) and values:
        values = values[0]
    if library_of(values) == "torch":
        return str(values.layout) != "torch.strided"
    return is_scipy_sparse(values)


class SparseVectors(Vectors):
    """One sparse vector for each query and each item. Either side may be given dense."""

    holds_rows = True
    sides: tuple[np.ndarray, np.ndarray]  # (count, 1): a number that a query and its equals share

    def __init__(self, queries: Any, items: Any, similarity: Similarity) -> None:
        if similarity not in ("dot", "cosine"):
            raise InputError(
                f"Sparse vectors have no similarity {similarity!r}. Pass ",
                option("similarity", "dot"),
                " or ",
                option("similarity", "cosine"),
                ".",
            )
        self.similarity, self.one_set = similarity, items is None
        given = {"queries": queries} if self.one_set else {"queries": queries, "items": items}
        self._given, ids = {}, []
        for argument, vectors in given.items():
            values, (row_ids, _) = split_ids(argument, vectors)
            self._given[argument] = as_csr(argument, values)
            ids.append(row_ids)
        first, second = self._matrices
        if first.shape[1] != second.shape[1]:
            raise InputError(
                f"queries has shape {first.shape} and items {second.shape}, but both must be "
                "(count, terms), with the same terms."
            )
        self.shape, self.ids = (first.shape[0], second.shape[0]), (ids[0], ids[-1])
        self._score_type()
        numbers = _number_vectors(first, second)
        self.sides = (numbers[0][:, None], numbers[1][:, None])

    @property
    def _matrices(self) -> tuple[csr_array, csr_array]:
        return self._given["queries"], self._given.get("items", self._given["queries"])

    def explain_nan(self) -> None:
        self._score_type()

    def reader(self, axis: int, read_plan: ReadPlan) -> BlockReader:
        engine, score_type = read_plan.engine, self._score_type()
        queries, items = (self._ready(side, score_type) for side in (axis, 1 - axis))
        queries, items = _in_small_vocabulary(queries, items)
        index: _Index | _CompiledIndex
        if engine.backend.is_compiled:
            index = _CompiledIndex(queries, items, engine.threads)
        else:
            postings_at_once = read_plan.memory // 8 // engine.threads // _BYTES_PER_POSTING
            index = _Index(items, engine.threads, min(postings_at_once, _POSTINGS_AT_ONCE))

        def read(start: int, stop: int) -> _SparseBlock:
            return _SparseBlock(index, queries[start:stop])

        # With room for two copies, which also keeps a block near the size of the cache.
        row_bytes = 3 * np.dtype(score_type).itemsize * items.shape[0]
        return BlockReader(read, row_bytes, reserved=read_plan.memory // 8)

    def _score_type(self) -> str:
        """float32 if it holds every sum. Refuses vectors that have no similarity."""
        peaks = [self._checked_peak(*side) for side in self._given.items()]
        types = [matrix.dtype for matrix in self._matrices]
        is_narrow = all(np.can_cast(dtype, np.float32) for dtype in types)
        if self.similarity == "cosine":
            return "float32" if is_narrow else "float64"
        greatest = peaks[0] * peaks[-1] * int(np.diff(self._matrices[0].indptr).max())
        if greatest > 1e308:
            raise InputError(
                f"The embeddings hold values of up to {max(peaks):g}, so their products are beyond "
                "the range of float64, 1e308. Scale them down."
            )
        if any(dtype.kind == "f" for dtype in types):
            return "float32" if is_narrow and 1e-20 < greatest < 1e38 else "float64"
        return "float32" if greatest < 2**24 else "float64"

    def _checked_peak(self, argument: str, matrix: csr_array) -> float:
        """The greatest magnitude of a side's values."""
        peak = max(float(matrix.data.max(initial=0)), -float(matrix.data.min(initial=0)))
        if not np.isfinite(peak):
            entry = int(np.argmin(np.isfinite(matrix.data)))
            seen = "NaN" if np.isnan(matrix.data[entry]) else "an infinite value"
            raise InputError(
                f"{argument} holds {seen} in row {matrix.indptr.searchsorted(entry, 'right') - 1}. "
                "Embeddings must be finite: check the model's output."
            )
        is_empty = np.diff(matrix.indptr) == 0
        if self.similarity == "cosine" and (row := first_true(is_empty)) is not None:
            raise InputError(
                f"{argument} holds a zero vector in row {row}, which has no cosine similarity. "
                "Remove it, or pass ",
                option("similarity", "dot"),
                ".",
            )
        return peak

    def _ready(self, side: int, score_type: str) -> csr_array:
        """The selected vectors of a side, in the form whose dot products are the scores."""
        matrix, picked = self._matrices[side], self.picks[side]
        if picked is not None:
            matrix = matrix[picked]
        if self.similarity == "cosine":
            values = _unit_values(matrix, score_type)
        else:
            values = matrix.data.astype(score_type, copy=False)
        return _csr(values, matrix.indices, matrix.indptr, matrix.shape[1])


def _csr(values: np.ndarray, indices: np.ndarray, offsets: np.ndarray, width: int) -> csr_array:
    from scipy.sparse import csr_array

    return csr_array((values, indices, offsets), shape=(offsets.size - 1, width))


def as_csr(argument: str, values: Any) -> csr_array:
    """Any matrix with each row's terms ascending, distinct and not 0; uncopied if it is so."""
    from scipy.sparse import csr_array

    if not is_sparse(values):
        dense = to_numpy(as_matrix(argument, values, "(count, terms)"))
        return csr_array(dense.astype(np.float32) if dense.dtype == np.float16 else dense)
    if isinstance(values, list | tuple):
        values = _stacked(argument, values)
    shape = tuple(values.shape)
    if len(shape) != 2 or not 0 < min(shape) <= shape[0] <= MAX_SIDE:
        raise InputError(f"{argument} has shape {shape}, but must be (count, terms), not empty.")
    try:
        # Converting or inverting a matrix would write through an index that is out of range.
        if getattr(values, "format", None) in ("csc", "bsr"):
            values.check_format()
        matrix = csr_array(values) if is_scipy_sparse(values) else _from_torch(argument, values)
        matrix.check_format()
    except InputError:
        raise
    except ValueError as error:
        raise InputError(f"{argument} is not a valid sparse matrix: {error}") from None
    as_numbers(argument, matrix.data)
    if not matrix.has_canonical_format or (matrix.data == 0).any():
        matrix = matrix.copy()  # the caller's stays as it is
        matrix.sum_duplicates()
        matrix.eliminate_zeros()
    return matrix


def _stacked(argument: str, rows: Sequence[Any]) -> Any:
    """A list of sparse rows as one matrix of their library."""
    from scipy.sparse import vstack

    library, shape = library_of(rows[0]), tuple(rows[0].shape)
    for at, row in enumerate(rows):
        is_alike = is_sparse(row) and library_of(row) == library and tuple(row.shape) == shape
        if not is_alike or shape[:-1] not in ((), (1,)):
            raise InputError(
                f"{argument} lists sparse vectors, but {argument}[{at}] is not one sparse row of "
                f"{shape[-1]:,} terms. Pass one sparse matrix, (count, terms)."
            )
    if library != "torch":
        return vstack([row.reshape(1, -1) for row in rows])
    join = sys.modules["torch"].stack if len(shape) == 1 else sys.modules["torch"].cat
    return join([row.detach().to_sparse_coo() for row in rows])


def _from_torch(argument: str, tensor: Array) -> csr_array:
    from scipy.sparse import csr_array

    if tensor.dense_dim():
        raise InputError(f"{argument} is sparse in its rows only. Pass {argument}.to_dense().")
    tensor = tensor.detach().cpu()
    is_compressed = str(tensor.layout) == "torch.sparse_csr"
    if not is_compressed:
        tensor = tensor.to_sparse_coo().coalesce()
    values = to_numpy(as_numbers(argument, tensor.values()))
    if values.dtype == np.float16:  # which scipy lacks
        values = values.astype(np.float32)
    if is_compressed:
        offsets, terms = to_numpy(tensor.crow_indices()), to_numpy(tensor.col_indices())
    else:
        rows, terms = to_numpy(tensor.indices())
        offsets = rows.searchsorted(np.arange(tensor.shape[0] + 1))
    return csr_array((values, terms, offsets), shape=tuple(tensor.shape))


def _unit_values(matrix: csr_array, score_type: str) -> np.ndarray:
    """The values of the rows scaled to length 1. No row is empty."""
    values, offsets = np.empty(matrix.nnz, score_type), matrix.indptr
    for start, stop in cut(offsets, _SCALED_AT_ONCE):
        entries = slice(offsets[start], offsets[stop])
        starts, sizes = offsets[start:stop] - offsets[start], np.diff(offsets[start : stop + 1])
        wide = matrix.data[entries].astype(np.float64)
        if matrix.dtype == np.float64:  # whose squares may overflow or vanish
            wide /= np.maximum.reduceat(np.abs(wide), starts).repeat(sizes)
        values[entries] = wide / np.sqrt(np.add.reduceat(wide * wide, starts)).repeat(sizes)
    return values


def _in_small_vocabulary(queries: csr_array, items: csr_array) -> tuple[csr_array, csr_array]:
    """Both with only the terms in use, if a list for every term would outweigh the values."""
    if items.shape[1] <= max(_SMALL_VOCABULARY, items.nnz):
        return queries, items
    used, terms = np.unique(np.concatenate([queries.indices, items.indices]), return_inverse=True)
    return (
        _csr(queries.data, terms[: queries.nnz], queries.indptr, max(used.size, 1)),
        _csr(items.data, terms[queries.nnz :], items.indptr, max(used.size, 1)),
    )


def _number_vectors(queries: csr_array, items: csr_array) -> list[np.ndarray]:
    """For each side, a number for each vector. A query shares it with the items that equal it."""
    count = queries.shape[0]
    if queries is items:
        return [np.arange(count)] * 2
    numbers = [np.arange(count), np.arange(count, count + items.shape[0])]
    rows = [np.flatnonzero(np.diff(matrix.indptr)) for matrix in (queries, items)]
    keys = [_keys(queries, rows[0]), _keys(items, rows[1])]
    number_of: dict[bytes, int] = {}
    for side, matrix in enumerate((queries, items)):
        for row in rows[side][is_among(keys[side], keys[1 - side])].tolist():
            entries = slice(matrix.indptr[row], matrix.indptr[row + 1])
            spelling = np.concatenate([matrix.indices[entries], matrix.data[entries]], dtype=float)
            numbers[side][row] = number_of.setdefault(spelling.tobytes(), numbers[side][row])
    return numbers


def _keys(matrix: csr_array, rows: np.ndarray) -> np.ndarray:
    """For these rows, which are not empty, a number that equal rows share, and few others do."""
    starts = matrix.indptr[rows].astype(np.int64)
    keys = sizes = matrix.indptr[rows + 1] - starts
    for entries in (starts, starts + sizes // 2, starts + sizes - 1):
        keys = keys * 1_000_003 + matrix.indices[entries]
    return keys


def _spans(items: csr_array, threads: int) -> list[tuple[int, int]]:
    """The range of the items that each thread inverts."""
    return cut(items.indptr, max(items.nnz / threads + 1, _LEAST_SHARE))


class _CompiledIndex:
    """For each term that the queries use, the items that hold it."""

    def __init__(self, queries: csr_array, items: csr_array, threads: int) -> None:
        from ..kernels.sources import Postings

        self.length = items.shape[0]
        is_used = np.zeros(items.shape[1], bool)
        is_used[queries.indices] = True
        self._postings = [Postings(items, *span) for span in _spans(items, threads)]
        run_steps([partial(postings.fill, is_used) for postings in self._postings], threads)

    def scores(self, queries: csr_array, order: np.ndarray | None) -> np.ndarray:
        """The dense scores of these queries, with the items in this order or else in their own."""
        columns = None
        if order is not None:
            columns = np.empty(self.length, np.int32)
            columns[order] = np.arange(self.length)
        # In their own order, each range of the items clears its scores just before it adds to them.
        allocate = np.empty if order is None else np.zeros
        scores = allocate((queries.shape[0], self.length), queries.dtype)
        for postings in self._postings:
            postings.score(queries, columns, scores)
        return scores


class _Index:
    """As `_CompiledIndex`, with scipy's operations."""

    def __init__(self, items: csr_array, threads: int, postings_at_once: int) -> None:
        self.length, self._postings_at_once = items.shape[0], postings_at_once
        self._spans = _spans(items, threads)
        self._postings: dict[int, csc_array] = {}  # by the range's first item
        run_steps([partial(self._invert, items, *span) for span in self._spans], threads)

    def _invert(self, items: csr_array, start: int, stop: int) -> None:
        from scipy.sparse import csr_array

        entries = slice(items.indptr[start], items.indptr[stop])
        # Set one by one, since scipy's slicing and its constructor would both copy them.
        rows = csr_array((stop - start, items.shape[1]), dtype=items.dtype)
        rows.data, rows.indices = items.data[entries], items.indices[entries]
        rows.indptr = items.indptr[start : stop + 1] - items.indptr[start]
        self._postings[start] = rows.tocsc()

    def scores(self, queries: csr_array, order: np.ndarray | None) -> np.ndarray:
        scores = np.empty((queries.shape[0], self.length), queries.dtype)
        for start, stop in self._spans:
            self._fill(queries, self._postings[start], scores[:, start:stop])
        return scores if order is None else scores.take(order, axis=1)

    def _fill(self, queries: csr_array, postings: csc_array, scores: np.ndarray) -> None:
        """Lay each query's postings end to end, and let scipy add up an item's."""
        offsets, length = queries.indptr, postings.shape[0]
        sizes = postings.indptr[queries.indices + 1] - postings.indptr[queries.indices]
        totals = bounds_of(sizes)[offsets]
        # A row of scores costs as much as a few postings.
        costs = totals + np.arange(totals.size) * (length // 4)
        for start, stop in cut(costs, self._postings_at_once):
            entries = slice(offsets[start], offsets[stop])
            listed = postings[:, queries.indices[entries]]
            products = listed.data * queries.data[entries].repeat(sizes[entries])
            bounds = listed.indptr[offsets[start : stop + 1] - offsets[start]]
            scores[start:stop] = _csr(products, listed.indices, bounds, length).toarray()


@dataclass(eq=False)
class _SparseBlock(HeldBlock):
    """Some queries, whose scores are computed by the thread that ranks them."""

    index: _Index | _CompiledIndex
    queries: csr_array
    order: np.ndarray | None = None  # all items, if they are wanted in another order

    @cached_property
    def values(self) -> np.ndarray:
        return self.index.scores(self.queries, self.order)

    @property
    def lengths(self) -> int:
        return self.index.length

    def part(self, start: int, stop: int) -> _SparseBlock:
        return replace(self, queries=self.queries[start:stop])

    def take(self, backend: Backend, queries: np.ndarray, items: np.ndarray) -> _SparseBlock:
        # Adding the postings again, in their new places, costs less than moving every 0.
        order = items if self.order is None else self.order[items]
        return replace(self, queries=self.queries[queries], order=order)
