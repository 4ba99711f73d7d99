"""`repeats="best"`: items that share an id become one item, which has the best of their scores.

The items as they were given are *chunks* here, and those of one id are a *document*.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from itertools import pairwise
from typing import Any

import numpy as np

from ..backends import HOST, Array, Backend
from ..backends.arrays import library_of, to_numpy
from ..backends.budget import cut_evenly
from ..backends.csr import Segments, bounds_of
from ..errors import InputError, argument, check_choice, option
from ..ranking.blocks import Block, HeldBlock, MatrixBlock
from .ids import Ids, Loaded, LoadedColumn, as_ids
from .scores import BlockReader, ReadPlan, Row, Scores

# The widest score, and how many copies of a chunk's array operations hold at most.
_SCORE_BYTES, _COPIES = 8, 3


def takes_best(repeats: object) -> bool:
    """Whether the argument `repeats` of a whole gallery's scores asks for each id's best item."""
    if isinstance(repeats, str) and repeats.lower() == "keep":
        raise InputError(
            option("repeats", "keep"),
            " is only for runs. Pass ",
            option("repeats", "best"),
            " to score an id by its best item.",
        )
    return repeats is not None and bool(check_choice("repeats", repeats, ["best"]))


@dataclass(eq=False)
class Documents:
    """Which chunks each document has."""

    bounds: np.ndarray  # (documents + 1,), into `chunks`
    chunks: np.ndarray  # their columns, document by document

    @cached_property
    def sizes(self) -> np.ndarray:
        return np.diff(self.bounds)

    def take(self, chosen: np.ndarray | None) -> Documents:
        """These documents, which may repeat. None stands for all."""
        if chosen is None:
            return self
        taken = Segments(HOST, bounds_of(self.sizes[chosen]))
        return Documents(taken.bounds, self.chunks[taken.counting_from(self.bounds[chosen])])

    def best_columns(self, backend: Backend, scores: Array, lower_is_better: bool) -> Array:
        """From (queries, chunks) scores of any library, the (queries, documents) on a backend."""
        scores = backend.asarray(scores)
        if _suits_kernels(backend, scores):
            from ..kernels.sources import best_of_members

            best = best_of_members(scores, *self._layers, self.sizes.size, lower_is_better)
            if best is not None:
                return best
        by_size, places = self._by_size
        rows = backend.xp.take(scores.T, backend.asarray(by_size.chunks), axis=0)
        best = best_of_segments(backend, rows, by_size.sizes, lower_is_better)
        return backend.xp.take(best.T, backend.asarray(places), axis=1)

    @cached_property
    def _by_size(self) -> tuple[Documents, np.ndarray]:
        """The documents by ascending size, and each one's place among those."""
        order = np.argsort(self.sizes, kind="stable")
        return self.take(order), np.argsort(order)

    @cached_property
    def _layers(self) -> tuple[np.ndarray, np.ndarray]:
        """The chunks and their documents: all first chunks, then all second ones, and so on.

        In this order no step of a maximum waits for the one before it.
        """
        documents = np.arange(self.sizes.size).repeat(self.sizes)
        order = _stable_order(np.arange(documents.size) - self.bounds[documents])
        return self.chunks[order].astype(np.int32), documents[order].astype(np.int32)


class BestOfRepeats(Scores):
    """Scores with one column for each distinct id of another source's columns.

    The ids 0, 1, 2… stand in that order. Any others stand in the order of their first chunks.
    """

    holds_rows = True

    def __init__(self, chunks: Scores, item_ids: Any = None) -> None:
        names, self._owners = _number_ids(chunks, item_ids)
        self._chunks = chunks
        sizes = np.bincount(self._owners)
        self._documents = Documents(bounds_of(sizes), _stable_order(self._owners))
        self.shape = (chunks.shape[0], names.size)
        self.ids = (chunks.ids[0], Ids(names, "checked"))
        self.is_similarity = chunks.is_similarity

    def sample(self) -> Array:
        return self._chunks.sample()

    def explain_nan(self) -> None:
        self._chunks.explain_nan()

    def place(self, axis: int, query: int, item: int) -> str:
        row, column = (item, query) if axis else (query, item)
        assert self.column_ids is not None
        given_row = row if self.picks[0] is None else self.picks[0][row]
        return f"row {given_row}, in a column of the id {self.column_ids[column]!r}"

    def reader(self, axis: int, read_plan: ReadPlan) -> BlockReader:
        documents = self._documents.take(self.picks[1])
        read_plan = read_plan._replace(depth=None, most_probes=None)
        if axis:
            chunks = self._chunks.select(self.picks[0], documents.chunks)
            return _document_reader(chunks, documents, read_plan)
        backend = read_plan.engine.backend
        reader = self._chunks.select(self.picks[0], None).reader(0, read_plan)

        def read(start: int, stop: int) -> Block:
            block = reader.read(start, stop)
            assert isinstance(block, HeldBlock)
            return _BestColumns(block, documents, backend, read_plan.lower_is_better)

        cells = self.shape[1] if backend.is_compiled else _COPIES * documents.chunks.size
        ranked_bytes = reader.bytes_per_ranked_query + _SCORE_BYTES * cells
        return reader._replace(read=read, bytes_per_ranked_query=ranked_bytes)

    def row_reader(self, axis: int, read_plan: ReadPlan) -> Callable[[int], Row]:
        documents = self._documents.take(self.picks[1])
        read_chunks = self._chunks.select(self.picks[0], None).row_reader(axis, read_plan)
        better = np.minimum if read_plan.lower_is_better else np.maximum

        def read(query: int) -> Row:
            if axis:
                chunks = documents.chunks[documents.bounds[query] : documents.bounds[query + 1]]
                rows = (read_chunks(chunk).scores.copy() for chunk in chunks.tolist())
                scores = reduce(better, rows)
            else:
                listed = read_chunks(query).scores[documents.chunks]
                scores = better.reduceat(listed, documents.bounds[:-1])
            return Row(scores, None, self.ids[1 - axis].names)

        return read


def _number_ids(chunks: Scores, given: Any) -> tuple[np.ndarray, np.ndarray]:
    """The distinct ids of the columns, and each column's number among those."""
    if isinstance(given, Loaded):
        given = given.spellings if isinstance(given, LoadedColumn) else given.values
    ids = chunks.column_ids if given is None else given
    if ids is None:
        raise InputError(
            option("repeats", "best"),
            " scores an id by its best item, but the items have no ids. Pass ",
            option("item_ids"),
            ", with the document of each.",
        )
    ids = ids if library_of(ids) == "numpy" else to_numpy(ids)
    is_integers = isinstance(ids, np.ndarray) and ids.ndim == 1 and ids.dtype.kind in "iu"
    ids = ids if is_integers else as_ids("item_ids", ids)
    if ids.size != chunks.shape[1]:
        raise InputError(
            argument("item_ids"),
            f" lists {ids.size:,} ids, but there are {chunks.shape[1]:,} items.",
        )
    return _number_integers(ids) if is_integers else _number_texts(ids.tolist())


def _number_integers(ids: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """As `_number_texts`, but only the distinct ids are spelt, which is most of the work."""
    if ids.min() == 0 and ids.max() < ids.size and np.bincount(ids.astype(np.int64)).all():
        return as_ids("item_ids", np.arange(int(ids.max()) + 1)), ids.astype(np.int64)
    distinct, firsts, numbers = np.unique(ids, return_index=True, return_inverse=True)
    order = np.argsort(firsts)
    return as_ids("item_ids", distinct[order]), np.argsort(order)[numbers]


def _number_texts(ids: list[str]) -> tuple[np.ndarray, np.ndarray]:
    names = dict.fromkeys(ids)
    # Beside a relevance without ids, the document numbered j is meant for its column j.
    if all(str(number) in names for number in range(len(names))):
        names = dict.fromkeys(map(str, range(len(names))))
    number_of = dict(zip(names, range(len(names)), strict=True))
    numbers = np.fromiter(map(number_of.__getitem__, ids), np.int64, len(ids))
    return np.array(list(names), object), numbers


def _stable_order(numbers: np.ndarray) -> np.ndarray:
    """The stable order of numbers below their count. numpy vectorises only its plain sort."""
    return np.sort(numbers << 32 | np.arange(numbers.size)) & 0xFFFF_FFFF


@dataclass(eq=False)
class _BestColumns(HeldBlock):
    """A block of the chunks' scores, which the thread that ranks it reduces to the documents'."""

    block: HeldBlock
    documents: Documents
    backend: Backend
    lower_is_better: bool

    @cached_property
    def values(self) -> Array:
        return self.documents.best_columns(self.backend, self.block.values, self.lower_is_better)

    @property
    def lengths(self) -> int:
        return self.documents.sizes.size

    def part(self, start: int, stop: int) -> _BestColumns:
        block = self.block.part(start, stop)
        assert isinstance(block, HeldBlock)
        return replace(self, block=block)

    def take(self, backend: Backend, queries: np.ndarray, items: np.ndarray) -> HeldBlock:
        # One axis at a time, which numpy does far more quickly than pairs of indices.
        rows = backend.xp.take(self.values, backend.asarray(queries), axis=0)
        return MatrixBlock(backend.xp.take(rows, backend.asarray(items), axis=1))


def _document_reader(chunks: Scores, documents: Documents, read_plan: ReadPlan) -> BlockReader:
    """Blocks whose queries are documents. The columns of `chunks` stand document by document."""
    engine, lower_is_better = read_plan.engine, read_plan.lower_is_better
    backend, xp = engine.backend, engine.backend.xp
    reader = chunks.reader(1, read_plan._replace(memory=read_plan.memory // 2))
    row_bytes = _SCORE_BYTES * chunks.shape[0]
    chunk_bytes = reader.bytes_per_query + reader.bytes_per_ranked_query + _COPIES * row_bytes
    room = read_plan.memory // 4
    at_once = max(1, room // (engine.threads if reader.in_threads else 1) // chunk_bytes)

    def best_of(start: int, stop: int, sizes: np.ndarray) -> Array:
        block = reader.read(start, stop)
        assert isinstance(block, HeldBlock)
        return best_rows(backend, backend.asarray(block.values), sizes, lower_is_better)

    def read(start: int, stop: int) -> Block:
        parts = []
        for low, high in spans_within(documents.sizes[start:stop], at_once):
            first, end = (int(documents.bounds[start + at]) for at in (low, high))
            if high - low > 1:
                parts.append(best_of(first, end, documents.sizes[start + low : start + high]))
                continue
            pieces = (
                best_of(first + left, first + right, np.array([right - left]))
                for left, right in cut_evenly(end - first, 1, at_once)
            )
            parts.append(reduce(xp.minimum if lower_is_better else xp.maximum, pieces))
        return MatrixBlock(parts[0] if len(parts) == 1 else xp.concat(parts))

    return BlockReader(read, 2 * row_bytes, reader.in_threads, reserved=reader.reserved + room)


def best_rows(backend: Backend, scores: Array, sizes: np.ndarray, lower_is_better: bool) -> Array:
    """Column by column, the best of each segment of `sizes` rows; (segments, columns)."""
    if _suits_kernels(backend, scores):
        from ..kernels.sources import best_of_row_segments

        return best_of_row_segments(scores, sizes, lower_is_better)
    if (np.diff(sizes) >= 0).all():
        return best_of_segments(backend, scores, sizes, lower_is_better)
    documents = Documents(bounds_of(sizes), np.arange(scores.shape[0]))
    return documents.best_columns(backend, scores.T, lower_is_better).T


def best_of_segments(
    backend: Backend, scores: Array, sizes: np.ndarray, lower_is_better: bool = False
) -> Array:
    """As `best_rows`, with one array operation for each run of segments of equal size."""
    xp, bounds = backend.xp, bounds_of(sizes).tolist()
    best, parts = xp.min if lower_is_better else xp.max, []
    edges = [0, *(np.flatnonzero(sizes[1:] != sizes[:-1]) + 1).tolist(), sizes.size]
    for start, stop in pairwise(edges):
        rows = scores[bounds[start] : bounds[stop], :]
        parts.append(best(xp.reshape(rows, (stop - start, -1, scores.shape[1])), axis=1))
    return parts[0] if len(parts) == 1 else xp.concat(parts)


def _suits_kernels(backend: Backend, scores: Array) -> bool:
    if not backend.is_compiled or scores.dtype not in (np.float32, np.float64):
        return False
    from ..kernels.compile import has_dense_rows

    return has_dense_rows(scores)


def spans_within(sizes: np.ndarray, limit: int) -> list[tuple[int, int]]:
    """Cut segments into the longest ranges of at most `limit` rows. A larger one stands alone."""
    bounds, spans, start = bounds_of(sizes), [], 0
    while start < sizes.size:
        stop = max(int(bounds.searchsorted(bounds[start] + limit, "right")) - 1, start + 1)
        spans.append((start, stop))
        start = stop
    return spans
