"""What all kinds of vectors behind `Embeddings` share, and the search for equal vectors."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

from ..backends import HOST, Array, Backend, home_backend
from ..backends.arrays import device_of, type_name
from ..backends.budget import MEGABYTE, cut_evenly
from ..backends.csr import Segments, bounds_of, is_among
from ..errors import InputError
from .ids import Ids, order_of
from .scores import Matrix, Scores

# Most vectors differ within their first few columns, so only the others are read further.
_COLUMNS_BY_ROUND, _GPU_COLUMNS_BY_ROUND = (1, 4, 24, 200), (8,)
_HASHED_VALUES = 2**23
_FEWEST_DIMENSIONS_OF_A_DIRECTION = 4
# In 1 − cosine, a rounded copy lies within this share of the way to the nearest other query.
_SHARE_OF_A_GAP = 1e-4
_PROJECTED_BYTES = 256 * MEGABYTE


class Vectors(Scores):
    """The similarities of queries to items, for one kind of vector.

    A kind sets `shape`, `ids` and `one_set`, and gives `reader`. One that holds each vector as a
    row of a matrix calls `hold` to set them, and `Embeddings` then finds equal vectors for it.
    """

    is_similarity = True
    # The queries and the items as they were given, each (count, columns). A kind of another form
    # puts one column of numbers here, which are equal where its vectors are.
    sides: tuple[Array, Array] | None = None

    def hold(self, queries: Any, items: Any) -> tuple[Array, Array]:
        """Check two matrices of any library, or one if `items` is None, and keep them uncopied."""
        first = second = Matrix(queries, argument="queries", axes="(count, dimensions)")
        if items is not None:
            second = Matrix(items, argument="items", axes="(count, dimensions)")
            second = _with_dimensions_of(first, second)
        self.one_set = items is None
        self.shape = (first.shape[0], second.shape[0])
        self.ids = (first.ids[0], second.ids[0])
        self.sides = (first.values, second.rows(0, 0, self.shape[1]))
        return self.sides

    @property
    def dimensions(self) -> int:
        """How many values a vector has, as `fetch` gives it."""
        assert self.sides is not None
        return int(self.sides[0].shape[1])

    def sample(self) -> Array:
        assert self.sides is not None
        return max(self.sides, key=lambda side: device_of(side) != "cpu")

    def rows(self, side: int, chosen: slice | np.ndarray) -> Array:
        """Some of the selected queries (side 0) or items (side 1), as the caller gave them."""
        assert self.sides is not None
        vectors, picked = self.sides[side], self.picks[side]
        chosen = chosen if picked is None else picked[chosen]
        # `take` is twice as quick as indexing, but would first copy all of any other layout.
        is_plain = type(vectors) is np.ndarray and vectors.flags.c_contiguous
        if is_plain and vectors.flags.aligned and isinstance(chosen, np.ndarray):
            return vectors.take(chosen, axis=0)
        return vectors[chosen, :]

    def fetch(self, backend: Backend, side: int, chosen: slice | Array) -> Array:
        """`rows` on a backend. `chosen` may be on it too, and a GPU is then not waited for."""
        assert self.sides is not None
        vectors, picked = self.sides[side], self.picks[side]
        if backend.has_cheap_reads or device_of(vectors) != backend.device_name:
            is_on_host = isinstance(chosen, slice | np.ndarray)
            return backend.asarray(
                self.rows(side, chosen if is_on_host else backend.to_numpy(chosen))
            )
        if picked is not None and isinstance(chosen, slice | np.ndarray):
            chosen = picked[chosen]
        elif picked is not None:
            chosen = backend.take(backend.asarray(picked), chosen)
        if isinstance(chosen, slice):
            return backend.asarray(vectors[chosen, :])
        return backend.asarray(vectors)[backend.asarray(chosen)]

    def comparable(self, vectors: Array) -> Array:
        """Some rows or columns of a side, in a form in which equal vectors have equal values."""
        return vectors

    def as_points(self) -> list[np.ndarray]:
        """Each distinct side on the host, as points whose Euclidean distances rank as the scores.

        Re-ranking by neighbours reads them.
        """
        raise InputError("k_reciprocal needs one dense vector for each query and each item.")

    def equal_pairs(self, queries: np.ndarray | None = None) -> tuple[np.ndarray, np.ndarray]:
        """The query and the item of every pair of equal vectors, among these queries or all."""
        backend = home_backend(self.sample())
        queries = np.arange(self.shape[0]) if queries is None else queries
        items = np.arange(self.shape[1])
        with backend.active():
            for columns in self._rounds(backend):
                query_keys = self._fingerprints(backend, 0, queries, columns)
                item_keys = self._fingerprints(backend, 1, items, columns)
                is_alike = is_among(item_keys, query_keys)
                items, item_keys = items[is_alike], item_keys[is_alike]
                if not items.size:
                    break
        order = np.argsort(item_keys, kind="stable")
        firsts = item_keys[order].searchsorted(query_keys)
        counts = item_keys[order].searchsorted(query_keys, "right") - firsts
        matches = Segments(HOST, bounds_of(counts)).counting_from(firsts)
        return queries.repeat(counts), items[order[matches]]

    def first_copies(self, side: int, backend: Backend) -> np.ndarray | None:
        """For each vector of a side, the first that equals it. None if all of them differ."""
        alike = np.arange(self.shape[side])
        for columns in self._rounds(backend):
            keys = self._fingerprints(backend, side, alike, columns)
            ascending = np.sort(keys)
            is_alike = is_among(keys, ascending[1:][ascending[1:] == ascending[:-1]])
            alike, keys = alike[is_alike], keys[is_alike]
            if not alike.size:
                return None
        _, firsts, groups = np.unique(keys, return_index=True, return_inverse=True)
        copies = np.arange(self.shape[side])
        copies[alike] = alike[firsts[groups]]
        return copies

    def find_in_items(self, queries: np.ndarray, places: np.ndarray) -> tuple[Array, Array]:
        """As `Embeddings.find_in_items`."""
        backend = home_backend(self.sample())
        xp = backend.xp
        with backend.active():
            sampled = self.comparable(self.fetch(backend, 0, queries))
            if self.similarity == "hamming":  # many items share a short code
                items = backend.asarray(places)
            elif not backend.has_cheap_reads:
                items = self._nearest_projections(backend, sampled)
            else:
                matched, equal_items = self.equal_pairs(queries)
                item_of = dict(zip(matched[::-1].tolist(), equal_items[::-1].tolist(), strict=True))
                items = np.array([item_of.get(query, 0) for query in queries.tolist()], np.int64)
            candidates = self.comparable(self.fetch(backend, 1, items))
            if sampled.dtype != candidates.dtype:
                sampled = backend.cast(sampled, "float64")
                candidates = backend.cast(candidates, "float64")
            is_item = xp.all(sampled == candidates, axis=1)
            twins = xp.sum(xp.all(sampled[:, None, :] == sampled, axis=2), axis=1)
            is_match = is_item & (twins == 1)
        if self.similarity == "hamming" or not backend.has_cheap_reads:
            return items, is_match
        is_near = self._are_nearly_equal(queries, places)
        return np.where(is_near, places, items), is_near | is_match

    def _are_nearly_equal(self, queries: np.ndarray, items: np.ndarray) -> np.ndarray:
        """Whether each query is its item, but for its length and its rounding.

        One side may have been normalised, narrowed, or encoded in other batches.
        """
        if self.dimensions < _FEWEST_DIMENSIONS_OF_A_DIRECTION or queries.size < 2:
            return np.zeros(queries.size, bool)
        with np.errstate(all="ignore"):
            sides = [HOST.wide_rows(self.rows(0, queries)), HOST.wide_rows(self.rows(1, items))]
            ours, theirs = (side / np.linalg.norm(side, axis=1, keepdims=True) for side in sides)
            own_gaps = 1 - np.einsum("ij,ij->i", ours, theirs)
            other_gaps = 1 - ours @ ours.T + 2 * np.eye(queries.size)
            return np.abs(own_gaps) < _SHARE_OF_A_GAP * other_gaps.min(axis=1) - 1e-15

    def _nearest_projections(self, backend: Backend, sampled: Array) -> Array:
        """For each of these vectors, the item that lies nearest to it along one random line."""
        xp, dimensions = backend.xp, sampled.shape[1]
        number_type = "float64" if type_name(sampled) == "float64" else "float32"
        line = np.random.default_rng(0).standard_normal(dimensions).astype(number_type)
        lines, parts = backend.asarray(np.stack([line, 2 * line])), []
        for span in cut_evenly(self.shape[1], 4 * dimensions, _PROJECTED_BYTES):
            items = self.comparable(self.fetch(backend, 1, slice(*span)))
            parts.append(backend.matmul(backend.cast(items, number_type), lines[0, :]))
        gallery = parts[0] if len(parts) == 1 else xp.concat(parts)
        ascending, order = backend.sort_rows(gallery[None, :])
        # The nearest item changes halfway between two neighbours. Both sides are doubled.
        halfway = ascending[0, 1:] + ascending[0, :-1]
        wanted = backend.matmul(backend.cast(sampled, number_type), lines[1, :])
        return backend.take(order[0, :], backend.search(halfway, wanted))

    def _rounds(self, backend: Backend) -> Iterator[int | None]:
        """How many columns to compare in each round, and None for all. A round is a GPU's wait."""
        assert self.sides is not None
        rounds = _COLUMNS_BY_ROUND if backend.has_cheap_reads else _GPU_COLUMNS_BY_ROUND
        yield from (columns for columns in rounds if 2 * columns < self.sides[0].shape[1])
        yield None

    def _fingerprints(
        self, backend: Backend, side: int, chosen: np.ndarray, columns: int | None
    ) -> np.ndarray:
        """A 64-bit hash of the first `columns` values of each of these vectors."""
        assert self.sides is not None
        vectors, picked = self.sides[side][:, :columns], self.picks[side]
        chosen = chosen if picked is None else picked[chosen]
        is_all = np.array_equal(chosen, np.arange(vectors.shape[0]))
        # Odd multipliers, which lose no bit.
        random = np.random.default_rng(0)
        weights = backend.asarray(random.integers(2**63, size=(2, vectors.shape[1])) | 1)
        hashes, limit = [], min(_HASHED_VALUES, backend.piece_cells // 4)
        for start, stop in cut_evenly(chosen.size, vectors.shape[1], limit):
            rows = vectors[start:stop, :] if is_all else vectors[chosen[start:stop], :]
            wide = backend.cast(self.comparable(backend.asarray(rows)), "float64")
            bits = backend.signed_bits(wide + 0.0)  # adding 0 turns −0 into 0
            for row in (0, 1):
                bits = _folded(bits) * weights[row, :]
            hashes.append(backend.xp.sum(_folded(bits), axis=1))
        return backend.to_numpy(backend.xp.concat(hashes))


def _folded(bits: Array) -> Array:
    """Each int64 with its upper half mixed into its lower, where a multiplication spreads it."""
    return bits ^ ((bits >> 32) & 0xFFFF_FFFF)


def _with_dimensions_of(queries: Matrix, items: Matrix) -> Matrix:
    """`items`, with a data frame's columns in the order of the queries'."""
    if queries.shape[1] != items.shape[1]:
        raise InputError(
            f"queries has shape {queries.shape} and items {items.shape}, but both must be "
            "(count, dimensions), with equal dimensions."
        )
    query_names, item_names = queries.column_ids, items.column_ids
    # Two models may well name their dimensions differently.
    if query_names is None or item_names is None or set(query_names).isdisjoint(item_names):
        return items
    owners = ("queries", "items")
    order = order_of(Ids(query_names, "frame"), Ids(item_names, "frame"), "column", owners)
    return items.select(None, order)
